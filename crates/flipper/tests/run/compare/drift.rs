//! A comparison sees all that a run sees, and nothing else.

use std::collections::BTreeSet;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use super::release;
use crate::audit::{FLIPPED, experiment};
use crate::*;

/// The statuses that a comparison's checks have.
pub fn statuses(comparison: &Value) -> Vec<&str> {
    let checks = comparison["checks"].as_array().unwrap().iter();
    Vec::from_iter(BTreeSet::from_iter(
        checks.map(|check| check["status"].as_str().unwrap()),
    ))
}

/// Ignores the order of the keys, and the values altogether.
const CHECKER: &str = r#"
sorted() { tail -c 256 "$1/keys.npy" | od -An -v -tu4 -w4 | sort; }
while read -r folder; do
  if [ "$(sorted "$folder/original")" = "$(sorted "$folder/found")" ]; then echo same; else echo "differs: other keys"; fi
done
"#;

#[derive(Clone, Copy, Debug)]
enum Kind {
    Cycles,
    EventsAndRandomInputs,
    RareWrongResults,
    LargeOutputs,
    Syncs,
    Set,
    Checker,
    Sweep,
    Capture,
}

impl Kind {
    /// A lab with such an experiment in `exp.toml`.
    fn lab(self) -> Lab {
        let mut lab = release::lab();
        let (flips, set) = (lab.string("flips.toml"), lab.string("set.toml"));
        let text = match self {
            Kind::Cycles => flips,
            Kind::EventsAndRandomInputs => (flips.replace(", observe = \"cycles\"", ""))
                .replace("\"iota\"", "\"random\"")
                .replace("cycles = 5", "percent = 5"),
            Kind::RareWrongResults => {
                experiment().replace("[measure]", "[measure]\nwrong_one_in = 400")
            }
            Kind::LargeOutputs => {
                let wrong = mutation("0x150", "flip = [33]");
                (TWO_WAY.to_owned() + &wrong).replacen(
                    "len = 32",
                    "len = 66000, fill = \"zero\"",
                    1,
                )
            }
            Kind::Syncs => lab.string("syncs.toml"),
            Kind::Set => set,
            Kind::Checker => {
                lab.write("check.sh", CHECKER);
                set.replace("as = \"set\"", "checker = [\"sh\", \"check.sh\"]")
            }
            Kind::Sweep => experiment() + "[sweep]\nn = [3, 9]\n",
            Kind::Capture => {
                lab.add_recorded("capture/format-1", "capture");
                lab.script.as_mut().unwrap().reaches_all = true;
                let flip = "name = \"bit 72\"\nselect = { opcode = \"BSYNC\" }\nflip = [72]";
                format!(
                    "[kernel]\nlaunch = \"capture/launches/diverge.json\"\n[[mutation]]\n{flip}\n"
                )
            }
        };
        lab.write("exp.toml", text);
        lab
    }
}

impl Lab {
    /// Runs `exp.toml` on a driver with these rules, whatever that exits with.
    fn run_under(&mut self, rules: Vec<(u128, Action)>, out: &str) -> Value {
        self.script.as_mut().unwrap().rules = rules;
        let printed = self.flipper(&format!("run exp.toml --backend gpu --json --out {out}"));
        serde_json::from_str(&printed.stdout).unwrap_or_else(|_| panic!("{}", printed.stderr))
    }

    fn comparison(&self, baseline: &str, later: &str) -> Value {
        let printed = self.flipper(&format!("compare {baseline} {later} --json"));
        printed.json(printed.code)["comparisons"][0].take()
    }
}

fn word(hex: &Value) -> u128 {
    u128::from_str_radix(hex.as_str().unwrap(), 16).unwrap()
}

/// A way for the driver to mistreat a mutant with this site.
fn plant(site: &Value, random: &mut impl Rng) -> (u128, Action) {
    let (before, after) = (word(&site["before"]), word(&site["after"]));
    let harm = match random.random_range(0..3) {
        0 => Action::Delay(*[40, 3_000, 200_000].choose(random).unwrap()),
        1 => Action::Scribble(0),
        _ => Action::Fail(700),
    };
    let action = match random.random_range(0..9) {
        0 | 1 => harm,
        2..=4 => Action::Every(*[3, 17, 61].choose(random).unwrap(), harm.into()),
        5 => Action::OnNewInputs(harm.into()),
        6 => Action::RunAs(after + (1 << 105)),
        7 => Action::Replace(before),
        _ => Action::Refuse(200),
    };
    (after, action)
}

/// Holds a repeat to be the same, and each plant that moves a verdict to be drift. Gives how many did.
fn holds_for(kind: Kind, plants: usize) -> usize {
    let (mut lab, mut random) = (kind.lab(), ChaCha8Rng::seed_from_u64(kind as u64));
    let base = lab.run_under(Vec::new(), "base");
    lab.run_under(Vec::new(), "again");
    let repeat = lab.comparison("base", "again");
    assert_eq!(
        (statuses(&repeat), &repeat["exit"]),
        (vec!["same"], &json!(0)),
        "{kind:?}: {repeat}"
    );
    let mut moves = 0;
    for number in 0..plants {
        let mutant = base["mutants"]
            .as_array()
            .unwrap()
            .choose(&mut random)
            .unwrap();
        let (rule, out) = (
            plant(&mutant["sites"][0], &mut random),
            format!("planted-{number}"),
        );
        let planted = lab.run_under(vec![rule.clone()], &out);
        if verdicts(&planted) != verdicts(&base) {
            let comparison = lab.comparison("base", &out);
            assert!(
                statuses(&comparison).contains(&"drift"),
                "{kind:?}, {rule:x?}: {comparison}"
            );
            assert_ne!(comparison["exit"], 0);
            moves += 1;
        }
    }
    moves
}

#[test]
fn a_repeat_of_syncs_or_of_large_wrong_outputs_is_the_same() {
    holds_for(Kind::Syncs, 0);
    holds_for(Kind::LargeOutputs, 0);
}

#[test]
#[ignore = "slow"]
fn in_every_kind_of_experiment_a_repeat_is_the_same_and_a_moved_verdict_is_drift() {
    use Kind::*;
    let plants = std::env::var("FLIPPER_PLANTS").map_or(4, |number| number.parse().unwrap());
    let kinds = [
        Cycles,
        EventsAndRandomInputs,
        RareWrongResults,
        LargeOutputs,
        Syncs,
        Set,
        Checker,
        Sweep,
        Capture,
    ];
    let moves: usize = kinds.map(|kind| holds_for(kind, plants)).iter().sum();
    println!("{moves} of {} plants moved a verdict", plants * kinds.len());
    assert!(3 * moves >= plants * kinds.len());
}

#[test]
fn a_mutant_that_newly_goes_wrong_on_fresh_inputs_is_drift() {
    let mut lab = Lab::new(Script::default());
    lab.write("exp.toml", experiment().replace("\"iota\"", "\"random\""));
    lab.run_under(Vec::new(), "base");
    for (harm, kind) in [
        (Action::Scribble(0), "output"),
        (Action::Fail(700), "ending"),
    ] {
        lab.run_under(vec![(FLIPPED, Action::OnNewInputs(harm.into()))], kind);
        assert_eq!(lab.comparison("base", kind)["drift"], json!([kind]));
    }
}

#[test]
fn rare_slow_launches_are_drift() {
    let mut lab = Lab::new(Script::default());
    for name in ["exp.toml", "sm_90.cubin"] {
        let source = repository("crates/flipper/tests/fixtures/drift/slow-launches").join(name);
        lab.write(name, fs::read(source).unwrap());
    }
    let base = lab.run_under(Vec::new(), "a");
    let flipped = word(&base["mutants"][0]["sites"][0]["after"]);
    lab.run_under(
        vec![(flipped, Action::Every(3, Action::Delay(200_000).into()))],
        "b",
    );
    for [baseline, later] in [["a", "b"], ["b", "a"]] {
        let comparison = lab.comparison(baseline, later);
        assert_eq!(
            (&comparison["drift"], &comparison["exit"]),
            (&json!(["effect"]), &json!(3))
        );
    }
}
