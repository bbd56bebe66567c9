//! Loads, stores and moves of the matrices that a warp holds between its lanes.
//!
//! A register holds a tile of eight rows, each in four lanes.

use super::access::Address;
use super::{Context, Execute, Operands};
use crate::End;
use crate::lanes::{self, EVERY_LANE, Lanes};
use crate::registers::{Registers, Row};
use crate::spaces::Space;

/// An instruction whose result is undefined unless all 32 lanes issue it together.
pub(super) fn by_whole_warp(
    execute: impl Fn(&mut Registers, &mut Context<'_>) -> Result<(), End> + Send + Sync + 'static,
) -> Option<Execute> {
    Some(Box::new(move |registers, context, mask| match mask {
        EVERY_LANE => execute(registers, context),
        _ => Err(End::Unmodelled(format!(
            "it needs the whole warp, and only lanes {mask:08x} are here"
        ))),
    }))
}

/// Transposes a tile of halves.
fn transpose(tile: &Lanes) -> Lanes {
    lanes::compute(|lane| {
        let half = |row: usize| tile[4 * row + lane / 8] >> (lane / 4 % 2 * 16) & 0xffff;
        half(lane % 4 * 2 + 1) << 16 | half(lane % 4 * 2)
    })
}

/// LDSM and STSM. Each lane gives the address of one row.
pub(super) fn access(o: &mut Operands<'_>) -> Option<Execute> {
    let (count, transposes) = (o.pick(&[("2", 2), ("4", 4)]).unwrap_or(1), o.has("MT88"));
    let arrange = move |tile: Lanes| if transposes { transpose(&tile) } else { tile };
    if o.instruction.name == "LDSM" {
        let (to, address): ([Row; 4], _) = (o.outputs(count)?, Address::take(o)?);
        return by_whole_warp(move |registers, context| {
            let addresses = address.of_lanes(registers);
            for (number, &to) in to[..count.into()].iter().enumerate() {
                let mut tile = [0; 32];
                for (lane, row) in (8 * number..).zip(tile.chunks_mut(4)) {
                    let bits = context
                        .spaces
                        .load(Space::Shared, lane, addresses[lane], 16)?;
                    row.copy_from_slice(&[0, 32, 64, 96].map(|shift| (bits >> shift) as u32));
                }
                registers.write(to, &arrange(tile), EVERY_LANE);
            }
            Ok(())
        });
    }
    let (address, from): (_, [Row; 4]) = (Address::take(o)?, o.inputs(count)?);
    by_whole_warp(move |registers, context| {
        let addresses = address.of_lanes(registers);
        for (number, &from) in from[..count.into()].iter().enumerate() {
            for (lane, row) in (8 * number..).zip(arrange(*registers.row(from)).chunks(4)) {
                let bits = row
                    .iter()
                    .rfold(0, |bits, &word| bits << 32 | u128::from(word));
                context
                    .spaces
                    .update(Space::Shared, lane, addresses[lane], 16, |_| bits)?;
            }
        }
        Ok(())
    })
}

/// MOVM transposes a tile, or widens a tile of nibbles into two of bytes.
pub(super) fn rearrange(o: &mut Operands<'_>) -> Option<Execute> {
    let widens = o.has("U4TO8");
    let (to, [from]): ([Row; 2], _) = (o.outputs(1 + u16::from(widens))?, o.inputs(1)?);
    by_whole_warp(move |registers, _| {
        let tile = *registers.row(from);
        let widened = |half: usize| {
            lanes::compute(|lane| {
                let nibbles = tile[lane & !3 | half << 1 | (lane % 4 / 2)] >> (lane % 2 * 16);
                u32::from_le_bytes([0, 4, 8, 12].map(|shift| (nibbles >> shift) as u8 & 15))
            })
        };
        let tiles = if widens {
            [0, 1].map(widened)
        } else {
            [transpose(&tile); 2]
        };
        for (to, tile) in to.into_iter().zip(&tiles) {
            registers.write(to, tile, EVERY_LANE);
        }
        Ok(())
    })
}
