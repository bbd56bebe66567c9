//! One GPU's share of a run, or the model's. A mutant is judged by its own stint's controls.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread;

use flipper_gpu::Gpu;

use super::bench::{Bench, Test};
use super::ledger::Ledger;
use super::{Model, sensitivity};
use crate::engine::instrument::Plant;
use crate::judge::record::{
    Baseline, Ending, Environment, Observed, Prediction, Record, Trial, Unwritten,
};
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
    ledger: &'a Ledger<'l, 'p>,
    stint: usize,
    experiment: usize,
    subject: &'a Subject<'a>,
    model: Model<'a>,
    controlled: AtomicBool,
}

/// The `leading` stint also takes the experiments without mutants, so that their times compare.
pub fn run(
    ledger: &Ledger<'_, '_>,
    stint: usize,
    leading: bool,
    subjects: &[Subject<'_>],
    mut gpu: Option<&mut Gpu>,
) -> Result<()> {
    let note_environment = |gpu: Option<&mut Gpu>| match gpu {
        Some(gpu) => ledger.record(stint, Record::Environment(Environment::of(gpu)?)),
        None => Ok(()),
    };
    note_environment(gpu.as_deref_mut())?;
    for (experiment, subject) in subjects.iter().enumerate() {
        let is_due = ledger.pending(experiment) > 0
            || (leading && ledger.ask(|judge| judge.lacks_baseline(experiment)));
        if is_due && ledger.is_open(experiment) {
            let model = Model::new(subject, ledger.plan.model_budget);
            let work = Work {
                ledger,
                stint,
                experiment,
                subject,
                model,
                controlled: AtomicBool::new(false),
            };
            work.run(gpu.as_deref_mut().map(|gpu| Bench::new(gpu, subject)))?;
        }
    }
    note_environment(gpu.filter(|_| !ledger.ask(|judge| judge.gpu_is_unsound())))
}

impl Work<'_, '_, '_> {
    fn run(mut self, mut bench: Option<Bench<'_>>) -> Result<()> {
        self.say("the original");
        self.baseline(bench.as_mut())?;
        let screening = self.ledger.plan.screen && bench.is_some();
        while self.is_open() {
            let most = match &bench {
                Some(_) if screening => SCREENING_BATCH,
                Some(_) => (self.ledger.pending(self.experiment) / SHARES).clamp(1, TESTING_BATCH),
                None => 1,
            };
            let mutants = self.ledger.claim(self.experiment, most);
            match &mut bench {
                _ if mutants.is_empty() => break,
                Some(bench) if screening => self.screen(&mutants, bench)?,
                Some(bench) => self.test_each(&mutants, bench)?,
                None => self.test(mutants[0], self.predict(mutants[0])?, None, None)?,
            }
        }
        Ok(())
    }

    /// Tests mutants in turn, with the model running ahead so that the GPU need not wait for it.
    fn test_each(&self, mutants: &[&Mutant], bench: &mut Bench<'_>) -> Result<()> {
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
                self.test(mutant, model?, None, Some(bench))?;
            }
            Ok(())
        })
    }

    fn predict(&self, mutant: &Mutant) -> Result<Option<Prediction>> {
        self.model
            .mutant(&self.subject.patched(&mutant.sites), &mutant.sites)
    }

    fn baseline(&mut self, bench: Option<&mut Bench<'_>>) -> Result<()> {
        let prediction = self.model.original()?;
        let Work {
            ledger,
            experiment,
            subject,
            ref model,
            ..
        } = *self;
        // The model runs one block at a time, so its hangs are certain only for a grid of one.
        let hangs = prediction
            .runs
            .iter()
            .all(|run| matches!(run.end, Ending::Hang(_)));
        let withheld = hangs && subject.job.grid == [1; 3] && !ledger.plan.allow_unsafe;
        let mut baseline = Baseline {
            experiment,
            model: prediction,
            trial: None,
            unwritten: Vec::new(),
            model_differences: None,
        };
        let buffers: Option<Vec<&[u8]>> = match bench {
            None => model
                .buffers()
                .map(|buffers| buffers.iter().map(Vec::as_slice).collect()),
            Some(_) if withheld => None,
            Some(bench) => {
                baseline.trial = Some(bench.baseline()?);
                let both = bench.reference().zip(model.buffers());
                baseline.model_differences =
                    both.map(|(gpu, model)| subject.differences(gpu, model));
                bench
                    .reference()
                    .map(|buffers| buffers.iter().map(|bytes| bytes.as_slice()).collect())
            }
        };
        if let Some(buffers) = &buffers {
            baseline.unwritten = unwritten(subject, buffers, baseline.trial.is_some());
            ledger
                .bundle
                .keep_buffers(ledger.plan, experiment, None, subject, buffers)?;
        }
        self.record(Record::Baseline(baseline))
    }

    /// Runs the controls before the first mutant that is timed.
    fn control(&self, bench: &mut Bench<'_>) -> Result<()> {
        if self.controlled.swap(true, Ordering::Relaxed) {
            return Ok(());
        }
        self.say("controls");
        let experiment = self.experiment;
        let number = FIRST_CONTROL + CONTROL_NUMBERS * experiment as u64;
        let trial = bench.compare(&[], number, self.timing_test())?;
        self.record(Record::Quiet { experiment, trial })?;
        self.recheck(bench)?;
        if self.is_open() {
            let plant = Plant::new(self.subject, self.model.runs());
            let records =
                sensitivity::control(bench, &plant, experiment, number + 1, self.timing_test())?;
            records
                .into_iter()
                .try_for_each(|record| self.record(record))?;
        }
        self.recheck(bench)
    }

    /// The whole procedure for one mutant. `screened` is a launch in which it has already differed.
    fn test(
        &self,
        mutant: &Mutant,
        model: Option<Prediction>,
        screened: Option<Trial>,
        bench: Option<&mut Bench<'_>>,
    ) -> Result<()> {
        let Some(bench) = bench.filter(|_| self.may_launch(mutant, model.as_ref())) else {
            return self.record(Record::Mutant(Observed::new(mutant.id, model, None)));
        };
        self.control(bench)?;
        if !self.is_open() {
            return Ok(());
        }
        self.say(&mutant.mutation);
        let test = self.timing_test();
        let mut trial = bench.compare(&mutant.words(), mutant.id as u64, test)?;
        match &bench.deviant {
            Some(buffers) => self.ledger.bundle.keep_buffers(
                self.ledger.plan,
                self.experiment,
                Some(mutant.id),
                self.subject,
                buffers,
            )?,
            // A difference that does not come again is still a difference.
            None => trial
                .loads
                .extend(screened.into_iter().flat_map(|screened| screened.loads)),
        }
        let probes = match crate::judge::needs_probes(&trial, test.margin, test.comparisons) {
            true => bench.probe(&self.subject.patched(&mutant.sites), &mutant.sites)?,
            false => Vec::new(),
        };
        self.record(Record::Mutant(Observed {
            probes,
            ..Observed::new(mutant.id, model, Some(trial))
        }))?;
        self.recheck(bench)
    }

    /// Launches each mutant once, and then tests those that differed or were picked.
    fn screen(&self, mutants: &[&Mutant], bench: &mut Bench<'_>) -> Result<()> {
        self.say("screening");
        let (mut queue, mut to_test) = (Vec::new(), Vec::new());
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
                true => queue.push((mutant, model)),
                false => self.record(Record::Mutant(Observed::new(mutant.id, model, None)))?,
            }
        }
        let mut queue = queue.into_iter();
        while !queue.as_slice().is_empty() && self.is_open() {
            let words: Vec<_> = queue
                .as_slice()
                .iter()
                .map(|(mutant, _)| mutant.words())
                .collect();
            let mut recorded = Ok(());
            bench.screen(&words, |trial| {
                let Some((mutant, model)) = queue.next() else {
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
            self.recheck(bench)?;
        }
        for (mutant, screened) in to_test {
            if self.is_open() {
                self.test(mutant, self.predict(mutant)?, screened, Some(bench))?;
            }
        }
        Ok(())
    }

    fn recheck(&self, bench: &mut Bench<'_>) -> Result<()> {
        match bench.recheck()? {
            Some(trial) => self.record(Record::Recheck {
                experiment: self.experiment,
                trial,
            }),
            None => Ok(()),
        }
    }

    fn may_launch(&self, mutant: &Mutant, prediction: Option<&Prediction>) -> bool {
        self.ledger
            .ask(|judge| judge.withheld(self.stint, mutant, prediction))
            .is_none()
    }

    fn timing_test(&self) -> Test {
        let margin = self
            .ledger
            .ask(|judge| judge.margin(self.stint, self.experiment));
        Test {
            margin,
            comparisons: self.ledger.plan.comparisons,
        }
    }

    fn is_open(&self) -> bool {
        self.ledger.is_open(self.experiment)
    }

    fn record(&self, record: Record) -> Result<()> {
        self.ledger.record(self.stint, record)
    }

    fn say(&self, doing: &str) {
        self.ledger
            .progress
            .set_message(format!("{}: {doing}", self.subject.spec.name));
    }
}

fn unwritten(subject: &Subject<'_>, buffers: &[&[u8]], on_gpu: bool) -> Vec<Unwritten> {
    let all = subject
        .buffers
        .iter()
        .zip(&subject.job.buffers)
        .zip(buffers);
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
