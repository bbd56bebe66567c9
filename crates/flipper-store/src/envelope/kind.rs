//! The kinds of folder, and how those of releases without an envelope are told apart.

use std::fmt;

use flipper_base::folder::Folder;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::bundle::{AUDIT, COMPARISON, PLAN, SCORECARD, WORKLOAD_PLAN};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, VariantArray)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    /// Of kernels, or of a workload.
    Run,
    Replication,
    Audit,
    Search,
    Capture,
    Comparison,
    Pool,
}

impl Kind {
    pub const ALL: &[Kind] = Kind::VARIANTS;
    /// Those that have a plan and a log.
    pub const BUNDLES: &[Kind] = &[Kind::Run, Kind::Replication, Kind::Audit];

    /// The file that holds what is particular to the kind.
    pub const fn main_file(self) -> &'static str {
        match self {
            Kind::Run => PLAN,
            Kind::Replication => SCORECARD,
            Kind::Audit => AUDIT,
            Kind::Search => "search.json",
            Kind::Capture => "capture.json",
            Kind::Comparison => COMPARISON,
            Kind::Pool => "pool.json",
        }
    }

    /// The kind of a folder that has no envelope, by the names of its files.
    pub(super) fn by_names(folder: &Folder) -> Option<Kind> {
        use Kind::*;
        let has_main_file = |kind: &Kind| folder.has(kind.main_file());
        let of_a_run = [PLAN, WORKLOAD_PLAN, crate::bundle::OBSERVATIONS];
        match of_a_run.iter().any(|name| folder.has(name)) {
            true => [Audit, Replication]
                .into_iter()
                .find(has_main_file)
                .or(Some(Run)),
            false => [Capture, Search, Pool, Comparison]
                .into_iter()
                .find(has_main_file),
        }
    }
}

/// With its article, such as "an audit".
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Kind::Run => "a run",
            Kind::Replication => "a replication",
            Kind::Audit => "an audit",
            Kind::Search => "a search",
            Kind::Capture => "a capture",
            Kind::Comparison => "a comparison",
            Kind::Pool => "a pool",
        })
    }
}
