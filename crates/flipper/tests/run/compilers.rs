//! Audits and searches of the second series, on real drivers' compilers and on broken ones.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::*;

/// The folder of one release's libraries.
fn driver(release: u32) -> String {
    let all =
        std::env::var("FLIPPER_DRIVERS").expect("scripts/install-tools.sh sets FLIPPER_DRIVERS");
    format!("{all}/{release}/cuda-compat")
}

fn status<'a>(audit: &'a Value, kind: &str) -> &'a Value {
    let rows = audit["miscompiles"].as_array().unwrap();
    let row = rows.iter().find(|row| row["kind"] == kind);
    &row.unwrap_or_else(|| panic!("no {kind} in {rows:?}"))["status"]
}

/// These are the first programs of any longer search.
#[test]
#[ignore = "needs real drivers' compilers"]
fn release_590_has_both_reported_bugs_and_595_fixed_one() {
    let lab = Lab::without_gpu();
    let audit = |release, flags: &str| {
        lab.flipper(&format!(
            "audit --json --compiler {} {flags}",
            driver(release)
        ))
    };
    let old = audit(590, "--arch sm_100a --programs 100 --out 590").json(3);
    assert_eq!(old["expressions"]["compiler"]["name"], "driver 590.48.01");
    assert_eq!(
        [status(&old, "neg16"), status(&old, "add16x2-const")],
        ["new"; 2]
    );
    for row in old["miscompiles"].as_array().unwrap() {
        assert_eq!([&row["shown_by"], &row["target"]], ["model", "sm_100a"]);
        assert_ne!(row["expected"], row["found"]);
    }
    let new = audit(595, "--baseline 590 --programs 20 --out 595").json(0);
    assert_eq!(
        [status(&new, "neg16"), status(&new, "add16x2-const")],
        ["known", "fixed"]
    );
    for row in new["miscompiles"].as_array().unwrap() {
        let ptx = lab.read(&format!("595/{}", row["ptx"].as_str().unwrap()));
        assert!(ptx.split(|&byte| byte == b'\n').count() < 80);
    }
    // The one program cannot show it, so it is the baseline's that does.
    let back = audit(590, "--baseline 595 --programs 1").json(3);
    assert_eq!(
        [status(&back, "neg16"), status(&back, "add16x2-const")],
        ["known", "new"]
    );
    let shorter = lab.flipper("compare 590 595 --json").json(0);
    let comparison = &shorter["comparisons"][0];
    says(&comparison["summary"], "in the part that could be compared");
    says(&comparison["checks"], "595 ran 20 of the baseline's 100");
    let reopened = lab.flipper("report 590 --json").json(0);
    assert_eq!(reopened["exit"], 3);
    assert_eq!(reopened["miscompiles"], old["miscompiles"]);
}

#[test]
#[ignore = "needs real drivers' compilers"]
fn by_default_an_audit_runs_as_many_programs_as_its_baseline() {
    let lab = Lab::without_gpu();
    let file = repository("crates/flipper/tests/fixtures/miscompiles/packed-add.toml");
    let audit = format!("audit {} --compiler {} --json", file.display(), driver(595));
    lab.flipper(&format!("{audit} --arch sm_90 --programs 2 --out old"))
        .json(0);
    let again = lab.flipper(&format!("{audit} --baseline old")).json(0);
    assert_eq!(again["expressions"]["targets"][0]["programs"], 2);
}

#[test]
#[ignore = "needs real drivers' compilers"]
fn audits_that_share_nothing_are_no_pass() {
    let lab = Lab::without_gpu();
    for target in ["sm_90", "sm_120"] {
        let flags = format!("--arch {target} --programs 1 --out {target} --json");
        lab.flipper(&format!("audit --compiler {} {flags}", driver(595)))
            .json(0);
    }
    let comparison = lab.flipper("compare sm_90 sm_120 --json").json(4);
    says(
        &comparison["comparisons"],
        "share no experiment and no target",
    );
}

/// With no `tolerance`, floats that differ may only have been rounded differently.
#[test]
#[ignore = "needs real drivers' compilers"]
fn own_ptx_that_cannot_be_judged_is_no_pass() {
    let lab = Lab::without_gpu();
    let case = repository("crates/flipper/tests/fixtures/miscompiles/neg16.toml");
    lab.write("neg16.ptx", fs::read(case.with_extension("ptx")).unwrap());
    let text = fs::read_to_string(case).unwrap();
    let audit = |text: String| {
        lab.write("own.toml", text);
        let compiler = driver(595);
        lab.flipper(&format!(
            "audit own.toml --arch sm_90 --compiler {compiler} --json"
        ))
    };
    let as_floats = audit(text.replacen(r#"type = "i32""#, r#"type = "f32""#, 1)).json(4);
    says(&as_floats["launched"]["not_run"], "only a `tolerance`");
    let unobserved = audit(text.replace(r#", observe = "output""#, "")).json(4);
    says(&unobserved["launched"]["not_run"], "it has no output");
    let guessed = audit(text + "# GUESS: the inputs\n").json(3);
    let report = format!("report {}", guessed["bundle"].as_str().unwrap());
    let summary = lab.flipper(&report).words();
    assert!(summary.contains("Main limit: The experiment has 1 line still marked GUESS"));
}

/// ptxas 13.0 lets the unwritten half of a register into a maximum, which is right if it holds zero.
#[test]
#[ignore = "needs ptxas"]
fn code_that_uses_an_unwritten_register_is_wrong_in_the_model() {
    let one = "--seed 1 --programs 1855 --shard 1854/1855";
    let command = format!("search --json --series expressions --compiler ptxas --arch sm_90 {one}");
    let search = Lab::without_gpu().flipper(&command).json(3);
    assert_eq!(search["expressions"]["targets"][0]["wrong"], 1);
}

#[test]
#[ignore = "needs real drivers' compilers"]
fn a_resumed_search_is_the_whole_one_and_shards_share_it_out() {
    let lab = Lab::without_gpu();
    let search = |flags: &str| {
        let compiler = driver(595);
        lab.flipper(&format!(
            "search --json --compiler {compiler} --arch sm_120 {flags}"
        ))
    };
    let searched = |outcome: Outcome| {
        let mut own = outcome.json(3)["expressions"]["targets"][0].take();
        own["seconds"].take();
        own
    };
    let whole = searched(search("--programs 36 --out whole"));
    assert_eq!(
        searched(search("--programs 12 --out parts --resume"))["programs"],
        12
    );
    assert_eq!(
        searched(search("--programs 36 --out parts --resume")),
        whole
    );
    search("--programs 36 --out parts --resume --seed 1").fails(2, &["seed"]);
    let shard = searched(search("--programs 10 --shard 1/4"));
    assert_eq!([&shard["programs"], &shard["kinds"][0]["first"]], [3, 9]);
}

#[test]
#[ignore = "needs real drivers' compilers"]
fn own_ptx_is_held_to_the_unoptimised_build() {
    let lab = Lab::without_gpu();
    let cases = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/miscompiles");
    let audit = |release, case: &str| {
        let compiler = driver(release);
        lab.flipper(&format!(
            "audit {cases}/{case}.toml --json --arch sm_90 --compiler {compiler}"
        ))
    };
    says(
        &audit(590, "packed-add").json(3)["launched"]["wrong"],
        "dst[0] is 0, not 7",
    );
    assert_eq!(
        audit(595, "packed-add").json(0)["launched"]["own_agreed"],
        1
    );
    says(
        &audit(595, "neg16").json(3)["launched"]["wrong"],
        "is 32768, not -32768",
    );
}

/// The stand-in runs code in the model, so this shows only that the GPU's path is whole.
#[test]
#[ignore = "needs real drivers' compilers"]
fn beside_a_gpu_the_programs_are_launched_on_it() {
    let lab = Lab::new(Script::default());
    let flags = "--series expressions --programs 12 --json";
    let search = lab
        .flipper(&format!("search {flags} --compiler {}", driver(595)))
        .json(3);
    assert_eq!(search["miscompiles"][0]["shown_by"], "gpu");
    let searched = &search["expressions"]["targets"][0];
    assert_eq!(searched["gpu"]["expressions"], searched["expressions"]);
    assert_eq!(searched["gpu"]["differed"], 0);
}

#[test]
fn a_compiler_that_crashes_or_writes_rubbish_passes_nothing() {
    let lab = Lab::without_gpu();
    for (cause, action) in [("crashed", "kill -SEGV $$"), ("refused", ":")] {
        let script = format!(
            "#!/bin/sh\necho 'ptxas, V1.2'\necho rubbish >program.cubin\n\
             if [ -f program.ptx ]; then while read -r line; do\n\
             case $line in *expressions*) {action} ;; esac; done <program.ptx; fi\n"
        );
        lab.write(cause, script);
        fs::set_permissions(lab.path(cause), fs::Permissions::from_mode(0o755)).unwrap();
        let audit = lab.flipper(&format!(
            "audit --compiler {cause} --arch sm_120 --programs 3 --json"
        ));
        let searched = &audit.json(4)["expressions"]["targets"][0];
        assert_eq!(searched["right"], 0);
        let report = format!(
            "report {} --json",
            audit.json(4)["bundle"].as_str().unwrap()
        );
        assert_eq!(lab.flipper(&report).json(0)["exit"], 4);
        let group = &searched["unchecked"][0];
        assert_eq!(
            [&group["cause"], &group["programs"]],
            [&json!(cause), &json!(3)]
        );
    }
    lab.write("libother.so", "text");
    lab.flipper("audit --compiler libother.so")
        .fails(1, &["libother.so"]);
    lab.flipper("audit --compiler missing")
        .fails(2, &["missing"]);
    lab.flipper("audit --compiler .")
        .fails(2, &["libnvidia-ptxjitcompiler"]);
    lab.flipper("audit --compiler crashed --arch sm_80")
        .fails(2, &["sm_80"]);
}

#[test]
#[ignore = "needs real drivers' compilers"]
fn an_audit_of_own_ptx_keeps_its_baselines_files_and_targets() {
    let lab = Lab::without_gpu();
    let file = repository("crates/flipper/tests/fixtures/miscompiles/neg16.toml");
    let (file, old, new) = (file.display(), driver(590), driver(595));
    lab.flipper(&format!(
        "audit {file} --compiler {old} --arch sm_120 --out old --json"
    ))
    .json(3);
    let again = format!("--compiler {new} --baseline old --json");
    let refused = lab.flipper(&format!("audit {again} --programs 2")).json(2);
    assert!(
        refused
            .to_string()
            .contains("name the same experiment files")
    );
    let same = lab.flipper(&format!("audit {file} {again}")).json(3);
    assert_eq!(same["compiled"].as_array().unwrap().len(), 1);
}
