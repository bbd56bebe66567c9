//! What the records of one kernel show.

mod original;

use flipper_gpu::StopKind;
use flipper_sass::Opcode;
use flipper_stats::{Arm, Conclusion};

pub use original::Original;

use super::evidence::{self, Evidence};
use super::forecast::forecast;
use super::promise::PromiseResult;
use super::record::{Ending, Observed, ReadBack, Trial};
use super::results::{Bound, Matched, MutantResult, Place};
use super::seen::Seen;
use super::verdict::{Findings, conclude};
use super::{safety, wording};
use crate::plan::{Backend, Mutant, Plan};
use crate::spec::Observe;
use crate::types::{Channel, Verdict};

/// The verdict on a mutant, as far as its own record and its original decide it.
pub fn judge(
    plan: &Plan,
    original: &Original<'_>,
    mutant: &Mutant,
    observed: &Observed,
    on_hardware: bool,
) -> MutantResult {
    let mut result = MutantResult::bare(mutant, Verdict::Unmodelled, String::new());
    result.seen = Seen::of_mutant(plan.backend, observed);
    result.model = observed.model.as_ref().map(|it| forecast(mutant, it));
    for site in &mut result.sites {
        let opcode = original.table.and_then(|table| site.site.opcode(&table));
        site.is_join = matches!(opcode, Some(Opcode::Bsync | Opcode::Warpsync));
    }
    let trusted = plan.backend == Backend::Model || original.model_agrees;
    result.promise = PromiseResult::new(mutant, trusted.then_some(&original.lapses));
    if let Some(prediction) = observed.model.as_ref().filter(|_| trusted) {
        let first = prediction.runs.first();
        let complete = first.is_some_and(|run| run.end == Ending::Finished);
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
            let findings = findings(&mut result, trial, &observed.probes, original, plan);
            conclude(&mut result, findings, on_hardware);
            let disagreement = disagreement(&result);
            if let Some(forecast) = &mut result.model {
                forecast.disagreement = disagreement;
            }
        }
        (None, _) if plan.backend == Backend::Gpu => {
            result.verdict = Verdict::Withheld;
            result.reason = safety::withheld(mutant, original.rehearsal(observed.model.as_ref()))
                .unwrap_or("it was not launched".into());
        }
        (None, Some(forecast)) => {
            result.verdict = forecast.verdict;
            result.reason = format!("{}; {}", forecast.reason, wording::reach(&result.sites));
        }
        (None, None) => {
            if let Some(Ending::Unmodelled(cause)) = original.model.as_ref().map(|it| &it.end) {
                result.reason = format!("the model cannot run the original: {cause}");
            }
        }
    }
    result
}

/// Adds the GPU's figures to `result`, whose sites hold what the model can vouch for.
fn findings(
    result: &mut MutantResult,
    trial: &Trial,
    probes: &[Option<bool>],
    original: &Original<'_>,
    plan: &Plan,
) -> Findings {
    let controls = &original.controls;
    for (site, &ran) in result.sites.iter_mut().zip(probes) {
        if ran.is_some() {
            (site.ran, site.shown_by) = (ran, Some(Backend::Gpu));
        }
    }
    result.timing = trial.timing(controls.margin, plan.comparisons);
    result.planted = original.planted.clone().and_then(Result::ok);
    result.differences = trial
        .differences(Arm::Mutant)
        .into_iter()
        .cloned()
        .collect();
    let differences = &result.differences;
    let mismatch = (!differences.is_empty()).then(|| wording::differences(differences));
    let shows = |&(_, role): &(Channel, Observe)| {
        let mut buffers = differences.iter().map(|it| &it.buffer);
        buffers.any(|buffer| original.experiment.role(buffer) == Some(role))
    };
    let channels = [
        (Channel::Output, Observe::Output),
        (Channel::Mask, Observe::Mask),
    ];
    let own_loads = || trial.loads.iter().filter(|load| load.arm == Arm::Mutant);
    let places = |covered| {
        let sites = result
            .sites
            .iter()
            .filter(|site| evidence::covers(site) == covered);
        sites.map(|site| Place::Site(site.site.offset)).collect()
    };
    let is_restored =
        |code: &ReadBack| matches!(code, ReadBack::Restored(at) if at.len() == result.sites.len());
    Findings {
        failure: trial.failure(Arm::Mutant).map(|stop| {
            let verdict = match stop.kind {
                StopKind::Hang => Verdict::Hang,
                StopKind::Rejected => Verdict::Rejected,
                StopKind::Fault | StopKind::Unreadable => Verdict::Fault,
            };
            (verdict, stop.cause.clone())
        }),
        differs: channels.into_iter().filter(shows).map(|it| it.0).collect(),
        undone: own_loads().all(|load| is_restored(&load.code)),
        evidence: Evidence {
            delivered: evidence::delivered(trial),
            reached: evidence::reached(&result.sites, !probes.is_empty()),
            sensitive: evidence::sensitive(original.planted.as_ref(), controls),
            quiet: evidence::quiet(controls, original.compares()),
            equivalent: evidence::equivalent(mismatch, result.timing.as_ref(), controls),
        },
        bound: Bound {
            margin: controls.margin,
            unit: controls.unit.clone(),
            matched: Matched::Launches(own_loads().map(|load| load.times.len() + 1).sum()),
            covers: places(true),
            leaves_out: places(false),
        },
        limits: Vec::new(),
    }
}

/// How the GPU's result contradicts the model's, if it does.
fn disagreement(result: &MutantResult) -> Option<String> {
    let forecast = result.model.as_ref()?;
    let reach = result.sites.iter().find(|site| {
        let in_model = site.coverage.as_ref().map(|coverage| site.ran_in(coverage));
        site.shown_by == Some(Backend::Gpu) && in_model.is_some_and(|ran| Some(ran) != site.ran)
    });
    let seen = match result.verdict {
        Verdict::Fault => Verdict::PredictedFault,
        Verdict::Hang => Verdict::PredictedHang,
        _ if !result.differences.is_empty() => Verdict::PredictedEffect,
        _ if result.timing.is_some() => Verdict::PredictedSame,
        _ => return None,
    };
    // What only some schedules do, the GPU is free not to.
    let free = forecast.schedule_dependent
        && matches!(seen, Verdict::PredictedSame | Verdict::PredictedEffect);
    if seen != forecast.verdict && forecast.verdict != Verdict::Unmodelled && !free {
        return Some(format!("the model said {}", forecast.verdict.name()));
    }
    reach.map(|site| {
        format!(
            "the model is wrong about whether {:#x} runs",
            site.site.offset
        )
    })
}

/// Whether the verdict will turn on which sites ran. Probes also need the padding delivered.
pub fn needs_probes(trial: &Trial, margin: f64, comparisons: usize) -> bool {
    trial
        .timing(margin, comparisons)
        .is_some_and(|timing| timing.conclusion != Conclusion::Effect)
        && trial.differences(Arm::Mutant).is_empty()
        && evidence::delivered(trial).holds
}
