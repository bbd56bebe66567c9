//! Takes observations in the order they were made, and gives the run's results.

use flipper_stats::{Arm, Conclusion};

use super::forecast::forecast;
use super::results::{MutantResult, Results};
use super::standing::Standing;
use super::{Verdict, evidence, hardware, notes, safety, wording};
use crate::error::{Error, Exit, Result};
use crate::observation::{Ending, Environment, Observed, Prediction, Record, Trial};
use crate::plan::{Backend, Mutant, Plan};

/// How the driver of flipper's own tests names its device.
const STAND_IN: &str = "flipper stand-in";

pub struct Judge<'a> {
    plan: &'a Plan,
    environments: Vec<Environment>,
    standings: Vec<Standing<'a>>,
    mutants: Vec<Option<MutantResult>>,
    unsound: bool,
}

impl<'a> Judge<'a> {
    pub fn new(plan: &'a Plan) -> Judge<'a> {
        Judge {
            plan,
            environments: Vec::new(),
            standings: plan.experiments.iter().map(Standing::new).collect(),
            mutants: plan.mutants.iter().map(|_| None).collect(),
            unsound: false,
        }
    }

    pub fn take(&mut self, record: Record) -> Result<()> {
        let Plan {
            backend,
            comparisons,
            ..
        } = *self.plan;
        match record {
            Record::Environment(environment) => self.environments.push(environment),
            Record::Baseline(baseline) => {
                let clock_khz = self.environments.first().map_or(0, |e| e.device.clock_khz);
                self.standing(baseline.experiment)?
                    .take_baseline(&baseline, backend, clock_khz);
            }
            Record::Quiet { experiment, trial } => {
                self.standing(experiment)?.take_quiet(&trial, comparisons)
            }
            Record::Planted {
                experiment, trial, ..
            } => self.standing(experiment)?.take_planted(&trial, comparisons),
            Record::Recheck { experiment, trial } => {
                let standing = self.standing(experiment)?;
                let was_void = standing.void.is_some();
                standing.check_original(&trial, Arm::Original);
                self.unsound |= !was_void && self.is_void(experiment);
            }
            Record::Mutant(observed) => {
                let mutant = self
                    .plan
                    .mutants
                    .get(observed.id)
                    .ok_or_else(|| unplanned("mutant", observed.id))?;
                let standing = self.standing(mutant.experiment)?;
                if let Some(trial) = &observed.trial {
                    standing.check_original(trial, Arm::Original);
                }
                self.mutants[observed.id] = Some(self.judge(mutant, &observed));
            }
        }
        Ok(())
    }

    pub fn is_void(&self, experiment: usize) -> bool {
        self.standings[experiment].void.is_some()
    }

    /// Whether the original stopped working after a fault or a hang. Nothing more may be launched.
    pub fn gpu_is_unsound(&self) -> bool {
        self.unsound
    }

    /// An experiment's margin, once its baseline is in.
    pub fn margin(&self, experiment: usize) -> f64 {
        self.standings[experiment].margin
    }

    /// Why this mutant must not be launched, if it must not.
    pub fn withheld(&self, mutant: &Mutant, prediction: Option<&Prediction>) -> Option<String> {
        safety::withheld(mutant, prediction, &self.standings[mutant.experiment])
            .filter(|_| !self.plan.allow_unsafe)
    }

    /// Whether the verdict will turn on which sites ran. Probes also need the padding delivered.
    pub fn needs_probes(&self, mutant: &Mutant, trial: &Trial) -> bool {
        let timing = trial.timing(self.margin(mutant.experiment), self.plan.comparisons);
        timing.is_some_and(|timing| timing.conclusion != Conclusion::Effect)
            && trial.differences(Arm::Mutant).is_empty()
            && evidence::delivered(trial).holds
    }

    pub fn finish(self) -> Results {
        let (plan, stand_in) = (self.plan, self.is_stand_in());
        let results = plan
            .mutants
            .iter()
            .zip(self.mutants)
            .map(|(mutant, result)| {
                let void = self
                    .standings
                    .get(mutant.experiment)
                    .and_then(|standing| standing.void.as_ref());
                settle(mutant, result, void, plan.backend)
            });
        let mutants: Vec<MutantResult> = results.collect();
        let mut results = Results {
            format: plan.format,
            backend: plan.backend,
            environment: self.environments.first().cloned(),
            exit: Exit::Done,
            notes: Vec::new(),
            experiments: self.standings.into_iter().map(Standing::result).collect(),
            mutants,
        };
        results.exit = exit(&results);
        results.notes = notes::notes(&results, &self.environments, stand_in);
        results
    }

    fn standing(&mut self, experiment: usize) -> Result<&mut Standing<'a>> {
        self.standings
            .get_mut(experiment)
            .ok_or_else(|| unplanned("experiment", experiment))
    }

    /// Anything but a known real device is taken for no hardware.
    fn is_stand_in(&self) -> bool {
        self.environments
            .first()
            .is_none_or(|environment| environment.device.name.starts_with(STAND_IN))
    }

    fn judge(&self, mutant: &Mutant, observed: &Observed) -> MutantResult {
        let standing = &self.standings[mutant.experiment];
        let mut result = MutantResult::bare(mutant, Verdict::Unmodelled, String::new());
        result.model = observed
            .model
            .as_ref()
            .map(|prediction| forecast(mutant, prediction));
        let trusted = self.plan.backend == Backend::Model || standing.model_agrees;
        if let Some(prediction) = observed.model.as_ref().filter(|_| trusted) {
            let complete = prediction
                .runs
                .first()
                .is_some_and(|run| run.end == Ending::Finished);
            for (site, coverage) in result.sites.iter_mut().zip(&prediction.coverage) {
                if complete || coverage.issued > 0 {
                    site.cover(coverage);
                }
            }
        }
        match (&observed.trial, &result.model) {
            (Some(trial), _) => {
                hardware::judge(
                    &mut result,
                    trial,
                    &observed.probes,
                    standing,
                    self.plan,
                    self.is_stand_in(),
                );
                let disagreement = hardware::disagreement(&result);
                if let Some(forecast) = &mut result.model {
                    forecast.disagreement = disagreement;
                }
            }
            (None, _) if self.plan.backend == Backend::Gpu => {
                result.verdict = Verdict::Withheld;
                result.reason = self
                    .withheld(mutant, observed.model.as_ref())
                    .unwrap_or("it was not launched".into());
            }
            (None, Some(forecast)) => {
                result.verdict = forecast.verdict;
                result.reason = format!("{}; {}", forecast.reason, wording::reach(&result.sites));
            }
            (None, None) => {
                if let Some(Ending::Unmodelled(cause)) =
                    standing.model.as_ref().map(|model| &model.end)
                {
                    result.reason = format!("the model cannot run the original: {cause}");
                }
            }
        }
        result
    }
}

fn unplanned(what: &str, number: usize) -> Error {
    Error::failed(format!("the plan has no {what} {number}"))
}

/// A mutant's last word, now that all of its experiment is known.
fn settle(
    mutant: &Mutant,
    result: Option<MutantResult>,
    void: Option<&String>,
    backend: Backend,
) -> MutantResult {
    let open = if backend == Backend::Gpu {
        Verdict::Inconclusive
    } else {
        Verdict::Unmodelled
    };
    let mut result = match (&mutant.skipped, result) {
        (Some(why), _) => return MutantResult::bare(mutant, Verdict::Skipped, why.clone()),
        (None, Some(result)) => result,
        (None, None) => MutantResult::bare(mutant, open, "the run stopped before it".into()),
    };
    if let Some(why) =
        void.filter(|_| [Verdict::Effect, Verdict::NoEffect, open].contains(&result.verdict))
    {
        (result.verdict, result.reason) = (open, format!("the run is void: {why}"));
        (result.bound, result.channels) = (None, Vec::new());
    }
    let settled = ![Verdict::Inconclusive, Verdict::Withheld].contains(&result.verdict);
    let met = mutant.expect.map(|expected| expected == result.verdict);
    result.met = met.filter(|&met| backend == Backend::Gpu && (met || settled));
    result
}

fn exit(results: &Results) -> Exit {
    let any = |test: &dyn Fn(&MutantResult) -> bool| results.mutants.iter().any(test);
    // The sensitivity control matters only to a mutant that would otherwise have shown no effect.
    let lacks_control = |mutant: &MutantResult| {
        let evidence = mutant
            .evidence
            .as_ref()
            .filter(|_| mutant.verdict == Verdict::Inconclusive);
        evidence.is_some_and(|e| {
            e.pieces()
                .iter()
                .all(|(name, piece)| piece.holds == (*name != "sensitive"))
        })
    };
    if results
        .experiments
        .iter()
        .any(|experiment| experiment.void.is_some())
        || any(&lacks_control)
    {
        Exit::Void
    } else if any(&|mutant| mutant.met == Some(false)) {
        Exit::Contradicted
    } else if results.backend == Backend::Gpu
        && any(&|mutant| {
            mutant.expect.is_some() && mutant.met.is_none() && mutant.verdict != Verdict::Skipped
        })
    {
        Exit::Inconclusive
    } else {
        Exit::Done
    }
}
