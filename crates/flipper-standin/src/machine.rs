//! The stand-in's memory, modules and launches.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use flipper_cubin::{Cubin, Param};
use flipper_model::{End, Launch, Meaning, Memory, Options, Program, USUAL_POISON};
use flipper_sass::{Chip, Field, Table, Target, Word, op};
use rustc_hash::FxHashMap;

use crate::graphs::{Graphs, StreamCapture};
use crate::large;
use crate::noise::Delays;
use crate::variables;
use crate::{Action, Script, Strain, cupti};

pub type Outcome<T = ()> = Result<T, i32>;

pub const INVALID_VALUE: i32 = 1;
const INVALID_IMAGE: i32 = 200;
const NO_BINARY_FOR_GPU: i32 = 209;
const NOT_FOUND: i32 = 500;
pub const ILLEGAL_ADDRESS: i32 = 700;
pub const ILLEGAL_INSTRUCTION: i32 = 715;

/// How that toolkit signs its cubins.
const CUDA_13: &[u8] = b"release 13.";
const HMMA: u128 = 0x23c;
const NOP: u128 = 0x000fc000_00000000_00000000_00007918;

/// So many decoded kernels are kept.
const MOST_DECODED: usize = 64;

pub const DATA: u64 = 0x7000_0000_0000;
const CODE: u64 = 0x7800_0000_0000;
pub const SPACING: u64 = 1 << 32;

/// Allocations by address.
pub type Allocations = BTreeMap<u64, Vec<u8>>;

pub struct Function {
    program: Arc<Program>,
    meaning: Option<Meaning>,
    code: Vec<u8>,
    address: u64,
    actions: Vec<Action>,
    /// `None` for the worker's own kernels.
    delays: Option<Delays>,
    pub module: u64,
    pub name: String,
    pub params: Vec<Param>,
    pub required_block: Option<[u32; 3]>,
    pub registers: u32,
    pub shared_bytes: u32,
}

/// All that a launch's result depends on.
#[derive(PartialEq, Eq, Hash)]
struct Input {
    code: Vec<u8>,
    address: u64,
    shape: ([u32; 3], [u32; 3], u32),
    params: Vec<u8>,
    poison: Option<u32>,
    memory: Allocations,
}

#[derive(Default)]
pub struct Machine {
    pub script: Script,
    /// The code that every call returns after a fault.
    pub sticky: i32,
    pub hung: bool,
    /// Cycles so far, at 1 GHz.
    pub clock: u64,
    pub events: Vec<u64>,
    /// What it was last given to compile.
    pub ptx: String,
    pub functions: BTreeMap<u64, Function>,
    pub graphs: Graphs,
    pub pinned: Vec<Range<u64>>,
    /// The addresses that were asked for, which no allocation gets.
    pub reserved: Vec<Range<u64>>,
    /// The allocations that are too large to hold. Only what has been copied into them is in `memory`.
    pub pools: Vec<Range<u64>>,
    pub memory: Allocations,
    pub stream_capture: StreamCapture,
    /// Each module's image, by its handle, until it is given an address.
    parsed: HashMap<u64, Vec<u8>>,
    addresses: HashMap<u64, u64>,
    /// The images that have an address.
    modules: BTreeMap<u64, Vec<u8>>,
    /// The variables of the kernel that was last looked up.
    variables: Vec<(String, Range<u64>)>,
    /// How many images were ever loaded.
    loads: u64,
    first_image: Option<Vec<u8>>,
    launches: u8,
    /// Whether shared memory holds what a launch left there.
    stale_shared: bool,
    /// What shared memory was last scrubbed with, if not the usual.
    other_poison: Option<u32>,
    /// Whether local memory has been poisoned since the last launch.
    pub scrubbed_stack: bool,
    /// What has been done to disturb the next launch.
    pub strain: Option<Strain>,
    /// The memory that the last launch started with.
    last_inputs: Allocations,
    /// How many launches were of a kernel that a rule applies to.
    mistreated: u32,
    /// Tests launch the same thing thousands of times.
    known: FxHashMap<Input, (End, Allocations, u64)>,
    /// And they load the same few images in turn. The key is an image and a kernel's name.
    decoded: FxHashMap<(Vec<u8>, String), Arc<Program>>,
}

impl Machine {
    pub fn new() -> Machine {
        Machine {
            script: Script::given(),
            ..Machine::default()
        }
    }

    pub fn sm(&self) -> u16 {
        self.script.sm.unwrap_or(90)
    }

    pub fn load(&mut self, image: &[u8]) -> Outcome<u64> {
        let cubin = Cubin::parse(image).map_err(|_| INVALID_IMAGE)?;
        if !cubin.target().runs_on(Target::new(self.sm())) {
            return Err(NO_BINARY_FOR_GPU);
        }
        let is_older = self.script.cuda.is_some_and(|level| level < 13_000);
        if is_older && image.windows(CUDA_13.len()).any(|window| window == CUDA_13) {
            return Err(INVALID_IMAGE);
        }
        let mut image = image.to_vec();
        // The worker's own module comes first.
        if self.script.caches && self.loads > 0 {
            image = self.first_image.get_or_insert(image).clone();
        }
        for code in cubin.code().map_err(|_| INVALID_IMAGE)? {
            for (offset, word) in Word::all(code.bytes) {
                match self
                    .script
                    .rules
                    .iter()
                    .find(|(trigger, _)| *trigger == word.0)
                {
                    Some((_, Action::Crash)) => std::process::abort(),
                    Some((_, Action::Replace(other))) => image
                        [code.file_offset + offset.0 as usize..][..Word::BYTES]
                        .copy_from_slice(&other.to_le_bytes()),
                    Some((_, Action::Rewrite(from, to))) => {
                        let words = image[code.file_offset..][..code.bytes.len()]
                            .as_chunks_mut()
                            .0;
                        let found = words.iter_mut().filter(|word| **word == from.to_le_bytes());
                        found.for_each(|word| *word = to.to_le_bytes());
                    }
                    _ => {}
                }
            }
        }
        self.loads += 1;
        // One is the worker's own.
        if let Some(sign) = self
            .script
            .overlap_sign
            .as_ref()
            .filter(|_| self.modules.len() > 1)
        {
            let file = fs::File::options().create(true).append(true).open(sign);
            file.and_then(|mut file| file.write_all(b"."))
                .expect("the test's folder");
        }
        self.parsed.insert(self.loads, image);
        if self.script.eager {
            self.place(self.loads)?;
        }
        Ok(self.loads)
    }

    /// The address of a module.
    fn place(&mut self, handle: u64) -> Outcome<u64> {
        if let Some(image) = self.parsed.remove(&handle) {
            let skipped = if self.script.moves_code { handle } else { 0 };
            let address = first_free(&self.modules, CODE + skipped * SPACING);
            self.modules.insert(address, image);
            self.addresses.insert(handle, address);
        }
        self.addresses.get(&handle).copied().ok_or(INVALID_VALUE)
    }

    pub fn is_code(&self, address: u64) -> bool {
        address >= CODE
    }

    pub fn variable(&self, name: &str) -> Outcome<Range<u64>> {
        let found = self.variables.iter().find(|(known, _)| known == name);
        found.map(|(_, place)| place.clone()).ok_or(NOT_FOUND)
    }

    pub fn unload(&mut self, handle: u64) -> Outcome {
        let module = self.place(handle)?;
        self.addresses.remove(&handle);
        (self.memory).retain(|address, _| !(flipper_model::MODULE_GLOBALS..DATA).contains(address));
        self.functions
            .retain(|address, _| address - address % SPACING != module);
        if self.script.shifts_code_after == Some(handle) {
            return Ok(());
        }
        self.modules.remove(&module).map(drop).ok_or(INVALID_VALUE)
    }

    /// A function's handle is its address: a module lies in memory as it does in its file.
    pub fn function(&mut self, handle: u64, name: &str) -> Outcome<u64> {
        let module = self.place(handle)?;
        let cubin = Cubin::parse(self.modules.get(&module).ok_or(INVALID_VALUE)?)
            .map_err(|_| INVALID_IMAGE)?;
        let kernel = cubin.kernel(name).ok().flatten().ok_or(NOT_FOUND)?;
        let rules = self
            .script
            .rules
            .iter()
            .filter(|(trigger, _)| Word::all(kernel.code).any(|(_, word)| word.0 == *trigger));
        let actions: Vec<Action> = rules.map(|(_, action)| action.clone()).collect();
        if let Some(Action::Refuse(code)) = actions.first() {
            return Err(*code);
        }
        let address = module + kernel.file_offset as u64;
        self.variables = variables::map(&cubin, name, &mut self.memory);
        let table = Table::for_target(cubin.target());
        let as_run = |(_, word): (_, Word)| {
            let mut rules = self.script.rules.iter();
            match rules.find(|(trigger, _)| *trigger == word.0) {
                Some((_, Action::RunAs(other))) => other.to_le_bytes(),
                // The model has no tensor cores, so here a matrix multiplication does nothing.
                _ if word.0 & 0xfff == HMMA => NOP.to_le_bytes(),
                // As a GPU does, it ignores the bits that an instruction has no use for.
                _ => table
                    .map_or(word, |table| op::without_unread_bits(&table, word))
                    .to_bytes(),
            }
        };
        let code: Vec<u8> = Word::all(kernel.code).flat_map(as_run).collect();
        let mut running = kernel.clone();
        running.code = &code;
        let reserved = Chip::of(self.sm()).reserved_shared_bytes;
        let meaning = self.script.meaning.as_deref();
        let meaning = meaning.map(|id| id.parse().expect("a meaning"));
        if self.decoded.len() > MOST_DECODED {
            self.decoded.clear();
        }
        let key = (self.modules[&module].clone(), name.to_owned());
        let program = self.decoded.entry(key).or_insert_with(|| {
            let mut program = Program::new(&cubin, &running);
            program.assume(meaning);
            Arc::new(program)
        });
        let (program, registers) = (program.clone(), kernel.registers);
        self.functions.insert(
            address,
            Function {
                program,
                meaning,
                code,
                address,
                actions,
                delays: (handle > 1 + self.script.noise.quiet_loads)
                    .then(|| Delays::new(self.script.noise, handle)),
                module: handle,
                name: name.into(),
                params: kernel.params,
                required_block: kernel.required_block,
                registers,
                shared_bytes: kernel.shared_bytes.saturating_sub(reserved),
            },
        );
        Ok(address)
    }

    pub fn launch(&mut self, function: u64, launch: &Launch) -> Outcome {
        if self.hung {
            return Ok(());
        }
        let function = self.functions.get_mut(&function).ok_or(INVALID_VALUE)?;
        let delay = function.delays.as_mut().map_or(0, Delays::draw);
        // The model cannot carry shared memory from one launch to the next, so this insists that
        // nothing would be carried.
        if function.shared_bytes + launch.shared_bytes > 0 && !cupti::is_subscribed() {
            let scrubs = function.name == "scrub";
            assert!(
                scrubs || !self.stale_shared,
                "shared memory was not scrubbed"
            );
            self.stale_shared = !scrubs;
            if scrubs {
                let word = launch.params[4..]
                    .first_chunk()
                    .map(|bytes| u32::from_le_bytes(*bytes));
                self.other_poison = word.filter(|&word| word != USUAL_POISON);
                return Ok(());
            }
        }
        let mut large = large::addresses(&self.memory);
        large.retain(|_| cupti::is_subscribed() || !self.reserved.is_empty());
        if !large.is_empty() && function.name == "sweep" {
            self.sticky = large::sweep(&mut self.memory, launch)
                .err()
                .unwrap_or(self.sticky);
            return Ok(());
        }
        let mut large =
            Allocations::from_iter(large.iter().flat_map(|at| self.memory.remove_entry(at)));
        if !large.is_empty() {
            self.known.clear();
        }
        let pointers = launch
            .params
            .as_chunks()
            .0
            .iter()
            .map(|bytes| u64::from_le_bytes(*bytes));
        let reaches_all = self.script.reaches_all || function.name == "sweep";
        let sections = self
            .memory
            .range(if reaches_all {
                0..CODE
            } else {
                flipper_model::MODULE_GLOBALS..DATA
            })
            .map(|(&address, _)| address);
        let memory = pointers.clone().chain(sections).filter_map(|pointer| {
            let base = match self.memory.contains_key(&pointer) {
                true => pointer,
                false => pointer - pointer % SPACING,
            };
            Some((
                base,
                self.memory.get(&base).or(self.modules.get(&base))?.clone(),
            ))
        });
        let input = Input {
            code: function.code.clone(),
            address: function.address,
            shape: (launch.grid, launch.block, launch.shared_bytes),
            params: launch.params.clone(),
            poison: self.other_poison.take(),
            memory: memory.collect(),
        };
        let (mut poisoned_stack, mut new_inputs) = (false, false);
        let mut strain = None;
        if function.delays.is_some() {
            strain = self.strain.take();
            poisoned_stack = std::mem::take(&mut self.scrubbed_stack);
            // Another poison is no other input.
            new_inputs = strain.is_none() && self.last_inputs != input.memory;
            if new_inputs {
                self.last_inputs.clone_from(&input.memory);
            }
        }
        let image = &self.modules[&(function.address - function.address % SPACING)];
        let (end, memory, cycles) = self
            .known
            .entry(input)
            .or_insert_with_key(|input| run(function, image, launch, input, &mut large));
        self.memory.append(&mut large);
        self.memory.extend(
            memory
                .clone()
                .into_iter()
                .filter(|(address, _)| *address < CODE),
        );
        self.clock += if self.script.blind_events {
            1000
        } else {
            *cycles + delay
        };
        match end {
            End::Finished => {}
            End::Fault(_) => self.sticky = ILLEGAL_ADDRESS,
            End::Unmodelled(_) => self.sticky = ILLEGAL_INSTRUCTION,
            End::Deadlock(_) | End::Runaway(_) | End::OutOfBudget(_) => self.hung = true,
        }
        self.launches = self.launches.wrapping_add(1);
        self.mistreated += u32::from(!function.actions.is_empty());
        let actions = function.actions.clone();
        if let Some(counters) = self.script.noise.counters.filter(|_| delay > 0) {
            let start = pointers.clone().nth(counters.parameter);
            let bytes = self.bytes(start.ok_or(INVALID_VALUE)?, 8 * counters.len)?;
            for counter in bytes.as_chunks_mut().0 {
                *counter = u64::from_le_bytes(*counter)
                    .wrapping_add(delay)
                    .to_le_bytes();
            }
        }
        for action in actions {
            let action = match action {
                Action::InLaunch(number, action) if number == self.mistreated => *action,
                Action::Every(period, action) if self.mistreated.is_multiple_of(period) => *action,
                Action::OnPoisonedStack(action) if poisoned_stack => *action,
                Action::Under(wanted, action) if strain == Some(wanted) => *action,
                Action::OnNewInputs(action) if new_inputs => *action,
                action => action,
            };
            match action {
                Action::Fail(code) => self.sticky = code,
                Action::Wreck(path) => fs::write(path, "").expect("the test's folder"),
                Action::Hang => self.hung = true,
                Action::Kill(files) => {
                    if files.iter().any(|file| fs::remove_file(file).is_ok()) {
                        use rustix::process::{Signal, getpid, kill_process};
                        kill_process(getpid(), Signal::KILL).expect("a process may kill itself");
                    }
                }
                Action::Delay(cycles) => self.clock += cycles,
                Action::Scribble(distance) => {
                    let first = pointers.clone().next().ok_or(INVALID_VALUE)?;
                    self.bytes(first.wrapping_add_signed(distance), 1)?[0] = self.launches;
                }
                Action::Refuse(_)
                | Action::Crash
                | Action::Replace(_)
                | Action::Rewrite(..)
                | Action::RunAs(_)
                | Action::InLaunch(..)
                | Action::Every(..)
                | Action::OnPoisonedStack(_)
                | Action::Under(..)
                | Action::OnNewInputs(_) => {}
            }
        }
        if self
            .script
            .rules
            .iter()
            .any(|(_, action)| matches!(action, Action::Wreck(path) if path.exists()))
        {
            self.sticky = ILLEGAL_ADDRESS;
        }
        Ok(())
    }
}

pub fn first_free(taken: &Allocations, mut address: u64) -> u64 {
    while taken.contains_key(&address) {
        address += SPACING;
    }
    address
}

/// How the launch ends, the memory after it, and the sum of its stalls.
fn run(
    function: &Function,
    image: &[u8],
    launch: &Launch,
    input: &Input,
    large: &mut Allocations,
) -> (End, Allocations, u64) {
    let mut memory = Memory::default();
    for (&address, bytes) in &input.memory {
        memory.map("an allocation", address, bytes.clone());
    }
    for (&address, bytes) in large.iter_mut() {
        memory.map("an allocation", address, std::mem::take(bytes));
    }
    let options = Options {
        // A launch that takes more is a hang.
        budget: 5_000_000 * u64::from(launch.grid.into_iter().max().unwrap_or(1).min(40)),
        code_address: function.address,
        poison: input.poison,
        ..Options::default()
    };
    let mut changed = variables::with_constants(image, &function.name, &input.memory);
    if let Some(program) = &mut changed {
        program.assume(function.meaning);
    }
    let program = changed.as_ref().unwrap_or(&*function.program);
    let run = flipper_model::run(program, launch, &mut memory, &options);
    let stall = |offset| Word::at(&function.code, offset).map_or(0, |word| Field::STALL.get(word));
    let cycles = run
        .coverage
        .iter()
        .map(|(&offset, coverage)| coverage.issued * stall(offset))
        .sum();
    for (&address, bytes) in large {
        *bytes = memory.unmap(address).unwrap_or_default();
    }
    let after = input
        .memory
        .keys()
        .map(|&address| (address, memory.bytes(address).unwrap_or_default().to_vec()));
    (run.end, after.collect(), cycles)
}
