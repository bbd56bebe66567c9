//! A search's folder, read back.

use std::path::{Component, Path, PathBuf};

use flipper_base::error::{Error, Result};

use super::Outcome;
use super::finding::{CUBIN, EXPERIMENT, Finding, PTX};
use super::folder::{STATE, State};

pub struct Saved {
    pub folder: PathBuf,
    pub outcome: Outcome,
    /// Within the folder: `search.json`, and each finding's.
    pub files: Vec<PathBuf>,
}

impl Saved {
    pub fn is_at(folder: &Path) -> bool {
        folder.join(STATE).exists()
    }

    /// A search keeps no samples, so all that can be checked is that its parts agree.
    pub fn open(folder: &Path) -> Result<Saved> {
        let path = folder.join(STATE);
        let state = State::read(&path)?;
        let damaged = |path: &Path, how| Error::file(path, format!("the search is damaged: {how}"));
        if !adds_up(&state) {
            return Err(damaged(&path, "its counts do not add up"));
        }
        let mut files = vec![PathBuf::from(STATE)];
        for Finding {
            program,
            experiment,
            ..
        } in &state.findings
        {
            let parts = Vec::from_iter(Path::new(program).components());
            if !matches!(parts[..], [Component::Normal(_)]) {
                return Err(damaged(&path, "a finding's name leads out of it"));
            }
            let compiled = experiment.iter().flat_map(|_| [EXPERIMENT, CUBIN]);
            files.extend(compiled.chain([PTX]).map(|it| Path::new(program).join(it)));
        }
        if let Some(name) = files.iter().find(|it| !folder.join(it).is_file()) {
            return Err(damaged(&folder.join(name), "this file is missing"));
        }
        Ok(Saved {
            folder: folder.into(),
            outcome: Outcome::new(state, folder.display().to_string()),
            files,
        })
    }

    /// Each path that the search recorded, with that file's place within the folder.
    pub fn paths(&self) -> impl Iterator<Item = (&String, String)> {
        self.outcome.state.findings.iter().flat_map(|it| {
            let experiment = it.experiment.iter().map(|path| (path, EXPERIMENT));
            let paths = experiment.chain([(&it.ptx, PTX)]);
            paths.map(|(path, name)| (path, format!("{}/{name}", it.program)))
        })
    }
}

fn adds_up(state: &State) -> bool {
    let covered = &state.coverage;
    let total = |counts: [usize; 2]| counts[0].checked_add(counts[1]);
    total([covered.agreed, covered.wrong]).is_some_and(|it| it <= covered.programs)
        && total([covered.mutants.same, covered.mutants.differed]).is_some()
        && covered.programs as u64 <= state.next
        && covered.joins_split <= covered.joins
}
