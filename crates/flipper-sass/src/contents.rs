//! What the lanes of a barrier region may run before they join, and the class that follows from it.
//!
//! NVIDIA does not define the classes. The rule here is inferred from what its compiler emits.

use crate::span::Span;
use crate::{Class, ControlField, Flow, Hold, Holds, Offset, Opcode, Region};

/// What a barrier region holds. It is found without reading any class bit.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Contents {
    /// Each instruction that matters, in address order, with those of the functions called.
    pub places: Vec<(Offset, Hold)>,
    /// Those at which lanes may give way to others that wait at the BSYNC: the yields, sleeps and
    /// warp syncs from which the BSYNC can be reached without the whole warp meeting on the way.
    pub openers: Vec<(Offset, Hold)>,
}

impl Contents {
    /// The kinds among [`Contents::places`].
    pub fn holds(&self) -> Holds {
        self.places.iter().map(|&(_, hold)| hold).collect()
    }

    /// The places that make a class's promise false. `.RELIABLE` promises that the barrier need
    /// not open early, and `.RECONVERGENT` also that no lane leaves it by a BREAK.
    pub fn against(&self, class: Class) -> Vec<(Offset, Hold)> {
        let breaks = self.places.iter().filter(|(_, hold)| *hold == Hold::Break);
        match class {
            Class::Plain => Vec::new(),
            Class::Reliable => self.openers.clone(),
            Class::Reconvergent => self.openers.iter().chain(breaks).copied().collect(),
        }
    }

    /// The class that a compiler for sm_100 or later gives: the strongest with nothing against it.
    /// Code that cannot be seen is taken to hold nothing, as the compiler takes a call through a
    /// pointer.
    pub fn predicted(&self) -> Class {
        let strongest_first = [Class::Reconvergent, Class::Reliable].into_iter();
        let mut kept = strongest_first.filter(|&class| self.against(class).is_empty());
        kept.next().unwrap_or(Class::Plain)
    }
}

impl Flow {
    /// What lanes may run between a BSSY of `region`, one of [`Flow::regions`], and its BSYNC.
    /// What lanes run after a BREAK has released them is left out.
    pub fn contents(&self, region: &Region) -> Contents {
        let (mut places, mut openers) = (Vec::new(), Vec::new());
        for span in region.members.iter().filter_map(|at| self.span(at.index())) {
            let held = self.held_by(&span.body.order);
            if held.iter().any(|&(_, hold)| gives_way(hold)) {
                openers.extend(self.openers(&span));
            }
            places.extend(held);
            places.extend(span.breaks.iter().map(|&index| (index, Hold::Break)));
            let returns = span.body.order.iter().filter(|&&index| self.returns(index));
            let escapes = returns.chain(&span.lost);
            places.extend(escapes.map(|&index| (index, Hold::Unknown)));
        }
        Contents {
            places: in_order(places),
            openers: in_order(openers),
        }
    }

    /// What some instructions and the functions that they call hold.
    fn held_by(&self, indices: &[usize]) -> Vec<(usize, Hold)> {
        let mut held = Vec::new();
        for &index in indices.iter().chain(&self.called_from(indices)) {
            held.extend(Hold::of(self.words[index]).map(|hold| (index, hold)));
            if self.transfers[index] && self.unseen.contains(&index) {
                held.push((index, Hold::Unknown));
            }
        }
        held
    }

    fn openers(&self, span: &Span) -> Vec<(usize, Hold)> {
        let ends = span.joins.iter().copied();
        let last_stretch = self.predecessors.reach(ends, |_, earlier| {
            span.body.contains(earlier) && !self.gathers_warp(earlier)
        });
        // A WARPSYNC.EXCLUSIVE itself splits the warp, and has a barrier just for that.
        let is_straight = !span.body.order.iter().any(|&index| self.transfers[index]);
        let is_own_split = |index| is_straight && self.is_exclusive_sync(index);
        let mut held = self.held_by(&last_stretch.order);
        held.retain(|&(index, hold)| {
            gives_way(hold) && !self.gathers_warp(index) && !is_own_split(index)
        });
        held
    }

    /// Whether this is a `WARPSYNC.ALL` with no guard. While lanes are bound for one, no lane of
    /// their warp may be waiting at a later join.
    fn gathers_warp(&self, index: usize) -> bool {
        self.control(index, Opcode::Warpsync).is_some_and(|sync| {
            sync.is_unconditional() && !sync.has_mask() && !sync.is_collective()
        })
    }

    fn is_exclusive_sync(&self, index: usize) -> bool {
        let sync = self.control(index, Opcode::Warpsync);
        sync.is_some_and(|sync| sync.get(ControlField::Sync) == Some(1))
    }
}

fn gives_way(hold: Hold) -> bool {
    matches!(hold, Hold::Yield | Hold::Sleep | Hold::WarpSync)
}

fn in_order(mut places: Vec<(usize, Hold)>) -> Vec<(Offset, Hold)> {
    places.sort_unstable();
    places.dedup();
    let place = |(index, hold)| (Offset::of_index(index), hold);
    places.into_iter().map(place).collect()
}
