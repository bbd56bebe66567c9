//! A stand-in for `libcuda.so`, which runs kernels on the CPU model and misbehaves on request.
//!
//! Tests put it first on `LD_LIBRARY_PATH` to drive the real loader with no GPU. It names its
//! device as a stand-in, so flipper never calls anything that it ran `no-effect`.

#[macro_use]
mod entry;

mod addresses;
mod api;
mod compiler;
mod cupti;
mod graphs;
mod large;
mod machine;
mod memory;
mod noise;
mod nvml;
mod script;
mod variables;

pub use noise::{Counters, Noise};
pub use nvml::Nvml;
pub use script::{Action, Dependent, Script, Strain, VARIABLE};
