//! From a plan and its records to verdicts. Nothing here touches a GPU, a file or a clock.
//!
//! `kernel` and `workload` each say what their records show. The rules that they share stand once:
//! `times` and `mismatch` say what differs, `controls` when a run is void, `verdict` what follows
//! from the evidence, `limits` what a null leaves open, and `safety` what may be launched. Each
//! original and mutant gets an `outcome`, which is all that the rest of flipper reads of it.

mod bits;
mod clock;
mod controls;
mod evidence;
mod forecast;
mod kernel;
mod limit;
mod limits;
mod machine;
mod mismatch;
mod next;
mod note;
mod notes;
pub mod outcome;
pub mod program;
mod promise;
pub mod races;
pub mod record;
pub mod replay;
mod results;
pub mod safety;
mod sync;
mod tally;
#[cfg(test)]
mod tests;
mod times;
mod together;
mod verdict;
mod wording;
pub mod workload;

pub use bits::{BitEffect, BitResult};
pub use clock::Clock;
pub use evidence::{Piece, PieceKind, State, detects};
pub use forecast::{Warning, warning};
pub use limit::{Limit, Weakness};
pub use limits::Limits;
pub use machine::Condition;
pub use mismatch::{Mismatch, launches_for};
pub use next::{
    BufferTraits, Check, CheckBlock, ControlsTried, Delay, FreshRehearsal, FreshSets, Gathered,
    HARSH, Policy, Rehearse, Setting, Step, Time,
};
pub use note::{Note, Rank, Study};
pub use outcome::{End, Outcome};
pub use promise::Fate;
pub use results::{
    ExperimentResult, MutantResult, Results, Revealed, SiteResult, WorkloadResult, was_split,
};
pub use sync::{Cost, NO_ADVICE, SyncAnswer, SyncResult};
pub use tally::Judge;
pub use times::{OtherTiming, TimeMeasure, Times, TimingTests, thousandths};
pub use wording::{deciding_among, deciding_test, differences, shift};
