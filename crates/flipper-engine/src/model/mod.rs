//! Running an original and its mutants on the CPU model.

mod blocks;
mod foresight;
mod launcher;
mod lines;
mod meanings;
mod mutant;
mod outputs;
mod races;
mod recorded;
mod rehearser;
mod revealing;
mod variables;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use flipper_base::error::Result;
use flipper_base::parallel;
use flipper_core::judge::record::{Ending, Predicted, Prediction, Sampled};
use flipper_core::plan::{Effort, ModelEffort, Subject};
use flipper_model::{End, Options, Program, Races, Run, Schedule};
use flipper_sass::Offset;

pub use foresight::with_withheld;
pub use recorded::{Footprint, footprint};
pub use rehearser::Rehearser;

use launcher::{ModelLaunch, ModelLauncher};
use outputs::Outputs;

/// The observed buffers after a launch; the others are empty.
pub type Buffers = Vec<Vec<u8>>;

/// The model on one launch, or on some of its blocks.
pub struct Model<'a> {
    subject: &'a Subject,
    launcher: ModelLauncher<'a, 'static>,
    effort: ModelEffort,
    budget: u64,
    /// Bytes for the runs that go on at once. The original's outputs may keep half as many.
    room: usize,
    /// What one run of the original took of that.
    copied_bytes: usize,
    /// The original under each schedule that it finished.
    finished: Vec<Finished<'a>>,
    habits: Habits,
    /// The first of those runs, unless the inputs are fresh ones.
    first: Option<FirstRun>,
    /// The original's races, once they are asked for.
    known_races: OnceLock<Option<Races>>,
}

struct Finished<'a> {
    schedule: Schedule,
    predicted: Predicted,
    outputs: Arc<Outputs<'a>>,
}

struct FirstRun {
    run: Run,
    lapses: BTreeSet<Offset>,
    /// How often it ran each instruction.
    issued: BTreeMap<Offset, u64>,
}

/// What the original did under any schedule that it finished.
#[derive(Default)]
struct Habits {
    /// The instructions that it came to, but never with their guard true.
    skipped: BTreeSet<Offset>,
    /// The BSYNCs at which lanes waited for others.
    waited: BTreeSet<Offset>,
    /// The block barriers that a split warp reached.
    split_barriers: BTreeSet<Offset>,
    /// Whether an instruction that the model only approximates ran.
    is_inexact: bool,
    /// The global memory that it wrote under the first, to the page.
    written: Vec<Range<u64>>,
}

impl Habits {
    fn take(&mut self, program: &Program, run: &Run) {
        for (&at, seen) in &run.coverage {
            self.skipped.extend((seen.enabled == 0).then_some(at));
            self.waited.extend((seen.waited > 0).then_some(at));
        }
        self.split_barriers.extend(split_barriers(program, run));
        self.is_inexact |= run.approximate;
    }
}

impl<'a> Model<'a> {
    pub fn new(subject: &'a Subject, budget: u64) -> Model<'a> {
        let effort = Effort::USUAL.model;
        Model::with(
            ModelLauncher::new(subject),
            effort,
            budget,
            effort.least_room,
        )
    }

    /// The same, with the memory of a recorded launch.
    pub fn within(mut self, regions: &'a [flipper_gpu::Region]) -> Model<'a> {
        self.launcher.regions = regions;
        self
    }

    fn with(
        launcher: ModelLauncher<'a, 'static>,
        effort: ModelEffort,
        budget: u64,
        room: usize,
    ) -> Model<'a> {
        let subject = launcher.subject;
        let sizes = subject
            .job
            .buffers
            .iter()
            .map(|buffer| buffer.initial.len());
        Model {
            subject,
            launcher,
            effort,
            budget,
            room: room.max(sizes.sum()),
            copied_bytes: 0,
            finished: Vec::new(),
            habits: Habits::default(),
            first: None,
            known_races: OnceLock::new(),
        }
    }

    /// Runs the original under every schedule, or until the model finds that it cannot.
    pub fn original(&mut self) -> Result<Prediction> {
        let program = &self.program(&self.subject.binary.bytes)?;
        let (mut prediction, kept) = (self.prediction(), AtomicUsize::new(0));
        // The first run that finishes shows what the others will take, and what to hold them to.
        for schedule in Schedule::ALL {
            let options = self.options(schedule);
            let launched = self.launcher.run(program, options, "the original")?;
            let predicted = self.as_original(schedule, &launched);
            prediction.approximate |= launched.run.approximate;
            prediction.over_budget = matches!(launched.run.end, End::OutOfBudget(_));
            prediction.runs.push(predicted.clone());
            match (&predicted.end, launched.rehearsed) {
                (Ending::Unmodelled(_), _) => return Ok(prediction),
                (Ending::Finished, Some(rehearsed)) => {
                    self.copied_bytes = launched.copied_bytes;
                    self.habits.written = launched.written;
                    self.habits.take(program, &launched.run);
                    self.finished.push(Finished {
                        schedule,
                        predicted,
                        outputs: self.keep(launched.outputs, &kept),
                    });
                    if self.launcher.inputs.is_empty() {
                        prediction.approximate |=
                            self.launcher.is_approximate(program, options, &rehearsed)?;
                        let (run, lapses) = (launched.run, rehearsed.lapses);
                        let issued = run.coverage.iter().map(|(&at, seen)| (at, seen.issued));
                        self.first = Some(FirstRun {
                            issued: issued.collect(),
                            run,
                            lapses,
                        });
                    }
                    break;
                }
                _ => {}
            }
        }
        let rest = &Schedule::ALL[prediction.runs.len()..];
        let others = self.each(rest, |&schedule| {
            let launched = (self.launcher).run(program, self.options(schedule), "the original")?;
            let mut predicted = self.as_original(schedule, &launched);
            let first = &self.finished[0].outputs;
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
            prediction.approximate |= run.approximate;
            prediction.runs.push(predicted.clone());
            if let Some(outputs) = outputs {
                self.habits.take(program, &run);
                self.finished.push(Finished {
                    schedule,
                    predicted,
                    outputs,
                });
            }
        }
        Ok(prediction)
    }

    fn as_original(&self, schedule: Schedule, launched: &ModelLaunch<'_>) -> Predicted {
        let end = match launched.run.end.clone() {
            // Where an original's lanes were when the budget ran out tells nobody anything.
            End::OutOfBudget(_) => too_long(self.budget),
            end => ending(end),
        };
        let lapses = (launched.rehearsed.iter()).flat_map(|rehearsed| &rehearsed.lapses);
        Predicted {
            lapses: lapses.map(|at| at.0).collect(),
            ..predicted(schedule, &launched.run, end)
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
        self.finished.first().map(|first| &*first.outputs)
    }

    /// The steps of that run.
    fn steps(&self) -> Option<u64> {
        self.finished.first().map(|first| first.predicted.steps)
    }

    fn sampled(&self) -> Option<Sampled> {
        self.launcher.sample.as_ref().map(|sample| Sampled {
            blocks: sample.blocks.len() as u64,
            of: self.launcher.grid(),
            by_path: sample.is_by_path,
        })
    }

    fn prediction(&self) -> Prediction {
        Prediction {
            sampled: self.sampled(),
            ..Prediction::default()
        }
    }

    /// Does some work of a launch or so for each item, for as many at once as there is room for.
    fn each<T: Sync, R: Send>(
        &self,
        items: &[T],
        work: impl Fn(&T) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let at_once = self.room / self.copied_bytes.max(1);
        if at_once < 2 || self.steps() < Some(self.effort.thread_steps) {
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

    fn options(&self, schedule: Schedule) -> Options {
        Options {
            schedule,
            budget: self.budget,
            ..Options::default()
        }
    }

    /// Decodes the kernel of a patched copy of the cubin.
    pub fn program(&self, image: &[u8]) -> Result<Program> {
        let image = variables::with_constants(self.subject, image);
        let (cubin, kernel) = self.subject.binary.parse(&image)?;
        let mut program = Program::new(&cubin, &kernel);
        program.assume(self.subject.meaning);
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

fn predicted(schedule: Schedule, run: &Run, end: Ending) -> Predicted {
    Predicted {
        schedule: schedule.to_string(),
        end,
        steps: run.steps,
        lanes: run.coverage.values().map(|seen| seen.lanes).sum(),
        differences: Vec::new(),
        lapses: Vec::new(),
    }
}

/// The block barriers that only part of a warp came to at once.
fn split_barriers(program: &Program, run: &Run) -> impl Iterator<Item = Offset> {
    let is_split = |at: &Offset| {
        let seen = run.coverage.get(at);
        seen.is_some_and(|seen| seen.split > 0 && seen.enabled > 0)
    };
    program.block_barriers().filter(is_split)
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
