//! What a mutant switches off.

use flipper_code::sync::{self, Kind};
use flipper_sass::{Offset, Word};
use serde::{Deserialize, Serialize};

use super::{Mutant, Site, Subject};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Off {
    /// The kind of each sync, in address order.
    pub syncs: Vec<Kind>,
    /// Why a GPU might not end without them, whatever the model shows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub risk: Option<String>,
}

impl Mutant {
    pub fn drops_block_barrier(&self) -> bool {
        (self.off.iter()).any(|it| it.syncs.contains(&Kind::BlockBarrier))
    }
}

impl Off {
    pub fn of(subject: &Subject, sites: &[Site]) -> Off {
        let (table, code) = (&subject.table, subject.original());
        let offsets = Vec::from_iter(sites.iter().map(|site| Offset(site.offset)));
        let kind = |members: &Vec<Offset>| Kind::of(table, Word::at(code, members[0])?);
        let risk = |site: &Site| sync::risk(table, code, site.before);
        Off {
            syncs: sync::whole(&subject.flow, &offsets)
                .iter()
                .filter_map(kind)
                .collect(),
            risk: sites.iter().find_map(risk).map(str::to_owned),
        }
    }
}
