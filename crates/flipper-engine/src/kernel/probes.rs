//! Probing whether a mutant's sites run, and whether their joins meet a split warp.
//!
//! A probe goes into the original wherever that speaks for the mutant, so that mutants share it.

use std::collections::{BTreeSet, HashMap};

use flipper_base::error::Result;
use flipper_core::judge::record::{Probed, Reach};
use flipper_core::plan::{Effort, Mutant, Site, Subject};
use flipper_sass::{Offset, Opcode};

use super::runner::Runner;
use crate::instrument::{Altered, Instrumenter, Probe};

/// So many of the lane masks that a probe saw are recorded.
const MASKS_KEPT: usize = 4;

/// What each probed copy of one kernel has shown.
#[derive(Default)]
pub struct Probes {
    known: HashMap<Altered, Option<Probed>>,
}

/// A copy of the kernel with a probe in it.
struct Installed {
    probe: Probe,
    copy: Altered,
    in_mutant: bool,
}

impl Probes {
    /// Probes each site, and the joins that it serves.
    pub fn reach(
        &mut self,
        runner: &mut Runner<'_>,
        effort: &Effort,
        mutant: &Mutant,
    ) -> Result<Vec<Reach>> {
        let (subject, scratch) = (runner.subject, runner.scratch()?);
        let original = Instrumenter::new(subject, Vec::new());
        // The original runs as the mutant does until the first site, which could lead round the rest.
        let may_divert = mutant.sites.len() > 1 && !mutant.keeps_paths();
        let patched = may_divert.then(|| Instrumenter::new(subject, mutant.words()));
        let install = |code: &Instrumenter<'_>, probe: Option<Probe>, in_mutant| {
            let copy = probe?.install(code, scratch)?;
            Some(Installed {
                probe: probe?,
                copy,
                in_mutant,
            })
        };
        let mut all = Vec::new();
        for site in &mutant.sites {
            let code = patched.as_ref().unwrap_or(&original);
            let at_site = install(code, Probe::of_site(code, site), may_divert);
            let mut reach = Reach {
                site: self.watch(runner, effort, at_site)?,
                joins: Vec::new(),
            };
            if reach.ran() != Some(false) {
                for join in joins_of(subject, site) {
                    let at_join = install(&original, Probe::of_join(&original, join), false);
                    reach.joins.push(self.watch(runner, effort, at_join)?);
                }
            }
            all.push(reach);
        }
        Ok(all)
    }

    /// It gives `None` if the probe did not fit, or changed the results.
    fn watch(
        &mut self,
        runner: &mut Runner<'_>,
        effort: &Effort,
        installed: Option<Installed>,
    ) -> Result<Option<Probed>> {
        let Some(Installed {
            probe,
            copy,
            in_mutant,
        }) = installed
        else {
            return Ok(None);
        };
        if let Some(known) = self.known.get(&copy) {
            return Ok(known.clone());
        }
        let threads = runner.subject.job.block.iter().product();
        let (mut seen, mut masks) = (Probed::default(), BTreeSet::new());
        for launches in effort.probes.launches {
            let Some(faithful) = runner.watch(&copy, in_mutant, launches)? else {
                return Ok(None);
            };
            for sighting in faithful.iter().map(|scratch| probe.read(scratch, threads)) {
                seen.launches += 1;
                seen.ran += usize::from(!sighting.masks.is_empty());
                seen.split += usize::from(sighting.split);
                masks.extend(sighting.masks);
            }
            let sought = if probe.watches_join() {
                seen.split
            } else {
                seen.ran
            };
            if sought > 0 || seen.launches == 0 || runner.subject.recording().is_some() {
                break;
            }
        }
        let kept = masks.iter().take(MASKS_KEPT);
        seen.masks = kept.map(|mask| format!("{mask:08x}")).collect();
        let seen = (seen.launches > 0).then_some(seen);
        self.known.insert(copy, seen.clone());
        Ok(seen)
    }
}

/// A join serves itself, and a BSSY or a BREAK serves the joins of its region.
fn joins_of(subject: &Subject, site: &Site) -> Vec<Offset> {
    let at = Offset(site.offset);
    match site.opcode(&subject.table) {
        Some(Opcode::Bsync | Opcode::Warpsync) => vec![at],
        _ => subject.joins.get(&at).cloned().unwrap_or_default(),
    }
}
