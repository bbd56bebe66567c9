//! A run's folder. Every file in it is new, and the observations are only ever appended to.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::buffer::npy;
use crate::error::{Error, Result};
use crate::observation::Record;
use crate::plan::{FORMAT, Plan, Subject};
use crate::verdict::{Judge, Results};

const PLAN: &str = "plan.json";
const OBSERVATIONS: &str = "observations.jsonl";
const VERDICTS: &str = "verdicts.json";
/// Where bundles go without `--out`.
const RUNS: &str = "flipper-runs";

/// A bundle that is being written.
pub struct Bundle {
    pub folder: PathBuf,
    observations: File,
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

    /// Starts a bundle with its plan and every image that the plan names.
    pub fn create(out: Option<&Path>, plan: &Plan, subjects: &[Subject<'_>]) -> Result<Bundle> {
        let folder = match out {
            Some(folder) => folder.to_owned(),
            None => new_folder().map_err(|error| Error::file(Path::new(RUNS), error))?,
        };
        write_json(&folder.join(PLAN), plan)?;
        let mut written = HashSet::new();
        let originals = plan
            .experiments
            .iter()
            .enumerate()
            .map(|(index, e)| (&e.sha256, index, &[][..]));
        let mutants = plan
            .mutants
            .iter()
            .filter_map(|m| Some((m.sha256.as_ref()?, m.experiment, &m.sites[..])));
        for (sha256, experiment, sites) in originals
            .chain(mutants)
            .filter(|&(sha256, ..)| written.insert(sha256))
        {
            let path = folder
                .join("images")
                .join(format!("{}.cubin", &sha256[..16]));
            write_new(&path, &subjects[experiment].patched(sites))?;
        }
        let path = folder.join(OBSERVATIONS);
        let observations = File::options().append(true).create_new(true).open(&path);
        Ok(Bundle {
            folder,
            observations: observations.map_err(|error| Error::file(&path, error))?,
        })
    }

    pub fn append(&mut self, record: &Record) -> Result<()> {
        let mut line = serde_json::to_vec(record).map_err(Error::failed)?;
        line.push(b'\n');
        self.observations
            .write_all(&line)
            .map_err(|error| Error::file(&self.folder.join(OBSERVATIONS), error))
    }

    /// Keeps the observed buffers of the original, or of a launch in a mutant's trial that differed.
    pub fn keep_buffers(
        &self,
        plan: &Plan,
        experiment: usize,
        mutant: Option<usize>,
        subject: &Subject<'_>,
        buffers: &[impl AsRef<[u8]>],
    ) -> Result<()> {
        let folder = self.folder.join(match (mutant, plan.experiments.len()) {
            (Some(id), _) => format!("mutants/{id}"),
            (None, 1) => "baseline".into(),
            (None, _) => format!("baseline/{experiment}"),
        });
        for (argument, bytes) in subject.buffers.iter().zip(buffers) {
            // The model's clock is no measurement, so its cycles are not kept.
            if argument.is_compared()
                || (argument.observe.is_some() && plan.backend == crate::plan::Backend::Gpu)
            {
                let path = folder.join(format!("{}.npy", argument.name));
                let file = npy::encode(argument.element, bytes.as_ref());
                write_new(&path, &file.map_err(|error| Error::file(&path, error))?)?;
            }
        }
        Ok(())
    }

    pub fn finish(&self, results: &Results) -> Result<()> {
        self.observations
            .sync_all()
            .map_err(|error| Error::file(&self.folder.join(OBSERVATIONS), error))?;
        write_json(&self.folder.join(VERDICTS), results)
    }
}

/// Reads a bundle's plan.
pub fn read_plan(folder: &Path) -> Result<Plan> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let path = folder.join(PLAN);
    let bytes = fs::read(&path).map_err(|error| Error::file(&path, error))?;
    let damaged = |error| Error::file(&path, format!("not a bundle's plan: {error}"));
    match serde_json::from_slice(&bytes).map_err(damaged)? {
        Versioned { format: FORMAT } => serde_json::from_slice(&bytes).map_err(damaged),
        Versioned { format } => Err(Error::file(
            &path,
            format!(
                "it has format {format}, and this flipper reads up to {FORMAT}; use a later release"
            ),
        )),
    }
}

/// Works a bundle's verdicts out again from its raw observations.
pub fn rejudge(folder: &Path, plan: &Plan) -> Result<Results> {
    let mut judge = Judge::new(plan);
    if !replay(folder, |record| judge.take(record))? {
        eprintln!(
            "warning: {}: the last line is cut short, and is left out",
            folder.join(OBSERVATIONS).display()
        );
    }
    Ok(judge.finish())
}

/// Hands over a bundle's observations one at a time, and says whether the last line was whole.
pub fn replay(folder: &Path, mut take: impl FnMut(Record) -> Result<()>) -> Result<bool> {
    let path = folder.join(OBSERVATIONS);
    let mut reader = BufReader::new(File::open(&path).map_err(|error| Error::file(&path, error))?);
    let mut line = Vec::new();
    for number in 1.. {
        line.clear();
        if reader
            .read_until(b'\n', &mut line)
            .map_err(|error| Error::file(&path, error))?
            == 0
        {
            break;
        }
        let taken = match serde_json::from_slice(&line) {
            Ok(record) => take(record),
            Err(error) if error.is_eof() && !line.ends_with(b"\n") => return Ok(false),
            Err(error) => Err(Error::failed(error)),
        };
        taken.map_err(|error| error.within(format!("{}, line {number}", path.display())))?;
    }
    Ok(true)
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

fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let mut text = serde_json::to_vec_pretty(value).map_err(Error::failed)?;
    text.push(b'\n');
    write_new(path, &text)
}

fn write_new(path: &Path, bytes: &[u8]) -> Result<()> {
    let folder = path.parent().unwrap_or(Path::new(""));
    let written =
        fs::create_dir_all(folder).and_then(|()| File::create_new(path)?.write_all(bytes));
    written.map_err(|error| Error::file(path, error))
}
