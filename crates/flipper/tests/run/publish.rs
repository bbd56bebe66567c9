//! `publish`: the copy says what its source does, and nothing of whose it is.

use std::collections::BTreeMap;

use serde_json::json;

use crate::audit::experiment;
use crate::pool::{UUID, add_search, auditable};
use crate::*;

fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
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
    let line_table = b"\0/home/ann/kernels\0";
    lab.write(
        "secret plan/k.cubin",
        [&lab.read("sm_90.cubin"), &line_table[..]].concat(),
    );
    let text = experiment().replace("{arch}.cubin", "secret plan/k.cubin");
    let notes = "# By ann and bo.peep on node17, in /scratch/project.\nname = \"node17\"\n";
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
        "/scratch",
        "00000000-0000",
    ];
    let published = publishes(&lab, "--hide node17", &secrets);
    assert_eq!(published["remaining"], json!([]));
    lab.flipper("extract copy 0 -o mutant.cubin --json").json(0);
    let sites = lab.flipper("diff sm_90.cubin mutant.cubin").stdout;
    assert!(sites.contains("280"), "{sites}");

    // What is left of a word is told, and the copy is checked like any bundle.
    let outcome = lab.flipper("publish source --out other --hide two_way --json");
    says(&outcome.json(0)["remaining"], "plan.json");
    assert!(outcome.stderr.contains("still holds two_way"));
    lab.replace("copy/plan.json", "HIDDEN", "hidden");
    lab.flipper("report copy")
        .fails(1, &["plan.json", "damaged"]);
}

#[test]
fn a_workload_loses_them_in_what_it_printed_too() {
    let lab = Lab::without_gpu();
    lab.add_recorded("workload-1", "source");
    publishes(&lab, "--hide answer", &["answer 42", "lib/libkernels"]);
    assert_eq!(lab.string("copy/baseline/stdout"), "\nHIDDEN 42\n");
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
