//! A run's results, and a plan, for a person to read.

use std::collections::BTreeMap;
use std::path::Path;

use comfy_table::{Cell, Color, ColumnConstraint, ContentArrangement, Width};
use flipper_base::error::Result;
use flipper_base::text::{amount, count, offsets};
use flipper_code::names::{demangle, short};
use flipper_core::Verdict;
use flipper_core::judge::record::Ending;
use flipper_core::judge::{ExperimentResult, MutantResult, Results, shift};
use flipper_core::plan::{Backend, Mutant, Plan};
use flipper_core::spec::case_label;
use flipper_report::front::Front;
use flipper_report::{is_only_answered, launches, machine, syncs};
use flipper_stats::Timing;
use serde::Serialize;

use crate::cli::output::{self, line};

/// An experiment with more mutants shows only those that need attention, and at most so many.
const ROWS: usize = 50;
/// How many of its syncs get a row.
const ANSWERS: usize = 200;
/// The verdicts that a recorded launch's row says enough of.
const CALM_IN_A_CAPTURE: [Verdict; 6] = [
    Verdict::NoEffect,
    Verdict::Inconclusive,
    Verdict::Withheld,
    Verdict::PredictedSame,
    Verdict::Unmodelled,
    Verdict::Skipped,
];
/// How many of the things that need attention are named first.
const ITEMS: usize = 10;
/// How many places in the source a row names.
const SOURCES: usize = 2;
/// How many of a workload's patched kernels a plan lists for each mutant.
const KERNELS: usize = 10;

/// A page's first screen, in the same order.
pub fn front(front: &Front) -> Result<()> {
    line(format!("{}\n{}", front.title, front.question))?;
    line(format!("On: {}", front.subject))?;
    line(format!("Outcome: {}", front.outcome))?;
    line(format!("Main limit: {}", front.limit))?;
    if !front.attention.is_empty() {
        line("Needs attention:")?;
    }
    for item in front.attention.iter().take(ITEMS) {
        line(format!("  {}: {}", item.status, item.name))?;
    }
    match front.attention.len().saturating_sub(ITEMS) {
        0 => line(""),
        more => line(format!("  and {more} more\n")),
    }
}

/// Says where a folder's page is, if it has one.
pub fn page(folder: &Path) -> Result<()> {
    let page = folder.join(flipper_report::PAGE);
    match page.is_file() {
        true => line(format!("Report: {}", page.display())),
        false => Ok(()),
    }
}

pub fn results(results: &Results, bundle: &Path, json: bool) -> Result<()> {
    if !json {
        front(&flipper_report::front(results))?;
    }
    verdicts(results, bundle, json)
}

/// [`results`] with no first screen.
pub fn verdicts(results: &Results, bundle: &Path, json: bool) -> Result<()> {
    #[derive(Serialize)]
    struct WithBundle<'a> {
        bundle: String,
        #[serde(flatten)]
        results: &'a Results,
    }
    if json {
        output::json(&WithBundle {
            bundle: bundle.display().to_string(),
            results,
        })?;
        results.notes.iter().for_each(output::note);
        results
            .voids()
            .for_each(|why| output::note(format_args!("The run is void: {why}.")));
        return Ok(());
    }
    let place = results
        .environment
        .as_ref()
        .map_or("the CPU model".into(), machine);
    if let Some(workload) = &results.workload {
        line(format!(
            "{}: {} on {place}",
            workload.name,
            count(workload.runs, "run")
        ))?;
        line(match (&workload.void, workload.time.zip(workload.margin)) {
            (Some(why), _) => format!("VOID: {why}."),
            (None, None) => "The original was not timed.".into(),
            (None, Some(figures)) => timed(figures, &workload.unit, [&workload.quiet, &None]),
        })?;
        mutants(&Vec::from_iter(&results.mutants), results.backend)?;
        line("")?;
    }
    let own = |index: usize| -> Vec<&MutantResult> {
        results
            .mutants
            .iter()
            .filter(|mutant| mutant.experiment == index)
            .collect()
    };
    let mut numbered: Vec<(usize, &ExperimentResult)> =
        results.experiments.iter().enumerate().collect();
    // Many recorded launches get a row each, and more only where there is more to see.
    if let Some(rows) = launches::rows(results) {
        let mut table = output::table(&launches::COLUMNS);
        table.add_rows(rows);
        output::coloured(table.set_content_arrangement(ContentArrangement::Dynamic))?;
        line("")?;
        let is_calm = |it: &&MutantResult| {
            CALM_IN_A_CAPTURE.contains(&it.verdict) && it.sync.is_none() && it.met != Some(false)
        };
        numbered.retain(|(index, it)| {
            it.recorded.is_none() || it.void.is_some() || !own(*index).iter().all(is_calm)
        });
    }
    for cases in numbered.chunk_by(|(_, a), (_, b)| a.name == b.name && !b.case.is_empty()) {
        let (_, first) = cases[0];
        let kernel = if first.case.contains_key("kernel") {
            "code".into()
        } else if first.recorded.is_some() {
            format!("`{}`", short(&first.kernel))
        } else {
            format!("`{}`", first.kernel)
        };
        line(format!(
            "{}: {kernel} for {}, on {place}",
            first.name, first.target
        ))?;
        for &(index, experiment) in cases {
            let label = if experiment.case.is_empty() {
                String::new()
            } else {
                case_label(&experiment.case) + ": "
            };
            line(format!("{label}{}", original(experiment)))?;
            let own = own(index);
            mutants(&own, results.backend)?;
            if !own.is_empty() || index == cases[cases.len() - 1].0 {
                line("")?;
            }
        }
    }
    line(tally(results))?;
    line(format!("Bundle: {}", bundle.display()))?;
    page(bundle)?;
    results.notes.iter().try_for_each(line)
}

fn original(experiment: &ExperimentResult) -> String {
    if let Some(why) = &experiment.void {
        return format!("VOID: {why}.");
    }
    let (Some(time), Some(margin), Some(unit)) =
        (experiment.time, experiment.margin, experiment.unit)
    else {
        return match experiment
            .model
            .as_ref()
            .map(|model| (&model.end, model.instructions))
        {
            Some((Ending::Finished, steps)) => {
                format!("The original finishes after {steps} warp instructions.")
            }
            Some((Ending::Unmodelled(_), _)) => "The original is unmodelled.".into(),
            _ => "The original was not run.".into(),
        };
    };
    timed(
        (time, margin),
        unit,
        [&experiment.quiet, &experiment.planted],
    )
}

/// The original's time, and how the controls came out.
fn timed((time, margin): (f64, f64), unit: &str, [quiet, planted]: [&Option<Timing>; 2]) -> String {
    let mut text = format!("The original takes {} {unit}.", amount(time));
    if quiet.is_some() {
        text += &format!(" The margin is {}.", amount(margin));
    }
    for (control, timing) in [("Against itself", quiet), ("Planted", planted)] {
        if let Some(timing) = timing {
            text += &format!(" {control}: {}.", shift(timing, unit));
        }
    }
    text
}

/// The answer for each sync that was switched off.
fn answers(mutants: &[&MutantResult], backend: Backend) -> Result<()> {
    let answers = Vec::from_iter(syncs::all(mutants.iter().copied(), backend));
    let mut table = output::table(&syncs::COLUMNS);
    for it in answers.iter().take(ANSWERS) {
        table.add_row([
            it.mutant.id.to_string(),
            it.sync.subject(),
            it.place(|source| source.brief().replace(", ", ",\n")),
            it.answer(),
            it.sync.cost_in_words(),
            it.sync.reason.clone(),
        ]);
    }
    table.set_content_arrangement(ContentArrangement::Dynamic);
    if !answers.is_empty() {
        output::coloured(&table)?;
    }
    match answers.len().saturating_sub(ANSWERS) {
        0 => Ok(()),
        more => line(format!("{more} more syncs are in verdicts.json.")),
    }
}

fn mutants(mutants: &[&MutantResult], backend: Backend) -> Result<()> {
    let (skipped, mut shown): (Vec<&MutantResult>, Vec<_>) =
        mutants.iter().partition(|m| m.verdict == Verdict::Skipped);
    answers(mutants, backend)?;
    shown.retain(|it| !is_only_answered(it));
    let all = shown.len();
    if all > ROWS {
        let calm = [
            Verdict::NoEffect,
            Verdict::PredictedSame,
            Verdict::Unmodelled,
        ];
        shown.retain(|mutant| {
            mutant.met == Some(false) || (mutant.met.is_none() && !calm.contains(&mutant.verdict))
        });
        shown.sort_by_key(|mutant| mutant.met != Some(false));
        shown.truncate(ROWS);
    }
    if !shown.is_empty() {
        let mut table = output::table(&["#", "mutation", "at", "verdict", "why"]);
        for mutant in &shown {
            let at: Vec<u32> = mutant.sites.iter().map(|site| site.site.offset).collect();
            let at = if at.len() > 3 {
                count(at.len(), "site")
            } else {
                offsets(&at)
            };
            table.add_row([
                mutant.id.into(),
                (&mutant.mutation).into(),
                (at + &sources(mutant)).into(),
                verdict(mutant, backend),
                match &mutant.promise {
                    Some(promise) => format!("{}\n{}", mutant.reason, promise.detail).into(),
                    None => (&mutant.reason).into(),
                },
            ]);
        }
        table.set_content_arrangement(ContentArrangement::Dynamic);
        table.set_constraints([
            ColumnConstraint::ContentWidth,
            ColumnConstraint::UpperBoundary(Width::Percentage(30)),
            ColumnConstraint::UpperBoundary(Width::Percentage(20)),
            ColumnConstraint::ContentWidth,
        ]);
        output::coloured(&table)?;
    }
    if shown.len() < all {
        line(format!("{} more are in verdicts.json.", all - shown.len()))?;
    }
    let mut by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for mutant in skipped {
        by_reason
            .entry(&mutant.reason)
            .or_default()
            .push(&mutant.mutation);
    }
    by_reason
        .into_iter()
        .try_for_each(|(reason, names)| line(format!("skipped ({reason}): {}", names.join("; "))))
}

/// Where a mutant's sites come from, each place on a line of its own.
fn sources(mutant: &MutantResult) -> String {
    let mut distinct = Vec::new();
    for source in mutant.sites.iter().map(|it| &it.site.source) {
        if distinct.len() <= SOURCES && !distinct.contains(&source) {
            distinct.push(source);
        }
    }
    let shown = distinct.iter().take(SOURCES).map(|it| it.after("\n"));
    let more = (distinct.len() > SOURCES).then(|| "\nand more".to_owned());
    shown.chain(more).collect()
}

fn verdict(mutant: &MutantResult, backend: Backend) -> Cell {
    let name = mutant.verdict.name();
    match (
        mutant.met,
        mutant.expect.filter(|_| backend == Backend::Gpu),
    ) {
        (Some(true), _) => Cell::new(format!("{name} ✓")).fg(Color::Green),
        (Some(false), Some(expected)) => {
            Cell::new(format!("{name} ✗\nexpected {}", expected.name())).fg(Color::Red)
        }
        (_, Some(expected)) => {
            Cell::new(format!("{name} ?\nexpected {}", expected.name())).fg(Color::Yellow)
        }
        (_, None) => Cell::new(name),
    }
}

fn tally(results: &Results) -> String {
    let mut counts: BTreeMap<Verdict, usize> = BTreeMap::new();
    for mutant in &results.mutants {
        *counts.entry(mutant.verdict).or_default() += 1;
    }
    let counts: Vec<String> = counts
        .iter()
        .map(|(verdict, number)| format!("{number} {}", verdict.name()))
        .collect();
    let counts = if counts.is_empty() {
        "No mutants".into()
    } else {
        counts.join(", ")
    };
    format!("{counts}.{}", flipper_report::outcome(results))
}

/// Every word that the plan changes, before and after.
pub fn plan(plan: &Plan) -> Result<()> {
    if let Some(program) = &plan.workload {
        line(format!(
            "{}: {:?} on {}",
            program.name, program.command, program.target
        ))?;
        for library in &program.libraries {
            line(format!("Library: {}", library.path.display()))?;
        }
        plan.mutants.iter().try_for_each(patched_libraries)?;
        line("")?;
    }
    for (index, experiment) in plan.experiments.iter().enumerate() {
        line(format!(
            "{}: `{}` for {}, from {}",
            experiment.name, experiment.kernel, experiment.target, experiment.cubin
        ))?;
        for mutant in plan
            .mutants
            .iter()
            .filter(|mutant| mutant.experiment == index)
        {
            let skipped = mutant
                .skipped
                .as_ref()
                .map(|why| format!(": skipped, as {why}"));
            line(format!(
                "\n{} {}{}",
                mutant.id,
                mutant.mutation,
                skipped.unwrap_or_default()
            ))?;
            promise(mutant)?;
            for site in &mutant.sites {
                let bits: Vec<String> = site
                    .before
                    .differences(site.after)
                    .map(|bit| bit.to_string())
                    .collect();
                let untimed = if site.timed {
                    ""
                } else {
                    ", outside the timed code"
                };
                line(format!(
                    "  {:#x}, bit {}{untimed}{}",
                    site.offset,
                    bits.join(", "),
                    site.source.after(": ")
                ))?;
                line(format!("    - {}  {}", site.before, site.before_text))?;
                line(format!("    + {}  {}", site.after, site.after_text))?;
            }
        }
        line("")?;
    }
    let applying = plan
        .mutants
        .iter()
        .filter(|mutant| mutant.skipped.is_none())
        .count();
    line(format!(
        "{} planned. Nothing was launched or written.",
        count(applying, "mutant")
    ))
}

fn promise(mutant: &Mutant) -> Result<()> {
    let shift = mutant.shift();
    shift.map_or(Ok(()), |(_, words)| line(format!("  {words}.")))
}

fn patched_libraries(mutant: &Mutant) -> Result<()> {
    let kernels = mutant.kernels();
    let words = count(kernels.iter().map(|it| it.words.len()).sum(), "word");
    line(format!(
        "\n{}: {words} in {}",
        mutant.mutation,
        count(kernels.len(), "kernel")
    ))?;
    if let Some((verdict, why)) = mutant.unrun() {
        line(format!("  {}: {why}", verdict.name()))?;
    }
    promise(mutant)?;
    for kernel in kernels.iter().take(KERNELS) {
        line(format!(
            "  {:5}  {}",
            kernel.words.len(),
            demangle(&kernel.mangled)
        ))?;
    }
    if kernels.len() > KERNELS {
        line("  and more; --json lists every word")?;
    }
    let mut warnings = mutant.libraries.iter().flat_map(|it| &it.warnings);
    warnings.try_for_each(|warning| line(format!("  warning: {warning}")))
}
