//! The map of a sweep over bits: for each bit, how it disassembles and what it did.

use flipper_code::encoding::map::Disassembly;
use serde::{Deserialize, Serialize};
use strum::Display;

use super::{MutantResult, Results};
use crate::Verdict;
use crate::plan::{Mutant, Plan, SweptBit};

#[derive(Debug, Serialize)]
pub struct BitResult {
    pub experiment: usize,
    #[serde(flatten)]
    pub swept: SweptBit,
    pub mutant: usize,
    pub result: BitEffect,
    /// Whether the flip did something on the GPU that neither the disassembly nor its field explains.
    pub hidden: bool,
}

/// What flipping a bit did. The most telling sorts first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Serialize, Deserialize,
)]
#[serde(rename_all = "kebab-case")]
pub enum BitEffect {
    #[strum(to_string = "faults or hangs")]
    Fails,
    #[strum(to_string = "changes outputs")]
    ChangesOutputs,
    #[strum(to_string = "changes time")]
    ChangesTime,
    #[strum(to_string = "no effect")]
    NoEffect,
    /// It was launched, and the evidence is enough neither for an effect nor for none.
    #[strum(to_string = "inconclusive")]
    Inconclusive,
    #[strum(to_string = "would fault or hang")]
    PredictedFailure,
    #[strum(to_string = "would change outputs")]
    PredictedChange,
    #[strum(to_string = "would keep outputs")]
    PredictedSame,
    #[strum(to_string = "not tried")]
    NotTried,
    #[strum(to_string = "illegal")]
    Illegal,
}

impl BitEffect {
    fn of(swept: &SweptBit, result: &MutantResult) -> BitEffect {
        match result.verdict {
            Verdict::Fault | Verdict::Hang | Verdict::Rejected => BitEffect::Fails,
            Verdict::Effect if result.outcome.differs_in_results() => BitEffect::ChangesOutputs,
            Verdict::Effect => BitEffect::ChangesTime,
            Verdict::NoEffect => BitEffect::NoEffect,
            Verdict::Inconclusive if result.outcome.finishes() => BitEffect::Inconclusive,
            _ if swept.reading == Some(Disassembly::Illegal) => BitEffect::Illegal,
            Verdict::PredictedFault | Verdict::PredictedHang => BitEffect::PredictedFailure,
            Verdict::PredictedEffect => BitEffect::PredictedChange,
            Verdict::PredictedSame => BitEffect::PredictedSame,
            Verdict::Inconclusive
            | Verdict::Withheld
            | Verdict::Unmodelled
            | Verdict::Skipped
            | Verdict::NotRun => BitEffect::NotTried,
        }
    }

    /// Whether the GPU was seen to act on the bit.
    pub fn is_meaning(self) -> bool {
        self <= BitEffect::ChangesTime
    }

    pub fn was_launched(self) -> bool {
        self <= BitEffect::Inconclusive
    }
}

impl BitResult {
    fn new(swept: &SweptBit, mutant: &Mutant, result: &MutantResult) -> BitResult {
        let effect = BitEffect::of(swept, result);
        // nvdisasm prints no scheduling fields. They explain a change of time, and whatever comes of
        // a flip that was known to be risky.
        let is_explained = swept.field.is_some()
            && (effect == BitEffect::ChangesTime || !(mutant.is_cleared() || mutant.is_harmless()));
        BitResult {
            experiment: mutant.experiment,
            swept: swept.clone(),
            mutant: mutant.id,
            result: effect,
            hidden: effect.is_meaning()
                && swept.reading == Some(Disassembly::Unchanged)
                && !is_explained,
        }
    }
}

/// Every swept bit of a run. The hidden meanings come first, and the rest by instruction and bit.
pub fn map(plan: &Plan, results: &Results) -> Vec<BitResult> {
    let mut bits = Vec::new();
    for result in &results.mutants {
        let mutant = &plan.mutants[result.id];
        bits.extend(
            mutant
                .swept
                .iter()
                .map(|swept| BitResult::new(swept, mutant, result)),
        );
    }
    bits.sort_by_key(|bit| (!bit.hidden, bit.experiment, bit.swept.offset, bit.swept.bit));
    bits
}
