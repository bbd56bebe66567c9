//! With no GPU: which flips would reveal each thing that a barrier's class might mean.

use flipper_base::text::count;
use flipper_core::Verdict;
use flipper_core::claims::MeaningFinding;
use flipper_core::judge::{MutantResult, Revealed};

use super::RunReport;
use crate::document::{Level, Row, Section, Table, Text};
use crate::words::{and, grouped, numbers};

const TITLE: &str =
    "Which flips would reveal each meaning on a Blackwell GPU, as the model predicts";
const LEGEND: &str = "NVIDIA does not say what a class means, so these are hypotheses. The model ran each \
    flip beside its original once for each of them, as `--meaning` does. A flip that would hang is launched \
    on a GPU only with `--allow-unsafe`.";
/// A row names its flips' mutations if they have no more than so many.
const NAMED: usize = 2;

/// A flip, and how it would show under one meaning.
struct Telling<'a> {
    mutant: &'a MutantResult,
    revealed: &'a Revealed,
}

/// What the model found of a mutant under each meaning, if it tried.
fn revealed(mutant: &MutantResult) -> Option<&Vec<Revealed>> {
    mutant.model.as_ref()?.reveals.as_ref()
}

/// Whether this section says all that a mutant's verdict would.
pub fn is_answered(mutant: &MutantResult) -> bool {
    revealed(mutant).is_some() && mutant.verdict == Verdict::Unmodelled
}

fn flips<'a>(run: &RunReport<'a>, meaning: &str) -> Vec<Telling<'a>> {
    let telling = |mutant| {
        let revealed = revealed(mutant)?
            .iter()
            .find(|each| each.meaning == meaning)?;
        Some(Telling { mutant, revealed })
    };
    run.mutants().filter_map(telling).collect()
}

pub fn headline(run: &RunReport<'_>) -> Option<String> {
    let tried = run.mutants().filter(|mutant| is_answered(mutant)).count();
    let told = MeaningFinding::conjectures()
        .filter(|meaning| !flips(run, meaning.id).is_empty())
        .count();
    let (flips, all) = (
        count(tried, "class flip"),
        MeaningFinding::conjectures().count(),
    );
    (tried > 0).then(|| {
        format!("On a Blackwell GPU, this run's {flips} could reveal {told} of the {all} things that a barrier's class might mean.")
    })
}

pub fn section(run: &RunReport<'_>) -> Option<Section> {
    headline(run)?;
    let rows = MeaningFinding::conjectures().map(|meaning| {
        let found = match &flips(run, meaning.id)[..] {
            [] => format!(
                "None of these. `builtin:{}` has a kernel for it.",
                meaning.experiment
            )
            .into(),
            flips => described(run, flips),
        };
        Row::of([Text::code(meaning.id), meaning.statement.into(), found])
    });
    let table = Table::new(
        &["Meaning", "Hypothesis", "Flips that would reveal it"],
        rows,
    );
    Some(
        Section::new("revealing", TITLE)
            .level(Level::Brief)
            .table(table)
            .note(LEGEND),
    )
}

/// Such as `11 (reliable to reconvergent) would hang.`
fn described(run: &RunReport<'_>, flips: &[Telling<'_>]) -> Text {
    let mut kinds = grouped(flips, |flip| {
        (
            flip.revealed.verdict.name(),
            flip.revealed.in_every_schedule,
        )
    });
    kinds.sort_by_key(|alike| !alike[0].revealed.in_every_schedule);
    let sentence = |alike: &Vec<&Telling<'_>>| {
        let first = alike[0];
        let ids = numbers(&Vec::from_iter(alike.iter().map(|flip| flip.mutant.id)));
        let mutations = grouped(alike, |flip| &flip.mutant.mutation);
        let names = match mutations.len() <= NAMED && kinds.len() == 1 {
            true => format!(
                " ({})",
                and(mutations.iter().map(|same| &same[0].mutant.mutation))
            ),
            false => String::new(),
        };
        let deed = match first.revealed.verdict {
            Verdict::PredictedHang => "hang",
            Verdict::PredictedFault => "fault",
            _ => "change the results",
        };
        let verb = if first.revealed.in_every_schedule {
            "would"
        } else {
            "might"
        };
        let noun = if alike.len() == 1 {
            "Mutant "
        } else {
            "Mutants "
        };
        Text::from(noun)
            + Text::link(run.anchor(first.mutant), ids)
            + Text::literal(format!("{names} {verb} {deed}."))
    };
    let example = format!("In {}, {}", flips[0].mutant.id, flips[0].revealed.reason);
    Text::join(kinds.iter().map(sentence), " ").with_detail(example)
}
