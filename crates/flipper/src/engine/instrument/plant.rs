//! A harmless slowdown of a chosen size, for the sensitivity control.

use std::collections::BTreeMap;

use flipper_sass::{Field, Offset, Word, legal_stalls};

use super::emit;
use crate::plan::Subject;

/// The timed instructions that can stall longer, those that run least often first.
pub struct Plant {
    room: Vec<(Offset, Word, u64)>,
}

impl Plant {
    /// `runs` says how often each instruction runs, where the model knows.
    pub fn new(subject: &Subject, runs: Option<&BTreeMap<Offset, u64>>) -> Plant {
        let in_loop = subject.flow.in_loop();
        let often = |offset: Offset| match runs {
            Some(runs) => runs.get(&offset).copied().unwrap_or(0),
            None => 1 + u64::from(in_loop[offset.index()]),
        };
        let mut room: Vec<_> = Word::all(subject.original())
            .filter(|&(offset, word)| {
                Field::STALL.get(word) > 0 && subject.is_timed(offset) && often(offset) > 0
            })
            .map(|(offset, word)| {
                (
                    offset,
                    word,
                    legal_stalls(word)
                        .end()
                        .saturating_sub(Field::STALL.get(word)),
                )
            })
            .filter(|&(_, _, room)| room > 0)
            .collect();
        room.sort_by_key(|&(offset, ..)| often(offset));
        Plant { room }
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
        self.room.iter().map(|&(_, _, room)| room).sum()
    }

    /// The words that add `stalls` cycles in all. More stalls only add to those of fewer.
    pub fn words(&self, mut stalls: u64) -> Vec<(Offset, Word)> {
        let stalled = self.room.iter().map_while(|&(offset, word, room)| {
            let added = room.min(stalls);
            stalls -= added;
            (added > 0).then(|| {
                (
                    offset,
                    emit::set(word, &Field::STALL, Field::STALL.get(word) + added),
                )
            })
        });
        stalled.collect()
    }
}
