//! What a mutant does to syncs. That follows from its bytes, however its mutation was spelt.

use std::collections::BTreeMap;

use flipper_code::edit::Edit;
use flipper_code::source::Source;
use flipper_code::sync::{self, SyncKind};
use flipper_sass::{Field, Offset, Word};
use serde::{Deserialize, Serialize};

use super::{Change, Mutant, Site, Subject};
use crate::spec::{Mutation, Scope};

/// Testing two copies together first could save one test, and could as well add one.
const FEWEST_COPIES: usize = 3;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Off {
    /// The kind of each sync, in address order.
    pub syncs: Vec<SyncKind>,
    /// For a copy of a sync, the mutant that switches it off together with the other copies. That
    /// mutant names itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) together: Option<usize>,
    /// In plans of 0.1.2, what is now [`Mutant::risk`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    risk: Option<String>,
}

impl Mutant {
    pub fn drops_block_barrier(&self) -> bool {
        (self.off.iter()).any(|off| off.syncs.contains(&SyncKind::BlockBarrier))
    }

    /// Whether all that it does is switch off syncs of one kind.
    pub fn drops_only(&self, kind: SyncKind) -> bool {
        (self.off.iter()).any(|off| off.syncs.iter().all(|own| *own == kind))
    }

    /// The mutant that switches its sync off with all the other copies of that, if there is one.
    pub fn together(&self) -> Option<usize> {
        self.off.as_ref()?.together
    }

    /// Whether it switches off all the copies of one sync.
    pub fn is_group(&self) -> bool {
        self.together() == Some(self.id)
    }

    pub(super) fn set_together(&mut self, group: Option<usize>) {
        if let Some(off) = &mut self.off {
            off.together = group;
        }
    }

    /// Where in the source the first sync that it switches off stands.
    pub fn sync_source(&self) -> Option<&Source> {
        let first = self.off.as_ref().and(self.sites.first());
        first.map(|site| &site.source)
    }

    /// Why a GPU might not end with this mutant, whatever the model shows.
    pub fn risk(&self) -> Option<&str> {
        let stored = self.off.as_ref().and_then(|off| off.risk.as_deref());
        self.risk.as_deref().or(stored)
    }
}

impl Off {
    /// `None` unless the sites switch whole syncs off, and do nothing else.
    pub fn of(subject: &Subject, sites: &[Site]) -> Option<Off> {
        let (table, code) = (&subject.table, subject.original());
        if !sites.iter().all(|site| site.switches_off(table)) {
            return None;
        }
        let mut offsets = Vec::from_iter(sites.iter().map(|site| Offset(site.offset)));
        offsets.sort_unstable();
        let syncs = sync::whole(&subject.flow, &offsets);
        let is_off = |at: &Offset| {
            offsets.binary_search(at).is_ok()
                || Word::at(code, *at).is_some_and(|word| !sync::is_on(table, word))
        };
        let kind = |members: &Vec<Offset>| SyncKind::of(table, Word::at(code, members[0])?);
        syncs.iter().flatten().all(is_off).then(|| Off {
            syncs: syncs.iter().filter_map(kind).collect(),
            together: None,
            risk: None,
        })
    }
}

/// The first risk among the syncs that lanes may now pass by, and the block barriers that change.
pub fn risk(subject: &Subject, sites: &[Site]) -> Option<String> {
    let may_drop = |site: &&Site| {
        Field::GUARD.get(site.before) != Field::GUARD.get(site.after)
            || (sync::is_block_barrier(site.before) && site.changes.contains(&Change::Modelled))
    };
    let risk = |site: &Site| sync::risk(&subject.table, subject.original(), site.before);
    sites
        .iter()
        .filter(may_drop)
        .find_map(risk)
        .map(str::to_owned)
}

/// Among the syncs that a mutation switches off one by one, the sets that unrolling and inlining
/// have made: those of one kind, with the same lines in the user's source.
pub fn copies(subject: &Subject, mutation: &Mutation, syncs: &[Vec<Offset>]) -> Vec<Vec<usize>> {
    let (table, code) = (&subject.table, subject.original());
    // An expectation is of each mutant's own verdict.
    let may_share = mutation.scope != Scope::All && mutation.expect.is_none();
    let is_dropped = |members: &[Offset]| {
        members.iter().all(|&at| {
            let edited = |edit: &Edit| edit.apply(table, Word::at(code, at)?, at).ok();
            edited(&Edit::Off).is_some_and(|off| edited(&mutation.edit) == Some(off))
        })
    };
    let mut sets: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (place, members) in syncs.iter().enumerate().filter(|_| may_share) {
        let Some(&first) = members.first().filter(|_| is_dropped(members)) else {
            continue;
        };
        let source = subject.binary.lines.at(first);
        let lines = Vec::from_iter(source.own_frames().cloned());
        let kind = Word::at(code, first).and_then(|word| SyncKind::of(table, word));
        let is_whole = kind != Some(SyncKind::Region) || members.len() > 1;
        if is_whole && !lines.is_empty() {
            sets.entry((lines, kind.map(SyncKind::noun)))
                .or_default()
                .push(place);
        }
    }
    let sets = sets.into_values();
    sets.filter(|copies| copies.len() >= FEWEST_COPIES)
        .collect()
}
