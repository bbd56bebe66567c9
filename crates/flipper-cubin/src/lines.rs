//! A cubin's line table: where in the source each instruction comes from.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use gimli::{
    AttributeValue, DebugLine, DebugLineOffset, DwLne, EndianSlice, IncompleteLineProgram,
    LineInstruction, LineProgramHeader, LineRow, LittleEndian, Reader as _,
};

use object::read::elf::SectionHeader;

use crate::{Cubin, Error};

type Reader<'a> = EndianSlice<'a, LittleEndian>;

const ADDRESS_BYTES: u8 = 8;
/// NVIDIA's own instruction of a line program. It says that the next rows were inlined, and starts
/// with the number of the caller's row in their sequence, from 1, or with 0 for none.
const INLINED_AT: DwLne = DwLne(0x90);
/// How the names of the sections that only tools read start, after any `.nv.merc`.
const DEBUG_PREFIXES: [&str; 3] = [".debug_", ".nv_debug_", ".note.nv.tkinfo"];
/// No compiler inlines so deeply, and a damaged table should not cost more.
const MAX_FRAMES: usize = 256;

/// What `-lineinfo`, `-G` and Triton record. It is empty for a cubin that was built without.
#[derive(Debug, Default)]
pub struct Lines {
    rows: Vec<Row>,
    /// By address, the row that holds from there on. `None` ends a function.
    starts: Vec<(u64, Option<usize>)>,
}

#[derive(Debug)]
struct Row {
    /// `None` where the compiler gave no line.
    place: Option<(Arc<str>, u32)>,
    /// An earlier row: the call that this one was inlined at.
    caller: Option<usize>,
}

/// Every code section starts at 0, so here each is given addresses of its own.
fn address(section: usize, offset: u64) -> u64 {
    ((section as u64) << 32).wrapping_add(offset)
}

impl Cubin<'_> {
    /// Reads the line table.
    pub fn lines(&self) -> Result<Lines, Error> {
        self.line_table(".debug_line")
    }

    /// The same for the lines of [`Cubin::ptx_text`].
    pub fn ptx_lines(&self) -> Result<Lines, Error> {
        self.line_table(".nv_debug_line_sass")
    }

    /// The PTX that a cubin with lines keeps. Each line ends in a zero byte, and lacks its comment.
    pub fn ptx_text(&self) -> &[u8] {
        let found = (self.sections).section_by_name(object::LittleEndian, b".nv_debug_ptx_txt");
        found.map_or(&[], |(_, section)| self.contents(section))
    }

    fn line_table(&self, name: &str) -> Result<Lines, Error> {
        let mut lines = Lines::default();
        let table = self.relocated_line_table(name)?;
        let programs = DebugLine::new(&table, LittleEndian);
        let damaged = |error| Error::Damaged(format!("its line table: {error}"));
        let mut start = 0;
        while table[start..].iter().any(|&byte| byte != 0) {
            let program = programs.program(DebugLineOffset(start), ADDRESS_BYTES, None, None);
            let program = program.map_err(damaged)?;
            let header = program.header();
            start += usize::from(header.format().initial_length_size()) + header.unit_length();
            lines.run(program).map_err(damaged)?;
        }
        // One function may end where the next begins. Of several rows, the last one holds.
        lines.starts.sort_by_key(|&(at, row)| (at, row));
        Ok(lines)
    }

    /// The name and place in the file of each section that only tools read: the debugging
    /// information, and the note on what compiled it. None overlaps code or data.
    pub fn debug_sections(&self) -> Result<Vec<(&str, Range<usize>)>, Error> {
        let (mut found, mut loaded) = (Vec::new(), Vec::new());
        for section in self.sections.iter() {
            let name = self.section_name(section)?;
            let start = section.sh_offset(object::LittleEndian) as usize;
            let place = start..start.saturating_add(self.contents(section).len());
            let is_debug = DEBUG_PREFIXES.iter().any(|prefix| {
                let own = name.strip_prefix(".nv.merc").unwrap_or(name);
                own.starts_with(prefix)
            });
            if place.is_empty() {
                continue;
            } else if is_debug {
                found.push((name, place));
            } else {
                loaded.push(place);
            }
        }
        let overlap = |a: &Range<usize>, b: &Range<usize>| a.start < b.end && b.start < a.end;
        found.retain(|(_, place)| !loaded.iter().any(|other| overlap(place, other)));
        Ok(found)
    }

    /// Where in the file its line tables name folders, and where they name files.
    pub fn line_table_names(&self) -> Result<[Vec<Range<usize>>; 2], Error> {
        let (mut folders, mut files) = (Vec::new(), Vec::new());
        let whole = Reader::new(self.bytes, LittleEndian);
        let place = |name: AttributeValue<Reader<'_>>| match name {
            AttributeValue::String(text) => {
                Some(text.offset_from(whole)..text.offset_from(whole) + text.len())
            }
            _ => None,
        };
        for (name, table) in self.debug_sections()? {
            if !name.contains("debug_line") {
                continue;
            }
            let (programs, mut start) = (DebugLine::new(&self.bytes[table], LittleEndian), 0);
            while let Ok(program) =
                programs.program(DebugLineOffset(start), ADDRESS_BYTES, None, None)
            {
                let header = program.header();
                start += usize::from(header.format().initial_length_size()) + header.unit_length();
                folders.extend(
                    header
                        .include_directories()
                        .iter()
                        .copied()
                        .filter_map(place),
                );
                files.extend(
                    header
                        .file_names()
                        .iter()
                        .filter_map(|file| place(file.path_name())),
                );
            }
        }
        Ok([folders, files])
    }

    fn relocated_line_table(&self, name: &str) -> Result<Vec<u8>, Error> {
        let found = (self.sections).section_by_name(object::LittleEndian, name.as_bytes());
        let Some((index, section)) = found else {
            return Ok(Vec::new());
        };
        let mut table = self.contents(section).to_vec();
        for relocation in self.relocations(index)? {
            let rest = table.get_mut(relocation.offset as usize..);
            let place = rest.and_then(|rest| rest.first_chunk_mut());
            // A function that the linker dropped stays at address 0, where no code is.
            if let (Some(place), Some(section)) = (place, relocation.symbol.section) {
                let addend = match relocation.addend {
                    0 => u64::from_le_bytes(*place),
                    addend => addend as u64,
                };
                let offset = relocation.symbol.value.wrapping_add(addend);
                *place = address(section, offset).to_le_bytes();
            }
        }
        Ok(table)
    }
}

impl Lines {
    /// The file of each row, with repeats.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        let places = self.rows.iter().flat_map(|row| &row.place);
        places.map(|(file, _)| &**file)
    }

    /// Whether any instruction of this code section has a line.
    pub fn covers(&self, section: usize) -> bool {
        let first = (self.starts).partition_point(|&(at, _)| at < address(section, 0));
        (self.starts.get(first)).is_some_and(|&(at, _)| at < address(section + 1, 0))
    }

    /// The file and line of the instruction at `offset` of a code section, and then those of each
    /// call that it was inlined at, from the inside out.
    pub fn at(&self, section: usize, offset: u32) -> impl Iterator<Item = (&Arc<str>, u32)> {
        let wanted = address(section, offset.into());
        let passed = self.starts.partition_point(|&(at, _)| at <= wanted);
        let innermost = self.starts[..passed].last().and_then(|&(_, row)| row);
        let rows = std::iter::successors(innermost, |&row| self.rows[row].caller);
        let places = rows.take(MAX_FRAMES).flat_map(|row| &self.rows[row].place);
        places.map(|(file, line)| (file, *line))
    }

    /// gimli's own iterator of rows would pass over [`INLINED_AT`].
    fn run(&mut self, mut program: IncompleteLineProgram<Reader<'_>>) -> gimli::Result<()> {
        let mut instructions = program.header().instructions();
        let mut row = LineRow::new(program.header());
        let mut paths = HashMap::new();
        let (mut sequence, mut caller) = (self.rows.len(), None);
        while let Some(instruction) = instructions.next_instruction(program.header())? {
            if let LineInstruction::UnknownExtended(INLINED_AT, mut operands) = instruction {
                let index = (operands.read_uleb128()? as usize).checked_sub(1);
                caller = index.and_then(|index| (sequence..self.rows.len()).nth(index));
            }
            if !row.execute(instruction, &mut program)? {
                continue;
            }
            let header = program.header();
            if row.end_sequence() {
                self.starts.push((row.address(), None));
                (sequence, caller) = (self.rows.len(), None);
            } else {
                let file = row.file_index();
                let file = paths.entry(file).or_insert_with(|| path(header, file));
                let line = row.line().and_then(|line| line.get().try_into().ok());
                self.starts.push((row.address(), Some(self.rows.len())));
                let place = file.clone().zip(line);
                self.rows.push(Row { place, caller });
            }
            row.reset(header);
        }
        Ok(())
    }
}

fn path(header: &LineProgramHeader<Reader<'_>>, index: u64) -> Option<Arc<str>> {
    let text = |value| match value {
        AttributeValue::String(text) => Some(Reader::to_string_lossy(&text)),
        _ => None,
    };
    // The table of a cubin's own PTX names no file.
    if header.file_names().is_empty() {
        return Some("".into());
    }
    let file = header.file(index)?;
    let name = text(file.path_name())?;
    Some(match file.directory(header).and_then(text) {
        Some(folder) if !name.starts_with('/') => format!("{folder}/{name}").into(),
        _ => name.into(),
    })
}
