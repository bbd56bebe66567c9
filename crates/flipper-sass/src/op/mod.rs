//! Whole instructions of sm_90 and later, as far as the warp model can execute them.
//!
//! A word decodes only if a row of the tables accounts for every bit below the scheduling bits.

mod arithmetic;
mod asynchronous;
mod formats;
mod instruction;
mod matrix;
mod memory;
mod mnemonic;
mod reader;
mod row;
mod site;
mod system;
mod text;

pub use instruction::{Instruction, Notation, Operand, Predicate, Register, Sign, Value};
pub use mnemonic::{mnemonic, opcodes_named};

use crate::{Form, Offset, Table, Word, illegal_stall};
use row::Row;
pub(crate) use row::{Chips as Dialect, SM12X, SM90, SM100, SM103, SM110};

const TABLES: [&[Row]; 6] = [
    arithmetic::ROWS,
    memory::ROWS,
    system::ROWS,
    formats::ROWS,
    matrix::ROWS,
    asynchronous::ROWS,
];

/// Why a word was not decoded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unknown {
    /// There are no tables for the architecture.
    #[error("only code for sm_90, sm_100, sm_103, sm_110, sm_120 and sm_121 is decoded")]
    Target,
    /// No row has these bits 0..12.
    #[error("an instruction with the unknown opcode {0:#05x}")]
    Opcode(u16),
    /// The opcode is known, but a modifier or operand is not.
    #[error("an unknown form of {0}")]
    Form(&'static str),
    /// The encoding is known to be illegal.
    #[error("an illegal encoding: {0}")]
    Illegal(String),
}

/// Whether the tables cover this architecture.
pub fn knows(target: crate::Target) -> bool {
    Table::for_target(target).is_some_and(|table| table.dialect().is_some())
}

/// Decodes the word at `offset`.
pub fn decode(table: &Table, word: Word, offset: Offset) -> Result<Instruction, Unknown> {
    let chip = table.dialect().ok_or(Unknown::Target)?;
    if let Some(control) = table.decode(word, offset) {
        return site::instruction(&control);
    }
    if let Some(reason) = illegal_stall(word) {
        return Err(Unknown::Illegal(reason));
    }
    let code = word.get(Form::CODE) as u16;
    let shape = shape(word);
    let mut failure = Unknown::Opcode(code);
    for row in TABLES.into_iter().flatten() {
        let Some(uniform) = row.datapath(word.operation().number(), shape, chip) else {
            continue;
        };
        match reader::read(row, word, offset, chip, uniform) {
            Some(read) if read.unread == 0 => return Ok(read.instruction),
            _ => failure = Unknown::Form(row.name),
        }
    }
    Err(failure)
}

/// The word less the set bits that its row does not account for. That is how it runs on a GPU that
/// ignores those bits.
pub fn without_unread_bits(table: &Table, word: Word) -> Word {
    let unread_by = |row: &Row| {
        let chip = table.dialect()?;
        let uniform = row.datapath(word.operation().number(), shape(word), chip)?;
        Some(reader::read(row, word, Offset(0), chip, uniform)?.unread)
    };
    let each = TABLES.into_iter().flatten().filter_map(unread_by);
    Word(word.0 & !each.min_by_key(|unread| unread.count_ones()).unwrap_or(0))
}

/// Which operands are immediates or uniform: bits 9..12, plus 8 for bit 91.
fn shape(word: Word) -> u8 {
    (word.get(Form::CODE) >> 9 | word.get(Form::UNIFORM) << 3) as u8
}
