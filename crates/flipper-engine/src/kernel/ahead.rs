//! Running the model ahead of the GPU on other threads, so that the GPU need not wait for it.
//!
//! Each piece of work is done once, by whichever thread comes to it first.

use std::collections::{HashMap, VecDeque};
use std::num::NonZero;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;

use flipper_base::error::{Error, Result};
use flipper_core::judge::record::Prediction;
use flipper_core::judge::{Policy, warning};
use flipper_core::plan::{Effort, Mutant, Plan, Subject};
use flipper_gpu::{Inputs, Region};
use flipper_model::Schedule;

use super::fresh;
use crate::Monitor;
use crate::model::Rehearser;

/// These threads give way to the worker, which must keep the GPU's queue full.
const NICENESS: i32 = 10;

/// A result that several threads may ask for.
type Once<T> = OnceLock<Result<T, String>>;

/// The models of some successive experiments.
pub struct Models<'a> {
    plan: &'a Plan,
    subjects: &'a [Subject],
    monitor: &'a Monitor,
    first: usize,
    data: &'a [LaunchData],
    rehearsers: Vec<Once<Rehearser<'a>>>,
    agenda: Mutex<Agenda<'a>>,
    has_work: Condvar,
}

/// What an experiment's model borrows.
#[derive(Default)]
struct LaunchData {
    memory: Once<Arc<[Region]>>,
    fresh_sets: OnceLock<Vec<Inputs>>,
}

#[derive(Default)]
struct Agenda<'a> {
    /// By experiment, so that what the GPU needs first is done first.
    jobs: VecDeque<Job<'a>>,
    /// Of the mutants that are expected, until they are recorded.
    rehearsals: HashMap<usize, Arc<Rehearsals>>,
    is_closed: bool,
}

#[derive(Default)]
struct Rehearsals {
    /// As much of the launch as the safety rules need.
    first: Once<Option<Prediction>>,
    /// With the blocks that a null also needs.
    completed: Once<Option<Prediction>>,
}

struct Job<'a> {
    experiment: usize,
    /// With none, the original.
    mutant: Option<(&'a Mutant, Arc<Rehearsals>)>,
}

/// The memory that an experiment's launch takes.
fn bytes(subject: &Subject) -> usize {
    let buffers = subject
        .job
        .buffers
        .iter()
        .map(|buffer| buffer.initial.len());
    let regions = subject
        .recording()
        .into_iter()
        .flat_map(|recording| &recording.launch.regions);
    let recorded = regions.map(|region| (region.range().end - region.range().start) as usize);
    buffers.chain(recorded).sum()
}

/// Divides the experiments into rounds that fit into memory together.
pub fn rounds(subjects: &[Subject], effort: &Effort, room: usize) -> Vec<Range<usize>> {
    let (mut rounds, mut taken) = (Vec::<Range<usize>>::new(), 0);
    for (index, subject) in subjects.iter().enumerate() {
        let size = bytes(subject) + fresh::bytes(subject, effort);
        match rounds.last_mut() {
            Some(round) if taken + size <= room => (round.end, taken) = (index + 1, taken + size),
            _ => {
                rounds.push(index..index + 1);
                taken = size;
            }
        }
    }
    rounds
}

/// Calls `work` with the models of one round. If `runs_ahead`, other threads meanwhile run what is
/// expected of the experiments that `is_open` still wants.
pub fn with_models<T>(
    plan: &Plan,
    subjects: &[Subject],
    monitor: &Monitor,
    round: Range<usize>,
    runs_ahead: bool,
    is_open: impl Fn(usize) -> bool + Sync,
    work: impl for<'a> FnOnce(&Models<'a>) -> T,
) -> T {
    let data = Vec::from_iter(round.clone().map(|_| LaunchData::default()));
    let models = Models {
        plan,
        subjects,
        monitor,
        first: round.start,
        data: &data,
        rehearsers: round.clone().map(|_| OnceLock::new()).collect(),
        agenda: Mutex::default(),
        has_work: Condvar::new(),
    };
    let largest = subjects[round].iter().map(bytes).max().unwrap_or(0);
    let room_for = plan.effort().batches.ahead_bytes / (Schedule::ALL.len() * largest).max(1);
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let threads = match runs_ahead {
        true => room_for.min(cores - 1).max(1),
        false => 0,
    };
    models.agenda().is_closed = threads == 0;
    thread::scope(|scope| {
        let _closing = Closing(&models);
        for _ in 0..threads {
            scope.spawn(|| models.serve(&is_open, threads > Schedule::ALL.len()));
        }
        work(&models)
    })
}

/// Ends the threads when it is dropped, also by a panic.
struct Closing<'m, 'a>(&'m Models<'a>);

impl Drop for Closing<'_, '_> {
    fn drop(&mut self) {
        self.0.agenda().is_closed = true;
        self.0.has_work.notify_all();
    }
}

impl<'a> Models<'a> {
    /// The memory of a recorded launch.
    pub fn memory(&self, experiment: usize) -> Result<&'a Arc<[Region]>> {
        let once = &self.data[experiment - self.first].memory;
        self.get(once, || self.subjects[experiment].memory())
    }

    pub fn fresh_sets(&self, experiment: usize) -> &'a [Inputs] {
        let once = &self.data[experiment - self.first].fresh_sets;
        once.get_or_init(|| fresh::sets(&self.subjects[experiment], self.plan.effort()))
    }

    pub fn rehearser(&self, experiment: usize) -> Result<&Rehearser<'a>> {
        self.get(&self.rehearsers[experiment - self.first], || {
            let launch = (&self.subjects[experiment], &self.memory(experiment)?[..]);
            Rehearser::new(self.plan, experiment, launch, self.monitor)
        })
    }

    pub fn prediction(&self, mutant: &Mutant) -> Result<Option<Prediction>> {
        self.predict(mutant, &self.rehearsals(mutant)).cloned()
    }

    /// The same, with the blocks that it left out.
    pub fn completed(&self, mutant: &Mutant) -> Result<Option<Prediction>> {
        self.complete(mutant, &self.rehearsals(mutant)).cloned()
    }

    pub fn forget(&self, mutant: &Mutant) {
        self.agenda().rehearsals.remove(&mutant.id);
    }

    fn rehearsals(&self, mutant: &Mutant) -> Arc<Rehearsals> {
        self.agenda()
            .rehearsals
            .entry(mutant.id)
            .or_default()
            .clone()
    }

    pub fn expect_original(&self, experiment: usize) {
        self.agenda().add(Job {
            experiment,
            mutant: None,
        });
        self.has_work.notify_one();
    }

    /// Has those of these mutants rehearsed that the judge will ask for.
    pub fn expect_mutants(&self, ids: impl IntoIterator<Item = usize>) {
        let mut agenda = self.agenda();
        for mutant in ids.into_iter().map(|id| &self.plan.mutants[id]) {
            let is_new = !agenda.rehearsals.contains_key(&mutant.id);
            if is_new && Policy::of(self.plan, mutant).rehearses_first(mutant) {
                let rehearsals = agenda.rehearsals.entry(mutant.id).or_default().clone();
                agenda.add(Job {
                    experiment: mutant.experiment,
                    mutant: Some((mutant, rehearsals)),
                });
                self.has_work.notify_one();
            }
        }
    }

    fn predict<'r>(
        &self,
        mutant: &Mutant,
        known: &'r Rehearsals,
    ) -> Result<&'r Option<Prediction>> {
        self.get(&known.first, || {
            self.rehearser(mutant.experiment)?.mutant(mutant)
        })
    }

    fn complete<'r>(
        &self,
        mutant: &Mutant,
        known: &'r Rehearsals,
    ) -> Result<&'r Option<Prediction>> {
        self.get(&known.completed, || {
            let first = self.predict(mutant, known)?.clone();
            self.rehearser(mutant.experiment)?.complete(mutant, first)
        })
    }

    /// An error is kept for the thread that needs the result. If `has_cores_to_spare`, it also does
    /// what only a null will need.
    fn serve(&self, is_open: impl Fn(usize) -> bool, has_cores_to_spare: bool) {
        rustix::process::nice(NICENESS).ok();
        while let Some(job) = self.next_job() {
            match &job.mutant {
                _ if !is_open(job.experiment) => {}
                None => drop(self.rehearser(job.experiment).and_then(|rehearser| {
                    rehearser.original()?;
                    rehearser.anticipate_whole()
                })),
                Some((mutant, known)) => {
                    let may_be_null = Policy::of(self.plan, mutant) == Policy::Everything
                        && self
                            .predict(mutant, known)
                            .is_ok_and(|first| first.as_ref().and_then(warning).is_none());
                    drop(match may_be_null && has_cores_to_spare {
                        true => self.complete(mutant, known),
                        false => self.predict(mutant, known),
                    });
                }
            }
        }
    }

    fn next_job(&self) -> Option<Job<'a>> {
        let is_idle = |agenda: &mut Agenda<'a>| agenda.jobs.is_empty() && !agenda.is_closed;
        let woken = self.has_work.wait_while(self.agenda(), is_idle);
        let mut agenda = woken.unwrap_or_else(PoisonError::into_inner);
        let is_closed = agenda.is_closed;
        agenda.jobs.pop_front().filter(|_| !is_closed)
    }

    fn get<'o, T>(&self, once: &'o Once<T>, make: impl FnOnce() -> Result<T>) -> Result<&'o T> {
        let result = once.get_or_init(|| make().map_err(|error| error.message));
        self.monitor.check()?;
        result
            .as_ref()
            .map_err(|message| Error::failed(message.clone()))
    }

    fn agenda(&self) -> MutexGuard<'_, Agenda<'a>> {
        self.agenda.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<'a> Agenda<'a> {
    fn add(&mut self, job: Job<'a>) {
        if self.is_closed {
            return;
        }
        let place = (self.jobs).partition_point(|earlier| earlier.experiment <= job.experiment);
        self.jobs.insert(place, job);
    }
}
