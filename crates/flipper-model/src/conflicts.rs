//! Finding where two warps of a block touch the same bytes with no block barrier between them.
//!
//! A schedule shows such a race only if the order changes the results. It does not where the bytes
//! happen to be equal, or where each warp's load and store must fall between the other's.

use std::collections::{BTreeSet, HashMap};

use flipper_sass::Offset;

use crate::spaces::Space;

/// Two instructions at which different warps touch a byte between two barriers, one to write it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Conflict {
    /// In address order.
    pub at: [Offset; 2],
    /// Whether the byte is in shared memory, and not in global.
    pub is_shared: bool,
}

/// The accesses of one block since a barrier last opened.
#[derive(Default)]
pub(crate) struct Ledger {
    block: u64,
    warp: u32,
    /// The instruction that is being executed.
    pub pc: u32,
    /// By whether it is shared, and by the address of its 16 bytes.
    lines: HashMap<(bool, u64), Vec<Touch>>,
    pub conflicts: BTreeSet<Conflict>,
}

struct Touch {
    warp: u32,
    pc: u32,
    writes: bool,
    /// One bit for each byte of the line.
    bytes: u32,
}

impl Ledger {
    pub fn begin_turn(&mut self, block: u64, warp: usize) {
        if block != self.block {
            self.forget();
        }
        (self.block, self.warp) = (block, warp as u32);
    }

    /// Any barrier is taken to order all warps, so one that only some wait at can hide a conflict.
    pub fn forget(&mut self) {
        self.lines.clear();
    }

    /// Takes an access of up to 16 aligned bytes.
    #[inline(never)]
    pub fn note(&mut self, space: Space, at: u64, size: usize, writes: bool) {
        if !matches!(space, Space::Shared | Space::Global) {
            return;
        }
        let (is_shared, warp, pc) = (space == Space::Shared, self.warp, self.pc);
        let bytes = ((1 << size) - 1) << (at % 16);
        let touches = self.lines.entry((is_shared, at / 16)).or_default();
        let clashes =
            |it: &&Touch| it.warp != warp && it.bytes & bytes != 0 && (it.writes || writes);
        self.conflicts
            .extend(touches.iter().filter(clashes).map(|other| Conflict {
                at: [other.pc.min(pc), other.pc.max(pc)].map(|pc| Offset::of_index(pc as usize)),
                is_shared,
            }));
        match (touches.iter_mut()).rfind(|it| (it.warp, it.pc, it.writes) == (warp, pc, writes)) {
            Some(same) => same.bytes |= bytes,
            None => touches.push(Touch {
                warp,
                pc,
                writes,
                bytes,
            }),
        }
    }
}
