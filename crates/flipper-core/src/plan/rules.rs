//! The rules of evidence. A bundle is judged for ever by those that it was made under.

use serde::{Deserialize, Serialize};

/// A numbered set of rules. Code asks what the rules demand, and never compares their numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Rules(u32);

impl Rules {
    /// Of releases 0.1.0 and 0.1.1, which showed each piece of evidence for the kernel as a whole.
    pub const FIRST: Rules = Rules(1);
    /// Of release 0.1.2.
    pub const SECOND: Rules = Rules(2);
    /// Of release 0.2.
    pub const THIRD: Rules = Rules(3);
    pub const CURRENT: Rules = Rules::THIRD;

    fn since(self, rules: Rules) -> bool {
        self.0 >= rules.0
    }

    /// Whether a later release has rules that miss less.
    pub fn are_superseded(self) -> bool {
        !self.since(Rules::CURRENT)
    }

    /// A barrier or a sync counts as reached only if it met a split warp.
    pub fn needs_split(self) -> bool {
        self.since(Rules::SECOND)
    }

    /// Each site is probed, and counts only if a delay planted beside it showed.
    pub fn needs_site_controls(self) -> bool {
        self.since(Rules::SECOND)
    }

    /// Time is tested by the median, slow launches, each element, the whole kernel and the total of
    /// a program's steps, and not by the median alone.
    pub fn tests_every_measure(self) -> bool {
        self.since(Rules::SECOND)
    }

    /// A mutant is blamed for wrong results only after enough blocks to clear its original.
    pub fn blames_by_blocks(self) -> bool {
        self.since(Rules::SECOND)
    }

    /// A planted delay that changes the results is no control.
    pub fn checks_planted_results(self) -> bool {
        self.since(Rules::SECOND)
    }

    /// A race or a difference that the model finds stands in the way of `no-effect`.
    pub fn heeds_model(self) -> bool {
        self.since(Rules::SECOND)
    }

    /// A `no-effect` lists what it leaves open.
    pub fn states_limits(self) -> bool {
        self.since(Rules::SECOND)
    }

    /// A null needs compared launches with a cold cache, beside other work, and with every poison.
    pub fn needs_harsh_launches(self) -> bool {
        self.since(Rules::THIRD)
    }

    /// A mutant that a finished run never came to is `not-run`, and not `inconclusive`.
    pub fn names_unrun_mutants(self) -> bool {
        self.since(Rules::THIRD)
    }

    /// A run in the model is not done if the model could not run one of its originals.
    pub fn needs_modelled_originals(self) -> bool {
        self.since(Rules::THIRD)
    }

    /// "No difference seen" needs a happens-before analysis that covered the launch, and a sync
    /// that never had lanes to rejoin is idle.
    pub fn analyses_races(self) -> bool {
        self.since(Rules::THIRD)
    }

    /// Once a probe contradicts the model, no mutant of the experiment rests on the model, not even
    /// one that was recorded earlier.
    pub fn distrusts_model_throughout(self) -> bool {
        self.since(Rules::THIRD)
    }
}

/// A plan that names no rules is from before there were several.
impl Default for Rules {
    fn default() -> Rules {
        Rules::FIRST
    }
}
