//! Integer arithmetic, with its carries.

use super::{Integer, Table};
use crate::expressions::types::{I32, I64, Type, number, ones};

const S32: Integer = Integer {
    bits: 32,
    is_signed: true,
};

#[rustfmt::skip]
pub(super) fn add_to(table: &mut Table) {
    for bits in [16, 32, 64] {
        let int = Type::Int(bits);
        let (one, two, three) = (&[int], &[int; 2], &[int; 3]);
        let signed = Integer { bits, is_signed: true };
        table.family(format!("add{bits}"), 10)
            .add(format!("add.s{bits}"), int, two, |[a, b, ..]| a.wrapping_add(b));
        table.family(format!("sub{bits}"), 8)
            .add(format!("sub.s{bits}"), int, two, |[a, b, ..]| a.wrapping_sub(b));
        table.family(format!("neg{bits}"), 8)
            .add(format!("neg.s{bits}"), int, one, |[a, ..]| a.wrapping_neg());
        table.family(format!("abs{bits}"), 5)
            .add(format!("abs.s{bits}"), int, one, move |[a, ..]| signed.of(a).unsigned_abs() as u64);
        let family = table.family(format!("mul{bits}"), 7);
        family.add(format!("mul.lo.s{bits}"), int, two, |[a, b, ..]| a.wrapping_mul(b));
        family.add(format!("mad.lo.s{bits}"), int, three, |[a, b, c, _]| a.wrapping_mul(b).wrapping_add(c));
        for t in Integer::both(bits) {
            let product = move |a, b| t.of(a).wrapping_mul(t.of(b));
            let high = move |a, b| (product(a, b) >> bits) as u64;
            let family = table.family(format!("minmax{bits}"), 12);
            family.add(format!("min.{t}"), int, two, move |[a, b, ..]| t.of(a).min(t.of(b)) as u64);
            family.add(format!("max.{t}"), int, two, move |[a, b, ..]| t.of(a).max(t.of(b)) as u64);
            let family = table.family(format!("mulhi{bits}"), 3);
            family.add(format!("mul.hi.{t}"), int, two, move |[a, b, ..]| high(a, b));
            family.add(format!("mad.hi.{t}"), int, three, move |[a, b, c, _]| high(a, b).wrapping_add(c));
            table.family(format!("sad{bits}"), 2)
                .add(format!("sad.{t}"), int, three, move |[a, b, c, _]| c.wrapping_add(t.of(a).abs_diff(t.of(b)) as u64));
            let family = table.family(format!("div{bits}"), if bits == 64 { 1 } else { 2 });
            family.add(format!("div.{t}"), int, two, move |[a, b, ..]| {
                let quotient = t.of(a).checked_div(t.of(b))?;
                (t.of(quotient as u64) == quotient).then_some(quotient as u64)
            });
            // The manual leaves the remainder of negative numbers to the machine.
            family.add(format!("rem.{t}"), int, two, move |[a, b, ..]| (t.of(a) >= 0 && t.of(b) > 0).then(|| a % b));
            if bits < 64 {
                let wide = Type::Int(2 * bits);
                let family = table.family(format!("mulwide{bits}"), 5);
                family.add(format!("mul.wide.{t}"), wide, two, move |[a, b, ..]| product(a, b) as u64);
                family.add(format!("mad.wide.{t}"), wide, &[int, int, wide], move |[a, b, c, _]| (product(a, b) as u64).wrapping_add(c));
            }
        }
        if bits > 16 {
            carries(table, bits);
        }
    }
    let (two, three) = (&[I32; 2], &[I32; 3]);
    let family = table.family("minmax32", 12);
    family.add("min.relu.s32", I32, two, |[a, b, ..]| S32.of(a).min(S32.of(b)).max(0) as u64);
    family.add("max.relu.s32", I32, two, |[a, b, ..]| S32.of(a).max(S32.of(b)).max(0) as u64);
    let family = table.family("saturate32", 3);
    family.add("add.sat.s32", I32, two, |[a, b, ..]| S32.clamp(S32.of(a) + S32.of(b)));
    family.add("sub.sat.s32", I32, two, |[a, b, ..]| S32.clamp(S32.of(a) - S32.of(b)));
    family.add("mad.hi.sat.s32", I32, three, |[a, b, c, _]| S32.clamp(((S32.of(a) * S32.of(b)) >> 32) + S32.of(c)));
    for t in Integer::both(32) {
        for (half, shift) in [("lo", 0), ("hi", 16)] {
            // The manual speaks only of operands that are 24-bit values.
            let factor = move |value| Some(t.of(value)).filter(|&whole| whole == number(value, 24, t.is_signed));
            let product = move |a, b| Some(((factor(a)? * factor(b)?) >> shift) as u64);
            let family = table.family("mul24", 2);
            family.add(format!("mul24.{half}.{t}"), I32, two, move |[a, b, ..]| product(a, b));
            family.add(format!("mad24.{half}.{t}"), I32, three, move |[a, b, c, _]| Some(product(a, b)?.wrapping_add(c)));
        }
    }
}

/// A carry flag lives from one instruction to the next, so each chain is one operation.
#[rustfmt::skip]
fn carries(table: &mut Table, bits: u32) {
    let (int, u) = (Type::Int(bits), format!("u{bits}"));
    let carry = move |a: u64, b: u64, c: u64| ((u128::from(a) + u128::from(b) + u128::from(c)) >> bits) as u64;
    let scratch = format!(".reg .b{bits} t;");
    let family = table.family(format!("addc{bits}"), 4);
    family.add(format!("addc.{u}"), int, &[int; 4], move |[a, b, c, e]| c.wrapping_add(e).wrapping_add(carry(a, b, 0)))
        .written(format!("{scratch}\nadd.cc.{u} t, $a, $b;\naddc.{u} $d, $c, $e;"));
    family.add(format!("addc.cc.{u}"), int, &[int; 4], move |[a, b, c, e]| carry(c, e, carry(a, b, 0)))
        .written(format!("{scratch}\nadd.cc.{u} t, $a, $b;\naddc.cc.{u} t, $c, $e;\naddc.{u} $d, 0, 0;"));
    if bits == 32 {
        family.add("addc.whole", I64, &[int; 4], |[a, b, c, e]| (c << 32 | a).wrapping_add(e << 32 | b))
            .written(".reg .b32 t, s;\nadd.cc.u32 t, $a, $b;\naddc.u32 s, $c, $e;\nmov.b64 $d, {t, s};");
    }
    let family = table.family(format!("subc{bits}"), 4);
    family.add(format!("subc.{u}"), int, &[int; 4], |[a, b, c, e]| c.wrapping_sub(e).wrapping_sub((a < b).into()))
        .written(format!("{scratch}\nsub.cc.{u} t, $a, $b;\nsubc.{u} $d, $c, $e;"));
    family.add(format!("subc.cc.{u}"), int, &[int; 4], |[a, b, c, e]| u64::from((c, a) < (e, b)).wrapping_neg())
        .written(format!("{scratch}\nsub.cc.{u} t, $a, $b;\nsubc.cc.{u} t, $c, $e;\nsubc.{u} $d, 0, 0;"));
    for t in Integer::both(bits) {
        let product = move |a, b| t.of(a).wrapping_mul(t.of(b));
        let low = move |a, b| product(a, b) as u64 & ones(bits);
        let high = move |a, b| (product(a, b) >> bits) as u64 & ones(bits);
        let family = table.family(format!("madc{bits}"), 3);
        family.add(format!("madc.hi.{t}"), int, &[int; 4], move |[a, b, c, e]| high(a, b).wrapping_add(e).wrapping_add(carry(low(a, b), c, 0)))
            .written(format!("{scratch}\nmad.lo.cc.{t} t, $a, $b, $c;\nmadc.hi.{t} $d, $a, $b, $e;"));
        family.add(format!("madc.lo.{t}"), int, &[int; 4], move |[a, b, c, e]| low(a, c).wrapping_add(e).wrapping_add(carry(a, b, 0)))
            .written(format!("{scratch}\nadd.cc.{t} t, $a, $b;\nmadc.lo.{t} $d, $a, $c, $e;"));
        family.add(format!("mad.hi.cc.{t}"), int, &[int; 4], move |[a, b, c, e]| e.wrapping_add(carry(high(a, b), c, 0)))
            .written(format!("{scratch}\nmad.hi.cc.{t} t, $a, $b, $c;\naddc.{t} $d, $e, 0;"));
    }
}
