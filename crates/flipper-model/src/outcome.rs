//! What a run found.

use std::collections::BTreeMap;
use std::fmt;

use flipper_sass::Offset;

/// The result of one launch. What the kernel wrote is in the [`crate::Memory`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    /// How it ended.
    pub end: End,
    /// How many warp instructions were issued.
    pub steps: u64,
    /// Whether memory may depend on how the hardware approximates a function.
    pub approximate: bool,
    /// Each instruction that was issued.
    pub coverage: BTreeMap<Offset, Coverage>,
    /// The first [`Run::MAX_TRACE`] steps of the warp that [`crate::Options::trace`] names.
    pub trace: Vec<Step>,
}

impl Run {
    /// The longest trace.
    pub const MAX_TRACE: usize = 1 << 22;
}

/// How a launch ended. Each text explains why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum End {
    /// Every thread exited.
    Finished,
    /// Every thread that is left waits for another.
    Deadlock(String),
    /// The machine came back to a state that it had been in, so it never ends.
    Runaway(String),
    /// The budget was spent. The kernel may or may not end.
    OutOfBudget(String),
    /// A thread did something that is an error.
    Fault(String),
    /// A thread did something that the model does not know.
    Unmodelled(String),
}

impl End {
    /// Adds to the explanation where it happened.
    pub(crate) fn at(mut self, place: &str) -> End {
        if let End::Fault(text) | End::Unmodelled(text) = &mut self {
            *text = format!("{place}: {text}");
        }
        self
    }
}

impl fmt::Display for End {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            End::Finished => f.write_str("finished"),
            End::Deadlock(text) => write!(f, "deadlock: {text}"),
            End::Runaway(text) => write!(f, "runaway: {text}"),
            End::OutOfBudget(text) => write!(f, "out of budget: {text}"),
            End::Fault(text) => write!(f, "fault: {text}"),
            End::Unmodelled(text) => write!(f, "unmodelled: {text}"),
        }
    }
}

/// How one instruction ran, over all warps.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    /// How often it was issued.
    pub issued: u64,
    /// The issues in which its guard held for some lane.
    pub enabled: u64,
    /// The issues with fewer than all of the warp's live lanes.
    pub split: u64,
    /// How often separate groups of lanes became one here.
    pub joined: u64,
    /// How often a branch here sent its lanes different ways.
    pub diverged: u64,
    /// How often lanes had to wait for others at this BSYNC.
    pub waited: u64,
    /// The sum over all issues of the number of active lanes.
    pub lanes: u64,
    /// The first [`Coverage::MAX_MASKS`] distinct masks of active lanes.
    pub masks: Vec<u32>,
}

impl Coverage {
    /// The most masks kept.
    pub const MAX_MASKS: usize = 8;

    #[inline]
    pub(crate) fn record(&mut self, active: u32, enabled: u32, live: u32) {
        self.issued += 1;
        self.enabled += u64::from(enabled != 0);
        self.split += u64::from(active != live);
        self.lanes += if active == u32::MAX {
            32
        } else {
            active.count_ones().into()
        };
        if self.masks.len() < Coverage::MAX_MASKS && self.masks.iter().all(|&m| m != active) {
            self.masks.push(active);
        }
    }
}

/// One issue of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    /// The instruction.
    pub offset: Offset,
    /// The active lanes, whether or not the guard held for them.
    pub lanes: u32,
}
