//! The notes that go with a run's verdicts, and their wording.

use std::fmt;

use flipper_base::text::{amount, count};
use flipper_sass::Target;
use serde::{Serialize, Serializer};

use super::machine::Condition;
use super::safety::may_be_translated;
use super::sync::NO_ADVICE;
use crate::plan::{Rules, Shard};

/// A job that goes on after its run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Study {
    Audit,
    Replication,
}

/// Something that a run does not show. In JSON it is its words.
#[derive(Clone, Debug, PartialEq)]
pub enum Note {
    /// The run was stopped with so many mutants still to run.
    Unfinished {
        not_run: usize,
    },
    /// The study that the run began was stopped.
    Stopped(Study),
    OlderRules {
        release: String,
        rules: Rules,
    },
    StandIn,
    Predicted,
    NeedsHardware {
        for_classes: bool,
    },
    ShownByModel(ModelCounts),
    NotBlackwell {
        gpu: Target,
        flips_classes: bool,
    },
    OtherTarget {
        experiment: String,
        /// How many more experiments did.
        others: usize,
        target: String,
        gpu: Target,
    },
    OneArchitecture(Target),
    NoRoomForProbes(Target),
    NothingApplies,
    SupposedMeaning(String),
    Shard(Shard),
    /// So many lines of the experiment files are as `init` guessed them.
    Guesses(usize),
    Screened,
    NoAdvice,
    WidenedMargins {
        cases: usize,
    },
    OutOfBudget {
        seconds: f64,
    },
    /// A workload's patched kernels take this small a share of the time.
    Diluted {
        mutation: String,
        share: f64,
        margin_percent: f64,
    },
    ReadByReporter,
    Rewritten {
        originals: usize,
    },
    Machine(Condition),
    /// What the replay of recorded launches leaves open, as `replay` words it.
    Replay(String),
    ModelDisagrees {
        experiment: String,
        how: String,
    },
    ModelDisagreesOnMutant {
        id: usize,
        how: String,
    },
    ModelCannotRun {
        experiment: String,
        cause: String,
        /// Whether no GPU ran it either.
        is_backend: bool,
    },
    DependsOnSchedule {
        experiment: String,
        how: String,
    },
    Approximated {
        experiment: String,
    },
}

/// How much a note limits a run's result. The first kind limits it most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// The run is not whole, tested nothing, or tested a launch that was only guessed.
    Incomplete,
    /// It is not from the hardware that the question is about, not by today's rules, or only a shard.
    Ground,
    /// It bears on all of the run.
    Run,
    /// It bears on one experiment or one mutant, or on how the evidence was got.
    Detail,
}

/// What the model alone found of a run's mutants.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ModelCounts {
    pub mutants: usize,
    pub reached: usize,
    pub split: usize,
    pub differing: usize,
    pub failing: usize,
    /// Whether some of them change a class, and no meaning was supposed.
    pub ignores_classes: bool,
}

impl Note {
    pub fn rank(&self) -> Rank {
        use Note::*;
        match self {
            Unfinished { .. } | Stopped(_) | NothingApplies | OutOfBudget { .. } | Guesses(_) => {
                Rank::Incomplete
            }
            ModelCannotRun {
                is_backend: true, ..
            } => Rank::Incomplete,
            StandIn | Predicted | OlderRules { .. } | Shard(_) => Rank::Ground,
            NotBlackwell { flips_classes, .. } if *flips_classes => Rank::Ground,
            ShownByModel(_)
            | ReadByReporter
            | ModelDisagrees { .. }
            | ModelDisagreesOnMutant { .. }
            | ModelCannotRun { .. }
            | DependsOnSchedule { .. }
            | Approximated { .. } => Rank::Detail,
            _ => Rank::Run,
        }
    }
}

impl Serialize for Note {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Note::Unfinished { not_run } => write!(
                f,
                "This run is not finished, with {} still to run. Do not cite it.",
                count(*not_run, "mutant")
            ),
            Note::Stopped(Study::Replication) => f.write_str(
                "This replication was stopped before it had judged the claims. Run it again.",
            ),
            Note::Stopped(Study::Audit) => f.write_str(
                "This audit was stopped before it had judged the driver's compiler. Run it again.",
            ),
            Note::OlderRules { release, rules } => write!(
                f,
                "Release {release} made this bundle, and its rules judge it. They could miss {}. Run it again before you cite a `no-effect`.",
                blind_spots(*rules)
            ),
            Note::StandIn => f.write_str("The driver is a stand-in. Nothing here is a hardware result."),
            Note::Predicted => f.write_str(
                "No GPU ran this. These are predictions of the CPU model, not hardware results.",
            ),
            Note::NeedsHardware { for_classes } => write!(
                f,
                "Still needs hardware: the times, and any verdict that the experiment expects.{}",
                match for_classes {
                    true => " Only a Blackwell GPU can show whether a barrier's class does anything.",
                    false => "",
                }
            ),
            Note::ShownByModel(ModelCounts { mutants, reached, split, differing, failing, ignores_classes }) => write!(
                f,
                "Shown by the model{}: of {}, {reached} ran a changed instruction, {split} with the warp split; {differing} would change outputs or masks; {failing} would hang or fault.",
                if *ignores_classes { " if classes mean nothing" } else { "" },
                count(*mutants, "mutant")
            ),
            Note::NotBlackwell { gpu, flips_classes } => write!(
                f,
                "This is not a Blackwell result: {gpu} has no barrier classes{}.",
                match flips_classes {
                    true => ", so flipping bits 72 and 73 there is a negative control for the method",
                    false => "",
                }
            ),
            Note::OtherTarget { experiment, others, target, gpu } => write!(
                f,
                "`{experiment}`{} ran code for {target} on {gpu}. It is a result for {gpu}.{}",
                if *others > 0 { format!(" and {others} more") } else { String::new() },
                match target.parse().is_ok_and(|target| may_be_translated(target, *gpu)) {
                    true => " The driver may translate such code, so probes and changes of class are launched only once they have been read back intact.",
                    false => "",
                }
            ),
            Note::OneArchitecture(gpu) => write!(f, "This holds for {gpu}, and for no other architecture."),
            Note::NoRoomForProbes(gpu) => write!(
                f,
                "Code for {gpu} seldom has room for a probe. Without one an effect still shows, and a null is inconclusive."
            ),
            Note::NothingApplies => f.write_str("No mutation applies to this architecture, so nothing was tested."),
            Note::SupposedMeaning(meaning) => write!(
                f,
                "The model supposed that the barrier classes mean `{meaning}`. That is a hypothesis."
            ),
            Note::Shard(Shard { index, count }) => {
                write!(f, "This is shard {index} of {count}; `flipper merge` joins them.")
            }
            Note::Guesses(lines) => write!(
                f,
                "The experiment has {} still marked GUESS. With other inputs or another launch, the answers may be different.",
                count(*lines, "line")
            ),
            Note::Screened => f.write_str(
                "Screening cannot show that there is no effect. Only mutants that differed or were picked with --time were timed.",
            ),
            Note::NoAdvice => f.write_str(NO_ADVICE),
            Note::WidenedMargins { cases } => write!(
                f,
                "Noise widened the margins of {}. Quote a `no-effect` with its own margin.",
                count(*cases, "case")
            ),
            Note::OutOfBudget { seconds } => write!(
                f,
                "The budget of {} s ran out; raise `budget` to finish.",
                amount(*seconds)
            ),
            Note::Diluted { mutation, share, margin_percent } => write!(
                f,
                "The kernels that `{mutation}` patches take {}% of all kernels' time, so a margin of {}% lets theirs change by {}% unseen. `flipper capture` tests each kernel on its own.",
                amount(100.0 * share),
                amount(*margin_percent),
                amount((margin_percent / share).round())
            ),
            Note::ReadByReporter => f.write_str(
                "Code was read back from copies that report their own address, and not from the loads that were timed.",
            ),
            Note::Rewritten { originals } => write!(
                f,
                "The driver changed the code of {} as it loaded. Each baseline in observations.jsonl lists the words as `rewritten`.",
                count(*originals, "original")
            ),
            Note::Machine(condition) => f.write_str(&condition.note()),
            Note::Replay(words) => f.write_str(words),
            Note::ModelDisagrees { experiment, how } => write!(
                f,
                "The model and the GPU disagree on the original of `{experiment}`: {how}."
            ),
            Note::ModelDisagreesOnMutant { id, how } => {
                write!(f, "The model and the GPU disagree on mutant {id}: {how}.")
            }
            Note::ModelCannotRun { experiment, cause, .. } => {
                write!(f, "The model cannot run the original of `{experiment}`: {cause}.")
            }
            Note::DependsOnSchedule { experiment, how } => write!(
                f,
                "The original of `{experiment}` depends on the schedule, which hardware is free to choose: {how}."
            ),
            Note::Approximated { experiment } => write!(
                f,
                "`{experiment}` uses instructions that the model only approximates, so a GPU's last bits may differ."
            ),
        }
    }
}

/// What superseded rules could miss.
fn blind_spots(rules: Rules) -> &'static str {
    match rules.needs_site_controls() {
        false => {
            "a change where no delay would have shown, in any but the largest cycle count or the \
             median step, in slow launches, or behind stale local memory; and they passed barriers \
             that never met a split warp, and races"
        }
        true => {
            "a lost initial value that their one poison hid, a wrong result that needs a cold cache \
             or negative or large floats, and a race between lanes, between blocks, or past a \
             barrier for part of a block"
        }
    }
}
