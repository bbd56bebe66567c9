//! Bundles held against the first of them: what `comparison.json` keeps, and its tables.

use std::collections::HashMap;

use flipper_base::error::Exit;
use flipper_base::text::{amount, signed};
use serde::{Deserialize, Serialize};

use super::{Check, Comparison, Kind, Status};
use crate::miscompile::{Gate, Record};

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
    /// What the second series of programs found, and what that means beside the first bundle.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expressions: Option<Record>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gate: Option<Gate>,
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
}

impl History {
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
