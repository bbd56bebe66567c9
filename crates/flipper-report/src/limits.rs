//! A run's limits in the order in which a reader needs them. The terminal, the page and the
//! paragraph for a paper all take them from here.

use flipper_base::text::amount;
use flipper_core::judge::{Limit, Note, Rank, Results};

use crate::words::{and, grouped};

/// How many of the notes on single experiments and mutants are given.
const DETAILS: usize = 8;
const PLAIN: &str = "It holds only for this code, these inputs, this GPU and this driver.";

/// Never empty. The first is the main one.
pub fn of(results: &Results) -> Vec<String> {
    // Notes come with the most general last.
    let notes = |rank: Rank| {
        results
            .notes
            .iter()
            .rev()
            .filter(move |note| note.rank() == rank)
    };
    let (advice, of_run): (Vec<&Note>, Vec<&Note>) =
        notes(Rank::Run).partition(|&note| *note == Note::NoAdvice);
    let is_particular = |limit: &Limit| matches!(limit, Limit::OnlyLaunchSeen | Limit::Some(..));
    let (particular, usual): (Vec<Limit>, Vec<Limit>) =
        results.limits().into_iter().partition(is_particular);
    let together = |limits: Vec<Limit>| {
        let sentences = Vec::from_iter(limits.iter().map(Limit::to_string));
        (!sentences.is_empty()).then(|| sentences.join(" "))
    };

    // Older rules only weaken a null, so with none they are no main limit.
    let null = meaning_of_a_null(results);
    let is_minor = |note: &&Note| null.is_none() && matches!(note, Note::OlderRules { .. });
    let (minor, ground): (Vec<&Note>, Vec<&Note>) = notes(Rank::Ground).partition(is_minor);
    let leading = notes(Rank::Incomplete).chain(ground).chain(advice);
    let mut limits = Vec::from_iter(leading.map(Note::to_string));
    // What a null means is never given without where it proves less.
    let null = Vec::from_iter(null.into_iter().chain(together(particular))).join(" ");
    limits.extend((!null.is_empty()).then_some(null));
    if limits.is_empty() {
        limits.push(PLAIN.into());
    }
    limits.extend(of_run.into_iter().chain(minor).map(Note::to_string));
    limits.extend(together(usual));
    limits.extend(notes(Rank::Detail).take(DETAILS).map(Note::to_string));
    if let more @ 1.. = notes(Rank::Detail).count().saturating_sub(DETAILS) {
        limits.push(format!("`verdicts.json` has {more} more notes."));
    }
    limits
}

/// `None` if no verdict is `no-effect`.
fn meaning_of_a_null(results: &Results) -> Option<String> {
    let bounds = results
        .mutants
        .iter()
        .filter_map(|mutant| mutant.bound.as_ref());
    let margins = grouped(bounds, |bound| &bound.unit)
        .into_iter()
        .map(|alike| {
            let margins = || alike.iter().map(|bound| bound.margin);
            let ends = [
                margins().fold(f64::MAX, f64::min),
                margins().fold(0.0, f64::max),
            ];
            match ends.map(|margin| amount(at_most(margin))) {
                [least, most] if least == most => format!("±{most} {}", alike[0].unit),
                [least, most] => format!("±{least} to ±{most} {}", alike[0].unit),
            }
        });
    let margins = and(margins);
    (!margins.is_empty()).then(|| {
        format!(
            "`no-effect` means the same observed results, and a typical time within a margin of {margins}, \
             for the code, inputs, GPU and driver that were tested."
        )
    })
}

/// Rounds up to the digits that [`amount`] shows, so that a bound is never stated as tighter than it is.
pub fn at_most(value: f64) -> f64 {
    let scale = 10f64.powf((1.0 - value.log10().floor()).clamp(1.0, 9.0));
    (value * scale - 1e-9).ceil() / scale
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_is_rounded_outwards() {
        let shown = [18.11, 5.0, 0.3, 0.01231, 0.0].map(|bound| amount(at_most(bound)));
        assert_eq!(shown, ["18.2", "5", "0.3", "0.013", "0"]);
    }
}
