//! The worker's way through a series of loads.
//!
//! An image's first load goes step by step, so that a failure is blamed on the image that caused it.
//! Its later loads may overlap: while the GPU runs one, the host checks and reports the one before,
//! and has the driver parse the next. Only one kernel's code is ever launched or read at a time.

use std::collections::HashSet;
use std::ops::Range;
use std::time::{Duration, Instant};

use serde_bytes::ByteBuf;

use crate::arena::WORD_BYTES;
use crate::driver::{Driver, Failure, Function, Module};
use crate::launcher::{Batch, Launcher, LoadSoFar};
use crate::protocol::Reply;
use crate::support::Support;
use crate::tray::CHUNK_BYTES;
use crate::{Error, Extras, Load, Patch, Stop, StopKind};

/// Launches that take longer are not batched, so that each has the deadline to itself.
const QUICK: Duration = Duration::from_millis(2);
/// An overlapped load has one launch's deadline, which must be this many times what a load took.
const DEADLINE_ROOM: u32 = 20;

const OUT_OF_MEMORY: i32 = 2;
const LAUNCH_TIMEOUT: i32 = 702;
/// Uncorrectable memory and link errors.
const HARDWARE: [i32; 3] = [214, 220, 226];
/// A bad value, image or block size, no code for this GPU, too many cooperating blocks, and a bad
/// cluster size.
const LAUNCH_REFUSED: [i32; 6] = [1, 200, 209, 701, 720, 912];

pub struct LoadSeries<'a> {
    driver: &'a Driver,
    support: &'a Support,
    launcher: &'a mut Launcher,
    load: &'a Load<'a>,
    extras: &'a Extras,
    tell: &'a dyn Fn(&[Reply]),
    /// The image, and the patch that it holds.
    image: Vec<u8>,
    applied: &'a [(usize, [u8; WORD_BYTES])],
    /// The patches whose launches have been seen to be short.
    quick: HashSet<&'a Patch>,
    /// The next load's module, if it was loaded ahead.
    ahead: Option<Module>,
    /// A load that has ended, and that the supervisor has not heard of.
    unreported: Option<(Batch<'a>, LoadSoFar)>,
}

impl<'a> LoadSeries<'a> {
    /// `tell` sends the supervisor each load's result, and word of each wait that has a deadline.
    pub fn new(
        driver: &'a Driver,
        support: &'a Support,
        launcher: &'a mut Launcher,
        (load, extras): (&'a Load<'a>, &'a Extras),
        tell: &'a dyn Fn(&[Reply]),
    ) -> LoadSeries<'a> {
        LoadSeries {
            driver,
            support,
            launcher,
            load,
            extras,
            tell,
            image: load.image.to_vec(),
            applied: &[],
            quick: HashSet::new(),
            ahead: None,
            unreported: None,
        }
    }

    pub fn serve(mut self, overlap: bool) -> Result<Reply, Reply> {
        let load = self.load;
        let overlap = overlap
            && self.launcher.can_overlap()
            && !self.extras.written
            && self.extras.reports_at.is_none()
            && load.launches <= self.launcher.batch
            && load.read_back.is_none_or(|(_, bytes)| bytes <= CHUNK_BYTES);
        let mut proven = HashSet::new();
        for (index, patch) in load.patches.iter().enumerate() {
            let inputs = self.extras.inputs.get(index).copied().unwrap_or(0);
            let chosen = self.launcher.choose_inputs(self.driver, inputs);
            chosen.map_err(|failure| Reply::Error(failure.into()))?;
            let overlaps =
                |patch| proven.contains(patch) || (self.extras.overlap_all && !proven.is_empty());
            if overlaps(patch) {
                let next = load.patches.get(index + 1);
                let next = next.filter(|next| overlaps(next));
                self.overlapped(patch, next)?;
                continue;
            }
            self.report(None)?;
            let start = Instant::now();
            self.step_by_step(patch)?;
            if overlap && start.elapsed() < self.launcher.job.timeout / DEADLINE_ROOM {
                proven.insert(patch);
            }
        }
        self.report(None).map(|()| Reply::Done)
    }

    fn step_by_step(&mut self, patch: &'a Patch) -> Result<(), Reply> {
        let (driver, support, launches) = (self.driver, self.support, self.load.launches);
        let (module, function) = self.open(patch)?;
        let mut gathered = LoadSoFar::default();
        while gathered.launches.len() < launches {
            let (done, most) = match self.quick.contains(patch) {
                true => (gathered.launches.len(), self.launcher.batch),
                false => (gathered.launches.len(), 1),
            };
            let batch = self.batch(0, done..launches.min(done + most));
            (self.tell)(&[Reply::Launching]);
            let start = Instant::now();
            self.queue(function, &batch, &mut gathered)?;
            self.wait(&batch, &mut gathered)?;
            self.launcher
                .observe(driver, support, &batch, &mut gathered)?;
            if start.elapsed() < QUICK {
                self.quick.insert(patch);
            }
        }
        let scratch = gathered
            .launches
            .last()
            .map_or(0, |observed| observed.scratch);
        let place = self.extras.place(self.load.read_back, scratch);
        let code = place.map(|place| self.read(place));
        let code = code.transpose().map_err(blame(StopKind::Unreadable))?;
        self.unload(module)?;
        (self.tell)(&[gathered.finish(code)]);
        Ok(())
    }

    fn overlapped(&mut self, patch: &'a Patch, next: Option<&'a Patch>) -> Result<(), Reply> {
        let (driver, support) = (self.driver, self.support);
        let tray = self
            .unreported
            .as_ref()
            .map_or(0, |(last, _)| 1 - last.tray);
        let (batch, mut gathered) = (
            self.batch(tray, 0..self.load.launches),
            LoadSoFar::default(),
        );
        let queued = self.open(patch).and_then(|(module, function)| {
            self.queue(function, &batch, &mut gathered)?;
            if let Some(place) = self.load.read_back {
                let read = self.launcher.queue_read(driver, support, tray, place);
                read.map_err(blame(StopKind::Fault))?;
            }
            Ok(module)
        });
        // The supervisor blames the first load that it has not heard of.
        self.report(Some(Reply::Launching))?;
        let module = queued?;
        // An error here may be the running kernel's. If it is not, it will come again in its turn.
        self.ahead = next.and_then(|next| self.load_module(next).ok());
        self.wait(&batch, &mut gathered)?;
        self.unreported = Some((batch, gathered));
        self.unload(module)
    }

    /// Tells of the load that is still unreported, if any, and `then` this.
    fn report(&mut self, then: Option<Reply>) -> Result<(), Reply> {
        let mut replies = Vec::new();
        if let Some((batch, mut gathered)) = self.unreported.take() {
            self.launcher
                .observe(self.driver, self.support, &batch, &mut gathered)?;
            let code = |(_, bytes)| ByteBuf::from(self.launcher.code(batch.tray, bytes));
            replies.push(gathered.finish(self.load.read_back.map(code)));
        }
        replies.extend(then);
        (self.tell)(&replies);
        Ok(())
    }

    fn load_module(&mut self, patch: &'a Patch) -> Result<Module, Failure> {
        for (at, _) in std::mem::replace(&mut self.applied, patch) {
            self.image[*at..][..WORD_BYTES].copy_from_slice(&self.load.image[*at..][..WORD_BYTES]);
        }
        for (at, word) in patch {
            self.image[*at..][..WORD_BYTES].copy_from_slice(word);
        }
        self.driver.load(&self.image)
    }

    fn open(&mut self, patch: &'a Patch) -> Result<(Module, Function), Reply> {
        let (driver, registers, rejected) =
            (self.driver, self.load.registers, blame(StopKind::Rejected));
        let module = match self.ahead.take() {
            Some(module) => module,
            None => self.load_module(patch).map_err(&rejected)?,
        };
        let function = self.launcher.function(driver, &module).map_err(&rejected)?;
        if registers > 0 && driver.registers(function).map_err(&rejected)? < registers {
            let cause = format!("the driver gave it fewer than {registers} registers");
            return Err(Reply::Stopped(Stop::new(StopKind::Rejected, cause)));
        }
        Ok((module, function))
    }

    fn batch(&self, tray: usize, launches: Range<usize>) -> Batch<'a> {
        Batch {
            tray,
            launches,
            extras: self.extras,
        }
    }

    fn queue(
        &mut self,
        function: Function,
        batch: &Batch<'_>,
        gathered: &mut LoadSoFar,
    ) -> Result<(), Reply> {
        let queued = self
            .launcher
            .queue(self.driver, self.support, function, batch, gathered);
        queued.map_err(blame(StopKind::Fault))
    }

    fn wait(&mut self, batch: &Batch<'_>, gathered: &mut LoadSoFar) -> Result<(), Reply> {
        let ended = self.launcher.wait(self.driver, batch.tray);
        ended.map_err(blame(StopKind::Fault))?;
        self.launcher
            .read_stopwatch(self.driver, self.support, gathered)
    }

    fn read(&mut self, (address, length): (u64, usize)) -> Result<ByteBuf, Failure> {
        let mut code = ByteBuf::with_capacity(length);
        while code.len() < length {
            let bytes = CHUNK_BYTES.min(length - code.len());
            let place = (address + code.len() as u64, bytes);
            self.launcher
                .queue_read(self.driver, self.support, 0, place)?;
            self.launcher.wait(self.driver, 0)?;
            code.extend(self.launcher.code(0, bytes));
        }
        Ok(code)
    }

    fn unload(&self, module: Module) -> Result<(), Reply> {
        self.driver
            .unload(module)
            .map_err(|failure| Reply::Error(failure.into()))
    }
}

/// Blames a failed call on the image, unless its code points elsewhere.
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
                if failure.call.starts_with("cuLaunchKernel") && LAUNCH_REFUSED.contains(&code) =>
            {
                StopKind::Rejected
            }
            _ => kind,
        };
        Reply::Stopped(Stop::new(kind, failure))
    }
}
