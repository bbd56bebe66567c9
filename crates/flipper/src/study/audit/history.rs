//! Making, reading and writing `comparison.json`.

use std::path::Path;

use flipper_base::error::{Error, Result};
use flipper_base::file;
use flipper_core::drift::{Described, History, Mixing};
use flipper_store::bundle::{Bundle, COMPARISON};

use super::{Reading, compare, limits, page};

const MAX_BYTES: u64 = 256 << 20;

/// Holds each reading against the first. There must be one.
pub fn of(readings: &[&Reading], mixing: &Mixing) -> Result<History> {
    let later = readings[1..]
        .iter()
        .map(|later| compare([readings[0], later], mixing));
    let comparisons: Vec<_> = later.collect::<Result<_>>()?;
    Ok(History {
        exit: flipper_core::exit::gravest(comparisons.iter().map(|comparison| comparison.exit)),
        bundles: readings.iter().copied().map(describe).collect(),
        comparisons,
        mercury: None,
        limits: limits(readings.iter().copied()),
    })
}

fn describe(reading: &Reading) -> Described {
    let first = reading.environments.first();
    Described {
        bundle: reading.bundle.clone(),
        machine: flipper_report::place(&reading.results),
        time: first.map(|first| first.time.clone()).unwrap_or_default(),
        driver_sha256: reading
            .audit
            .as_ref()
            .map(|audit| audit.driver_sha256.clone()),
        is_hardware: reading.results.is_hardware(),
    }
}

/// The one that a folder holds, if any.
pub fn read(folder: &Path) -> Result<Option<History>> {
    let path = folder.join(COMPARISON);
    if !path.exists() {
        return Ok(None);
    }
    let history = serde_json::from_slice::<History>(&file::read_bounded(&path, MAX_BYTES)?);
    let history = history.map_err(|error| Error::file(&path, error))?;
    match history.bundles.len() == history.comparisons.len() + 1 {
        true => Ok(Some(history)),
        false => Err(Error::file(&path, "it lacks a bundle or a comparison")),
    }
}

/// Writes a history and its page to a new or empty folder.
pub fn write(history: &History, folder: &Path) -> Result<()> {
    Bundle::check_free(folder)?;
    std::fs::create_dir_all(folder).map_err(|error| Error::file(folder, error))?;
    let text = serde_json::to_string_pretty(history).map_err(Error::failed)?;
    file::create(&folder.join(COMPARISON), text + "\n")?;
    page::write_page(history, folder)
}
