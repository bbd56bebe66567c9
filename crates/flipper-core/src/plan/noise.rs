//! Fitting an experiment's margins to the noise of the machine, before any mutant runs.

use serde::{Deserialize, Serialize};

use super::Experiment;
use crate::spec::Margin;

/// CUDA events cannot resolve a few cycles, so the whole kernel's margin is at least this percentage.
const WHOLE_KERNEL_PERCENT: f64 = 1.0;
/// With noise up to this share of a margin, the timing test detects a plant within its looks.
const BEARABLE: f64 = 0.75;
/// A wider margin is so many times the noise, with which most tests end at their first look.
const ROOM: f64 = 4.0;

/// How much the original differed from itself: three blocks in four differed by no more.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Noise {
    /// The original's time, and its noise, in the experiment's unit.
    pub time: f64,
    pub spread: f64,
    /// The noise of the whole kernel's time, as a percentage of that.
    pub whole_kernel_percent: f64,
    /// How long a load took, with its launches.
    pub load_seconds: f64,
}

/// What was measured for an experiment, and what came of it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fit {
    pub noise: Noise,
    /// The experiment's own margin, if the plan's is wider.
    pub widened_from: Option<Margin>,
    /// The whole kernel's margin in percent, if that is wider than usual.
    pub whole_kernel_percent: Option<f64>,
}

impl Noise {
    /// The margin that it calls for, if this one is too narrow.
    fn wider_margin(&self, margin: f64) -> Option<f64> {
        (self.spread > BEARABLE * margin).then_some(ROOM * self.spread)
    }
}

impl Experiment {
    /// Widens the margins that this noise is too much for. None is ever narrowed.
    pub fn fit(&mut self, noise: Noise, clock_khz: u32) {
        let (own, size) = (self.margin, self.margin(noise.time, clock_khz));
        if let Some(wider) = noise.wider_margin(size) {
            self.margin = match own {
                Margin::Cycles(cycles) => Margin::Cycles(rounded_up(cycles * wider / size)),
                Margin::Percent(percent) => Margin::Percent(rounded_up(percent * wider / size)),
            };
        }
        let whole = noise.whole_kernel_percent;
        self.fit = Some(Fit {
            noise,
            widened_from: Some(own).filter(|&own| own != self.margin),
            whole_kernel_percent: (whole > WHOLE_KERNEL_PERCENT).then(|| rounded_up(ROOM * whole)),
        });
    }

    pub fn is_widened(&self) -> bool {
        (self.fit)
            .is_some_and(|fit| fit.widened_from.is_some() || fit.whole_kernel_percent.is_some())
    }

    /// The least margin of the whole kernel's time, as a share of that time.
    pub fn whole_kernel_share(&self) -> f64 {
        let wider = self.fit.and_then(|fit| fit.whole_kernel_percent);
        wider.unwrap_or(WHOLE_KERNEL_PERCENT) / 100.0
    }
}

/// To two significant digits.
fn rounded_up(value: f64) -> f64 {
    let digits = 1 - value.log10().floor() as i32;
    let scale = 10f64.powi(digits.abs());
    // What is round already must not rise by an error in its last bit.
    let up = |scaled: f64| (scaled - 1e-9).ceil();
    match digits >= 0 {
        true => up(value * scale) / scale,
        false => up(value / scale) * scale,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_margin_is_rounded_up_to_two_digits() {
        let values = [0.0123, 1.1, 5.01, 20.0, 99.5, 1234.0];
        let expected = [0.013, 1.1, 5.1, 20.0, 100.0, 1300.0];
        assert_eq!(values.map(super::rounded_up), expected);
    }
}
