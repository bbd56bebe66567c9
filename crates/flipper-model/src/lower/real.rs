//! Floating-point arithmetic.

use std::f64::consts::TAU;

use super::lanewise::{general, wide, words};
use super::{Execute, Operands};
use crate::float::{BF16, F16, F32, F64, Format, Rounding};
use crate::lanes;
use crate::registers::{Input, Row, Source};

const HALVES: &[(&str, Format)] = &[("F16", F16), ("BF16", BF16)];

/// The three sources of the fused multiply-add that an addition or multiplication amounts to.
/// `number` makes a source of a constant.
fn fused_sources<T>(
    o: &mut Operands<'_>,
    mut source: impl FnMut(&mut Operands<'_>) -> Option<T>,
    number: impl Fn(f64) -> T,
) -> Option<[T; 3]> {
    // The zero that changes no sum.
    let zero = if o.rounding() == Rounding::Down {
        0.0
    } else {
        -0.0
    };
    let (a, b) = (source(o)?, source(o)?);
    Some(match &o.instruction.name[1..4] {
        "ADD" => [a, number(1.0), b],
        "MUL" => [a, b, number(zero)],
        _ => [a, b, source(o)?],
    })
}

fn scalar_sources(o: &mut Operands<'_>, format: Format) -> Option<[Input; 3]> {
    let number = |value| Input::constant(format.bits(value, Rounding::Nearest));
    fused_sources(o, |o| o.float(format), number)
}

/// A fused multiply-add with the instruction's modifiers.
#[inline]
fn fused(o: &Operands<'_>) -> impl Fn(Format, [u64; 3]) -> u64 + use<> {
    let (rounding, flush, saturate) = (o.rounding(), o.has("FTZ"), o.has("SAT"));
    let scales = [
        ("D8", 0.125),
        ("D4", 0.25),
        ("D2", 0.5),
        ("M2", 2.0),
        ("M4", 4.0),
        ("M8", 8.0),
    ];
    let (scale, rectify) = (o.pick(&scales).unwrap_or(1.0), o.has("RELU"));
    #[inline(always)]
    move |format, sources| {
        let [a, b, c] = sources.map(|bits| format.value(format.flush(bits, flush)));
        let bits = format.flush(format.fused([a * scale, b, c], rounding), flush);
        match format.value(bits) {
            value if rectify && value <= 0.0 => 0,
            _ if !saturate => bits,
            value if value > 0.0 => format.bits(value.min(1.0), rounding),
            _ => 0,
        }
    }
}

pub(super) fn single(o: &mut Operands<'_>) -> Option<Execute> {
    let function = fused(o);
    wide(o.outputs(1)?, scalar_sources(o, F32)?, move |sources| {
        function(F32, sources)
    })
}

/// FADD2, FMUL2 and FFMA2.
pub(super) fn singles(o: &mut Operands<'_>) -> Option<Execute> {
    let (function, to) = (fused(o), o.outputs(2)?);
    let number = |value| Input::constant(F32.bits(value, Rounding::Nearest) * 0x1_0000_0001);
    let sources = fused_sources(o, |o| o.two_floats(), number)?;
    wide(to, sources, move |pairs| {
        let half = |shift: u32| function(F32, pairs.map(|pair| u64::from((pair >> shift) as u32)));
        half(32) << 32 | half(0)
    })
}

/// FHADD and FHFMA, whose sources but the last are halves.
pub(super) fn mixed(o: &mut Operands<'_>) -> Option<Execute> {
    let (format, function) = (o.pick(HALVES).unwrap_or(F16), fused(o));
    let (to, a, x) = (o.outputs(1)?, o.float(format)?, o.part_shift());
    let (b, y) = match o.instruction.name {
        "FHFMA" => (o.float(format)?, o.part_shift()),
        _ => (Input::constant(format.bits(1.0, Rounding::Nearest)), 0),
    };
    wide(to, [a, b, o.float(F32)?], move |[a, b, c]| {
        let widen = |bits| F32.bits(format.value(bits), Rounding::Nearest);
        function(F32, [widen(a >> x), widen(b >> y), c])
    })
}

/// Double precision passes a NaN on, where the narrower formats make their own.
pub(super) fn double(o: &mut Operands<'_>) -> Option<Execute> {
    let rounding = o.rounding();
    let (to, mut sources) = (o.outputs(2)?, scalar_sources(o, F64)?);
    let signs = sources.each_mut().map(|source| {
        (
            std::mem::replace(&mut source.keep, u64::MAX),
            std::mem::take(&mut source.flip),
        )
    });
    wide(to, sources, move |bits| {
        let value = |n: usize| f64::from_bits(bits[n] & signs[n].0 ^ signs[n].1);
        match [1, 2, 0].into_iter().find(|&n| value(n).is_nan()) {
            Some(n) => F64.nan_like(F64, bits[n]),
            None => F64.fused([0, 1, 2].map(value), rounding),
        }
    })
}

pub(super) fn pairs(o: &mut Operands<'_>) -> Option<Execute> {
    let (format, function, to) = (o.half_format(), fused(o), o.outputs(1)?);
    let number = |value| {
        (
            Input::constant(format.bits(value, Rounding::Nearest)),
            [0, 0],
        )
    };
    let [(a, x), (b, y), (c, z)] = fused_sources(o, |o| o.pair(), number)?;
    let both = move |[a, b, c]: [u64; 3]| {
        let half = |n: usize| function(format, [a >> x[n], b >> y[n], c >> z[n]]);
        half(1) << 16 | half(0)
    };
    // Compilers load constants this way.
    if let [Some(a), Some(b), Some(c)] = [&a, &b, &c].map(constant) {
        let value = both([a, b, c]) as u32;
        return words(to[0], [], move |[]| value);
    }
    wide(to, [a, b, c], both)
}

fn constant(input: &Input) -> Option<u64> {
    let bits = match &input.low {
        Source::Immediate(lanes) => lanes[0],
        Source::Row(row) => (*row == Row::ZERO).then_some(0)?,
    };
    Some(u64::from(bits) & input.keep ^ input.flip)
}

pub(super) fn select(o: &mut Operands<'_>) -> Option<Execute> {
    let (flush, to) = (o.has("FTZ"), o.outputs(1)?);
    let inputs = [o.float(F32)?, o.float(F32)?];
    general(
        (to, []),
        inputs,
        [o.condition()?],
        move |[a, b], [first]| (F32.flush(if first { a } else { b }, flush), []),
    )
}

/// The minimum if the predicate holds, else the maximum.
pub(super) fn extreme(o: &mut Operands<'_>) -> Option<Execute> {
    let pairs = o.instruction.name == "HMNMX2";
    let format = if pairs { o.half_format() } else { F32 };
    let (flush, keep_nan, xor_sign) = (o.has("FTZ"), o.has("NAN"), o.has("XORSIGN"));
    let pick = move |a: u64, b: u64, least: bool| {
        format.extreme(
            [a, b].map(|bits| format.flush(bits, flush)),
            least,
            keep_nan,
        )
    };
    // XORSIGN takes the signs from before any magnitude is taken.
    let raw = |input: &Input| Input {
        keep: u64::MAX,
        ..input.clone()
    };
    let signed = move |bits: u64, signs: u64| match xor_sign && bits != format.nan() {
        true => bits & !format.sign() | signs & format.sign(),
        false => bits,
    };
    let to = o.outputs(1)?;
    if pairs {
        let ((a, x), (b, y)) = (o.pair()?, o.pair()?);
        let (c, z) = o.pair().unwrap_or((b.clone(), y));
        let inputs = [raw(&a), raw(&b), a, b, c];
        return general(
            (to, []),
            inputs,
            [o.condition()?],
            move |[p, q, a, b, c], [least]| {
                let half = |n: usize| {
                    let first = pick(a >> x[n], b >> y[n], least);
                    signed(pick(first, c >> z[n], least), p >> x[n] ^ q >> y[n])
                };
                (half(1) << 16 | half(0), [])
            },
        );
    }
    let (a, b) = (o.float(F32)?, o.float(F32)?);
    let c = match o.instruction.name {
        "FMNMX3" => o.float(F32)?,
        _ => b.clone(),
    };
    let inputs = [raw(&a), raw(&b), a, b, c];
    general(
        (to, []),
        inputs,
        [o.condition()?],
        move |[p, q, a, b, c], [least]| (signed(pick(pick(a, b, least), c, least), p ^ q), []),
    )
}

/// FCHK: whether a division needs the slow path. That path is right for all operands, so only
/// the lanes that take it depend on the exact limits.
pub(super) fn check_division(o: &mut Operands<'_>) -> Option<Execute> {
    let outputs = ([Row::SINK; 2], [o.flag()]);
    general(
        outputs,
        [o.float(F32)?, o.float(F32)?],
        [],
        |operands, []| {
            let [a, b] = operands.map(|bits| (bits >> 23 & 0xff) as i32 - 127);
            let fast = (-102..128).contains(&a)
                && (-125..125).contains(&b)
                && (-124..127).contains(&(a - b));
            (0, [!fast])
        },
    )
}

/// MUFU. Sines and cosines are of whole turns.
pub(super) fn function(o: &mut Operands<'_>) -> Option<Execute> {
    let name = *o.instruction.modifiers.first()?;
    let function: fn(f64) -> f64 = match name {
        "RCP" | "RCP64H" => f64::recip,
        "RSQ" | "RSQ64H" => |x| x.sqrt().recip(),
        "SQRT" => f64::sqrt,
        "EX2" => f64::exp2,
        "LG2" => f64::log2,
        "SIN" => |x| (x.fract() * TAU).sin(),
        "COS" => |x| (x.fract() * TAU).cos(),
        "TANH" => f64::tanh,
        _ => return None,
    };
    let pairs = o.pick(&[("F16x2", F16), ("BF16x2", BF16)]);
    let format = pairs.or(o.pick(HALVES)).unwrap_or(F32);
    let (upper, reciprocal) = (name.ends_with("64H"), name.starts_with('R'));
    let flush = name != "TANH" && format != F16;
    let to = o.output()?;
    let input = match o.immediate() {
        Some(bits) => Input::constant(if upper { bits >> 32 } else { bits }),
        None => o.float(format)?,
    };
    let shift = o.part_shift();
    Some(Box::new(move |registers, context, mask| {
        let approximation = &mut *context.approximation;
        approximation.rounded |= reciprocal;
        approximation.inexact |= !reciprocal;
        let mut values = registers.read(&input).words();
        for lane in lanes::each(mask) {
            let bits = u64::from(values[lane]);
            values[lane] = if upper {
                upper_half(
                    function(F64.value(F64.flush(bits << 32, true))),
                    approximation.rounding,
                )
            } else {
                let of = |bits: u64| {
                    let value = function(format.value(format.flush(bits, flush)));
                    format.flush(format.bits(value, approximation.rounding), flush) as u32
                };
                pairs.map_or(0, |_| of(bits >> 16) << 16) | of(bits >> shift)
            };
        }
        registers.write(to, &values, mask);
        Ok(())
    }))
}

/// Rounds a double to its upper word.
fn upper_half(value: f64, rounding: Rounding) -> u32 {
    let bits = F64.flush(F64.bits(value, rounding), true);
    let increment = match rounding {
        Rounding::Nearest => 1 << 31,
        Rounding::Up => u32::MAX.into(),
        Rounding::Down | Rounding::Zero => 0,
    };
    ((bits + increment) >> 32) as u32
}
