//! The envelope of every kind of folder: `flipper.json`, which says what the folder is and has the
//! hash of each of its files. A nested folder has an envelope of its own, whose hash is in the outer one.
//!
//! To write a folder, [`create`] it, [`add`] its files and [`finish`] it. A run's bundle comes
//! from [`crate::bundle::Bundle`]; a study adds to its own, and then finishes it.
//! To read one, [`open`] it. Pages, figures and tables are drawn again from the rest, so they are
//! written with a plain [`Folder`] and have no hash.

mod kind;
mod legacy;
mod read;
mod write;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use flipper_base::error::{Cause, Error, Result};
use flipper_base::file::sha256;
use flipper_base::folder::Folder;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use kind::FolderKind;
pub use read::{Opened, kind, open, reopen};
pub(crate) use read::{identify, verify};
pub use write::{add, add_json, check_free, create, finish, finish_with, place, write_json};

pub const FILE: &str = "flipper.json";
/// Formats 1 and 2 had no envelope.
pub const FORMAT: u32 = 3;
/// The most that one JSON file of a folder may take.
pub const MAX_JSON_BYTES: u64 = 1 << 30;
const MAX_BYTES: u64 = 256 << 20;
/// The key of the envelope's own hash.
const SEAL: &str = "sha256";
/// The key by which a folder's main file says that an envelope goes with it.
const MARK: &str = "envelope";

/// The SHA-256 of each of some files, by its name within the folder.
pub(crate) type Hashes = BTreeMap<PathBuf, String>;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Envelope {
    pub kind: FolderKind,
    pub format: u32,
    /// The release that wrote it.
    pub flipper: String,
    pub finished: bool,
    pub files: Hashes,
    /// The hash that a file will have once it is replaced, so that a kill meanwhile is no damage.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub next: Hashes,
}

impl Envelope {
    pub fn new(kind: FolderKind) -> Envelope {
        Envelope {
            kind,
            format: FORMAT,
            flipper: env!("CARGO_PKG_VERSION").into(),
            finished: false,
            files: Hashes::new(),
            next: Hashes::new(),
        }
    }

    pub fn write(&self, folder: &Folder) -> Result<()> {
        let mut value = serde_json::to_value(self).map_err(Error::failed)?;
        value.sort_all_objects();
        value[SEAL] = sha256(value.to_string().as_bytes()).into();
        let text = format!("{value:#}\n");
        match self.kind {
            FolderKind::Capture => Folder::private(folder.path()).write(FILE, text),
            _ => folder.write(FILE, text),
        }
    }

    pub fn read(folder: &Folder) -> Result<Envelope> {
        let (path, bytes) = (folder.locate(FILE)?, folder.read_bounded(FILE, MAX_BYTES)?);
        let mut value: Value =
            serde_json::from_slice(&bytes).map_err(|error| damaged(&path, error))?;
        let stated = value.as_object_mut().and_then(|keys| keys.remove(SEAL));
        value.sort_all_objects();
        if let Some(format) = value["format"].as_u64().filter(|&n| n > FORMAT.into()) {
            return Err(too_new(&path, format, FORMAT));
        }
        if stated != Some(sha256(value.to_string().as_bytes()).into()) {
            let how = "this file does not have the SHA-256 that it states";
            return Err(damaged(&path, how));
        }
        serde_json::from_value(value).map_err(|error| damaged(&path, error))
    }
}

/// The error for a file of a later release.
pub fn too_new(path: &Path, format: u64, known: u32) -> Error {
    let cause = format!(
        "it has format {format}, and this flipper reads up to {known}; use a later release"
    );
    Error::file(path, cause)
}

/// The error for a file that is not as it was written.
pub fn damaged(path: &Path, how: impl Into<Cause>) -> Error {
    Error::failed(how)
        .within("the bundle is damaged")
        .within(path.display())
}
