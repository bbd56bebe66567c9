//! A comparison sees all that a run sees, and nothing else.

use std::collections::BTreeSet;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use super::release;
use crate::audit::{FLIPPED, checks, experiment};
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
    Screened,
}

impl Kind {
    /// A lab with such an experiment in `exp.toml`.
    fn lab(self) -> Lab {
        let mut lab = release::lab();
        let (flips, set) = (lab.string("flips.toml"), lab.string("set.toml"));
        let text = match self {
            Kind::Cycles | Kind::Screened => flips,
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
    /// Runs `exp.toml` on a driver with these rules, whatever that exits with. The stand-in can
    /// safely be given every mutant. `out` may have further flags after it.
    fn run_under(&mut self, rules: Vec<(u128, Action)>, out: &str) -> Value {
        self.script.as_mut().unwrap().rules = rules;
        let printed = self.flipper(&format!(
            "run exp.toml --backend gpu --allow-unsafe --json --out {out}"
        ));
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
    // Screening neither times a mutant nor reads its code back.
    let (flags, of_a_repeat) = match kind {
        Kind::Screened => ("--screen", vec!["same", "unmeasured"]),
        _ => ("", vec!["same"]),
    };
    let base = lab.run_under(Vec::new(), &format!("base {flags}"));
    lab.run_under(Vec::new(), &format!("again {flags}"));
    let repeat = lab.comparison("base", "again");
    assert_eq!(
        (statuses(&repeat), &repeat["exit"]),
        (of_a_repeat, &json!(0)),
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
        let planted = lab.run_under(vec![rule.clone()], &format!("{out} {flags}"));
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
        Screened,
    ];
    let moves: usize = kinds.map(|kind| holds_for(kind, plants)).iter().sum();
    println!("{moves} of {} plants moved a verdict", plants * kinds.len());
    assert!(3 * moves >= plants * kinds.len());
}

#[test]
#[ignore = "slow"]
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
#[test]
fn a_run_that_was_stopped_is_never_a_pass_and_nothing_of_it_is_inconclusive() {
    let lab = release::lab();
    lab.flipper("audit flips.toml --programs 0 --out new --json")
        .json(0);
    // An audit that was cancelled after its run, by this release and by 0.1.2.
    for (source, out) in [("new", "cancelled"), ("audit", "cancelled-before")] {
        let copied = Outcome::of(
            Command::new("cp")
                .arg("-r")
                .args([source, out].map(|name| lab.path(name))),
        );
        assert_eq!(copied.code, 0);
        lab.cancel_audit(out);
        for [baseline, later] in [["new", out], [out, "new"], [out, out]] {
            let comparison = lab.comparison(baseline, later);
            assert_eq!(comparison["exit"], 4, "{baseline} {later}");
            assert!(statuses(&comparison).contains(&"not-run"));
            assert_eq!(checks(&comparison, "inconclusive"), json!([]));
        }
        let reopened = lab.flipper(&format!("report {out} --json")).json(0);
        assert_eq!(
            (&reopened["finished"], &reopened["exit"]),
            (&json!(false), &json!(4))
        );
        let methods = lab.string(&format!("{out}/paper/methods.txt"));
        assert!(methods.starts_with("UNFINISHED"), "{methods}");
        let published = lab.flipper(&format!("publish {out} --out copy"));
        assert_eq!((published.code, lab.path("copy").exists()), (1, false));
    }
    lab.kill_before("syncs", "{\"record\":\"mutant\"");
    let results = lab.flipper("report syncs --json").json(0);
    assert_eq!(verdicts(&results), ["not-run"; 5]);
    assert_eq!(
        (&results["finished"], &results["exit"]),
        (&json!(false), &json!(4))
    );
}

impl Lab {
    /// Makes an audit's bundle what it was when its run had just finished.
    fn cancel_audit(&self, bundle: &str) {
        let verdicts = self.read(&format!("{bundle}/verdicts.json"));
        let log = self.string(&format!("{bundle}/observations.jsonl"));
        if log.contains("audit.json") {
            self.kill_before(bundle, "{\"record\":\"file\",\"name\":\"audit.json\"");
            self.write(&format!("{bundle}/verdicts.json"), verdicts);
        }
        for name in ["audit.json", "comparison.json", "junit.xml", "summary.md"] {
            fs::remove_file(self.path(&format!("{bundle}/{name}"))).unwrap();
        }
        let name = format!("{bundle}/flipper.json");
        if self.path(&name).exists() {
            let mut envelope: Value = self.string(&name).parse().unwrap();
            envelope["kind"] = json!("run");
            self.write(&name, envelope.to_string());
            self.reseal_envelope(bundle);
        }
    }
}

#[test]
fn an_audit_of_a_capture_checks_only_that_application_and_states_its_tolerance() {
    let mut lab = Kind::Capture.lab();
    let audit = |lab: &Lab, flags: &str| lab.flipper(&format!("audit capture {flags}"));
    audit(&lab, "--out a --json").json(0);
    let repeat = audit(&lab, "--baseline a --out b --json").json(0)["comparison"].take();
    assert_eq!(statuses(&repeat), ["same"]);
    let kinds = repeat["checks"]
        .as_array()
        .unwrap()
        .iter()
        .map(|check| check["kind"].as_str().unwrap());
    assert_eq!(
        BTreeSet::from_iter(kinds),
        ["code", "cost", "ending", "output"].into()
    );
    assert_eq!(repeat["tolerance_percent"]["most"], 4.0);
    assert!(lab.flipper("compare a b").stdout.contains("4%"));

    // Every kernel ends in this EXIT.
    let exit = 0x000fea00_03800000_00000000_0000794d;
    lab.script.as_mut().unwrap().rules =
        vec![(exit, Action::Every(3, Action::Delay(100_000).into()))];
    let slower = audit(&lab, "--baseline a --out c --json").json(3);
    assert_eq!(slower["comparison"]["drift"], json!(["cost"]));
}

#[test]
fn a_processs_overhead_is_no_cost_but_a_slower_kernel_or_launch_is() {
    let mut lab = Kind::EventsAndRandomInputs.lab();
    let text = lab.string("exp.toml");
    let original = text.split("[[mutation]]").next().unwrap();
    let original = original.replace("percent = 5", "percent = 0.1");
    let exit = 0x000fea00_03800000_00000000_0000794d;
    let mut run = |name: &str, overhead, delay| {
        let script = lab.script.as_mut().unwrap();
        script.event_overhead = overhead;
        script.rules = vec![(exit, Action::Delay(delay))];
        lab.run(&original, &format!("--out {name}")).json(0);
    };
    run("first", 3500, 0);
    run("repeat", 3200, 0);
    run("slower-kernel", 3200, 300);
    run("slower-launch", 4200, 0);
    let repeat = lab.flipper("compare first repeat --json").json(0);
    assert_eq!(statuses(&repeat["comparisons"][0]), ["same"]);
    let said = lab.flipper("compare first repeat").stdout;
    let said = Vec::from_iter(said.split_whitespace()).join(" ");
    assert!(said.contains("up to 300 ns of launch overhead"), "{said}");
    for slower in ["slower-kernel", "slower-launch"] {
        let compared = lab.flipper(&format!("compare first {slower} --json"));
        assert_eq!(compared.json(3)["comparisons"][0]["drift"], json!(["cost"]));
    }
}

#[test]
fn bundles_that_share_nothing_say_what_differs() {
    let lab = release::lab();
    let other = lab.string("flips.toml").replace("value = 20", "value = 21");
    lab.run(&other, "--screen --out other").json(0);
    lab.flipper("compare screened other")
        .fails(2, &["`two_way` with other contents of `n`"]);
}

#[test]
fn rows_in_another_order_are_no_drift_and_other_rows_are() {
    for kind in [Kind::Set, Kind::Checker] {
        let lab = kind.lab();
        let text = lab.string("exp.toml");
        lab.write("exp.toml", text.split("[[mutation]]").next().unwrap());
        lab.flipper("audit exp.toml --programs 0 --out base --json")
            .json(0);
        let audit = |out: &str, edit: fn(&mut [u8])| {
            for name in ["base/baseline/keys.npy", "base/baseline/values.npy"] {
                let mut file = lab.read(name);
                let data = file.len() - 256;
                edit(&mut file[data..]);
                lab.write(name, file);
            }
            lab.reseal("base");
            let printed = lab.flipper(&format!(
                "audit exp.toml --programs 0 --baseline base --out {out} --json"
            ));
            printed.json(printed.code)["comparison"].take()
        };
        assert_eq!(
            statuses(&audit("moved", |rows| rows.rotate_left(4))),
            ["same"],
            "{kind:?}"
        );
        assert_eq!(
            audit("changed", |rows| rows[3] ^= 1)["drift"],
            json!(["output"]),
            "{kind:?}"
        );
    }
}
