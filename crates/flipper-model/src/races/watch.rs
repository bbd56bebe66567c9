//! Following a run: each access is held against the earlier ones, and each sync passes knowledge on.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use flipper_sass::Offset;

use super::clock::Agent;
use super::manner::{Kind, Manner, Scope};
use super::order::{BlockOrder, View, WarpOrder};
use super::shadow::{Shadow, Touch, Walk};
use super::uses::{LoadRuns, LoadUses, ValueFlow};
use super::{Between, Race, Races, Search, Traits};
use crate::Program;
use crate::lanes::{self, Lanes};
use crate::registers::Registers;
use crate::spaces::Space;

/// Past so many words of global memory, what the finished blocks did is forgotten, unless a flag
/// may have ordered it. No sync of the launch can then be what keeps those blocks from racing.
const REMEMBERED_WORDS: u64 = 1 << 20;
/// Past so many the analysis gives up. A word takes about 80 bytes.
const MOST_WORDS: u64 = 1 << 23;
/// Past so many races wait to see whether a load is used, it is taken to be.
const MOST_DOUBTS: usize = 1 << 16;

/// What the analysis keeps for a whole launch.
pub(crate) struct Detector {
    manners: Arc<[Manner]>,
    flows: Arc<[ValueFlow]>,
    /// As in [`Search`].
    written: Vec<Range<u64>>,
    muted: Vec<Offset>,
    next_agent: u32,
    global: Shadow,
    /// What a thread of any block learns by reading an address.
    flags: HashMap<u64, View>,
    races: Races,
    doubts: Vec<Doubt>,
    /// By instruction, as [`Races::changing`].
    is_changing: Vec<bool>,
    has_given_up: bool,
}

/// What it keeps for one block.
pub(crate) struct BlockWatch {
    order: BlockOrder,
    shared: Shadow,
    uses: LoadUses,
    /// What a thread of this block learns by reading an address. Shared ones are below all global ones.
    flags: HashMap<u64, View>,
}

/// The analysis during one warp's turn.
pub(crate) struct Watch<'a> {
    detector: &'a mut Detector,
    block: &'a mut BlockWatch,
    warp: usize,
    /// The instruction that is being executed, and its lanes.
    pc: u32,
    enabled: u32,
}

/// One lane's access to up to 16 aligned bytes.
#[derive(Clone, Copy)]
pub(crate) struct Access {
    pub space: Space,
    pub lane: usize,
    pub at: u64,
    pub size: usize,
    pub effect: Effect,
}

#[derive(Clone, Copy)]
pub(crate) enum Effect {
    Read,
    Write {
        old: u128,
        new: u128,
    },
    /// A write that may land at any time until it is waited for.
    Copy(u128),
}

/// A race with a load, which counts only in the lanes that go on to use the value.
struct Doubt {
    race: Race,
    word: u64,
    reading: LoadRuns,
    lanes: u32,
    pairs_of_lane: u32,
}

/// What it means if two touches are in no order.
#[derive(PartialEq)]
enum Clash {
    Nothing,
    Meant,
    Race,
}

impl Detector {
    pub fn new(program: &Program, search: Search<'_>) -> Detector {
        let Traits { manners, flows } = program.traits();
        Detector {
            manners,
            flows,
            written: search.written.to_vec(),
            muted: search.muted.to_vec(),
            next_agent: 0,
            global: Shadow::default(),
            flags: HashMap::new(),
            races: Races::default(),
            doubts: Vec::new(),
            is_changing: vec![false; program.ops.len()],
            has_given_up: false,
        }
    }

    pub fn begin_block(&mut self, warps: usize) -> BlockWatch {
        if self.global.words() > REMEMBERED_WORDS && self.flags.is_empty() {
            self.global = Shadow::default();
        }
        let first = Agent(self.next_agent);
        self.next_agent += 2 * warps as u32;
        BlockWatch {
            order: BlockOrder::new(first, warps),
            shared: Shadow::default(),
            uses: LoadUses::new(warps),
            flags: HashMap::new(),
        }
    }

    /// Settles the doubts about the loads of a block whose threads have all exited.
    pub fn end_block(&mut self, block: &BlockWatch) {
        let is_own = |doubt: &mut Doubt| block.order.holds(doubt.reading.agent);
        for doubt in self.doubts.extract_if(.., is_own) {
            doubt.settle(block.uses.lanes_using(doubt.reading), &mut self.races);
        }
    }

    /// `None` if the launch touched too much memory to follow.
    pub fn finish(mut self) -> Option<Races> {
        for doubt in &self.doubts {
            doubt.settle(lanes::EVERY_LANE, &mut self.races);
        }
        let changing = (0..self.is_changing.len()).filter(|&index| self.is_changing[index]);
        self.races.changing = changing.map(Offset::of_index).collect();
        (!self.has_given_up).then_some(self.races)
    }

    fn is_written(&mut self, at: u64) -> bool {
        let written = &self.written;
        let next = written.get(written.partition_point(|range| range.end <= at));
        next.is_some_and(|range| range.start <= at) || self.global.has_page_of(at / 4)
    }
}

impl Doubt {
    fn settle(&self, lanes_using: u32, races: &mut Races) {
        let pairs = (self.lanes & lanes_using).count_ones() * self.pairs_of_lane;
        races.add(self.race, self.word, pairs);
        if pairs == 0 {
            races.of_dropped_loads.insert(self.race);
        }
    }
}

impl BlockWatch {
    pub fn arrive(&mut self, warp: usize, barrier: u8, exited_lanes: u32) {
        self.order.arrive(warp, barrier, exited_lanes);
    }

    /// Opens a barrier for the `waiting` warps. One that is for the whole block counts the `exited`.
    pub fn open(&mut self, barrier: u8, waiting: u32, exited: u32) {
        let known = self.order.open(barrier, waiting, exited);
        let is_for_all = (waiting | exited).count_ones() as usize == self.order.warps.len();
        if let Some(past) = known.filter(|_| is_for_all) {
            self.shared.forget(&past);
        }
    }
}

impl<'a> Watch<'a> {
    pub fn new(detector: &'a mut Detector, block: &'a mut BlockWatch, warp: usize) -> Self {
        Watch {
            detector,
            block,
            warp,
            pc: 0,
            enabled: 0,
        }
    }

    fn own(&mut self) -> &mut WarpOrder {
        &mut self.block.order.warps[self.warp]
    }

    fn is_muted(&self) -> bool {
        (self.detector.muted).contains(&Offset::of_index(self.pc as usize))
    }

    /// Comes before each instruction, which the `active` lanes have reached.
    #[inline(never)]
    pub fn issue(&mut self, pc: u32, active: u32, enabled: u32, live: u32) {
        (self.pc, self.enabled) = (pc, enabled);
        self.own().resume(active, !live);
        if let Kind::Fence(scope) = self.detector.manners[pc as usize].kind {
            self.own().fence(enabled, scope);
        }
    }

    /// Comes next, to see what that instruction does with loaded values.
    #[inline]
    pub fn follow_values(&mut self, registers: &Registers) {
        let flow = &self.detector.flows[self.pc as usize];
        (self.block.uses).pass(self.warp, flow, self.enabled, registers);
    }

    /// A `__syncwarp()` that is a NOP. The compiler counts on the warp being together there, so
    /// lanes that are not miss each other.
    pub fn pass_free_sync(&mut self, masks: Lanes, live: u32) {
        if !self.is_muted() {
            for (mask, part) in lanes::partition(masks, self.enabled) {
                self.own().sync(part | mask & !live);
            }
        }
    }

    pub fn wait_at_sync(&mut self, waiting: u32, mask: u32) {
        if !self.is_muted() {
            self.own().wait_at_sync(waiting, mask);
        }
    }

    pub fn wait_at_barrier(&mut self) {
        let (waiting, is_muted) = (self.enabled, self.is_muted());
        self.own().wait_at_barrier(waiting, is_muted);
    }

    pub fn arrive_at_mbarrier(&mut self, lane: usize, at: u64, ends_phase: bool) {
        let news = self.own().release(1 << lane);
        let phases = self.block.order.mbarriers.entry(at).or_default();
        phases.arrive(&news, ends_phase);
    }

    /// The lanes have seen that a phase of an mbarrier is over.
    pub fn pass_mbarrier(&mut self, passing: u32, at: u64) {
        let order = &mut self.block.order;
        if let Some(phases) = order.mbarriers.get(&at) {
            order.warps[self.warp].acquire(passing, &phases.over);
        }
    }

    /// Numbers the copy whose writes come next.
    pub fn issue_copy(&mut self) -> u32 {
        self.own().copies_issued += 1;
        self.own().copies_issued
    }

    pub fn land_copy(&mut self, warp: usize, number: u32) {
        self.block.order.warps[warp].copies_landed = number;
    }

    /// A warp's copies tell an mbarrier that they have landed.
    pub fn signal_mbarrier(&mut self, warp: usize, at: u64, ends_phase: bool) {
        let order = &mut self.block.order;
        let phases = order.mbarriers.entry(at).or_default();
        phases.arrive(&order.warps[warp].landed(), ends_phase);
    }

    /// Each lane learns of its own copies that have landed, and not of its neighbours'.
    pub fn await_copies(&mut self) {
        let (waiting, own) = (self.enabled, self.own());
        lanes::blend(&mut own.copies_awaited, &[own.copies_landed; 32], waiting);
    }

    #[inline(never)]
    pub fn note(&mut self, mut access: Access) {
        let is_followed = match (access.space, access.effect) {
            _ if self.detector.has_given_up => false,
            (Space::Global, Effect::Read) => self.detector.is_written(access.at),
            (space, _) => matches!(space, Space::Global | Space::Shared),
        };
        if !is_followed {
            return;
        }
        self.detector.is_changing[self.pc as usize] = true;
        let manner = self.detector.manners[self.pc as usize];
        if manner.is_uniform {
            access.lane = lanes::first(self.enabled);
        }
        if manner.polls && matches!(access.effect, Effect::Write { old, new } if old == new) {
            access.effect = Effect::Read;
        }
        if manner.may_be_dropped {
            let (pc, &mut WarpOrder { agent, time, .. }) = (self.pc, self.own());
            let (reading, flow) = (
                LoadRuns { agent, pc, time },
                &self.detector.flows[pc as usize],
            );
            self.block.uses.load(self.warp, reading, flow, access.lane);
        }
        for word in 0..access.size.div_ceil(4) {
            if manner.unused_words & 1 << word == 0 {
                self.touch(access, word);
            }
        }
        self.pass_flags(access, manner.kind);
        self.detector.has_given_up |= self.detector.global.words() > MOST_WORDS;
    }

    /// Holds one word of an access against the earlier touches of that word, and adds it to them.
    fn touch(&mut self, access: Access, word: usize) {
        let Detector {
            manners,
            global,
            races,
            doubts,
            ..
        } = &mut *self.detector;
        let BlockWatch { order, shared, .. } = &mut *self.block;
        let (own, lane) = (&order.warps[self.warp], access.lane);
        let (agent, time, value) = match access.effect {
            Effect::Read => (own.agent, own.time, None),
            Effect::Write { new, .. } => (own.agent, own.time, Some(new)),
            Effect::Copy(new) => (own.copier(), own.copies_issued, Some(new)),
        };
        let (first_byte, size) = (access.at % 4, access.size.min(4));
        let new = Touch {
            agent,
            lanes: 1 << lane,
            time,
            pc: self.pc,
            bytes: ((1 << size) - 1) << first_byte,
            writes: value.is_some(),
            is_fenced: lanes::contains(own.fenced, lane),
            value: ((value.unwrap_or(0) >> (32 * word)) as u32) << (8 * first_byte),
        };
        let (is_shared, address) = (access.space == Space::Shared, access.at / 4 + word as u64);
        let history = if is_shared { shared } else { global }.history(address);
        history.newest_first(|old| {
            if never_clash(manners, old, &new) {
                return Walk::PastRun;
            }
            let between = match old.agent {
                _ if old.bytes & new.bytes == 0 => return Walk::On,
                agent if agent == own.agent || agent == own.copier() => Between::Lanes,
                agent if order.holds(agent) => Between::Warps,
                _ => Between::Blocks,
            };
            let is_own_past = old.agent == own.agent
                || (old.agent == own.copier() && old.time <= own.copies_awaited[lane]);
            let mut unordered = old.lanes & !(new.lanes & lanes::all_if(is_own_past));
            if unordered != 0 {
                unordered &= !own.views[lane].known.lanes_past(old.agent, old.time);
            }
            if unordered == 0 {
                return Walk::On;
            }
            let clash = clash(manners, [old, &new], between, is_shared);
            if clash != Clash::Nothing {
                let at = [old.pc.min(new.pc), old.pc.max(new.pc)];
                let race = Race {
                    is_meant: clash == Clash::Meant,
                    at: at.map(|pc| Offset::of_index(pc as usize)),
                    between,
                    is_shared,
                };
                // A load of another block stands for many, so its use cannot be followed.
                let (load, lanes, pairs_of_lane) = match new.writes {
                    true => (old, unordered, 1),
                    false => (&new, new.lanes, unordered.count_ones()),
                };
                let may_be_dropped =
                    manners[load.pc as usize].may_be_dropped && order.holds(load.agent);
                match may_be_dropped && doubts.len() < MOST_DOUBTS {
                    true => doubts.push(Doubt {
                        race,
                        word: address,
                        reading: LoadRuns {
                            agent: load.agent,
                            pc: load.pc,
                            time: load.time,
                        },
                        lanes,
                        pairs_of_lane,
                    }),
                    false => races.add(race, address, unordered.count_ones()),
                }
            }
            // One block stands for the thousands that may have done the same.
            match between {
                Between::Blocks => Walk::PastRun,
                Between::Lanes | Between::Warps => Walk::On,
            }
        });
        let are_alike = |old: &Touch, new: &Touch| {
            let kind = |touch: &Touch| manners[touch.pc as usize].kind;
            (old.pc, old.writes, old.bytes) == (new.pc, new.writes, new.bytes)
                || (never_clash(manners, old, new)
                    && kind(old) == kind(new)
                    && old.writes == new.writes)
        };
        history.add(new, |agent| order.holds(agent), are_alike);
    }

    /// A write after a fence sets a flag, and whoever reads it learns what the writer had readied.
    /// A volatile access to shared memory looks like any other, so there any access may be a flag's.
    fn pass_flags(&mut self, access: Access, kind: Kind) {
        let (in_block, on_device) = (&mut self.block.flags, &mut self.detector.flags);
        let (own, Access { lane, at, .. }) = (&mut self.block.order.warps[self.warp], access);
        let writes = !matches!(access.effect, Effect::Read);
        let (scope, learns, replaces) = match kind {
            Kind::Strong(scope) => (Some(scope), !writes, writes),
            Kind::Update(scope) => (Some(scope), true, false),
            Kind::Reduction(scope, _) => (Some(scope), false, false),
            _ => {
                let may_be_flag = !writes || lanes::contains(own.fenced, lane);
                let is_flag = may_be_flag && access.space == Space::Shared;
                (is_flag.then_some(Scope::Block), !writes, writes)
            }
        };
        let reaches_device = scope == Some(Scope::Device) && access.space == Space::Global;
        for (flags, reach, is_reached) in [
            (in_block, Scope::Block, scope.is_some()),
            (on_device, Scope::Device, reaches_device),
        ] {
            if replaces && !flags.is_empty() {
                flags.remove(&at);
            }
            if !is_reached {
                continue;
            }
            if learns && let Some(news) = flags.get(&at) {
                own.acquire(1 << lane, news);
            }
            if writes && let Some(news) = own.views[lane].published(reach) {
                let flag = flags.entry(at).or_default();
                *flag = flag.join(&news);
            }
        }
    }
}

/// Whether the order of two touches cannot matter, whichever threads made them.
fn never_clash(manners: &[Manner], old: &Touch, new: &Touch) -> bool {
    let [first, second] = [old, new].map(|touch| manners[touch.pc as usize].kind);
    let commute = matches!(first, Kind::Mbarrier | Kind::Reduction(Scope::Device, _));
    (!old.writes && !new.writes) || (commute && first == second)
}

fn clash(manners: &[Manner], touches: [&Touch; 2], between: Between, is_shared: bool) -> Clash {
    let manner = |touch: &Touch| manners[touch.pc as usize];
    let is_atomic = |touch: &Touch| match manner(touch).kind {
        Kind::Strong(scope) | Kind::Reduction(scope, _) | Kind::Update(scope) => {
            scope == Scope::Device || between != Between::Blocks
        }
        _ => false,
    };
    let is_store =
        |touch: &Touch| touch.writes && matches!(manner(touch).kind, Kind::Plain | Kind::Strong(_));
    let observes = |touch: &Touch| match manner(touch).kind {
        Kind::Strong(_) => !touch.writes,
        kind => matches!(kind, Kind::Update(_)),
    };
    // A loop that waits for a flag comes to the same end whenever the flag is set.
    let awaits = |reader: &Touch, writer: &Touch| {
        let sees = (is_atomic(reader) && is_atomic(writer)) || is_shared;
        manner(reader).polls && !reader.writes && writer.is_fenced && sees
    };
    let [old, new] = touches;
    let are_atomic = is_atomic(old) && is_atomic(new);
    let common = (0..4).filter(|byte| old.bytes & new.bytes & 1 << byte != 0);
    let is_same_value = { common }.all(|byte| (old.value ^ new.value).to_le_bytes()[byte] == 0);
    match (manner(old).kind, manner(new).kind) {
        (Kind::Reduction(_, one), Kind::Reduction(_, other)) if are_atomic && one == other => {
            Clash::Nothing
        }
        _ if awaits(old, new) || awaits(new, old) => Clash::Nothing,
        _ if is_store(old) && is_store(new) && is_same_value => match old.pc == new.pc {
            true => Clash::Nothing,
            false => Clash::Meant,
        },
        _ if are_atomic && (observes(old) || observes(new)) => Clash::Meant,
        _ => Clash::Race,
    }
}
