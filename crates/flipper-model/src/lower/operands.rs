//! Takes an instruction's operands in order.

use flipper_sass::op::{Instruction, Operand, Predicate, Register, Sign, Value};

use crate::float::{BF16, F16, F32, F64, Format, Rounding};
use crate::proof::Footprint;
use crate::registers::{Allocation, Condition, Flag, Input, Row, Source};

/// Each method takes the next operand, and gives `None` if that is of another kind.
pub(super) struct Operands<'a> {
    pub instruction: &'a Instruction,
    /// What to report if lowering gives up.
    pub problem: &'static str,
    /// Whether it gave up at a register beyond the kernel's count, which is a fault.
    pub lacks_register: bool,
    /// How many integer operands have been negated. Each is inverted and lacks a 1.
    pub negations: u32,
    /// The part that the last source names.
    pub part: &'static str,
    /// The registers and predicates that have been taken.
    pub footprint: Footprint,
    /// The scoreboard that the instruction counts on until its result is ready.
    pub scoreboard: u8,
    rest: &'a [Operand],
    allocation: &'a mut Allocation,
}

impl<'a> Operands<'a> {
    pub fn new(instruction: &'a Instruction, allocation: &'a mut Allocation) -> Operands<'a> {
        Operands {
            instruction,
            problem: "this form of the instruction is not modelled",
            lacks_register: false,
            negations: 0,
            part: "",
            footprint: Footprint::default(),
            scoreboard: 0,
            rest: &instruction.operands,
            allocation,
        }
    }

    pub fn has(&self, modifier: &str) -> bool {
        self.instruction.has(modifier)
    }

    /// The value that goes with the first of the instruction's modifiers that is in the list.
    pub fn pick<T: Copy>(&self, choices: &[(&str, T)]) -> Option<T> {
        self.all(choices).next()
    }

    pub fn all<T: Copy>(&self, choices: &[(&str, T)]) -> impl Iterator<Item = T> {
        let find = |name| choices.iter().find(|(choice, _)| choice == name);
        (self.instruction.modifiers.iter()).filter_map(move |name| Some(find(name)?.1))
    }

    pub fn rounding(&self) -> Rounding {
        self.pick(&[
            ("RM", Rounding::Down),
            ("FLOOR", Rounding::Down),
            ("RP", Rounding::Up),
            ("CEIL", Rounding::Up),
            ("RZ", Rounding::Zero),
            ("TRUNC", Rounding::Zero),
        ])
        .unwrap_or(Rounding::Nearest)
    }

    /// The format of each half of a packed operand.
    pub fn half_format(&self) -> Format {
        if self.has("BF16_V2") { BF16 } else { F16 }
    }

    /// Takes the next operand if `read` accepts it.
    pub fn take<T>(&mut self, read: impl FnOnce(Operand) -> Option<T>) -> Option<T> {
        let (&first, rest) = self.rest.split_first()?;
        let value = read(first)?;
        self.rest = rest;
        Some(value)
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    fn predicate(&mut self) -> Option<Predicate> {
        self.take(|operand| match operand {
            Operand::Predicate(predicate) => Some(predicate),
            _ => None,
        })
    }

    pub fn condition(&mut self) -> Option<Condition> {
        let predicate = self.predicate()?;
        self.footprint.reads.add_predicate(predicate);
        Some(Condition::new(predicate))
    }

    /// A predicate that is written, if one comes next.
    pub fn flag(&mut self) -> Flag {
        let predicate = self.predicate();
        predicate.inspect(|&predicate| self.footprint.writes.add_predicate(predicate));
        predicate.map_or(Flag::NONE, Flag::new)
    }

    pub fn name(&mut self) -> Option<&'static str> {
        self.take(|operand| match operand {
            Operand::Named(name) => Some(name),
            _ => None,
        })
    }

    pub fn immediate(&mut self) -> Option<u64> {
        self.take(|operand| match operand {
            Operand::Data {
                value: Value::Immediate(bits, _),
                ..
            } => Some(bits),
            _ => None,
        })
    }

    pub fn register(&mut self) -> Option<Register> {
        self.take(|operand| match operand {
            Operand::Data {
                value: Value::Register(register),
                ..
            } => Some(register),
            _ => None,
        })
    }

    /// The rows of `words` consecutive registers, padded with `zero`.
    pub fn rows<const N: usize>(
        &mut self,
        first: Register,
        words: u16,
        zero: Row,
    ) -> Option<[Row; N]> {
        if u16::from(first.index.unwrap_or(0)) % words.min(4) != 0 {
            self.problem = "a group of registers is misaligned";
            return None;
        }
        match zero {
            Row::SINK => self.footprint.writes.add_registers(first, words),
            _ => self.footprint.reads.add_registers(first, words),
        }
        let mut rows = [zero; N];
        for (word, row) in (0..words).zip(&mut rows) {
            let Some(found) = self.allocation.row(first, word, zero) else {
                self.lacks_register = true;
                return None;
            };
            *row = found;
        }
        Some(rows)
    }

    /// A destination of this many words.
    pub fn outputs<const N: usize>(&mut self, words: u16) -> Option<[Row; N]> {
        let register = self.register()?;
        self.rows(register, words, Row::SINK)
    }

    pub fn output(&mut self) -> Option<Row> {
        self.outputs(1).map(|[row]| row)
    }

    pub fn in_register(&mut self, register: Register, words: u16) -> Option<Input> {
        let [low, high] = self.rows(register, words, Row::ZERO)?.map(Source::Row);
        Some(Input {
            low,
            high,
            keep: u64::MAX,
            flip: 0,
        })
    }

    /// A source in which negation flips the bits `signs`.
    fn source(&mut self, words: u16, signs: u64) -> Option<(Input, Sign)> {
        let (value, sign, absolute, part) = self.take(|operand| match operand {
            Operand::Data {
                value,
                sign,
                absolute,
                part,
            } => Some((value, sign, absolute, part)),
            _ => None,
        })?;
        let mut input = match value {
            Value::Register(register) => self.in_register(register, words)?,
            Value::Immediate(bits, _) => Input::constant(bits & ones(words)),
        };
        input.keep = if absolute { !signs } else { u64::MAX };
        input.flip = if sign == Sign::Plus { 0 } else { signs };
        self.part = part;
        Some((input, sign))
    }

    pub fn integer(&mut self, words: u16) -> Option<Input> {
        let (input, sign) = self.source(words, ones(words))?;
        self.negations += u32::from(sign == Sign::Minus);
        Some(input)
    }

    pub fn word(&mut self) -> Option<Input> {
        self.integer(1)
    }

    /// A float, or a pair if the format has 16 bits.
    pub fn float(&mut self, format: Format) -> Option<Input> {
        let signs = match format {
            F16 | BF16 => 0x8000_8000,
            _ => format.sign(),
        };
        Some(self.source(words_of(format), signs)?.0)
    }

    /// A pair of halves, with how far down each of the two is to be shifted.
    pub fn pair(&mut self) -> Option<(Input, [u32; 2])> {
        let mut input = self.float(F16)?;
        input.flip ^= u64::from(self.part == "H0_NH1") << 31;
        let shifts = match self.part {
            "H0_H0" => [0, 0],
            "H1_H1" => [16, 16],
            "H0_NH1" => [16, 0],
            _ => [0, 16],
        };
        Some((input, shifts))
    }

    /// Two single-precision floats: a pair, a swapped pair or one float twice.
    pub fn two_floats(&mut self) -> Option<Input> {
        let is_pair =
            matches!(self.rest.first()?, Operand::Data { part, .. } if part.starts_with("F32x2"));
        let signs = F32.sign() << 32 | F32.sign();
        let (mut input, _) = self.source(1 + u16::from(is_pair), signs)?;
        if !is_pair {
            input.high = input.low.clone();
        } else if self.part.contains("LO_HI") {
            std::mem::swap(&mut input.low, &mut input.high);
        }
        input.flip ^= u64::from(self.part.ends_with("NP")) << 63;
        Some(input)
    }

    /// A source of this many words, padded with zeros.
    pub fn inputs<const N: usize>(&mut self, words: u16) -> Option<[Row; N]> {
        let register = self.register()?;
        self.rows(register, words, Row::ZERO)
    }

    /// The half of the return address that a name stands for.
    pub fn return_address(&mut self) -> Option<Row> {
        let is_high = self.name()? == "Rpc.HI";
        Some(self.allocation.return_address(is_high))
    }

    /// How far down the byte or half that the last source names is to be shifted.
    pub fn part_shift(&self) -> u32 {
        match self.part {
            "B1" => 8,
            "B2" | "H1" => 16,
            "B3" => 24,
            _ => 0,
        }
    }
}

pub(super) fn words_of(format: Format) -> u16 {
    if format == F64 { 2 } else { 1 }
}

/// A mask of one or two words.
pub(super) fn ones(words: u16) -> u64 {
    u64::MAX >> (64 - 32 * words)
}
