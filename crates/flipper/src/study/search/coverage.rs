//! Counting what a batch of programs adds to a search's coverage.

use flipper_core::judge::Fate;
use flipper_core::judge::outcome::Soundness;
use flipper_core::plan::promise::PromiseShift;
use flipper_core::search::SearchCoverage;

use super::flips::Flip;
use super::runner::Tested;

/// So many of the programs that were not run are named.
const NAMED: usize = 20;

pub fn add(coverage: &mut SearchCoverage, tested: &Tested) {
    coverage.programs += 1;
    match &tested.original {
        Soundness::Wrong(..) => coverage.wrong += 1,
        Soundness::NotRun(_) if coverage.not_run.len() >= NAMED => {}
        Soundness::NotRun(why) => coverage
            .not_run
            .push(format!("{}: {why}", tested.program.name())),
        Soundness::Unsteady => {
            coverage.agreed += 1;
            coverage.unsteady += 1;
        }
        Soundness::Right => add_steady(coverage, tested),
    }
}

fn add_steady(coverage: &mut SearchCoverage, tested: &Tested) {
    let trusted = tested.trusted_survey();
    coverage.agreed += 1;
    coverage.unmodelled += usize::from(trusted.is_none());
    for region in tested.survey.iter().flat_map(|survey| &survey.regions) {
        coverage.joins += region.joins;
        coverage.joins_split += trusted.map_or(0, |_| region.joins_split);
    }
    for (flip, result) in &tested.mutants {
        let cell = coverage.count(region_kind(tested, flip), &flip.change, &result.outcome);
        let Some((cell, survey)) = cell.zip(trusted) else {
            continue;
        };
        let (mut split, mut watched) = (false, false);
        for at in flip.offsets() {
            let region = survey.region_of(&[at]);
            split |= region.map_or(survey.ran_split.contains(&at), |region| {
                region.joins_split > 0
            });
            watched |= region.is_some_and(|region| region.is_watched);
        }
        let fate = result.promise.as_ref().and_then(|promise| promise.run);
        let is_broken = matches!(fate, Some(Fate::Broken | Fate::ScheduleDependent));
        cell.split += usize::from(split);
        cell.watched += usize::from(watched);
        cell.broken += usize::from(flip.shift == Some(PromiseShift::False) && is_broken);
    }
}

/// The kind of region whose barrier a mutant changes.
pub fn region_kind(tested: &Tested, flip: &Flip) -> String {
    let region = tested
        .survey
        .as_ref()
        .and_then(|survey| survey.region_of(&flip.offsets()));
    match region {
        Some(region) => region.holds.to_string(),
        None if flip.sites.len() > 1 => "(several sites)".into(),
        None => "(one site)".into(),
    }
}
