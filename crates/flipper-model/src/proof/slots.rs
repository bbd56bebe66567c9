//! Sets of registers and predicates.

use flipper_sass::op::{Predicate, Register};

/// A word of bits for each 64 registers, then for the uniform ones, then the two predicate files.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Slots([u64; 10]);

const PREDICATES: usize = 8;

/// What an instruction names.
#[derive(Clone, Copy, Default)]
pub(crate) struct Footprint {
    pub reads: Slots,
    pub writes: Slots,
}

impl Slots {
    /// Those of which a warp has one copy.
    pub const UNIFORM: Slots = Slots([0, 0, 0, 0, !0, !0, !0, !0, 0, !0]);
    pub const REGISTERS: Slots = Slots([!0, !0, !0, !0, 0, 0, 0, 0, 0, 0]);
    pub const ALL: Slots = Slots([!0; 10]);

    pub fn add_registers(&mut self, first: Register, words: u16) {
        let Some(index) = first.index.map(usize::from) else {
            return;
        };
        for index in index..(index + usize::from(words)).min(256) {
            self.0[4 * usize::from(first.uniform) + index / 64] |= 1 << (index % 64);
        }
    }

    pub fn add_predicate(&mut self, predicate: Predicate) {
        self.0[PREDICATES + usize::from(predicate.uniform)] |= 1 << predicate.index & 0x7f;
    }

    pub fn add_predicate_file(&mut self, uniform: bool) {
        self.0[PREDICATES + usize::from(uniform)] |= 0x7f;
    }

    pub fn with(self, other: Slots) -> Slots {
        Slots(std::array::from_fn(|at| self.0[at] | other.0[at]))
    }

    pub fn without(self, other: Slots) -> Slots {
        Slots(std::array::from_fn(|at| self.0[at] & !other.0[at]))
    }

    pub fn among(self, other: Slots) -> Slots {
        self.without(self.without(other))
    }

    /// Each one alone.
    pub fn each(self) -> impl Iterator<Item = Slots> {
        let bits =
            (0..64 * self.0.len()).filter(move |bit| self.0[bit / 64] >> (bit % 64) & 1 != 0);
        bits.map(|bit| {
            Slots(std::array::from_fn(|at| {
                u64::from(at == bit / 64) << (bit % 64)
            }))
        })
    }

    pub fn meets(self, other: Slots) -> bool {
        self.among(other) != Slots::default()
    }
}
