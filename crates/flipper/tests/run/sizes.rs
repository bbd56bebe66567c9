//! Long launches: how much of one the model runs, and that nothing unsafe hides in the rest.

use super::*;

/// A block that no sample has.
const ODD: u32 = 777;

/// Runs a kernel of `fixtures/sizes` on 1,024 blocks with its syncs off, and gives the results and
/// what the model recorded of each mutant.
fn run(kernel: &str, trips: u32, select: &str, flags: &str) -> (Value, Vec<Value>) {
    let lab = Lab::new(Script::default());
    let cubin = repository("crates/flipper/tests/fixtures/sizes/kernels.cubin");
    lab.write("kernels.cubin", fs::read(cubin).unwrap());
    let experiment = format!(
        r#"
[kernel]
cubin = "kernels.cubin"
name = "{kernel}"
grid = 1024
block = 64
args = [
  {{ name = "out", type = "u32", len = 65536, observe = "output" }},
  {{ name = "odd", type = "u32", value = {ODD} }},
  {{ name = "n", type = "u32", value = {trips} }},
]

[[mutation]]
name = "off"
select = {{ {select} }}
off = true
scope = "site"
"#
    );
    lab.write("long.toml", experiment);
    let command = format!("run long.toml --out out --json {flags}");
    let outcome = lab.flipper(&command);
    let records = lab.records("out", "mutant");
    let models = records.iter().map(|it| it["model"].clone());
    let results = serde_json::from_str(&outcome.stdout).expect(&outcome.stderr);
    (results, models.collect())
}

const BAR: &str = r#"opcode = "BAR""#;

#[test]
fn a_mutant_that_is_proven_to_end_costs_a_sample() {
    let (results, models) = run("late_race", 30, BAR, "");
    assert_eq!(verdicts(&results), ["effect"]);
    assert_eq!(models[0]["proven"], true);
    assert_eq!(models[0]["sampled"]["of"], 1024);
    assert!(models[0]["runs"][0]["steps"].as_u64().unwrap() < 20_000);
    assert_eq!(results["mutants"][0]["model"]["disagreement"], Value::Null);
    assert_eq!(models[0]["sampled"]["blocks"], 32);
}

#[test]
#[ignore = "slow"]
fn a_hang_or_a_fault_in_one_block_is_withheld() {
    for (kernel, danger) in [("late_hang", "hang"), ("late_fault", "fault")] {
        let (results, models) = run(kernel, 30, BAR, "");
        assert_eq!(verdicts(&results), ["withheld"]);
        let reason = &results["mutants"][0]["reason"];
        says(reason, &format!("the model predicts a {danger}"));
        says(reason, &format!("block {ODD}"));
        assert_eq!(models[0]["sampled"], Value::Null);
    }
}

#[test]
fn a_race_in_one_block_is_looked_for_before_a_null() {
    let (results, _) = run("hidden_race", 30, BAR, "");
    assert_eq!(results["mutants"][0]["race"], true, "{results}");
}

#[test]
fn warps_that_meet_from_different_barriers_have_no_proof() {
    let (_, models) = run("two_roles", 30, BAR, "--screen");
    assert_eq!(models.len(), 2);
    for model in models {
        assert_eq!(model["proven"], Value::Null);
        assert_eq!(model["sampled"], Value::Null);
    }
}

#[test]
fn a_mutant_that_outlasts_the_budget_asks_for_a_larger_one() {
    let join = "at = [0x1d0]";
    let (results, _) = run("walk", 4, join, "--screen --model-budget 600000");
    assert_eq!(results["experiments"][0]["model"]["end"], "finished");
    assert_eq!(verdicts(&results), ["withheld"]);
    let reason = results["mutants"][0]["reason"].as_str().unwrap();
    assert!(reason.contains("--model-budget") && !reason.contains("--allow-unsafe"));
    assert_ne!(verdicts(&run("walk", 4, join, "--screen").0), ["withheld"]);
}

#[test]
fn outputs_on_disk_are_compared_as_those_in_memory() {
    // A longer buffer makes room to keep the pages that are written in memory.
    let differences = [1, 1 << 22].map(|spare: u32| {
        let lab = Lab::without_gpu();
        let cubin = repository("crates/flipper/tests/fixtures/sizes/kernels.cubin");
        lab.write("kernels.cubin", fs::read(cubin).unwrap());
        let experiment = format!(
            r#"
[kernel]
cubin = "kernels.cubin"
name = "scatter"
grid = 2560
block = 1
args = [
  {{ name = "out", type = "u32", len = {}, observe = "output" }},
  {{ name = "odd", type = "u32", value = {ODD} }},
  {{ name = "n", type = "u32", value = 1024 }},
]

[[mutation]]
name = "store always"
select = {{ at = [0x70] }}
set = {{ guard = "!PT" }}
"#,
            2560 * 1024 + spare
        );
        lab.write("wide.toml", experiment);
        let results = lab.flipper("run wide.toml --out out --json").json(0);
        assert_eq!(verdicts(&results), ["predicted-effect"]);
        lab.records("out", "mutant")[0]["model"]["runs"][0]["differences"][0].clone()
    });
    assert_eq!(differences[0], differences[1]);
    assert_eq!(differences[0]["first"], 9 * 1024 + 3);
    assert_eq!(differences[0]["count"], 10);
}
