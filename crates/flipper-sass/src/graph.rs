//! Edges between instructions, and the sets that they lead to. A library has tens of millions of
//! instructions, so nothing here allocates for each one.

use std::ops::Index;

/// For each node, the nodes that it leads to.
#[derive(Debug)]
pub(crate) struct Edges {
    /// Where each node's part of `targets` starts, and where the last one ends.
    starts: Vec<usize>,
    targets: Vec<usize>,
}

/// A set of nodes that remembers the order in which they came.
pub(crate) struct Nodes {
    bits: Vec<u64>,
    pub(crate) order: Vec<usize>,
}

impl Edges {
    pub(crate) fn with_capacity(nodes: usize) -> Edges {
        let mut starts = Vec::with_capacity(nodes + 1);
        starts.push(0);
        Edges {
            starts,
            targets: Vec::with_capacity(nodes + nodes / 8),
        }
    }

    /// Adds the next node.
    pub(crate) fn push(&mut self, targets: impl Iterator<Item = usize>) {
        self.targets.extend(targets);
        self.starts.push(self.targets.len());
    }

    pub(crate) fn len(&self) -> usize {
        self.starts.len() - 1
    }

    /// The same edges, pointing the other way.
    pub(crate) fn reversed(&self) -> Edges {
        let mut starts = vec![0; self.starts.len()];
        for &to in &self.targets {
            starts[to] += 1;
        }
        for node in 1..starts.len() {
            starts[node] += starts[node - 1];
        }
        // Each part is filled from its end, which leaves `starts` at its beginning.
        let mut targets = vec![0; self.targets.len()];
        for from in (0..self.len()).rev() {
            for &to in &self[from] {
                starts[to] -= 1;
                targets[starts[to]] = from;
            }
        }
        Edges { starts, targets }
    }

    /// `starts` and all that they lead to, along the edges `(from, to)` that `follows` allows.
    pub(crate) fn reach(
        &self,
        starts: impl IntoIterator<Item = usize>,
        follows: impl Fn(usize, usize) -> bool,
    ) -> Nodes {
        let mut nodes = Nodes {
            bits: vec![0; self.len().div_ceil(64)],
            order: Vec::new(),
        };
        starts.into_iter().for_each(|node| nodes.insert(node));
        let mut done = 0;
        while let Some(&from) = nodes.order.get(done) {
            for &to in self[from].iter().filter(|&&to| follows(from, to)) {
                nodes.insert(to);
            }
            done += 1;
        }
        nodes
    }
}

impl Index<usize> for Edges {
    type Output = [usize];

    fn index(&self, node: usize) -> &[usize] {
        &self.targets[self.starts[node]..self.starts[node + 1]]
    }
}

impl Nodes {
    pub(crate) fn contains(&self, node: usize) -> bool {
        self.bits[node / 64] >> (node % 64) & 1 == 1
    }

    /// The nodes that pass `test`, in ascending order.
    pub(crate) fn among(&self, test: impl Fn(usize) -> bool) -> Vec<usize> {
        let mut passed: Vec<usize> = self.order.iter().copied().filter(|&n| test(n)).collect();
        passed.sort_unstable();
        passed
    }

    fn insert(&mut self, node: usize) {
        if !self.contains(node) {
            self.bits[node / 64] |= 1 << (node % 64);
            self.order.push(node);
        }
    }
}
