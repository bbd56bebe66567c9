//! Flip bits in NVIDIA machine code and test for a runtime effect.
//!
//! The interface is the command line; see the README.

mod audit;
mod binary;
mod buffer;
mod builtin;
mod bundle;
mod campaign;
mod commands;
mod edit;
mod error;
mod instrument;
mod listing;
mod observation;
mod output;
mod parallel;
mod plan;
mod probe;
mod run;
mod select;
mod spec;
mod summary;
mod trace;
mod verdict;

pub use commands::main;
