//! Timing a copy of the kernel against the original, in blocks of four loads.

use std::collections::HashSet;

use flipper_base::error::Result;
use flipper_core::judge::record::{ElementShifts, Elements, Sample, Trial};
use flipper_core::judge::{BufferTraits, Times, TimingTests, thousandths};
use flipper_stats::{Arm, Block, Conclusion, Timing, median};

use super::order::{Order, shared_block};
use super::runner::{Purpose, Runner, Turn};
use crate::instrument::Altered;

/// The launches of each load whose buffers are compared.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compared {
    All,
    First,
    None,
}

impl Compared {
    /// For a control, whose results are not in question: these if comparing is slow, or else all.
    pub fn if_slow(self, buffers: BufferTraits) -> Compared {
        if buffers.compare_slowly {
            self
        } else {
            Compared::All
        }
    }
}

pub struct TimedCopy {
    pub copy: Altered,
    pub compared: Compared,
    order: Order,
    /// For each block, how much slower each element of the clock's buffer was in the copy.
    shifts: Vec<Vec<f32>>,
    /// The same for the loads of the block that is under way.
    pending: Vec<f64>,
    /// The elements in the original's latest load.
    original: Vec<f64>,
}

/// How much slower the copy's typical launch was, in each block of a trial.
pub fn typical_shifts(trial: &Trial) -> Vec<f64> {
    trial.blocks().iter().map(Block::difference).collect()
}

/// Brings trials of one length to so many blocks. Their copies must need the same registers, as they
/// share the original's two loads in each block. A stop ends the trial whose load it was, and leaves
/// the others with their whole blocks.
pub fn extend_together(
    members: &mut [(&mut TimedCopy, &mut Trial)],
    runner: &mut Runner<'_>,
    blocks: usize,
) -> Result<()> {
    let (done, purpose) = (
        members[0].1.loads.len() / 4,
        Purpose::Timing(members[0].0.compared),
    );
    if done >= blocks {
        return Ok(());
    }
    let copies = Vec::from_iter(
        members
            .iter()
            .map(|(comparison, _)| comparison.copy.clone()),
    );
    let orders = Vec::from_iter(members.iter().map(|(comparison, _)| comparison.order));
    let seed = runner.subject.seed;
    let owners =
        Vec::from_iter((done..blocks).flat_map(|block| shared_block(&orders, seed, block)));
    let turn = |owner: &Option<usize>| {
        owner.map_or(Turn::ORIGINAL, |own| Turn::of(Arm::Mutant, &copies[own]))
    };
    let (turns, mut owners) = (Vec::from_iter(owners.iter().map(turn)), owners.into_iter());
    let stop = runner.series(&turns, copies[0].registers, purpose, |load, means| {
        let owner = owners.next().flatten();
        for (index, (comparison, trial)) in members.iter_mut().enumerate() {
            if owner.is_none_or(|owner| owner == index) {
                comparison.add(trial, load.clone(), &means);
            }
        }
    })?;
    let stopped = owners.next().flatten().unwrap_or(0);
    for (index, (comparison, trial)) in members.iter_mut().enumerate() {
        if index == stopped {
            trial.stop = stop.clone();
        } else {
            trial.loads.truncate(trial.loads.len() / 4 * 4);
            comparison.pending.clear();
        }
    }
    Ok(())
}

impl TimedCopy {
    pub fn new(copy: Altered, order: Order, compared: Compared) -> TimedCopy {
        TimedCopy {
            copy,
            compared,
            order,
            shifts: Vec::new(),
            pending: Vec::new(),
            original: Vec::new(),
        }
    }

    /// Goes from look to look until `conclusion` has one, the looks run out, or time no longer
    /// matters because a launch stopped or gave other results.
    pub fn run(
        &mut self,
        runner: &mut Runner<'_>,
        tests: &TimingTests<'_>,
        trial: &mut Trial,
        conclusion: impl Fn(&Times) -> Conclusion,
    ) -> Result<()> {
        let done = trial.loads.len() / 4;
        for &blocks in tests.plan.looks.iter().filter(|&&look| look >= done) {
            let times = self.look(runner, tests, trial, blocks)?;
            if !trial.is_clean() || times.as_ref().map(&conclusion) != Some(Conclusion::Undecided) {
                break;
            }
        }
        Ok(())
    }

    /// Brings the trial to so many blocks, and tests it.
    pub fn look(
        &mut self,
        runner: &mut Runner<'_>,
        tests: &TimingTests<'_>,
        trial: &mut Trial,
        blocks: usize,
    ) -> Result<Option<Times>> {
        self.extend(runner, trial, blocks)?;
        trial.elements = self.extreme_elements(tests);
        Ok(tests.times(trial))
    }

    /// Adds to the trial until it has so many blocks, or stops.
    pub fn extend(
        &mut self,
        runner: &mut Runner<'_>,
        trial: &mut Trial,
        blocks: usize,
    ) -> Result<()> {
        extend_together(&mut [(self, trial)], runner, blocks)
    }

    /// Adds a load to the trial. `means` are those of the elements of the clock's buffer.
    fn add(&mut self, trial: &mut Trial, load: Sample, means: &[f64]) {
        let weight = if load.arm == Arm::Mutant { 0.5 } else { -0.5 };
        self.pending.resize(means.len(), 0.0);
        for (shift, mean) in self.pending.iter_mut().zip(means) {
            *shift += weight * mean;
        }
        if load.arm == Arm::Original {
            means.clone_into(&mut self.original);
        }
        trial.loads.push(load);
        if trial.loads.len().is_multiple_of(4) {
            let rounded = self
                .pending
                .drain(..)
                .map(|shift| thousandths(shift) as f32);
            self.shifts.push(rounded.collect());
        }
    }

    /// The size of the largest median shift so far, of the typical launch or of any element.
    pub fn largest_shift(&self, trial: &Trial) -> f64 {
        let of_element =
            |element: ElementShifts| element.shifts.into_iter().map(f64::from).collect();
        let elements = self.distinct_elements().into_iter().map(of_element);
        let all = elements.chain([typical_shifts(trial)]);
        all.map(|shifts: Vec<f64>| median(&shifts).abs())
            .fold(0.0, f64::max)
    }

    /// The elements that decide for all: the gravest, and those that reach highest and lowest.
    fn extreme_elements(&self, tests: &TimingTests<'_>) -> Option<Elements> {
        let distinct = self.distinct_elements();
        let timings = distinct
            .iter()
            .map(|element| tests.element(element, distinct.len()));
        let timings: Vec<Timing> = timings.collect::<Option<_>>()?;
        let highest = |rank: fn(&Timing) -> (u8, f64)| {
            let ranks = timings.iter().map(rank).enumerate();
            let best = ranks.max_by(|(_, a), (_, b)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
            best.map(|(index, _)| index)
        };
        let mut extremes = vec![
            highest(|timing| (Times::gravity(timing.conclusion), timing.estimate.abs()))?,
            highest(|timing| (0, timing.interval[1]))?,
            highest(|timing| (0, -timing.interval[0]))?,
        ];
        extremes.sort_unstable();
        extremes.dedup();
        Some(Elements {
            distinct: distinct.len(),
            extremes: extremes
                .into_iter()
                .map(|index| distinct[index].clone())
                .collect(),
        })
    }

    /// The first element with each series of shifts.
    fn distinct_elements(&self) -> Vec<ElementShifts> {
        let (mut known, mut distinct) = (HashSet::new(), Vec::new());
        for (index, &original) in self.original.iter().enumerate() {
            let shifts = Vec::from_iter(self.shifts.iter().map(|block| block[index]));
            if known.insert(Vec::from_iter(shifts.iter().map(|shift| shift.to_bits()))) {
                distinct.push(ElementShifts {
                    index,
                    original,
                    shifts,
                });
            }
        }
        distinct
    }
}
