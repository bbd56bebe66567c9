//! Conversions between integers: by `cvt`, by packing, and by way of memory.

use super::{Integer, Table};
use crate::expressions::types::{I16, I32, I64, Type, ones};

#[rustfmt::skip]
pub(super) fn add_to(table: &mut Table) {
    let integers = || [8, 16, 32, 64].into_iter().flat_map(Integer::both);
    for (to, from) in integers().flat_map(|to| integers().map(move |from| (to, from))) {
        let (name, operand) = (format!("{to}.{from}"), &[from.register()]);
        let wrap = move |[a, ..]: [u64; 4]| to.of(from.of(a) as u64) as u64;
        let family = format!("cvt{}to{}", from.bits, to.bits);
        let weight = if to.bits == 8 { 1 } else { 6 };
        if to.bits != from.bits {
            table.family(&family, weight).add(format!("cvt.{name}"), to.register(), operand, wrap).plumbing();
        }
        // A register may be wider than the type, which is how compilers extend a value in place.
        if from.bits < to.bits && to.bits > 16 {
            table.family(format!("extend{}", to.bits), 5)
                .add(format!("cvt.inplace.{name}"), to.register(), &[to.register()], wrap)
                .written(format!("cvt.{name} $d, $a;"))
                .plumbing();
        }
        let always_fits = to.is_signed == from.is_signed && to.bits >= from.bits || to.is_signed && to.bits > from.bits;
        if !always_fits {
            table.family(format!("cvtsat{}", from.bits), 3)
                .add(format!("cvt.sat.{name}"), to.register(), operand, move |[a, ..]| to.clamp(from.of(a)))
                .in_registers();
        }
    }
    for (part, whole) in [(I16, I32), (I32, I64)] {
        let (half, bits) = (part.bits(), whole.bits());
        table.family(format!("pack{bits}"), 6)
            .add(format!("pack.b{bits}"), whole, &[part; 2], move |[a, b, ..]| b << half | a)
            .written(format!("mov.b{bits} $d, {{$a, $b}};"))
            .plumbing();
        for (name, shift, parts) in [("low", 0, "$d, t"), ("high", half, "t, $d")] {
            table.family(format!("unpack{bits}"), 8)
                .add(format!("{name}.b{bits}"), part, &[whole], move |[a, ..]| a >> shift)
                .written(format!(".reg .b{half} t;\nmov.b{bits} {{{parts}}}, $a;"))
                .plumbing();
        }
    }
    table.family("pack64", 6)
        .add("pack.four.b64", I64, &[I16; 4], |[a, b, c, e]| e << 48 | c << 32 | b << 16 | a)
        .written("mov.b64 $d, {$a, $b, $c, $e};")
        .plumbing();
    for t in Integer::both(16) {
        table.family("cvtpack", 2)
            .add(format!("cvt.pack.sat.{t}.s32"), Type::Pair, &[I32; 2], move |[a, b, ..]| pack(t, a, b, 0))
            .in_registers();
    }
    for t in Integer::both(8) {
        table.family("cvtpack", 2)
            .add(format!("cvt.pack.sat.{t}.s32.b32"), Type::Bytes, &[I32; 3], move |[a, b, c, _]| pack(t, a, b, c))
            .in_registers();
    }
    through_memory(table);
}

fn pack(t: Integer, high: u64, low: u64, rest: u64) -> u64 {
    let part = |word: u64| t.clamp((word as i32).into()) & ones(t.bits);
    (rest << t.bits | part(high)) << t.bits | part(low)
}

/// A vector is stored and a part of it is loaded, which a compiler turns into shifts and permutes.
#[rustfmt::skip]
fn through_memory(table: &mut Table) {
    const ARRAY: &str = ".local .align 8 .b8 t[8];";
    for t in [8, 16, 32].into_iter().flat_map(Integer::both) {
        for offset in (0..8).step_by(t.bits as usize / 8) {
            let part = move |whole: u64| t.of(whole >> (8 * offset)) as u64;
            let load = format!("ld.local.{t} $d, [t+{offset}];");
            let family = table.family("memory", 3);
            family.add(format!("reload.v2.{t}.{offset}"), I32, &[I32; 2], move |[a, b, ..]| part(b << 32 | a))
                .written(format!("{ARRAY}\nst.local.v2.b32 [t], {{$a, $b}};\n{load}"));
            family.add(format!("reload.v4.{t}.{offset}"), I32, &[I16; 4], move |[a, b, c, e]| part(e << 48 | c << 32 | b << 16 | a))
                .written(format!("{ARRAY}\nst.local.v4.b16 [t], {{$a, $b, $c, $e}};\n{load}"));
            let hole = ones(t.bits) << (8 * offset);
            family.add(format!("overwrite.{t}.{offset}"), I64, &[I64, I32], move |[a, b, ..]| a & !hole | b << (8 * offset) & hole)
                .written(format!("{ARRAY}\nst.local.b64 [t], $a;\nst.local.{t} [t+{offset}], $b;\nld.local.b64 $d, [t];"));
        }
    }
}
