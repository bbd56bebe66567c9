//! `compare`, on the bundles of plain runs.

mod drift;
mod release;

use crate::audit::{FLIPPED, checks, experiment, slower};
use crate::*;

/// A lab that holds the bundle `a`.
fn lab() -> Lab {
    let lab = Lab::new(Script::default());
    lab.run(&experiment(), "--out a").json(0);
    lab
}

#[track_caller]
fn compare(lab: &Lab, words: &str, code: i32) -> Value {
    lab.flipper(&format!("compare {words} --json")).json(code)["comparisons"][0].take()
}

#[test]
fn another_release_of_flipper_is_compared_and_named() {
    let lab = lab();
    lab.run(&experiment(), "--out b").json(0);
    assert!(
        !compare(&lab, "a b", 0)["notes"]
            .to_string()
            .contains("flipper: was")
    );
    let mut plan: Value = serde_json::from_slice(&lab.read("a/plan.json")).unwrap();
    plan["flipper"] = "0.1.0".into();
    lab.write("a/plan.json", plan.to_string());
    lab.reseal("a");
    says(&compare(&lab, "a b", 0)["notes"], "flipper: was 0.1.0");
}

#[test]
fn a_baseline_that_is_the_later_run_is_pointed_out() {
    let lab = lab();
    // A run's time is kept to the second.
    std::thread::sleep(std::time::Duration::from_secs(1));
    lab.run(&experiment(), "--out b").json(0);
    let warns = |words| {
        let printed = lab.flipper(words).stdout;
        printed.contains("The baseline was made after")
    };
    assert!(warns("compare b a --verbose"));
    assert!(!warns("compare a b --verbose"));
}

#[test]
fn only_the_controls_of_the_kernel_that_sleeps_are_not_compared_in_time() {
    let lab = Lab::new(Script::default());
    // A stand-in gives no `no-effect`, so those expectations stay open.
    lab.flipper("run builtin:class-waits --out a --json")
        .json(4);
    let comparison = compare(&lab, "a a", 0);
    let all = comparison["checks"].as_array().unwrap().iter();
    let effects = Vec::from_iter(all.filter(|check| check["kind"] == "effect"));
    assert_eq!(effects.len(), 8);
    for check in effects {
        let subject = check["subject"].as_str().unwrap();
        let is_left_out = subject.contains("\"sleeper\"): control");
        let status = if is_left_out { "unmeasured" } else { "same" };
        assert_eq!(check["status"], status, "{subject}");
    }
}

#[test]
fn a_larger_suite_is_matched_by_content() {
    let lab = lab();
    let renamed = experiment().replace("at 0x280", "renamed");
    let stall = mutation("0x150", "set = { stall = 11 }");
    lab.write(
        "exp.toml",
        renamed.replace(TWO_WAY, &(TWO_WAY.to_owned() + &stall)),
    );
    lab.write("first.toml", TWO_WAY.replace("value = 20", "value = 3"));
    lab.flipper("run first.toml exp.toml --out b --json")
        .json(0);
    let comparison = compare(&lab, "a b", 0);
    says(
        &comparison["summary"],
        "in the part that could be compared. Checks: 2 unmatched, 10 same",
    );
    says(&checks(&comparison, "unmatched"), "at 0x150");
}

#[test]
fn a_shift_within_the_margin_is_drift_if_it_moves_the_verdict() {
    let mut lab = lab();
    lab.script = Lab::mistreating(FLIPPED, Action::RunAs(FLIPPED + (1 << 105))).script;
    assert_eq!(
        verdicts(&lab.run(&experiment(), "--out b").json(0)),
        ["effect"]
    );
    says(
        &checks(&compare(&lab, "a b", 3), "drift"),
        "the verdict went from inconclusive to effect",
    );
}

#[test]
fn only_a_newly_contradicted_expectation_counts() {
    let mut lab = lab();
    lab.script = Lab::mistreating(FLIPPED, Action::RunAs(FLIPPED + (1 << 105))).script;
    lab.run(&experiment(), "--out unexpected").json(0);
    lab.run(&(experiment() + "expect = \"no-effect\""), "--out b")
        .json(3);
    let comparison = compare(&lab, "unexpected b", 3);
    says(&comparison["contradicted"], "at 0x280");
    assert_eq!(comparison["drift"], serde_json::json!([]));
    says(&compare(&lab, "b b", 0)["summary"], "No drift. ");
}

#[test]
fn unlike_bundles_are_refused_or_labelled() {
    let lab = lab();
    lab.run(&experiment(), "--out backends --backend model --arch sm_90")
        .json(0);
    lab.run(&experiment(), "--out gpus").json(0);
    let records = String::from_utf8(lab.read("gpus/observations.jsonl")).unwrap();
    lab.write("gpus/observations.jsonl", records.replace("GPU-0", "GPU-1"));
    lab.reseal("gpus");
    assert_eq!(
        lab.flipper("patch sm_90.cubin --select at=0x3b0 --flip 72 -o other.cubin")
            .code,
        0
    );
    lab.run(&experiment().replace("{arch}", "other"), "--out cubins")
        .json(0);
    for (what, other) in [
        ("backends", "gpus"),
        ("gpus", "cubins"),
        ("cubins", "backends"),
    ] {
        let refused = lab.flipper(&format!("compare a {what} --allow-mixed={other}"));
        refused.fails(2, &[&format!("--allow-mixed={what}")]);
        let comparison = compare(&lab, &format!("--allow-mixed a {what}"), 0);
        says(&comparison["summary"], &format!("(MIXED {what})"));
    }
    let comparison = compare(&lab, "a backends --allow-mixed=backends", 0);
    says(&checks(&comparison, "unmeasured"), "the model has no times");
}

#[test]
fn a_history_shows_when_a_figure_moved() {
    let mut lab = lab();
    lab.run(&experiment(), "--out b").json(0);
    lab.script = Lab::mistreating(FLIPPED, Action::RunAs(slower(FLIPPED))).script;
    let shift =
        lab.run(&experiment(), "--out c").json(0)["mutants"][0]["timing"]["estimate"].as_f64();
    lab.script = None;
    let history = lab.flipper("compare a b c --verbose");
    assert_eq!(history.code, 3);
    let words = history.words();
    for part in [
        &format!("0 cycles 0 cycles +{} cycles", shift.unwrap()),
        "No drift",
        "Drift in effect",
    ] {
        assert!(words.contains(part), "no `{part}` in {words}");
    }
}

#[test]
fn a_run_that_stopped_or_only_screened_is_no_pass() {
    let lab = lab();
    lab.run(&experiment(), "--out screened --screen").json(0);
    says(
        &checks(&compare(&lab, "a screened", 4), "inconclusive"),
        "it was only screened",
    );
    lab.run(&experiment(), "--out b").json(0);
    lab.kill_before("b", "{\"record\":\"mutant\"");
    says(
        &checks(&compare(&lab, "a b", 4), "not-run"),
        "in b, the run stopped before it",
    );
    lab.kill_before("b", "{\"record\":\"stint\"");
    says(&compare(&lab, "b b", 4)["summary"], "Incomplete");
}

#[test]
fn a_shard_is_compared_in_the_part_that_it_ran() {
    let lab = Lab::new(Script::default());
    let text = experiment() + &mutation("0x150", "set = { stall = 11 }");
    for flags in ["--out whole", "--shard 0/2 --out 0", "--shard 1/2 --out 1"] {
        lab.run(&text, flags).json(0);
    }
    for pair in ["whole 1", "1 whole", "0 1", "1 1"] {
        let comparison = compare(&lab, pair, 4);
        says(&checks(&comparison, "not-run"), "at 0x280");
        assert_eq!(comparison["drift"], serde_json::json!([]));
    }
    says(&checks(&compare(&lab, "whole 1", 4), "same"), "at 0x150");
}

#[test]
fn the_first_format_still_compares() {
    let lab = Lab::without_gpu();
    std::os::unix::fs::symlink(
        repository("crates/flipper/tests/fixtures/format-1"),
        lab.path("old"),
    )
    .unwrap();
    says(&compare(&lab, "old old", 0)["summary"], "No drift. ");
}
