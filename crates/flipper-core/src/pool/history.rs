//! An audit's place in its card's history, which is what `compare` says of it and the one before.

use flipper_base::error::Exit;

use super::{Audited, HistoryStep, Member};
use crate::drift::{Comparison, DriftCheck, Status};

/// How many of the checks that found drift, or stand in the way of a pass, are named.
const NAMED: usize = 5;

impl Audited {
    /// Of an audit that could not be compared with an earlier one.
    pub fn alone(member: &Member, change: HistoryStep, summary: String) -> Audited {
        Audited {
            number: member.number,
            driver: member.driver.clone(),
            change,
            summary,
            checks: Vec::new(),
        }
    }

    pub fn compared(member: &Member, comparison: &Comparison) -> Audited {
        let change = match comparison.exit {
            Exit::Done => HistoryStep::NoDrift,
            Exit::Void => HistoryStep::Void,
            _ if !comparison.drift.is_empty() => HistoryStep::Drift,
            Exit::Contradicted => HistoryStep::Contradicted,
            _ => HistoryStep::Inconclusive,
        };
        let checks = DriftCheck::findings(&comparison.checks)
            .into_iter()
            .filter(|check| check.finding.status <= Status::Inconclusive)
            .map(|check| format!("{}: {}", check.subject, check.finding.detail));
        Audited {
            checks: checks.take(NAMED).collect(),
            ..Audited::alone(member, change, comparison.summary.clone())
        }
    }
}
