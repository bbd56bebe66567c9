//! What the proof knows of one instruction.

use flipper_sass::op::{self, Instruction, Operand, Register, Value};
use flipper_sass::{Bits, Form, Offset, Table, Word};

use super::slots::{Footprint, Slots};
use crate::groups::Meeting;
use crate::lower::{self, Action, Control, Mode};

#[derive(Clone, Copy, Default)]
pub(crate) struct Step {
    pub role: Role,
    pub origin: Origin,
    /// With its guard.
    pub reads: Slots,
    pub writes: Slots,
    /// Whether it always runs, and replaces all of `writes`.
    pub is_certain: bool,
    /// Whether its result follows from its operands.
    pub is_computed: bool,
    /// Whether its result depends on which lanes run it together.
    pub crosses_lanes: bool,
    /// Whether it loads from global memory, or from a bank of constants.
    pub loads: Option<Load>,
    /// If it can fault, what decides whether it does.
    pub address: Option<Slots>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Role {
    #[default]
    Plain,
    /// It needs every lane of its warp, or of several warps.
    Collective,
    /// To the instruction of this index.
    Branch(usize),
    Call(usize),
    Return,
    Exit,
    /// BSSY or BREAK.
    Member,
    /// BSYNC.
    Join,
    /// A WARPSYNC, which `is_simple` unless it is exclusive or collective.
    WarpSync {
        is_simple: bool,
        is_whole: bool,
    },
    /// A BAR, which `is_simple` if it just waits for every thread of the block.
    BlockBarrier {
        is_simple: bool,
        is_counted: bool,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Load {
    Global,
    Constant,
}

/// What a result depends on besides the operands.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Origin {
    /// The launch and the block's place in it.
    #[default]
    Launch,
    /// The thread's place too.
    Thread,
    /// Memory, time, or anything else.
    Unknown,
}

/// The operations whose results follow from their operands. LDC reads what no kernel can write.
#[rustfmt::skip]
const COMPUTED: &[&str] = &[
    "MOV", "SEL", "LOP3", "SHF", "PRMT", "SGXT", "BMSK", "FLO", "BREV", "POPC", "IABS", "IADD",
    "IADD3", "LEA", "IMAD", "VIADD", "IMNMX", "VIMNMX", "VIMNMX3", "VIADDMNMX", "ISETP", "PLOP3",
    "P2R", "R2P", "FADD", "FMUL", "FFMA", "FSETP", "FSEL", "HFMA2", "MUFU", "F2I", "I2F", "I2FP",
    "FMNMX", "FMNMX3", "FRND", "FSET", "FCHK", "F2F", "F2FP", "DADD", "DMUL", "DFMA", "DSETP",
    "HADD2", "HMUL2", "LDC", "LEPC", "R2UR",
];

impl Step {
    /// `None` for an instruction of which too little is known.
    pub fn new(table: &Table, word: Word, offset: Offset) -> Option<Step> {
        if let Some(step) = warpgroup(table, word) {
            return Some(step);
        }
        let instruction = &op::decode(table, word, offset).ok()?;
        let (action, footprint) = lower::footprint(instruction, offset)?;
        if is_off(instruction) {
            return Some(Step::default());
        }
        let mut step = Step::of_operands(instruction, footprint);
        match action {
            Action::Control(control, _) => step.take_control(instruction, &control)?,
            _ => step.take_operation(instruction),
        }
        Some(step)
    }

    fn of_operands(instruction: &Instruction, Footprint { reads, writes }: Footprint) -> Step {
        let (mut guard, mut named, mut address) = (Slots::default(), Slots::default(), None);
        guard.add_predicate(instruction.guard);
        let mut step = Step {
            writes,
            is_certain: instruction.guard.is_always(),
            ..Step::default()
        };
        let words = if instruction.has("E") { 2 } else { 1 };
        let mut term = |register: Option<Register>, words| {
            let address = address.get_or_insert(guard);
            register.inspect(|&register| address.add_registers(register, words));
        };
        for &operand in &instruction.operands {
            match operand {
                Operand::Data {
                    value: Value::Register(register),
                    ..
                } => named.add_registers(register, 1),
                Operand::Predicate(predicate) => named.add_predicate(predicate),
                Operand::Named(file @ ("PR" | "UPR")) if instruction.name == "R2P" => {
                    step.writes.add_predicate_file(file == "UPR");
                    step.is_certain = false;
                }
                Operand::Named(file @ ("PR" | "UPR")) => named.add_predicate_file(file == "UPR"),
                Operand::Address {
                    descriptor,
                    base,
                    uniform,
                    ..
                } => {
                    term(descriptor, 2);
                    term(Some(base), words);
                    term(uniform, words);
                }
                Operand::Constant { index, .. }
                    if index.is_some_and(|register| register.index.is_some()) =>
                {
                    term(index, 1)
                }
                _ => {}
            }
        }
        step.reads = reads.with(guard).with(named.without(writes));
        // A copy's second predicate says whether it reads at all.
        let mut predicates = Slots::default();
        predicates.add_predicate_file(false);
        step.address = address.map(|slots| slots.with(step.reads.among(predicates)));
        step
    }

    fn take_operation(&mut self, instruction: &Instruction) {
        let name = instruction.name;
        self.is_computed = COMPUTED.contains(&name);
        self.crosses_lanes = matches!(name, "SHFL" | "R2UR");
        self.loads = match name {
            "LDG" => Some(Load::Global),
            "LDC" => Some(Load::Constant),
            _ => None,
        };
        self.origin = match (name, instruction.operands.last()) {
            ("S2R" | "CS2R", Some(Operand::Named(register))) => special(register),
            ("SHFL", _) => Origin::Thread,
            _ if self.is_computed => Origin::Launch,
            _ => Origin::Unknown,
        };
        if name.ends_with("MMA") || matches!(name, "LDSM" | "STSM" | "MOVM") {
            self.role = Role::Collective;
        } else if matches!(name, "SYNCS" | "ARRIVES" | "BLKCP") {
            // An arrival faults if the mbarrier in memory expects none.
            self.address = Some(Slots::ALL);
        } else if name == "BPT" {
            (self.role, self.address) = (Role::Exit, Some(self.reads));
        }
    }

    fn take_control(&mut self, instruction: &Instruction, control: &Control) -> Option<()> {
        let predicates = || {
            let all = instruction
                .operands
                .iter()
                .filter_map(|operand| match *operand {
                    Operand::Predicate(predicate) => Some(predicate),
                    _ => None,
                });
            all.chain([instruction.guard])
                .filter(|predicate| !predicate.is_always())
        };
        self.is_certain = predicates().next().is_none();
        self.role = match control {
            Control::Branch { .. } if instruction.has("ABS") => return None,
            Control::Branch { target, mode } => {
                let place = usize::try_from(*target).ok();
                let target = place.filter(|place| place % Word::BYTES == 0)? / Word::BYTES;
                self.crosses_lanes = match mode {
                    Mode::PerLane => false,
                    Mode::All(_) | Mode::Any(_) => predicates().any(|predicate| !predicate.uniform),
                    _ => true,
                };
                if self.crosses_lanes {
                    (self.origin, self.is_certain) = (Origin::Thread, false);
                }
                match instruction.name {
                    "CALL" => Role::Call(target),
                    _ => Role::Branch(target),
                }
            }
            Control::Jump { .. } if instruction.name == "RET" => Role::Return,
            Control::Exit => Role::Exit,
            Control::Enter(_) | Control::Break(_) => Role::Member,
            Control::Join(..) => Role::Join,
            // Lanes leave a collective section where it ends, as compilers write it.
            Control::Sync { meeting, .. } => Role::WarpSync {
                is_simple: *meeting == Meeting::Plain,
                is_whole: *meeting == Meeting::Plain && instruction.has("ALL"),
            },
            Control::EndCollective | Control::GiveWay(_) => Role::Plain,
            Control::BlockBarrier(bar) => Role::BlockBarrier {
                is_counted: bar.is_counted,
                is_simple: waits_for_all(instruction),
            },
            Control::Reduction { .. } => {
                self.origin = Origin::Unknown;
                Role::Plain
            }
            _ => return None,
        };
        Some(())
    }

    /// Whether its lanes leave it only when the rest of their warp has come.
    pub fn gathers(&self) -> bool {
        self.is_certain
            && matches!(
                self.role,
                Role::BlockBarrier {
                    is_simple: true,
                    ..
                } | Role::WarpSync { is_whole: true, .. }
            )
    }
}

/// Whether its guard holds in no lane.
pub(super) fn is_off(instruction: &Instruction) -> bool {
    instruction.guard.index == 7 && instruction.guard.negated
}

/// Whether these only compute, load or store.
pub(super) fn is_data(instructions: [&Instruction; 2], offset: Offset) -> bool {
    instructions.into_iter().all(|instruction| {
        lower::footprint(instruction, offset)
            .is_some_and(|(action, _)| !matches!(action, Action::Control(..)))
    })
}

fn special(register: &str) -> Origin {
    match register {
        "SR_CTAID.X" | "SR_CTAID.Y" | "SR_CTAID.Z" | "SRZ" | "SR_CgaCtaId" | "SR_SWINHI" => {
            Origin::Launch
        }
        "SR_TID.X" | "SR_TID.Y" | "SR_TID.Z" | "SR_LANEID" => Origin::Thread,
        _ if register.ends_with("MASK") => Origin::Thread,
        _ => Origin::Unknown,
    }
}

/// Whether it is a BAR.SYNC with a fixed number and no count of threads.
fn waits_for_all(instruction: &Instruction) -> bool {
    let immediate = |at: usize| match instruction.operands.get(at)? {
        Operand::Data {
            value: Value::Immediate(value, _),
            ..
        } => Some(*value),
        _ => None,
    };
    instruction.has("SYNC") && immediate(0).is_some() && immediate(1) == Some(0)
}

/// Hopper's `wgmma` with its fences, which the model does not run. They write only accumulators.
fn warpgroup(table: &Table, word: Word) -> Option<Step> {
    const FENCE: u64 = 0x3c6;
    const WARPGROUP: u64 = 0x9c5;
    /// With the first matrix in shared memory, and in registers.
    const HGMMA: [u64; 2] = [0x9f0, 0xdf0];
    const QGMMA: [u64; 2] = [0x9f3, 0xdf3];
    const ACCUMULATORS: Bits = Bits::new(16, 24);
    /// An eighth of the columns, less one. A thread holds two rows' worth of every fourth.
    const COLUMNS: Bits = Bits::new(53, 58);
    const GUARD: Bits = Bits::new(12, 16);
    let code = word.get(Form::CODE);
    let multiplies = HGMMA.contains(&code) || QGMMA.contains(&code);
    let is_known = multiplies || code == FENCE || code == WARPGROUP;
    if !is_known || !table.target().chip().has_warpgroups || word.get(GUARD) != 7 {
        return None;
    }
    let mut step = Step {
        role: Role::Collective,
        origin: Origin::Unknown,
        ..Step::default()
    };
    if multiplies {
        let first = Register {
            index: Some(word.get(ACCUMULATORS) as u8),
            uniform: false,
        };
        (step.writes).add_registers(first, 4 * (word.get(COLUMNS) as u16 + 1));
        step.address = Some(Slots::ALL);
    }
    Some(step)
}
