//! The first screen of a run.

use flipper_base::error::Exit;
use flipper_base::text::{amount, count};
use flipper_core::Verdict;
use flipper_core::judge::{MutantResult, NO_ADVICE};
use flipper_core::plan::Backend;

use super::outline::{Attention, Role, tally};
use super::rows::Alike;
use super::{RunReport, bits, meanings, races, syncs};
use crate::document::{Item, Summary, Tone};
use crate::words::{self, and, counted, grouped};

const MUTANT: &str = "A mutant is a copy with chosen bits changed, which runs beside the original.";

/// What a run's mutants are there for, as far as that decides what needs attention.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Expecting {
    /// Only what their `expect` says.
    Nothing,
    /// The run is a suite that measures effects, so one is no surprise unless a class made it.
    Effects,
}

pub fn summary(run: &RunReport<'_>, expecting: Expecting) -> Summary {
    let attention = attention(run, expecting);
    let mut limits = crate::limits::of(run.results);
    // A suite switches syncs off only as controls, so the warning against deleting one can wait.
    if expecting == Expecting::Effects {
        limits.sort_by_key(|limit| limit == NO_ADVICE);
    }
    let Counts { outcome, totals } = counts(run);
    Summary {
        title: title(run),
        question: question(run),
        subject: match &run.results.environment {
            Some(environment) => format!("{}, {}", words::machine(environment), environment.time),
            None if run.groups.is_empty() => place(run).into(),
            None => format!("{}, with code for {}", place(run), run.targets()),
        },
        outcome: races::lead(run) + &outcome,
        tone: tone(run, &attention),
        limit: limits.remove(0),
        attention,
        totals,
        other_limits: limits,
        next: Vec::new(),
    }
}

fn place(run: &RunReport<'_>) -> &'static str {
    match run.results.backend {
        Backend::Model => "the CPU model",
        Backend::Gpu => "a GPU that was not recorded",
    }
}

impl RunReport<'_> {
    /// What any outcome or caption of an unfinished run starts with.
    pub(crate) fn unfinished_warning(&self) -> &'static str {
        if self.results.finished {
            ""
        } else {
            "This run is not finished. "
        }
    }

    /// What became of the mutants in a role, other than syncs that were switched off.
    fn sentence_on(&self, role: Role) -> Option<String> {
        let own = self.mutants().filter(|mutant| self.role(mutant) == role);
        let own = own.filter(|mutant| mutant.sync.is_none() && !meanings::is_answered(mutant));
        let own = own.filter(|mutant| !self.maps.has(mutant));
        let (untimed, timed): (Vec<_>, Vec<_>) =
            own.partition(|mutant| self.is_same_untimed(mutant));
        let untimed = match (untimed.len(), timed.is_empty()) {
            (0, _) => None,
            (1, true) => Some(format!(
                "One {} gave the same results, and was not timed.",
                role.noun()
            )),
            (all, true) => Some(format!(
                "All {} gave the same results, and were not timed.",
                count(all, role.noun())
            )),
            (1, false) => Some("One more gave the same results, and was not timed.".into()),
            (more, false) => Some(format!(
                "Another {more} gave the same results, and were not timed."
            )),
        };
        let sentences = sentence(&timed, role.noun()).into_iter().chain(untimed);
        sentences.reduce(|first, second| format!("{first} {second}"))
    }

    /// Whether its experiment asks only for results, and they were the original's.
    fn is_same_untimed(&self, mutant: &MutantResult) -> bool {
        let is_untimed =
            (self.plan.experiments.get(mutant.experiment)).is_some_and(|case| case.untimed);
        let is_sound = self.original_of(mutant).void.is_none();
        let is_calm =
            mutant.verdict == Verdict::Inconclusive && mutant.evidence.is_none() && !mutant.race;
        is_untimed
            && is_sound
            && is_calm
            && mutant.outcome.finishes()
            && !mutant.outcome.ever_differed()
    }

    /// What became of the mutants that are no controls.
    pub(crate) fn tested_sentence(&self) -> Option<String> {
        let sentences = bits::headline(self)
            .into_iter()
            .chain(meanings::headline(self))
            .chain(self.sentence_on(Role::Test));
        sentences.reduce(|first, second| format!("{first} {second}"))
    }

    /// How many of the mutants are controls, if any are.
    pub(crate) fn controls_sentence(&self) -> Option<String> {
        let with = |role: Role| {
            self.mutants()
                .filter(|mutant| self.role(mutant) == role)
                .count()
        };
        let parts = [
            counted(
                with(Role::NegativeControl),
                "is a negative control",
                "are negative controls",
            ),
            counted(
                with(Role::PositiveControl),
                "is a positive control",
                "are positive controls",
            ),
        ];
        let parts = and(parts.into_iter().flatten());
        (!parts.is_empty()).then(|| format!("Of these, {parts}."))
    }

    /// The architectures that its code is for.
    pub(crate) fn targets(&self) -> String {
        let targets = grouped(&self.originals, |original| original.target);
        and(targets.iter().map(|originals| originals[0].target))
    }

    /// Whether the first screen should point at a mutant. What a void run or a screening left open
    /// is said once for all, and a sync's answer says all that its verdict would.
    pub(crate) fn needs_attention(&self, mutant: &MutantResult, expecting: Expecting) -> bool {
        let is_untested = mutant.evidence.is_none() && !mutant.race;
        let is_suite = expecting == Expecting::Effects;
        match Attention::of(mutant) {
            _ if self.original_of(mutant).void.is_some() || syncs::is_only_answered(mutant) => {
                false
            }
            _ if mutant.verdict == Verdict::NotRun => false,
            Attention::Contradicted => true,
            _ if self.maps.has(mutant) => false,
            Attention::Calm | Attention::Foretold => false,
            Attention::Finding if is_suite && Tone::of(mutant.verdict) == Tone::Changed => {
                self.flips_class_bits(mutant)
            }
            Attention::Finding => true,
            Attention::Unsettled if mutant.expect.is_some() => true,
            Attention::Unsettled if is_suite => false,
            Attention::Unsettled => mutant.verdict != Verdict::Withheld && !is_untested,
        }
    }

    /// An item for each reason that made some original void, and one if a sensitivity control failed.
    pub(crate) fn voids(&self) -> Vec<Item> {
        let voids = self
            .originals
            .iter()
            .enumerate()
            .filter(|(_, original)| original.void.is_some());
        let item = |alike: Vec<(usize, &super::OriginalView<'_>)>| {
            let (index, first) = alike[0];
            Item {
                tone: Tone::Bad,
                status: "void".into(),
                name: first.title_among(alike.len()),
                detail: format!(
                    "Nothing measured here counts: {}.",
                    first.void.unwrap_or_default()
                ),
                link: Some(format!("#experiment-{}", self.group_of(index))),
            }
        };
        grouped(voids, |(_, original)| original.void)
            .into_iter()
            .map(item)
            .chain(self.failed_control())
            .collect()
    }

    fn failed_control(&self) -> Option<Item> {
        let lacking = self.mutants().filter(|mutant| mutant.lacks_control);
        let cases = grouped(lacking, |mutant| mutant.experiment);
        // A program's kernel that lacks it is only not covered.
        let first = cases.first().filter(|_| self.results.program.is_none())?[0];
        Some(Item {
            tone: Tone::Bad,
            status: "void".into(),
            name: self.original_of(first).title_among(cases.len()),
            detail: "The sensitivity control failed, so only effects stand. Widen the `margin`, or use a quieter GPU.".into(),
            link: Some(format!("#experiment-{}", self.group_of(first.experiment))),
        })
    }
}

impl super::OriginalView<'_> {
    /// Its title, as the first of so many cases.
    fn title_among(&self, cases: usize) -> String {
        match cases - 1 {
            0 => self.title(),
            more => format!("{}, and {}", self.title(), count(more, "more case")),
        }
    }
}

fn title(run: &RunReport<'_>) -> String {
    match run.groups.len() {
        // No other run has no experiments, and this one is shown only if its audit was stopped.
        0 => "An audit of a PTX compiler".into(),
        1 => run.group_name(0).into(),
        all => format!(
            "{}, and {}",
            run.group_name(0),
            count(all - 1, "more experiment")
        ),
    }
}

fn question(run: &RunReport<'_>) -> String {
    let mutants = &run.results.mutants;
    if run.results.workload.is_some() {
        format!(
            "Does changing bits of a program's GPU code change its outputs or its time? {MUTANT}"
        )
    } else if run.groups.is_empty() {
        "Does this compiler give wrong code for any program?".into()
    } else if mutants.is_empty() {
        "How long does this GPU kernel take in each case?".into()
    } else if mutants.iter().any(|mutant| mutant.sync.is_some()) {
        syncs::QUESTION.into()
    } else if mutants.iter().any(|mutant| run.maps.has(mutant)) {
        bits::QUESTION.into()
    } else {
        format!(
            "Does changing bits of a GPU kernel's machine code change its outputs, the lanes that \
             run together, or its time? {MUTANT}"
        )
    }
}

fn attention(run: &RunReport<'_>, expecting: Expecting) -> Vec<Item> {
    let mut items = Vec::from_iter(races::attention(run));
    items.extend(run.voids());
    items.extend(bits::attention(run));
    let pressing = run
        .mutants()
        .filter(|mutant| run.needs_attention(mutant, expecting));
    items.extend(
        Alike::all(run, pressing)
            .iter()
            .map(|alike| item(run, alike)),
    );
    if expecting == Expecting::Nothing {
        items.extend(syncs::attention(run));
    }
    items
}

fn item(run: &RunReport<'_>, alike: &Alike<'_>) -> Item {
    let first = alike.first();
    let unmet = first.expect.filter(|_| run.results.backend == Backend::Gpu);
    let expected = unmet.map(|verdict| format!("Expected `{}`. ", verdict.name()));
    Item {
        tone: match Attention::of(first) {
            Attention::Contradicted => Tone::Bad,
            _ => Tone::of(first.verdict),
        },
        status: first.verdict.name().into(),
        name: alike.name(run),
        detail: expected.unwrap_or_default() + &alike.example(&words::clip(&first.reason, 400)),
        link: Some(run.anchor(first)),
    }
}

fn tone(run: &RunReport<'_>, attention: &[Item]) -> Tone {
    let has_met = run.mutants().any(|mutant| mutant.met == Some(true));
    let has_null = run.mutants().any(|mutant| mutant.bound.is_some());
    let calm = match run.results.exit {
        Exit::Void | Exit::Contradicted => Tone::Bad,
        Exit::Done if has_null && run.results.rules.are_superseded() => Tone::Open,
        Exit::Done if has_met => Tone::well(run.results.is_hardware()),
        Exit::Done => Tone::Plain,
        _ => Tone::Open,
    };
    attention.iter().map(|item| item.tone).fold(calm, Tone::max)
}

struct Counts {
    outcome: String,
    totals: Vec<String>,
}

/// The outcome counts the mutants that the run asked about, and the totals count its controls.
fn counts(run: &RunReport<'_>) -> Counts {
    let tests = run.tested_sentence();
    let [negative, positive] =
        [Role::NegativeControl, Role::PositiveControl].map(|role| run.sentence_on(role));
    let mut found = Vec::from_iter(syncs::headline(run).into_iter().chain(tests));
    let mut totals = Vec::from_iter(negative.into_iter().chain(positive));
    if found.is_empty() {
        found.push(match totals.is_empty() {
            false => totals.remove(0),
            true if run.results.mutants.is_empty() && !run.plan.mutants.is_empty() => {
                "This shard has none of the run's mutants.".into()
            }
            true if run.results.mutants.is_empty() => format!("No code was changed.{}", times(run)),
            true => "Every mutation was skipped, so no change was tested.".into(),
        });
    }
    let found = found.join(" ");
    let outcome = match (run.results.exit, run.results.backend) {
        (Exit::Void, _) => format!("This run is void, as an original or a control failed. {found}"),
        (_, Backend::Model) => format!("Predicted by the CPU model, not measured. {found}"),
        _ if !run.results.finished => found,
        (Exit::Contradicted, _) => format!("{found} An expectation was contradicted."),
        (Exit::Done, _) if run.mutants().any(|mutant| mutant.met.is_some()) => {
            format!("{found} Every expectation held.")
        }
        (Exit::Done, _) => found,
        _ => format!("{found} An expectation was left open."),
    };
    let outcome = run.unfinished_warning().to_owned() + &outcome;
    Counts { outcome, totals }
}

/// What became of some mutants, such as `Of 3 mutants, 1 faulted and 2 had no effect.`
fn sentence(mutants: &[&MutantResult], noun: &str) -> Option<String> {
    let (counts, all) = (tally(mutants.iter().copied()), count(mutants.len(), noun));
    let only = deed(mutants.first()?.verdict, mutants.len());
    let part =
        |(&verdict, &number): (&Verdict, &usize)| format!("{number} {}", deed(verdict, number));
    Some(match (counts.len(), mutants.len()) {
        (1, 1) => format!("One {noun} {only}."),
        (1, 2) => format!("Both {noun}s {only}."),
        (1, _) => format!("All {all} {only}."),
        _ => format!("Of {all}, {}.", and(counts.iter().map(part))),
    })
}

/// What this many mutants with the verdict did.
fn deed(verdict: Verdict, number: usize) -> String {
    let were = if number == 1 { "was" } else { "were" };
    match verdict {
        Verdict::Effect => "had an effect".into(),
        Verdict::NoEffect => "had no effect".into(),
        Verdict::Fault => "faulted".into(),
        Verdict::Hang => "hung".into(),
        Verdict::Rejected => format!("{were} rejected by the driver"),
        Verdict::Withheld => format!("{were} withheld as unsafe to launch"),
        Verdict::PredictedSame => "would give the same results".into(),
        Verdict::PredictedEffect => "would change the results".into(),
        Verdict::PredictedFault => "would fault".into(),
        Verdict::PredictedHang => "would hang".into(),
        Verdict::NotRun => format!("{were} not run"),
        Verdict::Unmodelled => "can only be settled on a GPU".into(),
        _ => format!("{were} {}", verdict.name()),
    }
}

/// A space and a sentence on the originals' times, if they share a unit.
fn times(run: &RunReport<'_>) -> String {
    let timed = || {
        run.originals
            .iter()
            .filter(|each| each.void.is_none() && each.time.is_some())
    };
    let mut times = Vec::from_iter(timed().filter_map(|original| original.time));
    times.sort_by(f64::total_cmp);
    let [alike] = &grouped(timed(), |original| original.unit)[..] else {
        return String::new();
    };
    let (unit, least, most) = (
        alike[0].unit,
        amount(times[0]),
        amount(times[times.len() - 1]),
    );
    match times.len() {
        1 => format!(" The original took {least} {unit}."),
        cases => format!(" The original took {least} to {most} {unit} in {cases} cases."),
    }
}
