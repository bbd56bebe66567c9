//! The one answer for a whole captured program.

use std::fs;

use flipper_standin::{Action, Script};
use serde_json::{Value, json};

use super::verdicts::{LOST_STORE, SLOWER};
use super::{STORE, entry, lab, lab_with};
use crate::{Lab, says, verdicts};

impl Lab {
    /// Runs the capture `it`.
    fn run_whole(&self, flags: &str, code: i32) -> Value {
        fs::remove_dir_all(self.path("run")).ok();
        self.flipper(&format!("run it --out run --json {flags}"))
            .json(code)
    }
}

/// Each kernel as `name status`, or with its reason if it is not covered.
fn standings(results: &Value) -> Vec<String> {
    let words = |kernel: &Value| {
        let status = kernel.get("reason").unwrap_or(&kernel["status"]);
        format!("{} {status}", kernel["name"]).replace('"', "")
    };
    let mut all = Vec::from_iter(
        results["program"]["kernels"]
            .as_array()
            .unwrap()
            .iter()
            .map(words),
    );
    all.sort();
    all
}

#[test]
#[ignore = "slow"]
fn the_answer_adds_up_the_kernels_and_moves_with_a_planted_change() {
    let lab = lab();
    let capture = lab.capture("", "diverge clamp table").json(0);
    let share = |name| entry(&capture, name)["share"].clone();
    let results = lab.run_whole("", 0);
    let program = &results["program"];
    assert_eq!(
        standings(&results),
        [
            "clamp writes-nothing",
            "diverge same",
            "through_table unchanged"
        ]
    );
    assert_eq!(program["time_share"], share("diverge"));
    assert_eq!(program["unchanged_share"], share("through_table"));
    assert_eq!(program["outputs_equal"], true);
    assert_eq!(
        program["change_percent"],
        json!({"estimate": 0.0, "interval": [0.0, 0.0]})
    );
    assert_eq!(
        program["barriers"],
        json!({"total": 4, "ran": 4, "split": 4, "unknown": 0})
    );
    says(&program["sentence"], "which is not hardware");
    // The kernel with no barrier is not launched, and the one with a split gets all the evidence.
    assert_eq!(lab.records("run", "baseline").len(), 2);
    says(&results["mutants"][0]["reason"], "all five pieces hold");
    assert_eq!(
        lab.flipper("report run --json").json(0)["program"],
        *program
    );

    let header = "[kernel]\nlaunch = \"launches/diverge.json\"\n";
    fs::remove_file(lab.path("it/clamp.toml")).unwrap();
    lab.write("it/diverge.toml", [header, SLOWER].concat());
    let slower = lab.run_whole("", 0);
    let timing = &slower["mutants"][0]["timing"];
    let [shift, time] = ["estimate", "original"].map(|key| timing[key].as_f64().unwrap());
    let summed = slower["program"]["change_percent"]["estimate"]
        .as_f64()
        .unwrap();
    assert!(
        shift > 0.0 && (summed - 100.0 * shift / time).abs() < 0.01,
        "{summed}"
    );
    assert_eq!(standings(&slower)[0], "diverge time-differs");

    lab.write("it/diverge.toml", [header, LOST_STORE].concat());
    assert_eq!(lab.run_whole("", 0)["program"]["outputs_equal"], false);
}

#[test]
fn a_kernel_that_varies_is_not_covered_and_an_idle_one_needs_no_attention() {
    let mut lab = lab();
    lab.capture("", "even clamp-low").json(0);
    lab.script.as_mut().unwrap().rules = vec![(lab.word("clamp", STORE), Action::Scribble(0))];
    let results = lab.run_whole("", 0);
    assert_eq!(standings(&results), ["clamp varies", "diverge idle"]);
    assert_eq!(verdicts(&results), ["inconclusive"; 2]);
    assert_eq!(results["program"]["outputs_equal"], true);
    let screen = lab.flipper("report run").stdout;
    assert!(
        !screen.contains("void") && !screen.contains("inconclusive"),
        "{screen}"
    );

    // With no kernel covered there is no answer, and so no pass.
    let hurried = lab.run_whole("--budget 1ms", 4);
    assert_eq!(
        standings(&hurried),
        ["clamp out-of-time", "diverge out-of-time"]
    );
    assert_eq!(hurried["program"]["outputs_equal"], Value::Null);
}

#[test]
fn a_noisy_kernel_is_never_an_all_clear() {
    let lab = lab_with(Script {
        blind_events: true,
        ..Script::default()
    });
    lab.capture("", "even").json(0);
    let results = lab.run_whole("", 5);
    assert_eq!(standings(&results), ["diverge noisy"]);
}

#[test]
#[ignore = "slow"]
fn one_flag_asks_which_barriers_are_needed() {
    let lab = lab();
    lab.capture("", "even clamp-low table").json(0);
    let results = lab.run_whole("--barriers-off", 0);
    let answers = &results["program"]["answers"];
    assert_eq!(answers["idle"], 2, "{results}");
    let all = answers.as_object().unwrap().values();
    assert_eq!(all.map(|count| count.as_u64().unwrap()).sum::<u64>(), 4);
    assert!(results["program"]["change_percent"].is_object());
}
