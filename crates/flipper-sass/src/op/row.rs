//! The language that the tables are written in.

use super::Notation;

/// A set of architectures that share encodings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Chips(u8);

pub(crate) const SM90: Chips = Chips(1);
pub(crate) const SM100: Chips = Chips(2);
pub(crate) const SM103: Chips = Chips(16);
pub(super) const SM10X: Chips = SM100.and(SM103);
pub(crate) const SM110: Chips = Chips(4);
pub(crate) const SM12X: Chips = Chips(8);
pub(super) const BLACKWELL: Chips = SM10X.and(SM110).and(SM12X);
pub(super) const BEFORE_SM110: Chips = SM90.and(SM10X);
pub(super) const BEFORE_SM12X: Chips = BEFORE_SM110.and(SM110);
pub(super) const ALL: Chips = SM90.and(BLACKWELL);

impl Chips {
    pub(super) const fn and(self, other: Chips) -> Chips {
        Chips(self.0 | other.0)
    }

    pub(super) fn include(self, chip: Chips) -> bool {
        self.0 & chip.0 != 0
    }

    /// How many bits name a uniform register.
    pub(super) fn uniform_width(self) -> u8 {
        if self == SM90 { 6 } else { 8 }
    }
}

/// Which source of an arithmetic instruction is meant.
///
/// A word has room for one immediate or uniform source, in bits 32..64. Bits 9..12 say whether
/// that is the second source or the third; the other one is then a register in bits 64..72.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Slot {
    A,
    B,
    C,
    /// Whichever source is in bits 32..64.
    Middle,
}

/// Which bits modify a source.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Signs {
    None,
    Minus,
    Not,
    /// `Not` if bit 74 asks for a carry, and otherwise `Minus`.
    Carry,
    /// Negation and magnitude.
    Float,
    /// As `Float`, for a pair of halves.
    Pair,
    /// As `Pair`, with a choice of halves.
    Swizzle,
}

/// One step in reading a word. Numbers are bit positions, and ranges are half-open.
#[derive(Clone, Copy)]
pub(super) enum Part {
    /// A modifier that is always there.
    Always(&'static str),
    /// A modifier that one bit adds.
    Flag(u8, &'static str),
    /// A modifier for each value of a range, between commas. `#` and missing values are unknown.
    Choice(u8, u8, &'static str),
    /// As `Choice`, for bits that lie apart. The first is the lowest.
    Scattered(&'static [u8], &'static str),
    /// As `Choice`, for an operand that is a name.
    Name(u8, u8, &'static str),
    /// As `Choice`, naming a part of the last operand. It does not apply to an immediate.
    Select(u8, u8, &'static str),
    /// Names a part of the last operand, whatever that is.
    Label(&'static str),
    /// A range that must hold this value.
    Fixed(u8, u8, u64),
    /// A range that changes nothing that a program can see.
    Ignored(u8, u8),
    /// A register of the instruction's datapath.
    Reg(u8),
    /// A uniform register.
    UniformReg(u8),
    Source(Slot, Notation, Signs),
    Immediate(u8, u8, Notation),
    /// A predicate that is written.
    Out(u8),
    /// A uniform predicate that is written.
    UniformOut(u8),
    /// A predicate that is read, with its negation.
    In(u8),
    /// A predicate that is read, with a bit that makes it uniform.
    EitherIn(u8, u8),
    /// An operand that the text leaves out if it is PT, RZ or 0.
    Optional(&'static Part),
    /// The lookup table of PLOP3, in two pieces.
    SplitTable,
    PredicateFile,
    Special,
    Barrier(u8),
    /// A register and an offset that lies in this range.
    Address(u8, u8),
    /// As `Address`, with the register's position first, and last the bytes in a unit of the offset.
    ScaledAddress(u8, u8, u8, i64),
    /// An address that is a register alone.
    Pointer(u8),
    /// Adds the uniform register at this position to the address, if bit 91 is set.
    Plus(u8),
    /// Gives the address the descriptor at this position.
    Descriptor(u8),
    /// A bank, an offset that starts at this bit, and whether a register is added.
    Constant(u8, bool),
    /// A branch target.
    Target,
    /// A branch target that the text gives as a distance.
    Distance,
    /// The address that a call gives in full.
    Absolute,
    /// The address that LEPC gives.
    Here,
    Group(&'static [Part]),
    /// The first parts if the bit is set, else the second.
    If(u8, &'static [Part], &'static [Part]),
    /// The first parts if the word has one of these shapes, else the second.
    Shaped(u16, &'static [Part], &'static [Part]),
    /// The first parts on these chips, else the second.
    On(Chips, &'static [Part], &'static [Part]),
}

/// The encodings of one operation.
#[derive(Clone, Copy)]
pub(super) struct Row {
    pub name: &'static str,
    pub spelling: Option<&'static str>,
    pub parts: &'static [Part],
    /// Bits 0..9.
    opcode: u16,
    /// The values of bits 9..12, plus 8 for bit 91, as a set.
    shapes: u16,
    chips: Chips,
    uniform: bool,
    /// The opcode of the same operation on the uniform datapath, and where that exists.
    uniform_opcode: Option<(u16, Chips)>,
}

pub(super) const REGISTERS: u16 = 1 << 1;
pub(super) const IMMEDIATE_C: u16 = 1 << 2;
pub(super) const IMMEDIATE_B: u16 = 1 << 4;
const UNIFORM_B: u16 = 1 << 14;
const UNIFORM_C: u16 = 1 << 15;

/// The second source may be an immediate or uniform.
pub(super) const ANY_B: u16 = REGISTERS | IMMEDIATE_B | UNIFORM_B;
/// The third source may be.
pub(super) const ANY_C: u16 = REGISTERS | IMMEDIATE_C | UNIFORM_C;
/// Either may be.
pub(super) const ANY_BC: u16 = ANY_B | ANY_C;
/// Either may be, except that the third is too wide for an immediate.
pub(super) const WIDE_C: u16 = ANY_B | UNIFORM_C;
/// The second source may be uniform, but not an immediate.
pub(super) const REGISTER_B: u16 = REGISTERS | UNIFORM_B;
/// The third source may be uniform, but not an immediate.
pub(super) const REGISTER_C: u16 = REGISTERS | UNIFORM_C;
/// On the uniform datapath, the second source may be an immediate.
pub(super) const UNIFORM_ANY_B: u16 = (REGISTERS | IMMEDIATE_B) << 8;
/// Added to a 12-bit code, says that bit 91 is set.
pub(super) const U: u16 = 0x1000;

/// A row for several shapes of one 9-bit opcode.
pub(super) const fn row(
    name: &'static str,
    opcode: u16,
    shapes: u16,
    parts: &'static [Part],
) -> Row {
    Row {
        name,
        spelling: None,
        parts,
        opcode,
        shapes,
        chips: ALL,
        uniform: false,
        uniform_opcode: None,
    }
}

/// A row for one 12-bit code.
pub(super) const fn one(name: &'static str, code: u16, parts: &'static [Part]) -> Row {
    row(name, code & 0x1ff, 1 << (code >> 9), parts)
}

impl Row {
    pub(super) const fn on(self, chips: Chips) -> Row {
        Row { chips, ..self }
    }

    pub(super) const fn or_uniform(self, opcode: u16, chips: Chips) -> Row {
        Row {
            uniform_opcode: Some((opcode, chips)),
            ..self
        }
    }

    /// Puts the row on the uniform datapath.
    pub(super) const fn uniform(self) -> Row {
        Row {
            uniform: true,
            ..self
        }
    }

    /// Adds the shape whose address has a uniform register as well.
    pub(super) const fn or_indexed(self) -> Row {
        Row {
            shapes: self.shapes | 1 << 12,
            ..self
        }
    }

    pub(super) const fn spelled(self, spelling: &'static str) -> Row {
        Row {
            spelling: Some(spelling),
            ..self
        }
    }

    /// If the row applies, whether it does so on the uniform datapath.
    #[inline]
    pub(super) fn datapath(&self, opcode: u16, shape: u8, chip: Chips) -> Option<bool> {
        let (chips, shapes, uniform) = match self.uniform_opcode {
            Some((code, chips)) if code == opcode => {
                let shapes = self.shapes & (REGISTERS | IMMEDIATE_B | IMMEDIATE_C);
                (chips, shapes << 8, true)
            }
            _ if self.opcode == opcode => (self.chips, self.shapes, self.uniform),
            _ => return None,
        };
        (self.chips.include(chip) && chips.include(chip) && shapes >> shape & 1 == 1)
            .then_some(uniform)
    }
}
