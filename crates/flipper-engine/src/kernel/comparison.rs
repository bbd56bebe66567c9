//! Timing a copy of the kernel against the original, in blocks of four loads.

use std::collections::HashSet;

use flipper_base::error::Result;
use flipper_core::judge::record::{Element, Elements, Trial};
use flipper_core::judge::{BufferTraits, Tests, Times, thousandths};
use flipper_stats::{Arm, Block, Conclusion, Timing, median};

use super::order::Order;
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

pub struct Comparison {
    pub copy: Altered,
    pub compared: Compared,
    order: Order,
    /// For each block, how much slower each element of the clock's buffer was in the copy.
    shifts: Vec<Vec<f32>>,
    /// The elements in the original's latest load.
    original: Vec<f64>,
}

/// How much slower the copy's typical launch was, in each block of a trial.
pub fn typical_shifts(trial: &Trial) -> Vec<f64> {
    trial.blocks().iter().map(Block::difference).collect()
}

impl Comparison {
    pub fn new(copy: Altered, order: Order, compared: Compared) -> Comparison {
        Comparison {
            copy,
            compared,
            order,
            shifts: Vec::new(),
            original: Vec::new(),
        }
    }

    /// Goes from look to look until `conclusion` has one, the looks run out, or time no longer
    /// matters because a launch stopped or gave other results.
    pub fn run(
        &mut self,
        runner: &mut Runner<'_>,
        tests: &Tests<'_>,
        trial: &mut Trial,
        conclusion: impl Fn(&Times) -> Conclusion,
    ) -> Result<()> {
        let done = trial.loads.len() / 4;
        for &blocks in tests.plan.looks.iter().filter(|&&look| look > done) {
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
        tests: &Tests<'_>,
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
        let (seed, order) = (runner.subject.seed, self.order);
        let arms = (trial.loads.len() / 4..blocks).flat_map(|block| order.of_block(seed, block));
        let turns = Vec::from_iter(arms.map(|arm| Turn::of(arm, &self.copy)));
        let purpose = Purpose::Timing(self.compared);
        let mut block_shifts = Vec::new();
        trial.stop = runner.series(&turns, self.copy.registers, purpose, |load, means| {
            let weight = if load.arm == Arm::Mutant { 0.5 } else { -0.5 };
            block_shifts.resize(means.len(), 0.0);
            for (shift, mean) in block_shifts.iter_mut().zip(&means) {
                *shift += weight * mean;
            }
            if load.arm == Arm::Original {
                self.original = means;
            }
            trial.loads.push(load);
            if trial.loads.len().is_multiple_of(4) {
                let rounded = block_shifts
                    .drain(..)
                    .map(|shift| thousandths(shift) as f32);
                self.shifts.push(rounded.collect());
            }
        })?;
        Ok(())
    }

    /// The size of the largest median shift so far, of the typical launch or of any element.
    pub fn largest_shift(&self, trial: &Trial) -> f64 {
        let of_element = |element: Element| element.shifts.into_iter().map(f64::from).collect();
        let elements = self.distinct_elements().into_iter().map(of_element);
        let all = elements.chain([typical_shifts(trial)]);
        all.map(|shifts: Vec<f64>| median(&shifts).abs())
            .fold(0.0, f64::max)
    }

    /// The elements that decide for all: the gravest, and those that reach highest and lowest.
    fn extreme_elements(&self, tests: &Tests<'_>) -> Option<Elements> {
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
    fn distinct_elements(&self) -> Vec<Element> {
        let (mut known, mut distinct) = (HashSet::new(), Vec::new());
        for (index, &original) in self.original.iter().enumerate() {
            let shifts = Vec::from_iter(self.shifts.iter().map(|block| block[index]));
            if known.insert(Vec::from_iter(shifts.iter().map(|shift| shift.to_bits()))) {
                distinct.push(Element {
                    index,
                    original,
                    shifts,
                });
            }
        }
        distinct
    }
}
