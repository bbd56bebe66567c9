//! Reaching a GPU through a copy of the running program.

use std::collections::BTreeMap;
use std::env;
use std::fs;
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use flipper_gpu::{Error, Gpu};

use super::Monitor;
use crate::judge::record::Environment;
use crate::types::file::sha256;

/// The words that start a worker. The first names the running program even if its file has been
/// replaced since it started.
pub const COMMAND: [&str; 2] = ["/proc/self/exe", "worker"];
/// Names a program to start in that one's place, where it cannot start itself: under an emulator.
const WRAPPER: &str = "FLIPPER_WORKER";

pub fn open(device: u32, monitor: &Monitor) -> Result<Gpu, Error> {
    let command = || {
        let wrapper = env::var_os(WRAPPER).filter(|it| !it.is_empty());
        let mut command = Command::new(wrapper.unwrap_or(COMMAND[0].into()));
        command.args(&COMMAND[1..]);
        command
    };
    Gpu::open_until(command, device, monitor.cancelled.clone())
}

/// The GPU's state now.
pub fn environment(gpu: &mut Gpu) -> Result<Environment, Error> {
    Ok(Environment {
        time: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        telemetry: gpu.telemetry()?,
        device: gpu.device().clone(),
        compiler_sha256: gpu.device().compiler_file.as_deref().and_then(hash),
    })
}

/// A driver's library is large, and its file is named for its release, so it is read once.
fn hash(library: &str) -> Option<String> {
    static KNOWN: Mutex<BTreeMap<String, Option<String>>> = Mutex::new(BTreeMap::new());
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let read = || fs::read(library).ok().map(|bytes| sha256(&bytes));
    known.entry(library.into()).or_insert_with(read).clone()
}
