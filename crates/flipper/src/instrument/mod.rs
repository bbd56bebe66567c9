//! The copies of a kernel that flipper makes to check its own evidence.

mod emit;
mod plant;
mod probe;
mod twin;

use flipper_sass::{Bits, Form, Offset, Word};

pub use plant::Plant;
pub use probe::Prober;
pub use twin::Twin;

/// A cubin to launch, with the registers that its added code needs.
pub struct Instrumented {
    pub image: Vec<u8>,
    pub registers: u32,
}

/// The instructions that read a clock.
pub fn clock_reads(code: &[u8]) -> Vec<Offset> {
    /// CS2R, CS2UR, S2R and S2UR.
    const READS: [u64; 4] = [0x805, 0x8cb, 0x919, 0x9c3];
    const SPECIAL_REGISTER: Bits = Bits::new(72, 80);
    /// The two halves of the cycle counter and of the global timer.
    const CLOCKS: std::ops::Range<u64> = 0x50..0x54;
    let reads = Word::all(code).filter(|(_, word)| {
        READS.contains(&word.get(Form::CODE)) && CLOCKS.contains(&word.get(SPECIAL_REGISTER))
    });
    reads.map(|(offset, _)| offset).collect()
}

#[cfg(test)]
mod tests;
