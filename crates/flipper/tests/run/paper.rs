//! `paper/`: tables and a methods paragraph.

use std::collections::HashMap;

use crate::audit::experiment;
use crate::*;

const NAME: &str = r#"=1+1, "\input{x}" 5% & _ ^^ $ # ~ <é☃>"#;

fn rows(lab: &Lab, name: &str) -> Vec<HashMap<String, String>> {
    let mut reader = csv::Reader::from_path(lab.path(name)).unwrap();
    reader.deserialize().map(Result::unwrap).collect()
}

/// A lab with a model run `b`, whose experiment and mutation have an awkward name.
fn awkward() -> Lab {
    let lab = Lab::without_gpu();
    let text = experiment().replace("\"at 0x280\"", &format!("'[{NAME}'"));
    lab.run(&format!("name = '{NAME}'\n{text}"), "--arch sm_90 --out b")
        .json(0);
    lab
}

#[test]
fn the_tables_and_the_paragraph_have_a_recorded_runs_figures() {
    let lab = Lab::without_gpu();
    lab.add_recorded("format-1", "b");
    let results = lab.flipper("report b --json").json(0);
    let (rows, mutants) = (rows(&lab, "b/paper/verdicts.csv"), &results["mutants"]);
    assert_eq!(
        Vec::from_iter(rows.iter().map(|it| &it["verdict"])),
        verdicts(&results)
    );
    for (row, mutant) in rows.iter().zip(mutants.as_array().unwrap()) {
        let timing = &mutant["timing"];
        assert_eq!(row["shift"].parse().ok(), timing["estimate"].as_f64());
        assert_eq!(
            row["shift_low"].parse().ok(),
            timing["interval"][0].as_f64()
        );
        assert_eq!(row["p_tail"].parse().ok(), timing["p_tail"].as_f64());
    }
    let methods = lab.string("b/paper/methods.txt");
    let margin = results["experiments"][0]["margin"].as_f64().unwrap();
    for part in [
        "flipper 0.1.0 on NVIDIA H100 80GB HBM3 (sm_90), driver 580.178.04",
        "after 24, 48 and 96 blocks",
        "at most 5%",
        &format!("margin of {} cycles", (margin * 10.0).ceil() / 10.0),
        "Run it again before you cite",
        "not a Blackwell result",
    ] {
        assert!(methods.contains(part), "no `{part}` in {methods}");
    }
}

#[test]
fn a_users_text_stays_text_and_the_model_claims_no_bound() {
    let lab = awkward();
    assert_eq!(
        rows(&lab, "b/paper/verdicts.csv")[0]["experiment"],
        format!("'{NAME}")
    );
    let table = lab.string("b/paper/verdicts.tex");
    assert!(table.contains(r"\textbackslash{}input\{x\}") && !table.contains(r"\input"));
    let methods = lab.string("b/paper/methods.txt");
    assert!(
        methods.contains("not hardware") && !methods.contains("margin"),
        "{methods}"
    );
}

#[test]
fn a_replication_has_a_table_of_its_claims() {
    let lab = Lab::without_gpu();
    let scorecard = lab
        .flipper("replicate --only branch-back --out b --json")
        .json(0);
    let rows = rows(&lab, "b/paper/claims.csv");
    let all = ["claims", "meanings"].map(|it| scorecard[it].as_array().unwrap());
    assert_eq!(rows.len(), all[0].len() + all[1].len());
    for (row, claim) in rows.iter().zip(all.into_iter().flatten()) {
        assert_eq!(row["id"], claim["id"].as_str().unwrap());
        assert_eq!(
            row["status"].replace(' ', "-"),
            claim["status"].as_str().unwrap()
        );
    }
}

#[test]
#[ignore = "needs pdflatex"]
fn pdflatex_sets_every_file() {
    let lab = awkward();
    lab.flipper("replicate --only branch-back --out r --json")
        .json(0);
    lab.flipper("pool b r --out p --json").json(0);
    let files = [
        "b/paper/verdicts",
        "b/paper/methods",
        "r/paper/claims",
        "p/paper/claims",
    ];
    let inputs = files.map(|it| format!("\\input{{{it}}}\n")).concat();
    let start = r"\documentclass{article}\usepackage{longtable}\begin{document}";
    lab.write("all.tex", format!("{start}\n{inputs}\\end{{document}}"));
    let mut pdflatex = Command::new("pdflatex");
    pdflatex.args(["-halt-on-error", "-no-shell-escape", "all.tex"]);
    let outcome = Outcome::of(pdflatex.current_dir(lab.path("")));
    assert_eq!(outcome.code, 0, "{}", outcome.stdout);
}
