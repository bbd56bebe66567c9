//! Saying how noisy the machine was, which margins that widened, and how to have less of it.

use std::num::NonZero;

use flipper_base::text::{amount, count};
use flipper_core::Verdict;
use flipper_core::claims::{Margins, Widened};
use flipper_core::judge::{Condition, MutantResult, Results};
use flipper_core::plan::{Experiment, Fit, Plan};
use flipper_core::spec::case_label;
use flipper_stats::{Conclusion, Timing};

pub fn is_noisy(plan: &Plan) -> bool {
    plan.experiments.iter().any(Experiment::is_widened)
}

/// `None` if the noise was not measured.
pub fn margins(plan: &Plan, results: &Results) -> Option<Margins> {
    let measured = plan.experiments.iter().filter(|it| it.fit.is_some());
    let cases = count(NonZero::new(measured.count())?.get(), "case");
    let widened = Vec::from_iter(plan.experiments.iter().enumerate().filter_map(widened));
    let mut summary = match widened.len() {
        0 => format!(
            "Before any mutant ran, the GPU was quiet enough for the usual margins in all of {cases}."
        ),
        some => format!(
            "The GPU was noisy, so margins were widened in {some} of {cases} before any mutant ran."
        ),
    };
    let open = results.mutants.iter().filter(|it| is_drowned(it)).count();
    if open > 0 {
        let mutants = count(open, "mutant");
        summary +=
            &format!(" Noise in the run itself left the time of {mutants} open, so run it again.");
    }
    let conditions = Condition::all(plan.host.as_ref(), &results.environments);
    Some(Margins {
        summary,
        advice: (is_noisy(plan) || open > 0).then(|| advice(&conditions)),
        widened,
    })
}

/// Whether its times, or the original's against itself, were too scattered to decide on.
fn is_drowned(mutant: &MutantResult) -> bool {
    let is_undecided = |it: &Timing| it.conclusion == Conclusion::Undecided;
    mutant.verdict == Verdict::Inconclusive
        && (mutant.timing.as_ref().is_some_and(is_undecided)
            || mutant.evidence.as_ref().is_some_and(|it| !it.quiet.holds()))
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
