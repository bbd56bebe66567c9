//! Which memory a kernel reads.

use flipper_sass::{Bits, Flow, Word};

/// Whether it may read local memory: with LDL, through a generic address with LD, or in a function
/// that lies elsewhere.
pub fn reads_local(code: &[u8]) -> bool {
    const OPERATION: Bits = Bits::new(0, 9);
    const LD: u64 = 0x180;
    const LDL: u64 = 0x183;
    const CALL_ABSOLUTE: u64 = 0x143;
    Word::all(code).any(|(_, word)| [LD, LDL, CALL_ABSOLUTE].contains(&word.get(OPERATION)))
}

/// Whether it could wait for a write from elsewhere: a loop has a load that sees such writes, or an
/// atomic that gives its result back. Code that it calls elsewhere does not count.
pub fn may_poll(code: &[u8], flow: &Flow) -> bool {
    const OPERATION: Bits = Bits::new(0, 9);
    const LOADS: [u64; 2] = [0x180, 0x181];
    /// ATOM and ATOMG, with their forms for floats and for swapping.
    const ATOMICS: [u64; 6] = [0x18a, 0x18b, 0x1a2, 0x1a3, 0x1a8, 0x1a9];
    /// From sm_80 on, a load's order, with the values of a plain load and of one of constant data.
    const ORDER: Bits = Bits::new(77, 81);
    const WEAK: [u64; 2] = [0, 4];
    let in_loop = flow.in_loop();
    Word::all(code).any(|(at, word)| {
        let operation = word.get(OPERATION);
        let is_strong = LOADS.contains(&operation) && !WEAK.contains(&word.get(ORDER));
        in_loop[at.index()] && (is_strong || ATOMICS.contains(&operation))
    })
}
