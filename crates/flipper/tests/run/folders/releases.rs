//! Every kind of folder that a release wrote opens whole. `scripts/keep_release_folders.sh` made them.

use serde_json::json;

use crate::*;

/// What must not change of a folder's report. Words may.
fn gist(report: &Value) -> Value {
    let each = |list: &Value, keys: &[&str]| {
        let items = list.as_array().into_iter().flatten();
        Value::from_iter(
            items.map(|item| Value::from_iter(keys.iter().map(|key| item[key].clone()))),
        )
    };
    let claims = report["claims"].as_array().into_iter().flatten();
    json!([
        report["exit"],
        each(&report["mutants"], &["verdict", "channels", "met"]),
        each(&report["experiments"], &["time", "margin"]),
        each(&report["findings"], &["program", "verdict", "lines"]),
        each(&report["kernels"], &["name", "replay", "experiment"]),
        each(&report["comparisons"], &["exit"]),
        Value::from_iter(claims.map(|claim| each(&claim["results"], &["status", "counts"]))),
    ])
}

/// Gives how many folders it opened.
fn opens(release: &str, chosen: impl Fn(&str) -> bool) -> usize {
    let lab = Lab::without_gpu();
    lab.add_release(release);
    fs::rename(lab.path(release), lab.path("kept")).unwrap();
    let entries = fs::read_dir(lab.path("kept")).unwrap().map(Result::unwrap);
    let folders = entries.filter(|entry| entry.path().is_dir());
    let names = folders.map(|entry| entry.file_name().into_string().unwrap());
    let names = Vec::from_iter(names.filter(|name| chosen(name)));
    for name in &names {
        let read = |file: &str| {
            lab.string(&format!("kept/{file}"))
                .parse::<Value>()
                .unwrap()
        };
        let mut then = read(&format!("{name}.json"));
        // A release's `report` gave the run's exit code, and not the one that the command stored.
        for file in ["scorecard.json", "comparison.json"] {
            let file = format!("{name}/{file}");
            if lab.path(&format!("kept/{file}")).exists() {
                then["exit"] = read(&file)["exit"].take();
            }
        }
        let then = gist(&then);
        let report = |folder: &str| {
            gist(
                &lab.flipper(&format!("report {folder}/{name} --json"))
                    .json(0),
            )
        };
        assert_eq!(report("kept"), then, "{name}");
        assert!(lab.path(&format!("kept/{name}/report.html")).exists());
        if name != "capture" {
            let copy = lab.flipper(&format!("publish kept/{name} --out copy/{name} --json"));
            assert_eq!(copy.json(0)["left_out"], json!([]), "{name}");
            assert_eq!(report("copy"), then, "{name}");
        }
    }
    names.len()
}

fn is_large(name: &str) -> bool {
    name.ends_with("replication") || name == "later-audit" || name == "shard"
}

#[test]
fn the_folders_of_each_release_open_and_publish() {
    assert_eq!(opens("0.1.1", |name| name == "audit"), 1);
    assert_eq!(opens("0.1.2", |name| !is_large(name)), 7);
}

#[test]
#[ignore = "slow"]
fn the_larger_ones_do_too() {
    assert_eq!(opens("0.1.1", |name| name != "audit"), 3);
    assert_eq!(opens("0.1.2", is_large), 4);
}

#[test]
fn an_edited_census_of_format_1_turns_no_claim_round() {
    let lab = Lab::without_gpu();
    lab.add_release("0.1.1");
    let statuses = |out: &str| {
        let pool = lab
            .flipper(&format!("pool 0.1.1/replication --json --out {out}"))
            .json(0);
        let claims = pool["claims"].as_array().unwrap().iter();
        Vec::from_iter(claims.map(|claim| claim["results"][0]["status"].clone()))
    };
    let (before, name) = (statuses("before"), "0.1.1/replication/scorecard.json");
    let mut scorecard: Value = lab.string(name).parse().unwrap();
    scorecard["census"]["targets"]["sm_75"]["reliable"] = 5.into();
    lab.write(name, scorecard.to_string());
    let changed = Vec::from_iter(
        before
            .into_iter()
            .zip(statuses("after"))
            .filter(|(a, b)| a != b),
    );
    assert!(!changed.is_empty());
    assert!(
        changed.iter().all(|(_, after)| after == "not-testable"),
        "{changed:?}"
    );
}
