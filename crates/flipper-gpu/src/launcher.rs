//! Launches a loaded kernel on restored buffers, and gathers what it left.

use crate::arena::Arena;
use crate::driver::{Driver, Failure, Function, Module, Pinned, Shape};
use crate::protocol::{Observed, Reply};
use crate::support::{BATCH, Support};
use crate::variables::{self, Transfers};
use crate::{Clock, Job, Snapshot, Stop, StopKind};

/// The most memory for the records of a batch, unless one alone is larger.
const BATCH_BYTES: usize = 64 << 20;
/// How many bytes of code are read back at a time.
pub const CHUNK_BYTES: usize = 256 << 10;

/// A job with its memory.
pub struct Launcher {
    pub job: Job,
    arena: Arena,
    /// The allocation that kernels work on, and the one that it is restored from.
    working: u64,
    pristine: u64,
    arguments: Vec<Vec<u8>>,
    /// One, or two if the host may read the first while the GPU fills the second.
    trays: Vec<Tray>,
    transfers: Transfers,
    uses_shared: bool,
    /// How many launches a tray has room for.
    pub batch: usize,
    last_sent: Option<Snapshot>,
}

/// Where the GPU leaves a batch's results.
struct Tray {
    /// A record for each launch, and then a chunk of code.
    host: Pinned,
    /// The GPU's copy of the records.
    shadow: u64,
}

impl Launcher {
    pub fn new(driver: &Driver, job: Job) -> Result<Launcher, Failure> {
        let arena = Arena::new(&job);
        let (working, pristine) = (
            driver.allocate(arena.length)?,
            driver.allocate(arena.length + variables::saved_bytes(&job))?,
        );
        driver.upload(pristine, &arena.initial(&job))?;
        driver.queue_copy(working, pristine, arena.length)?;
        let address = |index: usize| working + arena.offsets[index] as u64;
        let arguments = job
            .arguments
            .iter()
            .map(|argument| argument.resolve(address));
        let room = BATCH_BYTES / arena.record_bytes;
        let batch = room.clamp(1, BATCH);
        let tray = |_| {
            let bytes = batch * arena.record_bytes;
            let shadow = driver.allocate(bytes)?;
            driver.upload(shadow, &vec![0; bytes])?;
            let host = driver.pin(bytes + CHUNK_BYTES)?;
            Ok(Tray { host, shadow })
        };
        // After a fault no event can be read, not even the last load's. And a second module's
        // variables would lie elsewhere.
        let overlaps = room >= 2 * BATCH && job.clock != Clock::Events && job.variables.is_empty();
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
            working,
            pristine,
            batch,
            last_sent: None,
        })
    }

    /// Frees the memory. This is no `Drop`, whose errors would surface later and blame a mutant.
    pub fn close(self, driver: &Driver) -> Result<(), Failure> {
        driver.free(self.working)?;
        driver.free(self.pristine)?;
        self.trays.into_iter().try_for_each(|tray| {
            driver.free(tray.shadow)?;
            driver.unpin(tray.host)
        })
    }

    pub fn scratch(&self) -> u64 {
        self.working
    }

    /// Whether there is a tray 1 besides tray 0.
    pub fn can_overlap(&self) -> bool {
        self.trays.len() > 1
    }

    /// Finds the job's kernel in a module, and readies it and the module's variables.
    pub fn function(&mut self, driver: &Driver, module: &Module) -> Result<Function, Failure> {
        let function = driver.function(module, &self.job.kernel)?;
        if self.job.shared_bytes > 0 {
            driver.allow_shared(function, self.job.shared_bytes)?;
        }
        if let Some(cluster) = self.job.cluster {
            driver.require_cluster(function, cluster)?;
        }
        self.uses_shared = self.job.shared_bytes > 0 || driver.static_shared_bytes(function)? > 0;
        let memory = [self.working, self.pristine];
        self.transfers = Transfers::new(driver, module, &self.job, &self.arena, memory)?;
        Ok(function)
    }

    /// Queues one launch, whose record goes to `slot` of `tray`.
    pub fn queue(
        &mut self,
        driver: &Driver,
        support: &Support,
        function: Function,
        (tray, slot): (usize, usize),
    ) -> Result<(), Failure> {
        let shape = Shape {
            grid: self.job.grid,
            block: self.job.block,
            shared_bytes: self.job.shared_bytes,
        };
        let events = Some(&support.events[slot]).filter(|_| self.job.clock == Clock::Events);
        variables::queue(driver, &self.transfers.before)?;
        if self.uses_shared {
            support.queue_scrub(driver)?;
        }
        if let Some([start, _]) = events {
            support.queue_wait(driver)?;
            driver.queue_event(start)?;
        }
        driver.queue_launch(function, shape, &self.arguments)?;
        if let Some([_, end]) = events {
            driver.queue_event(end)?;
        }
        variables::queue(driver, &self.transfers.after)?;

        let mut after_kernel = events.is_none() && self.transfers.after.is_empty();
        let Tray { host, shadow } = &mut self.trays[tray];
        let [record, shadow, working, pristine] =
            [host.lend(), *shadow, self.working, self.pristine]
                .map(|base| move |at: usize| base + at as u64);
        let (mut at, mut restored) = (slot * self.arena.record_bytes, 0);
        for range in &self.arena.watched {
            if restored < range.start {
                driver.queue_copy(
                    working(restored),
                    pristine(restored),
                    range.start - restored,
                )?;
            }
            let addresses = [
                record(at),
                shadow(at),
                working(range.start),
                pristine(range.start),
            ];
            support.queue_settle(driver, addresses, range.len(), after_kernel)?;
            (at, restored, after_kernel) = (at + range.len(), range.end, false);
        }
        Ok(())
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
        let to = self.trays[tray].host.lend() + self.code_offset() as u64;
        support.queue_copy(driver, to, address, bytes)
    }

    /// Waits for all queued work, after which `tray` can be read.
    pub fn wait(&mut self, driver: &Driver, tray: usize) -> Result<(), Failure> {
        driver.reclaim(&mut self.trays[tray].host)
    }

    pub fn code(&self, tray: usize, bytes: usize) -> &[u8] {
        &self.trays[tray].host.bytes()[self.code_offset()..][..bytes]
    }

    fn code_offset(&self) -> usize {
        self.batch * self.arena.record_bytes
    }

    /// Checks the guards of the first `count` launches in `tray`, and says what each did.
    pub fn observe(
        &mut self,
        driver: &Driver,
        support: &Support,
        tray: usize,
        count: usize,
    ) -> Result<Vec<Observed>, Reply> {
        let (job, arena) = (&self.job, &self.arena);
        let records = self.trays[tray].host.bytes().chunks(arena.record_bytes);
        let mut observed = Vec::with_capacity(count);
        for (record, events) in records.zip(&support.events).take(count) {
            if let Some(overrun) = arena.overrun(job, record) {
                return Err(Reply::Stopped(Stop::new(StopKind::Fault, overrun)));
            }
            let time = match job.clock {
                Clock::Buffer { index, width } => arena.largest(record, index, width) as f64,
                Clock::Events => driver
                    .nanoseconds(events)
                    .map_err(|e| Reply::Error(e.into()))?,
            };
            let known = self
                .last_sent
                .as_ref()
                .is_some_and(|last| arena.matches(job, record, last));
            let buffers =
                (!known).then(|| self.last_sent.insert(arena.snapshot(job, record)).clone());
            observed.push(Observed {
                time,
                scratch: arena.scratch(record),
                buffers,
            });
        }
        Ok(observed)
    }
}
