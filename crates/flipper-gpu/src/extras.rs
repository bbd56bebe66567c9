//! What a series of loads can do, and report, besides its launches.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::Conditions;

/// How many bytes instrumented code may write at [`Gpu::scratch`](crate::Gpu::scratch).
pub const SCRATCH_BYTES: usize = 256;

const CODE_ALIGNMENT: u64 = 128;

/// Other contents for some of a job's buffers, each with its index.
pub type Inputs = Vec<(usize, Vec<u8>)>;

/// What to do for each load of a series. The default is nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Extras {
    /// Poison every multiprocessor's registers before the first launch.
    pub poison_registers: bool,
    /// Poison every thread's local memory before the first launch.
    pub poison_local: bool,
    /// Each load's inputs: 0 for the job's own, and from 1 those that were prepared with it.
    pub inputs: Vec<usize>,
    /// If this is over 1, a load's launches go round so many inputs, from the load's own on.
    pub input_sets: usize,
    /// A load's launches go round these, if there are any. Registers and local memory are then
    /// poisoned before each.
    pub conditions: Vec<Conditions>,
    /// Overlap an image's first load with others too. A stop may then be a neighbouring load's.
    pub overlap_all: bool,
    /// Fill in [`Details::whole_ns`] and [`Details::elements`], if the clock is a buffer.
    pub times: bool,
    /// Fill in [`Details::scratch`].
    pub scratch: bool,
    /// Fill in [`Details::written`].
    pub written: bool,
    /// Take no [`Launch::time`](crate::Launch::time) from events, which is quicker.
    pub untimed: bool,
    /// The kernel is known to write only its outputs, so the rest of a [`Scene`](crate::Scene) need
    /// be checked only after each batch of launches.
    pub is_tidy: bool,
    /// The kernel stores the program counter of the instruction at this offset in the first scratch
    /// word. Read it back from where that says, whatever address [`Load`](crate::Load) names.
    pub reports_at: Option<u32>,
    /// Look at the buffers of only so many launches of each load. The others come with the last that
    /// were looked at, which saves comparing and sending them.
    pub watched: Option<usize>,
}

impl Extras {
    /// Where to read code back from, after a launch that left this in the first scratch word.
    pub(crate) fn place(&self, asked: Option<(u64, usize)>, scratch: u64) -> Option<(u64, usize)> {
        match self.reports_at {
            Some(offset) => Some((kernel_address(scratch, offset)?, asked?.1)),
            None => asked,
        }
    }
}

/// The address of a kernel's first word, given the program counter that it stored at an offset.
pub fn kernel_address(stored: u64, offset: u32) -> Option<u64> {
    let address = stored.checked_sub(offset.into())?;
    Some(address - address % CODE_ALIGNMENT).filter(|&address| address != 0)
}

impl Extras {
    /// The inputs of a launch, in a load that starts with the inputs `first`.
    pub fn inputs_of(&self, first: usize, launch: usize) -> usize {
        first + launch % self.input_sets.max(1)
    }

    /// What a launch meets, by its number within its load.
    pub fn conditions_of(&self, launch: usize) -> Conditions {
        let place = launch % self.conditions.len().max(1);
        self.conditions.get(place).copied().unwrap_or_default()
    }
}

/// What [`Extras`] asked of one load.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Details {
    /// The mean time from one launch's start to the next one's, after the first launch. It takes in
    /// the restoring of the buffers.
    pub whole_ns: Option<f64>,
    /// The mean of each element of the clock's buffer, after the first launch.
    pub elements: Vec<f64>,
    /// All of the scratch bytes, after each launch.
    pub scratch: Vec<ByteBuf>,
    /// The buffers and variables that are not observed and that the first launch changed, each
    /// with a hash of what it left there.
    pub written: Vec<(String, u64)>,
}
