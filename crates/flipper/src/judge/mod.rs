//! From a plan and its observations to verdicts. Nothing here touches a GPU, a file or a clock.

mod evidence;
mod forecast;
mod hardware;
mod judge;
mod notes;
pub mod record;
mod results;
mod safety;
mod standing;
mod wording;

pub use evidence::{detects, equivalent_times, quiet, sensitive};
pub use hardware::needs_probes;
pub use judge::{Judge, is_stand_in};
pub use results::{
    Evidence, ExperimentResult, MutantResult, Piece, Results, SiteResult, was_split,
};
pub use wording::{differences, shift};
