//! The floats of eight bits and fewer, which are only converted and multiplied.

use crate::float::Rounding;

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Narrow {
    exponent_bits: u32,
    fraction_bits: u32,
    /// The bits of the largest finite number.
    largest: u64,
}

const E5M2: Narrow = Narrow::new(5, 2, 0x7b);

/// By the modifiers that name them.
pub(crate) const NARROW: &[(&str, Narrow)] = &[
    ("E4M3", Narrow::new(4, 3, 0x7e)),
    ("E5M2", E5M2),
    ("E2M3", Narrow::new(2, 3, 0x1f)),
    ("E3M2", Narrow::new(3, 2, 0x1f)),
    ("E2M1", Narrow::new(2, 1, 0x7)),
];

impl Narrow {
    const fn new(exponent_bits: u32, fraction_bits: u32, largest: u64) -> Narrow {
        Narrow {
            exponent_bits,
            fraction_bits,
            largest,
        }
    }

    fn sign(self) -> u64 {
        1 << (self.exponent_bits + self.fraction_bits)
    }

    /// The room that one takes in a register.
    pub fn width(self) -> u32 {
        (1 + self.exponent_bits + self.fraction_bits).next_power_of_two()
    }

    /// The exponent of the smallest normal number.
    fn least_exponent(self) -> i32 {
        2 - (1 << (self.exponent_bits - 1))
    }

    /// The number in the low bits of `bits`.
    pub fn value(self, bits: u64) -> f64 {
        let (code, one) = (bits & (self.sign() - 1), 1 << self.fraction_bits);
        let steps = (code / one).saturating_sub(1);
        let magnitude = match code.checked_sub(self.largest + 1) {
            None => ((code - steps * one) << steps) as f64 * self.unit(0),
            Some(0) if self == E5M2 => f64::INFINITY,
            Some(_) => f64::NAN,
        };
        if bits & self.sign() == 0 {
            magnitude
        } else {
            -magnitude
        }
    }

    /// The nearest finite number. A NaN becomes the largest code, which not all formats keep for it.
    pub fn bits(self, value: f64) -> u64 {
        if value.is_nan() {
            return self.sign() - 1;
        }
        let magnitude = value.abs().min(self.value(self.largest));
        let steps = ((magnitude.to_bits() >> 52) as i32 - 1023 - self.least_exponent()).max(0);
        let units = (magnitude / self.unit(steps)).round_ties_even() as u64;
        let sign = u64::from(value.is_sign_negative()) * self.sign();
        sign | (((steps as u64) << self.fraction_bits) + units)
    }

    /// The distance between numbers whose exponent is `steps` above the least.
    fn unit(self, steps: i32) -> f64 {
        2f64.powi(self.least_exponent() + steps - self.fraction_bits as i32)
    }
}

/// Rounds the magnitude of a float to E8M0, which is an exponent alone.
pub(crate) fn to_power(bits: u64, rounding: Rounding, saturate: bool) -> u64 {
    let (exponent, fraction) = (bits >> 23 & 0xff, bits & 0x7f_ffff);
    let is_above = fraction > if exponent == 0 { 0x40_0000 } else { 0 };
    match exponent {
        0xff if fraction != 0 => 0xff,
        _ => (exponent + u64::from(rounding == Rounding::Up && is_above))
            .min(0xff - u64::from(saturate)),
    }
}

/// The value of an E8M0.
pub(crate) fn power(bits: u64) -> f64 {
    match bits as u8 {
        0xff => f64::NAN,
        exponent => 2f64.powi(i32::from(exponent) - 127),
    }
}
