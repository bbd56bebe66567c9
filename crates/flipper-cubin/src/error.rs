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
    let end = start.saturating_add(size);
    if end > bytes.len() as u64 {
        return Err(Error::Truncated {
            what: what(),
            needed: end,
            available: bytes.len() as u64,
        });
    }
    Ok(&bytes[start as usize..end as usize])
}
