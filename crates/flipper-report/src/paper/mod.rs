//! `paper/`: a bundle's verdicts and claims as CSV and LaTeX, and its method in a paragraph.

mod methods;
pub(super) mod table;

use std::path::{Path, PathBuf};

use flipper_base::error::Result;
use flipper_base::file;
use flipper_base::folder::Folder;
use flipper_base::text::{amount, as_text, count, offsets, printable, signed};
use flipper_core::Verdict;
use flipper_core::judge::{MutantResult, Results};
use flipper_core::plan::Plan;
use flipper_core::spec::case_label;
use table::{Csv, Latex, latex};

use super::scorecard::Scorecard;
use super::text::{clip, place};

pub const FOLDER: &str = "paper";
/// The most mutants that the LaTeX table has, and the most characters of a name there.
const LATEX_ROWS: usize = 300;
const NAME_LENGTH: usize = 200;

const VERDICT_COLUMNS: [&str; 22] = [
    "mutant",
    "experiment",
    "case",
    "target",
    "on",
    "mutation",
    "sites",
    "verdict",
    "expected",
    "channels",
    "shift",
    "shift_low",
    "shift_high",
    "margin",
    "unit",
    "blocks",
    "p_shift",
    "p_tail",
    "p_threshold",
    "slow_one_in",
    "wrong_one_in",
    "reason",
];

/// What some mutants share: a case of an experiment, or the workload.
struct Subject<'a> {
    name: &'a str,
    case: String,
    target: &'a str,
    margin: Option<f64>,
    unit: &'a str,
}

/// Writes a bundle's `paper/`, in place of any earlier one's files.
pub fn write(
    bundle: &Path,
    plan: &Plan,
    results: &Results,
    scorecard: Option<&Scorecard>,
) -> Result<()> {
    let (folder, subjects) = (make_folder(bundle)?, subjects(results));
    verdicts_csv(&folder.join("verdicts.csv"), results, &subjects)?;
    verdicts_latex(&folder.join("verdicts.tex"), results, &subjects)?;
    if let Some(scorecard) = scorecard {
        claims(&folder, scorecard)?;
    }
    let paragraphs = methods::paragraphs(plan, results, &subjects);
    let whole = |set: fn(&str) -> String| {
        Vec::from_iter(paragraphs.iter().map(|it| set(&plain(it)))).join("\n\n") + "\n"
    };
    file::replace(&folder.join("methods.txt"), whole(printable))?;
    file::replace(&folder.join("methods.tex"), whole(latex))
}

pub(super) fn make_folder(bundle: &Path) -> Result<PathBuf> {
    let folder = Folder::at(bundle).make(FOLDER)?.path().to_owned();
    Ok(folder)
}

/// A sentence of flipper's, without the backquotes that mark code.
pub(super) fn plain(text: &str) -> String {
    text.replace('`', "")
}

fn subjects(results: &Results) -> Vec<Subject<'_>> {
    let kernels = results.experiments.iter().map(|it| Subject {
        name: &it.name,
        case: case_label(&it.case),
        target: &it.target,
        margin: it.margin,
        unit: it.unit.unwrap_or_default(),
    });
    let workload = results.workload.iter().map(|it| Subject {
        name: &it.name,
        case: String::new(),
        target: &it.target,
        margin: it.margin,
        unit: &it.unit,
    });
    kernels.chain(workload).collect()
}

fn sites(mutant: &MutantResult) -> Vec<u32> {
    mutant.sites.iter().map(|it| it.site.offset).collect()
}

fn channels(mutant: &MutantResult) -> String {
    Vec::from_iter(mutant.channels.iter().map(ToString::to_string)).join(", ")
}

fn verdicts_csv(path: &Path, results: &Results, subjects: &[Subject<'_>]) -> Result<()> {
    let on = place(results);
    let cells = |it: &Subject<'_>| [it.name, &it.case, it.target, &on].map(|it| as_text(it.into()));
    let shared = Vec::from_iter(subjects.iter().map(cells));
    Csv::write(path, &VERDICT_COLUMNS, &results.mutants, |row, mutant| {
        let (subject, timing) = (&subjects[mutant.experiment], mutant.timing.as_ref());
        let limits = mutant.bound.as_ref().and_then(|it| it.limits.as_ref());
        let sites = Vec::from_iter(sites(mutant).iter().map(|it| format!("{it:#x}")));
        row.figure(Some(mutant.id))
            .safe(&shared[mutant.experiment])
            .text(&mutant.mutation)
            .safe(&[
                sites.join(" ").as_str(),
                mutant.verdict.name(),
                mutant.expect.map_or("", Verdict::name),
                &channels(mutant),
            ])
            .figure(timing.map(|it| it.estimate))
            .figure(timing.map(|it| it.interval[0]))
            .figure(timing.map(|it| it.interval[1]))
            .figure(timing.and(subject.margin))
            .text(timing.map_or("", |_| subject.unit))
            .figure(timing.map(|it| it.blocks))
            .figure(timing.map(|it| Scientific(it.p_shift)))
            .figure(timing.map(|it| Scientific(it.p_tail)))
            .figure(timing.map(|it| Scientific(it.threshold)))
            .figure(limits.map(|it| it.slow_one_in))
            .figure(limits.map(|it| it.wrong_one_in))
            .text(&mutant.reason);
    })
}

struct Scientific(f64);

impl std::fmt::Display for Scientific {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:e}", self.0)
    }
}

fn verdicts_latex(path: &Path, results: &Results, subjects: &[Subject<'_>]) -> Result<()> {
    let applying = (results.mutants.iter()).filter(|it| it.verdict != Verdict::Skipped);
    let mut shown = Vec::from_iter(applying);
    let all = shown.len();
    let usual = [Verdict::NoEffect, Verdict::PredictedSame];
    let open = [
        Verdict::Inconclusive,
        Verdict::Unmodelled,
        Verdict::Withheld,
    ];
    shown.sort_by_key(|it| (usual.contains(&it.verdict), open.contains(&it.verdict)));
    shown.truncate(LATEX_ROWS);
    shown.sort_by_key(|it| it.id);
    let row = |mutant: &&MutantResult| {
        let (subject, timing) = (&subjects[mutant.experiment], mutant.timing.as_ref());
        let with = |text: &str, more: &str| match more {
            "" => clip(text, NAME_LENGTH),
            _ => format!("{} ({})", clip(text, NAME_LENGTH), clip(more, NAME_LENGTH)),
        };
        let shift = timing.map(|it| {
            let [low, high] = it.interval.map(signed);
            format!("{} [{low}, {high}]", signed(it.estimate))
        });
        let margin = timing.and(subject.margin);
        let margin = margin.map(|it| format!("±{} {}", amount(methods::at_most(it)), subject.unit));
        let sites = match &sites(mutant)[..] {
            many @ [_, _, _, ..] => count(many.len(), "site"),
            few => offsets(few),
        };
        [
            mutant.id.to_string(),
            with(subject.name, &subject.case),
            with(&mutant.mutation, &sites),
            with(mutant.verdict.name(), &channels(mutant)),
            shift.unwrap_or_default(),
            margin.unwrap_or_default(),
        ]
    };
    let mut caption = format!(
        "Verdicts. {}. A shift is the mutant's typical time less the original's, in the margin's unit.",
        place(results)
    );
    if results.voids().next().is_some() {
        caption += " Part or all of the run is void.";
    }
    if all > shown.len() {
        caption += &format!(" These are {LATEX_ROWS} of {all} mutants, chosen effects first.");
    }
    let table = Latex {
        caption: &caption,
        columns: [
            ("No.", 0.09),
            ("Experiment", 0.21),
            ("Mutation (sites)", 0.22),
            ("Verdict", 0.18),
            ("Shift [interval]", 0.18),
            ("Margin", 0.12),
        ],
        rows: shown.iter().map(row).collect(),
    };
    table.write(path)
}

fn claims(folder: &Path, scorecard: &Scorecard) -> Result<()> {
    // Each is its id, its statement, the study's finding, ours, its status and a note.
    let claims = scorecard.claims.iter().map(|it| {
        let status = it.status.to_string();
        let cells = [&it.id, &it.claim, &it.study, &it.ours, &status, &it.note];
        ("claim", cells.map(String::clone))
    });
    let meanings = scorecard.meanings.iter().map(|it| {
        let status = it.status.to_string();
        let cells = [&it.id, &it.hypothesis, "", "", &status, &it.note];
        ("meaning", cells.map(String::from))
    });
    let rows = Vec::from_iter(claims.chain(meanings));
    let header = [
        "kind",
        "id",
        "statement",
        "study",
        "ours",
        "status",
        "note",
        "on",
    ];
    Csv::write(&folder.join("claims.csv"), &header, &rows, |row, it| {
        let cells = it.1.iter().chain([&scorecard.machine]);
        cells.fold(row.safe(&[it.0]), Csv::text);
    })?;
    let row = |(kind, [_, statement, study, ours, status, note]): &(&str, [String; 6])| {
        let statement = match *kind {
            "claim" => statement.clone(),
            _ => format!("Hypothesis: {statement}"),
        };
        [&statement, study, &format!("{ours}. {note}"), status]
            .map(|it| plain(it.trim_start_matches(". ").trim_end()))
    };
    let table = Latex {
        caption: &format!("The claims of arXiv 2607.23402, on {}.", scorecard.machine),
        columns: [
            ("Claim", 0.27),
            ("The study", 0.2),
            ("This run", 0.4),
            ("Status", 0.13),
        ],
        rows: rows.iter().map(row).collect(),
    };
    table.write(&folder.join("claims.tex"))
}
