//! The races that an original has with all its syncs in place.

use flipper_base::text::count;
use flipper_core::judge::races::Race;

use super::RunReport;
use crate::document::{Item, Tone};

/// Each with its experiment's index.
fn all<'a>(run: &RunReport<'a>) -> impl Iterator<Item = (usize, &'a Race)> {
    let experiments = run.results.experiments.iter().enumerate();
    experiments.flat_map(|(index, experiment)| {
        let races = experiment
            .analysis
            .iter()
            .flat_map(|analysis| analysis.found());
        races.map(move |race| (index, race))
    })
}

/// Such as `k.cu:6 and k.cu:4`, or one place if both accesses are there.
fn places(run: &RunReport<'_>, experiment: usize, race: &Race) -> String {
    let places = match [race.first.name(), race.second.name()] {
        [first, second] if first == second => first,
        [first, second] => format!("{first} and {second}"),
    };
    match run.originals.len() {
        1 => places,
        _ => format!("{places}, in {}", run.originals[experiment].title()),
    }
}

/// What an outcome starts with, with a space after it, if an original has a race.
pub fn lead(run: &RunReport<'_>) -> String {
    let Some((experiment, race)) = all(run).next() else {
        return String::new();
    };
    let more = match all(run).count() - 1 {
        0 => String::new(),
        more => format!(", and {}", count(more, "more race")),
    };
    let places = places(run, experiment, race);
    format!("The model finds a race in the original, at {places}{more}. ")
}

pub fn attention(run: &RunReport<'_>) -> impl Iterator<Item = Item> {
    all(run).map(|(experiment, race)| Item {
        tone: Tone::Bad,
        status: "race".into(),
        name: format!("The original, at {}", places(run, experiment, race)),
        detail: format!("With every sync in place, {race}."),
        link: run
            .mutants()
            .any(|mutant| mutant.sync.is_some())
            .then(|| "#syncs".into()),
    })
}

/// Where no race was found, how far the model looked, unless that is everywhere.
pub fn coverage(run: &RunReport<'_>) -> Vec<String> {
    let analyses = || {
        run.results
            .experiments
            .iter()
            .filter_map(|each| each.analysis.as_ref())
    };
    let of = |number: usize| match run.originals.len() {
        1 => "the original".into(),
        _ => count(number, "original"),
    };
    let mut sentences = Vec::new();
    if let unsearched @ 1.. = analyses()
        .filter(|analysis| analysis.races.is_none())
        .count()
    {
        sentences.push(format!(
            "The model could not look for a race in {}.",
            of(unsearched)
        ));
    }
    let searched = analyses().filter(|analysis| analysis.races.is_some());
    match Vec::from_iter(searched.filter_map(|analysis| analysis.analysed))[..] {
        [] => {}
        [sampled] => sentences.push(format!("Of {}, the model analysed {sampled}.", of(1))),
        ref several => sentences.push(format!(
            "Of {}, the model analysed only some blocks.",
            of(several.len())
        )),
    }
    sentences
}
