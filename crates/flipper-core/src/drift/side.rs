//! The two runs of a comparison, and an original or a mutant within one.

use flipper_base::error::Result;
use flipper_base::text::offsets;

use crate::buffer::Difference;
use crate::judge::outcome::Gap;
use crate::judge::{ExperimentResult, MutantResult, Outcome, Results};
use crate::plan::{Backend, Experiment, Plan, PlannedArgument};
use crate::spec::case_label;

/// A judged run with the buffers that it kept.
pub trait JudgedRun {
    /// What the user calls it.
    fn name(&self) -> &str;
    fn plan(&self) -> &Plan;
    fn results(&self) -> &Results;
    /// Whether it has the buffers of a mutant that differed. Past a limit, a bundle keeps no more.
    fn has_buffers(&self, experiment: usize, mutant: Option<usize>) -> bool;
    /// The bytes that an original or a mutant left in a buffer.
    fn buffer(
        &self,
        experiment: usize,
        mutant: Option<usize>,
        argument: &PlannedArgument,
    ) -> Result<Vec<u8>>;

    /// What the checker of an experiment's `group`th `[[compare]]` makes of its buffers, given the
    /// baseline's and then this run's. `None` where the checker is not at hand: a bundle may come from
    /// anyone, so no program that it names is ever started.
    fn ask_checker(
        &self,
        _experiment: usize,
        _group: usize,
        _buffers: &[[Vec<u8>; 2]],
    ) -> Result<Option<Vec<Difference>>> {
        Ok(None)
    }
}

/// An original or a mutant in one run.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub run: &'a dyn JudgedRun,
    pub experiment: usize,
    pub mutant: Option<usize>,
}

/// The same image in the baseline and in the later run.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    pub before: Side<'a>,
    pub after: Side<'a>,
}

static NOT_RUN: Outcome = Outcome::absent(Gap::NotRun);

impl<'a> Side<'a> {
    pub fn planned(self) -> &'a Experiment {
        &self.run.plan().experiments[self.experiment]
    }

    pub fn original(self) -> &'a ExperimentResult {
        &self.run.results().experiments[self.experiment]
    }

    /// A mutant's, unless it is another shard's.
    pub fn result(self) -> Option<&'a MutantResult> {
        self.run.results().mutant(self.mutant?)
    }

    pub fn outcome(self) -> &'a Outcome {
        match self.mutant {
            Some(_) => self.result().map_or(&NOT_RUN, |result| &result.outcome),
            None => &self.original().outcome,
        }
    }

    pub fn backend(self) -> Backend {
        self.run.plan().backend
    }

    pub fn label(self) -> String {
        label(self.run.plan(), self.experiment, self.mutant)
    }

    pub fn contradicts(self) -> bool {
        self.result()
            .is_some_and(|result| result.met == Some(false))
    }

    pub fn void(self) -> Option<String> {
        let why = self.original().void.as_ref()?;
        Some(format!("void in {}: {why}", self.run.name()))
    }
}

impl<'a> Pair<'a> {
    pub fn sides(self) -> [Side<'a>; 2] {
        [self.before, self.after]
    }

    pub fn is_of_mutants(self) -> bool {
        self.before.mutant.is_some()
    }

    pub fn void(self) -> Option<String> {
        self.before.void().or_else(|| self.after.void())
    }

    pub fn shares_backend(self) -> bool {
        self.before.backend() == self.after.backend()
    }
}

/// A name for an experiment, or for one of its mutants.
pub fn label(plan: &Plan, experiment: usize, mutant: Option<usize>) -> String {
    let experiment = &plan.experiments[experiment];
    let mut label = experiment.name.clone();
    if !experiment.case.is_empty() {
        label += &format!(" ({})", case_label(&experiment.case));
    }
    if let Some(mutant) = mutant.map(|id| &plan.mutants[id]) {
        let at: Vec<u32> = mutant.sites.iter().map(|site| site.offset).collect();
        label += &format!(": {} at {}", mutant.mutation, offsets(&at));
    }
    label
}
