//! What can be checked in a finished bundle of format 1, whose log has no checks and lists no files.

use std::path::PathBuf;

use flipper_base::error::{Error, Result};
use flipper_base::file::sha256;
use flipper_base::folder::Folder;
use flipper_core::buffer::{difference, npy};
use flipper_core::judge::Results;
use flipper_core::judge::record::Record;
use flipper_core::plan::copies::Variant;
use flipper_core::plan::workload::Program;
use flipper_core::plan::{Plan, PlannedArgument};
use flipper_core::spec::Observe;
use serde_json::Value;

use super::reader::replay;
use super::{OBSERVATIONS, VERDICTS, buffers_folder, damaged, plan_name};
use crate::envelope::{MAX_JSON_BYTES, verify};

/// The keys of `verdicts.json` whose wording may change between releases.
const PROSE: [&str; 8] = [
    "reason",
    "detail",
    "notes",
    "void",
    "disagreement",
    "schedule_dependence",
    "before_text",
    "after_text",
];
/// The keys that no release left out.
const ESSENTIAL: [&str; 3] = ["exit", "mutants", "verdict"];
/// How far a figure may differ from one machine's floating point to another's.
const ROUNDING: f64 = 1e-9;

/// Gives the names of the buffers and outputs that the bundle keeps.
pub fn check(
    folder: &Folder,
    plan: &Plan,
    results: &Results,
    stints: usize,
) -> Result<Vec<PathBuf>> {
    let path = folder.locate(VERDICTS)?;
    let bytes = folder.read_bounded(VERDICTS, MAX_JSON_BYTES)?;
    let stored: Value = serde_json::from_slice(&bytes).map_err(|error| damaged(&path, error))?;
    let derived = serde_json::to_value(results).map_err(Error::failed)?;
    if let Some(what) = disagreement(&stored, &derived) {
        let plan = plan_name(plan).display();
        let how =
            format!("this file, {plan} or {OBSERVATIONS} was changed: they disagree on {what}");
        return Err(damaged(&path, how));
    }
    match &plan.workload {
        Some(program) => outputs(folder, plan, program),
        None => buffers(folder, plan, results, stints),
    }
}

/// The first thing that `stored` says and `derived` does not, as a path for jq.
fn disagreement(stored: &Value, derived: &Value) -> Option<String> {
    match (stored, derived) {
        (Value::Object(old), Value::Object(new)) => {
            let lost = |key: &&str| new.contains_key(*key) && !old.contains_key(*key);
            let changed = old.iter().find_map(|(key, old)| {
                let rest = match new.get(key) {
                    Some(new) if !PROSE.contains(&key.as_str()) => disagreement(old, new),
                    Some(new) if old.is_null() == new.is_null() => None,
                    _ => Some(String::new()),
                };
                Some(format!(".{key}{}", rest?))
            });
            changed.or(ESSENTIAL
                .into_iter()
                .find(lost)
                .map(|key| format!(".{key}")))
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            let mut pairs = old.iter().zip(new).enumerate();
            pairs.find_map(|(at, (old, new))| Some(format!("[{at}]{}", disagreement(old, new)?)))
        }
        _ => {
            let figures = stored.as_f64().zip(derived.as_f64());
            let is_close = figures.is_some_and(|(a, b)| (a - b).abs() <= ROUNDING * a.abs());
            (!is_close && stored != derived).then(String::new)
        }
    }
}

/// A workload's log has the hash of each run's outputs.
fn outputs(folder: &Folder, plan: &Plan, program: &Program) -> Result<Vec<PathBuf>> {
    let mut kept: Vec<(PathBuf, String)> = Vec::new();
    replay(folder.path(), |record| {
        let Record::Run(run) = record else {
            return Ok(());
        };
        let place = match run.variant {
            Variant::Original => buffers_folder(plan, 0, None),
            Variant::Mutant(id) if !run.differences.is_empty() => buffers_folder(plan, 0, Some(id)),
            _ => return Ok(()),
        };
        if !kept.iter().any(|(name, _)| name.starts_with(&place)) {
            let names = program
                .compare
                .iter()
                .map(|output| place.join(&output.name));
            kept.extend(names.zip(run.sha256));
        }
        Ok(())
    })?;
    let checked = |(name, sha256): (PathBuf, String)| verify(folder, &name, &sha256).map(|_| name);
    kept.into_iter().map(checked).collect()
}

/// A kernel's buffers have no hashes. The plan has their types and lengths, and the log says which
/// were left as they started, and how each mutant's differ from the original's.
fn buffers(folder: &Folder, plan: &Plan, results: &Results, stints: usize) -> Result<Vec<PathBuf>> {
    let mut names = Vec::new();
    let mut read = |experiment, mutant, argument: &PlannedArgument| {
        let name = buffers_folder(plan, experiment, mutant).join(format!("{}.npy", argument.name));
        let path = folder.locate(&name)?;
        let file = folder.read(&name)?;
        let bytes = npy::decode(argument.element, &file).map_err(|error| damaged(&path, error))?;
        if Some(bytes.len() / argument.element.size()) != argument.len {
            return Err(damaged(&path, "its length is not the plan's"));
        }
        names.push(name);
        Ok((path, bytes))
    };
    let mut unwritten = Vec::new();
    replay(folder.path(), |record| {
        if let Record::Baseline(baseline) = record {
            unwritten.extend(
                baseline
                    .unwritten
                    .into_iter()
                    .map(|u| (baseline.experiment, u.buffer)),
            );
        }
        Ok(())
    })?;
    for (index, (experiment, result)) in plan
        .experiments
        .iter()
        .zip(&results.experiments)
        .enumerate()
    {
        if !result.outcome.finishes() {
            continue;
        }
        // Each stint compares with a launch of its own, and only one of those is kept.
        let is_reference = stints == 1 && result.void.is_none();
        let mutants = results
            .mutants
            .iter()
            .filter(|mutant| mutant.experiment == index);
        let has_buffers = |id| folder.has(buffers_folder(plan, index, Some(id)));
        let differing = Vec::from_iter(mutants.filter(|mutant| has_buffers(mutant.id)));
        for argument in experiment
            .arguments
            .iter()
            .filter(|argument| argument.is_kept(plan.backend))
        {
            let (path, original) = read(index, None, argument)?;
            let is_unwritten = unwritten.contains(&(index, argument.name.clone()));
            if is_reference && is_unwritten != (sha256(&original) == argument.sha256) {
                return Err(damaged(&path, "this file is not what the log says of it"));
            }
            for mutant in &differing {
                let (other, found) = read(index, Some(mutant.id), argument)?;
                let PlannedArgument {
                    name,
                    element,
                    tolerance,
                    observe,
                    ..
                } = argument;
                let is_mask = *observe == Some(Observe::Mask);
                let shown = difference(name, *element, *tolerance, is_mask, [&original, &found]);
                let Some(Ok(logged)) = observe.map(|role| mutant.outcome.agreement(role)) else {
                    continue;
                };
                let mut ways = logged.ways.iter();
                let is_logged = (shown.is_none() && logged.has_agreed)
                    || ways.any(|way| {
                        way.iter().find(|found| found.buffer == *name) == shown.as_ref()
                    });
                if is_reference && !is_logged {
                    let other = other.display();
                    let how = format!("this file and {other} do not differ as the log says");
                    return Err(damaged(&path, how));
                }
            }
        }
    }
    Ok(names)
}
