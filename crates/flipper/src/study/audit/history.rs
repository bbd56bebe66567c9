//! Bundles held against the first of them: what `comparison.json` keeps, and its tables.

use std::collections::HashMap;
use std::path::Path;

use flipper_base::error::{Error, Exit, Result};
use flipper_base::file;
use flipper_base::text::{amount, signed};
use flipper_store::bundle::{Bundle, COMPARISON};
use serde::{Deserialize, Serialize};

use super::{Check, Comparison, Kind, Mixing, Reading, Status, compare, limits};

const MAX_BYTES: u64 = 256 << 20;

#[derive(Serialize, Deserialize)]
pub struct History {
    pub exit: Exit,
    /// The baseline comes first. An audit with no baseline has only itself.
    pub bundles: Vec<Described>,
    /// One for each later bundle.
    pub comparisons: Vec<Comparison>,
    /// Of an audit's suite with itself, less the Mercury sections.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mercury: Option<Comparison>,
    pub limits: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Described {
    pub bundle: String,
    /// The GPU and its driver, or the model.
    pub machine: String,
    pub time: String,
    pub driver_sha256: Option<String>,
    pub is_hardware: bool,
}

/// A figure or a drift from bundle to bundle.
pub struct Trend {
    /// The gravest that it met.
    pub status: Status,
    /// Its subject, its kind, and one for each bundle.
    pub cells: Vec<String>,
}

impl Described {
    pub const TITLES: [&str; 6] = [
        "#",
        "Bundle",
        "Time",
        "GPU and driver",
        "Library",
        "Against 0",
    ];

    fn of(reading: &Reading) -> Described {
        let first = reading.environments.first();
        Described {
            bundle: reading.bundle.clone(),
            machine: flipper_report::place(&reading.results),
            time: first.map(|it| it.time.clone()).unwrap_or_default(),
            driver_sha256: reading.audit.as_ref().map(|it| it.driver_sha256.clone()),
            is_hardware: reading.results.is_hardware(),
        }
    }
}

impl History {
    /// There must be a reading.
    pub fn of(readings: &[&Reading], mixing: &Mixing) -> Result<History> {
        let later = readings[1..]
            .iter()
            .map(|it| compare([readings[0], it], mixing));
        let comparisons: Vec<_> = later.collect::<Result<_>>()?;
        Ok(History {
            exit: Comparison::gravest(&comparisons),
            bundles: readings.iter().map(|it| Described::of(it)).collect(),
            comparisons,
            mercury: None,
            limits: limits(readings.iter().copied()),
        })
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

    /// Writes it and its page to a new or empty folder.
    pub fn write(&self, folder: &Path) -> Result<()> {
        Bundle::check_free(folder)?;
        std::fs::create_dir_all(folder).map_err(|error| Error::file(folder, error))?;
        let text = serde_json::to_string_pretty(self).map_err(Error::failed)?;
        file::create(&folder.join(COMPARISON), text + "\n")?;
        self.write_page(folder)
    }

    /// A row for each bundle, under [`Described::TITLES`].
    pub fn outcomes(&self) -> impl Iterator<Item = [String; 6]> {
        let outcomes = self.comparisons.iter().map(Comparison::outcome);
        let each = self
            .bundles
            .iter()
            .zip([String::new()].into_iter().chain(outcomes));
        each.enumerate().map(|(number, (it, outcome))| {
            let hash = it.driver_sha256.as_deref().unwrap_or("not recorded");
            let [bundle, time, machine] = [&it.bundle, &it.time, &it.machine].map(String::clone);
            [
                number.to_string(),
                bundle,
                time,
                machine,
                format!("{hash:.12}"),
                outcome,
            ]
        })
    }

    pub fn trend_titles(&self) -> Vec<String> {
        let numbers = (0..self.bundles.len()).map(|it| it.to_string());
        ["subject".into(), "kind".into()]
            .into_iter()
            .chain(numbers)
            .collect()
    }

    /// Each figure, and each check that is not `same` throughout, the gravest first.
    pub fn trends(&self) -> Vec<Trend> {
        let (mut rows, mut places) = (Vec::new(), HashMap::new());
        for (column, comparison) in self.comparisons.iter().enumerate() {
            let mut repeats: HashMap<_, usize> = HashMap::new();
            for check in &comparison.checks {
                let key = (&check.subject, check.kind);
                let repeat = *repeats
                    .entry(key)
                    .and_modify(|seen| *seen += 1)
                    .or_default();
                let place = *places.entry((key, repeat)).or_insert_with(|| {
                    let mut cells = vec![check.subject.clone(), check.kind_name().into()];
                    cells.resize(2 + self.bundles.len(), String::new());
                    let status = Status::Same;
                    rows.push(Trend { status, cells });
                    rows.len() - 1
                });
                let Trend { status, cells } = &mut rows[place];
                *status = check.finding.status.min(*status);
                let (before, after) = figures(check);
                if let Some(before) = before {
                    cells[2] = before;
                }
                cells[3 + column] = after;
            }
        }
        rows.retain(|it| it.status != Status::Same || !it.cells[2].is_empty());
        rows.sort_by_key(|it| it.status);
        rows
    }
}

/// The baseline's figure, if the check has one, and the other bundle's figure and status.
fn figures(check: &Check) -> (Option<String>, String) {
    let (status, show) = (
        check.finding.status,
        if check.kind == Some(Kind::Effect) {
            signed
        } else {
            amount
        },
    );
    match &check.finding.contrast {
        None => (None, status.name().into()),
        Some(c) if status == Status::Same => (Some(show(c.before)), show(c.after)),
        Some(c) => (
            Some(show(c.before)),
            format!("{} {}", show(c.after), status.name()),
        ),
    }
}
