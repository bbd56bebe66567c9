//! Drift in outputs and masks.

use flipper_base::error::Result;

use super::Finding;
use super::Status::{Drift, Inconclusive, Same, Unmeasured};
use super::side::{Pair, Side};
use crate::buffer::{Column, Difference, difference, set_difference};
use crate::judge::differences;
use crate::judge::outcome::Agreement;
use crate::plan::{Backend, Method, PlannedArgument, Unordered};
use crate::spec::Observe;

/// Compares the buffers that are observed in one way.
pub fn compare(pair: Pair<'_>, role: Observe) -> Result<Finding> {
    let (before, after) = match pair.both(|outcome| outcome.agreement(role)) {
        Ok(both) => both,
        Err(finding) => return Ok(finding),
    };
    let is_on_gpu = pair
        .sides()
        .iter()
        .all(|side| side.backend() == Backend::Gpu);
    let is_recorded = pair.before.planned().recorded.is_some();
    if !pair.is_of_mutants() {
        return match (is_recorded, is_on_gpu) {
            // A run in which the original gave anything else is void.
            (true, true) => Ok(Same.because("equal to what the program computed in both")),
            (true, false) => {
                Ok(Unmeasured.because("the model's outputs are not held to the program's"))
            }
            (false, _) => kept_buffers(pair, role),
        };
    }
    let finding = against_originals(pair, before, after);
    // Only a run on a GPU keeps a mutant's buffers, and seldom a recorded launch's.
    let has_kept =
        is_on_gpu && !is_recorded && pair.sides().iter().all(|side| side.outcome().code.is_ok());
    let has_buffers = |side: &Side<'_>| side.run.has_buffers(side.experiment, side.mutant);
    match finding.status == Same && has_kept && defined_way(pair.before, before).is_some() {
        true if pair.sides().iter().all(has_buffers) => kept_buffers(pair, role),
        true => Ok(Unmeasured.because(
            "it differs from the original in both, but its buffers were past the bundle's limit",
        )),
        false => Ok(finding),
    }
}

/// Drift where an original used to give the same results in every launch, and no longer does.
pub fn newly_unsteady(pair: Pair<'_>, role: Observe) -> Option<Finding> {
    let found = pair
        .after
        .outcome()
        .agreement(role)
        .ok()?
        .first_differences()?;
    let was_steady = pair.before.void().is_none() && !pair.is_of_mutants();
    (was_steady && pair.after.backend() == Backend::Gpu).then(|| {
        Drift.because(format!(
            "it now varies from launch to launch: {}",
            differences(found)
        ))
    })
}

/// Whether a mutant stands to its original as it did. The original's own check speaks for the values.
fn against_originals(pair: Pair<'_>, before: &Agreement, after: &Agreement) -> Finding {
    let words = |found: Option<&[Difference]>| found.map_or("none".into(), differences);
    let moved = |now| {
        let (now, then) = (words(now), words(before.first_differences()));
        Drift.because(format!(
            "its difference from the original is now: {now}. It was: {then}"
        ))
    };
    match (before.first_differences(), after.first_differences()) {
        (None, None) => Same.because("equal to the original's in both"),
        (None, now @ Some(_)) => {
            unshown(pair.after, after, pair.before, before).unwrap_or(moved(now))
        }
        (Some(_), None) if is_rare(pair.before) => Inconclusive.because(format!(
            "it differed in {} too seldom to tell whether it still does",
            pair.before.run.name()
        )),
        (Some(_), None) => unshown(pair.before, before, pair.after, after).unwrap_or(moved(None)),
        (Some(then), now @ Some(_)) => match defined_way(pair.before, before) {
            Some(way) if after.steady_way() != Some(way) && pair.shares_backend() => moved(
                after
                    .ways
                    .iter()
                    .map(Vec::as_slice)
                    .find(|other| *other != way),
            ),
            Some(way) if !after.ways.iter().any(|other| other == way) => moved(now),
            None if is_rare(pair.before) && after.always_differs() => moved(now),
            None if is_rare(pair.after) && before.always_differs() => moved(now),
            _ => Same.because(format!(
                "it differs from the original in both, such as: {}",
                differences(then)
            )),
        },
    }
}

/// The finding where one side differs, and the other had no chance to.
fn unshown(
    differing: Side<'_>,
    found: &Agreement,
    other: Side<'_>,
    lacking: &Agreement,
) -> Option<Finding> {
    if found.differs_only_beyond(lacking) {
        return Some(Inconclusive.because(format!(
            "in {} it differs on fresh inputs or under harsh conditions, which {} did not try",
            differing.run.name(),
            other.run.name()
        )));
    }
    let is_by_schedule = differing.backend() == Backend::Model && found.has_agreed;
    (is_by_schedule && other.backend() == Backend::Gpu).then(|| {
        Same.because("the model differs only under some schedules, which a GPU need not take")
    })
}

/// Whether a mutant gave other results in too few blocks to be blamed for them.
fn is_rare(side: Side<'_>) -> bool {
    side.outcome().ever_differed() && !side.outcome().differs_in_results()
}

/// The one way in which a mutant always differs, if nothing leaves its values to chance. A race does,
/// and so does an order that is free: there it counts only that the mutant differs.
fn defined_way<'a>(side: Side<'a>, agreement: &'a Agreement) -> Option<&'a [Difference]> {
    let (way, result, planned) = (agreement.steady_way()?, side.result()?, side.planned());
    let may_race = side.run.plan().mutants[result.id].drops_block_barrier()
        || result
            .model
            .as_ref()
            .is_some_and(|model| model.schedule_dependent);
    let is_defined = |difference: &Difference| {
        let is_output = planned.role(&difference.buffer) == Some(Observe::Output);
        let is_unordered = planned
            .unordered
            .iter()
            .any(|group| group.buffers.contains(&difference.buffer));
        !(is_output && (may_race || is_unordered))
    };
    way.iter().all(is_defined).then_some(way)
}

/// Holds the buffers that the two runs kept against each other, as a run would hold two launches.
fn kept_buffers(pair: Pair<'_>, role: Observe) -> Result<Finding> {
    let planned = pair.after.planned();
    let groups = match &planned.unordered[..] {
        [] => &pair.before.planned().unordered,
        _ => &planned.unordered,
    };
    let arguments = Vec::from_iter(
        planned
            .arguments
            .iter()
            .filter(|argument| argument.observe == Some(role)),
    );
    let (mut found, mut unchecked) = (Vec::new(), Vec::new());
    for argument in &arguments {
        if !groups
            .iter()
            .any(|group| group.buffers.contains(&argument.name))
        {
            let [before, after] = read(pair, argument)?;
            let PlannedArgument {
                name,
                element,
                tolerance,
                ..
            } = argument;
            found.extend(difference(
                name,
                *element,
                *tolerance,
                role == Observe::Mask,
                [&before, &after],
            ));
        }
    }
    for (number, group) in groups.iter().enumerate() {
        let named = |name: &String| {
            arguments
                .iter()
                .copied()
                .find(|argument| argument.name == *name)
        };
        let members = Vec::from_iter(group.buffers.iter().filter_map(named));
        let bytes = members
            .iter()
            .map(|argument| read(pair, argument))
            .collect::<Result<Vec<_>>>()?;
        match group.by {
            _ if bytes.iter().all(|[before, after]| before == after) => {}
            Method::Set => found.extend(as_sets(group, &members, &bytes)),
            Method::Checker => {
                match pair
                    .after
                    .run
                    .ask_checker(pair.after.experiment, number, &bytes)?
                {
                    Some(differences) => found.extend(differences),
                    None => unchecked.extend(&group.buffers),
                }
            }
        }
    }
    Ok(match (&found[..], &unchecked[..]) {
        ([], []) => Same.because("equal in both"),
        ([], [name, ..]) => Unmeasured.because(format!(
            "`{name}` has other bytes, and only `flipper audit --baseline` runs the checker that judges it"
        )),
        _ => Drift.because(differences(&found)),
    })
}

fn read(pair: Pair<'_>, argument: &PlannedArgument) -> Result<[Vec<u8>; 2]> {
    let [before, after] = pair
        .sides()
        .map(|side| side.run.buffer(side.experiment, side.mutant, argument));
    Ok([before?, after?])
}

fn as_sets(
    group: &Unordered,
    members: &[&PlannedArgument],
    bytes: &[[Vec<u8>; 2]],
) -> Option<Difference> {
    let lengths = members.iter().map(|argument| argument.len.unwrap_or(0));
    // Release 0.1.2 did not record the rows. The shortest that fit never blame a mere change of order.
    let most_rows = lengths.clone().fold(0, greatest_common_divisor).max(1);
    let first_width = group.widths.first().copied().filter(|&width| width > 0);
    let rows = lengths
        .clone()
        .next()
        .zip(first_width)
        .map(|(length, width)| length / width);
    let rows = rows
        .filter(|&rows| rows > 0 && most_rows % rows == 0)
        .unwrap_or(most_rows);
    let columns =
        members
            .iter()
            .zip(bytes)
            .zip(lengths)
            .map(|((argument, [before, after]), length)| Column {
                name: &argument.name,
                element: argument.element,
                tolerance: argument.tolerance,
                width: (length / rows).max(1),
                sides: [before, after],
            });
    set_difference(&Vec::from_iter(columns))
}

fn greatest_common_divisor(a: usize, b: usize) -> usize {
    if b == 0 {
        a
    } else {
        greatest_common_divisor(b, a % b)
    }
}
