//! How a run was made and what its verdicts bound, in paragraphs that a paper can take.

use flipper_base::text::{amount, count};
use flipper_core::judge::Limit;
use flipper_core::plan::{Backend, Plan};

use crate::limits::{self, at_most};
use crate::run::RunReport;
use crate::run::outline::tally;
use crate::words::{and, machine};

const UNFINISHED: &str = "UNFINISHED RUN. This run stopped before its end, so there is no paragraph for \
    a paper. Run it again, or finish a `flipper run` with `--resume`.";

/// The chances of being wrong, in percent, that a run's rules allow.
struct ErrorRates {
    any_false_effect: f64,
    one_false_null: f64,
}

/// The method, and then the limits that the page has.
pub fn paragraphs(run: &RunReport<'_>) -> Vec<String> {
    if !run.results.finished {
        return vec![UNFINISHED.into()];
    }
    let rates = match run.plan.rules.needs_site_controls() {
        true => ErrorRates {
            any_false_effect: 1.0,
            one_false_null: 4.8,
        },
        false => ErrorRates {
            any_false_effect: 5.0,
            one_false_null: 4.2,
        },
    };
    let method = [setting(run), testing(run, &rates), nulls(run, &rates)].concat();
    let limits = limits::of(run.results).join(" ");
    vec![method.join(" "), format!("Limits of this run. {limits}")]
}

fn setting(run: &RunReport<'_>) -> Vec<String> {
    let (plan, results) = (run.plan, run.results);
    let place = match (&results.environment, plan.backend) {
        (Some(gpu), _) if gpu.is_stand_in() => "a stand-in driver, which is not hardware".into(),
        (Some(gpu), _) => format!("{}, CUDA {}", machine(gpu), gpu.device.cuda),
        (None, Backend::Model) => "its CPU model, which is not hardware".into(),
        (None, Backend::Gpu) => "a GPU that was not recorded".into(),
    };
    let subject = match plan.workload {
        Some(_) => "a whole program".into(),
        None => count(run.originals.len(), "kernel launch configuration"),
    };
    let verdicts = tally(run.mutants()).into_iter();
    let verdicts = and(verdicts.map(|(verdict, number)| format!("{number} {}", verdict.name())));
    let mut sentences = vec![format!(
        "We ran flipper {} on {place}, with code for {}.",
        plan.flipper,
        run.targets()
    )];
    sentences.push(match run.mutants().count() {
        0 => format!("The run measured {subject}, with no mutant."),
        mutants => format!(
            "The run had {}, each a copy of the machine code with chosen bits changed, in {subject}: {verdicts}.",
            count(mutants, "mutant")
        ),
    });
    sentences.extend(run.controls_sentence());
    if let Some(program) = &results.program {
        sentences.push(program.sentence.clone());
    } else if let voids @ 1.. = results.voids().count() {
        let all = run.originals.len();
        sentences.push(format!(
            "In {voids} of {all} the original or a control failed, so the run is void there."
        ));
    }
    sentences
}

/// How a mutant's launches are arranged beside its original's, and when they are tested.
pub fn blocks_and_looks(plan: &Plan) -> String {
    let block = match plan.workload {
        Some(_) => "four runs, two of each".into(),
        None => format!(
            "four fresh loads, ordered ABBA or BAAB at random, with {} timed launches a load",
            plan.launches
        ),
    };
    // An early workload's bundle does not say when.
    let looks = (!plan.looks.is_empty()).then(|| format!(" after {} blocks", and(&plan.looks)));
    format!(
        "blocks of {block}, by exact two-sided sign tests{}",
        looks.unwrap_or_default()
    )
}

fn testing(run: &RunReport<'_>, rates: &ErrorRates) -> Vec<String> {
    let Some(timing) = run.mutants().find_map(|mutant| mutant.timing.as_ref()) else {
        return vec!["No mutant was timed.".into()];
    };
    vec![
        format!(
            "Each timed mutant was compared with its original in {}.",
            blocks_and_looks(run.plan)
        ),
        format!(
            "An effect on time took a p of at most {:.2e} (Bonferroni, {}), so the chance of any false one \
             in the run is at most {}%.",
            timing.threshold,
            count(run.plan.comparisons, "comparison"),
            rates.any_false_effect
        ),
    ]
}

/// What a `no-effect` took, and the weakest of its further bounds.
fn nulls(run: &RunReport<'_>, rates: &ErrorRates) -> Vec<String> {
    let bounds = Vec::from_iter(run.mutants().filter_map(|mutant| mutant.bound.as_ref()));
    let Some(first) = bounds.first() else {
        return vec!["No verdict is no-effect, so nothing is claimed to be unchanged.".into()];
    };
    let reached = match run.results.limits().contains(&Limit::OnlyLaunchSeen) {
        true => "a patched kernel was launched",
        false => "the changed code ran",
    };
    let limits = || bounds.iter().filter_map(|bound| bound.limits.as_ref());
    let widest = |what: &str, unit: &str, each: Vec<f64>| {
        let widest = each.into_iter().reduce(f64::max)?;
        Some(format!("{} {unit} for {what}", amount(at_most(widest))))
    };
    let further = [
        widest(
            "a single element of the cycle counts",
            "cycles",
            limits().filter_map(|own| own.elements).collect(),
        ),
        widest(
            "the whole kernel's mean time",
            "ns",
            limits().filter_map(|own| own.whole_kernel_ns).collect(),
        ),
        widest(
            "the total of the steps",
            &first.unit,
            limits().filter_map(|own| own.total).collect(),
        ),
    ];
    let further = and(further.into_iter().flatten());
    let mut sentences = vec![
        format!(
            "A no-effect verdict took five things: the patch was delivered to the GPU, {reached}, a planted \
             slowdown was detected, the original equalled itself, and the mutant matched it in results and \
             passed an equivalence test on time."
        ),
        format!(
            "A shift in the typical time as large as the margin passes that test with a chance of at most {}% a comparison.",
            rates.one_false_null
        ),
    ];
    sentences
        .extend((!further.is_empty()).then(|| format!("The widest further bound is {further}.")));
    sentences
}
