//! What the replay of a recorded launch can and cannot show.

use std::collections::{BTreeMap, BTreeSet};

use flipper_base::text::count;
use flipper_sass::{Opcode, Table};
use flipper_stats::Arm;

use super::record::{Baseline, Ending};
use super::results::Results;
use crate::buffer::Difference;
use crate::plan::{Backend, PlannedRecording};
use crate::recording::{Barriers, Replay, Replayed, Writes};

/// How the original's launches on a GPU compare with the program's own, if there were any.
pub fn of(baseline: &Baseline) -> Option<Replayed> {
    let trial = baseline.trial.as_ref()?;
    let place = |difference: &Difference| {
        format!(
            "`{}`, in {}",
            difference.buffer,
            count(difference.count, "element")
        )
    };
    let varied = trial.differences(Arm::Original);
    let (replay, reason) = match (
        trial.failure(Arm::Original),
        varied.first(),
        &baseline.unlike_recording[..],
    ) {
        (Some(stop), ..) => (
            Replay::Differs,
            Some(format!("its replay fails: {}", stop.cause)),
        ),
        (_, Some(difference), _) => (
            Replay::Varies,
            Some(format!(
                "one replay differs from the next in {}",
                place(difference)
            )),
        ),
        (_, _, [difference, ..]) => (
            Replay::Differs,
            Some(format!(
                "its replay differs from what the program computed in {}",
                place(difference)
            )),
        ),
        _ => (Replay::Exact, None),
    };
    Some(Replayed { replay, reason })
}

/// Why equal outputs are no evidence here, if they are none.
pub fn doubt(recorded: &PlannedRecording) -> Option<String> {
    let unchecked = recorded
        .replayed
        .as_ref()
        .and_then(|replayed| replayed.reason.as_ref());
    match (unchecked, recorded.writes) {
        (Some(why), _) => Some(format!("its outputs cannot be checked, as {why}")),
        (None, Writes::Unchanged) => Some(
            "the recorded launch changed no byte, so a mutant that writes nothing would pass; record a launch on new inputs".into(),
        ),
        (None, Writes::Changed | Writes::Marked) => None,
    }
}

/// What the probes, or the model, saw of the barriers that one experiment's mutants changed.
pub fn barriers(results: &Results, experiment: usize) -> Barriers {
    let table = results.experiments[experiment]
        .target
        .parse()
        .ok()
        .and_then(Table::for_target);
    let mutants = results
        .mutants
        .iter()
        .filter(|mutant| mutant.experiment == experiment);
    let mut seen = BTreeMap::new();
    for site in mutants.flat_map(|mutant| &mutant.sites) {
        if table.as_ref().and_then(|table| site.site.opcode(table)) == Some(Opcode::Bssy) {
            let ran = site.ran.filter(|_| site.shown_by == Some(results.backend));
            let known = seen.entry(site.site.offset).or_insert(None);
            *known = ran
                .map(|ran| (ran, ran && site.met_split == Some(true)))
                .max(*known);
        }
    }
    let with = |test: fn(&Option<(bool, bool)>) -> bool| {
        seen.values().filter(|barrier| test(barrier)).count()
    };
    Barriers {
        total: seen.len(),
        unknown: with(Option::is_none),
        ran: with(|barrier| matches!(barrier, Some((true, _)))),
        met_split: with(|barrier| matches!(barrier, Some((_, true)))),
    }
}

/// A sentence on these barriers, and what saw them.
pub fn tally(barriers: Barriers, seen_by: Backend) -> String {
    let Barriers {
        total,
        unknown,
        ran,
        met_split,
    } = barriers;
    let by = match seen_by {
        Backend::Gpu => "by probes on the GPU",
        Backend::Model => "in the CPU model",
    };
    let unknown = (unknown > 0).then(|| format!(" Of {unknown} it is not known."));
    format!(
        "Of {} in the recorded launches, {ran} ran and {met_split} met a split warp, {by}.{}",
        count(total, "convergence barrier"),
        unknown.unwrap_or_default()
    )
}

/// What goes with the verdicts on recorded launches.
pub fn notes(results: &Results) -> Vec<String> {
    let all = results.experiments.iter().enumerate();
    let recorded = Vec::from_iter(
        all.filter_map(|(index, experiment)| Some((index, experiment.recorded.as_ref()?))),
    );
    if recorded.is_empty() {
        return Vec::new();
    }
    let total: Barriers = recorded
        .iter()
        .map(|launch| barriers(results, launch.0))
        .sum();
    let mut notes = Vec::from_iter(
        (total.total > 0 && results.program.is_none()).then(|| tally(total, results.backend)),
    );
    let models = recorded
        .iter()
        .filter_map(|launch| results.experiments[launch.0].model.as_ref());
    let unlike =
        models.filter(|model| model.end != Ending::Finished || model.disagreement.is_some());
    if let (launches @ 1.., 2..) = (unlike.count(), results.experiments.len()) {
        notes.push(format!(
            "The model cannot run {launches} of the recorded launches, or gives other results than the GPU. Each has the reason under `model` in verdicts.json."
        ));
    }
    let left_out = BTreeSet::from_iter(recorded.iter().flat_map(|(_, launch)| &launch.left_out));
    if !left_out.is_empty() {
        let names = Vec::from_iter(left_out.into_iter().cloned()).join("; ");
        notes.push(format!(
            "Some launches were replayed without attributes that they had in the program: {names}."
        ));
    }
    notes.push(
        "Each verdict is for one recorded launch, on its own inputs and alone on the GPU.".into(),
    );
    if recorded.iter().any(|launch| launch.1.keeps_data) {
        notes.push("This bundle holds data of the program that was captured.".into());
    }
    notes
}
