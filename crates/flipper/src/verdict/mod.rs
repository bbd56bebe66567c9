//! From a plan and its observations to verdicts. Nothing here touches a GPU, a file or a clock.

mod evidence;
mod forecast;
mod hardware;
mod judge;
mod notes;
mod results;
mod safety;
mod standing;
mod wording;

use serde::{Deserialize, Serialize};

pub use evidence::{detects, equivalent_times, quiet, sensitive};
pub use hardware::needs_probes;
pub use judge::{Judge, is_stand_in};
pub use results::{
    Evidence, ExperimentResult, MutantResult, Piece, Results, SiteResult, was_split,
};
pub use wording::{amount, count, differences, offsets, shift, signed};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Effect,
    NoEffect,
    Inconclusive,
    Fault,
    Hang,
    Rejected,
    Withheld,
    PredictedSame,
    PredictedEffect,
    PredictedFault,
    PredictedHang,
    Unmodelled,
    Skipped,
}

impl Verdict {
    /// What `expect` can name.
    pub const EXPECTABLE: [Verdict; 7] = [
        Verdict::Effect,
        Verdict::NoEffect,
        Verdict::Fault,
        Verdict::Hang,
        Verdict::Rejected,
        Verdict::Withheld,
        Verdict::Inconclusive,
    ];

    pub const fn name(self) -> &'static str {
        match self {
            Verdict::Effect => "effect",
            Verdict::NoEffect => "no-effect",
            Verdict::Inconclusive => "inconclusive",
            Verdict::Fault => "fault",
            Verdict::Hang => "hang",
            Verdict::Rejected => "rejected",
            Verdict::Withheld => "withheld",
            Verdict::PredictedSame => "predicted-same",
            Verdict::PredictedEffect => "predicted-effect",
            Verdict::PredictedFault => "predicted-fault",
            Verdict::PredictedHang => "predicted-hang",
            Verdict::Unmodelled => "unmodelled",
            Verdict::Skipped => "skipped",
        }
    }
}
