//! A stint: one GPU's share of a run within one worker, or the model's run. A mutant is judged by
//! its own stint's controls.

use flipper_base::error::Result;
use flipper_core::judge::record::Record;
use flipper_core::judge::{BufferTraits, TimingTests};
use flipper_core::plan::{Effort, Subject};
use flipper_gpu::Gpu;

use super::ahead::{self, Models};
use super::fresh::FreshInputs;
use super::queue::Queue;
use super::runner::Runner;
use super::steps::OnGpu;
use crate::model::Rehearser;
use crate::{Event, worker};

/// A stint's work on one experiment.
pub struct Work<'w, 'm, 'l, 'p> {
    pub queue: &'w Queue<'l, 'p>,
    pub stint: usize,
    pub experiment: usize,
    pub subject: &'w Subject,
    pub buffers: BufferTraits,
    pub models: &'w Models<'m>,
    pub model: &'w Rehearser<'m>,
}

/// The `leading` stint also takes the experiments without mutants, so that their times compare.
pub fn run(
    queue: &Queue<'_, '_>,
    stint: usize,
    leading: bool,
    subjects: &[Subject],
    mut gpu: Option<&mut Gpu>,
) -> Result<()> {
    let note_environment = |gpu: Option<&mut Gpu>| match gpu {
        Some(gpu) => queue.record(stint, Record::Environment(worker::environment(gpu)?)),
        None => Ok(()),
    };
    let is_due = |&experiment: &usize| {
        let has_work = queue.pending(experiment) > 0
            || (leading && queue.ask(|judge| judge.lacks_baseline(experiment)));
        has_work && queue.is_open(experiment)
    };
    note_environment(gpu.as_deref_mut())?;
    let (plan, runs_ahead) = (queue.plan, gpu.is_some());
    let batches = &plan.effort().batches;
    let room = if runs_ahead { batches.ahead_bytes } else { 0 };
    for round in ahead::rounds(subjects, plan.effort(), room) {
        let run_round = |models: &Models<'_>| {
            for experiment in round.clone().filter(is_due) {
                models.expect_original(experiment);
                models.expect_mutants(queue.upcoming(experiment, batches.timed));
            }
            round.clone().filter(is_due).try_for_each(|experiment| {
                let subject = &subjects[experiment];
                let work = Work {
                    queue,
                    stint,
                    experiment,
                    subject,
                    buffers: BufferTraits::of(subject, plan.effort()),
                    models,
                    model: models.rehearser(experiment)?,
                };
                work.run(gpu.as_deref_mut())
            })
        };
        let is_open = |experiment| queue.is_open(experiment);
        ahead::with_models(
            plan,
            subjects,
            queue.monitor,
            round.clone(),
            runs_ahead,
            is_open,
            run_round,
        )?;
    }
    note_environment(gpu.filter(|_| !queue.ask(|judge| judge.gpu_is_unsound())))
}

impl<'p> Work<'_, '_, '_, 'p> {
    fn run(&self, gpu: Option<&mut Gpu>) -> Result<()> {
        let fresh_sets = match gpu.is_some() && self.queue.pending(self.experiment) > 0 {
            true => self.models.fresh_sets(self.experiment),
            false => &[],
        };
        let memory = self.models.memory(self.experiment)?;
        let mut gpu = gpu.map(|gpu| {
            let runner = Runner::new(gpu, self.subject, memory, fresh_sets.to_vec());
            OnGpu::new(runner, FreshInputs::new(self.model, fresh_sets))
        });
        self.baseline(gpu.as_mut().map(|gpu| &mut gpu.runner))?;
        while self.is_open() {
            let mutants = self
                .queue
                .claim(self.experiment, self.batch_size(gpu.is_some()));
            if mutants.is_empty() {
                break;
            }
            let upcoming = self
                .queue
                .upcoming(self.experiment, self.effort().batches.timed);
            self.models
                .expect_mutants(mutants.iter().map(|mutant| mutant.id).chain(upcoming));
            self.test(&mutants, gpu.as_mut())?;
        }
        Ok(())
    }

    fn batch_size(&self, on_gpu: bool) -> usize {
        let batches = &self.effort().batches;
        if !on_gpu {
            1
        } else if self.queue.plan.screen || !self.subject.spec.measure.timed {
            batches.screened
        } else {
            (self.queue.pending(self.experiment) / batches.shares).clamp(1, batches.timed)
        }
    }

    /// After a load has stopped, checks the original in the new worker.
    pub fn recheck(&self, runner: &mut Runner<'_>) -> Result<()> {
        let Some(trial) = runner.recheck()? else {
            return Ok(());
        };
        let experiment = self.experiment;
        self.record(Record::Recheck { experiment, trial })
    }

    pub fn effort(&self) -> &'p Effort {
        self.queue.plan.effort()
    }

    pub fn tests(&self) -> TimingTests<'p> {
        self.queue
            .ask(|judge| judge.tests(self.stint, self.experiment))
    }

    /// Stores a mutant's buffers, or with `None` the original's.
    pub fn keep_buffers(&self, mutant: Option<usize>, buffers: &[impl AsRef<[u8]>]) -> Result<()> {
        let Some(bundle) = self.queue.bundle else {
            return Ok(());
        };
        bundle.keep_buffers(
            self.queue.plan,
            self.experiment,
            mutant,
            self.subject,
            buffers,
        )
    }

    pub fn is_open(&self) -> bool {
        self.queue.is_open(self.experiment)
    }

    pub fn record(&self, record: Record) -> Result<()> {
        self.subject.require_checkers()?;
        self.queue.record(self.stint, record)
    }

    pub fn say(&self, doing: &str) {
        let step = format!("{}: {doing}", self.subject.spec.name);
        self.queue.monitor.tell(Event::Step(&step));
    }
}
