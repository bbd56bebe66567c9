//! Every claim that a replication tests: the study's, and those that flipper adds.

use serde::{Deserialize, Serialize};

/// The id of the study's null result.
pub const HEADLINE: &str = "class-flip";

/// Who makes a claim. Only the study's count toward replicating it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Author {
    Study,
    #[default]
    Flipper,
}

/// What can settle a claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Needs {
    Blackwell,
    Gpu,
    /// Compiled code, and no GPU.
    Code,
}

/// A claim, before anything is known of it.
pub struct Statement {
    pub id: &'static str,
    pub text: &'static str,
    /// What the study found, if the claim is the study's.
    pub study: Option<&'static str>,
    /// The built-in experiments that it rests on. With none, it rests on the census.
    pub experiments: &'static [&'static str],
    pub test: Test,
}

/// How a claim is tested.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Test {
    Cost(CostLaw),
    /// By reading the cost laws' machine code.
    CodeKept,
    Census(CodeChange),
    /// Each mutant that changes a barrier's class must be `no-effect`.
    ClassFlips,
    /// Each of these mutants must be `no-effect`.
    NoEffect(MutantChoice),
    /// Each of these mutants must have an effect.
    Effect(MutantChoice),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CostLaw {
    Linear,
    NoCurvature,
    LaneEfficiency,
    Occupancy,
    Predication,
}

/// A way in which compiled code is said to have changed with Blackwell.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CodeChange {
    Classes,
    UniformBranch,
    PartialSync,
    LateReconvergence,
}

/// Which mutants of its experiments a claim is about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MutantChoice {
    All,
    SwitchedOff,
    NotSwitchedOff,
    ExpectingEffect,
}

pub static CLAIMS: [Statement; 21] = [
    Statement {
        id: "linear-cost",
        text: "k divergent paths cost T(k) = s k",
        study: Some(
            "T(32)/T(1) = 31.7 to 31.9; s = 70.1k cycles on Pascal, 54.1k on Ampere, 46.1k on Blackwell",
        ),
        experiments: &["cost-laws"],
        test: Test::Cost(CostLaw::Linear),
    },
    Statement {
        id: "no-super-linear-term",
        text: "Nothing in T(k) is super-linear",
        study: Some("none found"),
        experiments: &["cost-laws"],
        test: Test::Cost(CostLaw::NoCurvature),
    },
    Statement {
        id: "lane-efficiency",
        text: "Active lanes per instruction fall as 32/k",
        study: Some("about 1.21 at k = 32, by hardware counter"),
        experiments: &["cost-laws"],
        test: Test::Cost(CostLaw::LaneEfficiency),
    },
    Statement {
        id: "occupancy",
        text: "Occupancy does not hide the penalty",
        study: Some("28x to 31x"),
        experiments: &["occupancy"],
        test: Test::Cost(CostLaw::Occupancy),
    },
    Statement {
        id: "predication",
        text: "Predication removes the penalty",
        study: Some("1x"),
        experiments: &["cost-laws", "predication"],
        test: Test::Cost(CostLaw::Predication),
    },
    Statement {
        id: "code-kept",
        text: "The compiler kept the branches and predicates that the cost laws measure",
        study: None,
        experiments: &["cost-laws"],
        test: Test::CodeKept,
    },
    Statement {
        id: "classes-are-new",
        text: "Barrier classes are new in Blackwell",
        study: Some("only in Blackwell code"),
        experiments: &[],
        test: Test::Census(CodeChange::Classes),
    },
    Statement {
        id: "uniform-branch-is-new",
        text: "BRA.U is new in Blackwell",
        study: Some("only in Blackwell code"),
        experiments: &[],
        test: Test::Census(CodeChange::UniformBranch),
    },
    Statement {
        id: "partial-sync-is-new",
        text: "Partial-mask WARPSYNC is new in Blackwell",
        study: Some("only in Blackwell code"),
        experiments: &[],
        test: Test::Census(CodeChange::PartialSync),
    },
    Statement {
        id: "late-reconvergence",
        text: "Reconvergence later than the immediate post-dominator becomes rare",
        study: Some("29 branches on Ampere, 7 on Hopper, 2 on Blackwell"),
        experiments: &[],
        test: Test::Census(CodeChange::LateReconvergence),
    },
    Statement {
        id: HEADLINE,
        text: "Flipping the barrier class has no runtime effect",
        study: Some("no effect, in single-warp flips on sm_110"),
        experiments: &["barrier-class", "class-kernel", "class-waits"],
        test: Test::ClassFlips,
    },
    Statement {
        id: "class-flip-warps",
        text: "A class flip has no effect with 1 to 32 warps a block on a full GPU",
        study: None,
        experiments: &["class-warps"],
        test: Test::ClassFlips,
    },
    Statement {
        id: "class-flip-load",
        text: "A class flip has no effect under memory pressure or beside tensor-core work",
        study: None,
        experiments: &["class-load"],
        test: Test::ClassFlips,
    },
    Statement {
        id: "class-flip-shapes",
        text: "A class flip has no effect on nested breaks, early exits, calls and spin-waits",
        study: None,
        experiments: &["class-breaks", "class-calls"],
        test: Test::ClassFlips,
    },
    Statement {
        id: "class-flip-strains",
        text: "A class flip has no effect on long paths, stalls, recursion, syncs and lanes that leave",
        study: None,
        experiments: &[
            "class-joins",
            "class-strains",
            "class-leaving",
            "class-syncs",
        ],
        test: Test::ClassFlips,
    },
    Statement {
        id: "class-flip-mismatched",
        text: "A BSSY and its BSYNC may differ in class with no effect",
        study: None,
        experiments: &["class-mismatch"],
        test: Test::ClassFlips,
    },
    Statement {
        id: "uniform-branch",
        text: "BRA and BRA.U act alike on a uniform condition",
        study: None,
        experiments: &[
            "branch-uniform",
            "branch-back",
            "branch-warps",
            "branch-load",
        ],
        test: Test::NoEffect(MutantChoice::All),
    },
    Statement {
        id: "divergent-branch",
        text: "BRA and BRA.U differ on a divergent condition",
        study: None,
        experiments: &["branch-divergent"],
        test: Test::Effect(MutantChoice::All),
    },
    Statement {
        id: "sync-form",
        text: "WARPSYNC.EXCLUSIVE acts like WARPSYNC when the whole warp syncs",
        study: None,
        experiments: &["warp-sync-warps", "warp-sync-load"],
        test: Test::NoEffect(MutantChoice::NotSwitchedOff),
    },
    Statement {
        id: "sync-off",
        text: "A WARPSYNC that a split warp comes to cannot be left out",
        study: None,
        experiments: &["warp-sync-warps", "warp-sync-load"],
        test: Test::Effect(MutantChoice::SwitchedOff),
    },
    Statement {
        id: "collective-path",
        text: "A split warp takes the out-of-line collective path",
        study: None,
        experiments: &["warp-sync-collective"],
        test: Test::Effect(MutantChoice::ExpectingEffect),
    },
];

impl Statement {
    pub fn with_id(id: &str) -> Option<&'static Statement> {
        CLAIMS.iter().find(|statement| statement.id == id)
    }

    pub fn author(&self) -> Author {
        match self.study {
            Some(_) => Author::Study,
            None => Author::Flipper,
        }
    }

    pub fn needs(&self) -> Needs {
        match self.test {
            Test::ClassFlips => Needs::Blackwell,
            Test::CodeKept | Test::Census(_) | Test::Cost(CostLaw::LaneEfficiency) => Needs::Code,
            Test::Cost(_) | Test::NoEffect(_) | Test::Effect(_) => Needs::Gpu,
        }
    }
}
