//! Takes records in the order they were made, and gives the run's results.

use std::collections::BTreeMap;

use flipper_base::error::{Error, Exit, Result};
use flipper_stats::Arm;

use super::kernel::{self, Original};
use super::outcome::{Gap, Outcome};
use super::program::ProgramResult;
use super::record::{Enough, Environment, Prediction, Record};
use super::results::{MutantResult, Results};
use super::times::TimingTests;
use super::together;
use super::verdict::settle;
use super::workload::{self, Runs};
use super::{notes, safety};
use crate::exit;
use crate::plan::{Mutant, Plan};

pub struct Judge<'a> {
    pub(super) plan: &'a Plan,
    /// Whose records are coming, and how many stints there have been.
    stint: usize,
    stints: usize,
    environments: Vec<Environment>,
    /// By experiment, then stint.
    originals: BTreeMap<(usize, usize), Original<'a>>,
    /// Of each experiment's original, over all stints.
    outcomes: Vec<Outcome>,
    mutants: Vec<Option<MutantResult>>,
    /// What replaces a result that rests on the model, if a later probe contradicts the model.
    without_model: Vec<MutantResult>,
    unsound: bool,
    /// A workload's. Its mutants share their rounds, so they are judged at the end.
    runs: Option<Runs<'a>>,
}

impl<'a> Judge<'a> {
    pub fn new(plan: &'a Plan) -> Judge<'a> {
        Judge {
            plan,
            stint: 0,
            stints: 0,
            environments: Vec::new(),
            originals: BTreeMap::new(),
            outcomes: vec![Outcome::absent(Gap::NotRun); plan.experiments.len()],
            without_model: Vec::new(),
            mutants: plan.mutants.iter().map(|_| None).collect(),
            unsound: false,
            runs: Runs::new(plan),
        }
    }

    pub fn take(&mut self, record: Record) -> Result<()> {
        let plan = self.plan;
        match record {
            Record::Stint { number } => {
                (self.stint, self.stints) = (number, self.stints.max(number.saturating_add(1)))
            }
            Record::Environment(environment) => self.environments.push(environment),
            Record::Baseline(baseline) => {
                let clock_khz = self.environment().map_or(0, |first| first.device.clock_khz);
                self.original(baseline.experiment)?
                    .take_baseline(&baseline, clock_khz);
                self.outcomes[baseline.experiment].take_baseline(plan, baseline);
            }
            Record::Quiet { experiment, trial } => {
                self.original(experiment)?.take_quiet(&trial);
                self.outcomes[experiment].take_original(&plan.experiments[experiment], &trial);
            }
            Record::Planted {
                experiment, trial, ..
            } => self.original(experiment)?.take_planted(&trial),
            Record::Delayed(delayed) => self.original(delayed.experiment)?.take_delayed(&delayed),
            Record::Fresh { experiment, trial } => self
                .original(experiment)?
                .check_original(&trial, Arm::Original),
            Record::Recheck { experiment, trial } => {
                self.original(experiment)?
                    .check_original(&trial, Arm::Original);
                self.unsound |= trial.failure(Arm::Original).is_some()
                    || !trial.differences(Arm::Original).is_empty();
            }
            Record::Mutant(observed) => {
                let id = observed.id;
                let mutant = plan
                    .mutants
                    .get(id)
                    .ok_or_else(|| unplanned("mutant", id))?;
                if self.mutants[id].is_some() {
                    return Err(Error::failed(format!("mutant {id} is recorded twice")));
                }
                if observed.ended == Some(Enough::Together) {
                    self.mutants[id] = Some(together::untested(mutant));
                    return Ok(());
                }
                let on_hardware = self.on_hardware();
                let original = self.original(mutant.experiment)?;
                for trial in observed.trial.iter().chain([&observed.checks]) {
                    original.check_original(trial, Arm::Original);
                }
                let result = kernel::judge(plan, original, mutant, &observed, on_hardware);
                let other =
                    kernel::judge_without_model(plan, original, &result, &observed, on_hardware);
                self.without_model.extend(other);
                self.mutants[id] = Some(result);
                let experiment = &plan.experiments[mutant.experiment];
                if experiment.untimed {
                    self.outcomes[mutant.experiment].take_trial(
                        experiment,
                        &observed.checks,
                        Arm::Original,
                    );
                }
            }
            Record::Plant(plant) => self.runs_mut()?.plants.push(plant),
            Record::Run(run) => self.runs_mut()?.all.push(run),
            Record::OutOfTime => self.runs_mut()?.out_of_time = true,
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

    /// A workload's runs so far.
    pub fn runs(&self) -> Option<&Runs<'a>> {
        self.runs.as_ref()
    }

    /// This run's mutants that have no record yet. Groups of copies come first.
    pub fn unseen(&self) -> impl Iterator<Item = &'a Mutant> {
        let mutants = self.plan.mutants.iter().zip(&self.mutants);
        let unseen =
            mutants.filter(|(mutant, result)| result.is_none() && mutant.skipped.is_none());
        let own = (unseen.map(|(mutant, _)| mutant)).filter(|mutant| self.plan.owns(mutant.id));
        let (groups, others): (Vec<&'a Mutant>, Vec<_>) = own.partition(|mutant| mutant.is_group());
        groups.into_iter().chain(others)
    }

    /// Whether a copy of a sync has its answer from a test of all the copies.
    pub(super) fn is_settled_together(&self, mutant: &Mutant) -> bool {
        together::is_settled(mutant, &self.mutants)
    }

    /// Whether an experiment without mutants is this run's, and has yet to be run.
    pub fn lacks_baseline(&self, experiment: usize) -> bool {
        // A whole program's run launches nothing that has no mutant.
        self.plan.allotment(experiment).is_none()
            && self.plan.owns(experiment)
            && self.of(experiment).next().is_none()
            && self.plan.applying(experiment).next().is_none()
    }

    /// Why the experiment is void, in any stint.
    pub fn void(&self, experiment: usize) -> Option<&String> {
        self.of(experiment)
            .find_map(|original| original.controls.void.as_ref())
    }

    /// Whether the original stopped working after a fault or a hang. Nothing more may be launched.
    pub fn gpu_is_unsound(&self) -> bool {
        self.unsound
    }

    /// An experiment's tests, once a stint has its baseline.
    pub fn tests(&self, stint: usize, experiment: usize) -> TimingTests<'a> {
        self.originals[&(experiment, stint)].tests()
    }

    /// Why a stint that has its baseline must not launch this mutant, if it must not.
    pub fn withheld(
        &self,
        stint: usize,
        mutant: &Mutant,
        prediction: Option<&Prediction>,
    ) -> Option<String> {
        let original = &self.originals[&(mutant.experiment, stint)];
        safety::withheld(mutant, original.rehearsal(prediction)).filter(|_| !self.plan.allow_unsafe)
    }

    pub fn finish(mut self) -> Results {
        let plan = self.plan;
        if plan.rules.distrusts_model_throughout() {
            self.withdraw_contradicted_model();
        }
        together::share_answers(plan, &mut self.mutants);
        let (workload, judged) = match &self.runs {
            Some(runs) => {
                let (workload, judged) = workload::judge(runs, self.on_hardware());
                (Some(workload), judged)
            }
            None => (None, std::mem::take(&mut self.mutants)),
        };
        let outcomes = std::mem::take(&mut self.outcomes);
        let own = plan
            .mutants
            .iter()
            .zip(judged)
            .filter(|(mutant, _)| plan.owns(mutant.id));
        let mutants = own.map(|(mutant, result)| {
            let void = workload
                .as_ref()
                .and_then(|workload| workload.void.as_ref());
            settle(mutant, result, void.or(self.void(mutant.experiment)), plan)
        });
        let experiments = plan.experiments.iter().zip(outcomes).enumerate();
        let experiments = experiments.map(|(index, (experiment, outcome))| {
            // The figures are those of the first stint that got as far as its controls.
            let controlled = self.of(index).find(|original| original.planted.is_some());
            let shown = controlled.or(self.of(index).next());
            shown
                .unwrap_or(&Original::new(plan, experiment))
                .result(self.void(index).cloned(), outcome)
        });
        let mut results = Results {
            format: plan.format,
            rules: plan.rules,
            backend: plan.backend,
            shard: plan.shard,
            environment: self.environment().cloned(),
            exit: Exit::Done,
            finished: true,
            notes: Vec::new(),
            experiments: experiments.collect(),
            mutants: mutants.collect(),
            bits: Vec::new(),
            workload,
            program: None,
            environments: self.environments,
            gpu_is_unsound: self.unsound,
        };
        results.program = ProgramResult::of(plan, &results);
        results.bits = super::bits::map(plan, &results);
        results.exit = exit::of_run(&results);
        results.notes = notes::notes(&results, plan, self.runs.as_ref());
        results
    }

    /// Where a probe contradicted the model, no result may rest on it, whichever came first.
    fn withdraw_contradicted_model(&mut self) {
        let experiments = 0..self.plan.experiments.len();
        let is_contradicted = Vec::from_iter(
            experiments.map(|index| self.of(index).any(|stint| stint.model_is_contradicted)),
        );
        for result in self.mutants.iter_mut().flatten() {
            if is_contradicted[result.experiment] {
                kernel::forget_model(result, &self.plan.mutants[result.id]);
            }
        }
        for result in self.without_model.drain(..) {
            if is_contradicted[result.experiment] {
                let id = result.id;
                self.mutants[id] = Some(result);
            }
        }
    }

    /// Anything but a known real device is taken for no hardware.
    fn on_hardware(&self) -> bool {
        self.environment()
            .is_some_and(|environment| !environment.is_stand_in())
    }

    fn of(&self, experiment: usize) -> impl Iterator<Item = &Original<'a>> {
        let stints = self
            .originals
            .range((experiment, 0)..=(experiment, usize::MAX));
        stints.map(|(_, original)| original)
    }

    fn original(&mut self, index: usize) -> Result<&mut Original<'a>> {
        let experiment = self.plan.experiments.get(index);
        let experiment = experiment.ok_or_else(|| unplanned("experiment", index))?;
        let entry = self.originals.entry((index, self.stint));
        Ok(entry.or_insert_with(|| Original::new(self.plan, experiment)))
    }

    fn runs_mut(&mut self) -> Result<&mut Runs<'a>> {
        self.runs
            .as_mut()
            .ok_or_else(|| Error::failed("the plan has no workload"))
    }
}

fn unplanned(what: &str, number: usize) -> Error {
    Error::failed(format!("the plan has no {what} {number}"))
}
