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
