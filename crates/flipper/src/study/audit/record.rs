//! `audit.json`: what an audit adds to a run's bundle.

use std::fs;
use std::path::{Path, PathBuf};

use flipper_base::error::{Error, Result};
use flipper_base::file::sha256;
use flipper_core::miscompile::{CompilerIdentity, MiscompileRecord};
use flipper_cubin::Cubin;
use flipper_gpu::Device;
use flipper_store::bundle::{self, CheckedBundle};
use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct DriverRecord {
    /// Of the driver library that the worker mapped, or of the compiler that was audited alone.
    pub driver_sha256: String,
    /// Of the library beside it that holds its PTX compiler, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compiler_sha256: Option<String>,
    /// If it was audited alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compiler: Option<CompilerIdentity>,
    pub compiled: Vec<ModuleRecord>,
    /// Empty in an older release's audit.
    #[serde(default)]
    pub launched: Launched,
    /// What the second series of programs found, or why it was left out though it was asked for.
    #[serde(default)]
    pub expressions: Option<MiscompileRecord>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expressions_left_out: Option<String>,
}

/// How the code that the driver compiled did on the GPU.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Launched {
    /// How many generated programs were tried, and how many gave the host's outputs.
    pub programs: usize,
    pub agreed: usize,
    /// Why none was tried, though some were asked for.
    pub left_out: Option<String>,
    /// Those that had no result or could not be judged, each with the reason.
    pub not_run: Vec<String>,
    pub wrong: Vec<WrongResult>,
    pub arms: Vec<DriverBuild>,
    /// How many builds of the user's PTX gave the outputs of another.
    #[serde(default)]
    pub own_agreed: usize,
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
pub enum DriverBuild {
    Programs,
    OwnPtx,
}

/// One PTX module that the driver was asked to compile.
#[derive(Debug, Serialize, Deserialize)]
pub struct ModuleRecord {
    pub name: String,
    /// What it was compiled for, where a compiler is audited alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    pub ptx_sha256: String,
    /// Why there is no cubin.
    pub error: Option<String>,
}

impl DriverRecord {
    /// Of a GPU's driver, before it has compiled anything.
    pub fn of_driver(device: &Device) -> Result<DriverRecord> {
        let hash = |library: &String| {
            let bytes = fs::read(library).map_err(|error| Error::file(Path::new(library), error));
            bytes.map(|bytes| sha256(&bytes))
        };
        Ok(DriverRecord {
            driver_sha256: hash(&device.driver_file)?,
            compiler_sha256: device.compiler_file.as_ref().map(hash).transpose()?,
            ..DriverRecord::default()
        })
    }

    /// Of a compiler that is audited alone, before it has compiled anything.
    pub fn of_compiler(compiler: &CompilerIdentity) -> DriverRecord {
        DriverRecord {
            driver_sha256: compiler.sha256.clone(),
            compiler_sha256: Some(compiler.sha256.clone()),
            compiler: Some(compiler.clone()),
            ..DriverRecord::default()
        }
    }

    /// `None` if the bundle is no audit's.
    pub fn read(bundle: &CheckedBundle) -> Result<Option<DriverRecord>> {
        let record: Option<DriverRecord> = bundle.addition(bundle::AUDIT)?;
        // Format 1 has no hashes of the cubins, but they must at least be cubins.
        let modules = record.iter().flat_map(|record| &record.compiled);
        for module in modules.filter(|module| bundle.plan.format == 1 && module.error.is_none()) {
            let path = bundle.folder.join(module.file());
            let bytes = bundle.opened.read(module.file())?;
            Cubin::parse(&bytes).map_err(|error| Error::file(&path, error))?;
        }
        Ok(record)
    }
}

impl ModuleRecord {
    /// Where a bundle keeps the cubin.
    pub fn file(&self) -> String {
        format!("compiled/{}.cubin", self.name)
    }
}

impl DriverBuild {
    pub fn path(self, folder: &Path) -> PathBuf {
        folder.join(<&str>::from(self))
    }

    pub fn subject(self) -> &'static str {
        match self {
            DriverBuild::Programs => "generated programs",
            DriverBuild::OwnPtx => "own PTX, compiled by the driver",
        }
    }
}
