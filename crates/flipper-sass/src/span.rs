//! The instructions that lanes run while they belong to one BSSY's barrier.

use crate::graph::Nodes;
use crate::{Bits, Control, ControlField, Flow, Form, Offset, Opcode};

/// `BMOV Rn, Bn`, and the barrier that it reads.
const SAVE: u64 = 0x355;
const SAVED_BARRIER: Bits = Bits::new(24, 30);

/// What follows one BSSY, within its function.
pub(crate) struct Span {
    /// What its members may run, on the way to the join or to an EXIT.
    pub(crate) body: Nodes,
    /// The BSYNCs that wait for it.
    pub(crate) joins: Vec<usize>,
    /// The BREAKs that leave it, in address order.
    pub(crate) breaks: Vec<usize>,
    /// Whether a BMOV saves it. Then `breaks` has all the BREAKs of the lanes that leave it, also
    /// those of other barriers.
    pub(crate) is_saved: bool,
    /// Where it is saved, if the BSYNC that waits for it was not found.
    pub(crate) lost: Option<usize>,
}

impl Flow {
    /// Follows the barrier that the instruction at `start` sets up, if that is a BSSY.
    pub(crate) fn span(&self, start: usize) -> Option<Span> {
        let entry = self.control(start, Opcode::Bssy)?;
        let span = self.span_in_register(start, entry);
        Some(match (span.is_saved, self.named_join(entry)) {
            (true, Some(join)) => self.span_to_join(start, join),
            _ => span,
        })
    }

    /// Follows a barrier by the number of its register.
    fn span_in_register(&self, start: usize, entry: Control) -> Span {
        let barrier = entry.get(ControlField::Barrier);
        let own = |index| {
            let control = self.control_at(index);
            control.filter(|c| c.opcode().is_barrier() && c.get(ControlField::Barrier) == barrier)
        };
        let is = |opcode, index| own(index).is_some_and(|control| control.opcode() == opcode);
        let ends = |index| own(index).is_some_and(|control| control.is_unconditional());
        let first = || self.successors[start].iter().copied();
        let mut body = self.successors.reach(first(), |from, _| !ends(from));

        let is_break = |index| is(Opcode::Break, index);
        let breaks = body.among(is_break);
        if let Some(join) = self.named_join(entry).filter(|_| !breaks.is_empty()) {
            let ahead = self.ahead_of(join);
            body = self.successors.reach(first(), |from, to| {
                !ends(from) && !self.releases(from, to, &ahead, is_break)
            });
        }
        let saves = body.among(|index| {
            let word = self.words[index];
            word.get(Form::CODE) == SAVE && Some(word.get(SAVED_BARRIER)) == barrier
        });
        Span {
            joins: body.among(|index| is(Opcode::Bsync, index)),
            breaks: body.among(is_break),
            is_saved: !saves.is_empty(),
            lost: saves.first().copied(),
            body,
        }
    }

    /// Follows a saved barrier, which may come back in any register, to its join.
    fn span_to_join(&self, start: usize, join: usize) -> Span {
        let ahead = self.ahead_of(join);
        let is_break = |index| self.control(index, Opcode::Break).is_some();
        let first = self.successors[start].iter().copied();
        let body = self.successors.reach(first, |from, to| {
            let strays =
                !ahead.contains(from) && self.transfers[from] && self.follows(from, is_break);
            from != join && !strays && !self.releases(from, to, &ahead, is_break)
        });
        let turns_away = |index: usize| {
            let last = self.end_of_run(index);
            let mut onward = self.successors[last].iter();
            !(index..last).contains(&join) && onward.any(|&to| !ahead.contains(to))
        };
        Span {
            joins: vec![join],
            breaks: body.among(|index| is_break(index) && turns_away(index)),
            is_saved: true,
            lost: None,
            body,
        }
    }

    /// Whether the edge turns away from the join right after a BREAK, and so carries the lanes
    /// that it released.
    fn releases(
        &self,
        from: usize,
        to: usize,
        ahead: &Nodes,
        is_break: impl Fn(usize) -> bool,
    ) -> bool {
        ahead.contains(from) && !ahead.contains(to) && self.follows(from, is_break)
    }

    /// The BSYNC just before the address that a BSSY names.
    fn named_join(&self, entry: Control) -> Option<usize> {
        let after = Offset(u32::try_from(entry.target()?).ok()?);
        let join = after.index().checked_sub(1)?;
        self.control(join, Opcode::Bsync).map(|_| join)
    }

    /// The instructions that lead to a join without setting its barrier up anew.
    fn ahead_of(&self, join: usize) -> Nodes {
        self.predecessors.reach([join], |_, earlier| {
            let entry = self.control(earlier, Opcode::Bssy);
            entry.is_none_or(|entry| self.named_join(entry) != Some(join))
        })
    }

    /// Whether `test` holds at `last` or before it, since the previous branch.
    fn follows(&self, last: usize, test: impl Fn(usize) -> bool) -> bool {
        let earlier = (0..last).rev().take_while(|&index| !self.transfers[index]);
        std::iter::once(last).chain(earlier).any(test)
    }

    /// The first branch at or after `first`, or else the last instruction.
    pub(crate) fn end_of_run(&self, first: usize) -> usize {
        let last = self.words.len() - 1;
        (first..last)
            .find(|&index| self.transfers[index])
            .unwrap_or(last)
    }
}
