//! Instructions that pass values between the active lanes.

use std::array;

use flipper_sass::op::Operand;

use super::lanewise::pure;
use super::{Execute, Operands};
use crate::float::F32;
use crate::lanes::{self, EVERY_LANE, all_if};

pub(super) fn vote(o: &mut Operands<'_>) -> Option<Execute> {
    let uniform =
        matches!(o.instruction.operands.get(1)?, Operand::Predicate(flag) if flag.uniform);
    let (to, flag, condition) = (o.output()?, o.flag(), o.condition()?);
    let (any, equal) = (o.has("ANY"), o.has("EQ"));
    pure(move |registers, mask| {
        let ayes = registers.test(condition) & mask;
        let holds = if any {
            ayes != 0
        } else {
            ayes == mask || equal && ayes == 0
        };
        let written = mask | all_if(uniform);
        registers.write(to, &[ayes; 32], written);
        registers.set(flag, all_if(holds), written);
    })
}

/// SHFL. What an inactive lane gives is undefined; here it is 0.
pub(super) fn shuffle(o: &mut Operands<'_>) -> Option<Execute> {
    let (flag, to) = (o.flag(), o.output()?);
    let inputs = [o.word()?, o.word()?, o.word()?];
    let mode = o.pick(&[("IDX", 0), ("UP", 1), ("DOWN", 2), ("BFLY", 3)])?;
    pure(move |registers, mask| {
        let [values, distances, limits] = inputs.each_ref().map(|input| registers.read(input));
        let (mut results, mut valid) = ([0; 32], 0);
        for lane in lanes::each(mask) {
            let (own, limit) = (lane as i32, limits.word(lane) as i32);
            let (distance, segment) = (distances.word(lane) as i32 & 31, limit >> 8 & 31);
            let bound = own & segment | limit & 31 & !segment;
            let other = match mode {
                0 => own & segment | distance & !segment,
                1 => own - distance,
                2 => own + distance,
                _ => own ^ distance,
            };
            let inside = if mode == 1 {
                other >= bound
            } else {
                other <= bound
            };
            let source = if inside { other as usize } else { lane };
            results[lane] = values.word(source) & all_if(lanes::contains(mask, source));
            valid |= u32::from(inside) << lane;
        }
        registers.write(to, &results, mask);
        registers.set(flag, valid, mask);
    })
}

/// MATCH.
pub(super) fn find_alike(o: &mut Operands<'_>) -> Option<Execute> {
    let (all, words) = (o.has("ALL"), if o.has("U64") { 2 } else { 1 });
    let (flag, to, input) = (o.flag(), o.output()?, o.integer(words)?);
    pure(move |registers, mask| {
        let values = registers.read(&input);
        for (_, alike) in lanes::partition(array::from_fn(|lane| values.wide(lane)), mask) {
            let result = alike & all_if(!all || alike == mask);
            registers.write(to, &[result; 32], alike);
            registers.set(flag, result, alike);
        }
    })
}

pub(super) fn reduce(o: &mut Operands<'_>) -> Option<Execute> {
    type Operation = fn(u32, u32) -> u32;
    let operations: [(&str, Operation); 5] = [
        ("OR", |a, b| a | b),
        ("XOR", |a, b| a ^ b),
        ("SUM", u32::wrapping_add),
        ("MIN", u32::min),
        ("MAX", u32::max),
    ];
    let operation = o.pick(&operations).unwrap_or(|a, b| a & b);
    let bias = u32::from(o.has("S32") && (o.has("MIN") || o.has("MAX"))) << 31;
    let (to, input) = (o.output()?, o.word()?);
    pure(move |registers, mask| {
        let values = registers.read(&input);
        let result = lanes::each(mask)
            .map(|lane| values.word(lane) ^ bias)
            .reduce(operation);
        registers.write(to, &[result.unwrap_or(0) ^ bias; 32], EVERY_LANE);
    })
}

/// CREDUX of floats.
pub(super) fn reduce_floats(o: &mut Operands<'_>) -> Option<Execute> {
    let kinds = [
        ("MIN", (true, false)),
        ("MINABS", (true, true)),
        ("MAX", (false, false)),
        ("MAXABS", (false, true)),
    ];
    let ((least, absolute), keep_nan) = (o.pick(&kinds)?, o.has("NAN"));
    let (to, mut input) = (o.output()?, o.word()?);
    input.keep = !(u64::from(absolute) * F32.sign());
    pure(move |registers, mask| {
        let values = registers.read(&input);
        let result = lanes::each(mask).fold(values.wide(lanes::first(mask)), |all, lane| {
            F32.extreme([all, values.wide(lane)], least, keep_nan)
        });
        registers.write(to, &[result as u32; 32], EVERY_LANE);
    })
}

/// ELECT chooses the lowest active lane.
pub(super) fn elect(o: &mut Operands<'_>) -> Option<Execute> {
    let (flag, to) = (o.flag(), o.output()?);
    o.take(|operand| {
        matches!(operand, Operand::Predicate(predicate) if predicate.is_always()).then_some(())
    })?;
    pure(move |registers, mask| {
        let leader = lanes::first(mask);
        registers.write(to, &[leader as u32; 32], EVERY_LANE);
        registers.set(flag, 1 << leader, mask);
    })
}

/// R2UR takes the first lane's value, and its predicate holds in the lanes that have another.
pub(super) fn make_uniform(o: &mut Operands<'_>) -> Option<Execute> {
    let (flag, to, input) = (o.flag(), o.output()?, o.word()?);
    pure(move |registers, mask| {
        let values = registers.read(&input).words();
        let value = values[lanes::first(mask)];
        registers.write(to, &[value; 32], EVERY_LANE);
        registers.set(flag, lanes::such_that(|lane| values[lane] != value), mask);
    })
}
