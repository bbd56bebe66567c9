//! Changes that try to hide from a verdict, each on a stand-in that is scripted to behave so.

use std::collections::BTreeSet;

use flipper_standin::Strain;

use crate::evidence::lacking;
use crate::loader::FLIPPED;
use crate::*;

pub const CASES: &str = "crates/flipper/tests/fixtures/nulls";

fn flipped(text: &str) -> String {
    text.to_owned() + &mutation("0x280", "flip = [73]")
}

/// A lab with the cubin of one of the cases, and that case's experiment.
fn case(name: &str, script: Script) -> (Lab, String) {
    let (lab, folder) = (Lab::new(script), repository(CASES).join(name));
    fs::copy(folder.join("sm_90.cubin"), lab.path("sm_90.cubin")).unwrap();
    (lab, fs::read_to_string(folder.join("exp.toml")).unwrap())
}

/// The first mutant's result, on a driver that does this to the flipped image.
fn mistreated(text: &str, action: Action) -> Value {
    let results = Lab::mistreating(FLIPPED, action)
        .run(&flipped(text), "")
        .json(0);
    results["mutants"][0].clone()
}

#[test]
fn a_slower_kernel_shows_though_its_own_clock_does_not_see_it() {
    let mutant = mistreated(TWO_WAY, Action::Delay(500));
    assert_eq!(
        (&mutant["verdict"], &mutant["timing"]["estimate"]),
        (&"effect".into(), &0.0.into())
    );
    says(
        &mutant["reason"],
        "+500 ns [+500, +500] in the whole kernel's mean time",
    );
}

#[test]
fn one_slow_launch_in_sixteen_shows_on_either_clock() {
    for text in [
        TWO_WAY.to_owned(),
        TWO_WAY.replace(", observe = \"cycles\"", ""),
    ] {
        let mutant = mistreated(&text, Action::Every(16, Action::Delay(9000).into()));
        assert_eq!(mutant["channels"], serde_json::json!(["time"]));
    }
}

#[test]
fn a_mutant_that_leans_on_the_last_launch_is_wrong_on_fresh_inputs() {
    let action = Action::OnNewInputs(Action::Scribble(0).into());
    assert_eq!(lacking(&mistreated(TWO_WAY, action.clone())), [""; 0]);
    let mutant = mistreated(&TWO_WAY.replace("\"iota\"", "\"random\""), action);
    assert_eq!(mutant["verdict"], "effect");
    says(&mutant["reason"], "on fresh inputs, out[0] is");
}

#[test]
fn a_mutant_that_is_wrong_on_few_random_inputs_meets_enough_of_them() {
    let (lab, text) = case("rare-input", Script::default());
    let results = lab.run(&text, "--out b").json(0);
    says(&results["mutants"][0]["reason"], "on fresh inputs, out[");
    assert!(results["mutants"][0]["model"]["disagreement"].is_null());
    let record = lab.records("b", "mutant").remove(0);
    assert!(record["fresh_model"].is_object());
    let first_block = &record["checks"]["loads"].as_array().unwrap()[..4];
    let inputs = |arm: &str| {
        let own = first_block.iter().filter(|it| it["arm"] == arm);
        let sets = own.map(|it| [&it["inputs"], &it["input_sets"]].map(Value::as_u64));
        BTreeSet::from_iter(sets)
    };
    assert_eq!(inputs("original").len(), 2);
    assert_eq!(inputs("original"), inputs("mutant"));
}

#[test]
fn local_memory_is_poisoned_before_each_load_of_a_kernel_that_reads_it() {
    let action = || Action::OnPoisonedStack(Action::Scribble(0).into());
    assert_eq!(lacking(&mistreated(TWO_WAY, action())), [""; 0]);

    // A class bit on an instruction of the padding, which is never run, marks the mutant.
    const MARKED: u128 = 0x000fc000_00000200_00000000_00007918;
    let rules = vec![(MARKED, action())];
    let (lab, text) = case(
        "stale-local",
        Script {
            rules,
            ..Script::default()
        },
    );
    let mutation = "[[mutation]]\nname = 'm'\nselect.opcode = 'NOP'\nflip = [73]\nassume_terminates = 'padding'";
    let text = text.split("[[mutation]]").next().unwrap().to_owned() + mutation;
    assert_eq!(verdicts(&lab.run(&text, "--out b").json(0)), ["effect"]);
    let loads = lab.records("b", "mutant").remove(0)["trial"]["loads"].take();
    let wrong = loads
        .as_array()
        .unwrap()
        .iter()
        .filter(|load| load["differences"].is_array());
    assert!(wrong.count() >= 47);
}

#[test]
fn a_mutant_that_is_wrong_only_under_strain_is_found() {
    for strain in [Strain::ColdCache, Strain::OtherWork] {
        let mutant = mistreated(TWO_WAY, Action::Under(strain, Action::Scribble(0).into()));
        assert_eq!(mutant["channels"], serde_json::json!(["output"]));
    }
}

#[test]
#[ignore = "slow"]
fn a_lost_initial_value_of_a_minimum_shows_under_another_poison() {
    let (lab, text) = case("poison-min", Script::default());
    assert_eq!(verdicts(&lab.run(&text, "").json(0)), ["effect"]);
    assert_eq!(
        verdicts(&lab.run(&text, "--backend model").json(0)),
        ["predicted-effect"]
    );
}

#[test]
fn a_lost_absolute_value_shows_on_floats_of_both_signs() {
    let (lab, text) = case("abs-unit-random", Script::default());
    let text = text.replace("fill = \"random\"", "fill = \"random\", range = [-1, 1]");
    assert_eq!(
        verdicts(&lab.run(&text, "--backend model").json(0)),
        ["predicted-effect"]
    );
}

#[test]
fn a_rare_mismatch_is_pursued_until_it_is_the_mutants() {
    let mutant = mistreated(TWO_WAY, Action::Every(400, Action::Scribble(0).into()));
    assert_eq!(mutant["channels"], serde_json::json!(["output"]));
}

#[test]
fn a_rare_mismatch_that_the_original_shares_voids_the_run() {
    // The original's word, and so every copy's but one that changes it.
    let action = Action::Every(9000, Action::Scribble(0).into());
    let lab = Lab::mistreating(crate::loader::COMPILED, action);
    let text = flipped(TWO_WAY).replace("[measure]", "[measure]\nwrong_one_in = 5000");
    let results = lab.run(&text, "").json(5);
    assert_eq!(verdicts(&results), ["inconclusive"]);
    says(&results["experiments"][0]["void"], "results vary");
}

#[test]
fn a_bound_on_wrong_results_gets_its_launches_and_finds_what_fewer_miss() {
    let asking = TWO_WAY.replace("[measure]", "[measure]\nwrong_one_in = 1000");
    let lab = Lab::new(Script::default());
    let results = lab.run(&flipped(&asking), "--out b").json(0);
    assert_eq!(lacking(&results["mutants"][0]), [""; 0]);
    let record = lab.records("b", "mutant").remove(0);
    let launches = |arm: &str| -> u64 {
        let loads = record["checks"]["loads"].as_array().unwrap().iter();
        loads
            .filter(|load| load["arm"] == arm)
            .map(|load| 1 + load["untimed"].as_u64().unwrap_or(0))
            .sum()
    };
    assert!(launches("mutant") + 48 * 16 >= 2996 && launches("mutant") == launches("original"));

    let rare = || Action::Every(900, Action::Scribble(0).into());
    assert_eq!(lacking(&mistreated(TWO_WAY, rare())), [""; 0]);
    assert_eq!(mistreated(&asking, rare())["verdict"], "effect");
}

#[test]
fn a_site_between_two_readings_of_the_clock_is_not_covered_though_the_kernel_is_sensitive() {
    let (lab, text) = case("between-windows", Script::default());
    let unused_bit = "flip = [126]\nassume_terminates = 'an unused bit'";
    let head = text
        .split("[[mutation]]")
        .next()
        .unwrap()
        .replace("200", "20")
        + "[measure]\nmargin.cycles = 50\n";
    let text = head
        + &mutation("0x130", unused_bit)
        + &mutation("0x1c0", unused_bit)
        + &mutation("0x130, 0x1c0", unused_bit);
    let results = lab.run(&text, "").json(0);
    let mutants = &results["mutants"];
    assert_eq!(
        [0, 1, 2].map(|id| lacking(&mutants[id])),
        [&["sensitive"][..], &[], &[]]
    );
    says(&mutants[0]["reason"], "cycles does not show at 0x130");
    says(
        &mutants[2]["evidence"]["sensitive"],
        "cycles does not show at 0x130",
    );
}

#[test]
fn a_mutant_that_is_slower_in_any_but_the_largest_element_shows() {
    let (lab, text) = case("largest-element", Script::default());
    let text = text.replace("2112", "3").replace("204800", "0");
    let mutant = &lab.run(&text, "").json(0)["mutants"][0];
    assert_eq!(mutant["timing"]["estimate"], 0.0);
    says(&mutant["reason"], "in the mean of element 1 of the cycles");
}

#[test]
fn a_lone_change_of_class_is_withheld_wherever_there_are_classes() {
    for (sm, lone) in [(90, "inconclusive"), (120, "withheld")] {
        let lab = Lab::new(Script {
            sm: Some(sm),
            ..Script::default()
        });
        let edit = if sm == 90 {
            "flip = [72]"
        } else {
            "set = { class = 'plain' }"
        };
        let flip =
            |opcodes| format!("[[mutation]]\nname = 'm'\nselect.opcode = [{opcodes}]\n{edit}\n");
        let text =
            TWO_WAY.to_owned() + &["'BSSY'", "'BSYNC'", "'BSSY', 'BSYNC'"].map(flip).concat();
        let results = lab.run(&text, "").json(0);
        assert_eq!(verdicts(&results), [lone, lone, "inconclusive"]);
        if sm > 90 {
            says(
                &results["mutants"][0]["reason"],
                "a BSSY and its BSYNC different classes",
            );
        }
    }
}
