//! `search`, in the model and on a stand-in whose compiler is ptxas.

use serde_json::json;

use crate::audit::FLIPPED;
use crate::*;

/// A flaw that makes some programs wrong, and keeps every branch and barrier.
pub const MISCOMPILE: (&str, &str) = ("popc.b32", "clz.b32");

pub fn compiling() -> Script {
    Script {
        ptxas: true,
        ..Script::default()
    }
}

pub fn miscompiling((right, wrong): (&str, &str)) -> Script {
    Script {
        miscompiles: Some((right.into(), wrong.into())),
        ..compiling()
    }
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

/// The only finding, after `flipper run` with these flags has given its verdict again.
fn confirmed<'a>(lab: &Lab, search: &'a Value, flags: &str) -> &'a Value {
    let [finding] = &search["findings"].as_array().unwrap()[..] else {
        panic!("{search}")
    };
    let experiment = finding["experiment"].as_str().unwrap();
    let run = lab.flipper(&format!("run {experiment} --json {flags}"));
    assert_eq!(verdicts(&run.json(0)), [&finding["verdict"]]);
    let ptx = lab.read(finding["ptx"].as_str().unwrap());
    assert_eq!(finding["lines"], ptx.split(|&it| it == b'\n').count() - 1);
    finding
}

#[test]
fn mistakes_are_refused_before_anything_is_written() {
    let lab = Lab::new(Script::default());
    for (flags, exit, part) in [
        ("--select opcode=YIELD", 2, "one of --set"),
        ("--flip 15", 2, "takes --select"),
        ("--programs 0", 2, "--programs"),
        ("--time soon", 2, "--time"),
        ("--shard 2/2", 2, "--shard"),
        ("--device all", 2, "its own --shard"),
        ("--backend gpu --meaning no-wait", 2, "for the model"),
        ("--backend model --arch sm_61", 1, "sm_75 to sm_121"),
        (
            "--backend model --compiler driver",
            1,
            "takes an sm_120 GPU",
        ),
        ("", 1, "the driver does not compile PTX"),
    ] {
        lab.flipper(&format!("search --out s {flags}"))
            .fails(exit, &[part]);
        assert!(!lab.path("s").exists(), "{flags}");
    }
    for flags in ["", "--resume"] {
        lab.flipper(&format!("search --out driver {flags}"))
            .fails(2, &["not empty"]);
    }
}

#[test]
#[ignore = "needs ptxas"]
fn compiled_programs_give_the_hosts_outputs_in_the_model() {
    let lab = Lab::without_gpu();
    for sm in [90, 100, 120] {
        let words = format!("search --arch sm_{sm} --seed {sm} --programs 40 --json");
        let search = lab.flipper(&words).json(4);
        assert_eq!(search["agreed"], 40, "{search}");
        assert!(number(&search["joins_split"]) > 40);
        says(&search["notes"], "not hardware results");
        says(&search["notes"], "needs a --meaning");
    }
}

#[test]
#[ignore = "needs ptxas"]
fn each_safe_meaning_is_found_within_200_programs_and_confirmed() {
    for (meaning, holds) in [
        ("holds-yielded", "yield"),
        ("holds-sleeping", "sleep"),
        ("no-wait", ""),
    ] {
        let (lab, flags) = (Lab::without_gpu(), format!("--meaning {meaning}"));
        let search = lab.flipper(&format!("search --programs 200 --json {flags}"));
        let search = search.json(3);
        let finding = confirmed(&lab, &search, &flags);
        assert_eq!(finding["verdict"], "predicted-effect");
        says(&finding["region"], holds);
    }
}

#[test]
#[ignore = "needs ptxas"]
fn a_secret_meaning_is_found_on_the_stand_in_and_none_without_one() {
    let driver = |meaning: Option<&str>| {
        Lab::new(Script {
            sm: Some(120),
            meaning: meaning.map(String::from),
            ..compiling()
        })
    };
    let lab = driver(Some("holds-yielded"));
    let search = lab.flipper("search --programs 200 --json").json(3);
    let finding = confirmed(&lab, &search, "");
    says(&finding["change"], "plain to ");
    says(&finding["reason"], "mask[");

    let search = driver(None).flipper("search --programs 16 --json").json(0);
    assert_eq!(
        (&search["agreed"], &search["findings"]),
        (&json!(16), &json!([]))
    );
    says(&search["notes"], "gives no `no-effect`");
    let cells = search["cells"].as_array().unwrap().iter();
    let total = |key| cells.clone().map(|it| number(&it[key])).sum::<u64>();
    assert_eq!(total("compared"), number(&search["mutants"]["same"]));
    assert!(total("broken") > 0 && total("watched") > 0, "{search}");
    // Those that would hang under some meaning.
    assert!(total("withheld") > 0, "{search}");
}

#[test]
#[ignore = "needs ptxas"]
fn switching_yields_off_is_shrunk_to_one_site_in_a_short_program() {
    let lab = Lab::new(compiling());
    let search = lab.flipper("search --select opcode=YIELD --flip 15 --json");
    let search = search.json(3);
    let finding = confirmed(&lab, &search, "");
    assert_eq!(finding["sites"].as_array().unwrap().len(), 1);
    assert!(number(&finding["lines"]) < 40 && number(&finding["lanes"]) < 32);
}

#[test]
#[ignore = "needs ptxas"]
fn shards_and_a_resumed_search_cover_what_a_whole_one_does() {
    let lab = Lab::new(compiling());
    let search = |flags| lab.flipper(&format!("search --json {flags}")).json(0);
    let whole = search("--programs 10");
    search("--programs 3 --out s --resume");
    let resumed = search("--programs 10 --out s --resume");
    assert_eq!(resumed["cells"], whole["cells"]);
    let shards = ["--programs 10 --shard 0/2", "--programs 10 --shard 1/2"].map(search);
    for key in ["programs", "joins", "joins_split"] {
        assert_eq!(resumed[key], whole[key]);
        assert_eq!(
            number(&shards[0][key]) + number(&shards[1][key]),
            whole[key]
        );
    }
    lab.flipper("search --out s --resume --seed 1")
        .fails(2, &["its seed is 0, not 1"]);
    lab.write("s/search.json", "{");
    lab.flipper("search --out s --resume")
        .fails(1, &["search.json"]);
    assert!(number(&search("--time 1ms")["programs"]) > 0);
}

#[test]
#[ignore = "needs ptxas"]
fn what_does_not_recur_or_never_arrived_is_neither_a_finding_nor_covered() {
    let search = |action| {
        let lab = Lab::new(Script {
            rules: vec![(FLIPPED, action)],
            ..compiling()
        });
        lab.flipper("search --programs 4 --json").json(0)
    };
    let once = search(Action::InLaunch(1, Box::new(Action::Scribble(0))));
    assert_eq!(once["mutants"]["unrepeated"], 1);
    let undone = search(Action::Replace(FLIPPED ^ 1 << 73));
    assert!(number(&undone["mutants"]["undelivered"]) > 0);
}

#[test]
#[ignore = "needs ptxas"]
fn a_hang_ends_the_search_and_is_not_shrunk() {
    let lab = Lab::new(Script {
        rules: vec![(FLIPPED, Action::Hang)],
        ..compiling()
    });
    let search = lab.flipper("search --keep-going --json").json(3);
    let finding = &search["findings"][0];
    assert_eq!(finding["verdict"], "hang");
    assert_eq!(finding["lines"], finding["lines_before"]);
    assert_eq!(search["programs"], number(&finding["number"]) + 1);
    assert_eq!(search["mutants"]["differed"], 1);
}

#[test]
#[ignore = "needs ptxas"]
fn a_gpu_that_a_fault_has_wrecked_ends_the_search_and_blames_no_program() {
    let mut lab = Lab::new(compiling());
    lab.script = Some(Script {
        rules: vec![(FLIPPED, Action::Wreck(lab.path("wrecked")))],
        ..compiling()
    });
    lab.flipper("search --keep-going --out s")
        .fails(5, &["no longer works", "program_0_"]);
    let state: Value = serde_json::from_slice(&lab.read("s/search.json")).unwrap();
    assert_eq!(state["findings"], json!([]));
}

#[test]
#[ignore = "needs ptxas"]
fn an_edit_that_might_not_end_is_withheld() {
    let lab = Lab::new(compiling());
    // The model ignores this bit, so it cannot vouch for the mutants.
    let words = "search --programs 4 --select opcode=BSYNC --flip 100 --json";
    let search = lab.flipper(words).json(4);
    assert!(number(&search["mutants"]["withheld"]) > 4, "{search}");
    says(&search["summary"], "Nothing could be compared");
}

#[test]
#[ignore = "needs ptxas"]
fn a_miscompile_is_a_finding_of_its_own() {
    let lab = Lab::new(miscompiling(MISCOMPILE));
    let search = lab.flipper("search --json").json(3);
    let finding = &search["findings"][0];
    assert_eq!(
        (&finding["kind"], &finding["lanes"]),
        (&json!("wrong-result"), &json!(1))
    );
}

#[test]
#[ignore = "needs ptxas"]
fn replicate_searches_and_a_difference_there_contradicts_the_headline() {
    let replicate = |meaning: Option<&str>, exit| {
        let lab = Lab::new(Script {
            sm: Some(120),
            meaning: meaning.map(String::from),
            ..compiling()
        });
        // No kernel of this experiment yields.
        let words = "replicate --only class-joins --programs 4 --out b --json";
        let scorecard = lab.flipper(words).json(exit);
        assert_eq!(lab.flipper("report b --json").json(0)["exit"], exit);
        assert!(lab.path("b/search/search.json").exists());
        let mut claims = scorecard["claims"].as_array().unwrap().iter();
        let headline = claims.find(|it| it["id"] == "class-flip").unwrap();
        (headline["status"].clone(), scorecard["search"].clone())
    };
    let (status, search) = replicate(None, 0);
    assert_eq!(
        (status, &search["programs"]),
        (json!("not-testable"), &json!(4))
    );
    let (status, search) = replicate(Some("holds-yielded"), 3);
    assert_eq!(status, "differs");
    says(&search["findings"], "experiment.toml");
}

#[test]
fn replicate_keeps_its_scorecard_when_there_is_no_compiler() {
    let lab = Lab::new(Script::default());
    let words = "replicate --only branch-back --programs 4 --json";
    let scorecard = lab.flipper(words).json(0);
    assert_eq!(scorecard["search"], Value::Null);
    says(
        &scorecard["notes"],
        "There was no search of generated programs",
    );
}
