//! What changed between two runs of the same experiments. A change is called drift.
//!
//! A comparison reads each image's judged outcome, so it sees what the runs saw and nothing else.

mod bits;
mod buffers;
mod builds;
mod check;
mod class_rule;
mod code;
mod comparer;
mod comparison;
mod history;
mod pairing;
mod rules;
mod side;
mod times;

pub use bits::BitChange;
pub use builds::{BuildVerdict, hold_build};
pub use check::{DriftCheck, DriftKind, Finding, Status};
pub use class_rule::class_warning;
pub use code::{CompiledModule, compiler_checks};
pub use comparer::Comparer;
pub use comparison::{Comparison, Tolerances};
pub use history::{Described, History};
pub use pairing::{Mix, Mixed, Mixing, Origin};
pub use side::{JudgedRun, Side, label};
