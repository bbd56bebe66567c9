//! What each instruction means for races, as far as the code shows it.

use std::collections::{BTreeSet, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use flipper_sass::op::{Instruction, Operand, Predicate, Register, Value};

use super::uses;
use crate::proof::{Role, Slots, Step};

/// The most instructions from a load to the compare-and-swap that checks it, or in a loop that polls.
const SHORT_LOOP: usize = 24;
/// The most instructions from the copy of a poll that the compiler peeled off to its loop.
const PEELED: usize = 8;

/// The threads that an atomic or a fence is meant for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    Block,
    Device,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    #[default]
    Plain,
    /// A volatile or atomic load or store, or an exchange whose result is not used.
    Strong(Scope),
    /// An atomic whose result is not used. It commutes with those of the same operation.
    Reduction(Scope, Operation),
    /// Any other atomic, whose outcome depends on the order.
    Update(Scope),
    /// An arrival at an mbarrier, or a test of one.
    Mbarrier,
    Fence(Scope),
}

/// Stands for what an atomic computes, and on which type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Operation(u64);

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Manner {
    pub kind: Kind,
    /// Whether it is how a loop waits for memory to change.
    pub polls: bool,
    /// A bit for each word of a wide load that nothing uses.
    pub unused_words: u8,
    /// Whether it is a load whose value some threads may drop.
    pub may_be_dropped: bool,
    /// Whether one lane does it for the warp.
    pub is_uniform: bool,
}

impl Operation {
    fn of<'a>(names: impl IntoIterator<Item = &'a str>) -> Operation {
        let mut hasher = DefaultHasher::new();
        BTreeSet::from_iter(names).hash(&mut hasher);
        Operation(hasher.finish())
    }
}

/// An instruction of which enough is known.
pub(crate) struct Decoded {
    pub instruction: Instruction,
    pub step: Step,
}

/// A kernel's instructions, by index.
struct Code<'a>(&'a [Option<Decoded>]);

/// A load, what is computed from it, and the compare-and-swap that stores the result.
struct SwapLoop {
    swap: usize,
    /// If it is one that commutes, and nothing after the loop uses the old value.
    operation: Option<Operation>,
}

pub(crate) fn manners(instructions: &[Option<Decoded>]) -> Vec<Manner> {
    let code = Code(instructions);
    let manner = |at| code.manner(at).unwrap_or_default();
    let mut all = Vec::from_iter((0..instructions.len()).map(manner));
    for load in 0..all.len() {
        if let Some(SwapLoop { swap, operation }) = code.swap_loop(load) {
            let scope = code
                .get(swap)
                .map_or(Scope::Block, |swap| scope(&swap.instruction));
            let kind = operation.map_or(Kind::Update(scope), |known| Kind::Reduction(scope, known));
            (all[load].kind, all[swap].kind) = (kind, kind);
            all[load].may_be_dropped = false;
        } else if code.polls(load) {
            all[load].polls = true;
            if let Some(peeled) = code.peeled_copy(load) {
                all[peeled].polls = true;
            }
        }
    }
    all
}

pub(super) fn is_load(instruction: &Instruction) -> bool {
    matches!(instruction.name, "LD" | "LDG" | "LDS")
}

pub(super) fn is_store(instruction: &Instruction) -> bool {
    matches!(instruction.name, "ST" | "STG" | "STS")
}

pub(super) fn is_atomic(instruction: &Instruction) -> bool {
    matches!(instruction.name, "ATOM" | "ATOMG" | "ATOMS" | "REDG")
}

fn is_swap(instruction: &Instruction) -> bool {
    is_atomic(instruction) && (instruction.has("CAS") || instruction.has("CAST.SPIN"))
}

fn is_move(instruction: &Instruction) -> bool {
    let zeros = data(instruction).filter(|register| register.index.is_none());
    instruction.name == "MOV" || (instruction.name == "IMAD" && zeros.count() >= 2)
}

fn scope(instruction: &Instruction) -> Scope {
    let narrow = ["STRONG.SM", "CTA", "SM"];
    match instruction.name == "ATOMS" || narrow.iter().any(|name| instruction.has(name)) {
        true => Scope::Block,
        false => Scope::Device,
    }
}

fn is_order(modifier: &str) -> bool {
    modifier.starts_with("STRONG") || modifier.starts_with("MMIO")
}

/// The registers that are operands of their own, results first.
fn data(instruction: &Instruction) -> impl DoubleEndedIterator<Item = Register> {
    instruction
        .operands
        .iter()
        .filter_map(|operand| match operand {
            Operand::Data {
                value: Value::Register(register),
                ..
            } => Some(*register),
            _ => None,
        })
}

fn address(instruction: &Instruction) -> Option<&Operand> {
    let mut operands = instruction.operands.iter();
    operands.find(|operand| matches!(operand, Operand::Address { .. }))
}

/// The register `word` places after this one.
fn slot(register: Register, word: u8) -> Slots {
    let index = register.index.map(|index| index.saturating_add(word));
    let mut slots = Slots::default();
    slots.add_registers(Register { index, ..register }, 1);
    slots
}

/// The words that name what an atomic computes. Sums of integers are all spelt alike.
fn atomic_operation(instruction: &Instruction) -> Operation {
    let is_sum = instruction.has("ADD") || instruction.has("POPC.INC.32");
    let names = instruction.modifiers.iter().filter_map(|&name| match name {
        "POPC.INC.32" => Some("ADD"),
        "S32" if is_sum => None,
        "S64" if is_sum => Some("64"),
        _ if name == "E" || is_order(name) => None,
        _ => Some(name),
    });
    Operation::of(names)
}

/// The words that name one instruction's part in what a loop computes.
fn loop_operation(instruction: &Instruction) -> Vec<String> {
    let has_factor_one = || {
        let is_one = |operand: &Operand| {
            matches!(
                operand,
                Operand::Data {
                    value: Value::Immediate(1, _),
                    ..
                }
            )
        };
        instruction.operands.iter().any(is_one)
    };
    let names: &[&str] = match instruction.name {
        "FADD" => &["ADD", "F32.FTZ.RN"],
        "DADD" => &["ADD", "F64.RN"],
        "IADD" | "IADD3" | "VIADD" | "LEA" => &["ADD"],
        "IMAD" if has_factor_one() => &["ADD"],
        // The last operands say which function it is.
        "LOP3" | "FMNMX" | "IMNMX" | "VIMNMX" => {
            let function = instruction.operands.iter().rev().take(2);
            let function = function.filter(|operand| {
                !matches!(
                    operand,
                    Operand::Data {
                        value: Value::Register(_),
                        ..
                    }
                )
            });
            let function = Vec::from_iter(function);
            return vec![format!(
                "{} {:?} {function:?}",
                instruction.name, instruction.modifiers
            )];
        }
        name => return vec![format!("{name} {:?}", instruction.modifiers)],
    };
    names.iter().map(|&name| name.to_owned()).collect()
}

impl Code<'_> {
    fn get(&self, at: usize) -> Option<&Decoded> {
        self.0.get(at)?.as_ref()
    }

    fn manner(&self, at: usize) -> Option<Manner> {
        let Decoded { instruction, step } = self.get(at)?;
        let scope = scope(instruction);
        let is_strong = instruction.modifiers.iter().any(|name| is_order(name));
        let kind = match instruction.name {
            "MEMBAR" => Kind::Fence(scope),
            "SYNCS" | "ARRIVES" if !instruction.has("EXCH") => Kind::Mbarrier,
            _ if !is_atomic(instruction) && is_strong => Kind::Strong(scope),
            _ if !is_atomic(instruction) => Kind::Plain,
            _ if is_swap(instruction) => Kind::Update(scope),
            _ if self.is_used(at + 1, step.writes.among(Slots::REGISTERS)) => Kind::Update(scope),
            _ if instruction.has("EXCH") => Kind::Strong(scope),
            _ => Kind::Reduction(scope, atomic_operation(instruction)),
        };
        let words = match is_load(instruction) {
            true if instruction.has("128") => 4,
            true if instruction.has("64") => 2,
            _ => 0,
        };
        let is_unused = |word: &u8| {
            let first = data(instruction).next();
            first.is_some_and(|first| !self.is_used(at + 1, slot(first, *word)))
        };
        Some(Manner {
            kind,
            polls: false,
            unused_words: (0..words).filter(is_unused).map(|word| 1 << word).sum(),
            may_be_dropped: kind == Kind::Plain
                && is_load(instruction)
                && !instruction.uniform
                && uses::may_be_dropped(self.0, at),
            is_uniform: instruction.uniform,
        })
    }

    /// Whether some path from an instruction may read any of these registers before it is replaced.
    fn is_used(&self, from: usize, registers: Slots) -> bool {
        registers.each().any(|register| {
            // With each instruction goes the guard, if any, whose lanes have replaced the register.
            let mut pending: Vec<(usize, Option<Predicate>)> = vec![(from, None)];
            let mut seen = HashSet::new();
            while let Some((at, replaced_under)) = pending.pop() {
                let Some(Decoded { instruction, step }) = self.get(at) else {
                    return true;
                };
                let reads_new_value = replaced_under == Some(instruction.guard)
                    && step.role == Role::Plain
                    && !step.crosses_lanes;
                if (step.reads.meets(register) && !reads_new_value) || step.role == Role::Return {
                    return true;
                }
                let writes = step.writes.meets(register);
                if !seen.insert((at, replaced_under)) || (writes && step.is_certain) {
                    continue;
                }
                let is_unchanged = |guard: &Predicate| {
                    let mut slots = Slots::default();
                    slots.add_predicate(*guard);
                    !step.writes.meets(slots)
                };
                let replaced_under = (writes.then_some(instruction.guard))
                    .or(replaced_under)
                    .filter(is_unchanged);
                let leaves = matches!(step.role, Role::Branch(_) | Role::Exit) && step.is_certain;
                pending.extend((!leaves).then_some((at + 1, replaced_under)));
                if let Role::Branch(target) | Role::Call(target) = step.role {
                    pending.push((target, replaced_under));
                }
            }
            false
        })
    }

    /// The first and the last instruction of the short loop around one.
    fn short_loop(&self, inside: usize) -> Option<[usize; 2]> {
        (inside..inside + SHORT_LOOP).find_map(|last| match self.get(last)?.step.role {
            Role::Branch(first) if first <= inside && last - first < SHORT_LOOP => {
                Some([first, last])
            }
            _ => None,
        })
    }

    /// The loop that this load opens, as for an atomic that the hardware lacks.
    fn swap_loop(&self, load: usize) -> Option<SwapLoop> {
        let opener = self.get(load).filter(|load| is_load(&load.instruction))?;
        // What holds the old value itself, and what is computed from it.
        let (mut old, mut derived) = (opener.step.writes, Slots::default());
        let mut computing = Vec::new();
        for at in load + 1..load + SHORT_LOOP {
            let Decoded { instruction, step } = self.get(at)?;
            if is_swap(instruction) {
                let expected = data(instruction).nth_back(1)?;
                let [_, last] = self
                    .short_loop(at)
                    .filter(|_| old.meets(slot(expected, 0)))?;
                // The compiler spins only for CUDA's own atomics, which all commute but the exchange.
                let commutes = match computing[..] {
                    [] => false,
                    _ if instruction.has("CAST.SPIN") => true,
                    [only] => is_commutative(only),
                    _ => false,
                };
                let result = step.writes.among(Slots::REGISTERS);
                let is_observed = self.is_used(last + 1, old.with(result));
                let names = Vec::from_iter(computing.into_iter().flat_map(loop_operation));
                let operation = Operation::of(names.iter().map(String::as_str));
                return Some(SwapLoop {
                    swap: at,
                    operation: (commutes && !is_observed).then_some(operation),
                });
            }
            if matches!(step.role, Role::BlockBarrier { .. } | Role::WarpSync { .. }) {
                return None;
            }
            let (reads_old, reads_derived) = (step.reads.meets(old), step.reads.meets(derived));
            (old, derived) = (old.without(step.writes), derived.without(step.writes));
            if reads_old && is_move(instruction) {
                old = old.with(step.writes);
            } else if reads_old || reads_derived {
                derived = derived.with(step.writes);
                computing.extend((!is_move(instruction)).then_some(instruction));
            }
        }
        None
    }

    /// Whether it reads one address again and again, in a loop that only tests the value.
    fn polls(&self, at: usize) -> bool {
        let is_reader = |own: &&Decoded| is_load(&own.instruction) || is_atomic(&own.instruction);
        let Some((reader, [first, last])) = self.get(at).filter(is_reader).zip(self.short_loop(at))
        else {
            return false;
        };
        let others = || {
            let others = (first..=last).filter(move |&other| other != at);
            others.filter_map(|other| self.get(other))
        };
        let place = reader.step.address.unwrap_or_default();
        let does_more = |Decoded { instruction, step }: &Decoded| {
            is_store(instruction)
                || is_atomic(instruction)
                || matches!(step.role, Role::BlockBarrier { .. })
                || step.writes.meets(place.among(Slots::REGISTERS))
                || step.writes.meets(place.among(Slots::UNIFORM))
        };
        let tests = |Decoded { step, .. }: &Decoded| {
            step.reads.meets(reader.step.writes) && !step.writes.meets(Slots::REGISTERS)
        };
        !reader.step.writes.meets(place) && !others().any(does_more) && others().any(tests)
    }

    fn peeled_copy(&self, poll: usize) -> Option<usize> {
        let own = &self.get(poll)?.instruction;
        (poll.saturating_sub(PEELED)..poll).rfind(|&at| {
            self.get(at).is_some_and(|Decoded { instruction, .. }| {
                instruction.name == own.name && address(instruction) == address(own)
            })
        })
    }
}

fn is_commutative(instruction: &Instruction) -> bool {
    const NAMES: [&str; 10] = [
        "FADD", "DADD", "HADD2", "FMUL", "DMUL", "IADD3", "VIADD", "FMNMX", "IMNMX", "VIMNMX",
    ];
    // The old value must not be negated, and the code does not say which operand it is.
    let is_plain = |operand: &Operand| match operand {
        Operand::Data { sign, absolute, .. } => *sign == flipper_sass::op::Sign::Plus && !absolute,
        _ => true,
    };
    NAMES.contains(&instruction.name) && instruction.operands.iter().all(is_plain)
}
