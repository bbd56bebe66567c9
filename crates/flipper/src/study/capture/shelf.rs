//! Writing launches into the capture's folder while the program goes on.
//!
//! A launch's files are written before the index lists it, so an interrupted capture is whole.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::Scope;

use flipper_base::error::{Error, Result};
use flipper_base::file::{self, sha256};
use flipper_code::names::short;
use flipper_core::recording::{
    self, Blob, Entry, Index, Launch, MOST_LAUNCH_BYTES, Output, Pages, Region, Replay, Variable,
    Writes,
};
use flipper_cubin::Cubin;
use flipper_engine::wire::Call;

use super::choice::{Claim, Identity};
use super::experiment::{self, Wishes};
use super::modules::Kernel;
use super::reach::Reached;
use super::{Request, outputs};

/// So many launches may be waiting to be written before the program has to wait too.
const MOST_WAITING: usize = 8;
/// What is left free on the disk.
const SPARE_BYTES: u64 = 256 << 20;
/// A module up to this size loads quickly as it is.
const SMALL_MODULE_BYTES: usize = 128 << 10;
const ID_CHARACTERS: usize = 60;
const FOLDERS: [&str; 3] = ["pages", "cubins", "launches"];

/// A launch that has ended, with all that was read of it.
pub struct Taken {
    pub call: Call,
    pub kernel: Arc<Kernel>,
    pub reached: Reached,
    pub claim: Claim,
    pub in_graph: bool,
}

pub struct Shelf<'a> {
    request: &'a Request,
    state: Mutex<State>,
    /// Told when a launch has been written.
    progress: Condvar,
}

#[derive(Default)]
struct State {
    /// By kernel, and which of its chosen launches it is. Each has its place in the program's order.
    entries: BTreeMap<(Identity, usize), (usize, Entry)>,
    ids: HashSet<String>,
    /// Every file that has been written, with its size.
    files: BTreeMap<PathBuf, u64>,
    /// The sizes of the launches that are being written.
    waiting: Vec<u64>,
    /// The pages of each module that has been written, by its address, which this keeps its own.
    modules: BTreeMap<usize, (Arc<Vec<u8>>, Blob)>,
    marked: bool,
    failure: Option<Error>,
}

impl<'a> Shelf<'a> {
    pub fn new(request: &'a Request) -> Shelf<'a> {
        let state = State {
            marked: request.choice.marked,
            ..State::default()
        };
        Shelf {
            request,
            state: state.into(),
            progress: Condvar::new(),
        }
    }

    pub fn folder(&self) -> &Path {
        &self.request.out
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn when(&self, is_ready: impl Fn(&[u64]) -> bool) -> MutexGuard<'_, State> {
        let waited = self
            .progress
            .wait_while(self.state(), |it| !is_ready(&it.waiting));
        waited.unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until every launch has been written, and gives the first failure to write.
    pub fn wait(&self) -> Result<()> {
        self.when(<[u64]>::is_empty)
            .failure
            .take()
            .map_or(Ok(()), Err)
    }

    /// Takes back all that was written, as the program has begun to mark its parts.
    pub fn clear(&self) {
        let mut state = self.when(<[u64]>::is_empty);
        let old = std::mem::replace(
            &mut *state,
            State {
                marked: true,
                ..State::default()
            },
        );
        state.failure = old.failure;
        if !old.entries.is_empty() {
            self.write_index(&mut state);
        }
        // One that stays is only in the way.
        old.files
            .keys()
            .for_each(|it| drop(fs::remove_file(self.folder().join(it))));
    }

    pub fn refuse(&self, claim: &Claim, reason: &str, in_graph: bool) {
        self.enter(claim, refused(entry(claim, in_graph), reason));
    }

    /// Writes the launch on another thread.
    pub fn keep<'s>(&'a self, taken: Taken, scope: &'s Scope<'s, 'a>) {
        let bytes = taken.reached.bytes();
        let has_room =
            |all: &[u64]| all.len() < MOST_WAITING && all.iter().sum::<u64>() < MOST_LAUNCH_BYTES;
        let mut state = self.when(has_room);
        let (claim, entry) = (taken.claim.clone(), entry(&taken.claim, taken.in_graph));
        let id = state.new_id(&entry.name);
        state.waiting.push(bytes);
        drop(state);
        self.enter(
            &claim,
            refused(entry.clone(), "the capture ended before it was written"),
        );
        scope.spawn(move || {
            let written = self.write(taken, &id, entry.clone());
            self.enter(
                &claim,
                written.unwrap_or_else(|error| refused(entry, &error.message)),
            );
            let mut state = self.state();
            let own = state.waiting.iter().position(|&it| it == bytes);
            own.map(|it| state.waiting.swap_remove(it));
            self.progress.notify_all();
        });
    }

    fn write(&self, taken: Taken, id: &str, entry: Entry) -> Result<Entry> {
        let Taken {
            call,
            kernel,
            reached,
            ..
        } = taken;
        let (folder, mut pages) = (self.folder(), Pages::default());
        let mut add = |bytes: &[u8]| pages.add(folder, bytes);
        let key = Arc::as_ptr(&kernel.module).addr();
        let known = self.state().modules.get(&key).map(|it| it.1.clone());
        let module = known.map_or_else(|| add(&kernel.module), Ok)?;

        let mut variables = Vec::new();
        for ((name, is_constant), piece) in kernel.variables.iter().zip(&reached.variables) {
            let after = (!is_constant).then(|| add(&piece.after)).transpose()?;
            variables.push(Variable {
                name: name.clone(),
                before: add(&piece.before)?,
                after,
            });
        }
        let [before, after] = outputs::regions(reached.allocations);
        let (mut regions, mut written) = (Vec::new(), Vec::new());
        for it in &before {
            regions.push(Region {
                address: it.address,
                before: add(&it.bytes)?,
            });
        }
        for range in outputs::gather(outputs::changed(&before, &after), &before) {
            let [start, after] = [&before, &after].map(|it| add(outputs::part(it, &range)));
            written.push(Output {
                address: range.start,
                start: start?,
                after: after?,
            });
        }
        let is_changed = |it: &Variable| it.after.as_ref().is_some_and(|after| *after != it.before);
        let writes = match written.is_empty() && !variables.iter().any(is_changed) {
            true => Writes::Unchanged,
            false => Writes::Changed,
        };

        let whole = Cubin::parse(&kernel.module).map_err(Error::failed)?;
        let own = whole
            .kernel(&call.kernel)
            .map_err(Error::failed)?
            .unwrap_or_default();
        let trimmed =
            (kernel.module.len() > SMALL_MODULE_BYTES).then(|| whole.with_only(&own).ok());
        let cubin = trimmed
            .flatten()
            .filter(|it| 2 * it.len() < kernel.module.len());
        let cubin = cubin.unwrap_or_else(|| kernel.module.to_vec());
        let launch = Launch {
            module: module.clone(),
            cubin: sha256(&cubin),
            grid: call.grid,
            block: call.block,
            shared_bytes: call.shared_bytes,
            cluster: call
                .cluster
                .filter(|&it| it != [1; 3] || own.explicit_cluster),
            cooperative: call.cooperative,
            carveout: call.carveout,
            attributes: call.attributes,
            parameters: reached.parameters.iter().map(hex::encode).collect(),
            variables,
            regions,
            outputs: written,
            writes,
            replayed: None,
            share: None,
            kernel: call.kernel,
        };
        let wishes = Wishes {
            syncs: self.request.syncs,
            timeout: self.request.timeout,
        };
        let experiment = PathBuf::from(format!("{id}.toml"));
        let text = experiment::text(id, &entry.name, (&whole, &own), &wishes);
        pages.0.insert(recording::cubin_name(&launch.cubin), cubin);
        self.add(pages)?;
        self.write_launch(id, &launch)?;
        self.add(Pages([(experiment.clone(), text.into())].into()))?;
        self.state()
            .modules
            .insert(key, (kernel.module.clone(), module));
        Ok(Entry {
            id: Some(id.into()),
            experiment: Some(experiment),
            writes: Some(writes),
            ..entry
        })
    }

    /// Writes those of these files that are new, unless they would pass the limit or fill the disk.
    pub fn add(&self, Pages(mut files): Pages) -> Result<()> {
        let mut state = self.state();
        self.make_folders()?;
        files.retain(|name, _| !state.files.contains_key(name));
        let bytes = files.values().map(|it| it.len() as u64).sum::<u64>();
        if state.files.values().sum::<u64>() + bytes > self.request.most_bytes {
            let limit = self.request.most_bytes >> 20;
            return Err(Error::failed(format!(
                "it would take the capture past its limit of {limit} MiB; raise --max-mib"
            )));
        }
        let disk =
            rustix::fs::statvfs(self.folder()).map_err(|it| Error::file(self.folder(), it))?;
        if bytes + SPARE_BYTES > disk.f_bavail.saturating_mul(disk.f_frsize) {
            return Err(Error::failed("it would nearly fill the disk"));
        }
        for (name, bytes) in files {
            file::create(&self.folder().join(&name), &bytes)?;
            state.files.insert(name, bytes.len() as u64);
        }
        Ok(())
    }

    /// Writes a launch's own file, in place of any earlier one.
    pub fn write_launch(&self, id: &str, launch: &Launch) -> Result<()> {
        let (name, path) = (Launch::file(id), self.folder().join(Launch::file(id)));
        launch.write(&path)?;
        let bytes = fs::metadata(&path)
            .map_err(|it| Error::file(&path, it))?
            .len();
        self.state().files.insert(name, bytes);
        Ok(())
    }

    /// Removes every file that it wrote, but for these.
    pub fn keep_only(&self, needed: &HashSet<PathBuf>) {
        let is_kept = |name: &PathBuf| {
            needed.contains(name) || fs::remove_file(self.folder().join(name)).is_err()
        };
        self.state().files.retain(|name, _| is_kept(name));
    }

    fn enter(&self, claim: &Claim, entry: Entry) {
        let mut state = self.state();
        let next = state.entries.len();
        let own = state.entries.entry((claim.identity.clone(), claim.slot));
        own.or_insert((next, Entry::default())).1 = entry;
        self.write_index(&mut state);
    }

    fn write_index(&self, state: &mut State) {
        let index = self.index_of(state);
        if let Err(error) = self
            .make_folders()
            .and_then(|()| index.write(self.folder()))
        {
            state.failure.get_or_insert(error);
        }
    }

    /// The index so far, in the program's order.
    pub fn index(&self) -> Index {
        self.index_of(&self.state())
    }

    fn index_of(&self, state: &State) -> Index {
        let entries = BTreeMap::from_iter(state.entries.values().cloned());
        Index {
            flipper: env!("CARGO_PKG_VERSION").into(),
            command: self.request.command.clone(),
            finished: false,
            marked: state.marked,
            gpu: None,
            bytes: state.files.values().sum(),
            kernels: entries.into_values().collect(),
        }
    }

    pub fn make_folders(&self) -> Result<()> {
        let make = |name| fs::create_dir_all(self.folder().join(name));
        FOLDERS
            .iter()
            .try_for_each(make)
            .map_err(|it| Error::file(self.folder(), it))
    }
}

impl State {
    /// A name for files that no other launch has, in any letter case.
    fn new_id(&mut self, name: &str) -> String {
        let words = name.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
        let mut stem = Vec::from_iter(words.filter(|it| !it.is_empty())).join("-");
        stem.truncate(ID_CHARACTERS);
        let stem = Some(stem.trim_end_matches('-'))
            .filter(|it| !it.is_empty())
            .unwrap_or("kernel");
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

fn entry(claim: &Claim, in_graph: bool) -> Entry {
    let (mangled, _) = claim.identity.clone();
    Entry {
        name: short(&mangled),
        mangled,
        launch: claim.number,
        in_graph,
        ..Entry::default()
    }
}

pub fn refused(entry: Entry, reason: &str) -> Entry {
    Entry {
        replay: Some(Replay::Refused),
        reason: Some(reason.into()),
        ..entry
    }
}
