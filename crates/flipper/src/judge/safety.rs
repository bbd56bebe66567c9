//! Which mutants may be launched on a GPU that others use.

use super::forecast::forecast;
use super::standing::Standing;
use crate::judge::record::{Ending, Prediction};
use crate::plan::{Change, Mutant};
use crate::types::Verdict;

/// Why the mutant must not be launched without `--allow-unsafe`, if it must not.
pub fn withheld(
    mutant: &Mutant,
    prediction: Option<&Prediction>,
    standing: &Standing<'_>,
) -> Option<String> {
    if let Some(forecast) = prediction.map(|prediction| forecast(mutant, prediction)) {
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
    let changes = |change| {
        mutant
            .sites
            .iter()
            .any(|site| site.changes.contains(&change))
    };
    let finished = prediction.is_some_and(|p| p.runs.iter().all(|run| run.end == Ending::Finished));
    let approximate = standing
        .model
        .as_ref()
        .is_some_and(|model| model.approximate);
    let doubt = match () {
        () if mutant.assume_terminates.is_some() || mutant.is_harmless() => return None,
        () if changes(Change::Unmodelled) => "the model ignores some of the changed bits",

        () if !finished => "the model could not run it to the end",
        () if !standing.model_agrees && !approximate => {
            "the model does not give the GPU's outputs for the original"
        }
        () => return None,
    };
    Some(format!(
        "it might not end: {doubt}. Give a reason in `assume_terminates`, or pass --allow-unsafe"
    ))
}
