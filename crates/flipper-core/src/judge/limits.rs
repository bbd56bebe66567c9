//! What a `no-effect` leaves open, as figures and in words.

use std::collections::BTreeSet;

use flipper_base::text::amount;
use flipper_gpu::{Poison, Strain};
use flipper_stats::{Block, hidden_slow_share};
use serde::Serialize;

use super::mismatch::wrong_one_in;
use super::record::Sample;
use super::results::Matched;
use super::times::{TimeMeasure, Times};
use crate::buffer::{FloatRange, Tolerance};
use crate::plan::{Experiment, Filling, PlannedArgument, Unordered};

#[derive(Clone, Debug, Serialize)]
pub struct Limits {
    /// No element of the `cycles` buffer moved by more than this.
    pub elements: Option<f64>,
    /// Nor did the whole kernel's time,
    pub whole_kernel_ns: Option<f64>,
    /// or the total of a program's steps.
    pub total: Option<f64>,
    /// Launches or steps that are slow in the mutant alone could be as common as 1 in so many.
    pub slow_one_in: u64,
    /// Never: it is cold, and its time says more of the load than of the code.
    pub first_launch_timed: bool,
    /// Wrong results could be as common as 1 in so many.
    pub wrong_one_in: u64,
    /// How many sets of fresh inputs it was right on.
    pub fresh_inputs: usize,
    /// So random inputs that it gets wrong could be as common as 1 in so many, if that is a bound.
    pub wrong_input_one_in: Option<u64>,
    /// Its random floats had no values outside these ranges.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub random_floats: Vec<RandomFloats>,
    /// The launches under harsher conditions that it was right in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub harsh: Option<Harshness>,
    pub tolerances: Vec<Tolerated>,
    /// The outputs that were not compared element by element.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unordered: Vec<Unordered>,
    /// Whether a store could be left out unseen, where the kernel wrote what was there already.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stale_stores: bool,
    /// What was written and not compared,
    pub unobserved: Vec<String>,
    /// and those of them in which the mutant left other values than the original.
    pub unobserved_differ: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Tolerated {
    pub buffer: String,
    #[serde(flatten)]
    pub tolerance: Tolerance,
    /// Whether the mutant's values did differ within it.
    pub used: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct RandomFloats {
    pub buffer: String,
    #[serde(flatten)]
    pub range: FloatRange,
}

impl RandomFloats {
    pub fn of(experiment: &Experiment) -> Vec<RandomFloats> {
        let floats = |argument: &PlannedArgument| match argument.filling? {
            Filling::RandomFloats(range) => Some(RandomFloats {
                buffer: argument.name.clone(),
                range,
            }),
            _ => None,
        };
        experiment.arguments.iter().filter_map(floats).collect()
    }

    /// Such as `random floats lie from 0 to 1`, with each range once.
    pub fn clause<'a>(all: impl IntoIterator<Item = &'a RandomFloats>) -> Option<String> {
        let words =
            |floats: &RandomFloats| format!("from {} to {}", floats.range.low, floats.range.high);
        let ranges = Vec::from_iter(BTreeSet::from_iter(all.into_iter().map(words)));
        (!ranges.is_empty()).then(|| format!("random floats lie {}", ranges.join(" or ")))
    }
}

/// How many launches met each of the harsher conditions.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Harshness {
    pub cold_cache: usize,
    pub other_work: usize,
    /// How many different poisons they had.
    pub poisons: usize,
}

impl Harshness {
    pub fn of<'a>(loads: impl Iterator<Item = &'a Sample>) -> Harshness {
        let (mut harshness, mut poisons) = (Harshness::default(), BTreeSet::new());
        for load in loads {
            // A load of any length went through its conditions in turn.
            let (launches, kinds) = (load.untimed.saturating_add(1), load.conditions.len());
            for (place, conditions) in load.conditions.iter().enumerate().take(launches) {
                let count = match conditions.strain {
                    Strain::ColdCache => &mut harshness.cold_cache,
                    Strain::OtherWork => &mut harshness.other_work,
                    Strain::None => &mut 0,
                };
                *count = count.saturating_add((launches - place).div_ceil(kinds));
                poisons.insert(conditions.poison);
            }
        }
        Harshness {
            poisons: poisons.len(),
            ..harshness
        }
    }

    pub fn is_complete(self) -> bool {
        self.cold_cache > 0 && self.other_work > 0 && self.poisons > Poison::OTHERS.len()
    }
}

impl Limits {
    /// The limits on time and on wrong results. The rest is empty.
    pub fn new(times: &Times, blocks: &[Block], margin: f64, matched: Matched) -> Limits {
        let bound = |is: fn(TimeMeasure) -> bool| {
            let own = times.others.iter().filter(|other| is(other.measure));
            own.map(|other| other.bound()).reduce(f64::max)
        };
        let (Matched::Launches(right) | Matched::Runs(right)) = matched;
        Limits {
            elements: bound(|measure| matches!(measure, TimeMeasure::Element { .. })),
            whole_kernel_ns: bound(|measure| measure == TimeMeasure::WholeKernel),
            total: bound(|measure| measure == TimeMeasure::Total),
            slow_one_in: hidden_slow_share(blocks, margin).recip() as u64,
            first_launch_timed: false,
            wrong_one_in: wrong_one_in(right),
            fresh_inputs: 0,
            wrong_input_one_in: None,
            random_floats: Vec::new(),
            harsh: None,
            tolerances: Vec::new(),
            unordered: Vec::new(),
            stale_stores: false,
            unobserved: Vec::new(),
            unobserved_differ: Vec::new(),
        }
    }

    /// What any comparison of an experiment's buffers leaves open.
    pub fn of_comparisons(experiment: &Experiment) -> impl Iterator<Item = String> {
        let loose = experiment
            .arguments
            .iter()
            .filter(|argument| argument.tolerance.is_some());
        let loose = loose.map(|argument| format!("`{}` has a tolerance", argument.name));
        experiment
            .unordered
            .iter()
            .map(Unordered::limit)
            .chain(loose)
            .chain(RandomFloats::clause(&RandomFloats::of(experiment)))
    }

    /// The clauses that say nothing of time.
    pub fn on_results(&self) -> Vec<String> {
        let hidden = format!(
            "could hide: {}, and 1 wrong launch in {}",
            self.hidden_inputs(),
            self.wrong_one_in
        );
        self.on_buffers().into_iter().chain([hidden]).collect()
    }

    fn hidden_inputs(&self) -> String {
        match self.wrong_input_one_in {
            Some(one_in) => format!("1 random input in {one_in}"),
            None => "other inputs".into(),
        }
    }

    fn on_buffers(&self) -> Vec<String> {
        let mut clauses = Vec::from_iter(self.unordered.iter().map(Unordered::limit));
        clauses.extend(RandomFloats::clause(&self.random_floats));
        for Tolerated {
            buffer,
            tolerance,
            used,
        } in &self.tolerances
        {
            let Tolerance { absolute, relative } = tolerance;
            let size = match *relative == 0.0 {
                true => format!("{absolute}"),
                false => format!("{absolute} + {relative} of the value"),
            };
            clauses.push(match used {
                true => format!("`{buffer}` differs, but within its tolerance of {size}"),
                false => format!("`{buffer}` has a tolerance of {size}"),
            });
        }
        for name in &self.unobserved {
            clauses.push(match self.unobserved_differ.contains(name) {
                true => format!("`{name}` differs, but is not observed"),
                false => format!("`{name}` is written, but not observed"),
            });
        }
        clauses
    }

    /// The clauses that end a reason.
    pub fn clauses(&self, matched: Matched, margin: f64) -> Vec<String> {
        let (mut clauses, mut hidden) = (self.on_buffers(), Vec::new());
        if let Some(wider) = self.elements.filter(|&bound| bound > margin) {
            hidden.push(format!("{} cycles in a noisy element", amount(wider)));
        }
        let (slow, wrong) = (self.slow_one_in, self.wrong_one_in);
        hidden.push(self.hidden_inputs());
        hidden.extend(
            self.stale_stores
                .then(|| "a lost store of a value that was there already".into()),
        );
        hidden.push(match matched {
            Matched::Launches(_) => format!("1 slow launch in {slow}, 1 wrong in {wrong}, and the time of the first, cold one"),
            Matched::Runs(_) => format!("1 slow step in {slow}, 1 wrong run in {wrong}, and any time that is not printed, such as a cold first launch's"),
        });
        clauses.push(format!("could hide: {}", hidden.join(", ")));
        clauses
    }
}
