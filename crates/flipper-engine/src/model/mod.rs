//! Running an original and its mutants on the CPU model.

mod conflicts;
mod launcher;
mod meanings;
mod outputs;
mod recorded;
mod rehearser;
mod variables;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use flipper_model::{Conflict, End, Meaning, Options, Program, Run, Schedule};
use flipper_sass::Offset;

pub use recorded::{Footprint, footprint};
pub use rehearser::Rehearser;

use flipper_base::error::Result;
use flipper_base::parallel;
use flipper_core::buffer::Difference;
use flipper_core::judge::record::{Coverage, Ending, Predicted, Prediction, Sampled};
use flipper_core::plan::{Site, Subject};
use launcher::{Launched, Launcher};
use outputs::Outputs;

/// A mutant that outlasts its original this many times, and by this many steps, is taken to hang.
const RUNAWAY_FACTOR: u64 = 100;
const RUNAWAY_STEPS: u64 = 2_000_000;
/// Runs shorter than this are not worth a thread.
const THREAD_STEPS: u64 = 20_000;
/// The least memory for the runs that go on at once.
const LEAST_ROOM: usize = 16 << 20;

/// The observed buffers after a launch; the others are empty.
pub type Buffers = Vec<Vec<u8>>;

pub struct Model<'a> {
    subject: &'a Subject,
    launcher: Launcher<'a>,
    budget: u64,
    meaning: Option<Meaning>,
    /// Bytes for the runs that go on at once. The original's outputs may keep half as many.
    room: usize,
    /// What one run of the original took of that.
    copied_bytes: usize,
    /// The schedules under which the original finished, with its steps and buffers.
    originals: Vec<(Schedule, u64, Arc<Outputs<'a>>)>,
    /// How often the original ran each instruction.
    runs: Option<BTreeMap<Offset, u64>>,
    /// Those that it came to, but never with their guard true.
    idle: BTreeSet<Offset>,
    /// The original's, once a mutant has had any.
    known_conflicts: OnceLock<Option<BTreeSet<Conflict>>>,
}

impl<'a> Model<'a> {
    pub fn new(subject: &'a Subject, budget: u64) -> Model<'a> {
        Model::with(Launcher::new(subject), budget, LEAST_ROOM)
    }

    /// The same, with the memory of a recorded launch.
    pub fn within(mut self, regions: &'a [flipper_gpu::Region]) -> Model<'a> {
        self.launcher.regions = regions;
        self
    }

    fn with(launcher: Launcher<'a>, budget: u64, least_room: usize) -> Model<'a> {
        let subject = launcher.subject;
        let buffers = subject.job.buffers.iter().map(|it| it.initial.len());
        Model {
            subject,
            launcher,
            budget,
            meaning: subject.meaning,
            room: least_room.max(buffers.sum()),
            copied_bytes: 0,
            originals: Vec::new(),
            runs: None,
            idle: BTreeSet::new(),
            known_conflicts: OnceLock::new(),
        }
    }

    /// Runs the original under every schedule, or until the model finds it cannot.
    pub fn original(&mut self) -> Result<Prediction> {
        let program = &self.program(&self.subject.binary.bytes)?;
        let (mut prediction, kept) = (self.prediction(), AtomicUsize::new(0));
        let mut schedules = Schedule::ALL.into_iter();
        // The first run that finishes shows what the others will take, and what to hold them to.
        while let Some(schedule) = schedules.next().filter(|_| self.originals.is_empty()) {
            let options = self.options(schedule, self.budget);
            let mut launched = self.launcher.run(program, options, "the original")?;
            let (run, rehearsed) = (&launched.run, launched.rehearsed.take());
            let predicted = self.as_original(schedule, &launched, rehearsed.as_ref());
            prediction.approximate |= run.approximate;
            prediction.over_budget = matches!(run.end, End::OutOfBudget(_));
            let gives_up = matches!(predicted.end, Ending::Unmodelled(_));
            prediction.runs.push(predicted);
            if gives_up {
                return Ok(prediction);
            }
            let Some(rehearsed) = rehearsed.filter(|_| run.end == End::Finished) else {
                continue;
            };
            self.copied_bytes = launched.copied_bytes;
            self.idle.extend(idle(run));
            let outputs = self.keep(launched.outputs, &kept);
            self.originals.push((schedule, run.steps, outputs));
            if self.launcher.inputs.is_empty() {
                let runs = run.coverage.iter().map(|(&at, it)| (at, it.issued));
                self.runs = Some(runs.collect());
                prediction.approximate |=
                    self.launcher.is_approximate(program, options, &rehearsed)?;
            }
        }
        let rest = &Schedule::ALL[prediction.runs.len()..];
        let others = self.each(rest, |&schedule| {
            let options = self.options(schedule, self.budget);
            let launched = self.launcher.run(program, options, "the original")?;
            let mut predicted = self.as_original(schedule, &launched, launched.rehearsed.as_ref());
            let first = &self.originals[0].2;
            let outputs = match predicted.end {
                Ending::Finished if first.equals(&launched.outputs)? => Some(first.clone()),
                Ending::Finished => {
                    predicted.differences = first.differences(self.subject, &launched.outputs)?;
                    Some(self.keep(launched.outputs, &kept))
                }
                _ => None,
            };
            Ok((predicted, launched.run, outputs))
        })?;
        for (&schedule, (predicted, run, outputs)) in rest.iter().zip(others) {
            self.idle.extend(idle(&run).filter(|_| outputs.is_some()));
            (self.originals).extend(outputs.map(|it| (schedule, predicted.steps, it)));
            prediction.approximate |= run.approximate;
            prediction.runs.push(predicted);
        }
        Ok(prediction)
    }

    fn as_original(
        &self,
        schedule: Schedule,
        Launched { run, .. }: &Launched<'_>,
        rehearsed: Option<&flipper_model::Rehearsed>,
    ) -> Predicted {
        let end = match run.end.clone() {
            // Where an original's lanes were when the budget ran out tells nobody anything.
            End::OutOfBudget(_) => too_long(self.budget),
            end => ending(end),
        };
        let lapses = rehearsed.iter().flat_map(|it| &it.lapses);
        Predicted {
            lapses: lapses.map(|at| at.0).collect(),
            ..predicted(schedule, run, end, Vec::new())
        }
    }

    /// Outputs go to disk once more than half of the room is `kept`.
    fn keep(&self, mut outputs: Outputs<'a>, kept: &AtomicUsize) -> Arc<Outputs<'a>> {
        let size = outputs.size();
        if kept.fetch_add(size, Ordering::Relaxed) + size > self.room / 2 {
            outputs.put_away();
        }
        Arc::new(outputs)
    }

    /// The original's buffers, under the first schedule that it finished.
    fn outputs(&self) -> Option<&Outputs<'a>> {
        self.originals.first().map(|(_, _, outputs)| &**outputs)
    }

    /// The steps of that run.
    fn steps(&self) -> Option<u64> {
        self.originals.first().map(|&(_, steps, _)| steps)
    }

    fn prediction(&self) -> Prediction {
        let sample = self.launcher.sample.as_ref();
        Prediction {
            sampled: sample.map(|blocks| Sampled {
                blocks: blocks.len() as u64,
                of: self.launcher.grid(),
            }),
            ..Prediction::default()
        }
    }

    /// Runs a mutant under each schedule that the original finished; `None` if there is none.
    pub fn mutant(&self, image: &[u8], sites: &[Site]) -> Result<Option<Prediction>> {
        if self.originals.is_empty() {
            return Ok(None);
        }
        let program = self.program(image)?;
        let mut prediction = Prediction {
            meaning: self.meaning_for(sites).map(|it| it.to_string()),
            hazards: self.hazards(image, sites)?,
            ..self.prediction()
        };
        let runs = self.each(&self.originals, |&(schedule, steps, ref original)| {
            let (end, launched) = self.run_beside(&program, schedule, steps)?;
            let differences = match end {
                Ending::Finished => original.differences(self.subject, &launched.outputs)?,
                _ => Vec::new(),
            };
            let run = launched.run;
            Ok((predicted(schedule, &run, end, differences), run))
        })?;
        for (predicted, run) in runs {
            if prediction.runs.is_empty() {
                prediction.coverage = sites.iter().map(|site| self.coverage(&run, site)).collect();
            }
            prediction.approximate |= run.approximate;
            prediction.over_budget |= matches!(
                (&run.end, &predicted.end),
                (End::OutOfBudget(_), Ending::Unmodelled(_))
            );
            prediction.runs.push(predicted);
        }
        Ok(Some(prediction))
    }

    /// Does some work of a launch or so for each item, for as many at once as there is room for.
    fn each<T: Sync, R: Send>(
        &self,
        items: &[T],
        work: impl Fn(&T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let at_once = self.room / self.copied_bytes.max(1);
        if at_once < 2 || self.steps() < Some(THREAD_STEPS) {
            return items.iter().map(work).collect();
        }
        let mut results = Vec::new();
        for items in items.chunks(at_once) {
            let work = |(): &mut (), item| work(item);
            parallel::in_order(items, work, |result| {
                results.push(result);
                Ok(())
            })?;
        }
        Ok(results)
    }

    fn options(&self, schedule: Schedule, budget: u64) -> Options {
        Options {
            schedule,
            budget,
            ..Options::default()
        }
    }

    /// One launch that is held against an original of so many `steps`.
    fn run_beside(
        &self,
        program: &Program,
        schedule: Schedule,
        steps: u64,
    ) -> Result<(Ending, Launched<'a>)> {
        let runaway = steps.saturating_mul(RUNAWAY_FACTOR).max(RUNAWAY_STEPS);
        let budget = runaway.min(self.budget);
        let launched = (self.launcher).run(program, self.options(schedule, budget), "a mutant")?;
        let end = match launched.run.end.clone() {
            End::OutOfBudget(place) if budget == runaway => Ending::Hang(format!(
                "it ran {} instructions to the original's {steps}: {place}",
                launched.run.steps
            )),
            end => ending(end),
        };
        Ok((end, launched))
    }

    /// Decodes the kernel of a patched copy of the cubin.
    pub fn program(&self, image: &[u8]) -> Result<Program> {
        let image = variables::with_constants(self.subject, image);
        let (cubin, kernel) = self.subject.binary.parse(&image)?;
        let mut program = Program::new(&cubin, &kernel);
        program.assume(self.meaning);
        Ok(program)
    }

    /// One launch on fresh buffers.
    pub fn run(&self, program: &Program, options: Options) -> Result<Run> {
        Ok(self.launcher.run(program, options, "the kernel")?.run)
    }

    /// The same, with what it left in them.
    pub fn run_for_buffers(&self, program: &Program, options: Options) -> Result<(Run, Buffers)> {
        let launched = self.launcher.run(program, options, "the kernel")?;
        Ok((launched.run, launched.outputs.to_buffers()?))
    }
}

fn predicted(
    schedule: Schedule,
    run: &Run,
    end: Ending,
    differences: Vec<Difference>,
) -> Predicted {
    Predicted {
        schedule: schedule.to_string(),
        end,
        steps: run.steps,
        lanes: run.coverage.values().map(|seen| seen.lanes).sum(),
        differences,
        lapses: Vec::new(),
    }
}

/// The instructions that a run came to, but never with their guard true.
fn idle(run: &Run) -> impl Iterator<Item = Offset> {
    let idle = run.coverage.iter().filter(|(_, it)| it.enabled == 0);
    idle.map(|(&offset, _)| offset)
}

fn too_long(budget: u64) -> Ending {
    Ending::Unmodelled(format!(
        "it is longer than the --model-budget of {budget} warp instructions"
    ))
}

pub fn ending(end: End) -> Ending {
    match end {
        End::Finished => Ending::Finished,
        End::Deadlock(cause) | End::Runaway(cause) => Ending::Hang(cause),
        End::Fault(cause) => Ending::Fault(cause),
        End::OutOfBudget(cause) => Ending::Unmodelled(format!("{cause} (see --model-budget)")),
        End::Unmodelled(cause) => Ending::Unmodelled(cause),
    }
}

impl Model<'_> {
    fn coverage(&self, run: &Run, site: &Site) -> Coverage {
        let at = Offset(site.offset);
        let has_joined = |join| run.coverage.get(join).is_some_and(|seen| seen.joined > 0);
        run.coverage
            .get(&at)
            .map_or_else(Coverage::default, |seen| Coverage {
                issued: seen.issued,
                enabled: seen.enabled,
                idle_in_original: self.idle.contains(&at),
                split: seen.split,
                joined: seen.joined,
                region_joined: self
                    .subject
                    .joins
                    .get(&at)
                    .map(|joins| joins.iter().any(has_joined)),
                masks: seen
                    .masks
                    .iter()
                    .map(|mask| format!("{mask:08x}"))
                    .collect(),
            })
    }
}
