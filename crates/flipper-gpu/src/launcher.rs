//! Loads an image, launches it on restored buffers, and reads its code back.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use serde_bytes::ByteBuf;

use crate::arena::{Arena, WORD_BYTES};
use crate::driver::{Driver, Event, Failure, Function, Pinned, Shape};
use crate::protocol::{Observed, Reply};
use crate::variables::{self, Transfers};
use crate::{Clock, Error, Job, Load, Patch, Snapshot, Stop, StopKind};

/// The most launches that are queued before the host waits, and the most memory for their records.
const BATCH: usize = 16;
const BATCH_BYTES: usize = 64 << 20;
/// Launches that take longer are not batched, so that each has the deadline to itself.
const QUICK: Duration = Duration::from_millis(2);
/// How many bytes of code are read back at a time.
const CHUNK_BYTES: usize = 256 << 10;
/// Long enough for the host to queue an event, a launch and another event behind it.
const HEAD_START_CYCLES: u32 = 100_000;

const OUT_OF_MEMORY: i32 = 2;
const LAUNCH_TIMEOUT: i32 = 702;
/// Uncorrectable memory and link errors.
const HARDWARE: [i32; 3] = [214, 220, 226];
/// A bad value, image or block size, no code for this GPU, and a bad cluster size.
const LAUNCH_REFUSED: [i32; 5] = [1, 200, 209, 701, 912];

/// The kernels of `support.cu`, for each major architecture.
const SUPPORT: [(u16, &[u8]); 7] = [
    (6, include_bytes!("../cubins/sm_61.cubin")),
    (7, include_bytes!("../cubins/sm_75.cubin")),
    (8, include_bytes!("../cubins/sm_80.cubin")),
    (9, include_bytes!("../cubins/sm_90.cubin")),
    (10, include_bytes!("../cubins/sm_100.cubin")),
    (11, include_bytes!("../cubins/sm_110.cubin")),
    (12, include_bytes!("../cubins/sm_120.cubin")),
];

/// What the worker sets up once, before any mutant, so that it never moves a mutant's code.
pub struct Support {
    copy: Function,
    wait: Function,
    settle: Function,
    events: Vec<[Event; 2]>,
    chunk: u64,
    chunk_on_host: Pinned,
}

/// A job with its memory.
pub struct Launcher {
    job: Job,
    arena: Arena,
    /// The allocation that kernels work on, and the one that it is restored from.
    working: u64,
    pristine: u64,
    arguments: Vec<Vec<u8>>,
    /// A record for each launch of a batch, and the GPU's copy of them.
    records: Pinned,
    shadow: u64,
    transfers: Transfers,
    batch: usize,
    last_sent: Option<Snapshot>,
}

impl Support {
    pub fn new(driver: &Driver, sm: u16) -> Result<Support, Error> {
        let (_, image) = SUPPORT
            .iter()
            .find(|(major, _)| *major == sm / 10)
            .ok_or_else(|| {
                Error::Failed(format!(
                    "flipper runs on sm_61 and on sm_75 to sm_121, and this GPU is sm_{sm}"
                ))
            })?;
        let module = driver.load(&Vec::from(*image)).map_err(|failure| {
            Error::Failed(format!(
                "the driver refuses flipper's own kernels, which need release 580 or later: {failure}"
            ))
        })?;
        let pair = |_| Ok([driver.event()?, driver.event()?]);
        Ok(Support {
            copy: driver.function(&module, "copy")?,
            wait: driver.function(&module, "wait")?,
            settle: driver.function(&module, "settle")?,
            events: (0..BATCH).map(pair).collect::<Result<_, Failure>>()?,
            chunk: driver.allocate(CHUNK_BYTES)?,
            chunk_on_host: driver.pin(CHUNK_BYTES)?,
        })
    }

    /// Reads code with a kernel, since the driver's own copies refuse code addresses.
    fn read(&mut self, driver: &Driver, address: u64, length: usize) -> Result<Vec<u8>, Failure> {
        let mut code = Vec::with_capacity(length);
        while code.len() < length {
            let bytes = CHUNK_BYTES.min(length - code.len());
            let words = (bytes / WORD_BYTES) as u64;
            let arguments = [self.chunk, address + code.len() as u64, words].map(u64::to_le_bytes);
            driver.queue_launch(self.copy, threads(words), &arguments)?;
            driver.queue_download(&mut self.chunk_on_host, 0, self.chunk, bytes)?;
            code.extend(&driver.collect(&self.chunk_on_host)?[..bytes]);
        }
        Ok(code)
    }
}

/// A launch with at least so many threads.
fn threads(count: u64) -> Shape {
    let block = count.min(256);
    Shape {
        grid: [count.div_ceil(block) as u32, 1, 1],
        block: [block as u32, 1, 1],
        shared_bytes: 0,
    }
}

/// Lays a failed call at the image's door, unless its code points elsewhere.
fn blame(kind: StopKind) -> impl Fn(Failure) -> Reply {
    move |failure| {
        let kind = match (kind, failure.code) {
            (_, code) if HARDWARE.contains(&code) => {
                let message = format!("the GPU reports a hardware error: {failure}");
                return Reply::Error(Error::Failed(message));
            }
            (_, OUT_OF_MEMORY) => return Reply::Error(failure.into()),
            (StopKind::Fault, LAUNCH_TIMEOUT) => StopKind::Hang,
            (StopKind::Fault, code)
                if failure.call == "cuLaunchKernel" && LAUNCH_REFUSED.contains(&code) =>
            {
                StopKind::Rejected
            }
            _ => kind,
        };
        Reply::Stopped(Stop::new(kind, failure))
    }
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
        let batch = (BATCH_BYTES / arena.record_bytes).clamp(1, BATCH);
        let shadow = driver.allocate(batch * arena.record_bytes)?;
        driver.upload(shadow, &vec![0; batch * arena.record_bytes])?;
        driver.synchronize()?;
        Ok(Launcher {
            shadow,
            arguments: arguments.collect(),
            transfers: Transfers::default(),
            records: driver.pin(batch * arena.record_bytes)?,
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
        driver.free(self.shadow)?;
        driver.unpin(self.records)
    }

    pub fn scratch(&self) -> u64 {
        self.working
    }

    /// Serves a series of loads, and tells the supervisor of each.
    pub fn series(
        &mut self,
        driver: &Driver,
        support: &mut Support,
        load: &Load<'_>,
        tell: impl Fn(&Reply),
    ) -> Result<Reply, Reply> {
        let mut image = load.image.to_vec();
        let mut quick: HashMap<&Patch, bool> = HashMap::new();
        for patch in &load.patches {
            for (at, word) in patch {
                image[*at..][..WORD_BYTES].copy_from_slice(word);
            }
            let patched = Load {
                image: &image,
                patches: Vec::new(),
                ..*load
            };
            let quick = quick.entry(patch).or_default();
            tell(&self.load(driver, support, patched, quick, || tell(&Reply::Launching))?);
            for (at, _) in patch {
                image[*at..][..WORD_BYTES].copy_from_slice(&load.image[*at..][..WORD_BYTES]);
            }
        }
        Ok(Reply::Done)
    }

    /// Serves one load. `launching` is called before each wait that the job's deadline covers.
    /// `quick` says whether this image's launches have been seen to be short.
    fn load(
        &mut self,
        driver: &Driver,
        support: &mut Support,
        load: Load<'_>,
        quick: &mut bool,
        launching: impl Fn(),
    ) -> Result<Reply, Reply> {
        let rejected = blame(StopKind::Rejected);
        let module = driver.load(load.image).map_err(&rejected)?;
        let function = driver
            .function(&module, &self.job.kernel)
            .map_err(&rejected)?;
        if self.job.shared_bytes > 0 {
            driver
                .allow_shared(function, self.job.shared_bytes)
                .map_err(&rejected)?;
        }
        if let Some(cluster) = self.job.cluster {
            driver
                .require_cluster(function, cluster)
                .map_err(&rejected)?;
        }
        let memory = [self.working, self.pristine];
        self.transfers =
            Transfers::new(driver, &module, &self.job, &self.arena, memory).map_err(&rejected)?;
        if load.registers > 0 && driver.registers(function).map_err(&rejected)? < load.registers {
            let cause = format!("the driver gave it fewer than {} registers", load.registers);
            return Err(Reply::Stopped(Stop::new(StopKind::Rejected, cause)));
        }

        let mut observed = Vec::with_capacity(load.launches);

        while observed.len() < load.launches {
            let count = if *quick {
                self.batch.min(load.launches - observed.len())
            } else {
                1
            };
            launching();
            let start = Instant::now();
            for slot in 0..count {
                self.queue(driver, support, function, slot)
                    .map_err(blame(StopKind::Fault))?;
            }
            self.collect(driver, support, count, &mut observed)?;
            *quick |= start.elapsed() < QUICK;
        }

        let code = load
            .read_back
            .map(|(address, length)| support.read(driver, address, length));
        let code = code.transpose().map_err(blame(StopKind::Unreadable))?;
        driver
            .unload(module)
            .map_err(|failure| Reply::Error(failure.into()))?;
        Ok(Reply::Loaded(observed, code.map(ByteBuf::from)))
    }

    fn queue(
        &mut self,
        driver: &Driver,
        support: &Support,
        function: Function,
        slot: usize,
    ) -> Result<(), Failure> {
        let Job {
            grid,
            block,
            shared_bytes,
            clock,
            ..
        } = self.job;
        let events = Some(&support.events[slot]).filter(|_| clock == Clock::Events);
        variables::queue(driver, &self.transfers.before)?;
        if let Some([start, _]) = events {
            // With the GPU kept busy, the events time the kernel and not the host's calls.
            driver.queue_launch(support.wait, threads(1), &[HEAD_START_CYCLES.to_le_bytes()])?;
            driver.queue_event(start)?;
        }
        driver.queue_launch(
            function,
            Shape {
                grid,
                block,
                shared_bytes,
            },
            &self.arguments,
        )?;
        if let Some([_, end]) = events {
            driver.queue_event(end)?;
        }
        variables::queue(driver, &self.transfers.after)?;
        let (mut at, mut restored) = ((slot * self.arena.record_bytes) as u64, 0);
        for range in &self.arena.watched {
            let [working, pristine] =
                [self.working, self.pristine].map(|base| move |at: usize| base + at as u64);
            if restored < range.start {
                driver.queue_copy(
                    working(restored),
                    pristine(restored),
                    range.start - restored,
                )?;
            }
            let words = (range.len() / WORD_BYTES) as u64;
            let arguments = [
                self.records.address() + at,
                self.shadow + at,
                working(range.start),
                pristine(range.start),
                words,
            ];
            driver.queue_launch(
                support.settle,
                threads(words),
                &arguments.map(u64::to_le_bytes),
            )?;
            (at, restored) = (at + range.len() as u64, range.end);
        }
        Ok(())
    }

    fn collect(
        &mut self,
        driver: &Driver,
        support: &Support,
        count: usize,
        observed: &mut Vec<Observed>,
    ) -> Result<(), Reply> {
        let (job, arena) = (&self.job, &self.arena);
        let records = driver
            .collect(&self.records)
            .map_err(blame(StopKind::Fault))?;
        for (record, events) in records
            .chunks(arena.record_bytes)
            .zip(&support.events)
            .take(count)
        {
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
        Ok(())
    }
}
