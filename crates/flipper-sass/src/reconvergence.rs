//! Where lanes could rejoin after a branch, and where the compiler makes them.

use crate::{Control, ControlField, Flow, Offset, Opcode};

/// A branch that may split a warp.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reconvergence {
    /// The branch.
    pub branch: Offset,
    /// Its immediate post-dominator: the first instruction on all of its paths.
    pub post_dominator: Option<Offset>,
    /// The first BSYNC on all of its paths whose barrier was set up before it.
    pub join: Option<Offset>,
    /// Whether anything but barriers, jumps and NOPs lies between the two, to be run by a split warp.
    pub late: bool,
}

impl Flow {
    /// Every branch on a lane's own predicate, in address order.
    ///
    /// Nobody waits for a lane that has exited, so a guarded EXIT or RET is no path.
    pub fn reconvergence(&self) -> Vec<Reconvergence> {
        let (parents, joins) = (self.post_dominators(), self.open_joins());
        let is_bookkeeping = |index: usize| {
            self.is_idle(index)
                || self.control_at(index).is_some_and(|control| {
                    control.opcode().is_barrier()
                        || (control.opcode() == Opcode::Bra && control.is_unconditional())
                })
        };
        let describe = |branch: usize| {
            let chain = || std::iter::successors(parents[branch], |&index| parents[index]);
            let open = &joins[branch];
            let join = chain()
                .take_while(|_| !open.is_empty())
                .find(|index| open.contains(index));
            let mut between = chain().take_while(|&index| join.is_some_and(|join| index != join));
            Reconvergence {
                branch: Offset::of_index(branch),
                post_dominator: parents[branch].map(Offset::of_index),
                join: join.map(Offset::of_index),
                late: between.any(|index| !is_bookkeeping(index)),
            }
        };
        (0..self.words.len())
            .filter(|&index| self.control_at(index).is_some_and(may_split))
            .map(describe)
            .collect()
    }

    /// For each branch, the BSYNCs of the barriers that are set up when it runs.
    fn open_joins(&self) -> Vec<Vec<usize>> {
        let mut joins = vec![Vec::new(); self.words.len()];
        for span in (0..joins.len()).filter_map(|start| self.span(start)) {
            for index in span.body.order {
                if self.control_at(index).is_some_and(may_split) {
                    joins[index].extend(&span.joins);
                }
            }
        }
        joins
    }

    /// Each instruction's immediate post-dominator, by Cooper, Harvey and Kennedy's iteration.
    fn post_dominators(&self) -> Vec<Option<usize>> {
        // One node past the code follows every instruction that ends a path.
        let end = self.successors.len();
        let (mut order, mut parents) = (Vec::new(), vec![None; end + 1]);
        // A loop that only guarded EXITs leave is taken to end at its last instruction. Each such
        // loop is a part of its own, so that a way into it is no path for those who can end.
        let mut parts = vec![None; end];
        let last = (0..end).filter(|&index| self.successors[index].is_empty());
        for (root, part) in last
            .map(|root| (root, end))
            .chain((0..end).rev().map(|root| (root, root)))
        {
            if parts[root].is_some() {
                continue;
            }
            (parts[root], parents[root]) = (Some(part), Some(end));
            let mut path = vec![(root, self.predecessors[root].iter())];
            while let Some((_, earlier)) = path.last_mut() {
                match earlier.find(|&&index| parts[index].is_none()) {
                    Some(&index) => {
                        parts[index] = Some(part);
                        path.push((index, self.predecessors[index].iter()));
                    }
                    None => order.extend(path.pop().map(|(node, _)| node)),
                }
            }
        }
        let mut rank = vec![end; end + 1];
        for (place, &node) in order.iter().enumerate() {
            rank[node] = place;
        }
        order.retain(|&node| parents[node].is_none());

        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &node in order.iter().rev() {
                let meet = |mut a: usize, mut b: usize| {
                    while a != b {
                        let lower = if rank[a] < rank[b] { &mut a } else { &mut b };
                        *lower = parents[*lower].unwrap_or(end);
                    }
                    a
                };
                let is_known =
                    |&next: &usize| parents[next].is_some() && parts[next] == parts[node];
                let parent = self.successors[node]
                    .iter()
                    .copied()
                    .filter(is_known)
                    .reduce(meet);
                changed |= std::mem::replace(&mut parents[node], parent) != parent;
            }
        }
        let real = |parent: &Option<usize>| parent.filter(|&parent| parent != end);
        parents[..end].iter().map(real).collect()
    }
}

/// BRA.U, BRA.DIV and BRA.CONV move the active lanes as one.
fn may_split(control: Control) -> bool {
    control.opcode() == Opcode::Bra
        && control.get(ControlField::Mode) == Some(0)
        && !control.is_unconditional()
}
