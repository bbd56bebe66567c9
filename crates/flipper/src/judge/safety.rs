//! What may be launched on a GPU that others use, unless the user allows more.

use super::forecast::{forecast, hazard};
use super::record::{Ending, Prediction};
use crate::plan::{Change, Mutant};
use crate::types::Verdict;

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
    if mutant.assume_terminates.is_some() || mutant.is_harmless() {
        return None;
    }
    let finished = |it: &Rehearsal<'_>| {
        let Prediction { runs, hazards, .. } = it.prediction;
        hazards.is_empty() && runs.iter().all(|run| run.end == Ending::Finished)
    };
    let risk = mutant.off.as_ref().and_then(|off| off.risk.as_deref());
    let doubt = match rehearsal.filter(finished) {
        _ if risk.is_some() => risk?,
        _ if mutant.changes().contains(&Change::Unmodelled) => {
            "the model ignores some of the changed bits"
        }
        _ if mutant.changes().contains(&Change::Unpaired) => {
            "it gives a BSSY and its BSYNC different classes, which no compiler does"
        }
        None if mutant.changes().contains(&Change::Exposed) => {
            "it changes a class where the region yields, sleeps, syncs or loses lanes, and the model cannot show that it ends under every meaning"
        }
        None => {
            "it changes more than class bits and longer stalls, and the model did not run it to the end"
        }
        Some(rehearsal) if !rehearsal.is_faithful => {
            "the model does not give the GPU's outputs for the original"
        }
        Some(_) => return None,
    };
    Some(format!(
        "it might not end: {doubt}. Give a reason in `assume_terminates`, or pass --allow-unsafe"
    ))
}

/// Whether an original must not be launched. The model runs one block at a time, so its hangs are
/// certain only for a grid of one.
pub fn original_hangs(prediction: &Prediction, grid: [u32; 3]) -> bool {
    let mut ends = prediction.runs.iter().map(|run| &run.end);
    grid == [1; 3] && !prediction.runs.is_empty() && ends.all(|end| matches!(end, Ending::Hang(_)))
}
