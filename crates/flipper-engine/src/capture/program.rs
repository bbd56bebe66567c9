//! Running the user's command under the tracer, and serving each of its processes.

use std::collections::BTreeMap;
use std::net::Shutdown;
use std::os::unix::net::UnixListener;
use std::process::{Command, ExitStatus};
use std::sync::Mutex;
use std::time::Duration;
use std::{env, io, thread};

use crate::tracer::{self, Tracer};
use crate::wire::{CUPTI_VARIABLE, SOCKET_VARIABLE};
use flipper_base::error::{Error, Result};
use flipper_base::family::Family;
use flipper_base::temporary::Temporary;
use flipper_code::compile::find_cupti;
use flipper_core::judge::workload::Launches;
use rustix::process::Pid;

use super::Options;
use super::choice::Counts;
use super::link::Link;
use super::recorder::Recorder;
use super::writer::CaptureWriter;

/// How often it looks for a new process, and whether the program has ended.
const GLANCE: Duration = Duration::from_millis(10);
/// Without this JAX takes most of the GPU as one allocation, which every launch would then reach.
const PREALLOCATION: &str = "XLA_PYTHON_CLIENT_PREALLOCATE";

pub struct Ended {
    /// How the program failed, if it did.
    pub failure: Option<String>,
    /// Every launch of each kernel that CUPTI timed, by its name.
    pub launches: BTreeMap<String, Launches>,
    /// What went wrong in the tracer.
    pub complaint: Option<String>,
}

pub fn run<'a>(options: &'a Options, writer: &'a CaptureWriter<'a>) -> Result<Ended> {
    let scratch = Temporary::new(|| tempfile::Builder::new().prefix("flipper-").tempdir());
    let scratch = scratch.map_err(|error| Error::file(&env::temp_dir(), error))?;
    let socket = scratch.path().join("socket");
    let listener = UnixListener::bind(&socket).and_then(|it| it.set_nonblocking(true).map(|()| it));
    let listener = listener.map_err(|error| Error::file(&socket, error))?;

    let program = &options.command[0];
    let mut command = Command::new(program);
    command
        .args(&options.command[1..])
        .env(SOCKET_VARIABLE, &socket);
    // With this a launch that waits for another thread would never return.
    command.env_remove("CUDA_LAUNCH_BLOCKING");
    if env::var_os(PREALLOCATION).is_none() {
        command.env(PREALLOCATION, "false");
    }
    if env::var_os(CUPTI_VARIABLE).is_none() {
        command.envs(find_cupti(program).map(|path| (CUPTI_VARIABLE, path)));
    }
    command.stdout((options.stdout)());
    Tracer::new(scratch.path())?.attach(&mut command, scratch.path());
    let family = Family::of(&mut command);
    let failed = |error| Error::failed(format!("cannot run `{program}`: {error}"));
    let mut child = command.spawn().map_err(failed)?;

    let counts = &Mutex::new(Counts::new(&options.choice));
    let status = thread::scope(|scope| -> io::Result<ExitStatus> {
        let mut streams = Vec::new();
        let status = loop {
            while let Ok((stream, _)) = listener.accept() {
                if let Ok(link) = stream.try_clone().and_then(Link::new) {
                    streams.push(stream);
                    scope.spawn(move || {
                        Recorder::new(link, options, (counts, writer), scope).serve()
                    });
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
        streams
            .iter()
            .for_each(|it| drop(it.shutdown(Shutdown::Both)));
        status
    });
    let status = status.map_err(failed)?;
    Ok(Ended {
        failure: (!status.success()).then(|| format!("`{program}` ended with {status}")),
        launches: tracer::launches(scratch.path()),
        complaint: tracer::complaint(scratch.path()),
    })
}
