//! Reading, hashing and writing whole files.

use std::fs::{File, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::error::{Error, Result};
use super::temporary::Temporary;

/// How the name of a [`Draft`] starts.
pub const DRAFT_PREFIX: &str = ".flipper-";

/// A whole file, unless it is longer than `limit`.
pub fn read_bounded(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let too_long = || Error::file(path, format!("it is over the limit of {} MiB", limit >> 20));
    let file = File::open(path).map_err(|error| Error::file(path, error))?;
    if file.metadata().is_ok_and(|metadata| metadata.len() > limit) {
        return Err(too_long());
    }
    let mut bytes = Vec::new();
    file.take(limit + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| Error::file(path, error))?;
    if bytes.len() as u64 > limit {
        return Err(too_long());
    }
    Ok(bytes)
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Writes a new file, whole or not at all. It fails if anything is at `path`.
pub fn create(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    Draft::holding(path, bytes.as_ref())?.create()
}

/// Writes a file, whole or not at all, in place of any that is at `path`.
pub fn replace(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    Draft::holding(path, bytes.as_ref())?.replace()
}

/// A file that is written bit by bit under another name, and is removed if it is dropped.
pub struct Draft<'a> {
    path: &'a Path,
    file: Temporary<NamedTempFile>,
}

impl<'a> Draft<'a> {
    pub fn new(path: &'a Path) -> Result<Draft<'a>> {
        Draft::with_mode(path, 0o666)
    }

    /// The umask applies to `mode`.
    pub fn with_mode(path: &'a Path, mode: u32) -> Result<Draft<'a>> {
        let mut builder = tempfile::Builder::new();
        builder
            .prefix(DRAFT_PREFIX)
            .permissions(Permissions::from_mode(mode));
        let file = Temporary::new(|| builder.tempfile_in(path.parent().unwrap_or(path)));
        let file = file.map_err(|error| Error::file(path, error))?;
        Ok(Draft { path, file })
    }

    pub fn holding(path: &'a Path, bytes: &[u8]) -> Result<Draft<'a>> {
        let mut draft = Draft::new(path)?;
        let written = draft.file().write_all(bytes);
        written.map_err(|error| Error::file(path, error))?;
        Ok(draft)
    }

    pub fn file(&mut self) -> &mut File {
        self.file.inner.as_file_mut()
    }

    /// Puts it in place, as [`create`] does.
    pub fn create(self) -> Result<()> {
        let placed = self.file.inner.persist_noclobber(self.path).map(drop);
        placed.map_err(|failure| Error::file(self.path, failure.error))
    }

    /// Puts it in place, as [`replace`] does.
    pub fn replace(self) -> Result<()> {
        let placed = self.file.inner.persist(self.path).map(drop);
        placed.map_err(|failure| Error::file(self.path, failure.error))
    }
}
