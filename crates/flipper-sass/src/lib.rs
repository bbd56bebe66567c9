//! NVIDIA SASS instruction words, their fields and their control flow.

mod target;
mod word;

pub use target::{Suffix, Target, TargetError};
pub use word::{Bit, Bits, Offset, Word};
