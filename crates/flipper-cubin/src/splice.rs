//! Writing changed cubins back into their fatbin, which keeps its size and place.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ops::Range;

use crate::fatbin::{self, Slot};
use crate::pack::{Effort, pack};
use crate::unpack::Packing;
use crate::{Container, Entry, Error, Kind, Unpacker, concat};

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

/// An entry that is to be written, with its new bytes if it has any.
type Member<'a> = (&'a Entry, Option<&'a [u8]>);

/// One header and payload of the fatbin that is being written.
struct Piece<'a> {
    /// One, unless they are concatenated.
    members: Vec<Member<'a>>,
    header: Vec<u8>,
    payload: Vec<u8>,
    /// How the payload was made. `None` if it is as it was, with its padding.
    effort: Option<Effort>,
}

impl Container<'_> {
    /// The entries, one fatbin at a time. An entry outside any fatbin is a group of its own.
    ///
    /// The driver loads one entry of each group.
    pub fn groups(&self) -> impl Iterator<Item = &[Entry]> {
        let touch = |a: Slot, b: Slot| a.end == b.start || a == b;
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
        let entries = Vec::from_iter(group.iter().zip(fates));
        for stored in entries.chunk_by(|a, b| a.0.offset == b.0.offset) {
            let members = Vec::from_iter(stored.iter().filter_map(|&(entry, fate)| match fate {
                Fate::Keep => Some((entry, None)),
                Fate::Replace(bytes) => Some((entry, Some(&bytes[..]))),
                Fate::Remove => None,
            }));
            if stored.iter().all(|(_, fate)| matches!(fate, Fate::Keep)) {
                pieces.push(self.untouched(members)?);
            } else if !members.is_empty() {
                pieces.push(self.repacked(members, Effort::Quick)?);
            }
        }
        let offset = group[0].span().start;
        let room = (group[group.len() - 1].span().end - offset) as usize;
        let mut splice = Splice {
            offset,
            ..Splice::default()
        };
        if evict_first {
            self.evict(&mut pieces, room, &mut splice)?;
        }
        self.make_room(&mut pieces, room, &mut splice)?;
        let spare = room - total(&pieces);
        let padded = pieces.iter().position(Piece::is_replaced);
        let padded = padded.expect("an entry is replaced");
        for (index, piece) in pieces.into_iter().enumerate() {
            piece.write(if index == padded { spare } else { 0 }, &mut splice.bytes);
        }
        Ok(splice)
    }

    fn read(&self, Range { start, end }: Range<u64>) -> Result<Vec<u8>, Error> {
        self.whole().after(start).head(end - start)
    }

    fn untouched<'p>(&self, members: Vec<Member<'p>>) -> Result<Piece<'p>, Error> {
        let entry = members[0].0;
        Ok(Piece {
            members,
            header: self.read(entry.span().start..entry.offset)?,
            payload: self.read(entry.offset..entry.span().end)?,
            effort: None,
        })
    }

    fn repacked<'p>(&self, members: Vec<Member<'p>>, effort: Effort) -> Result<Piece<'p>, Error> {
        let first = members[0].0;
        let (mut contents, mut parts) = (Cow::from(&[][..]), Vec::new());
        let mut unpacker = Unpacker::default();
        for &(entry, replacement) in &members {
            assert!(replacement.is_none_or(|bytes| bytes.len() as u64 == entry.size()));
            match replacement {
                Some(bytes) if contents.is_empty() => contents = bytes.into(),
                Some(bytes) => contents.to_mut().extend(bytes),
                None => contents.to_mut().extend(unpacker.unpack(self, entry)?),
            }
            if let Some(part) = &entry.part {
                parts.push((self.read(part.header.clone())?, part.size));
            }
        }
        let header = self.read(first.span().start..first.offset)?;
        Ok(Piece {
            members,
            header: match first.part {
                Some(_) => concat::header(&header, parts),
                None => header,
            },
            payload: pack(first.packing, &contents, effort)?,
            effort: Some(effort),
        })
    }

    /// Compresses a piece again, and says whether that saved room.
    fn tighten(&self, piece: &mut Piece<'_>, effort: Effort) -> Result<bool, Error> {
        let tighter = self.repacked(piece.members.clone(), effort)?;
        let saves = tighter.size() < piece.size();
        if saves {
            *piece = tighter;
        }
        Ok(saves)
    }

    fn make_room(
        &self,
        pieces: &mut Vec<Piece<'_>>,
        room: usize,
        splice: &mut Splice,
    ) -> Result<(), Error> {
        for effort in [Effort::Firm, Effort::Utmost] {
            for index in 0..pieces.len() {
                if pieces[index].effort.is_some() && total(pieces) > room {
                    self.tighten(&mut pieces[index], effort)?;
                }
            }
        }
        for index in 0..pieces.len() {
            let (entry, before) = (pieces[index].members[0].0, pieces[index].size());
            let is_packed_cubin = entry.kind == Kind::Cubin && entry.packing != Packing::Raw;
            if total(pieces) <= room || pieces[index].effort.is_some() || !is_packed_cubin {
                continue;
            }
            if self.tighten(&mut pieces[index], Effort::Utmost)? {
                let members = pieces[index].members.iter();
                splice
                    .recompressed
                    .extend(members.map(|member| member.0.clone()));
            }
            // A fatbin that was built at the highest level has nothing to gain from this slow work.
            if before - pieces[index].size() < before / 100 {
                break;
            }
        }
        self.evict(pieces, room, splice)?;
        match total(pieces).saturating_sub(room) {
            0 => Ok(()),
            excess => Err(Error::NoRoom { excess }),
        }
    }

    /// Leaves out cubins for other architectures until the rest fit, or there are no more.
    fn evict(
        &self,
        pieces: &mut Vec<Piece<'_>>,
        room: usize,
        splice: &mut Splice,
    ) -> Result<(), Error> {
        while total(pieces) > room
            && let Some((index, evicted)) = most_distant(pieces)
        {
            let mut piece = pieces.remove(index);
            piece.members.retain(|(entry, _)| *entry != evicted);
            if !piece.members.is_empty() {
                let effort = piece.effort.unwrap_or(Effort::Utmost);
                pieces.insert(index, self.repacked(piece.members, effort)?);
            }
            splice.recompressed.retain(|entry| entry != evicted);
            splice.evicted.push(evicted.clone());
        }
        Ok(())
    }
}

impl Piece<'_> {
    fn is_replaced(&self) -> bool {
        self.members.iter().any(|(_, bytes)| bytes.is_some())
    }

    /// Whether the payload is a bare compressed stream, still to be padded.
    fn is_repacked(&self) -> bool {
        self.members[0].0.packing != Packing::Raw && self.effort.is_some()
    }

    fn size(&self) -> usize {
        let alignment = if self.is_repacked() { ALIGNMENT } else { 1 };
        self.header.len() + self.payload.len().next_multiple_of(alignment)
    }

    fn write(mut self, spare: usize, out: &mut Vec<u8>) {
        let padded = self.size() - self.header.len() + spare;
        if self.members[0].0.slot.is_some() {
            let compressed = self.is_repacked().then_some(self.payload.len() as u64);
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

/// The kept cubin whose architecture is furthest from those of the replaced ones, the older on a
/// tie, with the index of its piece.
fn most_distant<'p>(pieces: &[Piece<'p>]) -> Option<(usize, &'p Entry)> {
    let sm = |entry: &Entry| Some(entry.target?.sm);
    let members = pieces.iter().enumerate();
    let members =
        members.flat_map(|(index, piece)| piece.members.iter().map(move |member| (index, member)));
    let replaced = members.clone().filter(|(_, (_, bytes))| bytes.is_some());
    let replaced = Vec::from_iter(replaced.filter_map(|(_, (entry, _))| sm(entry)));
    let cubins = members.filter(|(_, (entry, _))| entry.kind == Kind::Cubin);
    let ranked = cubins.filter_map(|(index, &(entry, _))| {
        let own = sm(entry)?;
        let distance = replaced.iter().map(|&to| own.abs_diff(to)).min()?;
        (distance > 0).then_some(((distance, Reverse(own)), index, entry))
    });
    let furthest = ranked.max_by_key(|&(rank, ..)| rank);
    furthest.map(|(_, index, entry)| (index, entry))
}
