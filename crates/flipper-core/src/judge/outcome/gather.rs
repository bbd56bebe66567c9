//! From records to an outcome.

use flipper_gpu::{Stop, StopKind};
use flipper_stats::Arm;

use super::{Agreement, End, Failure, Gap, LoadedCode, Outcome, Timed};
use crate::buffer::Difference;
use crate::judge::evidence::{self, State};
use crate::judge::record::{
    Baseline, Ending, Observed, Predicted, Prediction, ReadBack, Sample, Trial,
};
use crate::plan::{Backend, Experiment, Plan, Route};
use crate::spec::Observe;
use crate::{Channel, Verdict};

/// What a load's launches met.
#[derive(Clone, Copy)]
enum Launches {
    Usual,
    Fresh,
    Harsh,
}

impl Launches {
    fn of(load: &Sample) -> Launches {
        match (load.inputs, load.conditions.is_empty()) {
            (_, false) => Launches::Harsh,
            (0, true) => Launches::Usual,
            (_, true) => Launches::Fresh,
        }
    }
}

impl Outcome {
    /// Of a mutant that was launched. Its times and what it changed are judged later.
    pub(in crate::judge) fn of_launches(
        experiment: &Experiment,
        trial: &Trial,
        observed: &Observed,
    ) -> Outcome {
        let mut outcome = Outcome::absent(Gap::Stopped);
        let trials = [trial, &observed.checks];
        for trial in trials {
            outcome.take_trial(experiment, trial, Arm::Mutant);
        }
        if let Ok(loaded) = &mut outcome.code {
            loaded.delivered = evidence::delivered(&trials).state;
        }
        if observed.screened && !experiment.untimed {
            outcome.times = Err(Gap::Screened);
        }
        outcome
    }

    /// Of a mutant where the model is the backend, which has given it this verdict.
    pub(in crate::judge) fn of_prediction(
        experiment: &Experiment,
        prediction: &Prediction,
        verdict: Verdict,
    ) -> Outcome {
        let failing = |end| failures(prediction).find(|failure| failure.end == end);
        let mut outcome = Outcome::absent(Gap::InModel);
        outcome.failure = Ok(match verdict {
            Verdict::PredictedHang => failing(End::Hangs),
            Verdict::PredictedFault => failing(End::Faults),
            Verdict::PredictedSame | Verdict::PredictedEffect => None,
            _ => return Outcome::absent(Gap::Unmodelled),
        });
        outcome.take_schedules(experiment, prediction);
        outcome.changed = outcome.differing_channels();
        outcome
    }

    /// Of an original where the model is the backend. It finishes if it does under any schedule.
    fn of_modelled_original(experiment: &Experiment, prediction: &Prediction) -> Outcome {
        let mut outcome = Outcome::absent(Gap::InModel);
        outcome.failure = match (finished(prediction).next(), prediction.runs.first()) {
            (Some(_), _) => Ok(None),
            (None, first) => match first.and_then(failure_in_model) {
                Some(failure) => Ok(Some(failure)),
                None => return Outcome::absent(Gap::Unmodelled),
            },
        };
        outcome.may_fail = failures(prediction).next();
        outcome.take_schedules(experiment, prediction);
        outcome
    }

    /// Adds an original's baseline. Beside a GPU the model only rehearses, so there it does not count.
    pub(in crate::judge) fn take_baseline(&mut self, plan: &Plan, baseline: Baseline) {
        let experiment = &plan.experiments[baseline.experiment];
        if !self.was_run() {
            *self = match (plan.backend, &baseline.trial) {
                (Backend::Model, _) => Outcome::of_modelled_original(experiment, &baseline.model),
                (Backend::Gpu, Some(_)) => Outcome::absent(Gap::Stopped),
                (Backend::Gpu, None) => Outcome::absent(Gap::Withheld),
            };
        }
        if let Some(trial) = &baseline.trial {
            let known = self
                .times
                .as_ref()
                .map_or(0, |timed| timed.typical().values.len());
            self.take_original(experiment, trial);
            if let Ok(timed) = &mut self.times {
                timed.baseline = timed.typical().values[known..].to_vec();
                timed.empty_launch_ns = baseline.empty_launch_ns;
            }
        }
        self.buffers = baseline.buffers;
    }

    /// Adds an original's trial, in which both arms are the original.
    pub(in crate::judge) fn take_original(&mut self, experiment: &Experiment, trial: &Trial) {
        self.take_trial(experiment, trial, Arm::Original);
        self.take_trial(experiment, trial, Arm::Mutant);
        if trial.loads.iter().any(|load| !load.times.is_empty()) {
            let mut timed = std::mem::replace(&mut self.times, Err(Gap::Untimed))
                .unwrap_or_else(|_| Timed::of_original(experiment));
            timed.add_loads(trial);
            self.times = Ok(timed);
        }
    }

    /// Adds the endings, results and code of one arm's loads.
    pub(in crate::judge) fn take_trial(
        &mut self,
        experiment: &Experiment,
        trial: &Trial,
        arm: Arm,
    ) {
        for load in trial.of(arm) {
            if self.failure.is_err() {
                *self = Outcome::absent(Gap::Screened);
                self.failure = Ok(None);
                self.times = Err(Gap::Untimed);
            }
            if load.compared() > 0 {
                self.take_results(experiment, &load.differences, Launches::of(load));
            }
            if is_read_back(load) {
                self.take_code(&load.code, load.route);
            }
        }
        let Some((_, Stop { kind, cause })) = trial.stop.as_ref().filter(|stop| stop.0 == arm)
        else {
            return;
        };
        let cause = cause.clone();
        let end = match kind {
            StopKind::Hang => End::Hangs,
            StopKind::Fault => End::Faults,
            StopKind::Rejected => End::IsRejected,
            StopKind::Unreadable => {
                return self.take_code(&ReadBack::Unread(cause), Route::default());
            }
        };
        if self.failed().is_none() {
            self.failure = Ok(Some(Failure { end, cause }));
        }
    }

    /// The kinds of buffer in which any launch differed.
    pub(in crate::judge) fn differing_channels(&self) -> Vec<Channel> {
        let both = [
            (Channel::Output, &self.outputs),
            (Channel::Mask, &self.masks),
        ];
        let differing = both
            .into_iter()
            .filter(|(_, agreement)| agreement.as_ref().is_ok_and(Agreement::differs));
        differing.map(|(channel, _)| channel).collect()
    }

    fn take_schedules(&mut self, experiment: &Experiment, prediction: &Prediction) {
        for run in finished(prediction) {
            self.take_results(experiment, &run.differences, Launches::Usual);
        }
    }

    fn take_results(
        &mut self,
        experiment: &Experiment,
        differences: &[Difference],
        launches: Launches,
    ) {
        for (role, measured) in [
            (Observe::Output, &mut self.outputs),
            (Observe::Mask, &mut self.masks),
        ] {
            if !experiment.observes(role) {
                *measured = Err(Gap::Unobserved);
                continue;
            }
            let own = differences
                .iter()
                .filter(|difference| experiment.role(&difference.buffer) == Some(role));
            let mut agreement =
                std::mem::replace(measured, Err(Gap::Unobserved)).unwrap_or_default();
            agreement.add(own.cloned().collect(), launches);
            *measured = Ok(agreement);
        }
    }

    fn take_code(&mut self, code: &ReadBack, route: Route) {
        let known = std::mem::replace(&mut self.code, Err(Gap::Screened));
        let mut loaded = known.unwrap_or(LoadedCode {
            read_back: Vec::new(),
            by_reporter: false,
            delivered: State::Holds,
        });
        if !loaded.read_back.contains(code) {
            loaded.read_back.push(code.clone());
        }
        loaded.by_reporter |= route == Route::Reporter;
        if let Some(flaw) = evidence::flaw(code) {
            loaded.delivered = loaded.delivered.min(flaw.state);
        }
        self.code = Ok(loaded);
    }
}

impl Agreement {
    fn add(&mut self, differences: Vec<Difference>, launches: Launches) {
        let first = match launches {
            Launches::Fresh => self.on_fresh_inputs.get_or_insert_default(),
            Launches::Harsh => self.when_harsh.get_or_insert_default(),
            Launches::Usual => {
                self.has_agreed |= differences.is_empty();
                if !differences.is_empty() && !self.ways.contains(&differences) {
                    self.ways.push(differences);
                }
                return;
            }
        };
        if first.is_empty() {
            *first = differences;
        }
    }
}

/// Screening launches a load once, and does not read it back.
fn is_read_back(load: &Sample) -> bool {
    !load.times.is_empty() || load.untimed > 0
}

fn finished(prediction: &Prediction) -> impl Iterator<Item = &Predicted> {
    let runs = prediction.runs.iter();
    runs.filter(|run| run.end == Ending::Finished)
}

fn failures(prediction: &Prediction) -> impl Iterator<Item = Failure> {
    prediction.runs.iter().filter_map(failure_in_model)
}

fn failure_in_model(run: &Predicted) -> Option<Failure> {
    let (end, cause) = match &run.end {
        Ending::Hang(cause) => (End::Hangs, cause.clone()),
        Ending::Fault(cause) => (End::Faults, cause.clone()),
        Ending::Finished | Ending::Unmodelled(_) => return None,
    };
    Some(Failure { end, cause })
}
