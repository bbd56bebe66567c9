//! Writing a bundle. Its files appear whole and are never replaced, and its log only grows.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use flipper_base::error::{Error, Result};
use flipper_base::file::{DRAFT_PREFIX, Draft, Hashing};
use flipper_core::buffer::npy;
use flipper_core::judge::record::Record;
use flipper_core::judge::{Judge, Results};
use flipper_core::plan::{Plan, Subject};
use serde::Serialize;

use super::lines::{self, Listing, Position};
use super::{OBSERVATIONS, VERDICTS, buffers_folder, images, plan_name, reader};

/// Where bundles go without `--out`.
const RUNS: &str = "flipper-runs";

/// A bundle that is being written.
pub struct Bundle {
    pub folder: PathBuf,
    log: Mutex<Log>,
}

struct Log {
    path: PathBuf,
    file: File,
    /// Gone after a failed write, so that nothing follows a broken line or a missing file.
    end: Option<Position>,
    /// The files that the bundle has.
    files: HashSet<PathBuf>,
}

impl Bundle {
    /// Refuses a folder that holds anything, so that a mistake shows before the work starts.
    pub fn check_free(folder: &Path) -> Result<()> {
        match fs::read_dir(folder).map(|mut entries| entries.next()) {
            Ok(Some(_)) => Err(Error::usage(format!(
                "{}: the folder is not empty, and a bundle never overwrites anything; choose another --out",
                folder.display()
            ))),
            Err(error) if error.kind() != ErrorKind::NotFound => Err(Error::file(folder, error)),
            _ => Ok(()),
        }
    }

    /// `out`, or a new folder named for the time.
    pub fn place(out: Option<&Path>) -> Result<PathBuf> {
        match out {
            Some(folder) => Ok(folder.to_owned()),
            None => new_folder().map_err(|error| Error::file(Path::new(RUNS), error)),
        }
    }

    /// Starts a bundle, with its plan.
    pub fn create(out: Option<&Path>, plan: &Plan) -> Result<Bundle> {
        let bundle = Bundle::lock(Bundle::place(out)?, true)?;
        bundle.keep_json(plan_name(plan), plan)?;
        Ok(bundle)
    }

    /// Takes up a bundle of the same plan and tells the judge what it holds, or starts one.
    pub fn resume(folder: &Path, plan: &Plan, judge: &mut Judge<'_>) -> Result<Bundle> {
        if !folder.join(OBSERVATIONS).exists() {
            Bundle::check_free(folder)?;
        }
        let bundle = Bundle::lock(folder.to_owned(), false)?;
        // A run that was killed at once has no plan yet, and at most the line that lists it.
        if !folder.join(plan_name(plan)).exists()
            && lines::read(folder, |_, _| Ok(()))?.before_last.offset == 0
        {
            bundle.log().cut(Position::default())?;
            bundle.keep_json(plan_name(plan), plan)?;
        }
        let stored = reader::read_plan(folder)?;
        if let Some(what) = stored.difference(plan) {
            // A plan that differs because it is damaged is named as such.
            reader::open(folder)?;
            let refusal = Error::usage(format!("it cannot be resumed with another plan: {what}"));
            return Err(refusal.within(folder.display()));
        }
        let contents = reader::check(folder, &stored, judge)?;
        bundle.log().files.extend(contents.files);
        if !contents.is_finished {
            bundle.log().cut(contents.end)?;
            remove_drafts(folder).map_err(|error| Error::file(folder, error))?;
        }
        Ok(bundle)
    }

    fn reopen(folder: &Path) -> Result<Bundle> {
        let bundle = Bundle::lock(folder.to_owned(), false)?;
        bundle.log().end = Some(lines::read(folder, |_, _| Ok(()))?.end);
        Ok(bundle)
    }

    fn lock(folder: PathBuf, new: bool) -> Result<Bundle> {
        let path = folder.join(OBSERVATIONS);
        let mut options = File::options();
        options.append(true).create(true).create_new(new);
        let file = fs::create_dir_all(&folder).and_then(|()| options.open(&path));
        let file = file.map_err(|error| Error::file(&path, error))?;
        // Some cluster file systems have no locks, which is no reason to stop.
        if let Err(fs::TryLockError::WouldBlock) = file.try_lock() {
            let cause = "another flipper is writing to this bundle";
            return Err(Error::file(&folder, cause));
        }
        let log = Mutex::new(Log {
            path,
            file,
            end: Some(Position::default()),
            files: HashSet::new(),
        });
        Ok(Bundle { folder, log })
    }

    /// An error that ended a run, saying where its measurements are.
    pub fn interrupted(&self, error: Error) -> Error {
        let message = format!(
            "{error}\nWhat had been measured is in {}",
            self.folder.display()
        );
        Error { message, ..error }
    }

    pub fn is_finished(&self) -> bool {
        self.has(VERDICTS.as_ref())
    }

    pub fn append(&self, record: &Record) -> Result<()> {
        self.log().append(record, |_| Ok(()))
    }

    /// Keeps every original, and this run's mutants if they are small enough.
    pub fn keep_images(&self, plan: &Plan, subjects: &[Subject]) -> Result<()> {
        let sizes = Vec::from_iter(subjects.iter().map(|it| it.binary.bytes.len() as u64));
        let originals = plan.experiments.iter().zip(subjects);
        let originals = originals.map(|(it, subject)| (&it.sha256, subject, &[][..]));
        let mutants = images::kept(plan, &sizes)
            .map(|(it, sha256)| (sha256, &subjects[it.experiment], &it.sites[..]));
        // The plan has their hashes, so they need no listing and leave the log to the GPU's thread.
        for (sha256, subject, sites) in originals.chain(mutants) {
            let path = self.folder.join(images::name(sha256));
            if !path.exists() {
                self.draft(&path, &subject.patched(sites))?.replace()?;
            }
        }
        Ok(())
    }

    /// Keeps the observed buffers of the original, or of a launch in a mutant's trial that differed.
    pub fn keep_buffers(
        &self,
        plan: &Plan,
        experiment: usize,
        mutant: Option<usize>,
        subject: &Subject,
        buffers: &[impl AsRef<[u8]>],
    ) -> Result<()> {
        if plan.experiments[experiment].is_private() {
            return Ok(());
        }
        let folder = buffers_folder(plan, experiment, mutant);
        let planned = &plan.experiments[experiment].arguments;
        for (argument, bytes) in subject.buffers().zip(buffers) {
            if (planned.iter()).any(|it| it.name == argument.name && it.is_kept(plan.backend)) {
                let path = folder.join(format!("{}.npy", argument.name));
                if !self.has(&path) {
                    self.write(&path, |out| {
                        npy::write(argument.element, bytes.as_ref(), out)
                    })?;
                }
            }
        }
        Ok(())
    }

    pub fn finish(&self, results: &Results) -> Result<()> {
        self.keep_json(VERDICTS.as_ref(), results)
    }

    /// Adds a file, unless the bundle has it.
    pub fn keep(&self, name: &Path, bytes: impl FnOnce() -> Result<Vec<u8>>) -> Result<()> {
        match self.has(name) {
            true => Ok(()),
            false => bytes().and_then(|bytes| self.write(name, |out| out.write_all(&bytes))),
        }
    }

    fn keep_json(&self, name: &Path, value: &impl Serialize) -> Result<()> {
        match self.has(name) {
            true => Ok(()),
            false => self.write(name, |out| {
                serde_json::to_writer_pretty(&mut *out, value)?;
                out.write_all(b"\n")
            }),
        }
    }

    fn write(
        &self,
        name: &Path,
        contents: impl FnOnce(&mut Hashing<'_>) -> io::Result<()>,
    ) -> Result<()> {
        let path = self.folder.join(name);
        let mut draft = self.draft(&path, &[])?;
        let listing = Listing {
            name: name.to_owned(),
            sha256: draft.write_hashing(contents)?,
        };
        let mut log = self.log();
        if !log.files.insert(name.to_owned()) {
            return Ok(());
        }
        // One that is there unlisted belongs to a part of the log that was lost.
        fs::remove_file(&path).ok();
        log.append(&listing, |file| {
            if name == Path::new(VERDICTS) {
                file.sync_all()
                    .map_err(|error| Error::file(&self.folder, error))?;
            }
            draft.replace()
        })
    }

    fn draft<'a>(&self, path: &'a Path, bytes: &[u8]) -> Result<Draft<'a>> {
        let folder = path.parent().unwrap_or(&self.folder);
        fs::create_dir_all(folder).map_err(|error| Error::file(folder, error))?;
        Draft::holding(path, bytes)
    }

    fn has(&self, name: &Path) -> bool {
        self.log().files.contains(name)
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Log {
    /// Writes a line, and does what must be done before the next.
    fn append(
        &mut self,
        line: &impl Serialize,
        then: impl FnOnce(&File) -> Result<()>,
    ) -> Result<()> {
        let object = serde_json::to_vec(line).map_err(Error::failed)?;
        let end = self.end.take();
        let mut end = end.ok_or_else(|| Error::file(&self.path, "an earlier write failed"))?;
        let written = self.file.write_all(&end.seal(object));
        written.map_err(|error| Error::file(&self.path, error))?;
        then(&self.file)?;
        self.end = Some(end);
        Ok(())
    }

    fn cut(&mut self, end: Position) -> Result<()> {
        self.end = Some(end);
        let cut = self.file.set_len(end.offset);
        cut.map_err(|error| Error::file(&self.path, error))
    }
}

/// Adds a file to a bundle that has just been finished, so that every reader checks it too.
pub fn add(folder: &Path, name: impl AsRef<Path>, bytes: impl Into<Vec<u8>>) -> Result<()> {
    Bundle::reopen(folder)?.keep(name.as_ref(), || Ok(bytes.into()))
}

/// [`add`], for a JSON file.
pub fn add_json(folder: &Path, name: &str, value: &impl Serialize) -> Result<()> {
    Bundle::reopen(folder)?.keep_json(name.as_ref(), value)
}

/// Removes the files that a killed run had not finished writing.
fn remove_drafts(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove_drafts(&entry.path())?;
        } else if (entry.file_name().to_string_lossy()).starts_with(DRAFT_PREFIX) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

/// A folder named for the time, which no other run has.
fn new_folder() -> io::Result<PathBuf> {
    let time = humantime::format_rfc3339_seconds(SystemTime::now())
        .to_string()
        .replace(':', "");
    fs::create_dir_all(RUNS)?;
    let mut folder = Path::new(RUNS).join(&time);
    for number in 2.. {
        match fs::create_dir(&folder) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                folder.set_file_name(format!("{time}-{number}"))
            }
            other => return other.map(|()| folder),
        }
    }
    Err(ErrorKind::AlreadyExists.into())
}
