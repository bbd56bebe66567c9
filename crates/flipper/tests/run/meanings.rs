//! What a barrier's class might mean: `--meaning`, the safety rule, and the scorecard's findings.

use flipper_model::{Hypothesis, Meaning};
use flipper_sass::Class;
use serde_json::json;

use crate::*;

const DECIDING: &str = "--only class-waits,class-syncs,class-leaving";

const LOCK: &str = r#"
[kernel]
cubin = "locks.cubin"
name = "spinning"
grid = 1
block = 32
args = [
  { name = "count", type = "u32", len = 1, fill = "zero", observe = "output" },
  { name = "lock", type = "u32", len = 1, fill = "zero" },
]
[sweep]
kernel = ["spinning", "backing_off"]
"#;

const TO_RELIABLE: &str = r#"
[[mutation]]
name = "to reliable"
select = { class = "plain" }
set = { class = "reliable" }
"#;

fn blackwell(sm: u16, meaning: Option<Meaning>) -> Lab {
    let lab = Lab::new(Script {
        sm: Some(sm),
        meaning: meaning.map(|it| it.to_string()),
        ..Script::default()
    });
    let locks = repository("crates/flipper/tests/fixtures/locks/sm_120.cubin");
    fs::copy(locks, lab.path("locks.cubin")).unwrap();
    lab
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn scorecard(lab: &Lab, flags: &str) -> Value {
    let outcome = lab.flipper(&format!("replicate {flags} --out b --json"));
    serde_json::from_str(&outcome.stdout).expect(&outcome.stderr)
}

/// The ids of the meanings that have this status.
fn with<'a>(status: &str, scorecard: &'a Value) -> Vec<&'a str> {
    let all = list(&scorecard["meanings"]).iter();
    let own = all.filter(|it| it["status"] == status);
    own.map(|it| it["id"].as_str().unwrap()).collect()
}

fn by_id<'a>(items: &'a Value, id: &str) -> &'a Value {
    list(items).iter().find(|it| it["id"] == id).unwrap()
}

/// Runs `replicate` on a stand-in that has this meaning, which it must name and no other.
fn unmask(sm: u16, secret: Option<Meaning>, flags: &str) -> (Lab, Value) {
    let lab = blackwell(sm, secret);
    let card = scorecard(&lab, flags);
    let place = format!("sm_{sm}, {secret:?}: {}", card["meanings"]);
    let id = secret.map(|it| it.hypothesis().id());
    assert_eq!(with("supported", &card), id.as_slice(), "{place}");
    assert_eq!(with("ruled-out", &card), [""; 0], "{place}");
    if let Some((secret, id)) = secret.zip(id) {
        let classes = &by_id(&card["meanings"], id)["classes"];
        let named = ["reliable", "reconvergent"].map(|class| classes[class] == "supported");
        let covered = [Class::Reliable, Class::Reconvergent].map(|class| secret.covers(class));
        assert_eq!(named, covered, "{place}");
    }
    (lab, card)
}

#[test]
fn a_secret_meaning_is_named_with_its_class_and_contradicts_the_headline() {
    let secret = "holds-sleeping:reconvergent".parse().ok();
    let (lab, card) = unmask(120, secret, "--only class-waits");
    let headline = by_id(&card["claims"], "class-flip");
    assert_eq!(headline["status"], "differs");
    assert_eq!(headline["excludes"], json!([]));
    says(&headline["note"], "supports holds-sleeping");
    lab.flipper("report b --json").json(0);
    let page = String::from_utf8(lab.read("b/report.html")).unwrap();
    assert!(page.contains("<code>holds-sleeping</code>") && page.contains(">supported<"));
}

#[test]
fn a_test_that_could_hang_is_untested_without_the_flag() {
    let secret = "fixed-members".parse().ok();
    let card = scorecard(&blackwell(120, secret), "--only class-leaving");
    assert_eq!(with("untested", &card).len(), Hypothesis::ALL.len());
    let finding = by_id(&card["meanings"], "fixed-members");
    assert_eq!(list(&finding["by"]).len(), 1);
    says(&finding["note"], "--allow-unsafe");
}

#[test]
#[ignore = "slow: 44 runs of replicate"]
fn on_blackwell_each_secret_meaning_is_named_and_no_other() {
    let flags = &format!("{DECIDING} --allow-unsafe");
    let target = |(sm, first, step)| {
        for secret in Meaning::all().skip(first).step_by(step) {
            unmask(sm, Some(secret), flags);
        }
        // Only its being a stand-in keeps a driver with no meaning from ruling them all out.
        for finding in list(&unmask(sm, None, flags).1["meanings"]) {
            let nulls = finding["note"].to_string().matches("not hardware").count();
            assert_eq!(nulls, list(&finding["by"]).len(), "sm_{sm}: {finding}");
            assert_ne!(nulls, 0);
        }
    };
    // Two targets get every meaning, and the other three share them out.
    std::thread::scope(|scope| {
        scope.spawn(|| [(110, 0, 1), (100, 0, 3)].into_iter().for_each(target));
        [(120, 0, 1), (103, 1, 3), (121, 2, 3)]
            .into_iter()
            .for_each(target);
    });
}

#[test]
fn hopper_decides_nothing_but_shows_each_look_alike() {
    let card = scorecard(&Lab::new(Script::default()), "--only class-waits");
    assert_eq!(with("untested", &card).len(), Hypothesis::ALL.len());
    for id in ["holds-yielded", "holds-sleeping"] {
        let finding = by_id(&card["meanings"], id);
        assert_eq!(finding["by"], json!([]));
        says(&finding["note"], "mask[0] is ffffffff");
    }
}

#[test]
fn the_model_lists_the_deciding_mutants_and_decides_nothing() {
    for flag in ["", "--meaning no-wait"] {
        let lab = Lab::without_gpu();
        let card = scorecard(&lab, &format!("{DECIDING} {flag}"));
        assert_eq!(with("untested", &card).len(), Hypothesis::ALL.len());
        let plan: Value = serde_json::from_slice(&lab.read("b/plan.json")).unwrap();
        for finding in list(&card["meanings"]) {
            let last = list(&finding["by"]).last().unwrap().as_u64().unwrap();
            says(
                &plan["mutants"][last as usize]["mutation"],
                "to reconvergent",
            );
        }
    }
}

#[test]
fn with_no_gpu_the_first_command_foretells_what_each_meaning_would_show() {
    let lab = Lab::without_gpu();
    let run = |flags: &str| {
        lab.flipper(&format!("run builtin:barrier-class --json {flags}"))
            .json(0)
    };
    let plain = run("");
    let mut revealed = 0;
    for meaning in Hypothesis::ALL.iter().map(|hypothesis| hypothesis.id()) {
        let supposed = run(&format!("--meaning {meaning}"));
        for (flip, under_it) in list(&plain["mutants"])
            .iter()
            .zip(list(&supposed["mutants"]))
        {
            let Some(reveals) = flip["model"]["reveals"].as_array() else {
                continue;
            };
            let foretold = reveals.iter().find(|each| each["meaning"] == meaning);
            let verdict = foretold.map_or(json!("predicted-same"), |each| each["verdict"].clone());
            assert_eq!(
                under_it["verdict"], verdict,
                "{meaning}, mutant {}",
                flip["id"]
            );
            revealed += usize::from(foretold.is_some());
        }
    }
    assert!(revealed >= 10, "{revealed}");
}

#[test]
fn the_first_command_sees_a_barrier_that_holds_lanes() {
    for (meaning, kernels) in [
        ("holds-yielded", &["yielder"; 2][..]),
        ("HOLDS-SLEEPING:reliable", &["sleeper"]),
    ] {
        // A GPU is at hand, and is not used.
        let run = format!("run builtin:barrier-class --meaning {meaning} --json");
        let results = blackwell(120, None).flipper(&run).json(0);
        assert_eq!(results["backend"], "model");
        says(&results["notes"], &meaning.to_lowercase());
        let mut changed = Vec::new();
        let is_flip = |it: &&Value| it["sites"][0]["changes"][0] == "class";
        for flip in list(&results["mutants"]).iter().filter(is_flip) {
            let case = &results["experiments"][flip["experiment"].as_u64().unwrap() as usize];
            match flip["verdict"].as_str().unwrap() {
                "predicted-effect" => changed.push(case["kernel"].as_str().unwrap()),
                verdict => assert_eq!(verdict, "predicted-same"),
            }
        }
        assert_eq!(changed, kernels);
    }
}

#[test]
fn class_bits_that_a_meaning_does_not_read_stay_unmodelled() {
    let lab = Lab::without_gpu();
    for (arch, change) in [
        ("sm_90", "select = { family = \"barrier\" }\nflip = [72]"),
        (
            "sm_120",
            "select = { opcode = \"BSSY\" }\nset = { class = \"plain\" }",
        ),
    ] {
        let text = format!("{TWO_WAY}[[mutation]]\nname = \"m\"\n{change}");
        let results = lab.run(&text, &format!("--arch {arch} --meaning no-wait"));
        assert_eq!(verdicts(&results.json(0)), ["unmodelled"], "{arch}");
    }
}

#[test]
fn a_meaning_must_be_known_and_is_only_for_the_model() {
    let lab = Lab::new(Script::default());
    lab.flipper("run builtin:class-waits --meaning waits")
        .fails(2, &["holds-yielded"]);
    lab.flipper("run builtin:class-waits --meaning no-wait --backend gpu")
        .fails(2, &["--meaning"]);
}

#[test]
fn a_trace_follows_the_meaning() {
    let last_lanes = |flag: &str| {
        let words = format!("trace builtin:class-waits --arch sm_110 --json {flag}");
        let trace = Lab::without_gpu().flipper(&words).json(0);
        list(&trace["mutant"]["stretches"]).last().unwrap()["lanes"].clone()
    };
    assert_eq!(last_lanes(""), "11111111");
    assert_eq!(last_lanes("--meaning holds-yielded"), "ffffffff");
}

#[test]
fn a_spin_lock_is_not_launched_into_a_deadlock() {
    let lab = blackwell(120, None);
    let assumed = format!("{LOCK}{TO_RELIABLE}assume_terminates = \"it is only a class\"");
    let unassumed = format!("{LOCK}{TO_RELIABLE}");
    for (text, flags) in [(&unassumed, ""), (&unassumed, "--screen"), (&assumed, "")] {
        let results = lab.run(text, flags).json(0);
        assert_eq!(verdicts(&results), ["withheld"; 2], "{flags}");
        says(
            &results["mutants"][0]["reason"],
            "hang if the classes mean `holds-yielded`",
        );
        says(
            &results["mutants"][1]["reason"],
            "hang if the classes mean `holds-",
        );
    }
    let unrehearsed = lab.run(&unassumed, "--model-budget 10").json(0);
    assert_eq!(verdicts(&unrehearsed), ["withheld"; 2]);
    let supposed = lab.run(&unassumed, "--meaning holds-yielded").json(0);
    assert_eq!(verdicts(&supposed)[0], "predicted-hang");
}

#[test]
fn locks_that_only_other_warps_contend_for_are_withheld_too() {
    let (kernel, _) = LOCK.split_once("[sweep]").unwrap();
    let striped = kernel.replace("spinning", "striped");
    let striped = striped.replace("len = 1,", "len = 32,") + TO_RELIABLE;
    let run = |text: &str| {
        let outcome = blackwell(120, None).run(text, "");
        serde_json::from_str::<Value>(&outcome.stdout).unwrap()
    };
    assert_eq!(verdicts(&run(&striped)), ["inconclusive"]);
    let contended = run(&striped.replace("grid = 1", "grid = 2"));
    assert_eq!(verdicts(&contended), ["withheld"]);
}

#[test]
fn on_every_target_each_join_of_the_strained_kernels_has_a_control_that_shows() {
    let names = ["waits", "syncs", "leaving", "joins", "strains"];
    let files = names.map(|name| format!("builtin:class-{name}")).join(" ");
    for sm in [90, 100, 103, 110, 120, 121] {
        let lab = Lab::without_gpu();
        let results = lab.flipper(&format!("run {files} --arch sm_{sm} --json"));
        let results = results.json(0);
        let controls = list(&results["mutants"]).iter();
        let controls = Vec::from_iter(controls.filter(|it| it["mutation"] == "control: join off"));
        for control in &controls {
            assert_eq!(control["verdict"], "predicted-effect", "sm_{sm}: {control}");
            says(&control["reason"], "mask[");
        }
        let cubin = fs::read(repository(&format!("cubins/meanings/sm_{sm}.cubin")));
        lab.write("all.cubin", cubin.unwrap());
        let totals = &lab.flipper("scan all.cubin --json").json(0)["totals"];
        let counts = totals[format!("sm_{sm}")].as_object().unwrap().iter();
        let joins = counts.filter(|(name, _)| name.starts_with("BSYNC"));
        let joins: u64 = joins.filter_map(|(_, count)| count.as_u64()).sum();
        assert_eq!(controls.len() as u64, joins, "sm_{sm}");
    }
}

#[test]
fn a_workload_withholds_a_change_of_class_only_where_a_meaning_could_act() {
    let lab = blackwell(120, None);
    let unrun = |library: &str, kernel: &str, mutation: &str| {
        let text = format!(
            "[workload]\ncommand = [\"true\"]\nlibraries = [\"{library}\"]\n\
             kernels = [\"{kernel}\"]\ncompare = [\"stdout\"]\nbudget = \"1m\"\n{mutation}"
        );
        lab.run(&text, "--dry-run --arch sm_120").json(0)["mutants"][0]["unrun"][0].clone()
    };
    assert_eq!(unrun("locks.cubin", "spinning", TO_RELIABLE), "withheld");
    let weakening = TO_RELIABLE.replace("plain", "reconvergent");
    assert_eq!(unrun("sm_120.cubin", "two_way", &weakening), Value::Null);
}

#[test]
fn a_change_that_an_older_release_launched_is_no_drift_now_that_it_is_withheld() {
    let lab = blackwell(120, None);
    lab.flipper("run builtin:class-leaving --allow-unsafe --out old");
    lab.flipper("run builtin:class-leaving --out new");
    let mut plan: Value = serde_json::from_slice(&lab.read("old/plan.json")).unwrap();
    for site in plan["mutants"][1]["sites"].as_array_mut().unwrap() {
        assert_eq!(site["changes"], json!(["class", "exposed"]));
        site["changes"] = json!(["class"]);
    }
    lab.write("old/plan.json", plan.to_string());
    lab.reseal("old");
    let comparison = lab.flipper("compare old new --json").json(0);
    says(&comparison, "in new, it was withheld");
}
