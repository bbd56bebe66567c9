//! A warp's registers and predicates, and the operands that name them.
//!
//! A uniform register is stored like any other, with the same value in every lane. One
//! implementation of each operation therefore serves both datapaths.

use flipper_sass::op::{self, Predicate, Register};
use flipper_sass::{Offset, Table, Word};

use crate::lanes::{self, EVERY_LANE, Lanes};
use crate::lower;
use crate::proof::Slots;

/// The last registers of a kernel's count are the hardware's own.
const RESERVED: u32 = 2;
/// Every chip has so many uniform registers.
const UNIFORM: u32 = 63;

/// Whether an edit makes an instruction name a register that a kernel with this count may not have.
pub fn lacks_register(table: &Table, count: u32, at: Offset, [before, after]: [Word; 2]) -> bool {
    let named = |word| {
        let instruction = op::decode(table, word, at).ok();
        let lowered = instruction.and_then(|instruction| lower::footprint(&instruction, at));
        lowered.map_or(Slots::default(), |(_, named)| {
            named.reads.with(named.writes)
        })
    };
    let mut beyond = Slots::default();
    for (first, uniform) in [(count.saturating_sub(RESERVED), false), (UNIFORM, true)] {
        let index = u8::try_from(first).ok();
        beyond.add_registers(Register { index, uniform }, 256);
    }
    count > 0 && named(after).without(named(before)).meets(beyond)
}

/// A place in the register file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Row(u16);

impl Row {
    pub const ZERO: Row = Row(0);
    /// Takes what is written to a zero register.
    pub const SINK: Row = Row(1);
}

/// Gives each register of a kernel its row.
pub(crate) struct Allocation {
    registers: u16,
    rows: u16,
}

impl Allocation {
    pub fn new(registers: u32) -> Allocation {
        let registers = match registers {
            1..=254 => registers as u16,
            _ => 255,
        };
        Allocation {
            registers,
            rows: 2 + registers,
        }
    }

    /// The row of the register `word` places after `register`, or `zero` for a zero register.
    pub fn row(&mut self, register: Register, word: u16, zero: Row) -> Option<Row> {
        let Some(index) = register.index.map(|index| u16::from(index) + word) else {
            return Some(zero);
        };
        if !register.uniform {
            return (index < self.registers).then_some(Row(2 + index));
        }
        let row = 2 + self.registers + index;
        self.rows = self.rows.max(row + 1);
        Some(Row(row))
    }

    /// The row of a half of each lane's `Rpc`, which lies past the uniform registers.
    pub fn return_address(&mut self, is_high: bool) -> Row {
        let row = 2 + self.registers + 256 + u16::from(is_high);
        self.rows = self.rows.max(row + 1);
        Row(row)
    }
}

/// Where one word of an operand is.
#[derive(Clone)]
pub(crate) enum Source {
    Row(Row),
    Immediate(Box<Lanes>),
}

impl Source {
    pub fn immediate(value: u32) -> Source {
        match value {
            0 => Source::Row(Row::ZERO),
            _ => Source::Immediate(Box::new([value; 32])),
        }
    }
}

/// An operand of up to 64 bits. Its sign and magnitude act as `bits & keep ^ flip`.
#[derive(Clone)]
pub(crate) struct Input {
    pub low: Source,
    pub high: Source,
    pub keep: u64,
    pub flip: u64,
}

impl Input {
    pub fn constant(value: u64) -> Input {
        Input {
            low: Source::immediate(value as u32),
            high: Source::immediate((value >> 32) as u32),
            keep: u64::MAX,
            flip: 0,
        }
    }
}

/// An [`Input`] that has been looked up.
#[derive(Clone, Copy)]
pub(crate) struct Values<'a> {
    low: &'a Lanes,
    high: &'a Lanes,
    keep: u64,
    flip: u64,
}

impl Values<'_> {
    #[inline]
    pub fn word(&self, lane: usize) -> u32 {
        self.low[lane] & self.keep as u32 ^ self.flip as u32
    }

    #[inline]
    pub fn wide(&self, lane: usize) -> u64 {
        (u64::from(self.high[lane]) << 32 | u64::from(self.low[lane])) & self.keep ^ self.flip
    }

    pub fn words(&self) -> Lanes {
        lanes::compute(|lane| self.word(lane))
    }
}

/// A predicate that is read.
#[derive(Clone, Copy)]
pub(crate) struct Condition {
    slot: u8,
    invert: u32,
}

/// A predicate that is written.
#[derive(Clone, Copy)]
pub(crate) struct Flag(u8);

impl Condition {
    pub const ALWAYS: Condition = Condition { slot: 7, invert: 0 };
    pub const NEVER: Condition = Condition {
        slot: 7,
        invert: EVERY_LANE,
    };

    pub fn new(predicate: Predicate) -> Condition {
        Condition {
            slot: predicate.index | u8::from(predicate.uniform) << 3,
            invert: lanes::all_if(predicate.negated),
        }
    }
}

impl Flag {
    pub const NONE: Flag = Flag(7);

    pub fn new(predicate: Predicate) -> Flag {
        Flag(Condition::new(predicate).slot)
    }

    pub fn is_used(self) -> bool {
        self.0 & 7 != 7
    }
}

#[derive(Clone, PartialEq)]
pub(crate) struct Registers {
    /// The lanes in which each of P0 to PT and UP0 to UPT holds.
    predicates: [u32; 16],
    rows: Vec<Lanes>,
}

impl Registers {
    pub fn new(allocation: &Allocation) -> Registers {
        Registers {
            predicates: std::array::from_fn(|slot| lanes::all_if(slot & 7 == 7)),
            rows: vec![[0; 32]; allocation.rows.into()],
        }
    }

    /// Gives every register but the zero register this value.
    pub fn poison(&mut self, word: u32) {
        self.rows[usize::from(Row::SINK.0)..].fill([word; 32]);
    }

    #[inline]
    pub fn source<'a>(&'a self, source: &'a Source) -> &'a Lanes {
        match source {
            Source::Row(row) => self.row(*row),
            Source::Immediate(lanes) => lanes,
        }
    }

    #[inline]
    pub fn row(&self, row: Row) -> &Lanes {
        &self.rows[usize::from(row.0)]
    }

    /// One lane's words in four rows, the lowest first.
    #[inline]
    pub fn quad(&self, rows: [Row; 4], lane: usize) -> u128 {
        (rows.iter()).rfold(0, |value, &row| {
            value << 32 | u128::from(self.row(row)[lane])
        })
    }

    #[inline]
    pub fn set_quad(&mut self, rows: [Row; 4], lane: usize, value: u128) {
        for (word, row) in rows
            .into_iter()
            .enumerate()
            .filter(|&(_, row)| row != Row::SINK)
        {
            self.rows[usize::from(row.0)][lane] = (value >> (32 * word)) as u32;
        }
    }

    #[inline]
    pub fn read<'a>(&'a self, input: &'a Input) -> Values<'a> {
        Values {
            low: self.source(&input.low),
            high: self.source(&input.high),
            keep: input.keep,
            flip: input.flip,
        }
    }

    #[inline]
    pub fn write(&mut self, row: Row, values: &Lanes, mask: u32) {
        if row != Row::SINK {
            lanes::blend(&mut self.rows[usize::from(row.0)], values, mask);
        }
    }

    /// Writes the same 64 bits for each lane of `mask`.
    pub fn fill(&mut self, rows: [Row; 2], value: u64, mask: u32) {
        self.write(rows[0], &[value as u32; 32], mask);
        self.write(rows[1], &[(value >> 32) as u32; 32], mask);
    }

    /// The lanes in which a condition holds.
    #[inline]
    pub fn test(&self, condition: Condition) -> u32 {
        self.predicates[usize::from(condition.slot & 15)] ^ condition.invert
    }

    #[inline]
    pub fn set(&mut self, flag: Flag, holds: u32, mask: u32) {
        if flag.is_used() {
            let predicate = &mut self.predicates[usize::from(flag.0 & 15)];
            *predicate = *predicate & !mask | holds & mask;
        }
    }
}
