//! What can be said of a folder from before 0.2, which has no envelope.

use std::path::{Path, PathBuf};

use flipper_base::error::Result;
use flipper_base::folder::Folder;
use serde::Deserialize;

use super::read::missing;
use super::{FolderKind, Opened};
use crate::bundle::{OBSERVATIONS, PLAN, WORKLOAD_PLAN};

/// Its kind, by the names of its files.
pub fn kind(folder: &Folder) -> Option<FolderKind> {
    use FolderKind::*;
    let has_main_file = |kind: &FolderKind| folder.has(kind.main_file());
    match [PLAN, WORKLOAD_PLAN, OBSERVATIONS]
        .iter()
        .any(|name| folder.has(name))
    {
        true => [Audit, Replication]
            .into_iter()
            .find(has_main_file)
            .or(Some(Run)),
        false => [Capture, Search, Pool, Comparison]
            .into_iter()
            .find(has_main_file),
    }
}

/// The folders that are nested in it.
pub fn nested(opened: &Opened) -> Vec<PathBuf> {
    let names: &[&str] = match opened.kind {
        FolderKind::Audit => &["programs", "own-ptx", "mercury"],
        FolderKind::Replication => &["search"],
        _ => &[],
    };
    let names = names.iter().map(PathBuf::from);
    names.filter(|name| opened.folder.has(name)).collect()
}

/// The files of a search's findings.
pub fn search_files(opened: &Opened) -> Result<Vec<PathBuf>> {
    #[derive(Deserialize)]
    struct Search {
        findings: Vec<Finding>,
    }
    #[derive(Deserialize)]
    struct Finding {
        program: PathBuf,
        experiment: Option<String>,
    }
    let Search { findings } = opened.json(FolderKind::Search.main_file())?;
    let files = |finding: Finding| {
        let names = ["program.ptx", "experiment.toml", "program.cubin"].into_iter();
        let names = names.take(finding.experiment.map_or(1, |_| 3));
        names.map(move |name| finding.program.join(name))
    };
    Ok(findings.into_iter().flat_map(files).collect())
}

/// With no hashes, all that can be checked is that its parts are there, and lie within it.
pub fn check(opened: &Opened) -> Result<()> {
    let is_there = |name: &Path| {
        let path = opened.folder.locate(name)?;
        path.exists().then_some(()).ok_or_else(|| missing(&path))
    };
    let mut names = opened.files()?.into_iter().chain(nested(opened));
    names.try_for_each(|name| is_there(&name))
}
