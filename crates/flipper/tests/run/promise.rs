//! What a change of class does to a region's promise, in the plan and in the results.

use serde_json::json;

use crate::*;

const IN_MODEL: &str = "--backend model --arch sm_120";

/// One of the built-in kernels that strain a barrier, with one mutation.
fn experiment(kernel: &str, n: u32, mutation: &str) -> String {
    let kernel = TWO_WAY
        .replace("cubin = \"{arch}.cubin\"", "builtin = \"meanings\"")
        .replace("two_way", kernel)
        .replace("value = 20", &format!("value = {n}"));
    format!("{kernel}\n[[mutation]]\nname = \"flip\"\nscope = \"all\"\n{mutation}\n")
}

fn flip(from: &str, to: &str) -> String {
    format!(
        "select = {{ class = \"{from}\", opcode = [\"BSSY\", \"BSYNC\"] }}\nset = {{ class = \"{to}\" }}"
    )
}

fn outcome(results: &Value) -> Value {
    let promise = &results["mutants"][0]["promise"];
    json!([promise["change"], promise["run"]])
}

#[test]
fn a_false_promise_is_broken_only_where_the_barrier_gives_way() {
    let lab = Lab::without_gpu();
    for (kernel, n, from, to, change, run) in [
        ("breaks", 0, "reliable", "plain", "weaker", None),
        (
            "breaks",
            0,
            "reliable",
            "reconvergent",
            "false",
            Some("broken"),
        ),
        ("yielder", 128, "plain", "reliable", "false", Some("broken")),
        // The patient schedule gives way only at the 64th YIELD.
        (
            "yielder",
            8,
            "plain",
            "reliable",
            "false",
            Some("schedule-dependent"),
        ),
        (
            "sleeper",
            128,
            "plain",
            "reconvergent",
            "false",
            Some("broken"),
        ),
        // Both run a WARPSYNC with the warp split. Only the second waits for lanes at the join.
        ("inner_sync", 0, "plain", "reliable", "false", Some("kept")),
        (
            "crossed_sync",
            0,
            "plain",
            "reliable",
            "false",
            Some("broken"),
        ),
    ] {
        let results = lab.run(&experiment(kernel, n, &flip(from, to)), IN_MODEL);
        assert_eq!(
            outcome(&results.json(0)),
            json!([change, run]),
            "{kernel} {n}"
        );
    }
}

#[test]
fn the_plan_the_summary_and_the_page_all_say_it() {
    let lab = Lab::without_gpu();
    let text = experiment("yielder", 128, &flip("plain", "reliable"));
    let plan = lab.run(&text, "--dry-run --arch sm_120").json(0);
    let promise = &plan["mutants"][0]["promises"][0];
    assert_eq!(promise["change"], "false");
    assert_eq!(promise["against"][0]["holds"], "yield");
    assert_eq!(promise["bssy"], plan["mutants"][0]["sites"][0]["offset"]);
    let planned = lab.flipper("run exp.toml --dry-run --arch sm_120").words();
    assert!(planned.contains("makes a false promise"), "{planned}");

    let results = lab.run(&text, &format!("{IN_MODEL} --out bundle")).json(0);
    assert_eq!(
        outcome(&lab.flipper("report bundle --json").json(0)),
        outcome(&results)
    );
    let summary = lab.flipper("report bundle --verbose").stdout;
    assert!(
        summary.contains("promise") && summary.contains("early"),
        "{summary}"
    );
    let page = String::from_utf8(lab.read("bundle/report.html")).unwrap();
    assert!(page.contains("In the model the run breaks it"));
}

#[test]
fn a_promise_that_the_code_keeps_is_not_called_false() {
    let lab = Lab::without_gpu();
    lab.write(
        "whole.cubin",
        fs::read(repository("cubins/meanings/sm_120.cubin")).unwrap(),
    );
    let cleared = "patch whole.cubin --select family=barrier --set class=plain -o plain.cubin";
    assert_eq!(lab.flipper(cleared).code, 0);
    // Lanes leave this region, which RELIABLE allows.
    let text = experiment("breaks", 0, &flip("plain", "reliable"))
        .replace("builtin = \"meanings\"", "cubin = \"plain.cubin\"");
    let results = lab.run(&text, IN_MODEL).json(0);
    assert_eq!(outcome(&results), json!(["stronger", "kept"]));
}

#[test]
fn what_nothing_saw_is_not_known() {
    let lab = Lab::without_gpu();
    let text = experiment("yielder", 128, &flip("plain", "reliable"));
    let cut_short = lab.run(&text, &format!("{IN_MODEL} --model-budget 10"));
    let guarded = text.replace("\"reliable\" }", "\"reliable\", guard = \"!PT\" }");
    for results in [cut_short.json(4), lab.run(&guarded, IN_MODEL).json(0)] {
        assert_eq!(outcome(&results), json!(["false", "not-known"]));
    }
}

#[test]
fn hopper_has_no_promises() {
    let text = experiment(
        "yielder",
        128,
        "select = { family = \"barrier\" }\nflip = [72]",
    );
    let results = Lab::without_gpu().run(&text, "--backend model --arch sm_90");
    assert!(results.json(0)["mutants"][0].get("promise").is_none());
}

#[test]
fn a_programs_plan_has_its_libraries_promises() {
    let lab = Lab::without_gpu();
    lab.write(
        "lib.so",
        fs::read(repository("cubins/barriers/sm_120.cubin")).unwrap(),
    );
    let text = r#"
        [workload]
        command = ["true"]
        libraries = ["lib.so"]
        compare = ["stdout"]
        budget = "1m"

        [[mutation]]
        name = "flip"
        select = { holds = ["nothing", "warp-sync"] }
        set = { class = "reliable" }
    "#;
    let plan = lab.run(text, "--dry-run --arch sm_120").json(0);
    let promises = plan["mutants"][0]["kernels"][0]["promises"]
        .as_array()
        .unwrap();
    let with = |change: &str| promises.iter().filter(|it| it["change"] == change).count();
    assert_eq!([with("weaker"), with("false")], [5, 1]);
    let planned = lab.flipper("run exp.toml --dry-run --arch sm_120").words();
    assert!(
        planned.contains("false promise in 1 of 6 regions"),
        "{planned}"
    );
}
