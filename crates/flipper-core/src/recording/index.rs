//! What a capture holds: `capture.json`.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use flipper_base::error::{Error, Result};
use flipper_base::parallel;
use serde::{Deserialize, Serialize};

use super::{RecordedLaunch, Recording, Replay, Writes, damaged, read_sealed, write_sealed};

const FILE: &str = "capture.json";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Index {
    /// The release that made it.
    pub flipper: String,
    /// The program, and its arguments up to the first option. Those after it may hold a password.
    pub command: Vec<String>,
    /// Whether every launch has been replayed.
    pub finished: bool,
    /// Whether only the parts that the program marked were recorded.
    pub marked: bool,
    /// Whether a process ended so abruptly that its last launches are missing from the shares of time.
    #[serde(default)]
    pub cut_short: bool,
    /// The name and architecture of the GPU that the launches were replayed on.
    pub gpu: Option<String>,
    /// The size of its pages and cubins.
    pub bytes: u64,
    /// One for each launch, the kernels that took longest first.
    pub kernels: Vec<IndexEntry>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct IndexEntry {
    /// Short, for a person.
    pub name: String,
    pub mangled: String,
    /// Which of its kernel's launches it is, from 1.
    pub launch: u64,
    /// The name of its files, if it was recorded.
    pub id: Option<String>,
    /// Its experiment file, unless it cannot be replayed.
    pub experiment: Option<PathBuf>,
    /// `None` until it has been replayed.
    pub replay: Option<Replay>,
    pub reason: Option<String>,
    pub writes: Option<Writes>,
    /// Whether it is a node of a graph.
    pub in_graph: bool,
    /// How often the program launched kernels of this name, and their share of all kernels' time.
    pub launches: Option<u64>,
    pub share: Option<f64>,
    /// The mean time of those launches.
    #[serde(default)]
    pub nanoseconds: Option<f64>,
    pub barriers: Option<Barriers>,
    /// The attributes of the launch that a replay leaves out, in words.
    #[serde(default)]
    pub left_out: Vec<String>,
}

/// A kernel's convergence barriers, each counted by its `BSSY`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Barriers {
    pub total: usize,
    /// Those of which it is not known whether they ran.
    pub unknown: usize,
    pub ran: usize,
    pub met_split: usize,
}

impl std::iter::Sum for Barriers {
    fn sum<I: Iterator<Item = Barriers>>(all: I) -> Barriers {
        all.fold(Barriers::default(), |a, b| Barriers {
            total: a.total.saturating_add(b.total),
            unknown: a.unknown.saturating_add(b.unknown),
            ran: a.ran.saturating_add(b.ran),
            met_split: a.met_split.saturating_add(b.met_split),
        })
    }
}

impl Index {
    pub fn is_in(folder: &Path) -> bool {
        folder.join(FILE).exists()
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        write_sealed(folder, FILE.as_ref(), self)
    }

    /// Reads the index, and checks every file that it leads to.
    pub fn open(folder: &Path) -> Result<Index> {
        let path = folder.join(FILE);
        let (index, _): (Index, _) = read_sealed(folder, FILE.as_ref())?;
        let (mut seen, mut pages) = (HashSet::new(), Vec::new());
        for id in index.kernels.iter().flat_map(|entry| &entry.id) {
            if id.contains('/') {
                return Err(damaged(&path, "a name leads out of it"));
            }
            let launch = Recording::open(&folder.join(RecordedLaunch::file(id)))?.launch;
            let own = launch.blobs().flat_map(|blob| blob.each_page());
            pages.extend(own.filter(|blob| blob.files().all(|file| seen.insert(file))));
        }
        parallel::in_order(&pages, |(): &mut (), page| page.read(folder).map(drop), Ok)?;
        Ok(index)
    }

    /// Every experiment file in the folder: its own in their order, and then any that were added.
    pub fn experiments(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        let listed =
            fs::read_dir(folder).and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
        let mut files: Vec<PathBuf> = listed.map_err(|error| Error::file(folder, error))?;
        files.retain(|file| {
            let is_hidden = file
                .file_name()
                .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
            !is_hidden
                && file
                    .extension()
                    .is_some_and(|name| name.eq_ignore_ascii_case("toml"))
        });
        files.sort_by_cached_key(|file| {
            let is_own = |entry: &IndexEntry| {
                entry
                    .experiment
                    .as_ref()
                    .is_some_and(|name| file.ends_with(name))
            };
            (
                self.kernels.iter().position(is_own).unwrap_or(usize::MAX),
                file.clone(),
            )
        });
        match files.is_empty() {
            true => {
                Err(Error::usage("the capture has no experiment file").within(folder.display()))
            }
            false => Ok(files),
        }
    }
}
