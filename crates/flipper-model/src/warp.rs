//! One warp, and the loop that issues its instructions.

use std::ops::Range;

use flipper_sass::{Offset, Word};

use crate::block::Arrival;
use crate::groups::{Absence, Group, Groups, Meeting, State};
use crate::lanes::{self, EVERY_LANE, Lanes};
use crate::link;
use crate::lower::{Action, Context, Control, Mode, Op};
use crate::registers::Registers;

use crate::{Coverage, End, Program, Run, Step};

/// All that decides what a warp does next, besides memory and the clock.
#[derive(Clone, PartialEq)]
pub(crate) struct Warp {
    /// The index of the next instruction of the running lanes. After an error, the one at fault.
    pub pc: u32,
    /// The running lanes, if any.
    active: u32,
    pub groups: Groups,
    /// The barrier that the lanes at a BAR named, with their votes.
    pub arrival: Option<Arrival>,
    /// Whether the block has counted the arrival.
    pub counted: bool,
    /// The result of the last BAR.RED.
    pub reduction: u32,
    collective: Collective,
    pub registers: Registers,
}

/// The lanes that have come to a WARPSYNC.COLLECTIVE.
#[derive(Clone, Copy, Default, PartialEq)]
struct Collective {
    /// Those that have yet to execute the ENDCOLLECTIVE.
    inside: u32,
    /// Those that came last.
    last: u32,
    /// Where each goes from there.
    ends: Lanes,
}

/// What a run records of every instruction.
pub(crate) struct Record {
    pub steps: u64,
    pub coverage: Vec<Coverage>,
    pub trace: Vec<Step>,
    /// Whether it is a BSYNC that opened early, or a BREAK that released lanes.
    pub lapsed: Vec<bool>,
}

/// Why a warp's turn ended.
pub(crate) enum Pause {
    /// It can go on.
    Preempted,
    /// It has exited, or all of it waits.
    Idle,
    /// It executed a BAR.ARV.
    Arrived(Arrival),
}

/// What becomes of the lanes that executed a control instruction.
enum Next {
    Continue,
    /// Some go to another instruction.
    Jump(u32, u32),
    /// They have been parked or have exited.
    Stopped,
    Arrived(Arrival),
}

impl Warp {
    pub fn new(program: &Program, live: u32) -> Warp {
        Warp {
            pc: 0,
            active: 0,
            groups: Groups::new(live),
            arrival: None,
            counted: false,
            reduction: 0,
            collective: Collective::default(),
            registers: Registers::new(&program.allocation),
        }
    }

    /// Runs for one turn.
    pub fn turn(&mut self, context: &mut Context<'_>, record: &mut Record) -> Result<Pause, End> {
        let schedule = context.options.schedule;
        let mut jumps = schedule.turn;
        while jumps > 0 {
            if self.active == 0 {
                let Some(group) = self.groups.next(&schedule, record) else {
                    return Ok(Pause::Idle);
                };
                (self.pc, self.active) = (group.pc, group.lanes);
            }
            let Some(Op {
                guard,
                stall,
                action: Action::Control(control, when),
            }) = self.straight(context, record)?
            else {
                break;
            };
            *context.clock += u64::from(*stall);
            let (pc, active) = (self.pc, self.active);
            let enabled = active & self.registers.test(*guard) & self.registers.test(*when);
            if matches!(control, Control::Break(_)) && enabled != 0 {
                record.lapsed[pc as usize] = true;
            }
            match self.control(control, enabled, context)? {
                Next::Continue => self.pc += 1,
                Next::Jump(target, taken) => {
                    if target <= pc {
                        jumps = if context.is_waiting { 0 } else { jumps - 1 };
                    }
                    record.coverage[pc as usize].diverged += u64::from(taken != active);
                    let (mut first, mut second) = ((pc + 1, active & !taken), (target, taken));
                    if schedule.first.is_taken(taken, active & !taken) {
                        (first, second) = (second, first);
                    }
                    (self.pc, self.active) = first;
                    self.groups.park(second.0, second.1, State::Ready);
                }
                Next::Stopped => {
                    let is_jump = matches!(control, Control::Jump { .. });
                    let seen = &mut record.coverage[pc as usize];
                    seen.diverged += u64::from(is_jump);
                    seen.waited += u64::from(matches!(control, Control::Join(..)));
                    jumps -= u32::from(is_jump);
                    self.active &= !enabled;
                    self.pc += u32::from(self.active != 0);
                }
                Next::Arrived(arrival) => {
                    self.pc += 1;
                    return Ok(Pause::Arrived(arrival));
                }
            }
        }
        Ok(Pause::Preempted)
    }

    /// Issues instructions up to the next control instruction, and gives that for the caller to
    /// execute. `None` if the budget ran out first.
    #[inline]
    fn straight<'a>(
        &mut self,

        context: &mut Context<'a>,
        record: &mut Record,
    ) -> Result<Option<&'a Op>, End> {
        let (program, active) = (context.program, self.active);
        while record.steps < context.options.budget {
            let index = self.pc as usize;
            let Some(op) = program.ops.get(index) else {
                return Err(End::Fault("the warp ran past the end of the code".into()));
            };
            let guard = self.registers.test(op.guard);
            let enabled = active & guard;
            record.steps += 1;
            record.coverage[index].record(active, enabled, self.groups.live);
            if context.traced && record.trace.len() < Run::MAX_TRACE {
                record.trace.push(Step {
                    offset: Offset::of_index(index),
                    lanes: active,
                });
            }
            if let Some(watch) = &mut context.spaces.watch {
                watch.issue(self.pc, active, enabled, self.groups.live);
                watch.follow_values(&self.registers);
                if let Some(mask) = program.free_syncs.get(&self.pc) {
                    watch.pass_free_sync(self.registers.read(mask).words(), self.groups.live);
                }
            }
            match &op.action {
                Action::Control(..) => return Ok(Some(op)),
                _ if enabled == 0 => {}
                Action::PerLane(execute) => execute(&mut self.registers, context, enabled)?,
                Action::Uniform(execute) => execute(&mut self.registers, context, EVERY_LANE)?,
            }
            *context.clock += u64::from(op.stall);
            self.pc += 1;
        }
        Ok(None)
    }

    fn control(
        &mut self,
        control: &Control,
        enabled: u32,
        context: &mut Context<'_>,
    ) -> Result<Next, End> {
        let (pc, groups, schedule) = (self.pc, &mut self.groups, &context.options.schedule);
        let layout = &context.program.layout;
        match control {
            Control::Branch { target, mode } => {
                let taken = self.taken(mode, enabled);
                if taken != 0 {
                    return Ok(Next::Jump(index(*target, layout.section(pc))?, taken));
                }
            }
            _ if enabled == 0 => {}
            Control::Jump { register, base } => {
                let values = self.registers.read(register);
                let mut targets = [0; 32];
                for lane in lanes::each(enabled) {
                    let value = values.wide(lane);
                    targets[lane] = match base {
                        Some(base) => index(base.wrapping_add(value as i64), layout.section(pc))?,
                        None => {
                            let place = link::place(value, context.options.code_address);
                            index(place, 0..context.program.ops.len() as u32)?
                        }
                    };
                }
                return Ok(self.scatter(targets, enabled, |lanes, rest| {
                    !schedule.first.is_taken(rest, lanes)
                }));
            }
            Control::Enter(barrier) => groups.enter(*barrier, enabled),
            Control::Break(barrier) => groups.break_out(*barrier, enabled),
            Control::Join(barrier, class) => {
                let rule = context.program.hypothesis_for(*class);
                if !groups.arrive(*barrier, rule, pc, enabled) {
                    return Ok(Next::Stopped);
                }
            }
            Control::Save { barrier, to, clear } => {
                let copies = groups.barrier(*barrier);
                self.registers.write(*to, copies, enabled);
                lanes::blend(copies, &[0; 32], enabled & lanes::all_if(*clear));
            }
            Control::Restore { barrier, from } => {
                let saved = self.registers.read(from).words();
                lanes::blend(groups.barrier(*barrier), &saved, enabled);
            }
            Control::Sync { meeting, mask, end } => {
                if let Some(end) = end {
                    let end = index(*end, layout.section(pc))?;
                    self.collective.inside |= enabled;
                    self.collective.last = enabled;
                    lanes::blend(&mut self.collective.ends, &[end; 32], enabled);
                }
                let masks = self.registers.read(mask).words();
                for (mask, part) in lanes::partition(masks, enabled) {
                    if let Some(watch) = &mut context.spaces.watch
                        && context.program.orders_lanes(pc)
                    {
                        watch.wait_at_sync(part, mask);
                    }
                    if part == self.active && mask & groups.live & !part == 0 {
                        return Ok(Next::Continue);
                    }
                    groups.park(pc, part, State::Sync(*meeting, mask));
                }
                return Ok(Next::Stopped);
            }
            Control::EndCollective => {
                if enabled & !self.collective.inside != 0 {
                    return Err(End::Unmodelled("no collective section is open".into()));
                }
                self.collective.inside &= !enabled;
                let Collective { ends, last, .. } = self.collective;
                return Ok(self.scatter(ends, enabled, |lanes, _| {
                    (lanes & last != 0) != schedule.reversed
                }));
            }
            Control::GiveWay(absence) => {
                let patience = match absence {
                    Absence::Yielded => schedule.patience,
                    Absence::Asleep => 1,
                };
                if groups.should_yield(patience) {
                    groups.park(pc + 1, enabled, State::Away(*absence));
                    return Ok(Next::Stopped);
                }
            }
            Control::Exit => {
                groups.live &= !enabled;
                return Ok(Next::Stopped);
            }
            Control::BlockBarrier(bar) => {
                let arrival = bar.arrival(&self.registers, enabled)?;
                if let Some(watch) = &mut context.spaces.watch {
                    watch.wait_at_barrier();
                }
                if !bar.waits {
                    return Ok(Next::Arrived(arrival));
                }
                self.arrival = Some(arrival.merge(self.arrival)?);
                groups.park(pc, enabled, State::Sync(Meeting::Block, EVERY_LANE));
                return Ok(Next::Stopped);
            }
            Control::Reduction { to, flag } => {
                self.registers.write(*to, &[self.reduction; 32], enabled);
                let holds = lanes::all_if(self.reduction != 0);
                self.registers.set(*flag, holds, enabled);
            }
        }
        Ok(Next::Continue)
    }

    /// The lanes that take a branch.
    fn taken(&self, mode: &Mode, enabled: u32) -> u32 {
        let active = self.active;
        let converged = |mask| self.registers.read(mask).word(0) & self.groups.live & !enabled == 0;
        let all = match mode {
            _ if enabled == 0 => false,
            Mode::PerLane => return enabled,
            Mode::Split => return enabled & lanes::all_if(enabled != self.groups.live),
            Mode::All(condition) => enabled & self.registers.test(*condition) == active,
            Mode::Any(condition) => enabled & self.registers.test(*condition) != 0,
            Mode::Converged(mask) => converged(mask),
            Mode::Diverged(mask) => !converged(mask),
        };
        active & lanes::all_if(all)
    }

    /// Sends each lane to its own instruction. The lanes that agree with the lowest split from
    /// the rest, again and again, and `goes_first` says each time whether they lead.
    fn scatter(
        &mut self,
        targets: Lanes,
        enabled: u32,
        goes_first: impl Fn(u32, u32) -> bool,
    ) -> Next {
        let (mut rest, mut leaders) = (enabled, Vec::new());
        for (target, lanes) in lanes::partition(targets, enabled) {
            rest &= !lanes;
            if lanes == enabled {
                return Next::Jump(target, enabled);
            } else if goes_first(lanes, rest) {
                leaders.push((target, lanes));
            } else {
                self.groups.park(target, lanes, State::Ready);
            }
        }
        for (target, lanes) in leaders.into_iter().rev() {
            self.groups.park(target, lanes, State::Ready);
        }
        Next::Stopped
    }

    /// Where each group of lanes is, and what it waits for.
    pub fn describe(&self, program: &Program) -> String {
        let mut places: Vec<(u32, String)> = Vec::new();
        let running = (self.active != 0).then_some(Group {
            pc: self.pc,
            lanes: self.active,
            state: State::Ready,
        });
        for &group in running.iter().chain(self.groups.parked()) {
            let place = program.describe(group.pc);
            let text = match (group.state, self.groups.missing(group), self.arrival) {
                _ if running == Some(group) => format!("run at {place}"),
                (State::Ready | State::Away(_), ..) => format!("are set aside at {place}"),
                (_, 0, Some(Arrival { barrier, .. })) => {
                    format!("wait at {place} for more warps at barrier {barrier}")
                }
                (_, missing, _) => format!("wait at {place} for lanes {missing:08x}"),
            };
            match places.iter_mut().find(|(_, other)| *other == text) {
                Some((lanes, _)) => *lanes |= group.lanes,
                None => places.push((group.lanes, text)),
            }
        }
        let texts = places
            .iter()
            .map(|(lanes, text)| format!("lanes {lanes:08x} {text}"));
        texts.collect::<Vec<_>>().join(", ")
    }
}

/// The index of the instruction at a place that lanes jump to.
#[inline]
fn index(place: i64, within: Range<u32>) -> Result<u32, End> {
    let size = Word::BYTES as i64;
    if place % size != 0 {
        return Err(End::Fault(format!("the target {place:#x} is misaligned")));
    }
    (u32::try_from(place / size).ok())
        .filter(|index| within.contains(index))
        .ok_or_else(|| End::Unmodelled("the target is outside the kernel's code".into()))
}
