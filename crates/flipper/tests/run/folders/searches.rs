//! A search that was edited, and one that compared nothing.

use serde_json::json;

use super::released;
use crate::*;

/// Makes a search on the model say that it ran on a Blackwell GPU.
fn forge(lab: &Lab, folder: &str, meaning: Value) {
    let name = format!("{folder}/search.json");
    let mut search: Value = lab.string(&name).parse().unwrap();
    search["backend"] = "gpu".into();
    search["machine"] = "NVIDIA GeForce RTX 5090 (sm_120), driver 580.65".into();
    search["meaning"] = meaning;
    lab.write(&name, search.to_string());
}

#[test]
fn an_older_search_is_marked_and_decides_no_claim() {
    let lab = released();
    assert_eq!(
        lab.flipper("report 0.1.2/search --json").json(0)["checked"],
        false
    );
    forge(&lab, "0.1.2/search", json!("no-wait"));
    lab.flipper("pool 0.1.2/search")
        .fails(1, &["search.json", "damaged"]);
    forge(&lab, "0.1.2/search", Value::Null);
    let pool = lab.flipper("pool 0.1.2/search --json").json(0);
    says(&pool["bundles"][0]["notes"], "unchecked");
    for claim in pool["claims"].as_array().unwrap() {
        assert_eq!(claim["results"][0]["status"], "not-testable");
    }
}

#[test]
fn an_older_search_without_its_findings_or_their_files_is_no_all_clear() {
    let lab = released();
    let cubin = "0.1.2/search/program_0_0/program.cubin";
    lab.write(cubin, &lab.read(cubin)[..999]);
    lab.flipper("report 0.1.2/search")
        .fails(1, &["program.cubin", "damaged"]);
    let mut search: Value = lab.string("0.1.2/search/search.json").parse().unwrap();
    search["findings"] = json!([]);
    lab.write("0.1.2/search/search.json", search.to_string());
    assert_eq!(lab.flipper("report 0.1.2/search --json").json(0)["exit"], 4);

    fs::remove_dir_all(lab.path("0.1.2/searched-replication/search")).unwrap();
    lab.flipper("publish 0.1.2/searched-replication --out copy")
        .fails(1, &["search", "missing"]);
}

#[test]
#[ignore = "needs ptxas"]
fn a_finding_is_judged_again_from_its_run() {
    let lab = Lab::without_gpu();
    lab.flipper("search --meaning no-wait --out found --json")
        .json(3);
    lab.flipper("publish found --out copy --json").json(0);
    assert_eq!(lab.flipper("report copy --json").json(0)["checked"], true);
    forge(&lab, "found", Value::Null);
    lab.flipper("pool found")
        .fails(1, &["search.json", "SHA-256"]);
    lab.reseal_envelope("found");
    lab.flipper("pool found")
        .fails(1, &["search.json", "does not show"]);
}

#[test]
#[ignore = "needs ptxas"]
fn a_search_that_compares_nothing_says_so_at_once_and_exits_4() {
    let outcome = Lab::without_gpu().flipper("search --programs 2 --json");
    outcome.fails(4, &["no mutant will be compared", "--meaning"]);
    says(&outcome.json(4)["summary"], "Nothing could be compared");
}
