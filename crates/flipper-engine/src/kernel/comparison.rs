//! Timing a copy of the kernel against the original, in blocks of four loads.

use std::collections::HashSet;

use flipper_base::error::Result;
use flipper_core::judge::record::{Element, Elements, Trial};
use flipper_core::judge::{Tests, Times, thousandths};
use flipper_stats::{Arm, Block, Conclusion, Timing, block_order};

use super::runner::{Purpose, Runner, Turn};
use crate::instrument::Altered;

pub struct Comparison<'a> {
    copy: &'a Altered,
    /// With the seed it orders the loads, so each comparison of a run needs its own.
    number: u64,
    /// Where comparing is slow, the launches of each load whose buffers are compared, if not all.
    compared: Option<usize>,
    pub trial: Trial,
    /// For each block, how much slower each element of the clock's buffer was in the copy.
    shifts: Vec<Vec<f32>>,
    /// The elements in the original's latest load.
    original: Vec<f64>,
}

impl<'a> Comparison<'a> {
    pub fn new(copy: &'a Altered, number: u64) -> Comparison<'a> {
        Comparison {
            copy,
            number,
            compared: None,
            trial: Trial::default(),
            shifts: Vec::new(),
            original: Vec::new(),
        }
    }

    /// For a copy whose results are not in question. Where comparing is slow, it is left to the first
    /// so many launches of each load.
    pub fn comparing(self, launches: usize) -> Comparison<'a> {
        let compared = Some(launches);
        Comparison { compared, ..self }
    }

    /// Goes from look to look until `conclusion` has one, the looks run out, or time no longer
    /// matters because a launch stopped or gave other results.
    pub fn run(
        &mut self,
        runner: &mut Runner<'_>,
        tests: &Tests<'_>,
        conclusion: impl Fn(&Times) -> Conclusion,
    ) -> Result<()> {
        let done = self.trial.loads.len() / 4;
        for &look in tests.plan.looks.iter().filter(|&&look| look > done) {
            self.extend(runner, look)?;
            self.trial.elements = self.extreme_elements(tests);
            let is_open = |times: Times| conclusion(&times) == Conclusion::Undecided;
            if !self.trial.is_clean() || !tests.times(&self.trial).is_some_and(is_open) {
                break;
            }
        }
        Ok(())
    }

    /// Adds to the trial until it has so many blocks, or stops.
    pub fn extend(&mut self, runner: &mut Runner<'_>, blocks: usize) -> Result<()> {
        let Comparison {
            copy,
            number,
            compared,
            trial,
            shifts,
            original,
        } = self;
        let seed = runner.subject.seed;
        let arms =
            (trial.loads.len() / 4..blocks).flat_map(|block| block_order(seed, *number, block));
        let turns: Vec<_> = arms.map(|arm| Turn::of(arm, copy)).collect();
        let purpose = match compared.filter(|_| runner.compares_slowly()) {
            Some(compared) => Purpose::TimingOnly { compared },
            None => Purpose::Timing,
        };
        let mut sums = Vec::new();
        trial.stop = runner.series(&turns, copy.registers, purpose, |load, means| {
            let weight = if load.arm == Arm::Mutant { 0.5 } else { -0.5 };
            sums.resize(means.len(), 0.0);
            sums.iter_mut()
                .zip(&means)
                .for_each(|(sum, mean)| *sum += weight * mean);
            if load.arm == Arm::Original {
                *original = means;
            }
            trial.loads.push(load);
            if trial.loads.len().is_multiple_of(4) {
                shifts.push(sums.drain(..).map(|sum| thousandths(sum) as f32).collect());
            }
        })?;
        Ok(())
    }

    /// How much slower the copy's typical launch was, in each block so far.
    pub fn typical_shifts(&self) -> Vec<f64> {
        self.trial.blocks().iter().map(Block::difference).collect()
    }

    /// The elements that decide for all: the gravest, and those that reach highest and lowest.
    fn extreme_elements(&self, tests: &Tests<'_>) -> Option<Elements> {
        let (mut known, mut distinct) = (HashSet::new(), Vec::new());
        for (index, &original) in self.original.iter().enumerate() {
            let shifts: Vec<f32> = self.shifts.iter().map(|block| block[index]).collect();
            if known.insert(Vec::from_iter(shifts.iter().map(|it| it.to_bits()))) {
                distinct.push(Element {
                    index,
                    original,
                    shifts,
                });
            }
        }
        let timings = distinct.iter().map(|it| tests.element(it, distinct.len()));
        let timings: Vec<Timing> = timings.collect::<Option<_>>()?;
        let most = |figure: &dyn Fn(&Timing) -> (u8, f64)| {
            let figures = timings.iter().map(figure).enumerate();
            figures
                .max_by(|(_, a), (_, b)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)))
                .map(|it| it.0)
        };
        let mut extremes = vec![
            most(&|it| (Times::gravity(it.conclusion), it.estimate.abs()))?,
            most(&|it| (0, it.interval[1]))?,
            most(&|it| (0, -it.interval[0]))?,
        ];
        extremes.sort_unstable();
        extremes.dedup();
        Some(Elements {
            distinct: distinct.len(),
            extremes: extremes
                .into_iter()
                .map(|it| distinct[it].clone())
                .collect(),
        })
    }
}
