//! `audit.json`: what an audit adds to a run's bundle.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::types::error::{Error, Result};
use crate::types::file;

const FILE: &str = "audit.json";

#[derive(Debug, Serialize, Deserialize)]
pub struct Record {
    /// Of the driver library that the worker mapped.
    pub driver_sha256: String,
    pub compiled: Vec<Compiled>,
}

/// One PTX module that the driver was asked to compile.
#[derive(Debug, Serialize, Deserialize)]
pub struct Compiled {
    pub name: String,
    pub ptx_sha256: String,
    /// Why there is no cubin.
    pub error: Option<String>,
}

impl Record {
    /// `None` if the bundle is no audit's.
    pub fn read(folder: &Path) -> Result<Option<Record>> {
        let path = folder.join(FILE);
        match fs::read(&path) {
            Ok(bytes) => serde_json::from_slice(&bytes)
                .map_err(|error| Error::file(&path, format!("not an audit's record: {error}"))),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::file(&path, error)),
        }
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        let text = serde_json::to_string_pretty(self).map_err(Error::failed)?;
        add(&folder.join(FILE), text + "\n")
    }
}

/// Adds a file to the bundle that an audit has just made.
pub fn add(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path)).map_err(|error| Error::file(path, error))?;
    file::create(path, bytes)
}

impl Compiled {
    /// Where a bundle keeps the cubin.
    pub fn path(&self, folder: &Path) -> PathBuf {
        folder.join(format!("compiled/{}.cubin", self.name))
    }
}
