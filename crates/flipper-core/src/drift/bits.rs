//! What drift in a sweep over bits says about each bit.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::side::{Pair, Side};
use super::{DriftCheck, Status};
use crate::judge::{BitEffect, BitResult};

/// A bit whose flip does something else than it did in the baseline.
#[derive(Debug, Serialize, Deserialize)]
pub struct BitChange {
    pub instruction: String,
    pub offset: u32,
    pub bit: u8,
    pub before: BitEffect,
    pub after: BitEffect,
    pub meaning: Meaning,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
pub enum Meaning {
    #[strum(to_string = "has gained a meaning")]
    Gained,
    #[strum(to_string = "no longer shows its meaning")]
    Lost,
    #[strum(to_string = "has another meaning")]
    Changed,
}

impl BitChange {
    /// `None` unless the pair is of a swept bit, and its `checks` found drift.
    pub(super) fn of(pair: Pair<'_>, checks: &[DriftCheck]) -> Option<BitChange> {
        checks
            .iter()
            .find(|check| check.finding.status == Status::Drift)?;
        let (before, after) = (swept(pair.before)?, swept(pair.after)?);
        let meaning = match (before.result.is_meaning(), after.result.is_meaning()) {
            _ if !before.result.was_launched() || !after.result.was_launched() => return None,
            (false, true) => Meaning::Gained,
            (true, false) => Meaning::Lost,
            (true, true) if before.result != after.result => Meaning::Changed,
            // The same kind of effect can drift with the original's own results or time.
            _ => return None,
        };
        Some(BitChange {
            instruction: after.swept.instruction.clone(),
            offset: after.swept.offset,
            bit: after.swept.bit,
            before: before.result,
            after: after.result,
            meaning,
        })
    }
}

fn swept(side: Side<'_>) -> Option<&BitResult> {
    let mutant = side.mutant?;
    side.run
        .results()
        .bits
        .iter()
        .find(|bit| bit.mutant == mutant)
}

/// A sentence without its full stop.
impl fmt::Display for BitChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let BitChange {
            instruction,
            offset,
            bit,
            after,
            meaning,
            ..
        } = self;
        write!(f, "Bit {bit} of `{instruction}` at {offset:#x} {meaning}")?;
        match after.is_meaning() {
            true => write!(f, ": its flip now {after}"),
            false => Ok(()),
        }
    }
}
