//! What a run does not show, in words that go with its verdicts.

use flipper_base::text::{amount, count};
use flipper_sass::{Table, Target};

use super::machine::Condition;
use super::results::{MutantResult, Results, was_split};
use super::sync::NO_ADVICE;
use super::workload::Runs;
use crate::Verdict;
use crate::judge::record::{Ending, Environment, ReadBack};
use crate::plan::{Backend, Change, Plan, Shard};

/// From this architecture on, compilers leave at least eight spare words after a kernel.
const FIRST_WITH_PADDING: u16 = 80;

pub fn notes(results: &Results, plan: &Plan, runs: Option<&Runs<'_>>) -> Vec<String> {
    let mut notes = Vec::new();
    let own = results.experiments.iter();
    for experiment in own.filter(|it| it.recorded.is_none() || results.experiments.len() == 1) {
        let (name, Some(model)) = (&experiment.name, &experiment.model) else {
            continue;
        };
        if let Some(how) = &model.disagreement {
            notes.push(format!(
                "The model and the GPU disagree on the original of `{name}`: {how}."
            ));
        }
        if let Ending::Unmodelled(cause) = &model.end {
            notes.push(format!(
                "The model cannot run the original of `{name}`: {cause}."
            ));
        }
        if let Some(how) = model
            .schedule_dependence
            .as_ref()
            .filter(|_| results.backend == Backend::Model)
        {
            notes.push(format!("The original of `{name}` depends on the schedule, which hardware is free to choose: {how}."));
        }
        if model.approximate && results.backend == Backend::Model {
            notes.push(format!("`{name}` uses instructions that the model only approximates, so a GPU's last bits may differ."));
        }
    }
    for mutant in &results.mutants {
        if let Some(how) = mutant
            .model
            .as_ref()
            .and_then(|model| model.disagreement.as_ref())
        {
            notes.push(format!(
                "The model and the GPU disagree on mutant {}: {how}.",
                mutant.id
            ));
        }
    }
    // The cases of a sweep tend to share their limits.
    notes.dedup();
    if !plan.mutants.is_empty() && plan.mutants.iter().all(|mutant| mutant.skipped.is_some()) {
        notes.push("No mutation applies to this architecture, so nothing was tested.".into());
    }
    if let Some(meaning) = &plan.meaning {
        notes.push(format!(
            "The model supposed that the barrier classes mean `{meaning}`. That is a hypothesis."
        ));
    }
    if !plan.rules.needs_site_controls() {
        notes.push(format!(
            "Release {} made this bundle, and its rules judge it. They could miss a change where no \
             delay would have shown, in any but the largest cycle count or the median step, in slow \
             launches, or behind stale local memory; and they passed barriers that never met a split \
             warp, and races. Run it again before you cite a `no-effect`.",
            plan.flipper
        ));
    }
    if let Some(Shard { index, count }) = plan.shard {
        notes.push(format!(
            "This is shard {index} of {count}; `flipper merge` joins them."
        ));
    }
    if plan.screen && plan.backend == Backend::Gpu {
        notes.push("Screening cannot show that there is no effect. Only mutants that differed or were picked with --time were timed.".into());
    }
    if let Some(runs) = runs {
        notes.extend(plan.mutants.iter().filter_map(|it| runs.dilution(it.id)));
        if runs.out_of_time {
            let budget = amount(runs.program.budget_seconds);
            notes.push(format!(
                "The budget of {budget} s ran out; raise `budget` to finish."
            ));
        }
    }
    let widened = plan.experiments.iter().filter(|it| it.is_widened());
    if let cases @ 1.. = widened.count() {
        notes.push(format!(
            "Noise widened the margins of {}. Quote a `no-effect` with its own margin.",
            count(cases, "case")
        ));
    }
    if results.mutants.iter().any(|it| it.sync.is_some()) {
        notes.push(NO_ADVICE.into());
    }
    notes.extend(super::replay::notes(results));
    on_delivery(results, &mut notes);
    if plan.backend == Backend::Gpu {
        let conditions = Condition::all(plan.host.as_ref(), &results.environments);
        notes.extend(conditions.iter().map(Condition::note));
    }
    match &results.environment {
        Some(first) if first.is_stand_in() => {
            notes.push("The driver is a stand-in. Nothing here is a hardware result.".into())
        }
        Some(first) => on_gpu(results, plan, first, &mut notes),
        None if results.backend == Backend::Model => on_model(results, &mut notes),
        None => {}
    }
    notes
}

fn on_delivery(results: &Results, notes: &mut Vec<String>) {
    let originals = || results.experiments.iter().map(|it| &it.seen);
    let mut all = originals().chain(results.mutants.iter().map(|it| &it.seen));
    if all.any(|seen| seen.by_reporter) {
        notes.push("Code was read back from copies that report their own address, and not from the loads that were timed.".into());
    }
    let is_rewritten = |code: &ReadBack| matches!(code, ReadBack::Elsewhere { .. });
    let rewritten = originals().filter(|seen| seen.code.iter().any(is_rewritten));
    if let originals @ 1.. = rewritten.count() {
        notes.push(format!(
            "The driver changed the code of {} as it loaded. Each baseline in observations.jsonl lists the words as `rewritten`.",
            count(originals, "original")
        ));
    }
}

fn flips_class_bits(mutant: &MutantResult) -> bool {
    mutant
        .sites
        .iter()
        .any(|site| site.site.changes.contains(&Change::Class))
}

fn on_gpu(results: &Results, plan: &Plan, first: &Environment, notes: &mut Vec<String>) {
    let gpu = Target::new(first.device.sm);
    for experiment in results
        .experiments
        .iter()
        .filter(|e| e.target.parse().is_ok_and(|t: Target| t.sm != gpu.sm))
    {
        notes.push(format!(
            "`{}` ran code for {} on {gpu}. It is a result for {gpu}.",
            experiment.name, experiment.target
        ));
    }
    if plan.workload.is_some() {
        notes.push(format!(
            "This holds for {gpu}, and for no other architecture."
        ));
    }
    if !results.has_classes() {
        let control = match plan
            .mutants
            .iter()
            .any(|it| it.changes().contains(&Change::Class))
        {
            true => ", so flipping bits 72 and 73 there is a negative control for the method",
            false => "",
        };
        notes.push(format!(
            "This is not a Blackwell result: {gpu} has no barrier classes{control}."
        ));
    }
    if plan.workload.is_none() && gpu.sm < FIRST_WITH_PADDING && !plan.mutants.is_empty() {
        notes.push(format!(
            "Code for {gpu} seldom has room for a probe. Without one an effect still shows, and a null is inconclusive."
        ));
    }
}

fn on_model(results: &Results, notes: &mut Vec<String>) {
    let ran = || {
        results
            .mutants
            .iter()
            .filter(|mutant| mutant.verdict != Verdict::Skipped)
    };
    let with = |test: &dyn Fn(&MutantResult) -> bool| ran().filter(|mutant| test(mutant)).count();
    let reached = with(&|mutant| mutant.sites.iter().any(|site| site.ran == Some(true)));
    if reached > 0 {
        notes.push(format!(
            "Shown by the model: of {}, {reached} reach their sites, {} with the warp split; {} would change outputs or masks; {} would hang or fault.",
            count(ran().count(), "mutant"),
            with(&|mutant| was_split(&mutant.sites) == Some(true)),
            with(&|mutant| mutant.verdict == Verdict::PredictedEffect),
            with(&|mutant| [Verdict::PredictedHang, Verdict::PredictedFault].contains(&mutant.verdict)),
        ));
    }
    let has_classes = |target: &str| {
        target
            .parse()
            .ok()
            .and_then(Table::for_target)
            .is_some_and(|table| table.has_classes())
    };
    let classes = ran().any(|mutant| {
        flips_class_bits(mutant)
            && results
                .experiments
                .get(mutant.experiment)
                .is_some_and(|e| has_classes(&e.target))
    });
    let class = if classes {
        ", and whether a barrier's class does anything, for which it takes a Blackwell GPU"
    } else {
        ""
    };
    notes.push(format!(
        "Still needs hardware: every timing and every `expect`{class}."
    ));
    notes.push(
        "No GPU ran this. These are predictions of the CPU model, not hardware results.".into(),
    );
}
