//! Reading, hashing and writing whole files.

use std::fs::{File, Permissions};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::error::{Error, Result};
use super::parallel;
use super::temporary::{Temporary, undisturbed};

/// How the name of a [`Draft`] starts.
pub const DRAFT_PREFIX: &str = ".flipper-";
const BUFFER_BYTES: usize = 256 << 10;
/// How many buffers may wait to be written.
const PARTS_AHEAD: usize = 8;

/// A whole file, unless it is longer than `limit`.
pub fn read_bounded(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let file = File::open(path).map_err(|error| Error::file(path, error))?;
    read_open(file, path, limit)
}

pub(crate) fn read_open(file: File, path: &Path, limit: u64) -> Result<Vec<u8>> {
    let size = file.metadata().map_or(0, |metadata| metadata.len());
    check_size(path, size, limit)?;
    let mut bytes = Vec::new();
    let reserved = bytes.try_reserve_exact(size as usize);
    let no_room = |_| format!("there is not enough memory for its {} MiB", size >> 20);
    reserved.map_err(|error| Error::file(path, no_room(error)))?;
    let read = file.take(limit + 1).read_to_end(&mut bytes);
    read.map_err(|error| Error::file(path, error))?;
    check_size(path, bytes.len() as u64, limit).map(|()| bytes)
}

/// Refuses a file of `size` bytes if that is over `limit`.
pub fn check_size(path: &Path, size: u64, limit: u64) -> Result<()> {
    let too_long = || Error::file(path, format!("it is over the limit of {} MiB", limit >> 20));
    (size <= limit).then_some(()).ok_or_else(too_long)
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Hex digits that nobody can guess.
pub fn secret() -> String {
    // The standard library keys its hashers with 128 bits from the operating system.
    let [a, b] = [0, 1].map(|number| RandomState::new().hash_one(number));
    format!("{a:016x}{b:016x}")
}

/// The [`sha256`] of all that can be read, which is never held whole.
pub fn sha256_of(reader: impl Read) -> io::Result<String> {
    let mut reader = BufReader::with_capacity(1 << 16, reader);
    let mut hasher = Sha256::new();
    while let part @ [_, ..] = reader.fill_buf()? {
        let length = part.len();
        hasher.update(part);
        reader.consume(length);
    }
    Ok(hex::encode(hasher.finalize()))
}

/// Writes a new file, whole or not at all. It fails if anything is at `path`.
pub fn create(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    Draft::new(path)?.holding(bytes.as_ref())?.create()
}

/// Writes a file, whole or not at all, in place of any that is at `path`.
pub fn replace(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    Draft::new(path)?.holding(bytes.as_ref())?.replace()
}

/// A file that is written bit by bit under another name, and is removed if it is dropped.
pub struct Draft {
    path: PathBuf,
    file: Temporary<NamedTempFile>,
}

impl Draft {
    pub fn new(path: &Path) -> Result<Draft> {
        Draft::with_mode(path, 0o666)
    }

    /// The umask applies to `mode`.
    pub fn with_mode(path: &Path, mode: u32) -> Result<Draft> {
        let mut builder = tempfile::Builder::new();
        builder
            .prefix(DRAFT_PREFIX)
            .permissions(Permissions::from_mode(mode));
        let file = Temporary::new(|| builder.tempfile_in(path.parent().unwrap_or(path)));
        let file = file.map_err(|error| Error::file(path, error))?;
        let path = path.to_owned();
        Ok(Draft { path, file })
    }

    pub fn holding(mut self, bytes: &[u8]) -> Result<Draft> {
        let written = self.file().write_all(bytes);
        written.map_err(|error| Error::file(&self.path, error))?;
        Ok(self)
    }

    /// Writes `contents` without holding them whole, and gives their [`sha256`].
    pub fn write_hashing(
        &mut self,
        contents: impl FnOnce(&mut Hashing) -> io::Result<()>,
    ) -> Result<String> {
        let (path, file) = (&self.path, self.file.inner.as_file_mut());
        let (parts, arriving) = mpsc::sync_channel::<Vec<u8>>(PARTS_AHEAD);
        let store = move || {
            let mut hash = Sha256::new();
            for part in arriving {
                file.write_all(&part)?;
                hash.update(&part);
            }
            Ok(hex::encode(hash.finalize()))
        };
        let make = move || {
            let mut out = BufWriter::with_capacity(BUFFER_BYTES, Parts(parts));
            contents(&mut out).and_then(|()| out.flush())
        };
        let (stored, made): (io::Result<String>, _) = parallel::both(store, make);
        (stored.and_then(|hash| made.map(|()| hash))).map_err(|error| Error::file(path, error))
    }

    pub fn file(&mut self) -> &mut File {
        self.file.inner.as_file_mut()
    }

    /// Puts it in place, as [`create`] does.
    pub fn create(self) -> Result<()> {
        let placed = undisturbed(|| self.file.inner.persist_noclobber(&self.path).map(drop));
        placed.map_err(|failure| Error::file(&self.path, failure.error))
    }

    /// Puts it in place, as [`replace`] does.
    pub fn replace(self) -> Result<()> {
        let placed = undisturbed(|| self.file.inner.persist(&self.path).map(drop));
        placed.map_err(|failure| Error::file(&self.path, failure.error))
    }
}

pub type Hashing = BufWriter<Parts>;

/// Hands a file's contents to the thread that writes and hashes them.
pub struct Parts(mpsc::SyncSender<Vec<u8>>);

impl Write for Parts {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let part = &bytes[..bytes.len().min(BUFFER_BYTES)];
        self.0.send(part.to_vec()).map_err(io::Error::other)?;
        Ok(part.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
