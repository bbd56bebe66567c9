//! Reads a word as a row describes it.

use super::row::{Chips, Part, Row, SM90, Signs, Slot};
use super::system::SPECIAL_REGISTERS;
use super::{Instruction, Notation, Operand, Predicate, Register, Sign, Value};
use crate::{Bits, Field, Form, Offset, Word};

/// The bits below the scheduling bits.
const MEANINGFUL: u128 = (1 << 105) - 1;
const SWIZZLES: &str = ",#,H0_H0,H1_H1";

struct Reader {
    word: Word,
    /// The bits that have been accounted for.
    seen: u128,
    next: i64,
    chip: Chips,
    instruction: Instruction,
}

/// What a row makes of a word.
pub(super) struct Read {
    pub instruction: Instruction,
    /// The bits that are set, and that the row does not account for.
    pub unread: u128,
}

/// `None` if the word has a value that the row does not allow.
pub(super) fn read(
    row: &Row,
    word: Word,
    offset: Offset,
    chip: Chips,
    uniform: bool,
) -> Option<Read> {
    let guard = Predicate::from_bits(Field::GUARD.get(word), uniform);
    let mut reader = Reader {
        word,
        seen: Form::CODE.mask() | Form::UNIFORM.mask() | Field::GUARD.bits.mask(),
        next: offset.next().0.into(),
        chip,
        instruction: Instruction::new(row.name, guard),
    };
    reader.instruction.spelling = row.spelling;
    reader.parts(row.parts)?;
    Some(Read {
        instruction: reader.instruction,
        unread: word.0 & MEANINGFUL & !reader.seen,
    })
}

impl Reader {
    fn parts(&mut self, parts: &[Part]) -> Option<()> {
        parts.iter().try_for_each(|part| self.part(part))
    }

    fn part(&mut self, part: &Part) -> Option<()> {
        match *part {
            Part::Always(name) => self.modifier(name),
            Part::Flag(bit, name) => {
                if self.bit(bit) {
                    self.modifier(name);
                }
            }
            Part::Choice(start, end, names) => {
                let name = self.choose(start, end, names)?;
                self.modifier(name);
            }
            Part::Scattered(bits, names) => {
                let value = (bits.iter()).rfold(0, |all, &bit| all << 1 | self.take(bit, bit + 1));
                self.modifier(nth(names, value)?);
            }
            Part::Select(start, end, names) => self.select(start, end, names)?,
            Part::Label(name) => self.label(name)?,
            Part::Fixed(start, end, value) => (self.take(start, end) == value).then_some(())?,
            Part::Ignored(start, end) => _ = self.take(start, end),
            Part::Source(slot, notation, signs) => self.source(slot, notation, signs)?,
            Part::Optional(inner) => {
                let operand = self.operand(inner)?;
                self.instruction.push(operand, is_default(operand));
            }
            Part::Plus(_) if !self.bit(91) => {}
            Part::Plus(at) | Part::Descriptor(at) => {
                let register = Some(self.register(at, true));
                match (part, self.instruction.operands.last_mut()?) {
                    (Part::Plus(_), Operand::Address { uniform, .. }) => *uniform = register,
                    (_, Operand::Address { descriptor, .. }) => *descriptor = register,
                    _ => return None,
                }
            }
            Part::Group(parts) => self.parts(parts)?,
            Part::If(bit, set, clear) => {
                let parts = if self.bit(bit) { set } else { clear };
                self.parts(parts)?;
            }
            Part::Shaped(shapes, these, others) => {
                let has = shapes >> super::shape(self.word) & 1 == 1;
                self.parts(if has { these } else { others })?;
            }
            Part::On(chips, these, others) => {
                self.parts(if chips.include(self.chip) {
                    these
                } else {
                    others
                })?;
            }
            _ => {
                let operand = self.operand(part)?;
                self.instruction.push(operand, false);
            }
        }
        Some(())
    }

    fn operand(&mut self, part: &Part) -> Option<Operand> {
        let uniform = self.instruction.uniform;
        Some(match *part {
            Part::Reg(at) => Operand::plain(Value::Register(self.register(at, uniform))),
            Part::UniformReg(at) => Operand::plain(Value::Register(self.register(at, true))),
            Part::Immediate(start, end, notation) => {
                Operand::plain(self.immediate(start, end, notation))
            }
            Part::Out(at) => self.predicate(at, 3, uniform),
            Part::UniformOut(at) => self.predicate(at, 3, true),
            Part::In(at) => self.predicate(at, 4, uniform),
            Part::EitherIn(at, bit) => {
                let uniform = self.bit(bit);
                self.predicate(at, 4, uniform)
            }
            Part::SplitTable => {
                let table = self.take(64, 67) | self.take(72, 77) << 3;
                Operand::plain(Value::Immediate(table, Notation::Unsigned))
            }
            Part::PredicateFile => Operand::Named(if uniform { "UPR" } else { "PR" }),
            Part::Special => {
                let number = self.take(72, 80);
                let (_, name) = SPECIAL_REGISTERS.iter().find(|(n, _)| *n == number)?;
                (self.chip != SM90 || *name != "SR_CgaSize").then_some(Operand::Named(name))?
            }
            Part::Barrier(at) => Operand::Barrier(self.take(at, at + 4) as u8),
            Part::Name(start, end, names) => Operand::Named(self.choose(start, end, names)?),
            Part::Address(start, end) => self.operand(&Part::ScaledAddress(24, start, end, 1))?,
            Part::ScaledAddress(at, start, end, unit) => Operand::Address {
                descriptor: None,
                base: self.register(at, uniform),
                uniform: None,
                offset: self.take_signed(start, end) * unit,
            },
            Part::Pointer(at) => Operand::Address {
                descriptor: None,
                base: self.register(at, uniform),
                uniform: None,
                offset: 0,
            },
            Part::Absolute => {
                let address = 4 * (self.take(34, 81) << 8 | self.take(16, 24));
                Operand::plain(Value::Immediate(address, Notation::Unsigned))
            }
            Part::Constant(start, indexed) => Operand::Constant {
                bank: self.take(54, 59) as u8,
                index: indexed.then(|| self.register(24, uniform)),
                offset: self.take_signed(start, 54),
            },
            Part::Target => Operand::Target(self.distance() + self.next),
            Part::Distance => Operand::Distance(self.distance()),
            Part::Here => Operand::Target(self.take_signed(24, 82) + self.next),
            _ => return None,
        })
    }

    fn source(&mut self, slot: Slot, notation: Notation, signs: Signs) -> Option<()> {
        let shape = self.take(9, 12);
        let swapped = matches!(shape, 2 | 7);
        let pair = matches!(signs, Signs::Pair | Signs::Swizzle);
        let (at, minus, magnitude, swizzle) = match (slot, swapped) {
            (Slot::A, _) => (24, 72, 73, 74),
            (Slot::Middle, _) | (Slot::B, false) | (Slot::C, true) => (32, 63, 62, 60),
            _ if pair => (64, 84, 83, 81),
            _ => (64, 75, 74, 0),
        };
        if at == 32 && matches!(shape, 2 | 4) {
            let immediate = self.immediate(32, 64, notation);
            self.instruction.push(Operand::plain(immediate), false);
            return Some(());
        }
        let uniform = self.instruction.uniform || at == 32 && shape >= 6;
        let sign = match signs {
            Signs::None => Sign::Plus,
            _ if !self.bit(minus) => Sign::Plus,
            Signs::Not => Sign::Not,
            Signs::Carry if self.bit(74) => Sign::Not,
            _ => Sign::Minus,
        };
        let operand = Operand::Data {
            value: Value::Register(self.register(at, uniform)),
            sign,
            absolute: (pair || signs == Signs::Float) && self.bit(magnitude),
            part: "",
        };
        self.instruction.push(operand, false);
        if signs == Signs::Swizzle {
            self.select(swizzle, swizzle + 2, SWIZZLES)?;
        }
        Some(())
    }

    fn select(&mut self, start: u8, end: u8, names: &'static str) -> Option<()> {
        if let Operand::Data {
            value: Value::Immediate(..),
            ..
        } = self.instruction.operands.last()?
        {
            return Some(());
        }
        let name = self.choose(start, end, names)?;
        self.label(name)
    }

    fn label(&mut self, name: &'static str) -> Option<()> {
        if let Operand::Data { part, .. } = self.instruction.operands.last_mut()? {
            *part = name;
        }
        Some(())
    }

    fn immediate(&mut self, start: u8, end: u8, notation: Notation) -> Value {
        let bits = match notation {
            Notation::Signed => self.take_signed(start, end) as u64,
            Notation::F64 => self.take(start, end) << 32,
            _ => self.take(start, end),
        };
        match notation {
            Notation::F16Pair if self.instruction.has("BF16_V2") => {
                Value::Immediate(bits, Notation::Bf16Pair)
            }
            _ => Value::Immediate(bits, notation),
        }
    }

    fn register(&mut self, at: u8, uniform: bool) -> Register {
        let width = if uniform {
            self.chip.uniform_width()
        } else {
            8
        };
        Register::from_bits(self.take(at, at + width), width, uniform)
    }

    fn predicate(&mut self, at: u8, width: u8, uniform: bool) -> Operand {
        Operand::Predicate(Predicate::from_bits(self.take(at, at + width), uniform))
    }

    fn distance(&mut self) -> i64 {
        4 * (self.take_signed(34, 82) << 8 | self.take(16, 24) as i64)
    }

    fn modifier(&mut self, name: &'static str) {
        if !name.is_empty() {
            self.instruction.modifiers.push(name);
        }
    }

    fn choose(&mut self, start: u8, end: u8, names: &'static str) -> Option<&'static str> {
        nth(names, self.take(start, end))
    }

    fn bit(&mut self, bit: u8) -> bool {
        self.take(bit, bit + 1) == 1
    }

    fn take(&mut self, start: u8, end: u8) -> u64 {
        let bits = Bits::new(start, end);
        self.seen |= bits.mask();
        self.word.get(bits)
    }

    fn take_signed(&mut self, start: u8, end: u8) -> i64 {
        self.take(start, end);
        self.word.get_signed(Bits::new(start, end))
    }
}

fn nth(names: &'static str, value: u64) -> Option<&'static str> {
    let name = names.split(',').nth(value as usize)?;
    (name != "#").then_some(name)
}

fn is_default(operand: Operand) -> bool {
    match operand {
        Operand::Predicate(predicate) => predicate.is_always(),
        Operand::Data { value, .. } => matches!(
            value,
            Value::Immediate(0, _) | Value::Register(Register { index: None, .. })
        ),
        Operand::Distance(distance) => distance == 0,
        _ => false,
    }
}
