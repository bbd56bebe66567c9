//! Making, reading and writing `comparison.json`.

use std::path::Path;

use flipper_base::error::{Error, Result};
use flipper_core::drift::{Described, History, Mixing};
use flipper_store::bundle::COMPARISON;
use flipper_store::envelope::{self, FolderKind};

use super::{OpenedRun, compare, limits};

/// Holds each reading against the first. There must be one.
pub fn of(readings: &[&OpenedRun], mixing: &Mixing) -> Result<History> {
    let later = readings[1..]
        .iter()
        .map(|later| compare([readings[0], later], mixing));
    let comparisons: Vec<_> = later.collect::<Result<_>>()?;
    Ok(History {
        exit: flipper_core::exit::gravest(comparisons.iter().map(|comparison| comparison.exit)),
        bundles: (readings.iter().enumerate())
            .map(|(place, reading)| describe(reading, (place > 0).then_some(readings[0])))
            .collect(),
        comparisons,
        mercury: None,
        limits: limits(readings.iter().copied()),
    })
}

fn describe(reading: &OpenedRun, baseline: Option<&OpenedRun>) -> Described {
    let first = reading.environments.first();
    Described {
        bundle: reading.bundle.clone(),
        machine: match (reading.compiler(), first) {
            (Some(compiler), None) => format!("{}, in the CPU model", compiler.name),
            _ => flipper_report::place(&reading.results),
        },
        expressions: reading.expressions().cloned(),
        gate: reading.gate(baseline),
        time: first.map(|first| first.time.clone()).unwrap_or_default(),
        driver_sha256: reading
            .audit
            .as_ref()
            .map(|audit| audit.driver_sha256.clone()),
        is_hardware: reading.results.is_hardware(),
    }
}

/// The one that an opened folder holds, if any.
pub fn read(folder: &Path) -> Result<Option<History>> {
    let history: Option<History> = envelope::reopen(folder)?.json_if_any(COMPARISON)?;
    let is_whole = |history: &History| history.bundles.len() == history.comparisons.len() + 1;
    let lack = || {
        Error::file(
            &folder.join(COMPARISON),
            "it lacks a bundle or a comparison",
        )
    };
    history
        .as_ref()
        .is_none_or(is_whole)
        .then_some(history)
        .ok_or_else(lack)
}

/// Writes a history and its page to a new or empty folder.
pub fn write(history: &History, folder: &Path) -> Result<()> {
    envelope::write_json(Some(folder), FolderKind::Comparison, history)?;
    flipper_report::comparison::write_page(history, folder)
}
