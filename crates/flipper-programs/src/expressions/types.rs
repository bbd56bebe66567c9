//! The types of operands, and the values of each that compilers get wrong.

use crate::random::Random;

/// A floating-point format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    F16,
    Bf16,
    F32,
    F64,
}

/// What an operand's bits mean. Registers have only a width, so any of that width will do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Predicate,
    /// Of so many bits.
    Int(u32),
    /// A word that counts the bits of an integer of this width.
    Count(u32),
    /// A word that chooses bytes.
    Selector,
    /// Two 16-bit integers in a word.
    Pair,
    /// Four bytes in a word.
    Bytes,
    Float(Format),
    /// Two 16-bit floats in a word.
    Floats(Format),
}

pub const I16: Type = Type::Int(16);
pub const I32: Type = Type::Int(32);
pub const I64: Type = Type::Int(64);
pub const F32: Type = Type::Float(Format::F32);
pub const F64: Type = Type::Float(Format::F64);

/// The low `bits` bits.
pub fn ones(bits: u32) -> u64 {
    !u64::MAX.unbounded_shl(bits)
}

/// The number in the low `bits` bits.
pub fn number(value: u64, bits: u32, is_signed: bool) -> i128 {
    let unused = 64 - bits;
    match is_signed {
        true => ((value << unused) as i64 >> unused).into(),
        false => (value & ones(bits)).into(),
    }
}

impl Format {
    pub fn bits(self) -> u32 {
        match self {
            Format::F16 | Format::Bf16 => 16,
            Format::F32 => 32,
            Format::F64 => 64,
        }
    }

    pub fn fraction_bits(self) -> u32 {
        match self {
            Format::F16 => 10,
            Format::Bf16 => 7,
            Format::F32 => 23,
            Format::F64 => 52,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Format::F16 => "f16",
            Format::Bf16 => "bf16",
            Format::F32 => "f32",
            Format::F64 => "f64",
        }
    }

    pub fn sign(self) -> u64 {
        1 << (self.bits() - 1)
    }

    pub fn smallest_normal(self) -> u64 {
        1 << self.fraction_bits()
    }

    pub fn infinity(self) -> u64 {
        self.sign() - self.smallest_normal()
    }

    pub fn one(self) -> u64 {
        (self.infinity() >> 1) & self.infinity()
    }

    fn draw(self, random: &mut Random) -> u64 {
        let (one, unit) = (self.one(), self.smallest_normal());
        let power = |exponent: u32| (one + u64::from(exponent) * unit).min(self.infinity());
        let fraction = random.next() & (unit - 1);
        let magnitude = match random.below(24) {
            0..3 => 0,
            3..6 => one,
            6 => random.pick(&[one - unit, one + unit, one + 2 * unit]),
            7 => random.pick(&[one - 1, one + 1]),
            8 => random.pick(&[1, unit - 1, unit, unit + 1]),
            9 => fraction,
            10 => self.infinity() - u64::from(random.below(2)),
            11 => self.infinity() | unit >> 1,
            // The limits of the integer types, and of exact integers.
            12 | 13 => {
                power(random.pick(&[7, 8, 11, 15, 16, 23, 24, 31, 32, 53, 63, 64]))
                    - u64::from(random.below(2))
            }
            // Small numbers of few digits, which make ties.
            14..19 => (power(random.below(6)) - 2 * unit) | fraction & !((unit >> 3) - 1),
            19..23 => (power(random.below(14)) - 6 * unit) | fraction,
            _ => random.next() % self.infinity(),
        };
        magnitude | if random.one_in(3) { self.sign() } else { 0 }
    }
}

fn draw_integer(random: &mut Random, bits: u32) -> u64 {
    let sign = 1u64 << (bits - 1);
    let power = 1u64 << random.below(bits);
    let limit = 1u64 << (random.pick(&[7, 8, 15, 16, 23, 24, 31, 32]) % bits);
    let value = match random.below(24) {
        0 | 1 => 0,
        2 | 3 => 1,
        4 | 5 => u64::MAX,
        6 | 7 => sign,
        8 => sign - 1,
        9 => random.pick(&[sign + 1, sign - 2]),
        10..13 => random.below(17).into(),
        13 => u64::from(random.below(17)).wrapping_neg(),
        14 => power,
        15 => power - 1,
        16 => random.pick(&[power.wrapping_neg(), power + 1, !power]),
        17 | 18 => random.pick(&[limit, limit - 1, limit.wrapping_neg()]),
        19 => ones(1 + random.below(bits)) << random.below(bits),
        20 => random.next() & (power - 1),
        _ => random.next(),
    };
    value & ones(bits)
}

impl Type {
    /// 1 for a predicate.
    pub fn bits(self) -> u32 {
        match self {
            Type::Predicate => 1,
            Type::Int(bits) => bits,
            Type::Float(format) => format.bits(),
            _ => 32,
        }
    }

    /// The type that stands for all whose results are good operands of this one.
    pub fn class(self) -> Type {
        match self {
            Type::Count(_) | Type::Selector | Type::Pair | Type::Bytes => I32,
            other => other,
        }
    }

    /// A value, most often one at an edge.
    pub fn draw(self, random: &mut Random) -> u64 {
        let mut packed = |bits: u32, draw: &dyn Fn(&mut Random) -> u64| {
            let (first, are_alike) = (draw(random), random.one_in(3));
            (1..32 / bits).fold(first, |word, _| {
                word << bits | if are_alike { first } else { draw(random) }
            })
        };
        match self {
            Type::Pair => packed(16, &|random| draw_integer(random, 16)),
            Type::Bytes => packed(8, &|random| draw_integer(random, 8)),
            Type::Floats(format) => packed(16, &|random| format.draw(random)),
            Type::Predicate => random.below(2).into(),
            Type::Int(bits) => draw_integer(random, bits),
            Type::Float(format) => format.draw(random),
            Type::Count(bits) => u64::from(match random.below(16) {
                0..5 => random.pick(&[0, 1, 8, 16, 24, bits / 2, bits - 1, bits - 1]),
                5 => random.pick(&[bits, bits, bits + 1, 2 * bits, 255]),
                6 => random.below(2 * bits),
                _ => random.below(bits),
            }),
            Type::Selector => match random.below(4) {
                0 => random.pick(&[
                    0x3210, 0x7654, 0x5410, 0x7632, 0x0123, 0x9910, 0x8880, 0x4440,
                ]),
                1 => random.next() & 0x7777,
                _ => random.next() & 0xffff,
            },
        }
    }
}
