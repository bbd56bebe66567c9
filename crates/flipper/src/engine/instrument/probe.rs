//! Showing on the GPU that an instruction ran.
//!
//! A probe is the mutant with one ordinary instruction, the *witness*, moved into the padding
//! after the kernel, where a store to the scratch word joins it. The witness lies in the site's
//! basic block, so lanes run both or neither. No branch or barrier is moved or changed, and the
//! store uses new registers, so the kernel computes what it did before.

use flipper_sass::{Bits, Field, Flow, Form, Offset, Word};

use super::{Instrumented, emit};
use crate::code::listing;
use crate::plan::{Site, Subject};

/// The bits that name an instruction whatever the shape of its operands.
const OPERATION: Bits = Bits::new(0, 9);
/// USETMAXREG, after which a warp may not own the registers that the probe adds.
const SET_REGISTERS: u64 = 0x9c8;
const MAX_REGISTERS: u32 = 255;

pub struct Prober<'a> {
    subject: &'a Subject,
    mutant: &'a [u8],
    flow: Flow,
    /// The first word of the padding.
    padding: Offset,
    /// The first of the two new registers.
    pair: u32,
}

/// How to watch one site. Sites with the same witness can share a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Witness {
    offset: Offset,
    /// The store's guard and scoreboard waits.
    guard: u64,
    wait: u64,
    /// Whether the store follows the witness, to see predicates as the site will.
    store_last: bool,
}

impl<'a> Prober<'a> {
    /// `None` if the kernel has no padding or no registers to spare.
    pub fn new(subject: &'a Subject, mutant: &'a [u8]) -> Option<Prober<'a>> {
        let code = subject.code(mutant);
        let (last, _) = Word::all(code)
            .filter(|&(_, word)| !emit::is_nop(word))
            .last()?;
        let padding = last.next();
        let pair = subject.registers.next_multiple_of(2);
        let fits = padding.index() + 5 <= code.len() / Word::BYTES
            && (2..=MAX_REGISTERS - 4).contains(&pair)
            && Word::all(code).all(|(_, word)| word.get(Form::CODE) != SET_REGISTERS);
        let flow = Flow::new(&subject.table, code, &subject.indirect_branches);
        fits.then_some(Prober {
            subject,
            mutant,
            flow,
            padding,
            pair,
        })
    }

    /// `None` if the site's basic block has no instruction that can be moved.
    pub fn witness(&self, site: &Site) -> Option<Witness> {
        let (table, at) = (&self.subject.table, Offset(site.offset));
        let word = |offset| Word::at(self.subject.code(self.mutant), offset);
        let control = table.decode(site.after, at);
        let second = control.and_then(|control| control.value("predicate"));
        let guard = match (Field::GUARD.get(site.after), second.unwrap_or(emit::ALWAYS)) {
            _ if !site.gated => emit::ALWAYS,
            (emit::ALWAYS, only) => only,
            // A uniform instruction's guard names a predicate that a store cannot have.
            (only, emit::ALWAYS) if !listing::decoded(table, site.after, at)?.contains("UP") => {
                only
            }
            _ => return None,
        };
        let mut block = self.flow.basic_block(at);
        let is_collective = |&offset: &Offset| {
            table
                .decode(word(offset)?, offset)
                .filter(|c| c.is_collective())
        };
        if at >= self.padding || block.iter().any(|offset| is_collective(offset).is_some()) {
            return None;
        }
        if guard != emit::ALWAYS {
            // Any further away, or after an instruction that can write it, the predicate may differ.
            let reach = if control.is_some() {
                at.index() + 1
            } else {
                at.index()
            };
            block.retain(|offset| offset.index() + 1 >= at.index() && offset.index() <= reach);
        }
        block.retain(|&offset| {
            word(offset).is_some_and(is_movable) && !self.subject.is_relocated(offset)
        });
        let offset = block
            .into_iter()
            .min_by_key(|offset| (*offset > at, offset.0.abs_diff(at.0)))?;
        let wait = if guard == emit::ALWAYS {
            0
        } else {
            Field::WAIT.get(site.after)
        };
        Some(Witness {
            offset,
            guard,
            wait,
            store_last: offset < at,
        })
    }

    /// The mutant, made to write the scratch word when the witness runs.
    pub fn probe(&self, witness: Witness, scratch: u64) -> Instrumented {
        let table = &self.subject.table;
        let mut words: Vec<Word> = Word::all(self.subject.code(self.mutant))
            .map(|(_, word)| word)
            .collect();
        let index = witness.offset.index();
        // An operand cannot be kept for an instruction that no longer comes next.
        for word in &mut words[index.saturating_sub(1)..=index] {
            if is_movable(*word) {
                *word = emit::set(*word, &Field::REUSE, 0);
            }
        }
        let [low, high] = emit::constant(self.pair, scratch);
        let store = emit::store(table, self.pair, self.pair, witness.guard, witness.wait);
        let back = emit::jump(
            table,
            Offset::of_index(self.padding.index() + 4),
            witness.offset.next(),
        );
        let detour = match witness.store_last {
            true => [words[index], low, high, store, back],
            false => [low, high, store, words[index], back],
        };
        words[self.padding.index()..][..detour.len()].copy_from_slice(&detour);
        words[index] = emit::jump(table, witness.offset, self.padding);

        let mut image = self
            .subject
            .with_words((0..).map(Offset::of_index).zip(words));
        // The hardware keeps a thread's last two registers for itself.
        let registers = self.pair + 4;
        self.subject.set_registers(&mut image, registers);
        Instrumented { image, registers }
    }
}

/// Whether the instruction does the same at any address: arithmetic, S2R, and plain loads and stores.
fn is_movable(word: Word) -> bool {
    matches!(word.get(OPERATION), 0..0xc0 | 0x119 | 0x180..=0x188 | 0x1ac)
}
