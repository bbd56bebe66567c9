//! Takes observations in the order they were made, and gives the run's results.

use std::collections::BTreeMap;

use flipper_stats::Arm;

use super::forecast::forecast;
use super::results::{Evidence, ExperimentResult, MutantResult, Results};
use super::standing::Standing;
use super::{hardware, notes, safety, wording};
use crate::judge::record::{Ending, Environment, Observed, Prediction, Record};
use crate::plan::{Backend, Mutant, Plan};
use crate::types::Verdict;
use crate::types::error::{Error, Exit, Result};

/// How the driver of flipper's own tests names its device.
const STAND_IN: &str = "flipper stand-in";

/// Anything but a known real device is taken for no hardware.
pub fn is_stand_in(environment: Option<&Environment>) -> bool {
    environment.is_none_or(|environment| environment.device.name.starts_with(STAND_IN))
}

pub struct Judge<'a> {
    plan: &'a Plan,
    /// Whose records are coming, and how many stints there have been.
    stint: usize,
    stints: usize,
    environments: Vec<Environment>,
    /// By experiment, then stint.
    standings: BTreeMap<(usize, usize), Standing<'a>>,
    mutants: Vec<Option<MutantResult>>,
    unsound: bool,
}

impl<'a> Judge<'a> {
    pub fn new(plan: &'a Plan) -> Judge<'a> {
        Judge {
            plan,
            stint: 0,
            stints: 0,
            environments: Vec::new(),
            standings: BTreeMap::new(),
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
            Record::Stint { number } => {
                (self.stint, self.stints) = (number, self.stints.max(number.saturating_add(1)))
            }
            Record::Environment(environment) => self.environments.push(environment),
            Record::Baseline(baseline) => {
                let clock_khz = self.environment().map_or(0, |first| first.device.clock_khz);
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
                standing.check_original(&trial, Arm::Original);
                self.unsound |= trial.failure(Arm::Original).is_some()
                    || !trial.differences(Arm::Original).is_empty();
            }
            Record::Mutant(observed) => {
                let mutant = self
                    .plan
                    .mutants
                    .get(observed.id)
                    .ok_or_else(|| unplanned("mutant", observed.id))?;
                if self.mutants[observed.id].is_some() {
                    return Err(Error::failed(format!(
                        "mutant {} is recorded twice",
                        observed.id
                    )));
                }
                let (plan, stand_in) = (self.plan, is_stand_in(self.environment()));
                let standing = self.standing(mutant.experiment)?;
                if let Some(trial) = &observed.trial {
                    standing.check_original(trial, Arm::Original);
                }
                self.mutants[observed.id] =
                    Some(judge(plan, standing, mutant, &observed, stand_in));
            }
        }
        Ok(())
    }

    pub fn stints(&self) -> usize {
        self.stints
    }

    /// The GPU and driver that the run began with.
    pub fn environment(&self) -> Option<&Environment> {
        self.environments.first()
    }

    /// This run's mutants that have no record yet.
    pub fn unseen(&self) -> impl Iterator<Item = &'a Mutant> {
        let mutants = self.plan.mutants.iter().zip(&self.mutants);
        let unseen =
            mutants.filter(|(mutant, result)| result.is_none() && mutant.skipped.is_none());
        unseen
            .map(|(mutant, _)| mutant)
            .filter(|mutant| self.plan.owns(mutant.id))
    }

    /// Whether an experiment without mutants is this run's, and has yet to be run.
    pub fn lacks_baseline(&self, experiment: usize) -> bool {
        self.plan.owns(experiment)
            && self.of(experiment).next().is_none()
            && self.plan.applying(experiment).next().is_none()
    }

    /// Why the experiment is void, in any stint.
    pub fn void(&self, experiment: usize) -> Option<&String> {
        self.of(experiment)
            .find_map(|standing| standing.void.as_ref())
    }

    /// Whether the original stopped working after a fault or a hang. Nothing more may be launched.
    pub fn gpu_is_unsound(&self) -> bool {
        self.unsound
    }

    /// An experiment's margin, once a stint has its baseline.
    pub fn margin(&self, stint: usize, experiment: usize) -> f64 {
        self.standings[&(experiment, stint)].margin
    }

    /// Why a stint that has its baseline must not launch this mutant, if it must not.
    pub fn withheld(
        &self,
        stint: usize,
        mutant: &Mutant,
        prediction: Option<&Prediction>,
    ) -> Option<String> {
        let standing = &self.standings[&(mutant.experiment, stint)];
        safety::withheld(mutant, prediction, standing).filter(|_| !self.plan.allow_unsafe)
    }

    pub fn finish(mut self) -> Results {
        let plan = self.plan;
        let own = plan
            .mutants
            .iter()
            .zip(std::mem::take(&mut self.mutants))
            .filter(|(mutant, _)| plan.owns(mutant.id));
        let mutants = own.map(|(mutant, result)| {
            settle(mutant, result, self.void(mutant.experiment), plan.backend)
        });
        let experiments = plan
            .experiments
            .iter()
            .enumerate()
            .map(|(index, experiment)| {
                // The figures are those of the first stint that got as far as its controls.
                let shown = self
                    .of(index)
                    .find(|standing| standing.planted.is_some())
                    .or(self.of(index).next());
                let result = shown.unwrap_or(&Standing::new(experiment)).result();
                ExperimentResult {
                    void: self.void(index).cloned(),
                    ..result
                }
            });
        let mut results = Results {
            format: plan.format,
            backend: plan.backend,
            shard: plan.shard,
            environment: self.environment().cloned(),
            exit: Exit::Done,
            notes: Vec::new(),
            experiments: experiments.collect(),
            mutants: mutants.collect(),
        };
        results.exit = exit(&results);
        results.notes = notes::notes(
            &results,
            plan,
            &self.environments,
            is_stand_in(self.environment()),
        );
        results
    }

    fn of(&self, experiment: usize) -> impl Iterator<Item = &Standing<'a>> {
        self.standings
            .range((experiment, 0)..=(experiment, usize::MAX))
            .map(|(_, standing)| standing)
    }

    fn standing(&mut self, index: usize) -> Result<&mut Standing<'a>> {
        let experiment = self
            .plan
            .experiments
            .get(index)
            .ok_or_else(|| unplanned("experiment", index))?;
        Ok(self
            .standings
            .entry((index, self.stint))
            .or_insert_with(|| Standing::new(experiment)))
    }
}

fn judge(
    plan: &Plan,
    standing: &Standing<'_>,
    mutant: &Mutant,
    observed: &Observed,
    stand_in: bool,
) -> MutantResult {
    let mut result = MutantResult::bare(mutant, Verdict::Unmodelled, String::new());
    result.model = observed
        .model
        .as_ref()
        .map(|prediction| forecast(mutant, prediction));
    let trusted = plan.backend == Backend::Model || standing.model_agrees;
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
        (Some(trial), _) if observed.screened && trial.stop.is_none() => {
            result.verdict = Verdict::Inconclusive;
            result.reason =
                "screened only: one untimed launch gave the same outputs and masks".into();
        }
        (Some(trial), _) => {
            hardware::judge(
                &mut result,
                trial,
                &observed.probes,
                standing,
                plan,
                stand_in,
            );
            let disagreement = hardware::disagreement(&result);
            if let Some(forecast) = &mut result.model {
                forecast.disagreement = disagreement;
            }
        }
        (None, _) if plan.backend == Backend::Gpu => {
            result.verdict = Verdict::Withheld;
            result.reason = safety::withheld(mutant, observed.model.as_ref(), standing)
                .unwrap_or("it was not launched".into());
        }
        (None, Some(forecast)) => {
            result.verdict = forecast.verdict;
            result.reason = format!("{}; {}", forecast.reason, wording::reach(&result.sites));
        }
        (None, None) => {
            if let Some(Ending::Unmodelled(cause)) = standing.model.as_ref().map(|model| &model.end)
            {
                result.reason = format!("the model cannot run the original: {cause}");
            }
        }
    }
    result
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
        evidence.is_some_and(Evidence::lacks_only_sensitivity)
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
