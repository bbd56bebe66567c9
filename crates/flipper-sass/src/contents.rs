//! What the lanes of a barrier region may run before they join.

use std::collections::BTreeSet;

use crate::flow::closure;
use crate::{Flow, Hold, Holds, Offset, Opcode, Region};

/// What a barrier region holds. It is found without reading any class bit.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Contents {
    /// Each instruction that matters, in address order, with those of the functions called.
    pub places: Vec<(Offset, Hold)>,
}

impl Contents {
    /// The kinds among [`Contents::places`].
    pub fn holds(&self) -> Holds {
        self.places.iter().map(|&(_, hold)| hold).collect()
    }
}

impl Flow {
    /// What lanes may run between a BSSY of `region`, one of [`Flow::regions`], and its BSYNC.
    pub fn contents(&self, region: &Region) -> Contents {
        let acts = |index: usize, opcode: Opcode| {
            self.controls[index].filter(|control| {
                control.opcode() == opcode
                    && control.value("barrier") == Some(region.barrier.into())
            })
        };
        let ends = |index: usize| {
            [Opcode::Bssy, Opcode::Bsync, Opcode::Break]
                .into_iter()
                .any(|opcode| acts(index, opcode).is_some_and(|c| c.is_unconditional()))
        };
        let members = region.members.iter().map(|member| member.index());
        let starts: Vec<usize> = members
            .filter(|&index| acts(index, Opcode::Bssy).is_some())
            .flat_map(|index| self.successors[index].iter().copied())
            .collect();
        let own = closure(&starts, |index| match ends(index) {
            true => Vec::new(),
            false => self.successors[index].clone(),
        });
        let called = self.called_from(&own);

        let mut places = BTreeSet::new();
        for &index in own.iter().chain(&called) {
            places.extend(Hold::of(self.words[index]).map(|hold| (index, hold)));
            if self.unseen.contains(&index) {
                places.insert((index, Hold::Unknown));
            }
        }
        for &index in &own {
            if acts(index, Opcode::Break).is_some() {
                places.insert((index, Hold::Break));
            }
            // A barrier that is saved may be restored and waited for anywhere.
            if self.returns(index) || Hold::of(self.words[index]) == Some(Hold::Save) {
                places.insert((index, Hold::Unknown));
            }
        }
        let place = |(index, hold)| (Offset::of_index(index), hold);
        Contents {
            places: places.into_iter().map(place).collect(),
        }
    }
}
