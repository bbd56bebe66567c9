//! A block's asynchronous copies that have yet to reach its shared memory.
//!
//! A copy may land at any time from its issue to the wait for it. A schedule takes one extreme or
//! the other: the early one shows a missing sync before the copy, and the late one a missing wait.

use std::collections::VecDeque;

use crate::End;
use crate::lanes;
use crate::mbarrier::Change;
use crate::spaces::{Space, Spaces};

/// The most instructions that a warp has in flight. Older ones land.
const IN_FLIGHT: usize = 1024;

/// What an instruction leaves to be done later, for some lanes.
pub(crate) struct Deferred {
    /// Who issued it, and its number in a search for races.
    pub warp: usize,
    pub number: u32,
    pub lanes: u32,
    /// Each lane's place in shared memory.
    pub addresses: [u32; 32],
    pub effect: Effect,
}

pub(crate) enum Effect {
    /// Writes this many bytes.
    Copy(usize, Box<[u128; 32]>),
    /// Tells an mbarrier that the earlier copies have landed.
    Signal(Change),
}

enum Entry {
    Deferred(Deferred),
    /// The end of a group, which counts on this scoreboard.
    Commit(u8),
}

/// For each warp, what is in flight, oldest first.
#[derive(Default)]
pub(crate) struct Copies(Vec<VecDeque<Entry>>);

impl Copies {
    pub fn defer(
        &mut self,
        warp: usize,
        deferred: Deferred,
        spaces: &mut Spaces<'_>,
    ) -> Result<(), End> {
        self.push(warp, Entry::Deferred(deferred), spaces)
    }

    pub fn commit(
        &mut self,
        warp: usize,
        scoreboard: u8,
        spaces: &mut Spaces<'_>,
    ) -> Result<(), End> {
        self.push(warp, Entry::Commit(scoreboard), spaces)
    }

    fn push(&mut self, warp: usize, entry: Entry, spaces: &mut Spaces<'_>) -> Result<(), End> {
        self.0
            .resize_with(self.0.len().max(warp + 1), VecDeque::new);
        let queue = &mut self.0[warp];
        queue.push_back(entry);
        // The search for an endless loop does not compare the queues.
        spaces.activity.changes += 1;
        land(queue, queue.len().saturating_sub(IN_FLIGHT), spaces)
    }

    /// Lands all of a warp's groups on a scoreboard but the newest `left`.
    pub fn wait(
        &mut self,
        warp: usize,
        scoreboard: u8,
        left: usize,
        spaces: &mut Spaces<'_>,
    ) -> Result<(), End> {
        let Some(queue) = self.0.get_mut(warp) else {
            return Ok(());
        };
        let is_commit = |&index: &usize| matches!(queue[index], Entry::Commit(committed) if committed == scoreboard);
        let last = (0..queue.len()).rev().filter(is_commit).nth(left);
        land(queue, last.map_or(0, |index| index + 1), spaces)
    }

    /// Lands all that the mbarrier at `address` is to be told of.
    pub fn signal(&mut self, address: u32, spaces: &mut Spaces<'_>) -> Result<(), End> {
        let signals = |entry: &Entry| match entry {
            Entry::Deferred(
                deferred @ Deferred {
                    effect: Effect::Signal(_),
                    ..
                },
            ) => lanes::each(deferred.lanes).any(|lane| deferred.addresses[lane] == address),
            _ => false,
        };
        self.0.iter_mut().try_for_each(|queue| {
            let last = queue.iter().rposition(signals);
            land(queue, last.map_or(0, |index| index + 1), spaces)
        })
    }
}

fn land(queue: &mut VecDeque<Entry>, count: usize, spaces: &mut Spaces<'_>) -> Result<(), End> {
    queue.drain(..count).try_for_each(|entry| match entry {
        Entry::Deferred(deferred) => deferred.land(spaces),
        Entry::Commit(_) => Ok(()),
    })
}

impl Deferred {
    pub fn land(&self, spaces: &mut Spaces<'_>) -> Result<(), End> {
        if let Some(watch) = &mut spaces.watch {
            watch.land_copy(self.warp, self.number);
        }
        for lane in lanes::each(self.lanes) {
            let at = self.addresses[lane].into();
            match &self.effect {
                Effect::Copy(bytes, data) => {
                    let new = |_| data[lane];
                    spaces
                        .unwatched(|spaces| spaces.update(Space::Shared, lane, at, *bytes, new))?;
                }
                Effect::Signal(change) => {
                    let old = spaces.unwatched(|spaces| change.apply(spaces, lane, at))?;
                    if let Some(watch) = &mut spaces.watch {
                        watch.signal_mbarrier(self.warp, at, change.ends_phase(old));
                    }
                }
            }
        }
        Ok(())
    }
}
