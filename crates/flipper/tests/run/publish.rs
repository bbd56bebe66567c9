//! `publish`: the copy says what its source does, and nothing of whose it is.

use std::collections::BTreeMap;

use serde_json::json;

use crate::audit::experiment;
use crate::pool::{UUID, add_search, auditable};
use crate::*;

impl Lab {
    /// Unpacks the folders that a release wrote, one of each kind, into a folder named for it.
    pub fn add_release(&self, release: &str) {
        let archive = format!("crates/flipper/tests/fixtures/release-{release}.tar.xz");
        fs::create_dir(self.path(release)).unwrap();
        let mut tar = Command::new("tar");
        tar.arg("-xJf").arg(repository(&archive));
        assert_eq!(Outcome::of(tar.current_dir(self.path(release))).code, 0);
    }
}

pub fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut all = BTreeMap::new();
    for path in fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()) {
        match path.is_dir() {
            true => all.extend(files(&path)),
            false => drop(all.insert(path.clone(), fs::read(path).unwrap())),
        }
    }
    all
}

#[track_caller]
pub fn lacks(lab: &Lab, folder: &str, secrets: &[&str]) {
    for (path, bytes) in files(&lab.path(folder)) {
        let text = String::from_utf8_lossy(&bytes);
        for secret in secrets {
            assert!(!text.contains(secret), "{path:?} has {secret}");
        }
    }
}

/// Publishes `source` as `copy`, which must lack these secrets of its source's and keep its verdicts.
#[track_caller]
fn publishes(lab: &Lab, flags: &str, secrets: &[&str]) -> Value {
    let verdicts_of = |name| {
        let results = lab.flipper(&format!("report {name} --json")).json(0);
        let mutants = results["mutants"].as_array().unwrap().iter();
        Vec::from_iter(mutants.map(|it| json!([it["verdict"], it["timing"], it["bound"]])))
    };
    let (verdicts, before) = (verdicts_of("source"), files(&lab.path("source")));
    for secret in secrets {
        let has = |bytes: &Vec<u8>| String::from_utf8_lossy(bytes).contains(secret);
        assert!(before.values().any(has), "the source lacks {secret}");
    }
    let out = lab.path("copy").display().to_string();
    let mut command = lab.command(&format!("publish source --out {out} --json {flags}"));
    let published = Outcome::of(command.env("USER", "bo.peep")).json(0);
    assert!(files(&lab.path("source")) == before);
    lacks(lab, "copy", &[secrets, &[&out, ".flipper-"]].concat());
    assert_eq!(verdicts_of("copy"), verdicts);
    published
}

#[test]
fn a_bundle_of_the_first_format_keeps_its_verdicts_and_its_card() {
    let lab = Lab::without_gpu();
    lab.add_recorded("format-1", "source");
    lab.write("source/notes.txt", "mine");
    let first = publishes(&lab, "", &[UUID, "/usr/local/nvidia", "experiments/"]);
    assert_eq!(first["left_out"], json!(["notes.txt"]));
    let again = lab.flipper("publish copy --out again --json").json(0);
    assert_eq!(again["cards"], first["cards"]);
    for name in ["plan.json", "observations.jsonl", "verdicts.json"] {
        assert!(lab.read(&format!("again/{name}")) == lab.read(&format!("copy/{name}")));
    }
    let pool = lab.flipper("pool copy --out p --json").json(0);
    assert_eq!(pool["bundles"][0]["cards"], first["cards"]);
    assert_eq!(pool["bundles"][0]["experiments"], json!(["barrier-class"]));
}

#[test]
fn an_audit_loses_the_paths_and_names_in_its_text_and_its_cubins() {
    let lab = Lab::new(auditable(Vec::new()));
    fs::create_dir(lab.path("secret plan")).unwrap();
    lab.write("secret plan/k.cubin", lab.read("sm_90.cubin"));
    let text = experiment().replace("{arch}.cubin", "secret plan/k.cubin");
    let notes =
        "# By ann and bo.peep on NODE17, in /scratch/project and /home/ann.\nname = \"node17\"\n";
    lab.write("exp.toml", notes.to_owned() + &text);
    let folder = lab.path("").display().to_string();
    let audit = format!("audit {folder}exp.toml --json");
    lab.flipper(&format!("{audit} --out nightly/base")).json(0);
    lab.flipper(&format!("{audit} --baseline nightly/base --out source"))
        .json(0);
    let secrets = [
        &folder,
        "secret plan",
        "nightly",
        "/home/ann",
        "By ann",
        "bo.peep",
        "node17",
        "NODE17",
        "/scratch",
        "00000000-0000",
    ];
    let published = publishes(&lab, "--hide node17", &secrets);
    assert_eq!(published["remaining"], json!([]));
    lab.flipper("extract copy 0 -o mutant.cubin --json").json(0);
    let sites = lab.flipper("diff sm_90.cubin mutant.cubin").stdout;
    assert!(sites.contains("280"), "{sites}");

    // A kernel's name is one that results go by.
    let words = "publish source --out other --hide two_way --json";
    lab.flipper(words)
        .fails(1, &["plan.json: two_way", "--allow-remaining"]);
    assert!(!lab.path("other").exists());
    let outcome = lab.flipper(&format!("{words} --allow-remaining"));
    says(&outcome.json(0)["remaining"], "plan.json");
    assert!(outcome.stderr.contains("still holds two_way"));
    lab.replace("copy/plan.json", "HIDDEN", "hidden");
    lab.flipper("report copy")
        .fails(1, &["plan.json", "damaged"]);
}

#[test]
fn what_a_workload_printed_is_data() {
    let lab = Lab::without_gpu();
    lab.add_recorded("workload-1", "source");
    lab.flipper("publish source --out copy --hide answer")
        .fails(1, &["baseline/stdout: answer"]);
    publishes(&lab, "--hide answer --allow-remaining", &["lib/libkernels"]);
    assert_eq!(
        lab.read("copy/baseline/stdout"),
        lab.read("source/baseline/stdout")
    );
}

/// Runs the kernel that copies out `/api/users/list`, from this cubin.
fn route(lab: &Lab, cubin: &str, flags: &str) -> Outcome {
    let text = format!(
        "[kernel]\ncubin = '{cubin}'\nname = 'copy'\ngrid = 1\nblock = 64\n\
         args = {{ name = 'out', type = 'u8', len = 64, observe = 'output' }}\n\
         [[mutation]]\nname = 'm'\nselect = {{ opcode = 'EXIT' }}\nset = {{ stall = 7 }}\n"
    );
    lab.run(&text, flags)
}

#[test]
fn a_published_cubin_loses_its_folders_and_gives_the_published_outputs() {
    for cubin in ["lineinfo", "debug"] {
        let lab = Lab::without_gpu();
        lab.add_recorded("publish", "built");
        route(&lab, &format!("built/{cubin}.cubin"), "--out source").json(0);
        let secrets = ["first.last", "bungen", "secret proj"];
        assert_eq!(publishes(&lab, "", &secrets)["remaining"], json!([]));
        lacks(&lab, "copy", &["secretinc"]);

        let plan: Value = lab.string("copy/plan.json").parse().unwrap();
        let hash = plan["experiments"][0]["sha256"].as_str().unwrap();
        let again = route(
            &lab,
            &format!("copy/images/{hash:.16}.cubin"),
            "--out again",
        )
        .json(0);
        says(&again["mutants"][0]["sites"][0]["source"], "route.cu");
        let output = lab.read("again/baseline/out.npy");
        assert_eq!(output, lab.read("copy/baseline/out.npy"));
        assert!(String::from_utf8_lossy(&output).contains("/api/users/list"));
    }
}

#[test]
fn a_path_in_a_kernels_data_stops_the_copy() {
    let lab = Lab::without_gpu();
    lab.add_recorded("publish", "built");
    route(&lab, "built/asserts.cubin", "--out source");
    let before = files(&lab.path(""));
    lab.flipper("publish source --out copy")
        .fails(1, &["images/", "/tmp/first.last"]);
    assert!(files(&lab.path("")) == before);
}

#[test]
fn an_empty_folder_is_filled_and_not_replaced() {
    use std::os::unix::fs::{DirBuilderExt, MetadataExt};
    let lab = Lab::without_gpu();
    lab.add_recorded("format-2", "source");
    fs::DirBuilder::new()
        .mode(0o700)
        .create(lab.path("out"))
        .unwrap();
    let identity = || {
        lab.path("out")
            .metadata()
            .map(|found| (found.ino(), found.mode()))
            .unwrap()
    };
    let (before, mut command) = (identity(), lab.command("publish ../source --out . --json"));
    let published = Outcome::of(command.current_dir(lab.path("out"))).json(0);
    assert_eq!(published["left_out"], json!([]));
    assert_eq!(identity(), before);
    lab.flipper("report out --json").json(0);
    assert!(!has_draft(&lab.path("out")));
}

fn has_draft(folder: &Path) -> bool {
    let mut names = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().file_name());
    names.any(|name| name.to_string_lossy().starts_with(".flipper-"))
}

/// Sends Ctrl-C to so many publications, at times spread over the writing of the copy.
fn interrupt(times: u32) {
    use rustix::process::{Pid, Signal, kill_process};
    let lab = Lab::without_gpu();
    lab.add_release("0.1.2");
    let start = |out: &str| {
        let mut command = lab.command(&format!("publish 0.1.2/audit --out {out}"));
        let mut child = command.stdout(std::process::Stdio::null()).spawn().unwrap();
        while !has_draft(&lab.path("")) && child.try_wait().unwrap().is_none() {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        (child, std::time::Instant::now())
    };
    let (mut child, began) = start("whole");
    assert!(child.wait().unwrap().success());
    let (writing, count) = (began.elapsed(), files(&lab.path("whole")).len());
    for turn in 1..=times {
        let (mut child, _) = start("copy");
        std::thread::sleep(writing * turn / times);
        if child.try_wait().unwrap().is_none() {
            kill_process(Pid::from_child(&child), Signal::INT).unwrap();
        }
        child.wait().unwrap();
        assert!(!has_draft(&lab.path("")));
        if lab.path("copy").exists() {
            assert_eq!(files(&lab.path("copy")).len(), count);
            fs::remove_dir_all(lab.path("copy")).unwrap();
        }
    }
}

#[test]
fn ctrl_c_leaves_the_whole_copy_or_nothing() {
    interrupt(3);
}

#[test]
#[ignore = "slow"]
fn ctrl_c_at_any_time_leaves_the_whole_copy_or_nothing() {
    interrupt(40);
}

#[test]
fn a_search_names_its_findings_from_its_own_folder() {
    let lab = Lab::without_gpu();
    add_search(&lab, "source");
    lab.flipper("publish source --out copy --json").json(0);
    let search: Value = serde_json::from_slice(&lab.read("copy/search.json")).unwrap();
    assert_eq!(search["findings"][0]["ptx"], "p7/program.ptx");
    assert_eq!(
        lab.read("copy/p7/program.ptx"),
        lab.read("source/p7/program.ptx")
    );
    lab.flipper("pool source copy").fails(2, &["duplicate"]);
}

#[test]
fn nothing_is_written_over_into_the_source_or_from_a_damaged_one() {
    let lab = Lab::without_gpu();
    lab.add_recorded("format-1", "source");
    let before = files(&lab.path(""));
    for (out, part) in [("driver", "not empty"), ("source/a/b", "within the bundle")] {
        lab.flipper(&format!("publish source --out {out}"))
            .fails(2, &[part]);
    }
    assert!(files(&lab.path("")) == before);
    fs::remove_file(lab.path("source/baseline/out.npy")).unwrap();
    lab.flipper("publish source --out copy")
        .fails(1, &["out.npy"]);
    assert!(!lab.path("copy").exists());
}
