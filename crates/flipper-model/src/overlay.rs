//! Global memory that borrows its buffers, and copies a page when the kernel first writes to it.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use crate::{Memory, Program};

const PAGE: usize = 4096;
/// What the system may give at once for a page that is touched.
const HUGE_PAGE: usize = 2 << 20;
/// How far from a buffer an address may be for a message to name the buffer.
const NEAR: u64 = 1 << 36;

/// As a [`Memory`], but a run costs only the pages that it writes, so many can share their inputs.
#[derive(Clone, Debug, Default)]
pub struct Overlay<'a> {
    /// In order of address.
    bases: Vec<Base<'a>>,
    /// One for each base.
    copies: Vec<Pages>,
}

#[derive(Clone, Debug)]
struct Base<'a> {
    name: Cow<'a, str>,
    address: u64,
    bytes: Cow<'a, [u8]>,
}

/// The pages of a buffer that have been written. Both fields are empty until one is.
#[derive(Clone, Debug, Default)]
struct Pages {
    /// As long as the buffer. The system gives it memory only where it is touched.
    bytes: Vec<u8>,
    is_copied: Vec<bool>,
    /// What has been done to each byte, if that is being noted.
    uses: Vec<u8>,
}

const READ: u8 = 1;
const WRITTEN: u8 = 2;
const READ_BACK: u8 = 4;

/// What the runs since [`Overlay::note_uses`] did. An atomic counts as a write alone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Uses {
    /// The addresses that were written, in order,
    pub written: Vec<Range<u64>>,
    /// and those of them that were never read.
    pub unread: Vec<Range<u64>>,
    /// Whether any byte was read after it was written.
    pub reads_back: bool,
}

/// What a run left in one buffer.
#[derive(Debug, Default)]
pub struct Contents<'a> {
    base: Cow<'a, [u8]>,
    pages: Pages,
}

/// An [`Overlay`] as a warp reaches it.
pub(crate) struct Global<'a> {
    bases: &'a [Base<'a>],
    copies: &'a mut [Pages],
}

impl Pages {
    #[inline]
    fn has(&self, byte: usize) -> bool {
        self.is_copied.get(byte / PAGE) == Some(&true)
    }

    #[inline]
    fn open(&mut self, base: &[u8], range: Range<usize>) -> &mut [u8] {
        for page in range.start / PAGE..range.end.div_ceil(PAGE) {
            if !self.has(page * PAGE) {
                self.copy(base, page);
            }
        }
        &mut self.bytes[range]
    }

    #[cold]
    fn copy(&mut self, base: &[u8], page: usize) {
        if self.bytes.is_empty() {
            self.bytes = vec![0; base.len()];
            self.is_copied = vec![false; base.len().div_ceil(PAGE)];
        }
        let range = page * PAGE..base.len().min((page + 1) * PAGE);
        self.bytes[range.clone()].copy_from_slice(&base[range]);
        self.is_copied[page] = true;
    }

    fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        let starts = (0..self.bytes.len()).step_by(PAGE);
        (starts.filter(|&start| self.has(start)))
            .map(|start| start..self.bytes.len().min(start + PAGE))
    }

    fn size(&self) -> usize {
        let stretches = self.is_copied.chunks(HUGE_PAGE / PAGE);
        let touched = stretches.filter(|stretch| stretch.contains(&true)).count();
        self.bytes.len().min(touched * HUGE_PAGE)
    }
}

impl<'a> Overlay<'a> {
    /// One that has the module's `__device__` variables, as they are when it is loaded.
    pub fn new(program: &Program) -> Overlay<'a> {
        let (mut variables, mut overlay) = (Memory::default(), Overlay::default());
        program.map_globals(&mut variables);
        for buffer in variables.buffers {
            overlay.insert(buffer.name.into(), buffer.address, buffer.bytes.into());
        }
        overlay
    }

    /// Maps a buffer, as [`Memory::map`] does.
    pub fn map(&mut self, name: &'a str, address: u64, bytes: &'a [u8]) {
        self.insert(name.into(), address, bytes.into());
    }

    fn insert(&mut self, name: Cow<'a, str>, address: u64, bytes: Cow<'a, [u8]>) {
        self.take(address);
        let index = self.bases.partition_point(|base| base.address < address);
        let base = Base {
            name,
            address,
            bytes,
        };
        self.bases.insert(index, base);
        self.copies.insert(index, Pages::default());
    }

    /// Unmaps the buffer that was mapped at `address`.
    pub fn take(&mut self, address: u64) -> Option<Contents<'a>> {
        let index = self.bases.iter().position(|base| base.address == address)?;
        Some(Contents {
            base: self.bases.remove(index).bytes,
            pages: self.copies.remove(index),
        })
    }

    /// Some bytes of one buffer, to read or to change.
    pub fn bytes_mut(&mut self, address: u64, size: usize) -> Option<&mut [u8]> {
        let (index, range) = find(&self.bases, address, size)?;
        Some(self.copies[index].open(&self.bases[index].bytes, range))
    }

    /// The pages of the buffer at `address` that may have changed, each with its place there.
    pub fn written_pages(&self, address: u64) -> impl Iterator<Item = (usize, &[u8])> {
        let all = self.bases.iter().zip(&self.copies);
        let own = all.filter(move |(base, _)| base.address == address);
        own.flat_map(|(_, pages)| {
            pages
                .ranges()
                .map(|range| (range.start, &pages.bytes[range]))
        })
    }

    /// The addresses of all the pages that may have changed, in order.
    pub fn written(&self) -> Vec<Range<u64>> {
        let mut all: Vec<Range<u64>> = Vec::new();
        for (base, pages) in self.bases.iter().zip(&self.copies) {
            for page in pages.ranges() {
                let [start, end] = [page.start, page.end].map(|at| base.address + at as u64);
                match all.last_mut() {
                    Some(last) if last.end == start => last.end = end,
                    _ => all.push(start..end),
                }
            }
        }
        all
    }

    /// Starts to note which bytes of the buffers that are mapped get read and written.
    pub fn note_uses(&mut self) {
        for (base, pages) in self.bases.iter().zip(&mut self.copies) {
            pages.uses = vec![0; base.bytes.len()];
        }
    }

    /// What has been noted.
    pub fn uses(&self) -> Uses {
        let mut all = Uses::default();
        for (base, pages) in self.bases.iter().zip(&self.copies) {
            let add = |ranges: &mut Vec<Range<u64>>, address: u64| match ranges.last_mut() {
                Some(last) if last.end == address && address > base.address => last.end += 1,
                _ => ranges.push(address..address + 1),
            };
            for at in pages.ranges().flatten() {
                let (uses, address) = (
                    pages.uses.get(at).copied().unwrap_or(0),
                    base.address + at as u64,
                );
                all.reads_back |= uses & READ_BACK != 0;
                if uses & WRITTEN != 0 {
                    add(&mut all.written, address);
                }
                if uses == WRITTEN {
                    add(&mut all.unread, address);
                }
            }
        }
        all
    }

    /// The memory that the copied pages may take.
    pub fn copied_bytes(&self) -> usize {
        self.copies.iter().map(Pages::size).sum()
    }

    pub(crate) fn global(&mut self) -> Global<'_> {
        Global {
            bases: &self.bases,
            copies: &mut self.copies,
        }
    }

    /// A hash of all that has changed.
    pub(crate) fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        for (base, pages) in self.bases.iter().zip(&self.copies) {
            for range in pages.ranges() {
                let now = &pages.bytes[range.clone()];
                if *now != base.bytes[range.clone()] {
                    (base.address, range.start, now).hash(&mut hasher);
                }
            }
        }
        hasher.finish()
    }

    /// What each buffer holds, in order of address, if it has been written to.
    pub(crate) fn into_written(self) -> Vec<Option<Vec<u8>>> {
        let all = self.bases.into_iter().zip(self.copies);
        all.map(|(Base { bytes: base, .. }, pages)| {
            (!pages.bytes.is_empty()).then(|| Contents { base, pages }.into_vec())
        })
        .collect()
    }
}

impl Contents<'_> {
    /// The bytes in each page but the last.
    pub const PAGE: usize = PAGE;

    /// The bytes in order, a page at a time. A page that was never written is the buffer's own.
    pub fn pages(&self) -> impl Iterator<Item = &[u8]> {
        let starts = (0..self.base.len()).step_by(PAGE);
        starts.map(|start| {
            let all = match self.pages.has(start) {
                true => &self.pages.bytes[start..],
                false => &self.base[start..],
            };
            &all[..all.len().min(PAGE)]
        })
    }

    /// The memory that the copied pages may take.
    pub fn copied_bytes(&self) -> usize {
        self.pages.size()
    }

    /// The bytes in one piece.
    fn into_vec(mut self) -> Vec<u8> {
        self.pages.open(&self.base, 0..self.base.len());
        self.pages.bytes
    }
}

impl<'a> From<Cow<'a, [u8]>> for Contents<'a> {
    fn from(base: Cow<'a, [u8]>) -> Contents<'a> {
        Contents {
            base,
            pages: Pages::default(),
        }
    }
}

/// The buffer that holds some bytes, and their place in it.
#[inline]
fn find(bases: &[Base<'_>], address: u64, size: usize) -> Option<(usize, Range<usize>)> {
    let index = bases.iter().rposition(|base| base.address <= address)?;
    let start = usize::try_from(address - bases[index].address).ok()?;
    let end = start.checked_add(size)?;
    (end <= bases[index].bytes.len()).then_some((index, start..end))
}

impl Global<'_> {
    #[inline]
    pub fn reborrow(&mut self) -> Global<'_> {
        Global {
            bases: self.bases,
            copies: self.copies,
        }
    }

    /// From one byte to a page.
    #[inline]
    pub fn read(&mut self, address: u64, size: usize) -> Option<&[u8]> {
        let (index, range) = find(self.bases, address, size)?;
        let (base, pages) = (&self.bases[index].bytes, &mut self.copies[index]);
        if let Some(uses) = pages.uses.get_mut(range.clone()) {
            uses.iter_mut().for_each(|byte| {
                *byte |= if *byte & WRITTEN == 0 {
                    READ
                } else {
                    READ_BACK
                }
            });
        }
        Some(match pages.has(range.start) || pages.has(range.end - 1) {
            true => pages.open(base, range),
            false => &base[range],
        })
    }

    #[inline]
    pub fn range(&mut self, address: u64, size: usize) -> Option<&mut [u8]> {
        let (index, range) = find(self.bases, address, size)?;
        if let Some(uses) = self.copies[index].uses.get_mut(range.clone()) {
            uses.iter_mut().for_each(|byte| *byte |= WRITTEN);
        }
        Some(self.copies[index].open(&self.bases[index].bytes, range))
    }

    /// Where an address lies with respect to the nearest buffer.
    pub fn describe(&self, address: u64) -> String {
        let distance = |buffer: &&Base<'_>| match address.checked_sub(buffer.address) {
            Some(past) => past.saturating_sub(buffer.bytes.len() as u64),
            None => buffer.address - address,
        };
        match self.bases.iter().min_by_key(distance) {
            Some(buffer) if distance(&buffer) < NEAR => format!(
                "byte {} of `{}`, which has {} bytes",
                address.wrapping_sub(buffer.address) as i64,
                buffer.name,
                buffer.bytes.len()
            ),
            _ => "near no buffer".to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_written_pages_are_copied() {
        let base = Vec::from_iter((0..HUGE_PAGE + 5).map(|at| at as u8));
        let mut overlay = Overlay::default();
        overlay.map("a", 0x1002, &base);
        let (second, untouched) = (0x1002 + PAGE as u64, overlay.digest());
        let mut global = overlay.global();
        assert_eq!(global.read(0x1004, 2), Some(&[2, 3][..]));
        assert_eq!(global.read(0x1002 + base.len() as u64 - 1, 2), None);
        global.range(second, 1).unwrap()[0] = 0;
        assert_eq!(
            (overlay.copied_bytes(), overlay.digest()),
            (HUGE_PAGE, untouched)
        );

        let mut global = overlay.global();
        global.range(second, 1).unwrap()[0] = 9;
        assert_eq!(global.read(second - 2, 4), Some(&[254, 255, 9, 1][..]));
        assert_ne!(overlay.digest(), untouched);
        let (contents, mut expected) = (overlay.take(0x1002).unwrap(), base.clone());
        expected[PAGE] = 9;
        assert_eq!(Vec::from_iter(contents.pages()).concat(), expected);
        assert_eq!(contents.into_vec(), expected);
    }
}
