//! The result of comparing two bundles.

use std::collections::BTreeSet;
use std::fmt;

use flipper_base::error::Exit;
use flipper_base::text::count;
use flipper_stats::Contrast;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::{BitChange, DriftCheck, DriftKind, Mixed, Status};

#[derive(Debug, Serialize, Deserialize)]
pub struct Comparison {
    pub baseline: String,
    pub bundle: String,
    pub exit: Exit,
    pub summary: String,
    /// The kinds of check that found drift.
    pub drift: BTreeSet<DriftKind>,
    /// The mutants that contradict their `expect`, and did not in the baseline.
    pub contradicted: Vec<String>,
    /// The swept bits whose flips do something else now.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bits: Vec<BitChange>,
    pub mixed: Vec<Mixed>,
    /// How far a recorded launch's time could move without being drift.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tolerance_percent: Option<Tolerances>,
    /// How the machines and drivers differ, and the limits of the result.
    pub notes: Vec<String>,
    pub checks: Vec<DriftCheck>,
}

/// The range of some checks' tolerances, each as a percentage of the baseline's time.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Tolerances {
    pub least: f64,
    pub most: f64,
}

impl Tolerances {
    pub(super) fn of(costs: &[Contrast]) -> Option<Tolerances> {
        let measured = costs.iter().filter(|cost| cost.before > 0.0);
        // Rounded up to a tenth, so that none is stated as tighter than it is.
        let percents =
            measured.map(|cost| (1e3 * cost.tolerance / cost.before - 1e-6).ceil() / 10.0);
        Some(Tolerances {
            least: percents.clone().reduce(f64::min)?,
            most: percents.reduce(f64::max)?,
        })
    }
}

impl fmt::Display for Tolerances {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "The tolerance on a kernel's time is {}%", self.least)?;
        match self.most > self.least {
            true => write!(
                f,
                ", and up to {}% where the baseline was noisy.",
                self.most
            ),
            false => f.write_str("."),
        }
    }
}

impl Comparison {
    pub(super) fn summarise(&self, wrong_results: Option<String>) -> String {
        let wrong = wrong_results
            .map(|sentence| sentence + ". ")
            .unwrap_or_default();
        let tolerance = self.tolerance_percent.map(|range| format!(" {range}"));
        format!(
            "{wrong}{}. Checks: {}.{}",
            self.outcome(),
            self.tally(),
            tolerance.unwrap_or_default()
        )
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
            _ if self
                .checks
                .iter()
                .any(|check| check.finding.status == Status::NotRun) =>
            {
                "Incomplete, as some of the work was not done".into()
            }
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
        if let [first, others @ ..] = &self.bits[..] {
            outcome += &format!(". {first}");
            outcome.extend(
                (!others.is_empty())
                    .then(|| format!(", and {} changed", count(others.len(), "more bit"))),
            );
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
            .chain(self.bits.iter().skip(1).map(|change| format!("{change}.")))
            .chain(self.notes.iter().cloned())
    }
}
