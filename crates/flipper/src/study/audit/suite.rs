//! What an audit runs and compiles.

use std::path::{Path, PathBuf};

use flipper_gpu::Error::{Cancelled, Killed};
use flipper_gpu::Gpu;

use super::record::Compiled;
use crate::bundle;
use crate::spec::Spec;
use crate::types::error::Result;
use crate::types::file::sha256;

/// The built-in experiments of the standard suite.
const EXPERIMENTS: [&str; 8] = [
    "barrier-class",
    "class-breaks",
    "class-warps",
    "branch-uniform",
    "branch-divergent",
    "branch-back",
    "branch-warps",
    "warp-sync",
];

/// One warp for each scheduler. With more, an H100's times jump by tens of cycles from load to load,
/// which would hide drift.
const LARGEST_BLOCK: u32 = 128;

/// The suite's kernels, for the driver to compile.
const PTX: [(&str, &str); 2] = [
    (
        "barriers",
        include_str!("../../../embedded/ptx/barriers.ptx"),
    ),
    ("flips", include_str!("../../../embedded/ptx/flips.ptx")),
];

/// The experiments in these files, or with none the standard suite.
pub fn load(files: &[PathBuf]) -> Result<Vec<Spec>> {
    if !files.is_empty() {
        return Spec::load_all(files);
    }
    let mut specs = Spec::load_all(&EXPERIMENTS.map(|name| format!("builtin:{name}")))?;
    specs.retain(|spec| spec.kernel.block[0] <= LARGEST_BLOCK);
    Ok(specs)
}

/// Has the driver compile each module, and keeps the cubins in the bundle.
pub fn compile(gpu: &mut Gpu, folder: &Path) -> Result<Vec<Compiled>> {
    let each = PTX.into_iter().map(|(name, ptx)| {
        let mut compiled = Compiled {
            name: name.into(),
            ptx_sha256: sha256(ptx.as_bytes()),
            error: None,
        };
        match gpu.compile(ptx) {
            Ok(cubin) => bundle::add(folder, compiled.path("".as_ref()), cubin)?,
            Err(error @ (Killed(_) | Cancelled)) => return Err(error.into()),
            Err(error) => compiled.error = Some(error.to_string()),
        }
        Ok(compiled)
    });
    each.collect()
}
