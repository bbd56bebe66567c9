//! Which launches to record.

use std::collections::HashMap;

use flipper_code::names::Pattern;

/// After so many launches that could not be recorded for the time being, a kernel is given up.
const ATTEMPTS: usize = 3;

#[derive(Clone)]
pub struct LaunchChoice {
    /// With none, every kernel.
    pub kernels: Vec<Pattern>,
    /// The numbers of each kernel's launches, from 1 and in order.
    pub launches: Vec<u64>,
    /// Whether to record nothing before the program's first mark.
    pub marked: bool,
}

/// What tells kernels apart: two modules may each have one of the same name.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Identity {
    pub name: String,
    /// Empty if the code could not be found.
    pub code_sha256: String,
}

/// How far each kernel has come.
pub struct Counts<'a> {
    choice: &'a LaunchChoice,
    kernels: HashMap<Identity, Count>,
    /// How many marked parts have begun and not ended, once any has begun.
    open_marks: Option<usize>,
}

#[derive(Default)]
struct Count {
    launched: u64,
    /// How many of the chosen launches have been taken up.
    taken: usize,
    failures: usize,
}

/// A launch that is to be recorded.
#[derive(Clone)]
pub struct Claim {
    pub identity: Identity,
    /// Which of the chosen launches it stands for, and its own number.
    pub slot: usize,
    pub number: u64,
}

impl LaunchChoice {
    pub fn admits(&self, kernel: &str) -> bool {
        self.kernels.is_empty() || self.kernels.iter().any(|it| it.matches(kernel))
    }
}

impl<'a> Counts<'a> {
    pub fn new(choice: &'a LaunchChoice) -> Counts<'a> {
        Counts {
            choice,
            kernels: HashMap::new(),
            open_marks: choice.marked.then_some(0),
        }
    }

    /// Whether this is the first sign that the program marks its parts, so that all before it is void.
    pub fn mark(&mut self, is_start: bool) -> bool {
        let is_first = is_start && self.open_marks.is_none();
        if is_first {
            self.kernels.clear();
        }
        self.open_marks = match (self.open_marks, is_start) {
            (open, true) => Some(open.unwrap_or(0) + 1),
            (open, false) => open.map(|it| it.saturating_sub(1)),
        };
        is_first
    }

    pub fn is_recording(&self) -> bool {
        self.open_marks != Some(0)
    }

    /// Counts a launch, and claims it if it is chosen, or stands in for one that failed.
    pub fn launch(&mut self, identity: &Identity) -> Option<Claim> {
        let count = self.kernels.entry(identity.clone()).or_default();
        count.launched += 1;
        let is_due = *self.choice.launches.get(count.taken)? <= count.launched;
        count.taken += usize::from(is_due);
        is_due.then(|| Claim {
            identity: identity.clone(),
            slot: count.taken - 1,
            number: count.launched,
        })
    }

    /// Lets a later launch stand in for this one.
    pub fn give_back(&mut self, claim: &Claim) {
        if let Some(count) = self.kernels.get_mut(&claim.identity) {
            count.failures += 1;
            if count.failures < ATTEMPTS {
                count.taken = count.taken.saturating_sub(1);
            }
        }
    }

    pub fn wants_more(&self, identity: &Identity) -> bool {
        let count = self.kernels.get(identity);
        count.is_none_or(|it| it.taken < self.choice.launches.len())
    }
}
