//! Finding where the driver puts a kernel's code.
//!
//! A locator is the cubin with a kernel that only stores its own address. Once it is unloaded, the
//! next cubin of the same size lands in the same place. That is observed and not promised, which is
//! why every read-back compares the whole kernel.
//!
//! A *reporter* needs no such luck. It is the whole kernel with a detour at its start that stores
//! the address, so it can be read while it is still loaded.

use flipper_core::plan::Subject;
use flipper_sass::{Offset, Operation, Table, Word, emit};

use super::{Altered, Instrumenter};

/// Four registers, and the two above them that the hardware keeps.
const REGISTERS: u32 = 8;
/// The program counter, and the address that it is stored to.
const NEW_REGISTERS: u32 = 4;

pub struct Locator {
    pub copy: Altered,
    /// Where it reads the program counter.
    pub reads_at: Offset,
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
        let (reads_at, _) = *words
            .iter()
            .find(|(_, word)| word.operation() != Operation::NOP)?;
        Some(Locator {
            copy: Altered {
                words,
                registers: REGISTERS,
            },
            reads_at,
        })
    }

    /// A reporter for this code, if it has room for one that leaves every patched word in its place.
    pub fn within(code: &Instrumenter<'_>, scratch: u64) -> Option<Locator> {
        Table::for_target(code.table().target())?;
        let (counter, address) = (code.new_register(), code.new_register() + 2);
        let [low, high] = emit::constant(address, scratch);
        let read = emit::program_counter(counter);
        let store = emit::store(code.table(), address, counter, emit::ALWAYS, 0);
        // A detour also touches the word before its witness.
        let is_clear = |&at: &Offset| {
            let mut patched = code.patch().iter();
            patched.all(|&(site, _)| site != at && site.next() != at)
        };
        let start = code.flow.basic_block(Offset(0)).into_iter();
        let witness = code.witness(&Vec::from_iter(start.filter(is_clear)))?;
        let copy = code.detour(witness, [&[read, low, high, store], &[]], NEW_REGISTERS)?;
        let &(reads_at, _) = copy.words.iter().find(|&&(_, word)| word == read)?;
        let keeps_patch = code
            .patch()
            .iter()
            .all(|patched| copy.words.contains(patched));
        keeps_patch.then_some(Locator { copy, reads_at })
    }

    /// The address of the kernel's first word, given what the locator stored.
    pub fn address(&self, stored: u64) -> Option<u64> {
        flipper_gpu::kernel_address(stored, self.reads_at.0)
    }
}
