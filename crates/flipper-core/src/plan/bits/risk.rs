//! Why a change of bits is not known to be safe.

use flipper_model::Dependent;
use serde::{Deserialize, Serialize};
use strum::Display;

/// Each displays as a sentence about the mutant. `at` is the offset of another instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Risk {
    #[strum(to_string = "it would fault, as the word is illegal")]
    Illegal,
    #[strum(to_string = "it would fault, as a wide operand starts at a misaligned register")]
    Misaligned,
    #[strum(
        to_string = "it becomes another operation, whose latency and registers the code around it does not allow for"
    )]
    OtherOperation,
    #[strum(
        to_string = "it changes the kind or width of an operand, so flipper cannot tell what it reads and writes"
    )]
    OtherOperands,
    #[strum(
        to_string = "it may shorten the stall, so later instructions could use registers that are not ready"
    )]
    ShorterStall,
    #[strum(
        to_string = "it sets a scoreboard that nothing may release, so a later wait might not end"
    )]
    SetsScoreboard,
    #[strum(
        to_string = "it leaves the scoreboard that later instructions wait on, so they could use registers that are not ready"
    )]
    LeavesScoreboard,
    #[strum(
        to_string = "it drops a wait, so it and later instructions could use registers that are not ready"
    )]
    DropsWait,
    #[strum(to_string = "it adds a wait that might not end, for the instruction at {at:#x}")]
    AddsWait { at: u32 },
    #[strum(to_string = "it might not end, as the loop at {at:#x} depends on what it changes")]
    ReachesLoop { at: u32 },
    #[strum(
        to_string = "it might not end, as the wait or barrier at {at:#x} depends on what it changes"
    )]
    ReachesWait { at: u32 },
    #[strum(
        to_string = "it might fault, as the access at {at:#x} has an address or a guard that depends on what it changes"
    )]
    ReachesAddress { at: u32 },
    #[strum(
        to_string = "it could change control flow, as the branch at {at:#x} depends on what it changes"
    )]
    ReachesBranch { at: u32 },
    #[strum(
        to_string = "it might not end, as it changes which barrier lanes wait at, or where they rejoin"
    )]
    OtherBarrier,
    #[strum(
        to_string = "it might not end, as it changes a bit that the model ignores in an instruction that steers or holds lanes"
    )]
    InControl,
    #[strum(
        to_string = "it might fault, as it changes a bit that the model ignores in an instruction that does more than compute"
    )]
    NotOnlyComputing,
    #[strum(
        to_string = "it might not end or might fault: flipper cannot decode all of this kernel, and so cannot follow the result"
    )]
    NotFollowed,
    #[strum(
        to_string = "it might be illegal, which takes an nvdisasm that knows the target to tell"
    )]
    NeedsNvdisasm,
}

impl From<Dependent> for Risk {
    fn from(dependent: Dependent) -> Risk {
        match dependent {
            Dependent::Loop(at) => Risk::ReachesLoop { at: at.0 },
            Dependent::Wait(at) => Risk::ReachesWait { at: at.0 },
            Dependent::Address(at) => Risk::ReachesAddress { at: at.0 },
            Dependent::Branch(at) => Risk::ReachesBranch { at: at.0 },
        }
    }
}
