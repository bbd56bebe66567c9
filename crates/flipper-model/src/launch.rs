//! What a run is asked to do.

use crate::Schedule;

/// The sizes and parameters of a launch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launch {
    /// Blocks in each dimension.
    pub grid: [u32; 3],
    /// Threads of a block in each dimension.
    pub block: [u32; 3],
    /// Dynamic shared memory for each block.
    pub shared_bytes: u32,
    /// The parameters, each at the offset that the kernel gives it.
    pub params: Vec<u8>,
}

/// How a launch is run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// The choices that hardware is free to make.
    pub schedule: Schedule,
    /// The most warp instructions to issue.
    pub budget: u64,
    /// The block and the warp in it whose steps are recorded. Blocks count with x fastest.
    pub trace: Option<(u32, u32)>,
    /// Where the kernel's code lies, as LEPC reports it.
    pub code_address: u64,
    /// The word that shared memory, local memory and the registers start with. With none, shared
    /// memory is as flipper's worker leaves it before a timed launch, and the rest is zero.
    pub poison: Option<u32>,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            schedule: Schedule::default(),
            budget: 50_000_000,
            trace: None,
            code_address: 0x4000_0000_0000,
            poison: None,
        }
    }
}

/// The product of a size's dimensions.
pub(crate) fn volume(size: [u32; 3]) -> u64 {
    size.iter().fold(1, |all, &n| all.saturating_mul(n.into()))
}

/// The coordinates of the `index`-th cell of a grid or block.
pub(crate) fn coordinates(index: u64, size: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = size.map(u64::from);
    [index % x, index / x % y, index / x / y].map(|n| n as u32)
}
