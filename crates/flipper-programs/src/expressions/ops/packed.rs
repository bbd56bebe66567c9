//! Integers that are packed in a word: pairs, dot products and the video instructions.

use super::compare::TESTS;
use super::{Integer, Table, each_part};
use crate::expressions::types::I32;
use crate::expressions::types::Type::{Bytes, Pair};

type Arithmetic = fn(i128, i128) -> i128;

const VIDEO: [(&str, Arithmetic); 5] = [
    ("vadd", |a, b| a + b),
    ("vsub", |a, b| a - b),
    ("vabsdiff", |a, b| (a - b).abs()),
    ("vmin", i128::min),
    ("vmax", i128::max),
];

#[rustfmt::skip]
pub(super) fn add_to(table: &mut Table) {
    for t in Integer::both(16) {
        let mut pairwise = |family, name: &str, function: Arithmetic| {
            table.family(family, 16).add(format!("{name}.{t}x2"), Pair, &[Pair; 2], move |words| {
                each_part(16, words, |[a, b, ..]| Some(function(t.of(a), t.of(b)) as u64))
            });
        };
        pairwise("add16x2", "add", |a, b| a + b);
        pairwise("minmax16x2", "min", i128::min);
        pairwise("minmax16x2", "max", i128::max);
        if t.is_signed {
            pairwise("minmax16x2", "min.relu", |a, b| a.min(b).max(0));
            pairwise("minmax16x2", "max.relu", |a, b| a.max(b).max(0));
        }
    }
    for (first, second) in Integer::both(8).into_iter().flat_map(|first| Integer::both(8).map(|second| (first, second))) {
        let types = format!("{}32.{}32", first.letter(), second.letter());
        let dot = move |first: Integer, [a, b, c, _]: [u64; 4]| {
            let product = |n| first.of(a >> (n * first.bits)) * second.of(b >> (8 * n));
            c.wrapping_add((0..32 / first.bits).map(product).sum::<i128>() as u64)
        };
        let family = table.family("dot", 5);
        family.add(format!("dp4a.{types}"), I32, &[Bytes, Bytes, I32], move |values| dot(first, values));
        for (half, shift) in [("lo", 0), ("hi", 16)] {
            let first = Integer { bits: 16, ..first };
            family.add(format!("dp2a.{half}.{types}"), I32, &[Pair, Bytes, I32], move |[a, b, c, e]| dot(first, [a, b >> shift, c, e]));
        }
    }
    for t in Integer::both(32) {
        for (name, function) in VIDEO {
            let family = table.family("video", 2);
            family.add(format!("{name}.{t}.{t}.{t}.sat"), I32, &[I32; 2], move |[a, b, ..]| t.clamp(function(t.of(a), t.of(b)))).in_registers();
            family.add(format!("{name}.{t}.{t}.{t}.add"), I32, &[I32; 3], move |[a, b, c, _]| c.wrapping_add(function(t.of(a), t.of(b)) as u64)).in_registers();
        }
        for (parts, packed) in [(2, Pair), (4, Bytes)] {
            let part = Integer { bits: 32 / parts, ..t };
            let family = table.family(format!("video{parts}"), 4);
            for (name, function) in VIDEO {
                let exact = move |a, b| function(part.of(a), part.of(b));
                let name = format!("{name}{parts}.{t}.{t}.{t}");
                family.add(&name, packed, &[packed; 2], move |words| each_part(part.bits, words, |[a, b, ..]| Some(exact(a, b) as u64)))
                    .written(format!("{name} $d, $a, $b, $a;"));
                family.add(format!("{name}.sat"), packed, &[packed; 2], move |words| each_part(part.bits, words, |[a, b, ..]| Some(part.clamp(exact(a, b)))))
                    .written(format!("{name}.sat $d, $a, $b, $a;"));
                family.add(format!("{name}.add"), I32, &[packed, packed, I32], move |[a, b, c, _]| {
                    let each = (0..parts).map(|n| exact(a >> (n * part.bits), b >> (n * part.bits)));
                    c.wrapping_add(each.sum::<i128>() as u64)
                }).in_registers();
            }
            for test in TESTS {
                let name = format!("vset{parts}.{t}.{t}.{}", test.name);
                family.add(&name, packed, &[packed; 2], move |words| {
                    each_part(part.bits, words, |[a, b, ..]| Some(test.holds(part.of(a).cmp(&part.of(b))).into()))
                }).written(format!("{name} $d, $a, $b, $a;"));
            }
        }
    }
}
