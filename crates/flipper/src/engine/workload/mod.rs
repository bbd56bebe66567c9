//! Experiments on whole programs: patching the libraries that one loads, and comparing it with itself.

mod judge;
mod loaded;
pub mod log;
mod outputs;
pub mod process;
mod run;
mod summary;

use std::fs;
use std::path::Path;

use flipper_sass::Target;

pub use crate::spec::workload::Workload;

use crate::bundle::{self, Bundle};
use crate::cli::output;
use crate::engine::campaign::{Campaign, Choice, Options, Scale};
use crate::judge::record::Environment;
use crate::plan::copies::Copies;
use crate::plan::workload::Plan;
use crate::types::error::{Error, Exit, Result};
use log::Log;

/// The plan's name, by which a workload's bundle is told from a kernel's.
const PLAN: &str = "workload.json";

/// `flipper run` for a file with `[workload]`.
pub fn run(
    workload: &Workload,
    mut options: Options,
    scale: &Scale,
    dry_run: bool,
    json: bool,
) -> Result<Exit> {
    let refused = [
        ("--backend model", options.backend == Choice::Model),
        ("--resume", scale.resume),
        ("--shard", scale.shard.is_some()),
        ("--screen", scale.screen),
        (
            "several GPUs",
            options.device.as_ref().is_some_and(|it| it.0.len() != 1),
        ),
    ];
    if let Some((flag, _)) = refused.iter().find(|(_, given)| *given) {
        return Err(Error::usage(format!("a workload cannot run with {flag}")));
    }
    options.backend = Choice::Gpu;
    options.out = options.out.filter(|_| !dry_run);
    let (mut gpu, target) = match options.arch.filter(|_| dry_run) {
        Some(arch) => (None, arch),
        None => {
            let gpu = Campaign::open(options.clone())?.gpu;
            let sm = gpu.as_ref().map_or(0, |gpu| gpu.device().sm);
            (gpu, Target::new(sm))
        }
    };
    if let Some(arch) = options.arch.filter(|arch| arch.sm != target.sm) {
        return Err(Error::usage(format!(
            "the driver picks a workload's code, and this GPU is {target}; use --arch {arch} with --dry-run"
        )));
    }
    let copies = Copies::new(workload, target)?;
    let plan = Plan::new(workload, &copies, &options)?;
    let Some(gpu) = gpu.as_mut().filter(|_| !dry_run) else {
        match json {
            true => output::json(&plan)?,
            false => summary::plan(&plan)?,
        }
        return Ok(Exit::Done);
    };
    let bundle = Bundle::create_as(options.out.as_deref(), PLAN, &plan)?;
    let log = run::execute(workload, &plan, &copies, &bundle, Environment::of(gpu)?);
    let log = log.map_err(|error| bundle.interrupted(error))?;
    let results = judge::results(&log);
    bundle.finish(&results)?;
    summary::results(&results, &bundle.folder, json)?;
    Ok(results.exit)
}

/// Whether a folder is a workload's bundle.
pub fn is_bundle(folder: &Path) -> bool {
    folder.join(PLAN).exists()
}

/// `flipper report` for a workload's bundle.
pub fn report(folder: &Path, json: bool) -> Result<Exit> {
    let path = folder.join(PLAN);
    let bytes = fs::read(&path).map_err(|error| Error::file(&path, error))?;
    let plan = Plan::parse(&bytes).map_err(|cause| Error::file(&path, cause))?;
    let mut log = Log::new(&plan);
    let whole = bundle::replay(folder, |record| {
        log.take(record);
        Ok(())
    })?;
    if !whole {
        eprintln!("warning: the last observation is cut short, and is left out");
    }
    summary::results(&judge::results(&log), folder, json)?;
    Ok(Exit::Done)
}
