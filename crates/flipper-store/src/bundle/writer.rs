//! Writing a bundle. Its files appear whole and are never replaced, and its log only grows.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use flipper_base::error::{Error, Result};
use flipper_base::file::{DRAFT_PREFIX, Hashing};
use flipper_base::folder::Folder;
use flipper_core::buffer::npy;
use flipper_core::judge::record::Record;
use flipper_core::judge::{Judge, Results};
use flipper_core::plan::{Plan, Subject};
use flipper_core::spec::By;
use serde::Serialize;

use super::lines::{self, Listing, Position};
use super::{OBSERVATIONS, VERDICTS, buffers_folder, images, plan_name, reader};
use crate::envelope::{self, Envelope, FolderKind, Hashes};

/// Once its mutants' outputs take so much, a bundle keeps no more of them.
const OUTPUT_BYTES: u64 = 64 << 20;
/// The JSON of a run with more mutants than this is not indented, which saves a third.
const MOST_INDENTED: usize = 1000;

/// A bundle that is being written.
pub struct Bundle {
    pub folder: PathBuf,
    within: Folder,
    /// The size of the mutants' outputs that it has been offered.
    output_bytes: AtomicU64,
    log: Mutex<Log>,
}

struct Log {
    path: PathBuf,
    file: File,
    /// Gone after a failed write, so that nothing follows a broken line or a missing file.
    end: Option<Position>,
    /// The files that the bundle has.
    files: Hashes,
}

impl Bundle {
    /// Starts a bundle with its plan, as a run's own folder or as the first part of a study's.
    pub fn create(out: Option<&Path>, plan: &Plan, kind: FolderKind) -> Result<Bundle> {
        let bundle = Bundle::lock(envelope::place(out)?, true)?;
        bundle.start(plan, kind).map(|()| bundle)
    }

    /// Takes up a bundle of the same plan and tells the judge what it holds, or starts one.
    pub fn resume(path: &Path, plan: &Plan, judge: &mut Judge<'_>) -> Result<Bundle> {
        let folder = &Folder::at(path);
        if !folder.has(OBSERVATIONS) {
            envelope::check_free(path)?;
        }
        let bundle = Bundle::lock(path.to_owned(), false)?;
        // A run that was killed at once has no plan yet, and at most the line that lists it.
        if !folder.has(plan_name(plan))
            && lines::read(folder, |_, _| Ok(()))?.before_last.offset == 0
        {
            bundle.log().cut(Position::default())?;
            bundle.start(plan, FolderKind::Run)?;
        }
        let stored = reader::read_plan(folder)?;
        if let Some(what) = stored.difference(plan) {
            // A plan that differs because it is damaged is named as such.
            reader::open(path)?;
            let refusal = Error::usage(format!("it cannot be resumed with another plan: {what}"));
            return Err(refusal.within(path.display()));
        }
        let contents = reader::check(folder, &stored, judge)?;
        if contents.is_finished {
            envelope::identify(path, FolderKind::BUNDLES)?.check_rest(&contents.files)?;
        } else {
            Envelope::new(FolderKind::Run).write(folder)?;
            bundle.log().cut(contents.end)?;
            remove_drafts(folder)?;
        }
        let outputs = contents
            .files
            .keys()
            .filter(|name| name.starts_with("mutants"));
        let sizes = outputs
            .flat_map(|name| path.join(name).metadata())
            .map(|file| file.len());
        bundle.output_bytes.store(sizes.sum(), Ordering::SeqCst);
        bundle.log().files.extend(contents.files);
        Ok(bundle)
    }

    fn start(&self, plan: &Plan, kind: FolderKind) -> Result<()> {
        Envelope::new(kind).write(&self.within)?;
        self.keep_json(plan_name(plan), plan, plan.mutants.len())
    }

    fn lock(folder: PathBuf, new: bool) -> Result<Bundle> {
        let (path, within) = (folder.join(OBSERVATIONS), Folder::at(&folder).make("")?);
        let mut options = File::options();
        options.append(true).create(true).create_new(new);
        let file = within.open_with(OBSERVATIONS, &mut options)?;
        // Some cluster file systems have no locks, which is no reason to stop.
        if let Err(fs::TryLockError::WouldBlock) = file.try_lock() {
            let cause = "another flipper is writing to this bundle";
            return Err(Error::file(&folder, cause));
        }
        let log = Mutex::new(Log {
            path,
            file,
            end: Some(Position::default()),
            files: Hashes::new(),
        });
        Ok(Bundle {
            folder,
            within,
            output_bytes: AtomicU64::new(0),
            log,
        })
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

    /// Keeps the checkers' files, every original, and this run's mutants if they are small enough.
    pub fn keep_images(&self, plan: &Plan, subjects: &[Subject]) -> Result<()> {
        for compare in subjects.iter().flat_map(|subject| &*subject.spec.compare) {
            if let By::Checker(checker) = &compare.by {
                for (name, bytes) in &checker.files {
                    self.keep(name, || Ok(bytes.clone()))?;
                }
            }
        }
        let sizes = Vec::from_iter(
            subjects
                .iter()
                .map(|subject| subject.binary.bytes.len() as u64),
        );
        let originals = plan.experiments.iter().zip(subjects);
        let originals =
            originals.map(|(experiment, subject)| (&experiment.sha256, subject, &[][..]));
        let mutants = images::kept(plan, &sizes)
            .map(|(mutant, sha256)| (sha256, &subjects[mutant.experiment], &mutant.sites[..]));
        // The plan has their hashes, so they need no listing and leave the log to the GPU's thread.
        for (sha256, subject, sites) in originals.chain(mutants) {
            let name = images::name(sha256);
            if !self.has(&name) {
                self.within.write(&name, subject.patched(sites))?;
                self.log().files.insert(name, sha256.clone());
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
        if mutant.is_some() && !self.within.has(&folder) {
            let size = buffers
                .iter()
                .map(|bytes| bytes.as_ref().len() as u64)
                .sum();
            let before = self.output_bytes.fetch_add(size, Ordering::SeqCst);
            if before >= OUTPUT_BYTES {
                return Ok(());
            } else if before + size >= OUTPUT_BYTES {
                let limit = OUTPUT_BYTES >> 20;
                log::warn!(
                    "the mutants' outputs have reached {limit} MiB, so later ones are compared and not kept"
                );
            }
        }
        let planned = &plan.experiments[experiment].arguments;
        for (argument, bytes) in subject.buffers().zip(buffers) {
            if (planned.iter())
                .any(|other| other.name == argument.name && other.is_kept(plan.backend))
            {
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

    /// Ends the run. A study's folder stays unfinished until the study has added its own files.
    pub fn finish(&self, results: &Results) -> Result<()> {
        self.keep_json(VERDICTS.as_ref(), results, results.mutants.len())?;
        let mut envelope = Envelope::read(&self.within)?;
        if !envelope.files.contains_key(Path::new(OBSERVATIONS)) {
            envelope.files = self.log().files.clone();
            envelope.finished = envelope.kind == FolderKind::Run;
            envelope.take_in(&self.within, &[OBSERVATIONS.into()])?;
            envelope.write(&self.within)?;
        }
        Ok(())
    }

    /// Adds a file, unless the bundle has it.
    pub fn keep(&self, name: &Path, bytes: impl FnOnce() -> Result<Vec<u8>>) -> Result<()> {
        match self.has(name) {
            true => Ok(()),
            false => bytes().and_then(|bytes| self.write(name, |out| out.write_all(&bytes))),
        }
    }

    fn keep_json(&self, name: &Path, value: &impl Serialize, mutants: usize) -> Result<()> {
        match self.has(name) {
            true => Ok(()),
            false => self.write(name, |out| {
                match mutants <= MOST_INDENTED {
                    true => serde_json::to_writer_pretty(&mut *out, value)?,
                    false => serde_json::to_writer(&mut *out, value)?,
                }
                out.write_all(b"\n")
            }),
        }
    }

    fn write(
        &self,
        name: &Path,
        contents: impl FnOnce(&mut Hashing) -> io::Result<()>,
    ) -> Result<()> {
        let mut draft = self.within.draft(name)?;
        let listing = Listing {
            name: name.to_owned(),
            sha256: draft.write_hashing(contents)?,
        };
        let mut log = self.log();
        if log.files.contains_key(name) {
            return Ok(());
        }
        log.files.insert(name.to_owned(), listing.sha256.clone());
        // One that is there unlisted belongs to a part of the log that was lost.
        self.within.remove(name).ok();
        log.append(&listing, |file| {
            if name == Path::new(VERDICTS) {
                file.sync_all()
                    .map_err(|error| Error::file(&self.folder, error))?;
            }
            draft.replace()
        })
    }

    fn has(&self, name: &Path) -> bool {
        self.log().files.contains_key(name)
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

/// Removes the files that a killed run had not finished writing.
fn remove_drafts(folder: &Folder) -> Result<()> {
    let is_draft = |name: &&PathBuf| {
        let last = name.file_name().unwrap_or_default();
        last.to_string_lossy().starts_with(DRAFT_PREFIX)
    };
    let files = folder.files()?;
    files
        .iter()
        .filter(is_draft)
        .try_for_each(|name| folder.remove(name))
}
