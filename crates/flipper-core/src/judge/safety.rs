//! What may be launched on a GPU that others use, unless the user allows more.

use flipper_model::Proof;
use flipper_sass::Target;

use super::forecast::{forecast, hazard};
use super::record::{Ending, Prediction};
use crate::Verdict;
use crate::plan::{Change, Mutant};

const SPLIT_BARRIER: &str =
    "it lets a split warp reach a block barrier, where a GPU may fault or count that warp twice";
const OVERRIDES: &str = "Give a reason in `assume_terminates`, or pass --allow-unsafe";
const RACE: &str = "it has a race, and its code does not show that every outcome of that is safe";

pub const TRANSLATED: &str = "its cubin is another chip's, and the driver may translate that and keep half \
    of a change of class; it was not read back intact. Build the kernel for this chip, or pass --allow-unsafe";

/// Whether the driver may make new code from a cubin's Mercury copy, and not load its words as they are.
pub fn may_be_translated(cubin: Target, gpu: Target) -> bool {
    cubin.sm != gpu.sm && cubin.sm >= 100
}

/// The model's run of a mutant.
#[derive(Clone, Copy)]
pub struct Rehearsal<'a> {
    pub prediction: &'a Prediction,
    /// Whether the model can run the original as the GPU does.
    pub is_faithful: bool,
}

/// Why a mutant must not be launched, if it must not. A workload has no rehearsal, nor has a
/// kernel that the model cannot run.
pub fn withheld(mutant: &Mutant, rehearsal: Option<Rehearsal<'_>>) -> Option<String> {
    if let Some(forecast) = rehearsal.map(|rehearsal| forecast(mutant, rehearsal.prediction)) {
        let danger = match forecast.verdict {
            Verdict::PredictedHang => Some("hang"),
            Verdict::PredictedFault => Some("fault"),
            _ => None,
        };
        if let Some(danger) = danger {
            return Some(format!(
                "the model predicts a {danger}: {}. --allow-unsafe launches it",
                forecast.reason
            ));
        }
    }
    if let Some(danger) = rehearsal.and_then(|rehearsal| hazard(rehearsal.prediction)) {
        return Some(format!("{danger}. --allow-unsafe launches it"));
    }
    if mutant.changes().contains(&Change::NoSuchRegister) {
        let danger = "it may fault, as it names a register that the kernel does not have";
        return Some(format!("{danger}. --allow-unsafe launches it"));
    }
    if mutant.assume_terminates.is_some() || mutant.is_harmless() || mutant.is_cleared() {
        return None;
    }
    if let Some(risk) = mutant.bit_risk() {
        return Some(format!("{risk}. {OVERRIDES}"));
    }
    let prediction = rehearsal.map(|rehearsal| rehearsal.prediction);
    let has = |test: fn(&Prediction) -> bool| prediction.is_some_and(test);
    let doubt = if has(|found| found.split_barrier.is_some()) {
        Some(SPLIT_BARRIER)
    } else if has(|found| found.proven || (found.cannot_hang && found.conflict.is_none())) {
        return None;
    } else {
        beyond_the_model(mutant).or(has(|found| found.conflict.is_some()).then_some(RACE))
    };
    let ran_whole = |rehearsal: &Rehearsal<'_>| {
        rehearsal.prediction.sampled.is_none() && finished(rehearsal.prediction)
    };
    let doubt = match (doubt, rehearsal.filter(ran_whole)) {
        (Some(doubt), _) => doubt,
        (_, None) if has(|found| found.over_budget) => {
            return Some(
                "it might not end: its code does not show that it does, and the model did not run it to the end within its budget. Pass a larger --model-budget, or try a smaller launch"
                    .into(),
            );
        }
        (_, None) if mutant.changes().contains(&Change::Exposed) => {
            "it changes a class where the region yields, sleeps, syncs or loses lanes, and the model cannot show that it ends under every meaning"
        }
        (_, None) => {
            "it changes more than class bits and longer stalls, and the model did not run it to the end"
        }
        (_, Some(rehearsal)) if !rehearsal.is_faithful => {
            "the model does not give the GPU's outputs for the original"
        }
        (_, Some(_)) => return None,
    };
    Some(format!("it might not end: {doubt}. {OVERRIDES}"))
}

/// Whether the model ran it, and every run ended well.
pub fn finished(Prediction { runs, hazards, .. }: &Prediction) -> bool {
    hazards.is_empty() && !runs.is_empty() && runs.iter().all(|run| run.end == Ending::Finished)
}

/// Why neither a run nor a proof can show that a mutant ends, if so.
fn beyond_the_model(mutant: &Mutant) -> Option<&str> {
    let changes = mutant.changes();
    if let Some(risk) = mutant.risk() {
        Some(risk)
    } else if changes.contains(&Change::NoSuchRegister) {
        Some("it names a register that the kernel does not have")
    } else if changes.contains(&Change::Unmodelled) {
        Some("the model ignores some of the changed bits")
    } else if changes.contains(&Change::Unpaired) {
        Some("it gives a BSSY and its BSYNC different classes, which no compiler does")
    } else {
        None
    }
}

/// Whether a proof could speak for all that a mutant changes. It knows nothing of classes.
pub fn admits_proof(mutant: &Mutant) -> bool {
    let changes = mutant.changes();
    changes.contains(&Change::Modelled)
        && !changes.contains(&Change::Exposed)
        && beyond_the_model(mutant).is_none()
}

/// Notes what a proof shows. A sync that is off needs no run. For an instruction that is new, the
/// proof only carries finished runs over to the other blocks and schedules.
pub fn with_proof(prediction: Prediction, proof: Option<Proof>) -> Prediction {
    let proof = proof.filter(|proof| proof.only_drops_waits || finished(&prediction));
    Prediction {
        proven: proof.is_some_and(|proof| proof.keeps_addresses),
        cannot_hang: proof.is_some(),
        ..prediction
    }
}

/// Whether the blocks outside a sample could not change the decision to launch a mutant.
pub fn is_settled(mutant: &Mutant, proof: Option<Proof>) -> bool {
    let is_doubted = mutant.bit_risk().is_some() || beyond_the_model(mutant).is_some();
    let is_withheld = is_doubted && mutant.assume_terminates.is_none();
    mutant.is_harmless()
        || mutant.is_cleared()
        || is_withheld
        || proof.is_some_and(|proof| proof.keeps_addresses)
}

/// Whether only a run of the whole launch, however long, can let a mutant be launched.
pub fn needs_whole_run(mutant: &Mutant, proof: Option<Proof>, allow_unsafe: bool) -> bool {
    let is_vouched = allow_unsafe || mutant.assume_terminates.is_some();
    !is_settled(mutant, proof) && proof.is_none() && !is_vouched
}

/// Whether an original must not be launched. The model runs one block at a time, so its hangs are
/// certain only for a grid of one.
pub fn original_hangs(prediction: &Prediction, grid: [u32; 3]) -> bool {
    let mut ends = prediction.runs.iter().map(|run| &run.end);
    grid == [1; 3] && !prediction.runs.is_empty() && ends.all(|end| matches!(end, Ending::Hang(_)))
}
