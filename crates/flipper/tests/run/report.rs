//! The report: `report.html`, `figures/` and `samples.csv`.

use serde_json::json;

use crate::bundle::{with_finished_fixture, with_fixture};
use crate::loader::two_mutants;
use crate::*;

fn text(lab: &Lab, name: &str) -> String {
    String::from_utf8(lab.read(&format!("bundle/{name}"))).unwrap()
}

fn figure_names(lab: &Lab) -> Vec<String> {
    let files = fs::read_dir(lab.path("bundle/figures")).unwrap();
    let mut names =
        Vec::from_iter(files.map(|file| file.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

/// The first figure whose file has this in its name.
#[track_caller]
fn figure(lab: &Lab, part: &str) -> String {
    let names = figure_names(lab);
    let name = names.iter().find(|name| name.contains(part));
    text(
        lab,
        &format!(
            "figures/{}",
            name.unwrap_or_else(|| panic!("no `{part}` in {names:?}"))
        ),
    )
}

/// The page's first section.
fn conclusion(lab: &Lab) -> String {
    let page = text(lab, "report.html");
    page[..page.find("</section>").unwrap()].into()
}

#[track_caller]
fn has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in {text}");
    }
}

fn samples(lab: &Lab) -> Vec<csv::StringRecord> {
    let reader = csv::Reader::from_path(lab.path("bundle/samples.csv")).unwrap();
    reader.into_records().map(Result::unwrap).collect()
}

#[test]
fn a_real_bundle_leads_with_its_conclusion_and_shows_its_evidence() {
    let lab = with_fixture("format-1");
    let results = lab.flipper("report bundle --json").json(0);
    has(
        &conclusion(&lab),
        &[
            "All 14 negative controls had no effect.",
            "One positive control had an effect.",
            "not a Blackwell result",
            "±5 cycles",
            "NVIDIA H100",
        ],
    );
    let page = text(&lab, "report.html");
    for piece in results["mutants"][7]["evidence"]
        .as_object()
        .unwrap()
        .values()
    {
        has(&page, &[piece["detail"].as_str().unwrap()]);
    }
    has(
        &page,
        &[
            "bit 15 (guard)",
            "<mark>7</mark>941  BSYNC B0",
            "<mark>f</mark>941  @!PT BSYNC B0",
        ],
    );
    assert!(!page.contains("http:") && !page.contains("<script"));
    has(
        &figure(&lab, "against-the-margin"),
        &["xmlns=", "+42 cycles [+41.5, +42.5]", "NVIDIA H100"],
    );
    has(
        &figure(&lab, "launch-times-of-mutant-21"),
        &["median 2517", "median 2559"],
    );
}

#[test]
fn the_csv_holds_every_launch_in_order() {
    let lab = with_fixture("format-1");
    lab.flipper("report bundle --json").json(0);
    let mut rows = samples(&lab).into_iter();
    for line in text(&lab, "observations.jsonl").lines() {
        let record: Value = serde_json::from_str(line).unwrap();
        for load in record["trial"]["loads"].as_array().into_iter().flatten() {
            let row = rows.next().unwrap();
            let times = row.iter().skip(12).map(|time| time.parse::<f64>().unwrap());
            assert_eq!(Value::from_iter(times), load["times"]);
            assert_eq!([&row[3], &row[10]], [&record["record"], &load["arm"]]);
            assert_eq!(row[4].parse().ok(), record["id"].as_u64());
        }
    }
    assert!(rows.next().is_none());
}

#[test]
fn a_run_writes_the_report_that_the_command_writes() {
    let lab = Lab::new(Script::default());
    let joins_off = mutation(
        "0x280",
        "set = { guard = \"!PT\" }\nassume_terminates = \"it removes a wait\"",
    );
    lab.run(&(two_mutants() + &joins_off), "--out bundle")
        .json(0);
    has(&conclusion(&lab), &["Nothing here is a hardware result"]);
    let files = ["report.html", "samples.csv", "paper/methods.txt"];
    let written = files.map(|name| text(&lab, name));
    lab.flipper("report bundle --json").json(0);
    assert_eq!(files.map(|name| text(&lab, name)), written);
}

#[test]
fn the_model_and_a_void_run_say_so_first() {
    let lab = Lab::without_gpu();
    lab.run(&two_mutants(), "--out bundle").json(0);
    has(
        &conclusion(&lab),
        &["Predicted by the CPU model", "not hardware results"],
    );
    has(&figure(&lab, "lane-masks"), &["not hardware results"]);
    assert!(samples(&lab).is_empty());

    let lab = with_fixture("format-1");
    let unwritten = r#""unwritten":[{"buffer":"out","filled":false}]"#;
    let spoiled = text(&lab, "observations.jsonl").replace(r#""unwritten":[]"#, unwritten);
    lab.write("bundle/observations.jsonl", spoiled);
    lab.flipper("report bundle --json").json(0);
    has(&conclusion(&lab), &["This run is void", "writes nothing"]);
    let page = text(&lab, "report.html");
    assert!(!page.contains("had no effect") && !page.contains(">yes<"));
    has(&figure(&lab, "against-the-margin"), &["VOID RUN"]);
}

#[test]
fn a_sweep_has_a_series_for_each_combination_of_the_other_keys() {
    let lab = Lab::new(Script::default());
    let sweep = "[sweep]\nn = [1, 2, 4]\nin.modulo = [1, 2]\ngrid = [1]";
    lab.run(&format!("{TWO_WAY}{sweep}"), "--out bundle")
        .json(0);
    for plot in ["time", "lane-efficiency"] {
        let plot = figure(&lab, &format!("{plot}-against-n"));
        has(&plot, &["against n", ">in.modulo = 1<", ">in.modulo = 2<"]);
        assert_eq!(plot.matches("h.1").count(), 6);
    }
    has(
        &figure(&lab, "slowdown-against-n"),
        &["in.modulo = 2 over in.modulo = 1"],
    );
}

#[test]
fn names_stay_text() {
    let lab = Lab::new(Script::default());
    let name = r#""=<b id=\"x\">&\u0001""#;
    let file = format!(
        "name = {name}\n{}",
        two_mutants().replace("\"at 0x280\"", name)
    );
    lab.run(&file, "--out bundle").json(0);
    for file in [
        text(&lab, "report.html"),
        figure(&lab, "against-the-margin"),
        figure(&lab, "times-of-mutant-0"),
    ] {
        assert!(!file.contains("<b id"));
        has(&file, &["=&lt;b id=&quot;x&quot;&gt;&amp;"]);
    }
    assert!(!figure(&lab, "against-the-margin").contains('\u{1}'));
    let row = samples(&lab)
        .into_iter()
        .find(|row| &row[4] == "0")
        .unwrap();
    assert_eq!([&row[1], &row[5]], ["'=<b id=\"x\">&\\u{1}"; 2]);
}

#[test]
fn a_scorecard_is_shown_and_a_damaged_one_is_named() {
    let lab = with_fixture("format-1");
    let claim = json!({"claim": "T(k) < 2k", "study": "31.9", "ours": "30.1", "status": "differs", "note": ""});
    lab.write(
        "bundle/scorecard.json",
        json!({"claims": [claim]}).to_string(),
    );
    lab.flipper("report bundle --json").json(0);
    let page = text(&lab, "report.html");
    has(
        &page[..page.find("<svg").unwrap()],
        &["T(k) &lt; 2k", "30.1", "differs"],
    );
    lab.write("bundle/scorecard.json", "{");
    lab.flipper("report bundle").fails(1, &["scorecard.json"]);
    assert_eq!(text(&lab, "report.html"), page);
}

#[test]
fn only_the_reports_own_files_are_replaced() {
    let lab = with_fixture("format-1");
    lab.flipper("report bundle --json").json(0);
    let plot = figure(&lab, "launch-times-of-mutant-21");
    lab.write("bundle/figures/figure-1.svg", &plot);
    lab.write("bundle/observations.jsonl", "");
    fs::remove_dir_all(lab.path("bundle/baseline")).unwrap();
    lab.flipper("report bundle --json").json(0);
    assert_eq!(figure_names(&lab), ["figure-1.svg"]);
    assert_eq!(text(&lab, "figures/figure-1.svg"), plot);
}

#[test]
fn among_thousands_of_mutants_the_one_that_needs_attention_is_shown() {
    let lab = with_fixture("format-1");
    let mut plan: Value = serde_json::from_str(&text(&lab, "plan.json")).unwrap();
    let mutants = plan["mutants"].as_array_mut().unwrap();
    for id in mutants.len()..3000 {
        mutants.push(mutants[7].clone());
        mutants[id]["id"] = id.into();
    }
    lab.write("bundle/plan.json", plan.to_string());
    let moved = text(&lab, "observations.jsonl").replace("\"id\":21,", "\"id\":2999,");
    lab.write("bundle/observations.jsonl", moved);
    assert_eq!(lab.flipper("report bundle").code, 0);
    let page = text(&lab, "report.html");
    has(&conclusion(&lab), &["href=\"#mutant-2999\""]);
    let first = page.split(" id=\"mutant-").nth(1).unwrap();
    has(first, &["2999\" open", "expected no-effect"]);
    assert_eq!(page.matches("id=\"mutant-").count(), 200);
    assert!(page.len() < 2_000_000, "{}", page.len());
}

#[test]
fn a_figure_is_named_for_what_it_shows_and_a_mask_is_no_axis() {
    let lab = Lab::new(Script::default());
    let sweep = "[sweep]\nn = [0x1, 0x2, 0x4]\nin.modulo = [1, 2, 4]\n[labels]\n";
    let file = format!("name = 'Two ways'\n{TWO_WAY}{sweep}");
    lab.run(&format!("{file}in.modulo = 'paths, k'"), "--out bundle")
        .json(0);
    let mut names = figure_names(&lab);
    names.retain(|name| name.contains("against"));
    assert_eq!(
        names,
        [
            "two-ways-lane-efficiency-against-paths-k.svg",
            "two-ways-time-against-paths-k.svg"
        ]
    );
    let figure = text(&lab, "figures/two-ways-time-against-paths-k.svg");
    has(
        &figure,
        &[">Two ways: time against paths, k<", ">paths, k<"],
    );
    lab.run(&format!("{file}block = 'threads'"), "")
        .fails(2, &["exp.toml", "`block` is not in [sweep]"]);
}

#[test]
fn an_effect_is_drawn_and_explained_by_the_measure_that_decided_it() {
    let lab = with_finished_fixture("workload-2");
    lab.flipper("report bundle --json").json(0);
    has(
        &text(&lab, "report.html"),
        &["the test on the total of the steps: the sign test on which arm is slower"],
    );
    has(
        &figure(&lab, "against-the-margin"),
        &[
            "#0 slow the prefill step",
            "in the total of the steps",
            "+1.4 ms [+1.4, +1.4]",
        ],
    );
}

#[test]
fn an_audits_page_keeps_its_drift_when_the_baseline_is_gone() {
    let mut lab = Lab::new(Script::default());
    lab.write("exp.toml", crate::audit::experiment());
    lab.flipper("audit exp.toml --programs 0 --out base --json")
        .json(0);
    let slower = Action::RunAs(crate::audit::slower(crate::audit::FLIPPED));
    lab.script.as_mut().unwrap().rules = vec![(crate::audit::FLIPPED, slower)];
    lab.flipper("audit exp.toml --programs 0 --baseline base --out bundle --json")
        .json(3);
    lab.flipper("compare base bundle --out base")
        .fails(2, &["not empty"]);
    let page = text(&lab, "report.html");
    has(
        &conclusion(&lab),
        &["Drift in effect", "The baseline: ", "href=\"#check-0-0\""],
    );
    assert!(!page.contains("Every expectation held"));
    fs::remove_dir_all(lab.path("base")).unwrap();
    has(
        &lab.flipper("report bundle").stdout,
        &["Outcome: Drift in effect"],
    );
    assert_eq!(text(&lab, "report.html"), page);
    lab.write(
        "bundle/comparison.json",
        text(&lab, "comparison.json").replace("drift", "same"),
    );
    lab.flipper("report bundle").fails(1, &["comparison.json"]);
}
