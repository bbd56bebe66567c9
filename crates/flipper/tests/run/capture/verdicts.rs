//! What a run or an audit of recorded launches may claim.

use std::fs;

use flipper_standin::{Action, Script};
use serde_json::{Value, json};

use super::{STORE, entry, lab, lab_with};
use crate::{Lab, says, verdicts};

pub const LOST_STORE: &str =
    "\n[[mutation]]\nname = \"lost store\"\nselect = { opcode = \"STG\" }\nflip = [15]\n";
/// It stores 128 bytes further on.
const STRAY_STORE: &str =
    "\n[[mutation]]\nname = \"stray store\"\nselect = { opcode = \"STG\" }\nflip = [47]\n";
pub const SLOWER: &str =
    "\n[[mutation]]\nname = \"slower\"\nselect = { opcode = \"BSYNC\" }\nadd = { stall = 4 }\n";

impl Lab {
    fn run_recorded(&self, id: &str, mutations: &str, flags: &str) -> Value {
        let text = format!("[kernel]\nlaunch = \"it/launches/{id}.json\"\n{mutations}");
        self.run(&text, flags).json(0)
    }
}

fn missing(mutant: &Value) -> Vec<&str> {
    let pieces = mutant["evidence"].as_object().unwrap().iter();
    pieces
        .filter(|(_, it)| it["holds"] == false)
        .map(|(kind, _)| &kind[..])
        .collect()
}

#[test]
fn a_slowdown_and_each_wrong_store_are_found_though_the_outputs_were_right_before() {
    let lab = lab();
    let capture = lab.capture("--launch 2", "diverge diverge").json(0);
    assert_eq!(entry(&capture, "diverge")["writes"], "marked");
    let mutations = [SLOWER, LOST_STORE, STRAY_STORE].concat();
    let results = lab.run_recorded("diverge", &mutations, "--out run");
    assert_eq!(verdicts(&results), ["effect"; 3]);
    let changed = |id: usize| {
        Vec::from_iter(
            results["mutants"][id]["differences"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["buffer"].clone()),
        )
    };
    assert_eq!(results["mutants"][0]["channels"], json!(["time"]));
    assert_eq!(changed(1), ["output-0"]);
    assert_eq!(changed(2), ["output-0", "other-memory"]);

    let predicted = lab.run_recorded(
        "diverge",
        &[LOST_STORE, STRAY_STORE].concat(),
        "--backend model --out model",
    );
    assert_eq!(verdicts(&predicted), ["predicted-effect"; 2]);
    says(&predicted["mutants"][1]["reason"], "other-memory");
    assert!(
        lab.flipper("trace it/diverge.toml")
            .stdout
            .contains("BSYNC")
    );
}

#[test]
fn what_an_atomic_reads_is_never_given_a_wrong_value() {
    let capture = lab().capture("", "count").json(0);
    assert_eq!(entry(&capture, "count")["writes"], "unchanged");
}

#[test]
fn a_bundle_holds_the_programs_data_only_if_asked_to() {
    let lab = lab();
    lab.capture("", "diverge").json(0);
    let private = lab.run_recorded("diverge", LOST_STORE, "--out private");
    assert_eq!(private["mutants"][0]["differences"][0]["original"], "");
    assert!(!lab.path("private/baseline").exists() && !lab.path("private/mutants").exists());
    for record in lab.records("private", "mutant") {
        let text = record.to_string();
        assert_eq!(
            text.matches("\"found\":\"").count(),
            text.matches("\"found\":\"\"").count()
        );
    }
    let kept = lab.run_recorded("diverge", LOST_STORE, "--out kept --keep-data");
    says(&kept["notes"], "holds data of the program");
    assert!(lab.path("kept/baseline/output-0.npy").exists());
}

#[test]
#[ignore = "slow"]
fn a_launch_that_varies_gives_no_null() {
    let rules = vec![(lab().word("diverge", STORE), Action::Scribble(0))];
    let lab = lab_with(Script {
        rules,
        ..Script::default()
    });
    lab.capture("", "diverge").json(0);
    let results = lab.flipper("run it/diverge.toml --out run --json").json(0);
    assert_eq!(missing(&results["mutants"][0]), ["equivalent", "quiet"]);
    says(
        &results["mutants"][0]["reason"],
        "its outputs cannot be checked",
    );
}

#[test]
fn a_driver_that_changes_a_launchs_results_voids_a_run_and_is_drift_in_an_audit() {
    let mut lab = lab();
    lab.capture("", "diverge table").json(0);
    lab.write(
        "it/diverge.toml",
        "[kernel]\nlaunch = \"launches/diverge.json\"\n",
    );
    let audit =
        |lab: &Lab, flags: &str| lab.flipper(&format!("audit it --programs 0 --json {flags}"));
    audit(&lab, "--out before").json(0);
    let same = audit(&lab, "--out again --baseline before").json(0);
    says(
        &same["comparison"]["checks"],
        "equal to what the program computed in both",
    );

    let store = lab.word("diverge", STORE);
    lab.script.as_mut().unwrap().rules = vec![(store, Action::Replace(store ^ 1 << 15))];
    let results = lab.flipper("run it --out run --json").json(5);
    says(
        &results["experiments"][0]["void"],
        "differs from what the program computed",
    );
    let outcome = audit(&lab, "--out after --baseline before");
    let after: Value = serde_json::from_str(&outcome.stdout).unwrap();
    let checks = after["comparison"]["checks"].as_array().unwrap().iter();
    let drifted =
        Vec::from_iter(checks.filter(|it| it["status"] == "drift" && it["kind"] == "output"));
    assert_eq!(drifted.len(), 1, "{after}");
    says(drifted[0], "it replayed exactly, and now");
    assert_eq!(outcome.code, 3);
}

#[test]
fn on_blackwell_each_class_is_changed_and_syncs_can_be_asked_for() {
    let lab = lab_with(Script {
        sm: Some(120),
        ..Script::default()
    });
    lab.capture("--syncs", "diverge").json(0);
    let text = fs::read_to_string(lab.path("it/diverge.toml")).unwrap();
    assert!(
        text.contains("reconvergent to reliable") && text.contains("off = true"),
        "{text}"
    );
    let plan = lab.flipper("run it --dry-run --json").json(0);
    let mutants = plan["mutants"].as_array().unwrap();
    says(&mutants[0]["sites"], "BSSY.RELIABLE");
    assert!(mutants.iter().any(|it| it["mutation"] == "sync off"));
}
