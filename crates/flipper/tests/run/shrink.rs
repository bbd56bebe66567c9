//! `shrink`: which of a mutant's sites cause its effect.

use serde_json::json;

use crate::audit::FLIPPED;
use crate::*;

fn offsets(shrunk: &Value) -> Vec<u64> {
    let sites = shrunk["sites"].as_array().unwrap().iter();
    sites.map(|it| it["offset"].as_u64().unwrap()).collect()
}

/// Bit 73 of every barrier instruction of `two_way`.
fn all_barriers() -> String {
    let flip = "[[mutation]]\nname = \"all\"\nselect = { family = \"barrier\" }\nflip = [73]\n";
    format!("{TWO_WAY}{flip}")
}

#[test]
fn of_many_stalls_the_one_that_breaks_the_kernel_is_left() {
    const MULTIPLY: u128 = 0x000fc600_078e0208_00000005_09097824;
    let longer = MULTIPLY + (1 << 105);
    let lab = Lab::mistreating(longer, Action::RunAs(longer | 2 << 32));
    let stalls = "select = { matches = '^IMAD' }\nadd = { stall = 1 }";
    lab.write(
        "exp.toml",
        format!("{TWO_WAY}[[mutation]]\nname = \"m\"\n{stalls}"),
    );
    let shrunk = lab.flipper("shrink exp.toml --out b --json").json(0);
    assert!(shrunk["sites_before"].as_u64() > Some(4), "{shrunk}");
    assert_eq!(
        (offsets(&shrunk).len(), &shrunk["verdict"]),
        (1, &json!("effect"))
    );
    says(&shrunk["sites"][0]["before"], &format!("{MULTIPLY:032x}"));
    says(&shrunk["reason"], "out[");
    assert_eq!(
        verdicts(&lab.flipper("report b --json").json(0)),
        ["effect"]
    );
    let select = shrunk["select"].as_str().unwrap();
    let alone = format!("{TWO_WAY}[[mutation]]\nname = \"m\"\n{select}\nadd = {{ stall = 1 }}");
    assert_eq!(verdicts(&lab.run(&alone, "").json(0)), ["effect"]);
}

#[test]
fn an_effect_on_time_alone_is_followed() {
    let lab = Lab::mistreating(FLIPPED, Action::Delay(100_000));
    let by_events = all_barriers().replace(", observe = \"cycles\"", "");
    lab.write("exp.toml", by_events);
    let shrunk = lab.flipper("shrink exp.toml --out b --json").json(0);
    assert!(Some(offsets(&shrunk).len() as u64) < shrunk["sites_before"].as_u64());
    says(&shrunk["sites"], &format!("{FLIPPED:032x}"));
    let results = lab.flipper("report b --json").json(0);
    assert_eq!(results["mutants"][0]["channels"], json!(["time"]));
}

#[test]
fn a_regions_class_is_changed_whole_or_not_at_all() {
    let lab = Lab::without_gpu();
    let words = "shrink builtin:class-kernel --meaning no-wait:reliable --json --mutant";
    let mut command = lab.command(words);
    let shrunk = Outcome::of(command.arg("reconvergent to reliable")).json(0);
    assert_eq!(shrunk["verdict"], "predicted-effect");
    assert!(shrunk["sites_before"].as_u64() > Some(2));
    assert_eq!(offsets(&shrunk).len(), 2);
    says(&shrunk["sites"][0]["after_text"], "BSSY.RELIABLE");
    says(&shrunk["sites"][1]["after_text"], "BSYNC.RELIABLE");
}

#[test]
fn a_mutant_with_no_effect_or_one_that_hung_is_left_alone() {
    let lab = Lab::new(Script::default());
    lab.write("exp.toml", all_barriers());
    let outcome = lab.flipper("shrink exp.toml");
    assert_eq!(outcome.code, 4);
    assert!(outcome.stdout.contains("no effect to shrink"));

    let lab = Lab::mistreating(FLIPPED, Action::Hang);
    let hasty = all_barriers().replace("[measure]", "[measure]\ntimeout = \"1s\"");
    lab.write("exp.toml", hasty);
    let shrunk = lab.flipper("shrink exp.toml --json").json(4);
    assert_eq!(
        (&shrunk["verdict"], &shrunk["tried"]),
        (&json!("hang"), &json!(0))
    );
}

#[test]
fn the_mutant_must_be_named_if_there_are_several() {
    let lab = Lab::without_gpu();
    lab.flipper("shrink builtin:barrier-class")
        .fails(2, &["--mutant"]);
    lab.flipper("shrink builtin:barrier-class --mutant nothing")
        .fails(2, &["no mutant `nothing`"]);
    lab.write("exp.toml", TWO_WAY);
    lab.flipper("shrink exp.toml")
        .fails(2, &["no mutation applies"]);
}
