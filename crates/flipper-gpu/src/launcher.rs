//! Launches a loaded kernel on restored buffers, and gathers what it left.

use std::ops::Range;
use std::time::Instant;

use serde_bytes::ByteBuf;

use crate::arena::{ALIGNMENT, Arena};
use crate::cycles;
use crate::driver::{Driver, Failure, Function, Module, Shape};
use crate::protocol::{LaunchReport, Reply};
use crate::scene::{Scene, Stage};
use crate::stopwatch::{Pacer, Stopwatch};
use crate::strainer::Strainer;
use crate::support::{BATCH, Settling, Support};
use crate::tray::{CHUNK_BYTES, Tray};
use crate::unobserved::{self, Unobserved};
use crate::variables::{self, Transfers};
use crate::{
    Conditions, Details, Extras, Inputs, Job, Poison, SCRATCH_BYTES, Snapshot, Stop, StopKind,
    Strain, TimeSource,
};

/// The most memory for the records of a batch, unless one alone is larger.
const BATCH_BYTES: usize = 64 << 20;

/// A job with its memory.
pub struct Launcher {
    pub job: Job,
    arena: Arena,
    stage: Option<Stage>,
    /// The allocation that kernels work on, and the one that it is restored from. That has the
    /// job's own inputs and the saved variables, and then each of the other inputs.
    working: u64,
    pristine: u64,
    /// Which inputs the load has first, and those that the working allocation holds.
    first_inputs: usize,
    inputs: usize,
    arguments: Vec<Vec<u8>>,
    /// One, or two if the host may read the first while the GPU fills the second.
    trays: Vec<Tray>,
    transfers: Transfers,
    uses_shared: bool,
    /// How many launches a tray has room for.
    pub batch: usize,
    last_sent: Option<Snapshot>,
    stopwatch: Stopwatch,
    pacer: Pacer,
    strainer: Option<Strainer>,
}

/// Some successive launches of one load, which the host waits for together.
#[derive(Clone)]
pub struct Batch<'a> {
    pub tray: usize,
    /// Their numbers within the load. Launch 0 is not timed.
    pub launches: Range<usize>,
    pub extras: &'a Extras,
}

/// What a load's batches have shown so far. Its times are sums until it is finished.
#[derive(Default)]
pub struct LoadSoFar {
    pub launches: Vec<LaunchReport>,
    details: Details,
}

impl LoadSoFar {
    pub fn finish(mut self, code: Option<ByteBuf>) -> Reply {
        let timed = self.launches.len().saturating_sub(1).max(1) as f64;
        let Details {
            whole_ns, elements, ..
        } = &mut self.details;
        whole_ns
            .iter_mut()
            .chain(elements)
            .for_each(|sum| *sum /= timed);
        Reply::Loaded(self.launches, code, Box::new(self.details))
    }
}

impl Launcher {
    pub fn new(driver: &Driver, job: Job, others: &[Inputs]) -> Result<Launcher, Failure> {
        let arena = Arena::new(&job);
        let working = driver.allocate(arena.length)?;
        let pristine = driver.allocate(pristine_offset(&job, &arena, others.len() + 1))?;
        for (number, inputs) in [&Inputs::new()].into_iter().chain(others).enumerate() {
            let at = pristine + pristine_offset(&job, &arena, number) as u64;
            driver.upload(at, &arena.initial(&job, inputs))?;
        }
        driver.queue_copy(working, pristine, arena.length)?;
        let address = |index: usize| working + arena.offsets[index] as u64;
        let arguments = job
            .arguments
            .iter()
            .map(|argument| argument.resolve(address));
        let room = BATCH_BYTES / arena.record_bytes;
        let batch = room.clamp(1, BATCH);
        let tray = |_| Tray::new(driver, batch, arena.record_bytes);
        // After a fault no event can be read, not even the last load's. And a second module's
        // variables would lie elsewhere.
        let overlaps =
            room >= 2 * BATCH && job.clock != TimeSource::Events && job.variables.is_empty();
        let trays = (0..=usize::from(overlaps))
            .map(tray)
            .collect::<Result<_, Failure>>()?;
        driver.synchronize()?;
        Ok(Launcher {
            arguments: arguments.collect(),
            transfers: Transfers::default(),
            uses_shared: false,
            trays,
            job,
            arena,
            stage: None,
            working,
            pristine,
            first_inputs: 0,
            inputs: 0,
            stopwatch: Stopwatch::default(),
            pacer: Pacer::default(),
            strainer: None,
            batch,
            last_sent: None,
        })
    }

    /// Adds the memory of a recorded launch.
    pub fn set(
        &mut self,
        driver: &Driver,
        support: &Support,
        scene: &Scene,
    ) -> Result<(), Failure> {
        let buffer = |index: usize| {
            let address = self.working + self.arena.offsets[index] as u64;
            (address, &self.job.buffers[index].initial[..])
        };
        self.stage = Some(Stage::new(driver, support, scene, buffer)?);
        driver.synchronize()
    }

    /// Frees the memory. This is no `Drop`, whose errors would surface later and blame a mutant.
    pub fn close(self, driver: &Driver) -> Result<(), Failure> {
        self.stage.map_or(Ok(()), |stage| stage.close(driver))?;
        (self.strainer).map_or(Ok(()), |strainer| strainer.close(driver))?;
        driver.free(self.working)?;
        driver.free(self.pristine)?;
        (self.trays.into_iter()).try_for_each(|tray| tray.close(driver))
    }

    pub fn scratch(&self) -> u64 {
        self.working
    }

    /// Whether there is a tray 1 besides tray 0.
    pub fn can_overlap(&self) -> bool {
        self.trays.len() > 1
    }

    /// Makes these the inputs of the module that is readied next.
    pub fn choose_inputs(&mut self, driver: &Driver, inputs: usize) -> Result<(), Failure> {
        self.first_inputs = inputs;
        match std::mem::replace(&mut self.inputs, inputs) == inputs {
            true => Ok(()),
            false => driver.queue_copy(self.working, self.initial(), self.arena.length),
        }
    }

    /// Where the working allocation is restored from.
    fn initial(&self) -> u64 {
        self.pristine + pristine_offset(&self.job, &self.arena, self.inputs) as u64
    }

    /// Finds the job's kernel in a module, and readies it and the module's variables.
    pub fn function(&mut self, driver: &Driver, module: &Module) -> Result<Function, Failure> {
        let function = driver.function(module, &self.job.kernel)?;
        if self.job.shared_bytes > 0 {
            driver.allow_shared(function, self.job.shared_bytes)?;
        }
        let is_in_launch = self.stage.as_ref().is_some_and(|stage| stage.sets_cluster);
        if is_in_launch || self.job.cluster.is_some() {
            driver.allow_any_cluster(function)?;
        }
        if let Some(cluster) = self.job.cluster.filter(|_| !is_in_launch) {
            driver.require_cluster(function, cluster)?;
        }
        if let Some(percent) = self.stage.as_ref().and_then(|stage| stage.carveout) {
            driver.prefer_carveout(function, percent)?;
        }
        self.uses_shared = self.job.shared_bytes > 0 || driver.static_shared_bytes(function)? > 0;
        let memory = [self.working, self.pristine];
        self.transfers = Transfers::new(driver, module, &self.job, &self.arena, memory)?;
        Ok(function)
    }

    /// Queues a batch launch by launch. A CUDA graph would be quicker to queue, but on Hopper it adds
    /// some 35 ± 10 cycles to a kernel's first use of its parameters.
    pub fn queue(
        &mut self,
        driver: &Driver,
        support: &Support,
        function: Function,
        batch: &Batch<'_>,
        gathered: &mut LoadSoFar,
    ) -> Result<(), Failure> {
        let Batch {
            tray,
            launches,
            extras,
        } = batch;
        let first_timed = Some(launches.start.max(1)).filter(|first| {
            launches.contains(first) && extras.times && self.job.clock != TimeSource::Events
        });
        if first_timed.is_some() {
            self.stopwatch.give_head_start(driver, support)?;
        }
        if !extras.conditions.is_empty() && self.strainer.is_none() {
            self.strainer = Some(Strainer::new(driver, support)?);
        }
        // The warm-up is not held, as the driver may wait for the GPU before a module's first launch.
        let (held, mut start) = (launches.start.max(1)..launches.end, Instant::now());
        for (slot, number) in launches.clone().enumerate() {
            if number == held.start {
                start = Instant::now();
            }
            if first_timed == Some(number) {
                self.stopwatch.start(driver, support)?;
            }
            let place = number.checked_sub(held.start);
            let hold_ns = place.and_then(|place| self.pacer.hold_ns(place, held.len()));
            let conditions = extras.conditions_of(number);
            self.queue_conditions(driver, support, function, number, extras)?;
            self.queue_launch(driver, support, function, (slot, hold_ns), extras)?;
            if conditions.strain == Strain::OtherWork {
                support.queue_end_of_crowd(driver)?;
            }
            if let Some(stage) = &self.stage {
                stage.queue_sweep(driver, !extras.is_tidy || number + 1 == launches.end)?;
            }
            if number == 0 && extras.written {
                gathered.details.written = unobserved::written(driver, &self.unobserved())?;
            }
            self.inputs = extras.inputs_of(self.first_inputs, number + 1);
            self.queue_restore(driver, support, *tray, slot, conditions)?;
        }
        if !extras.untimed {
            self.pacer.note(start.elapsed(), held.len());
        }
        self.stopwatch.stop(driver, support)
    }

    fn shape(&self) -> Shape {
        Shape {
            grid: self.job.grid,
            block: if self.job.is_tile {
                [1; 3]
            } else {
                self.job.block
            },
            shared_bytes: self.job.shared_bytes,
        }
    }

    /// Readies the GPU for the launch with this `number` in its load.
    fn queue_conditions(
        &self,
        driver: &Driver,
        support: &Support,
        function: Function,
        number: usize,
        extras: &Extras,
    ) -> Result<(), Failure> {
        let Conditions { poison, strain } = extras.conditions_of(number);
        let strainer = |wanted| self.strainer.as_ref().filter(|_| strain == wanted);
        for (buffer, &offset) in self.job.buffers.iter().zip(&self.arena.offsets) {
            if buffer.poisoned && poison != Poison::default() {
                let (address, bytes) = (self.working + offset as u64, buffer.initial.len());
                support.queue_scrub_buffer(driver, address, bytes as u64, poison)?;
            }
        }
        variables::queue(driver, &self.transfers.before)?;
        let is_new_poison = number == 0 || !extras.conditions.is_empty();
        if is_new_poison && extras.poison_local {
            support.queue_scrub_stack(driver, function, poison)?;
        }
        if let Some(strainer) = strainer(Strain::ColdCache) {
            strainer.queue_eviction(driver, support)?;
        }
        if is_new_poison && extras.poison_registers {
            support.queue_scrub_registers(driver, poison)?;
        }
        if self.uses_shared {
            support.queue_scrub(driver, poison)?;
        }
        strainer(Strain::OtherWork).map_or(Ok(()), |strainer| {
            strainer.queue_other_work(driver, support)
        })
    }

    fn queue_launch(
        &self,
        driver: &Driver,
        support: &Support,
        function: Function,
        (slot, hold_ns): (usize, Option<f64>),
        extras: &Extras,
    ) -> Result<(), Failure> {
        let is_timed = self.job.clock == TimeSource::Events && !extras.untimed;
        let events = is_timed.then(|| &support.events[slot]);
        let shape = self.shape();
        if let Some([start, _]) = events {
            match hold_ns {
                Some(nanoseconds) => support.queue_wait_ns(driver, nanoseconds)?,
                None => support.queue_wait(driver)?,
            }
            driver.queue_event(start)?;
        }
        match self
            .stage
            .as_ref()
            .map_or(&[][..], |stage| &stage.attributes)
        {
            [] => driver.queue_launch(function, shape, &self.arguments)?,
            attributes => driver.queue_launch_as(attributes, function, shape, &self.arguments)?,
        }
        if let Some([_, end]) = events {
            driver.queue_event(end)?;
        }
        variables::queue(driver, &self.transfers.after)
    }

    /// Queues the recording of a launch's buffers in `slot` of `tray`, and their restoring.
    fn queue_restore(
        &mut self,
        driver: &Driver,
        support: &Support,
        tray: usize,
        slot: usize,
        conditions: Conditions,
    ) -> Result<(), Failure> {
        let mut after_kernel = self.job.clock != TimeSource::Events
            && self.transfers.after.is_empty()
            && conditions.strain != Strain::OtherWork;
        let (slot, initial) = (self.trays[tray].lend(slot), self.initial());
        let clock = match self.job.clock {
            TimeSource::Buffer { index, .. } => self.arena.recorded[index].clone(),
            TimeSource::Events => 0..0,
        };
        let (mut recorded, mut restored) = (0, 0);
        for range in &self.arena.watched {
            if restored < range.start {
                let (offset, bytes) = (restored as u64, range.start - restored);
                driver.queue_copy(self.working + offset, initial + offset, bytes)?;
            }
            let part = Settling {
                record: slot.record + recorded as u64,
                shadow: slot.shadow + recorded as u64,
                working: self.working + range.start as u64,
                pristine: initial + range.start as u64,
                bytes: range.len(),
                changed: slot.changed,
                clock: clock.start.saturating_sub(recorded)..clock.end.saturating_sub(recorded),
            };
            support.queue_settle(driver, part, after_kernel)?;
            (recorded, restored, after_kernel) = (recorded + range.len(), range.end, false);
        }
        Ok(())
    }

    fn unobserved(&self) -> Vec<Unobserved> {
        let is_variable = |index| {
            self.job
                .variables
                .iter()
                .any(|variable| variable.buffer == Some(index))
        };
        let buffers = self.job.buffers.iter().zip(&self.arena.offsets).enumerate();
        buffers
            .filter(|(index, (buffer, _))| !buffer.observed && !is_variable(*index))
            .map(|(_, (buffer, &offset))| Unobserved {
                name: buffer.name.clone(),
                address: self.working + offset as u64,
                initial: self.initial() + offset as u64,
                bytes: buffer.initial.len(),
            })
            .chain(self.transfers.unobserved(&self.job))
            .collect()
    }

    /// Queues the reading of at most a chunk of code into `tray`.
    pub fn queue_read(
        &mut self,
        driver: &Driver,
        support: &Support,
        tray: usize,
        (address, bytes): (u64, usize),
    ) -> Result<(), Failure> {
        assert!(bytes <= CHUNK_BYTES);
        let to = self.trays[tray].lend_for_code();
        support.queue_copy(driver, to, address, bytes)
    }

    /// Waits for all queued work, after which `tray` can be read.
    pub fn wait(&mut self, driver: &Driver, tray: usize) -> Result<(), Failure> {
        self.trays[tray].reclaim(driver)
    }

    /// Takes the time of the batch that has just ended. After a fault no event can be read.
    pub fn read_stopwatch(
        &mut self,
        driver: &Driver,
        support: &Support,
        gathered: &mut LoadSoFar,
    ) -> Result<(), Reply> {
        let took = self
            .stopwatch
            .read(driver, support)
            .map_err(|failure| Reply::Error(failure.into()))?;
        if took > 0.0 {
            *gathered.details.whole_ns.get_or_insert(0.0) += took;
        }
        Ok(())
    }

    pub fn code(&self, tray: usize, bytes: usize) -> &[u8] {
        self.trays[tray].code(bytes)
    }

    /// The buffers of a slot's launch, unless they are those that were last sent.
    fn new_buffers(&mut self, tray: usize, slot: usize) -> Option<Snapshot> {
        let (record, is_matched) = (
            self.trays[tray].record(slot),
            self.trays[tray].matched[slot],
        );
        let is_same = |last| is_matched || self.arena.matches(&self.job, record, last);
        let new = (!self.last_sent.as_ref().is_some_and(is_same))
            .then(|| self.arena.snapshot(&self.job, record));
        if new.is_some() {
            self.last_sent.clone_from(&new);
            self.trays
                .iter_mut()
                .for_each(|tray| tray.matched.fill(false));
        }
        self.trays[tray].matched[slot] = true;
        new
    }

    /// Checks the guards of a batch's launches, and gathers what each did.
    pub fn observe(
        &mut self,
        driver: &Driver,
        support: &Support,
        batch: &Batch<'_>,
        LoadSoFar { launches, details }: &mut LoadSoFar,
    ) -> Result<(), Reply> {
        for (slot, number) in batch.launches.clone().enumerate() {
            let (job, arena, events) = (&self.job, &self.arena, &support.events[slot]);
            let has_changed = self.trays[batch.tray].take_change(slot);
            let record = self.trays[batch.tray].record(slot);
            if has_changed && let Some(overrun) = arena.overrun(job, record) {
                return Err(Reply::Stopped(Stop::new(StopKind::Fault, overrun)));
            }
            let time = match job.clock {
                TimeSource::Buffer { index, width } => {
                    let elements = &record[arena.recorded[index].clone()];
                    let sums = (batch.extras.times && number > 0).then_some(&mut details.elements);
                    cycles::read(elements, width, sums) as f64
                }
                TimeSource::Events if batch.extras.untimed => 0.0,
                TimeSource::Events => driver
                    .nanoseconds(events)
                    .map_err(|e| Reply::Error(e.into()))?,
            };
            if batch.extras.scratch {
                details
                    .scratch
                    .push(ByteBuf::from(&record[..SCRATCH_BYTES]));
            }
            let scratch = arena.scratch(record);
            let is_watched = batch.extras.watched.is_none_or(|watched| number < watched);
            let buffers = is_watched
                .then(|| self.new_buffers(batch.tray, slot))
                .flatten();
            launches.push(LaunchReport {
                time,
                scratch,
                buffers,
            });
        }
        Ok(())
    }
}

/// Where a set of inputs lies in the pristine allocation.
fn pristine_offset(job: &Job, arena: &Arena, inputs: usize) -> usize {
    let saved = variables::saved_bytes(job).next_multiple_of(ALIGNMENT);
    inputs * arena.length + inputs.min(1) * saved
}
