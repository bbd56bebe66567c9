//! Looking a finished run's figures up by experiment and case.

use crate::judge::record::Ending;
use crate::judge::{MutantResult, Results};
use crate::plan::{Backend, Plan, Site};
use flipper_sass::{Field, Table, Target};
use flipper_stats::median;
use serde_json::Value;

use super::Estimate;

/// What a bundle holds besides its plan and its records. `None` is a file that cannot be read.
pub trait BundleFiles {
    /// An experiment's original.
    fn cubin(&self, experiment: usize) -> Option<Vec<u8>>;
    /// The `.npy` file of what that left in a buffer.
    fn npy(&self, experiment: usize, buffer: &str) -> Option<Vec<u8>>;
}

/// The cases of a judged run.
pub struct Cases<'a> {
    pub plan: &'a Plan,
    pub results: &'a Results,
    pub files: &'a dyn BundleFiles,
}

/// The warp instructions of a launch, and their mean number of active lanes.
pub struct Issued {
    pub instructions: u64,
    pub active_lanes: f64,
}

/// One case of one experiment.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    cases: &'a Cases<'a>,
    pub index: usize,
}

impl<'a> Cases<'a> {
    pub fn on_gpu(&self) -> bool {
        self.results.backend == Backend::Gpu
    }

    /// What the code was built for.
    pub fn target(&self) -> Option<Target> {
        self.plan.experiments.first()?.target.parse().ok()
    }

    pub fn table(&self) -> Option<Table> {
        self.target().and_then(Table::for_target)
    }

    /// Why a figure is missing.
    pub fn lack(&self) -> &'static str {
        match self.on_gpu() {
            true => "Its experiment is void, or was not run.",
            false => "It needs a GPU.",
        }
    }

    /// The cases of a built-in experiment, in the order of its sweep.
    pub fn of(&'a self, experiment: &str) -> Vec<Case<'a>> {
        let all = self.plan.experiments.iter().enumerate();
        all.filter(|(_, planned)| planned.built_in() == Some(experiment))
            .map(|(index, _)| Case { cases: self, index })
            .collect()
    }

    /// The case that runs this kernel with these swept values.
    pub fn find(
        &'a self,
        experiment: &str,
        kernel: &str,
        values: &[(&str, u64)],
    ) -> Option<Case<'a>> {
        self.of(experiment).into_iter().find(|case| {
            self.plan.experiments[case.index].kernel == kernel
                && values
                    .iter()
                    .all(|&(key, value)| case.value(key) == Some(value))
        })
    }
}

impl<'a> Case<'a> {
    /// The number that `[sweep]` gave a key.
    pub fn value(self, key: &str) -> Option<u64> {
        let case = &self.cases.plan.experiments[self.index].case;
        case.get(key).and_then(Value::as_u64)
    }

    pub fn is_void(self) -> bool {
        self.cases.results.experiments[self.index].void.is_some()
    }

    /// The original's cycles on the GPU.
    pub fn time(self) -> Option<Estimate> {
        let medians = self.cases.results.experiments[self.index]
            .outcome
            .baseline_times();
        // The extremes of 8 independent loads miss their median 1 time in 128.
        (!medians.is_empty() && !self.is_void()).then(|| Estimate {
            value: median(medians),
            low: medians.iter().copied().fold(f64::INFINITY, f64::min),
            high: medians.iter().copied().fold(0.0, f64::max),
        })
    }

    /// The model's run of the original, if it ran all of it to the end.
    pub fn modelled(self) -> Option<Issued> {
        let model = self.cases.results.experiments[self.index].model.as_ref()?;
        let is_whole = model.end == Ending::Finished && model.sampled.is_none();
        is_whole.then_some(Issued {
            instructions: model.instructions,
            active_lanes: model.active_lanes,
        })
    }

    pub fn mutants(self) -> impl Iterator<Item = &'a MutantResult> {
        let mutants = self.cases.results.mutants.iter();
        mutants.filter(move |mutant| mutant.experiment == self.index)
    }
}

/// Whether a patch gives the instruction a guard that never holds.
pub fn switches_off(site: &Site) -> bool {
    const NOT_TRUE: u64 = 0xf;
    [site.before, site.after].map(|word| Field::GUARD.get(word) == NOT_TRUE) == [false, true]
}
