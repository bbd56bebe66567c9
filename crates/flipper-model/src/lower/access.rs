//! Loads, stores and atomics.

use flipper_sass::op::Operand;

use super::lanewise::{INTEGERS, Integer, U32, pure};
use super::{Execute, Operands};
use crate::End;
use crate::float::{BF16, F16, F32, F64, Format, Rounding};
use crate::lanes;
use crate::registers::{Input, Registers, Row, Source};
use crate::spaces::Space;

struct Address {
    space: Space,
    base: Input,
    uniform: Input,
    offset: i64,
}

impl Address {
    fn take(o: &mut Operands<'_>) -> Option<Address> {
        let space = match o.instruction.name {
            "LDG" | "STG" | "ATOMG" | "REDG" => Space::Global,
            "LDS" | "STS" | "ATOMS" => Space::Shared,
            "LDL" | "STL" => Space::Local,
            _ => Space::Generic,
        };
        let (space, base, uniform, offset) = o.take(|operand| match operand {
            Operand::Address {
                base,
                uniform,
                offset,
                ..
            } => Some((space, Some(base), uniform, offset)),
            Operand::Constant {
                bank,
                index,
                offset,
            } => Some((Space::Constant(bank), index, None, offset)),
            _ => None,
        })?;
        let words = if o.has("E") { 2 } else { 1 };
        let mut term = |register| match register {
            Some(register) => o.in_register(register, words),
            None => Some(Input::constant(0)),
        };
        Some(Address {
            space,
            base: term(base)?,
            uniform: term(uniform)?,
            offset,
        })
    }

    #[inline]
    fn of_lanes(&self, registers: &Registers) -> [u64; 32] {
        let base = registers.read(&self.base);
        let common = registers
            .read(&self.uniform)
            .wide(0)
            .wrapping_add_signed(self.offset);
        std::array::from_fn(|lane| base.wide(lane).wrapping_add(common))
    }
}

/// The size of an access in bytes and in registers.
fn size(o: &Operands<'_>) -> (usize, u16) {
    let wide = o.pick(&[("64", 64), ("128", 128), ("F64.RN", 64)]);
    let bits = wide.unwrap_or(o.pick(INTEGERS).unwrap_or(U32).bits);
    (bits as usize / 8, bits.div_ceil(32) as u16)
}

pub(super) fn load(o: &mut Operands<'_>) -> Option<Execute> {
    let ((bytes, words), narrow) = (size(o), o.pick(INTEGERS));
    let (to, address): ([Row; 4], _) = (o.outputs(words)?, Address::take(o)?);
    let shared_by_lanes = address.space != Space::Local && address.space != Space::Generic;
    Some(Box::new(move |registers, context, mask| {
        let addresses = address.of_lanes(registers);
        let mut loaded = [[0; 32]; 4];
        let mut last = None;
        for lane in lanes::each(mask) {
            let at = addresses[lane];
            let value = match last {
                Some((same, value)) if same == at && shared_by_lanes => value,
                _ => {
                    let value = context.spaces.load(address.space, lane, at, bytes)?;
                    narrow.map_or(value, |kind| kind.value(value as u64) as u128)
                }
            };
            last = Some((at, value));
            for (word, row) in loaded.iter_mut().enumerate() {
                row[lane] = (value >> (32 * word)) as u32;
            }
        }
        for (to, values) in to.into_iter().zip(&loaded) {
            registers.write(to, values, mask);
        }
        Ok(())
    }))
}

/// Lanes store from the last to the first, so the lowest lane wins.
pub(super) fn store(o: &mut Operands<'_>) -> Option<Execute> {
    let (bytes, words) = size(o);
    let (address, data) = (Address::take(o)?, o.register()?);
    let data: [Source; 4] = o.rows(data, words, Row::ZERO)?.map(Source::Row);
    Some(Box::new(move |registers, context, mask| {
        let addresses = address.of_lanes(registers);
        let data = data.each_ref().map(|source| registers.source(source));
        for lane in lanes::in_order(mask, !context.options.schedule.reversed) {
            let value = data
                .iter()
                .rfold(0, |value, row| value << 32 | u128::from(row[lane]));
            context
                .spaces
                .update(address.space, lane, addresses[lane], bytes, |_| value)?;
        }
        Ok(())
    }))
}

/// The new value, from the type, the old value and two operands.
type Update = fn(Integer, u64, u64, u64) -> u64;

#[rustfmt::skip]
const UPDATES: &[(&str, Update)] = &[
    ("ADD", |_, old, a, _| old.wrapping_add(a)),
    ("POPC.INC.32", |_, old, _, _| old + 1),
    ("MIN", |kind, old, a, _| kind.value(old).min(kind.value(a)) as u64),
    ("MAX", |kind, old, a, _| kind.value(old).max(kind.value(a)) as u64),
    ("INC", |_, old, limit, _| if old >= limit { 0 } else { old + 1 }),
    ("DEC", |_, old, limit, _| if old == 0 || old > limit { limit } else { old - 1 }),
    ("AND", |_, old, a, _| old & a),
    ("OR", |_, old, a, _| old | a),
    ("XOR", |_, old, a, _| old ^ a),
    ("EXCH", |_, _, a, _| a),
    ("CAS", |_, old, expected, new| if old == expected { new } else { old }),
    ("CAST.SPIN", |_, old, expected, new| if old == expected { new } else { old }),
];

#[rustfmt::skip]
const FLOAT_UPDATES: &[(&str, Update)] = &[
    ("F32.FTZ.RN", |_, old, a, _| {
        let [old, a] = [old, a].map(|bits| F32.value(F32.flush(bits, true)));
        F32.flush(F32.fused([old, 1.0, a], Rounding::Nearest), true)
    }),
    ("F16x2.RN", |_, old, a, _| add_pairs(F16, old, a)),
    ("BF16x2.RN", |_, old, a, _| add_pairs(BF16, old, a)),
    ("F64.RN", |_, old, a, _| F64.bits(F64.value(old) + F64.value(a), Rounding::Nearest)),
];

fn add_pairs(format: Format, a: u64, b: u64) -> u64 {
    let half = |shift: u32| {
        let [a, b] = [a, b].map(|bits| format.value(bits >> shift));
        format.fused([a, 1.0, b], Rounding::Nearest) << shift
    };
    half(0) | half(16)
}

/// `CAST.SPIN` gives whether it stored, and the others the old value. The predicate of a generic
/// atomic says whether the memory supports it; where it does not, compiled code falls back to a loop.
pub(super) fn atomic(o: &mut Operands<'_>) -> Option<Execute> {
    let (bytes, words) = size(o);
    let kind = Integer {
        bits: 8 * bytes as u32,
        signed: o.pick(INTEGERS).is_some_and(|kind| kind.signed),
    };
    let float = o.pick(FLOAT_UPDATES);
    let (update, spin) = (float.or(o.pick(UPDATES))?, o.has("CAST.SPIN"));
    let swaps = spin || o.has("CAS") || o.has("EXCH");
    let in_shared = o.instruction.name == "ATOMS" || swaps || float.is_none() && words == 1;
    let flag = o.flag();
    let to: [Row; 2] = match o.register() {
        Some(register) => o.rows(register, words, Row::SINK)?,
        None => [Row::SINK; 2],
    };
    let address = Address::take(o)?;
    let mut operand = || {
        if o.is_empty() {
            Some(Input::constant(0))
        } else {
            o.integer(words)
        }
    };
    let (a, b) = (operand()?, operand()?);
    Some(Box::new(move |registers, context, mask| {
        let addresses = address.of_lanes(registers);
        let (a, b) = (registers.read(&a), registers.read(&b));
        let (mut low, mut high, mut done) = ([0; 32], [0; 32], 0);
        for lane in lanes::in_order(mask, context.options.schedule.reversed) {
            let (a, b, at) = (a.wide(lane), b.wide(lane), addresses[lane]);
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
            let change = |old| update(kind, old as u64, a, b).into();
            let old = context
                .spaces
                .update(address.space, lane, at, bytes, change)? as u64;
            let result = if spin { (old == a).into() } else { old };
            (low[lane], high[lane]) = (result as u32, (result >> 32) as u32);
            done |= u32::from(!spin || old == a) << lane;
        }
        registers.write(to[0], &low, mask);
        registers.write(to[1], &high, mask);
        registers.set(flag, done, mask);
        Ok(())
    }))
}

/// QSPC. Constants count as global memory, and a block's shared memory is its cluster's.
pub(super) fn query_space(o: &mut Operands<'_>) -> Option<Execute> {
    let spaces = [
        ("G", Space::Global),
        ("L", Space::Local),
        ("S", Space::Shared),
        ("D", Space::Shared),
    ];
    let (wanted, flag, _) = (o.pick(&spaces)?, o.flag(), o.output()?);
    let address = Address::take(o)?;
    pure(move |registers, mask| {
        let addresses = address.of_lanes(registers);
        let holds = lanes::such_that(|lane| match Space::Generic.resolve(addresses[lane]).0 {
            Space::Constant(_) => wanted == Space::Global,
            space => wanted == space,
        });
        registers.set(flag, holds, mask);
    })
}
