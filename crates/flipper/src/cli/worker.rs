//! The hidden `flipper worker`, which a supervisor starts to reach the GPU.

use flipper_base::error::{Error, Exit, Result};

pub fn run() -> Result<Exit> {
    flipper_gpu::serve().map_err(|error| Error::failed(error).within("worker"))?;
    Ok(Exit::Done)
}
