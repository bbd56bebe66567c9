//! Comparisons, and instructions on predicates.

use std::array;

use flipper_sass::op::Predicate;

use super::bits::truth_table;
use super::lanewise::{INTEGERS, S32, general, pure};
use super::{Execute, Operands};
use crate::float::{F32, F64, Rounding};
use crate::lanes::{self, all_if};
use crate::registers::{Condition, Flag, Row};

const LESS: u8 = 1;
const EQUAL: u8 = 2;
const GREATER: u8 = 4;
const UNORDERED: u8 = 8;

/// Each test, as the set of outcomes for which it holds.
#[rustfmt::skip]
const TESTS: &[(&str, u8)] = &[
    ("F", 0), ("LT", 1), ("EQ", 2), ("LE", 3), ("GT", 4), ("NE", 5), ("GE", 6), ("NUM", 7),
    ("NAN", 8), ("LTU", 9), ("EQU", 10), ("LEU", 11), ("GTU", 12), ("NEU", 13), ("GEU", 14), ("T", 15),
];

/// How the test is combined with a third predicate.
fn combiner(o: &Operands<'_>) -> Option<impl Fn(u32, u32) -> u32 + Copy + use<>> {
    let (both, one) = o.pick(&[("AND", (!0, 0)), ("OR", (!0, !0)), ("XOR", (0, !0))])?;
    Some(move |a: u32, b: u32| a & b & both | (a ^ b) & one)
}

pub(super) fn compare_integers(o: &mut Operands<'_>) -> Option<Execute> {
    let (test, combine) = (o.pick(TESTS)?, combiner(o)?);
    let kind = o.pick(INTEGERS).unwrap_or(S32);
    let flags = [o.flag(), o.flag()];
    let (a, b) = (o.integer(kind.words())?, o.integer(kind.words())?);
    let other = o.condition()?;
    // Where the upper words are equal, `.EX` takes the outcome for the lower ones.
    let on_equal = o.condition().unwrap_or(match test & EQUAL {
        0 => Condition::NEVER,
        _ => Condition::ALWAYS,
    });
    let (on_less, on_greater) = (all_if(test & LESS != 0), all_if(test & GREATER != 0));
    let bias = u64::from(kind.signed) << (kind.bits - 1);
    pure(move |registers, mask| {
        let (less, equal) = if kind.bits == 32 {
            let (a, b, bias) = (
                registers.source(&a.low),
                registers.source(&b.low),
                bias as u32,
            );
            (
                lanes::such_that(|lane| a[lane] ^ bias < b[lane] ^ bias),
                lanes::such_that(|lane| a[lane] == b[lane]),
            )
        } else {
            let (a, b) = (registers.read(&a), registers.read(&b));
            (
                lanes::such_that(|lane| a.wide(lane) ^ bias < b.wide(lane) ^ bias),
                lanes::such_that(|lane| a.wide(lane) == b.wide(lane)),
            )
        };
        let holds =
            less & on_less | equal & registers.test(on_equal) | !(less | equal) & on_greater;
        let other = registers.test(other);
        registers.set(flags[0], combine(holds, other), mask);
        registers.set(flags[1], combine(!holds, other), mask);
    })
}

fn outcome(a: f64, b: f64) -> u8 {
    a.partial_cmp(&b)
        .map_or(UNORDERED, |order| 1 << (order as i8 + 1))
}

pub(super) fn compare_floats(o: &mut Operands<'_>) -> Option<Execute> {
    let (name, flush, combine) = (o.instruction.name, o.has("FTZ"), combiner(o)?);
    let to = if !name.contains('P') {
        o.outputs(1)?
    } else {
        [Row::SINK; 2]
    };
    let flags = [o.flag(), o.flag()];
    let pairs = name.starts_with('H');
    let format = match name {
        "DSETP" => F64,
        _ if pairs => o.half_format(),
        _ => F32,
    };
    let mut source = || {
        if pairs {
            o.pair()
        } else {
            Some((o.float(format)?, [0, 0]))
        }
    };
    let ((a, of_a), (b, of_b)) = (source()?, source()?);
    let one = if o.has("BF") {
        format.bits(1.0, Rounding::Nearest)
    } else {
        0xffff
    };
    let truths = [one, if pairs { one << 16 } else { 0 }];
    let least = o.pick(&[("MIN", true), ("MAX", false)]);
    let test = o.pick(TESTS).unwrap_or(0);
    general(
        (to, flags),
        [a, b],
        [o.condition()?],
        move |[a, b], [other]| {
            let value = |bits: u64| format.value(format.flush(bits, flush));
            let half = |n: usize| outcome(value(a >> of_a[n]), value(b >> of_b[n])) & test != 0;
            let holds = match least {
                // Whether the first is the one to take, and whether both are NaNs.
                Some(least) => {
                    let (a, b) = (value(a), value(b));
                    let first = !a.is_nan() && (b.is_nan() || a.total_cmp(&b).is_lt() == least);
                    [first, a.is_nan() && b.is_nan()]
                }
                None if pairs => [half(0), half(1)],
                None => [half(0), !half(0)],
            };
            let holds = holds.map(|holds| combine(holds.into(), other.into()) != 0);
            (
                truths[0] * u64::from(holds[0]) + truths[1] * u64::from(holds[1]),
                holds,
            )
        },
    )
}

pub(super) fn logic(o: &mut Operands<'_>) -> Option<Execute> {
    let flags = [o.flag(), o.flag()];
    let Some(first) = o.condition() else {
        let inputs = [o.word()?, o.word()?, o.word()?];
        let functions = [o.immediate()?, o.immediate()?].map(truth_table);
        return general(([Row::SINK; 2], flags), inputs, [], move |values, []| {
            let values = values.map(|value| value as u32);
            (0, functions.map(|function| function(values) >> 31 == 1))
        });
    };
    let conditions = [first, o.condition()?, o.condition()?];
    let functions = [o.immediate()?, o.immediate()?].map(truth_table);
    pure(move |registers, mask| {
        let values = conditions.map(|condition| registers.test(condition));
        for (flag, function) in flags.into_iter().zip(functions) {
            registers.set(flag, function(values), mask);
        }
    })
}

/// P0 to P6, or UP0 to UP6.
fn predicate_file(o: &mut Operands<'_>) -> Option<[Predicate; 7]> {
    let uniform = o.name()? == "UPR";
    Some(array::from_fn(|index| Predicate {
        index: index as u8,
        uniform,
        negated: false,
    }))
}

pub(super) fn pack(o: &mut Operands<'_>) -> Option<Execute> {
    let shift = o.pick(&[("B1", 8), ("B2", 16), ("B3", 24)]).unwrap_or(0);
    let (to, file) = (o.outputs(1)?, predicate_file(o)?.map(Condition::new));
    general(
        (to, []),
        [o.word()?, o.word()?],
        file,
        move |[rest, wanted], holds| {
            let bits = holds
                .iter()
                .rfold(0, |bits, &bit| bits << 1 | u64::from(bit));
            let wanted = (wanted & 0xff) << shift;
            (rest & !wanted | bits << shift & wanted, [])
        },
    )
}

pub(super) fn unpack(o: &mut Operands<'_>) -> Option<Execute> {
    let (file, bits) = (predicate_file(o)?.map(Flag::new), o.word()?);
    let (shift, wanted) = (o.part_shift(), o.word()?);
    pure(move |registers, mask| {
        let (bits, wanted) = (
            registers.read(&bits).words(),
            registers.read(&wanted).words(),
        );
        for (index, flag) in (0..).zip(file) {
            let holds = lanes::such_that(|lane| bits[lane] >> (shift + index) & 1 == 1);
            let written = lanes::such_that(|lane| wanted[lane] >> index & 1 == 1);
            registers.set(flag, holds, mask & written);
        }
    })
}
