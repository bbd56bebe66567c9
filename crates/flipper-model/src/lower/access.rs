//! Loads and stores.

use flipper_sass::op::Operand;

use super::lanewise::{INTEGERS, U32, pure};
use super::{Execute, Operands};
use crate::End;
use crate::lanes;
use crate::registers::{Input, Registers, Row};
use crate::spaces::Space;

pub(super) struct Address {
    pub space: Space,
    base: Input,
    uniform: Input,
    offset: i64,
}

impl Address {
    /// The address of an instruction that has one.
    pub fn take(o: &mut Operands<'_>) -> Option<Address> {
        let space = match o.instruction.name {
            "LDG" | "STG" | "ATOMG" | "REDG" => Space::Global,
            "LDS" | "STS" | "ATOMS" | "LDSM" | "STSM" | "SYNCS" | "ARRIVES" => Space::Shared,
            "LDL" | "STL" => Space::Local,
            _ => Space::Generic,
        };
        Address::in_space(o, space)
    }

    pub fn in_space(o: &mut Operands<'_>, space: Space) -> Option<Address> {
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
        let words = if o.has("E") && space != Space::Shared {
            2
        } else {
            1
        };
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
    pub fn of_lanes(&self, registers: &Registers) -> [u64; 32] {
        let base = registers.read(&self.base);
        let common = registers
            .read(&self.uniform)
            .wide(0)
            .wrapping_add_signed(self.offset);
        std::array::from_fn(|lane| base.wide(lane).wrapping_add(common))
    }
}

/// The size of an access in bytes and in registers.
pub(super) fn size(o: &Operands<'_>) -> (usize, u16) {
    let wide = o.pick(&[("64", 64), ("128", 128)]);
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
        let loads_once = shared_by_lanes && context.spaces.watch.is_none();
        for lane in lanes::each(mask) {
            let at = addresses[lane];
            let value = match last {
                Some((same, value)) if same == at && loads_once => value,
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
    let (address, data) = (Address::take(o)?, o.inputs(words)?);
    Some(Box::new(move |registers, context, mask| {
        let addresses = address.of_lanes(registers);
        for lane in lanes::in_order(mask, !context.options.schedule.reversed) {
            let value = registers.quad(data, lane);
            context
                .spaces
                .update(address.space, lane, addresses[lane], bytes, |_| value)?;
        }
        Ok(())
    }))
}

/// An access of 256 bits, in two groups of registers. A load names the upper one first.
pub(super) fn wide_access(o: &mut Operands<'_>) -> Option<Execute> {
    let loads = o.instruction.name == "LDG";
    let (halves, address): ([[Row; 4]; 2], _) = if loads {
        let upper = o.outputs(4)?;
        ([o.outputs(4)?, upper], Address::take(o)?)
    } else {
        let address = Address::take(o)?;
        ([o.inputs(4)?, o.inputs(4)?], address)
    };
    Some(Box::new(move |registers, context, mask| {
        let addresses = address.of_lanes(registers);
        for lane in lanes::in_order(mask, !context.options.schedule.reversed) {
            let at = addresses[lane];
            if !at.is_multiple_of(32) {
                return Err(End::Fault(format!(
                    "lane {lane} has 32 bytes misaligned at {at:#x}"
                )));
            }
            for (rows, at) in halves.into_iter().zip([at, at + 16]) {
                if loads {
                    let value = context.spaces.load(Space::Global, lane, at, 16)?;
                    registers.set_quad(rows, lane, value);
                } else {
                    let value = registers.quad(rows, lane);
                    context
                        .spaces
                        .update(Space::Global, lane, at, 16, |_| value)?;
                }
            }
        }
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
