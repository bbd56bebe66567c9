//! The verdict on a mutant that was launched.

use flipper_gpu::StopKind;
use flipper_stats::{Arm, Conclusion};

use super::results::{Bound, Evidence, MutantResult};
use super::standing::Standing;
use super::{evidence, wording};
use crate::judge::record::{ReadBack, Trial};
use crate::plan::{Backend, Plan};
use crate::spec::Observe;
use crate::types::Verdict;

/// Fills in `result`, whose sites hold what the model can vouch for.
pub fn judge(
    result: &mut MutantResult,
    trial: &Trial,
    probes: &[Option<bool>],
    standing: &Standing<'_>,
    plan: &Plan,
    stand_in: bool,
) {
    let (margin, unit) = (standing.margin, standing.experiment.unit());
    for (site, &ran) in result
        .sites
        .iter_mut()
        .zip(probes)
        .filter(|(_, ran)| ran.is_some())
    {
        (site.ran, site.shown_by) = (ran, Some(Backend::Gpu));
    }
    result.timing = trial.timing(margin, plan.comparisons);
    result.differences = trial
        .differences(Arm::Mutant)
        .into_iter()
        .cloned()
        .collect();
    let evidence = Evidence {
        delivered: evidence::delivered(trial),
        reached: evidence::reached(&result.sites, !probes.is_empty()),
        sensitive: evidence::sensitive(standing.planted.as_ref(), margin, unit),
        quiet: evidence::quiet(standing.quiet.as_ref(), standing.compares(), unit),
        equivalent: evidence::equivalent(trial, result.timing.as_ref(), margin, unit),
    };

    let differs = |role| {
        result
            .differences
            .iter()
            .any(|d| standing.experiment.role(&d.buffer) == Some(role))
    };
    let slower = result
        .timing
        .as_ref()
        .filter(|timing| timing.conclusion == Conclusion::Effect);
    let channels = [
        ("output", differs(Observe::Output)),
        ("mask", differs(Observe::Mask)),
        ("time", slower.is_some()),
    ];
    let channels: Vec<&str> = channels
        .into_iter()
        .filter_map(|(name, shown)| shown.then_some(name))
        .collect();
    let mut mutant_loads = trial.loads.iter().filter(|load| load.arm == Arm::Mutant);
    let launches = mutant_loads.clone().map(|load| load.times.len() + 1).sum();
    let undone = mutant_loads
        .all(|load| matches!(&load.code, ReadBack::Restored(at) if at.len() == result.sites.len()));

    (result.verdict, result.reason) =
        match (trial.failure(Arm::Mutant), evidence.shortfall(stand_in)) {
            (Some(stop), _) if stop.kind == StopKind::Hang => (Verdict::Hang, stop.cause.clone()),
            (Some(stop), _) if stop.kind == StopKind::Rejected => {
                (Verdict::Rejected, stop.cause.clone())
            }
            (Some(stop), _) => (Verdict::Fault, stop.cause.clone()),
            _ if !channels.is_empty() && !undone => {
                let mut reason = evidence.equivalent.detail.clone();
                if let Some(timing) = slower.filter(|_| !result.differences.is_empty()) {
                    reason += &format!("; {}", wording::shift(timing, unit));
                }
                if !evidence.delivered.holds {
                    reason += &format!("; but {}", evidence.delivered.detail);
                }
                result.channels = channels;
                (Verdict::Effect, reason)
            }
            (None, Some(why)) => (Verdict::Inconclusive, why),
            (None, None) => {
                let sites = |covered| {
                    let sites = result
                        .sites
                        .iter()
                        .filter(|site| evidence::covers(site) == covered);
                    sites.map(|site| site.site.offset).collect()
                };
                result.bound = Some(Bound {
                    margin,
                    unit,
                    launches,
                    covers: sites(true),
                    leaves_out: sites(false),
                });
                (
                    Verdict::NoEffect,
                    format!(
                        "{}; {}",
                        evidence.equivalent.detail, evidence.reached.detail
                    ),
                )
            }
        };
    result.evidence = Some(evidence);
}

/// How the GPU's result contradicts the model's, if it does.
pub fn disagreement(result: &MutantResult) -> Option<String> {
    let forecast = result.model.as_ref()?;
    let reach = result.sites.iter().find(|site| {
        let in_model = site
            .coverage
            .as_ref()
            .map(|coverage| site.site.ran_in(coverage));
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
