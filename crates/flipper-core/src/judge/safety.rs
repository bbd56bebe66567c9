//! What may be launched on a GPU that others use, unless the user allows more.

use flipper_model::Proof;

use super::forecast::{forecast, hazard};
use super::record::{Ending, Prediction};
use crate::Verdict;
use crate::plan::{Change, Mutant};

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
    if let Some(forecast) = rehearsal.map(|it| forecast(mutant, it.prediction)) {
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
    if let Some(danger) = rehearsal.and_then(|it| hazard(it.prediction)) {
        return Some(format!("{danger}. --allow-unsafe launches it"));
    }
    let prediction = rehearsal.map(|it| it.prediction);
    let is_proven = prediction.is_some_and(|it| it.proven);
    if mutant.assume_terminates.is_some() || mutant.is_harmless() || is_proven {
        return None;
    }
    let finished = |it: &Rehearsal<'_>| it.prediction.sampled.is_none() && finished(it.prediction);
    let doubt = match (beyond_the_model(mutant), rehearsal.filter(finished)) {
        (Some(doubt), _) => doubt,
        (_, None) if prediction.is_some_and(|it| it.over_budget) => {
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
    Some(format!(
        "it might not end: {doubt}. Give a reason in `assume_terminates`, or pass --allow-unsafe"
    ))
}

/// Whether the model ran it, and every run ended well.
pub fn finished(Prediction { runs, hazards, .. }: &Prediction) -> bool {
    hazards.is_empty() && !runs.is_empty() && runs.iter().all(|run| run.end == Ending::Finished)
}

/// Why neither a run nor a proof can show that a mutant ends, if so.
fn beyond_the_model(mutant: &Mutant) -> Option<&str> {
    let changes = mutant.changes();
    if let Some(risk) = mutant.off.as_ref().and_then(|off| off.risk.as_deref()) {
        Some(risk)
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

/// A sync that is off needs no run. For an instruction that is new, the proof only carries a
/// finished sample over to the rest of the grid.
pub fn proof_counts(proof: Proof, prediction: &Prediction) -> bool {
    proof.only_drops_waits || (prediction.sampled.is_some() && finished(prediction))
}

/// How much of a long launch the model must run before a mutant is launched.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// The other blocks could not change the decision.
    Sample,
    /// The launch does not rest on the other blocks, but a fault in one would stop it.
    WholeIfModest,
    Whole,
}

pub fn depth(mutant: &Mutant, proof: Option<Proof>, allow_unsafe: bool) -> Depth {
    match proof {
        _ if mutant.is_harmless() => Depth::Sample,
        Some(proof) if proof.keeps_addresses => Depth::Sample,
        Some(_) => Depth::WholeIfModest,
        None if mutant.assume_terminates.is_some() || allow_unsafe => Depth::WholeIfModest,
        None if beyond_the_model(mutant).is_some() => Depth::Sample,
        None => Depth::Whole,
    }
}

/// Whether an original must not be launched. The model runs one block at a time, so its hangs are
/// certain only for a grid of one.
pub fn original_hangs(prediction: &Prediction, grid: [u32; 3]) -> bool {
    let mut ends = prediction.runs.iter().map(|run| &run.end);
    grid == [1; 3] && !prediction.runs.is_empty() && ends.all(|end| matches!(end, Ending::Hang(_)))
}
