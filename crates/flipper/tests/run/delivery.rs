//! The two routes to loaded code, and drivers that change it.

use crate::evidence::lacking;
use crate::loader::{COMPILED, FLIPPED, two_mutants};
use crate::*;

const STALL: u128 = 1 << 105;

/// The word of `two_way` at this offset.
fn word(offset: usize) -> u128 {
    let image = fs::read(repository("experiments/reference/sm_90.cubin")).unwrap();
    let cubin = flipper_cubin::Cubin::parse(&image).unwrap();
    let code = cubin.kernel("two_way").unwrap().unwrap().code;
    u128::from_le_bytes(code[offset..][..16].try_into().unwrap())
}

fn one_flip() -> String {
    TWO_WAY.to_owned() + &mutation("0x280", "flip = [73]")
}

fn delivered(results: &Value) -> &Value {
    &results["mutants"][0]["evidence"]["delivered"]["detail"]
}

/// The route of each load in a mutant's trial.
fn routes(lab: &Lab, bundle: &str, mutant: usize) -> Vec<Value> {
    let record = lab.records(bundle, "mutant").remove(mutant);
    let loads = record["trial"]["loads"].as_array().unwrap().iter();
    let mut routes = Vec::from_iter(loads.map(|load| load["route"].clone()));
    routes.dedup();
    routes
}

#[test]
fn either_route_gives_the_same_verdicts_and_the_bundle_says_which() {
    let lab = Lab::new(Script::default());
    let [first, second] = ["auto", "reporter"].map(|route| {
        let flags = format!("--read-back {route} --out {route}");
        lab.run(&two_mutants(), &flags).json(0)
    });
    assert_eq!(verdicts(&first), verdicts(&second));
    assert_eq!(
        first["mutants"][1]["timing"],
        second["mutants"][1]["timing"]
    );
    assert_eq!(lacking(&second["mutants"][0]), [""; 0]);
    assert_eq!(routes(&lab, "auto", 0), [Value::Null]);
    assert_eq!(routes(&lab, "reporter", 0), ["reporter"]);
    says(
        delivered(&second),
        "from a copy that reports its own address",
    );
    says(&second["notes"], "copies that report their own address");
    assert!(!first["notes"].to_string().contains("own address"));
    assert_eq!(lab.flipper("report reporter --json").json(0), second);
}

#[test]
fn code_that_moves_is_read_by_a_reporter_unless_that_is_ruled_out() {
    let lab = Lab::new(Script {
        moves_code: true,
        ..Script::default()
    });
    let results = lab.run(&one_flip(), "--out b").json(0);
    assert_eq!(lacking(&results["mutants"][0]), [""; 0]);
    let baseline = &lab.records("b", "baseline")[0]["trial"];
    says(&baseline["locator_failure"], "moves the code");

    let results = lab.run(&one_flip(), "--read-back locator").json(0);
    assert_eq!(lacking(&results["mutants"][0]), ["delivered"]);
    says(delivered(&results), "moves the code");
}

/// The old address still holds an image, which would pass for a driver that undoes the patch.
#[test]
fn code_that_moves_in_mid_run_is_followed() {
    // Two loads in a row from the quiet control, and from the mutant's own trial.
    for load in [60, 61, 280, 281] {
        let lab = Lab::new(Script {
            shifts_code_after: Some(load),
            ..Script::default()
        });
        let results = lab.run(&one_flip(), "--out b").json(0);
        assert_eq!(lacking(&results["mutants"][0]), [""; 0], "{load}");
        assert_eq!(routes(&lab, "b", 0), ["reporter"], "{load}");
    }
}

#[test]
fn a_reporter_catches_a_driver_that_restores_the_bits_or_runs_another_image() {
    let lab = Lab::mistreating(FLIPPED, Action::Replace(FLIPPED ^ 1 << 73));
    // The other change to the word survives, so it would be no canary.
    let text = one_flip() + &mutation("0x280", "flip = [73, 106]");
    let mut script = lab.script.clone().unwrap();
    let both = FLIPPED + 2 * STALL;
    script.rules.push((both, Action::Replace(both ^ 1 << 73)));
    let results = Lab::new(script).run(&text, "--read-back reporter").json(0);
    assert_eq!(lacking(&results["mutants"][0]), ["delivered"]);
    says(delivered(&results), "restored the original bits at 0x280");
    assert!(lacking(&results["mutants"][1]).contains(&"delivered"));

    let lab = Lab::new(Script {
        caches: true,
        ..Script::default()
    });
    let results = lab.run(&one_flip(), "--read-back reporter").json(0);
    assert!(lacking(&results["mutants"][0]).contains(&"delivered"));
}

#[test]
fn words_changed_alike_in_both_arms_are_recorded_and_hide_no_patch() {
    for route in ["auto", "reporter"] {
        // A barrier's stall, as NVIDIA's linker would change it.
        let lab = Lab::mistreating(COMPILED, Action::Replace(COMPILED + STALL));
        let flags = format!("--out b --read-back {route}");
        let results = lab.run(&one_flip(), &flags).json(0);
        assert_eq!(lacking(&results["mutants"][0]), [""; 0]);
        says(delivered(&results), "changed alike in both arms");
        says(
            &results["notes"],
            "The driver changed the code of 1 original",
        );
        let rewritten = &lab.records("b", "baseline")[0]["trial"]["rewritten"][0];
        assert_eq!(rewritten["found"], format!("{:032x}", COMPILED + STALL));
        assert_eq!(routes(&lab, "b", 0) == ["reporter"], route == "reporter");
    }
}

#[test]
fn words_that_could_make_up_for_a_patch_or_lead_round_it_do_hide_it() {
    let after_clock = word(0x460);
    for (trigger, action, reason) in [
        (
            FLIPPED,
            Action::Rewrite(after_clock, after_clock ^ 1 << 126),
            "not alike in every load of both arms",
        ),
        (
            COMPILED,
            Action::Replace(COMPILED ^ 1 << 72),
            "changed the control flow",
        ),
    ] {
        for route in ["auto", "reporter"] {
            let lab = Lab::mistreating(trigger, action.clone());
            let results = lab
                .run(&one_flip(), &format!("--read-back {route}"))
                .json(0);
            assert_eq!(lacking(&results["mutants"][0]), ["delivered"]);
            says(delivered(&results), reason);
        }
    }
}
