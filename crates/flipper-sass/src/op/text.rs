//! Instructions as nvdisasm prints them.

use std::fmt::{self, Display, Formatter};

use super::{Instruction, Notation, Operand, Predicate, Register, Sign, Value};

impl Display for Instruction {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if !self.guard.is_always() {
            write!(f, "@{} ", self.guard)?;
        }
        match self.spelling {
            Some(spelling) => f.write_str(spelling)?,
            None => write!(f, "{}{}", prefix(self.uniform), self.name)?,
        }
        for modifier in self.alias().iter().chain(&self.modifiers) {
            write!(f, ".{modifier}")?;
        }
        let indirect = matches!(self.name, "CALL" | "RET" | "BRX");
        let mut separator = " ";
        for (index, operand) in self.operands.iter().enumerate() {
            if self.hidden >> index & 1 == 0 {
                match self.name {
                    // A conversion names its half within the bars of a magnitude.
                    "F2I" | "F2F" | "FRND" => {
                        let text = operand.to_string().replace("|.H1", ".H1|");
                        write!(f, "{separator}{text}")?
                    }
                    _ => write!(f, "{separator}{operand}")?,
                }
                let joined = indirect && matches!(operand, Operand::Data { .. });
                separator = if joined { " " } else { ", " };
            }
        }
        Ok(())
    }
}

impl Instruction {
    /// What nvdisasm calls an IMAD that only moves, adds or shifts.
    fn alias(&self) -> Option<&'static str> {
        if self.name != "IMAD" || self.modifiers.iter().any(|&modifier| modifier != "U32") {
            return None;
        }
        let known = |index: usize| match self.operands.get(index)? {
            Operand::Data { value, .. } => match *value {
                Value::Register(Register { uniform: true, .. }) => None,
                Value::Register(register) => Some(register.index.is_none().then_some(0)),
                Value::Immediate(bits, _) => Some(Some(bits as i32)),
            },
            _ => None,
        };
        match (known(1)?, known(2)?, known(3)?) {
            (Some(0), _, _) | (_, Some(0), _) | (_, Some(1), Some(0)) => Some("MOV"),
            (_, Some(1), _) => Some("IADD"),
            (_, Some(0x10000), _) => None,
            (_, Some(factor @ 2..), Some(0)) if factor.count_ones() == 1 => Some("SHL"),
            _ => None,
        }
    }
}

fn prefix(uniform: bool) -> &'static str {
    if uniform { "U" } else { "" }
}

impl Display for Predicate {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let not = if self.negated { "!" } else { "" };
        match self.index {
            7 => write!(f, "{not}{}PT", prefix(self.uniform)),
            index => write!(f, "{not}{}P{index}", prefix(self.uniform)),
        }
    }
}

impl Display for Register {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.index {
            None => write!(f, "{}RZ", prefix(self.uniform)),
            Some(index) => write!(f, "{}R{index}", prefix(self.uniform)),
        }
    }
}

impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Value::Register(register) => register.fmt(f),
            Value::Immediate(bits, notation) => f.write_str(&match notation {
                Notation::Unsigned => format!("{bits:#x}"),
                Notation::Signed => hex(bits as i64),
                Notation::F16 => float(bits, 5, 10),
                Notation::Bf16 => float(bits, 8, 7),
                Notation::F32 => float(bits, 8, 23),
                Notation::F64 => float(bits, 11, 52),
                Notation::F16Pair => [bits >> 16, bits].map(|x| float(x, 5, 10)).join(", "),
                Notation::Bf16Pair => [bits >> 16, bits].map(|x| float(x, 8, 7)).join(", "),
            }),
        }
    }
}

impl Display for Operand {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Operand::Data {
                value,
                sign,
                absolute,
                part,
            } => {
                let sign = match sign {
                    Sign::Plus => "",
                    Sign::Minus => "-",
                    Sign::Not => "~",
                };
                let bar = if absolute { "|" } else { "" };
                let dot = if part.is_empty() { "" } else { "." };
                match value {
                    Value::Register(Register { uniform: true, .. }) => {
                        write!(f, "{sign}{bar}{value}{dot}{part}{bar}")
                    }
                    _ => write!(f, "{sign}{bar}{value}{bar}{dot}{part}"),
                }
            }
            Operand::Predicate(predicate) => predicate.fmt(f),
            Operand::Named(name) => f.write_str(name),
            Operand::Barrier(index) => write!(f, "B{index}"),
            Operand::Address {
                descriptor: Some(descriptor),
                base,
                offset,
                ..
            } => match offset {
                0 => write!(f, "desc[{descriptor}][{base}.64]"),
                _ => write!(f, "desc[{descriptor}][{base}.64+{}]", hex(offset)),
            },
            Operand::Address {
                base,
                uniform: None,
                offset: offset @ ..0,
                ..
            } if base.index.is_none() => write!(f, "[{:#x}]", offset & 0xff_ffff),
            Operand::Address {
                base,
                uniform,
                offset,
                ..
            } => write!(f, "[{}]", sum(Some(base), uniform, offset)),
            Operand::Constant {
                bank,
                index,
                offset,
            } => write!(f, "c[{bank:#x}][{}]", sum(index, None, offset)),
            Operand::Target(place) | Operand::Distance(place) => f.write_str(&hex(place)),
        }
    }
}

/// The terms of an address, without those that are zero unless all are.
fn sum(base: Option<Register>, uniform: Option<Register>, offset: i64) -> String {
    let registers = base.filter(|base| base.index.is_some()).into_iter();
    let mut terms: Vec<_> = registers.chain(uniform).map(|r| r.to_string()).collect();
    match base {
        Some(zero) if offset == 0 && terms.is_empty() => terms.push(zero.to_string()),
        Some(_) if offset == 0 => {}
        _ => terms.push(hex(offset)),
    }
    terms.join("+")
}

fn hex(value: i64) -> String {
    let sign = if value < 0 { "-" } else { "" };
    format!("{sign}{:#x}", value.unsigned_abs())
}

/// A float with this many bits of exponent and fraction: C's `%.20g`, or `%.20e` from 10^9.
fn float(bits: u64, exponent_bits: u32, fraction_bits: u32) -> String {
    let negative = bits >> (exponent_bits + fraction_bits) & 1 == 1;
    let top = (1 << exponent_bits) - 1;
    let exponent = (bits >> fraction_bits) as i32 & top;
    let fraction = bits & ((1 << fraction_bits) - 1);
    if exponent == top {
        let name = match fraction >> (fraction_bits - 1) {
            _ if fraction == 0 => "INF",
            0 => "SNAN",
            _ => "QNAN",
        };
        return format!("{}{name}", if negative { "-" } else { "+" });
    }
    let mantissa =
        f64::from(u8::from(exponent != 0)) + fraction as f64 / (1u64 << fraction_bits) as f64;
    let magnitude = mantissa * 2f64.powi(exponent.max(1) - top / 2);
    if magnitude == 0.0 {
        return if negative { "-0.0" } else { "0" }.to_owned();
    }
    let large = magnitude >= 1e9;
    let scientific = format!("{magnitude:.*e}", if large { 20 } else { 19 });
    let (digits, power) = scientific.split_once('e').unwrap_or_default();
    let power: i32 = power.parse().unwrap_or_default();
    let trim = |text: &str| text.trim_end_matches('0').trim_end_matches('.').to_owned();
    let text = match power {
        _ if large => format!("{digits}e{power:+03}"),
        ..-4 => format!("{}e{power:+03}", trim(digits)),
        _ => trim(&format!("{magnitude:.*}", (19 - power) as usize)),
    };
    format!("{}{text}", if negative { "-" } else { "" })
}
