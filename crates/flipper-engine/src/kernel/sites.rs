//! The evidence that belongs to a mutant's own sites: probes, and a delay planted beside each.
//!
//! Both are taken on the original wherever that speaks for the mutant, so that mutants share them.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use flipper_base::error::Result;
use flipper_core::judge::record::{Delayed, Probed, Reach, Trial};
use flipper_core::judge::{Tests, Times};
use flipper_core::plan::{Mutant, Site, Subject};
use flipper_gpu::Clock;
use flipper_sass::{Offset, Opcode};
use flipper_stats::{Conclusion, median};

use super::comparison::Comparison;
use super::runner::Runner;
use crate::instrument::{Altered, Code, Probe};

/// A probe has the first many launches, and the second too if it has not seen all that it could.
/// A recorded launch has only the first: a program has thousands of sites that never run, and one
/// that is missed is only left out of the verdict.
const PROBE_LAUNCHES: [usize; 2] = [16, 1024];
const MASKS_KEPT: usize = 4;
/// The first delay is the margin, but no more than this, as a loop may repeat it.
const LARGEST_FIRST_DELAY: u64 = 16;
/// Events cannot see so little. By them it costs a warp no more than this in all,
const LARGEST_FIRST_BY_EVENTS: f64 = 1024.0;
/// and one that costs it less than this is not tried.
const SMALLEST_BY_EVENTS: f64 = 32.0;
/// How often a loop is taken to repeat a delay, where the model cannot say.
const SUPPOSED_TURNS: f64 = 16.0;
/// Each further delay is this many times the last, as far as so many margins.
const DELAY_FACTOR: u64 = 4;
const MOST_MARGINS: f64 = 16.0;
/// By events, a delay that has a longer one after it is given up if so many blocks hardly show it.
const GLANCE_BLOCKS: usize = 5;
/// Sets the numbers of these comparisons apart from all others in the run.
const FIRST_NUMBER: u64 = 1 << 62;

pub struct Sites<'a> {
    original: Code<'a>,
    in_loop: Vec<bool>,
    /// How often the original ran each instruction in the model.
    runs: Option<BTreeMap<Offset, u64>>,
    /// What each probed copy showed.
    probed: HashMap<Altered, Option<Probed>>,
    /// The first instruction of each stretch that has had its control.
    controlled: HashSet<Offset>,
    /// Whether added code has stopped a launch. More of it would meet the same.
    has_failed: bool,
    /// Whether the sensitivity control of the kernel as a whole has run.
    pub is_planted: bool,
}

impl<'a> Sites<'a> {
    pub fn new(subject: &'a Subject, runs: Option<&BTreeMap<Offset, u64>>) -> Sites<'a> {
        Sites {
            original: Code::new(subject, Vec::new()),
            in_loop: subject.flow.in_loop(),
            runs: runs.cloned(),
            probed: HashMap::new(),
            controlled: HashSet::new(),
            has_failed: false,
            is_planted: false,
        }
    }

    /// Probes each site, and the joins that it serves.
    pub fn reach(&mut self, runner: &mut Runner<'_>, mutant: &Mutant) -> Result<Vec<Reach>> {
        // The original runs as the mutant does until the first site, which could lead round the rest.
        let may_divert = mutant.sites.len() > 1 && !mutant.keeps_paths();
        let own = may_divert.then(|| Code::new(runner.subject, mutant.words()));
        let scratch = runner.scratch()?;
        let install =
            |code: &Code<'_>, probe: Option<Probe>| Some((probe?, probe?.install(code, scratch)?));
        let mut all = Vec::new();
        for site in &mutant.sites {
            let code = own.as_ref().unwrap_or(&self.original);
            let probe = install(code, Probe::of_site(code, site));
            let mut reach = Reach {
                site: self.watch(runner, probe, may_divert)?,
                joins: Vec::new(),
            };
            let never_ran = reach.site.as_ref().is_some_and(|it| it.ran == 0);
            for join in self.joins_of(site).into_iter().filter(|_| !never_ran) {
                let probe = install(&self.original, Probe::of_join(&self.original, join));
                reach.joins.push(self.watch(runner, probe, false)?);
            }
            all.push(reach);
        }
        Ok(all)
    }

    /// A join's are itself, and those of a BSSY or BREAK are its region's.
    fn joins_of(&self, site: &Site) -> Vec<Offset> {
        let at = Offset(site.offset);
        match site.opcode(self.original.table()) {
            Some(Opcode::Bsync | Opcode::Warpsync) => vec![at],
            _ => self
                .original
                .subject
                .joins
                .get(&at)
                .cloned()
                .unwrap_or_default(),
        }
    }

    fn watch(
        &mut self,
        runner: &mut Runner<'_>,
        probe: Option<(Probe, Altered)>,
        in_mutant: bool,
    ) -> Result<Option<Probed>> {
        let Some((probe, copy)) = probe else {
            return Ok(None);
        };
        if let Some(known) = self.probed.get(&copy) {
            return Ok(known.clone());
        }
        let threads = runner.subject.job.block.iter().product();
        let (mut seen, mut masks) = (Probed::default(), BTreeSet::new());
        for launches in PROBE_LAUNCHES {
            let watched = match self.has_failed {
                true => None,
                false => runner.watch(&copy, in_mutant, launches)?,
            };
            let Some(faithful) = watched else {
                self.has_failed = true;
                return Ok(None);
            };
            for sighting in faithful.iter().map(|scratch| probe.read(scratch, threads)) {
                seen.launches += 1;
                seen.ran += usize::from(!sighting.masks.is_empty());
                seen.split += usize::from(sighting.split);
                masks.extend(sighting.masks);
            }
            let found = if probe.watches_join() {
                seen.split
            } else {
                seen.ran
            };
            if found > 0 || seen.launches == 0 || runner.subject.recording().is_some() {
                break;
            }
        }
        seen.masks = masks
            .iter()
            .take(MASKS_KEPT)
            .map(|mask| format!("{mask:08x}"))
            .collect();
        let seen = (seen.launches > 0).then_some(seen);
        self.probed.insert(copy, seen.clone());
        Ok(seen)
    }

    /// About how often a warp that runs this instruction runs it.
    fn turns(&self, at: Offset) -> f64 {
        let issued = |at: Offset| self.runs.as_ref()?.get(&at).map(|&it| it as f64);
        match issued(at).zip(issued(Offset(0))) {
            Some((own, warps)) => (own / warps).max(1.0),
            None if self.in_loop[at.index()] => SUPPOSED_TURNS,
            None => 1.0,
        }
    }

    /// The delays to try in a stretch, from the shortest, each with its cycles.
    fn delays(&self, stretch: &[Offset], margin: f64) -> Vec<(Altered, u64)> {
        let by_events = self.original.subject.job.clock == Clock::Events;
        let turns = by_events.then(|| self.turns(stretch[0]));
        let mut wanted = match turns {
            Some(turns) => (margin.min(LARGEST_FIRST_BY_EVENTS) / turns)
                .ceil()
                .max(1.0) as u64,
            None => (margin as u64).clamp(1, LARGEST_FIRST_DELAY),
        };
        let mut delays: Vec<(Altered, u64)> = Vec::new();
        while let Some((copy, cycles)) = self.original.delayed(stretch, wanted)
            && !(self.has_failed && copy.registers > 0)
        {
            let may_show =
                turns.is_none_or(|it| it * cycles as f64 >= SMALLEST_BY_EVENTS.min(margin));
            if may_show && delays.last().is_none_or(|(_, last)| cycles >= 2 * last) {
                delays.push((copy, cycles));
            }
            if wanted as f64 >= MOST_MARGINS * margin {
                break;
            }
            wanted *= DELAY_FACTOR;
        }
        delays
    }

    /// Plants ever longer delays in a site's stretch until one shows, unless that has been done.
    /// Gives every attempt that came to a look, of which the last counts. A `rare` site gets all
    /// the looks.
    pub fn control(
        &mut self,
        runner: &mut Runner<'_>,
        tests: &Tests<'_>,
        (experiment, site, is_rare): (usize, &Site, bool),
    ) -> Result<Vec<Delayed>> {
        let stretch = self.original.stretch(Offset(site.offset));
        let (first, last) = (stretch[0], stretch[stretch.len() - 1]);
        if !self.controlled.insert(first) {
            return Ok(Vec::new());
        }
        let delays = self.delays(&stretch, tests.margin_cycles());
        // Events take many blocks to settle a shift that would be too small to count anyway.
        let is_brisk = runner.subject.job.clock == Clock::Events && !is_rare;
        let mut attempts = Vec::new();
        for (index, &(ref copy, cycles)) in delays.iter().enumerate() {
            let number = FIRST_NUMBER | u64::from(first.0) << 8 | index as u64;
            let mut comparison = Comparison::new(copy, number).comparing(1);
            let enough = tests.enough(cycles);
            if is_brisk && index + 1 < delays.len() {
                comparison.extend(runner, GLANCE_BLOCKS)?;
                let shift = median(&comparison.typical_shifts());
                if comparison.trial.is_clean() && shift.abs() < enough {
                    continue;
                }
            }
            if comparison.trial.is_clean() {
                comparison.run(runner, tests, |times| match times.by_own_clock(is_rare) {
                    _ if is_brisk && times.lie_within(enough) => Conclusion::Equivalent,
                    conclusion => conclusion,
                })?;
            }
            let trial = comparison.trial;
            self.has_failed |= trial.stop.is_some() && copy.registers > 0;
            let ends = tests.shows(&trial, cycles).is_some() || is_spent(&trial, tests);
            attempts.push(Delayed {
                experiment,
                first: first.0,
                last: last.0,
                cycles,
                trial,
            });
            if ends {
                break;
            }
        }
        Ok(attempts)
    }
}

/// Whether a longer delay would be of no use: this one did harm, or has doubled the kernel's time
/// somewhere that its clock does not see.
fn is_spent(trial: &Trial, tests: &Tests<'_>) -> bool {
    let doubles = |times: Times| {
        times.others.iter().any(|it| {
            it.timing.conclusion == Conclusion::Effect && it.timing.estimate > it.timing.original
        })
    };
    !trial.is_clean() || tests.times(trial).is_none_or(doubles)
}
