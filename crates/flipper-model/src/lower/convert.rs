//! Conversions between number formats.

use super::lanewise::{INTEGERS, S32, wide};
use super::operands::words_of;
use super::{Execute, Operands};
use crate::float::{BF16, F16, F32, F64, Format, Rounding, TF32};
use crate::narrow::{self, NARROW, Narrow};
use crate::registers::Input;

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

/// A type that F2FP reads or writes.
#[derive(Clone, Copy)]
enum Packed {
    Wide(Format),
    Narrow(Narrow),
    Power,
}

impl Packed {
    fn named(name: &str) -> Option<Packed> {
        let wide = FORMATS
            .iter()
            .chain(&[("TF32", TF32)])
            .map(|&(name, format)| (name, Packed::Wide(format)));
        let narrow = NARROW
            .iter()
            .map(|&(name, narrow)| (name, Packed::Narrow(narrow)));
        let mut all = wide.chain(narrow).chain([("E8", Packed::Power)]);
        Some(all.find(|&(other, _)| other == name)?.1)
    }

    fn width(self) -> u32 {
        match self {
            Packed::Wide(F32 | TF32) => 32,
            Packed::Wide(_) => 16,
            Packed::Narrow(narrow) => narrow.width(),
            Packed::Power => 8,
        }
    }
}

/// F2FP converts two floats or a packed pair, and may shift the results into the low end of a
/// further source.
pub(super) fn pack_floats(o: &mut Operands<'_>) -> Option<Execute> {
    let mut types = o
        .instruction
        .modifiers
        .iter()
        .filter_map(|name| Packed::named(name));
    let (into, from) = (types.next()?, types.next()?);
    let (rounding, rectify, saturate) = (o.rounding(), o.has("RELU"), o.has("SATFINITE"));
    let convert = move |bits: u64| {
        let value = match from {
            Packed::Wide(format) => format.value(bits),
            Packed::Narrow(narrow) => narrow.value(bits),
            Packed::Power => narrow::power(bits),
        };
        match into {
            _ if rectify && value <= 0.0 => 0,
            Packed::Wide(format) => format.saturate(format.bits(value, rounding), saturate),
            Packed::Narrow(narrow) => narrow.bits(value),
            Packed::Power => narrow::to_power(bits, rounding, saturate),
        }
    };
    let (to, first, shift) = (o.outputs(1)?, o.word()?, o.part_shift());
    if o.has("PACK_B") {
        return wide(to, [first], move |[bits]| convert(bits) << 13);
    }
    // Compilers widen with a scale of 1 for each. No other has been seen.
    if o.has("UNPACK_B") && o.immediate().is_some_and(|scales| scales != 0x7f7f) {
        return None;
    }
    let (second, [high, low]) = match from {
        Packed::Wide(F32) => (o.word()?, [0, 0]),
        _ => (first.clone(), [shift + from.width(), shift]),
    };
    let rest = o.word().unwrap_or(Input::constant(0));
    let (width, kept) = (into.width(), o.part_shift());
    wide(to, [first, second, rest], move |[a, b, rest]| {
        (rest >> kept << width | convert(a >> high)) << width | convert(b >> low)
    })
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
    let to = o.outputs(words_of(into))?;
    // An immediate is the upper word of a 64-bit source.
    let input = match (from.bits == 64).then(|| o.immediate()).flatten() {
        Some(upper) => Input::constant(upper << 32),
        None => o.integer(from.words())?,
    };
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
