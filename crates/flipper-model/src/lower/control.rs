//! Instructions that decide which lanes run next.

use flipper_sass::op::Operand;
use flipper_sass::{Class, Offset};

use super::{Action, Operands};
use crate::End;
use crate::block::{Arrival, Tally};
use crate::groups::{Absence, Meeting};
use crate::lanes::{self, EVERY_LANE};
use crate::registers::{Condition, Flag, Input, Registers, Row};

/// Places in the code are in bytes from the start of the section.
pub(crate) enum Control {
    /// BRA, and CALL to a fixed place.
    Branch {
        target: i64,
        mode: Mode,
    },
    /// To a register plus `base`, or to the absolute address in a register.
    Jump {
        register: Input,
        base: Option<i64>,
    },
    /// BSSY.
    Enter(u8),
    /// BSYNC.
    Join(u8, Class),
    Break(u8),
    /// BMOV from a barrier.
    Save {
        barrier: u8,
        to: Row,
        clear: bool,
    },
    /// BMOV to a barrier.
    Restore {
        barrier: u8,
        from: Input,
    },
    /// WARPSYNC, with the end of its collective section.
    Sync {
        meeting: Meeting,
        mask: Input,
        end: Option<i64>,
    },
    EndCollective,
    /// YIELD and NANOSLEEP.
    GiveWay(Absence),
    Exit,
    BlockBarrier(Box<Bar>),
    /// B2R.RESULT.
    Reduction {
        to: Row,
        flag: Flag,
    },
}

/// When a branch is taken. None is if it is enabled for no lane. Except in `PerLane` and `Split`,
/// all active lanes go or none does.
pub(crate) enum Mode {
    PerLane,
    /// `.U`: if it is enabled for all active lanes.
    All(Condition),
    /// `.U.ANY`: if it is enabled for any.
    Any(Condition),
    /// `.CONV`: if it is enabled for all live lanes of the mask.
    Converged(Input),
    /// `.DIV` with a mask: if it is not.
    Diverged(Input),
    /// `.DIV` with no mask: as `PerLane`, unless it is enabled for all live lanes.
    Split,
}

pub(crate) struct Bar {
    pub waits: bool,
    /// Whether it is for a number of threads, and not for all that are left.
    pub is_counted: bool,
    number: Input,
    /// A register gives the count in its upper half.
    threads: (Input, u32),
    tally: Tally,
    vote: Condition,
}

impl Bar {
    pub fn arrival(&self, registers: &Registers, mask: u32) -> Result<Arrival, End> {
        let read = |input| registers.read(input).word(lanes::first(mask));
        let expected = read(&self.threads.0) >> self.threads.1 & 0xfff;
        if !expected.is_multiple_of(32) {
            return Err(End::Fault(format!(
                "{expected} threads are not a whole number of warps"
            )));
        }
        let ayes = registers.test(self.vote);
        Ok(Arrival {
            barrier: read(&self.number) as u8 & 15,
            expected,
            tally: self.tally,
            ayes: (mask & ayes).count_ones(),
            noes: (mask & !ayes).count_ones(),
        })
    }
}

pub(super) fn lower(o: &mut Operands<'_>, offset: Offset) -> Option<Action> {
    let counts_depth = match o.instruction.name {
        "CALL" => !o.has("NOINC"),
        "RET" => !o.has("NODEC"),
        name => name == "BRA" && (o.has("INC") || o.has("DEC")),
    };
    if counts_depth {
        o.problem = "it changes the hardware's count of call depth, whose effect is not known";
        return None;
    }
    let when = o.condition().unwrap_or(Condition::ALWAYS);
    let control = match o.instruction.name {
        "BSSY" => Control::Enter(barrier(o)?),
        "BSYNC" => Control::Join(barrier(o)?, class(o)),
        "BREAK" => Control::Break(barrier(o)?),
        "BMOV" => match barrier(o) {
            Some(barrier) => Control::Restore {
                barrier,
                from: o.word()?,
            },
            None => Control::Save {
                to: o.output()?,
                barrier: barrier(o)?,
                clear: o.has("CLEAR"),
            },
        },
        "BRA" => Control::Branch {
            mode: mode(o)?,
            target: place(o, offset)?,
        },
        "CALL" | "RET" | "BRX" => match place(o, offset) {
            Some(target) => Control::Branch {
                target,
                mode: Mode::PerLane,
            },
            None => {
                let register = o.integer(2)?;
                let base = match place(o, offset) {
                    Some(base) if !o.has("ABS") => Some(base),
                    Some(base) if base != offset.next().0.into() => return None,
                    _ => None,
                };
                Control::Jump { register, base }
            }
        },
        "WARPSYNC" => Control::Sync {
            meeting: o
                .pick(&[
                    ("EXCLUSIVE", Meeting::Exclusive),
                    ("COLLECTIVE", Meeting::Collective),
                ])
                .unwrap_or(Meeting::Plain),
            mask: mask(o, !o.has("ALL"))?,
            end: place(o, offset),
        },
        "ENDCOLLECTIVE" => Control::EndCollective,
        "YIELD" => Control::GiveWay(Absence::Yielded),
        "NANOSLEEP" => Control::GiveWay(Absence::Asleep),
        "EXIT" => Control::Exit,
        "BAR" => Control::BlockBarrier(Box::new(bar(o)?)),
        "B2R" => Control::Reduction {
            to: o.output()?,
            flag: o.flag(),
        },
        _ => return None,
    };
    Some(Action::Control(control, when))
}

fn barrier(o: &mut Operands<'_>) -> Option<u8> {
    o.take(|operand| match operand {
        Operand::Barrier(barrier) => Some(barrier),
        _ => None,
    })
}

fn class(o: &Operands<'_>) -> Class {
    let classes = [
        ("RELIABLE", Class::Reliable),
        ("RECONVERGENT", Class::Reconvergent),
    ];
    o.pick(&classes).unwrap_or(Class::Plain)
}

fn place(o: &mut Operands<'_>, offset: Offset) -> Option<i64> {
    o.take(|operand| match operand {
        Operand::Target(target) => Some(target),
        Operand::Distance(distance) => Some(i64::from(offset.next().0) + distance),
        _ => None,
    })
}

fn mask(o: &mut Operands<'_>, given: bool) -> Option<Input> {
    if given {
        o.word()
    } else {
        Some(Input::constant(EVERY_LANE.into()))
    }
}

fn mode(o: &mut Operands<'_>) -> Option<Mode> {
    let condition = o.condition().unwrap_or(Condition::ALWAYS);
    let masked = o.instruction.operands.len() > 2;
    Some(if o.has("ANY") {
        Mode::Any(condition)
    } else if o.has("U") {
        Mode::All(condition)
    } else if o.has("CONV") {
        Mode::Converged(mask(o, masked)?)
    } else if o.has("DIV") && masked {
        Mode::Diverged(o.word()?)
    } else if o.has("DIV") {
        Mode::Split
    } else {
        Mode::PerLane
    })
}

fn bar(o: &mut Operands<'_>) -> Option<Bar> {
    let (number, count) = (o.word()?, o.immediate());
    Some(Bar {
        waits: !o.has("ARV"),
        is_counted: count != Some(0) || o.has("ARV"),
        number,
        threads: match count {
            Some(count) => (Input::constant(count), 0),
            None => (o.word()?, 16),
        },
        tally: o
            .pick(&[("AND", Tally::All), ("OR", Tally::Any)])
            .unwrap_or(Tally::Count),
        vote: o.condition().unwrap_or(Condition::NEVER),
    })
}
