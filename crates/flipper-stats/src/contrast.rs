//! The two-sample test: did a figure move between two runs by more than a tolerance?

use serde::{Deserialize, Serialize};

use crate::rank::{median, sorted};

/// The chance of any false change in a whole comparison of two runs.
const FALSE_CHANGE: f64 = 0.01;
/// The chance of calling one change of the tolerance's size no change.
const FALSE_SAME: f64 = 0.025;

/// What two samples show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Movement {
    /// The figure moved by more than the tolerance.
    Beyond,
    /// It moved by less than the tolerance, if at all.
    Within,
    /// Neither was shown.
    Undecided,
}

/// A [`Movement`] with the figures behind it, in the samples' unit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Contrast {
    /// What the figures show.
    pub movement: Movement,
    /// The median of the earlier sample.
    pub before: f64,
    /// The median of the later sample.
    pub after: f64,
    /// The size of change that matters.
    pub tolerance: f64,
    /// The p-value against "it moved by at most the tolerance".
    pub p_beyond: f64,
    /// The p-value against "it moved by at least the tolerance".
    pub p_within: f64,
    /// The `p_beyond` at or under which it moved.
    pub threshold: f64,
}

/// Holds the shift between two samples against `tolerance`, with Mann-Whitney tests.
///
/// To compare two effects, give each run's [`Block::difference`](crate::Block::difference)s.
/// `comparisons` is the number of figures that are compared between the two runs. A sample that is
/// empty, or holds a value that is not finite, is no evidence either way.
pub fn contrast(before: &[f64], after: &[f64], tolerance: f64, comparisons: usize) -> Contrast {
    let usable = |sample: &[f64]| !sample.is_empty() && sample.iter().all(|v| v.is_finite());
    let threshold = FALSE_CHANGE / comparisons.max(1) as f64;
    let (mut p_beyond, mut p_within) = (1.0, 1.0);
    if usable(before) && usable(after) && tolerance.is_finite() {
        let moved = |by: f64| before.iter().map(|value| value + by).collect::<Vec<_>>();
        let (low, high) = (moved(-tolerance), moved(tolerance));
        p_beyond = (2.0 * exceeds(after, &high).min(exceeds(&low, after))).min(1.0);
        p_within = exceeds(after, &low).max(exceeds(&high, after));
    }
    Contrast {
        movement: match (p_beyond <= threshold, p_within <= FALSE_SAME) {
            (true, _) => Movement::Beyond,
            (false, true) => Movement::Within,
            (false, false) => Movement::Undecided,
        },
        before: median(before),
        after: median(after),
        tolerance,
        p_beyond,
        p_within,
        threshold,
    }
}

/// The one-sided p-value for `larger` tending to exceed `smaller`: the normal approximation to
/// Mann and Whitney's U, corrected for ties and continuity.
fn exceeds(larger: &[f64], smaller: &[f64]) -> f64 {
    let (m, n) = (larger.len() as f64, smaller.len() as f64);
    let (others, all) = (sorted(smaller), sorted(&[larger, smaller].concat()));
    let wins = |value: &f64| {
        let below = others.partition_point(|other| other < value);
        (below + others.partition_point(|other| other <= value)) as f64 / 2.0
    };
    let u: f64 = larger.iter().map(wins).sum();
    let ties = all.chunk_by(|a, b| a == b).map(|run| run.len() as f64);
    let ties: f64 = ties.map(|size| size.powi(3) - size).sum();
    let variance = m * n / 12.0 * (m + n + 1.0 - ties / ((m + n) * (m + n - 1.0)));
    if variance <= 0.0 {
        return 1.0;
    }
    libm::erfc((u - m * n / 2.0 - 0.5) / (2.0 * variance).sqrt()) / 2.0
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The values are `scipy.stats.mannwhitneyu(a, b, alternative="greater", method="asymptotic")`,
    /// from SciPy 1.17.1.
    #[test]
    fn p_values_agree_with_scipy() {
        let sample = |(size, step, modulus, add): (u32, u32, u32, f64)| -> Vec<f64> {
            (0..size)
                .map(|i| f64::from(i * step % modulus) + add)
                .collect()
        };
        for (a, b, expected) in [
            ((24, 7, 31, 0.25), (24, 5, 29, 0.0), 0.3438113896057546),
            ((24, 1, 2, 0.0), (48, 1, 3, 0.0), 0.9931130537284761),
            ((96, 7, 11, 2.0), (24, 3, 7, 0.0), 1.7260789099509156e-07),
            ((24, 1, 1, 1.0), (24, 1, 1, 0.0), 3.8572601237248536e-12),
            ((8, 3, 17, 20.0), (8, 5, 13, 0.0), 0.00046955284955859495),
            ((24, 1, 1, 0.0), (96, 1, 1, 0.0), 1.0),
        ] {
            let p = exceeds(&sample(a), &sample(b));
            assert!((p / expected - 1.0).abs() < 1e-9, "{a:?} {b:?}: {p}");
        }
    }

    #[test]
    fn constant_counts_are_judged_by_size() {
        let movement = |after| contrast(&[0.0; 24], &[after; 24], 5.0, 1000).movement;
        assert_eq!([0.0, 4.5, -4.5].map(movement), [Movement::Within; 3]);
        assert_eq!([5.0, -5.0].map(movement), [Movement::Undecided; 2]);
        assert_eq!([5.5, -5.5].map(movement), [Movement::Beyond; 2]);
    }

    #[test]
    fn too_little_or_broken_data_decides_nothing() {
        for after in [&[][..], &[0.0], &[90.0], &[f64::NAN; 24]] {
            assert_eq!(
                contrast(&[0.0, 1.0], after, 5.0, 1).movement,
                Movement::Undecided
            );
        }
    }
}
