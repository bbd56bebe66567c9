//! What a claim of no effect has in outputs and masks alone, which noise cannot touch.

use flipper_core::judge::MutantResult;
use flipper_core::{Channel, Verdict};

use super::measured::Measured;
use flipper_core::claims::{Claim, Status};

/// Adds to a claim what its launched mutants show apart from time.
pub fn add(claim: Claim, mutants: &[&MutantResult], measured: &Measured<'_>) -> Claim {
    let results = &measured.finished.results;
    let is_sound = |it: &&&MutantResult| results.experiments[it.experiment].void.is_none();
    let launched = Vec::from_iter(mutants.iter().filter(|it| it.verdict != Verdict::Withheld));
    let sound = || launched.iter().copied().filter(is_sound);
    let same = sound().filter(|it| is_same(it)).count();
    let status = status(
        [same, launched.len()],
        sound().any(|it| differs(it)),
        results.is_hardware(),
    );
    let mut claim = claim.figure("same_outputs", same as f64);
    claim.outputs_and_masks = Some(status);
    if status == Status::Holds && claim.status != Status::Holds {
        claim.note = format!(
            "Outputs and masks are settled: they are the original's in all {same} mutants that were launched. As for time: {}",
            claim.note
        );
    }
    claim
}

/// Whether it was delivered, ran at its sites, and gave the original's results with no doubt left.
fn is_same(mutant: &MutantResult) -> bool {
    let evidence = mutant.evidence.as_ref();
    mutant.same_results && evidence.is_some_and(|it| it.delivered.holds() && it.reached.holds())
}

fn differs(mutant: &MutantResult) -> bool {
    [Verdict::Fault, Verdict::Hang].contains(&mutant.verdict)
        || mutant.channels.iter().any(|&it| it != Channel::Time)
}

fn status([same, launched]: [usize; 2], any_differs: bool, on_hardware: bool) -> Status {
    match () {
        () if any_differs => Status::Differs,
        () if on_hardware && launched > 0 && same == launched => Status::Holds,
        () => Status::NotTestable,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_hardware_settles_them_and_only_for_every_mutant() {
        assert_eq!(status([3, 3], false, true), Status::Holds);
        assert_eq!(status([3, 3], false, false), Status::NotTestable);
        assert_eq!(status([2, 3], false, true), Status::NotTestable);
        assert_eq!(status([0, 0], false, true), Status::NotTestable);
        assert_eq!(status([2, 3], true, false), Status::Differs);
    }
}
