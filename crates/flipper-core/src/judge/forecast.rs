//! The model's verdict on a mutant. It is never `no-effect`.

use super::results::{Forecast, Revealed};
use super::{safety, wording};
use crate::Verdict;
use crate::judge::record::{Ending, Hazard, Predicted, Prediction};
use crate::plan::{Change, Mutant};

/// One schedule's result, ranked so that the gravest of several comes last.
fn outcome(run: &Predicted) -> (u8, Verdict, String) {
    match &run.end {
        Ending::Hang(cause) => (4, Verdict::PredictedHang, cause.clone()),
        Ending::Fault(cause) => (3, Verdict::PredictedFault, cause.clone()),
        Ending::Unmodelled(cause) => (2, Verdict::Unmodelled, cause.clone()),
        Ending::Finished if run.differences.is_empty() => (
            0,
            Verdict::PredictedSame,
            "same outputs and masks; time is not modelled".into(),
        ),
        Ending::Finished => (
            1,
            Verdict::PredictedEffect,
            wording::differences(&run.differences),
        ),
    }
}

/// The first meaning under which a mutant hangs or faults, in words.
pub fn hazard(prediction: &Prediction) -> Option<String> {
    prediction
        .hazards
        .iter()
        .find_map(|Hazard { meaning, end }| {
            let (danger, cause) = match end {
                Ending::Hang(cause) => ("hang", cause),
                Ending::Fault(cause) => ("fault", cause),
                Ending::Finished | Ending::Unmodelled(_) => return None,
            };
            Some(format!(
                "it would {danger} if the classes mean `{meaning}`: {cause}"
            ))
        })
}

pub fn forecast(mutant: &Mutant, prediction: &Prediction) -> Forecast {
    let outcomes: Vec<_> = prediction.runs.iter().map(outcome).collect();
    let gravest = outcomes.iter().rev().max_by_key(|(rank, ..)| *rank);
    let (_, mut verdict, mut reason) =
        gravest
            .cloned()
            .unwrap_or((0, Verdict::Unmodelled, "it was not run".into()));
    let sharing = prediction
        .runs
        .iter()
        .zip(&outcomes)
        .filter(|(_, outcome)| outcome.1 == verdict);
    let sharing: Vec<&str> = sharing.map(|(run, _)| run.schedule.as_str()).collect();
    let schedule_dependent = outcomes.iter().any(|outcome| Some(outcome) != gravest);
    if let Some(poison) = prediction.last_poison {
        reason = format!("{}, {reason}", wording::with_poison(poison));
    } else if sharing.len() < outcomes.len() {
        reason += &format!(
            " (only under these of the model's schedules: {})",
            sharing.join(", ")
        );
    } else if schedule_dependent {
        reason += " (the details depend on the schedule)";
    }

    // The model shares flipper's decoder, so a bit that it ignores is harmless by construction.
    let ignored = [
        (Change::Class, "the model ignores the class bits"),
        (Change::Stall, "the model has no time"),
        (
            Change::Unmodelled,
            "the model ignores some of the changed bits",
        ),
    ];
    let mut changes = mutant.changes();
    if let Some(sampled) = prediction.sampled {
        reason += &format!(" (the model ran {sampled})");
    }
    if let Some(meaning) = &prediction.meaning {
        changes.remove(&Change::Class);
        reason = format!("under `{meaning}`, {reason}");
    }
    if let Some((_, why)) = ignored.iter().find(|(change, _)| changes.contains(change))
        && verdict == Verdict::PredictedSame
    {
        (verdict, reason) = (Verdict::Unmodelled, (*why).into());
    }
    if let Some(conflict) = &prediction.conflict
        && verdict == Verdict::PredictedSame
    {
        reason += &format!(", but it has a race: {conflict}");
    }
    if let Some(danger) = hazard(prediction).filter(|_| verdict == Verdict::Unmodelled) {
        reason += &format!(", but {danger}");
    }
    Forecast {
        verdict,
        reason,
        schedule_dependent,
        disagreement: None,
        reveals: (prediction.revealing.as_ref())
            .map(|all| all.iter().map(|runs| revealed(mutant, runs)).collect()),
    }
}

fn revealed(mutant: &Mutant, under_meaning: &Prediction) -> Revealed {
    let Forecast {
        verdict, reason, ..
    } = forecast(mutant, under_meaning);
    Revealed {
        meaning: under_meaning.meaning.clone().unwrap_or_default(),
        verdict,
        reason,
        in_every_schedule: under_meaning.runs.iter().all(Predicted::differs),
    }
}

/// Where the model did not look for a race in a mutant, if it left any of the launch out.
pub fn unsearched(mutant: &Mutant, prediction: &Prediction) -> Option<String> {
    match prediction.sampled {
        _ if mutant.keeps_paths() => None,
        Some(sampled) => Some(format!("the model looked for a race only in {sampled}")),
        None if (prediction.proven || prediction.cannot_hang) && !safety::finished(prediction) => {
            Some("the model could not look for a race".into())
        }
        None => None,
    }
}

/// What the model holds against a mutant, even if it matched on the GPU.
pub struct Warning {
    pub words: String,
    pub is_race: bool,
}

pub fn warning(prediction: &Prediction) -> Option<Warning> {
    let part = prediction.sampled.map(|sampled| format!(", on {sampled}"));
    let part = part.unwrap_or_default();
    if let Some((poison, run)) = prediction.last_poison.zip(prediction.runs.last()) {
        let (poison, (_, _, how)) = (wording::with_poison(poison), outcome(run));
        return Some(Warning {
            words: format!(
                "the mutant uses memory that it never wrote: in the model{part}, {poison}, {how}"
            ),
            is_race: false,
        });
    }
    let shown = prediction.runs.iter().find_map(|run| {
        let schedule = &run.schedule;
        let (_, verdict, how) = outcome(run);
        let found = match verdict {
            Verdict::PredictedEffect => "the mutant has a race",
            Verdict::PredictedHang => "the mutant can hang",
            Verdict::PredictedFault => "the mutant can fault",
            _ => return None,
        };
        let cause = (prediction.conflict.as_ref()).map(|conflict| format!(", as {conflict}"));
        let cause = cause.unwrap_or_default();
        Some(Warning {
            words: format!(
                "{found}: in the model{part}, under schedule `{schedule}`, {how}{cause}"
            ),
            is_race: verdict == Verdict::PredictedEffect,
        })
    });
    shown.or_else(|| {
        let conflict = prediction.conflict.as_ref()?;
        Some(Warning {
            words: format!(
                "the mutant has a race, though it changed no result: in the model {conflict}"
            ),
            is_race: true,
        })
    })
}
