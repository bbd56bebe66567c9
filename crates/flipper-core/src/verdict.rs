//! The one word that sums a mutant up.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, IntoStaticStr,
)]
#[strum(serialize_all = "kebab-case")]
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
    /// The run stopped before it.
    NotRun,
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

    pub fn name(self) -> &'static str {
        self.into()
    }
}
