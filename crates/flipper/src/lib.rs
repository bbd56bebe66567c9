//! Flip bits in NVIDIA machine code and test for a runtime effect.
//!
//! The interface is the command line; see the README.
#![allow(dead_code)]

mod binary;
mod commands;
mod edit;
mod error;
mod listing;
mod output;
mod parallel;
mod probe;
mod select;

pub use commands::main;
