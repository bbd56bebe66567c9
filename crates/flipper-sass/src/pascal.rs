//! Maxwell and Pascal, which reconverge through a stack. Their instructions are counted, not decoded.

use crate::Target;

/// The instructions that work the stack, each with the top 13 bits of its word.
const STACK: [(&str, u64); 4] = [
    ("SSY", 0xe290 >> 3),
    ("SYNC", 0xf0f8 >> 3),
    ("PBK", 0xe2a0 >> 3),
    ("BRK", 0xe340 >> 3),
];

/// Whether `target` has 64-bit words in this format.
pub fn covers(target: Target) -> bool {
    (50..70).contains(&target.sm)
}

/// How many instructions a code section holds.
pub fn count(code: &[u8]) -> usize {
    code.len() / 32 * 3
}

/// The name of each SSY, SYNC, PBK and BRK of a code section.
pub fn stack_instructions(code: &[u8]) -> impl Iterator<Item = &'static str> + '_ {
    let (words, _) = code.as_chunks::<8>();
    // The first of every four words schedules the other three.
    let instructions = words.chunks(4).flat_map(|group| &group[1..]);
    instructions.filter_map(|bytes| {
        let top = u64::from_le_bytes(*bytes) >> 51;
        STACK
            .iter()
            .find(|(_, bits)| *bits == top)
            .map(|(name, _)| *name)
    })
}
