//! The answer for each sync that a run switched off.

use std::collections::BTreeMap;

use flipper_base::text::{count, offsets};
use flipper_core::judge::{Answer, MutantResult, SyncResult};

use super::Run;
use crate::document::{Item, Level, Row, Section, Table, Text, Tone};
use crate::words::{and, grouped, numbers};

pub const QUESTION: &str = "Is each sync of this GPU kernel needed, and what does it cost? For each \
    there is a mutant: a copy of the kernel with that sync switched off, which runs beside the original.";

const LEGEND: &str = "Needed: without it the results differ, or the kernel faults or hangs. A race: without it \
    that happens in some orders of execution, which the model tries and a GPU is free to choose. The cost \
    is how much longer a launch takes with the sync than without it, even where the results are then wrong.";

/// One sync's answer.
#[derive(Clone, Copy)]
struct Answered<'a> {
    mutant: &'a MutantResult,
    sync: &'a SyncResult,
}

/// Whether a sync's answer says all that its verdict would.
pub fn is_only_answered(mutant: &MutantResult) -> bool {
    mutant.sync.is_some() && mutant.expect.is_none()
}

fn answers<'a>(run: &Run<'a>) -> impl Iterator<Item = Answered<'a>> {
    let mutants = run.results.mutants.iter();
    mutants.filter_map(|mutant| {
        Some(Answered {
            mutant,
            sync: mutant.sync.as_ref()?,
        })
    })
}

/// The syncs of one kind and source line that got the same answer, such as an unrolled loop's.
fn alike<'a>(run: &Run<'a>) -> Vec<Vec<Answered<'a>>> {
    let mut groups = grouped(answers(run), |each| {
        (
            each.mutant.experiment,
            each.words(run),
            each.sync.subject(),
            each.place(),
        )
    });
    groups.sort_by_key(|alike| alike[0].sync.answer);
    groups
}

impl Answered<'_> {
    /// The answer, and whose it is where that is not the run's own backend.
    fn words(&self, run: &Run<'_>) -> String {
        let is_foreign =
            self.sync.answer == Answer::Needed && self.sync.shown_by != Some(run.results.backend);
        let whose = if is_foreign { ", by the model" } else { "" };
        format!("{}{whose}", self.sync.answer.words())
    }

    fn offsets(&self) -> String {
        offsets(&Vec::from_iter(
            self.mutant.sites.iter().map(|result| result.site.offset),
        ))
    }

    /// Its line of source, or failing that its offsets.
    fn place(&self) -> String {
        match self.mutant.sites.first().map(|result| &result.site.source) {
            Some(source) if !source.is_empty() && self.sync.kinds.len() == 1 => source.brief(),
            _ => self.offsets(),
        }
    }

    /// No answer is green: none says that all is well without the sync.
    fn tone(&self) -> Tone {
        match self.sync.answer {
            Answer::Needed | Answer::Race => Tone::Changed,
            Answer::Undecided | Answer::NotTried => Tone::Open,
            _ => Tone::Plain,
        }
    }

    fn name(&self, run: &Run<'_>) -> String {
        let name = format!("{} at {}", self.sync.subject(), self.place());
        match run.originals.len() {
            0 | 1 => name,
            _ => format!("{name}, in {}", run.original_of(self.mutant).title()),
        }
    }
}

/// How many got each answer, as a sentence.
pub fn headline(run: &Run<'_>) -> Option<String> {
    let mut counts: BTreeMap<Answer, usize> = BTreeMap::new();
    for each in answers(run) {
        *counts.entry(each.sync.answer).or_default() += 1;
    }
    let part = |(answer, number): (&Answer, &usize)| match answer {
        Answer::Race => format!("{number} with a race when off"),
        Answer::NoDifferenceSeen => format!("{number} with no difference seen"),
        other => format!("{number} {}", other.words()),
    };
    let syncs = match answers(run).all(|each| each.sync.kinds.len() == 1) {
        true => count(counts.values().sum(), "sync"),
        false => count(counts.values().sum(), "group") + " of syncs",
    };
    (!counts.is_empty()).then(|| format!("Of {syncs}: {}.", and(counts.iter().map(part))))
}

/// The races, which a look at the GPU's outputs would not have shown.
pub fn attention(run: &Run<'_>) -> Vec<Item> {
    let firsts = alike(run).into_iter().map(|alike| alike[0]);
    let item = |race: Answered<'_>| Item {
        tone: race.tone(),
        status: race.words(run),
        name: race.name(run),
        detail: race.sync.reason.clone(),
        link: Some("#syncs".into()),
    };
    firsts
        .filter(|each| each.sync.answer == Answer::Race)
        .map(item)
        .collect()
}

pub fn section(run: &Run<'_>) -> Option<Section> {
    let row = |alike: &Vec<Answered<'_>>| {
        let cost = |each: &&Answered<'_>| {
            each.sync
                .cost
                .as_ref()
                .map_or(0.0, |cost| cost.estimate.abs())
        };
        let dearest = alike
            .iter()
            .max_by(|one, other| cost(one).total_cmp(&cost(other)));
        let (first, dearest) = (alike[0], dearest.unwrap_or(&alike[0]));
        let ids = numbers(&Vec::from_iter(alike.iter().map(|each| each.mutant.id)));
        Row::of([
            Text::status(first.tone(), first.words(run)),
            Text::link(run.anchor(first.mutant), ids),
            Text::literal(first.name(run)).with_detail(format!(
                "{}: {}",
                first.offsets(),
                first.sync.reason
            )),
            dearest.sync.cost_in_words().into(),
        ])
    };
    let table = Table::new(
        &["Answer", "Mutants", "Sync", "Cost"],
        alike(run).iter().map(row),
    );
    let section = Section::new("syncs", "Is each sync needed?").level(Level::Brief);
    (!table.rows.is_empty()).then(|| section.table(table).note(LEGEND))
}
