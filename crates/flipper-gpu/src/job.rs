//! What to launch, and what came of it.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// A launch configuration, shared by an original and its mutants.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    /// The kernel's mangled name.
    pub kernel: String,
    /// Blocks in the grid.
    pub grid: [u32; 3],
    /// Threads in a block.
    pub block: [u32; 3],
    /// Whether the driver is told of a block of 1, and takes the true size from the cubin.
    pub is_tile: bool,
    /// Dynamic shared memory.
    pub shared_bytes: u32,
    /// Blocks in a cluster, for a kernel that does not fix that itself.
    pub cluster: Option<[u32; 3]>,
    /// The module's variables that are reset before every launch.
    pub variables: Vec<Variable>,
    /// The kernel's arguments, in order.
    pub arguments: Vec<Argument>,
    /// The buffers that the arguments point at.
    pub buffers: Vec<Buffer>,
    /// Where a launch's time comes from.
    pub clock: TimeSource,
    /// How long one launch may take.
    pub timeout: Duration,
}

/// One argument of a kernel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Argument {
    /// Its bytes, with room for the addresses.
    pub bytes: Vec<u8>,
    /// Each place in `bytes` that takes an address, and which of [`Job::buffers`] it points at.
    pub pointers: Vec<(usize, usize)>,
}

impl Argument {
    /// Its bytes, given where each buffer lies.
    pub fn resolve(&self, address: impl Fn(usize) -> u64) -> Vec<u8> {
        let mut bytes = self.bytes.clone();
        for &(offset, buffer) in &self.pointers {
            bytes[offset..][..8].copy_from_slice(&address(buffer).to_le_bytes());
        }
        bytes
    }
}

/// A `__device__` or `__constant__` variable.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Variable {
    /// Its mangled name.
    pub name: String,
    /// Its size in bytes.
    pub size: usize,
    /// Which of [`Job::buffers`] stands for it. With none, it starts as the module was loaded.
    pub buffer: Option<usize>,
}

/// Device memory, restored before every launch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Buffer {
    /// The name for messages.
    pub name: String,
    /// What it holds when a launch starts.
    #[serde(with = "serde_bytes")]
    pub initial: Vec<u8>,
    /// Whether to copy it back.
    pub observed: bool,
    /// Whether it starts as [`Poison`](crate::Poison), for which a launch may ask for another.
    pub poisoned: bool,
}

/// The source of a launch's time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TimeSource {
    /// Nanoseconds between CUDA events.
    Events,
    /// The largest element of an observed buffer of unsigned numbers.
    Buffer {
        /// Which of [`Job::buffers`].
        index: usize,
        /// Bytes in an element: 1, 2, 4 or 8.
        width: usize,
    },
}

/// Instruction words to write into an image, each with its position in the file.
pub type Patch = Vec<(usize, [u8; 16])>;

/// A series of fresh loads, each with its launches. The worker goes through it without waiting.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Load<'a> {
    /// A bare cubin whose bounds have been checked: the driver takes no length.
    #[serde(with = "serde_bytes")]
    pub image: &'a [u8],
    /// What to change in it for each load.
    pub patches: Vec<Patch>,
    /// How many times to launch each.
    pub launches: usize,
    /// The fewest registers that the driver must give each thread, or the image is not launched.
    pub registers: u32,
    /// An address and a length in bytes to read, with a kernel, after the launches.
    pub read_back: Option<(u64, usize)>,
}

/// The contents of [`Job::buffers`] after a launch; empty for those that are not observed.
pub type Snapshot = Vec<ByteBuf>;

/// What one launch did.
#[derive(Clone, Debug)]
pub struct Launch {
    /// Its time by the job's [`Clock`].
    pub time: f64,
    /// The first 8 bytes at [`Gpu::scratch`](crate::Gpu::scratch), which start as 0.
    pub scratch: u64,
    /// Its buffers. Successive launches that differ only in the clock's buffer share the first's.
    pub buffers: Arc<Snapshot>,
}

/// What one load did.
#[derive(Clone, Debug)]
pub struct Loaded {
    /// Every launch, in order.
    pub launches: Vec<Launch>,
    /// The bytes that [`Load::read_back`] asked for.
    pub code: Option<Vec<u8>>,
}

/// Why a load ended early. The worker that ran it is gone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stop {
    /// Which way it ended.
    pub kind: StopKind,
    /// What the driver said, or what was seen.
    pub cause: String,
}

/// The ways in which a load can end early.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StopKind {
    /// The driver would not load or launch the image.
    Rejected,
    /// The kernel faulted, or wrote outside its buffers.
    Fault,
    /// A launch passed its deadline.
    Hang,
    /// The launches ended well, but reading the code back did not.
    Unreadable,
}

impl Stop {
    pub(crate) fn new(kind: StopKind, cause: impl ToString) -> Stop {
        let cause = cause.to_string();
        Stop { kind, cause }
    }
}
