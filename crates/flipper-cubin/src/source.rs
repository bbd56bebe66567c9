//! Reading parts of a file, so that a large library is never in memory whole.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use crate::error::{Error, fits};

/// Where a container's bytes come from.
#[derive(Debug)]
pub(crate) enum Source<'a> {
    Memory(&'a [u8]),
    File(File),
    /// Several files end to end, each with where it starts.
    Members(Vec<(u64, Member)>),
}

#[derive(Clone, Debug)]
pub(crate) enum Member {
    /// It is opened for each read, as a folder may hold more files than can be open at once.
    File(PathBuf),
    /// A stretch of a temporary file, from this offset on.
    Spooled(Arc<File>, u64),
}

/// A stretch of a source: all of it, an archive member, a section or a fatbin's body.
#[derive(Clone, Copy)]
pub(crate) struct Window<'a> {
    pub source: &'a Source<'a>,
    /// The distance from the start of the source.
    pub start: u64,
    pub length: u64,
}

impl Source<'_> {
    /// Fills `buffer` from `start`. The caller has checked the bounds.
    pub fn fill(&self, start: u64, buffer: &mut [u8]) -> io::Result<()> {
        match self {
            Source::Memory(bytes) => {
                let mut rest = bytes.get(start as usize..).unwrap_or_default();
                io::Read::read_exact(&mut rest, buffer)
            }
            Source::File(file) => file.read_exact_at(buffer, start),
            Source::Members(members) => {
                let passed = members.partition_point(|(first, _)| *first <= start);
                match members[..passed]
                    .last()
                    .ok_or(io::ErrorKind::UnexpectedEof)?
                {
                    (first, Member::File(path)) => {
                        File::open(path)?.read_exact_at(buffer, start - first)
                    }
                    (first, Member::Spooled(file, at)) => {
                        file.read_exact_at(buffer, at + start - first)
                    }
                }
            }
        }
    }
}

impl<'a> Window<'a> {
    /// The `length` bytes at `start` of this window, or an error that says how `what` is cut off.
    pub fn part(self, start: u64, length: u64, what: &str) -> Result<Window<'a>, Error> {
        fits(self.length, start, length, || what.into())?;
        Ok(Window {
            source: self.source,
            start: self.start + start,
            length,
        })
    }

    /// What is left after the first `count` bytes.
    pub fn after(self, count: u64) -> Window<'a> {
        let count = count.min(self.length);
        Window {
            source: self.source,
            start: self.start + count,
            length: self.length - count,
        }
    }

    /// The distance of the window's end from the start of the source.
    pub fn end(self) -> u64 {
        self.start + self.length
    }

    /// The first `count` bytes, or all of them if there are fewer.
    pub fn head(self, count: u64) -> Result<Vec<u8>, Error> {
        let mut bytes = vec![0; count.min(self.length) as usize];
        self.source.fill(self.start, &mut bytes)?;
        Ok(bytes)
    }
}

/// Lets `object` parse the headers of a window.
pub(crate) struct Cursor<'a> {
    window: Window<'a>,
    position: u64,
}

impl<'a> Cursor<'a> {
    pub fn cache(window: Window<'a>) -> object::ReadCache<Cursor<'a>> {
        object::ReadCache::new(Cursor {
            window,
            position: 0,
        })
    }
}

impl object::ReadCacheOps for Cursor<'_> {
    fn len(&mut self) -> Result<u64, ()> {
        Ok(self.window.length)
    }

    fn seek(&mut self, position: u64) -> Result<u64, ()> {
        self.position = position;
        Ok(position)
    }

    fn read(&mut self, buffer: &mut [u8]) -> Result<usize, ()> {
        let rest = self.window.after(self.position);
        let count = rest.length.min(buffer.len() as u64) as usize;
        let filled = rest.source.fill(rest.start, &mut buffer[..count]);
        self.position += count as u64;
        filled.map(|()| count).map_err(drop)
    }

    fn read_exact(&mut self, buffer: &mut [u8]) -> Result<(), ()> {
        (self.read(buffer)? == buffer.len()).then_some(()).ok_or(())
    }
}
