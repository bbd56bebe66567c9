//! The exit code of every command that judges something.

use flipper_base::error::Exit;

use crate::Verdict;
use crate::drift::{DriftCheck, Status};
use crate::judge::record::Ending;
use crate::judge::{ExperimentResult, MutantResult, Results};
use crate::plan::Backend;

/// The gravest of several codes: void, then contradicted, then inconclusive.
pub fn gravest(exits: impl IntoIterator<Item = Exit>) -> Exit {
    let gravity = |exit: &Exit| match exit {
        Exit::Done => 0,
        Exit::Inconclusive => 1,
        Exit::Contradicted => 2,
        Exit::Void => 3,
        Exit::Usage | Exit::Failed => 4,
    };
    exits.into_iter().max_by_key(gravity).unwrap_or(Exit::Done)
}

/// Work that was not done is never a pass.
pub fn of_run(results: &Results) -> Exit {
    let any = |test: fn(&MutantResult) -> bool| results.mutants.iter().any(test);
    let is_open = |mutant: &MutantResult| {
        mutant.expect.is_some() && mutant.met.is_none() && mutant.verdict != Verdict::Skipped
    };
    let is_void = match &results.program {
        Some(program) => program.is_void(),
        None => results.voids().next().is_some() || any(|mutant| mutant.lacks_control),
    };
    let covers_nothing = (results.program.iter()).any(|program| program.outputs_equal.is_none());
    let is_unmodelled = |original: &ExperimentResult| {
        (original.model.as_ref()).is_some_and(|model| matches!(model.end, Ending::Unmodelled(_)))
    };
    let has_unrun_original = results.backend == Backend::Model
        && results.rules.needs_modelled_originals()
        && results.experiments.iter().any(is_unmodelled);
    if is_void {
        Exit::Void
    } else if any(|mutant| mutant.met == Some(false)) {
        Exit::Contradicted
    } else if !results.finished
        || covers_nothing
        || has_unrun_original
        || any(|mutant| mutant.verdict == Verdict::NotRun)
        || (results.backend == Backend::Gpu && any(is_open))
    {
        Exit::Inconclusive
    } else {
        Exit::Done
    }
}

/// What the exit code of a comparison follows from.
pub(crate) struct ComparisonFacts<'a> {
    pub checks: &'a [DriftCheck],
    pub has_void_pair: bool,
    /// Whether a control failed in the baseline, and in the later run.
    pub lacks_control: [bool; 2],
    pub newly_contradicted: usize,
}

pub(crate) fn of_comparison(compared: &ComparisonFacts<'_>) -> Exit {
    let has = |status| {
        compared
            .checks
            .iter()
            .any(|check| check.finding.status == status)
    };
    let is_open = has(Status::NotRun) || has(Status::Inconclusive) || !has(Status::Same);
    let [baseline_lacks_control, lacks_control] = compared.lacks_control;
    if compared.has_void_pair {
        Exit::Void
    } else if has(Status::Drift) {
        Exit::Contradicted
    } else if lacks_control || (baseline_lacks_control && is_open) {
        Exit::Void
    } else if compared.newly_contradicted > 0 {
        Exit::Contradicted
    } else if is_open {
        Exit::Inconclusive
    } else {
        Exit::Done
    }
}

/// Of an audit with no baseline: its run's, unless the driver's code was wrong or not judged.
pub fn of_lone_audit(run: Exit, checks: &[DriftCheck]) -> Exit {
    match checks.iter().map(|check| check.finding.status).min() {
        Some(Status::Drift) => Exit::Contradicted,
        Some(Status::NotRun | Status::Inconclusive) => gravest([run, Exit::Inconclusive]),
        _ => run,
    }
}

/// Of a search. It is open if it could compare nothing, or left a difference unconfirmed.
pub fn of_search(findings: usize, is_open: bool) -> Exit {
    match (findings, is_open) {
        (1.., _) => Exit::Contradicted,
        (0, true) => Exit::Inconclusive,
        (0, false) => Exit::Done,
    }
}

/// Of a replication: its run's, unless its search saw a change of class show on a GPU.
pub fn of_replication(run: Exit, has_finding: bool) -> Exit {
    gravest([run, of_search(usize::from(has_finding), false)])
}

/// Of holding flipper's tables against nvdisasm, by how many targets disagree.
pub fn of_encodings(disagreeing: usize) -> Exit {
    of_search(disagreeing, false)
}

/// Of shrinking a mutant, by whether what is left was seen to have the mutant's effect.
pub fn of_shrinking(is_confirmed: bool) -> Exit {
    match is_confirmed {
        true => Exit::Done,
        false => Exit::Inconclusive,
    }
}
