//! How a test tells the driver to behave.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Noise, Nvml};

/// The environment variable that holds a [`Script`] as JSON.
pub const VARIABLE: &str = "FLIPPER_STANDIN";

/// The default is a healthy sm_90 GPU.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Script {
    /// Another architecture.
    pub sm: Option<u16>,
    /// How many GPUs there are besides the first.
    pub more_gpus: i32,
    /// What `cuInit` returns.
    pub init: i32,
    /// Whether the GPU is shared through MPS.
    pub mps: bool,
    /// Its CUDA level, if not 13,000 for 13.0. Below that, it refuses the cubins of CUDA 13.
    pub cuda: Option<i32>,
    /// A library that `cuInit` loads, as the loader of WSL2 does the driver.
    pub loads_library: Option<PathBuf>,
    /// Whether the GPU is a MIG instance.
    pub mig: bool,
    /// Whether it shares its memory with the CPU.
    pub integrated: bool,
    /// The code with which a watchdog ends a launch after 2 s.
    pub watchdog: Option<i32>,
    /// What becomes of a dependent launch.
    pub dependent: Dependent,
    /// What it tells as NVML.
    pub nvml: Nvml,
    /// Whether a kernel can reach all memory, and not only what its parameters point at. That is slower.
    pub reaches_all: bool,
    /// Whether it reserves other addresses than those that it is asked for.
    pub grants_no_address: bool,
    /// Where every process's allocations start, side by side and just above its context, as on DGX
    /// Spark and WSL2. It needs `reaches_all`.
    pub first_address: Option<u64>,
    /// Whether a kernel can use the host's memory that its parameters point at, even `malloc`'s.
    pub sees_host_memory: bool,
    /// Whether a kernel that demands a block is a tile kernel, which is launched with a block of 1.
    pub has_tile_kernels: bool,
    /// A file that gains a line for each launch with attributes.
    pub attribute_log: Option<PathBuf>,
    /// Whether a kernel that reads code faults.
    pub hides_code: bool,
    /// Whether each module gets an address that none had before.
    pub moves_code: bool,
    /// After so many loads, code lies at a new address. The old one keeps what it last held.
    pub shifts_code_after: Option<u64>,
    /// Whether code gets its address when the module is loaded, and not when a kernel is looked up.
    pub eager: bool,
    /// A file that gains a byte whenever an image is loaded while another is running.
    pub overlap_sign: Option<PathBuf>,
    /// Whether every load runs the first image that was loaded, whatever it is given.
    pub caches: bool,
    /// Whether events give every launch the same time.
    pub blind_events: bool,
    /// So many nanoseconds are added to every time that events give.
    pub event_overhead: u64,
    /// How launch times vary.
    pub noise: Noise,
    /// What the barrier classes secretly mean, as `--meaning` would name it.
    pub meaning: Option<String>,
    /// The cubin that it gives for any PTX. Without one it has no compiler.
    pub compiled: Option<PathBuf>,
    /// Whether it compiles with the `ptxas` on the path instead,
    pub ptxas: bool,
    /// and what it first replaces in the PTX, and with what.
    pub miscompiles: Option<(String, String)>,
    /// What to do with a kernel that holds this instruction word.
    pub rules: Vec<(u128, Action)>,
}

impl Script {
    /// The one in this process's environment.
    pub(crate) fn given() -> Script {
        let parse = |text: String| serde_json::from_str(&text).expect("a script");
        std::env::var(VARIABLE).map(parse).unwrap_or_default()
    }
}

/// What becomes of a programmatic dependent launch.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub enum Dependent {
    /// It runs.
    #[default]
    Runs,
    /// It is refused as not supported.
    Refused,
    /// It is accepted, and every later call fails.
    Faults,
    /// It is accepted, and does nothing.
    Lost,
}

/// What the worker did to disturb a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Strain {
    /// It emptied the cache.
    ColdCache,
    /// It started another kernel.
    OtherWork,
}

/// A way to mistreat one image.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    /// `cuModuleGetFunction` returns this code.
    Refuse(i32),
    /// The launch is accepted, and every later call returns this code.
    Fail(i32),
    /// Like `Fail`, and while this file exists every other process's launches fail too.
    Wreck(PathBuf),
    /// The launch never ends.
    Hang,
    /// The process aborts in `cuModuleLoadData`.
    Crash,
    /// The launch removes the first of these files that exists, and the process then gets SIGKILL.
    Kill(Vec<PathBuf>),
    /// The word is silently replaced by this one at load.
    Replace(u128),
    /// Wherever the kernel has the first of these words, the second replaces it at load.
    Rewrite(u128, u128),
    /// The word runs as this one, and is read back as it was loaded.
    RunAs(u128),
    /// The launch also writes the byte at this distance from its first argument, with a value
    /// that changes from launch to launch.
    Scribble(i64),
    /// This, in the worker's launch of such a kernel with this number, from 1.
    InLaunch(u32, Box<Action>),
    /// This, in one of every so many of the worker's launches of such a kernel.
    Every(u32, Box<Action>),
    /// This, in a launch that finds local memory poisoned.
    OnPoisonedStack(Box<Action>),
    /// This, in a launch that is disturbed in that way.
    Under(Strain, Box<Action>),
    /// This, in a launch whose memory starts unlike the last launch's.
    OnNewInputs(Box<Action>),
    /// Events see the launch take so many cycles more.
    Delay(u64),
}
