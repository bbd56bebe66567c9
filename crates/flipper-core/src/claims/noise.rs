//! Saying how noisy the machine was, which margins that widened, and how to have less of it.

use std::num::NonZero;

use super::{CLAIMS, Margins, Widened};
use crate::Verdict;
use crate::judge::{Condition, MutantResult, Results, State};
use crate::plan::{Experiment, Fit, Plan};
use crate::spec::case_label;
use flipper_base::text::{amount, count};
use flipper_stats::{Conclusion, Timing};

/// On an idle GPU, fewer cases than one in so many need a wider margin.
const RESTLESS_ONE_IN: usize = 5;

pub fn is_noisy(plan: &Plan) -> bool {
    plan.experiments.iter().any(Experiment::is_widened)
}

/// `None` if the noise was not measured.
pub fn margins(plan: &Plan, results: &Results) -> Option<Margins> {
    let measured = plan.experiments.iter().filter(|case| case.fit.is_some());
    let measured = NonZero::new(measured.count())?.get();
    let widened = Vec::from_iter(plan.experiments.iter().enumerate().filter_map(widened));
    let conditions = Condition::all(plan.host.as_ref(), &results.environments);
    // A few kernels fill the GPU, and vary by themselves on the quietest one.
    let has_cause = conditions
        .iter()
        .any(|condition| condition.cure().is_some());
    let was_noisy =
        !widened.is_empty() && (has_cause || RESTLESS_ONE_IN * widened.len() > measured);
    let (some, cases) = (widened.len(), count(measured, "case"));
    let mut summary = match (some, was_noisy) {
        (0, _) => format!(
            "Before any mutant ran, the GPU was quiet enough for the usual margins in all of {cases}."
        ),
        (_, false) => format!(
            "In {some} of {cases} the kernel's time varies by itself, so its margin was widened before any mutant ran."
        ),
        (_, true) => format!(
            "The GPU was noisy, so margins were widened in {some} of {cases} before any mutant ran."
        ),
    };
    let open = results
        .mutants
        .iter()
        .filter(|mutant| is_drowned(mutant, plan))
        .count();
    if open > 0 {
        let mutants = count(open, "mutant");
        summary +=
            &format!(" Noise in the run itself left the time of {mutants} open, so run it again.");
    }
    Some(Margins {
        summary,
        advice: (was_noisy || open > 0).then(|| advice(&conditions)),
        widened,
    })
}

/// Whether a claim or an expectation rests on it, and its times or the original's against itself were
/// too scattered to decide on.
fn is_drowned(mutant: &MutantResult, plan: &Plan) -> bool {
    let name = plan.experiments[mutant.experiment]
        .built_in()
        .unwrap_or_default();
    let matters =
        mutant.expect.is_some() || CLAIMS.iter().any(|claim| claim.experiments.contains(&name));
    let is_undecided = |timing: &Timing| timing.conclusion == Conclusion::Undecided;
    let is_restless = mutant
        .evidence
        .as_ref()
        .is_some_and(|evidence| evidence.quiet.state == State::Fails);
    matters
        && mutant.verdict == Verdict::Inconclusive
        && (mutant.timing.as_ref().is_some_and(is_undecided) || is_restless)
}

fn widened((index, experiment): (usize, &Experiment)) -> Option<Widened> {
    let fit = experiment.fit.filter(|_| experiment.is_widened())?;
    Some(Widened {
        experiment: index,
        name: match experiment.case.is_empty() {
            true => experiment.name.clone(),
            false => format!("{} ({})", experiment.name, case_label(&experiment.case)),
        },
        margin: experiment.margin,
        usual: fit.widened_from.unwrap_or(experiment.margin),
        whole_kernel_percent: 100.0 * experiment.whole_kernel_share(),
    })
}

/// What was measured for one experiment.
pub fn figures(experiment: &Experiment, Fit { noise, .. }: &Fit) -> String {
    format!(
        "the original differed from itself by {} of {} {}, and by {}% as a whole; its margin is {}; a load took {} ms",
        amount(noise.spread),
        amount(noise.time),
        experiment.unit(),
        amount(noise.whole_kernel_percent),
        experiment.margin,
        amount(1e3 * noise.load_seconds)
    )
}

pub fn advice(conditions: &[Condition]) -> String {
    let mut cures = Vec::from_iter(conditions.iter().filter_map(Condition::cure));
    if cures.is_empty() {
        cures.push("use a GPU that nothing else does, even from another container");
    }
    format!(
        "For less noise, {}. flipper changes no setting itself.",
        cures.join("; ")
    )
}
