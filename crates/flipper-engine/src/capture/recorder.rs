//! Records the launches of one process, as the tracer tells of them.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::Scope;
use std::time::Duration;

use flipper_code::names::demangle;
use flipper_core::recording::MOST_LAUNCH_BYTES;
use humantime::format_duration;

use super::CaptureOptions;
use super::choice::{ChosenLaunch, Counts, Identity};
use super::link::{Asked, Link, Refusal};
use super::modules::{KernelFacts, Modules};
use super::packing::RawLaunch;
use super::reach::{self, Reached, ReadDepth};
use super::writer::CaptureWriter;
use crate::wire::{Call, Event, Home, Request, Sharer, Span, Step};

/// The most memory that is saved, to be put back after a graph's nodes have been run one by one.
const MOST_SAVED_BYTES: u64 = 4 * MOST_LAUNCH_BYTES;
/// How long the program is held for a launch that might be polling a flag of the host's.
const HOST_PATIENCE: Duration = Duration::from_millis(200);
/// How the names of NVIDIA's kernels for talking between GPUs start.
const COMMUNICATION: [&str; 2] = ["nccl", "nvshmem"];

/// What the recorders of all the program's processes share.
#[derive(Clone, Copy)]
pub struct Shared<'s, 'a> {
    pub options: &'a CaptureOptions,
    pub counts: &'a Mutex<Counts<'a>>,
    pub writer: &'a CaptureWriter<'a>,
    pub scope: &'s Scope<'s, 'a>,
}

pub struct Recorder<'s, 'a> {
    shared: Shared<'s, 'a>,
    link: Link,
    modules: Modules,
    /// The kernels that have been seen to end with nothing else running.
    ended_alone: HashSet<Identity>,
}

/// A launch whose kernel has been looked up.
struct Sighting {
    call: Call,
    kernel: Asked<Arc<KernelFacts>>,
    identity: Identity,
    /// `None` if it is not to be recorded.
    claim: Option<ChosenLaunch>,
}

/// The memory that the tracer will put back after a graph's nodes.
#[derive(Default)]
struct Saved {
    /// The starts of whole allocations and variables.
    starts: BTreeSet<u64>,
    /// Those of them that have been searched for pointers to memory that cannot be put back.
    scanned: BTreeSet<u64>,
}

impl<'s, 'a> Recorder<'s, 'a> {
    pub fn new(link: Link, shared: Shared<'s, 'a>) -> Recorder<'s, 'a> {
        Recorder {
            shared,
            link,
            modules: Modules::default(),
            ended_alone: HashSet::new(),
        }
    }

    /// Serves the process until it has gone.
    pub fn serve(mut self) -> io::Result<()> {
        loop {
            let event = self.link.event()?;
            let is_recording = self.counts().is_recording();
            let wants_later_ones = match event {
                Event::Mark { is_start } => {
                    if self.counts().mark(is_start) {
                        self.shared.writer.clear();
                    }
                    true
                }
                // Another process may hold the marks, so this one is asked again.
                _ if !is_recording => true,
                Event::Kernel { call } if self.admits(&call) => self.kernel(call),
                Event::Graph { steps } => self.graph(steps),
                Event::Kernel { .. } | Event::Queued { .. } => false,
            };
            self.link.resume(wants_later_ones)?;
        }
    }

    fn counts(&self) -> MutexGuard<'a, Counts<'a>> {
        (self.shared.counts.lock()).unwrap_or_else(PoisonError::into_inner)
    }

    fn admits(&self, call: &Call) -> bool {
        self.shared.options.choice.admits(&call.kernel)
    }

    fn look_up(&mut self, step: u32, mut call: Call) -> Sighting {
        let kernel = self
            .link
            .ask(Request::Home { step })
            .and_then(|home: Home| {
                call.carveout = call.carveout.or(home.carveout);
                self.modules.find(&mut self.link, &home, &call.kernel)
            });
        let identity = match &kernel {
            Ok(kernel) => kernel.identity.clone(),
            Err(_) => Identity {
                name: call.kernel.clone(),
                code_sha256: String::new(),
            },
        };
        let claim = self.admits(&call).then(|| self.counts().launch(&identity));
        Sighting {
            call,
            kernel,
            identity,
            claim: claim.flatten(),
        }
    }

    /// Records a launch if it is chosen, and says whether a later one of its kernel is.
    fn kernel(&mut self, call: Call) -> bool {
        let sighting = self.look_up(0, call);
        if let Some(claim) = sighting.claim {
            let watched = sighting.kernel.and_then(|kernel| {
                Ok(RawLaunch {
                    reached: self.watch(&kernel)?,
                    call: sighting.call,
                    kernel,
                    claim: claim.clone(),
                    in_graph: false,
                })
            });
            match watched {
                Ok(launch) => self.keep(launch),
                Err(refusal) => self.refuse(&claim, &refusal, false),
            }
        }
        self.counts().wants_more(&sighting.identity)
    }

    /// Reads a launch's memory, lets the program make the launch, and reads the memory again.
    fn watch(&mut self, kernel: &KernelFacts) -> Asked<Reached> {
        self.prepare(kernel)?;
        let window_bytes = self.shared.options.window_bytes;
        let mut reached = Reached::read(
            &mut self.link,
            0,
            kernel,
            ReadDepth::Likely { window_bytes },
        )?;
        self.link.resume_and_watch()?;
        if self.link.event()? != (Event::Queued { code: 0 }) {
            return Err(Refusal::ForNow("the driver refused it".into()));
        }
        if kernel.may_poll && reached.points_at_host() && !self.link.is_idle(HOST_PATIENCE)? {
            return Err(reach::shared(&Sharer::Host));
        }
        self.wait_for_end(kernel)?;
        reached.read_after(&mut self.link, kernel)?;
        Ok(reached)
    }

    /// Refuses a kernel that can never be replayed, and waits for the work before it.
    fn prepare(&mut self, kernel: &KernelFacts) -> Asked {
        let name = demangle(&kernel.identity.name);
        let name = name.trim_start_matches("void ");
        if COMMUNICATION.iter().any(|start| name.starts_with(start)) {
            let why = "it talks to other GPUs, so it might wait for them";
            return Err(Refusal::Final(why.into()));
        }
        if kernel.writes_surface {
            let why = "it writes to a surface, which flipper does not record";
            return Err(Refusal::Final(why.into()));
        }
        self.wait_for_earlier_work()
    }

    fn wait_for_earlier_work(&mut self) -> Asked {
        let timeout = self.shared.options.timeout;
        match self.link.is_idle(timeout)? {
            true => Ok(()),
            false => Err(Refusal::ForNow(format!(
                "earlier work was still running after {}, and might be waiting for it",
                format_duration(timeout)
            ))),
        }
    }

    /// Waits for a launch that nothing else can help to end.
    fn wait_for_end(&mut self, kernel: &KernelFacts) -> Asked {
        let timeout = self.shared.options.timeout;
        if !self.link.is_idle(timeout)? {
            return Err(Refusal::Final(format!(
                "it did not end on its own within {}, so it might wait for the host, another \
                 kernel or another GPU; if it is only slow, raise --timeout",
                format_duration(timeout)
            )));
        }
        self.ended_alone.insert(kernel.identity.clone());
        Ok(())
    }

    /// A launch that changed nothing is kept only until a later one that does.
    fn keep(&self, launch: RawLaunch) {
        if !launch.reached.has_changed() {
            self.counts().give_back(&launch.claim);
            if self.shared.writer.has(&launch.claim) {
                return;
            }
        }
        self.shared.writer.keep(launch, self.shared.scope);
    }

    fn refuse(&self, claim: &ChosenLaunch, refusal: &Refusal, in_graph: bool) {
        if let Refusal::ForNow(_) = refusal {
            self.counts().give_back(claim);
        }
        self.shared.writer.refuse(claim, refusal.reason(), in_graph);
    }

    /// Nothing can be read between two nodes of a running graph. So its nodes are run one by one as far
    /// as the last that is chosen, and the tracer then puts the memory back for the graph itself.
    fn graph(&mut self, steps: Vec<Step>) -> bool {
        let (mut sightings, mut admitted, mut needed) = (Vec::new(), Vec::new(), 0);
        for (number, step) in (0..).zip(&steps) {
            let Step::Kernel { call } = step else {
                sightings.push(None);
                continue;
            };
            let sighting = self.look_up(number, call.clone());
            admitted.extend(self.admits(call).then(|| sighting.identity.clone()));
            if sighting.claim.is_some() {
                needed = sightings.len() + 1;
            }
            sightings.push(Some(sighting));
        }

        let (mut saved, mut obstacle) = (Saved::default(), None);
        for ((number, step), sighting) in (0..).zip(steps).zip(sightings).take(needed) {
            let claim = sighting
                .as_ref()
                .and_then(|sighting| sighting.claim.clone());
            let ran = match (&obstacle, step, sighting) {
                (Some(what), ..) => Err(Refusal::ForNow(format!(
                    "in its graph it comes after {what}"
                ))),
                (_, _, Some(sighting)) => self.run_node(number, sighting, &mut saved),
                (_, Step::Write { span }, _) => self.run_write(number, span, &mut saved),
                (_, Step::Obstacle { what }, _) => {
                    obstacle = Some(format!("{what}, which cannot be run on its own"));
                    continue;
                }
                (_, Step::Kernel { .. }, None) => continue,
            };
            if let Err(refusal) = ran {
                if let Some(claim) = claim {
                    self.refuse(&claim, &refusal, true);
                }
                let what = || format!("a node that was refused, as {}", refusal.reason());
                obstacle.get_or_insert_with(what);
            }
        }
        admitted
            .iter()
            .any(|identity| self.counts().wants_more(identity))
    }

    /// This launch is flipper's own, so it must be certain to end and to leave no trace.
    fn run_node(&mut self, step: u32, sighting: Sighting, saved: &mut Saved) -> Asked {
        let (call, kernel) = (sighting.call, sighting.kernel?);
        let may_wait =
            kernel.may_poll && !call.cooperative && !self.ended_alone.contains(&kernel.identity);
        let risk = may_wait.then_some("it has a loop that might wait for another kernel");
        if let Some(risk) = kernel.side_effect.or(risk) {
            return Err(Refusal::ForNow(format!(
                "{risk}, so flipper cannot give it an extra launch; launch it once outside a graph"
            )));
        }
        self.prepare(&kernel)?;
        let known = match sighting.claim {
            Some(_) => &BTreeSet::new(),
            None => &saved.scanned,
        };
        let mut reached = Reached::read(&mut self.link, step, &kernel, ReadDepth::Whole { known })?;
        saved.add_all(&mut self.link)?;
        for piece in reached.pieces() {
            saved.scanned.insert(piece.span.start);
            saved.add(&mut self.link, &piece.span)?;
        }
        self.link.ask::<()>(Request::Run { step })?;
        self.wait_for_end(&kernel)?;
        if let Some(claim) = sighting.claim {
            reached.read_after(&mut self.link, &kernel)?;
            self.keep(RawLaunch {
                call,
                kernel,
                reached,
                claim,
                in_graph: true,
            });
        }
        Ok(())
    }

    /// Runs a graph's copy or fill.
    fn run_write(&mut self, step: u32, span: Span, saved: &mut Saved) -> Asked {
        let Some(target) = reach::locate(&mut self.link, [span.start])?.pop() else {
            let why = "it writes to memory that the driver does not know";
            return Err(Refusal::Final(why.into()));
        };
        if let Some(sharer) = &target.sharer {
            return Err(reach::shared(sharer));
        }
        self.wait_for_earlier_work()?;
        saved.add_all(&mut self.link)?;
        saved.add(&mut self.link, &target.span)?;
        // A copy can bring pointers to where any earlier node has looked.
        saved.scanned.clear();
        self.link.ask(Request::Run { step })
    }
}

impl Saved {
    /// Saves all of the program's memory on the GPU, unless that has been done. A kernel can compute
    /// addresses that no search for pointers would find.
    fn add_all(&mut self, link: &mut Link) -> Asked {
        if !self.starts.is_empty() {
            return Ok(());
        }
        let everywhere = Span {
            start: 0,
            length: u64::MAX,
        };
        let all = reach::own_allocations(link, everywhere)?;
        if all.iter().map(|span| span.length).sum::<u64>() > MOST_SAVED_BYTES {
            return Err(Refusal::ForNow(format!(
                "its program has over {} GiB on the GPU, too much to put back after an extra launch; \
                 launch it once outside a graph",
                MOST_SAVED_BYTES >> 30
            )));
        }
        all.iter().try_for_each(|span| self.add(link, span))
    }

    fn add(&mut self, link: &mut Link, whole: &Span) -> Asked {
        match self.starts.insert(whole.start) {
            true => link.ask(Request::Save {
                span: whole.clone(),
            }),
            false => Ok(()),
        }
    }
}
