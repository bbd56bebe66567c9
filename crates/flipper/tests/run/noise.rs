//! Times that vary, as a GPU's do.

use std::collections::BTreeSet;

use flipper_standin::{Counters, Noise};

use crate::loader::two_mutants;
use crate::*;

/// About a cycle of noise from load to load, and a long pause in one launch of a hundred.
fn mild(seed: u64) -> Noise {
    Noise {
        seed,
        quiet_loads: 0,
        load: 4,
        launch: 2,
        spike_chance: 0.01,
        spike: 10_000,
        counters: Some(Counters {
            parameter: 3,
            len: 32,
        }),
    }
}

fn noisy(noise: Noise) -> Lab {
    Lab::new(Script {
        noise,
        ..Script::default()
    })
}

/// Each mutant's timing conclusion, and the blocks that it took.
fn timings(results: &Value) -> Vec<(String, u64)> {
    let mutants = results["mutants"].as_array().unwrap().iter();
    let timings = mutants.map(|mutant| &mutant["timing"]);
    let each = |timing: &Value| {
        let conclusion = timing["conclusion"].as_str().unwrap();
        (conclusion.to_owned(), timing["blocks"].as_u64().unwrap())
    };
    timings.map(each).collect()
}

#[test]
#[ignore = "slow"]
fn a_small_effect_is_found_at_the_later_looks_on_either_clock_and_none_is_invented() {
    let slower = mutation("0x290", "add = { stall = 1 }");
    let text = two_mutants() + &slower.replace("at 0x290", "again");
    for text in [text.replace(", observe = \"cycles\"", ""), text] {
        let mut looks = BTreeSet::new();
        let found_at_both = (0..20).any(|seed| {
            let results = noisy(mild(seed)).run(&text, "").json(0);
            let timings = timings(&results);
            assert_ne!(timings[0].0, "effect", "seed {seed}");
            let effects = timings.iter().filter(|timing| timing.0 == "effect");
            looks.extend(effects.map(|timing| timing.1));
            looks.is_superset(&[48, 96].into())
        });
        assert!(found_at_both, "{looks:?}");
    }
}

#[test]
fn a_seed_repeats_its_times_and_report_repeats_the_verdicts() {
    let lab = noisy(mild(1));
    let results = lab.run(&two_mutants(), "--out bundle").json(0);
    let again = lab.run(&two_mutants(), "").json(0);
    assert_eq!(results["mutants"], again["mutants"]);
    let other = noisy(mild(2)).run(&two_mutants(), "").json(0);
    assert_ne!(results["mutants"], other["mutants"]);
    let reported = lab.flipper("report bundle --json").json(0);
    assert_eq!(results["mutants"], reported["mutants"]);
}

#[test]
fn spikes_hide_no_effect_and_make_none() {
    let spikes = Noise {
        load: 0,
        launch: 0,
        spike_chance: 0.05,
        ..mild(0)
    };
    let lab = noisy(spikes);
    let results = lab.run(&two_mutants(), "--out bundle").json(0);
    let timings = timings(&results);
    assert_eq!([&timings[0].0, &timings[1].0], ["equivalent", "effect"]);
    assert_eq!(results["mutants"][1]["timing"]["estimate"], 1.0);
    let loads = &lab.records("bundle", "mutant")[0]["trial"]["loads"];
    let times = loads.as_array().unwrap().iter();
    let mut times = times.flat_map(|load| load["times"].as_array().unwrap());
    assert!(times.any(|time| time.as_f64().unwrap() > 10_000.0));
}

#[test]
#[ignore = "slow"]
fn noise_far_over_the_margin_leaves_the_last_look_undecided() {
    let text = TWO_WAY.replace("cycles = 5", "cycles = 0.1") + &mutation("0x280", "flip = [73]");
    let outcome = noisy(mild(0)).run(&text, "");
    let results: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(timings(&results), [("undecided".to_owned(), 192)]);
    for piece in ["equivalent", "quiet", "sensitive"] {
        assert_eq!(results["mutants"][0]["evidence"][piece]["holds"], false);
    }
}

#[test]
#[ignore = "slow"]
fn events_that_are_too_noisy_for_the_margin_end_the_search_for_a_plant() {
    let lab = noisy(Noise {
        load: 400,
        ..mild(1)
    });
    let text = two_mutants().replace(", observe = \"cycles\"", "");
    let results = lab.run(&text, "--out b").json(0);
    assert_eq!(
        results["mutants"][0]["evidence"]["sensitive"]["holds"],
        false
    );
    assert_eq!(lab.records("b", "planted").len(), 1);
}
