//! Writing changed cubins back into their fatbin, which keeps its size and place.

use std::cmp::Reverse;

use crate::fatbin::{self, Slot};
use crate::unpack::Packing;
use crate::{Container, Entry, Error, Kind, Unpacker};

/// Payloads are padded to a multiple of this.
const ALIGNMENT: usize = 8;

/// What becomes of one entry.
#[derive(Clone, Debug)]
pub enum Fate {
    /// It stays, unless its room is needed.
    Keep,
    /// It is left out.
    Remove,
    /// It gets these unpacked bytes, which must be as many as it had.
    Replace(Vec<u8>),
}

/// Bytes to write over a copy of the container.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Splice {
    /// Where they go in the file.
    pub offset: u64,
    /// The new bytes.
    pub bytes: Vec<u8>,
    /// Kept entries that were compressed harder to make room. They unpack as before.
    pub recompressed: Vec<Entry>,
    /// Kept cubins that had to be left out to make room.
    pub evicted: Vec<Entry>,
}

#[derive(Clone, Copy)]
enum Effort {
    Quick,
    Utmost,
}

/// An entry of the fatbin that is being written.
struct Piece<'a> {
    entry: &'a Entry,
    header: Vec<u8>,
    payload: Vec<u8>,
    replacement: Option<&'a [u8]>,
    tightened: bool,
}

impl Container<'_> {
    /// The entries, one fatbin at a time. An entry outside any fatbin is a group of its own.
    ///
    /// The driver loads one entry of each group.
    pub fn groups(&self) -> impl Iterator<Item = &[Entry]> {
        let touch = |a: Slot, b: Slot| a.end == b.start;
        self.entries()
            .chunk_by(move |a, b| a.slot.zip(b.slot).is_some_and(|(a, b)| touch(a, b)))
    }

    /// Rewrites one of [`Container::groups`], with a fate for each of its entries.
    ///
    /// Every entry keeps its kind of compression. If the new cubins do not fit, they are compressed
    /// harder, then the other entries are, and last the cubins for other architectures are left
    /// out, the most distant first.
    ///
    /// # Panics
    /// If no entry is replaced, or the fates or a replacement have the wrong length.
    pub fn splice(&self, group: &[Entry], fates: &[Fate]) -> Result<Splice, Error> {
        self.splice_as(group, fates, false)
    }

    /// Like [`Container::splice`]. With `evict_first`, cubins for other architectures are left out
    /// before anything is compressed harder, which is much quicker and does for a single GPU.
    pub fn splice_as(
        &self,
        group: &[Entry],
        fates: &[Fate],
        evict_first: bool,
    ) -> Result<Splice, Error> {
        assert_eq!(group.len(), fates.len());
        let mut pieces = Vec::new();
        for (entry, fate) in group.iter().zip(fates) {
            match fate {
                Fate::Keep => pieces.push(self.piece(entry, None)?),
                Fate::Replace(bytes) => pieces.push(self.piece(entry, Some(bytes))?),
                Fate::Remove => {}
            }
        }
        let offset = group[0].span().start;
        let room = (group[group.len() - 1].span().end - offset) as usize;
        let mut splice = Splice {
            offset,
            ..Splice::default()
        };
        if evict_first {
            evict(&mut pieces, room, &mut splice);
        }
        self.make_room(&mut pieces, room, &mut splice)?;
        let spare = room - total(&pieces);
        let padded = pieces.iter().position(|piece| piece.replacement.is_some());
        let padded = padded.expect("an entry is replaced");
        for (index, piece) in pieces.into_iter().enumerate() {
            piece.write(if index == padded { spare } else { 0 }, &mut splice.bytes);
        }
        Ok(splice)
    }

    fn piece<'p>(
        &self,
        entry: &'p Entry,
        replacement: Option<&'p [u8]>,
    ) -> Result<Piece<'p>, Error> {
        let read = |start, length| self.whole().after(start).head(length);
        let start = entry.span().start;
        Ok(Piece {
            entry,
            header: read(start, entry.offset - start)?,
            payload: match replacement {
                Some(bytes) => pack(entry, bytes, Effort::Quick)?,
                None => read(entry.offset, entry.span().end - entry.offset)?,
            },
            replacement,
            tightened: false,
        })
    }

    fn make_room(
        &self,
        pieces: &mut Vec<Piece<'_>>,
        room: usize,
        splice: &mut Splice,
    ) -> Result<(), Error> {
        for index in 0..pieces.len() {
            if let Some(bytes) = pieces[index].replacement.filter(|_| total(pieces) > room) {
                pieces[index].tighten(bytes)?;
            }
        }
        let mut unpacker = Unpacker::default();
        for index in 0..pieces.len() {
            let (entry, before) = (pieces[index].entry, pieces[index].size());
            let is_packed_cubin = entry.kind == Kind::Cubin && entry.packing != Packing::Raw;
            if total(pieces) <= room || pieces[index].replacement.is_some() || !is_packed_cubin {
                continue;
            }
            if pieces[index].tighten(unpacker.unpack(self, entry)?)? {
                splice.recompressed.push(entry.clone());
            }
            // A fatbin that was built at the highest level has nothing to gain from this slow work.
            if before - pieces[index].size() < before / 100 {
                break;
            }
        }
        evict(pieces, room, splice);
        match total(pieces).saturating_sub(room) {
            0 => Ok(()),
            excess => Err(Error::NoRoom { excess }),
        }
    }
}

/// Leaves out cubins for other architectures until the rest fit, or there are no more.
fn evict(pieces: &mut Vec<Piece<'_>>, room: usize, splice: &mut Splice) {
    while total(pieces) > room
        && let Some(index) = most_distant(pieces)
    {
        let evicted = pieces.remove(index).entry;
        splice.recompressed.retain(|entry| entry != evicted);
        splice.evicted.push(evicted.clone());
    }
}

impl Piece<'_> {
    /// Whether the payload is a bare compressed stream, still to be padded.
    fn is_repacked(&self) -> bool {
        self.entry.packing != Packing::Raw && (self.replacement.is_some() || self.tightened)
    }

    fn size(&self) -> usize {
        let alignment = if self.is_repacked() { ALIGNMENT } else { 1 };
        self.header.len() + self.payload.len().next_multiple_of(alignment)
    }

    /// Compresses `unpacked` as hard as can be, and says whether that saved room.
    fn tighten(&mut self, unpacked: &[u8]) -> Result<bool, Error> {
        let payload = pack(self.entry, unpacked, Effort::Utmost)?;
        let saves = self.header.len() + payload.len().next_multiple_of(ALIGNMENT) < self.size();
        if saves {
            (self.payload, self.tightened) = (payload, true);
        }
        Ok(saves)
    }

    fn write(mut self, spare: usize, out: &mut Vec<u8>) {
        let padded = self.size() - self.header.len() + spare;
        if self.entry.slot.is_some() {
            let compressed = self.is_repacked().then_some(self.payload.len() as u32);
            fatbin::set_sizes(&mut self.header, padded as u64, compressed);
        }
        self.payload.resize(padded, 0);
        out.extend(self.header);
        out.extend(self.payload);
    }
}

fn total(pieces: &[Piece<'_>]) -> usize {
    pieces.iter().map(Piece::size).sum()
}

/// The kept cubin whose architecture is furthest from those of the replaced ones, the older on a tie.
fn most_distant(pieces: &[Piece<'_>]) -> Option<usize> {
    let sm = |piece: &Piece<'_>| Some(piece.entry.target?.sm);
    let replaced = pieces.iter().filter(|piece| piece.replacement.is_some());
    let distance = |from: u16| {
        replaced
            .clone()
            .filter_map(sm)
            .map(|to| from.abs_diff(to))
            .min()
    };
    let cubins = pieces
        .iter()
        .enumerate()
        .filter(|(_, piece)| piece.entry.kind == Kind::Cubin);
    let ranked = cubins
        .filter_map(|(index, piece)| Some((distance(sm(piece)?)?, Reverse(sm(piece)), index)));
    ranked
        .max()
        .filter(|&(distance, ..)| distance > 0)
        .map(|(.., index)| index)
}

fn pack(entry: &Entry, bytes: &[u8], effort: Effort) -> Result<Vec<u8>, Error> {
    assert_eq!(bytes.len() as u64, entry.size());
    let lz4 = |level| {
        let mode = lz4::block::CompressionMode::HIGHCOMPRESSION(level);
        lz4::block::compress(bytes, Some(mode), false)
    };
    Ok(match (entry.packing, effort) {
        (Packing::Raw, _) => bytes.to_vec(),
        (Packing::Lz4 { .. }, Effort::Quick) => lz4(6)?,
        (Packing::Lz4 { .. }, Effort::Utmost) => lz4(12)?,
        (Packing::Zstd { .. }, Effort::Quick) => zstd::bulk::compress(bytes, 9)?,
        (Packing::Zstd { .. }, Effort::Utmost) => zstd::bulk::compress(bytes, 22)?,
    })
}
