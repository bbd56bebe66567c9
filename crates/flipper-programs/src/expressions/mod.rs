//! The second series: programs that look for a compiler's bugs in arithmetic.
//!
//! Each lane computes a few dozen expressions from inputs of its own, in straight lines, branches
//! and counted loops. The host knows every value by the PTX manual, and a value that the manual
//! leaves open is never checked.

mod case;
mod evaluate;
mod generate;
mod idioms;
mod ops;
mod palette;
mod pattern;
mod ptx;
mod shrink;
mod syntax;
#[cfg(test)]
mod tests;
mod types;

pub use case::{Case, Mismatch, Output};
pub use pattern::{Avoided, Pattern};
pub use shrink::{Shrunk, Symptom};
pub use syntax::Expressions;
