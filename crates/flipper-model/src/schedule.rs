//! The choices that hardware is free to make.

use std::fmt;

/// One legal way to order groups of lanes, warps and blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Schedule {
    name: &'static str,
    /// Which side of a divergent branch goes on, while the other is set aside.
    pub(crate) first: Side,
    /// Whether a convergence barrier stops waiting for lanes as soon as it may.
    pub(crate) eager: bool,
    /// How many YIELDs it takes for a group to give way.
    pub(crate) patience: u32,
    /// How many backward jumps a warp makes before the next has its turn.
    pub(crate) turn: u32,
    /// Whether blocks, warps and the lanes of an atomic go from last to first.
    pub(crate) reversed: bool,
    /// Whether an asynchronous copy lands when it is waited for, and not when it is issued.
    pub(crate) late_copies: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    /// The one with fewer lanes, or else the one that falls through.
    Smaller,
    /// The other one.
    Larger,
    FallThrough,
    Taken,
}

impl Side {
    /// Whether the lanes that take a branch go before those that stay.
    pub(crate) fn is_taken(self, taken: u32, staying: u32) -> bool {
        match self {
            _ if staying == 0 => true,
            Side::Smaller => taken.count_ones() < staying.count_ones(),
            Side::Larger => taken.count_ones() >= staying.count_ones(),
            Side::FallThrough => false,
            Side::Taken => true,
        }
    }
}

/// What a Hopper GPU was seen to do within a warp.
const HOPPER: Schedule = Schedule {
    name: "hopper",
    first: Side::Smaller,
    eager: true,
    patience: 1,
    turn: 64,
    reversed: false,
    late_copies: true,
};

impl Schedule {
    /// Every schedule, the default first.
    pub const ALL: [Schedule; 4] = [
        HOPPER,
        Schedule {
            name: "patient",
            first: Side::FallThrough,
            eager: false,
            patience: 64,
            late_copies: false,
            ..HOPPER
        },
        Schedule {
            name: "reversed",
            first: Side::Larger,
            eager: false,
            reversed: true,
            ..HOPPER
        },
        Schedule {
            name: "lockstep",
            first: Side::Taken,
            turn: 1,
            late_copies: false,
            ..HOPPER
        },
    ];

    /// Whether races are looked for under it. Two opposite orders find what a race's own outcome
    /// could hide, and copies must land late to be in flight at all.
    pub fn suits_a_search(self) -> bool {
        self.late_copies
    }
}

impl Default for Schedule {
    fn default() -> Schedule {
        HOPPER
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name)
    }
}
