//! Loads and launches cubins on an NVIDIA GPU, from a process that can be killed.
//!
//! A fault leaves a CUDA process unusable, and no call cancels a running kernel. So [`Gpu`] never
//! touches the driver: it starts a worker, which calls [`serve`], and replaces it after any error.

mod arena;
mod compiler;
mod device;
mod driver;
mod job;
mod launcher;
mod protocol;
mod series;
mod supervisor;
mod support;
mod variables;
mod worker;

pub use device::{Device, Telemetry};
pub use job::{
    Argument, Buffer, Clock, Job, Launch, Load, Loaded, Patch, Snapshot, Stop, StopKind, Variable,
};
pub use protocol::Error;
pub use supervisor::Gpu;
pub use worker::serve;
