//! Tests on the launches that lie far from their block's median, which the medians hide.

use crate::Block;
use crate::rank::{sign_test, sorted};

/// The farthest half of all launches is tried as "far", then the farthest quarter, and so on.
const HALVINGS: u32 = 9;
/// The normal quantile of a two-sided 95% interval.
const Z: f64 = 1.959_963_984_540_054;

/// For each block and arm, each launch's distance from the block's median.
type Deviations = Vec<[Vec<f64>; 2]>;

/// The p-value against both arms having as many launches a margin or more from the median.
pub(crate) fn by_number(blocks: &[Block], margin: f64) -> f64 {
    test(&deviations(blocks), |distance| distance.abs() >= margin)
}

/// As [`by_number`], and also against their lying equally far out. The distances that are tried
/// come from both arms together, so they favour neither. Bonferroni's correction gives half of the
/// level to the number, and shares the rest among the distances.
pub(crate) fn by_number_and_size(blocks: &[Block], margin: f64) -> f64 {
    let deviations = deviations(blocks);
    let all = sorted(&deviations.concat().concat());
    let mut by_size = Vec::new();
    for side in [1.0, -1.0] {
        let farthest = |halvings: u32| match (all.len() - 1) >> halvings {
            place if side < 0.0 => -all[place],
            place => all[all.len() - 1 - place],
        };
        let mut distances: Vec<f64> = (1..=HALVINGS).map(farthest).collect();
        distances.retain(|&distance| distance >= margin);
        distances.dedup();
        let beyond = |far: f64| test(&deviations, |distance| side * distance >= far);
        by_size.extend(distances.into_iter().map(beyond));
    }
    let number = test(&deviations, |distance| distance.abs() >= margin);
    let size = by_size.iter().map(|p| p * by_size.len() as f64);
    (2.0 * size.fold(number, f64::min)).min(1.0)
}

/// The largest share of launches that could be slow in the mutant and not in the original. Slow is
/// a margin or more over the block's median. It is the mutant's upper Wilson bound less the
/// original's lower one, each at 97.5%, and takes the launches to be independent.
pub fn hidden_slow_share(blocks: &[Block], margin: f64) -> f64 {
    let deviations = deviations(blocks);
    let bound = |arm: usize, side: f64| {
        let launches = || deviations.iter().flat_map(|block| &block[arm]);
        let slow = launches().filter(|&&distance| distance >= margin);
        wilson(slow.count(), launches().count(), side)
    };
    let least = wilson(0, deviations.iter().map(|block| block[1].len()).sum(), 1.0);
    (bound(1, 1.0) - bound(0, -1.0)).max(least)
}

/// The upper (`side` 1) or lower (-1) end of Wilson's interval for a share.
fn wilson(hits: usize, trials: usize, side: f64) -> f64 {
    let (hits, trials) = (hits as f64, trials as f64);
    let half_width = Z * (hits * (trials - hits) / trials.max(1.0) + Z * Z / 4.0).sqrt();
    (hits + Z * Z / 2.0 + side * half_width) / (trials + Z * Z)
}

fn deviations(blocks: &[Block]) -> Deviations {
    blocks.iter().map(Block::deviations).collect()
}

/// The sign test on each block's share of far launches in the mutant, less that in the original.
fn test(deviations: &Deviations, is_far: impl Fn(f64) -> bool) -> f64 {
    let share = |arm: &[f64]| {
        arm.iter().filter(|&&distance| is_far(distance)).count() as f64 / arm.len() as f64
    };
    let excess = |[original, mutant]: &[Vec<f64>; 2]| share(mutant) - share(original);
    sign_test(&deviations.iter().map(excess).collect::<Vec<_>>())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The values are `scipy.stats.binomtest(hits, trials).proportion_ci(method="wilson")`, from
    /// SciPy 1.17.1.
    #[test]
    fn wilson_bounds_agree_with_scipy() {
        let cases: [(usize, usize, [f64; 2]); 4] = [
            (0, 720, [0.0, 0.0053070444831286034]),
            (3, 720, [0.0014180329693427628, 0.012178119476426438]),
            (240, 720, [0.29986488495240693, 0.3685707965419692]),
            (96, 96, [0.9615244121423243, 1.0]),
        ];
        for (hits, trials, expected) in cases {
            let found = [-1.0, 1.0].map(|side| wilson(hits, trials, side));
            let close = |at: usize| (found[at] - expected[at]).abs() < 1e-12;
            assert!(close(0) && close(1), "{hits} of {trials}: {found:?}");
        }
    }

    #[test]
    fn slow_launches_that_grow_show_though_their_number_stays() {
        let load =
            |slow: f64| Vec::from_iter((0..15).map(|launch| [slow, 1000.0, 1000.0][launch % 3]));
        let block = Block {
            original: [load(5000.0), load(5000.0)],
            mutant: [load(9000.0), load(9000.0)],
        };
        let blocks = vec![block; 24];
        assert_eq!(by_number(&blocks, 5.0), 1.0);
        assert!(by_number_and_size(&blocks, 5.0) < 1e-6);
    }
}
