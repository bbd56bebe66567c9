//! Moves, logic, shifts and permutations.

use flipper_sass::op::{Operand, Value};

use super::lanewise::{INTEGERS, general, pure, wide, words};
use super::{Execute, Operands};
use crate::lanes::{self, all_if};
use crate::registers::Row;

fn width(o: &Operands<'_>) -> u16 {
    if o.has("64") { 2 } else { 1 }
}

pub(super) fn copy(o: &mut Operands<'_>) -> Option<Execute> {
    match width(o) {
        1 => words(o.output()?, [o.word()?], |[a]| a),
        _ => wide(o.outputs(2)?, [o.integer(2)?], |[a]| a),
    }
}

pub(super) fn select(o: &mut Operands<'_>) -> Option<Execute> {
    let size = width(o);
    let to: [Row; 2] = o.outputs(size)?;
    let (a, b, condition) = (o.integer(size)?, o.integer(size)?, o.condition()?);
    pure(move |registers, mask| {
        let first = registers.test(condition);
        for (to, a, b) in [(to[0], &a.low, &b.low), (to[1], &a.high, &b.high)] {
            if to != Row::SINK {
                let mut chosen = *registers.source(b);
                lanes::blend(&mut chosen, registers.source(a), first);
                registers.write(to, &chosen, mask);
            }
        }
    })
}

/// The function of three bits whose truth table is `table`, applied to each bit of a word.
#[inline]
pub(super) fn truth_table(table: u64) -> impl Fn([u32; 3]) -> u32 + Copy {
    let t: [u32; 8] = std::array::from_fn(|row| all_if(table >> row & 1 == 1));
    move |[a, b, c]| {
        let choose = |bit: u32, clear: u32, set: u32| clear ^ (clear ^ set) & bit;
        let half = |at: usize| {
            choose(
                b,
                choose(c, t[at], t[at + 1]),
                choose(c, t[at + 2], t[at + 3]),
            )
        };
        choose(a, half(0), half(4))
    }
}

pub(super) fn logic(o: &mut Operands<'_>) -> Option<Execute> {
    let (flag, to) = (o.flag(), o.output()?);
    let inputs = [o.word()?, o.word()?, o.word()?];
    let function = truth_table(o.immediate()?);
    if !flag.is_used() {
        return words(to, inputs, function);
    }
    let both = o.has("PAND");
    general(
        ([to, Row::SINK], [flag]),
        inputs,
        [o.condition()?],
        move |values, [other]| {
            let result = function(values.map(|value| value as u32));
            let holds = if both {
                result != 0 && other
            } else {
                result != 0 || other
            };
            (result.into(), [holds])
        },
    )
}

/// SHF shifts the 64 bits of its third and first sources, and keeps one half.
pub(super) fn shift(o: &mut Operands<'_>) -> Option<Execute> {
    let kind = o.pick(INTEGERS)?;
    let (left, wrap) = (o.has("L"), o.has("W"));
    let half = if o.has("HI") { 32 } else { 0 };
    let (keep, most) = (if wrap { kind.bits - 1 } else { u32::MAX }, kind.bits);
    let limit = move |count: u32| (count & keep).min(most);
    let fixed = match o.instruction.operands.get(2)? {
        Operand::Data {
            value: Value::Immediate(count, _),
            ..
        } => Some(limit(*count as u32)),
        _ => None,
    };
    let (to, inputs) = (o.output()?, [o.word()?, o.word()?, o.word()?]);
    // By a constant, it is usually 32 bits from within the 64.
    let start = fixed.and_then(|count| {
        if left {
            u32::checked_sub(half, count)
        } else {
            Some(half + count)
        }
    });
    match start {
        Some(n @ 1..32) => words(to, inputs, move |[low, _, high]| {
            low >> n | high << (32 - n)
        }),
        Some(n @ 32..64) if kind.signed => words(to, inputs, move |[_, _, high]| {
            (high as i32 >> (n - 32)) as u32
        }),
        Some(n @ 32..64) => words(to, inputs, move |[_, _, high]| high >> (n - 32)),
        None if most == 32 && left && half == 0 => words(to, inputs, move |[low, count, _]| {
            low.unbounded_shl(count & keep)
        }),
        None if most == 32 && !left && half == 32 && !kind.signed => {
            words(to, inputs, move |[_, count, high]| {
                high.unbounded_shr(count & keep)
            })
        }
        _ => words(to, inputs, move |[low, count, high]| {
            let (value, count) = (u64::from(high) << 32 | u64::from(low), limit(count));
            let shifted = match (left, kind.signed) {
                (true, _) => value.unbounded_shl(count),
                (false, true) => (value as i64).unbounded_shr(count) as u64,
                (false, false) => value.unbounded_shr(count),
            };
            (shifted >> half) as u32
        }),
    }
}

pub(super) fn permute(o: &mut Operands<'_>) -> Option<Execute> {
    // The plain selector that each value of a mode's two bits stands for.
    let mode = o.pick(&[
        ("F4E", [0x3210, 0x4321, 0x5432, 0x6543]),
        ("B4E", [0x5670, 0x6701, 0x7012, 0x0123]),
        ("RC8", [0x0000, 0x1111, 0x2222, 0x3333]),
        ("ECL", [0x3210, 0x3211, 0x3222, 0x3333]),
        ("ECR", [0x0000, 0x1110, 0x2210, 0x3210]),
        ("RC16", [0x1010, 0x3232, 0x1010, 0x3232]),
    ]);
    words(
        o.output()?,
        [o.word()?, o.word()?, o.word()?],
        move |[low, selector, high]| {
            let selector = mode.map_or(selector, |mode: [u32; 4]| mode[selector as usize & 3]);
            let bytes = (u64::from(high) << 32 | u64::from(low)).to_le_bytes();
            u32::from_le_bytes([0, 4, 8, 12].map(|shift| {
                let byte = bytes[(selector >> shift) as usize & 7];
                if selector >> shift & 8 == 0 {
                    byte
                } else {
                    (byte as i8 >> 7) as u8
                }
            }))
        },
    )
}

pub(super) fn field(o: &mut Operands<'_>) -> Option<Execute> {
    let (wrap, signed) = (o.has("W"), !o.has("U32"));
    let limit = move |count: u32| if wrap { count % 32 } else { count.min(32) };
    let (to, inputs) = (o.output()?, [o.word()?, o.word()?]);
    if o.instruction.name == "BMSK" {
        return words(to, inputs, move |[start, width]| {
            (!u32::MAX.unbounded_shl(limit(width))).unbounded_shl(limit(start))
        });
    }
    words(to, inputs, move |[value, width]| {
        let unused = 32 - limit(width);
        match value.unbounded_shl(unused) {
            top if signed => (top as i32).unbounded_shr(unused) as u32,
            top => top.unbounded_shr(unused),
        }
    })
}

pub(super) fn unary(o: &mut Operands<'_>) -> Option<Execute> {
    let (to, input) = (o.output()?, [o.word()?]);
    let (signed, as_shift) = (!o.has("U32"), o.has("SH"));
    match o.instruction.name {
        "BREV" => words(to, input, |[a]| a.reverse_bits()),
        "POPC" => words(to, input, |[a]| a.count_ones()),
        "IABS" => words(to, input, |[a]| (a as i32).unsigned_abs()),
        _ => words(to, input, move |[a]| {
            let bits = a ^ all_if(signed && (a as i32) < 0);
            let place = bits.checked_ilog2();
            place.map_or(u32::MAX, |place| if as_shift { 31 - place } else { place })
        }),
    }
}
