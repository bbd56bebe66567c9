//! Runs the user's command under the tracer, and serves each of its processes.

use std::collections::BTreeMap;
use std::net::Shutdown;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;
use std::{env, thread};

use flipper_base::error::{Error, Result};
use flipper_base::family::Family;
use flipper_base::temporary::Temporary;
use flipper_core::judge::workload::Launches;
use flipper_gpu::Host;
use rustix::process::Pid;

use super::CaptureOptions;
use super::choice::Counts;
use super::link::Link;
use super::recorder::{Recorder, Shared};
use super::writer::CaptureWriter;
use crate::tracer::{self, Tracer};
use crate::wire::SOCKET_VARIABLE;

/// How often it looks for a new process, and whether the program has ended.
const GLANCE: Duration = Duration::from_millis(10);
/// Without this JAX takes most of the GPU as one allocation, in which flipper cannot see its arrays.
const PREALLOCATION: &str = "XLA_PYTHON_CLIENT_PREALLOCATE";

pub struct ProgramEnd {
    /// How the program failed, if it did.
    pub failure: Option<String>,
    /// Every launch of each kernel that CUPTI timed, by its name.
    pub launches: BTreeMap<String, Launches>,
    /// Whether a process ended so abruptly that its last launches are not among them.
    pub is_cut_short: bool,
    /// The copy of CUPTI that the program had, unless it never started CUDA.
    pub cupti: Option<String>,
    /// What went wrong in the tracer.
    pub complaint: Option<String>,
}

pub fn run<'a>(options: &'a CaptureOptions, writer: &'a CaptureWriter<'a>) -> Result<ProgramEnd> {
    if let Some(obstacle) = Host::profiling_obstacle() {
        return Err(Error::failed(obstacle));
    }
    let scratch = Temporary::new(|| tempfile::Builder::new().prefix("flipper-").tempdir());
    let scratch = scratch.map_err(|error| Error::file(&env::temp_dir(), error))?;
    let socket = scratch.path().join("socket");
    let listener = UnixListener::bind(&socket).map_err(|error| Error::file(&socket, error))?;
    (listener.set_nonblocking(true)).map_err(|error| Error::file(&socket, error))?;

    let mut command = traced_command(options, scratch.path(), &socket)?;
    let family = Family::of(&mut command);
    let program = &options.command[0];
    let failed = |error| Error::failed(format!("cannot run `{program}`: {error}"));
    let mut child = command.spawn().map_err(failed)?;

    let counts = &Mutex::new(Counts::new(&options.choice));
    let status = thread::scope(|scope| {
        let shared = Shared {
            options,
            counts,
            writer,
            scope,
        };
        let mut streams = Vec::new();
        let status = loop {
            while let Ok((stream, _)) = listener.accept() {
                if let Ok(link) = stream.try_clone().and_then(Link::new) {
                    streams.push(stream);
                    scope.spawn(move || Recorder::new(link, shared).serve());
                }
            }
            if options.monitor.is_cancelled() {
                family.kill(Pid::from_child(&child));
                child.kill().ok();
            }
            match child.try_wait().transpose() {
                Some(status) => break status,
                None => thread::sleep(GLANCE),
            }
        };
        // A process that outlives the command goes on unrecorded.
        drop(listener);
        for stream in streams {
            stream.shutdown(Shutdown::Both).ok();
        }
        status
    });
    let status = status.map_err(failed)?;
    if let Some(notice) = tracer::notice(scratch.path()) {
        log::warn!("{notice}");
    }
    Ok(ProgramEnd {
        failure: (!status.success()).then(|| format!("`{program}` ended with {status}")),
        launches: tracer::launches(scratch.path()),
        is_cut_short: tracer::is_cut_short(scratch.path()),
        cupti: tracer::cupti(scratch.path()),
        complaint: tracer::complaint(scratch.path()),
    })
}

fn traced_command(options: &CaptureOptions, scratch: &Path, socket: &Path) -> Result<Command> {
    let mut command = Command::new(&options.command[0]);
    command
        .args(&options.command[1..])
        .stdout((options.stdout)())
        .env(SOCKET_VARIABLE, socket)
        // With this a launch that waits for another thread would never return.
        .env_remove("CUDA_LAUNCH_BLOCKING");
    if env::var_os(PREALLOCATION).is_none() {
        command.env(PREALLOCATION, "false");
    }
    let tracer = Tracer::new(scratch, &options.command[0])?;
    tracer.attach(&mut command, scratch);
    tracer.preload(&mut command);
    Ok(command)
}
