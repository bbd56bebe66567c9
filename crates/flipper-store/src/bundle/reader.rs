//! Reading a bundle, and refusing one that is not as it was written.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use flipper_base::error::{Error, Result};
use flipper_base::folder::Folder;
use flipper_core::judge::record::Record;
use flipper_core::judge::{Judge, Results};
use flipper_core::plan::{FORMAT, Mutant, Plan};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::lines::{self, Listing, LogLine, Position};
use super::{
    AUDIT, COMPARISON, COMPILED, JUNIT, OBSERVATIONS, PLAN, SCORECARD, SUMMARY, VERDICTS,
    WORKLOAD_PLAN,
};
use super::{damaged, format_1, images, plan_name};
use crate::envelope::{
    self, Envelope, FolderKind, Hashes, MAX_JSON_BYTES, Opened, too_new, verify,
};

/// A bundle that has passed its checks, with its verdicts worked out again.
pub struct CheckedBundle {
    pub folder: PathBuf,
    /// Its kind, and the files that a study added.
    pub opened: Opened,
    pub plan: Plan,
    pub results: Results,
    pub is_finished: bool,
    /// The files that were checked, besides the log.
    pub(super) files: Vec<PathBuf>,
}

/// What a log has led to.
pub(super) struct Contents {
    pub files: Hashes,
    /// Where the next line belongs.
    pub end: Position,
    pub is_finished: bool,
}

pub fn open(path: &Path) -> Result<CheckedBundle> {
    let mut opened = envelope::identify(path, FolderKind::BUNDLES)?;
    let folder = &Folder::at(path);
    let plan = read_plan(folder)?;
    let mut judge = Judge::new(&plan);
    let Contents {
        files, is_finished, ..
    } = check(folder, &plan, &mut judge)?;
    if plan.format >= envelope::FORMAT && !opened.has_envelope() {
        return Err(opened.lost_envelope());
    }
    // A copy that was taken as the run ended can have an earlier log beside a later envelope.
    if let Some(envelope) = opened.envelope.as_mut().filter(|_| !is_finished)
        && let Some(hash) = envelope.files.get(Path::new(OBSERVATIONS))
        && verify(folder, OBSERVATIONS.as_ref(), hash).is_err()
    {
        *envelope = Envelope::new(envelope.kind);
    }
    opened.check_rest(&files)?;
    let mut files = Vec::from_iter(files.into_keys());
    let stints = judge.stints();
    let mut results = judge.finish();
    if !is_finished {
        results.mark_unfinished();
        let path = path.join(VERDICTS);
        log::warn!("the run is not finished: there is no {}", path.display());
    } else if plan.format == 1 {
        files.extend(format_1::check(folder, &plan, &results, stints)?);
    }
    Ok(CheckedBundle {
        folder: path.to_owned(),
        opened,
        plan,
        results,
        is_finished,
        files,
    })
}

/// [`open`], for a use that part of a run will not do for.
pub fn open_finished(folder: &Path) -> Result<CheckedBundle> {
    let bundle = open(folder)?;
    let refusal = if let Some(study) = bundle.opened.stopped_study() {
        format!("the {study} was stopped before its end; run it again")
    } else if !bundle.is_finished {
        "the run is not finished; run it again with --resume".into()
    } else {
        return Ok(bundle);
    };
    Err(Error::file(folder, refusal))
}

impl CheckedBundle {
    /// The cubin that a mutant loaded, whether or not the bundle keeps it.
    pub fn image(&self, mutant: &Mutant) -> Result<Vec<u8>> {
        images::rebuild(&self.opened.folder, &self.plan, mutant)
    }

    /// Every file of the result, those that format 1 has no list of included.
    pub(crate) fn all_files(&self) -> Result<BTreeSet<PathBuf>> {
        let (folder, mut names) = (&self.opened.folder, self.opened.files()?);
        names.extend(self.files.iter().cloned());
        names.extend([Path::new(OBSERVATIONS), plan_name(&self.plan)].map(PathBuf::from));
        if self.plan.format == 1 {
            let unlisted = [VERDICTS, AUDIT, JUNIT, SUMMARY, SCORECARD].map(PathBuf::from);
            names.extend(unlisted.into_iter().filter(|name| folder.has(name)));
            let compiled = folder.within(COMPILED)?.names()?.into_iter();
            let cubins = compiled.filter(|name| name.extension() == Some("cubin".as_ref()));
            names.extend(cubins.map(|name| Path::new(COMPILED).join(name)));
        }
        Ok(names)
    }

    /// One of the JSON files that a study adds, if the bundle has it.
    pub fn addition<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        self.opened.json_if_any(name)
    }
}

/// Hands over the observations of a bundle that has been opened or has just been written.
pub fn replay(folder: &Path, mut take: impl FnMut(Record) -> Result<()>) -> Result<()> {
    let each = |line: LogLine<'_>, place: lines::LinePlace<'_>| match line {
        LogLine::Record(text) => take(place.parse(text)?),
        LogLine::Listing(_) => Ok(()),
    };
    lines::read(&Folder::at(folder), each).map(drop)
}

/// Tells the judge what the log holds, and checks it and every file that it vouches for.
pub(super) fn check(folder: &Folder, plan: &Plan, judge: &mut Judge<'_>) -> Result<Contents> {
    // These are looked for first, as the run may still be going on.
    let mut closing = Vec::from([VERDICTS].map(Path::new));
    // Before the envelope, the log listed what a study added too.
    if plan.format < envelope::FORMAT {
        closing.extend([AUDIT, COMPARISON, JUNIT, SUMMARY, SCORECARD].map(Path::new));
    }
    closing.retain(|name| folder.has(name));
    let is_finished = closing.contains(&Path::new(VERDICTS));

    let (mut listings, mut ends_in_listing) = (Vec::<Listing>::new(), false);
    let tail = lines::read(folder, |line, place| {
        ends_in_listing = matches!(line, LogLine::Listing(_));
        match line {
            LogLine::Record(text) => judge
                .take(place.parse(text)?)
                .map_err(|error| place.blame(error)),
            LogLine::Listing(listing) => {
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
    let is_awaited = |last: &mut Listing| !folder.has(&last.name);
    if ends_in_listing && !is_finished && listings.pop_if(is_awaited).is_some() {
        end = tail.before_last;
    }

    let log = folder.path().join(OBSERVATIONS);
    let is_listed = |name: &&Path| listings.iter().any(|listing| listing.name == *name);
    let mut needed = closing.into_iter().chain([plan_name(plan)]);
    match needed.find(|file| !is_listed(file)) {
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
    files.extend(
        listings
            .into_iter()
            .map(|listing| (listing.name, listing.sha256)),
    );
    Ok(Contents {
        files,
        end,
        is_finished,
    })
}

/// Reads a bundle's plan, of any kind and any format so far.
pub(super) fn read_plan(folder: &Folder) -> Result<Plan> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let is_workload = folder.has(WORKLOAD_PLAN);
    let name = if is_workload { WORKLOAD_PLAN } else { PLAN };
    let (path, bytes) = (
        folder.locate(name)?,
        folder.read_bounded(name, MAX_JSON_BYTES)?,
    );
    let refuse = |cause: &dyn Display| Error::file(&path, format!("not a bundle's plan: {cause}"));
    let Versioned { format } = serde_json::from_slice(&bytes).map_err(|error| refuse(&error))?;
    if !(1..=FORMAT).contains(&format) {
        return Err(too_new(&path, format.into(), FORMAT));
    }
    let plan: Plan = serde_json::from_slice(&bytes).map_err(|error| refuse(&error))?;
    let experiments = if is_workload {
        1
    } else {
        plan.experiments.len()
    };
    let is_placed =
        |(index, mutant): (usize, &Mutant)| mutant.id == index && mutant.experiment < experiments;
    // An audit of a compiler alone runs nothing.
    let is_empty = experiments == 0 && format < envelope::FORMAT;
    if plan.workload.is_some() != is_workload || is_empty {
        return Err(refuse(&"what it runs is missing or incomplete"));
    }
    if !plan.mutants.iter().enumerate().all(is_placed) {
        return Err(refuse(&"its mutants are misnumbered"));
    }
    Ok(plan)
}
