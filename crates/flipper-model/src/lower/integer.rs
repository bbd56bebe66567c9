//! Integer arithmetic.

use super::lanewise::{INTEGERS, Integer, S32, U32, general, wide, words};
use super::{Execute, Operands};
use crate::registers::{Condition, Input, Row};

fn carry(o: &mut Operands<'_>) -> Condition {
    o.condition().unwrap_or(Condition::NEVER)
}

pub(super) fn add(o: &mut Operands<'_>) -> Option<Execute> {
    let size = if o.has("64") { 2 } else { 1 };
    let (to, flags) = (o.outputs(size)?, [o.flag(), o.flag()]);
    let (a, b) = (o.integer(size)?, o.integer(size)?);
    let c = match o.instruction.name {
        "IADD3" => o.integer(size)?,
        _ => Input::constant(0),
    };
    let ones = o.negations;
    if size == 1 && !o.has("X") && !flags.iter().any(|flag| flag.is_used()) {
        return words(to[0], [a, b, c], move |[a, b, c]| {
            a.wrapping_add(b).wrapping_add(c).wrapping_add(ones)
        });
    }
    general(
        (to, flags),
        [a, b, c],
        [carry(o), carry(o)],
        move |terms, [x, y]| {
            let small = u128::from(ones + u32::from(x) + u32::from(y));
            let sum = terms.into_iter().map(u128::from).sum::<u128>() + small;
            let carries = if size == 1 { sum >> 32 } else { sum >> 64 } as u64;
            (sum as u64, [carries >= 1, carries >= 2])
        },
    )
}

/// LEA. A sign on the first source applies after the shift.
pub(super) fn shift_add(o: &mut Operands<'_>) -> Option<Execute> {
    let (to, flag) = (o.output()?, o.flag());
    let (mut a, b) = (o.word()?, o.word()?);
    let flip = std::mem::take(&mut a.flip) as u32;
    let (high, extend, ones) = (o.has("HI"), o.has("SX32"), o.negations);
    let c = if high && !extend {
        o.word()?
    } else {
        Input::constant(0)
    };
    let shift = o.immediate()? as u32;
    if !high && !o.has("X") && !flag.is_used() {
        return words(to, [a, b], move |[a, b]| {
            (a << shift ^ flip).wrapping_add(b).wrapping_add(ones)
        });
    }
    general(
        ([to, Row::SINK], [flag]),
        [a, b, c],
        [carry(o)],
        move |[a, b, c], [x]| {
            let value = if extend { a as i32 as u64 } else { c << 32 | a } << shift;
            let term = if high { value >> 32 } else { value } as u32 ^ flip;
            let sum = u64::from(term) + b + u64::from(ones) + u64::from(x);
            (sum, [sum >> 32 != 0])
        },
    )
}

pub(super) fn multiply_add(o: &mut Operands<'_>) -> Option<Execute> {
    let (high, signed) = (o.has("HI"), !o.has("U32"));
    let size = if o.has("WIDE") { 2 } else { 1 };
    let addend_size = if high { 2 } else { size };
    let (to, flag) = (o.outputs(size)?, o.flag());
    let inputs = [o.word()?, o.word()?, o.integer(addend_size)?];
    let ones = o.negations;
    if addend_size == 1 && !o.has("X") {
        return words(to[0], inputs, move |[a, b, c]| {
            a.wrapping_mul(b).wrapping_add(c).wrapping_add(ones)
        });
    }
    general((to, [flag]), inputs, [carry(o)], move |[a, b, c], [x]| {
        let extend = |factor: u64| if signed { factor as i32 as u64 } else { factor };
        let product = extend(a).wrapping_mul(extend(b));
        let sum = u128::from(product) + u128::from(c) + u128::from(ones + u32::from(x));
        (if high { sum >> 32 } else { sum } as u64, [sum >> 64 != 0])
    })
}

/// A source whose negation applies to each of its parts, with the factor that does that.
fn signed_term(o: &mut Operands<'_>) -> Option<(Input, i128)> {
    let mut input = o.word()?;
    let factor = if std::mem::take(&mut input.flip) == 0 {
        1
    } else {
        -1
    };
    Some((input, factor))
}

pub(super) fn packed_add(o: &mut Operands<'_>) -> Option<Execute> {
    if matches!(o.instruction.modifiers[..], [] | ["32"]) {
        return add(o);
    }
    let (kind, saturate) = (o.pick(INTEGERS).unwrap_or(U32), o.has("ISAT"));
    let (to, (a, x), (b, y)) = (o.outputs(1)?, signed_term(o)?, signed_term(o)?);
    wide(to, [a, b], move |packed| {
        kind.each_part(packed, |[a, b]| match x * a + y * b {
            sum if saturate => kind.clamp(sum),
            sum => sum,
        })
    })
}

/// The minimum if the predicate holds, else the maximum.
pub(super) fn extreme(o: &mut Operands<'_>) -> Option<Execute> {
    let kind = o.pick(INTEGERS).unwrap_or(S32);
    let floor = if o.has("RELU") { 0 } else { i128::MIN };
    if o.has("RELU") && !kind.signed {
        return None;
    }
    // The decoder admits only PT for the predicates before or after the destination.
    let _ = (o.flag(), o.flag());
    let (to, _, _) = (o.outputs(kind.words())?, o.flag(), o.flag());
    let a = o.integer(kind.words())?;
    let (b, factor, c) = match o.instruction.name {
        "VIADDMNMX" => signed_term(o).and_then(|(b, factor)| Some((b, Some(factor), o.word()?)))?,
        "VIMNMX3" => (o.word()?, None, o.word()?),
        _ => (a.clone(), None, o.integer(kind.words())?),
    };
    general(
        (to, []),
        [a, b, c],
        [o.condition()?],
        move |packed, [least]| {
            let pick = |a: i128, b: i128| if least { a.min(b) } else { a.max(b) };
            let result = kind.each_part(packed, |[a, b, c]| {
                let first = factor.map_or(pick(a, b), |factor| kind.value((a + factor * b) as u64));
                pick(first, c).max(floor)
            });
            (result, [])
        },
    )
}

pub(super) fn dot_product(o: &mut Operands<'_>) -> Option<Execute> {
    let kinds: Vec<Integer> = o.all(INTEGERS).collect();
    let [first, second] = kinds[..] else {
        return None;
    };
    let skip = if o.has("2A.HI") { 16 } else { 0 };
    wide(
        o.outputs(1)?,
        [o.word()?, o.word()?, o.word()?],
        move |[a, b, c]| {
            let product =
                |n| first.value(a >> (n * first.bits)) * second.value(b >> (skip + 8 * n));
            c.wrapping_add((0..32 / first.bits).map(product).sum::<i128>() as u64)
        },
    )
}

pub(super) fn difference(o: &mut Operands<'_>) -> Option<Execute> {
    let bytes = o.instruction.name == "VABSDIFF4";
    let kind = Integer {
        bits: if bytes { 8 } else { 32 },
        signed: o.pick(INTEGERS).is_none(),
    };
    let accumulate = o.has("ACC");
    wide(
        o.outputs(1)?,
        [o.word()?, o.word()?, o.word()?],
        move |[a, b, c]| {
            let distances = kind.each_part([a, b], |[a, b]| (a - b).abs());
            match (bytes, accumulate) {
                (false, _) => c + distances,
                (true, false) => distances,
                (true, true) => {
                    c + distances
                        .to_le_bytes()
                        .into_iter()
                        .map(u64::from)
                        .sum::<u64>()
                }
            }
        },
    )
}
