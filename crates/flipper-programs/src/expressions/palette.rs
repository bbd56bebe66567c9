//! The odds for one part of a program.
//!
//! A bug takes two or three particular operations in a row. They would hardly ever meet if each
//! were drawn from all, so a part draws a few operations first, and uses only those.

use super::ops::{FAMILIES, Op};
use super::types::Format::{Bf16, F16};
use super::types::Type::{Bytes, Float, Floats, Pair, Predicate};
use super::types::{F32, F64, I16, I32, I64, Type};
use crate::random::Random;

/// The types that a part may use, with how often they are chosen. The first is the main one.
const THEMES: [(&[Type], u32); 14] = [
    (&[I32], 12),
    (&[I16], 2),
    (&[I16, I32], 7),
    (&[I64], 3),
    (&[I64, I32], 6),
    (&[I32, I16, I64], 2),
    (&[Pair, I32, I16], 5),
    (&[Bytes, I32, Pair], 2),
    (&[F32], 2),
    (&[F32, I32, I16], 2),
    (&[F64, F32, I32, I64], 2),
    (&[Float(F16), F32, I16], 1),
    (&[Floats(F16), Float(F16), F32, I32], 2),
    (&[Floats(Bf16), Float(Bf16), F32, I32], 2),
];

/// The chances are in hundredths.
pub struct Palette {
    pub types: &'static [Type],
    pub ops: Vec<&'static Op>,
    pub constants: u32,
    pub reuse: u32,
    pub idioms: u32,
    /// The chance that an operand is negated, inverted or made absolute, which compilers fold into
    /// the instruction that takes it.
    pub modifiers: u32,
    /// The chance that an operand comes from the same operation, as compilers merge such chains.
    pub chains: u32,
    /// The chance that an input is a kernel's parameter.
    pub parameters: u32,
    /// The chance of a branch or loop in the place of a plain expression.
    pub constructs: u32,
}

fn weighted<T: Clone>(random: &mut Random, choices: &[(T, u32)]) -> T {
    let mut left = random.below(choices.iter().map(|(_, weight)| weight).sum());
    let mut place = 0;
    while left >= choices[place].1 {
        left -= choices[place].1;
        place += 1;
    }
    choices[place].0.clone()
}

impl Palette {
    pub fn draw(random: &mut Random) -> Palette {
        let types = weighted(random, &THEMES);
        let is_allowed = |of: &Type| match of {
            Predicate | Type::Count(_) | Type::Selector => true,
            _ => types.contains(of),
        };
        let fits = |op: &&Op| is_allowed(&op.result) && op.operands.iter().all(is_allowed);
        let is_main = |op: &&Op| op.result == types[0] || op.operands.contains(&types[0]);
        let joins =
            |op: &&Op| op.result != Predicate && op.result.class() != op.operands[0].class();
        let mut ops = Vec::new();
        let mut add = |random: &mut Random, count: u32, is_wanted: &dyn Fn(&&Op) -> bool| {
            let families = FAMILIES.iter().map(|family| {
                let members = family.ops.iter().filter(fits).filter(is_wanted);
                (Vec::from_iter(members), family.weight)
            });
            let families = Vec::from_iter(families.filter(|(members, _)| !members.is_empty()));
            for _ in 0..if families.is_empty() { 0 } else { count } {
                let members = weighted(random, &families);
                let mut variant = random.pick(&members);
                // Every family has two places, so that none is drowned by another's variants.
                ops.push(variant);
                if random.one_in(2) {
                    variant = random.pick(&members);
                }
                ops.push(variant);
            }
        };
        let (main, other) = (1 + random.below(3), random.pick(&[1, 1, 2, 3, 4, 8]));
        add(random, main, &is_main);
        add(random, other, &|_| true);
        add(random, types.len().min(3) as u32 - 1, &joins);
        Palette {
            types,
            ops,
            constants: random.pick(&[5, 20, 30, 40]),
            reuse: random.pick(&[5, 20, 35]),
            idioms: random.pick(&[0, 0, 15, 50]),
            modifiers: random.pick(&[0, 0, 10, 25]),
            chains: random.pick(&[0, 15, 35]),
            parameters: random.pick(&[0, 0, 0, 0, 0, 20, 20, 95]),
            constructs: random.pick(&[0, 0, 0, 40, 80]),
        }
    }
}
