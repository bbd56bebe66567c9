//! The state of the GPU that a launch meets.

use serde::{Deserialize, Serialize};

/// What a kernel finds in memory and registers that it has not written.
///
/// No one value will do, as each is neutral for some reduction: a large one for `min`, and a NaN for
/// a float `max`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Poison {
    /// A NaN in every float type, and nearly the largest signed integer.
    #[default]
    Nan,
    /// The least unsigned integer.
    Zero,
    /// Nearly the least signed integer.
    LeastInteger,
    /// A huge number in every float type.
    HugeFloat,
    /// Its negative.
    HugeNegativeFloat,
    /// Every bit, which is the largest unsigned integer.
    Ones,
}

impl Poison {
    /// All but the default.
    pub const OTHERS: [Poison; 5] = [
        Poison::Zero,
        Poison::LeastInteger,
        Poison::HugeFloat,
        Poison::HugeNegativeFloat,
        Poison::Ones,
    ];

    /// The value of every aligned word.
    pub const fn word(self) -> u32 {
        match self {
            Poison::Nan => 0x7ff5_7ff5,
            Poison::Zero => 0,
            Poison::LeastInteger => 0x8080_8080,
            Poison::HugeFloat => 0x7b7b_7b7b,
            Poison::HugeNegativeFloat => 0xfbfb_fbfb,
            Poison::Ones => u32::MAX,
        }
    }
}

/// What else disturbs a launch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Strain {
    /// It runs alone, with its buffers in the cache.
    #[default]
    None,
    /// The L2 cache holds none of its buffers.
    ColdCache,
    /// Another kernel runs on every multiprocessor, and keeps the memory busy.
    OtherWork,
}

/// What one launch meets. Timed launches have the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conditions {
    /// What it finds where it has not written.
    pub poison: Poison,
    /// What disturbs it.
    pub strain: Strain,
}
