//! The limits on what a run holds, keeps and reads.

use flipper_core::plan::{Prepared, Settings};
use flipper_core::spec::Spec;
use flipper_store::bundle::{Bundle, buffers_folder};
use flipper_store::envelope::FolderKind;

use super::released;
use crate::*;

fn make_sparse(path: PathBuf, bytes: u64) {
    let file = fs::File::options().create(true).append(true).open(path);
    file.unwrap().set_len(bytes).unwrap();
}

/// Runs flipper with 1 GB of memory.
fn capped(lab: &Lab, words: &str) -> Outcome {
    let line = format!("ulimit -d 1000000; exec \"$0\" {words}");
    let mut shell = Command::new("sh");
    shell.args(["-c", &line, env!("CARGO_BIN_EXE_flipper")]);
    Outcome::of(shell.current_dir(lab.path("")))
}

#[test]
fn all_files_of_a_run_share_one_limit_and_a_cap_is_met_with_a_refusal() {
    let lab = Lab::without_gpu();
    let input = |keys| TWO_WAY.replace("len = 32, fill = \"iota\"", keys);
    make_sparse(lab.path("in.bin"), 900 << 20);
    lab.write("file.toml", input("file = 'in.bin'"));
    lab.write("len.toml", input("len = 500_000_000"));
    for files in ["file.toml file.toml file.toml", "len.toml len.toml"] {
        lab.flipper(&format!("run {files} --dry-run"))
            .fails(2, &["limit of 2 GiB"]);
    }
    for files in ["file.toml file.toml", "len.toml"] {
        capped(&lab, &format!("run {files} --backend model")).fails(1, &["limited to 976 MiB"]);
    }
}

#[test]
fn a_huge_file_is_refused_unread() {
    let lab = released();
    for (name, bytes) in [
        ("run/observations.jsonl", 20 << 30),
        ("shard/observations.jsonl", 10 << 30),
        ("audit/plan.json", 20 << 30),
        ("later-audit/baseline/out.npy", 20 << 30),
        ("pool/pool.json", 20 << 30),
        ("search/search.json", 1 << 30),
    ] {
        make_sparse(lab.path("0.1.2").join(name), bytes);
        let folder = name.split('/').next().unwrap();
        capped(&lab, &format!("report 0.1.2/{folder}")).fails(1, &[name, " MiB"]);
    }
}

#[test]
fn past_64_mib_no_more_of_the_mutants_outputs_are_kept() {
    let specs = Spec::load_all(&["builtin:barrier-class"]).unwrap();
    let prepared = Prepared::kernels(specs, &Settings::default(), None).unwrap();
    let (plan, subject) = (&prepared.plan, &prepared.kernel_subjects()[0]);
    let folder = TempDir::new().unwrap();
    let bundle = Bundle::create(Some(folder.path()), plan, FolderKind::Run).unwrap();
    let output = [vec![0_u8; 33 << 20]];
    let is_kept = |mutant| {
        bundle
            .keep_buffers(plan, 0, mutant, subject, &output)
            .unwrap();
        folder.path().join(buffers_folder(plan, 0, mutant)).exists()
    };
    let kept = [Some(0), Some(1), Some(2), None].map(is_kept);
    assert_eq!(kept, [true, true, false, true]);
}
