//! The copies of a kernel that flipper makes to check its own evidence.

mod detour;
mod locator;
mod plant;
mod probe;

use flipper_sass::{Offset, Word};

pub use detour::Instrumenter;
pub use locator::Locator;
pub use plant::Plant;
pub use probe::Probe;

/// A copy of the kernel, by how it differs from the original.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Altered {
    pub words: Vec<(Offset, Word)>,
    /// How many registers added code needs each thread to have, or 0.
    pub registers: u32,
}

impl From<Vec<(Offset, Word)>> for Altered {
    fn from(words: Vec<(Offset, Word)>) -> Altered {
        Altered {
            words,
            registers: 0,
        }
    }
}

#[cfg(test)]
mod tests;
#[cfg(test)]
mod unmodelled_tests;
