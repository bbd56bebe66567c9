//! What every other module shares. Nothing here knows of an experiment.

pub mod buffer;
mod channel;
pub mod error;
pub mod family;
pub mod file;
pub mod pair;
pub mod parallel;
pub mod temporary;
pub mod text;
mod verdict;
#[path = "../../tracer/wire.rs"]
pub mod wire;

pub use channel::Channel;
pub use verdict::Verdict;
