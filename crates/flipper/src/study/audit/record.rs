//! `audit.json`: what an audit adds to a run's bundle.

use std::fs;
use std::path::{Path, PathBuf};

use flipper_cubin::Cubin;
use serde::{Deserialize, Serialize};

use crate::bundle::{self, Checked};
use crate::types::error::{Error, Result};

#[derive(Debug, Serialize, Deserialize)]
pub struct DriverRecord {
    /// Of the driver library that the worker mapped.
    pub driver_sha256: String,
    /// Of the library beside it that holds its PTX compiler, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compiler_sha256: Option<String>,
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

impl DriverRecord {
    /// `None` if the bundle is no audit's.
    pub fn read(bundle: &Checked) -> Result<Option<DriverRecord>> {
        let record: Option<DriverRecord> = bundle.addition(bundle::AUDIT)?;
        // Format 1 has no hashes of the cubins, but they must at least be cubins.
        let modules = record.iter().flat_map(|record| &record.compiled);
        for module in modules.filter(|it| bundle.plan.format == 1 && it.error.is_none()) {
            let path = module.path(&bundle.folder);
            let bytes = fs::read(&path).map_err(|error| Error::file(&path, error))?;
            Cubin::parse(&bytes).map_err(|error| Error::file(&path, error))?;
        }
        Ok(record)
    }
}

impl Compiled {
    /// Where a bundle keeps the cubin.
    pub fn path(&self, folder: &Path) -> PathBuf {
        folder.join(format!("compiled/{}.cubin", self.name))
    }
}
