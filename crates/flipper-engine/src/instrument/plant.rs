//! Harmless delays of a chosen size, for the sensitivity controls.

use std::collections::BTreeMap;

use flipper_core::plan::Subject;
use flipper_sass::{Bits, Field, Offset, Operation, Word, emit};

use super::{Altered, Instrumenter};

/// About what a turn of a delay loop takes, and the two jumps around it.
const TURN_CYCLES: u64 = 30;
/// Where instructions name the predicates that they write and read, besides their guard.
const PREDICATE_FIELDS: [Bits; 4] = [
    Bits::new(12, 15),
    Bits::new(81, 84),
    Bits::new(84, 87),
    Bits::new(87, 90),
];

/// Instructions that can stall longer, in the order in which they are used.
pub struct Plant {
    room: Vec<(Offset, Word)>,
}

impl Plant {
    /// In all of the timed code, where it runs least often. `runs` says how often each instruction
    /// runs, where the model knows.
    pub fn anywhere(subject: &Subject, runs: Option<&BTreeMap<Offset, u64>>) -> Plant {
        let in_loop = subject.flow.in_loop();
        let often = |offset: Offset| match runs {
            Some(runs) => runs.get(&offset).copied().unwrap_or(0),
            None => 1 + u64::from(in_loop[offset.index()]),
        };
        let timed =
            Word::all(subject.original()).filter(|&(at, _)| subject.is_timed(at) && often(at) > 0);
        let mut plant = Plant::on(timed);
        plant.room.sort_by_key(|&(offset, _)| often(offset));
        plant
    }

    /// In one stretch, from its end. A branch comes last, as its own latency can hide a stall.
    fn within(code: &Instrumenter<'_>, stretch: &[Offset]) -> Plant {
        let usable = stretch.iter().rev().filter(|&&at| !code.reads_clock(at));
        let mut plant = Plant::on(usable.map(|&at| (at, code.word(at))));
        plant
            .room
            .sort_by_key(|&(offset, _)| code.control(offset).is_some());
        plant
    }

    fn on(words: impl Iterator<Item = (Offset, Word)>) -> Plant {
        let room = words.filter(|&(_, word)| emit::stall_room(word) > 0);
        Plant {
            room: room.collect(),
        }
    }

    /// Up to `count` plants on the same instructions, each beginning at a later one. They are
    /// spread over the half that runs least often.
    pub fn other_starts(&self, count: usize) -> impl Iterator<Item = Plant> {
        let step = (self.room.len() / (2 * count)).max(1);
        (step..self.room.len())
            .step_by(step)
            .take(count)
            .map(|start| {
                let mut room = self.room.clone();
                room.rotate_left(start);
                Plant { room }
            })
    }

    /// The most stall cycles that can be added.
    pub fn largest(&self) -> u64 {
        self.room
            .iter()
            .map(|&(_, word)| emit::stall_room(word))
            .sum()
    }

    /// The copy that adds `stalls` cycles in all. More stalls only add to those of fewer.
    pub fn stalled(&self, mut stalls: u64) -> Altered {
        let stalled = self.room.iter().map_while(|&(offset, word)| {
            let added = emit::stall_room(word).min(stalls);
            stalls -= added;
            (added > 0).then(|| (offset, emit::stalled(word, added)))
        });
        Vec::from_iter(stalled).into()
    }
}

impl Instrumenter<'_> {
    /// The code with a delay as near to `cycles` as fits into a stretch, and its size. Longer stalls
    /// make it where they can, and otherwise a counted loop.
    pub fn delayed(&self, stretch: &[Offset], cycles: u64) -> Option<(Altered, u64)> {
        let plant = Plant::within(self, stretch);
        let stalls = plant.largest().min(cycles);
        let turns = (cycles / TURN_CYCLES).max(2) - 1;
        let by_loop = (turns + 1) * TURN_CYCLES;
        let is_nearer = stalls == 0 || by_loop.abs_diff(cycles) < cycles - stalls;
        let looped = is_nearer.then(|| self.looped(stretch, turns)).flatten();
        let stalled = || (stalls > 0).then(|| (plant.stalled(stalls), stalls));
        looped.map(|copy| (copy, by_loop)).or_else(stalled)
    }

    fn looped(&self, stretch: &[Offset], turns: u64) -> Option<Altered> {
        let (counter, predicate) = (self.new_register(), self.unused_predicate()?);
        let again = emit::jump(self.table(), Offset::of_index(1), Offset::of_index(0));
        let added = [
            emit::number(counter, u32::try_from(turns - 1).ok()?),
            emit::count_down(counter, predicate),
            emit::set(again, &Field::GUARD, predicate),
        ];
        let from_end = Vec::from_iter(stretch.iter().rev().copied());
        self.detour(self.witness(&from_end)?, [&added, &[]], 1)
    }

    /// A predicate that no instruction names. Other bits in those places only rule more out,
    /// and an R2P may write them all.
    fn unused_predicate(&self) -> Option<u64> {
        let may_use = |word: &Word, predicate| {
            let is_named = PREDICATE_FIELDS
                .iter()
                .any(|&bits| word.get(bits) == predicate);
            is_named || word.operation() == Operation::R2P
        };
        let is_unused =
            |&predicate: &u64| !self.words().iter().any(|word| may_use(word, predicate));
        (0..emit::ALWAYS).rfind(is_unused)
    }
}
