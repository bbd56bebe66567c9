//! Following values that are in doubt through a kernel.

use std::collections::BTreeSet;

use super::paths::{END, Paths, START};
use super::slots::Slots;
use super::step::Step;

/// Where doubt starts, at one node.
#[derive(Clone, Copy, Default)]
pub(super) struct Seed {
    /// Whether its results are in doubt, whatever it reads.
    pub results: bool,
    /// What is in doubt when it runs, whatever wrote that.
    pub slots: Slots,
}

/// How far doubt reaches.
pub(super) struct Spread {
    /// For each node, what is in doubt when it runs.
    pub before: Vec<Slots>,
    /// For each node, whether it is in doubt that it runs, or how often.
    pub is_steered: Vec<bool>,
    /// For each branch in doubt, the nodes that it decides.
    pub stretches: Vec<Vec<usize>>,
}

impl Spread {
    /// `steps` and `seeds` are by node. Only the branches that `count` put anything in doubt.
    pub fn new(paths: &Paths, steps: &[Step], seeds: &[Seed], count: fn(&Step) -> bool) -> Spread {
        let mut spread = Spread {
            before: seeds.iter().map(|seed| seed.slots).collect(),
            is_steered: vec![false; steps.len()],
            stretches: Vec::new(),
        };
        let mut has_steered = vec![false; steps.len()];
        let mut pending = BTreeSet::from_iter(START..steps.len());
        while let Some(node) = pending.pop_first() {
            let (step, before) = (&steps[node], spread.before[node]);
            let is_in_doubt = seeds[node].results || before.meets(step.reads);
            let after = match is_in_doubt || spread.is_steered[node] {
                true => before.with(step.writes),
                false if step.is_certain => before.without(step.writes),
                false => before,
            };
            for &to in paths.next[node].iter().filter(|&&to| to != END) {
                let wider = spread.before[to].with(after);
                if std::mem::replace(&mut spread.before[to], wider) != wider {
                    pending.insert(to);
                }
            }
            let steers = is_in_doubt && paths.next[node].len() > 1 && count(step);
            if steers && !std::mem::replace(&mut has_steered[node], true) {
                let stretch = paths.decided_by(node);
                for &inside in &stretch {
                    if !std::mem::replace(&mut spread.is_steered[inside], true) {
                        pending.insert(inside);
                    }
                }
                spread.stretches.push(stretch);
            }
        }
        spread
    }

    /// Whether it is in doubt that a node runs, or what it finds in some slots.
    pub fn touches(&self, node: usize, slots: Slots) -> bool {
        self.is_steered[node] || self.before[node].meets(slots)
    }
}
