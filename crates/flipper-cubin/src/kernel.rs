//! A kernel: its code, and what a launch of it must know.

use std::mem::offset_of;

use flipper_sass::Offset;
use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{LittleEndian as LE, SectionIndex, SymbolIndex, elf};

use crate::cubin::{Section, is_code};
use crate::info::{Record, records};
use crate::{Code, Cubin, Error, Relocation, Symbol};

/// The flag in `st_other` that marks an entry point.
const ENTRY: u8 = 0x10;
pub(crate) const SHT_INFO: u32 = 0x7000_0000;

const MAX_THREADS: u8 = 0x05;
const PARAM_BANK: u8 = 0x0a;
const REQUIRED_THREADS: u8 = 0x10;
const FRAME_SIZE: u8 = 0x11;
const MIN_STACK_SIZE: u8 = 0x12;
const PARAM: u8 = 0x17;
const PARAM_BYTES: u8 = 0x19;
const WARP_SYNC_OFFSETS: u8 = 0x28;
const WARP_SYNC_MASKS: u8 = 0x29;
const REGISTER_COUNT: u8 = 0x2f;
const INDIRECT_BRANCHES: u8 = 0x34;
const CLUSTER: u8 = 0x3d;
const EXPLICIT_CLUSTER: u8 = 0x3e;
const LARGE_PARAM: u8 = 0x45;

/// Where one parameter lies among a kernel's parameter bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Param {
    /// Its distance from [`Kernel::param_base`].
    pub offset: u32,
    /// Its size in bytes.
    pub size: u32,
}

/// An instruction that stands for a `__syncwarp()`, a vote or a shuffle of the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WarpSync {
    /// Where it is. A `__syncwarp()` that needs no code leaves a NOP there.
    pub offset: Offset,
    /// The register that holds its mask, unless that is of all lanes or is kept elsewhere.
    pub mask_register: Option<u8>,
}

/// An entry point of a cubin.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Kernel<'a> {
    /// The mangled name.
    pub name: &'a str,
    /// The index of its code section.
    pub section: usize,
    /// Its whole code section, with any helper functions and padding.
    pub code: &'a [u8],
    /// Where `code` starts in the cubin.
    pub file_offset: usize,
    /// The parameters, in the order of the source.
    pub params: Vec<Param>,
    /// Where the parameters start in constant bank 0. It is 0 if there are none.
    pub param_base: u32,
    /// The size of all parameters with their padding.
    pub param_bytes: u32,
    /// The only block size that it may be launched with.
    pub required_block: Option<[u32; 3]>,
    /// The block whose thread count no launch may exceed.
    pub max_block: Option<[u32; 3]>,
    /// The size of a cluster, in blocks.
    pub cluster: Option<[u32; 3]>,
    /// Whether it must be launched in clusters.
    pub explicit_cluster: bool,
    /// Static shared memory as cuobjdump counts it. From sm_90, a size other than 0 includes the
    /// 1,024 reserved bytes that come first.
    pub shared_bytes: u32,
    /// Stack bytes for each thread, as far as the compiler could bound them.
    pub stack_bytes: u32,
    /// Registers for each thread.
    pub registers: u32,
    /// Each indirect branch, with the places that it can go to.
    pub indirect_branches: Vec<(Offset, Vec<Offset>)>,
    /// The source's warp syncs, as the compiler lists them for debuggers.
    pub warp_syncs: Vec<WarpSync>,
    /// What the linker or loader writes into `code`, by offset.
    pub relocations: Vec<Relocation<'a>>,
    /// The file offset of the low byte of each record of the register count.
    register_records: Vec<usize>,
}

impl<'a> Cubin<'a> {
    /// The mangled names of the entry points.
    pub fn kernel_names(&self) -> Vec<&'a str> {
        self.entry_points().map(|(_, entry)| entry.name).collect()
    }

    /// The entry point with this mangled name.
    pub fn kernel(&self, name: &str) -> Result<Option<Kernel<'a>>, Error> {
        self.entry_points()
            .find(|(_, entry)| entry.name == name)
            .map(|(index, entry)| self.read_kernel(index, entry))
            .transpose()
    }

    pub(crate) fn entry_points(&self) -> impl Iterator<Item = (SymbolIndex, Symbol<'a>)> {
        self.symbols
            .enumerate()
            .filter(|(_, symbol)| symbol.st_type() == elf::STT_FUNC)
            .filter(|(_, symbol)| symbol.st_other() & ENTRY != 0 && !symbol.is_undefined(LE))
            .filter_map(|(index, _)| Some((index, self.symbol(index).ok()?)))
    }

    fn read_kernel(&self, symbol: SymbolIndex, entry: Symbol<'a>) -> Result<Kernel<'a>, Error> {
        let index = SectionIndex(entry.section.unwrap_or(0));
        let text = self.sections.section(index).ok().filter(|s| is_code(s));
        let text =
            text.ok_or_else(|| Error::Damaged(format!("kernel {} has no code", entry.name)))?;
        let mut kernel = Kernel {
            name: entry.name,
            section: index.0,
            code: self.contents(text),
            file_offset: text.sh_offset(LE) as usize,
            registers: text.sh_info(LE) >> 24,
            relocations: self.relocations(index)?,
            ..Kernel::default()
        };
        if kernel.registers != 0 {
            let header = self.header.e_shoff(LE) as usize + index.0 * size_of::<Section>();
            let top_byte = header + offset_of!(Section, sh_info) + 3;
            kernel.register_records.push(top_byte);
        }
        let mut attributes = Vec::new();
        for section in self.attached(index) {
            if section.sh_type(LE) == SHT_INFO {
                attributes.extend(records(self.contents(section))?);
            } else if self.section_name(section)?.starts_with(".nv.shared.") {
                kernel.shared_bytes = u32::try_from(section.sh_size(LE)).unwrap_or(u32::MAX);
            }
        }
        kernel.read_attributes(&attributes)?;
        for section in self.attached(SectionIndex(0)) {
            if section.sh_type(LE) == SHT_INFO {
                let start = section.sh_offset(LE) as usize;
                kernel.read_resources(&records(self.contents(section))?, symbol, start)?;
            }
        }
        Ok(kernel)
    }
}

impl Kernel<'_> {
    /// Writes a new register count into `image`, wherever the cubin records this kernel's.
    ///
    /// # Panics
    /// If `image` is not a copy of the kernel's cubin, or `count` is above 255.
    pub fn set_registers(&self, image: &mut [u8], count: u32) {
        let count = u8::try_from(count).expect("a thread has at most 255 registers");
        for &position in &self.register_records {
            image[position] = count;
        }
    }

    /// Reads the kernel's own `.nv.info.NAME`.
    fn read_attributes(&mut self, records: &[Record<'_>]) -> Result<(), Error> {
        let mut params = Vec::new();
        let (mut sync_offsets, mut sync_masks) = (Vec::new(), Vec::new());
        for record in records {
            match record.attribute {
                PARAM | LARGE_PARAM => {
                    let size = match record.attribute {
                        PARAM => record.word(2)? >> 18,
                        _ => record.half(4)?.into(),
                    };
                    let offset = record.half(3)?.into();
                    params.push((record.half(2)?, Param { offset, size }));
                }
                PARAM_BANK => self.param_base = record.half(2)?.into(),
                PARAM_BYTES => self.param_bytes = record.half(0)?.into(),
                REQUIRED_THREADS => self.required_block = Some(record.dimensions()?),
                MAX_THREADS => self.max_block = Some(record.dimensions()?),
                CLUSTER => self.cluster = Some(record.dimensions()?),
                EXPLICIT_CLUSTER => self.explicit_cluster = true,
                INDIRECT_BRANCHES => self.indirect_branches.extend(indirect_branches(record)?),
                WARP_SYNC_OFFSETS => sync_offsets.extend(words(record)),
                WARP_SYNC_MASKS => sync_masks.extend(words(record)),
                _ => {}
            }
        }
        let mut masks = sync_masks.into_iter();
        let sync = |offset| WarpSync {
            offset: Offset(offset),
            mask_register: masks.next().and_then(register),
        };
        self.warp_syncs = sync_offsets.into_iter().map(sync).collect();
        params.sort_by_key(|&(ordinal, _)| ordinal);
        for (expected, (ordinal, param)) in params.into_iter().enumerate() {
            if usize::from(ordinal) != expected || param.offset + param.size > self.param_bytes {
                return Err(Error::Damaged(format!(
                    "parameter {expected} of kernel {} is missing or out of bounds",
                    self.name
                )));
            }
            self.params.push(param);
        }
        Ok(())
    }

    /// Reads the module's `.nv.info`, which starts at file offset `start` and goes by symbol.
    fn read_resources(
        &mut self,
        records: &[Record<'_>],
        symbol: SymbolIndex,
        start: usize,
    ) -> Result<(), Error> {
        for record in records {
            let known = [REGISTER_COUNT, FRAME_SIZE, MIN_STACK_SIZE].contains(&record.attribute);
            if !known || record.word(0)? as usize != symbol.0 {
                continue;
            }
            match (record.attribute, record.word(1)?) {
                (REGISTER_COUNT, count) => {
                    self.registers = count;
                    self.register_records.push(start + record.position + 4);
                }
                // Recursion leaves the stack's size unknown.
                (_, u32::MAX) => {}
                (_, size) => self.stack_bytes = self.stack_bytes.max(size),
            }
        }
        Ok(())
    }
}

impl Code<'_> {
    /// Each indirect branch, with the places that it can go to. A damaged record lists none, which
    /// leaves its branches' targets unknown.
    pub fn indirect_branches(&self) -> Vec<(Offset, Vec<Offset>)> {
        let records = records(self.info).unwrap_or_default();
        let tables = records
            .iter()
            .filter(|record| record.attribute == INDIRECT_BRANCHES);
        tables.flat_map(indirect_branches).flatten().collect()
    }
}

fn words<'a>(record: &Record<'a>) -> impl Iterator<Item = u32> + use<'a> {
    let (words, _) = record.value.as_chunks();
    words.iter().copied().map(u32::from_le_bytes)
}

/// The number of an ordinary register, from the form in which debuggers are given it.
fn register(id: u32) -> Option<u8> {
    const FIRST: u32 = 0x0500_0000;
    u8::try_from(id.checked_sub(FIRST)?).ok()
}

/// Each branch is its offset, an unused word, a count and that many targets.
fn indirect_branches(record: &Record<'_>) -> Result<Vec<(Offset, Vec<Offset>)>, Error> {
    let (mut branches, mut start) = (Vec::new(), 0);
    while start < record.value.len() / 4 {
        let first = start + 3;
        let end = first + record.word(start + 2)? as usize;
        let targets = (first..end).map(|index| record.word(index).map(Offset));
        let targets = targets.collect::<Result<_, _>>()?;
        branches.push((Offset(record.word(start)?), targets));
        start = end;
    }
    Ok(branches)
}
