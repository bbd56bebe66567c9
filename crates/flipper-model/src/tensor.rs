//! The sums of products that tensor cores make.
//!
//! Hopper lines up all the terms of a sum on the largest exponent among them, cuts each 25 bits
//! below that, and adds what is left exactly. A product's exponent is the sum of its factors'.

/// The columns of a result. The loops run across them, so that they are vectorised.
pub(crate) const COLUMNS: usize = 8;

const KEPT_BITS: i32 = 25;
/// The exponent of a zero, which must never be the largest.
const NO_EXPONENT: i32 = -1000;

/// Numbers as `significand * 2^exponent`, where a subnormal has its format's least exponent.
/// An infinity or a NaN is its own significand.
#[derive(Clone, Copy)]
pub(crate) struct Terms<const N: usize> {
    significands: [f32; N],
    exponents: [i32; N],
}

impl<const N: usize> Terms<N> {
    pub const ZEROS: Terms<N> = Terms {
        significands: [0.0; N],
        exponents: [NO_EXPONENT; N],
    };

    #[inline]
    pub fn set(&mut self, index: usize, value: f64, least_exponent: i32) {
        let exponent = ((value.to_bits() >> 52 & 0x7ff) as i32 - 1023).clamp(least_exponent, 128);
        self.significands[index] = (value * power(-exponent)) as f32;
        self.exponents[index] = if value == 0.0 { NO_EXPONENT } else { exponent };
    }
}

#[inline]
fn power(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// A row of `a * b + c`, not yet rounded to its format, and whether any term lost bits.
pub(crate) fn row<const K: usize>(
    a: &Terms<K>,
    b: &[Terms<COLUMNS>],
    c: &Terms<COLUMNS>,
) -> ([f64; COLUMNS], bool) {
    let factors = a.significands.into_iter().zip(a.exponents);
    let terms = factors.zip(b).chain([((1.0, 0), c)]);
    let mut top = [NO_EXPONENT / 2; COLUMNS];
    terms.clone().for_each(|((_, exponent), b)| {
        for n in 0..COLUMNS {
            top[n] = top[n].max(exponent + b.exponents[n]);
        }
    });
    // A term has up to 27 bits, so it is summed in two parts that a float holds exactly.
    let [mut upper, mut lower, mut lost] = [[0f32; COLUMNS]; 3];
    terms.clone().for_each(|((significand, exponent), b)| {
        for n in 0..COLUMNS {
            let shift = (exponent + b.exponents[n] - top[n]).max(-50) + KEPT_BITS;
            let term =
                significand * b.significands[n] * f32::from_bits(((shift + 127) as u32) << 23);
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
    });
    let sums = std::array::from_fn(|n| match upper[n].is_finite() {
        true => (f64::from(upper[n]) + f64::from(lower[n])) * power(top[n] - KEPT_BITS),
        false => terms
            .clone()
            .map(|((a, _), b)| f64::from(a * b.significands[n]))
            .sum(),
    });
    (sums, lost.iter().any(|&lost| lost > 0.0))
}

/// The nearest multiple of a power of two, if that is not far smaller than the value.
#[inline]
fn nearest(value: f32, unit: f32) -> f32 {
    let large = 12_582_912.0 * unit;
    value + large - large
}
