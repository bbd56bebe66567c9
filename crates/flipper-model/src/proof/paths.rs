//! Every path that a thread can take. A subroutine has its own nodes for each call of it.

use std::collections::HashMap;

use super::step::{Role, Step};

/// The node where all paths end, and the one where they start.
pub(super) const END: usize = 0;
pub(super) const START: usize = 1;
const MAX_NODES: usize = 1 << 17;
const MAX_CALL_DEPTH: usize = 8;

pub(super) struct Paths {
    /// For each node, the index of its instruction.
    pub places: Vec<usize>,
    pub next: Vec<Vec<usize>>,
    pub previous: Vec<Vec<usize>>,
    /// For each node, the first that every path from it passes.
    meets_at: Vec<usize>,
    /// Every loop has a node of which this holds, and no other node does.
    pub repeats: Vec<bool>,
}

impl Paths {
    /// `None` if a path comes to an unknown instruction, or has no way to end.
    pub fn new(steps: &[Option<Step>]) -> Option<Paths> {
        // Each node's instruction, and where its callers go on.
        let mut nodes = vec![(usize::MAX, Vec::new()), (0, Vec::new())];
        let mut numbers = HashMap::from([(nodes[START].clone(), START)]);
        let mut next = vec![Vec::new()];
        while let Some((place, callers)) = nodes.get(next.len()).cloned() {
            let step = (*steps.get(place)?)?;
            if nodes.len() > MAX_NODES || callers.len() > MAX_CALL_DEPTH {
                return None;
            }
            let mut node = |place, callers: &[usize]| {
                let number = numbers.entry((place, callers.to_vec()));
                *number.or_insert_with_key(|node| {
                    nodes.push(node.clone());
                    nodes.len() - 1
                })
            };
            let away = match step.role {
                Role::Branch(target) => Some(node(target, &callers)),
                Role::Call(target) => Some(node(target, &[&callers[..], &[place + 1]].concat())),
                Role::Return => Some(callers.split_last().map(|(&to, rest)| node(to, rest))?),
                Role::Exit => Some(END),
                _ => None,
            };
            let on = (away.is_none() || !step.is_certain).then(|| node(place + 1, &callers));
            next.push(away.into_iter().chain(on).collect());
        }
        let mut previous = vec![Vec::new(); next.len()];
        for (from, targets) in next.iter().enumerate() {
            targets.iter().for_each(|&to| previous[to].push(from));
        }
        let rank = ranks(&postorder(&next, START));
        let goes_back = |from: usize| next[from].iter().any(|to| rank[to] >= rank[&from]);
        Some(Paths {
            places: nodes.into_iter().map(|(place, _)| place).collect(),
            meets_at: post_dominators(&next, &previous)?,
            repeats: (0..next.len()).map(goes_back).collect(),
            next,
            previous,
        })
    }

    /// The nodes that run or not, or more or less often, as a branch goes.
    pub fn decided_by(&self, branch: usize) -> Vec<usize> {
        reach(&self.next, branch, |node| node == self.meets_at[branch])
    }
}

/// The nodes that `from` leads to before any at which paths `stop`.
pub(super) fn reach(edges: &[Vec<usize>], from: usize, stop: impl Fn(usize) -> bool) -> Vec<usize> {
    let (mut found, mut is_found) = (Vec::new(), vec![false; edges.len()]);
    let mut pending = edges[from].clone();
    while let Some(node) = pending.pop() {
        if node != END && !stop(node) && !std::mem::replace(&mut is_found[node], true) {
            found.push(node);
            pending.extend(&edges[node]);
        }
    }
    found
}

fn postorder(edges: &[Vec<usize>], root: usize) -> Vec<usize> {
    let (mut order, mut is_seen) = (Vec::new(), vec![false; edges.len()]);
    let mut stack = vec![(root, edges[root].iter())];
    is_seen[root] = true;
    while let Some((node, rest)) = stack.last_mut() {
        match rest.find(|&&to| !std::mem::replace(&mut is_seen[to], true)) {
            Some(&to) => stack.push((to, edges[to].iter())),
            None => {
                order.push(*node);
                stack.pop();
            }
        }
    }
    order
}

fn ranks(order: &[usize]) -> HashMap<usize, usize> {
    order.iter().copied().zip(0..).collect()
}

/// By Cooper, Harvey and Kennedy's iteration. `None` if some node does not lead to the end.
fn post_dominators(next: &[Vec<usize>], previous: &[Vec<usize>]) -> Option<Vec<usize>> {
    let order = postorder(previous, END);
    if order.len() < next.len() {
        return None;
    }
    let (rank, mut parents) = (ranks(&order), vec![None; next.len()]);
    parents[END] = Some(END);
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for &node in order.iter().rev().skip(1) {
            let common = |mut a: usize, mut b: usize| {
                while a != b {
                    let lower = if rank[&a] < rank[&b] { &mut a } else { &mut b };
                    *lower = parents[*lower].unwrap_or(END);
                }
                a
            };
            let known = next[node]
                .iter()
                .copied()
                .filter(|&to| parents[to].is_some());
            let parent = known.reduce(common);
            has_changed |= std::mem::replace(&mut parents[node], parent) != parent;
        }
    }
    parents.into_iter().collect()
}
