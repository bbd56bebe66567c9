//! Carrying a plan out: baseline, controls, then mutants, each recorded as it ends.

mod bench;
mod predict;
mod sensitivity;

use std::time::SystemTime;

use flipper_gpu::Gpu;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub use predict::{Model, ending};

use crate::buffer::Fill;
use crate::bundle::Bundle;
use crate::error::Result;
use crate::instrument::Plant;
use crate::observation::{Baseline, Ending, Environment, Observed, Prediction, Record, Unwritten};
use crate::plan::{Mutant, Plan, Subject};
use crate::spec::{Data, Observe};
use crate::verdict::Judge;
use bench::{Bench, Test};

/// Mutants' comparisons are numbered by their ids, and each experiment's controls from here.
const FIRST_CONTROL: u64 = 1 << 32;
const CONTROL_NUMBERS: u64 = 16;

struct Campaign<'a, 'j> {
    plan: &'a Plan,
    bundle: &'a mut Bundle,
    judge: &'a mut Judge<'j>,
    progress: ProgressBar,
}

/// Runs every experiment, on the GPU if there is one, and gives each observation to the judge.
pub fn execute(
    plan: &Plan,
    subjects: &[Subject<'_>],
    mut gpu: Option<&mut Gpu>,
    bundle: &mut Bundle,
    judge: &mut Judge<'_>,
) -> Result<()> {
    let style = ProgressStyle::with_template("{bar:24} {pos}/{len} {elapsed} {wide_msg}");
    let steps = (0..subjects.len())
        .map(|index| 1 + plan.applying(index).count() as u64)
        .sum();
    let progress = ProgressBar::new(steps)
        .with_style(style.unwrap_or(ProgressStyle::default_bar()))
        .with_finish(ProgressFinish::AndClear);
    let mut campaign = Campaign {
        plan,
        bundle,
        judge,
        progress,
    };
    campaign.note_environment(gpu.as_deref_mut())?;
    for (index, subject) in subjects.iter().enumerate() {
        let bench = gpu.as_deref_mut().map(|gpu| Bench::new(gpu, subject));
        campaign.experiment(index, subject, bench)?;
        if campaign.judge.gpu_is_unsound() {
            return Ok(());
        }
    }
    campaign.note_environment(gpu)
}

impl Campaign<'_, '_> {
    fn record(&mut self, record: Record) -> Result<()> {
        self.bundle.append(&record)?;
        self.judge.take(record)
    }

    fn note_environment(&mut self, gpu: Option<&mut Gpu>) -> Result<()> {
        let Some(gpu) = gpu else { return Ok(()) };
        self.record(Record::Environment(Environment {
            time: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            telemetry: gpu.telemetry()?,
            device: gpu.device().clone(),
        }))
    }

    fn experiment(
        &mut self,
        index: usize,
        subject: &Subject<'_>,
        mut bench: Option<Bench<'_>>,
    ) -> Result<()> {
        self.progress.set_message(format!(
            "{}: the original and its controls",
            subject.spec.name
        ));
        let mut model = Model::new(subject, self.plan.model_budget);
        let prediction = model.original()?;
        self.baseline(index, subject, &model, prediction, bench.as_mut())?;
        let has_mutants = self.plan.applying(index).next().is_some();
        if let Some(bench) = bench
            .as_mut()
            .filter(|_| has_mutants && !self.judge.is_void(index))
        {
            self.controls(index, &Plant::new(subject, model.runs()), bench)?;
        }
        self.progress.inc(1);
        for mutant in self.plan.applying(index) {
            if self.judge.is_void(index) {
                break;
            }
            self.progress
                .set_message(format!("{}: {}", subject.spec.name, mutant.mutation));
            self.mutant(mutant, subject, &model, bench.as_mut())?;
            self.progress.inc(1);
        }
        Ok(())
    }

    fn baseline(
        &mut self,
        experiment: usize,
        subject: &Subject<'_>,
        model: &Model<'_>,
        prediction: Prediction,
        bench: Option<&mut Bench<'_>>,
    ) -> Result<()> {
        // The model runs one block at a time, so its hangs are certain only for a grid of one.
        let hangs = prediction
            .runs
            .iter()
            .all(|run| matches!(run.end, Ending::Hang(_)));
        let withheld = hangs && subject.job.grid == [1; 3] && !self.plan.allow_unsafe;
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
            self.bundle
                .keep_buffers(self.plan, experiment, None, subject, buffers)?;
        }
        self.record(Record::Baseline(baseline))
    }

    fn controls(&mut self, experiment: usize, plant: &Plant, bench: &mut Bench<'_>) -> Result<()> {
        let number = FIRST_CONTROL + CONTROL_NUMBERS * experiment as u64;
        let test = self.test(experiment);
        let trial = bench.compare(&[], number, test)?;
        self.record(Record::Quiet { experiment, trial })?;
        if self.judge.is_void(experiment) {
            return Ok(());
        }
        self.recheck(experiment, bench)?;
        for record in sensitivity::control(bench, plant, experiment, number + 1, test)? {
            self.record(record)?;
        }
        self.recheck(experiment, bench)
    }

    fn mutant(
        &mut self,
        mutant: &Mutant,
        subject: &Subject<'_>,
        model: &Model<'_>,
        bench: Option<&mut Bench<'_>>,
    ) -> Result<()> {
        let image = subject.patched(&mutant.sites);
        let model = model.mutant(&image, &mutant.sites)?;
        let mut observed = Observed {
            id: mutant.id,
            model,
            trial: None,
            probes: Vec::new(),
        };
        let Some(bench) = bench.filter(|_| {
            self.judge
                .withheld(mutant, observed.model.as_ref())
                .is_none()
        }) else {
            return self.record(Record::Mutant(observed));
        };
        let trial = bench.compare(
            &mutant.words(),
            mutant.id as u64,
            self.test(mutant.experiment),
        )?;
        if let Some(buffers) = &bench.deviant {
            self.bundle.keep_buffers(
                self.plan,
                mutant.experiment,
                Some(mutant.id),
                subject,
                buffers,
            )?;
        }
        if self.judge.needs_probes(mutant, &trial) {
            observed.probes = bench.probe(&image, &mutant.sites)?;
        }
        observed.trial = Some(trial);
        self.record(Record::Mutant(observed))?;
        self.recheck(mutant.experiment, bench)
    }

    fn recheck(&mut self, experiment: usize, bench: &mut Bench<'_>) -> Result<()> {
        match bench.recheck()? {
            Some(trial) => self.record(Record::Recheck { experiment, trial }),
            None => Ok(()),
        }
    }

    fn test(&self, experiment: usize) -> Test {
        Test {
            margin: self.judge.margin(experiment),
            comparisons: self.plan.comparisons,
        }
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
