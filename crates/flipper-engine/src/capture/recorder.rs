//! Recording the launches of one process, as the tracer tells of them.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::Scope;

use crate::wire::{Call, Event, Request, Span, Step};
use flipper_code::names::demangle;
use flipper_core::recording::MOST_LAUNCH_BYTES;

use super::Options;
use super::choice::{Claim, Counts, Identity};
use super::link::{Asked, Link, Refusal};
use super::modules::{Kernel, Modules};
use super::packing::RecordedLaunch;
use super::reach::{self, Reached};
use super::writer::CaptureWriter;

/// The most memory that is saved, to be put back after a graph's nodes have been run one by one.
const MOST_SAVED_BYTES: u64 = 4 * MOST_LAUNCH_BYTES;
/// How the names of NVIDIA's kernels for talking between GPUs start.
const COMMUNICATION: [&str; 2] = ["nccl", "nvshmem"];

pub struct Recorder<'s, 'a> {
    link: Link,
    modules: Modules,
    /// The kernels that have been seen to end with nothing else running.
    lone: HashSet<Identity>,
    options: &'a Options,
    counts: &'a Mutex<Counts<'a>>,
    writer: &'a CaptureWriter<'a>,
    scope: &'s Scope<'s, 'a>,
}

/// A launch that has been looked up.
struct Found {
    call: Call,
    kernel: Asked<Arc<Kernel>>,
    identity: Identity,
    claim: Option<Claim>,
}

impl<'s, 'a> Recorder<'s, 'a> {
    pub fn new(
        link: Link,
        options: &'a Options,
        (counts, writer): (&'a Mutex<Counts<'a>>, &'a CaptureWriter<'a>),
        scope: &'s Scope<'s, 'a>,
    ) -> Recorder<'s, 'a> {
        Recorder {
            link,
            modules: Modules::default(),
            lone: HashSet::new(),
            options,
            counts,
            writer,
            scope,
        }
    }

    /// Serves the process until it has gone.
    pub fn serve(mut self) -> io::Result<()> {
        loop {
            let event = self.link.event()?;
            let is_recording = self.counts().is_recording();
            let again = match event {
                Event::Mark { is_start } => {
                    if self.counts().mark(is_start) {
                        self.writer.clear();
                    }
                    true
                }
                // Another process may hold the marks, so this one is asked again.
                _ if !is_recording => true,
                Event::Kernel { call } if self.options.choice.admits(&call.kernel) => {
                    self.kernel(call)
                }
                Event::Graph { steps } => self.graph(steps),
                Event::Kernel { .. } | Event::Queued { .. } => false,
            };
            self.link.resume(false, again)?;
        }
    }

    fn counts(&self) -> MutexGuard<'a, Counts<'a>> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn look_up(&mut self, step: u32, mut call: Call) -> Found {
        let found = self.modules.find(&mut self.link, step, &call.kernel);
        let kernel = found.map(|(kernel, carveout)| {
            call.carveout = call.carveout.or(carveout);
            kernel
        });
        let unknown = |_| Identity {
            name: call.kernel.clone(),
            code_sha256: String::new(),
        };
        let identity = kernel
            .as_ref()
            .map_or_else(unknown, |it| it.identity.clone());
        let is_admitted = self.options.choice.admits(&call.kernel);
        let claim = is_admitted
            .then(|| self.counts().launch(&identity))
            .flatten();
        Found {
            call,
            kernel,
            identity,
            claim,
        }
    }

    /// Records the launch if it is chosen, and says whether a later one of its kernel is.
    fn kernel(&mut self, call: Call) -> bool {
        let Found {
            call,
            kernel,
            identity,
            claim,
        } = self.look_up(0, call);
        if let Some(claim) = claim {
            let watched = kernel.and_then(|kernel| {
                self.wait_for_earlier_work(&call)?;
                let mut reached = Reached::read(&mut self.link, 0, &kernel, &BTreeSet::new())?;
                self.link.resume(true, true)?;
                match self.link.event()? {
                    Event::Queued { code: 0 } => self.see_out(&kernel)?,
                    _ => return Err(Refusal::ForNow("the driver refused it".into())),
                }
                reached.read_after(&mut self.link, &kernel)?;
                Ok((kernel, reached))
            });
            match watched {
                Ok((kernel, reached)) => self.keep(RecordedLaunch {
                    call,
                    kernel,
                    reached,
                    claim,
                    in_graph: false,
                }),
                Err(refusal) => self.refuse(&claim, &refusal, false),
            }
        }
        self.counts().wants_more(&identity)
    }

    fn wait_for_earlier_work(&mut self, call: &Call) -> Asked {
        let name = demangle(&call.kernel);
        let name = name.trim_start_matches("void ");
        if COMMUNICATION.iter().any(|it| name.starts_with(it)) {
            return Err(Refusal::Final(
                "it talks to other GPUs, so it might wait for them".into(),
            ));
        }
        match self.link.is_idle(self.options.timeout)? {
            true => Ok(()),
            false => Err(Refusal::ForNow(format!(
                "earlier work was still running after {}, and might be waiting for it",
                humantime::format_duration(self.options.timeout)
            ))),
        }
    }

    /// Waits for a launch that nothing else can help to end.
    fn see_out(&mut self, kernel: &Kernel) -> Asked {
        if !self.link.is_idle(self.options.timeout)? {
            return Err(Refusal::Final(format!(
                "it did not end on its own within {}, so it might wait for the host, another kernel or another GPU",
                humantime::format_duration(self.options.timeout)
            )));
        }
        self.lone.insert(kernel.identity.clone());
        Ok(())
    }

    fn keep(&self, taken: RecordedLaunch) {
        self.writer.keep(taken, self.scope);
    }

    fn refuse(&self, claim: &Claim, refusal: &Refusal, in_graph: bool) {
        if let Refusal::ForNow(_) = refusal {
            self.counts().give_back(claim);
        }
        self.writer.refuse(claim, refusal.reason(), in_graph);
    }

    /// Nothing can be read between two nodes of a running graph. So its nodes are run one by one as far
    /// as the last that is chosen, and the tracer then puts the memory back for the graph itself.
    fn graph(&mut self, steps: Vec<Step>) -> bool {
        let look_up = |(number, step): (u32, &Step)| match step {
            Step::Kernel { call } => Some(self.look_up(number, call.clone())),
            _ => None,
        };
        let mut found = Vec::from_iter((0..).zip(&steps).map(look_up));
        let admitted = found
            .iter()
            .flatten()
            .filter(|it| self.options.choice.admits(&it.call.kernel));
        let identities = Vec::from_iter(admitted.map(|it| it.identity.clone()));
        let is_claimed = |it: &Option<Found>| it.as_ref().is_some_and(|it| it.claim.is_some());
        found.truncate(
            found
                .iter()
                .rposition(is_claimed)
                .map_or(0, |last| last + 1),
        );

        let (mut saved, mut obstacle) = (Saved::default(), None);
        for ((number, step), found) in (0..).zip(steps).zip(found) {
            let claim = found.as_ref().and_then(|it| it.claim.clone());
            let ran = match (&obstacle, step, found) {
                (Some(what), ..) => Err(Refusal::ForNow(format!(
                    "in its graph it comes after {what}"
                ))),
                (_, _, Some(found)) => self.node(number, found, &mut saved),
                (_, Step::Write { span }, _) => self.write(number, span, &mut saved),
                (_, Step::Obstacle { what }, _) => {
                    obstacle = Some(format!("{what}, which cannot be run on its own"));
                    continue;
                }
                (_, Step::Kernel { .. }, None) => continue,
            };
            if let Err(refusal) = ran {
                claim.iter().for_each(|it| self.refuse(it, &refusal, true));
                obstacle.get_or_insert_with(|| {
                    format!("a node that was refused, as {}", refusal.reason())
                });
            }
        }
        identities.iter().any(|it| self.counts().wants_more(it))
    }

    fn node(&mut self, step: u32, found: Found, saved: &mut Saved) -> Asked {
        let (call, kernel) = (found.call, found.kernel?);
        // This launch is flipper's own, so it may not be tried to see whether it ends.
        if kernel.may_poll && !call.cooperative && !self.lone.contains(&kernel.identity) {
            return Err(Refusal::ForNow(
                "it has a loop that might wait for another kernel, and has run only in a graph; launch it once outside one".into(),
            ));
        }
        self.wait_for_earlier_work(&call)?;
        let none = BTreeSet::new();
        let known = found.claim.as_ref().map_or(&saved.starts, |_| &none);
        let mut reached = Reached::read(&mut self.link, step, &kernel, known)?;
        for piece in reached.pieces() {
            saved.add(&mut self.link, &piece.span)?;
        }
        self.link.ask::<()>(Request::Run { step })?;
        self.see_out(&kernel)?;
        if let Some(claim) = found.claim {
            reached.read_after(&mut self.link, &kernel)?;
            self.keep(RecordedLaunch {
                call,
                kernel,
                reached,
                claim,
                in_graph: true,
            });
        }
        Ok(())
    }

    fn write(&mut self, step: u32, span: Span, saved: &mut Saved) -> Asked {
        let found = reach::locate(&mut self.link, [span.start])?.pop();
        let unknown = || Refusal::Final("it writes to memory that the driver does not know".into());
        reach::own(found.ok_or_else(unknown)?)?;
        if !self.link.is_idle(self.options.timeout)? {
            return Err(Refusal::ForNow("earlier work was still running".into()));
        }
        saved.add_part(&mut self.link, &span)?;
        self.link.ask(Request::Run { step })
    }
}

/// The memory that the tracer will put back.
#[derive(Default)]
struct Saved {
    /// Of whole allocations and variables.
    starts: BTreeSet<u64>,
    bytes: u64,
}

impl Saved {
    fn add(&mut self, link: &mut Link, whole: &Span) -> Asked {
        match self.starts.insert(whole.start) {
            true => self.add_part(link, whole),
            false => Ok(()),
        }
    }

    fn add_part(&mut self, link: &mut Link, span: &Span) -> Asked {
        self.bytes += span.length;
        if self.bytes > MOST_SAVED_BYTES {
            let limit = MOST_SAVED_BYTES >> 30;
            return Err(Refusal::ForNow(format!(
                "its graph has reached over {limit} GiB by then"
            )));
        }
        link.ask(Request::Save { span: span.clone() })
    }
}
