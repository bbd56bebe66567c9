//! `audit`, launching what the driver compiled. The stand-in's compiler is ptxas, with a flaw planted.

use serde_json::json;

use crate::audit::{checks, experiment};
use crate::search::{MISCOMPILE, compiling, miscompiling};
use crate::*;

const OWN_PTX: &str = ".version 6.4
.target sm_75
.address_size 64
.visible .entry triple(.param .u64 out) {
  .reg .b32 %v;
  .reg .b64 %a;
  mov.u32 %v, %tid.x;
  ld.param.u64 %a, [out];
  mad.wide.u32 %a, %v, 4, %a;
  mul.lo.u32 %v, %v, 333;
  st.global.u32 [%a], %v;
}
";
const OWN: &str = r#"
[kernel]
source = "own.ptx"
name = "triple"
grid = 1
block = 32
args = [{ name = "out", type = "u32", len = 32, observe = "output" }]
"#;

fn audit(lab: &mut Lab, script: Script, flags: &str) -> Outcome {
    lab.script = Some(script);
    lab.flipper(&format!("audit exp.toml --json {flags}"))
}

fn lab(text: &str) -> Lab {
    let lab = Lab::new(compiling());
    lab.write("exp.toml", text);
    lab
}

#[test]
#[ignore = "needs ptxas"]
fn a_miscompile_exits_3_with_no_baseline_and_is_shrunk_for_a_bug_report() {
    let mut lab = lab(&experiment());
    let found = audit(&mut lab, miscompiling(MISCOMPILE), "--programs 2 --out bad").json(3);
    let wrong = &found["launched"]["wrong"][0];
    let name = wrong["subject"].as_str().unwrap();
    assert!(name.starts_with("program_0_"));
    let text = |name: &str| String::from_utf8(lab.read(&format!("bad/{name}"))).unwrap();
    for file in ["summary.md", "junit.xml"] {
        assert!(text(file).contains(&format!("wrong result for {name}")));
    }
    let ptx = text(wrong["ptx"].as_str().unwrap());
    // Nothing but the flawed operation is left between the two readings of the clock.
    let body = ptx.split("%clock64;\n").nth(1).unwrap();
    let operations = body.lines().flat_map(|it| it.split_whitespace().next());
    assert_eq!(
        Vec::from_iter(operations),
        [MISCOMPILE.0, "add.u32", "mov.u64"]
    );
    assert!(ptx.contains("flipper stand-in") && ptx.contains("`out` must then be"));
    // A baseline that was as wrong is no excuse.
    let compared = lab.flipper("compare bad bad --json").json(3);
    assert_eq!(compared["comparisons"][0]["drift"], json!(["result"]));
    says(&compared["comparisons"][0]["summary"], name);
}

#[test]
#[ignore = "needs ptxas"]
fn right_results_with_other_masks_or_costs_are_drift() {
    let mut lab = lab(&experiment());
    let base = audit(&mut lab, compiling(), "--programs 6 --out base").json(0);
    assert_eq!(base["launched"]["agreed"], 6);
    let flags = "--programs 6 --baseline base";
    let again = audit(&mut lab, compiling(), flags).json(0);
    says(&again["comparison"]["summary"], "No drift. ");
    let fewer = audit(&mut lab, compiling(), "--programs 2 --baseline base").json(0);
    let left_out = checks(&fewer["comparison"], "unmatched");
    says(&left_out, "ran 2 of the baseline's 6");
    let reading = "mov.u64 %start, %clock64;";
    let slower = format!("{reading}{}", "membar.cta;".repeat(100));
    for (flaw, kind) in [
        (("activemask.b32 %m;", "mov.b32 %m, 1;"), "mask"),
        ((reading, &slower), "cost"),
    ] {
        let audit = audit(&mut lab, miscompiling(flaw), flags).json(3);
        assert_eq!(audit["launched"]["wrong"], json!([]));
        let drift = checks(&audit["comparison"], "drift");
        let is_it =
            |it: &Value| it["kind"] == kind && it["subject"].to_string().contains("program_0_");
        assert!(drift.as_array().unwrap().iter().any(is_it), "{drift}");
    }
    // Like an older release's baseline, this one has no programs.
    audit(&mut lab, compiling(), "--programs 0 --out none").json(0);
    let compared = lab.flipper("compare none base --json").json(0);
    let unmatched = checks(&compared["comparisons"][0], "unmatched");
    assert_eq!(unmatched.as_array().unwrap().len(), 1);

    fs::remove_dir_all(lab.path("base/programs")).unwrap();
    lab.flipper("compare none base")
        .fails(1, &["base/programs"]);
}

#[test]
#[ignore = "needs ptxas"]
fn a_users_own_ptx_goes_through_the_drivers_compiler() {
    let mut lab = lab(OWN);
    lab.write("own.ptx", OWN_PTX.replace('\n', "\r\n"));
    audit(&mut lab, compiling(), "--programs 0 --out base").json(0);
    let flags = "--programs 0 --baseline base";
    let again = audit(&mut lab, compiling(), flags).json(0);
    says(
        &checks(&again["comparison"], "same"),
        "exp, compiled by the driver",
    );

    let flaw = || miscompiling(("%v, 333", "%v, 334"));
    let alone = audit(&mut lab, flaw(), "--programs 0").json(3);
    says(&alone["launched"]["wrong"], "out[1] is 334, not 333");
    let compared = audit(&mut lab, flaw(), flags).json(3);
    assert_eq!(compared["comparison"]["drift"], json!(["output", "result"]));
}

#[test]
fn an_audit_says_when_it_launched_no_program() {
    let mut lab = lab(&experiment());
    let audit = audit(&mut lab, Script::default(), "--out b").json(0);
    says(&audit["launched"]["left_out"], "does not compile PTX");
    let summary = String::from_utf8(lab.read("b/summary.md")).unwrap();
    for part in [
        "No generated program was launched",
        "Compiler SHA-256",
        "GSP firmware",
        "Kernel module",
        "| ECC | on |",
        "Power limit",
    ] {
        assert!(summary.contains(part), "no `{part}` in {summary}");
    }
}
