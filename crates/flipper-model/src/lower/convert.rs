//! Conversions between number formats.

use super::lanewise::{INTEGERS, S32, wide};
use super::operands::words_of;
use super::{Execute, Operands};
use crate::float::{BF16, F16, F32, F64, Format, Rounding};

const FORMATS: &[(&str, Format)] = &[("F16", F16), ("BF16", BF16), ("F32", F32), ("F64", F64)];

pub(super) fn float_to_float(o: &mut Operands<'_>) -> Option<Execute> {
    let into = o.pick(FORMATS).unwrap_or(F32);
    let from = o.all(FORMATS).last().unwrap_or(F32);
    let (rounding, flush, whole) = (o.rounding(), o.has("FTZ"), o.instruction.name == "FRND");
    let (to, input) = (o.outputs(words_of(into))?, o.float(from)?);
    let shift = o.part_shift();
    wide(to, [input], move |[bits]| {
        let bits = from.flush(bits >> shift, flush && from == F32);
        let value = from.value(bits);
        if value.is_nan() && (from == F64 || into == F64) {
            return into.nan_like(from, bits);
        }
        let value = if whole {
            rounding.to_whole(value)
        } else {
            value
        };
        into.flush(into.bits(value, rounding), flush && into == F32)
    })
}

/// HADD2.F32, which adds nothing to one half.
pub(super) fn widen_half(o: &mut Operands<'_>) -> Option<Execute> {
    let (to, _, (input, [shift, _])) = (o.outputs(1)?, o.pair()?, o.pair()?);
    wide(to, [input], move |[bits]| {
        F32.bits(F16.value(bits >> shift), Rounding::Nearest)
    })
}

pub(super) fn pack_floats(o: &mut Operands<'_>) -> Option<Execute> {
    let (format, rounding, rectify) = (o.pick(FORMATS)?, o.rounding(), o.has("RELU"));
    wide(
        o.outputs(1)?,
        [o.float(F32)?, o.float(F32)?],
        move |sources| {
            let [high, low] = sources.map(|bits| match F32.value(bits) {
                value if rectify && value <= 0.0 => 0,
                value => format.bits(value, rounding),
            });
            high << 16 | low
        },
    )
}

pub(super) fn float_to_integer(o: &mut Operands<'_>) -> Option<Execute> {
    let (into, from) = (
        o.pick(INTEGERS).unwrap_or(S32),
        o.pick(FORMATS).unwrap_or(F32),
    );
    let (rounding, flush) = (o.rounding(), o.has("FTZ"));
    let nan = if o.has("NTZ") {
        0
    } else {
        into.value(1 << (into.bits - 1))
    };
    let (to, input) = (o.outputs(into.words())?, o.float(from)?);
    let shift = o.part_shift();
    wide(to, [input], move |[bits]| {
        match from.value(from.flush(bits >> shift, flush)) {
            value if value.is_nan() => nan as u64,
            value => into.clamp(rounding.to_whole(value) as i128) as u64,
        }
    })
}

pub(super) fn integer_to_float(o: &mut Operands<'_>) -> Option<Execute> {
    let (into, from) = (
        o.pick(FORMATS).unwrap_or(F32),
        o.pick(INTEGERS).unwrap_or(S32),
    );
    let (to, input) = (o.outputs(words_of(into))?, o.integer(from.words())?);
    let (rounding, shift) = (o.rounding(), o.part_shift());
    wide(to, [input], move |[bits]| {
        into.integer(from.value(bits >> shift), rounding)
    })
}

pub(super) fn saturate(o: &mut Operands<'_>) -> Option<Execute> {
    let into = o.pick(INTEGERS)?;
    wide(o.outputs(1)?, [o.word()?], move |[bits]| {
        into.clamp(S32.value(bits)) as u64
    })
}

/// Saturates two sources, and shifts them into the low end of the third.
pub(super) fn pack_integers(o: &mut Operands<'_>) -> Option<Execute> {
    let (into, rounding, floats) = (o.pick(INTEGERS)?, o.rounding(), o.has("F32"));
    let (to, inputs) = (o.outputs(1)?, [o.word()?, o.word()?, o.word()?]);
    let shift = o.part_shift();
    wide(to, inputs, move |[a, b, rest]| {
        [a, b].into_iter().fold(rest >> shift, |packed, bits| {
            let value = match floats {
                true => rounding.to_whole(F32.value(bits)) as i128,
                false => S32.value(bits),
            };
            packed << into.bits | into.clamp(value) as u64 & ((1 << into.bits) - 1)
        })
    })
}
