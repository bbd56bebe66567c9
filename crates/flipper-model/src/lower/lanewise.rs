//! Applies a function to each lane's operands.

use std::array;

use super::Execute;
use crate::lanes;
use crate::registers::{Condition, Flag, Input, Registers, Row};

/// An instruction that touches only registers.
#[inline]
pub(super) fn pure(
    execute: impl Fn(&mut Registers, u32) + Send + Sync + 'static,
) -> Option<Execute> {
    Some(Box::new(move |registers, _, mask| {
        execute(registers, mask);
        Ok(())
    }))
}

/// A cheap function of 32-bit words. It is computed for all lanes, so that it is vectorised.
#[inline]
pub(super) fn words<const N: usize>(
    to: Row,
    inputs: [Input; N],
    function: impl Fn([u32; N]) -> u32 + Send + Sync + 'static,
) -> Option<Execute> {
    if inputs
        .iter()
        .any(|input| input.flip != 0 || input.keep != u64::MAX)
    {
        return pure(move |registers, mask| {
            let values: [_; N] = array::from_fn(|index| registers.read(&inputs[index]));
            let results =
                lanes::compute(|lane| function(array::from_fn(|index| values[index].word(lane))));
            registers.write(to, &results, mask);
        });
    }
    let sources = inputs.map(|input| input.low);
    pure(move |registers, mask| {
        let values: [_; N] = array::from_fn(|index| registers.source(&sources[index]));
        let results = lanes::compute(|lane| function(array::from_fn(|index| values[index][lane])));
        registers.write(to, &results, mask);
    })
}

/// A function of up to 64 bits.
#[inline]
pub(super) fn wide<const N: usize>(
    to: [Row; 2],
    inputs: [Input; N],
    function: impl Fn([u64; N]) -> u64 + Send + Sync + 'static,
) -> Option<Execute> {
    general((to, []), inputs, [], move |values, []| {
        (function(values), [])
    })
}

/// A function that reads and writes predicates as well.
#[inline]
pub(super) fn general<const N: usize, const C: usize, const F: usize>(
    (to, flags): ([Row; 2], [Flag; F]),
    inputs: [Input; N],
    conditions: [Condition; C],
    function: impl Fn([u64; N], [bool; C]) -> (u64, [bool; F]) + Send + Sync + 'static,
) -> Option<Execute> {
    pure(move |registers, mask| {
        let values: [_; N] = array::from_fn(|index| registers.read(&inputs[index]));
        let conditions = conditions.map(|condition| registers.test(condition));
        let (mut low, mut high, mut holds) = ([0; 32], [0; 32], [0; F]);
        for lane in lanes::each(mask) {
            let (result, outcomes) = function(
                array::from_fn(|index| values[index].wide(lane)),
                array::from_fn(|index| lanes::contains(conditions[index], lane)),
            );
            (low[lane], high[lane]) = (result as u32, (result >> 32) as u32);
            for (holds, outcome) in holds.iter_mut().zip(outcomes) {
                *holds |= u32::from(outcome) << lane;
            }
        }
        registers.write(to[0], &low, mask);
        registers.write(to[1], &high, mask);
        for (flag, holds) in flags.into_iter().zip(holds) {
            registers.set(flag, holds, mask);
        }
    })
}

/// An integer type.
#[derive(Clone, Copy)]
pub(super) struct Integer {
    pub bits: u32,
    pub signed: bool,
}

const fn integer(bits: u32, signed: bool) -> Integer {
    Integer { bits, signed }
}

pub(super) const U32: Integer = integer(32, false);
pub(super) const S32: Integer = integer(32, true);

/// The modifiers that name an integer type, or the type of each part of a word.
pub(super) const INTEGERS: &[(&str, Integer)] = &[
    ("U8", integer(8, false)),
    ("S8", integer(8, true)),
    ("U16", integer(16, false)),
    ("S16", integer(16, true)),
    ("U32", U32),
    ("S32", S32),
    ("U64", integer(64, false)),
    ("S64", integer(64, true)),
    ("U8x4", integer(8, false)),
    ("S8x4", integer(8, true)),
    ("16x2", integer(16, false)),
    ("U16x2", integer(16, false)),
    ("S16x2", integer(16, true)),
];

impl Integer {
    pub fn words(self) -> u16 {
        self.bits.div_ceil(32) as u16
    }

    /// The number in the low bits of `bits`.
    #[inline]
    pub fn value(self, bits: u64) -> i128 {
        let unused = 64 - self.bits;
        match self.signed {
            true => ((bits << unused) as i64 >> unused).into(),
            false => (bits << unused >> unused).into(),
        }
    }

    /// The nearest value of this type.
    #[inline]
    pub fn clamp(self, value: i128) -> i128 {
        let limit = 1 << (self.bits - u32::from(self.signed));
        value.clamp(if self.signed { -limit } else { 0 }, limit - 1)
    }

    /// Applies a function to each part of this type in a word.
    #[inline]
    pub fn each_part<const N: usize>(
        self,
        packed: [u64; N],
        function: impl Fn([i128; N]) -> i128,
    ) -> u64 {
        let mask = u64::MAX >> (64 - self.bits);
        (0..32)
            .step_by(self.bits as usize)
            .fold(0, |result, shift| {
                let part = function(packed.map(|bits| self.value(bits >> shift)));
                result | (part as u64 & mask) << shift
            })
    }
}
