//! The cases that rules 1 got wrong, each held to the truth from a plain driver loop: on what an
//! H100 recorded. `scripts/check_gpu.py cases` runs them on a GPU.

use crate::bundle::with_finished_fixture;
use crate::hidden::CASES;
use crate::*;

/// A case's folder, its exit code, and what must hold of its results.
type Case = (&'static str, i32, fn(&Value));

const KERNELS: [Case; 10] = [
    ("stale-local", 0, |results| {
        all_are(results, "effect", "out[")
    }),
    ("rare-input", 0, |results| {
        all_are(results, "effect", "on fresh inputs, out[");
        assert!(results["mutants"][0]["model"]["disagreement"].is_null());
    }),
    ("model-reach", 0, |results| {
        all_are(results, "inconclusive", "never ran: 0x")
    }),
    ("between-windows", 0, |results| {
        all_are(results, "effect", "in the whole kernel's mean time");
        assert!((6000.0..7000.0).contains(&shift(results, "whole-kernel")));
    }),
    ("largest-element", 0, |results| {
        all_are(results, "effect", "mean");
        assert!((3000.0..3600.0).contains(&shift(results, "element")));
    }),
    ("every-third", 0, |results| {
        all_are(results, "effect", "mean");
        assert!(shift(results, "element") > 1000.0);
    }),
    ("racy-sort", 0, |results| {
        assert!(!verdicts(results).contains(&"no-effect"));
        mutants(results).for_each(|it| says(&it["reason"], "the mutant has a race"));
    }),
    ("flaky-original", 5, |results| {
        assert!(!verdicts(results).contains(&"effect"));
        says(&results["experiments"], "the original's results vary");
    }),
    ("split-wording", 4, |results| {
        assert_eq!(verdicts(results), ["inconclusive", "no-effect"]);
        let [whole, split] = [0, 1].map(|it| &results["mutants"][it]);
        says(&whole["reason"], "0 of 3 joins met a split warp");
        says(&whole["reason"], "It needs an input with which the lanes");
        says(&split["reason"], "1 of 3 joins met a split warp");
        assert_eq!(split["bound"]["covers"], serde_json::json!([0x80, 0x260]));
    }),
    ("loose-outputs", 0, |results| {
        let [negated, corrupted] = [0, 1].map(|it| &results["mutants"][it]["reason"]);
        says(negated, "`p` differs, but within its tolerance of 0.001");
        says(corrupted, "`counts` differs, but is not observed");
    }),
];

fn workload_steps(results: &Value) {
    all_are(results, "effect", "in the total of the steps");
    assert!((1.3..1.6).contains(&shift(results, "total")));
}

fn mutants(results: &Value) -> impl Iterator<Item = &Value> {
    let mutants = results["mutants"].as_array().unwrap();
    assert!(!mutants.is_empty());
    mutants.iter()
}

fn all_are(results: &Value, verdict: &str, reason: &str) {
    for mutant in mutants(results) {
        assert_eq!(mutant["verdict"], verdict);
        says(&mutant["reason"], reason);
    }
}

/// The first mutant's largest shift in one of its further measures of time.
fn shift(results: &Value, measure: &str) -> f64 {
    let timings = results["mutants"][0]["other_timings"].as_array().unwrap();
    let of_it = timings.iter().filter(|it| it["measure"] == measure);
    let estimates = of_it.map(|it| it["estimate"].as_f64().unwrap());
    estimates.reduce(f64::max).unwrap()
}

#[test]
fn each_kernel_case_is_judged_rightly_from_what_an_h100_recorded() {
    let lab = Lab::without_gpu();
    for (name, exit, check) in KERNELS {
        println!("{name}");
        fs::create_dir(lab.path(name)).unwrap();
        let mut unpack = Command::new("tar");
        unpack.current_dir(lab.path(name)).arg("xzf");
        unpack.arg(repository(CASES).join(name).join("h100.tar.gz"));
        assert_eq!(Outcome::of(&mut unpack).code, 0);
        let results = lab.flipper(&format!("report {name} --json")).json(0);
        assert_eq!(results["exit"], exit);
        check(&results);
    }
}

#[test]
fn the_workload_case_is_judged_rightly_from_what_an_h100_recorded() {
    let lab = with_finished_fixture("workload-2");
    workload_steps(&lab.flipper("report bundle --json").json(0));
}
