//! A kernel's syncs: the places where threads wait for each other, which `off` switches off.

use flipper_cubin::Code;
use flipper_sass::{Field, Flow, Offset, Opcode, Operation, Table, Word, op};
use serde::{Deserialize, Serialize};

/// The guard `!PT`, which holds in no lane.
pub const NEVER: u64 = 0xf;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SyncKind {
    /// A `BAR`, as from `__syncthreads()`.
    BlockBarrier,
    /// A `WARPSYNC`, as from `__syncwarp()` or before a vote or a shuffle.
    WarpSync,
    /// A convergence barrier: a `BSSY` with its `BREAK`s and `BSYNC`s.
    Region,
}

impl SyncKind {
    /// The kind of sync that an instruction is, or is part of.
    pub fn of(table: &Table, word: Word) -> Option<SyncKind> {
        match table
            .decode(word, Offset(0))
            .map(|control| control.opcode())
        {
            Some(Opcode::Bssy | Opcode::Bsync | Opcode::Break) => Some(SyncKind::Region),
            Some(Opcode::Warpsync) => Some(SyncKind::WarpSync),
            Some(Opcode::Bra) => None,
            None => is_block_barrier(word).then_some(SyncKind::BlockBarrier),
        }
    }

    pub fn noun(self) -> &'static str {
        match self {
            SyncKind::BlockBarrier => "block barrier",
            SyncKind::WarpSync => "warp sync",
            SyncKind::Region => "convergence barrier",
        }
    }
}

/// Whether it is part of a sync, and not switched off already.
pub fn is_on(table: &Table, word: Word) -> bool {
    SyncKind::of(table, word).is_some() && Field::GUARD.get(word) != NEVER
}

pub fn is_block_barrier(word: Word) -> bool {
    word.operation() == Operation::BAR
}

/// The instructions of each sync that `selected`, which is sorted, has a part of, in address order.
/// A region comes whole: half of one would leave lanes waiting on a barrier that was never set up.
pub fn whole(flow: &Flow, selected: &[Offset]) -> Vec<Vec<Offset>> {
    let is_selected = |at: &Offset| selected.binary_search(at).is_ok();
    let regions = flow.regions().into_iter().map(|region| region.members);
    let mut syncs = Vec::from_iter(regions.filter(|members| members.iter().any(is_selected)));
    let mut members = syncs.concat();
    members.sort_unstable();
    let lone = selected
        .iter()
        .filter(|at| members.binary_search(at).is_err());
    syncs.extend(lone.map(|&at| vec![at]));
    syncs.sort_unstable();
    syncs
}

/// The same instructions as one sorted list.
pub fn widened(flow: &Flow, selected: &[Offset]) -> Vec<Offset> {
    let mut all = whole(flow, selected).concat();
    all.sort_unstable();
    all
}

/// These words of a code section, and the rest of their regions.
pub fn with_regions(
    table: &Table,
    code: &Code<'_>,
    words: &[(Offset, Word)],
) -> Vec<(Offset, Word)> {
    let flow = Flow::new(table, code.bytes, &code.indirect_branches());
    let offsets = widened(&flow, &Vec::from_iter(words.iter().map(|&(at, _)| at)));
    let word = |at| Some((at, Word::at(code.bytes, at)?));
    offsets.into_iter().filter_map(word).collect()
}

/// Why a GPU might not end without this instruction of `code`, however the model's runs end.
pub fn risk(table: &Table, code: &[u8], word: Word) -> Option<&'static str> {
    if let Some(control) = table.decode(word, Offset(0)) {
        return control.is_collective().then_some(
            "this WARPSYNC opens a collective block, and what the GPU does at that block's end without it is not known",
        );
    }
    let has = |word: Word, modifier: &str| {
        is_block_barrier(word)
            && op::decode(table, word, Offset(0)).is_ok_and(|instruction| instruction.has(modifier))
    };
    if has(word, "RED") {
        Some("this BAR also computes a value, which would be undefined and may steer a loop")
    } else if is_block_barrier(word) && Word::all(code).any(|(_, other)| has(other, "ARV")) {
        Some(
            "warps of this kernel arrive at a barrier without waiting, and one BAR less can leave its count short for ever",
        )
    } else {
        None
    }
}
