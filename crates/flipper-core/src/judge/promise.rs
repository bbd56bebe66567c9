//! Whether a run broke the promise that a mutant's new class makes.
//!
//! No instrument sees that on a GPU, so it rests on the model's runs of the original.

use flipper_sass::CLASS_BITS;
use serde::Serialize;

use super::record::{Ending, Prediction};
use crate::plan::promise::{Promise, PromiseShift};
use crate::plan::{Mutant, Site};

/// What a mutant does to the promises of its regions, and what became of them.
#[derive(Debug, Serialize)]
pub struct PromiseResult {
    /// The gravest, if it changes several regions.
    pub change: PromiseShift,
    /// `None` if it only weakens promises, which leaves nothing new to break.
    pub run: Option<Fate>,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fate {
    /// Under every schedule.
    Broken,
    ScheduleDependent,
    Kept,
    NotKnown,
}

/// For each schedule under which the model finished an original, where its barriers gave way.
#[derive(Default)]
pub struct Lapses(Vec<Vec<u32>>);

impl Lapses {
    pub fn of(original: &Prediction) -> Lapses {
        let finished = original
            .runs
            .iter()
            .filter(|run| run.end == Ending::Finished);
        Lapses(finished.map(|run| run.lapses.clone()).collect())
    }
}

impl PromiseResult {
    /// `lapses` is given only if the model's run can stand for the real one.
    pub fn new(mutant: &Mutant, lapses: Option<&Lapses>) -> Option<PromiseResult> {
        let (change, planned) = mutant.shift()?;
        if change == PromiseShift::Weaker {
            let (run, detail) = (None, planned + ".");
            return Some(PromiseResult {
                change,
                run,
                detail,
            });
        }
        // With any other bit changed, the mutant may not go where the original went.
        let only_class = |site: &Site| (site.before.0 ^ site.after.0) & !CLASS_BITS.mask() == 0;
        let lapses = lapses.filter(|_| mutant.sites.iter().all(only_class));
        let schedules = lapses.map_or(&[][..], |lapses| &lapses.0);
        let breaches: Vec<String> = (schedules.iter())
            .filter_map(|lapses| {
                mutant
                    .promises
                    .iter()
                    .find_map(|promise| breach(promise, lapses))
            })
            .collect();
        let (run, words) = match breaches.first() {
            None if schedules.is_empty() => (
                Fate::NotKnown,
                "Whether the run breaks it is not known".into(),
            ),
            None => (Fate::Kept, "In the model the run never breaks it".into()),
            Some(how) if breaches.len() == schedules.len() => (
                Fate::Broken,
                format!("In the model the run breaks it: {how}"),
            ),
            Some(how) => (
                Fate::ScheduleDependent,
                format!("In the model the run breaks it under some schedules: {how}"),
            ),
        };
        Some(PromiseResult {
            change,
            run: Some(run),
            detail: format!("{planned}. {words}."),
        })
    }
}

/// How one schedule's run breaks a promise that the mutant made stronger, if it does.
fn breach(promise: &Promise, lapses: &[u32]) -> Option<String> {
    if promise.change == PromiseShift::Weaker {
        return None;
    }
    let opened = promise.joins.iter().find(|at| lapses.contains(at));
    let mut against = promise.against.iter().map(|held| held.offset);
    let left = against.find(|at| lapses.contains(at));
    let opened = opened.map(|at| format!("the BSYNC at {at:#x} opens early"));
    opened.or(left.map(|at| format!("lanes leave by the BREAK at {at:#x}")))
}
