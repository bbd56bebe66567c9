//! The result of comparing two bundles.

use std::collections::BTreeSet;

use flipper_base::error::Exit;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::{Check, Kind, Mixed, Status};

#[derive(Debug, Serialize, Deserialize)]
pub struct Comparison {
    pub baseline: String,
    pub bundle: String,
    pub exit: Exit,
    pub summary: String,
    /// The kinds of check that found drift.
    pub drift: BTreeSet<Kind>,
    /// The mutants that contradict their `expect`, and did not in the baseline.
    pub contradicted: Vec<String>,
    pub mixed: Vec<Mixed>,
    /// How the machines and drivers differ, and the limits of the result.
    pub notes: Vec<String>,
    pub checks: Vec<Check>,
}

impl Comparison {
    /// The exit code of a history.
    pub fn gravest(all: &[Comparison]) -> Exit {
        let mut order = [Exit::Void, Exit::Contradicted, Exit::Inconclusive].into_iter();
        let met = order.find(|&exit| all.iter().any(|it| it.exit == exit));
        met.unwrap_or(Exit::Done)
    }

    /// The answer in a few words, with its label if the bundles are unlike.
    pub fn outcome(&self) -> String {
        let kinds: Vec<&str> = self.drift.iter().map(|kind| kind.name()).collect();
        let is_whole = self
            .checks
            .iter()
            .all(|check| check.finding.status == Status::Same);
        let mut outcome = match (self.exit, kinds.is_empty()) {
            (Exit::Void, true) => "Void, as an original or a control failed".into(),
            (Exit::Void, false) => format!("Void, with drift in {}", kinds.join(", ")),
            (_, false) => format!("Drift in {}", kinds.join(", ")),
            (Exit::Contradicted, _) => "An expectation is newly contradicted".into(),
            (Exit::Done, _) if is_whole => "No drift".into(),
            (Exit::Done, _) => "No drift in the part that could be compared".into(),
            _ => "Inconclusive".to_owned(),
        };
        if !self.mixed.is_empty() {
            let mixed: Vec<String> = self
                .mixed
                .iter()
                .map(|mixed| mixed.what.to_string())
                .collect();
            outcome += &format!(" (MIXED {})", mixed.join(", "));
        }
        outcome
    }

    /// How many checks have each status.
    pub fn tally(&self) -> String {
        let each = Status::VARIANTS.iter().filter_map(|&status| {
            let number = self
                .checks
                .iter()
                .filter(|check| check.finding.status == status)
                .count();
            (number > 0).then(|| format!("{number} {}", status.name()))
        });
        each.collect::<Vec<_>>().join(", ")
    }

    /// Its labels and its notes.
    pub fn remarks(&self) -> impl Iterator<Item = String> {
        self.mixed
            .iter()
            .map(Mixed::to_string)
            .chain(
                self.contradicted
                    .iter()
                    .map(|name| format!("Newly contradicted: {name}.")),
            )
            .chain(self.notes.iter().cloned())
    }
}
