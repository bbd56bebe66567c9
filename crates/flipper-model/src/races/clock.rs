//! Vector clocks over every thread of a launch. They share their parts, so a copy costs nothing and
//! a join costs only what differs.

use std::rc::Rc;

use crate::lanes::{self, Lanes};

const FORK_BITS: u32 = 3;
const FORK: usize = 1 << FORK_BITS;

/// A warp, or the asynchronous copies that a warp issues.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Agent(pub u32);

/// For each lane of each agent, the time up to which its accesses have happened. Times start at 1.
#[derive(Clone, Default)]
pub(super) struct VectorClock(Option<Rc<Node>>);

enum Node {
    Times(Lanes),
    Fork {
        height: u32,
        parts: [VectorClock; FORK],
    },
}

impl Agent {
    /// The part that holds it, in a fork of this height.
    fn digit(self, height: u32) -> usize {
        (self.0 >> (FORK_BITS * (height - 1))) as usize % FORK
    }

    /// The height of the lowest tree that has room for it.
    fn height(self) -> u32 {
        (u32::BITS - self.0.leading_zeros()).div_ceil(FORK_BITS)
    }
}

impl VectorClock {
    /// One that knows of some lanes of one agent.
    pub fn of(agent: Agent, times: Lanes) -> VectorClock {
        let leaf = VectorClock::new(Node::Times(times));
        (1..=agent.height()).fold(leaf, |below, height| below.inside_fork(agent.digit(height)))
    }

    fn new(node: Node) -> VectorClock {
        VectorClock(Some(Rc::new(node)))
    }

    fn height(&self) -> u32 {
        match self.0.as_deref() {
            Some(Node::Fork { height, .. }) => *height,
            _ => 0,
        }
    }

    fn inside_fork(self, digit: usize) -> VectorClock {
        let height = self.height() + 1;
        let mut parts: [VectorClock; FORK] = Default::default();
        parts[digit] = self;
        VectorClock::new(Node::Fork { height, parts })
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Whether the two are one value. Equal clocks need not be.
    pub fn is(&self, other: &VectorClock) -> bool {
        self.0.as_ref().map(Rc::as_ptr) == other.0.as_ref().map(Rc::as_ptr)
    }

    /// The lanes of an agent whose accesses at `time` have happened.
    pub fn lanes_past(&self, agent: Agent, time: u32) -> u32 {
        let mut node = self
            .0
            .as_deref()
            .filter(|_| agent.height() <= self.height());
        loop {
            match node {
                None => return 0,
                Some(Node::Times(times)) => return lanes::such_that(|lane| times[lane] >= time),
                Some(Node::Fork { height, parts }) => {
                    node = parts[agent.digit(*height)].0.as_deref();
                }
            }
        }
    }

    /// All that either knows.
    pub fn join(&self, other: &VectorClock) -> VectorClock {
        let (Some(own), Some(others)) = (&self.0, &other.0) else {
            return VectorClock(self.0.clone().or_else(|| other.0.clone()));
        };
        match (&**own, &**others) {
            _ if self.is(other) => self.clone(),
            _ if self.height() < other.height() => self.clone().inside_fork(0).join(other),
            _ if self.height() > other.height() => other.join(self),
            (Node::Times(own), Node::Times(others)) => {
                match lanes::compute(|lane| own[lane].max(others[lane])) {
                    times if times == *own => self.clone(),
                    times if times == *others => other.clone(),
                    times => VectorClock::new(Node::Times(times)),
                }
            }
            (Node::Fork { height, parts: own }, Node::Fork { parts: others, .. }) => {
                let parts: [VectorClock; FORK] =
                    std::array::from_fn(|at| own[at].join(&others[at]));
                let are =
                    |known: &[VectorClock; FORK]| (0..FORK).all(|at| parts[at].is(&known[at]));
                if are(own) {
                    self.clone()
                } else if are(others) {
                    other.clone()
                } else {
                    let height = *height;
                    VectorClock::new(Node::Fork { height, parts })
                }
            }
            _ => unreachable!("nodes of one height are of one kind"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_join_knows_the_later_time_of_each_lane_of_each_agent() {
        let agents = [0, 1, 7, 8, 64, 513, 70_000, u32::MAX].map(Agent);
        let early = |agent| VectorClock::of(agent, [3; 32]);
        let late = |agent| VectorClock::of(agent, lanes::compute(|lane| 9 * (lane as u32 % 2)));
        let all = (agents.into_iter()).fold(VectorClock::default(), |all, agent| {
            late(agent).join(&all).join(&early(agent))
        });
        for agent in agents {
            assert_eq!(all.lanes_past(agent, 3), u32::MAX);
            assert_eq!(all.lanes_past(agent, 9), 0xaaaa_aaaa);
            assert_eq!(all.lanes_past(agent, 10), 0);
        }
        assert_eq!(all.lanes_past(Agent(9), 1), 0);
        assert_eq!(early(Agent(1)).lanes_past(Agent(9), 1), 0);
        assert!(all.join(&early(Agent(513))).is(&all));
    }
}
