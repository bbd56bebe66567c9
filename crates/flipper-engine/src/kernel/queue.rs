//! What the GPUs of one run share: the mutants that are left, and the recorder.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use flipper_base::error::Result;
use flipper_core::judge::Judge;
use flipper_core::judge::record::Record;
use flipper_core::plan::{Mutant, Plan};
use flipper_store::bundle::Bundle;

use crate::{Event, Monitor, Recorder};

pub struct Queue<'a, 'p> {
    pub plan: &'p Plan,
    pub bundle: Option<&'p Bundle>,
    pub monitor: &'a Monitor,
    total: usize,
    /// When a captured program's budget runs out.
    deadline: Option<Instant>,
    shared: Mutex<Shared<'a, 'p>>,
}

struct Shared<'a, 'p> {
    recorder: &'a mut Recorder<'p>,
    /// Each experiment's mutants that nobody has taken.
    pending: Vec<VecDeque<&'p Mutant>>,
    /// What each GPU's thread took last.
    claimed: HashMap<ThreadId, Vec<&'p Mutant>>,
    done: usize,
    /// Whose record was written last.
    writer: Option<usize>,
    stopped: bool,
}

impl<'a, 'p> Queue<'a, 'p> {
    pub(super) fn new(
        plan: &'p Plan,
        recorder: &'a mut Recorder<'p>,
        monitor: &'a Monitor,
    ) -> Queue<'a, 'p> {
        let mut pending = vec![VecDeque::new(); plan.experiments.len()];
        for mutant in recorder.judge.unseen() {
            pending[mutant.experiment].push_back(mutant);
        }
        let total = pending.iter().map(VecDeque::len).sum();
        monitor.tell(Event::Progress { done: 0, total });
        let budget = plan.allotment(0).map(|allotment| allotment.budget_seconds);
        let budget = budget.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        Queue {
            plan,
            bundle: recorder.bundle,
            monitor,
            total,
            deadline: budget.and_then(|budget| Instant::now().checked_add(budget)),
            shared: Mutex::new(Shared {
                recorder,
                pending,
                claimed: HashMap::new(),
                done: 0,
                writer: None,
                stopped: false,
            }),
        }
    }

    pub fn record(&self, stint: usize, record: Record) -> Result<()> {
        let mut shared = self.lock();
        if shared.writer.replace(stint) != Some(stint) {
            shared.recorder.record(Record::Stint { number: stint })?;
        }
        let is_mutant = matches!(record, Record::Mutant(_));
        shared.recorder.record(record)?;
        if is_mutant {
            shared.done += 1;
            let (done, total) = (shared.done, self.total);
            self.monitor.tell(Event::Progress { done, total });
        }
        Ok(())
    }

    pub fn ask<T>(&self, question: impl FnOnce(&Judge<'p>) -> T) -> T {
        question(&self.lock().recorder.judge)
    }

    /// Whether more of this experiment may be launched.
    pub fn is_open(&self, experiment: usize) -> bool {
        let shared = self.lock();
        let judge = &shared.recorder.judge;
        let has_time = self
            .deadline
            .is_none_or(|deadline| Instant::now() < deadline);
        let goes_on = has_time && !shared.stopped && self.monitor.check().is_ok();
        goes_on && !judge.gpu_is_unsound() && judge.void(experiment).is_none()
    }

    /// How many mutants nobody has taken.
    pub fn pending(&self, experiment: usize) -> usize {
        self.lock().pending[experiment].len()
    }

    /// The ids of up to `most` mutants that would be taken next.
    pub fn upcoming(&self, experiment: usize, most: usize) -> Vec<usize> {
        let shared = self.lock();
        let pending = shared.pending[experiment].iter().take(most);
        pending.map(|mutant| mutant.id).collect()
    }

    /// Takes up to `most` mutants from the queue.
    pub fn claim(&self, experiment: usize, most: usize) -> Vec<&'p Mutant> {
        let mut shared = self.lock();
        let pending = &mut shared.pending[experiment];
        let mutants: Vec<_> = pending.drain(..most.min(pending.len())).collect();
        shared
            .claimed
            .insert(thread::current().id(), mutants.clone());
        mutants
    }

    /// Returns the mutants that this thread took and has not recorded, to be taken first.
    pub fn give_back(&self) {
        let mut shared = self.lock();
        let claimed = shared.claimed.remove(&thread::current().id());
        let unseen: HashSet<usize> = shared
            .recorder
            .judge
            .unseen()
            .map(|mutant| mutant.id)
            .collect();
        for mutant in claimed.into_iter().flatten().rev() {
            if unseen.contains(&mutant.id) {
                shared.pending[mutant.experiment].push_front(mutant);
            }
        }
    }

    /// How many mutants have been recorded.
    pub fn done(&self) -> usize {
        self.lock().done
    }

    /// Tells every GPU to end with the mutant that it is on.
    pub fn stop(&self) {
        self.lock().stopped = true;
    }

    fn lock(&self) -> MutexGuard<'_, Shared<'a, 'p>> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
