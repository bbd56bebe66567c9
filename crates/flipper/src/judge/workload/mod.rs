//! What the runs of a whole program show.

mod runs;

pub use runs::{Failure, LaunchLog, Plant, Run, Runs, Stage};

use super::controls::Controls;
use super::evidence::{self, Evidence, Piece};
use super::results::{Bound, Matched, MutantResult, Place, WorkloadResult};
use super::verdict::{Findings, conclude};
use crate::code::names::demangle;
use crate::plan::Mutant;
use crate::plan::copies::Variant;
use crate::types::text::{amount, count};
use crate::types::{Channel, Verdict};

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
        result.timing = runs.timing(variant);
        // Beside an original that fails, a mutant's failure says nothing either.
        if mutant.unrun().is_none() && controls.void.is_none() {
            if runs.of(variant).next().is_none() && runs.undelivered(variant).is_none() {
                return None;
            }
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
        quiet: controls.quiet,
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
    let plants = runs
        .plants
        .iter()
        .enumerate()
        .filter(|(_, it)| it.kernels == launched);
    let plants = plants
        .map(|(number, _)| Variant::Plant(number))
        .filter(|&it| !runs.is_spent(it));
    result.planted = plants.filter_map(|it| runs.timing(it)).next_back();
    let mismatch = runs.difference(variant);
    // Outputs that differ say nothing until the original's have been seen not to.
    let differs = mismatch.is_some() && controls.quiet.is_some();
    let places = |covered| {
        let names = mutant
            .kernel_names()
            .into_iter()
            .filter(|&it| launched.contains(it) == covered);
        names.map(|name| Place::Kernel(demangle(name))).collect()
    };
    let weaker = "weaker than for a single kernel: the library was mapped, not read back from \
                  the GPU, and the kernels were launched, but no instruction was shown to be reached";
    Findings {
        failure: runs
            .failure(variant)
            .map(|Failure { hang, cause }| match hang {
                true => (Verdict::Hang, cause.clone()),
                false => (Verdict::Fault, cause.clone()),
            }),
        differs: Vec::from_iter(differs.then_some(Channel::Output)),
        undone: runs.undelivered(variant).is_some(),
        evidence: Evidence {
            delivered: delivered(runs, variant),
            reached: reached(runs, mutant),
            sensitive: evidence::sensitive(result.planted.clone().map(Ok).as_ref(), controls),
            quiet: evidence::quiet(controls, true),
            equivalent: evidence::equivalent(mismatch, result.timing.as_ref(), controls),
        },
        bound: Bound {
            margin: controls.margin,
            unit: controls.unit.clone(),
            matched: Matched::Runs(runs.of(variant).count()),
            covers: places(true),
            leaves_out: places(false),
        },
        limits: vec![weaker.into()],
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
        .filter(|it| !it.intact.is_empty())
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
        Err(cause) => return Piece::new(false, format!("the launches are unknown: {cause}")),
    };
    if log.patched.is_empty() {
        let all = log.all.launches;
        return Piece::new(
            false,
            format!("no patched kernel was among the launches, of which there were {all}"),
        );
    }
    let time: f64 = log.patched.values().map(|it| it.nanoseconds as f64).sum();
    let detail = format!(
        "{} of {} launched, taking {}% of all kernels' time",
        log.patched.len(),
        count(mutant.kernel_names().len(), "patched kernel"),
        amount(100.0 * time / log.all.nanoseconds.max(1) as f64)
    );
    Piece::new(true, detail)
}
