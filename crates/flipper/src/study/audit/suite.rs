//! What an audit runs and compiles.

use std::path::{Path, PathBuf};

use flipper_gpu::Error::{Cancelled, Killed};
use flipper_gpu::{Builder, Gpu};

use super::Reading;
use super::record::Compiled;
use crate::bundle;
use crate::code::builtin::{self, Kernels};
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
/// How long a sleep lasts varies, and so does the time of any mutant that waits for this kernel's.
const SLEEPING_KERNEL: &str = "sleeper";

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
    specs.retain(|spec| {
        spec.kernel.block[0] <= LARGEST_BLOCK && spec.kernel.name != SLEEPING_KERNEL
    });
    Ok(specs)
}

/// CUDA 12.8 if the baseline has its code, so that the two still compare on a newer driver.
pub fn builder_of(baseline: &Reading) -> Option<Builder> {
    let cubins = baseline.plan.experiments.iter().map(|it| &it.sha256);
    let compiled = baseline.audit.iter().flat_map(|audit| &audit.compiled);
    let hashes = Vec::from_iter(cubins.chain(compiled.map(|it| &it.ptx_sha256)));
    let is_older = builtin::older_hashes().any(|hash| hashes.contains(&&hash));
    is_older.then_some(Builder::Cuda12)
}

/// Has the driver compile each module, and keeps the cubins in the bundle.
pub fn compile(gpu: &mut Gpu, builder: Builder, folder: &Path) -> Result<Vec<Compiled>> {
    let each = PTX.into_iter().map(|(name, ptx)| {
        // A driver before 580 cannot read CUDA 13's PTX.
        let older = Kernels::named(name).filter(|_| builder != Builder::Cuda13);
        let ptx = older.map_or(ptx, |kernels| kernels.ptx);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_standard_suite_leaves_out_the_cases_whose_times_vary_unless_they_are_named() {
        let kernels = |files: &[PathBuf]| {
            let specs = load(files).unwrap().into_iter();
            Vec::from_iter(specs.map(|spec| spec.kernel.name))
        };
        let standard = kernels(&[]);
        assert!(standard.contains(&"yielder".into()) && !standard.contains(&"sleeper".into()));
        assert!(kernels(&["builtin:class-waits".into()]).contains(&"sleeper".into()));
    }
}
