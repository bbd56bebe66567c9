//! What orders the threads of a block: barriers, warp syncs, mbarriers, fences and flags.
//!
//! A convergence barrier orders nothing, and nor does running side by side: CUDA promises neither.

use std::collections::HashMap;

use super::clock::{Agent, VectorClock};
use super::manner::Scope;
use crate::lanes::{self, EVERY_LANE, Lanes};

/// The accesses that a thread knows to have happened. Each clock is part of the one before.
#[derive(Clone, Default)]
pub(super) struct View {
    pub known: VectorClock,
    /// Those that a fence has readied, so that a flag can tell the block of them,
    in_block: VectorClock,
    /// and every block.
    on_device: VectorClock,
}

impl View {
    fn is(&self, other: &View) -> bool {
        self.known.is(&other.known)
            && self.in_block.is(&other.in_block)
            && self.on_device.is(&other.on_device)
    }

    pub fn join(&self, other: &View) -> View {
        View {
            known: self.known.join(&other.known),
            in_block: self.in_block.join(&other.in_block),
            on_device: self.on_device.join(&other.on_device),
        }
    }

    /// What the reader of a flag learns from its writer, if anything.
    pub fn published(&self, scope: Scope) -> Option<View> {
        let readied = match scope {
            Scope::Block => &self.in_block,
            Scope::Device => &self.on_device,
        };
        (!readied.is_empty()).then(|| View {
            known: readied.clone(),
            in_block: readied.clone(),
            on_device: self.on_device.clone(),
        })
    }
}

pub(super) struct WarpOrder {
    pub agent: Agent,
    /// Of its accesses from now on. It goes up whenever another thread may learn of the earlier ones.
    pub time: u32,
    pub views: [View; 32],
    /// The lanes that have run a fence since their last block barrier.
    pub fenced: u32,
    /// The lanes at a warp sync, and the mask that each gave.
    syncing: u32,
    masks: Lanes,
    /// The lanes at a block barrier, and whether that one is muted.
    arriving: u32,
    is_muted: bool,
    /// Its asynchronous copies count from 1: the last that was issued, the last that has landed,
    pub copies_issued: u32,
    pub copies_landed: u32,
    /// and for each lane the last that it has waited for.
    pub copies_awaited: Lanes,
}

impl WarpOrder {
    fn new(agent: Agent) -> WarpOrder {
        WarpOrder {
            agent,
            time: 1,
            views: Default::default(),
            fenced: 0,
            syncing: 0,
            masks: [0; 32],
            arriving: 0,
            is_muted: false,
            copies_issued: 0,
            copies_landed: 0,
            copies_awaited: [0; 32],
        }
    }

    pub fn copier(&self) -> Agent {
        Agent(self.agent.0 + 1)
    }

    /// All that some lanes know and have done.
    pub fn release(&mut self, releasing: u32) -> View {
        let mut all = View::default();
        let mut last = None;
        for view in lanes::each(releasing).map(|lane| &self.views[lane]) {
            if !last.replace(view).is_some_and(|last| view.is(last)) {
                all = all.join(view);
            }
        }
        let own = |agent, times: Lanes| {
            let mut kept = [0; 32];
            lanes::blend(&mut kept, &times, releasing);
            VectorClock::of(agent, kept)
        };
        all.known = all.known.join(&own(self.agent, [self.time; 32]));
        if self.copies_issued > 0 {
            all.known = all.known.join(&own(self.copier(), self.copies_awaited));
        }
        self.time += 1;
        all
    }

    pub fn acquire(&mut self, acquiring: u32, news: &View) {
        let mut last: Option<[View; 2]> = None;
        for lane in lanes::each(acquiring) {
            let view = &mut self.views[lane];
            let [_, after] = match &last {
                Some(known @ [before, _]) if before.is(view) => known,
                _ => last.insert([view.clone(), news.join(view)]),
            };
            *view = after.clone();
        }
    }

    pub fn sync(&mut self, together: u32) {
        let all = self.release(together);
        self.acquire(together, &all);
    }

    pub fn wait_at_sync(&mut self, waiting: u32, mask: u32) {
        self.syncing |= waiting;
        lanes::blend(&mut self.masks, &[mask; 32], waiting);
    }

    /// Completes the warp syncs that these lanes go on from. All their partners have come by then.
    #[inline]
    pub fn resume(&mut self, running: u32, exited: u32) {
        while self.syncing & running != 0 {
            let mask = self.masks[lanes::first(self.syncing & running)];
            let partners = self.syncing & lanes::such_that(|lane| self.masks[lane] == mask);
            self.syncing &= !partners;
            self.sync(partners | mask & exited);
        }
    }

    pub fn wait_at_barrier(&mut self, waiting: u32, is_muted: bool) {
        self.arriving |= waiting;
        self.fenced &= !waiting;
        self.is_muted = is_muted;
    }

    pub fn fence(&mut self, fencing: u32, scope: Scope) {
        self.fenced |= fencing;
        for lane in lanes::each(fencing) {
            let mut view = self.release(1 << lane);
            view.in_block = view.known.clone();
            if scope == Scope::Device {
                view.on_device = view.known.clone();
            }
            self.views[lane] = view;
        }
    }

    /// The copies that have landed, as an mbarrier is told of them.
    pub fn landed(&self) -> View {
        View {
            known: VectorClock::of(self.copier(), [self.copies_landed; 32]),
            ..View::default()
        }
    }
}

/// What has been released into an mbarrier: in all its phases, and in those that are over.
#[derive(Default)]
pub(super) struct Phases {
    all: View,
    pub over: View,
}

impl Phases {
    pub fn arrive(&mut self, news: &View, ends_phase: bool) {
        self.all = self.all.join(news);
        if ends_phase {
            self.over = self.all.clone();
        }
    }
}

pub(super) struct BlockOrder {
    pub warps: Vec<WarpOrder>,
    /// What the warps that have come to each barrier know.
    barriers: [View; 16],
    /// By address.
    pub mbarriers: HashMap<u64, Phases>,
}

impl BlockOrder {
    /// Each warp takes two agents.
    pub fn new(first: Agent, warps: usize) -> BlockOrder {
        let warp = |number| WarpOrder::new(Agent(first.0 + 2 * number));
        BlockOrder {
            warps: (0..warps as u32).map(warp).collect(),
            barriers: Default::default(),
            mbarriers: HashMap::new(),
        }
    }

    pub fn holds(&self, agent: Agent) -> bool {
        (agent.0.wrapping_sub(self.warps[0].agent.0) as usize) < 2 * self.warps.len()
    }

    /// Counts a warp in at a barrier. A thread that has exited has arrived too.
    pub fn arrive(&mut self, warp: usize, barrier: u8, exited: u32) {
        let (warp, barrier) = (&mut self.warps[warp], usize::from(barrier));
        let arriving = std::mem::take(&mut warp.arriving);
        if !warp.is_muted {
            self.barriers[barrier] = self.barriers[barrier].join(&warp.release(arriving | exited));
        }
    }

    /// Lets the `waiting` warps go on from a barrier that also counts the `exited` ones. Gives what
    /// each of them now knows, unless one is muted.
    pub fn open(&mut self, barrier: u8, waiting: u32, exited: u32) -> Option<VectorClock> {
        let mut all = std::mem::take(&mut self.barriers[usize::from(barrier)]);
        for warp in lanes::each(exited) {
            all = all.join(&self.warps[warp].release(EVERY_LANE));
        }
        let hearing =
            lanes::such_that(|warp| lanes::contains(waiting, warp) && !self.warps[warp].is_muted);
        for warp in lanes::each(hearing) {
            self.warps[warp].acquire(EVERY_LANE, &all);
        }
        (hearing == waiting).then_some(all.known)
    }
}
