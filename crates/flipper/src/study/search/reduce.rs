//! Shrinking a program, its lanes and its flips while they still show what was found.

use std::path::Path;
use std::time::{Duration, Instant};

use flipper_base::error::Result;
use flipper_base::temporary::Temporary;
use flipper_core::Verdict;
use flipper_core::judge::MutantResult;
use flipper_core::judge::outcome::{End, Soundness, Wrong};
use flipper_core::plan::{Site, Subject};
use tempfile::TempDir;

use super::experiment;
use super::flips::{Changes, Flip};
use super::runner::{Flipper, ProgramRunner, Tested, no_flips, parse, scratch};
use super::survey::Survey;
use crate::study::shrink::{minimise, units};
use flipper_core::search::RUN;

/// A program and one of its mutants, with the whole test's result.
pub struct Confirmed {
    pub tested: Tested,
    pub flip: Flip,
    pub result: MutantResult,
    /// The folder in which that test left its bundle, as [`RUN`]. What hung a GPU has none.
    pub scratch: Option<Temporary<TempDir>>,
}

/// The mutant with the fewest sites that is wanted.
pub fn smallest(
    tested: &Tested,
    wanted: impl Fn(&Flip, &MutantResult) -> bool,
) -> Option<&(Flip, MutantResult)> {
    let showing = tested
        .mutants
        .iter()
        .filter(|(flip, result)| wanted(flip, result));
    let least = showing.min_by_key(|(flip, _)| flip.sites.len());
    // An unsteady original's mutants have no `effect`, but they can fault or hang.
    least.filter(|_| matches!(tested.original, Soundness::Right | Soundness::Unsteady))
}

impl ProgramRunner<'_> {
    /// The smallest program that is wrong in the same way. One that hung a GPU is not launched again.
    pub fn reduce_wrong(
        &mut self,
        tested: Tested,
        kind: Wrong,
        budget: Duration,
    ) -> Result<Tested> {
        if self.on_gpu() && kind == Wrong::Ending(End::Hangs) {
            return Ok(tested);
        }
        let shows =
            |tested: &Tested| matches!(tested.original, Soundness::Wrong(own, _) if own == kind);
        let smaller = self.descend(&tested, &no_flips, &shows, budget)?.pop();
        Ok(smaller.unwrap_or(tested))
    }

    /// The smallest program and mutant in which this change has this verdict, and which the whole test
    /// of `flipper run` confirms.
    pub fn reduce_flip(
        &mut self,
        tested: Tested,
        changes: &Changes,
        (change, verdict): (&str, Verdict),
        budget: Duration,
    ) -> Result<Option<Confirmed>> {
        let flipper = |subject: &Subject, survey: &Survey| {
            let mut flips = changes.flips(subject, survey)?;
            flips.retain(|flip| flip.change == change);
            Ok(flips)
        };
        let wanted =
            |flip: &Flip, result: &MutantResult| flip.change == change && result.verdict == verdict;
        let mut chain = self.descend(
            &tested,
            &flipper,
            &|tested| smallest(tested, wanted).is_some(),
            budget,
        )?;
        // The smallest may show it only now and then, so a few larger ones stand behind it.
        chain.drain(..chain.len().saturating_sub(3));
        for tested in chain.into_iter().rev().chain([tested]) {
            let Some((flip, _)) = smallest(&tested, wanted).filter(|_| !self.must_stop()) else {
                continue;
            };
            let flip = self.fewest_sites(&tested, flip, verdict)?;
            if self.must_stop() {
                break;
            }
            let folder = scratch()?;
            let result = self.whole_test(&tested, &flip, folder.path())?;
            if result.verdict == verdict && result.outcome.differs_in_results() {
                return Ok(Some(Confirmed {
                    tested,
                    flip,
                    result,
                    scratch: Some(folder),
                }));
            }
        }
        Ok(None)
    }

    /// Ever simpler programs that each show it. The last has no simpler one, unless time ran out.
    fn descend(
        &mut self,
        start: &Tested,
        flipper: Flipper<'_>,
        shows: &dyn Fn(&Tested) -> bool,
        budget: Duration,
    ) -> Result<Vec<Tested>> {
        let (began, width, mut chain) = (Instant::now(), 2 * self.compiler.width(), Vec::new());
        let mut candidates = start.program.simpler();
        // After a step the search goes on from the same place, as what failed before mostly fails again.
        let (mut place, mut failed) = (0, 0);
        while failed < candidates.len() && began.elapsed() < budget && !self.must_stop() {
            let count = width.min(candidates.len() - failed);
            let batch = candidates.iter().cycle().skip(place).take(count);
            let queued = batch.map(|program| self.submit(program.clone())).collect();
            let mut tested = self.test(queued, flipper)?;
            match tested.iter().position(shows) {
                Some(index) => {
                    let (smaller, before) = (tested.swap_remove(index), candidates.len());
                    candidates = smaller.program.simpler();
                    (place, failed) = ((place + index) % before * candidates.len() / before, 0);
                    chain.push(smaller);
                }
                None => (place, failed) = (place + count, failed + count),
            }
        }
        Ok(chain)
    }

    fn fewest_sites(&mut self, tested: &Tested, flip: &Flip, verdict: Verdict) -> Result<Flip> {
        let with = |units: &[Vec<Site>]| Flip {
            sites: units.concat(),
            ..flip.clone()
        };
        let folder = scratch()?;
        let text = tested.place(self.clock, folder.path(), 0)?;
        let bare = self.prepare(parse(text, folder.path())?)?;
        let all = units(&bare.kernel_subjects()[0].flow, &flip.sites);
        let least = minimise(all, |subsets| {
            if self.must_stop() {
                return Ok(None);
            }
            let flips = Vec::from_iter(subsets.iter().map(|subset| with(subset)));
            let queued = vec![self.submit(tested.program.clone())];
            let again = self.test(queued, &|_, _| Ok(flips.clone()))?;
            let mut results = again.iter().flat_map(|tested| &tested.mutants);
            Ok(results.position(|(_, result)| result.verdict == verdict))
        })?;
        Ok(with(&least))
    }

    fn whole_test(&mut self, tested: &Tested, flip: &Flip, folder: &Path) -> Result<MutantResult> {
        let text = tested.place(self.clock, folder, 0)? + &experiment::mutation(flip, None);
        let mut results = self.carry_out(parse(text, folder)?, Some(&folder.join(RUN)))?;
        Ok(results.mutants.swap_remove(0))
    }
}
