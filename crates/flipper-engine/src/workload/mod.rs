//! Running a whole program on patched copies of the libraries that it loads.

mod loaded;
mod outputs;
mod process;
mod rounds;
mod slowdown;

use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use flipper_gpu::Device;
use flipper_sass::Target;

pub(super) use rounds::execute;

use super::Monitor;
use flipper_base::error::{Error, Result};
use flipper_core::judge::safety;
use flipper_core::plan::copies::Copies;
use flipper_core::plan::{Prepared, Settings};
use flipper_core::spec::Workload;

/// Finds the libraries, and plans. With no GPU the plan is for `settings.arch`, and cannot be run.
pub fn prepare(
    workload: Box<Workload>,
    settings: &Settings,
    gpu: Option<&Device>,
    monitor: &Monitor,
) -> Result<Prepared> {
    let target = match (gpu.map(|device| Target::new(device.sm)), settings.arch) {
        (Some(gpu), Some(arch)) if arch.sm != gpu.sm => {
            return Err(Error::usage(format!(
                "the driver picks a workload's code, and this GPU is {gpu}; use --arch {arch} with --dry-run"
            )));
        }
        (Some(target), _) | (None, Some(target)) => target,
        (None, None) => return Err(needs_gpu()),
    };
    let base = match &workload.locate {
        Some(words) => locate(&workload, words, monitor)?,
        None => workload.folder.clone(),
    };
    let copies = Copies::new(&workload, &base, target)?;
    Prepared::workload(workload, copies, settings, |mutant| {
        safety::withheld(mutant, None).filter(|_| !settings.allow_unsafe)
    })
}

fn needs_gpu() -> Error {
    Error::usage("a workload cannot run on the model")
}

fn locate(workload: &Workload, words: &[String], monitor: &Monitor) -> Result<PathBuf> {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).current_dir(&workload.folder);
    let end = Instant::now() + workload.timeout;
    let ended = process::wave(vec![command], false, workload.timeout, end, monitor)?;
    let failed = |cause: &str| Error::failed(cause).within("`locate` failed");
    let ended = ended.and_then(|mut all| all.pop());
    let ended = ended.ok_or_else(|| failed("it did not end in time"))?;
    match ended.failure {
        Some(failure) => Err(failed(&failure.cause)),
        None => Ok(workload
            .folder
            .join(String::from_utf8_lossy(&ended.stdout).trim())),
    }
}
