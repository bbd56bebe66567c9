//! Auditing a driver: the standard suite, and what changed between two bundles.
//!
//! A comparison is a pure function of the bundles, so `audit` and `compare` give the same answer.

mod class_rule;
mod compiler;
mod drift;
pub mod history;
mod junit;
mod launched;
mod markdown;
pub mod page;
mod reading;
mod record;
mod run;
mod suite;

use std::path::Path;

pub use drift::compare;
pub use flipper_core::drift::{Check, Comparison, Described, History, Mix, Mixing, Origin, Status};
pub use reading::{Reading, limits};
pub use run::{Request, run};

use flipper_base::error::{Exit, Result};
use flipper_base::text::count;
use flipper_core::exit;

/// The most checks that a person is shown.
pub const ROWS: usize = 50;

/// The result of an audit: what `--json` prints, and `junit.xml` and `summary.md` say.
pub struct Audit {
    pub exit: Exit,
    pub reading: Reading,
    /// With the baseline, if there is one.
    pub history: History,
}

impl Audit {
    fn new(reading: Reading, history: History) -> Audit {
        let exit = match history.comparisons.is_empty() {
            true => exit::of_lone_audit(reading.results.exit, &reading.result_checks()),
            false => history.exit,
        };
        Audit {
            exit,
            reading,
            history,
        }
    }

    /// Release 0.1.1 kept no comparison, so an audit of its is taken alone.
    pub fn open(folder: &Path) -> Result<Audit> {
        let reading = Reading::open(folder)?;
        let alone = || history::of(&[&reading], &Mixing(Vec::new()));
        let history = history::read(folder)?.map_or_else(alone, Ok)?;
        Ok(Audit::new(reading, history))
    }

    pub fn comparison(&self) -> Option<&Comparison> {
        self.history.comparisons.first()
    }

    /// The outcome, in a sentence or two.
    pub fn headline(&self) -> String {
        let outcome = match (self.comparison(), self.exit) {
            (Some(comparison), _) => comparison.summary.clone(),
            (None, exit) => {
                let wrong = self.reading.wrong_results().map(|it| it + ".");
                let outcome = wrong.as_deref().unwrap_or(match exit {
                    Exit::Void => "The original or a control failed, so the audit is void.",
                    Exit::Contradicted => "An expectation was contradicted.",
                    Exit::Inconclusive if self.reading.results.exit == exit => {
                        "An expectation was left open."
                    }
                    Exit::Inconclusive => "A generated program had no result.",
                    _ => "No expectation was contradicted.",
                });
                match self.reading.plan.format {
                    1 => format!("{outcome} Its release kept any drift only in summary.md."),
                    _ => format!("{outcome} With no --baseline, drift was not looked for."),
                }
            }
        };
        match class_rule::warning(&self.reading) {
            Some(warning) => format!("{outcome} {warning}"),
            None => outcome,
        }
    }

    /// How the generated programs did, or why they were left out.
    pub fn programs_headline(&self) -> Option<String> {
        let launched = &self.reading.audit.as_ref()?.launched;
        match (&launched.left_out, launched.programs) {
            (Some(why), _) => Some(format!("No generated program was launched: {why}.")),
            (None, 0) => None,
            (None, programs) => Some(format!(
                "The driver compiled {}, and {} gave the host's outputs.",
                count(programs, "generated program"),
                launched.agreed
            )),
        }
    }

    /// What the arm without Mercury sections showed.
    pub fn mercury_headline(&self) -> Option<String> {
        self.history.mercury.as_ref().map(|arm| {
            let answer = match (arm.drift.is_empty(), arm.exit) {
                (false, _) => "changed the results",
                (true, Exit::Done) => "changed nothing that was measured",
                (true, _) => "gave no clear answer",
            };
            format!("Removing the Mercury sections {answer}: {}.", arm.tally())
        })
    }
}
