//! The worker's own kernels, from `support.cu`.

use std::ops::Range;

use cudarc::driver::sys::CUdevice_attribute;

use crate::arena::WORD_BYTES;
use crate::driver::{Attribute, Driver, Event, Failure, Function, Module, Shape, SideStream};
use crate::{Builder, Device, Error, Poison};

/// The most launches that are queued before the host waits.
pub const BATCH: usize = 16;
/// Long enough for the host to queue an event, a launch and another event behind it.
const HEAD_START_CYCLES: u32 = 100_000;
/// The end of the stack that `scrub_stack` leaves to the rounding of its own frame.
const STACK_SLACK: usize = 32;
/// So many blocks of 256 threads fill a multiprocessor of any architecture.
const BLOCKS_TO_FILL: u32 = 8;

/// The share of a multiprocessor's memory that is shared memory while `crowd` runs there. It cannot
/// change until then, so a smaller one would keep a kernel that needs more from starting.
const CROWD_CARVEOUT: u32 = 100;

/// The cubin for each major architecture.
const CUBINS: [(u16, &[u8]); 7] = [
    (6, include_bytes!("../cubins/sm_61.cubin")),
    (7, include_bytes!("../cubins/sm_75.cubin")),
    (8, include_bytes!("../cubins/sm_80.cubin")),
    (9, include_bytes!("../cubins/sm_90.cubin")),
    (10, include_bytes!("../cubins/sm_100.cubin")),
    (11, include_bytes!("../cubins/sm_110.cubin")),
    (12, include_bytes!("../cubins/sm_120.cubin")),
];
/// Those that take their place on a driver before 580. Pascal's is from CUDA 12 anyway.
const OLDER_CUBINS: [(u16, &[u8]); 5] = [
    (7, include_bytes!("../cubins/12.8/sm_75.cubin")),
    (8, include_bytes!("../cubins/12.8/sm_80.cubin")),
    (9, include_bytes!("../cubins/12.8/sm_90.cubin")),
    (10, include_bytes!("../cubins/12.8/sm_100.cubin")),
    (12, include_bytes!("../cubins/12.8/sm_120.cubin")),
];

/// A part of the memory that is recorded and restored after a launch.
pub struct Settling {
    /// Where the host reads it, and the GPU's copy of that.
    pub record: u64,
    pub shadow: u64,
    /// The memory itself, and what it is restored from.
    pub working: u64,
    pub pristine: u64,
    pub bytes: usize,
    /// The host's word that is set if the record changes, other than in the bytes of the `clock`.
    pub changed: u64,
    pub clock: Range<usize>,
}

/// What the worker sets up once, before any mutant, so that it never moves a mutant's code.
pub struct Support {
    module: Module,
    copy: Function,
    wait: Function,
    settle: Function,
    scrub: (Function, Shape),
    scrub_stack: Function,
    scrub_registers: Function,
    scrub_buffer: Function,
    crowd: Function,
    /// The start and the end of `crowd`.
    crowd_events: [Event; 2],
    /// The size of the L2 cache.
    pub cache_bytes: usize,
    multiprocessors: u32,
    clock_khz: u32,
    /// Whether dependent launches are used.
    pub starts_early: bool,
    /// A start and an end for each launch of a batch.
    pub events: Vec<[Event; 2]>,
    /// And for the batch as a whole.
    pub batch_events: [Event; 2],
}

impl Support {
    pub fn new(driver: &Driver, device: &Device) -> Result<Support, Error> {
        let sm = device.sm;
        let builders = [Builder::choose(Some(device))?, Builder::newest_for(device)];
        let (_, image) = OLDER_CUBINS
            .iter()
            .filter(|_| builders.contains(&Builder::Cuda12))
            .chain(&CUBINS)
            .find(|(major, _)| *major == sm / 10)
            .ok_or_else(|| {
                Error::Failed(format!(
                    "flipper runs on sm_61 and on sm_75 to sm_121, and this GPU is sm_{sm}"
                ))
            })?;
        let module = driver.load(&Vec::from(*image)).map_err(|failure| {
            Error::Failed(format!(
                "the driver refuses flipper's own kernels: {failure}"
            ))
        })?;
        let scrub = driver.function(&module, "scrub")?;
        let everywhere = Shape {
            grid: [device.multiprocessors, 1, 1],
            block: [1024, 1, 1],
            shared_bytes: device.most_shared_bytes(driver)?,
        };
        driver.allow_shared(scrub, everywhere.shared_bytes)?;
        let crowd = driver.function(&module, "crowd")?;
        driver.prefer_carveout(crowd, CROWD_CARVEOUT)?;
        let cache = CUdevice_attribute::CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE as i32;
        let cache_bytes = driver.device_attribute(driver.device(device.number)?, cache)? as usize;
        let pair = |_| Ok([driver.event()?, driver.event()?]);
        Ok(Support {
            copy: driver.function(&module, "copy")?,
            wait: driver.function(&module, "wait")?,
            settle: driver.function(&module, "settle")?,
            scrub: (scrub, everywhere),
            scrub_stack: driver.function(&module, "scrub_stack")?,
            scrub_registers: driver.function(&module, "scrub_registers")?,
            scrub_buffer: driver.function(&module, "scrub_buffer")?,
            crowd,
            crowd_events: [driver.event()?, driver.event()?],
            cache_bytes: cache_bytes.next_multiple_of(WORD_BYTES),
            multiprocessors: device.multiprocessors,
            clock_khz: device.clock_khz,
            batch_events: [driver.event()?, driver.event()?],
            starts_early: device.dependent_launch == Some(true),
            events: (0..BATCH).map(pair).collect::<Result<_, Failure>>()?,
            module,
        })
    }

    /// The kernel that restores a scene. Only a job with a scene loads it, before its first image.
    pub fn sweep(&self, driver: &Driver) -> Result<Function, Failure> {
        driver.function(&self.module, "sweep")
    }

    /// A launch of so many full blocks.
    pub fn blocks(count: u32) -> Shape {
        threads(256 * u64::from(count))
    }

    /// Tries the dependent launch, if that is to be used: it must see what the kernel before it wrote.
    pub fn can_settle(&self, driver: &Driver) -> bool {
        const WRITTEN: [u8; WORD_BYTES] = [0xa5; WORD_BYTES];
        let attempt = || -> Result<bool, Failure> {
            let (memory, mut record) = (
                driver.allocate(4 * WORD_BYTES)?,
                driver.pin(2 * WORD_BYTES)?,
            );
            let [source, shadow, working, pristine] =
                [0, 1, 2, 3].map(|word| memory + word * WORD_BYTES as u64);
            driver.upload(memory, &[&WRITTEN[..], &[0; 3 * WORD_BYTES]].concat())?;
            self.queue_copy(driver, working, source, WORD_BYTES)?;
            let part = Settling {
                record: record.lend(),
                shadow,
                working,
                pristine,
                bytes: WORD_BYTES,
                changed: record.lend() + WORD_BYTES as u64,
                clock: 0..0,
            };
            self.queue_settle(driver, part, true)?;
            driver.reclaim(&mut record)?;
            let saw_it = record.bytes()[..WORD_BYTES] == WRITTEN;
            driver.unpin(record)?;
            driver.free(memory).map(|()| saw_it)
        };
        !self.starts_early || attempt().unwrap_or(false)
    }

    /// Copies with a kernel, since the driver's own copies refuse code addresses.
    pub fn queue_copy(
        &self,
        driver: &Driver,
        to: u64,
        from: u64,
        bytes: usize,
    ) -> Result<(), Failure> {
        let words = (bytes / WORD_BYTES) as u64;
        let arguments = [to, from, words].map(u64::to_le_bytes);
        driver.queue_launch(self.copy, threads(words), &arguments)
    }

    /// Keeps the GPU busy, so that events time the next kernel and not the host's calls.
    pub fn queue_wait(&self, driver: &Driver) -> Result<(), Failure> {
        driver.queue_launch(self.wait, threads(1), &[HEAD_START_CYCLES.to_le_bytes()])
    }

    /// Poisons every multiprocessor's shared memory.
    pub fn queue_scrub(&self, driver: &Driver, poison: Poison) -> Result<(), Failure> {
        let (scrub, shape) = self.scrub;
        let words = shape.shared_bytes / WORD_BYTES as u32;
        driver.queue_launch(scrub, shape, &[words, poison.word()].map(u32::to_le_bytes))
    }

    pub fn queue_wait_ns(&self, driver: &Driver, nanoseconds: f64) -> Result<(), Failure> {
        let cycles = self.cycles(nanoseconds);
        driver.queue_launch(self.wait, threads(1), &[cycles.to_le_bytes()])
    }

    /// Poisons all the local memory that `function` could use, for every thread that the GPU holds.
    pub fn queue_scrub_stack(
        &self,
        driver: &Driver,
        function: Function,
        poison: Poison,
    ) -> Result<(), Failure> {
        let frame = driver.local_bytes(function)? as usize;
        let stack = driver.stack_bytes(frame.next_multiple_of(WORD_BYTES) + STACK_SLACK)?;
        let words = ((stack - STACK_SLACK) / size_of::<u32>()) as u32;
        let shape = threads(u64::from(256 * BLOCKS_TO_FILL * self.multiprocessors));
        driver.queue_launch(
            self.scrub_stack,
            shape,
            &[words, poison.word()].map(u32::to_le_bytes),
        )
    }

    pub fn queue_scrub_registers(&self, driver: &Driver, poison: Poison) -> Result<(), Failure> {
        let shape = threads(u64::from(256 * self.multiprocessors));
        let arguments: [&[u8]; 2] = [&0u64.to_le_bytes(), &poison.word().to_le_bytes()];
        driver.queue_launch(self.scrub_registers, shape, &arguments)
    }

    pub fn queue_scrub_buffer(
        &self,
        driver: &Driver,
        address: u64,
        bytes: u64,
        poison: Poison,
    ) -> Result<(), Failure> {
        let arguments: [&[u8]; 3] = [
            &address.to_le_bytes(),
            &bytes.to_le_bytes(),
            &poison.word().to_le_bytes(),
        ];
        driver.queue_launch(self.scrub_buffer, threads(bytes.div_ceil(4)), &arguments)
    }

    /// Starts a block on each multiprocessor that reads and writes all over the `ballast`.
    pub fn queue_crowd(
        &self,
        driver: &Driver,
        stream: &SideStream,
        ballast: u64,
        nanoseconds: f64,
    ) -> Result<(), Failure> {
        let words = (2 * self.cache_bytes / size_of::<u32>()) as u64;
        let arguments = [ballast, words, self.cycles(nanoseconds).into()].map(u64::to_le_bytes);
        let shape = Support::blocks(self.multiprocessors);
        driver.queue_aside(stream, &self.crowd_events, self.crowd, shape, &arguments)
    }

    /// Has what is queued next wait until those blocks have ended.
    pub fn queue_end_of_crowd(&self, driver: &Driver) -> Result<(), Failure> {
        driver.queue_wait_for(&self.crowd_events[1])
    }

    fn cycles(&self, nanoseconds: f64) -> u32 {
        (nanoseconds * f64::from(self.clock_khz) / 1e6) as u32
    }

    /// Records and restores memory. Straight `after_kernel`, it can start as that kernel exits.
    pub fn queue_settle(
        &self,
        driver: &Driver,
        part: Settling,
        after_kernel: bool,
    ) -> Result<(), Failure> {
        let words = (part.bytes / WORD_BYTES) as u64;
        let arguments = [
            part.record,
            part.shadow,
            part.working,
            part.pristine,
            words,
            part.changed,
            part.clock.start.div_ceil(WORD_BYTES) as u64,
            (part.clock.end / WORD_BYTES) as u64,
        ]
        .map(u64::to_le_bytes);
        match after_kernel && self.starts_early {
            true => driver.queue_launch_as(
                &[Attribute::DEPENDENT],
                self.settle,
                threads(words),
                &arguments,
            ),
            false => driver.queue_launch(self.settle, threads(words), &arguments),
        }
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
