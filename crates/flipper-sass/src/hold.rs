//! The kinds of instruction that can bear on a convergence barrier.

use std::fmt;

use crate::Word;

/// Something that the lanes of a barrier region may run into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Hold {
    /// A `YIELD`.
    Yield,
    /// A `NANOSLEEP`.
    Sleep,
    /// A `WARPSYNC` of any form.
    WarpSync,
    /// A `BAR`, or a cluster's barrier.
    BlockBarrier,
    /// A call. What the callee holds is held too.
    Call,
    /// A `BREAK` of this region's barrier.
    Break,
    /// An `EXIT`.
    Exit,
    /// A trap or breakpoint.
    Trap,
    /// A `BMOV`, which saves or restores a barrier.
    Save,
    /// Code that cannot be seen, which may hold anything: a call through a register or into
    /// another section, a jump with no known targets, or a return with the barrier still set up.
    Unknown,
}

/// A set of [`Hold`]s.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Holds(u16);

impl Hold {
    /// Every one of them.
    pub const ALL: &[Hold] = &[
        Hold::Yield,
        Hold::Sleep,
        Hold::WarpSync,
        Hold::BlockBarrier,
        Hold::Call,
        Hold::Break,
        Hold::Exit,
        Hold::Trap,
        Hold::Save,
        Hold::Unknown,
    ];

    /// The name that JSON and experiment files use.
    pub const fn name(self) -> &'static str {
        match self {
            Hold::Yield => "yield",
            Hold::Sleep => "sleep",
            Hold::WarpSync => "warp-sync",
            Hold::BlockBarrier => "block-barrier",
            Hold::Call => "call",
            Hold::Break => "break",
            Hold::Exit => "exit",
            Hold::Trap => "trap",
            Hold::Save => "save",
            Hold::Unknown => "unknown",
        }
    }

    /// What `word` is to any region that it lies in. A `BREAK` matters only to its own.
    pub fn of(word: Word) -> Option<Hold> {
        Some(match word.operation().number() {
            0x146 => Hold::Yield,
            0x15d => Hold::Sleep,
            0x148 => Hold::WarpSync,
            0x11d | 0x1c7 => Hold::BlockBarrier,
            0x143 | 0x144 => Hold::Call,
            0x14d | 0x15b => Hold::Exit,
            0x15a | 0x15c => Hold::Trap,
            0x155..=0x157 => Hold::Save,
            _ => return None,
        })
    }
}

impl Holds {
    /// Whether `hold` is in the set.
    pub const fn contains(self, hold: Hold) -> bool {
        self.0 >> hold as u16 & 1 == 1
    }

    /// Whether the set has no member.
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The members, in the order of [`Hold::ALL`].
    pub fn iter(self) -> impl Iterator<Item = Hold> {
        let all = Hold::ALL.iter().copied();
        all.filter(move |&hold| self.contains(hold))
    }
}

impl FromIterator<Hold> for Holds {
    fn from_iter<I: IntoIterator<Item = Hold>>(holds: I) -> Holds {
        let bits = holds.into_iter().map(|hold| 1 << hold as u16);
        Holds(bits.fold(0, |set, bit| set | bit))
    }
}

impl fmt::Debug for Holds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}

/// The names with commas between them, or `nothing`.
impl fmt::Display for Holds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<&str> = self.iter().map(Hold::name).collect();
        match names[..] {
            [] => f.pad("nothing"),
            _ => f.pad(&names.join(", ")),
        }
    }
}
