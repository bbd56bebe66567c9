//! `audit.json`: what an audit adds to a run's bundle.

use std::path::{Path, PathBuf};

use flipper_base::error::{Error, Result};
use flipper_cubin::Cubin;
use flipper_store::bundle::{self, Checked};
use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};

#[derive(Debug, Serialize, Deserialize)]
pub struct DriverRecord {
    /// Of the driver library that the worker mapped.
    pub driver_sha256: String,
    /// Of the library beside it that holds its PTX compiler, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compiler_sha256: Option<String>,
    pub compiled: Vec<Compiled>,
    /// Empty in an older release's audit.
    #[serde(default)]
    pub launched: Launched,
}

/// How the code that the driver compiled did on the GPU.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Launched {
    /// How many generated programs were tried, and how many gave the host's outputs.
    pub programs: usize,
    pub agreed: usize,
    /// Why none was tried, though some were asked for.
    pub left_out: Option<String>,
    /// Those that had no result, each with the reason.
    pub not_run: Vec<String>,
    pub wrong: Vec<WrongResult>,
    pub arms: Vec<Arm>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct WrongResult {
    /// A generated program, or an experiment of the user's.
    pub subject: String,
    pub reason: String,
    /// The shrunk program, within the bundle.
    pub ptx: Option<PathBuf>,
}

/// A bundle within the audit's, of code that the driver compiled.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr, VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Arm {
    Programs,
    OwnPtx,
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
            let bytes = bundle.opened.read(module.path("".as_ref()))?;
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

impl Arm {
    pub fn path(self, folder: &Path) -> PathBuf {
        folder.join(<&str>::from(self))
    }

    pub fn subject(self) -> &'static str {
        match self {
            Arm::Programs => "generated programs",
            Arm::OwnPtx => "own PTX, compiled by the driver",
        }
    }
}
