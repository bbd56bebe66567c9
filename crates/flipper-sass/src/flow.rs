//! Control flow within one code section.

use std::collections::BTreeSet;

use crate::graph::Edges;
use crate::{Bits, Control, Field, Offset, Opcode, Operation as Op, Table, Word};

/// The control-flow graph of one code section, an instruction to a node.
///
/// A call continues after itself: each function's barriers pair up within it.
#[derive(Debug)]
pub struct Flow {
    table: Table,
    pub(crate) words: Vec<Word>,
    pub(crate) successors: Edges,
    pub(crate) predecessors: Edges,
    /// Each call's index, with its callee's where that is known.
    calls: Vec<(usize, Option<usize>)>,
    /// The calls and jumps that may lead to code that the graph lacks.
    pub(crate) unseen: BTreeSet<usize>,
    /// Whether lanes may leave the straight line at this instruction.
    pub(crate) transfers: Vec<bool>,
}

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
            table: *table,
            successors: Edges::with_capacity(count),
            predecessors: Edges::with_capacity(0),
            calls: Vec::new(),
            transfers: Vec::with_capacity(count),
        };
        for (offset, word) in Word::all(code) {
            let next = index_of(offset.next().0.into());
            if !word.operation().is_control() {
                flow.transfers.push(false);
                flow.successors.push(next.into_iter());
                continue;
            }
            let control = table.decode(word, offset);
            let always = Field::GUARD.get(word) == 7 && word.get(SECOND_PREDICATE) == 7;
            let (jumps, falls): (Option<Vec<usize>>, bool) = match (control, word.operation()) {
                (Some(branch), _) if branch.opcode() == Opcode::Bra => (
                    Some(branch.target().and_then(index_of).into_iter().collect()),
                    !branch.is_unconditional(),
                ),
                (_, Op::BRX | Op::BRXU | Op::JMP | Op::JMX | Op::JMXU) => {
                    let listed = indirect
                        .iter()
                        .filter(|(at, _)| *at == offset)
                        .flat_map(|(_, to)| to);
                    (
                        Some(listed.filter_map(|to| index_of(to.0.into())).collect()),
                        !always,
                    )
                }
                (_, Op::EXIT | Op::RET | Op::KILL) => (Some(Vec::new()), !always),
                (_, Op::CALL_ABS | Op::CALL_REL) => {
                    flow.calls.push((
                        offset.index(),
                        callee(table, word, offset).and_then(index_of),
                    ));
                    (Some(Vec::new()), true)
                }
                _ => (None, true),
            };
            let is_unseen = match word.operation() {
                Op::EXIT | Op::RET | Op::KILL => false,
                Op::CALL_ABS | Op::CALL_REL => flow.callee_of(offset.index()).is_none(),
                _ => jumps.as_ref().is_some_and(Vec::is_empty),
            };
            flow.unseen.extend(is_unseen.then_some(offset.index()));
            flow.transfers.push(jumps.is_some());
            let next = next.filter(|_| falls);
            flow.successors
                .push(jumps.into_iter().flatten().chain(next));
        }
        flow.predecessors = flow.successors.reversed();
        flow
    }

    /// The straight run of instructions around `offset`: a lane that runs one of them runs all.
    pub fn basic_block(&self, offset: Offset) -> Vec<Offset> {
        let follows = |index: usize| {
            (1..self.words.len()).contains(&index)
                && self.predecessors[index] == [index - 1]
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
        let from_marks = |edges: &Edges| {
            let marks = marks.iter().map(|mark| mark.index());
            let first = marks
                .filter(|&mark| mark < edges.len())
                .flat_map(|mark| &edges[mark]);
            edges.reach(first.copied(), |_, _| true)
        };
        let before = from_marks(&self.predecessors);
        let mut inside = from_marks(&self.successors).order;
        inside.retain(|&index| before.contains(index));
        inside.extend(self.called_from(&inside));
        inside.into_iter().map(Offset::of_index).collect()
    }

    /// For each instruction, whether it lies between a backward branch and that branch's target.
    pub fn in_loop(&self) -> Vec<bool> {
        let mut inside = vec![false; self.successors.len()];
        for from in 0..inside.len() {
            for &to in self.successors[from].iter().filter(|&&to| to <= from) {
                inside[to..=from].fill(true);
            }
        }
        inside
    }

    /// The instructions of the functions that `callers` call, and of those that they call in turn.
    pub(crate) fn called_from(&self, callers: &[usize]) -> Vec<usize> {
        let mut pending: Vec<usize> = callers
            .iter()
            .filter_map(|&index| self.callee_of(index))
            .collect();
        let (mut entered, mut called) = (BTreeSet::new(), Vec::new());
        while let Some(entry) = pending.pop() {
            if entered.insert(entry) {
                let function = self.successors.reach([entry], |_, _| true).order;
                pending.extend(function.iter().filter_map(|&index| self.callee_of(index)));
                called.extend(function);
            }
        }
        called
    }

    #[inline]
    /// The barrier, branch or warp sync at `offset`, if there is one.
    pub fn control_of(&self, offset: Offset) -> Option<Control> {
        self.control_at(offset.index())
    }

    pub(crate) fn control_at(&self, index: usize) -> Option<Control> {
        self.table
            .decode(*self.words.get(index)?, Offset::of_index(index))
    }

    pub(crate) fn control(&self, index: usize, opcode: Opcode) -> Option<Control> {
        self.control_at(index).filter(|c| c.opcode() == opcode)
    }

    /// Whether the instruction is a NOP or a YIELD, which compute nothing.
    pub(crate) fn is_idle(&self, index: usize) -> bool {
        matches!(self.words[index].operation(), Op::NOP | Op::YIELD)
    }

    pub(crate) fn returns(&self, index: usize) -> bool {
        self.words[index].operation() == Op::RET
    }

    fn callee_of(&self, index: usize) -> Option<usize> {
        if self.words[index].operation() != Op::CALL_REL {
            return None;
        }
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
