//! `flipper replicate`, and the experiments that it runs.

use std::collections::BTreeSet;

use crate::*;

const BLACKWELL: [u16; 5] = [100, 103, 110, 120, 121];

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn claim<'a>(scorecard: &'a Value, id: &str) -> &'a Value {
    let mut claims = list(&scorecard["claims"]).iter();
    claims.find(|claim| claim["id"] == id).unwrap()
}

/// Copies the kernel experiments of `experiments/` whose names start so, and gives their names.
pub fn copy_experiments(lab: &Lab, prefix: &str) -> String {
    let mut names = Vec::new();
    for file in fs::read_dir(repository("experiments"))
        .unwrap()
        .map(Result::unwrap)
    {
        let name = file.file_name().into_string().unwrap();
        let is_apart = ["transformer.toml", "instruction-bits.toml"].contains(&name.as_str());
        if name.starts_with(prefix) && name.ends_with(".toml") && !is_apart {
            // The heap's size changes no code, and is slow to hash in a test build.
            let text = fs::read_to_string(file.path()).unwrap();
            lab.write(&name, text.replace("4_194_304", "1024"));
            names.push(name);
        }
    }
    names.join(" ")
}

fn plan(sm: u16) -> Value {
    let lab = Lab::without_gpu();
    let files = copy_experiments(&lab, "");
    lab.flipper(&format!("run {files} --dry-run --arch sm_{sm} --json"))
        .json(0)
}

#[test]
#[ignore = "slow"]
fn every_experiment_plans_for_every_target() {
    for sm in [75, 80, 90].into_iter().chain(BLACKWELL) {
        let plan = plan(sm);
        let skipped = list(&plan["mutants"])
            .iter()
            .filter(|mutant| !mutant["skipped"].is_null());
        for mutant in skipped.filter(|_| sm >= 100) {
            says(&mutant["mutation"], "Hopper control");
        }
    }
}

#[test]
#[ignore = "needs nvdisasm"]
fn every_mutant_disassembles_as_planned() {
    let lab = Lab::without_gpu();
    for sm in [75, 80, 90].into_iter().chain(BLACKWELL) {
        let plan = plan(sm);
        let sites = list(&plan["mutants"])
            .iter()
            .flat_map(|mutant| list(&mutant["sites"]));
        let text = |site: &Value, key: &str| site[key].as_str().unwrap().to_owned();
        let words: BTreeSet<_> = sites
            .map(|site| (text(site, "after"), text(site, "after_text")))
            .collect();
        let bytes = words
            .iter()
            .flat_map(|(word, _)| u128::from_str_radix(word, 16).unwrap().to_le_bytes());
        lab.write("words", bytes.collect::<Vec<u8>>());
        let mut nvdisasm = Command::new("nvdisasm");
        let output = nvdisasm
            .args(["-b", &format!("SM{sm}")])
            .arg(lab.path("words"))
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "sm_{sm}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        let listing = String::from_utf8(output.stdout).unwrap();
        let lines: Vec<&str> = listing.lines().filter(|line| line.contains(';')).collect();
        assert_eq!(lines.len(), words.len(), "sm_{sm}: {listing}");
        for (line, (_, planned)) in lines.into_iter().zip(&words) {
            // Addresses differ, as the words have moved.
            let mnemonic = planned.split(' ').find(|part| !part.starts_with('@'));
            assert!(
                line.split([' ', ';']).any(|part| Some(part) == mnemonic),
                "sm_{sm}: {line} is not {planned}"
            );
        }
    }
}

#[test]
#[ignore = "slow"]
fn on_every_blackwell_target_each_changed_join_is_reached_by_a_split_warp() {
    let lab = Lab::without_gpu();
    let files = copy_experiments(&lab, "class-");
    for sm in BLACKWELL {
        let results = lab
            .flipper(&format!("run {files} --arch sm_{sm} --json"))
            .json(0);
        for mutant in list(&results["mutants"]) {
            let experiment =
                &results["experiments"][mutant["experiment"].as_u64().unwrap() as usize];
            if experiment["kernel"] == "classes_beside_tensor" {
                continue;
            }
            // The model bears out what class-warps and class-load assume.
            if mutant["mutation"] == "all to reliable"
                || mutant["mutation"] == "plain to reconvergent"
            {
                let hangs = mutant["reason"].to_string().contains("would hang");
                assert_eq!(hangs, experiment["kernel"] == "crossed_sync", "{mutant}");
            }
            for site in list(&mutant["sites"]) {
                let is_join = site["before_text"].as_str().unwrap().starts_with("BSYNC");
                // Lanes that have yielded are not waited for, so the spin-wait's joins merge nothing.
                // Nor does a join that a control has switched off.
                let seen = if experiment["kernel"] == "spin_wait" || mutant["expect"] == "effect" {
                    "split"
                } else {
                    "joined"
                };
                assert_eq!(site["ran"], true, "sm_{sm}: {site}");
                assert!(
                    !is_join || site["coverage"][seen] != 0,
                    "sm_{sm}: {experiment}: {site}"
                );
            }
        }
    }
}

#[test]
fn without_a_gpu_only_what_the_model_and_the_cubins_show_is_settled() {
    let lab = Lab::without_gpu();
    let only = "cost-laws,class-kernel,warp-sync-collective,coalesced-threads";
    let outcome = lab.flipper(&format!("replicate --only {only} --out b --json"));
    let scorecard = outcome.json(0);
    assert!(outcome.stderr.contains("not hardware results"));
    assert_eq!(
        scorecard,
        serde_json::from_slice::<Value>(&lab.read("b/scorecard.json")).unwrap()
    );
    let with = |status: &str| -> Vec<&Value> {
        let claims = list(&scorecard["claims"]).iter();
        claims
            .filter(|claim| claim["status"] == status)
            .map(|claim| &claim["id"])
            .collect()
    };
    assert_eq!(
        with("holds"),
        ["lane-efficiency", "code-kept", "classes-are-new"]
    );
    assert_eq!(
        with("differs"),
        [
            "uniform-branch-is-new",
            "partial-sync-is-new",
            "late-reconvergence"
        ]
    );
    says(
        &claim(&scorecard, "class-flip")["note"],
        "needs a Blackwell GPU",
    );
    says(
        &claim(&scorecard, "class-flip-mismatched")["note"],
        "--mismatched",
    );
    says(
        &claim(&scorecard, "collective-path")["note"],
        "2 predicted-effect",
    );
    says(&scorecard["answers"], "16 lanes in the model");
    assert!(
        String::from_utf8(lab.read("b/report.html"))
            .unwrap()
            .contains("id=\"claim-class-flip\"")
    );
}

#[test]
#[ignore = "slow"]
fn a_hopper_flip_is_a_control_and_never_settles_the_blackwell_claim() {
    let lab = Lab::new(Script::default());
    let only = "cost-laws,class-kernel,branch-divergent,half-warp";
    let outcome = lab.flipper(&format!("replicate --only {only} --mismatched --json"));
    // A stand-in never gives the `no-effect` that the controls expect.
    let scorecard = outcome.json(4);
    let status = |id| &claim(&scorecard, id)["status"];
    for id in ["linear-cost", "no-super-linear-term", "divergent-branch"] {
        assert_eq!(status(id), "holds", "{id}");
    }
    for id in [
        "class-flip",
        "class-flip-mismatched",
        "occupancy",
        "predication",
    ] {
        assert_eq!(status(id), "not-testable", "{id}");
    }
    says(&claim(&scorecard, "class-flip")["note"], "negative control");
    says(&scorecard["answers"][0], "It takes 2.00");
    says(&scorecard["notes"], "stand-in");
}

#[test]
#[ignore = "slow"]
fn on_blackwell_one_fault_contradicts_the_claim_and_an_open_verdict_does_not_confirm_it() {
    let status = |rules| {
        let lab = Lab::new(Script {
            sm: Some(120),
            rules,
            ..Script::default()
        });
        let outcome = lab.flipper("replicate --only class-calls --json");
        claim(&outcome.json(0), "class-flip-shapes")["status"].clone()
    };
    assert_eq!(status(Vec::new()), "not-testable");
    let plan = Lab::without_gpu().flipper("run builtin:class-calls --dry-run --arch sm_120 --json");
    let word = u128::from_str_radix(
        plan.json(0)["mutants"][0]["sites"][0]["after"]
            .as_str()
            .unwrap(),
        16,
    );
    assert_eq!(status(vec![(word.unwrap(), Action::Fail(715))]), "differs");
}

#[test]
fn pascal_gets_the_cost_laws_alone() {
    let lab = Lab::without_gpu();
    let scorecard = lab.flipper("replicate --arch sm_61 --out b --json").json(4);
    assert_eq!(
        claim(&scorecard, "lane-efficiency")["status"],
        "not-testable"
    );
    let plan: Value = serde_json::from_slice(&lab.read("b/plan.json")).unwrap();
    let files: BTreeSet<_> = list(&plan["experiments"])
        .iter()
        .filter_map(|e| e["file"].as_str())
        .collect();
    assert_eq!(
        Vec::from_iter(files),
        [
            "builtin:cost-laws",
            "builtin:occupancy",
            "builtin:predication"
        ]
    );
    lab.flipper("replicate --arch sm_52")
        .fails(2, &["not sm_52"]);
}

#[test]
fn libraries_are_counted_as_scan_counts_them() {
    let lab = Lab::without_gpu();
    let replicate = |files| {
        lab.flipper(&format!(
            "replicate --only constant-count --json --library {files}"
        ))
    };
    let scorecard = replicate("sm_90.cubin --library sm_120.cubin").json(0);
    let totals = &lab.flipper("scan sm_120.cubin --json").json(0)["totals"]["sm_120"];
    for (item, part) in [
        ("reliable", ".RELIABLE"),
        ("reconvergent", ".RECONVERGENT"),
        ("uniform_branches", "BRA.U"),
    ] {
        let named = totals
            .as_object()
            .unwrap()
            .iter()
            .filter(|(name, _)| name.contains(part));
        let scanned: u64 = named.filter_map(|(_, count)| count.as_u64()).sum();
        assert_eq!(
            scorecard["census"]["targets"]["sm_120"][item], scanned,
            "{item}"
        );
    }
    assert_eq!(claim(&scorecard, "classes-are-new")["status"], "holds");
    assert_eq!(
        claim(&replicate("sm_120.cubin").json(0), "classes-are-new")["status"],
        "not-testable"
    );
    replicate("two_way.toml").fails(1, &["two_way.toml"]);
    lab.flipper("replicate --only cost")
        .fails(2, &["builtin:cost-laws"]);
}
