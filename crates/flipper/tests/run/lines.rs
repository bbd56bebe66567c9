//! Source lines in plans, traces, verdicts and pages.

use super::own::{compiling, lab, text};
use super::*;

const CHAIN: &str = "leaf.h:2, inlined at inlined.cu:4, at inlined.cu:9";

fn lab_with(code: &str) -> Lab {
    let lab = lab();
    for name in ["inlined.cu", "leaf.h", "inlined.cubin"] {
        let fixtures = repository("crates/flipper/tests/fixtures/lines");
        fs::copy(fixtures.join(name), lab.path(name)).unwrap();
    }
    lab.write("exp.toml", format!(
        "[kernel]\n{code}\nname = \"twice\"\ngrid = 1\nblock = 32\n\
         args = {{ name = \"p\", type = \"i32\", len = 32, fill = [7], observe = \"output\" }}\n\
         [[mutation]]\nname = \"m\"\nselect = {{ opcode = \"BSSY\", line = 9 }}\nadd = {{ stall = 1 }}\n"
    ));
    lab
}

#[test]
fn lines_go_from_the_plan_to_the_page() {
    let lab = lab_with("cubin = \"inlined.cubin\"");
    for words in [
        "run exp.toml --backend model --dry-run",
        "trace exp.toml --limit 9",
    ] {
        let said = lab.flipper(words).stdout;
        assert!(said.contains(CHAIN), "{said}");
    }
    let run = lab.flipper("run exp.toml --backend model --out run --verbose");
    assert!(run.stdout.contains("leaf.h:2"), "{}", run.stdout);
    assert!(text(&lab, "run/report.html").contains(CHAIN));
    lab.flipper("publish run --out copy --json").json(0);
    let results: Value = serde_json::from_slice(&lab.read("copy/verdicts.json")).unwrap();
    assert_eq!(
        results["mutants"][0]["sites"][1]["source"][0],
        serde_json::json!({"file": "leaf.h", "line": 2})
    );

    let by_line = text(&lab, "ranks.toml")
        + "[[mutation]]\nname = \"m\"\nselect = { line = 9 }\nadd = { stall = 1 }";
    lab.run(&by_line, "--dry-run")
        .fails(2, &["no source lines", "-lineinfo"]);
}

#[test]
#[ignore = "needs nvcc and NVRTC"]
fn source_has_lines_unasked_and_its_cubin_does_not_change() {
    for compiler in ["nvcc", "nvrtc"] {
        let lab = lab_with(&format!(
            "source = \"inlined.cu\"\ncompiler = \"{compiler}\""
        ));
        let words = "run exp.toml --backend model --arch sm_120 --json --out run";
        let results = compiling(&lab, words, &[]).json(0);
        assert_eq!(results["mutants"][0]["sites"][0]["source"][2]["line"], 9);
        lab.flipper("extract run 0 -o mutant.cubin --json").json(0);
        assert!(!String::from_utf8_lossy(&lab.read("mutant.cubin")).contains(".debug_line"));
    }
}
