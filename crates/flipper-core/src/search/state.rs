//! `search.json`: how a search was set up, how far it has come, and what it has found.

use flipper_sass::Table;
use serde::{Deserialize, Serialize};

use super::SearchCoverage;
use crate::plan::{Backend, Shard, Site};
use crate::{Machine, Verdict};

/// The `changes` of a search that makes every legal change of class.
pub const CLASSES: &str = "classes";

// The files in a finding's folder.
pub const EXPERIMENT: &str = "experiment.toml";
pub const PTX: &str = "program.ptx";
pub const CUBIN: &str = "program.cubin";
/// The bundle of the run that confirmed a difference.
pub const RUN: &str = "run";

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FindingKind {
    /// A mutant differs from its original.
    Difference,
    /// An unchanged program differs from the host's evaluation.
    WrongResult,
}

#[derive(Serialize, Deserialize)]
pub struct SearchFinding {
    pub kind: FindingKind,
    /// The kernel's name, and its place among the seed's programs.
    pub program: String,
    pub number: u64,
    pub reason: String,
    /// Of a difference.
    pub verdict: Option<Verdict>,
    pub change: Option<String>,
    pub region: Option<String>,
    pub sites: Vec<Site>,
    /// Of the PTX, as it was generated and as it was shrunk.
    pub lines_before: usize,
    pub lines: usize,
    pub lanes: u32,
    /// The files' paths.
    pub experiment: Option<String>,
    pub ptx: String,
    /// How many later programs showed the same.
    pub repeats: usize,
}

/// What must be the same for a search to be resumed.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub flipper: String,
    pub seed: u64,
    pub shard: Option<Shard>,
    pub changes: String,
    pub backend: Backend,
    pub machine: String,
    pub target: String,
    pub compiler: String,
    pub meaning: Option<String>,
    pub allow_unsafe: bool,
}

/// A search so far.
#[derive(Serialize, Deserialize)]
pub struct SearchState {
    #[serde(flatten)]
    pub setup: Setup,
    /// The number of the first program that it has not come to.
    pub next: u64,
    /// The time spent on searching, and on shrinking and confirming.
    pub seconds: f64,
    pub shrink_seconds: f64,
    #[serde(flatten)]
    pub coverage: SearchCoverage,
    /// The programs with a difference that the whole test did not confirm.
    pub unconfirmed: Vec<String>,
    pub findings: Vec<SearchFinding>,
}

impl Setup {
    /// Whether the code that is searched has barrier classes.
    pub fn has_classes(&self) -> bool {
        let table = self.target.parse().ok().and_then(Table::for_target);
        table.is_some_and(|table| table.has_classes())
    }

    pub fn machine(&self) -> Machine {
        Machine::from_stored_words(&self.machine)
    }

    /// Whether it changes the barriers' classes, and does not make an edit of the user's.
    pub fn changes_classes(&self) -> bool {
        self.changes == CLASSES
    }
}

impl SearchFinding {
    /// The experiment that shows it, or failing that its PTX.
    pub fn file(&self) -> &String {
        self.experiment.as_ref().unwrap_or(&self.ptx)
    }
}
