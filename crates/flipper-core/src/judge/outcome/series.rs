//! An image's times, boiled down to what another run's can be held against.

use flipper_stats::{Block, Conclusion, median};

use crate::judge::record::{Sample, Trial};
use crate::judge::times::{TimeMeasure, Times, thousandths};
use crate::plan::Experiment;
use crate::spec::Observe;

/// One way to look at the launches' times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Statistic {
    /// The median launch of a load.
    Typical,
    /// The mean launch of a load, which rare slow launches move.
    Mean,
    /// The mean launch by CUDA events, beside a `cycles` buffer.
    WholeKernel,
    /// The mean of one element of the `cycles` buffer.
    Element(usize),
}

#[derive(Clone, Debug)]
pub struct Series {
    pub figure: Statistic,
    pub unit: &'static str,
    /// The margin that a mutant's was held to.
    pub margin: f64,
    /// An original's figure in each load, or how much larger a mutant's was in each block.
    pub values: Vec<f64>,
    /// Whether the run's own test on this figure showed an effect.
    pub shows_effect: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Timed {
    /// The typical time comes first.
    pub series: Vec<Series>,
    /// What a mutant's timing tests came to, if they were completed.
    pub conclusion: Option<Conclusion>,
    /// Whether a slowdown was planted in the kernel, and went undetected.
    pub missed_plant: bool,
    /// Those of an original's typical times that are its baseline's.
    pub baseline: Vec<f64>,
    /// What CUDA events gave a kernel that does nothing, beside that baseline.
    pub empty_launch_ns: Option<f64>,
}

impl Timed {
    pub fn typical(&self) -> &Series {
        &self.series[0]
    }

    pub(super) fn of_original(experiment: &Experiment) -> Timed {
        let empty = |figure| Series {
            figure,
            unit: experiment.unit(),
            margin: 0.0,
            values: Vec::new(),
            shows_effect: false,
        };
        Timed {
            series: vec![empty(Statistic::Typical), empty(Statistic::Mean)],
            ..Timed::default()
        }
    }

    pub(super) fn add_loads(&mut self, trial: &Trial) {
        for load in trial.loads.iter().filter(|load| !load.times.is_empty()) {
            self.series[0].values.push(median(&load.times));
            self.series[1].values.push(mean(&load.times));
        }
    }

    /// `None` if no block of the trial was timed. `tested` is what the tests made of it.
    pub(in crate::judge) fn of_mutant(
        experiment: &Experiment,
        trial: &Trial,
        margin: f64,
        tested: Option<&Times>,
    ) -> Option<Timed> {
        let typical = tested.map(|times| &times.typical);
        let has_effect = typical.is_some_and(|timing| timing.conclusion == Conclusion::Effect);
        let has_shift = typical.is_some_and(|timing| timing.p_shift <= timing.threshold);
        let series = |figure, values, shows_effect| Series {
            figure,
            unit: experiment.unit(),
            margin,
            values,
            shows_effect,
        };
        let medians = shifts(trial, |load| load.times.clone());
        if medians.is_empty() {
            return None;
        }
        let means = shifts(trial, |load| {
            Vec::from_iter((!load.times.is_empty()).then(|| mean(&load.times)))
        });
        let mut all = vec![
            series(Statistic::Typical, medians, has_effect && has_shift),
            series(Statistic::Mean, means, has_effect && !has_shift),
        ];
        for other in tested.iter().flat_map(|times| &times.others) {
            let shows_effect = other.timing.conclusion == Conclusion::Effect;
            match other.measure {
                TimeMeasure::Element { index } => {
                    let values = element_shifts(trial, index);
                    all.push(series(Statistic::Element(index), values, shows_effect));
                }
                TimeMeasure::WholeKernel if experiment.observes(Observe::Cycles) => {
                    all.push(Series {
                        figure: Statistic::WholeKernel,
                        unit: "ns",
                        margin: other.margin,
                        values: shifts(trial, |load| Vec::from_iter(load.whole_ns.map(f64::from))),
                        shows_effect,
                    })
                }
                // By CUDA events alone, the whole kernel's time is the mean.
                TimeMeasure::WholeKernel => {
                    all[1].margin = other.margin;
                    all[1].shows_effect |= shows_effect;
                }
                TimeMeasure::Total => {}
            }
        }
        Some(Timed {
            series: all,
            conclusion: tested.map(Times::conclusion),
            ..Timed::default()
        })
    }
}

/// How much slower the mutant was, in each block whose loads all have these times.
fn shifts(trial: &Trial, times: impl Fn(&Sample) -> Vec<f64>) -> Vec<f64> {
    let is_whole = |block: &&Block| {
        let mut loads = block.original.iter().chain(&block.mutant);
        loads.all(|times| !times.is_empty())
    };
    let blocks = trial.blocks_of(times);
    let whole = blocks.iter().filter(is_whole);
    whole.map(|block| thousandths(block.difference())).collect()
}

fn element_shifts(trial: &Trial, index: usize) -> Vec<f64> {
    let recorded = trial.elements.iter().flat_map(|all| &all.extremes);
    let own = recorded.filter(|element| element.index == index);
    let shifts = own.flat_map(|element| &element.shifts);
    shifts.map(|&shift| thousandths(shift.into())).collect()
}

fn mean(times: &[f64]) -> f64 {
    times.iter().sum::<f64>() / times.len() as f64
}
