//! What follows once the program has ended: marking each launch's outputs, replaying it, and ranking.

use std::collections::HashSet;
use std::path::PathBuf;

use crate::model::{self, Footprint};
use crate::{Choice, Devices, Engine, Event};
use flipper_base::error::{Error, Result};
use flipper_base::file::sha256;
use flipper_base::parallel;
use flipper_code::names::short;
use flipper_core::judge::seen::End;
use flipper_core::plan::{Prepared, Settings};
use flipper_core::recording::{
    self, Entry, Index, Launch, Output, Pages, Recording, Replay, Replayed, Writes,
};
use flipper_core::spec::{Experiments, Spec};
use flipper_gpu::Region;

use super::program::Ended;
use super::writer::{CaptureWriter, refused};
use super::{Options, outputs};

/// A replay is loaded so many times after the first, and launched 16 times in each.
const LOADS: usize = 2;
/// What a replay asks of the model, which can add nothing to it.
const NO_MODEL: Option<u64> = Some(1);

/// A recorded launch.
struct Item {
    /// Its place in the index.
    place: usize,
    id: String,
    experiment: PathBuf,
    launch: Launch,
    /// Other forms to try if this one differs from the program's, each nearer to what was recorded.
    fallbacks: Vec<Fallback>,
    /// Whether its last replay ended well, with whatever results.
    ends: bool,
}

enum Fallback {
    WholeModule,
    Unmarked(Vec<Output>, Writes),
}

pub fn run(options: &Options, writer: &CaptureWriter<'_>, ended: &Ended) -> Result<Index> {
    let mut index = writer.index();
    add_times(options, ended, &mut index);
    if index.kernels.is_empty() {
        return Err(Error::failed(nothing_recorded(
            options,
            ended,
            index.marked,
        )));
    }
    ended.complaint.iter().for_each(|it| log::warn!("{it}"));
    options
        .monitor
        .tell(Event::Step("finding what each launch writes"));
    let devices = Devices::These(vec![options.device]);
    let open = || Engine::open(Choice::Gpu, &devices, options.monitor.clone());
    let (items, engine) = parallel::both(|| mark_all(writer, &mut index), open);
    let (mut items, mut engine) = (items?, engine?);
    index.gpu = engine
        .device()
        .map(|it| format!("{} (sm_{})", it.name, it.sm));

    let mut due = Vec::from_iter(&mut items);
    while !due.is_empty() && replay(&mut engine, writer, &mut due)? {
        let differs = |it: &Item| {
            it.launch
                .replayed
                .as_ref()
                .is_some_and(|it| it.replay == Replay::Differs)
        };
        due.retain(|it| differs(it) && !it.fallbacks.is_empty());
        due.iter_mut().try_for_each(|it| it.fall_back(writer))?;
    }
    let mut needed = HashSet::new();
    for Item {
        place,
        id,
        experiment,
        launch,
        ends,
        ..
    } in &mut items
    {
        let entry = &mut index.kernels[*place];
        launch.share = entry.share;
        writer.write_launch(id, launch)?;
        entry.replay = launch.replayed.as_ref().map(|it| it.replay);
        entry.reason = launch.replayed.as_ref().and_then(|it| it.reason.clone());
        entry.writes = Some(launch.writes);
        entry.experiment = ends.then(|| experiment.clone());
        needed.extend(
            launch
                .blobs()
                .flat_map(|it| it.files())
                .chain(entry.experiment.clone()),
        );
        needed.extend([Launch::file(id), recording::cubin_name(&launch.cubin)]);
    }
    index
        .kernels
        .sort_by(|a, b| b.share.unwrap_or(0.0).total_cmp(&a.share.unwrap_or(0.0)));
    index.finished = index.kernels.iter().all(|it| it.replay.is_some());
    writer.make_folders()?;
    index.write(writer.folder())?;
    writer.keep_only(&needed);
    index.bytes = writer.index().bytes;
    index.write(writer.folder())?;
    Ok(index)
}

fn nothing_recorded(options: &Options, ended: &Ended, marked: bool) -> String {
    let why = match () {
        () if ended.complaint.is_some() => ended.complaint.clone().unwrap_or_default(),
        () if ended.failure.is_some() => ended.failure.clone().unwrap_or_default(),
        () if ended.launches.is_empty() => format!("`{}` launched no kernel", options.command[0]),
        () if !ended.launches.keys().any(|it| options.choice.admits(it)) => {
            let names = Vec::from_iter(ended.launches.keys().take(20).map(|it| short(it)));
            format!(
                "no kernel has such a name; `*` stands for any text. Some are: {}",
                names.join("; ")
            )
        }
        () if marked => "no chosen launch lies in a marked part of the program".into(),
        () => "no kernel was launched as often as --launch asks".into(),
    };
    format!("nothing was recorded: {why}")
}

/// Adds each kernel's share of the time, and the kernels that ran where the tracer could not stop.
fn add_times(options: &Options, ended: &Ended, index: &mut Index) {
    let mut times = ended.launches.clone();
    // A node of a graph ran once more for its recording.
    for entry in index
        .kernels
        .iter()
        .filter(|it| it.in_graph && it.id.is_some())
    {
        if let Some(own) = times.get_mut(&entry.mangled).filter(|it| it.launches > 1) {
            own.nanoseconds -= own.nanoseconds / own.launches;
            own.launches -= 1;
        }
    }
    let seen = HashSet::<String>::from_iter(index.kernels.iter().map(|it| it.mangled.clone()));
    for (name, own) in &times {
        let is_chosen = options.choice.admits(name) && options.choice.launches[0] <= own.launches;
        if is_chosen && !index.marked && !seen.contains(name) {
            let entry = Entry {
                name: short(name),
                mangled: name.clone(),
                launch: 1,
                ..Entry::default()
            };
            index.kernels.push(refused(entry, "it ran only where the program cannot be held: from a kernel, in a graph that cannot be copied, or while another was being built"));
        }
    }
    let total: u64 = times.values().map(|it| it.nanoseconds).sum();
    for entry in &mut index.kernels {
        let own = times.get(&entry.mangled).filter(|_| total > 0);
        entry.launches = own.map(|it| it.launches);
        entry.share = own.map(|it| it.nanoseconds as f64 / total as f64);
    }
}

/// The experiment, with nothing to do but to launch the original.
fn original(writer: &CaptureWriter<'_>, experiment: &PathBuf) -> Result<Vec<Spec>> {
    let mut specs = Spec::load_all(&[writer.folder().join(experiment)])?;
    for spec in &mut specs {
        spec.mutations = [].into();
        (spec.measure.baseline_loads, spec.measure.ends_at_hang) = (LOADS, true);
    }
    Ok(specs)
}

/// Has the model run each launch, for its barriers and for what it writes.
fn mark_all(writer: &CaptureWriter<'_>, index: &mut Index) -> Result<Vec<Item>> {
    let entries = Vec::from_iter(index.kernels.iter().cloned().enumerate());
    let mark = |(): &mut (), (place, entry): &(usize, Entry)| {
        let mut entry = entry.clone();
        let item = match Item::new(writer, *place, &mut entry) {
            Ok(item) => item,
            Err(error) => {
                let cause = error.message.lines().next().unwrap_or_default();
                (entry.id, entry.experiment) = (None, None);
                return Ok((
                    *place,
                    refused(entry, &format!("flipper cannot launch it: {cause}")),
                    None,
                ));
            }
        };
        Ok((*place, entry, item))
    };
    let mut items = Vec::new();
    parallel::in_order(&entries, mark, |(place, entry, item)| {
        index.kernels[place] = entry;
        items.extend(item);
        Ok(())
    })?;
    Ok(items)
}

impl Item {
    fn new(writer: &CaptureWriter<'_>, place: usize, entry: &mut Entry) -> Result<Option<Item>> {
        let (Some(id), Some(experiment)) = (entry.id.clone(), entry.experiment.clone()) else {
            return Ok(None);
        };
        let prepared =
            Prepared::kernels(original(writer, &experiment)?, &Settings::default(), None)?;
        let subject = &prepared.kernel_subjects()[0];
        let recording = subject
            .recording()
            .ok_or_else(|| Error::failed("its experiment file was changed"))?;
        let memory = recording.memory()?;
        let Footprint { barriers, stored } = model::footprint(subject, &memory)?;
        entry.barriers = Some(barriers);
        let (launch, mut fallbacks) = (recording.launch.clone(), Vec::new());
        if launch.module.bytes != subject.binary.bytes.len() as u64 {
            fallbacks.push(Fallback::WholeModule);
        }
        let mut item = Item {
            place,
            id,
            experiment,
            launch,
            fallbacks,
            ends: true,
        };
        if let Some(stored) = stored {
            let mut pages = Pages::default();
            let marked = marked(recording, &memory, &stored, &mut pages)?;
            // Past the limit it stays as it was recorded.
            if !marked.is_empty() && writer.add(pages).is_ok() {
                let plain = std::mem::replace(&mut item.launch.outputs, marked);
                let writes = std::mem::replace(&mut item.launch.writes, Writes::Marked);
                item.fallbacks.push(Fallback::Unmarked(plain, writes));
                writer.write_launch(&item.id, &item.launch)?;
            }
        }
        Ok(Some(item))
    }

    fn fall_back(&mut self, writer: &CaptureWriter<'_>) -> Result<()> {
        match self.fallbacks.remove(0) {
            Fallback::Unmarked(outputs, writes) => {
                (self.launch.outputs, self.launch.writes) = (outputs, writes)
            }
            Fallback::WholeModule => {
                let module = self.launch.module.read(writer.folder())?;
                let hash = sha256(&module);
                if writer
                    .add(Pages([(recording::cubin_name(&hash), module)].into()))
                    .is_ok()
                {
                    self.launch.cubin = hash;
                }
            }
        }
        self.launch.replayed = None;
        writer.write_launch(&self.id, &self.launch)
    }
}

/// A launch's outputs with all that it `stored` and never read, each such byte starting wrong.
fn marked(
    recording: &Recording,
    before: &[Region],
    stored: &[std::ops::Range<u64>],
    pages: &mut Pages,
) -> Result<Vec<Output>> {
    let (folder, known) = (&recording.folder, &recording.launch.outputs);
    let ranges = outputs::gather(
        known
            .iter()
            .map(Output::range)
            .chain(stored.iter().cloned()),
        before,
    );
    let mut marked = Vec::new();
    for range in ranges {
        let mut start = outputs::part(before, &range).to_vec();
        let (mut after, place) = (start.clone(), |address: u64| {
            (address - range.start) as usize
        });
        for it in known.iter().filter(|it| range.contains(&it.address)) {
            after[place(it.address)..place(it.range().end)]
                .copy_from_slice(&it.after.read(folder)?);
        }
        for address in stored
            .iter()
            .filter(|it| range.contains(&it.start))
            .cloned()
            .flatten()
        {
            start[place(address)] = !after[place(address)];
        }
        let (start, after) = (pages.add(folder, &start)?, pages.add(folder, &after)?);
        marked.push(Output {
            address: range.start,
            start,
            after,
        });
    }
    Ok(marked)
}

/// Launches each original through the engine, and notes how it compares with the program's. It says
/// whether more may be launched.
fn replay(
    engine: &mut Engine,
    writer: &CaptureWriter<'_>,
    items: &mut [&mut Item],
) -> Result<bool> {
    let mut specs = Vec::new();
    let load = |(): &mut (), item: &&mut Item| original(writer, &item.experiment);
    parallel::in_order(items, load, |it| {
        specs.extend(it);
        Ok(())
    })?;
    let settings = Settings {
        model_budget: NO_MODEL,
        ..Settings::default()
    };
    let prepared = engine.prepare(Experiments::Kernels(specs), &settings)?;
    let results = engine.run(&prepared)?;
    for (item, result) in items.iter_mut().zip(&results.experiments) {
        item.ends = result.seen.end.is_none_or(|it| it == End::Finishes);
        item.launch.replayed = result.replayed.clone().or_else(|| {
            let reason = Some(result.void.clone()?);
            Some(Replayed {
                replay: Replay::Differs,
                reason,
            })
        });
    }
    Ok(results
        .experiments
        .iter()
        .all(|it| it.seen.end != Some(End::Hangs)))
}
