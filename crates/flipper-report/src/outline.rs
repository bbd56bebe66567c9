//! How the page groups experiments, and which mutants it shows in full.

use std::collections::BTreeMap;
use std::ops::Range;

use flipper_core::Verdict;
use flipper_core::judge::{MutantResult, Results};
use flipper_core::spec::case_label;
use flipper_stats::Timing;

/// How many mutants the page shows in full.
const DETAILED: usize = 200;

/// One experiment, or all the cases of one sweep.
pub struct Group<'a> {
    /// Indices of experiments. It is never empty.
    pub cases: Range<usize>,
    pub mutants: Vec<&'a MutantResult>,
    /// Those shown in full, the most pressing first.
    pub detailed: Vec<&'a MutantResult>,
}

/// What a page needs of an original, be it a kernel in one case or a whole program.
pub struct Original<'a> {
    pub name: &'a str,
    /// Empty outside a sweep.
    pub case: String,
    pub target: &'a str,
    pub void: Option<&'a str>,
    pub margin: Option<f64>,
    pub unit: &'a str,
    pub quiet: Option<&'a Timing>,
    pub planted: Option<&'a Timing>,
}

impl<'a> Original<'a> {
    pub fn of(results: &'a Results, index: usize) -> Original<'a> {
        if let Some(it) = &results.workload {
            return Original {
                name: &it.name,
                case: String::new(),
                target: &it.target,
                void: it.void.as_deref(),
                margin: it.margin,
                unit: &it.unit,
                quiet: it.quiet.as_ref(),
                planted: None,
            };
        }
        let it = &results.experiments[index];
        Original {
            name: &it.name,
            case: case_label(&it.case),
            target: &it.target,
            void: it.void.as_deref(),
            margin: it.margin,
            unit: it.unit.unwrap_or_default(),
            quiet: it.quiet.as_ref(),
            planted: it.planted.as_ref(),
        }
    }

    pub fn all(results: &'a Results) -> impl Iterator<Item = Original<'a>> {
        let number = results.experiments.len() + usize::from(results.workload.is_some());
        (0..number).map(|index| Original::of(results, index))
    }

    /// Its name, with its case if it is one of a sweep.
    pub fn title(&self) -> String {
        match self.case.is_empty() {
            true => self.name.into(),
            false => format!("{} ({})", self.name, self.case),
        }
    }

    /// What to call its sensitivity control. Among many warps, stalls can save time.
    pub fn plant_name(&self) -> &'static str {
        match self.planted.is_some_and(|it| it.estimate < 0.0) {
            true => "Planted stalls, which saved time",
            false => "A planted slowdown",
        }
    }
}

/// How soon a reader should look at a mutant.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Attention {
    Contradicted,
    /// Something happened that no `expect` foretold.
    Finding,
    Unsettled,
    /// Something happened, as expected.
    Foretold,
    Calm,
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
            (None, Inconclusive | Withheld) => Attention::Unsettled,
            (None, _) => Attention::Finding,
        }
    }
}

pub fn groups(results: &Results) -> Vec<Group<'_>> {
    let (mut groups, mut group_of) = (Vec::new(), Vec::new());
    let experiments = &results.experiments;
    let sweeps = experiments
        .chunk_by(|a, b| a.name == b.name && !b.case.is_empty() && a.case.keys().eq(b.case.keys()));
    for cases in sweeps
        .map(<[_]>::len)
        .chain(results.workload.as_ref().map(|_| 1))
    {
        let start = group_of.len();
        group_of.resize(start + cases, groups.len());
        groups.push(Group {
            cases: start..group_of.len(),
            mutants: Vec::new(),
            detailed: Vec::new(),
        });
    }
    // Contradictions lead. Then each kind of finding gets one turn before any gets a second.
    let mut turns = BTreeMap::new();
    let mut queue = Vec::new();
    for mutant in &results.mutants {
        let Some(&group) = group_of.get(mutant.experiment) else {
            continue;
        };
        groups[group].mutants.push(mutant);
        if mutant.verdict != Verdict::Skipped {
            let kind = (group, &mutant.mutation, mutant.verdict);
            let turn: &mut usize = turns.entry(kind).or_default();
            let attention = Attention::of(mutant);
            let waits = match attention {
                Attention::Contradicted => false,
                Attention::Calm => true,
                _ => *turn > 0,
            };
            let place = (waits, attention, *turn);
            queue.push((place, group, mutant));
            *turn += 1;
        }
    }
    queue.sort_by_key(|&(place, ..)| place);
    queue.truncate(DETAILED);
    queue.sort_by_key(|&((_, attention, _), _, mutant)| (attention, mutant.id));
    for (_, group, mutant) in queue {
        groups[group].detailed.push(mutant);
    }
    groups
}

/// How many mutants got each verdict.
pub fn tally<'a>(mutants: impl IntoIterator<Item = &'a MutantResult>) -> BTreeMap<Verdict, usize> {
    let mut counts = BTreeMap::new();
    for mutant in mutants {
        *counts.entry(mutant.verdict).or_default() += 1;
    }
    counts
}
