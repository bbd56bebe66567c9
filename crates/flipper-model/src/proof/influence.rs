//! Shows that nothing which decides how a kernel ends depends on what some instructions compute.
//!
//! Their results are put in doubt, and the doubt is followed through registers, predicates, shuffles
//! and memory. If it reaches no branch, wait or address, each thread runs the original's instructions
//! on the original's addresses, whatever those results are.

use std::ops::Range;

use flipper_sass::op::{self, Instruction, Operand};
use flipper_sass::{Field, Offset, Table, Word};

use super::paths::{START, reach};
use super::spread::{Seed, Spread};
use super::{Role, Skeleton, Slots, Step};

/// The registers and predicates that an instruction names, and what kind it is.
#[derive(Clone, Copy)]
pub struct Usage {
    step: Step,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Computes,
    /// A load, a store, a shuffle or the like, which ends without any help from other threads.
    Moves,
    Other,
}

/// An instruction as an edit leaves it.
#[derive(Clone, Copy)]
pub struct Disturbance {
    /// Where it is.
    pub at: Offset,
    /// What it names after the edit.
    pub usage: Usage,
    /// Whether its results may be other ones.
    pub changes_results: bool,
    /// Whether it may leave its operands in the reuse cache, where they can go stale.
    pub caches_operands: bool,
}

/// An instruction that a value in doubt reaches. The gravest sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dependent {
    /// The branch that repeats a loop.
    Loop(Offset),
    /// A barrier, a sync or a sleep.
    Wait(Offset),
    /// An access, by its address or its guard.
    Address(Offset),
    /// Any other branch, call, return or exit.
    Branch(Offset),
}

/// How values can travel in one kernel.
pub struct Influence {
    skeleton: Skeleton,
    /// These three are by node.
    steps: Vec<Step>,
    kinds: Vec<Kind>,
    accesses: Vec<Access>,
}

/// How an instruction passes values on, other than in a lane's own registers.
#[derive(Clone, Default)]
struct Access {
    reads: bool,
    writes: bool,
    space: Space,
    /// What a global address is derived from: buffers by their index, and one more index for all
    /// other sources. It is empty if that is not known.
    origins: Vec<usize>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Space {
    Global,
    Shared,
    Local,
    #[default]
    AnyMemory,
    /// In a collective section, lanes exchange values with lanes that are at other instructions.
    Lanes,
}

impl Usage {
    /// `None` if the model cannot run this word.
    pub fn of(table: &Table, word: Word, at: Offset) -> Option<Usage> {
        let step = Step::new(table, word, at)?;
        let name = op::decode(table, word, at).map_or("", |instruction| instruction.name);
        let kind = match name {
            _ if step.role != Role::Plain => Kind::Other,
            "LDC" | "S2R" | "CS2R" | "LEPC" | "QSPC" | "NOP" | "LDGSTS" => Kind::Moves,
            _ if is_exchange(name) || Access::plain(name).is_some() => Kind::Moves,
            _ if word.operation().is_arithmetic() && !name.ends_with("MMA") => Kind::Computes,
            _ => Kind::Other,
        };
        Some(Usage { step, kind })
    }

    /// Whether each lane's result follows from its own operands, and nothing else happens.
    pub fn only_computes(&self) -> bool {
        self.kind == Kind::Computes
    }

    /// Whether it computes, loads, stores or shuffles.
    pub fn handles_data(&self) -> bool {
        self.kind != Kind::Other
    }

    /// Whether it reads or writes something that `original` does not. The stalls and scoreboards
    /// around it were not set for that, and the model has no time in which it could go wrong.
    pub fn is_rewired(&self, original: &Usage) -> bool {
        let (own, original) = (self.step, original.step);
        let added = (own.reads.without(original.reads)).with(own.writes.without(original.writes));
        added != Slots::default()
    }
}

fn is_exchange(name: &str) -> bool {
    matches!(name, "SHFL" | "VOTE" | "MATCH" | "REDUX")
}

impl Access {
    fn plain(name: &str) -> Option<Access> {
        let space = match name {
            "LDG" | "STG" | "ATOMG" | "REDG" => Space::Global,
            "LDS" | "STS" | "ATOMS" | "LDSM" | "STSM" => Space::Shared,
            "LDL" | "STL" => Space::Local,
            "LD" | "ST" | "ATOM" => Space::AnyMemory,
            _ => return None,
        };
        Some(Access {
            reads: !name.starts_with("ST"),
            writes: !name.starts_with("LD"),
            space,
            origins: Vec::new(),
        })
    }

    fn of(name: &str, step: &Step, has_collectives: bool) -> Access {
        let both_ways = |space| Access {
            reads: true,
            writes: true,
            space,
            origins: Vec::new(),
        };
        match Access::plain(name) {
            Some(access) => access,
            None if is_exchange(name) && has_collectives => both_ways(Space::Lanes),
            None if step.address.is_some() && name != "LDC" => both_ways(Space::AnyMemory),
            None => Access::default(),
        }
    }

    fn may_meet(&self, other: &Access) -> bool {
        let is_known = !self.origins.is_empty() && !other.origins.is_empty();
        match (self.space, other.space) {
            (Space::Global, Space::Global) if is_known => self
                .origins
                .iter()
                .any(|origin| other.origins.contains(origin)),
            (Space::Lanes, _) | (_, Space::Lanes) => self.space == other.space,
            (own, other) => own == other || [own, other].contains(&Space::AnyMemory),
        }
    }
}

impl Influence {
    /// `buffers` says where in constant bank 0 the launch has the address of each buffer that is
    /// known to overlap no other.
    pub fn new(skeleton: Skeleton, buffers: &[Range<i64>]) -> Influence {
        let table = &skeleton.table;
        let is_collective = |step: &Step| {
            matches!(
                step.role,
                Role::WarpSync {
                    is_simple: false,
                    ..
                }
            )
        };
        let has_collectives = skeleton.steps.iter().flatten().any(is_collective);
        let (mut steps, mut kinds, mut accesses, mut instructions) =
            (vec![], vec![], vec![], vec![]);
        for &place in &skeleton.paths.places {
            // The node where all paths end has no instruction.
            let placed = skeleton
                .words
                .get(place)
                .map(|&word| (word, Offset::of_index(place)));
            let usage = placed.and_then(|(word, at)| Usage::of(table, word, at));
            let instruction = placed.and_then(|(word, at)| op::decode(table, word, at).ok());
            let name = instruction
                .as_ref()
                .map_or("", |instruction| instruction.name);
            let step = usage.map(|usage| usage.step).unwrap_or_default();
            accesses.push(Access::of(name, &step, has_collectives));
            kinds.push(usage.map_or(Kind::Other, |usage| usage.kind));
            steps.push(step);
            instructions.push(instruction);
        }
        let mut influence = Influence {
            skeleton,
            steps,
            kinds,
            accesses,
        };
        influence.trace_addresses(&instructions, buffers);
        influence
    }

    /// The gravest instruction that depends on these edits, if any does.
    pub fn of_edits(&self, edits: &[Disturbance]) -> Option<Dependent> {
        let paths = &self.skeleton.paths;
        let (mut steps, mut seeds) = (self.steps.clone(), vec![Seed::default(); self.steps.len()]);
        // A new destination can be written before an earlier instruction has read it, or after a
        // later one has written it.
        let mut everywhere = Slots::default();
        for edit in edits {
            for node in self.nodes().filter(|&node| self.offset(node) == edit.at) {
                let (before, after) = (self.steps[node], edit.usage.step);
                everywhere = everywhere.with(after.writes.without(before.writes));
                if edit.changes_results {
                    let writes = before.writes.with(after.writes);
                    steps[node] = Step { writes, ..after };
                    seeds[node].results = true;
                    // A new source can be read before it is ready.
                    let unready = after.reads.without(before.reads);
                    if after.address.is_some_and(|address| address.meets(unready)) {
                        return Some(Dependent::Address(edit.at));
                    }
                }
                if edit.caches_operands {
                    let cached = after.reads.among(Slots::REGISTERS);
                    for later in reach(&paths.next, node, |_| false) {
                        seeds[later].slots = seeds[later].slots.with(cached);
                    }
                }
            }
        }
        seeds
            .iter_mut()
            .for_each(|seed| seed.slots = seed.slots.with(everywhere));
        self.follow(&steps, seeds)
    }

    /// The gravest instruction that depends on the contents of the buffer with this index.
    pub fn of_buffer(&self, buffer: usize) -> Option<Dependent> {
        let contents = Access {
            space: Space::Global,
            origins: vec![buffer],
            ..Access::default()
        };
        let seeds = self.accesses.iter().map(|access| Seed {
            results: access.reads && access.may_meet(&contents),
            slots: Slots::default(),
        });
        self.follow(&self.steps, seeds.collect())
    }

    /// An instruction that counts on this scoreboard, and may hold it until other threads act.
    pub fn holder_of(&self, scoreboard: u64) -> Option<Offset> {
        let mut others = self.nodes().filter(|&node| self.kinds[node] == Kind::Other);
        let holder = others.find(|&node| {
            let word = self.skeleton.words[self.skeleton.paths.places[node]];
            [Field::WRITE_SCOREBOARD, Field::READ_SCOREBOARD]
                .iter()
                .any(|field| field.get(word) == scoreboard)
        });
        holder.map(|node| self.offset(node))
    }

    fn nodes(&self) -> Range<usize> {
        START..self.steps.len()
    }

    fn offset(&self, node: usize) -> Offset {
        Offset::of_index(self.skeleton.paths.places[node])
    }

    /// Any thread may load what another stored, so the order of the two in the code does not count.
    fn follow(&self, steps: &[Step], mut seeds: Vec<Seed>) -> Option<Dependent> {
        loop {
            let spread = Spread::new(&self.skeleton.paths, steps, &seeds, |_| true);
            let stores_doubt = |&node: &usize| {
                self.accesses[node].writes
                    && (seeds[node].results || spread.touches(node, steps[node].reads))
            };
            let stores = Vec::from_iter(
                self.nodes()
                    .filter(stores_doubt)
                    .map(|node| &self.accesses[node]),
            );
            let newly_loads_doubt = |&node: &usize| {
                let access = &self.accesses[node];
                access.reads
                    && !seeds[node].results
                    && stores.iter().any(|store| store.may_meet(access))
            };
            let loads = Vec::from_iter(self.nodes().filter(newly_loads_doubt));
            if loads.is_empty() {
                return self.gravest(steps, &seeds, &spread);
            }
            loads
                .into_iter()
                .for_each(|node| seeds[node].results = true);
        }
    }

    /// A branch in doubt puts all that it decides in doubt. Of that only a loop is named, as the
    /// branch itself is the risk to the rest.
    fn gravest(&self, steps: &[Step], seeds: &[Seed], steered: &Spread) -> Option<Dependent> {
        let paths = &self.skeleton.paths;
        let direct = Spread::new(paths, steps, seeds, |_| false).before;
        let dependent = |node: usize| match paths.repeats[node] && steered.is_steered[node] {
            true => Some(Dependent::Loop(self.offset(node))),
            false => self.dependent(node, &steps[node], direct[node]),
        };
        self.nodes().filter_map(dependent).min()
    }

    fn dependent(&self, node: usize, step: &Step, in_doubt: Slots) -> Option<Dependent> {
        let at = self.offset(node);
        if step.address.is_some_and(|address| in_doubt.meets(address)) {
            return Some(Dependent::Address(at));
        }
        match step.role {
            _ if self.kinds[node] != Kind::Other || !in_doubt.meets(step.reads) => None,
            Role::Branch(_) | Role::Call(_) | Role::Return | Role::Exit => {
                Some(Dependent::Branch(at))
            }
            // A tensor core takes any numbers, as long as every lane comes.
            Role::Collective if !in_doubt.meets(step.reads.without(Slots::REGISTERS)) => None,
            _ => Some(Dependent::Wait(at)),
        }
    }

    /// Finds the buffers that each global address is derived from. Nothing is noted if the kernel
    /// stores a buffer's address, as that could come back anywhere.
    fn trace_addresses(&mut self, instructions: &[Option<Instruction>], buffers: &[Range<i64>]) {
        // What is loaded is not derived from the address that it is loaded from.
        let cut =
            |(step, access): (&Step, &Access)| match access.reads && access.space != Space::Lanes {
                true => Step {
                    reads: Slots::default(),
                    ..*step
                },
                false => *step,
            };
        let steps = Vec::from_iter(self.steps.iter().zip(&self.accesses).map(cut));
        let mut found = vec![Vec::new(); steps.len()];
        for origin in 0..=buffers.len() {
            let seeds = Vec::from_iter(instructions.iter().zip(&self.accesses).map(
                |(instruction, access)| {
                    let constant = instruction.as_ref().and_then(Constant::read_by);
                    let results = match (buffers.get(origin), constant) {
                        (Some(buffer), Some(Constant::Launch(read))) => {
                            read.start < buffer.end && buffer.start < read.end
                        }
                        (None, Some(Constant::Module)) | (_, Some(Constant::Indexed)) => true,
                        (None, None) => access.reads,
                        _ => false,
                    };
                    Seed {
                        results,
                        slots: Slots::default(),
                    }
                },
            ));
            let derived = Spread::new(&self.skeleton.paths, &steps, &seeds, |_| false).before;
            for node in self.nodes() {
                let Some(address) = self.steps[node].address else {
                    continue;
                };
                let stored = self.steps[node].reads.without(address);
                if origin < buffers.len()
                    && self.accesses[node].writes
                    && derived[node].meets(stored)
                {
                    return;
                }
                found[node].extend(derived[node].meets(address).then_some(origin));
            }
        }
        for (access, origins) in self.accesses.iter_mut().zip(found) {
            access.origins = origins;
        }
    }
}

/// What an LDC reads.
enum Constant {
    /// These bytes of bank 0, which holds the parameters.
    Launch(Range<i64>),
    /// Some part of bank 0.
    Indexed,
    Module,
}

impl Constant {
    fn read_by(instruction: &Instruction) -> Option<Constant> {
        let size = [("64", 8), ("128", 16)]
            .into_iter()
            .find(|(name, _)| instruction.has(name));
        let size = size.map_or(4, |(_, bytes)| bytes);
        instruction
            .operands
            .iter()
            .find_map(|operand| match *operand {
                Operand::Constant { bank: 1.., .. } => Some(Constant::Module),
                Operand::Constant {
                    index: Some(index), ..
                } if index.index.is_some() => Some(Constant::Indexed),
                Operand::Constant { offset, .. } => Some(Constant::Launch(offset..offset + size)),
                _ => None,
            })
    }
}
