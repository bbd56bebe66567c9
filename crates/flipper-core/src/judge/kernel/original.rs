//! What one GPU, or the model, has shown of a kernel's original.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use flipper_sass::Table;
use flipper_stats::{Arm, Timing};

use crate::judge::controls::Controls;
use crate::judge::outcome::Outcome;
use crate::judge::promise::Lapses;
use crate::judge::races::{Analysis, Race};
use crate::judge::record::{Baseline, Delayed, Ending, Prediction, Trial};
use crate::judge::results::{BaselineInModel, ExperimentResult, SiteControl};
use crate::judge::safety::Rehearsal;
use crate::judge::times::TimingTests;
use crate::judge::{replay, wording};
use crate::plan::{Backend, Experiment, Plan};
use crate::recording::Replayed;
use crate::spec::Observe;

pub struct Original<'a> {
    plan: &'a Plan,
    pub experiment: &'a Experiment,
    clock_khz: u32,
    pub table: Option<Table>,
    pub controls: Controls,
    /// The last attempt at the sensitivity control, or why it stopped.
    pub planted: Option<Result<Timing, String>>,
    pub model: Option<BaselineInModel>,
    /// Whether the model gave the GPU's outputs for the original.
    pub model_agrees: bool,
    pub lapses: Lapses,
    pub analysis: Option<Analysis>,
    replayed: Option<Replayed>,
    /// The buffers that the model's schedules leave differently.
    pub unsteady: BTreeSet<String>,
    /// Whether a probe has seen something else than the model, which then cannot stand in for one.
    pub model_is_contradicted: bool,
    /// The attempts at each stretch's control, by its offsets. The last counts.
    site_controls: Vec<(RangeInclusive<u32>, SiteControl)>,
}

impl<'a> Original<'a> {
    pub fn new(plan: &'a Plan, experiment: &'a Experiment) -> Original<'a> {
        Original {
            plan,
            clock_khz: 0,
            model_is_contradicted: false,
            site_controls: Vec::new(),
            experiment,
            table: experiment.target.parse().ok().and_then(Table::for_target),
            controls: Controls::new(experiment.unit()),
            planted: None,
            model: None,
            model_agrees: false,
            lapses: Lapses::default(),
            analysis: None,
            replayed: None,
            unsteady: BTreeSet::new(),
        }
    }

    pub fn tests(&self) -> TimingTests<'a> {
        TimingTests {
            plan: self.plan,
            margin: self.controls.margin,
            in_cycles: self.experiment.observes(Observe::Cycles),
            clock_khz: self.clock_khz,
            whole_kernel_share: self.experiment.whole_kernel_share(),
        }
    }

    /// Whether the model's runs can speak for the backend's.
    pub fn trusts_model(&self) -> bool {
        self.plan.backend == Backend::Model || (self.model_agrees && !self.model_is_contradicted)
    }

    pub fn site_control(&self, offset: u32) -> Option<SiteControl> {
        let found = self
            .site_controls
            .iter()
            .rfind(|(stretch, _)| stretch.contains(&offset));
        found.map(|(_, control)| *control)
    }

    /// What the safety rules may take from the model's run of a mutant.
    pub fn rehearsal<'p>(&self, prediction: Option<&'p Prediction>) -> Option<Rehearsal<'p>> {
        let approximate = self.model.as_ref().is_some_and(|model| model.approximate);
        Some(Rehearsal {
            prediction: prediction?,
            is_faithful: self.model_agrees || approximate,
        })
    }

    /// Those that the model found in it.
    pub fn races(&self) -> &[Race] {
        self.analysis.as_ref().map_or(&[], Analysis::found)
    }

    /// Whether there is any buffer to compare.
    pub fn compares(&self) -> bool {
        self.experiment.observes(Observe::Output) || self.experiment.observes(Observe::Mask)
    }

    pub fn take_baseline(&mut self, baseline: &Baseline, clock_khz: u32) {
        let (model, backend) = (in_model(baseline), self.plan.backend);
        self.clock_khz = clock_khz;
        self.analysis = baseline.model.analysis.clone();
        if self.experiment.recorded.is_some() && self.compares() {
            self.replayed = replay::of(baseline);
            if let Some(why) = self
                .replayed
                .as_ref()
                .and_then(|replayed| replayed.reason.clone())
            {
                self.controls.fail(why);
            }
        }
        match (&baseline.trial, &model.end) {
            (Some(trial), _) => {
                self.check_original(trial, Arm::Original);
                self.controls.time = trial.median();
                self.controls.margin = self
                    .experiment
                    .margin(self.controls.time.unwrap_or(0.0), clock_khz);
            }
            (None, Ending::Hang(cause)) if backend == Backend::Gpu => self.controls.fail(format!(
                "the original was not launched, as it hangs in the model: {cause}"
            )),
            (None, Ending::Hang(cause)) => self
                .controls
                .fail(format!("the original hangs in the model: {cause}")),
            (None, Ending::Fault(cause)) => self
                .controls
                .fail(format!("the original faults in the model: {cause}")),
            (None, Ending::Finished | Ending::Unmodelled(_)) => {}
        }
        // What a recorded launch's outputs can show, its capture has said.
        if self.experiment.recorded.is_none() {
            self.check_writes(baseline);
        }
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
        self.lapses = Lapses::of(&baseline.model);
        let differences = baseline.model.runs.iter().flat_map(|run| &run.differences);
        self.unsteady = differences
            .map(|difference| difference.buffer.clone())
            .collect();
        self.model = Some(model);
    }

    pub fn take_quiet(&mut self, trial: &Trial) {
        self.check_original(trial, Arm::Original);
        self.check_original(trial, Arm::Mutant);
        self.controls.take_quiet(self.tests().times(trial));
    }

    pub fn take_planted(&mut self, trial: &Trial) {
        self.check_original(trial, Arm::Original);
        self.planted = Some(self.tests().planted(trial));
    }

    pub fn take_delayed(
        &mut self,
        &Delayed {
            first,
            last,
            cycles,
            ref trial,
            ..
        }: &Delayed,
    ) {
        self.check_original(trial, Arm::Original);
        let showed = self.tests().shows(trial, cycles);
        self.site_controls
            .push((first..=last, SiteControl { cycles, showed }));
    }

    /// Voids the experiment if an arm that ran the original failed, or changed its results.
    pub fn check_original(&mut self, trial: &Trial, arm: Arm) {
        let differences = trial.differences(arm);
        if let Some(stop) = trial.failure(arm) {
            self.controls.original_failed(&stop.cause);
        } else if let Some(race) = self.races().first().filter(|_| !differences.is_empty()) {
            let how = wording::differences(differences);
            (self.controls).fail(format!(
                "the original has a race, and its results vary from launch to launch: {race}; {how}"
            ));
        } else if !differences.is_empty() {
            let remedy = ", put it in a `[[compare]]` if only its order varies";
            self.controls
                .original_varied("launch", &wording::differences(differences), remedy);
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
            self.controls
                .fail("the original writes nothing: every output and mask is as it started".into());
        } else if let Some(unwritten) = baseline
            .unwritten
            .iter()
            .find(|unwritten| !unwritten.filled)
        {
            self.controls.fail(format!(
                "the original writes nothing to `{}`",
                unwritten.buffer
            ));
        }
    }

    pub fn result(&self, void: Option<String>, outcome: Outcome) -> ExperimentResult {
        ExperimentResult {
            name: self.experiment.name.clone(),
            case: self.experiment.case.clone(),
            kernel: self.experiment.kernel.clone(),
            target: self.experiment.target.clone(),
            void,
            time: self.controls.time,
            margin: self.controls.time.map(|_| self.controls.margin),
            unit: self.controls.time.map(|_| self.experiment.unit()),
            quiet: self.controls.quiet.clone().map(|times| times.typical),
            planted: self.planted.clone().and_then(Result::ok),
            model: self.model.clone(),
            analysis: self.analysis.clone(),
            recorded: self.experiment.recorded.clone(),
            replayed: self.replayed.clone(),
            outcome,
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
        sampled: baseline.model.sampled,
        instructions: chosen.map_or(0, |run| run.steps),
        active_lanes: chosen.map_or(0.0, |run| run.lanes as f64 / run.steps.max(1) as f64),
        approximate: baseline.model.approximate,
        schedule_dependence,
        disagreement,
    }
}
