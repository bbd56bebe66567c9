//! What one image did over all its loads, which is what a comparison of two bundles needs.

use flipper_gpu::{Stop, StopKind};
use flipper_stats::{Arm, Block, median};
use strum::Display;

use super::record::{Ending, Observed, Prediction, ReadBack, Trial};
use crate::buffer::Difference;
use crate::plan::{Backend, Route};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[strum(serialize_all = "kebab-case")]
pub enum End {
    Finishes,
    Hangs,
    Faults,
    #[strum(to_string = "is rejected")]
    IsRejected,
}

#[derive(Debug, Default)]
pub struct Seen {
    /// Whether the run got as far as this image.
    pub recorded: bool,
    /// How it ended, unless nothing ran it, and why if not well.
    pub end: Option<End>,
    pub cause: Option<String>,
    /// Each distinct way in which a load's buffers differed from the original's.
    pub differences: Vec<Vec<Difference>>,
    /// Each distinct result of reading its code back.
    pub code: Vec<ReadBack>,
    /// Whether a reporter was ever read in its place.
    pub by_reporter: bool,
    /// An original's median time in each load, or a mutant's difference in each block.
    pub times: Vec<f64>,
    /// Those of an original's times that are its baseline's.
    pub baseline_times: Vec<f64>,
    /// What an original's first launch left, if that was asked for.
    pub buffers: Vec<Vec<u8>>,
}

impl Seen {
    pub(super) fn of_mutant(backend: Backend, observed: &Observed) -> Seen {
        let mut seen = Seen::default();
        seen.take_prediction(backend, observed.model.as_ref());
        if let Some(trial) = &observed.trial {
            seen.take(trial, Arm::Mutant);
            let is_timed = |block: &&Block| {
                let mut loads = block.original.iter().chain(&block.mutant);
                loads.all(|times| !times.is_empty())
            };
            let blocks = trial.blocks();
            seen.times = blocks
                .iter()
                .filter(is_timed)
                .map(Block::difference)
                .collect();
            if trial.loads.iter().all(|load| load.untimed > 0) {
                seen.take(&observed.checks, Arm::Mutant);
            }
        }
        seen
    }

    /// Beside a GPU the model only rehearses, so its prediction counts only where it is the backend.
    pub(super) fn take_prediction(&mut self, backend: Backend, prediction: Option<&Prediction>) {
        let is_first = !std::mem::replace(&mut self.recorded, true);
        let prediction = prediction.filter(|_| is_first && backend == Backend::Model);
        let runs = prediction.map_or(&[][..], |it| &it.runs);
        let finished = runs.iter().find(|run| run.end == Ending::Finished);
        if let Some(run) = finished.or(runs.first()) {
            match &run.end {
                Ending::Finished => self.end = Some(End::Finishes),
                Ending::Hang(cause) => self.fail(End::Hangs, cause),
                Ending::Fault(cause) => self.fail(End::Faults, cause),
                Ending::Unmodelled(_) => {}
            }
            self.differences.push(run.differences.clone());
        }
    }

    pub(super) fn take_baseline(&mut self, trial: &Trial) {
        let known = self.times.len();
        self.take_original(trial);
        self.baseline_times = self.times[known..].to_vec();
    }

    /// Both arms of an original's trials are the original.
    pub(super) fn take_original(&mut self, trial: &Trial) {
        self.take(trial, Arm::Original);
        self.take(trial, Arm::Mutant);
        let timed = trial.loads.iter().filter(|load| !load.times.is_empty());
        self.times.extend(timed.map(|load| median(&load.times)));
    }

    pub(super) fn take(&mut self, trial: &Trial, arm: Arm) {
        for load in trial.loads.iter().filter(|load| load.arm == arm) {
            self.end.get_or_insert(End::Finishes);
            add_new(&mut self.differences, &load.differences);
            self.by_reporter |= load.route == Route::Reporter;
            // Screening launches a load once, and does not read it back.
            if !load.times.is_empty() || load.untimed > 0 {
                add_new(&mut self.code, &load.code);
            }
        }
        if let Some((_, Stop { kind, cause })) = trial.stop.as_ref().filter(|stop| stop.0 == arm) {
            match kind {
                StopKind::Hang => self.fail(End::Hangs, cause),
                StopKind::Fault => self.fail(End::Faults, cause),
                StopKind::Rejected => self.fail(End::IsRejected, cause),
                StopKind::Unreadable => self.code.push(ReadBack::Unread(cause.clone())),
            }
        }
    }

    fn fail(&mut self, end: End, cause: &str) {
        (self.end, self.cause) = (Some(end), Some(cause.to_owned()));
    }
}

pub fn add_new<T: Clone + PartialEq>(distinct: &mut Vec<T>, value: &T) {
    if !distinct.contains(value) {
        distinct.push(value.clone());
    }
}
