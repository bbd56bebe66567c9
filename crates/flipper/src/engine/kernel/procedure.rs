//! One GPU's share of a run, or the model's. A mutant is judged by its own stint's controls.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread;

use flipper_gpu::Gpu;

use super::queue::Queue;
use super::runner::{Runner, Test};
use super::sensitivity;
use crate::engine::instrument::Plant;
use crate::engine::model::Model;
use crate::engine::{Event, worker};
use crate::judge::record::{Baseline, Observed, Prediction, Record, Trial, Unwritten};
use crate::judge::safety;
use crate::plan::{Mutant, Subject};
use crate::spec::{Data, Observe};
use crate::types::buffer::Fill;
use crate::types::error::Result;

/// Mutants' comparisons are numbered by their ids, and each experiment's controls from here.
const FIRST_CONTROL: u64 = 1 << 32;
const CONTROL_NUMBERS: u64 = 16;
/// How many mutants the worker is given to screen at a time.
const SCREENING_BATCH: usize = 512;
/// For full tests a GPU takes at most so many at a time, and at most one of so many shares of those
/// left, so that several GPUs end together.
const TESTING_BATCH: usize = 32;
const SHARES: usize = 16;

/// A stint's work on one experiment.
struct Work<'a, 'l, 'p> {
    queue: &'a Queue<'l, 'p>,
    stint: usize,
    experiment: usize,
    subject: &'a Subject,
    model: Model<'a>,
    controlled: AtomicBool,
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
    note_environment(gpu.as_deref_mut())?;
    for (experiment, subject) in subjects.iter().enumerate() {
        let is_due = queue.pending(experiment) > 0
            || (leading && queue.ask(|judge| judge.lacks_baseline(experiment)));
        if is_due && queue.is_open(experiment) {
            let model = Model::new(subject, queue.plan.model_budget);
            let work = Work {
                queue,
                stint,
                experiment,
                subject,
                model,
                controlled: AtomicBool::new(false),
            };
            work.run(gpu.as_deref_mut().map(|gpu| Runner::new(gpu, subject)))?;
        }
    }
    note_environment(gpu.filter(|_| !queue.ask(|judge| judge.gpu_is_unsound())))
}

impl Work<'_, '_, '_> {
    fn run(mut self, mut runner: Option<Runner<'_>>) -> Result<()> {
        self.say("the original");
        self.baseline(runner.as_mut())?;
        let screening = self.queue.plan.screen && runner.is_some();
        while self.is_open() {
            let most = match &runner {
                Some(_) if screening => SCREENING_BATCH,
                Some(_) => (self.queue.pending(self.experiment) / SHARES).clamp(1, TESTING_BATCH),
                None => 1,
            };
            let mutants = self.queue.claim(self.experiment, most);
            match &mut runner {
                _ if mutants.is_empty() => break,
                Some(runner) if screening => self.screen(&mutants, runner)?,
                Some(runner) => self.test_each(&mutants, runner)?,
                None => self.test(mutants[0], self.predict(mutants[0])?, None, None)?,
            }
        }
        Ok(())
    }

    /// Tests mutants in turn, with the model running ahead so that the GPU need not wait for it.
    fn test_each(&self, mutants: &[&Mutant], runner: &mut Runner<'_>) -> Result<()> {
        thread::scope(|scope| {
            let (sender, predictions) = mpsc::sync_channel(0);
            scope.spawn(move || {
                mutants
                    .iter()
                    .try_for_each(|mutant| sender.send(self.predict(mutant)).ok())
            });
            for (mutant, model) in mutants
                .iter()
                .zip(predictions)
                .take_while(|_| self.is_open())
            {
                self.test(mutant, model?, None, Some(runner))?;
            }
            Ok(())
        })
    }

    fn predict(&self, mutant: &Mutant) -> Result<Option<Prediction>> {
        self.model
            .mutant(&self.subject.patched(&mutant.sites), &mutant.sites)
    }

    fn baseline(&mut self, runner: Option<&mut Runner<'_>>) -> Result<()> {
        let prediction = self.model.original()?;
        let Work {
            queue,
            experiment,
            subject,
            ref model,
            ..
        } = *self;
        let withheld =
            safety::original_hangs(&prediction, subject.job.grid) && !queue.plan.allow_unsafe;
        let mut baseline = Baseline {
            experiment,
            model: prediction,
            trial: None,
            unwritten: Vec::new(),
            model_differences: None,
        };
        let buffers: Option<Vec<&[u8]>> = match runner {
            None => model
                .buffers()
                .map(|buffers| buffers.iter().map(Vec::as_slice).collect()),
            Some(_) if withheld => None,
            Some(runner) => {
                baseline.trial = Some(runner.baseline()?);
                let both = runner.reference().zip(model.buffers());
                baseline.model_differences =
                    both.map(|(gpu, model)| subject.differences(gpu, model));
                runner
                    .reference()
                    .map(|buffers| buffers.iter().map(|bytes| bytes.as_slice()).collect())
            }
        };
        if let Some(buffers) = &buffers {
            baseline.unwritten = unwritten(subject, buffers, baseline.trial.is_some());
            self.keep_buffers(None, buffers)?;
        }
        self.record(Record::Baseline(baseline))
    }

    /// Runs the controls before the first mutant that is timed.
    fn control(&self, runner: &mut Runner<'_>) -> Result<()> {
        if self.controlled.swap(true, Ordering::Relaxed) {
            return Ok(());
        }
        self.say("controls");
        let experiment = self.experiment;
        let number = FIRST_CONTROL + CONTROL_NUMBERS * experiment as u64;
        let trial = runner.compare(&[], number, self.timing_test())?;
        self.record(Record::Quiet { experiment, trial })?;
        self.recheck(runner)?;
        if self.is_open() {
            let plant = Plant::new(self.subject, self.model.runs());
            let records =
                sensitivity::control(runner, &plant, experiment, number + 1, self.timing_test())?;
            records
                .into_iter()
                .try_for_each(|record| self.record(record))?;
        }
        self.recheck(runner)
    }

    /// The whole procedure for one mutant. `screened` is a launch in which it has already differed.
    fn test(
        &self,
        mutant: &Mutant,
        model: Option<Prediction>,
        screened: Option<Trial>,
        runner: Option<&mut Runner<'_>>,
    ) -> Result<()> {
        let Some(runner) = runner.filter(|_| self.may_launch(mutant, model.as_ref())) else {
            return self.record(Record::Mutant(Observed::new(mutant.id, model, None)));
        };
        self.control(runner)?;
        if !self.is_open() {
            return Ok(());
        }
        self.say(&mutant.mutation);
        let test = self.timing_test();
        let mut trial = runner.compare(&mutant.words(), mutant.id as u64, test)?;
        match &runner.deviant {
            Some(buffers) => self.keep_buffers(Some(mutant.id), buffers)?,
            // A difference that does not come again is still a difference.
            None => trial
                .loads
                .extend(screened.into_iter().flat_map(|screened| screened.loads)),
        }
        let probes = match crate::judge::needs_probes(&trial, test.margin, test.comparisons) {
            true => runner.probe(&self.subject.patched(&mutant.sites), &mutant.sites)?,
            false => Vec::new(),
        };
        self.record(Record::Mutant(Observed {
            probes,
            ..Observed::new(mutant.id, model, Some(trial))
        }))?;
        self.recheck(runner)
    }

    /// Launches each mutant once, and then tests those that differed or were picked.
    fn screen(&self, mutants: &[&Mutant], runner: &mut Runner<'_>) -> Result<()> {
        self.say("screening");
        let (mut launchable, mut to_test) = (Vec::new(), Vec::new());
        for &mutant in mutants {
            if mutant.picked {
                to_test.push((mutant, None));
                continue;
            }
            // The model could only repeat its run of the original.
            let model = match mutant.is_harmless() {
                true => None,
                false => self.predict(mutant)?,
            };
            match self.may_launch(mutant, model.as_ref()) {
                true => launchable.push((mutant, model)),
                false => self.record(Record::Mutant(Observed::new(mutant.id, model, None)))?,
            }
        }
        let mut launchable = launchable.into_iter();
        while !launchable.as_slice().is_empty() && self.is_open() {
            let words: Vec<_> = launchable
                .as_slice()
                .iter()
                .map(|(mutant, _)| mutant.words())
                .collect();
            let mut recorded = Ok(());
            runner.screen(&words, |trial| {
                let Some((mutant, model)) = launchable.next() else {
                    return;
                };
                if trial.loads.iter().any(|load| !load.differences.is_empty()) {
                    to_test.push((mutant, Some(trial)));
                } else if recorded.is_ok() {
                    recorded = self.record(Record::Mutant(Observed {
                        screened: true,
                        ..Observed::new(mutant.id, model, Some(trial))
                    }));
                }
            })?;
            recorded?;
            self.recheck(runner)?;
        }
        for (mutant, screened) in to_test {
            if self.is_open() {
                self.test(mutant, self.predict(mutant)?, screened, Some(runner))?;
            }
        }
        Ok(())
    }

    fn recheck(&self, runner: &mut Runner<'_>) -> Result<()> {
        match runner.recheck()? {
            Some(trial) => self.record(Record::Recheck {
                experiment: self.experiment,
                trial,
            }),
            None => Ok(()),
        }
    }

    fn may_launch(&self, mutant: &Mutant, prediction: Option<&Prediction>) -> bool {
        self.queue
            .ask(|judge| judge.allows(self.stint, mutant, prediction))
    }

    fn timing_test(&self) -> Test {
        let margin = self
            .queue
            .ask(|judge| judge.margin(self.stint, self.experiment));
        Test {
            margin,
            comparisons: self.queue.plan.comparisons,
        }
    }

    fn keep_buffers(&self, mutant: Option<usize>, buffers: &[impl AsRef<[u8]>]) -> Result<()> {
        self.queue.bundle.map_or(Ok(()), |bundle| {
            bundle.keep_buffers(
                self.queue.plan,
                self.experiment,
                mutant,
                self.subject,
                buffers,
            )
        })
    }

    fn is_open(&self) -> bool {
        self.queue.is_open(self.experiment)
    }

    fn record(&self, record: Record) -> Result<()> {
        self.queue.record(self.stint, record)
    }

    fn say(&self, doing: &str) {
        let step = format!("{}: {doing}", self.subject.spec.name);
        self.queue.monitor.tell(Event::Step(&step));
    }
}

fn unwritten(subject: &Subject, buffers: &[&[u8]], on_gpu: bool) -> Vec<Unwritten> {
    let all = subject.buffers().zip(&subject.job.buffers).zip(buffers);
    all.filter(|((argument, _), _)| {
        argument.is_compared() || (on_gpu && argument.observe == Some(Observe::Cycles))
    })
    .filter(|((_, before), after)| before.initial == **after)
    .map(|((argument, _), _)| Unwritten {
        buffer: argument.name.clone(),
        filled: argument.is_compared()
            && !matches!(
                argument.data,
                Data::Buffer {
                    fill: Fill::Poison,
                    ..
                }
            ),
    })
    .collect()
}
