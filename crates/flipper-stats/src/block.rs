//! Four loads, and what the tests take from them.

use serde::{Deserialize, Serialize};

use crate::median;

/// Timed launches for each load, after its warm-up.
pub const LAUNCHES: usize = 15;

/// The launch times of four consecutive loads, two of each arm.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Block {
    /// The times of each load of the original.
    pub original: [Vec<f64>; 2],
    /// The times of each load of the mutant.
    pub mutant: [Vec<f64>; 2],
}

impl Block {
    /// How much slower the mutant was: the mean of its two medians, less the original's.
    pub fn difference(&self) -> f64 {
        typical(&self.mutant) - typical(&self.original)
    }

    /// The mean of the original's two medians.
    pub(crate) fn original_time(&self) -> f64 {
        typical(&self.original)
    }

    /// Each launch's distance from the block's median, for the original and for the mutant.
    pub(crate) fn deviations(&self) -> [Vec<f64>; 2] {
        let times: Vec<f64> = self.loads().flatten().copied().collect();
        let centre = median(&times);
        [&self.original, &self.mutant].map(|loads| {
            let times = loads.iter().flatten();
            times.map(|time| time - centre).collect()
        })
    }

    /// Whether every load has launches, and every launch a time that a clock could give.
    pub(crate) fn is_measured(&self) -> bool {
        let is_time = |time: &f64| time.is_finite() && *time >= 0.0;
        self.loads()
            .all(|load| !load.is_empty() && load.iter().all(is_time))
    }

    fn loads(&self) -> impl Iterator<Item = &Vec<f64>> {
        self.original.iter().chain(&self.mutant)
    }
}

fn typical(loads: &[Vec<f64>; 2]) -> f64 {
    median(&loads[0]).midpoint(median(&loads[1]))
}
