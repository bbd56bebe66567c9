//! The kinds of folder.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::bundle::{AUDIT, COMPARISON, PLAN, SCORECARD};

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
