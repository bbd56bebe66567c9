//! For each word of memory, the latest access by each thread at each instruction.

use std::collections::HashMap;

use super::clock::{Agent, VectorClock};

const PAGE_WORDS: u64 = 256;

/// Accesses to one word, by some lanes of one agent, at one instruction and one time.
#[derive(Clone, Copy)]
pub(super) struct Touch {
    pub agent: Agent,
    pub lanes: u32,
    pub time: u32,
    /// The index of the instruction.
    pub pc: u32,
    /// A bit for each byte of the word.
    pub bytes: u8,
    pub writes: bool,
    /// Whether a fence came before it, as before a store that sets a flag.
    pub is_fenced: bool,
    /// What it left in the word, if it wrote.
    pub value: u32,
}

impl Touch {
    fn repeats(&self, other: &Touch) -> bool {
        (self.agent, self.pc) == (other.agent, other.pc)
            && (self.bytes, self.writes) == (other.bytes, other.writes)
    }
}

/// One word's touches, oldest first.
#[derive(Clone, Default)]
pub(super) struct History(Vec<Entry>);

#[derive(Clone, Copy)]
struct Entry {
    touch: Touch,
    /// Where the run of touches begins that are all alike.
    run: u32,
}

/// How a walk through a history goes on.
pub(super) enum Walk {
    On,
    /// Past the older touches that are like this one.
    PastRun,
}

impl History {
    pub fn newest_first(&self, mut visit: impl FnMut(&Touch) -> Walk) {
        let mut end = self.0.len();
        while let Some(entry) = self.0[..end].last() {
            end = match visit(&entry.touch) {
                Walk::On => end - 1,
                Walk::PastRun => entry.run as usize,
            };
        }
    }

    /// Adds a touch, in place of the one that its thread made here before. That is sought only
    /// among the newest, for as long as they are `in_block`.
    pub fn add(
        &mut self,
        touch: Touch,
        in_block: impl Fn(Agent) -> bool,
        are_alike: impl Fn(&Touch, &Touch) -> bool,
    ) {
        let (mut same, mut spare) = (None, None);
        let newest = self.0.iter_mut().rev().map(|entry| &mut entry.touch);
        for old in newest.take_while(|old| in_block(old.agent)) {
            if !old.repeats(&touch) {
                continue;
            }
            old.lanes &= !touch.lanes;
            if (old.time, old.value, old.is_fenced) == (touch.time, touch.value, touch.is_fenced) {
                same = Some(old);
            } else if old.lanes == 0 {
                spare = Some(old);
            }
        }
        match (same, spare) {
            (Some(same), _) => same.lanes |= touch.lanes,
            (None, Some(spare)) => *spare = touch,
            (None, None) => {
                let before = self.0.last().filter(|last| are_alike(&last.touch, &touch));
                let run = before.map_or(self.0.len() as u32, |last| last.run);
                if self.0.capacity() == 0 {
                    self.0.reserve_exact(1);
                }
                self.0.push(Entry { touch, run });
            }
        }
    }

    fn forget(&mut self, past: &VectorClock) {
        (self.0).retain(|Entry { touch, .. }| {
            touch.lanes & !past.lanes_past(touch.agent, touch.time) != 0
        });
        for (entry, run) in self.0.iter_mut().zip(0..) {
            entry.run = run;
        }
    }
}

/// The histories of one address space.
#[derive(Default)]
pub(super) struct Shadow {
    pages: Vec<Vec<History>>,
    /// Each page's place there, by its number.
    places: HashMap<u64, usize>,
    /// The number that was last asked for, and its place if it has one.
    last: Option<(u64, Option<usize>)>,
}

impl Shadow {
    fn place(&mut self, page: u64) -> Option<usize> {
        match self.last {
            Some((last, place)) if last == page => place,
            _ => self.last.insert((page, self.places.get(&page).copied())).1,
        }
    }

    /// Whether a word near this one has been touched.
    pub fn has_page_of(&mut self, word: u64) -> bool {
        self.place(word / PAGE_WORDS).is_some()
    }

    pub fn history(&mut self, word: u64) -> &mut History {
        let page = word / PAGE_WORDS;
        let place = self.place(page).unwrap_or_else(|| {
            self.places.insert(page, self.pages.len());
            self.last = None;
            self.pages
                .push(vec![History::default(); PAGE_WORDS as usize]);
            self.pages.len() - 1
        });
        &mut self.pages[place][(word % PAGE_WORDS) as usize]
    }

    pub fn words(&self) -> u64 {
        self.pages.len() as u64 * PAGE_WORDS
    }

    /// Drops the touches that every thread knows of.
    pub fn forget(&mut self, past: &VectorClock) {
        for history in self.pages.iter_mut().flatten() {
            history.forget(past);
        }
    }
}
