//! The hidden `flipper worker`, which a supervisor starts to reach the GPU.

use std::process::Command;

use flipper_gpu::Gpu;

use crate::types::error::{Error, Exit, Result};

pub fn open(device: u32) -> Result<Gpu, flipper_gpu::Error> {
    let command = || {
        // This names the running program even if its file has been replaced since it started.
        let mut command = Command::new("/proc/self/exe");
        command.arg("worker");
        command
    };
    Gpu::open(command, device)
}

pub fn run() -> Result<Exit> {
    flipper_gpu::serve().map_err(|error| Error::failed(error).within("worker"))?;
    Ok(Exit::Done)
}
