//! IEEE arithmetic in five formats and four rounding modes.
//!
//! An `f64` holds any value of the narrower formats exactly, so it carries them all.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Format {
    exponent_bits: u32,
    fraction_bits: u32,
}

pub(crate) const F16: Format = Format::new(5, 10);
pub(crate) const BF16: Format = Format::new(8, 7);
pub(crate) const TF32: Format = Format::new(8, 10);
pub(crate) const F32: Format = Format::new(8, 23);
pub(crate) const F64: Format = Format::new(11, 52);
const F64_BIAS: i32 = 1023;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rounding {
    Nearest,
    Down,
    Up,
    Zero,
}

/// `magnitude * 2^exponent`, with a sign.
#[derive(Clone, Copy)]
struct Exact {
    negative: bool,
    magnitude: u128,
    exponent: i32,
}

/// For an exponent that a normal double has.
#[inline(always)]
pub(crate) fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + F64_BIAS) as u64) << F64.fraction_bits)
}

impl Rounding {
    pub fn to_whole(self, value: f64) -> f64 {
        match self {
            Rounding::Nearest => value.round_ties_even(),
            Rounding::Down => value.floor(),
            Rounding::Up => value.ceil(),
            Rounding::Zero => value.trunc(),
        }
    }

    /// Whether a directed rounding increases the magnitude.
    fn is_outward(self, negative: bool) -> bool {
        self == if negative {
            Rounding::Down
        } else {
            Rounding::Up
        }
    }
}

impl Format {
    const fn new(exponent_bits: u32, fraction_bits: u32) -> Format {
        Format {
            exponent_bits,
            fraction_bits,
        }
    }

    #[inline]
    pub fn sign(self) -> u64 {
        1 << (self.exponent_bits + self.fraction_bits)
    }

    #[inline]
    fn infinity(self) -> u64 {
        self.sign() - (1 << self.fraction_bits)
    }

    /// The exponent of the smallest subnormal.
    fn lowest(self) -> i32 {
        2 - (1 << (self.exponent_bits - 1)) - self.fraction_bits as i32
    }

    /// Replaces an infinity by the largest finite number of its sign, if `wanted`.
    pub fn saturate(self, bits: u64, wanted: bool) -> u64 {
        bits - u64::from(wanted && bits & !self.sign() == self.infinity())
    }

    /// The smaller or the larger number. A NaN loses, unless `keep_nan`.
    #[inline]
    pub fn extreme(self, [a, b]: [u64; 2], least: bool, keep_nan: bool) -> u64 {
        let [a, b] = [a, b].map(|bits| self.value(bits));
        let value = match (a.is_nan(), b.is_nan()) {
            (true, _) | (_, true) if keep_nan => f64::NAN,
            (true, _) => b,
            (false, only_a) if only_a || a.total_cmp(&b).is_lt() == least => a,
            _ => b,
        };
        self.bits(value, Rounding::Nearest)
    }

    /// The NaN that the GPU makes.
    pub fn nan(self) -> u64 {
        match self {
            F64 => 0xfff8 << 48,
            _ => self.sign() - 1,
        }
    }

    /// The quiet NaN with the sign and payload of a NaN in another format.
    pub fn nan_like(self, other: Format, bits: u64) -> u64 {
        let sign = if bits & other.sign() == 0 {
            0
        } else {
            self.sign()
        };
        let payload = bits << (64 - other.fraction_bits) | 1 << 63;
        sign | self.infinity() | payload >> (64 - self.fraction_bits)
    }

    /// Replaces a subnormal by a zero of its sign, if `wanted`.
    #[inline]
    pub fn flush(self, bits: u64, wanted: bool) -> u64 {
        if wanted && bits & self.infinity() == 0 {
            bits & self.sign()
        } else {
            bits
        }
    }

    /// The number in the low bits of `bits`.
    #[inline]
    pub fn value(self, bits: u64) -> f64 {
        match self {
            F64 => f64::from_bits(bits),
            F32 => f32::from_bits(bits as u32).into(),
            BF16 => f32::from_bits((bits as u32) << 16).into(),
            _ => {
                let exact = self.exact(bits);
                let magnitude = match (bits & (self.sign() - 1)).checked_sub(self.infinity()) {
                    None => f64::from(exact.magnitude as u32) * power_of_two(exact.exponent),
                    Some(0) => f64::INFINITY,
                    Some(_) => f64::NAN,
                };
                if exact.negative {
                    -magnitude
                } else {
                    magnitude
                }
            }
        }
    }

    /// A narrower number than a double as `significand * 2^exponent`. A subnormal has the format's
    /// least exponent and zero one far below all; an infinity or a NaN is its own significand.
    #[inline(always)]
    pub fn split(self, bits: u64) -> (f32, i32) {
        let (magnitude, one) = (bits & (self.sign() - 1), 1 << self.fraction_bits);
        let biased = (magnitude >> self.fraction_bits) as i32;
        let whole = (magnitude & (one - 1) | if biased == 0 { 0 } else { one }) as i32;
        let significand = match magnitude.checked_sub(self.infinity()) {
            None => whole as f32 / one as f32,
            Some(0) => f32::INFINITY,
            Some(_) => f32::NAN,
        };
        let sign = u32::from(bits & self.sign() != 0) << 31;
        let exponent = biased.max(1) + 1 - (1 << (self.exponent_bits - 1));
        (
            f32::from_bits(significand.to_bits() | sign),
            if magnitude == 0 { -1000 } else { exponent },
        )
    }

    fn exact(self, bits: u64) -> Exact {
        let biased = ((bits & self.infinity()) >> self.fraction_bits) as i32;
        let one = 1 << self.fraction_bits;
        Exact {
            negative: bits & self.sign() != 0,
            magnitude: (bits & (one - 1) | if biased == 0 { 0 } else { one }).into(),
            exponent: self.lowest() + biased.max(1) - 1,
        }
    }

    /// Rounds a number to this format.
    #[inline]
    pub fn bits(self, value: f64, rounding: Rounding) -> u64 {
        match (self, rounding) {
            _ if value.is_nan() => self.nan(),
            (F64, _) => value.to_bits(),
            (F32, Rounding::Nearest) => (value as f32).to_bits().into(),
            (_, Rounding::Nearest) => self.nearest(value),
            _ if value == f64::INFINITY => self.infinity(),
            _ if value == f64::NEG_INFINITY => self.sign() | self.infinity(),
            _ => self.round(F64.exact(value.to_bits()), rounding),
        }
    }

    /// The same as [`Format::round`] to the nearest, in a format narrower than a double. The host's
    /// addition does the rounding, which is far quicker.
    #[inline(always)]
    fn nearest(self, value: f64) -> u64 {
        let overflow = power_of_two(1 << (self.exponent_bits - 1));
        let magnitude = value.abs().min(overflow);
        let top = (magnitude.to_bits() >> F64.fraction_bits) as i32 - F64_BIAS;
        let unit = (top - self.fraction_bits as i32).max(self.lowest());
        // The last bit of this double is worth one unit.
        let large = power_of_two(unit + F64.fraction_bits as i32);
        let units = (large + magnitude).to_bits() - large.to_bits();
        let sign = u64::from(value.is_sign_negative()) * self.sign();
        sign | ((((unit - self.lowest()) as u64) << self.fraction_bits) + units)
    }

    pub fn integer(self, value: i128, rounding: Rounding) -> u64 {
        let exact = Exact {
            negative: value < 0,
            magnitude: value.unsigned_abs(),
            exponent: 0,
        };
        self.round(exact, rounding)
    }

    /// `a * b + c`, rounded once.
    #[inline]
    pub fn fused(self, [a, b, c]: [f64; 3], rounding: Rounding) -> u64 {
        if rounding == Rounding::Nearest && self == F64 {
            return self.bits(a.mul_add(b, c), rounding);
        }
        if rounding == Rounding::Nearest && self == F32 {
            // The product is exact, so rounding twice can only go wrong at a tie or a subnormal.
            let sum = a * b + c;
            if sum.to_bits() & 0x1fff_ffff != 0x1000_0000 && sum.abs() >= f32::MIN_POSITIVE.into() {
                return (sum as f32).to_bits().into();
            }
        }
        self.fused_exactly([a, b, c], rounding)
    }

    fn fused_exactly(self, [a, b, c]: [f64; 3], rounding: Rounding) -> u64 {
        if !(a.is_finite() && b.is_finite() && c.is_finite()) {
            return self.bits(a.mul_add(b, c), rounding);
        }
        let [a, b, c] = [a, b, c].map(|value| F64.exact(value.to_bits()));
        let product = Exact {
            negative: a.negative != b.negative,
            magnitude: a.magnitude * b.magnitude,
            exponent: a.exponent + b.exponent,
        };
        let mut sum = product.plus(c);
        if sum.magnitude == 0 && product.negative != c.negative {
            sum.negative = rounding == Rounding::Down;
        }
        self.round(sum, rounding)
    }

    fn round(self, exact: Exact, rounding: Rounding) -> u64 {
        let sign = if exact.negative { self.sign() } else { 0 };
        if exact.magnitude == 0 {
            return sign;
        }
        let top = exact.exponent + exact.magnitude.ilog2() as i32;
        let unit = (top - self.fraction_bits as i32).max(self.lowest());
        // Two more bits: one for a half, and one for anything below that.
        let quarters = exact.scaled_to(unit - 2) as u64;
        let outward = rounding.is_outward(exact.negative);
        let up = match rounding {
            Rounding::Nearest => quarters & 3 == 3 || quarters & 7 == 6,
            _ => outward && quarters & 3 != 0,
        };
        let biased = ((unit - self.lowest()) as u64).min((1 << self.exponent_bits) - 1);
        let bits = (biased << self.fraction_bits) + (quarters >> 2) + u64::from(up);
        let stays_finite = !outward && rounding != Rounding::Nearest;
        sign | bits.min(self.infinity() - u64::from(stays_finite))
    }
}

impl Exact {
    /// The magnitude in units of `2^exponent`, made odd if bits were lost.
    fn scaled_to(self, exponent: i32) -> u128 {
        match exponent - self.exponent {
            shift @ ..=0 => self.magnitude << -shift,
            shift @ 1..128 => {
                self.magnitude >> shift | u128::from(self.magnitude << (128 - shift) != 0)
            }
            _ => 1,
        }
    }

    /// A sum that rounds as the exact one does.
    fn plus(self, other: Exact) -> Exact {
        if other.magnitude == 0 {
            return self;
        }
        if self.magnitude == 0 {
            return other;
        }
        let top = |term: Exact| term.exponent + term.magnitude.ilog2() as i32;
        let exponent = top(self).max(top(other)) - 124;
        let signed = |term: Exact| {
            let magnitude = term.scaled_to(exponent) as i128;
            if term.negative { -magnitude } else { magnitude }
        };
        let sum = signed(self) + signed(other);
        Exact {
            negative: sum < 0,
            magnitude: sum.unsigned_abs(),
            exponent,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_quick_rounding_agrees_with_the_exact_one_at_and_beside_every_tie() {
        for format in [F16, BF16, TF32] {
            let beyond = 2.0 * format.value(format.infinity() - 1);
            let mut values = vec![f64::MAX, f64::MIN_POSITIVE, beyond];
            for bits in 0..format.infinity() {
                let value = format.value(bits);
                assert_eq!(format.nearest(value), bits);
                let tie = value + power_of_two(format.exact(bits).exponent - 1);
                values.extend([value.next_up(), tie.next_down(), tie, tie.next_up()]);
            }
            for value in values.into_iter().flat_map(|value| [value, -value]) {
                let exact = format.round(F64.exact(value.to_bits()), Rounding::Nearest);
                assert_eq!(format.nearest(value), exact, "{value:e} in {format:?}");
            }
            assert_eq!(format.nearest(f64::INFINITY), format.infinity());
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 4000,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn rounding_to_nearest_agrees_with_the_host(a: f32, b: f32, c: f32, cancel: bool) {
            let c = if cancel { -(a * b) } else { c };
            let wide = [a, b, c].map(f64::from);
            let expected = F32.bits(a.mul_add(b, c).into(), Rounding::Nearest);
            prop_assert_eq!(F32.fused_exactly(wide, Rounding::Nearest), expected);
            prop_assert_eq!(F32.fused(wide, Rounding::Nearest), expected);
        }

        #[test]
        fn directed_roundings_are_the_neighbours_of_the_nearest(a: f64, b: f64, c: f64) {
            let [down, nearest, up] = [Rounding::Down, Rounding::Nearest, Rounding::Up]
                .map(|rounding| f64::from_bits(F64.fused_exactly([a, b, c], rounding)));
            prop_assert_eq!(nearest, a.mul_add(b, c));
            prop_assert!(down == up || down.next_up() == up);
            prop_assert!(nearest == down || nearest == up);
        }
    }
}
