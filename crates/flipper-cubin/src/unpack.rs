//! Reading and decompressing one entry.

use std::io;

use memmap2::MmapMut;

use crate::{Container, Entry, Error};

/// The largest cubin that is read, packed or unpacked: 1 GiB.
pub const MAX_CUBIN_BYTES: u64 = 1 << 30;

/// Large enough that a buffer is seldom replaced, which would fault its pages in again.
const FIRST_BUFFER_BYTES: usize = 64 << 20;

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
    stored: Buffer,
    unpacked: Buffer,
    zstd: zstd::bulk::Decompressor<'static>,
}

impl Unpacker {
    /// The bytes of one of `container`'s entries. They last until the next call.
    pub fn unpack<'a>(
        &'a mut self,
        container: &'a Container<'_>,
        entry: &Entry,
    ) -> Result<&'a [u8], Error> {
        check_size(entry.stored_bytes.max(entry.payload_size()))?;
        let stored = self.stored.room(entry.stored_bytes as usize)?;
        container.source.fill(entry.offset, stored)?;
        let size = entry.payload_size() as usize;
        let (written, unpacked) = match entry.packing {
            Packing::Raw => return Ok(stored),
            Packing::Lz4 { .. } => {
                let possible = entry
                    .payload_size()
                    .min(entry.stored_bytes * LZ4_BEST_RATIO);
                let room = self.unpacked.room(possible as usize)?;
                let written = lz4::block::decompress_to_buffer(stored, Some(possible as i32), room);
                (
                    written.map_err(|error| Error::Damaged(format!("LZ4: {error}")))?,
                    room,
                )
            }
            Packing::Zstd { .. } => {
                let room = self.unpacked.room(size)?;
                let written = self.zstd.decompress_to_buffer(stored, room);
                (
                    written.map_err(|error| Error::Damaged(format!("zstd: {error}")))?,
                    room,
                )
            }
        };
        if written != size {
            return Err(Error::Damaged(format!(
                "it unpacks to {written} bytes, but declares {size}"
            )));
        }
        (entry.part.as_ref()).map_or(Ok(unpacked), |part| part.of(unpacked))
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

/// Memory that the system zeroes page by page as it is written, so that a size that is declared and
/// never filled costs nothing.
#[derive(Default)]
struct Buffer(Option<MmapMut>);

impl Buffer {
    /// Its first `size` bytes.
    fn room(&mut self, size: usize) -> io::Result<&mut [u8]> {
        let map = match self.0.take().filter(|map| map.len() >= size) {
            Some(map) => map,
            None => {
                let map = MmapMut::map_anon(size.max(FIRST_BUFFER_BYTES))?;
                // Faulting in small pages is a large part of decompressing into them.
                #[cfg(target_os = "linux")]
                drop(map.advise(memmap2::Advice::HugePage));
                map
            }
        };
        Ok(&mut self.0.insert(map)[..size])
    }
}
