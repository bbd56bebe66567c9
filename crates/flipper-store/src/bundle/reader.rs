//! Reading a bundle, and refusing one that is not as it was written.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Component, Path, PathBuf};

use flipper_base::error::{Error, Result};
use flipper_core::judge::record::Record;
use flipper_core::judge::{Judge, Results};
use flipper_core::plan::{FORMAT, Mutant, Plan};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::lines::{self, Line, Listing, Position};
use super::{
    AUDIT, COMPARISON, JUNIT, OBSERVATIONS, PLAN, SCORECARD, SUMMARY, VERDICTS, WORKLOAD_PLAN,
};
use super::{damaged, format_1, images, plan_name};

/// A bundle that has passed its checks, with its verdicts worked out again.
pub struct Checked {
    pub folder: PathBuf,
    pub plan: Plan,
    pub results: Results,
    pub is_finished: bool,
    /// The files that were checked, besides the log.
    pub(super) files: Vec<PathBuf>,
}

/// What a log has led to.
pub(super) struct Contents {
    pub files: Vec<PathBuf>,
    /// Where the next line belongs.
    pub end: Position,
    pub is_finished: bool,
}

pub fn open(folder: &Path) -> Result<Checked> {
    let plan = read_plan(folder)?;
    let mut judge = Judge::new(&plan);
    let Contents {
        mut files,
        is_finished,
        ..
    } = check(folder, &plan, &mut judge)?;
    let stints = judge.stints();
    let results = judge.finish();
    if !is_finished {
        let path = folder.join(VERDICTS);
        log::warn!("the run is not finished: there is no {}", path.display());
    } else if plan.format == 1 {
        files.extend(format_1::check(folder, &plan, &results, stints)?);
    }
    Ok(Checked {
        folder: folder.to_owned(),
        plan,
        results,
        is_finished,
        files,
    })
}

/// [`open`], for a use that part of a run will not do for.
pub fn open_finished(folder: &Path) -> Result<Checked> {
    let bundle = open(folder)?;
    let refusal = || {
        Error::file(
            folder,
            "the run is not finished; run it again with --resume",
        )
    };
    bundle.is_finished.then_some(bundle).ok_or_else(refusal)
}

impl Checked {
    /// The cubin that a mutant loaded, whether or not the bundle keeps it.
    pub fn image(&self, mutant: &Mutant) -> Result<Vec<u8>> {
        images::rebuild(&self.folder, &self.plan, mutant)
    }

    /// One of the JSON files that a study adds, if the bundle has it.
    pub fn addition<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let path = self.folder.join(name);
        match fs::read(&path) {
            Ok(bytes) => serde_json::from_slice(&bytes).map_err(|error| damaged(&path, error)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::file(&path, error)),
        }
    }
}

/// Hands over the observations of a bundle that has been opened or has just been written.
pub fn replay(folder: &Path, mut take: impl FnMut(Record) -> Result<()>) -> Result<()> {
    let each = |line: Line<'_>, place: lines::Place<'_>| match line {
        Line::Record(text) => take(place.parse(text)?),
        Line::Listing(_) => Ok(()),
    };
    lines::read(folder, each).map(drop)
}

/// Tells the judge what the log holds, and checks it and every file that it vouches for.
pub(super) fn check(folder: &Path, plan: &Plan, judge: &mut Judge<'_>) -> Result<Contents> {
    // These are looked for first, as the run may still be going on.
    let closing = [VERDICTS, AUDIT, COMPARISON, JUNIT, SUMMARY, SCORECARD].map(Path::new);
    let closing = Vec::from_iter(closing.into_iter().filter(|it| folder.join(it).exists()));
    let is_finished = closing.contains(&Path::new(VERDICTS));

    let (mut listings, mut ends_in_listing) = (Vec::<Listing>::new(), false);
    let tail = lines::read(folder, |line, place| {
        ends_in_listing = matches!(line, Line::Listing(_));
        match line {
            Line::Record(text) => judge.take(place.parse(text)?).map_err(|it| place.blame(it)),
            Line::Listing(listing) => {
                // Or a changed plan would make the records look wrong.
                if listing.name == plan_name(plan) {
                    verify(folder, &listing.name, &listing.sha256)?;
                }
                listings.push(listing);
                Ok(())
            }
        }
    })?;
    let mut end = tail.end;
    // A run can be killed between listing a file and putting it in place.
    let is_awaited = |last: &mut Listing| !folder.join(&last.name).exists();
    if ends_in_listing && !is_finished && listings.pop_if(is_awaited).is_some() {
        end = tail.before_last;
    }

    let log = folder.join(OBSERVATIONS);
    let is_listed = |name: &&Path| listings.iter().any(|it| it.name == *name);
    let mut needed = closing.into_iter().chain([plan_name(plan)]);
    match needed.find(|it| !is_listed(it)) {
        Some(name) if plan.format > 1 => {
            let advice = match name == Path::new(VERDICTS) && plan.workload.is_none() {
                true => ". To measure again what is lost, remove that file and run with --resume",
                false => "",
            };
            let name = name.display();
            let how = format!("the log is cut short, as it does not list {name}{advice}");
            return Err(damaged(&log, how));
        }
        _ if is_finished && tail.is_torn => {
            return Err(damaged(
                &log,
                "the run is finished, but its last line is not",
            ));
        }
        _ => {}
    }
    for Listing { name, sha256 } in &listings {
        verify(folder, name, sha256)?;
    }
    let mut files = images::check(folder, plan, is_finished)?;
    files.extend(listings.into_iter().map(|it| it.name));
    Ok(Contents {
        files,
        end,
        is_finished,
    })
}

/// The path of a file of the bundle. A bundle may come from anyone, so no name leads out of it.
pub(super) fn locate(folder: &Path, name: &Path) -> Result<PathBuf> {
    let path = folder.join(name);
    if !(name.components()).all(|part| matches!(part, Component::Normal(_))) {
        return Err(damaged(&path, "this name leads out of it"));
    }
    match path.is_file() {
        true => Ok(path),
        false => Err(damaged(&path, "this file is missing")),
    }
}

/// Checks that a file has this hash, and gives its size.
pub(super) fn verify(folder: &Path, name: &Path, sha256: &str) -> Result<u64> {
    let path = locate(folder, name)?;
    let failed = |error| Error::file(&path, error);
    let mut file = BufReader::with_capacity(1 << 16, File::open(&path).map_err(failed)?);
    let (mut hasher, mut size) = (Sha256::new(), 0);
    while let part @ [_, ..] = file.fill_buf().map_err(failed)? {
        let length = part.len();
        hasher.update(part);
        file.consume(length);
        size += length as u64;
    }
    match hex::encode(hasher.finalize()) == sha256 {
        true => Ok(size),
        false => Err(damaged(
            &path,
            "this file does not have the SHA-256 that was recorded",
        )),
    }
}

/// Reads a bundle's plan, of any kind and any format so far.
pub(super) fn read_plan(folder: &Path) -> Result<Plan> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let is_workload = folder.join(WORKLOAD_PLAN).exists();
    let path = folder.join(if is_workload { WORKLOAD_PLAN } else { PLAN });
    let bytes = fs::read(&path).map_err(|error| Error::file(&path, error))?;
    let refuse = |cause: &dyn Display| Error::file(&path, format!("not a bundle's plan: {cause}"));
    let Versioned { format } = serde_json::from_slice(&bytes).map_err(|error| refuse(&error))?;
    if !(1..=FORMAT).contains(&format) {
        return Err(Error::file(
            &path,
            format!(
                "it has format {format}, and this flipper reads up to {FORMAT}; use a later release"
            ),
        ));
    }
    let plan: Plan = serde_json::from_slice(&bytes).map_err(|error| refuse(&error))?;
    let experiments = if is_workload {
        1
    } else {
        plan.experiments.len()
    };
    let is_placed = |(index, it): (usize, &Mutant)| it.id == index && it.experiment < experiments;
    if plan.workload.is_some() != is_workload || experiments == 0 {
        return Err(refuse(&"what it runs is missing or incomplete"));
    }
    if !plan.mutants.iter().enumerate().all(is_placed) {
        return Err(refuse(&"its mutants are misnumbered"));
    }
    Ok(plan)
}
