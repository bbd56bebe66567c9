//! What the GPUs of one run share: the queue of mutants, the bundle, the judge and the progress bar.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::bundle::Bundle;
use crate::judge::Judge;
use crate::judge::record::Record;
use crate::plan::{Mutant, Plan};
use crate::types::error::Result;

pub struct Ledger<'a, 'p> {
    pub plan: &'p Plan,
    pub bundle: &'a Bundle,
    pub progress: ProgressBar,
    shared: Mutex<Shared<'a, 'p>>,
}

struct Shared<'a, 'p> {
    judge: &'a mut Judge<'p>,
    /// Each experiment's mutants that nobody has taken.
    pending: Vec<VecDeque<&'p Mutant>>,
    /// Whose record was written last.
    writer: Option<usize>,
    stopped: bool,
}

impl<'a, 'p> Ledger<'a, 'p> {
    pub fn new(plan: &'p Plan, bundle: &'a Bundle, judge: &'a mut Judge<'p>) -> Ledger<'a, 'p> {
        let mut pending = vec![VecDeque::new(); plan.experiments.len()];
        for mutant in judge.unseen() {
            pending[mutant.experiment].push_back(mutant);
        }
        let style = ProgressStyle::with_template("{bar:24} {pos}/{len} {elapsed} {wide_msg}");
        let progress = ProgressBar::new(pending.iter().map(|mutants| mutants.len() as u64).sum())
            .with_style(style.unwrap_or(ProgressStyle::default_bar()))
            .with_finish(ProgressFinish::AndClear);
        let shared = Mutex::new(Shared {
            judge,
            pending,
            writer: None,
            stopped: false,
        });
        Ledger {
            plan,
            bundle,
            progress,
            shared,
        }
    }

    pub fn record(&self, stint: usize, record: Record) -> Result<()> {
        if matches!(record, Record::Mutant(_)) {
            self.progress.inc(1);
        }
        let mut shared = self.lock();
        let marker = (shared.writer.replace(stint) != Some(stint))
            .then_some(Record::Stint { number: stint });
        marker.into_iter().chain([record]).try_for_each(|record| {
            self.bundle.append(&record)?;
            shared.judge.take(record)
        })
    }

    pub fn ask<T>(&self, question: impl FnOnce(&Judge<'p>) -> T) -> T {
        question(self.lock().judge)
    }

    /// Whether more of this experiment may be launched.
    pub fn is_open(&self, experiment: usize) -> bool {
        let shared = self.lock();
        !shared.stopped && !shared.judge.gpu_is_unsound() && shared.judge.void(experiment).is_none()
    }

    /// How many mutants nobody has taken.
    pub fn pending(&self, experiment: usize) -> usize {
        self.lock().pending[experiment].len()
    }

    /// Takes up to `most` mutants from the queue.
    pub fn claim(&self, experiment: usize, most: usize) -> Vec<&'p Mutant> {
        let pending = &mut self.lock().pending[experiment];
        pending.drain(..most.min(pending.len())).collect()
    }

    /// Tells every GPU to end with the mutant that it is on.
    pub fn stop(&self) {
        self.lock().stopped = true;
    }

    fn lock(&self) -> MutexGuard<'_, Shared<'a, 'p>> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
