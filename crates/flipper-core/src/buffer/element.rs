//! The types of scalars and of buffer elements.

use std::fmt;

use half::{bf16, f16};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Element {
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    F16,
    Bf16,
    F32,
    F64,
    Bytes,
}

/// A value of any element type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i128),
    Float(f64),
}

impl Element {
    pub const fn size(self) -> usize {
        match self {
            Element::U8 | Element::I8 | Element::Bytes => 1,
            Element::U16 | Element::I16 | Element::F16 | Element::Bf16 => 2,
            Element::U32 | Element::I32 | Element::F32 => 4,
            Element::U64 | Element::I64 | Element::F64 => 8,
        }
    }

    pub const fn is_float(self) -> bool {
        matches!(
            self,
            Element::F16 | Element::Bf16 | Element::F32 | Element::F64
        )
    }

    pub const fn is_signed(self) -> bool {
        matches!(
            self,
            Element::I8 | Element::I16 | Element::I32 | Element::I64
        )
    }

    /// The bits of `number` in this type. Floats round, and integers wrap.
    pub fn bits(self, number: Number) -> u64 {
        let float = number.to_float();
        match (self, number) {
            (Element::F16, _) => f16::from_f64(float).to_bits().into(),
            (Element::Bf16, _) => bf16::from_f64(float).to_bits().into(),
            (Element::F32, _) => (float as f32).to_bits().into(),
            (Element::F64, _) => float.to_bits(),
            (_, Number::Integer(integer)) => integer as u64,
            (_, Number::Float(_)) => float as i64 as u64,
        }
    }

    /// The bytes of `number`, if this type can hold it.
    pub fn encode(self, number: Number) -> Result<Vec<u8>, String> {
        let bytes = self.bits(number).to_le_bytes()[..self.size()].to_vec();
        let held = self.decode(&bytes);
        let fits = match self.is_float() {
            true => held.to_float().is_finite() || !number.to_float().is_finite(),
            false => held == number,
        };
        match number {
            _ if fits => Ok(bytes),
            Number::Float(_) if !self.is_float() => Err(format!("{self} takes whole numbers")),
            _ => Err(format!("{number} does not fit in {self}")),
        }
    }

    /// The value of one element's bytes.
    pub fn decode(self, bytes: &[u8]) -> Number {
        let bits = bytes
            .iter()
            .rev()
            .fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let unused = 64 - 8 * self.size();
        match self {
            Element::F16 => Number::Float(f16::from_bits(bits as u16).into()),
            Element::Bf16 => Number::Float(bf16::from_bits(bits as u16).into()),
            Element::F32 => Number::Float(f32::from_bits(bits as u32).into()),
            Element::F64 => Number::Float(f64::from_bits(bits)),
            _ if self.is_signed() => Number::Integer(((bits << unused) as i64 >> unused).into()),
            _ => Number::Integer(bits.into()),
        }
    }
}

impl Number {
    pub fn to_float(self) -> f64 {
        match self {
            Number::Integer(integer) => integer as f64,
            Number::Float(float) => float,
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Number::Integer(integer) => integer.fmt(f),
            Number::Float(float) => write!(f, "{float:?}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Number::{Float, Integer};
    use super::*;

    #[test]
    fn values_encode_as_ieee_and_twos_complement() {
        for (element, number, bytes) in [
            (Element::I16, Integer(-2), &[0xfe, 0xff][..]),
            (Element::U64, Integer(u64::MAX.into()), &[0xff; 8]),
            (Element::F16, Float(1.5), &[0x00, 0x3e]),
            (Element::Bf16, Float(1.5), &[0xc0, 0x3f]),
            (Element::F32, Float(f64::NEG_INFINITY), &[0, 0, 0x80, 0xff]),
        ] {
            assert_eq!(element.encode(number).unwrap(), bytes);
            assert_eq!(element.decode(bytes), number);
        }
    }

    #[test]
    fn a_value_that_does_not_fit_is_refused() {
        for (element, number, message) in [
            (Element::U8, Integer(256), "256 does not fit in u8"),
            (Element::U32, Integer(-1), "-1 does not fit in u32"),
            (Element::I8, Integer(128), "128 does not fit in i8"),
            (Element::F16, Integer(70_000), "70000 does not fit in f16"),
            (Element::I32, Float(1.5), "i32 takes whole numbers"),
        ] {
            assert_eq!(element.encode(number).unwrap_err(), message);
        }
    }
}
