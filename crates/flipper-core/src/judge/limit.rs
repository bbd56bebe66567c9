//! What the `no-effect` verdicts of a whole run leave open, for a page, a terminal and a paper alike.

use std::fmt;

use flipper_base::text::count;

use super::limits::Limits;
use super::mismatch;
use super::results::{Bound, Matched, MutantResult, Results, was_split};
use crate::buffer::FloatRange;

/// One thing that a run's nulls do not show. Each figure is the weakest among them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    /// Only the launch of a patched kernel was seen, and not that the changed instructions ran.
    OnlyLaunchSeen,
    /// Slow and wrong launches could be as common as 1 in so many. A program has steps and runs.
    RareLaunches {
        slow_one_in: u64,
        wrong_one_in: u64,
        of_program: bool,
    },
    /// The launches of one load need not be independent. Loads that are wrong could be this common.
    RareLoads {
        one_in: u64,
    },
    /// Wrong results could show on 1 random input in so many, or with `None` on any other input.
    OtherInputs(Option<u64>),
    /// Random floats had no values outside this range.
    FloatRange(FloatRange),
    FirstLaunch,
    /// So many of the nulls share a weakness.
    Some(usize, Weakness),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weakness {
    SitesLeftOut,
    NeverSplit,
    Tolerance,
    Unordered,
    StaleStores,
    Unobserved,
}

impl Weakness {
    const ALL: [Weakness; 6] = [
        Weakness::SitesLeftOut,
        Weakness::NeverSplit,
        Weakness::Tolerance,
        Weakness::Unordered,
        Weakness::StaleStores,
        Weakness::Unobserved,
    ];

    fn affects(self, mutant: &MutantResult, bound: &Bound) -> bool {
        let stated = |test: fn(&Limits) -> bool| bound.limits.as_ref().is_some_and(test);
        match self {
            Weakness::SitesLeftOut => !bound.leaves_out.is_empty(),
            Weakness::NeverSplit => was_split(&mutant.sites) == Some(false),
            Weakness::Tolerance => stated(|limits| !limits.tolerances.is_empty()),
            Weakness::Unordered => stated(|limits| !limits.unordered.is_empty()),
            Weakness::StaleStores => stated(|limits| limits.stale_stores),
            Weakness::Unobserved => stated(|limits| !limits.unobserved.is_empty()),
        }
    }

    fn words(self) -> &'static str {
        match self {
            Weakness::SitesLeftOut => "only some of the patched sites are covered",
            Weakness::NeverSplit => "the warp never diverged at the patched sites",
            Weakness::Tolerance => "outputs were compared within a tolerance",
            Weakness::Unordered => {
                "outputs were compared as a set or by a checker, and not element by element"
            }
            Weakness::StaleStores => {
                "a lost store would not show where the memory held its value already"
            }
            Weakness::Unobserved => "some of what was written was not compared",
        }
    }
}

impl Results {
    /// Empty if no verdict is `no-effect`.
    pub fn limits(&self) -> Vec<Limit> {
        let nulls = || {
            let mutants = self.mutants.iter();
            mutants.filter_map(|mutant| Some((mutant, mutant.bound.as_ref()?)))
        };
        let stated = || nulls().filter_map(|(_, bound)| bound.limits.as_ref());
        let of_program = nulls().any(|(_, bound)| matches!(bound.matched, Matched::Runs(_)));
        let mut limits = Vec::from_iter(of_program.then_some(Limit::OnlyLaunchSeen));
        let slow = stated().map(|limits| limits.slow_one_in).min();
        let wrong = stated().map(|limits| limits.wrong_one_in).min();
        if let (Some(slow_one_in), Some(wrong_one_in)) = (slow, wrong) {
            let inputs = stated().map(|limits| limits.wrong_input_one_in).min();
            limits.extend([Limit::RareLaunches {
                slow_one_in,
                wrong_one_in,
                of_program,
            }]);
            // A block has two loads of the mutant.
            let blocks = nulls()
                .filter_map(|(mutant, _)| Some(mutant.timing.as_ref()?.blocks))
                .min();
            limits.extend(
                blocks
                    .filter(|_| !of_program)
                    .map(|blocks| Limit::RareLoads {
                        one_in: mismatch::wrong_one_in(2 * blocks),
                    }),
            );
            limits.push(Limit::OtherInputs(inputs.flatten()));
            for floats in stated().flat_map(|limits| &limits.random_floats) {
                let limit = Limit::FloatRange(floats.range);
                limits.extend((!limits.contains(&limit)).then_some(limit));
            }
            limits.push(Limit::FirstLaunch);
        }
        for weakness in Weakness::ALL {
            let affected = nulls().filter(|(mutant, bound)| weakness.affects(mutant, bound));
            if let nulls @ 1.. = affected.count() {
                limits.push(Limit::Some(nulls, weakness));
            }
        }
        limits
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Limit::OnlyLaunchSeen => f.write_str(
                "In a whole program flipper sees that a patched kernel was launched, and not that the changed instructions ran.",
            ),
            Limit::RareLaunches {
                slow_one_in,
                wrong_one_in,
                of_program,
            } => {
                let [step, run] = if of_program { ["step", "run"] } else { ["launch"; 2] };
                write!(
                    f,
                    "If each {run} is independent of the last, a `no-effect` could hide 1 slow {step} in {slow_one_in} or 1 wrong {run} in {wrong_one_in}, at 95% confidence."
                )
            }
            Limit::RareLoads { one_in } => write!(
                f,
                "A fault that lasts for a whole load of the code could hide in 1 load in {one_in}."
            ),
            Limit::OtherInputs(Some(one_in)) => {
                write!(f, "It could hide a wrong result on 1 random input in {one_in}.")
            }
            Limit::OtherInputs(None) => f.write_str("It says nothing of other inputs."),
            Limit::FloatRange(FloatRange { low, high }) => {
                write!(f, "Random floats lay from {low} to {high}, so it says nothing of other values.")
            }
            Limit::FirstLaunch => f.write_str("The first, cold launch of each load is not timed."),
            Limit::Some(nulls, weakness) => {
                write!(f, "In {}, {}.", count(nulls, "`no-effect` verdict"), weakness.words())
            }
        }
    }
}
