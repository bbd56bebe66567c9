//! One launch of an experiment's kernel in the model.

use std::ops::Range;

use flipper_base::error::Result;
use flipper_core::plan::Subject;
use flipper_gpu::Region;
use flipper_model::{End, Launch, Options, Overlay, Program, Rehearsal, Rehearsed, Run, Search};

use super::blocks::BlockSample;
use super::outputs::Outputs;
use super::{recorded, variables};
use crate::{Event, Monitor};

const FIRST_BUFFER: u64 = 0x7000_0000_0000;
/// Far enough apart that no 32-bit index reaches from one buffer into the next.
const BUFFER_SPACING: u64 = 1 << 36;

#[derive(Clone)]
pub struct ModelLauncher<'a, 's> {
    pub subject: &'a Subject,
    pub launch: Launch,
    /// Other contents for some buffers.
    pub inputs: &'a [(usize, Vec<u8>)],
    /// The memory of a recorded launch.
    pub regions: &'a [Region],
    /// The blocks that are run, if not all.
    pub sample: Option<BlockSample>,
    /// As in [`Rehearsal`].
    pub search: Option<Search<'s>>,
    pub notes_paths: bool,
    pub monitor: Option<&'a Monitor>,
}

pub struct ModelLaunch<'a> {
    pub run: Run,
    /// `None` if it could not begin.
    pub rehearsed: Option<Rehearsed>,
    pub outputs: Outputs<'a>,
    /// The memory that the run took.
    pub copied_bytes: usize,
    /// The addresses of the pages that it wrote.
    pub written: Vec<Range<u64>>,
}

fn address(buffer: usize) -> u64 {
    FIRST_BUFFER + buffer as u64 * BUFFER_SPACING
}

impl<'a> ModelLauncher<'a, '_> {
    pub fn new(subject: &'a Subject) -> Self {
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
        ModelLauncher {
            subject,
            launch,
            inputs: &[],
            regions: &[],
            sample: None,
            search: None,
            notes_paths: false,
            monitor: None,
        }
    }

    /// How many blocks the grid has.
    pub fn grid(&self) -> u64 {
        let sizes = self.launch.grid.iter();
        sizes.fold(1, |all, &size| all.saturating_mul(size.into()))
    }

    /// One launch on fresh buffers. `what` names the program to whoever follows the run.
    pub fn run(&self, program: &Program, options: Options, what: &str) -> Result<ModelLaunch<'a>> {
        let mut memory = self.memory(program);
        if let Some(word) = options.poison {
            self.poison_buffers(&mut memory, word);
        }
        let (run, rehearsed) = self.run_in(program, options, what, &mut memory)?;
        let (copied_bytes, written) = (memory.copied_bytes(), memory.written());
        let buffers = self.subject.job.buffers.iter().enumerate();
        let outputs = Outputs::new(buffers.map(|(index, buffer)| {
            let mut left = || {
                variables::left(self.subject, &mut memory, index)
                    .or_else(|| recorded::left(self.subject, self.regions, &mut memory, index))
                    .or_else(|| memory.take(address(index)))
            };
            buffer
                .observed
                .then(&mut left)
                .flatten()
                .unwrap_or_default()
        }));
        Ok(ModelLaunch {
            run,
            rehearsed,
            outputs,
            copied_bytes,
            written,
        })
    }

    /// One launch on this memory. It was rehearsed unless it could not begin.
    pub fn run_in(
        &self,
        program: &Program,
        options: Options,
        what: &str,
        memory: &mut Overlay<'_>,
    ) -> Result<(Run, Option<Rehearsed>)> {
        let obstacle = variables::obstacle(self.subject, memory);
        // A run of no steps finds what else keeps the kernel from running.
        let budget = if obstacle.is_some() {
            0
        } else {
            options.budget
        };
        let options = Options { budget, ..options };
        let rehearsed = self.rehearse(program, options, what, |rehearsal| rehearsal.run(memory))?;
        let mut run = rehearsed.run.clone();
        if let Some(cause) = &obstacle
            && !matches!(run.end, End::Unmodelled(_))
        {
            run.end = End::Unmodelled(cause.clone());
        }
        Ok((run, obstacle.is_none().then_some(rehearsed)))
    }

    /// Whether a run's results may depend on how the hardware approximates a function.
    pub fn is_approximate(
        &self,
        program: &Program,
        options: Options,
        run: &Rehearsed,
    ) -> Result<bool> {
        let ask = |rehearsal: Rehearsal<'_>| rehearsal.is_approximate(run, || self.memory(program));
        self.rehearse(program, options, "the original with other roundings", ask)
    }

    pub fn memory(&self, program: &Program) -> Overlay<'a> {
        let mut memory = Overlay::new(program);
        let buffers = self.subject.job.buffers.iter().enumerate();
        // A recorded launch's buffers lie in its regions, or are variables.
        for (index, buffer) in buffers.filter(|_| self.subject.recording().is_none()) {
            let other = self.inputs.iter().find(|(of, _)| *of == index);
            let initial = other.map_or(&buffer.initial, |(_, bytes)| bytes);
            memory.map(&buffer.name, address(index), initial);
        }
        recorded::set(self.subject, self.regions, &mut memory);
        variables::set(self.subject, &mut memory);
        memory
    }

    fn poison_buffers(&self, memory: &mut Overlay<'_>, word: u32) {
        let buffers = self.subject.job.buffers.iter().enumerate();
        for (index, buffer) in buffers.filter(|(_, buffer)| buffer.poisoned) {
            let bytes = memory.bytes_mut(address(index), buffer.initial.len());
            let pattern = word.to_le_bytes().into_iter().cycle();
            for (byte, poison) in bytes.into_iter().flatten().zip(pattern) {
                *byte = poison;
            }
        }
    }

    fn rehearse<T>(
        &self,
        program: &Program,
        options: Options,
        what: &str,
        run: impl FnOnce(Rehearsal<'_>) -> T,
    ) -> Result<T> {
        let sample = self.sample.as_ref().map(|sample| &sample.blocks[..]);
        let blocks = sample.map_or(self.grid(), |blocks| blocks.len() as u64);
        let (name, schedule) = (&self.subject.spec.name, options.schedule);
        let watch = |done: u64| {
            self.monitor.is_none_or(|monitor| {
                monitor.tell(Event::Step(&format!(
                    "{name}: the model runs {what} under `{schedule}`, {done} of {blocks} blocks done"
                )));
                !monitor.is_cancelled()
            })
        };
        let mut rehearsal = Rehearsal::new(program, &self.launch, options);
        (rehearsal.blocks, rehearsal.watch) = (sample, &watch);
        (rehearsal.search, rehearsal.notes_paths) = (self.search, self.notes_paths);
        let result = run(rehearsal);
        self.monitor.map_or(Ok(()), Monitor::check)?;
        Ok(result)
    }
}
