//! From a plan and its records to verdicts. Nothing here touches a GPU, a file or a clock.
//!
//! `kernel` and `workload` each say what their records show. The rules that they share stand once:
//! `times` and `mismatch` say what differs, `controls` when a run is void, `verdict` what follows
//! from the evidence, `limits` what a null leaves open, and `safety` what may be launched.

mod controls;
mod evidence;
mod forecast;
mod kernel;
mod limits;
mod machine;
mod mismatch;
mod notes;
mod promise;
pub mod record;
pub mod replay;
mod results;
pub mod safety;
pub mod seen;
mod sync;
mod tally;
#[cfg(test)]
mod tests;
mod times;
mod verdict;
mod wording;
pub mod workload;

pub use evidence::{Piece, detects};
pub use forecast::warning;
pub use machine::Condition;
pub use mismatch::{Mismatch, launches_for};
pub use promise::Fate;
pub use results::{ExperimentResult, MutantResult, Results, SiteResult, WorkloadResult, was_split};
pub use sync::{Answer, NO_ADVICE, SyncResult};
pub use tally::Judge;
pub use times::{Measure, Tests, Times, thousandths};
pub use wording::{deciding_among, deciding_test, differences, shift};
