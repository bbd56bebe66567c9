//! The answer for each sync that a run switched off, for the first screen, the page and the terminal.

use std::collections::BTreeMap;

use flipper_base::text::{count, offsets};
use flipper_code::source::Source;
use flipper_core::judge::{Answer, MutantResult, NO_ADVICE, Results, SyncResult};
use flipper_core::plan::Backend;

use super::front::Item;
use super::outline::Original;
use super::section::{Cell, Row, Section, Table};
use super::text::{self, Tone};

pub const QUESTION: &str = "Is each sync of this GPU kernel needed, and what does it cost? \
    For each, a copy of the kernel with that sync switched off, a mutant, was held against the original.";

pub const COLUMNS: [&str; 6] = ["#", "sync", "at", "answer", "cost", "why"];

const KEY: &str = "Needed: without it the results differ, or the kernel faults or hangs. A race: without it \
    that happens in some orders of execution, which the model tries and a GPU is free to choose. The cost \
    is how much longer a launch takes with the sync than without it, even where the results are then wrong.";

/// One sync's answer.
pub struct Answered<'a> {
    pub mutant: &'a MutantResult,
    pub sync: &'a SyncResult,
    backend: Backend,
}

pub fn all<'a>(
    mutants: impl IntoIterator<Item = &'a MutantResult>,
    backend: Backend,
) -> impl Iterator<Item = Answered<'a>> {
    mutants.into_iter().filter_map(move |mutant| {
        let sync = mutant.sync.as_ref()?;
        Some(Answered {
            mutant,
            sync,
            backend,
        })
    })
}

impl Answered<'_> {
    /// The answer, and whose it is where that is not the run's own backend.
    pub fn answer(&self) -> String {
        let is_foreign =
            self.sync.answer == Answer::Needed && self.sync.shown_by != Some(self.backend);
        let whose = if is_foreign { ", by the model" } else { "" };
        format!("{}{whose}", self.sync.answer.words())
    }

    /// Its offsets, and its source as `words` gives it.
    pub fn place(&self, words: fn(&Source) -> String) -> String {
        let sites = &self.mutant.sites;
        let at = offsets(&Vec::from_iter(sites.iter().map(|it| it.site.offset)));
        match sites.first().map(|it| &it.site.source) {
            Some(source) if !source.is_empty() && self.sync.kinds.len() == 1 => {
                format!("{} ({at})", words(source))
            }
            _ => at,
        }
    }

    /// No answer is green: none says that all is well without the sync.
    fn tone(&self) -> Tone {
        match self.sync.answer {
            Answer::Needed | Answer::Race => Tone::Changed,
            Answer::NoDifferenceSeen => Tone::Plain,
            Answer::Undecided | Answer::NotTried => Tone::Open,
        }
    }

    fn name(&self, results: &Results) -> String {
        let name = format!("#{} {}", self.mutant.id, self.sync.subject());
        match results.experiments.len() {
            0 | 1 => name,
            _ => format!(
                "{name}, in {}",
                Original::of(results, self.mutant.experiment).title()
            ),
        }
    }
}

/// How many got each answer, as a sentence.
pub fn headline(results: &Results) -> Option<String> {
    let mut counts: BTreeMap<Answer, usize> = BTreeMap::new();
    for it in all(&results.mutants, results.backend) {
        *counts.entry(it.sync.answer).or_default() += 1;
    }
    let part = |(answer, number): (&Answer, &usize)| match answer {
        Answer::Race => format!("{number} with a race when off"),
        Answer::NoDifferenceSeen => format!("{number} with no difference seen"),
        other => format!("{number} {}", other.words()),
    };
    let parts = text::and(&Vec::from_iter(counts.iter().map(part)));
    let syncs = match all(&results.mutants, results.backend).all(|it| it.sync.kinds.len() == 1) {
        true => count(counts.values().sum(), "sync"),
        false => count(counts.values().sum(), "group") + " of syncs",
    };
    (!counts.is_empty()).then(|| format!("Of {syncs}: {parts}."))
}

/// The answers that a look at the GPU's outputs would not have given.
pub fn attention(results: &Results) -> impl Iterator<Item = Item> {
    let is_notable = |it: &Answered<'_>| {
        ![Answer::Needed, Answer::NoDifferenceSeen].contains(&it.sync.answer)
            && Original::of(results, it.mutant.experiment).void.is_none()
    };
    let mut notable = Vec::from_iter(all(&results.mutants, results.backend).filter(is_notable));
    notable.sort_by_key(|it| it.sync.answer);
    notable.into_iter().map(|it| Item {
        tone: it.tone(),
        status: it.answer(),
        name: format!("{} at {}", it.name(results), it.place(Source::brief)),
        detail: text::clip(&it.sync.reason, 200),
        link: Some("#syncs".into()),
    })
}

pub fn section(results: &Results) -> Option<Section> {
    let row = |it: Answered<'_>| {
        Row::of([
            Cell::Status(it.tone(), it.answer()),
            it.name(results).into(),
            it.place(Source::to_string).into(),
            it.sync.cost_in_words().into(),
            it.sync.reason.as_str().into(),
        ])
    };
    let rows = all(&results.mutants, results.backend).map(row);
    let table = Table::new(&["Answer", "Sync", "At", "Cost", "Why"], rows);
    let has_rows = !table.rows.is_empty();
    has_rows.then(|| Section::new("syncs", "Is each sync needed?", table).saying([KEY, NO_ADVICE]))
}
