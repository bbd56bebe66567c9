//! The worker process: the only one that starts CUDA.

use std::io::{self, BufReader};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use rustix::process::{Signal, set_parent_process_death_signal};

use crate::compiler::compile;
use crate::driver::{Driver, Failure};
use crate::launcher::Launcher;
use crate::protocol::{Reply, Request, receive, send};
use crate::scene::placement::{self, Granted, Wish};
use crate::series::LoadSeries;
use crate::stopwatch::time_empty_launches;
use crate::support::Support;
use crate::{Device, Error, Telemetry, telemetry};

const OUT_OF_MEMORY: i32 = 2;

struct Worker {
    driver: Driver,
    device: Device,
    support: Support,
    launcher: Option<Launcher>,
}

/// Serves a [`Gpu`](crate::Gpu) on standard input, until it leaves or something goes wrong.
pub fn serve() -> io::Result<()> {
    // A kernel that never ends must not outlive a supervisor that was killed.
    set_parent_process_death_signal(Some(Signal::KILL))?;
    let stream = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let (mut reader, mut frame) = (BufReader::new(&stream), Vec::new());
    let Request::Open {
        number,
        dependent,
        wish,
    } = receive(&mut reader, &mut frame)?
    else {
        return Err(io::Error::other("the first request must open a GPU"));
    };
    let (driver, mut device) = match find(number) {
        Ok(found) => found,
        Err(error) => return send(&stream, &[Reply::Error(error)]),
    };
    device.dependent_launch = dependent;
    send(&stream, &[Reply::Found(device.clone().into())])?;
    let (mut worker, granted) = match Worker::enter(driver, device, wish) {
        Ok(entered) => entered,
        Err(error) => return send(&stream, &[Reply::Error(error)]),
    };
    if dependent.is_none() && !worker.support.can_settle(&worker.driver) {
        return send(&stream, &[Reply::NeedsPlain]);
    }
    let dependent = worker.support.starts_early;
    send(&stream, &[Reply::Entered { dependent, granted }])?;
    loop {
        match worker.answer(receive(&mut reader, &mut frame)?, &stream) {
            Ok(reply) => send(&stream, &[reply])?,
            Err(last) => return send(&stream, &[last]),
        }
    }
}

fn find(number: u32) -> Result<(Driver, Device), Error> {
    let driver = Driver::open()?;
    let device = Device::find(&driver, number)?;
    Ok((driver, device))
}

impl Worker {
    fn enter(driver: Driver, mut device: Device, wish: Wish) -> Result<(Worker, Granted), Error> {
        device.enter(&driver)?;
        let granted = wish.obtain(&driver)?;
        // Starting NVML takes a while, and can go on beside the rest.
        std::thread::spawn(telemetry::driver_release);
        let dependent = device.dependent_launch.unwrap_or(true);
        device.dependent_launch = Some(dependent && flipper_sass::Chip::of(device.sm).starts_early);
        let support = Support::new(&driver, &device)?;
        let worker = Worker {
            driver,
            device,
            support,
            launcher: None,
        };
        Ok((worker, granted))
    }

    /// An `Err` is the worker's last reply.
    fn answer(&mut self, request: Request<'_>, stream: &UnixStream) -> Result<Reply, Reply> {
        match (request, &mut self.launcher) {
            (Request::Telemetry, _) => {
                Ok(Reply::Telemetry(Telemetry::of(&self.device).map(Box::new)))
            }
            (Request::TimeEmptyLaunches, _) => time_empty_launches(&self.driver, &self.support)
                .map(Reply::Nanoseconds)
                .map_err(|failure| Reply::Error(failure.into())),
            (Request::Compile(ptx), _) => compile(&self.driver, ptx)
                .map(|cubin| Reply::Compiled(cubin.into()))
                .map_err(Reply::Error),
            (Request::Prepare(job, inputs, scene), slot) => {
                let closed = slot.take().map_or(Ok(()), |old| old.close(&self.driver));
                let launcher = closed.and_then(|()| {
                    let mut launcher = Launcher::new(&self.driver, job.into_owned(), &inputs)?;
                    if let Some(scene) = &scene {
                        launcher.set(&self.driver, &self.support, scene)?;
                    }
                    Ok(launcher)
                });
                let launcher = launcher.map_err(|failure: Failure| match &scene {
                    Some(_) if failure.code == OUT_OF_MEMORY => {
                        Error::Unplaced("the GPU has too little free memory for it".into())
                    }
                    _ => failure.into(),
                });
                let launcher = launcher.map_err(Reply::Error)?;
                let absent = scene.map(|scene| scene.absent).unwrap_or_default();
                if let Some(address) = placement::first_in_use(&self.driver, &absent) {
                    return Err(Reply::Error(Error::Unplaced(format!(
                        "it has a pointer to {address:#x}, where flipper has memory of its own"
                    ))));
                }
                Ok(Reply::Prepared {
                    scratch: slot.insert(launcher).scratch(),
                })
            }
            (
                Request::Load {
                    load,
                    extras,
                    overlap,
                },
                Some(launcher),
            ) => {
                // If the supervisor has gone, sending the reply will say so.
                let tell = |replies: &[Reply]| drop(send(stream, replies));
                LoadSeries::new(
                    &self.driver,
                    &self.support,
                    launcher,
                    (&load, &extras),
                    &tell,
                )
                .serve(overlap)
            }
            (Request::Load { .. } | Request::Open { .. }, _) => Err(Reply::Error(Error::Failed(
                "a request came out of order".into(),
            ))),
        }
    }
}
