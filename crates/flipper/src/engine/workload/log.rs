//! A workload's raw observations, the lines of `observations.jsonl`, and what they show so far.

use std::collections::{BTreeMap, BTreeSet};

use flipper_stats::{Block, Conclusion, LOOKS, Timing, decide, median};
use serde::{Deserialize, Serialize};

use crate::judge::record::Environment;
use crate::judge::shift;
use crate::plan::workload::Plan;

#[derive(Serialize, Deserialize)]
#[serde(tag = "record", rename_all = "kebab-case")]
pub enum Record {
    Environment(Environment),
    Plant(Plant),
    Run(Run),
    OutOfTime,
}

/// One set of copies of the libraries.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Variant {
    Original,
    /// A second copy of the original.
    Twin,
    Mutant(usize),
    /// By its place among the plants.
    Plant(usize),
}

/// A slowdown for the sensitivity control.
#[derive(Serialize, Deserialize)]
pub struct Plant {
    pub kernels: BTreeSet<String>,
    /// Of the stall cycles that their instructions have room for.
    pub share: f64,
    pub sha256: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    /// Under CUPTI. Its times are not used.
    Trace,
    /// To size the margin and the slowdowns.
    Calibration,
    Round(usize),
    /// The original again, after another variant failed.
    Recheck,
}

#[derive(Serialize, Deserialize)]
pub struct Run {
    pub variant: Variant,
    pub stage: Stage,
    pub failure: Option<Failure>,
    /// What shows that it did not use just its copies.
    pub unmapped: Option<String>,
    pub times: Vec<f64>,
    /// Of each compared output.
    pub sha256: Vec<String>,
    /// From the original's first run.
    pub differences: Vec<String>,
    pub trace: Option<Result<Trace, String>>,
}

#[derive(Serialize, Deserialize)]
pub struct Failure {
    pub hang: bool,
    pub cause: String,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Trace {
    pub all: Launches,
    /// The patched kernels that were launched.
    pub patched: BTreeMap<String, Launches>,
    /// Those of them that the driver loaded with the patched words, and without.
    pub intact: BTreeSet<String>,
    pub unpatched: BTreeSet<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Launches {
    pub launches: u64,
    pub nanoseconds: u64,
}

impl Launches {
    pub fn add(&mut self, nanoseconds: u64) {
        self.launches += 1;
        self.nanoseconds = self.nanoseconds.saturating_add(nanoseconds);
    }
}

pub struct Log<'a> {
    pub plan: &'a Plan,
    pub environment: Option<Environment>,
    pub plants: Vec<Plant>,
    pub runs: Vec<Run>,
    pub out_of_time: bool,
}

impl<'a> Log<'a> {
    pub fn new(plan: &'a Plan) -> Log<'a> {
        Log {
            plan,
            environment: None,
            plants: Vec::new(),
            runs: Vec::new(),
            out_of_time: false,
        }
    }

    pub fn take(&mut self, record: Record) {
        match record {
            Record::Environment(environment) => self.environment = Some(environment),
            Record::Plant(plant) => self.plants.push(plant),
            Record::Run(run) => self.runs.push(run),
            Record::OutOfTime => self.out_of_time = true,
        }
    }

    pub fn of(&self, variant: Variant) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter(move |run| run.variant == variant)
    }

    pub fn failure(&self, variant: Variant) -> Option<&Failure> {
        self.of(variant).find_map(|run| run.failure.as_ref())
    }

    pub fn difference(&self, variant: Variant) -> Option<String> {
        let run = self.of(variant).find(|run| !run.differences.is_empty())?;
        Some(run.differences.join("; "))
    }

    /// Why the variant, or the original beside it, cannot be said to have run its own code.
    pub fn undelivered(&self, variant: Variant) -> Option<String> {
        let mut runs = self.of(variant).chain(self.of(Variant::Original));
        runs.find_map(|run| run.unmapped.clone()).or_else(|| {
            let name = self.trace(variant).ok()?.unpatched.first()?;
            Some(format!("the driver loaded `{name}` without the patch"))
        })
    }

    /// Whether more runs of the variant would tell nothing.
    pub fn is_spent(&self, variant: Variant) -> bool {
        self.failure(variant).is_some()
            || self.difference(variant).is_some()
            || self.undelivered(variant).is_some()
    }

    pub fn trace(&self, variant: Variant) -> Result<&Trace, &str> {
        let trace = self.of(variant).find_map(|run| run.trace.as_ref());
        trace
            .ok_or("no run was traced")?
            .as_ref()
            .map_err(String::as_str)
    }

    /// A mutant's patched kernels that were seen to be launched.
    pub fn launched(&self, id: usize) -> BTreeSet<String> {
        let trace = self.trace(Variant::Mutant(id)).into_iter();
        trace.flat_map(|it| it.patched.keys().cloned()).collect()
    }

    /// A variant's typical time while calibrating.
    pub fn calibrated(&self, variant: Variant) -> Option<f64> {
        let runs = self
            .of(variant)
            .filter(|run| run.stage == Stage::Calibration);
        let timed = runs.filter(|run| !run.times.is_empty());
        let times: Vec<f64> = timed.map(|run| median(&run.times)).collect();
        (!times.is_empty()).then(|| median(&times))
    }

    pub fn margin(&self) -> Option<f64> {
        Some(self.calibrated(Variant::Original)? * self.plan.margin_percent / 100.0)
    }

    /// The variant's two runs of each round, with the original's two.
    fn blocks(&self, variant: Variant) -> Vec<Block> {
        let by_round = |variant| {
            let mut rounds = BTreeMap::<usize, Vec<Vec<f64>>>::new();
            for run in self.of(variant).filter(|run| run.failure.is_none()) {
                if let Stage::Round(round) = run.stage {
                    rounds.entry(round).or_default().push(run.times.clone());
                }
            }
            rounds
        };
        let mut originals = by_round(Variant::Original);
        let block = |(round, runs): (usize, Vec<Vec<f64>>)| {
            Some(Block {
                original: originals.remove(&round)?.try_into().ok()?,
                mutant: runs.try_into().ok()?,
            })
        };
        by_round(variant).into_iter().filter_map(block).collect()
    }

    /// The first look that gave a conclusion, or else the latest.
    pub fn timing(&self, variant: Variant) -> Option<Timing> {
        let (blocks, margin) = (self.blocks(variant), self.margin()?);
        let look = |count| decide(blocks.get(..count)?, margin, self.plan.comparisons);
        let looks: Vec<Timing> = LOOKS.into_iter().filter_map(look).collect();
        let concluded = looks
            .iter()
            .find(|it| it.conclusion != Conclusion::Undecided);
        concluded.or(looks.last()).cloned()
    }

    /// Whether the variant's comparison has ended.
    pub fn is_settled(&self, variant: Variant) -> bool {
        let is_last = |timing: Timing| {
            timing.conclusion != Conclusion::Undecided || Some(&timing.blocks) == LOOKS.last()
        };
        self.is_spent(variant) || self.timing(variant).is_some_and(is_last)
    }

    /// Why nothing measured can be relied on.
    pub fn void(&self) -> Option<String> {
        for variant in [Variant::Original, Variant::Twin] {
            if let Some(failure) = self.failure(variant) {
                return Some(format!("the original failed: {}", failure.cause));
            }
            if let Some(difference) = self.difference(variant) {
                return Some(format!(
                    "the original's results vary from run to run: {difference}. Give the output a \
                     `tolerance`, or stop comparing it"
                ));
            }
        }
        let timing = self.timing(Variant::Twin)?;
        (timing.conclusion == Conclusion::Effect).then(|| {
            let shift = shift(&timing, &self.plan.unit);
            format!("the original against itself showed an effect: {shift}")
        })
    }
}
