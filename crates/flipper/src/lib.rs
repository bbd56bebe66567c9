//! Flip bits in NVIDIA machine code and test for a runtime effect.
//!
//! The interface is the command line; see the README.

mod binary;
mod buffer;
mod builtin;
mod bundle;
mod commands;
mod instrument;
mod observation;
mod plan;
mod run;
mod spec;
mod summary;
mod trace;
mod verdict;
mod edit;
mod error;
mod listing;
mod output;
mod parallel;
mod probe;
mod select;

pub use commands::main;
