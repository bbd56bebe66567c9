//! What is checked of each original and mutant, and the rules for its ending and its loaded code.

use flipper_base::error::Result;
use flipper_base::text::{count, offsets};
use flipper_code::builtin::SLEEPING_KERNEL;

use super::Status::{Drift, Inconclusive, NotRun, Same, Unmeasured};
use super::side::{Pair, Side};
use super::{DriftCheck, DriftKind, Finding, buffers, times};
use crate::judge::outcome::{End, Gap, Measured};
use crate::judge::record::ReadBack;
use crate::judge::{MutantResult, Outcome};
use crate::plan::Change;
use crate::recording::Replay;
use crate::spec::Observe;

impl<'a> Pair<'a> {
    /// Everything that can be said of it. `timed_pairs` is how many the comparison has in all.
    pub(super) fn checks(self, timed_pairs: usize) -> Result<Vec<DriftCheck>> {
        let subject = self.before.label();
        let (before, after) = match self.both(Outcome::end) {
            Ok(ends) => ends,
            Err(absence) => return Ok(vec![self.explain(absence).of(&subject, None)]),
        };
        let mut checks = vec![self.ending(before, after).of(&subject, DriftKind::Ending)];
        if before != End::Finishes || after != End::Finishes {
            return Ok(checks);
        }
        checks.push(self.code().of(&subject, DriftKind::Code));
        if let Some(why) = self.lost_replay().filter(|_| !self.is_of_mutants()) {
            let finding = Drift.because(format!("it replayed exactly, and now {why}"));
            checks.push(finding.of(&subject, DriftKind::Output));
            return Ok(checks);
        }
        for (kind, role) in [
            (DriftKind::Output, Observe::Output),
            (DriftKind::Mask, Observe::Mask),
        ] {
            let finding = match self.void() {
                _ if !self.before.planned().observes(role) => None,
                Some(_) => buffers::newly_unsteady(self, role),
                None => Some(buffers::compare(self, role)?),
            };
            checks.extend(finding.map(|finding| finding.of(&subject, kind)));
        }
        checks.extend(
            match (self.void(), self.sides().map(|side| side.planned().untimed)) {
                (Some(why), _) => Some(Inconclusive.because(why).of(&subject, None)),
                (None, [true, true]) => None,
                (None, [false, false]) if self.is_sleepers_control() => Some(
                    Unmeasured
                        .because(
                            "its time depends on how long a sleep lasts, which varies by itself",
                        )
                        .of(&subject, DriftKind::Effect),
                ),
                (None, [false, false]) if self.is_of_mutants() => {
                    Some(times::effect(self, timed_pairs).of(&subject, DriftKind::Effect))
                }
                (None, [false, false]) => {
                    Some(times::cost(self, timed_pairs).of(&subject, DriftKind::Cost))
                }
                (None, _) => Some(
                    Unmeasured
                        .because("only one bundle timed it")
                        .of(&subject, None),
                ),
            },
        );
        Ok(checks)
    }

    /// Whether it is a control of the built-in kernel that sleeps, and changed the results in both runs.
    fn is_sleepers_control(self) -> bool {
        self.sides().into_iter().all(|side| {
            let planned = side.planned();
            planned.built_in().is_some()
                && planned.kernel == SLEEPING_KERNEL
                && side.result().is_some_and(MutantResult::is_positive_control)
                && side.outcome().always_differed()
        })
    }

    /// A part of both outcomes, or else the finding. What only one of two like runs measured was
    /// lost, which leaves the comparison open. Otherwise there never was a measurement.
    pub(super) fn both<T>(
        self,
        part: impl Fn(&'a Outcome) -> Measured<T>,
    ) -> Result<(T, T), Finding> {
        let because = |side: Side<'_>, gap: Gap, is_lost: bool| {
            let status = match gap {
                Gap::NotRun => NotRun,
                _ if is_lost && self.shares_backend() => Inconclusive,
                _ => Unmeasured,
            };
            status.because(format!("in {}, {gap}", side.run.name()))
        };
        match (part(self.before.outcome()), part(self.after.outcome())) {
            (Ok(before), Ok(after)) => Ok((before, after)),
            (Err(_), Err(Gap::NotRun)) => Err(because(self.after, Gap::NotRun, false)),
            (Err(before), Err(after)) if before == after => {
                Err(Unmeasured.because(format!("in both, {after}")))
            }
            (Err(gap), after) => Err(because(self.before, gap, after.is_ok())),
            (Ok(_), Err(gap)) => Err(because(self.after, gap, true)),
        }
    }

    /// The finding for a pair of which a side was not launched.
    fn explain(self, absence: Finding) -> Finding {
        match self.void() {
            Some(why) => Inconclusive.because(why),
            None if absence.status == Inconclusive && self.is_withheld_by_other_rules() => {
                Unmeasured.because(absence.detail)
            }
            None => absence,
        }
    }

    /// Whether one release withholds a mutant that the other took for safe.
    fn is_withheld_by_other_rules(self) -> bool {
        let is_exposed = |result: &MutantResult| {
            let mut changes = result.sites.iter().flat_map(|site| &site.site.changes);
            changes.any(|change| [Change::Exposed, Change::Unpaired].contains(change))
        };
        let [before, after] = self
            .sides()
            .map(|side| (side.run.plan().rules, side.result().map(is_exposed)));
        let is_withheld = |side: Side<'_>| side.outcome().end() == Err(Gap::Withheld);
        before != after && self.sides().into_iter().any(is_withheld)
    }

    fn ending(self, before: End, after: End) -> Finding {
        let cause = |side: Side<'_>| match side.outcome().failed() {
            Some(failure) => format!(" ({})", failure.cause),
            None => String::new(),
        };
        match before == after {
            true => Same.because(format!("it {after} in both")),
            false => Drift.because(format!(
                "it now {after}{}; in the baseline it {before}{}",
                cause(self.after),
                cause(self.before)
            )),
        }
    }

    fn code(self) -> Finding {
        let read_back = |outcome: &'a Outcome| match &outcome.code {
            Ok(loaded) => Ok(&loaded.read_back[..]),
            Err(gap) => Err(*gap),
        };
        let (before, after) = match self.both(read_back) {
            Ok(both) => both,
            Err(finding) => return finding,
        };
        let (was, is) = match (describe(self.before, before), describe(self.after, after)) {
            (Ok(was), Ok(is)) => (was, is),
            (Err(why), _) | (_, Err(why)) => return Inconclusive.because(why),
        };
        match (&before[0], &after[0]) {
            // `Different` tells only how many words were changed and from where, and not to what.
            (
                ReadBack::Different { words, first },
                ReadBack::Different {
                    words: now,
                    first: from,
                }
                | ReadBack::Elsewhere {
                    words: now,
                    first: from,
                    ..
                },
            ) if (words, first) == (now, from) => Inconclusive.because(format!("{is} in both")),
            _ if before == after => Same.because(format!("{is} in both")),
            _ => Drift.because(format!("the code is now {is}; it was {was}")),
        }
    }

    /// How a recorded launch fails to give its program's results, if it gave them in the baseline.
    pub(super) fn lost_replay(self) -> Option<&'a String> {
        let was_exact = self.before.original().replayed.as_ref()?.replay == Replay::Exact;
        let now = self.after.original().replayed.as_ref()?;
        now.reason.as_ref().filter(|_| was_exact)
    }
}

/// The code that every load of an image held, or why that is not known.
fn describe(side: Side<'_>, read_back: &[ReadBack]) -> Result<String, String> {
    let bundle = side.run.name();
    match read_back {
        [ReadBack::Intact] => Ok("read back intact".into()),
        [ReadBack::Restored(at)] => Ok(format!(
            "rewritten at load, to the original bits at {}",
            offsets(at)
        )),
        [ReadBack::Different { words, first }] => Ok(format!(
            "rewritten or moved at load, with {} from {first:#x} on",
            count(*words, "other word")
        )),
        [ReadBack::Elsewhere { words, first, .. }] => Ok(format!(
            "rewritten at load, with {} from {first:#x} on",
            count(*words, "other word")
        )),
        [ReadBack::Unread(cause)] => Err(format!("{bundle} could not read it back: {cause}")),
        _ => Err(format!(
            "it was not read back alike on every load in {bundle}"
        )),
    }
}
