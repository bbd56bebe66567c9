//! A run's mutants as tables: like ones together for one screen, and each alone for `--verbose`.

use flipper_base::text::{count, offsets};
use flipper_core::Verdict;
use flipper_core::judge::{MutantResult, shift};
use flipper_core::plan::Backend;

use super::outline::{Attention, Role};
use super::{Expecting, RunReport, setup, syncs};
use crate::document::{Level, Row, Section, Table, Text};
use crate::words::{clip, grouped, numbers};

/// The one screen has the table of results only if that takes no more rows than this.
const BRIEF_ROWS: usize = 8;
/// How many characters of a reason such a row has.
const GIST: usize = 90;
/// How many places in the source a row names.
const SOURCES: usize = 2;

const ORIGINALS: &str = "originals";
const MUTANTS: &str = "mutants";
const SKIPPED: &str = "skipped";

/// The mutants of one mutation and experiment that got the same verdict.
pub struct Alike<'a>(Vec<&'a MutantResult>);

impl<'a> Alike<'a> {
    /// The most pressing first.
    pub fn all(
        run: &RunReport<'_>,
        mutants: impl IntoIterator<Item = &'a MutantResult>,
    ) -> Vec<Alike<'a>> {
        let kinds = grouped(mutants, |mutant| {
            (
                run.group_of(mutant.experiment),
                &mutant.mutation,
                mutant.verdict.name(),
            )
        });
        let mut all = Vec::from_iter(kinds.into_iter().map(Alike));
        all.sort_by_key(|alike| Attention::of(alike.first()));
        all
    }

    pub fn first(&self) -> &'a MutantResult {
        self.0[0]
    }

    fn numbers(&self) -> String {
        numbers(&Vec::from_iter(self.0.iter().map(|mutant| mutant.id)))
    }

    /// Such as `bit 73 (mutants 1-4, in Barrier classes)`.
    pub fn name(&self, run: &RunReport<'_>) -> String {
        let noun = if self.0.len() == 1 {
            "mutant"
        } else {
            "mutants"
        };
        let place = match (&self.0[..], run.groups.len()) {
            ([only], _) if run.originals.len() > 1 => {
                format!(", in {}", run.original_of(only).title())
            }
            (_, 2..) => format!(", in {}", run.original_of(self.first()).name),
            _ => String::new(),
        };
        format!(
            "{} ({noun} {}{place})",
            self.first().mutation,
            self.numbers()
        )
    }

    /// Words on the first mutant, which say so if there are others.
    pub fn example(&self, words: &str) -> String {
        match self
            .0
            .iter()
            .all(|mutant| mutant.reason == self.first().reason)
        {
            true => words.into(),
            false => format!("in {}, {words}", self.first().id),
        }
    }

    /// What was seen, in a few words.
    fn gist(&self, run: &RunReport<'_>) -> String {
        let nulls = self
            .0
            .iter()
            .filter(|mutant| mutant.verdict == Verdict::NoEffect);
        let shifts = nulls
            .filter_map(|mutant| Some((mutant.timing.as_ref()?, run.original_of(mutant).unit)));
        let largest = shifts
            .max_by(|(one, _), (other, _)| one.estimate.abs().total_cmp(&other.estimate.abs()));
        match largest {
            Some((timing, unit)) if self.0.len() == 1 => {
                format!("same results; time {}", shift(timing, unit))
            }
            Some((timing, unit)) => format!("same results; largest shift {}", shift(timing, unit)),
            None => self.example(&clip(&self.first().reason, GIST)),
        }
    }
}

/// `is_answered` says that another section gives the run's answer, and so has the one screen.
pub fn sections(run: &RunReport<'_>, expecting: Expecting, is_answered: bool) -> Vec<Section> {
    let rest = || {
        let mutants = run
            .mutants()
            .filter(|mutant| !syncs::is_only_answered(mutant) && !run.maps.has(mutant));
        let sound = mutants.filter(|mutant| run.original_of(mutant).void.is_none());
        sound.filter(|mutant| !run.needs_attention(mutant, expecting))
    };
    let (tests, controls): (Vec<_>, Vec<_>) =
        rest().partition(|mutant| run.role(mutant) == Role::Test);
    let [tests, controls] = [tests, controls].map(|mutants| Alike::all(run, mutants));
    let has_room =
        |rows: usize| match !is_answered && expecting == Expecting::Nothing && rows <= BRIEF_ROWS {
            true => Level::Brief,
            false => Level::Verbose,
        };
    let controls_level = has_room(tests.len() + controls.len());
    let tests_level = has_room(tests.len());
    let originals_level = match run.results.mutants.is_empty() {
        true => has_room(0),
        false => Level::Verbose,
    };
    let mut controls = results(
        run,
        &controls,
        Section::new("controls", "Controls").level(controls_level),
    );
    if !controls.blocks.is_empty() {
        controls = controls.note(
            "A control tests the method. A positive one is expected to show an effect. A negative one \
             flips the class bits on an architecture that has no classes, and must show none.",
        );
    }
    vec![
        results(
            run,
            &tests,
            Section::new("results", "Results").level(tests_level),
        ),
        controls,
        Section::new(ORIGINALS, "The originals")
            .level(originals_level)
            .table(setup::originals(run, 0..run.originals.len())),
    ]
}

pub fn of_each_mutant(run: &RunReport<'_>) -> [Section; 2] {
    [
        each_mutant(run),
        Section::new(SKIPPED, "Skipped mutations").table(skipped(&run.results.mutants)),
    ]
}

/// Whether the page has all of this section among each experiment's evidence.
pub fn is_in_the_evidence(section: &Section) -> bool {
    [ORIGINALS, MUTANTS, SKIPPED].contains(&section.id.as_str())
}

fn results(run: &RunReport<'_>, all: &[Alike<'_>], section: Section) -> Section {
    let row = |alike: &Alike<'_>| {
        let first = alike.first();
        let mut mutation = Text::literal(&first.mutation);
        if run.groups.len() > 1 {
            mutation = mutation.with_detail(Text::literal(run.original_of(first).name));
        }
        let mutants = Text::link(run.anchor(first), alike.numbers());
        Row::of([
            first.verdict.into(),
            mutants,
            mutation,
            alike.gist(run).into(),
        ])
    };
    section.table(Table::new(
        &["Verdict", "Mutants", "Mutation", "What was seen"],
        all.iter().map(row),
    ))
}

fn each_mutant(run: &RunReport<'_>) -> Section {
    let row = |mutant: &MutantResult| {
        let mut mutation =
            Text::literal(&mutant.mutation).with_detail(Text::literal(sites(mutant)));
        if run.originals.len() > 1 {
            mutation = mutation.with_detail(Text::literal(run.original_of(mutant).title()));
        }
        let promise = mutant
            .promise
            .as_ref()
            .map_or("", |promise| &promise.detail);
        let why = Text::from(own_reason(mutant)).with_detail(promise);
        Row::of([
            mutant.id.to_string().into(),
            verdict(run, mutant),
            mutation,
            why,
        ])
    };
    let mutants = run
        .mutants()
        .filter(|mutant| !syncs::is_only_answered(mutant));
    Section::new(MUTANTS, "Each mutant").table(Table::new(
        &["#", "Verdict", "Mutation", "Why"],
        mutants.map(row),
    ))
}

/// Its reason, less the last clause of a `no-effect`, which the run's limits give once for all.
fn own_reason(mutant: &MutantResult) -> &str {
    let shared = mutant.bound.as_ref().and_then(|bound| {
        let clauses = bound.limits.as_ref()?.clauses(bound.matched, bound.margin);
        mutant
            .reason
            .strip_suffix(&format!("; {}", clauses.last()?))
    });
    shared.unwrap_or(&mutant.reason)
}

/// Its verdict, and the one that was expected if that is another.
pub fn verdict(run: &RunReport<'_>, mutant: &MutantResult) -> Text {
    let is_unmet = run.results.backend == Backend::Gpu && mutant.met != Some(true);
    match mutant.expect.filter(|_| is_unmet) {
        Some(expected) => Text::from(mutant.verdict) + format!(" (expected {})", expected.name()),
        None => mutant.verdict.into(),
    }
}

/// Where a mutant is patched, by offset and in the source.
pub fn sites(mutant: &MutantResult) -> String {
    let sites = || mutant.sites.iter().map(|result| &result.site);
    let mut places = vec![match mutant.sites.len() {
        many @ 4.. => count(many, "site"),
        _ => offsets(&Vec::from_iter(sites().map(|site| site.offset))),
    }];
    let lines = sites()
        .filter(|site| !site.source.is_empty())
        .map(|site| site.source.brief());
    let lines = grouped(lines, String::clone);
    places.extend(lines.iter().take(SOURCES).map(|same| same[0].clone()));
    places.extend((lines.len() > SOURCES).then(|| "and more".into()));
    places.join("; ")
}

pub fn skipped<'a>(mutants: impl IntoIterator<Item = &'a MutantResult>) -> Table {
    let skipped = mutants
        .into_iter()
        .filter(|mutant| mutant.verdict == Verdict::Skipped);
    let row = |alike: Vec<&MutantResult>| {
        let names = grouped(&alike, |mutant| &mutant.mutation);
        let names = Text::join(
            names.iter().map(|same| Text::literal(&same[0].mutation)),
            "; ",
        );
        Row::of([Text::from(&alike[0].reason), names])
    };
    let by_reason = grouped(skipped, |mutant| &mutant.reason);
    Table::new(
        &["Skipped because", "Mutations"],
        by_reason.into_iter().map(row),
    )
}
