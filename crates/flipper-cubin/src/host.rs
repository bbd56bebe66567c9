//! Host files: objects, libraries and executables with fatbin sections, and archives of them.

use std::sync::Arc;

use object::read::archive::ArchiveFile;
use object::read::elf::{FileHeader, SectionHeader};
use object::{LittleEndian as LE, archive, elf};

use crate::cubin::{EM_CUDA, Header, Section, check_sections, is_zero_filled, machine};
use crate::source::{Cursor, Window};
use crate::{Entry, Error, Kind, fatbin};

/// The sections for linked and for relocatable code.
const FATBIN_SECTIONS: [&str; 2] = [".nv_fatbin", RELOCATABLE];
const RELOCATABLE: &str = "__nv_relfatbin";
/// CuPy's cache puts so many hex digits of a hash before a cubin.
const CUPY_HASH_BYTES: usize = 40;

/// Lists the entries of a whole file.
pub(crate) fn list_file(file: Window<'_>, entries: &mut Vec<Entry>) -> Result<(), Error> {
    if file.head(archive::MAGIC.len() as u64)? == archive::MAGIC {
        list_archive(file, entries)
    } else {
        list_object(file, &"".into(), entries)
    }
}

/// Whether a file that starts like this could be one that [`list_file`] takes.
pub(crate) fn may_hold_code(head: &[u8]) -> bool {
    let after_hash = head.get(CUPY_HASH_BYTES..).unwrap_or_default();
    let magics = [&archive::MAGIC[..], &fatbin::MAGIC, &elf::ELFMAG];
    magics.iter().any(|magic| head.starts_with(magic)) || after_hash.starts_with(&elf::ELFMAG)
}

fn list_archive(file: Window<'_>, entries: &mut Vec<Entry>) -> Result<(), Error> {
    let cache = Cursor::cache(file);
    let archive = ArchiveFile::parse(&cache)?;
    for member in archive.members() {
        let member = member?;
        let name = String::from_utf8_lossy(member.name()).into();
        let (start, length) = member.file_range();
        let window = file.part(start, length, &format!("member {name}"))?;
        match list_object(window, &name, entries) {
            Err(Error::Unrecognised(_)) => entries.push(Entry::new(Kind::Unknown, window, &name)),
            listed => listed.map_err(|error| error.inside(&name))?,
        }
    }
    // A cut between two members shows only in the symbol index, which names those that are gone.
    for symbol in archive.symbols()?.into_iter().flatten() {
        let header = size_of::<archive::Header>() as u64;
        file.part(symbol?.offset().0, header, "a member's header")?;
    }
    Ok(())
}

/// Lists the entries of a cubin, a fatbin or a host ELF file.
fn list_object(file: Window<'_>, place: &Arc<str>, entries: &mut Vec<Entry>) -> Result<(), Error> {
    let head = file.head(size_of::<Header>() as u64)?;
    if head.starts_with(&fatbin::MAGIC) {
        return fatbin::list_all(file, place, entries);
    }
    if let Some((hash, rest)) = head.split_at_checked(CUPY_HASH_BYTES)
        && hash.iter().all(u8::is_ascii_hexdigit)
        && rest.starts_with(&elf::ELFMAG)
    {
        entries.push(Entry::bare(file.after(hash.len() as u64), place)?);
        return Ok(());
    }
    if !head.starts_with(&elf::ELFMAG) {
        return Err(Error::Unrecognised(describe(&head)));
    }
    if machine(&head)? == EM_CUDA {
        entries.push(Entry::bare(file, place)?);
        return Ok(());
    }
    if head[4..6] != [elf::ELFCLASS64, elf::ELFDATA2LSB] {
        return Err(Error::Unrecognised("it is 32-bit or big-endian"));
    }
    let first = entries.len();
    for (name, section) in fatbin_sections(file)? {
        let place = match &**place {
            "" => name.into(),
            member => format!("{member}, {name}").into(),
        };
        fatbin::list_all(section, &place, entries).map_err(|error| error.inside(name))?;
    }
    let is_unlinked = |entry: &Entry| entry.place.ends_with(RELOCATABLE);
    let own = &mut entries[first..];
    if own
        .iter()
        .any(|entry| entry.kind == Kind::Cubin && !is_unlinked(entry))
    {
        own.iter_mut()
            .for_each(|entry| entry.is_unlinked_copy = is_unlinked(entry));
    }
    Ok(())
}

/// The fatbin sections of a host ELF file, in the file's order.
fn fatbin_sections(file: Window<'_>) -> Result<Vec<(&'static str, Window<'_>)>, Error> {
    let cache = Cursor::cache(file);
    let header = Header::parse(&cache)?;
    let table_bytes = u64::from(header.e_shnum(LE)) * size_of::<Section>() as u64;
    file.part(header.e_shoff(LE), table_bytes, "the section table")?;
    let sections = header.section_headers(LE, &cache)?;
    if sections.is_empty() {
        return Err(Error::Unrecognised("its section table was stripped"));
    }
    check_sections(sections, file.length)?;
    let names = sections.get(header.shstrndx(LE, &cache)? as usize);
    let names = names.ok_or_else(|| Error::Damaged("its sections have no names".into()))?;
    let names = names.data(LE, &cache)?;

    let mut found = Vec::new();
    for section in sections.iter().filter(|section| !is_zero_filled(section)) {
        let name = names.get(section.sh_name(LE) as usize..);
        let name = name.ok_or_else(|| Error::Damaged("a section's name is lost".into()))?;
        let is_named =
            |wanted: &&str| matches!(name.strip_prefix(wanted.as_bytes()), Some([0, ..]));
        if let Some(name) = FATBIN_SECTIONS.into_iter().find(is_named) {
            let window = file.part(section.sh_offset(LE), section.sh_size(LE), name)?;
            found.push((name, window));
        }
    }
    found.sort_by_key(|(_, window)| window.start);
    if found.windows(2).any(|two| two[0].1.end() > two[1].1.start) {
        return Err(Error::Damaged("its fatbin sections overlap".into()));
    }
    Ok(found)
}

/// What a file that holds no machine code seems to be, from its first bytes.
fn describe(head: &[u8]) -> &'static str {
    match head {
        [] => "it is empty",
        [b'P', b'K', ..] => "it is a zip file or a wheel; unpack it first",
        [b'M', b'Z', ..] => "it is a Windows program or library",
        [b'/', b'/', ..] | [b'.', b'v', b'e', b'r', ..] => {
            "it is source code or PTX; `nvcc -cubin` or `ptxas` makes a cubin of it"
        }
        _ if head.starts_with(&archive::THIN_MAGIC) => "it is a thin archive; name its members",
        _ => "it starts like none of them",
    }
}
