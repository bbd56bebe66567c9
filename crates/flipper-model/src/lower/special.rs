//! Special registers.

use flipper_sass::Offset;
use flipper_sass::op::Operand;

use super::lanewise::pure;
use super::{Context, Execute, Operands};
use crate::driver::{SHARED_WINDOW, STACK_TOP};
use crate::launch::coordinates;

pub(super) fn read(o: &mut Operands<'_>) -> Option<Execute> {
    let words = if o.instruction.name == "CS2R" && !o.has("32") {
        2
    } else {
        1
    };
    let (to, name) = (o.outputs(words)?, o.name()?);
    let axis = name.bytes().last()?.saturating_sub(b'X') as usize;
    let of_lane = |function: fn(&Context<'_>, usize, usize) -> u32| -> Option<Execute> {
        let execute: Execute = Box::new(move |registers, context, mask| {
            let values = std::array::from_fn(|lane| function(context, lane, axis));
            registers.write(to[0], &values, mask);
            Ok(())
        });
        (words == 1 && !o.instruction.uniform).then_some(execute)
    };
    let value: fn(&mut Context<'_>, usize) -> u64 = match name {
        "SR_TID.X" | "SR_TID.Y" | "SR_TID.Z" => {
            return of_lane(|context, lane, axis| {
                coordinates(context.first_thread + lane as u64, context.block_size)[axis]
            });
        }
        "SR_LANEID" => return of_lane(|_, lane, _| lane as u32),
        "SR_EQMASK" => return of_lane(|_, lane, _| 1 << lane),
        "SR_LTMASK" => return of_lane(|_, lane, _| !(!0 << lane)),
        "SR_LEMASK" => return of_lane(|_, lane, _| !(!1 << lane)),
        "SR_GTMASK" => return of_lane(|_, lane, _| !1 << lane),
        "SR_GEMASK" => return of_lane(|_, lane, _| !0 << lane),
        "SR_CTAID.X" | "SR_CTAID.Y" | "SR_CTAID.Z" => |context, axis| context.block[axis].into(),
        "SR_CLOCKLO" | "SR_GLOBALTIMERLO" => |context, _| clock(context),
        "SR_CLOCKHI" | "SR_GLOBALTIMERHI" => |context, _| clock(context) >> 32,
        "SR_SWINHI" => |_, _| SHARED_WINDOW.into(),
        "SR_LMEMHIOFF" => |context, _| u64::from(STACK_TOP) - context.spaces.stack_bytes as u64,
        "SRZ" | "SR_CgaCtaId" | "SR_CgaSize" => |_, _| 0,
        _ => {
            o.problem = "its value depends on where the hardware puts the block";
            return None;
        }
    };
    Some(Box::new(move |registers, context, mask| {
        registers.fill(to, value(context, axis), mask);
        Ok(())
    }))
}

fn clock(context: &mut Context<'_>) -> u64 {
    context.spaces.activity.changes += 1;
    *context.clock
}

/// LEPC.
pub(super) fn address(o: &mut Operands<'_>, offset: Offset) -> Option<Execute> {
    let to = o.outputs(2)?;
    let target = o.take(|operand| match operand {
        Operand::Target(target) => Some(target),
        _ => None,
    });
    let place = target.unwrap_or(offset.0.into());
    Some(Box::new(move |registers, context, mask| {
        let address = context.options.code_address.wrapping_add_signed(place);
        registers.fill(to, address, mask);
        Ok(())
    }))
}

/// RPCMOV. Compilers use the return address as two spare registers.
pub(super) fn move_return_address(o: &mut Operands<'_>) -> Option<Execute> {
    let (to, [from]) = match o.return_address() {
        Some(to) => (to, o.inputs(1)?),
        None => (o.output()?, [o.return_address()?]),
    };
    pure(move |registers, mask| {
        let values = *registers.row(from);
        registers.write(to, &values, mask);
    })
}
