//! The hidden `flipper worker`, which a supervisor starts to reach the GPU or a driver's compiler.

use std::path::PathBuf;

use flipper_base::error::{Error, Exit, Result};

#[derive(clap::Args)]
pub struct Args {
    /// Serve this compiler library, and no GPU
    #[arg(long, value_name = "FILE")]
    compiler: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<Exit> {
    let served = match args.compiler {
        Some(library) => flipper_gpu::serve_compiler(&library),
        None => flipper_gpu::serve(),
    };
    served.map_err(|error| Error::failed(error).within("worker"))?;
    Ok(Exit::Done)
}
