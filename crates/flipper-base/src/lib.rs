//! Errors, files, processes and text, which every other crate shares. Nothing here knows of an experiment.

#![allow(missing_docs, reason = "only flipper's own crates use this one")]

pub mod error;
pub mod family;
pub mod file;
pub mod folder;
pub mod memory;
pub mod pair;
pub mod parallel;
pub mod temporary;
pub mod text;
