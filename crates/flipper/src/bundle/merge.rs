//! Joining the shards of one campaign into one bundle.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Bundle, VERDICTS, read_plan, replay};
use crate::judge::record::{Environment, Record};
use crate::plan::Plan;
use crate::types::error::{Error, Result};

/// Checks that `folders` are every shard of one plan, once each and finished, and joins them.
pub fn merge(folders: &[PathBuf], out: Option<&Path>) -> Result<(Plan, Bundle)> {
    let (plan, shards) = check(folders)?;
    let bundle = Bundle::create(out, &plan)?;
    let mut first_stint = 0;
    for folder in shards {
        let offset = first_stint;
        replay(folder, |mut record| {
            if let Record::Stint { number } = &mut record {
                *number = number.saturating_add(offset);
                first_stint = first_stint.max(number.saturating_add(1));
            }
            bundle.append(&record)
        })?;
        for part in ["images", "baseline", "mutants"] {
            copy(&bundle, folder, Path::new(part))?;
        }
    }
    Ok((plan, bundle))
}

/// The whole plan, and the folders in the order of their shards.
fn check(folders: &[PathBuf]) -> Result<(Plan, Vec<&Path>)> {
    let mut first: Option<(&Path, Plan)> = None;
    let mut machine: Option<Environment> = None;
    let mut shards: Vec<(usize, &Path)> = Vec::new();
    let mut count = 0;
    for folder in folders {
        let refuse = |why: String| Error::usage(why).within(folder.display());
        let mut plan = read_plan(folder)?;
        let shard = plan
            .shard
            .take()
            .ok_or_else(|| refuse("it is a whole run, and not a shard".into()))?;
        match &first {
            Some((other, _)) if shard.count != count => {
                return Err(refuse(format!(
                    "it is one of {} shards, and {} is one of {count}",
                    shard.count,
                    other.display()
                )));
            }
            Some((other, known)) => {
                if let Some(what) = known.difference(&plan) {
                    return Err(refuse(format!(
                        "its plan is not that of {}: {what}",
                        other.display()
                    )));
                }
            }
            None => (first, count) = (Some((folder.as_path(), plan)), shard.count),
        }
        if let Some((_, other)) = shards.iter().find(|(index, _)| *index == shard.index) {
            return Err(refuse(format!(
                "it is shard {}, and so is {}",
                shard.index,
                other.display()
            )));
        }
        let mut mismatch = None;
        let whole = replay(folder, |record| {
            if let Record::Environment(environment) = record {
                mismatch = mismatch.take().or(machine
                    .get_or_insert(environment.clone())
                    .mismatch(&environment));
            }
            Ok(())
        })?;
        if let Some(what) = mismatch {
            return Err(refuse(format!(
                "it ran on another kind of machine than the first shard: {what}"
            )));
        }
        if !whole || !folder.join(VERDICTS).exists() {
            return Err(refuse(
                "the shard is not finished; run it again with --resume".into(),
            ));
        }
        shards.push((shard.index, folder));
    }
    shards.sort();
    let missing = (0..count).filter(|index| {
        shards
            .binary_search_by_key(index, |&(index, _)| index)
            .is_err()
    });
    let missing: Vec<String> = missing.take(20).map(|index| index.to_string()).collect();
    match first {
        Some((_, plan)) if missing.is_empty() => {
            Ok((plan, shards.into_iter().map(|(_, folder)| folder).collect()))
        }
        _ => Err(Error::usage(format!(
            "of {count} shards, these are missing: {}",
            missing.join(", ")
        ))),
    }
}

/// Copies the files under `part` that the bundle does not have yet.
fn copy(bundle: &Bundle, folder: &Path, part: &Path) -> Result<()> {
    let path = folder.join(part);
    if path.is_file() {
        return bundle.keep(part, || {
            fs::read(&path).map_err(|error| Error::file(&path, error))
        });
    }
    if path.is_dir() && !path.is_symlink() {
        for entry in fs::read_dir(&path).map_err(|error| Error::file(&path, error))? {
            let name = entry
                .map_err(|error| Error::file(&path, error))?
                .file_name();
            copy(bundle, folder, &part.join(name))?;
        }
    }
    Ok(())
}
