//! Joining the shards of one campaign into one bundle.

use std::path::{Path, PathBuf};

use flipper_base::error::{Error, Result};
use flipper_base::folder::Folder;
use flipper_core::judge::record::{Environment, Record};
use flipper_core::judge::{Judge, Results};
use flipper_core::plan::{FORMAT, Plan};
use flipper_core::spec::CHECKERS;

use super::{Bundle, CheckedBundle, open, replay};
use crate::envelope::FolderKind;

/// The folders whose files a merged bundle takes over.
const SHARED: [&str; 4] = ["images", "baseline", "mutants", CHECKERS];

struct Part {
    index: usize,
    folder: PathBuf,
    files: Vec<PathBuf>,
}

/// Checks that `folders` are every shard of one plan, once each and finished, and joins them.
pub fn merge(folders: &[PathBuf], out: Option<&Path>) -> Result<(Plan, Results, PathBuf)> {
    out.map(crate::envelope::check_free).transpose()?;
    let (mut plan, shards) = check(folders)?;
    // Shards of an earlier format keep their rules.
    plan.format = FORMAT;
    let bundle = Bundle::create(out, &plan, FolderKind::Run)?;
    let mut judge = Judge::new(&plan);
    for Part { folder, files, .. } in shards {
        let first_stint = judge.stints();
        replay(&folder, |mut record| {
            if let Record::Stint { number } = &mut record {
                *number = number.saturating_add(first_stint);
            }
            bundle.append(&record)?;
            judge.take(record)
        })?;
        let is_shared = |name: &&PathBuf| SHARED.iter().any(|shared| name.starts_with(shared));
        for name in files.iter().filter(is_shared) {
            bundle.keep(name, || Folder::at(&folder).read(name))?;
        }
    }
    let results = judge.finish();
    bundle.finish(&results)?;
    Ok((plan, results, bundle.folder))
}

/// The whole plan, and the shards in order.
fn check(folders: &[PathBuf]) -> Result<(Plan, Vec<Part>)> {
    let mut first: Option<(&Path, Plan)> = None;
    let mut machine: Option<Environment> = None;
    let mut shards: Vec<Part> = Vec::new();
    let mut count = 0;
    for folder in folders {
        let refuse = |why: String| Error::usage(why).within(folder.display());
        let CheckedBundle {
            mut plan,
            results,
            is_finished,
            files,
            ..
        } = open(folder)?;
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
        if let Some(other) = shards.iter().find(|part| part.index == shard.index) {
            return Err(refuse(format!(
                "it is shard {}, and so is {}",
                shard.index,
                other.folder.display()
            )));
        }
        let mismatch = |environment: &Environment| {
            machine
                .get_or_insert(environment.clone())
                .mismatch(environment)
        };
        if let Some(what) = results.environments.iter().find_map(mismatch) {
            return Err(refuse(format!(
                "it ran on another kind of machine than the first shard: {what}"
            )));
        }
        if !is_finished {
            return Err(refuse(
                "the shard is not finished; run it again with --resume".into(),
            ));
        }
        shards.push(Part {
            index: shard.index,
            folder: folder.clone(),
            files,
        });
    }
    shards.sort_by_key(|part| part.index);
    let missing = (0..count).filter(|index| {
        shards
            .binary_search_by_key(index, |part| part.index)
            .is_err()
    });
    let missing: Vec<String> = missing.take(20).map(|index| index.to_string()).collect();
    match first {
        Some((_, plan)) if missing.is_empty() => Ok((plan, shards)),
        _ => Err(Error::usage(format!(
            "of {count} shards, these are missing: {}",
            missing.join(", ")
        ))),
    }
}
