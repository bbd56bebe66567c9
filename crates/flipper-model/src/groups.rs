//! Independent thread scheduling: which lanes of a warp run together, and which wait for which.

use crate::lanes::{self, EVERY_LANE, Lanes};
use crate::warp::Record;
use crate::{Coverage, Hypothesis, Schedule};

/// Lanes that are at the same instruction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Group {
    /// The index of the instruction that they wait at, or will run next.
    pub pc: u32,
    pub lanes: u32,
    pub state: State,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum State {
    Ready,
    /// Ready, but the others go first.
    Away(Absence),
    /// At a BSYNC of this barrier, with what its class is supposed to mean.
    Barrier(u8, Option<Hypothesis>),
    /// Waiting for the lanes of a mask.
    Sync(Meeting, u32),
}

/// Why lanes have given way to the others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Absence {
    Yielded,
    Asleep,
}

/// What lanes gather for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Meeting {
    /// WARPSYNC: all whose masks are complete go on together.
    Plain,
    /// WARPSYNC.EXCLUSIVE: the lanes of each mask go on alone.
    Exclusive,
    /// WARPSYNC.COLLECTIVE: as `Exclusive`, but lanes may come from several such instructions.
    Collective,
    /// BAR, at which a warp arrives once all of its lanes have.
    Block,
}

/// The lanes of a warp that are not running, and its convergence barriers.
#[derive(Clone, PartialEq)]
pub(crate) struct Groups {
    /// The lanes that have not exited.
    pub live: u32,
    /// The last is the most recently set aside.
    parked: Vec<Group>,
    /// For each barrier and lane, the lanes that entered the barrier with it. A copy for each
    /// lane keeps apart the uses of one barrier on different paths and at different call depths.
    barriers: Vec<Lanes>,
    /// For each barrier and lane, the lanes that entered with it and then left by BREAK.
    departed: Vec<Lanes>,
    /// The lanes that have passed a barrier without waiting for all of it.
    strayed: u32,
    /// The YIELDs since a group last gave way.
    yields: u32,
}

impl Groups {
    pub fn new(live: u32) -> Groups {
        let mut groups = Groups {
            live,
            parked: Vec::new(),
            barriers: Vec::new(),
            departed: Vec::new(),
            strayed: 0,
            yields: 0,
        };
        groups.park(0, live, State::Ready);
        groups
    }

    pub fn parked(&self) -> &[Group] {
        &self.parked
    }

    #[inline]
    pub fn park(&mut self, pc: u32, lanes: u32, state: State) {
        let group = Group { pc, lanes, state };
        match state {
            _ if lanes == 0 => {}
            State::Away(_) => self.parked.insert(0, group),
            _ => self.parked.push(group),
        }
    }

    /// Each lane's copy of a barrier.
    pub fn barrier(&mut self, barrier: u8) -> &mut Lanes {
        row(&mut self.barriers, barrier)
    }

    /// Makes lanes the members of a barrier.
    pub fn enter(&mut self, barrier: u8, entering: u32) {
        lanes::blend(self.barrier(barrier), &[entering; 32], entering);
        if let Some(departed) = self.departed.get_mut(usize::from(barrier)) {
            lanes::blend(departed, &[0; 32], entering);
        }
    }

    /// Lets lanes leave a barrier by BREAK.
    pub fn break_out(&mut self, barrier: u8, leaving: u32) {
        let copies = *self.barrier(barrier);
        let departed = row(&mut self.departed, barrier);
        *departed = lanes::compute(|lane| departed[lane] | copies[lane] & leaving);
        self.leave(barrier, leaving);
    }

    /// Takes lanes out of a barrier.
    fn leave(&mut self, barrier: u8, leaving: u32) {
        let copies = self.barrier(barrier);
        for (members, part) in lanes::partition(*copies, leaving) {
            let staying = lanes::such_that(|lane| copies[lane] == members) & !part;
            lanes::blend(copies, &[members & !part; 32], staying);
            lanes::blend(copies, &[0; 32], part);
        }
    }

    /// Brings lanes to a BSYNC, and says whether they pass at once.
    pub fn arrive(
        &mut self,
        barrier: u8,
        rule: Option<Hypothesis>,
        pc: u32,
        arriving: u32,
    ) -> bool {
        if rule == Some(Hypothesis::NoWait) {
            self.leave(barrier, arriving);
            return true;
        }
        let copies = *self.barrier(barrier);
        for (_, part) in lanes::partition(copies, arriving) {
            if part == arriving && self.awaited(barrier, rule, part) & !part == 0 {
                lanes::blend(self.barrier(barrier), &[0; 32], part);
                return true;
            }
            self.park(pc, part, State::Barrier(barrier, rule));
        }
        false
    }

    /// Counts a YIELD, and says whether the running group should give way.
    pub fn should_yield(&mut self, patience: u32) -> bool {
        self.yields += 1;
        let due = self.yields >= patience;
        if due || self.parked.is_empty() {
            self.yields = 0;
        }
        due && !self.parked.is_empty()
    }

    /// The lanes that a waiting group still needs.
    pub fn missing(&self, group: Group) -> u32 {
        let wanted = match group.state {
            State::Barrier(barrier, rule) => self.awaited(barrier, rule, group.lanes),
            State::Sync(_, mask) => mask & self.live,
            State::Ready | State::Away(_) => 0,
        };
        wanted & !self.lanes_where(|other| self.wait_together(group, other))
    }

    /// The members of a barrier, as some lanes that entered it together know them.
    fn members(&self, barrier: u8, together: u32) -> u32 {
        self.barriers[usize::from(barrier)][lanes::first(together)]
    }

    /// The lanes that must come to a BSYNC, unless they are excused.
    fn awaited(&self, barrier: u8, rule: Option<Hypothesis>, together: u32) -> u32 {
        let members = self.members(barrier, together);
        if rule != Some(Hypothesis::FixedMembers) {
            return members & self.live;
        }
        let departed = self.departed.get(usize::from(barrier));
        members | departed.map_or(0, |departed| departed[lanes::first(together)])
    }

    fn wait_together(&self, a: Group, b: Group) -> bool {
        match (a.state, b.state) {
            (State::Barrier(barrier, _), State::Barrier(other, _)) => {
                barrier == other && self.members(barrier, a.lanes) == self.members(barrier, b.lanes)
            }
            (State::Sync(Meeting::Plain, _), State::Sync(Meeting::Plain, _)) => a.pc == b.pc,
            (State::Sync(Meeting::Collective | Meeting::Block, _), _) => a.state == b.state,
            _ => a.state == b.state && a.pc == b.pc,
        }
    }

    fn lanes_where(&self, test: impl Fn(Group) -> bool) -> u32 {
        let groups = self.parked.iter().filter(|&&group| test(group));
        groups.fold(0, |lanes, group| lanes | group.lanes)
    }

    /// The lanes that a barrier with these members need not wait for: those that have given way,
    /// and those that one of its members is waiting for at a meeting for which `counts` holds.
    /// Its `rule` may take one of these excuses away.
    fn excused(
        &self,
        members: u32,
        rule: Option<Hypothesis>,
        counts: impl Fn(Meeting) -> bool,
    ) -> u32 {
        let excuse = |group: &Group| match (group.state, rule) {
            (State::Away(Absence::Yielded), Some(Hypothesis::HoldsYielded))
            | (State::Away(Absence::Asleep), Some(Hypothesis::HoldsSleeping))
            | (State::Sync(..), Some(Hypothesis::HoldsSyncing)) => 0,
            (State::Away(_), _) => group.lanes,
            (State::Sync(meeting, mask), _) if counts(meeting) && group.lanes & members != 0 => {
                (mask | group.lanes) & self.live
            }
            _ => 0,
        };
        self.parked.iter().fold(0, |all, group| all | excuse(group))
    }

    /// Lets go every group whose wait is over. `excused` gives the lanes that a barrier with
    /// some members and a rule can do without. Says whether any went.
    fn release(
        &mut self,
        excused: impl Fn(&Groups, u32, Option<Hypothesis>) -> u32,
        record: &mut Record,
    ) -> bool {
        let is_over = |groups: &Groups, group: Group| match group.state {
            State::Barrier(barrier, rule) => {
                let members = groups.members(barrier, group.lanes);
                groups.missing(group) & !excused(groups, members, rule) == 0
            }
            State::Sync(Meeting::Block, _) | State::Ready | State::Away(_) => false,
            State::Sync(..) => groups.missing(group) == 0,
        };
        let mut any = false;
        while let Some(&group) = self.parked.iter().rfind(|&&group| is_over(self, group)) {
            let going = self.lanes_where(|g| self.wait_together(group, g) && is_over(self, g));
            if let State::Barrier(barrier, _) = group.state {
                let is_early = self.missing(group) != 0;
                self.strayed |= going & lanes::all_if(is_early);
                record.lapsed[group.pc as usize] |= is_early;
                self.leave(barrier, going);
            }
            let together = matches!(group.state, State::Sync(Meeting::Collective, _));
            self.advance(going, together.then_some(group.pc), &mut record.coverage);
            any = true;
        }
        any
    }

    /// Moves the waiting groups of `going` past their instruction, or all past the one at `pc`.
    pub fn advance(&mut self, going: u32, pc: Option<u32>, coverage: &mut [Coverage]) {
        let waits = |group: &Group| group.lanes & going != 0 && group.state != State::Ready;
        while let Some(at) = self
            .parked
            .iter()
            .find(|g| waits(g))
            .map(|g| pc.unwrap_or(g.pc))
        {
            let here = |group: &mut Group| waits(group) && pc.unwrap_or(group.pc) == at;
            let (count, lanes) = (self.parked.extract_if(.., here))
                .fold((0, 0), |(count, lanes), g| (count + 1, lanes | g.lanes));
            coverage[at as usize].joined += u64::from(count > 1);
            self.park(at + 1, lanes, State::Ready);
        }
    }

    /// Takes the group that runs next, now that the last has stopped. `None` if all wait.
    pub fn next(&mut self, schedule: &Schedule, record: &mut Record) -> Option<Group> {
        let stopped = self.parked.last().copied();
        let is_ready = |group: &Group| group.state == State::Ready;
        let released = self.release(|_, _, _| 0, record);
        let gives_way =
            |meeting| schedule.eager && matches!(meeting, Meeting::Plain | Meeting::Exclusive);
        if schedule.eager {
            self.release(
                |groups, members, rule| groups.excused(members, rule, gives_way),
                record,
            );
        }
        if !self.parked.iter().any(is_ready) {
            self.release(
                |groups, members, rule| groups.excused(members, rule, |_| true),
                record,
            );
        }
        let preferred = stopped
            .filter(|group| !released && self.parked.contains(group))
            .and_then(|group| match group.state {
                State::Sync(meeting, _) if gives_way(meeting) => {
                    self.parked.iter().position(is_ready)
                }
                // The lanes of a region may share uniform registers, so the region finishes first.
                _ => {
                    let missing = self.missing(group);
                    self.last(|other| is_ready(other) && other.lanes & missing != 0)
                }
            });
        let index = preferred
            .or_else(|| self.last(is_ready))
            .or_else(|| self.last(|group| matches!(group.state, State::Away(_))));
        if index.is_none() && self.release(|groups, _, _| groups.strayed, record) {
            return self.next(schedule, record);
        }
        let group = self.parked.remove(index?);
        self.strayed &= lanes::all_if(group.lanes != self.live);
        Some(group)
    }

    fn last(&self, test: impl Fn(&Group) -> bool) -> Option<usize> {
        self.parked.iter().rposition(test)
    }

    /// Whether every live lane waits at a BAR.
    pub fn all_at_block_barrier(&self) -> bool {
        let waiting = State::Sync(Meeting::Block, EVERY_LANE);
        self.live != 0 && self.lanes_where(|group| group.state == waiting) == self.live
    }
}

/// A barrier's row of a table that grows as barriers are used.
fn row(table: &mut Vec<Lanes>, barrier: u8) -> &mut Lanes {
    let index = usize::from(barrier);
    if table.len() <= index {
        table.resize(index + 1, [0; 32]);
    }
    &mut table[index]
}
