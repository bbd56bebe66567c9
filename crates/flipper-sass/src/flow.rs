//! Control flow within one code section, and the barrier regions that follow from it.

use std::collections::BTreeSet;

use crate::hold::OPERATION;
use crate::{Bits, Control, Field, Offset, Opcode, Table, Word};

/// The control-flow graph of one code section, an instruction to a node.
///
/// A call continues after itself: each function's barriers pair up within it.
#[derive(Debug)]
pub struct Flow {
    pub(crate) words: Vec<Word>,
    pub(crate) controls: Vec<Option<Control>>,
    pub(crate) successors: Vec<Vec<usize>>,
    pub(crate) predecessors: Vec<Vec<usize>>,
    /// Each call's index, with its callee's where that is known.
    calls: Vec<(usize, Option<usize>)>,
    /// The calls and jumps that may lead to code that the graph lacks.
    pub(crate) unseen: BTreeSet<usize>,
    /// Whether lanes may leave the straight line at this instruction.
    transfers: Vec<bool>,
    /// Whether the instruction is a NOP or a YIELD, which compute nothing.
    pub(crate) idle: Vec<bool>,
}

/// A BSSY with the BREAKs and BSYNCs that act on the barrier it set up.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Region {
    /// The barrier register.
    pub barrier: u8,
    /// Its instructions in address order. BSSYs that share a BSYNC or BREAK make one region.
    pub members: Vec<Offset>,
}

const NOP: u64 = 0x118;
const CALL_ABSOLUTE: u64 = 0x143;
const CALL_RELATIVE: u64 = 0x144;
const YIELD: u64 = 0x146;
const BRX: u64 = 0x149;
const JMP: u64 = 0x14a;
const JMX: u64 = 0x14c;
const EXIT: u64 = 0x14d;
const RET: u64 = 0x150;
const BRXU: u64 = 0x158;
const JMXU: u64 = 0x159;
const KILL: u64 = 0x15b;
const SECOND_PREDICATE: Bits = Bits::new(87, 91);

impl Flow {
    /// Builds the graph. `indirect` lists the targets of each jump table, from `.nv.info`.
    pub fn new(table: &Table, code: &[u8], indirect: &[(Offset, Vec<Offset>)]) -> Flow {
        let count = code.len() / Word::BYTES;
        let index_of = |address: i64| {
            let offset = Offset(u32::try_from(address).ok()?);
            (offset.is_aligned() && offset.index() < count).then_some(offset.index())
        };
        let mut flow = Flow {
            words: Word::all(code).map(|(_, word)| word).collect(),
            unseen: BTreeSet::new(),
            controls: Vec::with_capacity(count),
            successors: Vec::with_capacity(count),
            predecessors: vec![Vec::new(); count],
            calls: Vec::new(),
            transfers: Vec::with_capacity(count),
            idle: Vec::with_capacity(count),
        };
        for (offset, word) in Word::all(code) {
            let control = table.decode(word, offset);
            let always = Field::GUARD.get(word) == 7 && word.get(SECOND_PREDICATE) == 7;
            let (jumps, falls): (Option<Vec<usize>>, bool) = match (control, word.get(OPERATION)) {
                (Some(branch), _) if branch.opcode() == Opcode::Bra => (
                    Some(branch.target().and_then(index_of).into_iter().collect()),
                    !branch.is_unconditional(),
                ),
                (_, BRX | BRXU | JMP | JMX | JMXU) => {
                    let listed = indirect
                        .iter()
                        .filter(|(at, _)| *at == offset)
                        .flat_map(|(_, to)| to);
                    (
                        Some(listed.filter_map(|to| index_of(to.0.into())).collect()),
                        !always,
                    )
                }
                (_, EXIT | RET | KILL) => (Some(Vec::new()), !always),
                (_, CALL_ABSOLUTE | CALL_RELATIVE) => {
                    flow.calls.push((
                        offset.index(),
                        callee(table, word, offset).and_then(index_of),
                    ));
                    (Some(Vec::new()), true)
                }
                _ => (None, true),
            };
            let is_unseen = match word.get(OPERATION) {
                EXIT | RET | KILL => false,
                CALL_ABSOLUTE | CALL_RELATIVE => flow.callee_of(offset.index()).is_none(),
                _ => jumps.as_ref().is_some_and(Vec::is_empty),
            };
            flow.unseen.extend(is_unseen.then_some(offset.index()));
            flow.transfers.push(jumps.is_some());
            flow.idle.push(matches!(word.get(OPERATION), NOP | YIELD));
            let mut successors = jumps.unwrap_or_default();
            successors.extend(index_of(offset.next().0.into()).filter(|_| falls));
            for &next in &successors {
                flow.predecessors[next].push(offset.index());
            }
            flow.controls.push(control);
            flow.successors.push(successors);
        }
        flow
    }

    /// Every barrier region, in the order of their first instructions.
    ///
    /// Barrier registers are reused, so each BSSY is followed along every path as far as a BSYNC
    /// of its register or another BSSY that overwrites it.
    pub fn regions(&self) -> Vec<Region> {
        let mut regions: Vec<(u8, BTreeSet<usize>)> = Vec::new();
        for (start, control) in self.controls.iter().enumerate() {
            let Some(barrier) = control
                .filter(|c| c.opcode() == Opcode::Bssy)
                .and_then(|c| c.value("barrier"))
            else {
                continue;
            };
            let on_barrier =
                |index: usize| self.controls[index].filter(|c| c.value("barrier") == Some(barrier));
            let ends = |c: Control| c.opcode() != Opcode::Break && c.is_unconditional();
            let mut members = closure(&self.successors[start], |index| match on_barrier(index) {
                Some(control) if ends(control) => Vec::new(),
                _ => self.successors[index].clone(),
            });
            members.retain(|&index| on_barrier(index).is_some_and(|c| c.opcode() != Opcode::Bssy));
            members.insert(start);
            while let Some(shared) = regions
                .iter()
                .position(|(_, other)| !other.is_disjoint(&members))
            {
                members.append(&mut regions.swap_remove(shared).1);
            }
            regions.push((barrier as u8, members));
        }
        regions.sort_by_key(|(_, members)| members.first().copied());
        regions
            .into_iter()
            .map(|(barrier, members)| Region {
                barrier,
                members: members.into_iter().map(Offset::of_index).collect(),
            })
            .collect()
    }

    /// The straight run of instructions around `offset`: a lane that runs one of them runs all.
    pub fn basic_block(&self, offset: Offset) -> Vec<Offset> {
        let follows = |index: usize| {
            index > 0
                && self
                    .predecessors
                    .get(index)
                    .is_some_and(|from| *from == [index - 1])
                && !self.transfers[index - 1]
                && !self.calls.iter().any(|&(_, callee)| callee == Some(index))
        };
        let (mut first, mut last) = (offset.index(), offset.index());
        while follows(first) {
            first -= 1;
        }
        while follows(last + 1) {
            last += 1;
        }
        (first..=last).map(Offset::of_index).collect()
    }

    /// The instructions on some path from one of `marks` to one of them, both ends left out
    /// unless they lie on such a path themselves, with the functions called on the way.
    pub fn between(&self, marks: &[Offset]) -> BTreeSet<Offset> {
        let from_marks = |edges: &[Vec<usize>]| {
            let first: Vec<usize> = marks
                .iter()
                .filter_map(|mark| edges.get(mark.index()))
                .flatten()
                .copied()
                .collect();
            closure(&first, |index| edges[index].clone())
        };
        let mut inside = &from_marks(&self.successors) & &from_marks(&self.predecessors);
        inside.append(&mut self.called_from(&inside));
        inside.into_iter().map(Offset::of_index).collect()
    }

    /// For each instruction, whether it lies between a backward branch and that branch's target.
    pub fn in_loop(&self) -> Vec<bool> {
        let mut inside = vec![false; self.successors.len()];
        for (from, successors) in self.successors.iter().enumerate() {
            for &to in successors.iter().filter(|&&to| to <= from) {
                inside[to..=from].fill(true);
            }
        }
        inside
    }

    /// The instructions of the functions that `callers` call, and of those that they call in turn.
    pub(crate) fn called_from(&self, callers: &BTreeSet<usize>) -> BTreeSet<usize> {
        let callees = callers.iter().filter_map(|&index| self.callee_of(index));
        closure(&callees.collect::<Vec<_>>(), |index| {
            let onward = self.successors[index].iter().copied();
            onward.chain(self.callee_of(index)).collect()
        })
    }

    pub(crate) fn returns(&self, index: usize) -> bool {
        self.words[index].get(OPERATION) == RET
    }

    fn callee_of(&self, index: usize) -> Option<usize> {
        let found = self
            .calls
            .binary_search_by_key(&index, |(at, _)| *at)
            .ok()?;
        self.calls[found].1
    }
}

/// The address that a `CALL.REL` names. It is encoded as a branch's is.
fn callee(table: &Table, word: Word, offset: Offset) -> Option<i64> {
    if word.get(crate::Form::CODE) != 0x944 {
        return None;
    }
    table
        .decode(word.with(crate::Form::CODE, 0x947)?, offset)?
        .target()
}

/// `starts` and all that `next` leads to from them.
pub(crate) fn closure(starts: &[usize], next: impl Fn(usize) -> Vec<usize>) -> BTreeSet<usize> {
    let mut seen = BTreeSet::new();
    let mut pending = starts.to_vec();
    while let Some(index) = pending.pop() {
        if seen.insert(index) {
            pending.extend(next(index));
        }
    }
    seen
}
