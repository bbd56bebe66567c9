//! Auditing a driver: the standard suite, and what changed between two bundles.
//!
//! A comparison is a pure function of the bundles, so `audit` and `compare` give the same answer.

mod drift;
mod expressions;
pub mod history;
mod launched;
mod offline;
mod own;
mod reading;
mod record;
mod run;
mod suite;

use std::path::Path;

pub use drift::compare;
pub use expressions::SecondSeries;
pub use flipper_core::drift::{Comparison, History, Mix, Mixing, Origin};
pub use reading::{OpenedRun, limits};
pub use record::DriverRecord;
pub use run::{AuditRequest, conclude, run};

use flipper_base::error::{Exit, Result};
use flipper_core::drift::class_warning;
use flipper_core::exit;
use flipper_core::miscompile::Miscompile;
use flipper_report::audit::{self as report, Programs};
use flipper_report::run::RunReport;

/// The result of an audit: what `--json` prints, and `junit.xml` and `summary.md` say.
pub struct Audit {
    pub exit: Exit,
    pub reading: OpenedRun,
    /// With the baseline, if there is one.
    pub history: History,
}

impl Audit {
    fn new(reading: OpenedRun, history: History) -> Audit {
        let exit = match history.comparisons.is_empty() {
            true => exit::of_lone_audit(reading.results.exit, &reading.result_checks(None)),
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
        let reading = OpenedRun::open(folder)?;
        let alone = || history::of(&[&reading], &Mixing(Vec::new()));
        let history = history::read(folder)?.map_or_else(alone, Ok)?;
        Ok(Audit::new(reading, history))
    }

    pub fn comparison(&self) -> Option<&Comparison> {
        self.history.comparisons.first()
    }

    /// Each kind of miscompile on each target, as new, known or fixed.
    pub fn miscompiles(&self) -> &[Miscompile] {
        let gate = self
            .history
            .bundles
            .last()
            .and_then(|own| own.gate.as_ref());
        gate.map_or(&[], |gate| &gate.miscompiles)
    }

    /// What its summary, page, `summary.md` and `junit.xml` are drawn from.
    pub fn report(&self) -> report::AuditReport<'_> {
        let (reading, record) = (&self.reading, self.reading.audit.as_ref());
        let modules = record.iter().flat_map(|record| &record.compiled);
        report::AuditReport {
            exit: self.exit,
            run: RunReport::new(&reading.folder, &reading.plan, &reading.results),
            history: &self.history,
            result_checks: reading.result_checks(None),
            wrong_results: reading.wrong_results(),
            facts: reading.facts(),
            programs: record.map(|record| Programs {
                compiled: record.launched.programs,
                agreed: record.launched.agreed,
                left_out: record.launched.left_out.as_deref(),
            }),
            has_compiled_ptx: record.is_some_and(|record| !record.compiled.is_empty()),
            uncompiled: modules
                .filter_map(|module| Some((&module.name[..], module.error.as_deref()?)))
                .collect(),
            expressions_left_out: record.and_then(|record| record.expressions_left_out.as_deref()),
            guesses: reading.guesses(),
            class_warning: class_warning(&reading.modules().unwrap_or_default()),
        }
    }
}
