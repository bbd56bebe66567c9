//! What the runs of a whole program show.

mod runs;

use std::collections::BTreeSet;

pub use runs::{LaunchLog, Launches, ProgramRun, RunFailure, RunStage, Runs, WorkloadPlant};

use super::controls::Controls;
use super::evidence::{self, Evidence, Piece};
use super::limits::{Limits, Tolerated};
use super::mismatch::{Mismatch, shortfall};
use super::outcome::{self, End, Gap, Outcome};
use super::results::{Bound, Matched, MutantResult, Place, WorkloadResult};
use super::verdict::{Findings, conclude};
use crate::plan::Mutant;
use crate::plan::copies::Variant;
use crate::{Channel, Verdict};
use flipper_base::text::{amount, count};
use flipper_code::names::demangle;

/// The original's figures, and the verdict on each mutant that the run got to.
pub(super) fn judge(
    runs: &Runs<'_>,
    on_hardware: bool,
) -> (WorkloadResult, Vec<Option<MutantResult>>) {
    let controls = runs.controls();
    let judge = |mutant: &Mutant| {
        let variant = Variant::Mutant(mutant.id);
        let (verdict, reason) = mutant
            .unrun()
            .cloned()
            .unwrap_or((Verdict::Inconclusive, String::new()));
        let mut result = MutantResult::bare(mutant, verdict, reason);
        result.outcome = Outcome::absent(Gap::Workload);
        result.timing = runs.times(variant).map(|times| times.typical);
        // Beside an original that fails, a mutant's failure says nothing either.
        if mutant.unrun().is_none() && controls.void.is_none() {
            if runs.of(variant).next().is_none() && runs.undelivered(variant).is_none() {
                return None;
            }
            result.outcome.failure = Ok(runs.failure(variant).map(|failure| outcome::Failure {
                end: if failure.hang {
                    End::Hangs
                } else {
                    End::Faults
                },
                cause: failure.cause.clone(),
            }));
            let findings = findings(&mut result, runs, mutant, &controls);
            conclude(&mut result, findings, on_hardware);
        }
        Some(result)
    };
    let mutants = runs.plan.mutants.iter().map(judge).collect();
    let workload = WorkloadResult {
        name: runs.program.name.clone(),
        target: runs.program.target.clone(),
        void: controls.void,
        runs: runs.all.len(),
        time: controls.time,
        margin: runs.margin(),
        unit: controls.unit,
        quiet: controls.quiet.map(|times| times.typical),
    };
    (workload, mutants)
}

fn findings(
    result: &mut MutantResult,
    runs: &Runs<'_>,
    mutant: &Mutant,
    controls: &Controls,
) -> Findings {
    let (variant, launched) = (Variant::Mutant(mutant.id), runs.launched(mutant.id));
    let plants = runs.plants.iter().enumerate().filter(|(_, plant)| {
        plant.kernels == launched && plant.mutant.is_none_or(|id| id == mutant.id)
    });
    let plants = plants
        .map(|(number, _)| Variant::Plant(number))
        .filter(|&variant| !runs.is_spent(variant));
    result.planted = plants
        .filter_map(|variant| Some(runs.times(variant)?.typical))
        .next_back();
    let (times, whose, right) = (
        runs.times(variant),
        runs.mismatch(variant),
        runs.of(variant).count(),
    );
    let how = runs.difference(variant);
    let mut doubts = Vec::from_iter(how.as_ref().and_then(|how| whose.doubt(how)));
    if runs.may_be_null(mutant.id) {
        doubts.extend(shortfall(runs.program.wrong_one_in, right, "runs"));
    }
    let mismatch = how.filter(|_| whose == Mismatch::Mutants);
    // Outputs that differ say nothing until the original's have been seen not to.
    let differs = mismatch.is_some() && controls.quiet.is_some();
    let places = |covered| {
        let names = mutant
            .kernel_names()
            .into_iter()
            .filter(|&kernel| launched.contains(kernel) == covered);
        names.map(|name| Place::Kernel(demangle(name))).collect()
    };
    let weaker = match runs.plan.rules.needs_site_controls() {
        false => "the kernels were launched, but no instruction was shown to be reached",
        true => "a delay at all sites together showed, which does not say which of them ran",
    };
    let weaker = format!(
        "weaker than for a single kernel: the library was mapped, not read back from the GPU, and {weaker}"
    );
    let matched = Matched::Runs(right);
    let limits = times
        .as_ref()
        .filter(|_| runs.plan.rules.states_limits())
        .map(|times| {
            let limits = Limits::new(times, &runs.blocks(variant), controls.margin, matched);
            with_outputs(limits, runs, variant)
        });
    let sensitive = evidence::sensitive(result.planted.clone().map(Ok).as_ref(), controls);
    Findings {
        differs: Vec::from_iter(differs.then_some(Channel::Output)),
        is_controlled: sensitive.holds(),
        undone: runs.undelivered(variant).is_some(),
        evidence: Evidence {
            delivered: delivered(runs, variant),
            reached: reached(runs, mutant),
            sensitive,
            quiet: evidence::quiet(controls, true),
            equivalent: evidence::equivalent(mismatch, times.as_ref(), doubts, controls),
        },
        bound: Bound {
            margin: controls.margin,
            unit: controls.unit.clone(),
            matched,
            covers: places(true),
            leaves_out: places(false),
            limits,
        },
        times,
        admissions: vec![weaker],
    }
}

/// Adds what the comparison of the outputs leaves open.
fn with_outputs(limits: Limits, runs: &Runs<'_>, variant: Variant) -> Limits {
    let reference = runs
        .of(Variant::Original)
        .next()
        .map_or(&[][..], |run| &run.sha256);
    let tolerances = runs
        .program
        .compare
        .iter()
        .enumerate()
        .filter_map(|(index, output)| {
            Some(Tolerated {
                buffer: output.name.clone(),
                tolerance: output.tolerance?,
                used: runs
                    .of(variant)
                    .any(|run| run.sha256.get(index) != reference.get(index)),
            })
        });
    let both = runs.of(variant).chain(runs.of(Variant::Original));
    let unobserved: BTreeSet<&String> = both.flat_map(|run| &run.unobserved).collect();
    Limits {
        tolerances: tolerances.collect(),
        unobserved: unobserved.into_iter().cloned().collect(),
        ..limits
    }
}

/// Every run of both arms mapped its own copies, and no other file of their names.
fn delivered(runs: &Runs<'_>, variant: Variant) -> Piece {
    if let Some(why) = runs.undelivered(variant) {
        return Piece::new(false, why);
    }
    let both = runs.of(variant).chain(runs.of(Variant::Original)).count();
    let mut detail = format!(
        "both arms mapped only their own copies, in {}",
        count(both, "run")
    );
    if let Some(log) = runs
        .launch_log(variant)
        .ok()
        .filter(|log| !log.intact.is_empty())
    {
        let kernels = count(log.intact.len(), "launched kernel");
        detail += &format!("; the driver's modules held the patched words of {kernels}");
    }
    Piece::new(true, detail)
}

/// CUPTI saw some patched kernel run.
fn reached(runs: &Runs<'_>, mutant: &Mutant) -> Piece {
    let log = match runs.launch_log(Variant::Mutant(mutant.id)) {
        Ok(log) => log,
        Err(cause) => return Piece::not_measured(format!("the launches are unknown: {cause}")),
    };
    if log.patched.is_empty() {
        let all = log.all.launches;
        return Piece::new(
            false,
            format!("no patched kernel was among the launches, of which there were {all}"),
        );
    }
    let detail = format!(
        "{} of {} launched, taking {}% of all kernels' time",
        log.patched.len(),
        count(mutant.kernel_names().len(), "patched kernel"),
        amount(100.0 * log.share())
    );
    match runs.lacks_split(mutant.id) {
        true => Piece::not_measured(format!(
            "{detail}, but a whole program cannot show that a barrier or a sync met a split warp; test the kernel on its own"
        )),
        false => Piece::new(true, detail),
    }
}
