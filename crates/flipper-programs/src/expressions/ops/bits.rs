//! Logic, shifts, bit fields and permutes.

use super::{Integer, Table};
use crate::expressions::types::{I32, Type, number, ones};

/// Among them are a choice, a majority, a parity, and tables that ignore some operands.
const TRUTH_TABLES: [u64; 16] = [
    0x01, 0x0f, 0x1b, 0x28, 0x3c, 0x55, 0x6a, 0x80, 0x96, 0xa8, 0xb4, 0xca, 0xd2, 0xe8, 0xf8, 0xfe,
];

/// Each mode of `prmt`, with the plain selectors that its two bits stand for.
const PERMUTE_MODES: [(&str, [u64; 4]); 6] = [
    ("f4e", [0x3210, 0x4321, 0x5432, 0x6543]),
    ("b4e", [0x5670, 0x6701, 0x7012, 0x0123]),
    ("rc8", [0x0000, 0x1111, 0x2222, 0x3333]),
    ("ecl", [0x3210, 0x3211, 0x3222, 0x3333]),
    ("ecr", [0x0000, 0x1110, 0x2210, 0x3210]),
    ("rc16", [0x1010, 0x3232, 0x1010, 0x3232]),
];

#[rustfmt::skip]
pub(super) fn add_to(table: &mut Table) {
    for bits in [16, 32, 64] {
        let (int, count) = (Type::Int(bits), Type::Count(bits));
        let limit = move |count: u64| count.min(bits.into()) as u32;
        table.family(format!("and{bits}"), 8).add(format!("and.b{bits}"), int, &[int; 2], |[a, b, ..]| a & b);
        table.family(format!("or{bits}"), 6).add(format!("or.b{bits}"), int, &[int; 2], |[a, b, ..]| a | b);
        table.family(format!("xor{bits}"), 6).add(format!("xor.b{bits}"), int, &[int; 2], |[a, b, ..]| a ^ b);
        table.family(format!("not{bits}"), 6).add(format!("not.b{bits}"), int, &[int], |[a, ..]| !a);
        table.family(format!("cnot{bits}"), 2).add(format!("cnot.b{bits}"), int, &[int], |[a, ..]| u64::from(a == 0));
        table.family(format!("shl{bits}"), 8)
            .add(format!("shl.b{bits}"), int, &[int, count], move |[a, b, ..]| a.unbounded_shl(limit(b)));
        for t in Integer::both(bits) {
            table.family(format!("shr{bits}"), 10)
                .add(format!("shr.{t}"), int, &[int, count], move |[a, b, ..]| (t.of(a) >> limit(b)) as u64);
        }
        if bits > 16 {
            fields(table, bits);
        }
    }
    let count = Type::Count(32);
    for truth in TRUTH_TABLES {
        let op = table.family("lop3", 4).add(format!("lop3.{truth:#04x}"), I32, &[I32; 3], move |[a, b, c, _]| {
            let side = |value: u64, is_set| if is_set { value } else { !value };
            let rows = (0..8).filter(|row| truth >> row & 1 == 1);
            rows.fold(0, |all, row| all | side(a, row & 4 != 0) & side(b, row & 2 != 0) & side(c, row & 1 != 0))
        });
        op.text = format!("lop3.b32 $d, $a, $b, $c, {truth:#04x};");
    }
    for mode in ["clamp", "wrap"] {
        let limit = move |count: u64| if mode == "wrap" { count % 32 } else { count.min(32) } as u32;
        let family = table.family("funnel", 5);
        family.add(format!("shf.l.{mode}.b32"), I32, &[I32, I32, count], move |[a, b, c, _]| (b << 32 | a) << limit(c) >> 32);
        family.add(format!("shf.r.{mode}.b32"), I32, &[I32, I32, count], move |[a, b, c, _]| (b << 32 | a) >> limit(c));
        table.family("bmsk", 2).add(format!("bmsk.{mode}.b32"), I32, &[count; 2], move |[a, b, ..]| ones(limit(b)) << limit(a));
        for t in Integer::both(32) {
            table.family("szext", 3).add(format!("szext.{mode}.{t}"), I32, &[I32, count], move |[a, b, ..]| match limit(b) {
                0 => 0,
                width => number(a, width, t.is_signed) as u64,
            });
        }
    }
    let operands = &[I32, I32, Type::Selector];
    table.family("prmt", 6).add("prmt.b32", I32, operands, |[a, b, c, _]| permute(a, b, c));
    for (mode, selectors) in PERMUTE_MODES {
        table.family("prmtmode", 1)
            .add(format!("prmt.b32.{mode}"), I32, operands, move |[a, b, c, _]| permute(a, b, selectors[c as usize % 4]));
    }
}

fn permute(low: u64, high: u64, selector: u64) -> u64 {
    (0..4).fold(0, |word, place| {
        let digit = selector >> (4 * place);
        let byte = (high << 32 | low) >> (8 * (digit & 7)) & 0xff;
        let spread_sign = 0xff * (byte >> 7);
        word | if digit & 8 == 0 { byte } else { spread_sign } << (8 * place)
    })
}

/// The manual restricts a field's place and length to a byte each.
fn field(place: u64, length: u64) -> Option<[u32; 2]> {
    (place < 256 && length < 256).then_some([place as u32, length as u32])
}

#[rustfmt::skip]
fn fields(table: &mut Table, bits: u32) {
    let (int, count) = (Type::Int(bits), Type::Count(bits));
    table.family(format!("popc{bits}"), 2).add(format!("popc.b{bits}"), I32, &[int], |[a, ..]| u64::from(a.count_ones()));
    table.family(format!("brev{bits}"), 2).add(format!("brev.b{bits}"), int, &[int], move |[a, ..]| a.reverse_bits() >> (64 - bits));
    table.family(format!("bfind{bits}"), 3)
        .add(format!("clz.b{bits}"), I32, &[int], move |[a, ..]| u64::from(a.leading_zeros() - (64 - bits)));
    table.family(format!("bfi{bits}"), 4).add(format!("bfi.b{bits}"), int, &[int, int, count, count], |[a, b, c, e]| {
        let [place, length] = field(c, e)?;
        let mask = ones(length).unbounded_shl(place);
        Some(a.unbounded_shl(place) & mask | b & !mask)
    });
    for t in Integer::both(bits) {
        table.family(format!("bfe{bits}"), 5).add(format!("bfe.{t}"), int, &[int, count, count], move |[a, b, c, _]| {
            Some(match field(b, c)? {
                [_, 0] => 0,
                [place, length] => number((t.of(a) >> place.min(bits)) as u64, length.min(bits), t.is_signed) as u64,
            })
        });
        let highest = move |a| t.of(a).max(!t.of(a)).checked_ilog2().map(u64::from);
        let family = table.family(format!("bfind{bits}"), 3);
        family.add(format!("bfind.{t}"), I32, &[int], move |[a, ..]| highest(a).unwrap_or(u64::MAX));
        family.add(format!("bfind.shiftamt.{t}"), I32, &[int], move |[a, ..]| highest(a).map_or(u64::MAX, |place| u64::from(bits) - 1 - place));
    }
}
