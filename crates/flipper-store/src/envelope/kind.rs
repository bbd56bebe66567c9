//! The kinds of folder.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::bundle::{AUDIT, COMPARISON, PLAN, SCORECARD};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, VariantArray)]
#[serde(rename_all = "kebab-case")]
pub enum FolderKind {
    /// Of kernels, or of a workload.
    Run,
    Replication,
    Audit,
    Search,
    Capture,
    Comparison,
    Pool,
}

impl FolderKind {
    pub const ALL: &[FolderKind] = FolderKind::VARIANTS;
    /// Those that have a plan and a log.
    pub const BUNDLES: &[FolderKind] =
        &[FolderKind::Run, FolderKind::Replication, FolderKind::Audit];

    /// The file that holds what is particular to the kind.
    pub const fn main_file(self) -> &'static str {
        match self {
            FolderKind::Run => PLAN,
            FolderKind::Replication => SCORECARD,
            FolderKind::Audit => AUDIT,
            FolderKind::Search => "search.json",
            FolderKind::Capture => "capture.json",
            FolderKind::Comparison => COMPARISON,
            FolderKind::Pool => "pool.json",
        }
    }
}

/// With its article, such as "an audit".
impl fmt::Display for FolderKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            FolderKind::Run => "a run",
            FolderKind::Replication => "a replication",
            FolderKind::Audit => "an audit",
            FolderKind::Search => "a search",
            FolderKind::Capture => "a capture",
            FolderKind::Comparison => "a comparison",
            FolderKind::Pool => "a pool",
        })
    }
}
