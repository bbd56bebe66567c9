//! Where a kernel reads the time.

use flipper_sass::{Bits, Form, Offset, Word};

/// The instructions that read a clock.
pub fn reads(code: &[u8]) -> Vec<Offset> {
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
