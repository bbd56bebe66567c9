//! Running an original and its mutants on the CPU model.

mod meanings;
mod variables;

use std::collections::{BTreeMap, BTreeSet};

use flipper_model::{End, Launch, Meaning, Memory, Options, Program, Run, Schedule};
use flipper_sass::Offset;

use crate::judge::record::{Coverage, Ending, Predicted, Prediction};
use crate::plan::{Site, Subject};
use crate::types::buffer::Difference;
use crate::types::error::Result;

const FIRST_BUFFER: u64 = 0x7000_0000_0000;
/// Far enough apart that no 32-bit index reaches from one buffer into the next.
const BUFFER_SPACING: u64 = 1 << 36;
/// A mutant that outlasts its original this many times, and by this many steps, is taken to hang.
const RUNAWAY_FACTOR: u64 = 100;
const RUNAWAY_STEPS: u64 = 2_000_000;

/// The observed buffers after a launch; the others are empty.
pub type Buffers = Vec<Vec<u8>>;

pub struct Model<'a> {
    subject: &'a Subject,
    launch: Launch,
    /// Other contents for some buffers.
    inputs: &'a [(usize, Vec<u8>)],
    budget: u64,
    meaning: Option<Meaning>,
    /// The schedules under which the original finished, with its steps and buffers.
    originals: Vec<(Schedule, u64, Buffers)>,
    /// How often the original ran each instruction.
    runs: Option<BTreeMap<Offset, u64>>,
    /// Those that it came to, but never with their guard true.
    idle: BTreeSet<Offset>,
}

fn address(buffer: usize) -> u64 {
    FIRST_BUFFER + buffer as u64 * BUFFER_SPACING
}

impl<'a> Model<'a> {
    pub fn new(subject: &'a Subject, budget: u64) -> Model<'a> {
        let job = &subject.job;
        let mut params = vec![0; subject.param_bytes];
        for (argument, param) in job.arguments.iter().zip(&subject.params) {
            let place = &mut params[param.offset as usize..][..param.size as usize];
            place.copy_from_slice(&argument.resolve(address));
        }
        let launch = Launch {
            grid: job.grid,
            block: job.block,
            shared_bytes: job.shared_bytes,
            params,
        };
        Model {
            subject,
            launch,
            inputs: &[],
            budget,
            meaning: subject.meaning,
            originals: Vec::new(),
            runs: None,
            idle: BTreeSet::new(),
        }
    }

    /// The same, with other contents in some buffers.
    pub fn on(self, inputs: &'a [(usize, Vec<u8>)]) -> Model<'a> {
        Model { inputs, ..self }
    }

    /// Runs the original under every schedule, or until the model finds it cannot.
    pub fn original(&mut self) -> Result<Prediction> {
        let program = self.program(&self.subject.binary.bytes)?;
        let mut prediction = Prediction::default();
        for schedule in Schedule::ALL {
            let (run, buffers, lapses) = self.run_with_lapses(
                &program,
                Options {
                    schedule,
                    budget: self.budget,
                    ..Options::default()
                },
            );
            let end = match run.end.clone() {
                // Where an original's lanes were when the budget ran out tells nobody anything.
                End::OutOfBudget(_) => Ending::Unmodelled(format!(
                    "it is longer than the --model-budget of {} warp instructions",
                    self.budget
                )),
                end => ending(end),
            };
            let mut differences = Vec::new();
            if end == Ending::Finished {
                differences.extend(
                    self.buffers()
                        .map(|first| self.subject.differences(first, &buffers))
                        .unwrap_or_default(),
                );
                self.originals.push((schedule, run.steps, buffers));
                let runs = run
                    .coverage
                    .iter()
                    .map(|(&offset, coverage)| (offset, coverage.issued));
                self.runs.get_or_insert_with(|| runs.collect());
                let idle = run.coverage.iter().filter(|(_, it)| it.enabled == 0);
                self.idle.extend(idle.map(|(&offset, _)| offset));
            }
            let give_up = matches!(end, Ending::Unmodelled(_)) && self.originals.is_empty();
            add(&mut prediction, schedule, &run, end, differences).lapses = lapses;
            if give_up {
                break;
            }
        }
        Ok(prediction)
    }

    /// The original's buffers, under the first schedule that it finished.
    pub fn buffers(&self) -> Option<&Buffers> {
        self.originals.first().map(|(_, _, buffers)| buffers)
    }

    pub fn runs(&self) -> Option<&BTreeMap<Offset, u64>> {
        self.runs.as_ref()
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
            ..Prediction::default()
        };
        for &(schedule, steps, ref original) in &self.originals {
            let (end, run, buffers) = self.run_beside(&program, schedule, steps);
            if prediction.runs.is_empty() {
                prediction.coverage = sites.iter().map(|site| self.coverage(&run, site)).collect();
            }
            let finished = end == Ending::Finished;
            let differences = if finished {
                self.subject.differences(original, &buffers)
            } else {
                Vec::new()
            };
            add(&mut prediction, schedule, &run, end, differences);
        }
        Ok(Some(prediction))
    }

    /// One launch that is held against an original of so many `steps`.
    fn run_beside(
        &self,
        program: &Program,
        schedule: Schedule,
        steps: u64,
    ) -> (Ending, Run, Buffers) {
        let runaway = (steps * RUNAWAY_FACTOR).max(RUNAWAY_STEPS);
        let budget = runaway.min(self.budget);
        let options = Options {
            schedule,
            budget,
            ..Options::default()
        };
        let (run, buffers) = self.run(program, options);
        let end = match run.end.clone() {
            End::OutOfBudget(place) if budget == runaway => Ending::Hang(format!(
                "it ran {} instructions to the original's {steps}: {place}",
                run.steps
            )),
            end => ending(end),
        };
        (end, run, buffers)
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
    pub fn run(&self, program: &Program, options: Options) -> (Run, Buffers) {
        let (run, buffers, _) = self.run_with_lapses(program, options);
        (run, buffers)
    }

    fn run_with_lapses(&self, program: &Program, options: Options) -> (Run, Buffers, Vec<u32>) {
        let buffers = self.subject.job.buffers.iter().enumerate();
        let mut memory = Memory::default();
        for (index, buffer) in buffers.clone() {
            let other = self.inputs.iter().find(|(of, _)| *of == index);
            let initial = other.map_or(&buffer.initial, |(_, bytes)| bytes);
            memory.map(&buffer.name, address(index), initial.clone());
        }
        let (run, lapses) = variables::run(
            self.subject,
            program,
            &self.launch,
            &mut memory,
            &options,
            address,
        );
        let after = buffers.map(|(index, buffer)| {
            memory
                .bytes(address(index))
                .filter(|_| buffer.observed)
                .unwrap_or_default()
                .to_vec()
        });
        (run, after.collect(), lapses.iter().map(|at| at.0).collect())
    }
}

fn add<'p>(
    prediction: &'p mut Prediction,
    schedule: Schedule,
    run: &Run,
    end: Ending,
    differences: Vec<Difference>,
) -> &'p mut Predicted {
    prediction.approximate |= run.approximate;
    prediction.runs.push(Predicted {
        schedule: schedule.to_string(),
        end,
        steps: run.steps,
        lanes: run.coverage.values().map(|seen| seen.lanes).sum(),
        differences,
        lapses: Vec::new(),
    });
    let last = prediction.runs.len() - 1;
    &mut prediction.runs[last]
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
