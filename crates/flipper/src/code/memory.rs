//! Which memory a kernel reads.

use flipper_sass::{Bits, Word};

/// Whether it may read local memory: with LDL, through a generic address with LD, or in a function
/// that lies elsewhere.
pub fn reads_local(code: &[u8]) -> bool {
    const OPERATION: Bits = Bits::new(0, 9);
    const LD: u64 = 0x180;
    const LDL: u64 = 0x183;
    const CALL_ABSOLUTE: u64 = 0x143;
    Word::all(code).any(|(_, word)| [LD, LDL, CALL_ABSOLUTE].contains(&word.get(OPERATION)))
}
