//! Fatbins: a header, then one entry for each target and kind of code.

use std::ops::Range;
use std::sync::Arc;

use flipper_sass::{Suffix, Target};

use crate::source::Window;
use crate::unpack::Packing;
use crate::{Entry, Error, Kind};

pub(crate) const MAGIC: [u8; 4] = 0xba55_ed50_u32.to_le_bytes();

const HEADER_BYTES: u64 = 16;
const ENTRY_HEADER_BYTES: u64 = 64;
/// How much is read at a time of the zeros that a linker puts between fatbins.
const PADDING_STEP: u64 = 4096;

const PADDED_BYTES: Range<usize> = 8..16;
const COMPRESSED_BYTES: Range<usize> = 16..20;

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
    let header_bytes = number(&header[6..8]);
    if header[..4] != MAGIC || header_bytes < HEADER_BYTES {
        return Err(Error::Damaged(format!(
            "a fatbin should start at byte {at} of the file, but none does"
        )));
    }
    let body = window.part(start + header_bytes, number(&header[8..]), "a fatbin")?;
    let mut rest = body;
    while rest.length > 0 {
        let (entry, size) = read_entry(rest, place)
            .map_err(|error| error.inside(format!("the fatbin entry at byte {}", rest.start)))?;
        entries.push(entry);
        rest = rest.after(size);
    }
    Ok(body.end() - window.start)
}

/// The entry at the start of `window`, and how many bytes it takes with its header and padding.
fn read_entry(window: Window<'_>, place: &Arc<str>) -> Result<(Entry, u64), Error> {
    let header = window.part(0, ENTRY_HEADER_BYTES, "its header")?;
    let header = header.head(ENTRY_HEADER_BYTES)?;
    let kind = match number(&header[..2]) {
        1 => Kind::Ptx,
        2 => Kind::Cubin,
        8 => Kind::Lto,
        _ => Kind::Unknown,
    };
    let header_bytes = number(&header[4..8]);
    let padded_bytes = number(&header[PADDED_BYTES]);
    let compressed_bytes = number(&header[COMPRESSED_BYTES]);
    let flags = number(&header[40..48]);
    let size = number(&header[56..64]);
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
        stored = stored.part(0, compressed_bytes, "its compressed payload")?;
    }
    let entry = Entry {
        target: target(number(&header[28..32]), flags),
        packing,
        slot: Some(Slot {
            start: window.start,
            end: window.start + header_bytes + padded_bytes,
        }),
        ..Entry::new(kind, stored, place)
    };
    Ok((entry, header_bytes + padded_bytes))
}

/// Writes a payload's sizes into its entry's header.
pub(crate) fn set_sizes(header: &mut [u8], padded: u64, compressed: Option<u32>) {
    header[PADDED_BYTES].copy_from_slice(&padded.to_le_bytes());
    if let Some(compressed) = compressed {
        header[COMPRESSED_BYTES].copy_from_slice(&compressed.to_le_bytes());
    }
}

fn target(sm: u64, flags: u64) -> Option<Target> {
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

/// A little-endian number of up to eight bytes.
fn number(field: &[u8]) -> u64 {
    let mut bytes = [0; 8];
    bytes[..field.len()].copy_from_slice(field);
    u64::from_le_bytes(bytes)
}
