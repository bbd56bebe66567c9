//! `pool`, on a recorded H100 run, the model and the stand-in.

use serde_json::json;

use crate::audit::{FLIPPED, experiment, slower};
use crate::*;

/// The card of the recorded run.
pub const UUID: &str = "5d67810c-87a5-9f86-e0e4-8c56c2dda3d9";

impl Lab {
    /// Copies a released bundle here.
    pub fn add_recorded(&self, fixture: &str, name: &str) {
        let source = repository("crates/flipper/tests/fixtures").join(fixture);
        let mut copy = Command::new("cp");
        assert_eq!(
            Outcome::of(copy.arg("-r").arg(source).arg(self.path(name))).code,
            0
        );
    }

    pub fn string(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    pub fn replace(&self, name: &str, from: &str, to: &str) {
        assert!(self.string(name).contains(from), "no `{from}` in {name}");
        self.write(name, self.string(name).replace(from, to));
    }
}

/// A driver that compiles whatever it is given to one cubin.
pub fn auditable(rules: Vec<(u128, Action)>) -> Script {
    Script {
        compiled: Some(repository("cubins/barriers/sm_120.cubin")),
        rules,
        ..Script::default()
    }
}

/// A search's record, as the model would leave it.
pub fn add_search(lab: &Lab, name: &str) {
    let finding = json!({
        "kind": "difference", "program": "p7", "number": 7, "reason": "mask[0] differs", "sites": [],
        "lines_before": 9, "lines": 1, "lanes": 32, "repeats": 0, "ptx": "/data/ann/s/p7/program.ptx",
    });
    let search = json!({
        "flipper": "0.1.2", "seed": 0, "changes": "classes", "backend": "model", "machine": "the CPU model",
        "target": "sm_120", "compiler": "ptxas", "meaning": "no-wait", "allow_unsafe": false, "next": 8,
        "seconds": 1.5, "shrink_seconds": 0.5, "programs": 8, "agreed": 8, "unsteady": 0, "unmodelled": 0,
        "wrong": 0, "not_run": [], "joins": 20, "joins_split": 12, "cells": [], "unconfirmed": [],
        "mutants": {
            "same": 30, "differed": 1, "unrepeated": 0, "withheld": 0, "unmodelled": 0, "undelivered": 0,
            "unread": 0,
        },
        "findings": [finding],
    });
    fs::create_dir_all(lab.path(&format!("{name}/p7"))).unwrap();
    lab.write(&format!("{name}/search.json"), search.to_string());
    lab.write(&format!("{name}/p7/program.ptx"), ".version 8.0\n");
}

fn find<'a>(list: &'a Value, key: &str, value: &str) -> &'a Value {
    let mut all = list.as_array().unwrap().iter();
    all.find(|it| it[key] == value).unwrap()
}

fn each(list: &Value, key: &str) -> Value {
    list.as_array()
        .unwrap()
        .iter()
        .map(|it| it[key].clone())
        .collect()
}

#[test]
fn nothing_but_a_blackwell_gpu_counts_toward_a_blackwell_claim() {
    let lab = Lab::new(Script {
        sm: Some(120),
        meaning: Some("no-wait".into()),
        ..Script::default()
    });
    lab.add_recorded("format-1", "h100");
    add_search(&lab, "search");
    let replicate = "replicate --only class-syncs --json --out";
    lab.flipper(&format!(
        "{replicate} model --backend model --arch sm_120 --meaning no-wait"
    ))
    .json(0);
    let own: Value =
        serde_json::from_str(&lab.flipper(&format!("{replicate} fake")).stdout).unwrap();
    assert_eq!(
        find(&own["claims"], "id", "class-flip")["status"],
        "differs"
    );
    assert_eq!(
        find(&own["meanings"], "id", "no-wait")["status"],
        "supported"
    );

    let pool = lab
        .flipper("pool h100 model fake search --out p --json")
        .json(0);
    says(&pool["outcome"], "No Blackwell result exists yet");
    assert_eq!(
        each(&pool["bundles"], "ground"),
        json!(["hardware", "model", "stand-in", "model"])
    );
    assert_eq!(each(&pool["claims"], "id"), each(&own["claims"], "id"));
    let questions = ["claims", "meanings"].map(|it| pool[it].as_array().unwrap());
    for question in questions.into_iter().flatten() {
        let results = &question["results"];
        assert_eq!(
            each(results, "bundle"),
            json!(["h100", "model", "fake", "search"])
        );
        if question["needs"] == "blackwell" {
            assert_eq!(each(results, "counts"), json!([false, false, false, false]));
            assert_eq!(question["standings"], json!([]));
        }
    }
    let headline = &find(&pool["claims"], "id", "class-flip")["results"];
    says(&headline[0]["note"], "negative control");
    assert_eq!(headline[2]["status"], "not-testable");
    assert_eq!(
        find(&pool["meanings"], "id", "no-wait")["results"][2]["status"],
        "untested"
    );
    assert_eq!(
        find(&pool["chips"], "architecture", "sm_120")["bundles"],
        json!([])
    );
    assert_eq!(
        find(&pool["chips"], "architecture", "sm_90")["bundles"],
        json!([1])
    );
    let plotted = pool["mutants"].as_array().unwrap();
    assert!(plotted.iter().all(|it| it["architecture"] == "sm_90") && !plotted.is_empty());

    let page = lab.string("p/report.html");
    for part in [
        "No Blackwell result exists yet",
        "#1 (old rules)",
        "mask[0] differs",
    ] {
        assert!(page.contains(part), "no `{part}`");
    }
    assert!(!page.contains(UUID) && !lab.string("p/pool.json").contains(UUID));
    let plot = lab.string("p/figures/shifts-on-sm-90-barrier-classes.svg");
    assert!(
        plot.contains("negative controls") && plot.contains("positive control"),
        "{plot}"
    );
}

#[test]
fn a_stored_scorecard_settles_nothing() {
    let lab = Lab::without_gpu();
    lab.add_recorded("format-1", "h100");
    let claim = json!({"id": "uniform-branch", "claim": "", "study": "", "ours": "", "status": "holds", "note": ""});
    lab.write(
        "h100/scorecard.json",
        json!({"claims": [claim]}).to_string(),
    );
    let pool = lab.flipper("pool h100 --out p --json").json(0);
    assert_eq!(pool["bundles"][0]["kind"], "replication");
    let claim = find(&pool["claims"], "id", "uniform-branch");
    assert_eq!(claim["results"][0]["status"], "not-testable");
}

#[test]
fn an_edited_experiment_is_not_the_built_in_one() {
    let lab = Lab::without_gpu();
    replicate::copy_experiments(&lab, "branch-back");
    lab.flipper("run branch-back.toml --out same --json")
        .json(0);
    lab.replace("branch-back.toml", "grid = 1", "grid = 2");
    lab.flipper("run branch-back.toml --out edited --json")
        .json(0);
    let pool = lab.flipper("pool same edited --out p --json").json(0);
    assert_eq!(
        each(&pool["bundles"], "experiments"),
        json!([["branch-back"], []])
    );
}

#[test]
fn two_cards_give_a_spread_and_the_page_is_drawn_again_from_the_json() {
    let lab = Lab::without_gpu();
    lab.add_recorded("format-1", "one");
    lab.add_recorded("format-1", "<two>");
    for file in ["observations.jsonl", "verdicts.json"] {
        lab.replace(&format!("<two>/{file}"), UUID, &UUID.replace('5', "6"));
    }
    let pool = lab.flipper("pool one <two> --out p --json").json(0);
    let recorded = lab.flipper("report one --json").json(0);
    let judged = &pool["mutants"][0]["results"][0];
    let mutant = &recorded["mutants"][judged["mutant"].as_u64().unwrap() as usize];
    assert_eq!(judged["verdict"], mutant["verdict"]);
    assert_eq!(judged["shift"]["interval"], mutant["timing"]["interval"]);
    assert_eq!(pool["spread"][0]["cards"].as_object().unwrap().len(), 2);
    assert_eq!(pool["disagreements"], json!([]));

    let page = lab.string("p/report.html");
    assert!(page.contains("&lt;two&gt;") && !page.contains("<two>"));
    for name in ["one", "<two>", "p/figures"] {
        fs::remove_dir_all(lab.path(name)).unwrap();
    }
    fs::remove_file(lab.path("p/report.html")).unwrap();
    assert_eq!(lab.flipper("report p --json").json(0), pool);
    assert_eq!(lab.string("p/report.html"), page);
    lab.replace("p/pool.json", "\"number\": 2", "\"number\": 3");
    lab.flipper("report p").fails(1, &["pool.json", "SHA-256"]);
    lab.reseal_envelope("p");
    lab.flipper("report p")
        .fails(1, &["pool.json", "does not list"]);
}

#[test]
fn a_cards_audits_are_put_in_order_and_compared() {
    let mut lab = Lab::new(auditable(Vec::new()));
    lab.write("exp.toml", experiment());
    lab.flipper("audit exp.toml --out old --json").json(0);
    // Bundles record their time to the second.
    std::thread::sleep(std::time::Duration::from_secs(1));
    lab.script = Some(auditable(vec![(FLIPPED, Action::RunAs(slower(FLIPPED)))]));
    lab.flipper("audit exp.toml --out new --json").json(0);
    lab.flipper("publish old --out shared --json").json(0);
    let pool = lab.flipper("pool new shared --out p --json").json(0);
    let [history] = &pool["histories"].as_array().unwrap()[..] else {
        panic!("{pool}")
    };
    assert_eq!(each(&history["audits"], "number"), json!([2, 1]));
    assert_eq!(
        each(&history["audits"], "change"),
        json!(["first", "drift"])
    );
    says(&history["audits"][1]["summary"], "Drift in effect.");
}

#[test]
fn what_is_damaged_partial_or_there_already_is_refused_before_anything_is_written() {
    let lab = Lab::without_gpu();
    for name in ["a", "twin", "damaged", "unfinished"] {
        lab.add_recorded("format-1", name);
    }
    lab.add_recorded("workload-1", "workload");
    lab.replace("damaged/verdicts.json", "\"no-effect\"", "\"effect\"");
    fs::remove_file(lab.path("unfinished/verdicts.json")).unwrap();
    lab.flipper("publish a --out shared --json").json(0);
    lab.run(&experiment(), "--shard 0/2 --out shard").json(0);
    for name in ["s", "s2", "torn"] {
        add_search(&lab, name);
    }
    fs::remove_file(lab.path("torn/p7/program.ptx")).unwrap();
    for (others, exit, parts) in [
        ("a", 2, ["a: it is a duplicate", "of a"]),
        ("twin", 2, ["twin: it is a duplicate", "of a"]),
        ("shared", 2, ["shared: it is a duplicate", "of a"]),
        ("s s2", 2, ["s2: it is a duplicate", "of s"]),
        ("damaged", 1, ["damaged/verdicts.json", "is damaged"]),
        ("torn", 1, ["torn/p7/program.ptx", "missing"]),
        ("unfinished", 1, ["unfinished", "--resume"]),
        ("shard", 2, ["shard", "flipper merge"]),
        ("workload", 2, ["workload", "cannot be pooled"]),
        ("nowhere", 1, ["nowhere", "No such"]),
    ] {
        lab.flipper(&format!("pool a {others} --out p"))
            .fails(exit, &parts);
        assert!(!lab.path("p").exists(), "{others}");
    }
    lab.flipper("pool a --out twin").fails(2, &["not empty"]);
}

#[test]
#[ignore = "needs ptxas"]
fn a_replications_search_is_published_and_pooled_with_it() {
    let lab = Lab::new(Script {
        sm: Some(120),
        meaning: Some("holds-yielded".into()),
        ..search::compiling()
    });
    let out = lab.path("b").display().to_string();
    let words = format!("replicate --only class-joins --programs 4 --out {out} --json");
    lab.flipper(&words).json(3);
    lab.flipper("publish b --out shared --json").json(0);
    publish::lacks(&lab, "shared", &[&out]);
    let pool = lab.flipper("pool shared --out p --json").json(0);
    assert_ne!(pool["bundles"][0]["search"]["findings"], json!([]));
    says(&pool["outcome"], "No Blackwell result");
    lab.flipper("pool shared b/search").fails(2, &["duplicate"]);
    lab.replace(
        "shared/search/search.json",
        "\"joins_split\": ",
        "\"joins_split\": 0, \"was\": ",
    );
    lab.flipper("pool shared")
        .fails(1, &["shared/search", "damaged"]);
}
