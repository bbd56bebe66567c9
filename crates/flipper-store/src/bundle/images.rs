//! The cubins in `images/`: every original, and every mutant while they are small in total.

use std::collections::HashMap;
use std::path::PathBuf;

use flipper_base::error::{Error, Result};
use flipper_base::file::sha256;
use flipper_base::folder::Folder;
use flipper_core::plan::{Mutant, Plan};
use flipper_cubin::Cubin;
use flipper_sass::Word;

use super::{PLAN, damaged};
use crate::envelope::{Hashes, verify};

/// The most that the mutants of a whole plan, over all its shards, may take if they are to be kept.
const MUTANT_BYTES: u64 = 64 << 20;

pub fn name(sha256: &str) -> PathBuf {
    format!("images/{sha256:.16}.cubin").into()
}

/// This run's mutants whose cubins are kept, with their hashes. `sizes` are those of the originals.
pub fn kept<'p>(plan: &'p Plan, sizes: &[u64]) -> impl Iterator<Item = (&'p Mutant, &'p String)> {
    let all = (plan.mutants.iter()).filter_map(|mutant| Some((mutant, mutant.cubin_sha256()?)));
    let total: u64 = all
        .clone()
        .map(|(mutant, _)| sizes[mutant.experiment])
        .sum();
    let keeps = total <= MUTANT_BYTES || plan.format == 1;
    all.filter(move |(mutant, _)| keeps && plan.owns(mutant.id))
}

/// Holds the images against the plan's hashes, and gives their names. An unfinished run may lack any.
pub fn check(folder: &Folder, plan: &Plan, is_finished: bool) -> Result<Hashes> {
    if plan.workload.is_some() {
        return Ok(Hashes::new());
    }
    let mut checked = HashMap::new();
    let mut size_of = |sha256: &String| -> Result<u64> {
        let name = name(sha256);
        if !checked.contains_key(sha256) && (is_finished || folder.has(&name)) {
            // Only its hash vouches for the image, so in format 1 the fault may be the plan's.
            let size = verify(folder, &name, sha256).map_err(|error| match plan.format {
                1 => Error::failed(format!("{error}, or else {PLAN} was changed")),
                _ => error,
            });
            checked.insert(sha256.clone(), size?);
        }
        Ok(checked.get(sha256).copied().unwrap_or(0))
    };
    let sizes = plan
        .experiments
        .iter()
        .map(|experiment| size_of(&experiment.sha256));
    let sizes: Vec<u64> = sizes.collect::<Result<_>>()?;
    kept(plan, &sizes).try_for_each(|(_, sha256)| size_of(sha256).map(drop))?;
    Ok(checked
        .into_keys()
        .map(|sha256| (name(&sha256), sha256))
        .collect())
}

/// Patches the original with a mutant's words, and checks the hash of what comes out.
pub fn rebuild(folder: &Folder, plan: &Plan, mutant: &Mutant) -> Result<Vec<u8>> {
    let experiment = plan.experiments.get(mutant.experiment);
    let Some((experiment, expected)) = experiment.zip(mutant.cubin_sha256()) else {
        let why = mutant.skipped.as_deref();
        let why = why.unwrap_or("a workload's bundle keeps no libraries; use `flipper patch`");
        return Err(Error::usage(format!(
            "mutant {} has no cubin: {why}",
            mutant.id
        )));
    };
    let path = folder.locate(name(&experiment.sha256))?;
    let mut image = folder.read(name(&experiment.sha256))?;
    let kernel = Cubin::parse(&image).and_then(|cubin| cubin.kernel(&experiment.kernel));
    let start = kernel
        .map_err(|error| damaged(&path, error))?
        .map(|kernel| kernel.file_offset);
    for site in &mutant.sites {
        let at = start.map(|start| start + site.offset as usize);
        if let Some(word) = at.and_then(|at| image.get_mut(at..at + Word::BYTES)) {
            word.copy_from_slice(&site.after.to_bytes());
        }
    }
    match sha256(&image) == *expected {
        true => Ok(image),
        false => Err(damaged(
            &folder.path().join(PLAN),
            format!("the words of mutant {} do not give its SHA-256", mutant.id),
        )),
    }
}
