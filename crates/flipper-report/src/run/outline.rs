//! How a run's mutants are sorted for a reader: by experiment, by role and by need of attention.

use std::collections::BTreeMap;
use std::ops::Range;

use flipper_core::Verdict;
use flipper_core::judge::{ExperimentResult, MutantResult, Results};

use super::RunReport;
use crate::document::{Text, Tone};

/// How many mutants the page shows in full.
const DETAILED: usize = 200;

/// One experiment, or all the cases of one sweep.
pub struct Group<'a> {
    /// Indices of experiments. It is never empty.
    pub cases: Range<usize>,
    pub mutants: Vec<&'a MutantResult>,
    /// Those that the page shows in full, the most pressing first.
    pub detailed: Vec<&'a MutantResult>,
}

/// Why a mutant is in a run.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    Test,
    /// It is expected to do something, which shows that the run can see that.
    PositiveControl,
    /// It flips the class bits of an architecture that has no classes, and so must do nothing.
    NegativeControl,
}

/// How soon a reader should look at a mutant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Attention {
    Contradicted,
    /// Something happened that no `expect` foretold.
    Finding,
    Unsettled,
    /// Something happened, as expected.
    Foretold,
    Calm,
}

impl Role {
    pub fn noun(self) -> &'static str {
        match self {
            Role::Test => "mutant",
            Role::PositiveControl => "positive control",
            Role::NegativeControl => "negative control",
        }
    }
}

impl Attention {
    pub fn of(mutant: &MutantResult) -> Attention {
        use Verdict::{Inconclusive, NoEffect, PredictedSame, Skipped, Unmodelled, Withheld};
        match (mutant.met, mutant.verdict) {
            (Some(false), _) => Attention::Contradicted,
            (_, NoEffect | PredictedSame | Unmodelled | Skipped) => Attention::Calm,
            (Some(true), _) => Attention::Foretold,
            (None, Verdict::PredictedEffect) if mutant.expect == Some(Verdict::Effect) => {
                Attention::Foretold
            }
            (None, Inconclusive | Withheld | Verdict::NotRun) => Attention::Unsettled,
            (None, _) => Attention::Finding,
        }
    }
}

impl<'a> RunReport<'a> {
    /// The mutants that apply to the architecture.
    pub(crate) fn mutants(&self) -> impl Iterator<Item = &'a MutantResult> + use<'a> {
        let all = self.results.mutants.iter();
        all.filter(|mutant| mutant.verdict != Verdict::Skipped)
    }

    pub(crate) fn role(&self, mutant: &MutantResult) -> Role {
        if self.expects_only_effects {
            Role::Test
        } else if mutant.is_positive_control() {
            Role::PositiveControl
        } else if self.flips_class_bits(mutant) && !self.original_of(mutant).has_classes {
            Role::NegativeControl
        } else {
            Role::Test
        }
    }

    /// Whether it changes the bits of a barrier's class, and no others.
    pub(crate) fn flips_class_bits(&self, mutant: &MutantResult) -> bool {
        self.plan.mutants[mutant.id].only_flips_class_bits()
    }

    /// The number of the group that holds an experiment.
    pub(crate) fn group_of(&self, experiment: usize) -> usize {
        self.groups
            .partition_point(|group| group.cases.end <= experiment)
    }

    pub(crate) fn group_name(&self, group: usize) -> &'a str {
        self.originals[self.groups[group].cases.start].name
    }

    pub(crate) fn group_link(&self, group: usize) -> Text {
        Text::link(
            format!("#experiment-{group}"),
            Text::literal(self.group_name(group)),
        )
    }

    /// Where the page has a mutant's evidence, or else its experiment.
    pub(crate) fn anchor(&self, mutant: &MutantResult) -> String {
        let group = self.group_of(mutant.experiment);
        let mut detailed = self.groups[group].detailed.iter();
        match detailed.any(|shown| shown.id == mutant.id) {
            true => format!("#mutant-{}", mutant.id),
            false => format!("#experiment-{group}"),
        }
    }
}

pub fn groups(results: &Results) -> Vec<Group<'_>> {
    let is_same_sweep = |before: &ExperimentResult, after: &ExperimentResult| {
        before.name == after.name
            && !after.case.is_empty()
            && before.case.keys().eq(after.case.keys())
    };
    let sweeps = results.experiments.chunk_by(is_same_sweep).map(<[_]>::len);
    let (mut groups, mut group_of) = (Vec::new(), Vec::new());
    for cases in sweeps.chain(results.workload.as_ref().map(|_| 1)) {
        let start = group_of.len();
        group_of.resize(start + cases, groups.len());
        groups.push(Group {
            cases: start..group_of.len(),
            mutants: Vec::new(),
            detailed: Vec::new(),
        });
    }
    for mutant in &results.mutants {
        groups[group_of[mutant.experiment]].mutants.push(mutant);
    }
    for mutant in most_pressing(results, &group_of) {
        groups[group_of[mutant.experiment]].detailed.push(mutant);
    }
    groups
}

/// Contradictions lead. Then each kind of finding gets one turn before any gets a second.
fn most_pressing<'a>(results: &'a Results, group_of: &[usize]) -> Vec<&'a MutantResult> {
    let (mut turns, mut queue) = (BTreeMap::new(), Vec::new());
    for mutant in results
        .mutants
        .iter()
        .filter(|mutant| mutant.verdict != Verdict::Skipped)
    {
        let kind = (
            group_of[mutant.experiment],
            &mutant.mutation,
            mutant.verdict,
        );
        let turn: &mut usize = turns.entry(kind).or_default();
        let attention = Attention::of(mutant);
        let waits = match attention {
            Attention::Contradicted => false,
            Attention::Calm => true,
            _ => *turn > 0,
        };
        queue.push(((waits, attention, *turn), mutant));
        *turn += 1;
    }
    queue.sort_by_key(|&(place, _)| place);
    let mut chosen = Vec::from_iter(queue.into_iter().take(DETAILED).map(|(_, mutant)| mutant));
    chosen.sort_by_key(|mutant| (Attention::of(mutant), mutant.id));
    chosen
}

/// How many mutants got each verdict.
pub fn tally<'a>(mutants: impl IntoIterator<Item = &'a MutantResult>) -> BTreeMap<Verdict, usize> {
    let mut counts = BTreeMap::new();
    for mutant in mutants {
        *counts.entry(mutant.verdict).or_default() += 1;
    }
    counts
}

/// The same, as a coloured count for each verdict.
pub fn counts<'a>(mutants: impl IntoIterator<Item = &'a MutantResult>) -> Text {
    let count = |(verdict, number): (Verdict, usize)| {
        Text::status(Tone::of(verdict), format!("{number} {}", verdict.name()))
    };
    Text::join(tally(mutants).into_iter().map(count), " ")
}
