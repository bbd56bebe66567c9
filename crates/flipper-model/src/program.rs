//! A kernel made ready to run.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::OnceLock;

use flipper_cubin::{Cubin, Kernel};
use flipper_sass::{Class, Offset, Table, Word, op};

use crate::groups::Absence;
use crate::launch::volume;
use crate::link::{Image, Layout};
use crate::lower::{Action, Control, Op, lower};
use crate::proof::Step;
use crate::races::{Decoded, Traits};
use crate::registers::{Allocation, Input, Row, Source};
use crate::{Hypothesis, Meaning, Memory};

/// The most bytes of `__device__` variables in one section.
const MAX_GLOBALS: u64 = 1 << 30;

/// A kernel's code, constants and module variables.
pub struct Program {
    pub(crate) ops: Vec<Op>,
    /// Why nothing can be run, if so.
    pub(crate) obstacle: Option<String>,
    pub(crate) allocation: Allocation,
    /// The constant banks by number. Bank 0 belongs to the launch.
    pub(crate) banks: Vec<Vec<u8>>,
    pub(crate) sm: u16,
    pub(crate) param_base: u32,
    pub(crate) param_bytes: u32,
    pub(crate) shared_bytes: u32,
    pub(crate) stack_bytes: u32,
    /// Whether some atomic returns a value, as taking a lock needs.
    has_atomic: bool,
    meaning: Option<Meaning>,
    globals: Vec<Globals>,
    table: Option<Table>,
    /// The kernel's, and then that of the functions that it can call.
    code: Vec<u8>,
    pub(crate) layout: Layout,
    /// Each `__syncwarp()` that compiled to a WARPSYNC, by index.
    source_syncs: BTreeSet<u32>,
    /// Each that compiled to a NOP, by index, with its mask.
    pub(crate) free_syncs: BTreeMap<u32, Input>,
    /// Once races are looked for.
    traits: OnceLock<Traits>,
}

/// A section of `__device__` variables.
struct Globals {
    name: String,
    address: u64,
    start: Vec<u8>,
    size: usize,
}

impl Program {
    /// Decodes a kernel. What the model does not know matters only if a run comes to it.
    pub fn new(cubin: &Cubin<'_>, kernel: &Kernel<'_>) -> Program {
        let mut program = Program {
            ops: Vec::with_capacity(kernel.code.len() / Word::BYTES),
            obstacle: None,
            allocation: Allocation::new(kernel.registers),
            banks: Vec::new(),
            sm: cubin.target().sm,
            param_base: kernel.param_base,
            param_bytes: kernel.param_bytes,
            shared_bytes: kernel.shared_bytes,
            stack_bytes: kernel.stack_bytes,
            has_atomic: false,
            meaning: None,
            globals: Vec::new(),
            table: Table::for_target(cubin.target()),
            code: Vec::new(),
            layout: Layout::default(),
            source_syncs: BTreeSet::new(),
            free_syncs: BTreeMap::new(),
            traits: OnceLock::new(),
        };
        let mut image = Image::new(kernel);
        program.obstacle = program.load(&mut image, cubin, kernel).err();
        (program.code, program.layout) = (image.code, image.layout);
        for (offset, word) in Word::all(&program.code) {
            let op = match program.decode(word, offset) {
                Ok(instruction) => {
                    program.has_atomic |= matches!(instruction.name, "ATOM" | "ATOMG" | "ATOMS");
                    lower(&instruction, word, offset, &mut program.allocation)
                }
                Err(unknown) => {
                    Op::unmodelled(match (&unknown, op::mnemonic(cubin.target(), word)) {
                        (op::Unknown::Opcode(_) | op::Unknown::Form(_), Some(name)) => {
                            format!("the model cannot run this {name}")
                        }
                        _ => unknown.to_string(),
                    })
                }
            };
            program.ops.push(op);
        }
        for (index, end) in image.endings {
            program.ops[index] = Op::ending(end);
        }
        for sync in &kernel.warp_syncs {
            let name = |index: usize| {
                let at = Offset::of_index(index);
                Some(program.decode(Word::at(kernel.code, at)?, at).ok()?.name)
            };
            let index = sync.offset.index();
            match (index.checked_sub(1).and_then(name), name(index)) {
                (_, Some("WARPSYNC")) => _ = program.source_syncs.insert(index as u32),
                (Some("WARPSYNC"), Some("NOP")) => {
                    _ = program.source_syncs.insert(index as u32 - 1)
                }
                (_, Some("NOP")) => {
                    let mask = program.mask_in(sync.mask_register);
                    program.free_syncs.insert(index as u32, mask);
                }
                _ => {}
            }
        }
        program
    }

    /// Whether the WARPSYNC here stands for a `__syncwarp()`. One that the compiler adds to gather
    /// lanes promises the source no order. Outside the kernel's own section, any may stand for one.
    pub(crate) fn orders_lanes(&self, index: u32) -> bool {
        self.source_syncs.contains(&index) || self.layout.section(index).start != 0
    }

    /// The lanes that a register names, or all of them.
    fn mask_in(&mut self, index: Option<u8>) -> Input {
        let register = op::Register {
            index,
            uniform: false,
        };
        let row = index.and_then(|_| self.allocation.row(register, 0, Row::ZERO));
        let all = Input::constant(u32::MAX.into());
        Input {
            low: row.map_or(all.low, Source::Row),
            ..all
        }
    }

    /// Each `__syncwarp()` that compiled to a NOP, as the compiler knew the warp to be together.
    pub fn free_syncs(&self) -> impl Iterator<Item = Offset> {
        (self.free_syncs.keys()).map(|&index| Offset::of_index(index as usize))
    }

    /// Each BAR.
    pub fn block_barriers(&self) -> impl Iterator<Item = Offset> {
        let is_barrier =
            |op: &Op| matches!(op.action, Action::Control(Control::BlockBarrier(_), _));
        let all = self.ops.iter().enumerate();
        all.filter_map(move |(index, op)| is_barrier(op).then_some(Offset::of_index(index)))
    }

    pub(crate) fn traits(&self) -> Traits {
        let decode = |(offset, word)| {
            Some(Decoded {
                instruction: self.decode(word, offset).ok()?,
                step: Step::new(&self.table?, word, offset)?,
            })
        };
        let all = || Traits::of(&Vec::from_iter(Word::all(&self.code).map(decode)));
        self.traits.get_or_init(all).clone()
    }

    /// Makes later runs suppose that the barrier classes have this meaning, or none.
    /// A barrier's class is taken from its BSYNC.
    pub fn assume(&mut self, meaning: Option<Meaning>) {
        self.meaning = meaning;
    }

    /// Whether the code has anything for a meaning to act on. If not, it changes no run.
    pub fn is_subject_to(&self, meaning: Meaning) -> bool {
        let mut controls = self.ops.iter().filter_map(|op| match &op.action {
            Action::Control(control, _) => Some(control),
            _ => None,
        });
        let is_covered = |control: &Control| matches!(control, Control::Join(_, class) if meaning.covers(*class));
        controls.clone().any(is_covered)
            && controls.any(|control| match meaning.hypothesis() {
                Hypothesis::HoldsYielded => matches!(control, Control::GiveWay(Absence::Yielded)),
                Hypothesis::HoldsSleeping => matches!(control, Control::GiveWay(Absence::Asleep)),
                Hypothesis::HoldsSyncing => {
                    matches!(control, Control::Sync { .. } | Control::BlockBarrier(_))
                }
                Hypothesis::FixedMembers | Hypothesis::NoWait => true,
            })
    }

    /// Whether, under this meaning, lanes could be held at a barrier with a lock that another warp
    /// spins on. That turns on timing, so no run of the model rules it out.
    pub fn may_hold_a_lock(&self, meaning: Meaning) -> bool {
        let holds_spinners = [Hypothesis::HoldsYielded, Hypothesis::HoldsSleeping];
        self.has_atomic
            && holds_spinners.contains(&meaning.hypothesis())
            && self.is_subject_to(meaning)
    }

    /// How a barrier of this class differs from a plain one, if it does.
    #[inline]
    pub(crate) fn hypothesis_for(&self, class: Class) -> Option<Hypothesis> {
        let meaning = self.meaning.filter(|meaning| meaning.covers(class));
        meaning.map(Meaning::hypothesis)
    }

    fn decode(&self, word: Word, offset: Offset) -> Result<op::Instruction, op::Unknown> {
        op::decode(&self.table.ok_or(op::Unknown::Target)?, word, offset)
    }

    fn load<'a>(
        &mut self,
        image: &mut Image<'a>,
        cubin: &Cubin<'a>,
        kernel: &Kernel<'a>,
    ) -> Result<(), String> {
        if cubin.is_relocatable() {
            return Err("the cubin has yet to be linked".to_owned());
        }
        if kernel.explicit_cluster || kernel.cluster.is_some_and(|size| volume(size) > 1) {
            return Err("the kernel runs in clusters of blocks".to_owned());
        }
        image.link(cubin, kernel)?;
        for (data, address, mut bytes) in image.data.drain(..) {
            match data.bank.map(usize::from) {
                Some(bank) => {
                    self.banks
                        .resize(self.banks.len().max(bank + 1), Vec::new());
                    bytes.resize(bytes.len().next_multiple_of(16), 0);
                    self.banks[bank] = bytes;
                }
                None if data.size > MAX_GLOBALS => {
                    return Err(format!("{} is over {MAX_GLOBALS} bytes", data.name));
                }
                None => self.globals.push(Globals {
                    name: data.name.to_owned(),
                    address,
                    start: bytes,
                    size: data.size as usize,
                }),
            }
        }
        Ok(())
    }

    /// Maps the module's variables, unless an earlier run has.
    pub(crate) fn map_globals(&self, memory: &mut Memory) {
        for globals in &self.globals {
            if memory.bytes(globals.address).map(<[u8]>::len) != Some(globals.size) {
                // Zeros that are never touched take no memory.
                let (mut bytes, start) = (vec![0; globals.size], &globals.start);
                (bytes.iter_mut().zip(start)).for_each(|(byte, start)| *byte = *start);
                memory.map(&globals.name, globals.address, bytes);
            }
        }
    }

    /// The address and text of an instruction, for messages.
    pub(crate) fn describe(&self, index: u32) -> String {
        let offset = Offset::of_index(index as usize);
        let place = self.layout.describe(index);
        match Word::at(&self.code, offset).map(|word| (word, self.decode(word, offset))) {
            Some((_, Ok(instruction))) => format!("{place} `{instruction}`"),
            Some((word, Err(_))) => format!("{place} (word {word})"),
            None => place,
        }
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Program(sm_{}, {} words)", self.sm, self.ops.len())
    }
}
