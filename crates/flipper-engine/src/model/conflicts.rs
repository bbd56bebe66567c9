//! Races that switching a block barrier off opens, whether or not they change the results.

use std::collections::BTreeSet;

use flipper_base::error::Result;
use flipper_code::listing;
use flipper_model::{Conflict, Program};
use flipper_sass::{Offset, Word, op};

use super::Model;
use super::rehearser::spread;

/// A longer launch is searched in so many of its blocks, as noting each access is slow.
const WHOLE_STEPS: u64 = 250_000;
const BLOCKS: u64 = 8;

/// The instructions that may meet each other without a barrier,
const ATOMICS: [&str; 5] = ["ATOM", "ATOMG", "ATOMS", "RED", "REDG"];
/// and those that work on an mbarrier.
const MBARRIER: [&str; 2] = ["SYNCS", "ARRIVES"];

impl Model<'_> {
    /// The first conflict that a mutant has and its original lacks, in words.
    pub(super) fn new_conflict(&self, image: &[u8]) -> Result<Option<String>> {
        let own = self.conflicts(&self.program(image)?)?.unwrap_or_default();
        if own.is_empty() {
            return Ok(None);
        }
        // A kernel may order its warps in ways that are not followed, or race on purpose.
        let known = match self.known_conflicts.get() {
            Some(known) => known,
            None => {
                let found = self.conflicts(&self.program(&self.subject.binary.bytes)?)?;
                self.known_conflicts.get_or_init(|| found)
            }
        };
        let new = known
            .as_ref()
            .and_then(|known| own.difference(known).next());
        Ok(new.map(|&Conflict { at, is_shared, .. }| {
            let [first, second] = at.map(|at| self.describe(at));
            let space = if is_shared { "shared" } else { "global" };
            format!("two warps touch the same {space} memory with no barrier between {first} and {second}")
        }))
    }

    /// Under all schedules. `None` if the blocks that are searched do not finish without the rest.
    fn conflicts(&self, program: &Program) -> Result<Option<BTreeSet<Conflict>>> {
        let mut launcher = self.launcher.clone();
        if launcher.sample.is_none() && self.steps() > Some(WHOLE_STEPS) {
            launcher.sample = spread(BLOCKS, launcher.grid());
        }
        let each = self.each(&self.originals, |&(schedule, ..)| {
            launcher.conflicts(program, self.options(schedule, self.budget))
        })?;
        let all: Option<Vec<_>> = each.into_iter().collect();
        Ok(all.map(|all| {
            all.into_iter()
                .flatten()
                .filter(|it| !self.is_meant(it))
                .collect()
        }))
    }

    fn is_meant(&self, conflict: &Conflict) -> bool {
        let name = |at| {
            let word = Word::at(self.subject.original(), at)?;
            Some(op::decode(&self.subject.table, word, at).ok()?.name)
        };
        let names = conflict.at.map(|at| name(at).unwrap_or_default());
        names.iter().all(|it| ATOMICS.contains(it)) || names.iter().any(|it| MBARRIER.contains(it))
    }

    /// Such as `STS at 0x1a0 (sort.cu:12)`.
    fn describe(&self, at: Offset) -> String {
        let word = Word::at(self.subject.original(), at);
        let text = word.map(|word| listing::text(&self.subject.table, word, at));
        let source = self.subject.binary.lines.at(at);
        let line = source.0.first().map(|frame| format!(" ({frame})"));
        let name = text.as_deref().map_or("a callee's access", listing::opcode);
        format!("{name} at {at}{}", line.unwrap_or_default())
    }
}
