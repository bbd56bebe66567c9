//! Starts workers, gives them deadlines, and replaces them.

use std::borrow::Cow;
use std::io::{self, BufReader, ErrorKind, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustix::process::Signal;
use wait_timeout::ChildExt;

use crate::protocol::{Reply, Request, receive, send};
use crate::scene::placement::{Granted, Wish};
use crate::{
    Details, Device, Error, Extras, Inputs, Job, Launch, Load, Loaded, Patch, Scene, Snapshot,
    Stop, StopKind, Telemetry,
};

/// How long the driver may take over anything but a launch.
const DRIVER_DEADLINE: Duration = Duration::from_secs(120);
/// How long a killed worker may take to leave the GPU.
const EXIT_DEADLINE: Duration = Duration::from_secs(20);
/// How often a wait looks whether it has been cancelled.
const GLANCE: Duration = Duration::from_millis(100);
/// Set to 1, it rules out dependent launches.
const PLAIN_VARIABLE: &str = "FLIPPER_PLAIN_LAUNCH";
/// So many new workers may fail to get the addresses of a scene. On most machines each lies elsewhere.
const PLACING_ATTEMPTS: usize = 4;
/// The signals that no crash gives.
const FROM_OUTSIDE: [Signal; 5] = [
    Signal::KILL,
    Signal::TERM,
    Signal::INT,
    Signal::HUP,
    Signal::QUIT,
];

/// A GPU, reached through a worker process.
///
/// The worker dies with the thread that started it, so a `Gpu` stays on one thread.
pub struct Gpu {
    command: fn() -> Command,
    device: Device,
    job: Option<Job>,
    inputs: Vec<Inputs>,
    scene: Option<Scene>,
    /// Whether a worker has had this scene.
    is_placed: bool,
    /// Whether every attempt at some scene has failed, so that new workers seem to lie alike.
    retries_are_futile: bool,
    overlap: bool,
    /// The first worker, while it makes its context.
    entering: Option<Worker>,
    worker: Option<Worker>,
    cancelled: Arc<AtomicBool>,
    /// What a worker was loading when it was killed, until that has been loaded in peace.
    suspect: Option<Patch>,
}

/// The supervisor's end of a worker's socket. Reading fails at the deadline, or once cancelled.
struct Socket {
    stream: UnixStream,
    deadline: Instant,
    cancelled: Arc<AtomicBool>,
}

struct Worker {
    child: Child,
    socket: BufReader<Socket>,
    frame: Vec<u8>,
    /// The scratch word's address, once the worker has the job.
    scratch: Option<u64>,
    last_buffers: Arc<Snapshot>,
    granted: Granted,
}

impl Gpu {
    /// Finds GPU `number`, and returns while its worker still makes a context there. `command` must
    /// give a program that calls [`serve`](crate::serve). Every call ends soon after `cancelled` is
    /// set, with [`Error::Cancelled`].
    pub fn find(
        command: fn() -> Command,
        number: u32,
        cancelled: Arc<AtomicBool>,
    ) -> Result<Gpu, Error> {
        let plain = std::env::var_os(PLAIN_VARIABLE).is_some_and(|value| value == "1");
        let start = || {
            Worker::start(
                command,
                number,
                plain.then_some(false),
                Wish::default(),
                &cancelled,
            )
        };
        let (worker, device) = again_if_killed(start)?;
        Ok(Gpu {
            command,
            device,
            job: None,
            inputs: Vec::new(),
            scene: None,
            is_placed: false,
            retries_are_futile: false,
            overlap: false,
            entering: Some(worker),
            worker: None,
            cancelled,
            suspect: None,
        })
    }

    /// Waits until the worker has its context. Only then is [`Device::dependent_launch`] known.
    pub fn enter(&mut self) -> Result<(), Error> {
        again_if_killed(|| self.worker().map(drop))
    }

    /// The GPU and its driver.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The GPU's state now, if the machine tells anything of it.
    pub fn telemetry(&mut self) -> Result<Option<Telemetry>, Error> {
        // Once there is a job, the caller must hear that its addresses are gone.
        let reply = match self.job {
            Some(_) => self.ask(&Request::Telemetry),
            None => again_if_killed(|| self.ask(&Request::Telemetry)),
        };
        match reply? {
            Reply::Telemetry(telemetry) => Ok(telemetry.map(|boxed| *boxed)),
            _ => Err(out_of_order()),
        }
    }

    /// What CUDA events give for some launches of a kernel that does nothing, in nanoseconds.
    pub fn time_empty_launches(&mut self) -> Result<Vec<f64>, Error> {
        match self.ask(&Request::TimeEmptyLaunches)? {
            Reply::Nanoseconds(times) => Ok(times),
            _ => Err(out_of_order()),
        }
    }

    /// Has the driver compile PTX for this GPU, and gives the cubin. Nothing is launched.
    pub fn compile(&mut self, ptx: &str) -> Result<Vec<u8>, Error> {
        match again_if_killed(|| self.ask(&Request::Compile(ptx))) {
            Ok(Reply::Compiled(cubin)) => Ok(cubin.into_vec()),
            other => {
                self.worker = None;
                Err(other.err().unwrap_or_else(out_of_order))
            }
        }
    }

    /// Sets the job for the loads that follow, with other inputs that [`Extras::inputs`] can choose.
    pub fn prepare(&mut self, job: Job, inputs: Vec<Inputs>) {
        (self.job, self.inputs, self.overlap) = (Some(job), inputs, false);
        (self.scene, self.is_placed) = (None, false);
        if let Some(worker) = &mut self.worker {
            worker.scratch = None;
        }
    }

    /// Sets a job that was recorded in a program, with the memory that it had there.
    pub fn prepare_recorded(&mut self, job: Job, scene: Scene) {
        self.prepare(job, Vec::new());
        self.scene = Some(scene);
    }

    /// Lets the worker load an image again while the last is still running, until the next job.
    /// That is quicker, but with some drivers it moves the code.
    pub fn overlap_loads(&mut self, overlap: bool) {
        self.overlap = overlap;
    }

    /// The address of the bytes that instrumented code may write. It can change after a [`Stop`].
    pub fn scratch(&mut self) -> Result<u64, Error> {
        if let Some(scratch) = self.worker.as_ref().and_then(|worker| worker.scratch) {
            return Ok(scratch);
        }
        self.place()?;
        let (Some(mut worker), Some(job)) = (self.worker.take(), &self.job) else {
            return Err(out_of_order());
        };
        let Reply::Prepared { scratch } = worker.ask(&Request::Prepare(
            Cow::Borrowed(job),
            Cow::Borrowed(&self.inputs),
            self.scene.clone(),
        ))?
        else {
            return Err(out_of_order());
        };
        self.is_placed = true;
        Ok(*self.worker.insert(worker).scratch.insert(scratch))
    }

    /// Makes each load in turn and hands it to `each`, as far as the first that stops.
    /// After a [`Stop`], the next call has a new worker. A worker that is killed from outside gives
    /// [`Error::Killed`], and a [`Stop`] only if that recurs when the same patch is tried again.
    pub fn load(
        &mut self,
        load: Load<'_>,
        extras: &Extras,
        mut each: impl FnMut(Loaded, Details),
    ) -> Result<Option<Stop>, Error> {
        match self.scratch() {
            // Later it would be blamed on a mutant.
            Err(Error::Unplaced(cause)) if !self.is_placed => {
                return Ok(Some(Stop::new(StopKind::Rejected, cause)));
            }
            prepared => prepared?,
        };
        let (Some(mut worker), Some(job)) = (self.worker.take(), &self.job) else {
            return Err(out_of_order());
        };
        let (extras, overlap, mut done) = (Cow::Borrowed(extras), self.overlap, 0);
        let request = Request::Load {
            load,
            extras,
            overlap,
        };
        let stop = worker.load(&request, job.timeout, |loaded, details| {
            done += 1;
            each(loaded, details)
        });
        let Request::Load { load, .. } = request else {
            return Err(out_of_order());
        };
        let stop = match (stop, load.patches.get(done)) {
            (Err(Error::Killed(signal)), Some(patch)) => {
                if self.suspect.replace(patch.clone()).as_ref() != Some(patch) {
                    return Err(Error::Killed(signal));
                }
                let cause = format!(
                    "the worker was killed by signal {signal} both times that it was tried"
                );
                Some(Stop::new(StopKind::Fault, cause))
            }
            (stop, _) => stop?,
        };
        self.suspect
            .take_if(|suspect| load.patches.contains(suspect));
        match stop {
            None => self.worker = Some(worker),
            Some(_) => drop(worker.stop()?),
        }
        Ok(stop)
    }

    /// Has the worker leave the GPU, which takes a while. Dropping this waits until it has.
    pub fn dismiss(&mut self) {
        if let Some(worker) = &mut self.worker {
            worker.child.kill().ok();
        }
    }

    /// Gets a worker, which has the addresses of the scene if there is a scene.
    fn place(&mut self) -> Result<(), Error> {
        let Some(scene) = self.scene.clone() else {
            return self.worker().map(drop);
        };
        let attempts = if self.retries_are_futile {
            1
        } else {
            PLACING_ATTEMPTS
        };
        for _ in 0..attempts + usize::from(self.worker.is_some()) {
            let worker = self.worker()?;
            if worker.granted.suits(&scene) {
                return Ok(());
            }
            worker.stop()?;
            self.worker = None;
        }
        self.retries_are_futile = true;
        Err(Error::Unplaced(format!(
            "the driver does not grant the addresses that it was recorded at, from {:#x}; if it \
             was captured on another machine, capture it on this one",
            scene.regions.first().map_or(0, |region| region.address)
        )))
    }

    /// A worker that fails is not asked again.
    fn ask(&mut self, request: &Request<'_>) -> Result<Reply, Error> {
        let reply = self.worker()?.ask(request);
        reply.inspect_err(|_| self.worker = None)
    }

    fn worker(&mut self) -> Result<&mut Worker, Error> {
        let worker = match self.worker.take() {
            Some(worker) => worker,
            None => self.entered_worker()?,
        };
        Ok(self.worker.insert(worker))
    }

    fn entered_worker(&mut self) -> Result<Worker, Error> {
        let mut worker = match self.entering.take() {
            Some(worker) => worker,
            None => self.further_worker()?,
        };
        match worker.hear()? {
            Reply::Entered { dependent, granted } => {
                (self.device.dependent_launch, worker.granted) = (Some(dependent), granted);
                Ok(worker)
            }
            Reply::NeedsPlain if self.device.dependent_launch.is_none() => {
                worker.stop()?;
                self.device.dependent_launch = Some(false);
                self.entered_worker()
            }
            _ => Err(out_of_order()),
        }
    }

    fn further_worker(&self) -> Result<Worker, Error> {
        let (worker, device) = Worker::start(
            self.command,
            self.device.number,
            self.device.dependent_launch,
            self.scene.as_ref().map(Wish::of).unwrap_or_default(),
            &self.cancelled,
        )?;
        match device == self.device {
            true => Ok(worker),
            false => Err(Error::Failed(
                "the GPU or its driver changed in mid-run".into(),
            )),
        }
    }
}

fn again_if_killed<T>(mut attempt: impl FnMut() -> Result<T, Error>) -> Result<T, Error> {
    match attempt() {
        Err(Error::Killed(_)) => attempt(),
        result => result,
    }
}

fn out_of_order() -> Error {
    Error::Failed("the worker and its supervisor are out of step".into())
}

fn is_timeout(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut)
}

impl Read for Socket {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        while !self.cancelled.load(Ordering::Relaxed) {
            match self.stream.read(bytes) {
                Err(error) if is_timeout(&error) && Instant::now() < self.deadline => {}
                result => return result,
            }
        }
        Err(io::Error::other(Error::Cancelled))
    }
}

impl Worker {
    fn start(
        program: fn() -> Command,
        number: u32,
        dependent: Option<bool>,
        wish: Wish,
        cancelled: &Arc<AtomicBool>,
    ) -> Result<(Worker, Device), Error> {
        let failed = |error| Error::Failed(format!("cannot start the worker: {error}"));
        let (ours, theirs) = UnixStream::pair().map_err(failed)?;
        ours.set_write_timeout(Some(DRIVER_DEADLINE))
            .map_err(failed)?;
        let mut command = program();
        let child = command
            .stdin(OwnedFd::from(theirs))
            .stdout(io::stderr())
            // Each of these would run other code than the image's, or wait on a fault for ever.
            .env_remove("CUDA_FORCE_PTX_JIT")
            .env_remove("CUDA_FORCE_JIT")
            .env_remove("CUDA_DEVICE_WAITS_ON_EXCEPTION")
            // With this, a hang would come before the word that a launch has begun.
            .env_remove("CUDA_LAUNCH_BLOCKING")
            // With one work queue, a launch would wait for the work that is meant to run beside it.
            .env_remove("CUDA_DEVICE_MAX_CONNECTIONS")
            // All copies go through one stream, and each further queue slows the start of CUDA.
            .env("CUDA_DEVICE_MAX_COPY_CONNECTIONS", "1")
            .env("CUDA_CACHE_DISABLE", "1")
            .spawn()
            .map_err(failed)?;
        // The command holds the worker's end open, which would hide its death.
        drop(command);
        let mut worker = Worker {
            child,
            socket: BufReader::new(Socket {
                stream: ours,
                deadline: Instant::now(),
                cancelled: cancelled.clone(),
            }),
            frame: Vec::new(),
            scratch: None,
            last_buffers: Arc::default(),
            granted: Granted::default(),
        };
        match worker.ask(&Request::Open {
            number,
            dependent,
            wish,
        })? {
            Reply::Found(device) => Ok((worker, *device)),
            _ => Err(out_of_order()),
        }
    }

    fn receive(&mut self, deadline: Duration) -> io::Result<Reply> {
        let socket = self.socket.get_mut();
        socket.stream.set_read_timeout(Some(deadline.min(GLANCE)))?;
        socket.deadline = Instant::now() + deadline;
        receive(&mut self.socket, &mut self.frame)
    }

    fn request(&mut self, request: &Request<'_>) -> io::Result<Reply> {
        send(&self.socket.get_ref().stream, &[request])?;
        self.receive(DRIVER_DEADLINE)
    }

    fn ask(&mut self, request: &Request<'_>) -> Result<Reply, Error> {
        let received = self.request(request);
        self.unless_failed(received)
    }

    /// Waits for a further reply to the last request.
    fn hear(&mut self) -> Result<Reply, Error> {
        let received = self.receive(DRIVER_DEADLINE);
        self.unless_failed(received)
    }

    fn unless_failed(&mut self, received: io::Result<Reply>) -> Result<Reply, Error> {
        match received {
            Ok(Reply::Error(error)) => Err(error),
            Ok(reply) => Ok(reply),
            Err(error) => Err(Error::Failed(self.lost(&error)?)),
        }
    }

    fn load(
        &mut self,
        request: &Request<'_>,
        timeout: Duration,
        mut each: impl FnMut(Loaded, Details),
    ) -> Result<Option<Stop>, Error> {
        let mut reply = self.request(request);
        let mut launched = false;
        loop {
            launched = match reply {
                Ok(Reply::Launching) => true,
                Ok(Reply::Loaded(observed, code, details)) => {
                    let launches = observed.into_iter().map(|launch| {
                        if let Some(buffers) = launch.buffers {
                            self.last_buffers = Arc::new(buffers);
                        }
                        let buffers = self.last_buffers.clone();
                        Launch {
                            time: launch.time,
                            scratch: launch.scratch,
                            buffers,
                        }
                    });
                    each(
                        Loaded {
                            launches: launches.collect(),
                            code: code.map(|code| code.into_vec()),
                        },
                        *details,
                    );
                    false
                }
                _ => break,
            };
            reply = self.receive(if launched { timeout } else { DRIVER_DEADLINE });
        }
        let (kind, cause) = match reply {
            Ok(Reply::Done) => return Ok(None),
            Ok(Reply::Stopped(stop)) => return Ok(Some(stop)),
            Ok(Reply::Error(error)) => return Err(error),
            Ok(_) => return Err(out_of_order()),
            Err(error) if launched && is_timeout(&error) => (
                StopKind::Hang,
                format!("a launch did not end within {timeout:?}"),
            ),
            Err(error) if launched => (StopKind::Fault, self.lost(&error)?),
            Err(error) if is_timeout(&error) => return Err(Error::Failed(self.lost(&error)?)),
            Err(error) => (StopKind::Rejected, self.lost(&error)?),
        };
        Ok(Some(Stop::new(kind, cause)))
    }

    /// Says how the driver lost a worker that gave no reply, or fails if it was not the driver.
    fn lost(&mut self, error: &io::Error) -> Result<String, Error> {
        let status = self.stop()?;
        if self.socket.get_ref().cancelled.load(Ordering::Relaxed) {
            return Err(Error::Cancelled);
        }
        let is_foreign = |signal: &i32| FROM_OUTSIDE.map(Signal::as_raw).contains(signal);
        if let Some(signal) = status
            .signal()
            .filter(|signal| is_foreign(signal) && !is_timeout(error))
        {
            return Err(Error::Killed(signal));
        }
        Ok(match is_timeout(error) {
            true => format!("the driver did not answer within {DRIVER_DEADLINE:?}"),
            false => format!("the worker died inside the driver ({status})"),
        })
    }

    fn stop(&mut self) -> Result<std::process::ExitStatus, Error> {
        let status = self
            .child
            .kill()
            .and_then(|()| self.child.wait_timeout(EXIT_DEADLINE));
        status.ok().flatten().ok_or_else(|| {
            Error::Failed(format!(
                "worker {} was killed but has not left the GPU; nothing more is launched",
                self.child.id()
            ))
        })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // Where it matters that the worker has gone, `stop` was called and its error reported.
        let _ = self.stop();
    }
}
