//! What an experiment's baseline and controls have shown, on which its mutants' verdicts rest.

use flipper_stats::{Arm, Conclusion, Timing};

use super::results::{BaselineInModel, ExperimentResult};
use super::wording;
use crate::judge::record::{Baseline, Ending, Trial};
use crate::plan::{Backend, Experiment};
use crate::spec::Observe;

pub struct Standing<'a> {
    pub experiment: &'a Experiment,
    pub void: Option<String>,
    pub time: Option<f64>,
    pub margin: f64,
    pub quiet: Option<Timing>,
    pub planted: Option<Result<Timing, String>>,
    pub model: Option<BaselineInModel>,
    /// Whether the model gave the GPU's outputs for the original.
    pub model_agrees: bool,
}

impl<'a> Standing<'a> {
    pub fn new(experiment: &'a Experiment) -> Standing<'a> {
        Standing {
            experiment,
            void: None,
            time: None,
            margin: 0.0,
            quiet: None,
            planted: None,
            model: None,
            model_agrees: false,
        }
    }

    /// Whether there is any buffer to compare.
    pub fn compares(&self) -> bool {
        self.experiment.observes(Observe::Output) || self.experiment.observes(Observe::Mask)
    }

    pub fn take_baseline(&mut self, baseline: &Baseline, backend: Backend, clock_khz: u32) {
        let model = in_model(baseline);
        match (&baseline.trial, &model.end) {
            (Some(trial), _) => {
                self.check_original(trial, Arm::Original);
                self.time = trial.median();
                self.margin = self.experiment.margin(self.time.unwrap_or(0.0), clock_khz);
            }
            (None, Ending::Hang(cause)) if backend == Backend::Gpu => self.fail(format!(
                "the original was not launched, as it hangs in the model: {cause}"
            )),
            (None, Ending::Hang(cause)) => {
                self.fail(format!("the original hangs in the model: {cause}"))
            }
            (None, Ending::Fault(cause)) => {
                self.fail(format!("the original faults in the model: {cause}"))
            }
            (None, Ending::Finished | Ending::Unmodelled(_)) => {}
        }
        self.check_writes(baseline);
        let role = |buffer: &str| self.experiment.role(buffer);
        self.model_agrees = baseline
            .model_differences
            .as_ref()
            .is_some_and(|differences| {
                // Masks are the scheduler's choice, so they count only where there is nothing else.
                let counts = |buffer| {
                    role(buffer) == Some(Observe::Output)
                        || !self.experiment.observes(Observe::Output)
                };
                self.compares()
                    && !differences
                        .iter()
                        .any(|difference| counts(&difference.buffer))
            });
        self.model = Some(model);
    }

    pub fn take_quiet(&mut self, trial: &Trial, comparisons: usize) {
        self.check_original(trial, Arm::Original);
        self.check_original(trial, Arm::Mutant);
        self.quiet = trial.timing(self.margin, comparisons);
        if let Some(timing) = self
            .quiet
            .as_ref()
            .filter(|timing| timing.conclusion == Conclusion::Effect)
        {
            let shift = wording::shift(timing, self.experiment.unit());
            self.fail(format!(
                "the original against itself showed an effect: {shift}"
            ));
        }
    }

    pub fn take_planted(&mut self, trial: &Trial, comparisons: usize) {
        self.check_original(trial, Arm::Original);
        let stopped = || {
            trial
                .stop
                .as_ref()
                .map(|(_, stop)| stop.cause.clone())
                .unwrap_or_default()
        };
        self.planted = Some(trial.timing(self.margin, comparisons).ok_or_else(stopped));
    }

    /// Voids the experiment if an arm that ran the original failed, or changed its results.
    pub fn check_original(&mut self, trial: &Trial, arm: Arm) {
        let differences = trial.differences(arm);
        if let Some(stop) = trial.failure(arm) {
            self.fail(format!("the original failed: {}", stop.cause));
        } else if !differences.is_empty() {
            self.fail(format!(
                "the original's results vary from launch to launch: {}. Give an output a \
                 `tolerance`, or stop observing it",
                wording::differences(differences)
            ));
        }
    }

    fn check_writes(&mut self, baseline: &Baseline) {
        let is_compared =
            |role: Option<Observe>| matches!(role, Some(Observe::Output | Observe::Mask));
        let compared = self
            .experiment
            .arguments
            .iter()
            .filter(|argument| is_compared(argument.observe));
        let unwritten = baseline
            .unwritten
            .iter()
            .filter(|u| is_compared(self.experiment.role(&u.buffer)));
        if self.compares() && unwritten.count() == compared.count() {
            self.fail("the original writes nothing: every output and mask is as it started".into());
        } else if let Some(unwritten) = baseline
            .unwritten
            .iter()
            .find(|unwritten| !unwritten.filled)
        {
            self.fail(format!(
                "the original writes nothing to `{}`",
                unwritten.buffer
            ));
        }
    }

    fn fail(&mut self, reason: String) {
        self.void.get_or_insert(reason);
    }

    pub fn result(&self) -> ExperimentResult {
        ExperimentResult {
            name: self.experiment.name.clone(),
            case: self.experiment.case.clone(),
            kernel: self.experiment.kernel.clone(),
            target: self.experiment.target.clone(),
            void: self.void.clone(),
            time: self.time,
            margin: self.time.map(|_| self.margin),
            unit: self.time.map(|_| self.experiment.unit()),
            quiet: self.quiet.clone(),
            planted: self.planted.clone().and_then(Result::ok),
            model: self.model.clone(),
        }
    }
}

fn in_model(baseline: &Baseline) -> BaselineInModel {
    let runs = &baseline.model.runs;
    let chosen = runs
        .iter()
        .find(|run| run.end == Ending::Finished)
        .or(runs.first());
    let end = chosen.map_or(Ending::Unmodelled("it was not run".into()), |run| {
        run.end.clone()
    });
    let schedule_dependence = runs
        .iter()
        .filter(|_| end == Ending::Finished)
        .find_map(|run| {
            let how = match &run.end {
                Ending::Hang(cause) | Ending::Fault(cause) | Ending::Unmodelled(cause) => {
                    cause.clone()
                }
                Ending::Finished if run.differences.is_empty() => return None,
                Ending::Finished => wording::differences(&run.differences),
            };
            Some(format!("under schedule `{}`, {how}", run.schedule))
        });
    let gpu_finished = baseline
        .trial
        .as_ref()
        .map(|trial| trial.failure(Arm::Original).is_none());
    let disagreement = match (&end, gpu_finished, &baseline.model_differences) {
        (Ending::Hang(cause) | Ending::Fault(cause), Some(true), _) => {
            Some(format!("the GPU finished, but in the model {cause}"))
        }
        (Ending::Finished, Some(false), _) => {
            Some("the model finished, and the GPU did not".into())
        }
        (_, _, Some(differences)) if !differences.is_empty() => Some(format!(
            "in the model {}",
            wording::differences(differences)
        )),
        _ => None,
    };
    BaselineInModel {
        end,
        instructions: chosen.map_or(0, |run| run.steps),
        active_lanes: chosen.map_or(0.0, |run| run.lanes as f64 / run.steps.max(1) as f64),
        approximate: baseline.model.approximate,
        schedule_dependence,
        disagreement,
    }
}
