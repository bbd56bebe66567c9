//! Running added code at one place in a kernel.
//!
//! One instruction, the *witness*, moves into the padding after the kernel, where the added code
//! joins it. A jump takes its place, and another leads back. Added code uses new registers, so the
//! kernel computes what it did before.

use std::collections::BTreeMap;
use std::ops::Range;

use flipper_code::clock;
use flipper_core::plan::Subject;
use flipper_sass::{Control, Field, Flow, Offset, Opcode, Operation, Table, Word, emit};

use super::Altered;

/// The hardware keeps a thread's last two registers for itself.
const RESERVED_REGISTERS: u32 = 2;

/// The code of an original or a mutant, to add to.
pub struct Instrumenter<'a> {
    pub subject: &'a Subject,
    /// The mutant's words.
    patch: Vec<(Offset, Word)>,
    words: Vec<Word>,
    pub flow: Flow,
    clock_reads: Vec<Offset>,
    /// The words after the kernel's end, with the branch to itself that compilers put first.
    padding: Range<usize>,
}

impl<'a> Instrumenter<'a> {
    pub fn new(subject: &'a Subject, patch: Vec<(Offset, Word)>) -> Instrumenter<'a> {
        let mut words = Vec::from_iter(Word::all(subject.original()).map(|(_, word)| word));
        for (offset, word) in &patch {
            words[offset.index()] = *word;
        }
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_bytes()).collect();
        let last = words
            .iter()
            .rposition(|word| word.operation() != Operation::NOP)
            .unwrap_or(0);
        let at = Offset::of_index(last);
        let branch = words
            .get(last)
            .and_then(|&word| subject.table.decode(word, at));
        let spins = branch.is_some_and(|branch| {
            branch.is_unconditional() && branch.target() == Some(at.0.into())
        });
        Instrumenter {
            subject,
            flow: Flow::new(&subject.table, &bytes, &subject.indirect_branches),
            clock_reads: clock::reads(&bytes),
            padding: last + usize::from(!spins)..words.len(),
            patch,
            words,
        }
    }

    pub fn table(&self) -> &Table {
        &self.subject.table
    }

    pub fn patch(&self) -> &[(Offset, Word)] {
        &self.patch
    }

    pub fn words(&self) -> &[Word] {
        &self.words
    }

    pub fn word(&self, offset: Offset) -> Word {
        self.words[offset.index()]
    }

    pub fn control(&self, offset: Offset) -> Option<Control> {
        self.flow.control_of(offset)
    }

    /// Whether lanes wait for each other at this instruction.
    pub fn is_join(&self, offset: Offset) -> bool {
        let opcode = self.control(offset).map(|control| control.opcode());
        matches!(opcode, Some(Opcode::Bsync | Opcode::Warpsync))
    }

    pub fn reads_clock(&self, offset: Offset) -> bool {
        self.clock_reads.contains(&offset)
    }

    /// The straight run of instructions around `offset` that the same lanes run within the same
    /// reading of the clock: its basic block, cut after each join and each clock read.
    pub fn stretch(&self, offset: Offset) -> Vec<Offset> {
        let block = self.flow.basic_block(offset);
        let mut stretches = block.split_inclusive(|&at| self.is_join(at) || self.reads_clock(at));
        stretches
            .find(|stretch| stretch.contains(&offset))
            .unwrap_or_default()
            .to_vec()
    }

    /// Whether the instruction can be a witness.
    pub fn is_movable(&self, offset: Offset) -> bool {
        let does_the_same_anywhere = match self.control(offset) {
            Some(control) => !control.is_collective(),
            None => self.word(offset).operation().is_movable(),
        };
        does_the_same_anywhere
            && offset.index() < self.padding.start
            && !self.subject.is_relocated(offset)
            && !self.is_in_collective(offset)
    }

    /// The best witness among these: the first plain instruction, or else any that can move.
    pub fn witness(&self, among: &[Offset]) -> Option<Offset> {
        let movable = among.iter().copied().filter(|&at| self.is_movable(at));
        movable.min_by_key(|&at| !self.word(at).operation().is_plain())
    }

    fn is_in_collective(&self, offset: Offset) -> bool {
        let block = self.flow.basic_block(offset);
        let earlier = block.into_iter().rev().filter(|&at| at < offset);
        let mut open =
            earlier.take_while(|&at| self.word(at).operation() != Operation::ENDCOLLECTIVE);
        open.any(|at| {
            self.control(at)
                .is_some_and(|control| control.is_collective())
        })
    }

    /// The first register that the kernel does not have. It can begin a pair.
    pub fn new_register(&self) -> u32 {
        self.subject.registers.next_multiple_of(2)
    }

    /// The code with the witness moved between `before` and `after`, which use so many new
    /// registers. A branch in `before` is relative, so it may lie anywhere. `None` if the kernel
    /// has too little padding, or no registers to spare.
    pub fn detour(
        &self,
        witness: Offset,
        [before, after]: [&[Word]; 2],
        new_registers: u32,
    ) -> Option<Altered> {
        let registers = self.new_register() + new_registers + RESERVED_REGISTERS;
        let has_padding = before.len() + after.len() + 2 <= self.padding.len();
        // After a USETMAXREG a warp may not own the registers that are added.
        let sets_registers = self
            .words
            .iter()
            .any(|word| word.operation() == Operation::USETMAXREG);
        let has_registers = self.new_register() >= 2
            && self.subject.can_have_registers(registers)
            && !sets_registers;
        if !has_padding || !has_registers {
            return None;
        }
        let place = |index: usize| Offset::of_index(self.padding.start + index);
        // An operand cannot be kept for an instruction that no longer comes next.
        let forgetful = |word: Word| match word.operation().is_plain() {
            true => emit::set(word, &Field::REUSE, 0),
            false => word,
        };
        let mut moved = forgetful(self.word(witness));
        if let Some(control) = self.control(witness) {
            // Lanes that it takes away must not come back to a store that is still reading.
            moved = emit::waiting(moved);
            if let Some(target) = control.target() {
                moved = emit::aimed(self.table(), moved, place(before.len()), target);
            }
        }
        let back = emit::jump(
            self.table(),
            place(before.len() + 1 + after.len()),
            witness.next(),
        );
        let added = [before, &[moved], after, &[emit::waiting(back)]].concat();

        let mut changed = BTreeMap::from_iter(self.patch.iter().copied());
        if let Some(previous) = witness.index().checked_sub(1).map(Offset::of_index)
            && !self.subject.is_relocated(previous)
        {
            changed.insert(previous, forgetful(self.word(previous)));
        }
        changed.insert(witness, emit::jump(self.table(), witness, place(0)));
        changed.extend((0..).map(place).zip(added));
        Some(Altered {
            words: changed.into_iter().collect(),
            registers,
        })
    }
}
