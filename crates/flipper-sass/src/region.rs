//! Pairing each BSSY with the BREAKs and BSYNCs that act on its barrier.

use std::collections::{BTreeMap, BTreeSet};

use crate::{ControlField, Flow, Offset, Opcode};

/// A BSSY with the BREAKs and BSYNCs that act on the barrier it set up.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Region {
    /// The barrier register.
    pub barrier: u8,
    /// Its instructions in address order. BSSYs that share a BSYNC or BREAK make one region.
    pub members: Vec<Offset>,
}

/// Regions in the making.
#[derive(Default)]
struct Pairing {
    regions: Vec<Region>,
    /// The region of each instruction that has one.
    owners: BTreeMap<usize, usize>,
}

impl Flow {
    /// Every barrier region, in the order of their first instructions.
    ///
    /// Barrier registers are reused, so each BSSY is followed along every path as far as a BSYNC
    /// of its register or another BSSY that overwrites it. A barrier that a BMOV saves is followed
    /// to the BSYNC that its BSSY names, whichever register it has there.
    pub fn regions(&self) -> Vec<Region> {
        let (mut pairing, mut saved) = (Pairing::default(), Vec::new());
        for start in 0..self.words.len() {
            match self.span(start) {
                Some(span) if span.is_saved => {
                    saved.push((span.body.order.len(), start, span.joins, span.breaks));
                }
                Some(span) => pairing.add(self, start, [span.joins, span.breaks].concat()),
                None => {}
            }
        }
        // Lanes that leave several barriers at once run a BREAK for each, the innermost's first.
        saved.sort_unstable();
        for (_, start, joins, mut breaks) in saved {
            breaks.retain(|index| !pairing.owners.contains_key(index));
            breaks.dedup_by_key(|index| self.end_of_run(*index));
            pairing.add(self, start, [joins, breaks].concat());
        }
        let mut regions = pairing.regions;
        regions.retain(|region| !region.members.is_empty());
        regions.sort_by_key(|region| region.members[0]);
        regions
    }

    /// The members of `region` that have this opcode.
    pub fn members(&self, region: &Region, opcode: Opcode) -> impl Iterator<Item = Offset> {
        let members = region.members.iter().copied();
        members.filter(move |at| self.control(at.index(), opcode).is_some())
    }
}

impl Pairing {
    /// Adds a region, which swallows any that has one of its members.
    fn add(&mut self, flow: &Flow, start: usize, mut members: Vec<usize>) {
        let owners = members.iter().filter_map(|member| self.owners.get(member));
        for other in owners.copied().collect::<BTreeSet<usize>>() {
            members.extend(self.regions[other].members.drain(..).map(Offset::index));
        }
        members.push(start);
        members.sort_unstable();
        members.dedup();
        let number = self.regions.len();
        self.owners
            .extend(members.iter().map(|&member| (member, number)));
        let barrier = flow
            .control_at(start)
            .and_then(|bssy| bssy.get(ControlField::Barrier));
        self.regions.push(Region {
            barrier: barrier.unwrap_or_default() as u8,
            members: members.into_iter().map(Offset::of_index).collect(),
        });
    }
}
