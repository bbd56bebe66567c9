//! Reading and decompressing one entry.

use crate::source::Source;
use crate::{Container, Entry, Error};

/// The largest cubin that is read, packed or unpacked: 1 GiB.
pub const MAX_CUBIN_BYTES: u64 = 1 << 30;

/// LZ4 spends at least one byte on each 255 that it writes.
const LZ4_BEST_RATIO: u64 = 255;

/// How an entry is stored, with the size that it declares when unpacked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Packing {
    Raw,
    Lz4 { size: u64 },
    Zstd { size: u64 },
}

/// Unpacks one entry after another into the same memory. Give each thread its own.
#[derive(Default)]
pub struct Unpacker {
    stored: Vec<u8>,
    unpacked: Vec<u8>,
    zstd: zstd::bulk::Decompressor<'static>,
}

impl Unpacker {
    /// The bytes of one of `container`'s entries. They last until the next call.
    pub fn unpack<'a>(
        &'a mut self,
        container: &'a Container<'_>,
        entry: &Entry,
    ) -> Result<&'a [u8], Error> {
        check_size(entry.stored_bytes.max(entry.size()))?;
        let stored = read(&container.source, entry, &mut self.stored)?;
        let size = entry.size() as usize;
        let written = match entry.packing {
            Packing::Raw => return Ok(stored),
            Packing::Lz4 { .. } => {
                let possible = entry.size().min(entry.stored_bytes * LZ4_BEST_RATIO);
                let room = room(&mut self.unpacked, possible as usize);
                lz4_flex::block::decompress_into(stored, room)
                    .map_err(|error| Error::Damaged(format!("LZ4: {error}")))?
            }
            Packing::Zstd { .. } => {
                let room = room(&mut self.unpacked, size);
                self.zstd
                    .decompress_to_buffer(stored, room)
                    .map_err(|error| Error::Damaged(format!("zstd: {error}")))?
            }
        };
        if written != size {
            return Err(Error::Damaged(format!(
                "it unpacks to {written} bytes, but declares {size}"
            )));
        }
        Ok(&self.unpacked[..size])
    }
}

pub(crate) fn check_size(size: u64) -> Result<(), Error> {
    if size > MAX_CUBIN_BYTES {
        return Err(Error::TooLarge {
            what: "a cubin",
            size,
            limit: MAX_CUBIN_BYTES,
        });
    }
    Ok(())
}

fn read<'a>(
    source: &Source<'_>,
    entry: &Entry,
    buffer: &'a mut Vec<u8>,
) -> Result<&'a [u8], Error> {
    let stored = room(buffer, entry.stored_bytes as usize);
    source.fill(entry.offset, stored)?;
    Ok(stored)
}

/// The first `size` bytes of `buffer`. A new buffer is zeroed by the system page by page as it is
/// written, so a size that is declared and never filled costs nothing.
fn room(buffer: &mut Vec<u8>, size: usize) -> &mut [u8] {
    if buffer.len() < size {
        *buffer = vec![0; size];
    }
    &mut buffer[..size]
}
