//! Which launches are recorded, and which are refused.

use flipper_standin::{Action, Script};
use serde_json::json;

use super::{LOAD, STORE, entry, lab, lab_with, replays};
use crate::says;

#[test]
fn each_kernel_replays_what_the_program_computed() {
    let (lab, steps) = (lab(), "diverge table variables diverge count await");
    let outcome = lab.capture("", steps);
    let capture = outcome.json(0);
    assert_eq!(
        replays(&capture),
        [
            "await 1 exact",
            "count 1 exact",
            "diverge 1 exact",
            "through_table 1 exact",
            "with_variables 1 exact"
        ]
    );
    assert!(
        outcome.stderr.contains(&lab.alone(steps)),
        "{}",
        outcome.stderr
    );
    assert!(outcome.stderr.contains("holds the program's data"));
    let first = &capture["kernels"][0];
    assert_eq!(
        (&first["name"], &first["launches"]),
        (&json!("diverge"), &json!(2))
    );
    assert_eq!(first["experiment"], "it/diverge.toml");
    assert_eq!(
        first["barriers"],
        json!({"total": 2, "unknown": 0, "ran": 2, "met_split": 2})
    );
    let shares = capture["kernels"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["share"].as_f64().unwrap());
    assert!((shares.sum::<f64>() - 1.0).abs() < 1e-9);

    // The table leads to two arrays, and a kernel has only the variables that it names.
    let launch = |name: &str| lab.json_file(&format!("it/launches/{name}.json"));
    let count = |name: &str, key: &str| launch(name)[key].as_array().unwrap().len();
    assert_eq!(
        (
            count("through_table", "regions"),
            count("through_table", "outputs")
        ),
        (3, 2)
    );
    assert_eq!(
        (
            count("with_variables", "variables"),
            count("diverge", "variables")
        ),
        (2, 0)
    );

    let text = lab.flipper("report it").stdout;
    assert!(
        text.contains("5 replayed exactly") && text.contains("2 met a split warp"),
        "{text}"
    );
    assert!(
        String::from_utf8(lab.read("it/report.html"))
            .unwrap()
            .contains("through_table")
    );
}

#[test]
fn packed_parameters_and_cooperative_launches_are_recorded() {
    let lab = lab();
    let capture = lab
        .capture("--launch 1-2", "packed cooperative diverge")
        .json(0);
    assert_eq!(replays(&capture), ["diverge 1 exact", "diverge 2 exact"]);
    let cooperative =
        |name: &str| lab.json_file(&format!("it/launches/{name}.json"))["cooperative"].clone();
    assert_eq!(
        [cooperative("diverge"), cooperative("diverge.2")],
        [false, true]
    );
}

#[test]
fn filters_choose_kernels_launches_and_marked_parts() {
    for (flags, steps, expected) in [
        (
            "--kernel *table",
            "diverge table",
            &["through_table 1 exact"][..],
        ),
        (
            "--launch 2,9",
            "table diverge table",
            &["through_table 2 exact"],
        ),
        (
            "",
            "diverge table ( table ) count ( clamp )",
            &["clamp 1 exact", "through_table 1 exact"],
        ),
        ("--marked", "diverge ( count ) clamp", &["count 1 exact"]),
    ] {
        let lab = lab();
        assert_eq!(
            replays(&lab.capture(flags, steps).json(0)),
            expected,
            "{flags} {steps}"
        );
        assert!(
            !lab.path("it/diverge.toml").exists() && !lab.path("it/launches/diverge.json").exists()
        );
    }
}

#[test]
fn a_capture_of_nothing_says_why_and_writes_nothing() {
    let lab = lab();
    for (flags, steps, why) in [
        ("--kernel other", "diverge", "Some are: diverge"),
        ("--launch 2", "diverge", "as often as --launch asks"),
        ("--marked", "diverge", "marked part"),
        ("", "leave", "launched no kernel"),
        ("", "fail", "exit status: 7"),
    ] {
        lab.capture(flags, steps)
            .fails(1, &["nothing was recorded", why]);
        assert!(!lab.path("it").exists());
    }
    lab.flipper("capture --out it -- ./missing")
        .fails(1, &["cannot run `./missing`"]);
    lab.flipper("capture --out driver -- ./program")
        .fails(2, &["not empty"]);
    lab.capture("--launch 0", "").fails(2, &["numbers from 1"]);
    lab.capture("--launch 1-999999999999", "")
        .fails(2, &["at most 1000"]);
}

#[test]
fn a_graphs_kernels_are_recorded_and_the_program_computes_what_it_did() {
    let (lab, steps) = (lab(), "{ fill diverge table variables }");
    let outcome = lab.capture("", steps);
    let capture = outcome.json(0);
    assert_eq!(
        replays(&capture),
        [
            "diverge 1 exact",
            "through_table 1 exact",
            "with_variables 1 exact"
        ]
    );
    assert!(
        outcome.stderr.contains(&lab.alone(steps)),
        "{}",
        outcome.stderr
    );
    let table = entry(&capture, "through_table");
    assert_eq!(
        (&table["in_graph"], &table["launches"]),
        (&json!(true), &json!(2))
    );
}

#[test]
fn a_node_is_not_run_on_its_own_if_it_or_an_earlier_one_might_wait() {
    for (steps, reason) in [
        ("{ table callback diverge }", "after a function of the host"),
        ("{ table await diverge }", "a loop that might wait"),
    ] {
        let lab = lab();
        let outcome = lab.capture("", steps);
        let capture = outcome.json(0);
        assert_eq!(entry(&capture, "through_table")["replay"], "exact");
        assert_eq!(entry(&capture, "diverge")["replay"], "refused");
        says(&entry(&capture, "diverge")["reason"], reason);
        assert!(outcome.stderr.contains(&lab.alone(steps)));
    }
    // Once it has been seen to end alone it is run, and a later launch stands in for a refused one.
    let capture = lab()
        .capture("", "await { await table callback diverge } diverge")
        .json(0);
    assert_eq!(
        replays(&capture),
        ["await 1 exact", "diverge 3 exact", "through_table 1 exact"]
    );
}

#[test]
fn a_launch_that_might_wait_is_refused() {
    let hanging = vec![(lab().word("await", LOAD), Action::Hang)];
    let lab = lab_with(Script {
        rules: hanging,
        ..Script::default()
    });
    let capture = lab
        .capture("--timeout 1s", "diverge await table leave")
        .json(0);
    assert_eq!(
        replays(&capture),
        [
            "await 1 refused",
            "diverge 1 exact",
            "through_table 1 refused"
        ]
    );
    says(
        &entry(&capture, "await")["reason"],
        "did not end on its own within 1s",
    );
    says(
        &entry(&capture, "through_table")["reason"],
        "earlier work was still running",
    );
}

#[test]
fn a_replay_that_varies_or_fails_is_named() {
    let [store, load] =
        [("diverge", STORE), ("through_table", LOAD)].map(|(kernel, it)| lab().word(kernel, it));
    for (rule, steps, replay, reason) in [
        (
            (store, Action::Scribble(0)),
            "diverge",
            "varies",
            "one replay differs from the next",
        ),
        (
            (load, Action::InLaunch(3, Box::new(Action::Fail(700)))),
            "table count",
            "differs",
            "its replay fails",
        ),
    ] {
        let lab = lab_with(Script {
            rules: vec![rule],
            ..Script::default()
        });
        let capture = lab.capture("", steps).json(0);
        let own = capture["kernels"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] != "count")
            .unwrap();
        assert_eq!(own["replay"], replay, "{own}");
        says(&own["reason"], reason);
        assert_eq!(own["experiment"].is_null(), replay == "differs");
    }
}
