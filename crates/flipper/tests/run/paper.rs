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
        &format!("margin of ±{} cycles", (margin * 10.0).ceil() / 10.0),
        "Run it again before you cite",
        "not a Blackwell result",
    ] {
        assert!(methods.contains(part), "no `{part}` in {methods}");
    }
}

/// The sentences under "Main limit" and "Other limits" on a page.
fn limits_of_page(page: &str) -> Vec<String> {
    let first_screen =
        &page[page.find("Main limit: </b>").unwrap()..page.find("</section>").unwrap()];
    let text = first_screen
        .replace("<code>", "")
        .replace("</code>", "")
        .replace("Main limit: </b>", "<li>");
    let (main, rest) = text.split_once("</p>").unwrap();
    let others = &rest[rest.find("Other limits").unwrap()..];
    let items = main
        .split("<li>")
        .skip(1)
        .chain(others.split("<li>").skip(1));
    items
        .map(|item| item.split('<').next().unwrap().to_owned())
        .collect()
}

#[test]
fn the_paragraph_has_every_limit_of_the_page_and_claims_no_more_of_a_workload() {
    let lab = Lab::without_gpu();
    for fixture in ["format-2", "workload-1"] {
        lab.add_recorded(fixture, fixture);
        lab.flipper(&format!("report {fixture} --json")).json(0);
        let methods = lab.string(&format!("{fixture}/paper/methods.txt"));
        let limits = limits_of_page(&lab.string(&format!("{fixture}/report.html")));
        assert!(
            limits.len() >= 2 && limits.iter().all(|limit| methods.contains(limit)),
            "{limits:?}\n{methods}"
        );
        assert_eq!(
            methods.contains("the changed code ran"),
            fixture == "format-2"
        );
        assert!(!methods.contains("  "), "{methods}");
    }
}

#[test]
fn an_unfinished_run_writes_no_paragraph_and_its_tables_say_so() {
    let lab = Lab::new(Script::default());
    lab.run(&crate::loader::two_mutants(), "--out b").json(0);
    lab.kill_before("b", r#"{"record":"mutant","id":1"#);
    assert_eq!(lab.flipper("report b --json").json(0)["finished"], false);
    for file in ["methods.txt", "methods.tex"] {
        let text = lab.string(&format!("b/paper/{file}"));
        assert!(
            text.starts_with("UNFINISHED") && !text.contains("We ran"),
            "{text}"
        );
    }
    for file in ["verdicts.tex", "summary.tex"] {
        assert!(
            lab.string(&format!("b/paper/{file}"))
                .contains("not finished")
        );
    }
    assert_eq!(rows(&lab, "b/paper/verdicts.csv")[1]["verdict"], "not-run");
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
    // The first table has the study's claims, and no others.
    let tables = lab.string("b/paper/claims.tex");
    let first = tables
        .split("\\endfoot")
        .nth(1)
        .unwrap()
        .split("\\end{longtable}")
        .next()
        .unwrap();
    let of_study = rows.iter().filter(|row| row["author"] == "study").count();
    assert_eq!(
        (first.matches("\\tabularnewline").count(), of_study),
        (10, 10)
    );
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
        "r/paper/summary",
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
