//! A run's folder: one writer, and one reader that checks what it reads.
//!
//! The log vouches for the rest while the run goes on. Each of its lines is chained to the one before, it lists each
//! file with its hash before that file appears, and the plan has the hashes of the images.

mod format_1;
mod images;
pub(crate) mod lines;
mod merge;
mod reader;
mod writer;

use std::path::{Path, PathBuf};

pub use images::name as image_name;
pub use merge::merge;
pub use reader::{CheckedBundle, open, open_finished, replay};
pub use writer::Bundle;

use flipper_core::plan::Plan;

use crate::envelope::damaged;

pub(crate) const PLAN: &str = "plan.json";
pub(crate) const WORKLOAD_PLAN: &str = "workload.json";
pub(crate) const OBSERVATIONS: &str = "observations.jsonl";
/// It marks a finished run.
const VERDICTS: &str = "verdicts.json";

/// The most that a log may take, and one of its lines.
pub(crate) const MAX_LOG_BYTES: u64 = 16 << 30;
const MAX_LINE_BYTES: u64 = 128 << 20;
// What an audit or a replication adds to a finished run.
pub const AUDIT: &str = "audit.json";
pub const COMPARISON: &str = "comparison.json";
pub const JUNIT: &str = "junit.xml";
pub const SUMMARY: &str = "summary.md";
pub const SCORECARD: &str = "scorecard.json";
/// The folder of the code that the driver compiled. An audit has it from the end of its run on.
pub const COMPILED: &str = "compiled";

/// Where in a bundle an original's buffers are, or a mutant's.
pub fn buffers_folder(plan: &Plan, experiment: usize, mutant: Option<usize>) -> PathBuf {
    PathBuf::from(match (mutant, plan.experiments.len()) {
        (Some(id), _) => format!("mutants/{id}"),
        (None, 0 | 1) => "baseline".into(),
        (None, _) => format!("baseline/{experiment}"),
    })
}

fn plan_name(plan: &Plan) -> &'static Path {
    Path::new(plan.workload.as_ref().map_or(PLAN, |_| WORKLOAD_PLAN))
}
