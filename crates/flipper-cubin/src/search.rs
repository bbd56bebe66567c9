//! Finding GPU code that a program keeps among its ordinary data, where no table lists it.

use std::sync::Arc;

use memchr::memmem;
use object::LittleEndian as LE;
use object::read::elf::FileHeader;

use crate::cubin::{EM_CUDA, Header};
use crate::source::Window;
use crate::{Entry, Error, fatbin};

/// A fatbin's magic number, version and header size.
const FATBIN: &[u8] = b"\x50\xed\x55\xba\x01\x00\x10\x00";
/// The start of a 64-bit little-endian ELF file.
const ELF: &[u8] = b"\x7fELF\x02\x01\x01";
const CHUNK_BYTES: u64 = 1 << 20;

/// The fatbin entries and bare cubins of `file` that are not among the `known` ones.
pub(crate) fn search(file: Window<'_>, known: &[Entry]) -> Result<Vec<Entry>, Error> {
    let place: Arc<str> = "unlisted data".into();
    let mut known: Vec<_> = known
        .iter()
        .filter(|entry| entry.target.is_some())
        .collect();
    known.sort_by_key(|entry| entry.offset);
    let mut found = Vec::new();
    let mut start = 0;
    // Only the gaps are searched. The header of a known fatbin lies in one, but its body does not.
    for entry in known {
        let gap = file.part(start, entry.offset.saturating_sub(start), "a gap")?;
        search_gap(gap, &place, &mut found)?;
        start = entry.offset + entry.stored_bytes;
    }
    search_gap(file.after(start), &place, &mut found)?;
    Ok(found)
}

fn search_gap(gap: Window<'_>, place: &Arc<str>, found: &mut Vec<Entry>) -> Result<(), Error> {
    let mut resume = 0;
    for chunk_start in (0..gap.length).step_by(CHUNK_BYTES as usize) {
        let overlap = FATBIN.len() as u64;
        let chunk = gap.after(chunk_start).head(CHUNK_BYTES + overlap)?;
        let mut hits: Vec<_> = memmem::find_iter(&chunk, FATBIN).collect();
        hits.extend(memmem::find_iter(&chunk, ELF));
        hits.sort_unstable();
        for hit in hits {
            let start = chunk_start + hit as u64;
            if start < resume {
                continue;
            }
            let count = found.len();
            let end = if chunk[hit..].starts_with(FATBIN) {
                fatbin::list(gap, start, place, found)
            } else {
                list_cubin(gap, start, place, found)
            };
            match end {
                Ok(end) => resume = end,
                Err(error @ Error::Io(_)) => return Err(error),
                // Programs that read or write these formats hold the magic numbers too.
                Err(_) => found.truncate(count),
            }
        }
    }
    Ok(())
}

/// Lists the cubin at `start` and returns where it ends, which is with the later of its two tables.
fn list_cubin(
    gap: Window<'_>,
    start: u64,
    place: &Arc<str>,
    found: &mut Vec<Entry>,
) -> Result<u64, Error> {
    let head = gap.after(start).head(size_of::<Header>() as u64)?;
    let header = Header::parse(head.as_slice())?;
    let machine = header.e_machine(LE);
    if machine != EM_CUDA {
        return Err(Error::HostElf { machine });
    }
    let end = |start: u64, count: u16, size: u16| {
        start.saturating_add(u64::from(count) * u64::from(size))
    };
    let sections = end(
        header.e_shoff(LE),
        header.e_shnum(LE),
        header.e_shentsize(LE),
    );
    let segments = end(
        header.e_phoff(LE),
        header.e_phnum(LE),
        header.e_phentsize(LE),
    );
    let length = sections.max(segments);
    found.push(Entry::bare(gap.part(start, length, "a cubin")?, place)?);
    Ok(start + length)
}
