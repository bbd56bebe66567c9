//! Kernels that once got a wrong answer for a sync, or a launch that was not safe.

use serde_json::json;

use super::*;

fn run(lab: &Lab, case: &str, flags: &str) -> Value {
    let file = repository(&format!("crates/flipper/tests/fixtures/races/{case}.toml"));
    lab.flipper(&format!("run {} --json {flags}", file.display()))
        .json(0)
}

fn modelled(case: &str) -> Value {
    run(&Lab::without_gpu(), case, "--backend model")
}

fn on_stand_in(case: &str) -> Value {
    run(&Lab::new(Script::default()), case, "--backend gpu")
}

fn mutants(results: &Value) -> impl Iterator<Item = &Value> {
    results["mutants"].as_array().unwrap().iter()
}

fn answer_at(results: &Value, offset: u32) -> &Value {
    let is_there = |mutant: &&Value| mutant["sites"][0]["offset"] == offset;
    &mutants(results).find(is_there).unwrap()["sync"]["answer"]
}

/// Each race of the original, as its two lines and who races.
fn races(results: &Value) -> Vec<Value> {
    let races = results["experiments"][0]["races"].as_array().unwrap();
    let brief = |race: &Value| {
        json!([
            race["first"]["line"],
            race["second"]["line"],
            race["between"]
        ])
    };
    races.iter().map(brief).collect()
}

#[test]
fn a_barrier_is_judged_by_what_it_orders() {
    for (case, offset, answer) in [
        ("colours-padded", 0x630, "race"),
        ("named-barrier", 0x350, "race"),
        ("last-block", 0x2b0, "race"),
        ("float-atomics", 0x1c0, "no-difference-seen"),
    ] {
        let results = modelled(case);
        assert_eq!(answer_at(&results, offset), answer, "{case}");
        assert_eq!(races(&results).is_empty(), case != "colours-padded");
    }
}

#[test]
fn a_load_whose_value_is_dropped_is_no_race_and_no_all_clear() {
    for case in ["dropped-load", "dropped-before-atomic"] {
        let results = modelled(case);
        let sync = &results["mutants"][0]["sync"];
        assert_eq!(sync["answer"], "undecided");
        assert!(sync.to_string().contains("drop the loaded value"), "{sync}");
        assert!(races(&results).is_empty(), "{case}");
    }
}

#[test]
fn an_atomics_result_is_unused_if_guarded_code_only_reuses_its_register() {
    let results = modelled("reused-register");
    assert_eq!(
        results["mutants"][0]["sync"]["answer"],
        "no-difference-seen"
    );
}

#[test]
fn a_race_in_the_original_is_a_finding_and_gets_no_advice_to_tolerate_it() {
    for (case, race) in [
        ("reused-scratch", json!([6, 4, "warps"])),
        ("race-hides-barrier", json!([9, 13, "warps"])),
        ("missing-syncwarp", json!([8, 14, "lanes"])),
    ] {
        let results = modelled(case);
        assert!(races(&results).contains(&race), "{:?}", races(&results));
        assert!(!results.to_string().contains("`tolerance`"));
        assert!(races(&modelled(&format!("{case}-fixed"))).is_empty());
    }
}

#[test]
fn a_kernel_with_no_sync_is_told_of_its_race_and_its_guesses() {
    let results = modelled("no-sync");
    assert_eq!(races(&results), [json!([4, 5, "warps"])]);
    let notes = results["notes"].to_string();
    assert!(notes.contains("1 line still marked GUESS"), "{notes}");
}

#[test]
fn a_race_in_the_original_hides_no_other() {
    let results = modelled("race-hides-barrier");
    let is_in_loop = |mutant: &&Value| mutant["sites"][0]["source"][0]["line"] == 14;
    let barrier = mutants(&results).find(is_in_loop).unwrap();
    assert_eq!(barrier["sync"]["answer"], "race");
}

#[test]
fn whether_a_join_met_a_split_warp_is_a_fact_about_the_original() {
    let joins = |mutant: &Value| {
        let sites = mutant["sites"].as_array().unwrap().iter();
        let joins = sites.filter(|site| site["before_text"].as_str().unwrap().contains("BSYNC"));
        Vec::from_iter(joins.map(|join| (join["offset"].clone(), join["met_split"].clone())))
    };
    let early = run(
        &Lab::without_gpu(),
        "opens-early",
        "--backend model --arch sm_103",
    );
    assert_eq!(joins(&early["mutants"][0])[0].1, true);

    let results = modelled("split-count");
    let of = |name: &str| {
        let own = mutants(&results).filter(|mutant| mutant["mutation"] == name);
        let mut all = Vec::from_iter(own.flat_map(joins));
        all.sort_by_key(|(offset, _)| offset.as_u64());
        all.dedup();
        all
    };
    assert_eq!(of("each off"), of("all off"));
    assert_eq!(of("each off"), of("bit 72"));
    assert_eq!(results["mutants"][2]["sync"]["answer"], "idle");
}

#[test]
#[ignore = "slow"]
fn the_same_bytes_get_the_same_answer() {
    let results = on_stand_in("flip-not-off");
    for id in 0..3 {
        let [off, flipped] = [id, id + 3].map(|id| &results["mutants"][id]);
        assert_eq!(off["verdict"], flipped["verdict"]);
        assert_eq!(off["sync"]["answer"], flipped["sync"]["answer"]);
    }
    let racing = &results["mutants"][4];
    assert_eq!(racing["verdict"], "inconclusive");
    assert_eq!(racing["race"], true);
}

#[test]
fn what_may_hang_or_fault_is_withheld() {
    assert_eq!(
        verdicts(&on_stand_in("unsafe/flip-bar-red")),
        ["withheld"; 2]
    );
    assert_eq!(verdicts(&on_stand_in("unsafe/split-arrive")), ["withheld"]);
    let lost_update = on_stand_in("unsafe/lost-update-loop");
    assert_eq!(verdicts(&lost_update)[1..], ["withheld"; 2]);
    assert_eq!(answer_at(&lost_update, 0x1a0), "race");
    let register = on_stand_in("unsafe/high-register");
    assert_eq!(verdicts(&register), ["withheld"]);
    assert_eq!(
        register["mutants"][0]["model"]["verdict"],
        "predicted-fault"
    );
}

#[test]
fn unrolled_copies_are_tested_together_and_stand_on_their_line() {
    let lab = Lab::without_gpu();
    let fixtures = repository("crates/flipper/tests/fixtures/races");
    lab.write(
        "march.cubin",
        fs::read(fixtures.join("march.cubin")).unwrap(),
    );
    // A picture of 16 by 16.
    let text = fs::read_to_string(fixtures.join("march.toml")).unwrap();
    let text = text
        .replace("grid = 512", "grid = 2")
        .replace("= 256", "= 16");
    let results = lab.run(&text, "--backend model").json(0);
    let lines = results["experiments"][0]["lines"].as_array().unwrap();
    let line = |number: u32| lines.iter().find(|line| line["line"] == number).unwrap();

    let ids = line(23)["syncs"].as_array().unwrap().iter();
    let syncs = Vec::from_iter(ids.map(|id| &results["mutants"][id.as_u64().unwrap() as usize]));
    let (group, copies) = syncs.split_last().unwrap();
    assert_eq!(
        group["sync"]["kinds"].as_array().unwrap().len(),
        copies.len()
    );
    assert!(
        syncs
            .iter()
            .all(|mutant| mutant["sync"]["answer"] == "idle")
    );
    assert!(copies.len() > 40 && copies.iter().all(|copy| copy["verdict"] == "skipped"));

    assert!(line(17)["splits"].as_u64() > Some(0) && line(17)["lanes"].as_f64() < Some(32.0));
    let needed = [32, 35, 38].map(|number| &line(number)["free_syncwarps"]["needed"]);
    assert_eq!(needed, [false, true, true].map(Value::from).each_ref());
}
