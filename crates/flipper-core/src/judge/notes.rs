//! Which notes a run gets.

use std::collections::BTreeSet;

use flipper_sass::{Table, Target};

use super::machine::Condition;
use super::note::{ModelCounts, Note};
use super::record::{Ending, Environment, ReadBack};
use super::results::{ExperimentResult, MutantResult, Results, was_split};
use super::workload::Runs;
use crate::Verdict;
use crate::plan::{Backend, Change, Plan};
use crate::spec::GUESS;

/// From the most particular to the most general.
pub fn notes(results: &Results, plan: &Plan, runs: Option<&Runs<'_>>) -> Vec<Note> {
    let mut notes = on_the_model(results, plan);
    if !plan.mutants.is_empty() && plan.mutants.iter().all(|mutant| mutant.skipped.is_some()) {
        notes.push(Note::NothingApplies);
    }
    notes.extend(plan.meaning.clone().map(Note::SupposedMeaning));
    if plan.rules.are_superseded() {
        notes.push(Note::OlderRules {
            release: plan.flipper.clone(),
            rules: plan.rules,
        });
    }
    notes.extend(plan.shard.map(Note::Shard));
    let texts = plan.experiments.iter().flat_map(|case| &case.text);
    let files = BTreeSet::from_iter(texts);
    if let lines @ 1.. = files.iter().map(|text| text.matches(GUESS).count()).sum() {
        notes.push(Note::Guesses(lines));
    }
    if plan.screen && plan.backend == Backend::Gpu {
        notes.push(Note::Screened);
    }
    if let Some(runs) = runs {
        notes.extend(
            plan.mutants
                .iter()
                .filter_map(|mutant| runs.dilution(mutant.id)),
        );
        let seconds = runs.program.budget_seconds;
        notes.extend(runs.out_of_time.then_some(Note::OutOfBudget { seconds }));
    }
    let widened = plan.experiments.iter().filter(|case| case.is_widened());
    if let cases @ 1.. = widened.count() {
        notes.push(Note::WidenedMargins { cases });
    }
    if results.mutants.iter().any(|mutant| mutant.sync.is_some()) {
        notes.push(Note::NoAdvice);
    }
    notes.extend(super::replay::notes(results).into_iter().map(Note::Replay));
    on_delivery(results, &mut notes);
    if plan.backend == Backend::Gpu {
        let conditions = Condition::all(plan.host.as_ref(), &results.environments);
        notes.extend(conditions.into_iter().map(Note::Machine));
    }
    notes.extend(other_targets(results));
    match &results.environment {
        Some(first) if first.is_stand_in() => notes.push(Note::StandIn),
        Some(first) => on_gpu(results, plan, first, &mut notes),
        None if results.backend == Backend::Model => on_predictions(results, plan, &mut notes),
        None => {}
    }
    notes
}

/// Where the model falls short. Beside a GPU, a user can do nothing about that for a built-in
/// kernel, so there it is only in each result's `model`.
fn on_the_model(results: &Results, plan: &Plan) -> Vec<Note> {
    let is_backend = results.backend == Backend::Model;
    let matters = |index: usize| {
        let planned = plan.experiments.get(index);
        is_backend || planned.is_some_and(|planned| planned.built_in().is_none())
    };
    let mut notes = Vec::new();
    for (index, result) in results.experiments.iter().enumerate() {
        // Many recorded launches share one note.
        if matters(index) && (result.recorded.is_none() || results.experiments.len() == 1) {
            on_original_in_model(result, is_backend, &mut notes);
        }
    }
    for mutant in results
        .mutants
        .iter()
        .filter(|mutant| matters(mutant.experiment))
    {
        let how = mutant
            .model
            .as_ref()
            .and_then(|model| model.disagreement.clone());
        notes.extend(how.map(|how| Note::ModelDisagreesOnMutant { id: mutant.id, how }));
    }
    // The cases of a sweep tend to share their limits.
    notes.dedup();
    notes
}

fn on_original_in_model(result: &ExperimentResult, is_backend: bool, notes: &mut Vec<Note>) {
    let Some(model) = &result.model else { return };
    let name = || result.name.clone();
    if let Some(how) = model.disagreement.clone() {
        notes.push(Note::ModelDisagrees {
            experiment: name(),
            how,
        });
    }
    if let Ending::Unmodelled(cause) = model.end.clone() {
        notes.push(Note::ModelCannotRun {
            experiment: name(),
            cause,
            is_backend,
        });
    }
    if let Some(how) = model.schedule_dependence.clone().filter(|_| is_backend) {
        notes.push(Note::DependsOnSchedule {
            experiment: name(),
            how,
        });
    }
    if model.approximate && is_backend {
        notes.push(Note::Approximated { experiment: name() });
    }
}

fn on_delivery(results: &Results, notes: &mut Vec<Note>) {
    let originals = || {
        results
            .experiments
            .iter()
            .flat_map(|original| &original.outcome.code)
    };
    let mutants = results
        .mutants
        .iter()
        .flat_map(|mutant| &mutant.outcome.code);
    if originals().chain(mutants).any(|loaded| loaded.by_reporter) {
        notes.push(Note::ReadByReporter);
    }
    let is_rewritten = |code: &ReadBack| matches!(code, ReadBack::Elsewhere { .. });
    let rewritten = originals().filter(|loaded| loaded.read_back.iter().any(is_rewritten));
    if let originals @ 1.. = rewritten.count() {
        notes.push(Note::Rewritten { originals });
    }
}

/// A note for each other chip whose code ran, which names the first such experiment.
fn other_targets(results: &Results) -> Vec<Note> {
    let Some(first) = &results.environment else {
        return Vec::new();
    };
    let (gpu, mut seen) = (Target::new(first.device.sm), Vec::new());
    let mut notes = Vec::new();
    for result in &results.experiments {
        let is_other = result
            .target
            .parse()
            .is_ok_and(|own: Target| own.sm != gpu.sm);
        if is_other && !seen.contains(&&result.target) {
            seen.push(&result.target);
            let alike = results
                .experiments
                .iter()
                .filter(|other| other.target == result.target);
            notes.push(Note::OtherTarget {
                experiment: result.name.clone(),
                others: alike.count() - 1,
                target: result.target.clone(),
                gpu,
            });
        }
    }
    notes
}

fn on_gpu(results: &Results, plan: &Plan, first: &Environment, notes: &mut Vec<Note>) {
    let gpu = Target::new(first.device.sm);
    if plan.workload.is_some() {
        notes.push(Note::OneArchitecture(gpu));
    }
    if !results.has_classes() {
        let mut mutants = plan.mutants.iter();
        let flips_classes = mutants.any(|mutant| mutant.changes().contains(&Change::Class));
        notes.push(Note::NotBlackwell { gpu, flips_classes });
    }
    if plan.workload.is_none() && !gpu.chip().has_padding && !plan.mutants.is_empty() {
        notes.push(Note::NoRoomForProbes(gpu));
    }
}

fn on_predictions(results: &Results, plan: &Plan, notes: &mut Vec<Note>) {
    let applying = || {
        let mutants = results.mutants.iter();
        mutants.filter(|mutant| mutant.verdict != Verdict::Skipped)
    };
    let with = |test: fn(&MutantResult) -> bool| applying().filter(|mutant| test(mutant)).count();
    let flips_a_class = |mutant: &MutantResult| {
        let original = results.experiments.get(mutant.experiment);
        let table = original.and_then(|original| Table::for_target(original.target.parse().ok()?));
        let mut sites = mutant.sites.iter();
        table.is_some_and(|table| table.has_classes())
            && sites.any(|site| site.site.changes.contains(&Change::Class))
    };
    let for_classes = applying().any(flips_a_class);
    let counts = ModelCounts {
        mutants: applying().count(),
        reached: with(|mutant| mutant.sites.iter().any(|site| site.ran == Some(true))),
        split: with(|mutant| was_split(&mutant.sites) == Some(true)),
        differing: with(|mutant| mutant.verdict == Verdict::PredictedEffect),
        failing: with(|mutant| mutant.outcome.failed().is_some()),
        ignores_classes: for_classes && plan.meaning.is_none(),
    };
    if counts.reached > 0 {
        notes.push(Note::ShownByModel(counts));
    }
    notes.push(Note::NeedsHardware { for_classes });
    notes.push(Note::Predicted);
}
