//! `verdicts.csv`, with a row for each mutant, and `verdicts.tex`.

use flipper_base::error::Result;
use flipper_base::text::{amount, as_text, count, offsets, signed};
use flipper_core::Verdict;
use flipper_core::judge::MutantResult;

use super::Csv;
use crate::document::{Block, Row, Table, Text, Tone};
use crate::limits::at_most;
use crate::run::original::OriginalView;
use crate::run::{MeasureRow, RunReport};
use crate::words::{clip, place};

/// The most mutants that the LaTeX table has, and the most characters of a name there.
const LATEX_ROWS: usize = 300;
const NAME_LENGTH: usize = 200;

const COLUMNS: [&str; 22] = [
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

pub fn write(run: &RunReport<'_>) -> Result<()> {
    write_csv(run)?;
    super::write_latex(run.folder, "verdicts.tex", &[Block::Table(table(run))])
}

fn sites(mutant: &MutantResult) -> Vec<u32> {
    mutant
        .sites
        .iter()
        .map(|result| result.site.offset)
        .collect()
}

fn channels(mutant: &MutantResult) -> String {
    Vec::from_iter(mutant.channels.iter().map(ToString::to_string)).join(", ")
}

/// The typical time, as the page's table and figure have it.
fn typical<'a>(run: &RunReport<'a>, mutant: &'a MutantResult) -> Option<MeasureRow<'a>> {
    MeasureRow::all(mutant, run.original_of(mutant))
        .into_iter()
        .next()
}

fn write_csv(run: &RunReport<'_>) -> Result<()> {
    let on = place(run.results);
    let cells = |original: &OriginalView<'_>| {
        [original.name, &original.case, original.target, &on].map(|cell| as_text(cell.into()))
    };
    let shared = Vec::from_iter(run.originals.iter().map(cells));
    Csv::write(
        run.folder,
        "verdicts.csv",
        &COLUMNS,
        &run.results.mutants,
        |row, mutant| {
            let (measured, timing) = (typical(run, mutant), mutant.timing.as_ref());
            let limits = mutant
                .bound
                .as_ref()
                .and_then(|bound| bound.limits.as_ref());
            let sites =
                Vec::from_iter(sites(mutant).iter().map(|offset| format!("{offset:#x}"))).join(" ");
            row.figure(Some(mutant.id))
                .safe(&shared[mutant.experiment])
                .text(&mutant.mutation)
                .safe(&[
                    sites.as_str(),
                    mutant.verdict.name(),
                    mutant.expect.map_or("", Verdict::name),
                    &channels(mutant),
                ])
                .figure(timing.map(|timing| timing.estimate))
                .figure(timing.map(|timing| timing.interval[0]))
                .figure(timing.map(|timing| timing.interval[1]))
                .figure(measured.as_ref().map(|measured| measured.margin))
                .text(measured.map_or("", |measured| measured.unit))
                .figure(timing.map(|timing| timing.blocks))
                .figure(timing.map(|timing| format!("{:e}", timing.p_shift)))
                .figure(timing.map(|timing| format!("{:e}", timing.p_tail)))
                .figure(timing.map(|timing| format!("{:e}", timing.threshold)))
                .figure(limits.map(|limits| limits.slow_one_in))
                .figure(limits.map(|limits| limits.wrong_one_in))
                .text(&mutant.reason);
        },
    )
}

fn table(run: &RunReport<'_>) -> Table {
    let mut shown = Vec::from_iter(run.mutants());
    let all = shown.len();
    shown.sort_by_key(|mutant| std::cmp::Reverse(Tone::of(mutant.verdict)));
    shown.truncate(LATEX_ROWS);
    shown.sort_by_key(|mutant| mutant.id);
    let mut caption = format!(
        "{}Verdicts. {}. A shift is the mutant's typical time less the original's, in the margin's unit.",
        super::warning(run),
        place(run.results)
    );
    if all > shown.len() {
        caption += &format!(" These are {LATEX_ROWS} of {all} mutants, chosen effects first.");
    }
    let header = [
        "No.",
        "Experiment",
        "Mutation (sites)",
        "Verdict",
        "Shift [interval]",
        "Margin",
    ];
    Table {
        caption: Some(caption),
        ..Table::new(&header, shown.into_iter().map(|mutant| row(run, mutant)))
    }
}

fn row<'a>(run: &RunReport<'a>, mutant: &'a MutantResult) -> Row {
    let (original, measured) = (run.original_of(mutant), typical(run, mutant));
    let with = |text: &str, more: &str| match more {
        "" => clip(text, NAME_LENGTH),
        _ => format!("{} ({})", clip(text, NAME_LENGTH), clip(more, NAME_LENGTH)),
    };
    let shift = mutant.timing.as_ref().map(|timing| {
        let [low, high] = timing.interval.map(signed);
        format!("{} [{low}, {high}]", signed(timing.estimate))
    });
    let margin = measured.map(|time| format!("±{} {}", amount(at_most(time.margin)), time.unit));
    let sites = match &sites(mutant)[..] {
        many @ [_, _, _, ..] => count(many.len(), "site"),
        few => offsets(few),
    };
    let cells = [
        mutant.id.to_string(),
        with(original.name, &original.case),
        with(&mutant.mutation, &sites),
        with(mutant.verdict.name(), &channels(mutant)),
        shift.unwrap_or_default(),
        margin.unwrap_or_default(),
    ];
    Row::of(cells.map(Text::literal))
}
