//! From a workload's plan and observations to verdicts. Nothing here touches a file or a clock.

use flipper_stats::{Conclusion, Timing};
use serde::Serialize;

use super::log::{Log, Variant};
use crate::code::names::demangle;
use crate::judge::record::Environment;
use crate::judge::{self, Evidence, Piece, is_stand_in};
use crate::plan::Backend;
use crate::plan::workload::{FORMAT, Mutant};
use crate::types::Verdict;
use crate::types::error::Exit;
use crate::types::text::{amount, count};

/// `verdicts.json`, and what `--json` prints.
#[derive(Serialize)]
pub struct Results<'a> {
    pub format: u32,
    pub backend: Backend,
    pub environment: Option<&'a Environment>,
    pub exit: Exit,
    /// The limits of the result, which go wherever it is quoted.
    pub notes: Vec<String>,
    pub workload: WorkloadResult<'a>,
    pub mutants: Vec<MutantResult<'a>>,
}

#[derive(Serialize)]
pub struct WorkloadResult<'a> {
    pub name: &'a str,
    pub target: &'a str,
    /// Why nothing measured can be relied on.
    pub void: Option<String>,
    pub runs: usize,
    /// The original's typical time, the margin and their unit.
    pub time: Option<f64>,
    pub margin: Option<f64>,
    pub unit: &'a str,
    pub quiet: Option<Timing>,
}

#[derive(Serialize)]
pub struct MutantResult<'a> {
    pub id: usize,
    pub mutation: &'a str,
    pub verdict: Verdict,
    pub reason: String,
    pub expect: Option<Verdict>,
    pub met: Option<bool>,
    /// Where an effect showed: `output` or `time`.
    pub channels: Vec<&'static str>,
    pub timing: Option<Timing>,
    /// The last attempt at the sensitivity control in its kernels.
    pub planted: Option<Timing>,
    pub bound: Option<Bound>,
    pub evidence: Option<Evidence>,
}

/// What a `no-effect` claims.
#[derive(Serialize)]
pub struct Bound {
    /// The program's typical time changed by less than this.
    pub margin: f64,
    pub unit: String,
    /// How many of the mutant's runs gave the original's outputs.
    pub runs: usize,
    /// The patched kernels that were launched, and the rest.
    pub covers: Vec<String>,
    pub leaves_out: Vec<String>,
}

pub fn results<'a>(log: &'a Log<'a>) -> Results<'a> {
    let (plan, void) = (log.plan, log.void());
    let judged = plan
        .mutants
        .iter()
        .map(|it| judge(log, it, void.as_deref()));
    let mutants: Vec<MutantResult<'a>> = judged.collect();
    let mut notes = Vec::new();
    if log.out_of_time {
        let budget = amount(plan.budget_seconds);
        notes.push(format!(
            "The budget of {budget} s ran out; raise `budget` to finish."
        ));
    }
    if is_stand_in(log.environment.as_ref()) {
        notes.push("The driver is a stand-in. Nothing here is a hardware result.".into());
    } else {
        notes.push(format!(
            "This holds for {}, and for no other architecture.",
            plan.target
        ));
    }
    Results {
        format: FORMAT,
        backend: Backend::Gpu,
        environment: log.environment.as_ref(),
        exit: exit(void.is_some(), &mutants),
        notes,
        workload: WorkloadResult {
            name: &plan.name,
            target: &plan.target,
            void,
            runs: log.runs.len(),
            time: log.calibrated(Variant::Original),
            margin: log.margin(),
            unit: &plan.unit,
            quiet: log.timing(Variant::Twin),
        },
        mutants,
    }
}

fn judge<'a>(log: &Log<'_>, mutant: &'a Mutant, void: Option<&str>) -> MutantResult<'a> {
    let variant = Variant::Mutant(mutant.id);
    let mut result = MutantResult {
        id: mutant.id,
        mutation: &mutant.mutation,
        verdict: Verdict::Inconclusive,
        reason: "the run stopped before it".into(),
        expect: mutant.expect,
        met: None,
        channels: Vec::new(),
        timing: log.timing(variant),
        planted: None,
        bound: None,
        evidence: None,
    };
    match (&mutant.unrun, void, log.failure(variant)) {
        (Some(unrun), ..) => (result.verdict, result.reason) = unrun.clone(),
        (_, Some(why), _) => result.reason = format!("the run is void: {why}"),
        (.., Some(failure)) => {
            result.verdict = if failure.hang {
                Verdict::Hang
            } else {
                Verdict::Fault
            };
            result.reason = failure.cause.clone();
        }
        _ if log.of(variant).next().is_some() || log.undelivered(variant).is_some() => {
            weigh(log, mutant, &mut result)
        }
        _ => {}
    }
    let open = [Verdict::Inconclusive, Verdict::Withheld, Verdict::Skipped];
    let met = mutant.expect.map(|expected| expected == result.verdict);
    result.met = met.filter(|&met| met || !open.contains(&result.verdict));
    result
}

/// The verdict on a mutant whose runs all ended.
fn weigh(log: &Log<'_>, mutant: &Mutant, result: &mut MutantResult<'_>) {
    let (variant, unit) = (Variant::Mutant(mutant.id), &log.plan.unit);
    let (launched, margin) = (log.launched(mutant.id), log.margin().unwrap_or(0.0));
    let plants = log.plants.iter().enumerate();
    let plants = plants
        .filter(|(_, it)| it.kernels == launched)
        .map(|(it, _)| Variant::Plant(it));
    result.planted = plants
        .filter(|&it| !log.is_spent(it))
        .filter_map(|it| log.timing(it))
        .next_back();
    let quiet_timing = log
        .timing(Variant::Twin)
        .filter(|_| !log.is_spent(Variant::Twin));
    let difference = log.difference(variant);
    let evidence = Evidence {
        delivered: delivered(log, variant),
        reached: reached(log, mutant),
        sensitive: match result.planted.clone() {
            None => Piece::new(false, "no planted slowdown was measured"),
            Some(timing) => judge::sensitive(Some(&Ok(timing)), margin, unit),
        },
        quiet: judge::quiet(quiet_timing.as_ref(), true, unit),
        equivalent: match &difference {
            Some(difference) => Piece::new(false, difference),
            None => judge::equivalent_times(result.timing.as_ref(), margin, unit),
        },
    };
    let slower = result
        .timing
        .as_ref()
        .is_some_and(|it| it.conclusion == Conclusion::Effect);
    // Outputs that differ say nothing until the original's have been seen not to.
    let differs = difference.is_some() && quiet_timing.is_some();
    let channels = [("output", differs), ("time", slower)].into_iter();
    let channels: Vec<&str> = channels
        .filter_map(|(name, shown)| shown.then_some(name))
        .collect();
    let Evidence {
        delivered,
        reached,
        equivalent,
        ..
    } = &evidence;
    (result.verdict, result.reason) = if !channels.is_empty() && delivered.holds {
        result.channels = channels;
        let doubt = (!reached.holds).then(|| format!("; but {}", reached.detail));
        (
            Verdict::Effect,
            equivalent.detail.clone() + &doubt.unwrap_or_default(),
        )
    } else if let Some(why) = evidence.shortfall(is_stand_in(log.environment.as_ref())) {
        (Verdict::Inconclusive, why)
    } else {
        let names = |covered| {
            let names = mutant
                .names()
                .into_iter()
                .filter(|&it| launched.contains(it) == covered);
            names.map(demangle).collect()
        };
        result.bound = Some(Bound {
            margin,
            unit: unit.clone(),
            runs: log.of(variant).count(),
            covers: names(true),
            leaves_out: names(false),
        });
        let weaker = "weaker than for a single kernel: the library was mapped, not read back from \
                      the GPU, and the kernels were launched, but no instruction was shown to be reached";
        (
            Verdict::NoEffect,
            format!("{}; {}; {weaker}", equivalent.detail, reached.detail),
        )
    };
    result.evidence = Some(evidence);
}

/// Every run of both arms mapped its own copies, and no other file of their names.
fn delivered(log: &Log<'_>, variant: Variant) -> Piece {
    if let Some(why) = log.undelivered(variant) {
        return Piece::new(false, why);
    }
    let runs = log.of(variant).chain(log.of(Variant::Original)).count();
    let mut detail = format!(
        "both arms mapped only their own copies, in {}",
        count(runs, "run")
    );
    if let Some(trace) = log.trace(variant).ok().filter(|it| !it.intact.is_empty()) {
        let kernels = count(trace.intact.len(), "launched kernel");
        detail += &format!("; the driver's modules held the patched words of {kernels}");
    }
    Piece::new(true, detail)
}

/// CUPTI saw some patched kernel run.
fn reached(log: &Log<'_>, mutant: &Mutant) -> Piece {
    let trace = match log.trace(Variant::Mutant(mutant.id)) {
        Ok(trace) => trace,
        Err(cause) => return Piece::new(false, format!("the launches are unknown: {cause}")),
    };
    if trace.patched.is_empty() {
        let all = trace.all.launches;
        return Piece::new(
            false,
            format!("no patched kernel was among the launches, of which there were {all}"),
        );
    }
    let time: f64 = trace.patched.values().map(|it| it.nanoseconds as f64).sum();
    let detail = format!(
        "{} of {} launched, taking {}% of all kernels' time",
        trace.patched.len(),
        count(mutant.names().len(), "patched kernel"),
        amount(100.0 * time / trace.all.nanoseconds.max(1) as f64)
    );
    Piece::new(true, detail)
}

fn exit(void: bool, mutants: &[MutantResult<'_>]) -> Exit {
    // The sensitivity control matters only to a mutant that would otherwise have shown no effect.
    let failed_control = |mutant: &MutantResult<'_>| {
        mutant.planted.is_some()
            && mutant
                .evidence
                .as_ref()
                .is_some_and(Evidence::lacks_only_sensitivity)
    };
    let is_open = |it: &MutantResult<'_>| {
        it.expect.is_some() && it.met.is_none() && it.verdict != Verdict::Skipped
    };
    if void || mutants.iter().any(failed_control) {
        Exit::Void
    } else if mutants.iter().any(|mutant| mutant.met == Some(false)) {
        Exit::Contradicted
    } else if mutants.iter().any(is_open) {
        Exit::Inconclusive
    } else {
        Exit::Done
    }
}
