//! What changed between two runs of the same experiments.

mod check;
mod comparison;
mod history;
pub mod pairing;

pub use check::{Check, Finding, Kind, Status};
pub use comparison::Comparison;
pub use history::{Described, History, Trend};
pub use pairing::{Mix, Mixed, Mixing, Origin};
