//! What changed between two runs of the same experiments. A change is called drift.
//!
//! A comparison reads each image's judged outcome, so it sees what the runs saw and nothing else.

mod bits;
mod buffers;
mod check;
mod comparer;
mod comparison;
mod history;
mod pairing;
mod rules;
mod side;
mod times;

pub use bits::BitChange;
pub use check::{Check, Finding, Kind, Status};
pub use comparer::Comparer;
pub use comparison::{Comparison, Tolerances};
pub use history::{Described, History};
pub use pairing::{Mix, Mixed, Mixing, Origin};
pub use side::{Run, label};
