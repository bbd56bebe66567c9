//! The sequential test: effect, equivalent, or go on.

use serde::{Deserialize, Serialize};

use crate::Block;
use crate::rank::{median, sign_test, sorted};
use crate::spread;

/// The numbers of blocks after which [`decide`] looks at the data.
pub const LOOKS: [usize; 3] = [RULES[0].blocks, RULES[1].blocks, RULES[2].blocks];

/// The numbers of blocks after which [`decide_typical`] and [`decide_series`] look at the data.
pub const FOUR_LOOKS: [usize; 4] = [LOOKS[0], LOOKS[1], LOOKS[2], RULES[3].blocks];

/// For [`decide`], the chance of any false effect in a campaign, and the sign tests of one
/// comparison: shift and tail, at each look.
const THREE_LOOK_ERROR: (f64, usize) = (0.05, 2 * LOOKS.len());

/// The same for the others, whose tests are shift, spread and two families of series.
const FOUR_LOOK_ERROR: (f64, usize) = (0.01, 4 * FOUR_LOOKS.len());

/// From this look on, a series that does not lean is bounded by its interval, however wide.
const SETTLES_FOR_ITS_INTERVAL: usize = LOOKS[2];

/// What equivalence takes at one look.
struct Rule {
    blocks: usize,
    /// The interval runs from the `rank`-th smallest difference to the `rank`-th largest.
    rank: usize,
    /// A p-value at or under this means that the signs lean one way, which bars equivalence. It is
    /// high at first, so that a real shift smaller than the margin gets the blocks to show itself.
    lean: f64,
}

const RULES: [Rule; 4] = [
    Rule {
        blocks: 24,
        rank: 7,
        lean: 0.2,
    },
    Rule {
        blocks: 48,
        rank: 17,
        lean: 0.05,
    },
    Rule {
        blocks: 96,
        rank: 38,
        lean: 0.005,
    },
    Rule {
        blocks: 192,
        rank: 79,
        lean: 0.0005,
    },
];

/// What the timings show at one look.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Conclusion {
    /// The arms differ, though perhaps by less than the margin.
    Effect,
    /// The typical difference lies strictly inside the margin.
    Equivalent,
    /// Neither was shown. Go on to the next look; after the last, the result is inconclusive.
    Undecided,
}

/// A conclusion with the figures behind it. All are finite; times are in the samples' unit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Timing {
    /// What the figures show.
    pub conclusion: Conclusion,
    /// How many blocks they rest on.
    pub blocks: usize,
    /// The original's median time.
    pub original: f64,
    /// The median of [`Block::difference`]; positive when the mutant is slower.
    pub estimate: f64,
    /// The order statistics of the differences that the equivalence test holds to the margin.
    pub interval: [f64; 2],
    /// The sign test on the differences.
    pub p_shift: f64,
    /// The sign test on launches that lie a margin or more from their block's median.
    pub p_tail: f64,
    /// The p-value at or under which either test shows an effect.
    pub threshold: f64,
}

/// Judges the blocks measured so far, or returns `None` if their number is not in [`LOOKS`].
///
/// `margin` is in the samples' unit, and `comparisons` is the number planned for the whole
/// campaign. Fix both before the first launch, and stop at the first conclusion that is not
/// [`Conclusion::Undecided`]. The chance of any false effect in the campaign is then at most 5%,
/// and that of calling a shift of the margin's size equivalent at most 4.2%.
///
/// A load with no launches, or a time that is negative or not finite, is no evidence either way:
/// the result is undecided, with times of 0 and p-values of 1.
pub fn decide(blocks: &[Block], margin: f64, comparisons: usize) -> Option<Timing> {
    let rule = Rule::at(blocks.len()).filter(|rule| LOOKS.contains(&rule.blocks))?;
    let threshold = threshold(THREE_LOOK_ERROR, comparisons);
    Some(rule.typical(blocks, margin, threshold, spread::by_number))
}

/// As [`decide`], at the looks of [`FOUR_LOOKS`]. Its `p_tail` sees slow launches by their size as
/// well as their number.
///
/// With [`decide_series`] on two families of series for each comparison, the chance of any false
/// effect in the campaign is at most 1%. That of calling a shift of the margin's size equivalent is
/// at most 4.8%.
pub fn decide_typical(blocks: &[Block], margin: f64, comparisons: usize) -> Option<Timing> {
    let threshold = threshold(FOUR_LOOK_ERROR, comparisons);
    let spread = spread::by_number_and_size;
    Some(Rule::at(blocks.len())?.typical(blocks, margin, threshold, spread))
}

/// Judges a further measure of time, from how much slower the mutant was in each block. It is one
/// of a `family` of so many series, such as the elements of a buffer, whose typical value in the
/// original was `original`.
///
/// A series can be too noisy for the margin. From 96 blocks on, one whose signs do not lean is
/// equivalent all the same, and its `interval` says how far it could have moved.
pub fn decide_series(
    differences: &[f64],
    original: f64,
    margin: f64,
    comparisons: usize,
    family: usize,
) -> Option<Timing> {
    let (rule, family) = (Rule::at(differences.len())?, family.max(1));
    let threshold = threshold(FOUR_LOOK_ERROR, comparisons) / family as f64;
    if !differences
        .iter()
        .chain([&original])
        .all(|value| value.is_finite())
    {
        return Some(rule.unmeasured(threshold));
    }
    let mut timing = rule.figures(differences, original, threshold);
    let is_level = timing.p_shift > rule.lean / family as f64;
    if timing.p_shift <= threshold {
        timing.conclusion = Conclusion::Effect;
    } else if timing.lies_within(margin) || (is_level && rule.blocks >= SETTLES_FOR_ITS_INTERVAL) {
        timing.conclusion = Conclusion::Equivalent;
    }
    Some(timing)
}

fn threshold((error, tests): (f64, usize), comparisons: usize) -> f64 {
    error / (tests as f64 * comparisons.max(1) as f64)
}

impl Timing {
    fn lies_within(&self, margin: f64) -> bool {
        -margin < self.interval[0] && self.interval[1] < margin
    }
}

impl Rule {
    fn at(blocks: usize) -> Option<&'static Rule> {
        RULES.iter().find(|rule| rule.blocks == blocks)
    }

    fn typical(
        &self,
        blocks: &[Block],
        margin: f64,
        threshold: f64,
        spread: fn(&[Block], f64) -> f64,
    ) -> Timing {
        if !blocks.iter().all(Block::is_measured) {
            return self.unmeasured(threshold);
        }
        let each = |figure: fn(&Block) -> f64| blocks.iter().map(figure).collect::<Vec<_>>();
        let original = median(&each(Block::original_time));
        let mut timing = self.figures(&each(Block::difference), original, threshold);
        timing.p_tail = spread(blocks, margin);
        let p = timing.p_shift.min(timing.p_tail);
        if p <= threshold {
            timing.conclusion = Conclusion::Effect;
        } else if p > self.lean && timing.lies_within(margin) {
            timing.conclusion = Conclusion::Equivalent;
        }
        timing
    }

    /// An undecided result, from a finite difference for each block.
    fn figures(&self, differences: &[f64], original: f64, threshold: f64) -> Timing {
        let differences = sorted(differences);
        Timing {
            original,
            estimate: median(&differences),
            interval: [self.rank - 1, self.blocks - self.rank].map(|at| differences[at]),
            p_shift: sign_test(&differences),
            ..self.unmeasured(threshold)
        }
    }

    fn unmeasured(&self, threshold: f64) -> Timing {
        Timing {
            conclusion: Conclusion::Undecided,
            blocks: self.blocks,
            original: 0.0,
            estimate: 0.0,
            interval: [0.0; 2],
            p_shift: 1.0,
            p_tail: 1.0,
            threshold,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rank::at_most_heads;

    /// With the true median on the margin, a look errs only if fewer than `rank` differences lie
    /// beyond it. The values are `scipy.stats.binom.cdf(rank - 1, blocks, 0.5)`, from SciPy 1.17.1.
    #[test]
    fn ranks_bound_false_nulls() {
        let scipy = [
            0.011327922344207764,
            0.014652473360264654,
            0.015774060126866756,
            0.00567274565146185,
        ];
        let mut total = 0.0;
        for (rule, expected) in RULES.iter().zip(scipy) {
            let chance = at_most_heads(rule.rank - 1, rule.blocks);
            assert!((chance / expected - 1.0).abs() < 1e-12, "{chance}");
            total += chance;
        }
        assert!(total - scipy[3] <= 0.042 && total <= 0.048, "{total}");
    }
}
