//! A search's folder: `search.json`, which is rewritten as it goes, and a folder for each finding.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use flipper_base::error::{Error, Result};
use flipper_base::folder::Folder;
use flipper_core::plan::{Backend, Shard};
use flipper_sass::Table;
use flipper_store::envelope::{self, Kind};
use serde::{Deserialize, Serialize};

use super::coverage::Coverage;
use super::finding::{EXPERIMENT, Files, Finding, PTX, RUN};

pub const STATE: &str = Kind::Search.main_file();

/// What must be the same for a search to be resumed.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub flipper: String,
    pub seed: u64,
    pub shard: Option<Shard>,
    pub changes: String,
    pub backend: Backend,
    pub machine: String,
    pub target: String,
    pub compiler: String,
    pub meaning: Option<String>,
    pub allow_unsafe: bool,
}

/// A search so far.
#[derive(Serialize, Deserialize)]
pub struct State {
    #[serde(flatten)]
    pub setup: Setup,
    /// The number of the first program that it has not come to.
    pub next: u64,
    /// The time spent on searching, and on shrinking and confirming.
    pub seconds: f64,
    pub shrink_seconds: f64,
    #[serde(flatten)]
    pub coverage: Coverage,
    /// The programs with a difference that the whole test did not confirm.
    pub unconfirmed: Vec<String>,
    pub findings: Vec<Finding>,
}

impl Setup {
    /// Whether the code that is searched has barrier classes.
    pub fn has_classes(&self) -> bool {
        let table = self.target.parse().ok().and_then(Table::for_target);
        table.is_some_and(|it| it.has_classes())
    }
}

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
    pub fn open(out: Option<&Path>, setup: Setup) -> Result<(SearchFolder, State)> {
        let path = envelope::place(out)?;
        let within = Folder::at(&path).make("")?;
        let open = lock(&path)?;
        if within.names()?.is_empty() {
            envelope::create(Some(&path), Kind::Search)?;
        }
        let opened = envelope::open(&path, &[Kind::Search])?;
        let (file, folder) = (path.join(STATE), SearchFolder { path, _open: open });
        if !opened.has(STATE) {
            let state = State {
                setup,
                next: 0,
                seconds: 0.0,
                shrink_seconds: 0.0,
                coverage: Coverage::default(),
                unconfirmed: Vec::new(),
                findings: Vec::new(),
            };
            folder.save(&state)?;
            return Ok((folder, state));
        }
        let state: State = opened.json(STATE)?;
        check_resumable(&file, &state.setup, &setup)?;
        Ok((folder, state))
    }

    pub fn save(&self, state: &State) -> Result<()> {
        envelope::add_json(&self.path, STATE, state)
    }

    pub fn finish(&self) -> Result<()> {
        envelope::finish_with(&self.path, Kind::Search, &[])
    }

    /// Writes a finding's files. Any that are there are from a search that was stopped at this finding.
    pub fn keep(&self, (mut finding, files): (Finding, Files)) -> Result<Finding> {
        for (name, bytes) in &files {
            envelope::add(&self.path, Path::new(&finding.program).join(name), bytes)?;
        }
        finding.locate(&self.path.join(&finding.program), &files);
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

impl Finding {
    /// Notes that its files are in this folder.
    pub fn locate(&mut self, folder: &Path, files: &Files) {
        let path = |name| folder.join(name).display().to_string();
        self.ptx = path(PTX);
        self.experiment = files
            .iter()
            .any(|it| it.0 == EXPERIMENT)
            .then(|| path(EXPERIMENT));
    }
}
