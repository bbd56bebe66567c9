//! Copies of one sync, as an unrolled loop has, are switched off together first. Where that shows
//! nothing, none of them is tested alone.

use super::outcome::{Gap, Outcome};
use super::results::MutantResult;
use super::sync::SyncAnswer;
use crate::Verdict;
use crate::plan::{Mutant, Plan};

fn speaks_for_copies(group: &MutantResult) -> bool {
    let has_run = (group.sites.iter()).all(|site| site.ran == Some(true) || !site.is_join);
    let is_clear = |answer| matches!(answer, SyncAnswer::NoDifferenceSeen | SyncAnswer::Idle);
    has_run
        && group
            .sync
            .as_ref()
            .is_some_and(|sync| is_clear(sync.answer))
}

/// The result of the mutant that switches this one's sync off with all its copies, if that is known.
fn group_of<'r>(mutant: &Mutant, results: &'r [Option<MutantResult>]) -> Option<&'r MutantResult> {
    let group = mutant.together().filter(|_| !mutant.is_group())?;
    results.get(group)?.as_ref()
}

/// Whether its group has answered for it.
pub fn is_settled(mutant: &Mutant, results: &[Option<MutantResult>]) -> bool {
    !mutant.picked && group_of(mutant, results).is_some_and(speaks_for_copies)
}

/// For a copy that was not tested alone. It has no answer until [`share_answers`].
pub fn untested(copy: &Mutant) -> MutantResult {
    let group = copy.together().unwrap_or(copy.id);
    let reason = format!("it was tested only together with its copies, as mutant {group}");
    MutantResult {
        outcome: Outcome::absent(Gap::Together),
        ..MutantResult::bare(copy, Verdict::Skipped, reason)
    }
}

/// Gives each of those the answer of its group, once that is final.
pub fn share_answers(plan: &Plan, results: &mut [Option<MutantResult>]) {
    for copy in &plan.mutants {
        let group = group_of(copy, results).and_then(|group| group.sync.as_ref());
        let Some((answer, shown_by)) = group.map(|sync| (sync.answer, sync.shown_by)) else {
            continue;
        };
        let own = results[copy.id]
            .as_mut()
            .filter(|own| own.verdict == Verdict::Skipped);
        if let Some(sync) = own.and_then(|own| own.sync.as_mut()) {
            (sync.answer, sync.shown_by) = (answer, shown_by);
        }
    }
}
