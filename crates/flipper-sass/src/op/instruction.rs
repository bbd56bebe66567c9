//! A decoded instruction and its operands.

/// An instruction without its scheduling bits. It displays as nvdisasm prints it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instruction {
    /// The predicate that enables it.
    pub guard: Predicate,
    /// The operation. Both datapaths share a name: `UIADD3` is `IADD3`, and `LDCU` is `LDC`.
    pub name: &'static str,
    /// Whether it runs once for the warp, on the uniform datapath.
    pub uniform: bool,
    /// The modifiers, in nvdisasm's order.
    pub modifiers: Vec<&'static str>,
    /// The operands in nvdisasm's order, with those that it leaves out at their default.
    pub operands: Vec<Operand>,
    /// The name in the text, where that is not `name` or `name` after a `U`.
    pub(super) spelling: Option<&'static str>,
    /// One bit for each operand that the text leaves out.
    pub(super) hidden: u16,
}

/// A predicate register, perhaps negated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Predicate {
    /// Its number. 7 always holds.
    pub index: u8,
    /// Whether the warp has one copy of it.
    pub uniform: bool,
    /// Whether it is negated.
    pub negated: bool,
}

/// A 32-bit register, or the first of several.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register {
    /// Its number, or `None` for the zero register.
    pub index: Option<u8>,
    /// Whether the warp has one copy of it.
    pub uniform: bool,
}

/// What an immediate's bits mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notation {
    /// An integer, extended with zeros.
    Unsigned,
    /// An integer, extended with its sign.
    Signed,
    /// A half-precision number.
    F16,
    /// A bfloat16 number.
    Bf16,
    /// A single-precision number.
    F32,
    /// A double-precision number.
    F64,
    /// Two half-precision numbers.
    F16Pair,
    /// Two bfloat16 numbers.
    Bf16Pair,
}

/// Where an operand's bits are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    /// In a register.
    Register(Register),
    /// In the instruction. They are given widened to 64 bits.
    Immediate(u64, Notation),
}

/// What is done to a value before it is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    /// Nothing.
    Plus,
    /// It is negated.
    Minus,
    /// Its bits are inverted.
    Not,
}

/// One operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    /// A register or an immediate.
    Data {
        /// Where it is.
        value: Value,
        /// Applied after `absolute`.
        sign: Sign,
        /// Whether its magnitude is taken.
        absolute: bool,
        /// Which part is used, such as `B1` or `H0_H0`. It is empty for the default.
        part: &'static str,
    },
    /// A predicate.
    Predicate(Predicate),
    /// A special register such as `SR_TID.X`, or the predicate file.
    Named(&'static str),
    /// A convergence barrier.
    Barrier(u8),
    /// A place in global, shared, local or generic memory: the sum of all but the descriptor.
    Address {
        /// The uniform registers that hold the caching policy.
        descriptor: Option<Register>,
        /// Each lane's own term.
        base: Register,
        /// The warp's term.
        uniform: Option<Register>,
        /// The constant term.
        offset: i64,
    },
    /// A place in a constant bank.
    Constant {
        /// The bank's number.
        bank: u8,
        /// The register that is added to `offset`.
        index: Option<Register>,
        /// A distance in bytes.
        offset: i64,
    },
    /// A place in the code, from the start of the section.
    Target(i64),
    /// A place in the code, from the next instruction.
    Distance(i64),
}

impl Instruction {
    /// Whether it has this modifier.
    pub fn has(&self, modifier: &str) -> bool {
        self.modifiers.contains(&modifier)
    }

    pub(super) fn new(name: &'static str, guard: Predicate) -> Instruction {
        Instruction {
            guard,
            name,
            uniform: guard.uniform,
            modifiers: Vec::new(),
            operands: Vec::with_capacity(6),
            spelling: None,
            hidden: 0,
        }
    }

    pub(super) fn push(&mut self, operand: Operand, hidden: bool) {
        self.hidden |= u16::from(hidden) << self.operands.len();
        self.operands.push(operand);
    }
}

impl Predicate {
    /// Reads three bits of index and one of negation.
    pub(super) fn from_bits(bits: u64, uniform: bool) -> Predicate {
        Predicate {
            index: bits as u8 & 7,
            uniform,
            negated: bits & 8 != 0,
        }
    }

    /// Whether it holds whatever the registers are.
    pub fn is_always(self) -> bool {
        self.index == 7 && !self.negated
    }
}

impl Register {
    /// Reads a field of `width` bits, whose largest value is the zero register.
    pub(super) fn from_bits(bits: u64, width: u8, uniform: bool) -> Register {
        Register {
            index: (bits + 1 != 1 << width).then_some(bits as u8),
            uniform,
        }
    }
}

impl Operand {
    pub(super) fn plain(value: Value) -> Operand {
        Operand::Data {
            value,
            sign: Sign::Plus,
            absolute: false,
            part: "",
        }
    }
}
