//! What an experiment asks, what was observed, and what follows from that. Nothing here starts a
//! GPU or writes to a terminal.

#![allow(missing_docs, reason = "only flipper's own crates use this one")]

pub mod buffer;
mod channel;
pub mod claims;
pub mod drift;
pub mod exit;
pub mod judge;
mod machine;
pub mod miscompile;
pub mod plan;
pub mod pool;
pub mod recording;
pub mod search;
pub mod shrunk;
pub mod spec;
mod verdict;

pub use channel::Channel;
pub use machine::{Ground, Machine};
pub use verdict::Verdict;
