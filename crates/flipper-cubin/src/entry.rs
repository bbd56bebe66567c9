//! One piece of GPU code in a container.

use std::fmt;
use std::sync::Arc;

use flipper_sass::Target;

use crate::concat::Part;
use crate::fatbin::Slot;
use crate::source::Window;
use crate::unpack::{Packing, check_size};
use crate::{Cubin, Error};

/// What an entry holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// Machine code.
    Cubin,
    /// PTX, which the driver compiles at load.
    Ptx,
    /// Compiler IR for link-time optimisation.
    Lto,
    /// A fatbin entry of a kind not known here, or an archive member that is no object file.
    Unknown,
}

/// One cubin, PTX text or other piece of a container. Its text says where it lies.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// What it holds.
    pub kind: Kind,
    /// Its place among the container's entries of that kind, from 1.
    pub number: usize,
    /// The architecture that the container gives for it.
    pub target: Option<Target>,
    /// The archive member and section that hold it. It is empty if there is neither.
    pub place: Arc<str>,
    /// Where its stored bytes start in the file.
    pub offset: u64,
    /// How many bytes are stored, compressed or not. Concatenated entries share theirs.
    pub stored_bytes: u64,
    /// Whether it is relocatable code that a linked file keeps beside what the linker made of it.
    /// The driver never loads it.
    pub is_unlinked_copy: bool,
    pub(crate) packing: Packing,
    pub(crate) slot: Option<Slot>,
    pub(crate) part: Option<Part>,
}

impl Entry {
    /// An entry that is stored as it is, and that the container has yet to number.
    pub(crate) fn new(kind: Kind, stored: Window<'_>, place: &Arc<str>) -> Entry {
        Entry {
            kind,
            number: 0,
            target: None,
            place: place.clone(),
            offset: stored.start,
            stored_bytes: stored.length,
            is_unlinked_copy: false,
            packing: Packing::Raw,
            slot: None,
            part: None,
        }
    }

    /// The entry of a cubin that has no fatbin around it.
    pub(crate) fn bare(stored: Window<'_>, place: &Arc<str>) -> Result<Entry, Error> {
        check_size(stored.length)?;
        let target = Cubin::parse(&stored.head(stored.length)?)?.target();
        Ok(Entry {
            target: Some(target),
            ..Entry::new(Kind::Cubin, stored, place)
        })
    }

    /// The bytes of the file that it takes, with any header and padding.
    pub(crate) fn span(&self) -> Slot {
        self.slot.unwrap_or(Slot {
            start: self.offset,
            end: self.offset + self.stored_bytes,
        })
    }

    /// Its size when unpacked, as the container declares it.
    pub fn size(&self) -> u64 {
        (self.part.as_ref()).map_or(self.payload_size(), |part| part.size)
    }

    /// The same, with any entries that are concatenated with it.
    pub(crate) fn payload_size(&self) -> u64 {
        match self.packing {
            Packing::Raw => self.stored_bytes,
            Packing::Lz4 { size } | Packing::Zstd { size } => size,
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Kind::Cubin => "cubin",
            Kind::Ptx => "PTX",
            Kind::Lto => "LTO IR",
            Kind::Unknown => "unknown entry",
        })
    }
}

/// Such as `cubin 3 (sm_90) in kernels.o, .nv_fatbin`.
impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.number)?;
        if let Some(target) = self.target {
            write!(f, " ({target})")?;
        }
        if !self.place.is_empty() {
            write!(f, " in {}", self.place)?;
        }
        Ok(())
    }
}
