//! Reaching a GPU through a copy of the running program.

use std::env;
use std::process::Command;
use std::time::SystemTime;

use flipper_core::judge::record::Environment;
use flipper_gpu::{Error, Gpu};

use super::Monitor;

/// The words that start a worker. The first names the running program even if its file has been
/// replaced since it started.
pub const COMMAND: [&str; 2] = ["/proc/self/exe", "worker"];
/// Names a program to start in that one's place, where it cannot start itself: under an emulator.
const WRAPPER: &str = "FLIPPER_WORKER";

pub(crate) fn command() -> Command {
    let wrapper = env::var_os(WRAPPER).filter(|name| !name.is_empty());
    let mut command = Command::new(wrapper.unwrap_or(COMMAND[0].into()));
    command.args(&COMMAND[1..]);
    command
}

pub(crate) fn find(device: u32, monitor: &Monitor) -> Result<Gpu, Error> {
    Gpu::find(command, device, monitor.cancelled.clone())
}

pub fn open(device: u32, monitor: &Monitor) -> Result<Gpu, Error> {
    let mut gpu = find(device, monitor)?;
    gpu.enter().map(|()| gpu)
}

/// The GPU's state now.
pub fn environment(gpu: &mut Gpu) -> Result<Environment, Error> {
    Ok(Environment {
        time: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        telemetry: gpu.telemetry()?,
        device: gpu.device().clone(),
    })
}
