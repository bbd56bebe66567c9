//! Atomics and reductions.

use super::access::{Address, size};
use super::lanewise::{INTEGERS, Integer};
use super::{Execute, Operands};
use crate::End;
use crate::float::{BF16, F16, F32, F64, Format, Rounding};
use crate::lanes;
use crate::registers::Row;
use crate::spaces::Space;

/// The new value, from the old one and two operands.
type Update = Box<dyn Fn(u128, u128, u128) -> u128 + Send + Sync>;

/// The new value, from the type, the old value and an operand.
type Arithmetic = fn(Integer, u64, u64) -> u64;

#[rustfmt::skip]
const ARITHMETIC: &[(&str, Arithmetic)] = &[
    ("ADD", |_, old, a| old.wrapping_add(a)),
    ("POPC.INC.32", |_, old, _| old + 1),
    ("MIN", |kind, old, a| kind.value(old).min(kind.value(a)) as u64),
    ("MAX", |kind, old, a| kind.value(old).max(kind.value(a)) as u64),
    ("INC", |_, old, limit| if old >= limit { 0 } else { old + 1 }),
    ("DEC", |_, old, limit| if old == 0 || old > limit { limit } else { old - 1 }),
    ("AND", |_, old, a| old & a),
    ("OR", |_, old, a| old | a),
    ("XOR", |_, old, a| old ^ a),
];

/// The format of each element, and the bytes of all of them.
const FLOATS: &[(&str, (Format, usize))] = &[
    ("F16x2.RN", (F16, 4)),
    ("F16x4.RN", (F16, 8)),
    ("F16x8.RN", (F16, 16)),
    ("BF16x2.RN", (BF16, 4)),
    ("BF16x4.RN", (BF16, 8)),
    ("BF16x8.RN", (BF16, 16)),
    ("F32.FTZ.RN", (F32, 4)),
    ("F32x2.FTZ.RN", (F32, 8)),
    ("F32x4.FTZ.RN", (F32, 16)),
    ("F64.RN", (F64, 8)),
];

fn of_floats(o: &Operands<'_>, format: Format, bytes: usize) -> Option<Update> {
    let least = o.pick(&[("MIN", true), ("MAX", false)]);
    let (width, flush) = (format.sign().ilog2() as usize + 1, format == F32);
    let element = move |pair: [u64; 2]| match least {
        Some(least) => format.extreme(pair, least, false),
        // Double precision passes a NaN on, the operand's first.
        None if format == F64 && pair.iter().any(|&bits| F64.value(bits).is_nan()) => {
            F64.nan_like(F64, pair[usize::from(F64.value(pair[1]).is_nan())])
        }
        None => {
            let [old, a] = pair.map(|bits| format.value(format.flush(bits, flush)));
            format.flush(format.fused([old, 1.0, a], Rounding::Nearest), flush)
        }
    };
    let update: Update = Box::new(move |old, a, _| {
        (0..8 * bytes).step_by(width).fold(0, |new, shift| {
            new | u128::from(element([old, a].map(|all| (all >> shift) as u64))) << shift
        })
    });
    (least.is_none() || width == 16).then_some(update)
}

fn of_integers(o: &Operands<'_>, bytes: usize) -> Option<Update> {
    if o.has("EXCH") {
        return Some(Box::new(|_, new, _| new));
    }
    if o.has("CAS") || o.has("CAST.SPIN") && bytes < 16 {
        return Some(Box::new(
            |old, expected, new| if old == expected { new } else { old },
        ));
    }
    let function = o.pick(ARITHMETIC).filter(|_| bytes < 16)?;
    let kind = Integer {
        bits: 8 * bytes as u32,
        signed: o.pick(INTEGERS).is_some_and(|kind| kind.signed),
    };
    Some(Box::new(move |old, a, _| {
        function(kind, old as u64, a as u64).into()
    }))
}

/// `CAST.SPIN` gives whether it stored, and the others the old value. The predicate of a generic
/// atomic says whether the memory supports it; where it does not, compiled code falls back to a loop.
pub(super) fn lower(o: &mut Operands<'_>) -> Option<Execute> {
    let (float, spin) = (o.pick(FLOATS), o.has("CAST.SPIN"));
    let bytes = float.map_or(size(o).0, |(_, bytes)| bytes);
    let words = bytes as u16 / 4;
    let update = match float {
        Some((format, _)) => of_floats(o, format, bytes)?,
        None => of_integers(o, bytes)?,
    };
    let swaps = spin || o.has("CAS") || o.has("EXCH");
    let in_shared = o.instruction.name == "ATOMS" || swaps || float.is_none() && words == 1;
    let flag = o.flag();
    let to = match o.register() {
        Some(register) => o.rows(register, words, Row::SINK)?,
        None => [Row::SINK; 4],
    };
    let address = Address::take(o)?;
    let mut operand = || match o.is_empty() {
        true => Some([Row::ZERO; 4]),
        false => o.inputs(words),
    };
    let (a, b) = (operand()?, operand()?);
    Some(Box::new(move |registers, context, mask| {
        let (addresses, mut done) = (address.of_lanes(registers), 0);
        for lane in lanes::in_order(mask, context.options.schedule.reversed) {
            let (a, b, at) = (
                registers.quad(a, lane),
                registers.quad(b, lane),
                addresses[lane],
            );
            registers.set_quad(to, lane, 0);
            match address.space.resolve(at).0 {
                Space::Global => {}
                Space::Shared if in_shared => {}
                _ if flag.is_used() => continue,
                _ => {
                    return Err(End::Fault(format!(
                        "lane {lane} has no such atomic at {at:#x}"
                    )));
                }
            }
            let change = |old| update(old, a, b);
            let old = context
                .spaces
                .update(address.space, lane, at, bytes, change)?;
            registers.set_quad(to, lane, if spin { (old == a).into() } else { old });
            done |= u32::from(!spin || old == a) << lane;
        }
        registers.set(flag, done, mask);
        Ok(())
    }))
}
