//! Fatbins: a header, then one entry for each target and kind of code.

use std::ops::Range;
use std::sync::Arc;

use flipper_sass::{Suffix, Target};

use crate::source::Window;
use crate::unpack::Packing;
use crate::{Entry, Error, Kind, concat};

pub(crate) const MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();

const HEADER_BYTES: u64 = 16;
pub(crate) const ENTRY_HEADER_BYTES: u64 = 64;
/// How much is read at a time of the zeros that a linker puts between fatbins.
const PADDING_STEP: u64 = 4096;

// The fields of an entry's header.
const KIND: Range<usize> = 0..2;
pub(crate) const HEADER_SIZE: Range<usize> = 4..8;
pub(crate) const PADDED_BYTES: Range<usize> = 8..16;
const COMPRESSED_BYTES: Range<usize> = 16..20;
const SM: Range<usize> = 28..32;
const FLAGS: Range<usize> = 40..48;
pub(crate) const UNPACKED_BYTES: Range<usize> = 56..64;

const LZ4: u64 = 0x2000;
const ZSTD: u64 = 0x8000;
const ARCHITECTURE_SPECIFIC: u64 = 0x10_0000;
const FAMILY_SPECIFIC: u64 = 0x20_0000;

/// Where an entry's header starts in the file, and where its padding ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slot {
    pub start: u64,
    pub end: u64,
}

/// Lists the entries of the fatbins that fill `window` back to back.
pub(crate) fn list_all(
    window: Window<'_>,
    place: &Arc<str>,
    entries: &mut Vec<Entry>,
) -> Result<(), Error> {
    let mut position = 0;
    while position < window.length {
        let ahead = window.after(position).head(PADDING_STEP)?;
        match ahead.iter().position(|&byte| byte != 0) {
            Some(zeros) => position = list(window, position + zeros as u64, place, entries)?,
            None => position += PADDING_STEP,
        }
    }
    Ok(())
}

/// Lists the entries of the fatbin at `start` of `window`, and returns where it ends.
pub(crate) fn list(
    window: Window<'_>,
    start: u64,
    place: &Arc<str>,
    entries: &mut Vec<Entry>,
) -> Result<u64, Error> {
    let header = window.part(start, HEADER_BYTES, "a fatbin's header")?;
    let at = header.start;
    let header = header.head(HEADER_BYTES)?;
    let header_bytes = get(&header, 6..8);
    if header[..4] != MAGIC || header_bytes < HEADER_BYTES {
        return Err(Error::Damaged(format!(
            "a fatbin should start at byte {at} of the file, but none does"
        )));
    }
    let body = window.part(start + header_bytes, get(&header, 8..16), "a fatbin")?;
    let mut rest = body;
    while rest.length > 0 {
        let found = read_entry(rest, place)
            .map_err(|error| error.inside(format!("the fatbin entry at byte {}", rest.start)))?;
        rest = rest.after(found[0].span().end - rest.start);
        entries.extend(found);
    }
    Ok(body.end() - window.start)
}

/// The entry at the start of `window`, or those that it concatenates.
fn read_entry(window: Window<'_>, place: &Arc<str>) -> Result<Vec<Entry>, Error> {
    let header = entry_header(window)?;
    let header_bytes = get(&header, HEADER_SIZE);
    let padded_bytes = get(&header, PADDED_BYTES);
    let flags = get(&header, FLAGS);
    let size = get(&header, UNPACKED_BYTES);
    if header_bytes < ENTRY_HEADER_BYTES {
        return Err(Error::Damaged(format!(
            "its header declares {header_bytes} bytes, and needs {ENTRY_HEADER_BYTES}"
        )));
    }
    let mut stored = window.part(header_bytes, padded_bytes, "its payload")?;
    let packing = match (flags & ZSTD != 0, flags & LZ4 != 0) {
        (true, _) => Packing::Zstd { size },
        (_, true) => Packing::Lz4 { size },
        _ => Packing::Raw,
    };
    if packing != Packing::Raw {
        stored = stored.part(0, get(&header, COMPRESSED_BYTES), "its compressed payload")?;
    }
    let entry = Entry {
        target: target(&header),
        packing,
        slot: Some(Slot {
            start: window.start,
            end: window.start + header_bytes + padded_bytes,
        }),
        ..Entry::new(kind(&header), stored, place)
    };
    match get(&header, KIND) == concat::KIND && packing != Packing::Raw {
        true => concat::parts(window.part(0, header_bytes, "its header")?, &entry),
        false => Ok(vec![entry]),
    }
}

/// The part that every entry's header has.
pub(crate) fn entry_header(window: Window<'_>) -> Result<Vec<u8>, Error> {
    let header = window.part(0, ENTRY_HEADER_BYTES, "its header")?;
    header.head(ENTRY_HEADER_BYTES)
}

/// Writes a payload's sizes into its entry's header.
pub(crate) fn set_sizes(header: &mut [u8], padded: u64, compressed: Option<u64>) {
    set(header, PADDED_BYTES, padded);
    if let Some(compressed) = compressed {
        set(header, COMPRESSED_BYTES, compressed);
    }
}

/// An entry's header, with the kind of compression that `other` has.
pub(crate) fn packed_like(header: &[u8], other: &[u8]) -> Vec<u8> {
    let flags = get(header, FLAGS) | get(other, FLAGS) & (LZ4 | ZSTD);
    let mut header = header.to_vec();
    set(&mut header, FLAGS, flags);
    header
}

pub(crate) fn kind(header: &[u8]) -> Kind {
    match get(header, KIND) {
        1 => Kind::Ptx,
        2 => Kind::Cubin,
        8 => Kind::Lto,
        _ => Kind::Unknown,
    }
}

pub(crate) fn target(header: &[u8]) -> Option<Target> {
    let (sm, flags) = (get(header, SM), get(header, FLAGS));
    let suffix = if flags & ARCHITECTURE_SPECIFIC != 0 {
        Suffix::Architecture
    } else if flags & FAMILY_SPECIFIC != 0 {
        Suffix::Family
    } else {
        Suffix::None
    };
    (10..1000).contains(&sm).then_some(Target {
        sm: sm as u16,
        suffix,
    })
}

/// A header's little-endian field of up to eight bytes.
pub(crate) fn get(header: &[u8], field: Range<usize>) -> u64 {
    let mut bytes = [0; 8];
    bytes[..field.len()].copy_from_slice(&header[field]);
    u64::from_le_bytes(bytes)
}

pub(crate) fn set(header: &mut [u8], field: Range<usize>, value: u64) {
    let width = field.len();
    header[field].copy_from_slice(&value.to_le_bytes()[..width]);
}
