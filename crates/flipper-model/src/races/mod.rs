//! A happens-before analysis: it finds accesses to the same bytes that nothing puts in order.
//!
//! A schedule shows such a race only if the order changes the results. It does not where the bytes
//! happen to be equal, or where one warp's load and store must both fall between another's.

mod clock;
mod manner;
mod order;
mod shadow;
mod uses;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use flipper_sass::Offset;

pub(crate) use manner::Decoded;
pub(crate) use watch::{Access, BlockWatch, Detector, Effect, Watch};

/// What the analysis knows of each instruction from the code alone.
#[derive(Clone)]
pub(crate) struct Traits {
    manners: Arc<[manner::Manner]>,
    flows: Arc<[uses::ValueFlow]>,
}

impl Traits {
    pub fn of(code: &[Option<Decoded>]) -> Traits {
        let flows = code
            .iter()
            .map(|decoded| uses::ValueFlow::of(decoded.as_ref()));
        Traits {
            manners: manner::manners(code).into(),
            flows: flows.collect(),
        }
    }
}

/// How far apart two threads are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Between {
    /// They are in one warp.
    Lanes,
    /// They are in one block.
    Warps,
    /// They are in different blocks.
    Blocks,
}

/// Two instructions at which threads touch the same byte in no fixed order, one of them to write it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Race {
    /// Whether code is often written so on purpose: atomics or volatile accesses of which one reads,
    /// or stores of one value. Their order can matter all the same.
    pub is_meant: bool,
    /// In address order.
    pub at: [Offset; 2],
    /// Which threads they are.
    pub between: Between,
    /// Whether the byte is in shared memory, and not in global.
    pub is_shared: bool,
}

/// Asks a run to look for races.
#[derive(Clone, Copy, Default)]
pub struct Search<'a> {
    /// The global memory that the launch is known to write, in order. Reads of the rest are not
    /// followed until this run writes there.
    pub written: &'a [Range<u64>],
    /// Syncs at which threads still wait, but which are taken to order nothing. The run is then the
    /// same as without them, so any race that it adds is one that they prevent.
    pub muted: &'a [Offset],
}

/// What one or more runs found.
#[derive(Clone, Debug, Default)]
pub struct Races {
    found: BTreeMap<Race, Extent>,
    /// The instructions that touched shared memory, or global memory that is written.
    changing: BTreeSet<Offset>,
    /// Races of a load in threads that drop its value. They are not among the `found`.
    of_dropped_loads: BTreeSet<Race>,
}

#[derive(Clone, Debug, Default)]
struct Extent {
    /// How many pairs of accesses raced,
    pairs: u64,
    /// and at which words, unless the race is meant.
    words: BTreeSet<u64>,
}

impl Races {
    /// Counts so many pairs of accesses to one word.
    fn add(&mut self, race: Race, word: u64, pairs: u32) {
        if pairs > 0 {
            let extent = self.found.entry(race).or_default();
            extent.pairs += u64::from(pairs);
            extent.words.extend((!race.is_meant).then_some(word));
        }
    }

    /// Each race, those that are meant last.
    pub fn iter(&self) -> impl Iterator<Item = Race> {
        self.found.keys().copied()
    }

    /// Adds what another run of the same code found.
    pub fn merge(&mut self, other: Races) {
        for (race, mut extent) in other.found {
            let own = self.found.entry(race).or_default();
            own.pairs += extent.pairs;
            own.words.append(&mut extent.words);
        }
        self.changing.extend(other.changing);
        self.of_dropped_loads.extend(other.of_dropped_loads);
    }

    /// A race that does not count, because the threads in it drop the value that they load.
    pub fn first_of_dropped_load(&self) -> Option<Race> {
        self.of_dropped_loads.first().copied()
    }

    /// The first race that other code does not have, or not at that address. Which threads meet in
    /// a race that is meant, and where, is up to the schedule, so there only the instructions count.
    pub fn first_unlike(&self, known: &Races) -> Option<Race> {
        let is_known = |race: &Race, extent: &Extent| match known.found.get(race) {
            Some(known) => extent.words.is_subset(&known.words),
            None => race.is_meant && known.iter().any(|known| known.at == race.at),
        };
        let mut all = self.found.iter();
        all.find_map(|(race, extent)| (!is_known(race, extent)).then_some(*race))
    }

    /// The first race that has more pairs of accesses than in the same runs with nothing muted.
    pub fn first_added_to(&self, unmuted: &Races) -> Option<Race> {
        let before = |race| unmuted.found.get(race).map_or(0, |extent| extent.pairs);
        let mut all = self.found.iter();
        all.find_map(|(race, extent)| (extent.pairs > before(race)).then_some(*race))
    }

    /// Whether a load here read nothing that any thread writes.
    pub fn reads_only_inputs(&self, load: Offset) -> bool {
        !self.changing.contains(&load)
    }
}
