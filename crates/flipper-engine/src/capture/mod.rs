//! Records a program's kernel launches, so that each can be replayed and tested on its own.
//!
//! `program` runs the command under the tracer, and a `recorder` talks to each of its processes.
//! `writer` saves each launch as soon as it has ended. `finish` then has them all replayed.

mod choice;
mod finish;
mod link;
mod modules;
mod outputs;
mod packing;
mod pointers;
mod program;
mod reach;
mod recorder;
mod replay;
mod variables;
mod writer;

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use flipper_base::error::{Error, Result};
use flipper_core::recording::Index;
use flipper_cubin::{Cubin, Kernel};
use flipper_store::envelope;

use crate::{Event, Monitor};
pub use choice::LaunchChoice;
use writer::CaptureWriter;

pub struct CaptureOptions {
    /// The program and its arguments.
    pub command: Vec<String>,
    pub out: PathBuf,
    pub choice: LaunchChoice,
    /// Gives the text of a launch's experiment file.
    pub experiment_file: Box<dyn Fn(&NewExperiment<'_>) -> String + Sync>,
    /// The most that the capture may take on disk.
    pub most_bytes: u64,
    /// How much is recorded after each pointer into an allocation that is too large to record whole.
    pub window_bytes: u64,
    /// How long a launch may take, and the work before it.
    pub timeout: Duration,
    /// The GPU to replay on.
    pub device: u32,
    /// Gives the place for what the program prints.
    pub stdout: fn() -> Stdio,
    pub monitor: Monitor,
}

/// A recorded launch that needs an experiment file.
pub struct NewExperiment<'a> {
    /// The name of the launch's files.
    pub id: &'a str,
    /// The kernel's short name.
    pub name: &'a str,
    pub cubin: &'a Cubin<'a>,
    pub kernel: &'a Kernel<'a>,
}

pub struct Captured {
    pub index: Index,
    /// How the program failed, if it did. What it had launched is kept.
    pub failure: Option<String>,
}

pub fn record(options: &CaptureOptions) -> Result<Captured> {
    envelope::check_free(&options.out)?;
    record_into(&CaptureWriter::new(options), options).map_err(|error| {
        if !Index::is_in(&options.out) {
            return error;
        }
        let folder = options.out.display();
        let message = format!("{error}\nWhat had been recorded is in {folder}");
        Error { message, ..error }
    })
}

fn record_into<'a>(writer: &'a CaptureWriter<'a>, options: &'a CaptureOptions) -> Result<Captured> {
    options.monitor.tell(Event::Step("the program runs"));
    let ended = program::run(options, writer);
    let written = writer.wait();
    let ended = ended?;
    written?;
    options.monitor.check()?;
    Ok(Captured {
        index: finish::run(options, writer, &ended)?,
        failure: ended.failure,
    })
}
