//! Each way in which a `no-effect` could be false, and the safety rules.
//!
//! The stand-in driver is never given `no-effect`, so these tests look at the five pieces.

use crate::loader::{FLIPPED, two_mutants};
use crate::*;

/// The pieces of evidence that a mutant lacks.
pub fn lacking(mutant: &Value) -> Vec<&str> {
    let pieces = mutant["evidence"].as_object().unwrap();
    assert_eq!(pieces.len(), 5);
    pieces
        .iter()
        .filter(|(_, piece)| piece["holds"] == false)
        .map(|(name, _)| name.as_str())
        .collect()
}

fn harmless(at: &str) -> String {
    mutation(at, "flip = [73]\nexpect = \"no-effect\"")
}

#[test]
fn a_harmless_flip_has_all_five_pieces_but_a_stand_in_is_not_hardware() {
    let results = Lab::new(Script::default())
        .run(&(TWO_WAY.to_owned() + &harmless("0x80, 0x280")), "")
        .json(4);
    let mutant = &results["mutants"][0];
    assert_eq!(
        (verdicts(&results), lacking(mutant)),
        (vec!["inconclusive"], vec![])
    );
    says(&mutant["reason"], "not hardware");
    assert_eq!(
        (
            &mutant["sites"][1]["shown_by"],
            &mutant["sites"][1]["split"]
        ),
        (&"gpu".into(), &true.into())
    );
    assert_eq!(results["experiments"][0]["planted"]["estimate"], 4.0);
}

#[test]
#[ignore = "slow"]
fn every_blackwell_class_change_is_delivered_and_reached_with_lanes_to_rejoin() {
    let lab = Lab::new(Script {
        sm: Some(120),
        ..Script::default()
    });
    let results = lab
        .flipper("run builtin:barrier-class --allow-unsafe --json")
        .json(4);
    let mutants = results["mutants"].as_array().unwrap();
    for mutant in &mutants[..14] {
        assert_eq!(lacking(mutant), [""; 0], "{mutant}");
        says(
            &mutant["evidence"]["reached"]["detail"],
            "1 of 1 join met a split warp",
        );
    }
    assert_eq!(
        (&mutants[14]["verdict"], &mutants[14]["channels"][0]),
        (&"effect".into(), &"mask".into())
    );
}

#[test]
fn a_driver_that_restores_the_bits_is_caught() {
    let lab = Lab::mistreating(FLIPPED, Action::Replace(FLIPPED ^ 1 << 73));
    // The BSSY's flip survives, as it does in NVIDIA's linker.
    let results = lab
        .run(
            &[
                TWO_WAY,
                &harmless("0x280"),
                &harmless("0x80, 0x280"),
                &harmless("0x80"),
            ]
            .concat(),
            "",
        )
        .json(4);
    assert_eq!(verdicts(&results), ["inconclusive"; 3]);
    for mutant in &results["mutants"].as_array().unwrap()[..2] {
        assert_eq!(lacking(mutant), ["delivered"]);
        says(
            &mutant["reason"],
            "the driver restored the original bits at 0x280",
        );
    }
    assert_eq!(lacking(&results["mutants"][2]), [""; 0]);
}

#[test]
fn code_that_cannot_be_read_back_is_not_delivered_but_an_effect_still_shows() {
    let results = Lab::new(Script {
        hides_code: true,
        ..Script::default()
    })
    .run(&two_mutants(), "")
    .json(0);
    assert_eq!(verdicts(&results), ["inconclusive", "effect"]);
    assert_eq!(lacking(&results["mutants"][0]), ["delivered"]);
    says(&results["mutants"][0]["reason"], "could not be read back");
}

#[test]
fn a_driver_that_runs_a_cached_original_hides_nothing() {
    let results = Lab::new(Script {
        caches: true,
        ..Script::default()
    })
    .run(&two_mutants(), "")
    .json(0);
    assert_eq!(verdicts(&results), ["inconclusive"; 2]);
    assert_eq!(lacking(&results["mutants"][1]), ["delivered", "sensitive"]);
}

#[test]
fn a_site_that_never_ran_is_not_reached() {
    // No lane is odd, so the branch with the barrier at 0xe0 is never taken.
    let text = TWO_WAY.replace("\"iota\"", "[0, 2]");
    let text = [
        text,
        harmless("0xe0"),
        harmless("0x1a0"),
        harmless("0x80, 0xe0"),
        harmless("0x280"),
    ]
    .concat();
    let results = Lab::new(Script::default()).run(&text, "").json(4);
    let mutants = &results["mutants"];
    for mutant in mutants.as_array().unwrap() {
        assert_eq!(lacking(mutant), ["reached"]);
        assert_eq!(mutant["sites"][0]["shown_by"], "gpu");
    }
    says(
        &mutants[2]["reason"],
        "1 of 2 sites ran; never ran: 0xe0; never had lanes to rejoin: 0x80",
    );
    says(&mutants[3]["reason"], "0 of 1 join met a split warp");
    says(
        &mutants[3]["reason"],
        "It needs an input with which the lanes of one warp take different paths",
    );
}

#[test]
fn a_site_outside_the_kernels_clock_reads_is_not_covered() {
    let text = TWO_WAY.to_owned()
        + &mutation(
            "0x460",
            "flip = [126]\nassume_terminates = \"an unused bit\"",
        );
    let results = Lab::new(Script::default()).run(&text, "").json(0);
    assert_eq!(lacking(&results["mutants"][0]), ["reached"]);
    says(
        &results["mutants"][0]["reason"],
        "outside the timed code: 0x460",
    );
}

#[test]
fn a_kernel_that_writes_nothing_voids_the_run() {
    // The first store is the mask's, and an EXIT in its place ends the kernel before any.
    const STORE: u128 = 0x0001f400_0c101906_00000007_04007986;
    const EXIT: u128 = 0x000fea00_03800000_00000000_0000794d;
    let results = Lab::mistreating(STORE, Action::Replace(EXIT))
        .run(&two_mutants(), "")
        .json(5);
    assert_eq!(verdicts(&results), ["inconclusive"; 2]);
    says(&results["mutants"][0]["reason"], "writes nothing");
}

#[test]
fn with_no_output_observed_the_original_is_not_quiet() {
    let text = two_mutants()
        .replace(", observe = \"output\"", "")
        .replace(", observe = \"mask\"", "");
    let results = Lab::new(Script::default()).run(&text, "").json(0);
    assert_eq!(verdicts(&results), ["inconclusive", "effect"]);
    assert_eq!(lacking(&results["mutants"][0]), ["quiet"]);
}

#[test]
fn events_time_a_kernel_with_no_cycles_buffer_and_a_blind_clock_fails_the_control() {
    let text = two_mutants().replace(", observe = \"cycles\"", "");
    let results = Lab::new(Script::default()).run(&text, "").json(0);
    assert_eq!(
        (verdicts(&results), lacking(&results["mutants"][0])),
        (vec!["inconclusive", "effect"], vec![])
    );
    assert_eq!(results["experiments"][0]["unit"], "ns");

    let blind = Lab::new(Script {
        blind_events: true,
        ..Script::default()
    });
    let results = blind.run(&text, "--out blind").json(5);
    assert_eq!(lacking(&results["mutants"][1]), ["sensitive"]);
    let summary = blind.flipper("report blind").stdout;
    let mut attention = summary
        .lines()
        .skip_while(|line| *line != "Needs attention");
    assert!(attention.nth(1).unwrap().starts_with("  void"), "{summary}");
    assert!(
        blind
            .string("blind/report.html")
            .contains("The sensitivity control failed")
    );
}

#[test]
fn a_first_stall_that_overshoots_gives_way_to_other_instructions() {
    let text = TWO_WAY.to_owned() + &mutation("0x280", "flip = [73]");
    let lab = Lab::new(Script::default());
    lab.run(&text, "--out smooth").json(0);
    let first = lab.records("smooth", "planted")[0]["offsets"][0].clone();

    // Here any longer stall on that instruction costs more than the margin.
    let image = lab.read("sm_90.cubin");
    let cubin = flipper_cubin::Cubin::parse(&image).unwrap();
    let code = cubin.kernel("two_way").unwrap().unwrap().code;
    let word = u128::from_le_bytes(
        code[first.as_u64().unwrap() as usize..][..16]
            .try_into()
            .unwrap(),
    );
    let rules = (1..=8).map(|more| (word + (more << 105), Action::RunAs(word + (8 << 105))));
    let lab = Lab::new(Script {
        rules: rules.collect(),
        ..Script::default()
    });
    let results = lab.run(&text, "--out jumpy").json(0);
    assert_eq!(lacking(&results["mutants"][0]), [""; 0]);
    assert_eq!(results["experiments"][0]["planted"]["estimate"], 4.0);

    let attempts = lab.records("jumpy", "planted");
    let [overshot, found, confirmed] = &attempts[..] else {
        panic!("{} attempts", attempts.len())
    };
    assert_eq!(overshot["offsets"], serde_json::json!([first]));
    assert!(!found["offsets"].as_array().unwrap().contains(&first));
    assert_eq!(found["offsets"], confirmed["offsets"]);
}

#[test]
fn a_margin_under_every_stall_fails_the_control_from_every_start() {
    let text = TWO_WAY.replace("cycles = 5", "cycles = 0.5") + &mutation("0x280", "flip = [73]");
    let lab = Lab::new(Script::default());
    let results = lab.run(&text, "--out bundle").json(5);
    assert_eq!(lacking(&results["mutants"][0]), ["sensitive"]);
    says(&results["mutants"][0]["reason"], "over the margin of 0.5");
    assert_eq!(lab.records("bundle", "planted").len(), 9);
}

#[test]
fn a_contradicted_expectation_exits_3_and_names_the_channels() {
    let edit = "flip = [32]\nassume_terminates = \"counted loops\"\nexpect = \"no-effect\"";
    let lab = Lab::new(Script::default());
    let results = lab
        .run(
            &(TWO_WAY.to_owned() + &mutation("0xa0", edit)),
            "--out bundle",
        )
        .json(3);
    assert_eq!(
        results["mutants"][0]["channels"],
        serde_json::json!(["output", "time"])
    );
    assert_ne!(
        lab.npy("bundle/mutants/0/out.npy"),
        lab.npy("bundle/baseline/out.npy")
    );
}

#[test]
#[ignore = "slow"]
fn what_might_not_end_is_withheld_unless_allowed() {
    let text = [
        TWO_WAY,
        // The last loop's back edge, made unconditional. No reason outweighs a predicted hang.
        &mutation(
            "0x3a0",
            "set = { guard = \"PT\" }\nassume_terminates = \"it does not\"",
        ),
        // A store moved 8 MB on.
        &mutation("0x460", "flip = [62]"),
        // A shorter stall, which the model cannot judge, without and with a reason.
        &mutation("0x360", "add = { stall = -1 }"),
        &mutation(
            "0x360",
            "add = { stall = -1 }\nassume_terminates = \"no counter is involved\"",
        ),
        // A changed constant, which the model runs to the end.
        &mutation("0x340", "flip = [33]"),
    ]
    .concat()
    .replace("[measure]", "[measure]\ntimeout = 3");
    let lab = Lab::new(Script::default());
    let results = lab.run(&text, "").json(0);
    assert_eq!(
        verdicts(&results),
        ["withheld", "withheld", "withheld", "effect", "effect"]
    );
    says(&results["mutants"][0]["reason"], "predicts a hang");
    says(&results["mutants"][1]["reason"], "predicts a fault");
    assert_eq!(
        verdicts(&lab.run(&text, "--allow-unsafe").json(0)),
        ["hang", "fault", "effect", "effect", "effect"]
    );
}

#[test]
fn a_kernel_beyond_the_model_still_runs_under_the_safety_rules() {
    // The code shows that the first of these only changes a value. The second moves a store.
    let text =
        two_mutants() + &mutation("0x340", "flip = [33]") + &mutation("0x460", "flip = [62]");
    let results = Lab::new(Script::default())
        .run(&text, "--model-budget 10")
        .json(0);
    assert_eq!(
        verdicts(&results),
        ["inconclusive", "effect", "effect", "withheld"]
    );
    assert_eq!(lacking(&results["mutants"][0]), [""; 0]);
    let site = &results["mutants"][0]["sites"][0];
    assert!(site["coverage"].is_null() && site["split"] == true);
}

#[test]
fn a_disagreement_between_model_and_gpu_is_recorded() {
    let edit = "flip = [32]\nassume_terminates = \"every lane agrees\"";
    let uniform = 0x000fea00_0383ffff_fffffffd_00e88947;
    let results = Lab::mistreating(uniform, Action::Scribble(0))
        .run(&(TWO_WAY.to_owned() + &mutation("0x3a0", edit)), "")
        .json(0);
    assert_eq!(verdicts(&results), ["effect"]);
    says(
        &results["mutants"][0]["model"]["disagreement"],
        "the model said predicted-same",
    );
}
