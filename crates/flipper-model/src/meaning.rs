//! What a barrier's class might mean to the hardware. NVIDIA does not say, so these are guesses.

use std::fmt;
use std::str::FromStr;

use flipper_sass::{Class, Hold, Holds};

/// One way in which a barrier with a class might differ from a plain one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Hypothesis {
    /// It does not open for lanes that have yielded.
    HoldsYielded,
    /// It does not open for lanes that sleep.
    HoldsSleeping,
    /// It does not open while a member waits at a WARPSYNC or a BAR.
    HoldsSyncing,
    /// It still waits for lanes that have left by BREAK or EXIT.
    FixedMembers,
    /// Its BSYNC lets lanes go on without waiting.
    NoWait,
}

/// The classes that a hypothesis is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Classes {
    Both,
    Reliable,
    Reconvergent,
}

/// A hypothesis about one class or both, written `ID` or `ID:CLASS`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Meaning {
    hypothesis: Hypothesis,
    classes: Classes,
}

/// A text that names no [`Meaning`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownMeaning(String);

impl Hypothesis {
    /// Every hypothesis.
    pub const ALL: &[Hypothesis] = &[
        Hypothesis::HoldsYielded,
        Hypothesis::HoldsSleeping,
        Hypothesis::HoldsSyncing,
        Hypothesis::FixedMembers,
        Hypothesis::NoWait,
    ];

    /// Its name on the command line and in results.
    pub fn id(self) -> &'static str {
        match self {
            Hypothesis::HoldsYielded => "holds-yielded",
            Hypothesis::HoldsSleeping => "holds-sleeping",
            Hypothesis::HoldsSyncing => "holds-syncing",
            Hypothesis::FixedMembers => "fixed-members",
            Hypothesis::NoWait => "no-wait",
        }
    }

    /// Whether a region that holds these gives it something to wait for that a plain barrier would
    /// not. [`Hypothesis::NoWait`] only takes a wait away.
    pub fn acts_on(self, holds: Holds) -> bool {
        let strains: &[Hold] = match self {
            Hypothesis::HoldsYielded => &[Hold::Yield],
            Hypothesis::HoldsSleeping => &[Hold::Sleep],
            Hypothesis::HoldsSyncing => &[Hold::WarpSync, Hold::BlockBarrier],
            Hypothesis::FixedMembers => &[Hold::Break, Hold::Exit],
            Hypothesis::NoWait => return false,
        };
        holds.contains(Hold::Unknown) || strains.iter().any(|&hold| holds.contains(hold))
    }

    /// The forms of it that are worth testing. Its bare id stands for the first.
    pub fn meanings(self) -> impl Iterator<Item = Meaning> {
        let classes = match self {
            // A BREAK is how compiled code leaves a RELIABLE barrier.
            Hypothesis::FixedMembers => &[Classes::Reconvergent][..],
            _ => &Classes::ALL,
        };
        classes.iter().map(move |&classes| Meaning {
            hypothesis: self,
            classes,
        })
    }
}

impl Classes {
    const ALL: [Classes; 3] = [Classes::Both, Classes::Reliable, Classes::Reconvergent];

    fn name(self) -> &'static str {
        match self {
            Classes::Both => "both",
            Classes::Reliable => "reliable",
            Classes::Reconvergent => "reconvergent",
        }
    }
}

impl Meaning {
    /// Each hypothesis in each form that is worth testing.
    pub fn all() -> impl Iterator<Item = Meaning> {
        Hypothesis::ALL
            .iter()
            .flat_map(|hypothesis| hypothesis.meanings())
    }

    /// What it supposes.
    pub fn hypothesis(self) -> Hypothesis {
        self.hypothesis
    }

    /// Whether it is about barriers of this class.
    pub fn covers(self, class: Class) -> bool {
        matches!(
            (self.classes, class),
            (Classes::Both | Classes::Reliable, Class::Reliable)
                | (Classes::Both | Classes::Reconvergent, Class::Reconvergent)
        )
    }
}

impl fmt::Display for Meaning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.hypothesis.id())?;
        if self.hypothesis.meanings().next() != Some(*self) {
            write!(f, ":{}", self.classes.name())?;
        }
        Ok(())
    }
}

impl FromStr for Meaning {
    type Err = UnknownMeaning;

    fn from_str(text: &str) -> Result<Meaning, UnknownMeaning> {
        let lower = text.trim().to_ascii_lowercase();
        let (id, class) = match lower.split_once(':') {
            Some((id, class)) => (id, Some(class)),
            None => (lower.as_str(), None),
        };
        let hypothesis = Hypothesis::ALL
            .iter()
            .find(|hypothesis| hypothesis.id() == id);
        let meaning = hypothesis.and_then(|&hypothesis| match class {
            None => hypothesis.meanings().next(),
            Some(class) => Some(Meaning {
                hypothesis,
                classes: Classes::ALL
                    .into_iter()
                    .find(|classes| classes.name() == class)?,
            }),
        });
        meaning.ok_or_else(|| UnknownMeaning(text.to_owned()))
    }
}

impl fmt::Display for UnknownMeaning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ids: Vec<&str> = Hypothesis::ALL
            .iter()
            .map(|hypothesis| hypothesis.id())
            .collect();
        write!(
            f,
            "`{}` is not a meaning; choose from {}, each of which may end in :reliable, :reconvergent or :both",
            self.0,
            ids.join(", ")
        )
    }
}

impl std::error::Error for UnknownMeaning {}
