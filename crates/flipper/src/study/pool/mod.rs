//! Joining many people's bundles. Results are set side by side, and never merged into one.

mod entry;
mod history;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use flipper_base::error::{Error, Result};
use flipper_core::pool::{FORMAT, Pool, PoolEntry};
use flipper_store::envelope::{self, FolderKind, Opened};

/// Pools the bundles into `out`, or a folder named for the time, and gives that folder too.
pub fn pool(folders: &[PathBuf], out: Option<&Path>) -> Result<(Pool, PathBuf)> {
    out.map(envelope::check_free).transpose()?;
    let mut pool = Pool::join(open(folders)?);
    pool.histories = history::by_card(&pool.bundles, folders)?;
    let pool = without_paths(&pool, folders)?;
    let folder = envelope::write_json(out, FolderKind::Pool, &pool)?;
    flipper_report::pool::write_page(&pool, &folder)?;
    Ok((pool, folder))
}

pub fn read(opened: &Opened) -> Result<Pool> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        format: u32,
    }
    let name = FolderKind::Pool.main_file();
    let (path, Versioned { format }) = (opened.folder.locate(name)?, opened.json(name)?);
    if format > FORMAT {
        return Err(envelope::too_new(&path, format.into(), FORMAT));
    }
    let pool: Pool = opened.json(name)?;
    let unknown = || envelope::damaged(&path, "it cites a bundle that it does not list");
    pool.is_whole().then_some(pool).ok_or_else(unknown)
}

/// A pool is passed on, so it keeps only the last part of each folder's path.
fn without_paths(pool: &Pool, folders: &[PathBuf]) -> Result<Pool> {
    let in_json = |text: &str| {
        let quoted = serde_json::json!(text).to_string();
        quoted[1..quoted.len() - 1].to_owned()
    };
    let mut paths = Vec::from_iter(folders.iter().map(|folder| folder.to_string_lossy()));
    paths.sort_by_key(|path| std::cmp::Reverse(path.len()));
    let mut text = serde_json::to_string(pool).map_err(Error::failed)?;
    for path in paths.iter().map(|path| path.trim_end_matches('/')) {
        if let Some((_, name)) = path.rsplit_once('/') {
            let (path, name) = (in_json(path), in_json(name));
            text = text.replace(&format!("{path}/\""), &format!("{name}\""));
            text = text.replace(&path, &name);
        }
    }
    serde_json::from_str(&text).map_err(Error::failed)
}

fn open(folders: &[PathBuf]) -> Result<Vec<PoolEntry>> {
    let (mut entries, mut seen) = (Vec::new(), HashMap::new());
    for (folder, number) in folders.iter().zip(1..) {
        let entry::Fingerprinted {
            entry,
            fingerprints,
        } = entry::open(folder, number)?;
        for fingerprint in fingerprints {
            if let Some(first) = seen.insert(fingerprint, folder) {
                return Err(Error::usage(format!(
                    "{}: it is a duplicate of {}, or of a part of it; a result may count only once",
                    folder.display(),
                    first.display()
                )));
            }
        }
        entries.push(entry);
    }
    Ok(entries)
}
