//! What a mutant does to syncs. That follows from its bytes, however its mutation was spelt.

use flipper_code::sync::{self, Kind};
use flipper_sass::{Field, Offset, Word};
use serde::{Deserialize, Serialize};

use super::{Change, Mutant, Site, Subject};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Off {
    /// The kind of each sync, in address order.
    pub syncs: Vec<Kind>,
    /// In plans of 0.1.2, what is now [`Mutant::risk`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    risk: Option<String>,
}

impl Mutant {
    pub fn drops_block_barrier(&self) -> bool {
        (self.off.iter()).any(|off| off.syncs.contains(&Kind::BlockBarrier))
    }

    /// Whether all that it does is switch off syncs of one kind.
    pub fn drops_only(&self, kind: Kind) -> bool {
        (self.off.iter()).any(|off| off.syncs.iter().all(|own| *own == kind))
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
        let kind = |members: &Vec<Offset>| Kind::of(table, Word::at(code, members[0])?);
        syncs.iter().flatten().all(is_off).then(|| Off {
            syncs: syncs.iter().filter_map(kind).collect(),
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
