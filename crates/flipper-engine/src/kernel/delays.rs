//! Planting a delay beside a site, to show that a slowdown there would be seen.
//!
//! The delay goes into the original, so that all the sites in one straight run of instructions, a
//! *stretch*, share it.

use std::collections::{BTreeMap, HashSet, VecDeque};

use flipper_base::error::Result;
use flipper_core::judge::record::{Delayed, Record, Trial};
use flipper_core::judge::{OtherTiming, Times, TimingTests};
use flipper_core::plan::Site;
use flipper_sass::Offset;
use flipper_stats::Conclusion;

use super::comparison::{Compared, TimedCopy, extend_together};
use super::order::Order;
use super::runner::Runner;
use super::stint::Work;
use crate::instrument::{Altered, Instrumenter};

/// The offsets of one kernel that have had their delays.
#[derive(Default)]
pub struct Delays {
    done: HashSet<Offset>,
}

struct DelayedCopy {
    copy: Altered,
    cycles: u64,
}

/// The search for a delay that shows in one stretch.
struct Attempts {
    first: Offset,
    last: Offset,
    /// Few launches come here, so it gets all the looks.
    is_rare: bool,
    /// The delays that have not been tried, each with its number, from the shortest.
    longer: VecDeque<(usize, DelayedCopy)>,
}

/// One delay on trial.
struct Attempt {
    of: Attempts,
    cycles: u64,
    comparison: TimedCopy,
    trial: Trial,
}

impl Delays {
    /// Plants ever longer delays in each site's stretch until one shows, unless that has been done.
    /// A site comes with whether few launches reach it. Each attempt that came to a look is recorded,
    /// and a stretch's last one counts.
    pub fn plant<'s>(
        &mut self,
        work: &Work<'_, '_, '_, '_>,
        runner: &mut Runner<'_>,
        sites: impl Iterator<Item = (&'s Site, bool)>,
    ) -> Result<()> {
        let (original, mut open) = (Instrumenter::new(work.subject, Vec::new()), Vec::new());
        for (site, is_rare) in sites {
            if !self.done.contains(&Offset(site.offset)) {
                let stretch = original.stretch(Offset(site.offset));
                self.done.extend(&stretch);
                let copies = copies(work, runner, &original, &stretch);
                open.push(Attempts {
                    first: stretch[0],
                    last: stretch[stretch.len() - 1],
                    is_rare,
                    longer: copies.into_iter().enumerate().collect(),
                });
            }
        }
        while !open.is_empty() && work.is_open() {
            let mut attempts = promising(work, runner, std::mem::take(&mut open))?;
            extend(work, runner, &mut attempts, work.queue.plan.looks[0])?;
            for attempt in attempts {
                open.extend(attempt.conclude(work, runner)?);
            }
        }
        Ok(())
    }
}

/// For each stretch, its shortest delay that a few blocks do not rule out.
fn promising(
    work: &Work<'_, '_, '_, '_>,
    runner: &mut Runner<'_>,
    mut open: Vec<Attempts>,
) -> Result<Vec<Attempt>> {
    let (mut found, tests) = (Vec::new(), work.tests());
    while !open.is_empty() && work.is_open() {
        let mut attempts = Vec::from_iter(
            open.drain(..)
                .filter_map(|stretch| stretch.next(work, runner)),
        );
        extend(
            work,
            runner,
            &mut attempts,
            work.effort().delays.glance_blocks,
        )?;
        for attempt in attempts {
            let Attempt {
                of,
                comparison,
                trial,
                ..
            } = &attempt;
            let is_unseen = !trial.loads.is_empty()
                && trial.is_clean()
                && comparison.largest_shift(trial) < tests.enough(attempt.cycles);
            match is_unseen && !of.is_rare && !of.longer.is_empty() {
                true => open.push(attempt.of),
                false => found.push(attempt),
            }
        }
    }
    Ok(found)
}

/// Brings each attempt that has gone well to so many blocks. Like ones share the original's loads.
fn extend(
    work: &Work<'_, '_, '_, '_>,
    runner: &mut Runner<'_>,
    attempts: &mut [Attempt],
    blocks: usize,
) -> Result<()> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for Attempt {
        comparison, trial, ..
    } in attempts
        .iter_mut()
        .filter(|attempt| attempt.trial.is_clean())
    {
        let likeness = (comparison.copy.registers, trial.loads.len());
        groups
            .entry(likeness)
            .or_default()
            .push((comparison, trial));
    }
    for ((registers, _), mut group) in groups {
        for members in group.chunks_mut(work.effort().delays.most_together.max(1)) {
            if work.is_open() && !(registers > 0 && runner.added_code_fails) {
                extend_together(members, runner, blocks)?;
                runner.added_code_fails |=
                    registers > 0 && members.iter().any(|(_, trial)| trial.stop.is_some());
                work.recheck(runner)?;
            }
        }
    }
    Ok(())
}

impl Attempts {
    fn next(mut self, work: &Work<'_, '_, '_, '_>, runner: &Runner<'_>) -> Option<Attempt> {
        let (attempt, DelayedCopy { copy, cycles }) = self.longer.pop_front()?;
        let order = Order::Delay {
            stretch: self.first,
            attempt,
        };
        (copy.registers == 0 || !runner.added_code_fails).then(|| Attempt {
            of: self,
            cycles,
            comparison: TimedCopy::new(copy, order, Compared::First.if_slow(work.buffers)),
            trial: Trial::default(),
        })
    }
}

impl Attempt {
    /// Takes it to its last look and records it. Gives its stretch if a longer delay should follow.
    fn conclude(
        mut self,
        work: &Work<'_, '_, '_, '_>,
        runner: &mut Runner<'_>,
    ) -> Result<Option<Attempts>> {
        let (tests, is_rare) = (work.tests(), self.of.is_rare);
        let is_brisk = runner.clock().settles_slowly() && !is_rare;
        let conclusion =
            |times: &Times| match is_brisk && times.lie_within(tests.enough(self.cycles)) {
                true => Conclusion::Equivalent,
                false => times.by_own_clock(is_rare),
            };
        let adds_code = self.comparison.copy.registers > 0;
        if self.trial.is_clean() {
            if !work.is_open() || (adds_code && runner.added_code_fails) {
                return Ok(None);
            }
            self.comparison
                .run(runner, &tests, &mut self.trial, conclusion)?;
        }
        runner.added_code_fails |= adds_code && self.trial.stop.is_some();
        let is_last =
            tests.shows(&self.trial, self.cycles).is_some() || is_spent(&self.trial, &tests);
        work.record(Record::Delayed(Delayed {
            experiment: work.experiment,
            first: self.of.first.0,
            last: self.of.last.0,
            cycles: self.cycles,
            trial: self.trial,
        }))?;
        work.recheck(runner)?;
        Ok((!is_last).then_some(self.of))
    }
}

/// The delays to try in a stretch, from the shortest.
fn copies(
    work: &Work<'_, '_, '_, '_>,
    runner: &Runner<'_>,
    original: &Instrumenter<'_>,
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
fn is_spent(trial: &Trial, tests: &TimingTests<'_>) -> bool {
    let has_doubled = |OtherTiming { timing, .. }: &OtherTiming| {
        timing.conclusion == Conclusion::Effect && timing.estimate > timing.original
    };
    !trial.is_clean()
        || tests
            .times(trial)
            .is_none_or(|times| times.others.iter().any(has_doubled))
}
