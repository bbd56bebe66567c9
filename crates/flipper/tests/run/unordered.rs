//! Outputs in no fixed order, compared as a set or by a checker.

use super::syncs::{EACH_OFF, answers, lab};
use super::*;

/// Its first barrier is needed. Without the second, the warps append in another order.
const APPEND: &str = r#"
[kernel]
cubin = "kernels.cubin"
name = "append"
grid = 1
block = 64
args = [
  { name = "keys", type = "u32", len = 64, observe = "output" },
  { name = "values", type = "u32", len = 64, observe = "output" },
  { name = "count", type = "u32", len = 1, fill = "zero", observe = "output" },
  { name = "in", type = "u32", len = 64, fill = "iota" },
]
[measure]
margin = { percent = 10 }
"#;

/// Compares the sorted values of the last 256 bytes of each file, which follow its header.
pub const CHECKER: &str = r#"
sorted() { tail -c 256 "$1/keys.npy" | od -An -v -tu4 -w4 | sort; tail -c 256 "$1/values.npy" | od -An -v -tu4 -w4 | sort; }
while read -r folder; do
  if [ "$(sorted "$folder/original")" = "$(sorted "$folder/found")" ]; then echo same; else echo "differs: other rows"; fi
done
"#;

pub fn compared(how: &str) -> String {
    format!("{APPEND}[[compare]]\nbuffers = [\"keys\", \"values\"]\n{how}\n{EACH_OFF}")
}

#[test]
fn a_set_ignores_order_and_nothing_else_and_says_so() {
    let lab = lab();
    let exact = lab
        .run(&format!("{APPEND}{EACH_OFF}"), "--backend model")
        .json(0);
    says(
        &exact["experiments"][0]["model"]["schedule_dependence"],
        "keys[0]",
    );
    // Its outputs differ as the original's do, so only the race speaks against it.
    assert_eq!(answers(&exact)[0], "race");
    for backend in ["model", "gpu"] {
        let results = lab
            .run(&compared("as = \"set\""), &format!("--backend {backend}"))
            .json(0);
        assert!(results["experiments"][0]["model"]["schedule_dependence"].is_null());
        assert_eq!(answers(&results), ["needed", "no-difference-seen"]);
        let sync = |id: usize| &results["mutants"][id]["sync"];
        says(
            sync(0),
            "the set of (keys, values) differs in 32 of 64 rows",
        );
        says(sync(1), "where each row lies is left out");
    }
}

#[test]
fn launches_that_are_only_timed_never_count_as_right() {
    let lab = lab();
    let vouched = compared("as = \"set\"") + "assume_terminates = \"it has no loop\"\n";
    let results = lab.run(&vouched, "--backend gpu --out b").json(0);
    assert_eq!(verdicts(&results)[0], "effect");
    assert!(results["mutants"][0]["sync"]["cost"].is_object());
    let records = lab.records("b", "mutant");
    let uncompared = |id: usize| {
        let loads = records[id]["trial"]["loads"].as_array().unwrap().iter();
        loads.filter(|it| it["uncompared"].is_number()).count()
    };
    assert_eq!([uncompared(0), uncompared(1)], [96, 0]);
}

#[test]
fn a_checker_judges_and_its_words_are_kept() {
    let lab = lab();
    lab.write("check.sh", CHECKER);
    let results = lab
        .run(
            &compared("checker = [\"sh\", \"check.sh\"]"),
            "--backend model --out b",
        )
        .json(0);
    assert_eq!(answers(&results), ["needed", "no-difference-seen"]);
    says(
        &results["mutants"][0]["sync"],
        "the checker finds a difference: other rows",
    );
    says(
        &results["mutants"][1]["sync"],
        "whatever it ignores is left out",
    );
    // A bundle is judged from its records.
    fs::remove_file(lab.path("check.sh")).unwrap();
    assert_eq!(
        lab.flipper("report b --json").json(0)["mutants"],
        results["mutants"]
    );
}

#[test]
fn a_broken_checker_stops_the_run() {
    let lab = lab();
    for (script, complaint) in [
        (
            "while read -r it; do echo same; done",
            "would hide any change",
        ),
        (
            "while read -r it; do echo loading; done",
            "printed `loading`",
        ),
        ("echo no such module >&2", "no such module"),
    ] {
        lab.write("check.sh", script);
        lab.run(
            &compared("checker = [\"sh\", \"check.sh\"]"),
            "--backend model",
        )
        .fails(1, &["exp.toml", "the checker `sh check.sh`", complaint]);
    }
    lab.run(&compared("checker = [\"./absent\"]"), "--backend gpu")
        .fails(1, &["cannot be started"]);
}

#[test]
fn a_comparison_that_does_not_fit_is_refused() {
    let lab = lab();
    let set = compared("as = \"set\"");
    for (text, complaint) in [
        (
            set.replace("[\"keys\", ", "[\"key\", "),
            "did you mean `keys`",
        ),
        (set.replace("[\"keys\", ", "[\"values\", "), "twice"),
        (
            set.replace("[\"keys\", ", "[\"in\", "),
            "must be a buffer with observe",
        ),
        (
            set.replace("[\"keys\", ", "[\"count\", "),
            "same number of rows",
        ),
        (compared("as = \"set\"\nwidth = 3"), "same number of rows"),
        (compared("as = \"set\"\nwidth = [1, 1, 1]"), "one for each"),
        (compared("checker = \"sh check.sh\""), "no shell reads it"),
        (compared(""), "one of `as`, `checker` is needed"),
    ] {
        lab.run(&text, "--dry-run").fails(2, &[complaint]);
    }
}
