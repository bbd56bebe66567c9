//! A run's folder. Its files appear whole and are never replaced, and its observations only grow.

mod merge;

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

pub use merge::merge;

use crate::judge::record::Record;
use crate::judge::{Judge, Results};
use crate::plan::{FORMAT, Mutant, Plan, Subject};
use crate::types::buffer::npy;
use crate::types::error::{Error, Result};

const PLAN: &str = "plan.json";
const WORKLOAD_PLAN: &str = "workload.json";
const OBSERVATIONS: &str = "observations.jsonl";
const VERDICTS: &str = "verdicts.json";
/// Where bundles go without `--out`.
const RUNS: &str = "flipper-runs";

/// A bundle that is being written.
pub struct Bundle {
    pub folder: PathBuf,
    /// Gone after a failed write, so that nothing follows a broken line.
    observations: Mutex<Option<File>>,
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

    /// Starts a bundle, with its plan.
    pub fn create(out: Option<&Path>, plan: &Plan) -> Result<Bundle> {
        let folder = match out {
            Some(folder) => folder.to_owned(),
            None => new_folder().map_err(|error| Error::file(Path::new(RUNS), error))?,
        };
        let bundle = Bundle::open(folder, true)?;
        let name = plan.workload.as_ref().map_or(PLAN, |_| WORKLOAD_PLAN);
        bundle.keep_json(name, plan)?;
        Ok(bundle)
    }

    /// Takes up a bundle of the same plan and tells the judge what it holds, or starts one.
    pub fn resume(folder: &Path, plan: &Plan, judge: &mut Judge<'_>) -> Result<Bundle> {
        let path = folder.join(OBSERVATIONS);
        if !path.exists() {
            Bundle::check_free(folder)?;
        }
        let bundle = Bundle::open(folder.to_owned(), false)?;
        // A run that was killed at once has no plan yet, and so no observations.
        if fs::metadata(&path).is_ok_and(|file| file.len() == 0) {
            bundle.keep_json(PLAN, plan)?;
        }
        if let Some(what) = read_plan(folder)?.difference(plan) {
            return Err(Error::usage(format!(
                "{}: it cannot be resumed with another plan: {what}",
                folder.display()
            )));
        }
        let whole = read_lines(folder, |record| judge.take(record))?;
        bundle.with_observations(|file| file.set_len(whole))?;
        Ok(bundle)
    }

    fn open(folder: PathBuf, new: bool) -> Result<Bundle> {
        let path = folder.join(OBSERVATIONS);
        let options = File::options()
            .append(true)
            .create(true)
            .create_new(new)
            .clone();
        let file = fs::create_dir_all(&folder).and_then(|()| options.open(&path));
        let file = file.map_err(|error| Error::file(&path, error))?;
        // Some cluster file systems have no locks, which is no reason to stop.
        if let Err(fs::TryLockError::WouldBlock) = file.try_lock() {
            return Err(Error::file(
                &folder,
                "another flipper is writing to this bundle",
            ));
        }
        Ok(Bundle {
            folder,
            observations: Mutex::new(Some(file)),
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
        self.folder.join(VERDICTS).exists()
    }

    pub fn append(&self, record: &Record) -> Result<()> {
        let mut line = serde_json::to_vec(record).map_err(Error::failed)?;
        line.push(b'\n');
        self.with_observations(|file| file.write_all(&line))
    }

    /// Keeps every original, and each of this run's mutants.
    pub fn keep_images(&self, plan: &Plan, subjects: &[Subject]) -> Result<()> {
        let originals = plan
            .experiments
            .iter()
            .enumerate()
            .map(|(index, e)| (&e.sha256, index, &[][..]));
        let own = plan.mutants.iter().filter(|mutant| plan.owns(mutant.id));
        let mutants = own.filter_map(|m| Some((m.cubin_sha256()?, m.experiment, &m.sites[..])));
        originals
            .chain(mutants)
            .try_for_each(|(sha256, experiment, sites)| {
                let name = format!("images/{}.cubin", &sha256[..16]);
                self.keep(name.as_ref(), || Ok(subjects[experiment].patched(sites)))
            })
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
        let folder = buffers_folder(plan, experiment, mutant);
        for (argument, bytes) in subject.buffers().zip(buffers) {
            // The model's clock is no measurement, so its cycles are not kept.
            if argument.is_compared()
                || (argument.observe.is_some() && plan.backend == crate::plan::Backend::Gpu)
            {
                let path = folder.join(format!("{}.npy", argument.name));
                self.keep(&path, || {
                    npy::encode(argument.element, bytes.as_ref()).map_err(Error::failed)
                })?;
            }
        }
        Ok(())
    }

    pub fn finish(&self, results: &Results) -> Result<()> {
        self.with_observations(|file| file.sync_all())?;
        self.keep_json(VERDICTS, results)
    }

    fn with_observations(&self, act: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
        let mut observations = self
            .observations
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let done = observations
            .as_mut()
            .map_or(Err(io::Error::other("an earlier write failed")), act);
        done.map_err(|error| {
            *observations = None;
            Error::file(&self.folder.join(OBSERVATIONS), error)
        })
    }

    fn keep_json(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.keep(name.as_ref(), || {
            let mut text = serde_json::to_vec_pretty(value).map_err(Error::failed)?;
            text.push(b'\n');
            Ok(text)
        })
    }

    /// Adds a file, unless the bundle has it.
    pub fn keep(&self, name: &Path, bytes: impl FnOnce() -> Result<Vec<u8>>) -> Result<()> {
        let path = self.folder.join(name);
        if path.exists() {
            return Ok(());
        }
        let (bytes, folder) = (bytes()?, path.parent().unwrap_or(&self.folder));
        let write = || {
            fs::create_dir_all(folder)?;
            let readable = fs::Permissions::from_mode(0o666);
            let mut draft = tempfile::Builder::new()
                .permissions(readable)
                .tempfile_in(&self.folder)?;
            draft.write_all(&bytes)?;
            draft.persist(&path).map(drop).map_err(io::Error::from)
        };
        write().map_err(|error| Error::file(&path, error))
    }
}

/// Where in a bundle an original's buffers are, or a mutant's.
pub fn buffers_folder(plan: &Plan, experiment: usize, mutant: Option<usize>) -> PathBuf {
    PathBuf::from(match (mutant, plan.experiments.len()) {
        (Some(id), _) => format!("mutants/{id}"),
        (None, 1) => "baseline".into(),
        (None, _) => format!("baseline/{experiment}"),
    })
}

/// Reads a bundle's plan, of any kind and any format so far.
pub fn read_plan(folder: &Path) -> Result<Plan> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let is_workload = folder.join(WORKLOAD_PLAN).exists();
    let path = folder.join(if is_workload { WORKLOAD_PLAN } else { PLAN });
    let bytes = fs::read(&path).map_err(|error| Error::file(&path, error))?;
    let damaged = |cause: &dyn Display| Error::file(&path, format!("not a bundle's plan: {cause}"));
    let Versioned { format } = serde_json::from_slice(&bytes).map_err(|error| damaged(&error))?;
    if !(1..=FORMAT).contains(&format) {
        return Err(Error::file(
            &path,
            format!(
                "it has format {format}, and this flipper reads up to {FORMAT}; use a later release"
            ),
        ));
    }
    let plan: Plan = serde_json::from_slice(&bytes).map_err(|error| damaged(&error))?;
    let experiments = if is_workload {
        1
    } else {
        plan.experiments.len()
    };
    let is_placed = |(index, it): (usize, &Mutant)| it.id == index && it.experiment < experiments;
    if plan.workload.is_some() != is_workload || experiments == 0 {
        return Err(damaged(&"what it runs is missing or incomplete"));
    }
    if !plan.mutants.iter().enumerate().all(is_placed) {
        return Err(damaged(&"its mutants are misnumbered"));
    }
    Ok(plan)
}

/// Works a bundle's verdicts out again from its raw observations.
pub fn rejudge(folder: &Path, plan: &Plan) -> Result<Results> {
    let mut judge = Judge::new(plan);
    if !replay(folder, |record| judge.take(record))? {
        log::warn!(
            "{}: the last line is cut short, and is left out",
            folder.join(OBSERVATIONS).display()
        );
    }
    Ok(judge.finish())
}

/// Hands over a bundle's observations one at a time, and says whether the last line was whole.
pub fn replay(folder: &Path, take: impl FnMut(Record) -> Result<()>) -> Result<bool> {
    let whole = read_lines(folder, take)?;
    Ok(fs::metadata(folder.join(OBSERVATIONS)).is_ok_and(|file| file.len() == whole))
}

/// Hands over each observation, and gives the number of bytes that they took.
fn read_lines(folder: &Path, mut take: impl FnMut(Record) -> Result<()>) -> Result<u64> {
    let path = folder.join(OBSERVATIONS);
    let mut reader = BufReader::new(File::open(&path).map_err(|error| Error::file(&path, error))?);
    let (mut line, mut whole) = (Vec::new(), 0);
    for number in 1.. {
        line.clear();
        reader
            .read_until(b'\n', &mut line)
            .map_err(|error| Error::file(&path, error))?;
        if !line.ends_with(b"\n") {
            break;
        }
        let taken = serde_json::from_slice(&line)
            .map_err(Error::failed)
            .and_then(&mut take);
        taken.map_err(|error| error.within(format!("{}, line {number}", path.display())))?;
        whole += line.len() as u64;
    }
    Ok(whole)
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
