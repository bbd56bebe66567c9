//! Machine code: finding, choosing, changing, comparing and compiling it.

#![allow(missing_docs, reason = "only flipper's own crates use this one")]

pub mod builtin;
pub mod clock;
pub mod compile;
mod cupy;
pub mod diff;
pub mod edit;
pub mod encoding;
pub mod explain;
pub mod features;
pub mod filter;
mod input;
pub mod listing;
pub mod memory;
pub mod names;
mod other_copies;
pub mod patch;
pub mod scan;
pub mod select;
pub mod site;
pub mod source;
pub mod sync;
mod triton;

pub use input::Input;
