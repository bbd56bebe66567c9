//! The order of the loads in each block.

use flipper_sass::Offset;
use flipper_stats::{Arm, block_order};

/// One comparison of a run. Each has an order of its own, which follows from the seed.
#[derive(Clone, Copy)]
pub enum Order {
    Timing {
        mutant: usize,
    },
    Checks {
        mutant: usize,
    },
    Noise,
    /// The original against itself.
    Original {
        experiment: usize,
    },
    /// Attempt 0 is the sizing of the plant.
    Plant {
        experiment: usize,
        start: u64,
        attempt: u64,
    },
    Delay {
        stretch: Offset,
        attempt: usize,
    },
}

impl Order {
    /// The arms of one block's four loads.
    pub fn of_block(self, seed: u64, block: usize) -> [Arm; 4] {
        block_order(seed, self.stream(), block)
    }

    /// A number that no other comparison has.
    fn stream(self) -> u64 {
        let controls = |experiment: usize| (1 << 32) + 16 * experiment as u64;
        match self {
            Order::Timing { mutant } => mutant as u64,
            Order::Original { experiment } => controls(experiment),
            Order::Plant {
                experiment,
                start,
                attempt,
            } => controls(experiment) + 1 + attempt + (start << 48),
            Order::Noise => 1 << 60,
            Order::Checks { mutant } => 1 << 61 | mutant as u64,
            Order::Delay { stretch, attempt } => {
                1 << 62 | u64::from(stretch.0) << 8 | attempt as u64
            }
        }
    }
}

/// The loads of a block in which several comparisons share the original's: each is a comparison's
/// index, or `None` for the original. Seen alone, each comparison has the order of its own coin.
pub fn shared_block(orders: &[Order], seed: u64, block: usize) -> Vec<Option<usize>> {
    let opens = |index: &usize| orders[*index].of_block(seed, block)[0] == Arm::Mutant;
    let (outer, inner): (Vec<_>, Vec<_>) = (0..orders.len()).partition(opens);
    let half = (outer.into_iter().map(Some).chain([None])).chain(inner.into_iter().map(Some));
    half.clone().chain(half.rev()).collect()
}

#[test]
fn each_comparison_keeps_its_own_order_in_a_shared_block() {
    let orders = [0, 1, 2, 3, 4].map(|mutant| Order::Timing { mutant });
    for block in 0..24 {
        let shared = shared_block(&orders, 7, block);
        assert_eq!(shared.len(), 2 * orders.len() + 2);
        for (index, order) in orders.iter().enumerate() {
            let arms = shared.iter().filter_map(|owner| match owner {
                None => Some(Arm::Original),
                Some(owner) => (*owner == index).then_some(Arm::Mutant),
            });
            assert_eq!(Vec::from_iter(arms), order.of_block(7, block));
        }
    }
}
