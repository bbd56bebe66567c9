//! A mutant for each bit of a flip.

use super::*;

fn sweep(select: &str, rest: &str) -> String {
    format!("{TWO_WAY}[[mutation]]\nname = \"m\"\nselect = {{ {select} }}\n{rest}\n")
}

#[test]
fn each_bit_is_a_mutant_and_illegal_ones_are_skipped() {
    let lab = Lab::new(Script::default());
    let plan = |rest: &str| {
        lab.run(
            &sweep("family = \"barrier\"", rest),
            "--dry-run --arch sm_120",
        )
    };
    let rows = |rest: &str| -> Vec<(String, usize, bool)> {
        let row = |it: &Value| {
            let sites = it["sites"].as_array().unwrap().len();
            (
                it["mutation"].as_str().unwrap().into(),
                sites,
                it["skipped"].is_string(),
            )
        };
        plan(rest).json(0)["mutants"]
            .as_array()
            .unwrap()
            .iter()
            .map(row)
            .collect()
    };
    // Bit 72 would give a RECONVERGENT barrier class 3.
    let bits = [
        ("m, bit 9", 0, true),
        ("m, bit 72", 0, true),
        ("m, bit 73", 2, false),
    ];
    let bits = bits.map(|(name, sites, is_skipped)| (name.to_owned(), sites, is_skipped));
    assert_eq!(rows("flip = [9, \"72-73\"]\nscope = \"bit\""), bits);
    assert_eq!(rows("flip = \"72..74\""), [("m".to_owned(), 2, false)]);
    assert_eq!(
        rows("flip = \"0-127\"\nscope = [\"site\", \"bit\"]").len(),
        256
    );

    plan("flip = 72").fails(2, &["illegal"]);
    plan("flip = \"120-128\"").fails(2, &["no bit 128"]);
    plan("flip = \"9-3\"").fails(2, &["rising range"]);
    plan("add = { stall = 1 }\nscope = \"bit\"").fails(2, &["goes with `flip`"]);
    plan("flip = 73\nscope = [\"site\", \"region\"]").fails(2, &["one scope"]);
}

#[test]
fn the_safety_rules_judge_each_bit() {
    let lab = Lab::new(Script::default());
    let text = sweep(
        "opcode = \"BSSY\"",
        "flip = [9, 16, 40, 72]\nscope = \"bit\"",
    );
    let run = lab.run(&text, "--backend gpu --screen");
    let results: Value = serde_json::from_str(&run.stdout).unwrap();
    assert!(results["mutants"].is_array(), "{}", run.stderr);
    let verdicts = verdicts(&results);
    assert_eq!(verdicts[..3], ["skipped", "withheld", "withheld"]);
    assert!(!["skipped", "withheld"].contains(&verdicts[3]));
    says(&results["mutants"][0]["reason"], "illegal");
}
