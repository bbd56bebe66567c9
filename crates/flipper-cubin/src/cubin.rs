//! A cubin's headers: its bounds, its target and its tables.

use flipper_sass::{Suffix, Target};
use object::elf::{self, FileHeader64, SectionHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, SectionTable, SymbolTable};
use object::{LittleEndian as LE, SectionIndex};

use crate::error::{Error, fits, slice};
use crate::info;

pub(crate) type Header = FileHeader64<LE>;
pub(crate) type Section = SectionHeader64<LE>;

pub(crate) const EM_CUDA: u16 = 190;
/// The OS ABI whose flags hold the SM number in their lowest byte.
const FIRST_OS_ABI: u8 = 0x33;
const SHT_COMPAT: u32 = 0x7000_0086;
const COMPAT_ARCHITECTURE_SPECIFIC: u8 = 9;

/// Section types that take no room in the file. Relocatable cubins have their own for global,
/// local, shared and reserved shared memory.
const ZERO_FILLED: [u32; 6] = [
    elf::SHT_NULL,
    elf::SHT_NOBITS,
    0x7000_0007,
    0x7000_0009,
    0x7000_000a,
    0x7000_0015,
];

/// One ELF file of GPU code, borrowed from its bytes.
#[derive(Clone)]
pub struct Cubin<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) header: &'a Header,
    pub(crate) sections: SectionTable<'a, Header>,
    pub(crate) symbols: SymbolTable<'a, Header>,
    target: Target,
}

impl<'a> Cubin<'a> {
    /// Reads the headers, and checks that all they point at lies inside `bytes`.
    ///
    /// The driver takes a cubin with no length, so only bytes that pass may be handed to it.
    pub fn parse(bytes: &'a [u8]) -> Result<Cubin<'a>, Error> {
        let machine = machine(bytes)?;
        if machine != EM_CUDA {
            return Err(Error::HostElf { machine });
        }
        let header = Header::parse(bytes)?;
        header.endian()?;
        let sections = section_table(header, bytes)?;
        check_segments(header, bytes)?;
        check_sections(sections.iter().as_slice(), bytes.len() as u64)?;
        let code = sections.iter().filter(|section| is_code(section));
        if code.map(|section| section.sh_size(LE)).sum::<u64>() > bytes.len() as u64 {
            return Err(Error::Damaged("its code sections overlap".into()));
        }
        let mut cubin = Cubin {
            bytes,
            header,
            sections,
            symbols: sections.symbols(LE, bytes, elf::SHT_SYMTAB)?,
            target: Target::new(0),
        };
        cubin.target = cubin.read_target()?;
        Ok(cubin)
    }

    /// The whole file.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The architecture that the code is for. A bare cubin does not record the `f` suffix.
    pub fn target(&self) -> Target {
        self.target
    }

    /// Whether the code has yet to be linked, which can undo a patch.
    pub fn is_relocatable(&self) -> bool {
        self.header.e_type(LE) == elf::ET_REL
    }

    fn read_target(&self) -> Result<Target, Error> {
        let flags = self.header.e_flags(LE);
        let (sm, mut specific) = match self.header.e_ident.os_abi {
            FIRST_OS_ABI => (flags & 0xff, flags & 0x800 != 0),
            _ => (flags >> 8 & 0xff, flags & 0x8 != 0),
        };
        if sm < 10 {
            return Err(Error::Damaged(format!(
                "the ELF flags {flags:#x} name no architecture"
            )));
        }
        if let Some(compat) = self.sections.iter().find(|s| s.sh_type(LE) == SHT_COMPAT) {
            specific |= info::records(self.contents(compat))?.iter().any(|record| {
                record.attribute == COMPAT_ARCHITECTURE_SPECIFIC && record.value.first() == Some(&1)
            });
        }
        Ok(Target {
            sm: sm as u16,
            suffix: if specific {
                Suffix::Architecture
            } else {
                Suffix::None
            },
        })
    }

    /// The bytes that a section has in the file.
    pub(crate) fn contents(&self, section: &Section) -> &'a [u8] {
        if is_zero_filled(section) {
            return &[];
        }
        // `parse` checked these bounds.
        &self.bytes[section.sh_offset(LE) as usize..][..section.sh_size(LE) as usize]
    }

    pub(crate) fn section_name(&self, section: &Section) -> Result<&'a str, Error> {
        text(self.sections.section_name(LE, section)?)
    }

    /// The sections that describe the section `owner`. Names are not unique, so this goes by index.
    pub(crate) fn attached(&self, owner: SectionIndex) -> impl Iterator<Item = &'a Section> {
        self.sections.iter().filter(move |section| {
            section.sh_info(LE) as usize == owner.0
                && !is_code(section)
                && section.sh_type(LE) != elf::SHT_SYMTAB
        })
    }
}

impl std::fmt::Debug for Cubin<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Cubin({}, {} bytes)", self.target, self.bytes.len())
    }
}

/// An ELF file's `e_machine`.
pub(crate) fn machine(bytes: &[u8]) -> Result<u16, Error> {
    if !bytes.starts_with(&elf::ELFMAG) {
        return Err(Error::NotElf);
    }
    let size = size_of::<Header>() as u64;
    let header = slice(bytes, 0, size, || "the ELF header".into())?;
    Ok(u16::from_le_bytes([header[18], header[19]]))
}

fn section_table<'a>(header: &Header, bytes: &'a [u8]) -> Result<SectionTable<'a, Header>, Error> {
    // A count of zero means that the first entry holds the count.
    let size = u64::from(header.e_shnum(LE).max(1)) * size_of::<Section>() as u64;
    slice(bytes, header.e_shoff(LE), size, || {
        "the section table".into()
    })?;
    let sections = header.sections(LE, bytes)?;
    if sections.is_empty() {
        return Err(Error::Damaged("the ELF file has no section table".into()));
    }
    Ok(sections)
}

fn check_segments(header: &Header, bytes: &[u8]) -> Result<(), Error> {
    let size = header.phnum(LE, bytes)? as u64 * u64::from(header.e_phentsize(LE));
    slice(bytes, header.e_phoff(LE), size, || {
        "the program header table".into()
    })?;
    for (index, segment) in header.program_headers(LE, bytes)?.iter().enumerate() {
        let (start, size) = segment.file_range(LE);
        slice(bytes, start, size, || format!("segment {index}"))?;
    }
    Ok(())
}

/// Checks that every section of a cubin or host file lies within its `length`.
pub(crate) fn check_sections(sections: &[Section], length: u64) -> Result<(), Error> {
    for (index, section) in sections.iter().enumerate() {
        if !is_zero_filled(section) {
            let what = || format!("section {index}");
            fits(length, section.sh_offset(LE), section.sh_size(LE), what)?;
        }
    }
    Ok(())
}

pub(crate) fn is_zero_filled(section: &Section) -> bool {
    ZERO_FILLED.contains(&section.sh_type(LE))
}

pub(crate) fn is_code(section: &Section) -> bool {
    section.sh_type(LE) == elf::SHT_PROGBITS
        && section.sh_flags(LE) & u64::from(elf::SHF_EXECINSTR) != 0
}

pub(crate) fn text(name: &[u8]) -> Result<&str, Error> {
    str::from_utf8(name).map_err(|_| Error::Damaged("a name is not UTF-8".into()))
}
