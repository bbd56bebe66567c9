//! Why a file could not be read.

/// A fault in a cubin or container. It gives the cause; the caller adds the file's name.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The bytes do not start like an ELF file.
    #[error("not a cubin: it does not start with an ELF header")]
    NotElf,
    /// The bytes are an ELF file for a CPU.
    #[error("not a cubin: it is a host ELF file (machine {machine})")]
    HostElf {
        /// The file's `e_machine`.
        machine: u16,
    },
    /// Something ends past the end of the bytes that should hold it.
    #[error("truncated: {what} ends at byte {needed}, but there are only {available} bytes")]
    Truncated {
        /// The part that is cut off.
        what: String,
        /// Where that part ends.
        needed: u64,
        /// How many bytes there are.
        available: u64,
    },
    /// The file contradicts itself or its format.
    #[error("damaged: {0}")]
    Damaged(String),
    /// The file is of no kind that holds GPU code.
    #[error("not a cubin, fatbin, ELF file or archive: {0}")]
    Unrecognised(&'static str),
    /// A file or cubin is past the stated limit.
    #[error("{what} of {size} bytes is over the limit of {limit}")]
    TooLarge {
        /// What is too large.
        what: &'static str,
        /// Its real or declared size.
        size: u64,
        /// The most that is read.
        limit: u64,
    },
    /// A patched cubin compresses worse than the original, and nothing else can give way.
    #[error(
        "patched and recompressed, it is {excess} bytes too large for its fatbin, which holds \
         nothing that could make room; rebuild with `nvcc -no-compress`, or patch the cubin that \
         `cuobjdump -xelf` extracts"
    )]
    NoRoom {
        /// How many bytes are missing.
        excess: usize,
    },
    /// The fault lies in one part of a container.
    #[error("{place}: {cause}")]
    Inside {
        /// The archive member or fatbin entry.
        place: String,
        /// What is wrong with it.
        cause: Box<Error>,
    },
    /// The system could not read the file.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl Error {
    /// Says in which part of a container this fault lies.
    pub fn inside(self, place: impl ToString) -> Error {
        Error::Inside {
            place: place.to_string(),
            cause: Box::new(self),
        }
    }
}

impl From<object::Error> for Error {
    fn from(error: object::Error) -> Error {
        Error::Damaged(error.to_string())
    }
}

/// The `size` bytes at `start`, or an error that says how `what` is cut off.
pub(crate) fn slice(
    bytes: &[u8],
    start: u64,
    size: u64,
    what: impl FnOnce() -> String,
) -> Result<&[u8], Error> {
    fits(bytes.len() as u64, start, size, what)?;
    Ok(&bytes[start as usize..][..size as usize])
}

/// Checks that `size` bytes at `start` end within `available` bytes.
pub(crate) fn fits(
    available: u64,
    start: u64,
    size: u64,
    what: impl FnOnce() -> String,
) -> Result<(), Error> {
    let needed = start.saturating_add(size);
    if needed > available {
        return Err(Error::Truncated {
            what: what(),
            needed,
            available,
        });
    }
    Ok(())
}
