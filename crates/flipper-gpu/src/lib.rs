//! Loads and launches cubins on an NVIDIA GPU, from a process that can be killed.
//!
//! A fault leaves a CUDA process unusable, and no call cancels a running kernel. So [`Gpu`] never
//! touches the driver: it starts a worker, which calls [`serve`], and replaces it after any error.

mod arena;
mod builder;
mod compiler;
mod conditions;
mod cycles;
mod device;
mod driver;
mod extras;
mod host;
mod job;
mod launcher;
mod offline;
mod protocol;
mod scene;
mod series;
mod stopwatch;
mod strainer;
mod supervisor;
mod support;
mod telemetry;
mod tray;
mod unobserved;
mod variables;
mod worker;

pub use builder::Builder;
pub use conditions::{Conditions, Poison, Strain};
pub use device::{Device, release_of};
pub use extras::{Details, Extras, Inputs, SCRATCH_BYTES, kernel_address};
pub use host::{Host, KernelModule, Platform};
pub use job::{
    Argument, Buffer, Job, Launch, Load, Loaded, Patch, Snapshot, Stop, StopKind, TimeSource,
    Variable,
};
pub use offline::{CompilerProcess, NoCode, serve_compiler};
pub use protocol::Error;
pub use scene::{Region, Scene, cover};
pub use supervisor::Gpu;
pub use telemetry::Telemetry;
pub use worker::serve;
