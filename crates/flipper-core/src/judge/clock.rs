//! The two ways to time a kernel, and all that differs between them.

use crate::plan::Effort;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// The kernel reads the cycle counter, and stores what it read. That resolves one cycle.
    Cycles,
    /// CUDA events surround each launch. They resolve some tens of nanoseconds at best.
    Events,
}

impl Clock {
    /// How far apart two delays of about so many stall cycles must be for it to tell them apart.
    pub fn resolution(self, stalls: u64) -> u64 {
        match self {
            Clock::Cycles => 1,
            Clock::Events => 1 + stalls / 4,
        }
    }

    /// The numbers of blocks after which a quick measurement may end. By events the blocks are
    /// always scattered, so the longest would tell no more.
    pub fn sizing_blocks(self, effort: &Effort) -> &[usize] {
        let blocks = &effort.plant.sizing_blocks;
        match self {
            Clock::Cycles => blocks,
            Clock::Events => &blocks[..blocks.len() - 1],
        }
    }

    /// Whether a measurement with this interval shows that no plant within the margin can be seen.
    pub fn is_too_noisy(self, [low, high]: [f64; 2], margin: f64) -> bool {
        self == Clock::Events && high.min(-low) > margin / 2.0
    }

    /// The cycles of the first delay beside a site that each warp runs so many `turns`.
    pub fn first_delay(self, effort: &Effort, margin_cycles: f64, turns: f64) -> u64 {
        let delays = &effort.delays;
        match self {
            Clock::Cycles => (margin_cycles as u64).clamp(1, delays.largest_first),
            Clock::Events => {
                let in_all = margin_cycles.min(delays.largest_first_by_events);
                (in_all / turns).ceil().max(1.0) as u64
            }
        }
    }

    /// Whether a delay that costs each warp so many cycles in all is worth trying.
    pub fn may_show(self, effort: &Effort, cycles: f64, margin_cycles: f64) -> bool {
        self == Clock::Cycles || cycles >= effort.delays.smallest_by_events.min(margin_cycles)
    }

    /// Whether it takes many blocks to settle a shift that would be too small to count anyway.
    pub fn settles_slowly(self) -> bool {
        self == Clock::Events
    }
}
