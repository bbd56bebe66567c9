//! What the run shows and what it does not: the first thing on the page.

use maud::{Markup, html};

use super::outline::{Attention, Group, tally};
use super::text::{self, Tone, prose};
use crate::judge::{MutantResult, Results, was_split};
use crate::plan::Backend;
use crate::types::Verdict;
use crate::types::error::Exit;
use crate::types::text::{amount, count};

/// How many limits, or void experiments, are listed.
const LISTED: usize = 12;
/// How many mutants are named.
const NAMED: usize = 5;

pub fn section(results: &Results, groups: &[Group<'_>]) -> Markup {
    let tone = match results.exit {
        Exit::Void | Exit::Contradicted => Tone::Bad,
        Exit::Inconclusive => Tone::Open,
        _ if results.mutants.iter().any(|mutant| mutant.met.is_some()) => Tone::Same,
        _ => Tone::Plain,
    };
    let voids = results.experiments.iter();
    let voids: Vec<_> = voids.filter_map(|e| Some((e, e.void.as_ref()?))).collect();
    // The notes end with those that bear on the whole run.
    let notes = results.notes.iter().rev().take(LISTED);
    let limits: Vec<String> = notes.cloned().chain(bounds(results)).collect();
    html! {
        section #conclusion style={ "border-color:" (tone.colour()) } {
            p.headline { (headline(results)) }
            p { (text::counts(&tally(&results.mutants))) (outcome(results)) }
            @if !voids.is_empty() {
                ul.void { @for (experiment, why) in voids.iter().take(LISTED) {
                    li { b { (text::title(experiment)) } " is void: " (prose(why)) "." }
                } }
                (text::rest(voids.len(), LISTED, "verdicts.json"))
            }
            (surprises(results, groups))
            @if !limits.is_empty() {
                h2 { "Limits" }
                ul { @for limit in &limits { li { (prose(limit)) } } }
                (text::rest(results.notes.len(), LISTED, "verdicts.json"))
            }
        }
    }
}

/// The mutants behind an exit code that is not 0, with links to them.
fn surprises(results: &Results, groups: &[Group<'_>]) -> Markup {
    let is_surprise = |mutant: &&MutantResult| {
        let unmet = mutant.expect.is_some() && mutant.met != Some(true);
        let blind = mutant.evidence.as_ref().is_some_and(|e| !e.sensitive.holds);
        results.backend == Backend::Gpu
            && mutant.verdict != Verdict::Skipped
            && results.experiments[mutant.experiment].void.is_none()
            && (unmet || (blind && mutant.verdict == Verdict::Inconclusive))
    };
    let all = groups
        .iter()
        .flat_map(|group| group.mutants.iter().copied());
    let named = groups
        .iter()
        .flat_map(|group| group.detailed.iter().copied());
    let mut named: Vec<_> = named.filter(is_surprise).collect();
    named.sort_by_key(|mutant| (Attention::of(mutant), mutant.verdict));
    named.truncate(NAMED);
    html! {
        @if !named.is_empty() {
            ul { @for mutant in &named {
                li {
                    a href={ "#mutant-" (mutant.id) } { "#" (mutant.id) " " (mutant.mutation) }
                    ": " b { (mutant.verdict.name()) }
                    @if let Some(expected) = mutant.expect { ", expected " (expected.name()) }
                    " " span.aside { (prose(&mutant.reason)) }
                }
            } }
            (text::rest(all.filter(is_surprise).count(), named.len(), "verdicts.json"))
        }
    }
}

fn headline(results: &Results) -> String {
    let mut counts = tally(&results.mutants);
    let skipped = counts.remove(&Verdict::Skipped).is_some();
    let parts: Vec<String> = counts
        .iter()
        .map(|(&verdict, &number)| format!("{number} {}", deed(verdict, number)))
        .collect();
    let mutants = count(counts.values().sum(), "mutant");
    let found = match (&parts[..], counts.first_key_value()) {
        ([_], Some((&verdict, 1))) => format!("The one mutant {}.", deed(verdict, 1)),
        ([_], Some((&verdict, &all))) => format!("All {mutants} {}.", deed(verdict, all)),
        ([most @ .., last], _) => format!("Of {mutants}, {} and {last}.", most.join(", ")),
        _ if skipped => "Every mutation was skipped, so no change was tested.".into(),
        _ => format!("No code was changed.{}", times(results).unwrap_or_default()),
    };
    match (results.exit, results.backend) {
        (Exit::Void, _) => format!("This run is void. {found}"),
        (_, Backend::Model) => format!("Predicted by the CPU model, not measured. {found}"),
        (_, Backend::Gpu) => found,
    }
}

/// The range of the originals' times, if they share a unit.
fn times(results: &Results) -> Option<String> {
    let sound = results.experiments.iter().filter(|e| e.void.is_none());
    let mut times: Vec<_> = sound.filter_map(|e| e.time.zip(e.unit)).collect();
    times.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (&(least, unit), &(most, _)) = (times.first()?, times.last()?);
    let range = match times.len() {
        1 => format!("{} {unit}", amount(least)),
        cases => format!(
            "{} to {} {unit} in {cases} cases",
            amount(least),
            amount(most)
        ),
    };
    let alike = times.iter().all(|&(_, other)| other == unit);
    alike.then(|| format!(" The original took {range}."))
}

/// What this many mutants with the verdict did.
fn deed(verdict: Verdict, number: usize) -> String {
    let were = if number == 1 { "was" } else { "were" };
    match verdict {
        Verdict::Effect => "had an effect".into(),
        Verdict::NoEffect => "had no effect".into(),
        Verdict::Fault => "faulted".into(),
        Verdict::Hang => "hung".into(),
        Verdict::PredictedSame => "would give the same results".into(),
        Verdict::PredictedEffect => "would change the results".into(),
        Verdict::PredictedFault => "would fault".into(),
        Verdict::PredictedHang => "would hang".into(),
        _ => format!("{were} {}", verdict.name()),
    }
}

/// What the run's `no-effect` verdicts claim, and where they prove less.
fn bounds(results: &Results) -> Vec<String> {
    let mutants = results.mutants.iter();
    let nulls: Vec<_> = mutants
        .filter_map(|mutant| Some((mutant, mutant.bound.as_ref()?)))
        .collect();
    let Some((_, first)) = nulls.first() else {
        return Vec::new();
    };
    let shared = nulls
        .iter()
        .all(|(_, b)| (b.margin, &b.unit) == (first.margin, &first.unit));
    let margin = match shared {
        true => format!("±{} {}", amount(first.margin), first.unit),
        false => "its experiment's margin".into(),
    };
    let mut limits = vec![format!(
        "`no-effect` means the same observed outputs and masks, and a typical time within {margin}, \
         for the kernel, inputs, GPU and driver that were tested."
    )];
    let stated = || nulls.iter().filter_map(|(_, bound)| bound.limits.as_ref());
    let slow = stated().map(|it| it.slow_one_in).min();
    if let Some((slow, wrong)) = slow.zip(stated().map(|it| it.wrong_one_in).min()) {
        limits.push(format!(
            "At worst, a `no-effect` here could hide 1 slow launch in {slow} and 1 wrong one in \
             {wrong}. The first, cold launch of each load is not timed."
        ));
    }
    let unsplit = |mutant: &MutantResult| was_split(&mutant.sites) == Some(false);
    for (number, what) in [
        (
            nulls
                .iter()
                .filter(|(_, b)| !b.leaves_out.is_empty())
                .count(),
            "only some of the patched sites are covered",
        ),
        (
            nulls.iter().filter(|(mutant, _)| unsplit(mutant)).count(),
            "the warp was never split at the patched sites",
        ),
        (
            stated().filter(|it| !it.tolerances.is_empty()).count(),
            "outputs were compared with a tolerance",
        ),
        (
            stated().filter(|it| !it.unobserved.is_empty()).count(),
            "the kernel wrote to a buffer that is not observed",
        ),
    ] {
        if number > 0 {
            limits.push(format!(
                "In {}, {what}.",
                count(number, "`no-effect` verdict")
            ));
        }
    }
    limits
}

/// What became of the expectations: a space and a sentence, or nothing.
pub fn outcome(results: &Results) -> &'static str {
    match results.exit {
        Exit::Void => " The baseline or a control failed, so the run is void.",
        Exit::Contradicted => " An expectation was contradicted.",
        Exit::Inconclusive => " An expectation was left open.",
        _ if results.mutants.iter().any(|mutant| mutant.met.is_some()) => {
            " Every expectation held."
        }
        _ => "",
    }
}
