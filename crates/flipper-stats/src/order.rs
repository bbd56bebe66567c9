//! The order of the loads within a block.

use serde::{Deserialize, Serialize};

/// One side of a comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Arm {
    /// The code as it was compiled.
    Original,
    /// The patched code.
    Mutant,
}

/// The order in which one block loads the arms: ABBA or BAAB, by a fair coin.
///
/// Either order cancels linear drift and a bias on alternate loads. The coin turns every other
/// effect of position into symmetric noise, which is what makes the sign tests exact.
///
/// The result depends on the arguments alone, and is the same in every release.
pub fn block_order(seed: u64, comparison: u64, block: usize) -> [Arm; 4] {
    use Arm::{Mutant, Original};
    let coin = mix(mix(mix(seed) ^ comparison) ^ block as u64) >> 63;
    if coin == 0 {
        [Original, Mutant, Mutant, Original]
    } else {
        [Mutant, Original, Original, Mutant]
    }
}

/// One step of SplitMix64, written out so that no dependency can change a recorded order.
fn mix(state: u64) -> u64 {
    let z = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn coins(seed: u64, comparison: u64, blocks: usize) -> String {
        use Arm::{Mutant, Original};
        (0..blocks)
            .map(|block| match block_order(seed, comparison, block) {
                [Original, Mutant, Mutant, Original] => 'A',
                [Mutant, Original, Original, Mutant] => 'B',
                other => panic!("unbalanced order {other:?}"),
            })
            .collect()
    }

    #[test]
    fn orders_never_change() {
        assert_eq!(coins(1, 0, 24), "BAABAABBAAABBBAAABABBBAB");
        assert_eq!(coins(u64::MAX, 7, 24), "ABBAAAABBBBBABBAABABABBA");
    }

    #[test]
    fn coins_are_fair_and_independent() {
        let base = coins(1, 2, 10_000);
        let others = [
            "A".repeat(10_000),
            base[1..].to_owned(),
            coins(2, 2, 10_000),
            coins(1, 3, 10_000),
            coins(2, 1, 10_000),
        ];
        for other in others {
            let pairs = base.chars().zip(other.chars());
            let agreeing = pairs.filter(|(a, b)| a == b).count();
            assert!((4_800..5_200).contains(&agreeing), "{agreeing}");
        }
    }
}
