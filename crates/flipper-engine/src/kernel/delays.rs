//! Planting a delay beside a site, to show that a slowdown there would be seen.
//!
//! The delay goes into the original, so that all the sites in one straight run of instructions, a
//! *stretch*, share it.

use std::collections::HashSet;

use flipper_base::error::Result;
use flipper_core::judge::record::{Delayed, Record, Trial};
use flipper_core::judge::{OtherTiming, Tests, Times};
use flipper_core::plan::Site;
use flipper_sass::Offset;
use flipper_stats::Conclusion;

use super::comparison::{Compared, Comparison};
use super::order::Order;
use super::runner::Runner;
use super::stint::Work;
use crate::instrument::{Altered, Code};

/// The offsets of one kernel that have had their delays.
#[derive(Default)]
pub struct Delays {
    done: HashSet<Offset>,
}

struct DelayedCopy {
    copy: Altered,
    cycles: u64,
}

impl Delays {
    /// Plants ever longer delays in a site's stretch until one shows, unless that has been done.
    /// It records each attempt that came to a look, and the last counts. A site that few launches
    /// reach gets all the looks.
    pub fn plant(
        &mut self,
        work: &Work<'_, '_, '_, '_>,
        runner: &mut Runner<'_>,
        site: &Site,
        is_rare: bool,
    ) -> Result<()> {
        if self.done.contains(&Offset(site.offset)) {
            return Ok(());
        }
        let original = Code::new(work.subject, Vec::new());
        let stretch = original.stretch(Offset(site.offset));
        self.done.extend(&stretch);
        let (first, last) = (stretch[0], stretch[stretch.len() - 1]);
        let (tests, copies) = (work.tests(), copies(work, runner, &original, &stretch));
        let is_brisk = runner.clock().settles_slowly() && !is_rare;
        let longest = copies.len().saturating_sub(1);
        for (attempt, DelayedCopy { copy, cycles }) in copies.into_iter().enumerate() {
            let order = Order::Delay {
                stretch: first,
                attempt,
            };
            let mut comparison =
                Comparison::new(copy, order, Compared::First.if_slow(work.buffers));
            let (mut trial, enough) = (Trial::default(), tests.enough(cycles));
            if !is_rare && attempt < longest {
                comparison.extend(runner, &mut trial, work.effort().delays.glance_blocks)?;
                if trial.is_clean() && comparison.largest_shift(&trial) < enough {
                    continue;
                }
            }
            let conclusion = |times: &Times| match is_brisk && times.lie_within(enough) {
                true => Conclusion::Equivalent,
                false => times.by_own_clock(is_rare),
            };
            if trial.is_clean() {
                comparison.run(runner, &tests, &mut trial, conclusion)?;
            }
            runner.added_code_fails |= trial.stop.is_some() && comparison.copy.registers > 0;
            let is_last = tests.shows(&trial, cycles).is_some() || is_spent(&trial, &tests);
            work.record(Record::Delayed(Delayed {
                experiment: work.experiment,
                first: first.0,
                last: last.0,
                cycles,
                trial,
            }))?;
            if is_last {
                break;
            }
        }
        work.recheck(runner)
    }
}

/// The delays to try in a stretch, from the shortest.
fn copies(
    work: &Work<'_, '_, '_, '_>,
    runner: &Runner<'_>,
    original: &Code<'_>,
    stretch: &[Offset],
) -> Vec<DelayedCopy> {
    let (effort, clock) = (work.effort(), runner.clock());
    let (margin, turns) = (work.tests().margin_cycles(), turns(work, stretch[0]));
    let mut wanted = clock.first_delay(effort, margin, turns);
    let mut copies: Vec<DelayedCopy> = Vec::new();
    while let Some((copy, cycles)) = original.delayed(stretch, wanted)
        && !(runner.added_code_fails && copy.registers > 0)
    {
        let is_longer = copies.last().is_none_or(|last| cycles >= 2 * last.cycles);
        if is_longer && clock.may_show(effort, turns * cycles as f64, margin) {
            copies.push(DelayedCopy { copy, cycles });
        }
        if wanted as f64 >= effort.delays.most_margins * margin {
            break;
        }
        wanted *= effort.delays.factor;
    }
    copies
}

/// About how often a warp that runs this instruction runs it.
fn turns(work: &Work<'_, '_, '_, '_>, at: Offset) -> f64 {
    let issued = |at: Offset| work.model.runs()?.get(&at).map(|&count| count as f64);
    match issued(at).zip(issued(Offset(0))) {
        Some((own, warps)) => (own / warps).max(1.0),
        None if work.subject.flow.in_loop()[at.index()] => work.effort().delays.supposed_turns,
        None => 1.0,
    }
}

/// Whether a longer delay would be of no use: this one did harm, or has doubled the kernel's time
/// somewhere that its clock does not see.
fn is_spent(trial: &Trial, tests: &Tests<'_>) -> bool {
    let has_doubled = |OtherTiming { timing, .. }: &OtherTiming| {
        timing.conclusion == Conclusion::Effect && timing.estimate > timing.original
    };
    !trial.is_clean()
        || tests
            .times(trial)
            .is_none_or(|times| times.others.iter().any(has_doubled))
}
