//! A workload's records, and what they show so far.

use std::collections::{BTreeMap, BTreeSet};

use flipper_sass::Table;
use flipper_stats::{Block, Conclusion, median};
use serde::{Deserialize, Serialize};

use crate::judge::controls::Controls;
use crate::judge::mismatch::{Mismatch, launches_for};
use crate::judge::note::Note;
use crate::judge::times::{Times, TimingTests};
use crate::plan::Plan;
use crate::plan::copies::Variant;
use crate::plan::workload::Program;

/// A margin says little of kernels whose own time it lets change by more than this.
const LOOSEST_PERCENT: f64 = 25.0;

/// A slowdown for the sensitivity control.
#[derive(Debug, Serialize, Deserialize)]
pub struct WorkloadPlant {
    /// The mutant at whose sites it lies. Under the first rules it filled the kernels.
    #[serde(default)]
    pub mutant: Option<usize>,
    pub kernels: BTreeSet<String>,
    /// Of the stall cycles that their instructions have room for.
    pub share: f64,
    pub sha256: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RunStage {
    /// Under CUPTI. Its times are not used.
    Trace,
    /// To size the margin and the slowdowns.
    Calibration,
    Round(usize),
    /// The original again, after another variant failed.
    Recheck,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ProgramRun {
    pub variant: Variant,
    pub stage: RunStage,
    pub failure: Option<RunFailure>,
    /// What shows that it did not use just its copies.
    pub unmapped: Option<String>,
    pub times: Vec<f64>,
    /// Of each compared output.
    pub sha256: Vec<String>,
    /// From the original's first run.
    pub differences: Vec<String>,
    /// What it printed or wrote that is not compared.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unobserved: BTreeSet<String>,
    #[serde(rename = "trace")]
    pub launch_log: Option<Result<LaunchLog, String>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RunFailure {
    pub hang: bool,
    pub cause: String,
}

/// What CUPTI saw of one run.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct LaunchLog {
    pub all: Launches,
    /// The patched kernels that were launched.
    pub patched: BTreeMap<String, Launches>,
    /// Those of them that the driver loaded with the patched words, and without.
    pub intact: BTreeSet<String>,
    pub unpatched: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Launches {
    pub launches: u64,
    pub nanoseconds: u64,
}

impl LaunchLog {
    /// The patched kernels' share of all kernels' time.
    pub fn share(&self) -> f64 {
        let time: f64 = self
            .patched
            .values()
            .map(|launches| launches.nanoseconds as f64)
            .sum();
        time / self.all.nanoseconds.max(1) as f64
    }
}

impl Launches {
    pub fn add(&mut self, nanoseconds: u64) {
        self.launches += 1;
        self.nanoseconds = self.nanoseconds.saturating_add(nanoseconds);
    }
}

pub struct Runs<'a> {
    pub plan: &'a Plan,
    pub program: &'a Program,
    pub plants: Vec<WorkloadPlant>,
    pub all: Vec<ProgramRun>,
    pub out_of_time: bool,
}

impl<'a> Runs<'a> {
    /// `None` unless the plan is a workload's.
    pub fn new(plan: &'a Plan) -> Option<Runs<'a>> {
        Some(Runs {
            plan,
            program: plan.workload.as_ref()?,
            plants: Vec::new(),
            all: Vec::new(),
            out_of_time: false,
        })
    }

    pub fn of(&self, variant: Variant) -> impl Iterator<Item = &ProgramRun> {
        self.all.iter().filter(move |run| run.variant == variant)
    }

    pub fn failure(&self, variant: Variant) -> Option<&RunFailure> {
        self.of(variant).find_map(|run| run.failure.as_ref())
    }

    pub fn difference(&self, variant: Variant) -> Option<String> {
        let run = self.of(variant).find(|run| !run.differences.is_empty())?;
        Some(run.differences.join("; "))
    }

    /// Whose the variant's wrong results are. Each round is a block.
    pub fn mismatch(&self, variant: Variant) -> Mismatch {
        let mut wrong = Vec::from_iter(
            self.of(variant)
                .filter(|run| !run.differences.is_empty())
                .map(|run| run.stage),
        );
        wrong.dedup();
        Mismatch::of(
            self.plan,
            wrong.len(),
            self.difference(Variant::Original).is_some(),
        )
    }

    /// Whether all of a mutant's sites in the launched kernels are barriers and syncs, of which a
    /// whole program cannot show that they met a split warp.
    pub fn lacks_split(&self, id: usize) -> bool {
        let table = self.program.target.parse().ok().and_then(Table::for_target);
        let launched = self.launched(id);
        let kernels = self.plan.mutants[id]
            .kernels()
            .iter()
            .filter(|kernel| launched.contains(&kernel.mangled));
        let mut sites = kernels.flat_map(|kernel| &kernel.words);
        self.plan.rules.needs_split()
            && sites.all(|site| table.is_none_or(|table| site.needs_split(&table)))
    }

    /// Whether a mutant might yet be `no-effect`.
    pub fn may_be_null(&self, id: usize) -> bool {
        let variant = Variant::Mutant(id);
        !self.is_spent(variant)
            && !self.lacks_split(id)
            && self.difference(variant).is_none()
            && self
                .times(variant)
                .is_none_or(|times| times.conclusion() != Conclusion::Effect)
    }

    /// Why the variant, or the original beside it, cannot be said to have run its own code.
    pub fn undelivered(&self, variant: Variant) -> Option<String> {
        let mut runs = self.of(variant).chain(self.of(Variant::Original));
        runs.find_map(|run| run.unmapped.clone()).or_else(|| {
            let name = self.launch_log(variant).ok()?.unpatched.first()?;
            Some(format!("the driver loaded `{name}` without the patch"))
        })
    }

    /// Whether more runs of the variant would tell nothing.
    pub fn is_spent(&self, variant: Variant) -> bool {
        let differs = match variant {
            Variant::Mutant(_) => self.mismatch(variant) == Mismatch::Mutants,
            _ => self.difference(variant).is_some(),
        };
        differs || self.failure(variant).is_some() || self.undelivered(variant).is_some()
    }

    pub fn launch_log(&self, variant: Variant) -> Result<&LaunchLog, &str> {
        let log = self.of(variant).find_map(|run| run.launch_log.as_ref());
        log.ok_or("no run was traced")?
            .as_ref()
            .map_err(String::as_str)
    }

    /// A mutant's patched kernels that were seen to be launched.
    pub fn launched(&self, id: usize) -> BTreeSet<String> {
        let log = self.launch_log(Variant::Mutant(id)).into_iter();
        log.flat_map(|log| log.patched.keys().cloned()).collect()
    }

    /// Says so if a mutant's kernels take too little of the time for the margin to bound theirs.
    pub fn dilution(&self, id: usize) -> Option<Note> {
        let share = self.launch_log(Variant::Mutant(id)).ok()?.share();
        let margin_percent = self.program.margin_percent;
        (share > 0.0 && margin_percent / share > LOOSEST_PERCENT).then(|| Note::Diluted {
            mutation: self.plan.mutants[id].mutation.clone(),
            share,
            margin_percent,
        })
    }

    /// A variant's typical time while calibrating.
    pub fn calibrated(&self, variant: Variant) -> Option<f64> {
        let runs = self
            .of(variant)
            .filter(|run| run.stage == RunStage::Calibration);
        let timed = runs.filter(|run| !run.times.is_empty());
        let times: Vec<f64> = timed.map(|run| median(&run.times)).collect();
        (!times.is_empty()).then(|| median(&times))
    }

    pub fn margin(&self) -> Option<f64> {
        Some(self.calibrated(Variant::Original)? * self.program.margin_percent / 100.0)
    }

    /// The variant's two runs of each round, with the original's two.
    pub fn blocks(&self, variant: Variant) -> Vec<Block> {
        let by_round = |variant| {
            let mut rounds = BTreeMap::<usize, Vec<Vec<f64>>>::new();
            for run in self.of(variant).filter(|run| run.failure.is_none()) {
                if let RunStage::Round(round) = run.stage {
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

    /// The first look that gave a conclusion, or else the latest. A plant has only its typical time.
    pub fn times(&self, variant: Variant) -> Option<Times> {
        let tests = TimingTests {
            whole_kernel_share: 0.0,
            plan: self.plan,
            margin: self.margin()?,
            in_cycles: false,
            clock_khz: 0,
        };
        let (
            blocks,
            Program {
                unit,
                margin_percent,
                ..
            },
        ) = (self.blocks(variant), self.program);
        let look = |&count: &usize| {
            let mut times = tests.steps(blocks.get(..count)?, unit, *margin_percent)?;
            times
                .others
                .retain(|_| !matches!(variant, Variant::Plant(_)));
            Some(times)
        };
        let looks: Vec<Times> = self.looks().iter().filter_map(look).collect();
        let concluded = looks
            .iter()
            .find(|times| times.conclusion() != Conclusion::Undecided);
        concluded.or(looks.last()).cloned()
    }

    /// A plan of format 1 does not list them.
    fn looks(&self) -> &[usize] {
        match &self.plan.looks[..] {
            [] => &flipper_stats::LOOKS,
            looks => looks,
        }
    }

    /// Whether the variant's comparison has ended.
    pub fn is_settled(&self, variant: Variant) -> bool {
        let conclusion = self.times(variant).map(|times| times.conclusion());
        let is_last = self
            .looks()
            .last()
            .is_some_and(|&last| self.blocks(variant).len() >= last);
        let is_timed =
            is_last || conclusion.is_some_and(|conclusion| conclusion != Conclusion::Undecided);
        self.is_spent(variant)
            || match variant {
                Variant::Mutant(_) if self.difference(variant).is_some() => is_last,
                Variant::Mutant(id) if self.may_be_null(id) => {
                    is_timed && self.of(variant).count() >= launches_for(self.program.wrong_one_in)
                }
                _ => is_timed,
            }
    }

    pub fn is_void(&self) -> bool {
        self.controls().void.is_some()
    }

    pub(in crate::judge) fn controls(&self) -> Controls {
        let mut controls = Controls::new(&self.program.unit);
        controls.time = self.calibrated(Variant::Original);
        controls.margin = self.margin().unwrap_or(0.0);
        for variant in [Variant::Original, Variant::Duplicate] {
            if let Some(failure) = self.failure(variant) {
                controls.original_failed(&failure.cause);
            }
            if let Some(difference) = self.difference(variant) {
                controls.original_varied("run", &difference, "");
            }
        }
        let is_delivered = self.undelivered(Variant::Duplicate).is_none();
        controls.take_quiet(self.times(Variant::Duplicate).filter(|_| is_delivered));
        controls
    }
}
