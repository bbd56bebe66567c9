//! A capture's folder: launches that were recorded in a program, with their code and their memory.
//!
//! Each JSON file carries a hash of its own contents, and names every other file that it needs by that
//! file's hash. Only the experiment files are unchecked, as they are the user's to edit.

mod attributes;
mod index;
mod launch;
mod pages;

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use index::{Barriers, Index, IndexEntry};
pub use launch::{
    BarrierUse, Omission, RecordedLaunch, RecordedOutput, RecordedRegion, RecordedVariable,
    Recording, Replay, Replayed, Writes,
};
pub use pages::{Blob, Pages};

use flipper_base::error::{Cause, Error, Result};
use flipper_base::file::sha256;
use flipper_base::folder::Folder;

/// The version of the capture format.
pub const FORMAT: u64 = 1;
/// The most memory that one launch may reach.
pub const MOST_LAUNCH_BYTES: u64 = 2 << 30;

const MOST_JSON_BYTES: u64 = 64 << 20;
const SEAL: &str = "sha256";

pub fn cubin_name(sha256: &str) -> PathBuf {
    format!("cubins/{sha256:.16}.cubin").into()
}

/// Writes an object with the format and its hash, in place of any earlier one.
fn write_sealed(folder: &Path, name: &Path, object: &impl Serialize) -> Result<()> {
    let mut value = serde_json::to_value(object).map_err(Error::failed)?;
    value["format"] = FORMAT.into();
    value[SEAL] = seal(&value).into();
    Folder::private(folder).write(name, format!("{value:#}\n"))
}

/// Reads what [`write_sealed`] wrote, and gives its hash too.
fn read_sealed<T: DeserializeOwned>(folder: &Path, name: &Path) -> Result<(T, String)> {
    let (path, bytes) = (
        &folder.join(name),
        Folder::at(folder).read_bounded(name, MOST_JSON_BYTES)?,
    );
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let mut value: Value = serde_json::from_slice(text).map_err(|error| damaged(path, error))?;
    match value["format"].as_u64() {
        Some(1..=FORMAT) => {}
        Some(format) => {
            let cause = format!(
                "it has format {format}, and this flipper reads up to {FORMAT}; use a later release"
            );
            return Err(Error::file(path, cause));
        }
        None => return Err(Error::file(path, "it is no file of a capture")),
    }
    let stated = value.as_object_mut().and_then(|object| object.remove(SEAL));
    let hash = seal(&value);
    if stated.as_ref().and_then(Value::as_str) != Some(&hash) {
        return Err(damaged(
            path,
            "this file does not have the SHA-256 that it states",
        ));
    }
    let object = serde_json::from_value(value).map_err(|error| damaged(path, error))?;
    Ok((object, hash))
}

/// Of the value and not of its text, so that line endings do not count.
fn seal(value: &Value) -> String {
    let mut sorted = value.clone();
    sorted.sort_all_objects();
    sha256(sorted.to_string().as_bytes())
}

fn damaged(path: &Path, how: impl Into<Cause>) -> Error {
    Error::failed(how)
        .within("the capture is damaged")
        .within(path.display())
}

/// A capture may come from anyone, so nothing but a hash becomes part of a path.
fn is_hash(text: &str) -> bool {
    text.len() >= 32 && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}
