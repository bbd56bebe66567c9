//! The sequential test: effect, equivalent, or go on.

use serde::{Deserialize, Serialize};

use crate::Block;
use crate::rank::{median, sign_test, sorted};

/// The numbers of blocks after which [`decide`] looks at the data.
pub const LOOKS: [usize; 3] = [RULES[0].blocks, RULES[1].blocks, RULES[2].blocks];

/// The chance of any false effect in a whole campaign.
const CAMPAIGN_ERROR: f64 = 0.05;

/// The sign tests of one comparison: shift and tail, at each look.
const TESTS: f64 = 2.0 * LOOKS.len() as f64;

/// What equivalence takes at one look.
struct Rule {
    blocks: usize,
    /// The interval runs from the `rank`-th smallest difference to the `rank`-th largest.
    rank: usize,
    /// A p-value at or under this means that the signs lean one way, which bars equivalence. It is
    /// high at first, so that a real shift smaller than the margin gets the blocks to show itself.
    lean: f64,
}

const RULES: [Rule; 3] = [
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
    let rule = RULES.iter().find(|rule| rule.blocks == blocks.len())?;
    let threshold = CAMPAIGN_ERROR / (TESTS * comparisons.max(1) as f64);
    if !blocks.iter().all(Block::is_measured) {
        return Some(Timing {
            conclusion: Conclusion::Undecided,
            blocks: rule.blocks,
            original: 0.0,
            estimate: 0.0,
            interval: [0.0; 2],
            p_shift: 1.0,
            p_tail: 1.0,
            threshold,
        });
    }

    let each = |figure: &dyn Fn(&Block) -> f64| blocks.iter().map(figure).collect::<Vec<_>>();
    let differences = sorted(&each(&Block::difference));
    let low = differences[rule.rank - 1];
    let high = differences[rule.blocks - rule.rank];
    let p_shift = sign_test(&differences);
    let p_tail = sign_test(&each(&|block| block.tail_difference(margin)));

    let p = p_shift.min(p_tail);
    let conclusion = if p <= threshold {
        Conclusion::Effect
    } else if p > rule.lean && -margin < low && high < margin {
        Conclusion::Equivalent
    } else {
        Conclusion::Undecided
    };
    Some(Timing {
        conclusion,
        blocks: rule.blocks,
        original: median(&each(&Block::original_time)),
        estimate: median(&differences),
        interval: [low, high],
        p_shift,
        p_tail,
        threshold,
    })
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
        ];
        let mut total = 0.0;
        for (rule, expected) in RULES.iter().zip(scipy) {
            let chance = at_most_heads(rule.rank - 1, rule.blocks);
            assert!((chance / expected - 1.0).abs() < 1e-12, "{chance}");
            total += chance;
        }
        assert!(total <= 0.042, "{total}");
    }
}
