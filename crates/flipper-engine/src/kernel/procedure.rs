//! One GPU's share of a run, or the model's. A mutant is judged by its own stint's controls.

use std::sync::{OnceLock, mpsc};
use std::thread;

use flipper_base::error::Result;
use flipper_core::buffer::Fill;
use flipper_core::judge::record::{Baseline, Observed, Prediction, Record, Trial, Unwritten};
use flipper_core::judge::{Tests, safety};
use flipper_core::plan::{Mutant, Subject};
use flipper_core::spec::{Data, Observe};
use flipper_gpu::{Gpu, Inputs, Stop, StopKind};

use super::fresh;
use super::queue::Queue;
use super::runner::Runner;
use super::sites::Sites;
use crate::model::Rehearser;
use crate::{Event, worker};

/// How many mutants the worker is given to screen at a time.
const SCREENING_BATCH: usize = 512;
/// For full tests a GPU takes at most so many at a time, and at most one of so many shares of those
/// left, so that several GPUs end together.
const TESTING_BATCH: usize = 32;
const SHARES: usize = 16;

/// A stint's work on one experiment.
pub(super) struct Work<'a, 'l, 'p> {
    pub queue: &'a Queue<'l, 'p>,
    stint: usize,
    pub experiment: usize,
    pub subject: &'a Subject,
    pub model: Rehearser<'a>,
    /// Other contents for the inputs that are generated.
    pub fresh: &'a [Inputs],
    /// The model on each of those, once a mutant has needed it.
    pub fresh_models: Vec<OnceLock<Rehearser<'a>>>,
}

/// What a stint has on the GPU for one experiment.
pub(super) struct OnGpu<'a> {
    pub runner: Runner<'a>,
    /// `None` until the controls have run.
    pub sites: Option<Sites<'a>>,
    /// How many sets of each half of the fresh inputs the original has run on.
    pub fresh_sets: usize,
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
            let memory = subject.memory()?;
            let model = Rehearser::new(queue.plan, experiment, (subject, &memory), queue.monitor)?;
            let fresh = match gpu.is_some() && queue.pending(experiment) > 0 {
                true => fresh::sets(subject),
                false => Vec::new(),
            };
            let work = Work {
                queue,
                stint,
                experiment,
                subject,
                model,
                fresh: &fresh,
                fresh_models: fresh.iter().map(|_| OnceLock::new()).collect(),
            };
            work.run(gpu.as_deref_mut().map(|gpu| OnGpu {
                runner: Runner::new(gpu, subject, &memory, fresh.clone()),
                sites: None,
                fresh_sets: 0,
            }))?;
        }
    }
    note_environment(gpu.filter(|_| !queue.ask(|judge| judge.gpu_is_unsound())))
}

impl<'a, 'p> Work<'a, '_, 'p> {
    fn run(self, mut gpu: Option<OnGpu<'a>>) -> Result<()> {
        self.baseline(gpu.as_mut().map(|it| &mut it.runner))?;
        let screening = self.queue.plan.screen && gpu.is_some();
        let timed = self.subject.spec.measure.timed;
        while self.is_open() {
            let most = match &gpu {
                Some(_) if screening || !timed => SCREENING_BATCH,
                Some(_) => (self.queue.pending(self.experiment) / SHARES).clamp(1, TESTING_BATCH),
                None => 1,
            };
            let mutants = self.queue.claim(self.experiment, most);
            match &mut gpu {
                _ if mutants.is_empty() => break,
                Some(gpu) if !timed => self.compare(&mutants, gpu)?,
                Some(gpu) if screening => self.screen(&mutants, gpu)?,
                Some(gpu) => self.test_each(&mutants, gpu)?,
                None => self.record_unlaunched(mutants[0], self.predict(mutants[0])?)?,
            }
        }
        Ok(())
    }

    /// Tests mutants in turn, with the model running ahead so that the GPU need not wait for it.
    fn test_each(&self, mutants: &[&Mutant], gpu: &mut OnGpu<'a>) -> Result<()> {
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
                self.test(mutant, model?, None, gpu)?;
            }
            Ok(())
        })
    }

    pub fn predict(&self, mutant: &Mutant) -> Result<Option<Prediction>> {
        self.model.mutant(mutant)
    }

    fn baseline(&self, runner: Option<&mut Runner<'_>>) -> Result<()> {
        self.say("the original");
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
            unlike_recording: Vec::new(),
            buffers: Vec::new(),
        };
        let predicted = match runner {
            None => model.buffers()?,
            Some(_) => None,
        };
        let buffers: Option<Vec<&[u8]>> = match runner {
            None => predicted
                .as_ref()
                .map(|buffers| buffers.iter().map(Vec::as_slice).collect()),
            Some(_) if withheld => None,
            Some(runner) => {
                self.say("the original on the GPU");
                self.heed_hang(baseline.trial.insert(runner.baseline()?));
                if let Some(gpu) = runner.reference() {
                    (baseline.model, baseline.model_differences) = model.beside(gpu)?;
                    if let Some(recorded) = &subject.spec.kernel.recorded {
                        baseline.unlike_recording = subject.differences(&recorded.expected, gpu);
                    }
                }
                runner
                    .reference()
                    .map(|buffers| buffers.iter().map(|bytes| bytes.as_slice()).collect())
            }
        };
        if let Some(buffers) = &buffers {
            baseline.unwritten = unwritten(subject, buffers, baseline.trial.is_some());
            self.keep_buffers(None, buffers)?;
            if subject.spec.measure.keeps_buffers {
                baseline.buffers = buffers.iter().map(|bytes| bytes.to_vec()).collect();
            }
        }
        self.record(Record::Baseline(baseline))
    }

    /// Launches each mutant once, and then tests those that differed or were picked.
    fn screen(&self, mutants: &[&Mutant], gpu: &mut OnGpu<'a>) -> Result<()> {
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
            match self.withheld(mutant, model.as_ref()).is_none() {
                true => launchable.push((mutant, model)),
                false => self.record_unlaunched(mutant, model)?,
            }
        }
        let mut hurried = launchable.iter().all(|(mutant, _)| mutant.is_harmless());
        let mut launchable = launchable.into_iter();
        while !launchable.as_slice().is_empty() && self.is_open() {
            let words: Vec<_> = launchable
                .as_slice()
                .iter()
                .map(|(mutant, _)| mutant.words())
                .collect();
            let mut recorded = Ok(());
            gpu.runner.screen(&words, hurried, |trial| {
                // Loads that overlap leave it open whose failure it was, so the rest go one by one.
                if trial.stop.is_some() && std::mem::take(&mut hurried) {
                    return;
                }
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
            self.recheck(&mut gpu.runner)?;
        }
        for (mutant, screened) in to_test {
            if self.is_open() {
                self.test(mutant, self.predict(mutant)?, screened, gpu)?;
            }
        }
        Ok(())
    }

    pub fn record_unlaunched(&self, mutant: &Mutant, model: Option<Prediction>) -> Result<()> {
        self.record(Record::Mutant(Observed::new(mutant.id, model, None)))
    }

    pub fn recheck(&self, runner: &mut Runner<'_>) -> Result<()> {
        match runner.recheck()? {
            Some(trial) => self.record(Record::Recheck {
                experiment: self.experiment,
                trial,
            }),
            None => Ok(()),
        }
    }

    pub fn heed_hang(&self, trial: &Trial) {
        let hung = |(_, stop): &(_, Stop)| stop.kind == StopKind::Hang;
        if self.subject.spec.measure.ends_at_hang && trial.stop.as_ref().is_some_and(hung) {
            self.queue.stop();
        }
    }

    /// Why the mutant must not be launched, if it must not.
    pub fn withheld(&self, mutant: &Mutant, prediction: Option<&Prediction>) -> Option<String> {
        self.queue
            .ask(|judge| judge.withheld(self.stint, mutant, prediction))
    }

    pub fn tests(&self) -> Tests<'p> {
        self.queue
            .ask(|judge| judge.tests(self.stint, self.experiment))
    }

    pub fn keep_buffers(&self, mutant: Option<usize>, buffers: &[impl AsRef<[u8]>]) -> Result<()> {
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
