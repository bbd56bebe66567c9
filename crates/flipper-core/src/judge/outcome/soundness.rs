//! Holding an original to outputs that are known to be right.

use super::{End, Failure, Gap};
use crate::buffer::Difference;
use crate::judge::record::Ending;
use crate::judge::results::ExperimentResult;
use crate::judge::wording::differences;

/// How an unchanged kernel did.
pub enum Soundness {
    Right,
    /// Its outputs were right, but its masks varied, so no mutant can be held against it.
    Unsteady,
    Wrong(Wrong, String),
    /// Why it has no result.
    NotRun(String),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wrong {
    NotCompiled,
    Output,
    Ending(End),
}

impl ExperimentResult {
    /// `errors` gives the differences of its first launch's outputs from the right ones. In the
    /// model it must be right under every schedule.
    pub fn soundness(&self, errors: impl FnOnce() -> Vec<Difference>) -> Soundness {
        let outcome = &self.outcome;
        if let Some(Failure { end, cause }) = outcome.failed().or(outcome.may_fail.as_ref()) {
            return Soundness::Wrong(Wrong::Ending(*end), format!("it {end}: {cause}"));
        }
        if let Err(gap) = outcome.end() {
            return Soundness::NotRun(match (gap, self.model.as_ref().map(|model| &model.end)) {
                (Gap::Unmodelled, Some(Ending::Unmodelled(cause))) => {
                    format!("the model cannot run it: {cause}")
                }
                _ => self.void.clone().unwrap_or(gap.to_string()),
            });
        }
        if outcome.buffers.is_empty() {
            return Soundness::NotRun("it left no outputs".into());
        }
        let errors = errors();
        let mut outputs = outcome.outputs.iter();
        match outputs.find_map(|agreement| agreement.first_differences()) {
            _ if !errors.is_empty() => Soundness::Wrong(Wrong::Output, differences(&errors)),
            Some(found) => Soundness::Wrong(
                Wrong::Output,
                format!("in some launches {}", differences(found)),
            ),
            None if self.void.is_some() => Soundness::Unsteady,
            None => Soundness::Right,
        }
    }
}
