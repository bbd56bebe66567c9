//! Looking a finished run's figures up by experiment and case.

use flipper_core::judge::MutantResult;
use flipper_core::judge::record::Ending;
use flipper_core::plan::{Backend, Site};
use flipper_sass::{Field, Table, Target};
use flipper_stats::median;
use serde_json::Value;

use crate::study::campaign::Finished;
use flipper_core::claims::Estimate;

pub struct Measured<'a> {
    pub finished: &'a Finished,
}

/// One case of one experiment.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    measured: &'a Measured<'a>,
    pub index: usize,
}

impl<'a> Measured<'a> {
    pub fn on_gpu(&self) -> bool {
        self.finished.results.backend == Backend::Gpu
    }

    /// What the code was built for.
    pub fn target(&self) -> Option<Target> {
        self.finished.plan.experiments.first()?.target.parse().ok()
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
    pub fn cases(&'a self, experiment: &str) -> Vec<Case<'a>> {
        let all = self.finished.plan.experiments.iter().enumerate();
        all.filter(|(_, planned)| planned.file.strip_prefix("builtin:") == Some(experiment))
            .map(|(index, _)| Case {
                measured: self,
                index,
            })
            .collect()
    }

    /// The case that runs this kernel with these swept values.
    pub fn case(
        &'a self,
        experiment: &str,
        kernel: &str,
        values: &[(&str, u64)],
    ) -> Option<Case<'a>> {
        self.cases(experiment).into_iter().find(|case| {
            self.finished.plan.experiments[case.index].kernel == kernel
                && values
                    .iter()
                    .all(|&(key, value)| case.value(key) == Some(value))
        })
    }
}

impl<'a> Case<'a> {
    /// The number that `[sweep]` gave a key.
    pub fn value(self, key: &str) -> Option<u64> {
        let case = &self.measured.finished.plan.experiments[self.index].case;
        case.get(key).and_then(Value::as_u64)
    }

    pub fn is_void(self) -> bool {
        self.measured.finished.results.experiments[self.index]
            .void
            .is_some()
    }

    /// The original's cycles on the GPU.
    pub fn time(self) -> Option<Estimate> {
        let medians = self.measured.finished.results.experiments[self.index]
            .outcome
            .baseline_times();
        // The extremes of 8 independent loads miss their median 1 time in 128.
        (!medians.is_empty() && !self.is_void()).then(|| Estimate {
            value: median(medians),
            low: medians.iter().copied().fold(f64::INFINITY, f64::min),
            high: medians.iter().copied().fold(0.0, f64::max),
        })
    }

    /// The model's warp instructions and their mean number of active lanes, if it finished.
    pub fn issued(self) -> Option<(u64, f64)> {
        let model = self.measured.finished.results.experiments[self.index]
            .model
            .as_ref()?;
        let is_whole = model.end == Ending::Finished && model.sampled.is_none();
        is_whole.then_some((model.instructions, model.active_lanes))
    }

    pub fn mutants(self) -> impl Iterator<Item = &'a MutantResult> {
        let mutants = self.measured.finished.results.mutants.iter();
        mutants.filter(move |mutant| mutant.experiment == self.index)
    }
}

/// Whether a patch gives the instruction a guard that never holds.
pub fn switches_off(site: &Site) -> bool {
    const NOT_TRUE: u64 = 0xf;
    [site.before, site.after].map(|word| Field::GUARD.get(word) == NOT_TRUE) == [false, true]
}
