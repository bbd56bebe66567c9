//! `[workload]` experiments, on a program and a CUPTI that stand in for real ones.

use std::fs;
use std::process::Command;

use flipper_standin::Script;
use serde_json::Value;

use super::{Lab, repository, says, verdicts};

pub const WORKLOAD: &str = r#"
[workload]
command = ["./program", "steady", "{out}"]
libraries = ["lib/libkernels.so"]
kernels = ["two_way"]
compare = ["stdout", "values.npy"]
time = { pattern = '^time (\d+)$', unit = "us" }
budget = "10m"

[measure]
margin = { percent = 1 }

[[mutation]]
name = "class"
select = { family = "barrier" }
flip = [72, 73]
"#;

const OTHERS: &str = r#"
[[mutation]]
name = "slower"
select = { opcode = "BSYNC" }
add = { stall = 2 }
expect = "effect"

[[mutation]]
name = "elsewhere"
kernels = ["nested_break"]
select = { family = "barrier" }
flip = [72]

[[mutation]]
name = "guard"
select = { opcode = "BSYNC" }
flip = [15]

[[mutation]]
name = "Blackwell"
arch = ">=sm_100"
select = { class = "reconvergent" }
set = { class = "reliable" }
"#;

const FIXTURE: &str = "crates/flipper/tests/fixtures/workload-1";

/// A lab with the program, its libraries and CUPTI built.
pub fn lab() -> Lab {
    let lab = Lab::new(Script::default());
    for name in ["kernels.c", "cupti.c", "program.c"] {
        let sources = repository("crates/flipper/tests/run/workload");
        fs::copy(sources.join(name), lab.path(name)).unwrap();
    }
    lab.write("neighbour.c", "int neighbour(void) { return 0; }");
    for folder in ["lib", "beside"] {
        fs::create_dir(lab.path(folder)).unwrap();
    }
    for words in [
        "-shared cupti.c -o driver/libcupti.so.13",
        "-shared neighbour.c -o beside/libneighbour.so",
        "-shared kernels.c -o lib/libkernels.so -Wl,-soname,libkernels.so -Lbeside -lneighbour -Wl,-rpath,$ORIGIN/../beside",
        "program.c -o program -Llib -lkernels -ldl -Wl,-rpath,$ORIGIN/lib",
        "program.c kernels.c neighbour.c -o whole -ldl",
    ] {
        compile(&lab, words);
    }
    lab
}

fn compile(lab: &Lab, words: &str) {
    let mut compiler = Command::new("cc");
    compiler.args(["-w", "-fPIC"]).args(words.split(' '));
    assert!(
        compiler
            .current_dir(lab.path(""))
            .status()
            .unwrap()
            .success()
    );
}

fn in_mode(mode: &str) -> String {
    WORKLOAD.replace("steady", mode)
}

/// With a change to ordinary instructions, which need no split warp.
fn ordinary(text: &str) -> String {
    let select = "select = { opcode = \"IMAD\" }\nassume_terminates = \"it is never run\"";
    text.replacen(r#"select = { family = "barrier" }"#, select, 1)
}

fn reason(results: &Value) -> &Value {
    &results["mutants"][0]["reason"]
}

/// The fixture, as if the stand-in had been hardware, with each observation edited or left out.
fn rejudged(edit: impl Fn(String) -> Option<String>) -> Value {
    let lab = Lab::without_gpu();
    let read = |name| fs::read_to_string(repository(FIXTURE).join(name)).unwrap();
    let lines = read("observations.jsonl").replace("flipper stand-in", "a GPU");
    let lines = lines.lines().filter_map(|line| edit(format!("{line}\n")));
    lab.write("observations.jsonl", lines.collect::<String>());
    lab.write("workload.json", read("workload.json"));
    lab.flipper("report . --json").json(0)
}

#[test]
fn each_kind_of_mutant_gets_its_verdict_and_nothing_installed_changes() {
    let lab = lab();
    let installed = lab.read("lib/libkernels.so");
    let results = lab.run(&(ordinary(WORKLOAD) + OTHERS), "--out b").json(0);
    let expected = [
        "inconclusive",
        "effect",
        "inconclusive",
        "withheld",
        "skipped",
    ];
    assert_eq!(verdicts(&results), expected);
    says(reason(&results), "all five pieces hold, but a stand-in");
    says(&results["mutants"][0]["evidence"], "held the patched words");
    says(
        &results["mutants"][2]["reason"],
        "no patched kernel was among",
    );
    assert_eq!(lab.read("lib/libkernels.so"), installed);
    assert_eq!(lab.read("b/baseline/stdout"), b"\nanswer 42\n");
    assert_eq!(lab.flipper("report b --json").json(0), results);
    assert!(
        lab.flipper("report b --verbose")
            .words()
            .contains("10000 us")
    );

    let log = String::from_utf8(lab.read("b/observations.jsonl")).unwrap();
    let runs = log.lines().map(|line| line.parse::<Value>().unwrap());
    let arms: String = runs
        .filter(|run| run["stage"]["round"].is_number())
        .filter_map(|run| match &run["variant"] {
            variant if variant == "original" => Some('A'),
            variant => (variant["mutant"] == 0).then_some('B'),
        })
        .collect();
    let blocks = |order: &str| {
        arms.as_bytes()
            .chunks(4)
            .filter(|it| *it == order.as_bytes())
            .count()
    };
    assert_eq!(blocks("ABBA") + blocks("BAAB"), 24);
    assert!(blocks("ABBA") > 4 && blocks("BAAB") > 4);
}

#[test]
fn the_first_format_gives_the_verdicts_that_it_gave() {
    let lab = Lab::without_gpu();
    lab.add_recorded("workload-1", "b");
    let kept: Value = serde_json::from_slice(&lab.read("b/verdicts.json")).unwrap();
    let mut judged = lab.flipper("report b --json").json(0);
    assert_eq!(judged["exit"], kept["exit"]);
    for (id, mutant) in kept["mutants"].as_array().unwrap().iter().enumerate() {
        // The pieces of evidence have since gained a key.
        let pieces = judged["mutants"][id]["evidence"].as_object_mut();
        for piece in pieces.into_iter().flat_map(|pieces| pieces.values_mut()) {
            piece.as_object_mut().unwrap().remove("state").unwrap();
        }
        for (key, value) in mutant.as_object().unwrap() {
            assert!(
                key == "reason" || judged["mutants"][id][key] == *value,
                "{id} {key}"
            );
        }
    }
}

#[test]
fn no_effect_needs_every_piece_and_says_where_it_is_weak() {
    let whole = rejudged(Some);
    assert_eq!(verdicts(&whole)[0], "no-effect");
    says(reason(&whole), "mapped, not read back");
    assert_eq!(whole["mutants"][0]["bound"]["margin"], 100.0);
    assert_eq!(whole["mutants"][0]["bound"]["covers"][0], "two_way");
    for (left_out, missing) in [
        (r#""twin","stage":{"round":23}"#, "not quiet"),
        (r#""variant":{"plant""#, "not sensitive"),
        (r#"{"mutant":0},"stage":"trace""#, "not reached"),
        (r#"{"mutant":0},"stage":{"round":23}"#, "not equivalent"),
        (r#""record":"environment""#, "not hardware"),
    ] {
        let results = rejudged(|line| (!line.contains(left_out)).then_some(line));
        assert_eq!(verdicts(&results)[0], "inconclusive");
        says(reason(&results), missing);
    }
    let results = rejudged(
        |line| match line.contains(r#""original","stage":{"round":5}"#) {
            true => Some(line.replace(r#""unmapped":null"#, r#""unmapped":"astray""#)),
            false => Some(line),
        },
    );
    says(reason(&results), "not delivered: astray");
}

#[test]
fn kernels_that_take_too_little_of_the_time_get_a_warning() {
    let notes_with_all_taking = |nanoseconds: u32| {
        let all = r#""all":{"launches":1,"nanoseconds":"#;
        let longer = format!("{all}{nanoseconds}}}");
        rejudged(|line| Some(line.replace(&format!("{all}500}}"), &longer)))["notes"].clone()
    };
    says(
        &notes_with_all_taking(25_000),
        "take 2% of all kernels' time, so a margin of 1% lets theirs change by 50% unseen",
    );
    assert!(!notes_with_all_taking(10_000).to_string().contains("unseen"));
}

#[test]
#[ignore = "slow"]
fn missing_evidence_leaves_a_mutant_inconclusive() {
    let lab = lab();
    for (mode, code, why) in [
        ("reopen", 4, "not delivered: the program mapped /"),
        ("stale", 4, "the driver loaded `two_way` without the patch"),
        ("untraced", 4, "the launches are unknown"),
        ("blind", 5, "a planted slowdown went undetected"),
    ] {
        let results = lab
            .run(&(ordinary(&in_mode(mode)) + "expect = \"no-effect\""), "")
            .json(code);
        assert_eq!(verdicts(&results), ["inconclusive"]);
        says(reason(&results), why);
    }
    let cleared = WORKLOAD.replace(
        r#"["./program""#,
        r#"["env", "-u", "LD_PRELOAD", "./program""#,
    );
    says(reason(&lab.run(&cleared, "").json(0)), "not delivered");
}

#[test]
fn a_whole_program_cannot_vouch_for_a_barrier() {
    let results = lab()
        .run(&format!("{WORKLOAD}expect = \"no-effect\""), "")
        .json(4);
    says(
        reason(&results),
        "cannot show that a barrier or a sync met a split warp",
    );
    assert_eq!(
        results["mutants"][0]["evidence"]["equivalent"]["holds"],
        true
    );
}

#[test]
#[ignore = "slow"]
fn the_slowdown_is_planted_in_the_block_of_the_sites() {
    let lab = lab();
    let at = |offset| {
        ordinary(&in_mode("joins")).replace("opcode = \"IMAD\"", &format!("at = [{offset}]"))
    };
    says(
        reason(&lab.run(&at("0x290"), "").json(0)),
        "all five pieces hold",
    );
    says(reason(&lab.run(&at("0x340"), "").json(5)), "not sensitive");
}

#[test]
fn one_slower_step_of_nine_shows_in_the_total() {
    let results = lab().run(&in_mode("steps"), "").json(0);
    assert_eq!(verdicts(&results), ["effect"]);
    says(
        reason(&results),
        "+4000 us [+4000, +4000] in the total of the steps",
    );
}

#[test]
#[ignore = "slow"]
fn one_wrong_run_is_not_blamed_on_the_mutant() {
    let text = ordinary(&in_mode("once"));
    let results = lab().run(&text, "").json(0);
    assert_eq!(verdicts(&results), ["inconclusive"]);
    says(
        reason(&results),
        "is 2.25, not 2.0, but in only 1 of the 9 blocks",
    );
}

#[test]
fn a_bound_on_wrong_results_gets_its_runs() {
    let text = ordinary(WORKLOAD).replace("[measure]", "[measure]\nwrong_one_in = 30");
    let lab = lab();
    says(
        reason(&lab.run(&text, "--out b").json(0)),
        "all five pieces hold",
    );
    let runs = lab.records("b", "run");
    assert!(
        runs.iter()
            .filter(|run| run["variant"]["mutant"] == 0)
            .count()
            >= 90
    );
}

#[test]
fn an_original_that_varies_or_writes_nothing_voids_the_run() {
    let lab = lab();
    for (mode, why) in [
        ("vary", "vary from run to run: stdout"),
        ("silent", "nothing to `values.npy`"),
    ] {
        let results = lab.run(&in_mode(mode), "").json(5);
        assert_eq!(verdicts(&results), ["inconclusive"]);
        says(reason(&results), why);
    }
}

#[test]
#[ignore = "slow"]
fn an_output_differs_unless_it_is_within_its_tolerance() {
    let lab = lab();
    let text = ordinary(&in_mode("differ")) + "expect = \"no-effect\"";
    let results = lab.run(&text, "--out b").json(3);
    says(reason(&results), "values.npy[1] is 2.25, not 2");
    assert_eq!(results["mutants"][0]["channels"][0], "output");
    assert_ne!(
        lab.read("b/mutants/0/values.npy"),
        lab.read("b/baseline/values.npy")
    );
    let loose = text.replace(
        r#""values.npy""#,
        r#"{ file = "values.npy", tolerance = 0.5 }"#,
    );
    says(reason(&lab.run(&loose, "").json(4)), "all five pieces hold");
}

#[test]
#[ignore = "slow"]
fn a_crash_is_a_fault_and_a_hang_takes_its_children_with_it() {
    let lab = lab();
    let results = lab.run(&in_mode("crash"), "").json(0);
    assert_eq!(verdicts(&results), ["fault"]);
    says(reason(&results), "7: an illegal instruction");
    let text = in_mode("hang").replace("[measure]", "[measure]\ntimeout = 3");
    assert_eq!(verdicts(&lab.run(&text, "").json(0)), ["hang"]);
    let child = String::from_utf8(lab.read("child")).unwrap();
    let state = fs::read_to_string(format!("/proc/{child}/stat"));
    assert!(!state.is_ok_and(|state| state.contains("(program) S")));
}

#[test]
fn the_budget_ends_a_run_without_blaming_the_mutant() {
    let results = lab().run(&in_mode("hang").replace("10m", "1s"), "").json(4);
    assert_eq!(verdicts(&results), ["not-run"]);
    says(&results["notes"], "The budget of 1 s ran out");
}

#[test]
fn runs_that_start_together_take_turns() {
    let lab = lab();
    let text = ordinary(WORKLOAD).replace("budget", "together = 7\nbudget");
    says(
        reason(&lab.run(&text, "").json(5)),
        "did not print `flipper: ready`",
    );
    let text = text.replace(r#""{out}""#, r#""{out}", "turns""#);
    says(reason(&lab.run(&text, "").json(0)), "all five pieces hold");
}

#[test]
#[ignore = "slow"]
fn a_program_that_holds_its_own_kernels_is_patched_and_timed_by_the_clock() {
    let text = in_mode("differ")
        .replace("./program", "./whole")
        .replace(
            r#"["lib/libkernels.so"]"#,
            "[\"../whole\"]\nlocate = [\"echo\", \"lib\"]",
        )
        .replace("time = {", "# {");
    let outcome = lab().run(&text, "");
    let results: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(results["workload"]["unit"], "ms");
    assert!(results["workload"]["time"].as_f64().unwrap() > 0.0);
    // By the clock the quiet control can fail by chance, which is the only excuse.
    match results["workload"]["void"].as_str() {
        Some(why) => assert!(why.contains("against itself showed an effect"), "{why}"),
        None => assert_eq!(results["mutants"][0]["channels"][0], "output"),
    }
}

#[test]
fn a_library_in_which_nothing_matches_is_loaded_unpatched() {
    let lab = lab();
    let sample = "ptxas13.0-sm_90.cubin";
    lab.add_sample(sample);
    let source = String::from_utf8(lab.read("kernels.c")).unwrap();
    lab.write("other.c", source.replace("sm_90.cubin", sample));
    compile(&lab, "-shared other.c -Dkernels=other -o lib/libother.so");
    let text = ordinary(WORKLOAD).replace("libraries = [", "libraries = [\"lib/libother.so\", ");
    let results = lab.run(&text, "--out b").json(0);
    says(reason(&results), "all five pieces hold");
    let plan: Value = serde_json::from_slice(&lab.read("b/workload.json")).unwrap();
    let is_same = |at: usize| plan["libraries"][at]["sha256"] == plan["mutants"][0]["sha256"][at];
    assert!(is_same(0) && !is_same(1));
}

#[test]
fn a_dry_run_needs_no_gpu_and_a_run_does() {
    let mut lab = lab();
    lab.script = Lab::without_gpu().script;
    let plan = lab.run(WORKLOAD, "--dry-run --arch sm_90").json(0);
    let word = &plan["mutants"][0]["kernels"][0]["words"][0];
    let bits = |key: &str| u128::from_str_radix(word[key].as_str().unwrap(), 16).unwrap();
    assert_eq!(bits("before") ^ bits("after"), 3 << 72);
    lab.run(WORKLOAD, "").fails(1, &["no GPU"]);
    assert!(!lab.path("flipper-runs").exists());
}

#[test]
fn mistakes_are_refused_with_their_cause() {
    let lab = lab();
    let command = r#"["./program", "steady", "{out}"]"#;
    for (from, to, code, why) in [
        (command, "\"./program steady\"", 2, "no shell reads it"),
        ("./program", "./absent", 1, "cannot start `./absent`"),
        ("budget =", "budgit =", 2, "did you mean `budget`"),
        ("budget =", "# ", 2, "`budget` is missing"),
        ("percent", "cycles", 2, "percent = 1 } for a workload"),
        (
            "\"values.npy",
            "\"../values.npy",
            2,
            "must lie inside {out}",
        ),
        (r"(\d+)", r"\d+", 2, "one group"),
        ("two_way", "one_way", 2, "no kernel matches"),
        ("lib/libkernels.so", "absent.so", 1, "absent.so"),
        ("lib/libkernels.so", "program", 1, "program"),
        ("flip =", "scope = \"site\"\nflip =", 2, "for a workload"),
        (
            "flip = [72, 73]",
            "add = { stall = 0 }",
            2,
            "changes nothing",
        ),
        ("[measure]", "[kernel]\n[measure]", 2, "not both"),
        (
            "budget =",
            "locate = [\"false\"]\nbudget =",
            1,
            "`locate` failed",
        ),
    ] {
        lab.run(&WORKLOAD.replace(from, to), "").fails(code, &[why]);
    }
    for flags in [
        "--backend model",
        "--shard 0/2",
        "--device all",
        "two_way.toml",
        "--arch sm_120",
    ] {
        lab.run(WORKLOAD, flags).fails(2, &["workload"]);
    }
}
