//! What a capture, a run of it, a pool and a bug report give away.

use std::os::unix::fs::PermissionsExt;

use sha2::{Digest, Sha256};

use super::released;
use crate::publish::{files, lacks};
use crate::*;

#[test]
fn a_capture_is_its_owners_alone_and_a_run_of_it_has_no_parameter() {
    let lab = capture::lab();
    fs::create_dir(lab.path("it")).unwrap();
    let program = "./program kernels.cubin diverge --api-key=SECRET";
    lab.flipper(&format!("capture --json --out it -- {program}"))
        .json(0);
    lacks(&lab, "it", &["SECRET"]);
    assert!(!lab.string("it/report.html").contains("kernels.cubin"));
    let pages = Vec::from_iter(files(&lab.path("it/pages")).into_keys());
    let others = [
        "",
        "pages",
        "launches/diverge.json",
        "capture.json",
        "diverge.toml",
    ];
    for path in others
        .map(|name| lab.path("it").join(name))
        .iter()
        .chain(&pages)
    {
        let mode = path.metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "{path:?}");
    }

    let launch: Value = lab.string("it/launches/diverge.json").parse().unwrap();
    assert_eq!(launch["salt"].as_str().unwrap().len(), 32);
    lab.flipper("run it --screen --out run --json").json(0);
    for parameter in launch["parameters"].as_array().unwrap() {
        let bytes = hex::decode(parameter.as_str().unwrap()).unwrap();
        lacks(&lab, "run", &[&hex::encode(Sha256::digest(bytes))]);
    }
    lacks(&lab, "run", &[launch["salt"].as_str().unwrap()]);
}

#[test]
fn a_run_of_a_capture_still_pairs_with_one_that_kept_its_parameters_hashes() {
    let lab = released();
    lab.flipper("run 0.1.2/capture --screen --out run --json")
        .json(0);
    let comparison = lab.flipper("compare 0.1.2/captured-run run --json").stdout;
    assert!(
        comparison.contains("equal to what the program computed in both"),
        "{comparison}"
    );
}

#[test]
fn a_pool_keeps_no_path() {
    let lab = released();
    fs::rename(lab.path("0.1.2"), lab.path("secretproj")).unwrap();
    let whole = lab.path("secretproj").display().to_string();
    let inputs = format!("{whole}/audit/ secretproj/later-audit ./secretproj/search");
    let pool = lab
        .flipper(&format!("pool {inputs} --out pool --json"))
        .json(0);
    assert_eq!(pool["bundles"][0]["bundle"], "audit");
    lacks(&lab, "pool", &["secretproj"]);
}

#[test]
#[ignore = "slow"]
fn a_self_test_for_a_bug_report_has_no_uuid() {
    let lab = Lab::new(Script::default());
    let uuid = lab.flipper("doctor --json").json(0)["gpus"][0]["uuid"].take();
    let report = lab.flipper("doctor --self-test --json").stdout;
    assert!(report.contains("self_test") && !report.contains(uuid.as_str().unwrap()));
}
