//! The 64 bits of an mbarrier in shared memory.
//!
//! Compiled code writes the first value and reads the tokens itself, so the layout is the hardware's.

use crate::End;
use crate::spaces::{Space, Spaces};

/// Where each count starts. All three are kept negated.
const EXPECTED: u32 = 1;
const BYTES: u32 = 21;
const PENDING: u32 = 43;
const COUNT_MASK: u64 = (1 << 20) - 1;
const BYTES_MASK: u64 = (1 << 21) - 1;
const PHASE: u64 = 1 << 63;

/// What one lane does to an mbarrier.
#[derive(Clone, Copy, Default)]
pub(crate) struct Change {
    pub arrivals: u32,
    /// Whether later phases expect that many fewer.
    pub drops: bool,
    /// The bytes of transactions that it announces, less those that it completes.
    pub bytes: i64,
}

impl Change {
    /// Makes the change, and gives the bits from before.
    pub fn apply(self, spaces: &mut Spaces<'_>, lane: usize, at: u64) -> Result<u64, End> {
        let old = spaces.load(Space::Shared, lane, at, 8)? as u64;
        let new = self.after(old).ok_or_else(|| {
            End::Fault(format!(
                "lane {lane} arrives at the mbarrier at {at:#x}, which expects no more"
            ))
        })?;
        spaces.update(Space::Shared, lane, at, 8, |_| new.into())?;
        Ok(old)
    }

    /// Whether it ends a phase of an mbarrier with these bits.
    pub fn ends_phase(self, old: u64) -> bool {
        self.after(old).is_some_and(|new| (old ^ new) & PHASE != 0)
    }

    fn after(self, old: u64) -> Option<u64> {
        let count = |start: u32| (old >> start).wrapping_neg() & COUNT_MASK;
        let arrivals = u64::from(self.arrivals);
        let mut pending = count(PENDING).checked_sub(arrivals)?;
        let expected = count(EXPECTED).checked_sub(arrivals * u64::from(self.drops))?;
        let bytes = (old >> BYTES).wrapping_add_signed(-self.bytes) & BYTES_MASK;
        let mut phase = old & PHASE;
        if pending == 0 && bytes == 0 {
            (pending, phase) = (expected, phase ^ PHASE);
        }
        let field = |count: u64, start: u32| (count.wrapping_neg() & COUNT_MASK) << start;
        Some(phase | field(pending, PENDING) | bytes << BYTES | field(expected, EXPECTED))
    }
}

/// Whether the phase is over whose parity is the top bit of `token`.
pub(crate) fn is_over(bits: u64, token: u32) -> bool {
    (bits ^ u64::from(token) << 32) & PHASE != 0
}
