//! The measures of time, and the tests on each.

use std::fmt;

use flipper_stats::{
    Arm, Block, Conclusion, Timing, decide, decide_series, decide_typical, median,
};
use serde::Serialize;

use super::evidence;
use super::record::{ElementShifts, Sample, Trial};
use crate::plan::Plan;

/// A planted delay shows if at least this share of it does, or a whole margin.
const SHARE_OF_DELAY: f64 = 0.25;

/// All that the tests of one comparison take besides its samples.
#[derive(Clone, Copy)]
pub struct TimingTests<'p> {
    pub plan: &'p Plan,
    pub margin: f64,
    /// Whether a launch's time comes from a `cycles` buffer, and not from events.
    pub in_cycles: bool,
    pub clock_khz: u32,
    /// The least margin of a kernel's time by CUDA events, as a share of that time.
    pub whole_kernel_share: f64,
}

/// What one comparison shows of time.
#[derive(Clone, Debug)]
pub struct Times {
    /// Of the median of a launch's time.
    pub typical: Timing,
    pub margin: f64,
    pub others: Vec<OtherTiming>,
}

#[derive(Clone, Debug, Serialize)]
pub struct OtherTiming {
    #[serde(flatten)]
    pub measure: TimeMeasure,
    pub unit: String,
    pub margin: f64,
    #[serde(flatten)]
    pub timing: Timing,
    /// Whether it is read from the clock that the experiment's margin is for.
    #[serde(skip)]
    is_own_clock: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "measure", rename_all = "kebab-case")]
pub enum TimeMeasure {
    /// The mean of one element of the `cycles` buffer.
    Element { index: usize },
    /// The mean time of a launch by CUDA events.
    WholeKernel,
    /// The sum of the steps that a program prints.
    Total,
}

impl fmt::Display for TimeMeasure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            TimeMeasure::Element { index } => {
                write!(f, "the mean of element {index} of the cycles")
            }
            TimeMeasure::WholeKernel => f.write_str("the whole kernel's mean time"),
            TimeMeasure::Total => f.write_str("the total of the steps"),
        }
    }
}

impl Times {
    /// Any effect is one, and equivalence takes every measure.
    pub fn conclusion(&self) -> Conclusion {
        self.gravest(|_| true)
    }

    /// The same by the kernel's own clock alone. What is `rare` is not given up before the last look.
    pub fn by_own_clock(&self, is_rare: bool) -> Conclusion {
        match self.gravest(|other| other.is_own_clock) {
            Conclusion::Equivalent if is_rare => Conclusion::Undecided,
            conclusion => conclusion,
        }
    }

    /// Whether the interval of every measure lies nearer to zero than this.
    pub fn lie_within(&self, limit: f64) -> bool {
        let all = self.others.iter().map(|other| &other.timing);
        let mut ends = all
            .chain([&self.typical])
            .flat_map(|timing| timing.interval);
        ends.all(|end| end.abs() < limit)
    }

    pub fn gravity(conclusion: Conclusion) -> u8 {
        match conclusion {
            Conclusion::Equivalent => 0,
            Conclusion::Undecided => 1,
            Conclusion::Effect => 2,
        }
    }

    fn gravest(&self, counts: impl Fn(&&OtherTiming) -> bool) -> Conclusion {
        let others = self
            .others
            .iter()
            .filter(counts)
            .map(|other| other.timing.conclusion);
        others.fold(self.typical.conclusion, |a, b| {
            std::cmp::max_by_key(a, b, |&conclusion| Times::gravity(conclusion))
        })
    }
}

impl OtherTiming {
    /// How far it could have moved: its margin, or its interval where noise made that wider.
    pub fn bound(&self) -> f64 {
        self.timing
            .interval
            .iter()
            .fold(self.margin, |most, end| most.max(end.abs()))
    }
}

impl TimingTests<'_> {
    /// The tests on a kernel's trial, if it ends at a look.
    pub fn times(&self, trial: &Trial) -> Option<Times> {
        let typical = self.typical(&trial.blocks())?;
        let mut others = Vec::new();
        if self.plan.rules.tests_every_measure() {
            if let Some(elements) = &trial.elements {
                for element in &elements.extremes {
                    others.push(OtherTiming {
                        measure: TimeMeasure::Element {
                            index: element.index,
                        },
                        unit: "cycles".into(),
                        margin: self.margin,
                        timing: self.element(element, elements.distinct)?,
                        is_own_clock: true,
                    });
                }
            }
            others.push(self.whole_kernel(trial)?);
        }
        Some(Times {
            typical,
            margin: self.margin,
            others,
        })
    }

    /// The tests on a program's runs, each with the times of its steps, if they end at a look.
    pub fn steps(&self, blocks: &[Block], unit: &str, margin_percent: f64) -> Option<Times> {
        let (typical, mut others) = (self.typical(blocks)?, Vec::new());
        let mut runs = blocks
            .iter()
            .flat_map(|block| block.original.iter().chain(&block.mutant));
        if self.plan.rules.tests_every_measure() && runs.any(|steps| steps.len() > 1) {
            let sums = |runs: &[Vec<f64>; 2]| runs.each_ref().map(|steps| vec![steps.iter().sum()]);
            let totals = blocks.iter().map(|block| Block {
                original: sums(&block.original),
                mutant: sums(&block.mutant),
            });
            let margin = |original: f64| original * margin_percent / 100.0;
            others.push(self.series(TimeMeasure::Total, unit, &Vec::from_iter(totals), margin)?);
        }
        Some(Times {
            typical,
            margin: self.margin,
            others,
        })
    }

    /// The test on one of so many `distinct` elements.
    pub fn element(&self, element: &ElementShifts, distinct: usize) -> Option<Timing> {
        let shifts = Vec::from_iter(
            element
                .shifts
                .iter()
                .map(|&shift| thousandths(shift.into())),
        );
        decide_series(
            &shifts,
            element.original,
            self.margin,
            self.plan.comparisons,
            distinct,
        )
    }

    /// Whether the verdict will turn on the rest of the evidence. Probes need the padding delivered.
    pub fn may_be_null(&self, trial: &Trial) -> bool {
        let has_no_effect = |times: Times| times.conclusion() != Conclusion::Effect;
        self.may_be_right(trial) && self.times(trial).is_some_and(has_no_effect)
    }

    /// The same, whatever its time.
    pub fn may_be_right(&self, trial: &Trial) -> bool {
        trial.is_clean() && evidence::delivered(&[trial]).holds()
    }

    /// The test on a planted copy, or why it proves nothing.
    pub fn planted(&self, trial: &Trial) -> Result<Timing, String> {
        if self.plan.rules.checks_planted_results() && !trial.differences(Arm::Mutant).is_empty() {
            return Err("it changed the results".into());
        }
        let cause = || trial.stop.as_ref().map(|(_, stop)| stop.cause.clone());
        let timing = self
            .typical(&trial.blocks())
            .filter(|_| trial.stop.is_none());
        timing.ok_or_else(|| cause().unwrap_or_default())
    }

    /// The shift by which a delay of so many cycles shows on the kernel's own clock, if it does. A
    /// delay that only nudges the time, say by moving code, does not show.
    pub fn shows(&self, trial: &Trial, cycles: u64) -> Option<f64> {
        let Times {
            typical, others, ..
        } = self.times(trial).filter(|_| trial.is_clean())?;
        let enough = self.enough(cycles);
        let others = others
            .iter()
            .filter(|other| other.is_own_clock)
            .map(|other| &other.timing);
        let mut all = [&typical].into_iter().chain(others);
        let shifted = all
            .find(|timing| timing.p_shift <= timing.threshold && timing.estimate.abs() >= enough);
        // Launches count as far out only from a margin on.
        let spread =
            typical.conclusion == Conclusion::Effect && typical.p_shift > typical.threshold;
        shifted
            .or(spread.then_some(&typical))
            .map(|timing| timing.estimate)
    }

    /// The least shift by which a delay of so many cycles shows.
    pub fn enough(&self, cycles: u64) -> f64 {
        self.margin
            .min(SHARE_OF_DELAY * cycles as f64 * self.per_cycle())
    }

    pub fn margin_cycles(&self) -> f64 {
        self.margin / self.per_cycle()
    }

    /// A cycle, in the unit of the margin.
    fn per_cycle(&self) -> f64 {
        if self.in_cycles { 1.0 } else { self.cycle_ns() }
    }

    fn cycle_ns(&self) -> f64 {
        1e6 / f64::from(self.clock_khz.max(1))
    }

    fn typical(&self, blocks: &[Block]) -> Option<Timing> {
        let decide = if self.plan.rules.tests_every_measure() {
            decide_typical
        } else {
            decide
        };
        decide(blocks, self.margin, self.plan.comparisons)
    }

    fn whole_kernel(&self, trial: &Trial) -> Option<OtherTiming> {
        let mean = |load: &Sample| match self.in_cycles {
            true => Vec::from_iter(load.whole_ns.map(f64::from)),
            false => vec![load.times.iter().sum::<f64>() / load.times.len() as f64],
        };
        let margin = |original: f64| {
            (self.margin_cycles() * self.cycle_ns()).max(self.whole_kernel_share * original)
        };
        let whole = self.series(
            TimeMeasure::WholeKernel,
            "ns",
            &trial.blocks_of(mean),
            margin,
        )?;
        Some(OtherTiming {
            is_own_clock: !self.in_cycles,
            ..whole
        })
    }

    /// Tests blocks that have one figure for each load. The margin follows from the original's.
    fn series(
        &self,
        measure: TimeMeasure,
        unit: &str,
        blocks: &[Block],
        margin: impl Fn(f64) -> f64,
    ) -> Option<OtherTiming> {
        let originals = blocks.iter().flat_map(|block| block.original.concat());
        let original = median(&Vec::from_iter(originals));
        let shift = |block: &Block| {
            let mut loads = block.original.iter().chain(&block.mutant);
            match loads.all(|load| load.len() == 1 && load[0].is_finite()) {
                true if measure == TimeMeasure::Total => block.difference(),
                true => thousandths(block.difference()),
                false => f64::NAN,
            }
        };
        let (shifts, margin) = (Vec::from_iter(blocks.iter().map(shift)), margin(original));
        let timing = decide_series(&shifts, original, margin, self.plan.comparisons, 1)?;
        Some(OtherTiming {
            measure,
            unit: unit.into(),
            margin,
            timing,
            is_own_clock: true,
        })
    }
}

/// Means of whole numbers are rounded, so that equal times tie.
pub fn thousandths(value: f64) -> f64 {
    (value * 1e3).round() / 1e3 + 0.0
}
