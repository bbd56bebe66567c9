//! Cutting the other kernels out of a cubin, since the driver's time to load one grows with its size.
//!
//! Every section and symbol keeps its index, as formats that flipper cannot read refer to them. Those
//! of the other kernels become empty entries, and the tables that list them are written without them.

use std::collections::{HashMap, HashSet};

use object::elf::{self, ProgramHeader64, Rel64, Rela64, Sym64};
use object::pod::{self, Pod};
use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{LittleEndian as LE, SectionIndex};

use crate::cubin::{Header, Section, is_code, is_zero_filled};
use crate::kernel::SHT_INFO;
use crate::{Cubin, Error, Kernel, info};

const SHT_CALL_GRAPH: u32 = 0x7000_0001;
/// The Mercury copy's code, relocations, attributes and symbols.
const SHT_CAPSULE: u32 = 0x7000_0016;
const SHT_MERCURY_RELA: u32 = 0x7000_0082;
const SHT_MERCURY_INFO: u32 = 0x7000_0083;
const SHT_MERCURY_SYMTAB: u32 = 0x7000_0085;
const CAPSULE_PREFIX: &str = ".nv.capmerc";
/// No section needs more, and a damaged one could ask for any amount.
const MOST_ALIGNMENT: u64 = 4096;

type Symbol = Sym64<LE>;

/// A string table that is being written.
struct Names(Vec<u8>);

impl Names {
    fn add(&mut self, name: &[u8]) -> u32 {
        if name.is_empty() {
            return 0;
        }
        let start = self.0.len() as u32;
        self.0.extend(name.iter().chain(&[0]));
        start
    }
}

impl<'a> Cubin<'a> {
    /// A copy that has no kernel but this one, and those whose addresses are taken. Its code, the
    /// device functions and the variables are unchanged.
    pub fn with_only(&self, kernel: &Kernel<'_>) -> Result<Vec<u8>, Error> {
        let dropped = self.sections_of_others(kernel)?;
        let mut sections = self.sections.iter().as_slice().to_vec();
        let mut contents: Vec<Vec<u8>> = Vec::new();
        // Symbols and sections get their names from one table, which both headers then describe.
        let mut names = Names(vec![0]);
        for (index, section) in sections.iter_mut().enumerate() {
            if dropped.contains(&index) {
                pod::bytes_of_mut(section).fill(0);
            }
            contents.push(self.without(section, &dropped, &mut names)?);
        }
        for section in sections
            .iter_mut()
            .filter(|header| header.sh_type(LE) != elf::SHT_NULL)
        {
            let name = names.add(self.sections.section_name(LE, section)?);
            section.sh_name.set(LE, name);
        }
        for (section, bytes) in sections.iter().zip(&mut contents) {
            if section.sh_type(LE) == elf::SHT_STRTAB {
                bytes.clone_from(&names.0);
            }
        }
        self.assemble(sections, &contents)
    }

    /// The code of the other kernels, and all that describes it.
    fn sections_of_others(&self, kernel: &Kernel<'_>) -> Result<HashSet<usize>, Error> {
        let mut dropped =
            HashSet::from_iter(self.entry_points().filter_map(|entry| entry.1.section));
        dropped.remove(&kernel.section);
        for (_, table) in self.sections.enumerate() {
            let owner = self
                .sections
                .section(SectionIndex(table.sh_info(LE) as usize));
            let owner = owner.ok().filter(|_| !is_code(table));
            // Debugging sections are not loaded, so what they refer to is not needed.
            if owner.is_some_and(|header| header.sh_flags(LE) & u64::from(elf::SHF_ALLOC) != 0) {
                let own = self.owner_of(table);
                for entry in self.relocation_entries(table)? {
                    let symbol = object::SymbolIndex(entry.r_sym(LE, false) as usize);
                    if let Some(section) =
                        self.symbol(symbol)?.section.filter(|&index| index != own)
                    {
                        dropped.remove(&section);
                    }
                }
            }
        }
        let name = |&index: &usize| self.section_name(self.sections.section(SectionIndex(index))?);
        let texts: HashSet<&str> = dropped.iter().map(name).collect::<Result<_, _>>()?;
        let mut attached = Vec::new();
        for (index, section) in self.sections.enumerate() {
            let text = self.section_name(section)?.strip_prefix(CAPSULE_PREFIX);
            if text.is_some_and(|name| texts.contains(name)) {
                dropped.insert(index.0);
            }
            attached.push((index.0, self.owner_of(section)));
        }
        attached.retain(|(_, owner)| dropped.contains(owner));
        dropped.extend(attached.into_iter().map(|(index, _)| index));
        Ok(dropped)
    }

    /// The section that this one describes, directly or through another, or else 0.
    fn owner_of(&self, section: &Section) -> usize {
        // These use the field for a symbol's index.
        let is_attached = |header: &&Section| {
            !is_code(header)
                && ![elf::SHT_SYMTAB, SHT_MERCURY_SYMTAB, SHT_CAPSULE].contains(&header.sh_type(LE))
        };
        let owner = |header: &Section| {
            Some(header)
                .filter(is_attached)
                .map_or(0, |header| header.sh_info(LE) as usize)
        };
        let first = owner(section);
        match self.sections.section(SectionIndex(first)).map(owner) {
            Ok(second @ 1..) => second,
            _ => first,
        }
    }

    /// A section's contents, without the entries for what is dropped.
    fn without(
        &self,
        section: &Section,
        dropped: &HashSet<usize>,
        names: &mut Names,
    ) -> Result<Vec<u8>, Error> {
        let bytes = self.contents(section);
        let linked = self
            .sections
            .section(SectionIndex(section.sh_link(LE) as usize));
        let linked = linked.map_or(&[][..], |header| self.contents(header));
        let lies_in_dropped = |symbol: &Symbol| dropped.contains(&symbol.st_shndx(LE).into());
        let stays = |symbol: u32| {
            let symbols = entries::<Symbol>(linked).unwrap_or_default();
            !symbols.get(symbol as usize).is_some_and(lies_in_dropped)
        };
        Ok(match section.sh_type(LE) {
            elf::SHT_SYMTAB | SHT_MERCURY_SYMTAB => {
                let mut symbols = entries::<Symbol>(bytes)?.to_vec();
                for symbol in &mut symbols {
                    if lies_in_dropped(symbol) {
                        // As the compiler leaves a symbol that it has removed.
                        *symbol = Symbol {
                            st_other: elf::STV_INTERNAL,
                            ..Symbol::default()
                        };
                    }
                    let name = names.add(symbol.name(LE, self.symbols.strings())?);
                    symbol.st_name.set(LE, name);
                }
                pod::bytes_of_slice(&symbols).to_vec()
            }
            elf::SHT_REL => kept(bytes, |relocation: &Rel64<LE>| stays(relocation.r_sym(LE)))?,
            elf::SHT_RELA | SHT_MERCURY_RELA => kept(bytes, |relocation: &Rela64<LE>| {
                stays(relocation.r_sym(LE, false))
            })?,
            SHT_CALL_GRAPH => kept(bytes, |[caller, _]: &[[u8; 4]; 2]| {
                stays(u32::from_le_bytes(*caller))
            })?,
            SHT_INFO | SHT_MERCURY_INFO if section.sh_info(LE) == 0 => {
                let (mut records, mut start) = (Vec::new(), 0);
                for record in info::records(bytes)? {
                    let end = record.position + record.value.len();
                    // A function's attribute is its symbol and a number.
                    if record.value.len() != 8 || stays(record.word(0)?) {
                        records.extend(&bytes[start..end]);
                    }
                    start = end;
                }
                records
            }
            _ => bytes.to_vec(),
        })
    }

    /// Lays the sections out in their old order, and fits the segments to them.
    fn assemble(&self, mut sections: Vec<Section>, contents: &[Vec<u8>]) -> Result<Vec<u8>, Error> {
        let mut image = vec![0; size_of::<Header>()];
        let mut order = Vec::from_iter(0..sections.len());
        order.retain(|&index| sections[index].sh_type(LE) != elf::SHT_NULL);
        order.sort_by_key(|&index| sections[index].sh_offset(LE));
        // Each section's old start, and its new place. Some Mercury sections share an ordinary one's.
        let (mut moves, mut placed) = (Vec::new(), HashMap::new());
        for index in order {
            let (section, bytes) = (&mut sections[index], &contents[index]);
            let old = section.sh_offset(LE);
            let start = *placed.entry((old, bytes)).or_insert_with(|| {
                let alignment = section.sh_addralign(LE).clamp(1, MOST_ALIGNMENT);
                append(&mut image, bytes, alignment as usize)
            });
            section.sh_offset.set(LE, start);
            if !is_zero_filled(section) {
                section.sh_size.set(LE, bytes.len() as u64);
            }
            moves.push((old, start..start + bytes.len() as u64));
        }
        let mut header = *self.header;
        header
            .e_shoff
            .set(LE, append(&mut image, pod::bytes_of_slice(&sections), 8));
        let mut segments: Vec<ProgramHeader64<LE>> =
            header.program_headers(LE, self.bytes)?.to_vec();
        let table = image.len() as u64;
        for segment in &mut segments {
            let (start, size) = (segment.p_offset.get(LE), segment.p_filesz.get(LE));
            if start == header.e_phoff(LE) {
                segment.p_offset.set(LE, table);
                continue;
            }
            let later = moves.iter().filter(|(old, _)| *old >= start);
            let first = later.clone().next().map_or(table, |(_, new)| new.start);
            let within = later.filter(|(old, _)| *old < start + size);
            let length = within
                .map(|(_, new)| new.end.saturating_sub(first))
                .max()
                .unwrap_or(0);
            let zeros = segment.p_memsz.get(LE).saturating_sub(size);
            segment.p_offset.set(LE, first);
            segment.p_filesz.set(LE, length);
            segment.p_memsz.set(LE, length.saturating_add(zeros));
        }
        if !segments.is_empty() {
            header
                .e_phoff
                .set(LE, append(&mut image, pod::bytes_of_slice(&segments), 8));
        }
        image[..size_of::<Header>()].copy_from_slice(pod::bytes_of(&header));
        Ok(image)
    }
}

/// Adds bytes to a file, and gives their place.
fn append(image: &mut Vec<u8>, bytes: &[u8], alignment: usize) -> u64 {
    let start = image.len().next_multiple_of(alignment);
    image.resize(start, 0);
    image.extend(bytes);
    start as u64
}

fn entries<T: Pod>(table: &[u8]) -> Result<&[T], Error> {
    pod::slice_from_all_bytes(table)
        .map_err(|()| Error::Damaged("a table ends in the middle of an entry".into()))
}

fn kept<T: Pod>(table: &[u8], stays: impl Fn(&T) -> bool) -> Result<Vec<u8>, Error> {
    let staying = entries(table)?.iter().filter(|entry| stays(entry));
    Ok(staying.flat_map(pod::bytes_of).copied().collect())
}
