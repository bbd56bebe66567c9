//! A cubin's code and data sections, with their symbols and relocations.

use std::collections::HashMap;

use object::read::elf::{Rela, SectionHeader, Sym};
use object::{LittleEndian as LE, SectionIndex, SymbolIndex, elf};

use crate::cubin::{Section, is_code, text};
use crate::kernel::SHT_INFO;
use crate::{Cubin, Error, Kernel};

/// A code section: one kernel or device function, with the helpers that were placed after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Code<'a> {
    /// The function's mangled name. Two sections of a cubin can have the same one.
    pub name: &'a str,
    /// The section's index.
    pub section: usize,
    /// The instructions.
    pub bytes: &'a [u8],
    /// Where they start in the cubin.
    pub file_offset: usize,
    /// Its own `.nv.info.NAME`.
    pub(crate) info: &'a [u8],
}

/// A constant bank or a section of global variables.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Data<'a> {
    /// The section's name, such as `.nv.constant3`.
    pub name: &'a str,
    /// The section's index, as [`Symbol::section`] gives it.
    pub section: usize,
    /// The number of the constant bank, or `None` for global memory.
    pub bank: Option<u8>,
    /// The first contents. It is empty for a section that starts as zeros.
    pub bytes: &'a [u8],
    /// The size in memory.
    pub size: u64,
    /// What the loader writes into the section.
    pub relocations: Vec<Relocation<'a>>,
}

/// An entry of the symbol table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Symbol<'a> {
    /// The mangled name.
    pub name: &'a str,
    /// The index of the section that holds it, or `None` if this cubin does not define it.
    pub section: Option<usize>,
    /// Its offset in that section.
    pub value: u64,
    /// Its size in bytes.
    pub size: u64,
}

/// A place that the linker or loader overwrites with a symbol's address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Relocation<'a> {
    /// The place, in bytes from the start of its section.
    pub offset: u64,
    /// The `R_CUDA_*` type, which says what bits are written.
    pub kind: u32,
    /// Whose address is written.
    pub symbol: Symbol<'a>,
    /// What is added to the address. It is 0 where the place itself holds the addend.
    pub addend: i64,
}

impl<'a> Cubin<'a> {
    /// Every code section, in the order of the section table.
    pub fn code(&self) -> Result<Vec<Code<'a>>, Error> {
        let infos = self
            .sections
            .iter()
            .filter(|section| section.sh_type(LE) == SHT_INFO);
        let infos: HashMap<usize, &Section> = infos
            .map(|info| (info.sh_info(LE) as usize, info))
            .collect();
        self.sections
            .enumerate()
            .filter(|(_, section)| is_code(section))
            .map(|(index, section)| {
                let name = self.section_name(section)?;
                Ok(Code {
                    name: name.strip_prefix(".text.").unwrap_or(name),
                    section: index.0,
                    bytes: self.contents(section),
                    file_offset: section.sh_offset(LE) as usize,
                    info: infos.get(&index.0).map_or(&[], |info| self.contents(info)),
                })
            })
            .collect()
    }

    /// What the linker or loader writes into a code section.
    pub fn code_relocations(&self, code: &Code<'_>) -> Result<Vec<Relocation<'a>>, Error> {
        self.relocations(SectionIndex(code.section))
    }

    /// The constant banks and global variables that `kernel` sees: its own and the module's.
    pub fn data(&self, kernel: &Kernel<'_>) -> Result<Vec<Data<'a>>, Error> {
        let mut found = Vec::new();
        for (index, section) in self.sections.enumerate() {
            if ![0, kernel.section].contains(&(section.sh_info(LE) as usize)) {
                continue;
            }
            let name = self.section_name(section)?;
            let bank = name
                .strip_prefix(".nv.constant")
                .and_then(|rest| rest.split('.').next()?.parse().ok());
            if bank.is_some() || name.starts_with(".nv.global") {
                found.push(Data {
                    name,
                    section: index.0,
                    bank,
                    bytes: self.contents(section),
                    size: section.sh_size(LE),
                    relocations: self.relocations(index)?,
                });
            }
        }
        Ok(found)
    }

    /// The whole symbol table, in order.
    pub fn symbols(&self) -> Result<Vec<Symbol<'a>>, Error> {
        (0..self.symbols.len())
            .map(|index| self.symbol(SymbolIndex(index)))
            .collect()
    }

    pub(crate) fn symbol(&self, index: SymbolIndex) -> Result<Symbol<'a>, Error> {
        let symbol = self.symbols.symbols().get(index.0);
        let symbol =
            symbol.ok_or_else(|| Error::Damaged(format!("there is no symbol {}", index.0)))?;
        let section = self.symbols.symbol_section(LE, symbol, index)?;
        Ok(Symbol {
            name: text(self.symbols.symbol_name(LE, symbol)?)?,
            section: section.map(|section| section.0),
            value: symbol.st_value(LE),
            size: symbol.st_size(LE),
        })
    }

    /// The relocations of one section, by offset.
    pub(crate) fn relocations(&self, owner: SectionIndex) -> Result<Vec<Relocation<'a>>, Error> {
        let mut found = Vec::new();
        for table in self.attached(owner) {
            for entry in self.relocation_entries(table)? {
                found.push(Relocation {
                    offset: entry.r_offset(LE),
                    kind: entry.r_type(LE, false),
                    symbol: self.symbol(SymbolIndex(entry.r_sym(LE, false) as usize))?,
                    addend: entry.r_addend(LE),
                });
            }
        }
        found.sort_by_key(|relocation| relocation.offset);
        Ok(found)
    }

    pub(crate) fn relocation_entries(
        &self,
        table: &Section,
    ) -> Result<Vec<elf::Rela64<LE>>, Error> {
        if let Some((entries, _)) = table.rel(LE, self.bytes)? {
            return Ok(entries.iter().cloned().map(Into::into).collect());
        }
        let with_addends = table.rela(LE, self.bytes)?;
        Ok(with_addends.map_or(Vec::new(), |(entries, _)| entries.to_vec()))
    }
}
