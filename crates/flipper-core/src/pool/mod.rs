//! Many people's bundles together. Results are set side by side, and never merged into one.

mod data;

pub use crate::Ground;
pub use crate::claims::Needs;
pub use data::*;
