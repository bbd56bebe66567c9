//! From a plan and its records to verdicts. Nothing here touches a GPU, a file or a clock.
//!
//! `kernel` and `workload` each say what their records show. The rules that they share stand once:
//! `controls` says when a run is void, `verdict` what follows from the evidence, and `safety` what
//! may be launched.

mod controls;
mod evidence;
mod forecast;
mod kernel;
mod notes;
mod promise;
pub mod record;
mod results;
pub mod safety;
pub mod seen;
mod tally;
mod verdict;
mod wording;
pub mod workload;

pub use evidence::detects;
pub use kernel::needs_probes;
pub use results::{ExperimentResult, MutantResult, Results, SiteResult, was_split};
pub use tally::Judge;
pub use wording::{differences, shift};
