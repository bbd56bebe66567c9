//! Replays each recorded launch, to learn whether it gives the program's results on its own.

use std::ops::Range;
use std::path::{Path, PathBuf};

use flipper_base::error::{Error, Result};
use flipper_base::file::sha256;
use flipper_base::parallel;
use flipper_core::judge::End;
use flipper_core::judge::ExperimentResult;
use flipper_core::judge::{Note, Results};
use flipper_core::plan::{Prepared, Settings};
use flipper_core::recording::{
    self, Barriers, Omission, Pages, RecordedLaunch, RecordedOutput, Recording, Replay, Replayed,
    Writes,
};
use flipper_core::spec::{Experiments, Spec};
use flipper_gpu::Region;

use super::outputs;
use super::writer::CaptureWriter;
use crate::Engine;
use crate::model::{self, Footprint};

/// A replay is loaded so many times after the first, and launched 16 times in each.
const LOADS: usize = 2;
/// A launch that takes longer than this, or writes more, is launched only so often in each.
const SLOW_NANOSECONDS: f64 = 20e6;
const SLOW_BYTES: u64 = 32 << 20;
const SLOW_LAUNCHES: usize = 2;
/// What a replay asks of the model, which can add nothing to it.
const NO_MODEL: Option<u64> = Some(1);

/// A recorded launch on its way to an experiment.
pub struct Candidate {
    pub id: String,
    pub experiment: PathBuf,
    pub launch: RecordedLaunch,
    pub barriers: Barriers,
    /// Whether its last replay ran to its end, with whatever results.
    pub ends: bool,
    /// Other forms to try if this one differs from the program's, each nearer to what was recorded.
    fallbacks: Vec<Fallback>,
}

enum Fallback {
    WholeModule,
    Unmarked {
        outputs: Vec<RecordedOutput>,
        writes: Writes,
    },
}

/// Replays until each is exact or has no other form to try. It stops at the first that hangs.
pub fn replay_all(
    engine: &mut Engine,
    writer: &CaptureWriter<'_>,
    mut due: Vec<&mut Candidate>,
) -> Result<()> {
    while !due.is_empty() {
        let mut specs = Vec::new();
        let load = |(): &mut (), due: &&mut Candidate| {
            original_only(writer, &due.experiment, due.is_slow())
        };
        parallel::in_order(&due, load, |loaded| {
            specs.extend(loaded);
            Ok(())
        })?;
        let settings = Settings {
            model_budget: NO_MODEL,
            ..Settings::default()
        };
        let prepared = engine.prepare(Experiments::Kernels(specs), &settings)?;
        let Results {
            experiments: results,
            notes,
            ..
        } = engine.run(&prepared)?;
        let is_other_target = |note: &&Note| matches!(note, Note::OtherTarget { .. });
        if let Some(note) = notes.iter().find(is_other_target) {
            log::warn!("{note}");
        }
        for (candidate, result) in due.iter_mut().zip(&results) {
            candidate.take(result);
        }
        if results.iter().any(|result| result.outcome.hangs()) {
            break;
        }
        due.retain(|candidate| candidate.differs() && !candidate.fallbacks.is_empty());
        for candidate in &mut due {
            candidate.fall_back(writer)?;
        }
    }
    Ok(())
}

/// The experiment, with nothing to do but to launch the original.
fn original_only(
    writer: &CaptureWriter<'_>,
    experiment: &Path,
    is_slow: bool,
) -> Result<Vec<Spec>> {
    let mut specs = Spec::load_all(&[writer.folder().join(experiment)])?;
    for spec in &mut specs {
        spec.mutations = [].into();
        spec.measure.baseline_loads = LOADS;
        spec.measure.ends_at_hang = true;
        spec.measure.baseline_launches = is_slow.then_some(SLOW_LAUNCHES);
    }
    Ok(specs)
}

impl Candidate {
    /// Has the model run the launch, for its barriers and for what it writes.
    pub fn new(
        writer: &CaptureWriter<'_>,
        id: &str,
        experiment: &Path,
        nanoseconds: Option<f64>,
    ) -> Result<Candidate> {
        let specs = original_only(writer, experiment, false)?;
        let prepared = Prepared::kernels(specs, &Settings::default(), None)?;
        let subject = &prepared.kernel_subjects()[0];
        let recording = subject.recording();
        let recording =
            recording.ok_or_else(|| Error::failed("its experiment file was changed"))?;
        let memory = recording.memory()?;
        let Footprint {
            barriers,
            barrier_use,
            stored,
        } = model::footprint(subject, &memory)?;

        let (mut launch, mut fallbacks) = (recording.launch.clone(), Vec::new());
        (launch.nanoseconds, launch.barriers) = (nanoseconds, barrier_use);
        if launch.module.bytes != subject.binary.bytes.len() as u64 {
            fallbacks.push(Fallback::WholeModule);
        }
        if let Some(stored) = stored {
            let mut pages = Pages::default();
            let marked = marked_outputs(recording, &memory, &stored, &mut pages)?;
            // Past the capture's limit, it stays as it was recorded.
            if !marked.is_empty() && writer.add(pages).is_ok() {
                fallbacks.push(Fallback::Unmarked {
                    outputs: std::mem::replace(&mut launch.outputs, marked),
                    writes: std::mem::replace(&mut launch.writes, Writes::Marked),
                });
                writer.write_launch(id, &launch)?;
            }
        }
        Ok(Candidate {
            id: id.into(),
            experiment: experiment.into(),
            launch,
            barriers,
            ends: true,
            fallbacks,
        })
    }

    fn take(&mut self, result: &ExperimentResult) {
        let end = result.outcome.end().ok();
        self.ends = end.is_none_or(|end| end == End::Finishes);
        self.launch.nanoseconds = result.time.or(self.launch.nanoseconds);
        let with = |replay, reason: String| Replayed {
            replay,
            reason: Some(reason),
        };
        let unrecorded = (end == Some(End::Faults)).then(|| self.unrecorded_memory());
        self.launch.replayed = match (unrecorded.flatten(), &result.replayed) {
            (Some(why), _) => Some(with(Replay::Refused, why.into())),
            _ if end == Some(End::IsRejected) => {
                let cause = result.outcome.failed().map_or("", |failure| &failure.cause);
                Some(with(
                    Replay::Refused,
                    format!("it cannot be replayed: {cause}"),
                ))
            }
            (None, Some(replayed)) => Some(replayed.clone()),
            (None, None) => result.void.clone().map(|why| with(Replay::Differs, why)),
        };
    }

    /// Why a replay would fault for want of memory that was left out, if any was.
    fn unrecorded_memory(&self) -> Option<&'static str> {
        let is_beyond = |omission: &&Omission| matches!(omission, Omission::Beyond { .. });
        let omitted = &self.launch.omitted;
        Some(match omitted.iter().find(is_beyond).or(omitted.first())? {
            Omission::Beyond { .. } => {
                "its replay faults, probably beyond the part of a large allocation that was \
                 recorded; raise --window-mib"
            }
            Omission::Foreign { .. } => {
                "its replay faults, probably in the host's memory, which it points at and flipper \
                 does not record"
            }
        })
    }

    fn is_slow(&self) -> bool {
        let written: u64 = self
            .launch
            .outputs
            .iter()
            .map(|output| output.after.bytes)
            .sum();
        written > SLOW_BYTES
            || self
                .launch
                .nanoseconds
                .is_some_and(|time| time > SLOW_NANOSECONDS)
    }

    fn differs(&self) -> bool {
        (self.launch.replayed.as_ref()).is_some_and(|replayed| replayed.replay == Replay::Differs)
    }

    fn fall_back(&mut self, writer: &CaptureWriter<'_>) -> Result<()> {
        match self.fallbacks.remove(0) {
            Fallback::Unmarked { outputs, writes } => {
                self.launch.outputs = outputs;
                self.launch.writes = writes;
            }
            Fallback::WholeModule => {
                let module = self.launch.module.read(writer.folder())?;
                let hash = sha256(&module);
                let file = Pages([(recording::cubin_name(&hash), module)].into());
                if writer.add(file).is_ok() {
                    self.launch.cubin = hash;
                }
            }
        }
        self.launch.replayed = None;
        writer.write_launch(&self.id, &self.launch)
    }
}

/// A launch's outputs, widened to all that it `stored` and never read. Each such byte starts with a
/// wrong value, so a mutant that loses a store shows even if the memory was right before.
fn marked_outputs(
    recording: &Recording,
    before: &[Region],
    stored: &[Range<u64>],
    pages: &mut Pages,
) -> Result<Vec<RecordedOutput>> {
    let (folder, changed) = (&recording.folder, &recording.launch.outputs);
    let written = changed
        .iter()
        .map(RecordedOutput::range)
        .chain(stored.iter().cloned());
    let mut marked = Vec::new();
    for range in outputs::gather(written, before) {
        let within = |part: &Range<u64>| {
            let offset = |address: u64| (address - range.start) as usize;
            range
                .contains(&part.start)
                .then(|| offset(part.start)..offset(part.end))
        };
        let mut start = outputs::part(before, &range).to_vec();
        let mut after = start.clone();
        for output in changed {
            if let Some(place) = within(&output.range()) {
                after[place].copy_from_slice(&output.after.read(folder)?);
            }
        }
        for offset in stored.iter().filter_map(within).flatten() {
            start[offset] = !after[offset];
        }
        marked.push(RecordedOutput {
            address: range.start,
            start: pages.add(folder, &start)?,
            after: pages.add(folder, &after)?,
        });
    }
    Ok(marked)
}
