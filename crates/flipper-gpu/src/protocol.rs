//! The messages between supervisor and worker.

use std::borrow::Cow;
use std::io::{self, Read, Write};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::scene::placement::{Granted, Wish};
use crate::{Details, Device, Extras, Inputs, Job, Load, Scene, Snapshot, Stop, Telemetry};

/// Why the GPU cannot be used. None of these is a mutant's doing.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Error {
    /// The machine has no driver, or no GPU.
    #[error("{0}")]
    Absent(String),
    /// The machine has GPUs, but none with the number asked for.
    #[error("there is no GPU {asked}; this machine has {count}, numbered from 0")]
    NoSuchDevice {
        /// The number asked for.
        asked: u32,
        /// How many there are.
        count: u32,
    },
    /// The driver, the hardware or the worker failed.
    #[error("{0}")]
    Failed(String),
    /// A recorded launch cannot have its memory as it had it in its program. Others still may.
    #[error("{0}")]
    Unplaced(String),
    /// Something else sent the worker this signal. The next call has a new worker, in which the
    /// code and the scratch word may have other addresses.
    #[error("the worker was killed from outside, by signal {0}")]
    Killed(i32),
    /// The flag that was given to [`Gpu::find`](crate::Gpu::find) is set.
    #[error("the run was cancelled")]
    Cancelled,
}

#[derive(Serialize, Deserialize)]
pub enum Request<'a> {
    Open {
        number: u32,
        /// Whether to make dependent launches, if that is decided.
        dependent: Option<bool>,
        wish: Wish,
    },
    Prepare(Cow<'a, Job>, Cow<'a, [Inputs]>, Option<Scene>),
    Load {
        #[serde(borrow)]
        load: Load<'a>,
        extras: Cow<'a, Extras>,
        overlap: bool,
    },
    Telemetry,
    TimeEmptyLaunches,
    Compile(&'a str),
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    /// The first of two replies to `Open`. It comes before the worker has a context.
    Found(Box<Device>),
    Entered {
        dependent: bool,
        granted: Granted,
    },
    /// The GPU is there, but a dependent launch failed, perhaps for good in this process.
    NeedsPlain,
    Prepared {
        scratch: u64,
    },
    /// A launch starts now, and has the job's timeout to end in.
    Launching,
    Loaded(Vec<LaunchReport>, Option<ByteBuf>, Box<Details>),
    /// The series of loads is over.
    Done,
    Stopped(Stop),
    Telemetry(Option<Box<Telemetry>>),
    Nanoseconds(Vec<f64>),
    Compiled(ByteBuf),
    Error(Error),
}

/// One launch. Its buffers are left out when they equal the last that were sent.
#[derive(Serialize, Deserialize)]
pub struct LaunchReport {
    pub time: f64,
    pub scratch: u64,
    pub buffers: Option<Snapshot>,
}

/// Sends messages in one write, which wakes the reader once.
pub fn send(mut stream: impl Write, messages: &[impl Serialize]) -> io::Result<()> {
    let mut frames = Vec::new();
    for message in messages {
        frames.extend([0; 8]);
        let start = frames.len();
        frames = postcard::to_extend(message, frames).map_err(io::Error::other)?;
        let length = (frames.len() - start) as u64;
        frames[start - 8..start].copy_from_slice(&length.to_le_bytes());
    }
    stream.write_all(&frames)
}

pub fn receive<'a, T: Deserialize<'a>>(
    mut stream: impl Read,
    frame: &'a mut Vec<u8>,
) -> io::Result<T> {
    let mut length = [0; 8];
    stream.read_exact(&mut length)?;
    frame.resize(u64::from_le_bytes(length) as usize, 0);
    stream.read_exact(frame)?;
    postcard::from_bytes(frame).map_err(io::Error::other)
}
