//! What the records of one kernel show.

mod original;
mod sites;

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use flipper_stats::Arm;

pub use original::Original;

use super::evidence::{self, Evidence};
use super::forecast::{forecast, unsearched, warning};
use super::limits::{Harshness, Limits, RandomFloats, Tolerated};
use super::mismatch::{Mismatch, shortfall, wrong_one_in};
use super::outcome::{Gap, Outcome, Timed};
use super::promise::PromiseResult;
use super::record::{Ending, Observed, ReadBack, Sample, Trial};
use super::results::{Bound, Matched, MutantResult, Place};
use super::sync::{Facts, SyncResult};
use super::verdict::{Findings, conclude};
use super::{replay, safety, wording};
use crate::Verdict;
use crate::plan::{Backend, Experiment, Filling, Mutant, Plan, PlannedArgument, Rules};
use crate::recording::Writes;
use crate::spec::Observe;

/// The verdict on a mutant, as far as its own record and its original decide it.
pub fn judge(
    plan: &Plan,
    original: &mut Original<'_>,
    mutant: &Mutant,
    observed: &Observed,
    on_hardware: bool,
) -> MutantResult {
    let mut result = MutantResult::bare(mutant, Verdict::Unmodelled, String::new());
    result.model = observed
        .model
        .as_ref()
        .map(|prediction| forecast(mutant, prediction));
    sites::fill(&mut result.sites, observed, original, plan);
    result.promise =
        PromiseResult::new(mutant, original.trusts_model().then_some(&original.lapses));
    result.outcome = match (
        &observed.trial,
        observed.model.as_ref().zip(result.model.as_ref()),
    ) {
        (Some(trial), _) => Outcome::of_launches(original.experiment, trial, observed),
        (None, _) if plan.backend == Backend::Gpu => Outcome::absent(Gap::Withheld),
        (None, Some((prediction, forecast))) => {
            Outcome::of_prediction(original.experiment, prediction, forecast.verdict)
        }
        (None, None) => Outcome::absent(Gap::Unmodelled),
    };
    let mut limits = None;
    match (&observed.trial, &result.model) {
        (Some(trial), _) if observed.screened && trial.stop.is_none() => {
            result.verdict = Verdict::Inconclusive;
            let screened = match original.experiment.untimed {
                true => "not timed: it gave the same outputs and masks",
                false => "screened only: one untimed launch gave the same outputs and masks",
            };
            let warning = model_warning(&mut result, observed, plan);
            result.reason = Vec::from_iter([screened.into()].into_iter().chain(warning)).join("; ");
        }
        (Some(trial), _) => {
            let mut findings = findings(&mut result, mutant, trial, observed, original, plan);
            let model = observed.model.as_ref();
            (findings.admissions)
                .extend(model.and_then(|prediction| unsearched(mutant, prediction)));
            limits = findings.bound.limits.clone();
            conclude(&mut result, findings, on_hardware);
            let disagreement = disagreement(
                &result,
                [trial, &observed.checks],
                model.is_some_and(|prediction| prediction.sampled.is_some()),
            );
            if let Some(forecast) = &mut result.model {
                forecast.disagreement = disagreement;
            }
        }
        (None, _) if observed.ended == Some(super::record::Enough::Translated) => {
            (result.verdict, result.reason) = (Verdict::Withheld, safety::TRANSLATED.into());
        }
        (None, _) if plan.backend == Backend::Gpu => {
            result.verdict = Verdict::Withheld;
            result.reason = safety::withheld(mutant, original.rehearsal(observed.model.as_ref()))
                .unwrap_or("it was not launched".into());
        }
        (None, Some(forecast)) => {
            result.verdict = forecast.verdict;
            result.reason = format!(
                "{}; {}",
                forecast.reason,
                wording::reach(&result.sites, plan.rules)
            );
        }
        (None, None) => {
            if let Some(Ending::Unmodelled(cause)) = original.model.as_ref().map(|model| &model.end)
            {
                result.reason = format!("the model cannot run the original: {cause}");
            }
        }
    }
    result.sync = SyncResult::of(&Facts {
        mutant,
        result: &result,
        observed,
        original,
        limits: limits.as_ref(),
        backend: plan.backend,
        rules: plan.rules,
    });
    result
}

/// The verdict that a mutant would have if a probe contradicted the model later on. `None` if
/// [`forget_model`] gives the same.
pub fn judge_without_model(
    plan: &Plan,
    original: &mut Original<'_>,
    judged: &MutantResult,
    observed: &Observed,
    on_hardware: bool,
) -> Option<MutantResult> {
    let rests_on_model = judged
        .sites
        .iter()
        .any(|site| site.shown_by == Some(Backend::Model));
    let matters = !observed.reach.is_empty() || judged.sync.is_some();
    if !(rests_on_model && matters && plan.backend == Backend::Gpu) {
        return None;
    }
    let before = std::mem::replace(&mut original.model_is_contradicted, true);
    let result = judge(
        plan,
        original,
        &plan.mutants[judged.id],
        observed,
        on_hardware,
    );
    original.model_is_contradicted = before;
    Some(result)
}

/// Takes from a result all that only the model said of its sites.
pub fn forget_model(result: &mut MutantResult, mutant: &Mutant) {
    result.promise = PromiseResult::new(mutant, None);
    for site in &mut result.sites {
        if site.shown_by == Some(Backend::Model) {
            (site.ran, site.shown_by, site.split, site.met_split) = (None, None, None, None);
        }
    }
}

/// What the model holds against a mutant that gave the original's results on the GPU.
fn model_warning(result: &mut MutantResult, observed: &Observed, plan: &Plan) -> Option<String> {
    let predictions = observed.model.iter().chain(&observed.fresh_model);
    let mut heeded = predictions.filter(|_| plan.rules.heeds_model());
    let warning = heeded.find_map(warning)?;
    result.race = warning.is_race;
    Some(warning.words)
}

/// Adds the GPU's figures to `result`, whose sites are filled in.
fn findings(
    result: &mut MutantResult,
    mutant: &Mutant,
    trial: &Trial,
    observed: &Observed,
    original: &Original<'_>,
    plan: &Plan,
) -> Findings {
    let (controls, experiment, rules) = (&original.controls, original.experiment, plan.rules);
    let (trials, tests) = ([trial, &observed.checks], original.tests());
    let own_loads = || trials.iter().flat_map(|trial| trial.of(Arm::Mutant));
    let launches = trials.iter().map(|trial| trial.mutant_launches()).sum();
    let (times, mismatch) = (tests.times(trial), tests.mismatch(&trials));
    result.planted = original.planted.clone().and_then(Result::ok);
    if let Some(mut timed) = Timed::of_mutant(experiment, trial, controls.margin, times.as_ref()) {
        let planted = result.planted.as_ref();
        timed.missed_plant = planted.is_some_and(|timing| timing.p_shift > timing.threshold);
        result.outcome.times = Ok(timed);
    }

    let differences = trials.iter().map(|trial| trial.differences(Arm::Mutant));
    let differences = differences
        .into_iter()
        .find(|found| !found.is_empty())
        .unwrap_or_default();
    result.differences = differences.into_iter().cloned().collect();
    let mut how = wording::differences(&result.differences);
    let first_wrong = own_loads().find(|load| !load.differences.is_empty());
    if let Some(circumstances) = first_wrong.and_then(wording::circumstances) {
        how = format!("{circumstances}, {how}");
    }
    let is_proven = mismatch == Mismatch::Mutants;
    let mut doubts = Vec::from_iter(mismatch.doubt(&how));
    if !is_proven {
        doubts.extend(experiment.recorded.as_ref().and_then(replay::doubt));
        doubts.extend(model_warning(result, observed, plan));
    }
    let may_be_null = mismatch == Mismatch::None && !observed.reach.is_empty();
    if may_be_null {
        doubts.extend(
            observed
                .unchecked
                .iter()
                .map(|why| format!("it was not given fresh inputs: {why}")),
        );
        doubts.extend(shortfall(experiment.wrong_one_in, launches, "launches"));
        if rules.needs_harsh_launches() && !Harshness::of(own_loads()).is_complete() {
            doubts.push(
                "it was not launched with a cold cache, beside other work and with every poison"
                    .into(),
            );
        }
    }
    result.same_results = may_be_null && doubts.is_empty() && original.compares();

    let places = |covered| {
        let sites = result
            .sites
            .iter()
            .filter(|site| evidence::covers(site, rules) == covered);
        sites.map(|site| Place::Site(site.site.offset)).collect()
    };
    let is_restored =
        |code: &ReadBack| matches!(code, ReadBack::Restored(at) if at.len() == result.sites.len());
    let mut sensitive = evidence::sensitive(original.planted.as_ref(), controls);
    let is_controlled = sensitive.holds();
    let at_sites =
        may_be_null.then(|| evidence::sensitive_at_sites(&mut sensitive, &result.sites, rules));
    let is_probed = !observed.probes.is_empty() || !observed.reach.is_empty();
    let matched = Matched::Launches(launches);
    let limits = times
        .as_ref()
        .filter(|_| rules.states_limits())
        .map(|times| {
            let limits = Limits::new(times, &trial.blocks(), controls.margin, matched);
            Limits {
                stale_stores: may_hide_lost_store(experiment, mutant, rules),
                ..with_buffers(limits, experiment, trials, rules)
            }
        });
    Findings {
        differs: match is_proven {
            true => result.outcome.differing_channels(),
            false => Vec::new(),
        },
        undone: own_loads().all(|load| is_restored(&load.code)),
        evidence: Evidence {
            delivered: evidence::delivered(&trials),
            reached: evidence::reached(&result.sites, is_probed, rules),
            sensitive,
            quiet: evidence::quiet(controls, original.compares()),
            equivalent: evidence::equivalent(
                is_proven.then_some(how),
                times.as_ref(),
                doubts,
                controls,
            ),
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
        is_controlled,
        admissions: Vec::from_iter(at_sites.flatten()),
    }
}

/// Adds what the comparison of the buffers leaves open.
fn with_buffers(
    limits: Limits,
    experiment: &Experiment,
    trials: [&Trial; 2],
    rules: Rules,
) -> Limits {
    let loads = |arm| trials.iter().flat_map(move |trial| trial.of(arm));
    let tolerances = experiment.arguments.iter().filter_map(|argument| {
        Some(Tolerated {
            buffer: argument.name.clone(),
            tolerance: argument.tolerance?,
            used: loads(Arm::Mutant).any(|load| load.tolerated.contains(&argument.name)),
        })
    });
    // Only the first block of the checks is asked what it wrote.
    let asked = || trials[1].loads.iter().take(4);
    let unobserved = BTreeSet::from_iter(asked().flat_map(|load| load.written.keys().cloned()));
    let differs = |name: &&String| {
        let left = |arm| {
            let own = asked().filter(|load| load.arm == arm);
            BTreeSet::from_iter(own.map(|load: &Sample| (load.inputs, load.written.get(*name))))
        };
        !left(Arm::Mutant).is_subset(&left(Arm::Original))
    };
    let sets = |load: &Sample| load.inputs..load.inputs.saturating_add(load.input_sets);
    let halves = HashSet::<Range<usize>>::from_iter(loads(Arm::Mutant).map(sets));
    let fresh_inputs = halves.iter().map(Range::len).fold(0, usize::saturating_add);
    Limits {
        fresh_inputs,
        wrong_input_one_in: Some(wrong_one_in(fresh_inputs)).filter(|&one_in| one_in > 1),
        tolerances: tolerances.collect(),
        random_floats: RandomFloats::of(experiment),
        harsh: Some(Harshness::of(loads(Arm::Mutant))).filter(|_| rules.needs_harsh_launches()),
        unordered: experiment.unordered.clone(),
        unobserved_differ: unobserved.iter().filter(differs).cloned().collect(),
        unobserved: unobserved.into_iter().collect(),
        ..limits
    }
}

/// Whether an output may hold beforehand what the kernel stores there.
fn may_hide_lost_store(experiment: &Experiment, mutant: &Mutant, rules: Rules) -> bool {
    let starts_fixed = |argument: &PlannedArgument| {
        argument.observe == Some(Observe::Output) && argument.filling == Some(Filling::Fixed)
    };
    match &experiment.recorded {
        // Even marking leaves alone the bytes that a launch reads and then writes.
        Some(_) if rules.needs_harsh_launches() => true,
        Some(recorded) => recorded.writes != Writes::Marked,
        // Neither a class nor a stall decides whether a store is made.
        None => !mutant.keeps_paths() && experiment.arguments.iter().any(starts_fixed),
    }
}

/// How the GPU's result contradicts the model's, if it does. The forecast is for the
/// experiment's own inputs, so a difference on fresh ones or under harsh conditions does not.
fn disagreement(result: &MutantResult, trials: [&Trial; 2], is_sampled: bool) -> Option<String> {
    let forecast = result.model.as_ref()?;
    let mut loads = trials.iter().flat_map(|trial| trial.of(Arm::Mutant));
    let differs =
        loads.any(|load| !load.differences.is_empty() && wording::circumstances(load).is_none());
    let reach = result.sites.iter().find(|site| {
        let in_model = site.coverage.as_ref().map(|coverage| site.ran_in(coverage));
        site.shown_by == Some(Backend::Gpu) && in_model.is_some_and(|ran| Some(ran) != site.ran)
    });
    let seen = match result.verdict {
        Verdict::Fault => Verdict::PredictedFault,
        Verdict::Hang => Verdict::PredictedHang,
        _ if differs => Verdict::PredictedEffect,
        _ if result.timing.is_some() => Verdict::PredictedSame,
        _ => return None,
    };
    // What only some schedules do, the GPU is free not to.
    let free = forecast.schedule_dependent
        && matches!(seen, Verdict::PredictedSame | Verdict::PredictedEffect);
    // The blocks that the model left out may do anything.
    let free = free || (is_sampled && seen != Verdict::PredictedSame);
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
