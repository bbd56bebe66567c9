//! Whether a thread uses what it loads.
//!
//! Where the source has `if (t == 0) v += s[i]`, a compiler may let every thread load, and guard
//! only the addition. The other threads drop their values, so their loads race with nothing.

use std::collections::HashMap;

use flipper_sass::op::{Instruction, Operand, Value};

use super::clock::Agent;
use super::manner::{Decoded, is_atomic, is_load, is_store};
use crate::lanes::EVERY_LANE;
use crate::proof::{Role, Slots};
use crate::registers::{Condition, Registers};

/// A value that goes through more computations than this counts as used.
const MOST_COMPUTATIONS: u8 = 3;
/// So many instructions after a load are searched for a sign that its value may be dropped.
const LOOKAHEAD: usize = 64;

/// What one instruction does with the values in registers.
#[derive(Clone, Copy)]
pub(crate) struct ValueFlow {
    reads: Slots,
    writes: Slots,
    kind: FlowKind,
}

#[derive(Clone, Copy)]
enum FlowKind {
    /// Each lane computes registers from its own operands.
    Computes,
    /// Each lane takes the first operand if the condition holds, and the second if not.
    Selects(Condition, [Slots; 2]),
    /// Each lane that runs it uses its own operands.
    Uses,
    /// It may use the operands of any lane.
    UsesEveryLane,
}

/// The runs of one load by one warp, between two of that warp's syncs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct LoadRuns {
    pub agent: Agent,
    pub pc: u32,
    pub time: u32,
}

/// Registers that hold a loaded value, or one computed from it, in some lanes.
#[derive(Clone, Copy)]
struct Carrier {
    reading: LoadRuns,
    registers: Slots,
    lanes: u32,
    computations: u8,
}

/// What the threads of one block have done with their loads.
pub(super) struct LoadUses {
    /// By warp.
    carriers: Vec<Vec<Carrier>>,
    used: HashMap<LoadRuns, u32>,
}

impl ValueFlow {
    pub fn of(decoded: Option<&Decoded>) -> ValueFlow {
        let Some(Decoded { instruction, step }) = decoded else {
            return ValueFlow {
                reads: Slots::ALL,
                writes: Slots::default(),
                kind: FlowKind::UsesEveryLane,
            };
        };
        let writes_only_registers = step.writes.without(Slots::REGISTERS) == Slots::default();
        let kind = if is_load(instruction) || is_store(instruction) || is_atomic(instruction) {
            FlowKind::Uses
        } else if !step.is_computed || step.crosses_lanes {
            FlowKind::UsesEveryLane
        } else if step.address.is_some() || !writes_only_registers {
            FlowKind::Uses
        } else {
            selection(instruction).unwrap_or(FlowKind::Computes)
        };
        ValueFlow {
            reads: step.reads,
            writes: step.writes,
            kind,
        }
    }
}

fn selection(instruction: &Instruction) -> Option<FlowKind> {
    let [_, first, second, Operand::Predicate(condition)] = instruction.operands[..] else {
        return None;
    };
    let registers = |operand| {
        let mut slots = Slots::default();
        if let Operand::Data {
            value: Value::Register(register),
            ..
        } = operand
        {
            slots.add_registers(register, 1);
        }
        slots
    };
    let is_selection = matches!(instruction.name, "SEL" | "FSEL") && !instruction.has("64");
    let choices = [first, second].map(registers);
    is_selection.then(|| FlowKind::Selects(Condition::new(condition), choices))
}

/// Whether the value of the load at this index is worth following, as a guard, a selection or a
/// branch comes before its first certain use. Any other load counts as used.
pub(super) fn may_be_dropped(code: &[Option<Decoded>], load: usize) -> bool {
    let mut following = code[load..].iter().map_while(Option::as_ref);
    let Some(mut registers) = following.next().map(|load| load.step.writes) else {
        return false;
    };
    let mut computations = 0;
    for decoded @ Decoded { step, .. } in following.take(LOOKAHEAD) {
        if matches!(step.role, Role::Branch(_) | Role::Exit) {
            return true;
        }
        if !step.reads.meets(registers) {
            continue;
        }
        match ValueFlow::of(Some(decoded)).kind {
            _ if !step.is_certain => return true,
            FlowKind::Selects(..) => return true,
            FlowKind::Computes if computations < MOST_COMPUTATIONS => {
                computations += 1;
                registers = registers.with(step.writes);
            }
            _ => return false,
        }
    }
    false
}

impl LoadUses {
    pub fn new(warps: usize) -> LoadUses {
        LoadUses {
            carriers: vec![Vec::new(); warps],
            used: HashMap::new(),
        }
    }

    /// The lanes that have used a value of this reading so far.
    pub fn lanes_using(&self, reading: LoadRuns) -> u32 {
        self.used.get(&reading).copied().unwrap_or(0)
    }

    /// Starts to follow what a lane has just loaded.
    pub fn load(&mut self, warp: usize, reading: LoadRuns, flow: &ValueFlow, lane: usize) {
        let carriers = &mut self.carriers[warp];
        match carriers.last_mut() {
            Some(last) if last.reading == reading && last.computations == 0 => {
                last.lanes |= 1 << lane
            }
            _ => carriers.push(Carrier {
                reading,
                registers: flow.writes,
                lanes: 1 << lane,
                computations: 0,
            }),
        }
    }

    /// Follows the values through an instruction that the `enabled` lanes are about to run.
    #[inline]
    pub fn pass(&mut self, warp: usize, flow: &ValueFlow, enabled: u32, registers: &Registers) {
        let carriers = &mut self.carriers[warp];
        if carriers.is_empty() {
            return;
        }
        for index in 0..carriers.len() {
            let carrier = carriers[index];
            if carrier.registers.without(flow.writes) == Slots::default() {
                carriers[index].lanes &= !enabled;
            }
            if !flow.reads.meets(carrier.registers) {
                continue;
            }
            let reading_lanes = match flow.kind {
                FlowKind::Computes | FlowKind::Uses => enabled,
                FlowKind::UsesEveryLane => EVERY_LANE,
                FlowKind::Selects(condition, choices) => {
                    let holds = registers.test(condition);
                    let taking = choices.iter().zip([holds, !holds]);
                    let taking = taking.filter(|(choice, _)| choice.meets(carrier.registers));
                    enabled & taking.fold(0, |all, (_, lanes)| all | lanes)
                }
            };
            let lanes = carrier.lanes & reading_lanes;
            let goes_on = matches!(flow.kind, FlowKind::Computes | FlowKind::Selects(..));
            if goes_on && carrier.computations <= MOST_COMPUTATIONS {
                carriers.push(Carrier {
                    registers: flow.writes,
                    lanes,
                    computations: carrier.computations + 1,
                    ..carrier
                });
            } else {
                *self.used.entry(carrier.reading).or_default() |= lanes;
                carriers[index].lanes &= !lanes;
            }
        }
        carriers.retain(|carrier| carrier.lanes != 0);
    }
}
