//! The original on its own, in the model and on the GPU.

use flipper_base::error::Result;
use flipper_core::buffer::Fill;
use flipper_core::judge::record::{Baseline, Record, Trial, Unwritten};
use flipper_core::judge::{Clock, safety};
use flipper_core::plan::Subject;
use flipper_core::spec::{Data, Observe};
use flipper_gpu::StopKind;
use flipper_stats::median;

use super::runner::Runner;
use super::stint::Work;

impl Work<'_, '_, '_, '_> {
    pub fn baseline(&self, runner: Option<&mut Runner<'_>>) -> Result<()> {
        self.say("the original");
        let mut baseline = Baseline {
            experiment: self.experiment,
            model: self.model.original()?,
            trial: None,
            unwritten: Vec::new(),
            model_differences: None,
            unlike_recording: Vec::new(),
            empty_launch_ns: None,
            buffers: Vec::new(),
        };
        let is_withheld = safety::original_hangs(&baseline.model, self.subject.job.grid)
            && !self.queue.plan.allow_unsafe;
        match runner {
            Some(_) if is_withheld => {}
            Some(runner) => self.launch_original(runner, &mut baseline)?,
            None => {
                if let Some(buffers) = self.model.buffers()? {
                    self.note_buffers(&buffers, &mut baseline)?;
                }
            }
        }
        self.record(Record::Baseline(baseline))
    }

    fn launch_original(&self, runner: &mut Runner<'_>, baseline: &mut Baseline) -> Result<()> {
        self.say("the original on the GPU");
        let trial = baseline.trial.insert(runner.baseline()?);
        self.heed_failure(trial);
        if trial.stop.is_none() && runner.clock() == Clock::Events {
            baseline.empty_launch_ns = Some(median(&runner.gpu.time_empty_launches()?));
        }
        let Some(buffers) = runner.reference() else {
            return Ok(());
        };
        (baseline.model, baseline.model_differences) = self.model.beside(buffers)?;
        if let Some(recorded) = &self.subject.spec.kernel.recorded {
            baseline.unlike_recording = self.subject.differences(&recorded.expected, buffers);
        }
        self.note_buffers(buffers, baseline)
    }

    fn note_buffers(&self, buffers: &[impl AsRef<[u8]>], baseline: &mut Baseline) -> Result<()> {
        baseline.unwritten = unwritten(self.subject, buffers, baseline.trial.is_some());
        if self.subject.spec.measure.keeps_buffers {
            baseline.buffers = buffers
                .iter()
                .map(|bytes| bytes.as_ref().to_vec())
                .collect();
        }
        self.keep_buffers(None, buffers)
    }

    /// Ends the run if this trial failed, and the experiment asks for that.
    pub fn heed_failure(&self, trial: &Trial) {
        let measure = &self.subject.spec.measure;
        let is_last = trial.stop.iter().any(|(_, stop)| match stop.kind {
            StopKind::Hang => measure.stops_at_failure || measure.ends_at_hang,
            StopKind::Fault => measure.stops_at_failure,
            StopKind::Rejected | StopKind::Unreadable => false,
        });
        if is_last {
            self.queue.stop();
        }
    }
}

/// The observed buffers that the original left exactly as they started.
fn unwritten(subject: &Subject, after: &[impl AsRef<[u8]>], on_gpu: bool) -> Vec<Unwritten> {
    let mut found = Vec::new();
    for ((argument, before), after) in subject.buffers().zip(&subject.job.buffers).zip(after) {
        let is_clock = on_gpu && argument.observe == Some(Observe::Cycles);
        let is_poisoned = matches!(
            argument.data,
            Data::Buffer {
                fill: Fill::Poison,
                ..
            }
        );
        if (argument.is_compared() || is_clock) && before.initial == after.as_ref() {
            found.push(Unwritten {
                buffer: argument.name.clone(),
                filled: argument.is_compared() && !is_poisoned,
            });
        }
    }
    found
}
