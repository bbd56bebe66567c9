//! From evidence to a verdict, for every kind of subject.

use flipper_stats::Conclusion;

use super::evidence::{Evidence, PieceKind};
use super::outcome::{End, Gap, Outcome};
use super::results::{Bound, MutantResult};
use super::times::Times;
use super::wording::deciding_shift;
use crate::plan::{Backend, Mutant, Plan};
use crate::{Channel, Verdict};

/// What the records show of a mutant that was launched.
pub struct Findings {
    pub times: Option<Times>,
    /// Where its results differed from the original's.
    pub differs: Vec<Channel>,
    /// Whether it is known that what ran was not the mutant, so that no difference is its doing.
    pub undone: bool,
    pub evidence: Evidence,
    /// What a `no-effect` would claim.
    pub bound: Bound,
    /// Whether the sensitivity control of the subject as a whole passed.
    pub is_controlled: bool,
    /// What a `no-effect` would have to admit, besides its bound's limits.
    pub admissions: Vec<String>,
}

/// Fills in `result`, whose outcome says how it ended. Every `effect` and `no-effect` is given here.
pub fn conclude(result: &mut MutantResult, findings: Findings, on_hardware: bool) {
    let Findings {
        evidence,
        bound,
        times,
        ..
    } = findings;
    let slower = times
        .as_ref()
        .filter(|times| times.conclusion() == Conclusion::Effect);
    let mut channels = findings.differs;
    let mut grounds = vec![evidence.equivalent.detail.clone()];
    (result.verdict, result.reason) = if let Some(failure) = result.outcome.failed() {
        let verdict = match failure.end {
            End::Hangs => Verdict::Hang,
            End::IsRejected => Verdict::Rejected,
            End::Faults | End::Finishes => Verdict::Fault,
        };
        (verdict, failure.cause.clone())
    } else if (slower.is_some() || !channels.is_empty()) && !findings.undone {
        if let Some(times) = slower {
            grounds.extend((!channels.is_empty()).then(|| deciding_shift(times, &bound.unit)));
            channels.push(Channel::Time);
        }
        if !evidence.delivered.holds() {
            grounds.push(format!("but {}", evidence.delivered.detail));
        }
        result.outcome.changed = channels.clone();
        result.channels = channels;
        (Verdict::Effect, grounds.join("; "))
    } else if evidence.missing().next().is_some() {
        let only_sensitive = evidence
            .missing()
            .map(|missing| missing.0)
            .eq([PieceKind::Sensitive]);
        result.lacks_control = only_sensitive && !findings.is_controlled;
        let missing = evidence.missing();
        let missing = missing.map(|(kind, piece)| format!("not {kind}: {}", piece.detail));
        (Verdict::Inconclusive, Vec::from_iter(missing).join("; "))
    } else if !on_hardware {
        let why = "all five pieces hold, but a stand-in driver is not hardware";
        (Verdict::Inconclusive, why.into())
    } else {
        grounds.push(evidence.reached.detail.clone());
        grounds.extend(findings.admissions);
        grounds.extend(
            bound
                .limits
                .iter()
                .flat_map(|limits| limits.clauses(bound.matched, bound.margin)),
        );
        result.bound = Some(bound);
        (Verdict::NoEffect, grounds.join("; "))
    };
    result.evidence = Some(evidence);
    if let Some(Times {
        typical, others, ..
    }) = times
    {
        (result.timing, result.other_timings) = (Some(typical), others);
    }
}

/// A mutant's last word, now that all of its experiment is known.
pub fn settle(
    mutant: &Mutant,
    result: Option<MutantResult>,
    void: Option<&String>,
    plan: &Plan,
) -> MutantResult {
    let backend = plan.backend;
    let open = match backend {
        Backend::Gpu => Verdict::Inconclusive,
        Backend::Model => Verdict::Unmodelled,
    };
    let mut result = match (&mutant.skipped, result) {
        (Some(why), _) => {
            return MutantResult {
                outcome: Outcome::absent(Gap::Skipped),
                ..MutantResult::bare(mutant, Verdict::Skipped, why.clone())
            };
        }
        (None, Some(result)) => result,
        (None, None) if void.is_none() && plan.rules.names_unrun_mutants() => {
            MutantResult::bare(mutant, Verdict::NotRun, Gap::NotRun.to_string())
        }
        (None, None) => MutantResult::bare(mutant, open, Gap::NotRun.to_string()),
    };
    if let Some(why) = void
        && [Verdict::Effect, Verdict::NoEffect, open].contains(&result.verdict)
    {
        (result.verdict, result.reason) = (open, format!("the run is void: {why}"));
        (result.bound, result.channels) = (None, Vec::new());
        result.outcome.changed.clear();
    }
    if let Some((sync, why)) = result.sync.as_mut().zip(void) {
        sync.void(why);
    }
    let unsettled = [
        Verdict::Inconclusive,
        Verdict::Withheld,
        Verdict::Skipped,
        Verdict::NotRun,
    ];
    let met = mutant.expect.map(|expected| expected == result.verdict);
    result.met =
        met.filter(|&met| backend == Backend::Gpu && (met || !unsettled.contains(&result.verdict)));
    result
}
