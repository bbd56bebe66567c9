//! A search's folder: `search.json`, which is rewritten as it goes, and a folder for each finding.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use flipper_base::error::{Error, Result};
use flipper_base::file;
use flipper_core::plan::{Backend, Shard};
use flipper_sass::Table;
use flipper_store::bundle::Bundle;
use serde::{Deserialize, Serialize};

use super::coverage::Coverage;
use super::finding::{EXPERIMENT, Files, Finding, PTX};

pub const STATE: &str = "search.json";
const MAX_STATE_BYTES: u64 = 64 << 20;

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

impl State {
    pub fn read(file: &Path) -> Result<State> {
        let state = serde_json::from_slice(&file::read_bounded(file, MAX_STATE_BYTES)?);
        state.map_err(|error| Error::file(file, error))
    }
}

pub struct Folder {
    pub path: PathBuf,
    /// Held for its lock.
    _open: File,
}

impl Folder {
    /// Refuses a folder that holds anything, unless that is a search to be resumed.
    pub fn check(out: &Path, resume: bool) -> Result<()> {
        match resume && out.join(STATE).exists() {
            true => Ok(()),
            false => Bundle::check_free(out),
        }
    }

    /// Opens a folder that was checked, with the search that it holds or a new one.
    pub fn open(out: Option<&Path>, setup: Setup) -> Result<(Folder, State)> {
        let path = Bundle::place(out)?;
        let open = fs::create_dir_all(&path).and_then(|()| File::open(&path));
        let open = open.map_err(|error| Error::file(&path, error))?;
        if let Err(TryLockError::WouldBlock) = open.try_lock() {
            return Err(Error::usage("another search is running there").within(path.display()));
        }
        let (file, folder) = (path.join(STATE), Folder { path, _open: open });
        if !file.exists() {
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
        let state = State::read(&file)?;
        let [then, now] = [&state.setup, &setup].map(|it| serde_json::json!(it));
        let mut keys = now.as_object().into_iter().flat_map(|it| it.keys());
        match keys.find(|&key| then[key] != now[key]) {
            Some(key) => Err(Error::usage(format!(
                "{}: it cannot be resumed: its {key} is {}, not {}",
                file.display(),
                then[key],
                now[key]
            ))),
            None => Ok((folder, state)),
        }
    }

    pub fn save(&self, state: &State) -> Result<()> {
        let text = serde_json::to_string_pretty(state).map_err(Error::failed)?;
        file::replace(&self.path.join(STATE), text + "\n")
    }

    /// Writes a finding's files. Any that are there are from a search that was stopped at this finding.
    pub fn keep(&self, (mut finding, files): (Finding, Files)) -> Result<Finding> {
        let own = self.path.join(&finding.program);
        fs::create_dir_all(&own).map_err(|error| Error::file(&own, error))?;
        for (name, bytes) in &files {
            file::replace(&own.join(name), bytes)?;
        }
        finding.locate(&own, &files);
        Ok(finding)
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
