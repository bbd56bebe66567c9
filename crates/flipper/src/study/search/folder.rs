//! A search's folder: `search.json`, which is rewritten as it goes, and a folder for each finding.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use flipper_base::error::{Error, Result};
use flipper_base::folder::Folder;
use flipper_core::search::{
    EXPERIMENT, PTX, RUN, SearchCoverage, SearchFinding, SearchState, Setup,
};
use flipper_store::envelope::{self, FolderKind};
use serde::Serialize;

use super::finding::Files;

pub const STATE: &str = FolderKind::Search.main_file();

pub struct SearchFolder {
    pub path: PathBuf,
    /// Held for its lock.
    _open: File,
}

impl SearchFolder {
    /// Refuses a folder that holds anything, unless that is a search to be resumed.
    pub fn check(out: &Path, resume: bool) -> Result<()> {
        match resume
            && [STATE, envelope::FILE]
                .iter()
                .any(|name| Folder::at(out).has(name))
        {
            true => Ok(()),
            false => envelope::check_free(out),
        }
    }

    /// Opens a folder that was checked, with the search that it holds or a new one.
    pub fn open(out: Option<&Path>, setup: Setup) -> Result<(SearchFolder, SearchState)> {
        let path = envelope::place(out)?;
        let within = Folder::at(&path).make("")?;
        let open = lock(&path)?;
        if within.names()?.is_empty() {
            envelope::create(Some(&path), FolderKind::Search)?;
        }
        let opened = envelope::open(&path, &[FolderKind::Search])?;
        let (file, folder) = (path.join(STATE), SearchFolder { path, _open: open });
        if !opened.has(STATE) {
            let state = SearchState {
                setup,
                next: 0,
                seconds: 0.0,
                shrink_seconds: 0.0,
                coverage: SearchCoverage::default(),
                unconfirmed: Vec::new(),
                findings: Vec::new(),
            };
            folder.save(&state)?;
            return Ok((folder, state));
        }
        let state: SearchState = opened.json(STATE)?;
        check_resumable(&file, &state.setup, &setup)?;
        Ok((folder, state))
    }

    pub fn save(&self, state: &SearchState) -> Result<()> {
        envelope::add_json(&self.path, STATE, state)
    }

    pub fn finish(&self) -> Result<()> {
        envelope::finish_with(&self.path, FolderKind::Search, &[])
    }

    /// Writes a finding's files. Any that are there are from a search that was stopped at this finding.
    pub fn keep(&self, (mut finding, files): (SearchFinding, Files)) -> Result<SearchFinding> {
        for (name, bytes) in &files {
            envelope::add(&self.path, Path::new(&finding.program).join(name), bytes)?;
        }
        let own = self.path.join(&finding.program);
        let path = |name| own.join(name).display().to_string();
        let has_experiment = files.iter().any(|(name, _)| *name == EXPERIMENT);
        (finding.ptx, finding.experiment) = (path(PTX), has_experiment.then(|| path(EXPERIMENT)));
        Ok(finding)
    }

    /// Keeps a copy of the bundle of the run that confirmed a program's finding.
    pub fn keep_run(&self, program: &str, bundle: &Path) -> Result<()> {
        let (from, name) = (Folder::at(bundle), Path::new(program).join(RUN));
        let to = Folder::at(&self.path).within(&name)?;
        for file in from.files()? {
            to.write(&file, from.read(&file)?)?;
        }
        envelope::add(
            &self.path,
            name.join(envelope::FILE),
            from.read(envelope::FILE)?,
        )
    }
}

/// The folder is this process's for as long as the file is open.
pub(super) fn lock(folder: &Path) -> Result<File> {
    let open = File::open(folder).map_err(|error| Error::file(folder, error))?;
    match open.try_lock() {
        Err(TryLockError::WouldBlock) => {
            Err(Error::usage("another search is running there").within(folder.display()))
        }
        _ => Ok(open),
    }
}

/// Fails, naming the first difference, unless the setup that a file holds is the present one.
pub(super) fn check_resumable<S: Serialize>(file: &Path, then: &S, now: &S) -> Result<()> {
    let [then, now] = [then, now].map(|setup| serde_json::json!(setup));
    let mut keys = now.as_object().into_iter().flat_map(|setup| setup.keys());
    match keys.find(|&key| then[key] != now[key]) {
        Some(key) => Err(Error::usage(format!(
            "{}: it cannot be resumed: its {key} is {}, not {}",
            file.display(),
            then[key],
            now[key]
        ))),
        None => Ok(()),
    }
}
