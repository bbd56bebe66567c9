//! The sums of products that tensor cores make.
//!
//! Hopper lines up all the terms of a sum on the largest exponent among them, cuts each 25 bits
//! below that, and adds what is left exactly. A product's exponent is the sum of its factors'.

use crate::float::power_of_two;

/// The columns of a result. The loops run across them, so that they are vectorised.
pub(crate) const COLUMNS: usize = 8;

const KEPT_BITS: i32 = 25;
/// Below that of any product but zero.
const LEAST_EXPONENT: i32 = -500;

/// A number as [`Format::split`](crate::float::Format::split) gives it.
pub(crate) type Term = (f32, i32);

/// A row of B or C.
#[derive(Clone, Copy, Default)]
pub(crate) struct Terms {
    significands: [f32; COLUMNS],
    exponents: [i32; COLUMNS],
}

impl Terms {
    #[inline]
    pub fn set(&mut self, column: usize, (significand, exponent): Term) {
        (self.significands[column], self.exponents[column]) = (significand, exponent);
    }
}

/// The sum of each `a` times its row of `b`, not yet rounded to its format, and whether any term
/// lost bits. Wrapping arithmetic keeps the loops vectorised where overflow is checked.
pub(crate) fn row(a: &[Term], b: &[Terms]) -> ([f64; COLUMNS], bool) {
    let mut top = [LEAST_EXPONENT; COLUMNS];
    for (&(_, exponent), b) in a.iter().zip(b) {
        for (top, &other) in top.iter_mut().zip(&b.exponents) {
            *top = exponent.wrapping_add(other).max(*top);
        }
    }
    // A term has up to 27 bits, so it is summed in two parts that a float holds exactly.
    let [mut upper, mut lower, mut lost] = [[0f32; COLUMNS]; 3];
    for (&(significand, exponent), b) in a.iter().zip(b) {
        for n in 0..COLUMNS {
            let below = exponent.wrapping_add(b.exponents[n]).wrapping_sub(top[n]);
            let scale = below.max(-50).wrapping_add(KEPT_BITS + 127) << 23;
            let term = significand * b.significands[n] * f32::from_bits(scale as u32);
            let high = nearest(term, 4096.0);
            let low = nearest(term - high, 1.0);
            let error = term - high - low;
            upper[n] += high;
            lower[n] += low
                - if error * term < 0.0 {
                    1f32.copysign(term)
                } else {
                    0.0
                };
            lost[n] += error.abs();
        }
    }
    let mut sums = [0.0; COLUMNS];
    for (n, sum) in sums.iter_mut().enumerate() {
        let unit = power_of_two(top[n] - KEPT_BITS);
        *sum = match upper[n].is_finite() {
            true => (f64::from(upper[n]) + f64::from(lower[n])) * unit,
            false => (a.iter().zip(b))
                .map(|(a, b)| f64::from(a.0 * b.significands[n]))
                .sum(),
        };
    }
    (sums, lost.iter().any(|&lost| lost > 0.0))
}

/// The nearest multiple of a power of two, if that is not far smaller than the value.
#[inline]
fn nearest(value: f32, unit: f32) -> f32 {
    let large = 12_582_912.0 * unit;
    value + large - large
}
