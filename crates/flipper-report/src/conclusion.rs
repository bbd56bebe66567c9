//! The first screen of a run: what it shows, and what it does not.

use flipper_base::error::Exit;
use flipper_base::text::{amount, count};
use flipper_core::Verdict;
use flipper_core::judge::{MutantResult, NO_ADVICE, Results, was_split};
use flipper_core::plan::{Backend, Change};

use super::front::{Front, Item};
use super::outline::{self, Attention, Original, tally};
use super::syncs;
use super::text::{self, Tone};

/// How many of a run's notes are listed.
const NOTES: usize = 12;

pub fn front(results: &Results) -> Front {
    let groups = outline::groups(results);
    let name = |group: &outline::Group<'_>| Original::of(results, group.cases.start).name;
    let title = match &groups[..] {
        [] => "An empty run".into(),
        [only] => name(only).into(),
        [first, rest @ ..] => format!(
            "{}, and {}",
            name(first),
            count(rest.len(), "more experiment")
        ),
    };
    let question = match (&results.workload, results.mutants.is_empty()) {
        (Some(_), _) => {
            "Does changing bits of a program's GPU code change its outputs or its time? \
             Each patched copy, a mutant, ran beside the original."
        }
        (None, true) => "How long does this GPU kernel take in each case?",
        (None, false) if results.mutants.iter().any(|it| it.sync.is_some()) => syncs::QUESTION,
        (None, false) => {
            "Does changing bits of a GPU kernel's machine code change its outputs, the lanes that \
             run together, or its time? Each patched copy, a mutant, ran beside the original."
        }
    };
    let (mut attention, mut foreseen) = (voids(results), Vec::new());
    let mut shown = Vec::from_iter(groups.iter().flat_map(|it| it.detailed.iter().copied()));
    let is_listed = |it: &MutantResult| is_notable(results, it) && !is_only_answered(it);
    shown.retain(|it| is_listed(it));
    shown.sort_by_key(|it| (Attention::of(it), it.verdict, it.id));
    for mutant in &shown {
        match Attention::of(mutant) {
            Attention::Foretold => foreseen.push(item(results, mutant)),
            _ => attention.push(item(results, mutant)),
        }
    }
    attention.extend(syncs::attention(results));
    let notable = results.mutants.iter().filter(|it| is_listed(it));
    if let unshown @ 1.. = notable.count() - shown.len() {
        attention.push(Item {
            tone: Tone::Plain,
            status: "not shown".into(),
            name: count(unshown, "more mutant"),
            detail: "They are in `verdicts.json`.".into(),
            link: Some("verdicts.json".into()),
        });
    }
    if !results.rules.needs_site_controls() && results.mutants.iter().any(|it| it.bound.is_some()) {
        attention.push(Item {
            tone: Tone::Open,
            status: "old rules".into(),
            name: "An earlier release's rules judged this run".into(),
            detail: "Run it again before you cite a `no-effect`.".into(),
            link: Some("#setup".into()),
        });
    }
    let mut limits = limits(results);
    Front {
        title,
        question: question.into(),
        subject: text::subject(results),
        outcome: headline(results),
        tone: tone(results, &attention),
        limit: limits.remove(0),
        attention,
        foreseen,
        other_limits: limits,
    }
}

/// Whether a sync's answer says all that its verdict would.
pub fn is_only_answered(mutant: &MutantResult) -> bool {
    mutant.sync.is_some() && mutant.expect.is_none()
}

fn tone(results: &Results, attention: &[Item]) -> Tone {
    let has_met = results.mutants.iter().any(|it| it.met == Some(true));
    let calm = match results.exit {
        Exit::Void | Exit::Contradicted => Tone::Bad,
        Exit::Inconclusive => Tone::Open,
        _ if has_met => Tone::well(results.is_hardware()),
        _ => Tone::Plain,
    };
    attention.iter().map(|it| it.tone).fold(calm, Tone::max)
}

pub fn voids(results: &Results) -> Vec<Item> {
    let each = Original::all(results)
        .enumerate()
        .filter_map(|(index, it)| {
            Some(Item {
                tone: Tone::Bad,
                status: "void".into(),
                detail: format!("Nothing measured here counts: {}.", it.void?),
                name: it.title(),
                link: Some(format!("#case-{index}")),
            })
        });
    each.collect()
}

/// Whether it is more than a plain null. What a void run or a screening left open is said once for all.
pub fn is_notable(results: &Results, mutant: &MutantResult) -> bool {
    let is_untested = mutant.verdict == Verdict::Inconclusive && mutant.evidence.is_none();
    Attention::of(mutant) != Attention::Calm
        && Original::of(results, mutant.experiment).void.is_none()
        && !(is_untested && mutant.expect.is_none() && !mutant.race)
}

fn item(results: &Results, mutant: &MutantResult) -> Item {
    let unmet = mutant
        .expect
        .filter(|_| results.backend == Backend::Gpu && mutant.met != Some(true));
    let mut name = format!("#{} {}", mutant.id, mutant.mutation);
    if results.experiments.len() > 1 {
        name += &format!(", in {}", Original::of(results, mutant.experiment).title());
    }
    let expected = unmet.map(|it| format!("Expected `{}`. ", it.name()));
    Item {
        tone: match Attention::of(mutant) {
            Attention::Contradicted => Tone::Bad,
            _ => Tone::of(mutant.verdict),
        },
        status: mutant.verdict.name().into(),
        name,
        detail: expected.unwrap_or_default() + &text::clip(&mutant.reason, 200),
        link: Some(format!("#mutant-{}", mutant.id)),
    }
}

/// Never empty. The first is the main one.
fn limits(results: &Results) -> Vec<String> {
    // The notes end with the one on where the run was made.
    let notes = results.notes.iter().rev();
    let mut limits = Vec::from_iter(notes.take(NOTES).map(ToString::to_string));
    let mut sites = results.mutants.iter().flat_map(|it| &it.sites);
    let is_control =
        !results.has_classes() && sites.any(|it| it.site.changes.contains(&Change::Class));
    let mut bounds = bounds(results);
    if let Some(at) = limits.iter().position(|it| it == NO_ADVICE) {
        bounds.insert(0, limits.remove(at));
    }
    if bounds.is_empty() {
        bounds.push("It holds only for this code, these inputs, this GPU and this driver.".into());
    }
    let place = usize::from(is_control || !results.is_hardware()).min(limits.len());
    limits.splice(place..place, bounds);
    if let more @ 1.. = results.notes.len().saturating_sub(NOTES) {
        limits.push(format!("{more} more are in `verdicts.json`."));
    }
    limits
}

fn headline(results: &Results) -> String {
    let mut counts = tally(results.mutants.iter().filter(|it| it.sync.is_none()));
    let skipped = counts.remove(&Verdict::Skipped).is_some();
    let parts: Vec<String> = counts
        .iter()
        .map(|(&verdict, &number)| format!("{number} {}", deed(verdict, number)))
        .collect();
    let mutants = count(counts.values().sum(), "mutant");
    let found = match (&parts[..], counts.first_key_value()) {
        ([_], Some((&verdict, 1))) => format!("The one mutant {}.", deed(verdict, 1)),
        ([_], Some((&verdict, &all))) => format!("All {mutants} {}.", deed(verdict, all)),
        ([_, ..], _) => format!("Of {mutants}, {}.", text::and(&parts)),
        _ if skipped => "Every mutation was skipped, so no change was tested.".into(),
        _ => format!("No code was changed.{}", times(results).unwrap_or_default()),
    };
    let found = match syncs::headline(results) {
        Some(answers) if counts.is_empty() => answers,
        Some(answers) => format!("{answers} Besides the syncs: {found}"),
        None => found,
    };
    match (results.exit, results.backend) {
        (Exit::Void, _) => format!("This run is void, as an original or a control failed. {found}"),
        (_, Backend::Model) => format!("Predicted by the CPU model, not measured. {found}"),
        (_, Backend::Gpu) => found + outcome(results),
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
            stated().filter(|it| !it.unordered.is_empty()).count(),
            "outputs were compared as a set or by a checker, and not element by element",
        ),
        (
            stated().filter(|it| it.stale_stores).count(),
            "a lost store would not show where the recorded memory held its value already",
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
