//! How a run was made and what its verdicts bound, in a paragraph that a paper can take.

use std::collections::{BTreeMap, BTreeSet};

use flipper_base::text::{amount, count};
use flipper_core::judge::Results;
use flipper_core::plan::{Backend, Plan, Rules};

use super::Subject;
use crate::text::and;
use crate::{machine, outline};

/// The most notes that follow the paragraph. The last are the most general.
const NOTES: usize = 8;

/// The method, and then the run's own limits if it has any.
pub(super) fn paragraphs(plan: &Plan, results: &Results, subjects: &[Subject<'_>]) -> Vec<String> {
    let mut sentences = setting(plan, results, subjects);
    sentences.extend(testing(plan, results));
    sentences.extend(bounds(plan, results));
    let skipped = results.notes.len().saturating_sub(NOTES);
    let mut limits = Vec::from_iter(results.notes[skipped..].iter().map(ToString::to_string));
    if !limits.is_empty() {
        limits.insert(0, "Limits of this run.".into());
    }
    if skipped > 0 {
        limits.push(format!(
            "verdicts.json has {} more.",
            count(skipped, "note")
        ));
    }
    let paragraphs = [sentences, limits].into_iter().filter(|it| !it.is_empty());
    paragraphs.map(|it| it.join(" ")).collect()
}

fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    and(&Vec::from_iter(items.into_iter().map(|it| it.to_string())))
}

/// Rounds up to the digits that [`amount`] shows, so that a bound is never stated as tighter than it is.
pub(super) fn at_most(value: f64) -> f64 {
    let scale = 10f64.powf((1.0 - value.log10().floor()).clamp(1.0, 9.0));
    (value * scale - 1e-9).ceil() / scale
}

fn setting(plan: &Plan, results: &Results, subjects: &[Subject<'_>]) -> Vec<String> {
    let place = match (&results.environment, plan.backend) {
        (Some(it), _) if it.is_stand_in() => "a stand-in driver, which is not hardware".into(),
        (Some(it), _) => format!("{}, CUDA {}", machine(it), it.device.cuda),
        (None, Backend::Model) => "its CPU model, which is not hardware".into(),
        (None, Backend::Gpu) => "a GPU that was not recorded".into(),
    };
    let targets = list(BTreeSet::from_iter(subjects.iter().map(|it| it.target)));
    let subject = match plan.workload {
        Some(_) => "a whole program".into(),
        None => count(subjects.len(), "kernel launch configuration"),
    };
    let tally = outline::tally(results.mutants.iter());
    let tally = list(
        tally
            .iter()
            .map(|(it, number)| format!("{number} {}", it.name())),
    );
    let mut sentences = vec![format!(
        "We ran flipper {} on {place}, with code for {targets}.",
        plan.flipper
    )];
    sentences.push(match results.mutants.len() {
        0 => format!("The run measured {subject}, with no mutant."),
        mutants => format!(
            "The run had {}, each a copy of the machine code with chosen bits changed, in {subject}: {tally}.",
            count(mutants, "mutant")
        ),
    });
    if let voids @ 1.. = results.voids().count() {
        sentences.push(format!(
            "In {voids} of {} the original or a control failed, so the run is void there.",
            subjects.len()
        ));
    }
    sentences
}

/// The chances, in percent, of any false effect on time and of one false equivalence.
fn error_rates(rules: Rules) -> (f64, f64) {
    match rules.tests_every_measure() {
        false => (5.0, 4.2),
        true => (1.0, 4.8),
    }
}

fn testing(plan: &Plan, results: &Results) -> Vec<String> {
    let Some(timing) = results.mutants.iter().find_map(|it| it.timing.as_ref()) else {
        return vec!["No mutant was timed.".into()];
    };
    let block = match plan.workload {
        Some(_) => "four runs, two of each".into(),
        None => format!(
            "four fresh loads, ordered ABBA or BAAB at random, with {} timed launches a load",
            plan.launches
        ),
    };
    vec![
        format!(
            "Each timed mutant was compared with its original in blocks of {block}, by exact two-sided sign tests after {} blocks.",
            list(&plan.looks)
        ),
        format!(
            "An effect on time took a p of at most {:.2e} (Bonferroni, {}), so the chance of any false one in the run is at most {}%.",
            timing.threshold,
            count(plan.comparisons, "comparison"),
            error_rates(plan.rules).0
        ),
    ]
}

/// The weakest of each kind of bound, which so holds for every `no-effect`.
fn bounds(plan: &Plan, results: &Results) -> Vec<String> {
    let bounds = Vec::from_iter(results.mutants.iter().filter_map(|it| it.bound.as_ref()));
    if bounds.is_empty() {
        return vec!["No verdict is no-effect, so nothing is claimed to be unchanged.".into()];
    }
    let mut margins = BTreeMap::new();
    for bound in &bounds {
        let [low, high] = margins.entry(&bound.unit).or_insert([bound.margin; 2]);
        (*low, *high) = (low.min(bound.margin), high.max(bound.margin));
    }
    let margins = margins
        .iter()
        .map(|(unit, ends)| match ends.map(|it| amount(at_most(it))) {
            [low, high] if low == high => format!("{high} {unit}"),
            [low, high] => format!("{low} to {high} {unit}"),
        });
    let mut sentences = vec![
        "A no-effect verdict took five things: the patch was delivered to the GPU, the changed code ran, a planted slowdown was detected, the original equalled itself, and the mutant matched it in results and passed an equivalence test on time.".into(),
        format!(
            "In each, the typical time changed by less than its margin of {}; a shift of that size passes with a chance of at most {}% a comparison.",
            list(margins),
            error_rates(plan.rules).1
        ),
    ];
    let limits = || bounds.iter().filter_map(|it| it.limits.as_ref());
    let mut widest = [
        ("a single element of the cycle counts", "cycles", None),
        ("the whole kernel's mean time", "ns", None),
        ("the total of the steps", &bounds[0].unit, None),
    ];
    for limits in limits() {
        let own = [limits.elements, limits.whole_kernel_ns, limits.total];
        for ((_, _, most), own) in widest.iter_mut().zip(own) {
            *most = own.into_iter().chain(*most).reduce(f64::max);
        }
    }
    let widest = widest.iter().filter_map(|&(what, unit, most)| {
        Some(format!("{} {unit} for {what}", amount(at_most(most?))))
    });
    if let widest @ [_, ..] = &Vec::from_iter(widest)[..] {
        sentences.push(format!("The widest further bound is {}.", list(widest)));
    }
    let slow = limits().map(|it| it.slow_one_in).min();
    if let Some((slow, wrong)) = slow.zip(limits().map(|it| it.wrong_one_in).min()) {
        let [step, run] = (plan.workload.as_ref()).map_or(["launch"; 2], |_| ["step", "run"]);
        let inputs = match limits().map(|it| it.wrong_input_one_in).min().flatten() {
            Some(one_in) => format!("a wrong result on 1 random input in {one_in}"),
            None => "any change on other inputs".into(),
        };
        sentences.push(format!(
            "At worst, and at 95% confidence, one could still hide 1 slow {step} in {slow} or 1 wrong {run} in {wrong}. It could also hide {inputs}, and the time of a first, cold launch."
        ));
    }
    for (number, what) in [
        (
            limits().filter(|it| !it.tolerances.is_empty()).count(),
            "outputs were compared within a tolerance",
        ),
        (
            limits().filter(|it| !it.unobserved.is_empty()).count(),
            "some of what was written was not compared",
        ),
        (
            bounds.iter().filter(|it| !it.leaves_out.is_empty()).count(),
            "nothing is claimed of some of the changed code",
        ),
    ] {
        sentences.extend((number > 0).then(|| format!("In {number} of them, {what}.")));
    }
    sentences.push("They hold for this GPU, driver and launch only.".into());
    sentences
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_is_rounded_outwards() {
        let shown = [18.11, 5.0, 0.3, 0.01231, 0.0].map(|it| amount(at_most(it)));
        assert_eq!(shown, ["18.2", "5", "0.3", "0.013", "0"]);
    }
}
