//! Which launches to record.

use std::collections::HashMap;

use flipper_code::names::Pattern;

/// So many later launches of a kernel may stand in for ones that were refused or changed nothing.
const MOST_STAND_INS: usize = 4;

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

/// Counts each kernel's launches, in all of the program's processes.
pub struct Counts<'a> {
    choice: &'a LaunchChoice,
    kernels: HashMap<Identity, Count>,
    /// How many marked parts have begun and not ended, once any has begun.
    open_marks: Option<usize>,
}

#[derive(Default)]
struct Count {
    launched: u64,
    /// How many of the chosen launches have been claimed.
    claimed: usize,
    stand_ins: usize,
}

/// A launch that is to be recorded.
#[derive(Clone)]
pub struct ChosenLaunch {
    pub identity: Identity,
    /// Which of the chosen launches it stands for, from 0.
    pub slot: usize,
    /// Which of its kernel's launches it is, from 1.
    pub number: u64,
}

impl LaunchChoice {
    pub fn admits(&self, kernel: &str) -> bool {
        self.kernels.is_empty() || self.kernels.iter().any(|pattern| pattern.matches(kernel))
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

    /// Notes the start or the end of a marked part. It says whether this is the program's first mark,
    /// which makes all that came before it unwanted.
    pub fn mark(&mut self, is_start: bool) -> bool {
        let is_first = is_start && self.open_marks.is_none();
        if is_first {
            self.kernels.clear();
        }
        self.open_marks = match is_start {
            true => Some(self.open_marks.unwrap_or(0) + 1),
            false => self.open_marks.map(|open| open.saturating_sub(1)),
        };
        is_first
    }

    pub fn is_recording(&self) -> bool {
        self.open_marks != Some(0)
    }

    /// Counts a launch, and claims it if it is chosen or stands in for one that was.
    pub fn launch(&mut self, identity: &Identity) -> Option<ChosenLaunch> {
        let count = self.kernels.entry(identity.clone()).or_default();
        count.launched += 1;
        if count.launched < *self.choice.launches.get(count.claimed)? {
            return None;
        }
        count.claimed += 1;
        Some(ChosenLaunch {
            identity: identity.clone(),
            slot: count.claimed - 1,
            number: count.launched,
        })
    }

    /// Lets a later launch stand in for this one.
    pub fn give_back(&mut self, claim: &ChosenLaunch) {
        if let Some(count) = self.kernels.get_mut(&claim.identity)
            && count.stand_ins < MOST_STAND_INS
        {
            count.stand_ins += 1;
            count.claimed = count.claimed.saturating_sub(1);
        }
    }

    pub fn wants_more(&self, identity: &Identity) -> bool {
        let count = self.kernels.get(identity);
        count.is_none_or(|count| count.claimed < self.choice.launches.len())
    }
}
