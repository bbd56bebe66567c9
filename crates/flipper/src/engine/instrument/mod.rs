//! The copies of a kernel that flipper makes to check its own evidence.

mod emit;
mod locator;
mod plant;
mod probe;

pub use locator::Locator;
pub use plant::Plant;
pub use probe::Prober;

/// A cubin to launch, with the registers that its added code needs.
pub struct Instrumented {
    pub image: Vec<u8>,
    pub registers: u32,
}

#[cfg(test)]
mod tests;
