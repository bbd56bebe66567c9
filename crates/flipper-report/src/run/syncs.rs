//! The answer for each sync that a run switched off.

use std::collections::{BTreeMap, HashSet};

use flipper_base::text::{amount, count, offsets};
use flipper_core::Verdict;
use flipper_core::judge::{Cost, MutantResult, SyncAnswer, SyncResult};
use flipper_core::plan::Mutant;

use super::{RunReport, lines, races};
use crate::document::{Item, Level, Row, Section, Table, Text, Tone};
use crate::words::{and, grouped, numbers};

pub const QUESTION: &str = "Is each sync of this GPU kernel needed, and what does it cost? For each \
    there is a mutant: a copy of the kernel with that sync switched off, which runs beside the original.";

const LEGEND: &str = "Needed: without it the results differ, or the kernel faults or hangs. Prevents a race: \
    without it nothing orders two accesses to the same bytes, or the results differ in some orders of \
    execution. Idle: it ran, and never had lanes to rejoin. Times are measured even where the results \
    are then wrong.";
const FIGURES: &str = "Lanes is the mean number of active lanes, and splits is how often a branch \
    sent a warp's lanes different ways. The CPU model counted both.";

/// How many of the costliest idle barriers the outcome names.
const COSTLIEST: usize = 2;

/// One mutant's answer.
#[derive(Clone, Copy)]
pub struct Answered<'a> {
    pub mutant: &'a MutantResult,
    sync: &'a SyncResult,
}

/// The mutants of one kind of sync and one place in the source that got the same answer.
pub struct AlikeSyncs<'a>(Vec<Answered<'a>>);

/// Whether a sync's answer says all that its verdict would.
pub fn is_only_answered(mutant: &MutantResult) -> bool {
    mutant.sync.is_some() && mutant.expect.is_none()
}

/// Copies that were tested together are left out where that settled them, and else their group is.
fn answers<'a>(run: &RunReport<'a>) -> Vec<Answered<'a>> {
    let group = |mutant: &MutantResult| {
        let planned = run.plan.mutants.get(mutant.id)?;
        planned.together().filter(|_| !planned.is_group())
    };
    let is_settled = |mutant: &MutantResult| mutant.verdict == Verdict::Skipped;
    let mutants = || run.results.mutants.iter();
    let alone = mutants().filter(|mutant| !is_settled(mutant));
    let unsettling = HashSet::<usize>::from_iter(alone.filter_map(group));
    let shown = mutants().filter(|mutant| !is_settled(mutant) && !unsettling.contains(&mutant.id));
    let answered = |mutant: &'a MutantResult| {
        Some(Answered {
            mutant,
            sync: mutant.sync.as_ref()?,
        })
    };
    shown.filter_map(answered).collect()
}

fn alike<'a>(run: &RunReport<'a>) -> Vec<AlikeSyncs<'a>> {
    let mut groups = grouped(answers(run), |each| {
        (
            each.mutant.experiment,
            each.words(run),
            each.noun(),
            each.place(),
        )
    });
    groups.sort_by_key(|alike| alike[0].sync.answer);
    groups.into_iter().map(AlikeSyncs).collect()
}

impl Answered<'_> {
    /// The answer, and whose it is where that is not the run's own backend.
    fn words(&self, run: &RunReport<'_>) -> String {
        let is_foreign = self.sync.answer == SyncAnswer::Needed
            && self.sync.shown_by != Some(run.results.backend);
        let whose = if is_foreign { ", by the model" } else { "" };
        format!("{}{whose}", self.sync.answer.words())
    }

    pub fn status(&self, run: &RunReport<'_>) -> Text {
        Text::status(self.tone(), self.words(run))
    }

    fn noun(&self) -> &'static str {
        match &self.sync.kinds[..] {
            [first, rest @ ..] if rest.iter().all(|kind| kind == first) => first.noun(),
            _ => "sync",
        }
    }

    fn offsets(&self) -> String {
        offsets(&Vec::from_iter(
            self.mutant.sites.iter().map(|result| result.site.offset),
        ))
    }

    /// Its lines in the user's source, or failing those its offsets.
    fn place(&self) -> String {
        let source = self
            .mutant
            .sites
            .first()
            .map(|result| result.site.source.only_own());
        let source = source.filter(|source| !source.is_empty());
        source.map_or_else(|| self.offsets(), |source| source.brief())
    }

    /// No answer is green: none says that all is well without the sync.
    fn tone(&self) -> Tone {
        match self.sync.answer {
            SyncAnswer::Needed | SyncAnswer::Race => Tone::Changed,
            SyncAnswer::Undecided | SyncAnswer::NotTried => Tone::Open,
            SyncAnswer::NoDifferenceSeen | SyncAnswer::Idle => Tone::Plain,
        }
    }
}

impl<'a> AlikeSyncs<'a> {
    pub fn first(&self) -> Answered<'a> {
        self.0[0]
    }

    fn syncs(&self) -> usize {
        self.0.iter().map(|each| each.sync.kinds.len()).sum()
    }

    /// Such as `block barrier`, or `3 warp syncs together`.
    pub fn subject(&self) -> String {
        let noun = self.first().noun();
        match (self.syncs(), self.0.len()) {
            (1, _) => noun.into(),
            (syncs, 1) => format!("{} together", count(syncs, noun)),
            (syncs, _) => count(syncs, noun),
        }
    }

    fn name(&self, run: &RunReport<'_>) -> String {
        let name = format!("{} at {}", self.subject(), self.first().place());
        match run.originals.len() {
            0 | 1 => name,
            _ => format!(
                "{name}, in {}",
                run.original_of(self.first().mutant).title()
            ),
        }
    }

    pub fn detail(&self) -> Text {
        let (ids, first) = (self.0.iter().map(|each| each.mutant.id), self.first());
        let plural = if self.0.len() > 1 { "s" } else { "" };
        let ids = numbers(&Vec::from_iter(ids));
        format!(
            "Mutant{plural} {ids}, at {}: {}",
            first.offsets(),
            first.sync.reason
        )
        .into()
    }

    /// The largest change in time, preferring one that the timing test has shown.
    fn largest_cost(&self) -> Option<&'a Cost> {
        let costs = self.0.iter().filter_map(|each| each.sync.cost.as_ref());
        costs.max_by(|one, other| {
            (one.shown.cmp(&other.shown)).then(one.estimate.abs().total_cmp(&other.estimate.abs()))
        })
    }

    pub fn cost(&self) -> Text {
        let Some(cost) = self.largest_cost() else {
            return Text::default();
        };
        let most = if self.0.len() > 1 && cost.shown {
            "up to "
        } else {
            ""
        };
        // Adding 0 turns -0 into 0.
        let [high, low] = cost.interval.map(|saved| amount(-saved + 0.0));
        let interval = format!(
            "Without it a launch's time changes by {low} to {high} {}.",
            cost.unit
        );
        Text::literal(format!("{most}{cost}")).with_detail(interval)
    }
}

/// How many got each answer, and what the costliest idle barriers cost.
pub fn headline(run: &RunReport<'_>) -> Option<String> {
    let groups = HashSet::<usize>::from_iter(run.plan.mutants.iter().filter_map(Mutant::together));
    let is_each =
        |each: &Answered<'_>| each.sync.kinds.len() == 1 || groups.contains(&each.mutant.id);
    let (answers, mut counts) = (answers(run), BTreeMap::<SyncAnswer, usize>::new());
    for each in &answers {
        *counts.entry(each.sync.answer).or_default() += if is_each(each) {
            each.sync.kinds.len()
        } else {
            1
        };
    }
    let part = |(answer, number): (&SyncAnswer, &usize)| match answer {
        SyncAnswer::Race => format!("{number} with a race when off"),
        SyncAnswer::NoDifferenceSeen => format!("{number} with no difference seen"),
        other => format!("{number} {}", other.words()),
    };
    let syncs = match answers.iter().all(is_each) {
        true => count(counts.values().sum(), "sync"),
        false => count(counts.values().sum(), "group") + " of syncs",
    };
    let answered = format!("Of {syncs}: {}.", and(counts.iter().map(part)));
    (!counts.is_empty()).then(|| answered + &costliest_idle(run))
}

/// A space and a sentence, if any idle barrier was shown to cost time.
fn costliest_idle(run: &RunReport<'_>) -> String {
    let all = alike(run);
    let idle = all
        .iter()
        .filter(|alike| alike.first().sync.answer == SyncAnswer::Idle);
    let costs = idle.filter_map(|alike| Some((alike, alike.largest_cost()?)));
    let mut costly = Vec::from_iter(costs.filter(|(_, cost)| cost.shown && cost.percent > 0.0));
    costly.sort_by(|(_, one), (_, other)| other.percent.total_cmp(&one.percent));
    let part = |(alike, cost): &(&AlikeSyncs<'_>, &Cost)| {
        format!(
            "{}% faster without the {}",
            amount(cost.percent),
            alike.name(run)
        )
    };
    let parts = Vec::from_iter(costly.iter().take(COSTLIEST).map(part));
    match parts.is_empty() {
        true => String::new(),
        false => format!(
            " Idle barriers cost time: a launch is {}.",
            parts.join("; and ")
        ),
    }
}

/// The races, which a look at the GPU's outputs would not have shown.
pub fn attention(run: &RunReport<'_>) -> Vec<Item> {
    let item = |race: &AlikeSyncs<'_>| Item {
        tone: race.first().tone(),
        status: race.first().words(run),
        name: race.name(run),
        detail: race.first().sync.reason.clone(),
        link: Some("#syncs".into()),
    };
    let all = alike(run);
    let races = all
        .iter()
        .filter(|alike| alike.first().sync.answer == SyncAnswer::Race);
    races.map(item).collect()
}

/// One kernel's syncs stand on its lines. Those of many kernels are listed by their answers, and
/// the tables by line are left for those who ask for more.
pub fn sections(run: &RunReport<'_>) -> Vec<Section> {
    let all = alike(run);
    if all.is_empty() {
        return Vec::new();
    }
    let mut answers = Section::new("syncs", "Is each sync needed?").level(Level::Brief);
    let mut by_line = Section::new("lines", "Syncs by source line");
    let mut source = Section::new("source", "Beside the source").level(Level::Page);
    let is_one = run.originals.len() == 1;
    for (experiment, original) in run.originals.iter().enumerate() {
        let captioned = |table| Table {
            caption: (!is_one).then(|| original.title()),
            is_long: is_one,
            ..table
        };
        let table = captioned(lines::table(run, experiment, &all));
        match is_one {
            true => answers = answers.table(table),
            false => by_line = by_line.table(table),
        }
        if let Some(table) = lines::beside_source(run, experiment, &all) {
            source = source.table(captioned(table));
        }
    }
    let has_lines = |experiment| !lines::of(run, experiment).is_empty();
    let is_listed = |alike: &&AlikeSyncs<'_>| {
        let id = alike.first().mutant.id;
        !is_one
            || !lines::of(run, 0)
                .iter()
                .any(|line| line.syncs.contains(&id))
    };
    let row = |alike: &AlikeSyncs<'_>| {
        let name = Text::link(
            run.anchor(alike.first().mutant),
            Text::literal(alike.name(run)),
        );
        Row::of([
            alike.first().status(run),
            name.with_detail(alike.detail()),
            alike.cost(),
        ])
    };
    let list = Table::new(
        &["Answer", "Sync", "Time"],
        all.iter().filter(is_listed).map(row),
    );
    answers = (answers.table(list.without_empty_columns())).paragraphs(races::coverage(run));
    if (0..run.originals.len()).any(has_lines) {
        answers = answers.note(FIGURES);
    }
    vec![answers.note(LEGEND), by_line, source]
}
