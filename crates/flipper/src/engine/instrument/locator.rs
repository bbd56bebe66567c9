//! Finding where the driver puts a kernel's code.
//!
//! A locator is the cubin with a kernel that only stores its own address. Once it is unloaded, the
//! next cubin of the same size lands in the same place. That is observed and not promised, which is
//! why every read-back compares the whole kernel.

use flipper_sass::{Offset, Table, Word};

use super::{Altered, emit};
use crate::plan::Subject;

/// Four registers, and the two above them that the hardware keeps.
const REGISTERS: u32 = 8;
const CODE_ALIGNMENT: u64 = 128;

pub struct Locator {
    pub copy: Altered,
    /// Where it reads the program counter.
    reads_at: Offset,
}

impl Locator {
    /// A locator that stores to `scratch`, if the kernel is long and new enough to hold one.
    pub fn new(subject: &Subject, scratch: u64) -> Option<Locator> {
        Table::for_target(subject.table.target())?;
        let [low, high] = emit::constant(2, scratch);
        let store = emit::store(&subject.table, 2, 0, emit::ALWAYS, 0);
        let mut offsets = Word::all(subject.original()).map(|(offset, _)| offset);
        let mut words = Vec::new();
        for word in [emit::program_counter(0), low, high, store, emit::EXIT] {
            let mut offset = offsets.next()?;
            // The loader writes an address into such a word, which only a NOP can bear.
            while subject.is_relocated(offset) {
                words.push((offset, emit::NOP));
                offset = offsets.next()?;
            }
            words.push((offset, word));
        }
        let (reads_at, _) = *words.iter().find(|(_, word)| !emit::is_nop(*word))?;
        Some(Locator {
            copy: Altered {
                words,
                registers: REGISTERS,
            },
            reads_at,
        })
    }

    /// The address of the kernel's first word, given what the locator stored.
    pub fn address(&self, stored: u64) -> Option<u64> {
        let address = stored.checked_sub(self.reads_at.0.into())?;
        Some(address - address % CODE_ALIGNMENT).filter(|&address| address != 0)
    }
}
