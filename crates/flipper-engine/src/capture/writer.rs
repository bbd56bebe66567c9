//! Writes launches into the capture's folder while the program goes on.
//!
//! A launch's files are written before the index lists it, so an interrupted capture is whole.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::Scope;

use flipper_base::error::{Error, Result};
use flipper_base::folder::Folder;
use flipper_code::names::short;
use flipper_core::recording::{
    Index, IndexEntry, MOST_LAUNCH_BYTES, Pages, RecordedLaunch, Replay,
};
use flipper_store::envelope::{self, FolderKind};

use super::CaptureOptions;
use super::choice::{ChosenLaunch, Identity};
use super::packing::{LaunchFiles, Packer, RawLaunch};

/// So many launches may be waiting to be written before the program has to wait too.
const MOST_WAITING: usize = 8;
/// What is left free on the disk.
const SPARE_BYTES: u64 = 256 << 20;
const ID_CHARACTERS: usize = 60;

pub struct CaptureWriter<'a> {
    options: &'a CaptureOptions,
    packer: Packer<'a>,
    state: Mutex<State>,
    /// Signalled when a launch has been written.
    progress: Condvar,
}

#[derive(Default)]
struct State {
    /// The index's entries, in the program's order.
    entries: Vec<IndexEntry>,
    /// Where each entry is, by its kernel and which of the kernel's chosen launches it is.
    places: BTreeMap<(Identity, usize), usize>,
    /// The places for which a launch has been kept.
    kept: HashSet<(Identity, usize)>,
    /// The ids that are in use, in lower case.
    ids: HashSet<String>,
    /// Every file that has been written, with its size.
    files: BTreeMap<PathBuf, u64>,
    /// How many launches are being written, and their size in memory.
    waiting: usize,
    waiting_bytes: u64,
    marked: bool,
    failure: Option<Error>,
}

impl<'a> CaptureWriter<'a> {
    pub fn new(options: &'a CaptureOptions) -> CaptureWriter<'a> {
        let state = State {
            marked: options.choice.marked,
            ..State::default()
        };
        CaptureWriter {
            options,
            packer: Packer::new(options),
            state: state.into(),
            progress: Condvar::new(),
        }
    }

    pub fn folder(&self) -> &Path {
        &self.options.out
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn state_when(&self, is_ready: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let waited = self
            .progress
            .wait_while(self.state(), |state| !is_ready(state));
        waited.unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until every launch has been written, and gives the first failure to write.
    pub fn wait(&self) -> Result<()> {
        let mut state = self.state_when(|state| state.waiting == 0);
        state.failure.take().map_or(Ok(()), Err)
    }

    /// Takes back all that was written, because the program has begun to mark its parts.
    pub fn clear(&self) {
        let mut state = self.state_when(|state| state.waiting == 0);
        let old = std::mem::take(&mut *state);
        state.marked = true;
        state.failure = old.failure;
        self.packer.forget();
        if !old.entries.is_empty() {
            self.write_index(&mut state);
        }
        self.remove(&old.files);
    }

    pub fn refuse(&self, claim: &ChosenLaunch, reason: &str, in_graph: bool) {
        self.enter(claim, refused(new_entry(claim, in_graph), reason));
    }

    /// Writes the launch on another thread.
    pub fn keep<'s>(&'a self, launch: RawLaunch, scope: &'s Scope<'s, 'a>) {
        let bytes = launch.reached.bytes();
        let claim = launch.claim.clone();
        let entry = new_entry(&claim, launch.in_graph);
        let mut state = self.state_when(|state| {
            state.waiting < MOST_WAITING && state.waiting_bytes < MOST_LAUNCH_BYTES
        });
        let id = state.new_id(&entry.name);
        state.kept.insert((claim.identity.clone(), claim.slot));
        state.waiting += 1;
        state.waiting_bytes += bytes;
        drop(state);
        let unwritten = "the capture ended before it was written";
        self.enter(&claim, refused(entry.clone(), unwritten));
        scope.spawn(move || {
            let written = self.write(launch, id, entry.clone());
            let entry = written.unwrap_or_else(|error| refused(entry, &error.message));
            self.enter(&claim, entry);
            let mut state = self.state();
            state.waiting -= 1;
            state.waiting_bytes -= bytes;
            self.progress.notify_all();
        });
    }

    fn write(&self, recorded: RawLaunch, id: String, entry: IndexEntry) -> Result<IndexEntry> {
        let module = recorded.kernel.module.clone();
        let LaunchFiles {
            launch,
            data,
            experiment_text,
        } = self.packer.pack(recorded, &id, &entry.name)?;
        self.add(data)?;
        self.packer.remember(module, launch.module.clone());
        self.write_launch(&id, &launch)?;
        let experiment = PathBuf::from(format!("{id}.toml"));
        self.add(Pages([(experiment.clone(), experiment_text.into())].into()))?;
        Ok(IndexEntry {
            id: Some(id),
            experiment: Some(experiment),
            writes: Some(launch.writes),
            ..entry
        })
    }

    /// Writes those of these files that are new, unless they would pass the limit or fill the disk.
    pub fn add(&self, Pages(mut files): Pages) -> Result<()> {
        let mut state = self.state();
        self.start()?;
        files.retain(|name, _| !state.files.contains_key(name));
        let bytes: u64 = files.values().map(|bytes| bytes.len() as u64).sum();
        if state.bytes() + bytes > self.options.most_bytes {
            let limit = self.options.most_bytes >> 20;
            return Err(Error::failed(format!(
                "it would take the capture past its limit of {limit} MiB; raise --max-mib"
            )));
        }
        let disk = rustix::fs::statvfs(self.folder());
        let disk = disk.map_err(|error| Error::file(self.folder(), error))?;
        if bytes + SPARE_BYTES > disk.f_bavail.saturating_mul(disk.f_frsize) {
            return Err(Error::failed("it would nearly fill the disk"));
        }
        for (name, bytes) in files {
            Folder::private(self.folder()).write(&name, &bytes)?;
            state.files.insert(name, bytes.len() as u64);
        }
        Ok(())
    }

    /// Writes a launch's own file, in place of any earlier one.
    pub fn write_launch(&self, id: &str, launch: &RecordedLaunch) -> Result<()> {
        let name = RecordedLaunch::file(id);
        let path = self.folder().join(&name);
        launch.write(self.folder(), id)?;
        let written = fs::metadata(&path).map_err(|error| Error::file(&path, error))?;
        self.state().files.insert(name, written.len());
        Ok(())
    }

    /// Writes the final index, and removes every file that it wrote and that is not `needed`.
    pub fn finish(&self, index: &mut Index, needed: &HashSet<PathBuf>) -> Result<()> {
        let mut state = self.state();
        let (kept, unneeded) =
            (state.files.clone().into_iter()).partition(|(name, _)| needed.contains(name));
        state.files = kept;
        index.bytes = state.bytes();
        self.start()?;
        index.write(self.folder())?;
        self.remove(&unneeded);
        // Each launch has the hashes of its cubin and its pages, and the experiments are the user's.
        let launches = index.kernels.iter().flat_map(|entry| &entry.id);
        let mut names = Vec::from_iter(launches.map(|id| RecordedLaunch::file(id)));
        names.push(FolderKind::Capture.main_file().into());
        envelope::finish_with(self.folder(), FolderKind::Capture, &names)
    }

    fn remove(&self, files: &BTreeMap<PathBuf, u64>) {
        for name in files.keys() {
            // A file that stays only takes up space.
            fs::remove_file(self.folder().join(name)).ok();
        }
    }

    /// Whether a launch has been kept for the same place in the index.
    pub fn has(&self, claim: &ChosenLaunch) -> bool {
        self.state()
            .kept
            .contains(&(claim.identity.clone(), claim.slot))
    }

    /// Lists a launch in the index, in place of any worse attempt at the same.
    fn enter(&self, claim: &ChosenLaunch, entry: IndexEntry) {
        let mut state = self.state();
        let next = state.entries.len();
        let key = (claim.identity.clone(), claim.slot);
        match *state.places.entry(key).or_insert(next) {
            place if place == next => state.entries.push(entry),
            place => {
                let rank = |entry: &IndexEntry| (entry.id.is_some(), entry.launch);
                if rank(&entry) >= rank(&state.entries[place]) {
                    state.entries[place] = entry;
                }
            }
        }
        self.write_index(&mut state);
    }

    fn write_index(&self, state: &mut State) {
        let index = self.index_of(state);
        let written = self.start().and_then(|()| index.write(self.folder()));
        if let Err(error) = written {
            state.failure.get_or_insert(error);
        }
    }

    /// The index so far, in the program's order.
    pub fn index(&self) -> Index {
        self.index_of(&self.state())
    }

    fn index_of(&self, state: &State) -> Index {
        Index {
            flipper: env!("CARGO_PKG_VERSION").into(),
            command: without_options(&self.options.command),
            marked: state.marked,
            bytes: state.bytes(),
            kernels: state.entries.clone(),
            ..Index::default()
        }
    }

    /// The folder is made only once there is something to keep.
    fn start(&self) -> Result<()> {
        if !Folder::at(self.folder()).has(envelope::FILE) {
            envelope::create(Some(self.folder()), FolderKind::Capture)?;
        }
        Ok(())
    }
}

impl State {
    fn bytes(&self) -> u64 {
        self.files.values().sum()
    }

    /// A name for files that no other launch has, in any letter case.
    fn new_id(&mut self, name: &str) -> String {
        let words = name.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
        let mut stem = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-");
        stem.truncate(ID_CHARACTERS);
        let stem = match stem.trim_end_matches('-') {
            "" => "kernel",
            stem => stem,
        };
        let mut id = stem.to_owned();
        for number in 2.. {
            if self.ids.insert(id.to_lowercase()) {
                break;
            }
            id = format!("{stem}.{number}");
        }
        id
    }
}

fn without_options(command: &[String]) -> Vec<String> {
    let is_plain = |word: &&String| !word.starts_with('-') && !word.contains(['=', '@', ' ']);
    let arguments = command[1..].iter().take_while(is_plain);
    command[..1].iter().chain(arguments).cloned().collect()
}

fn new_entry(claim: &ChosenLaunch, in_graph: bool) -> IndexEntry {
    IndexEntry {
        name: short(&claim.identity.name),
        mangled: claim.identity.name.clone(),
        launch: claim.number,
        in_graph,
        ..IndexEntry::default()
    }
}

pub fn refused(entry: IndexEntry, reason: &str) -> IndexEntry {
    IndexEntry {
        replay: Some(Replay::Refused),
        reason: Some(reason.into()),
        ..entry
    }
}
