//! Completes a capture once its program has ended: ranks the kernels, and has each launch replayed.

use std::collections::HashSet;

use flipper_base::error::{Error, Result};
use flipper_base::parallel;
use flipper_code::names::short;
use flipper_core::recording::{self, Index, IndexEntry, RecordedLaunch};

use super::CaptureOptions;
use super::program::ProgramEnd;
use super::replay::{Candidate, replay_all};
use super::writer::{CaptureWriter, refused};
use crate::wire::CUPTI_VARIABLE;
use crate::{Choice, Devices, Engine, Event};

/// So many kernels are named when `--kernel` matched none.
const NAMES_SHOWN: usize = 20;

pub fn run(
    options: &CaptureOptions,
    writer: &CaptureWriter<'_>,
    ended: &ProgramEnd,
) -> Result<Index> {
    let mut index = writer.index();
    add_times(options, ended, &mut index);
    let devices = Devices::These(vec![options.device]);
    let open = || Engine::open(Choice::Gpu, &devices, options.monitor.clone());
    if index.kernels.is_empty() {
        if ended.launches.is_empty() {
            // With no GPU, that is the cause.
            open().map_err(|error| error.within("nothing was recorded"))?;
        }
        let why = why_nothing(options, ended, index.marked);
        return Err(Error::failed(format!("nothing was recorded: {why}")));
    }
    if let Some(complaint) = &ended.complaint {
        log::warn!("{complaint}");
    }

    (options.monitor).tell(Event::Step("finding what each launch writes"));
    let (candidates, engine) = parallel::both(|| candidates(writer, &mut index.kernels), open);
    let (mut candidates, mut engine) = (candidates?, engine?);
    index.gpu = engine
        .device()
        .map(|gpu| format!("{} (sm_{})", gpu.name, gpu.sm));
    replay_all(
        &mut engine,
        writer,
        candidates.iter_mut().flatten().collect(),
    )?;

    let mut needed = HashSet::new();
    for (entry, candidate) in index.kernels.iter_mut().zip(candidates) {
        let Some(mut candidate) = candidate else {
            continue;
        };
        candidate.launch.share = entry.share;
        let (id, launch) = (&candidate.id, &candidate.launch);
        writer.write_launch(id, launch)?;
        entry.replay = launch.replayed.as_ref().map(|replayed| replayed.replay);
        entry.reason = (launch.replayed.as_ref()).and_then(|replayed| replayed.reason.clone());
        entry.writes = Some(launch.writes);
        entry.barriers = Some(candidate.barriers);
        entry.left_out = launch.attributes_left_out();
        entry.experiment = candidate.ends.then_some(candidate.experiment);
        needed.extend(launch.blobs().flat_map(|blob| blob.files()));
        needed.extend(entry.experiment.clone());
        needed.extend([
            RecordedLaunch::file(id),
            recording::cubin_name(&launch.cubin),
        ]);
    }
    let share = |entry: &IndexEntry| entry.share.unwrap_or(0.0);
    index.kernels.sort_by(|a, b| share(b).total_cmp(&share(a)));
    index.finished = index.kernels.iter().all(|entry| entry.replay.is_some());
    writer.finish(&mut index, &needed)?;
    Ok(index)
}

/// One for each entry that was recorded. An entry that flipper could not launch becomes a refusal.
fn candidates(
    writer: &CaptureWriter<'_>,
    entries: &mut [IndexEntry],
) -> Result<Vec<Option<Candidate>>> {
    let make = |(): &mut (), entry: &IndexEntry| {
        let files = entry.id.as_ref().zip(entry.experiment.as_ref());
        Ok(files.map(|(id, experiment)| Candidate::new(writer, id, experiment, entry.nanoseconds)))
    };
    let mut made = Vec::new();
    parallel::in_order(entries, make, |candidate| {
        made.push(candidate);
        Ok(())
    })?;
    let keep = |(entry, made): (&mut IndexEntry, Option<Result<Candidate>>)| {
        let refuse = |error: &Error| {
            let cause = error.message.lines().next().unwrap_or_default();
            *entry = refused(entry.clone(), &format!("flipper cannot launch it: {cause}"));
            (entry.id, entry.experiment) = (None, None);
        };
        made?.inspect_err(refuse).ok()
    };
    Ok(entries.iter_mut().zip(made).map(keep).collect())
}

fn why_nothing(options: &CaptureOptions, ended: &ProgramEnd, marked: bool) -> String {
    if let Some(complaint) = &ended.complaint {
        return complaint.clone();
    }
    if ended.launches.is_empty() {
        let quiet = format!("`{}` launched no kernel", options.command[0]);
        let what = ended.failure.clone().unwrap_or(quiet);
        return match &ended.cupti {
            Some(file) => format!(
                "{what}\nIf it launches kernels without flipper, then {file} does not suit this \
                 driver and GPU: name another copy of CUPTI in {CUPTI_VARIABLE}"
            ),
            None => what,
        };
    }
    if let Some(failure) = &ended.failure {
        failure.clone()
    } else if !ended
        .launches
        .keys()
        .any(|name| options.choice.admits(name))
    {
        let names = ended
            .launches
            .keys()
            .take(NAMES_SHOWN)
            .map(|name| short(name));
        let names = Vec::from_iter(names).join("; ");
        format!("no kernel has such a name; `*` stands for any text. Some are: {names}")
    } else if marked {
        "no chosen launch lies in a marked part of the program".into()
    } else {
        "no kernel was launched as often as --launch asks".into()
    }
}

/// Adds each kernel's share of the time, and the kernels that ran where the tracer could not stop.
fn add_times(options: &CaptureOptions, ended: &ProgramEnd, index: &mut Index) {
    let mut times = ended.launches.clone();
    // A node of a graph ran once more for its recording.
    for entry in index
        .kernels
        .iter()
        .filter(|entry| entry.in_graph && entry.id.is_some())
    {
        if let Some(own) = times.get_mut(&entry.mangled).filter(|own| own.launches > 1) {
            own.nanoseconds -= own.nanoseconds / own.launches;
            own.launches -= 1;
        }
    }
    let seen =
        HashSet::<String>::from_iter(index.kernels.iter().map(|entry| entry.mangled.clone()));
    for (name, own) in &times {
        let is_chosen = options.choice.admits(name) && options.choice.launches[0] <= own.launches;
        if is_chosen && !index.marked && !seen.contains(name) {
            let entry = IndexEntry {
                name: short(name),
                mangled: name.clone(),
                launch: 1,
                ..IndexEntry::default()
            };
            let why = "it ran only where the program cannot be held: from a kernel, in a graph that \
                       cannot be copied, or while another was being built";
            index.kernels.push(refused(entry, why));
        }
    }
    let total: u64 = times.values().map(|own| own.nanoseconds).sum();
    for entry in &mut index.kernels {
        let own = times.get(&entry.mangled).filter(|_| total > 0);
        entry.launches = own.map(|own| own.launches);
        entry.nanoseconds = own.map(|own| own.nanoseconds as f64 / own.launches.max(1) as f64);
        entry.share = own.map(|own| own.nanoseconds as f64 / total as f64);
    }
    index.cut_short = ended.is_cut_short;
}
