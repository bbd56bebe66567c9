//! What an audit runs and compiles.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use flipper_base::error::Result;
use flipper_base::file::sha256;
use flipper_code::builtin::{self, Kernels, SLEEPING_KERNEL};
use flipper_core::spec::{CodeOrigin, Spec};
use flipper_gpu::{Builder, Gpu};
use flipper_store::envelope;

use super::OpenedRun;
use super::record::ModuleRecord;
use crate::study::search::compiler::by_driver;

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

/// Those that are in it for their endings, outputs and masks alone.
const UNTIMED: [&str; 10] = [
    "class-syncs",
    "class-leaving",
    "class-joins",
    "class-strains",
    "class-calls",
    "class-load",
    "branch-load",
    "warp-sync-warps",
    "warp-sync-load",
    "warp-sync-collective",
];

/// The largest block that is timed: one warp for each scheduler. With more, an H100's times jump by
/// tens of cycles from load to load, which would hide drift.
const LARGEST_BLOCK: u32 = 128;
/// Baselines hold no mutant of it, so one would be unmatched in every audit against them.
const UNMUTATED_KERNEL: &str = "sync_beside_tensor";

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
    let load = |names: &[&str]| {
        Spec::load_all(&Vec::from_iter(
            names.iter().map(|name| format!("builtin:{name}")),
        ))
    };
    let (mut specs, mut untimed) = (load(&EXPERIMENTS)?, load(&UNTIMED)?);
    untimed.extend(specs.extract_if(.., |spec| {
        spec.kernel.block[0] > LARGEST_BLOCK || spec.kernel.name == SLEEPING_KERNEL
    }));
    for spec in &mut untimed {
        spec.measure = spec.measure.untimed();
        if spec.kernel.name == UNMUTATED_KERNEL {
            spec.mutations = Arc::new([]);
        }
    }
    specs.extend(untimed);
    Ok(specs)
}

/// CUDA 12.8 if the baseline has its code, so that the two still compare on a newer driver.
pub fn builder_of(baseline: &OpenedRun) -> Option<Builder> {
    let cubins = baseline
        .plan
        .experiments
        .iter()
        .map(|experiment| &experiment.sha256);
    let compiled = baseline.audit.iter().flat_map(|audit| &audit.compiled);
    let hashes = Vec::from_iter(cubins.chain(compiled.map(|module| &module.ptx_sha256)));
    let is_older = builtin::older_hashes().any(|hash| hashes.contains(&&hash));
    is_older.then_some(Builder::Cuda12)
}

/// The suite's modules, each with its name.
pub fn modules(builder: Builder) -> [(&'static str, &'static str); 2] {
    PTX.map(|(name, ptx)| {
        // A driver before 580 cannot read CUDA 13's PTX.
        let older = Kernels::named(name).filter(|_| builder != Builder::Cuda13);
        (name, older.map_or(ptx, |kernels| kernels.ptx))
    })
}

/// The module of an experiment whose source is PTX, with a name that no other module has.
pub fn own_module(spec: &Spec) -> Result<Option<(String, String)>> {
    match &spec.kernel.code {
        CodeOrigin::Source(recipe) if recipe.is_ptx() => {
            let ptx = recipe.text()?.trim_start_matches('\u{feff}').to_owned();
            Ok(Some((format!("own-{:.12}", sha256(ptx.as_bytes())), ptx)))
        }
        _ => Ok(None),
    }
}

/// Has the driver compile a module, and keeps the cubin in the bundle.
pub fn compile(gpu: &mut Gpu, name: &str, ptx: &str, folder: &Path) -> Result<ModuleRecord> {
    let mut compiled = ModuleRecord {
        name: name.into(),
        target: None,
        ptx_sha256: sha256(ptx.as_bytes()),
        error: None,
    };
    match by_driver(gpu, ptx)? {
        Ok(cubin) => envelope::add(folder, compiled.file(), cubin)?,
        Err(why) => compiled.error = Some(why),
    }
    Ok(compiled)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_standard_suite_does_not_time_the_cases_whose_times_vary_unless_they_are_named() {
        let kernels = |files: &[PathBuf], timed: bool| {
            let specs = load(files).unwrap().into_iter();
            let specs = specs.filter(|spec| spec.measure.timed == timed);
            Vec::from_iter(specs.map(|spec| spec.kernel.name))
        };
        let standard = kernels(&[], true);
        assert!(standard.contains(&"yielder".into()) && !standard.contains(&"sleeper".into()));
        assert!(kernels(&["builtin:class-waits".into()], true).contains(&"sleeper".into()));
        let untimed = kernels(&[], false);
        for kernel in [
            "sleeper",
            "inner_sync",
            "classes",
            "calls",
            "collective",
            "sync_beside_tensor",
        ] {
            assert!(untimed.contains(&kernel.into()), "{kernel}");
        }
    }
}
