//! Going through the second series for one target, on every core.
//!
//! A program avoids the bugs that were found in programs well before it. "Well before" is a rule of
//! their numbers, never of time, so the findings are the same on any number of cores.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use flipper_base::error::{Error, Result};
use flipper_base::text::count;
use flipper_core::miscompile::{Cause, Obstacle};
use flipper_core::plan::Shard;
use flipper_gpu::Gpu;
use flipper_programs::expressions::{Avoided, Case, Expressions};
use flipper_sass::Target;

use super::compiler::Compiler;
use super::files::{File, Kept};
use super::launch::{Ran, on_gpu};
use super::ledger::{Ledger, ProgramReport, Progress, Shown};
use super::trial::{ProgramTester, ProgramVerdict};
use crate::{Event, Monitor};

/// A program knows nothing of so many before it, which may still be running.
const FEWEST_AHEAD: u64 = 16;
const MOST_AHEAD: u64 = 2048;
/// Each hang costs the compiler's whole deadline. The search stops once there are more than this
/// many, and they are more than one program in a hundred.
const MOST_HANGS: u64 = 2;

pub struct Hunt<'a> {
    pub compiler: &'a Compiler,
    pub target: Target,
    pub seed: u64,
    pub shard: Option<Shard>,
    /// It ends at the first of these limits. The count is of all shards together.
    pub programs: Option<u64>,
    pub time: Option<Duration>,
    /// A baseline's shrunk programs, to compile again.
    pub kept: &'a [Kept],
    pub monitor: &'a Monitor,
}

enum Task {
    /// The program at this place in the shard's own series.
    Generated(u64, Arc<Avoided>),
    /// One of [`Hunt::kept`].
    Kept(usize),
}

enum Message {
    Generated(u64, ProgramReport),
    Kept(usize, ProgramVerdict),
    Launch(Case, Vec<u8>, Sender<Ran>),
    Failed(Error),
}

/// The thread that owns the GPU, and hands out the work.
struct Desk<'a> {
    tasks: Sender<Task>,
    messages: Receiver<Message>,
    gpu: Option<&'a mut Gpu>,
}

/// How many programs must have been checked before the one at this place is generated.
fn horizon(place: u64) -> u64 {
    place.saturating_sub((place / 2).clamp(FEWEST_AHEAD, MOST_AHEAD))
}

impl Hunt<'_> {
    /// `gpu` is one of the target's chip, to launch on as well. `write` keeps a file.
    pub fn run(
        &self,
        progress: &mut Progress,
        gpu: Option<&mut Gpu>,
        write: &mut dyn FnMut(File) -> Result<()>,
    ) -> Result<()> {
        let threads = thread::available_parallelism().map_or(1, NonZero::get);
        let ((tasks, queue), (sender, messages)) = (channel(), channel());
        let (queue, has_gpu, began) = (Mutex::new(queue), gpu.is_some(), Instant::now());
        let mut ledger = Ledger {
            progress,
            compiler: &self.compiler.identity,
            target: self.target,
            write,
        };
        let result = thread::scope(|scope| {
            for sender in vec![sender; threads] {
                let queue = &queue;
                scope.spawn(move || {
                    let work = std::panic::AssertUnwindSafe(|| self.work(queue, &sender, has_gpu));
                    let panicked = |_| Err(Error::failed("a thread of the search panicked"));
                    if let Err(error) = std::panic::catch_unwind(work).unwrap_or_else(panicked) {
                        drop(sender.send(Message::Failed(error)));
                    }
                });
            }
            // The threads end when this is dropped.
            let mut desk = Desk {
                tasks,
                messages,
                gpu,
            };
            self.direct(&mut desk, &mut ledger, threads, began)
        });
        progress.searched.seconds += began.elapsed().as_secs_f64();
        result
    }

    fn number(&self, place: u64) -> u64 {
        (self.shard).map_or(place, |shard| {
            place * shard.count as u64 + shard.index as u64
        })
    }

    fn direct(
        &self,
        desk: &mut Desk<'_>,
        ledger: &mut Ledger<'_>,
        threads: usize,
        began: Instant,
    ) -> Result<()> {
        let mut verdicts = BTreeMap::new();
        (0..self.kept.len()).for_each(|index| desk.give(Task::Kept(index)));
        while verdicts.len() < self.kept.len() {
            if let Message::Kept(index, verdict) = desk.next_result()? {
                verdicts.insert(index, verdict);
            }
        }
        for (index, verdict) in verdicts {
            ledger.add_kept(&self.kept[index], verdict)?;
        }
        self.generate(desk, ledger, threads, began)
    }

    fn generate(
        &self,
        desk: &mut Desk<'_>,
        ledger: &mut Ledger<'_>,
        threads: usize,
        began: Instant,
    ) -> Result<()> {
        let (mut avoided, mut learnt) = (Arc::new(Avoided::default()), 0);
        let (mut next, mut running) = (ledger.progress.searched.programs, 0);
        let mut waiting = BTreeMap::new();
        loop {
            let done = ledger.progress.searched.programs;
            while running < threads
                && horizon(next) <= done
                && self.programs.is_none_or(|end| self.number(next) < end)
                && self.time.is_none_or(|time| began.elapsed() < time)
                && ledger.hangs() <= MOST_HANGS.max(done / 100)
            {
                let sightings = ledger.progress.sightings[learnt..].iter();
                for sighting in sightings.take_while(|sighting| sighting.after < horizon(next)) {
                    Arc::make_mut(&mut avoided).add(&sighting.pattern);
                    learnt += 1;
                }
                desk.give(Task::Generated(next, avoided.clone()));
                (next, running) = (next + 1, running + 1);
            }
            if running == 0 {
                return Ok(());
            }
            if let Message::Generated(place, checked) = desk.next_result()? {
                waiting.insert(place, checked);
                running -= 1;
            }
            while let Some(checked) = waiting.remove(&ledger.progress.searched.programs) {
                ledger.add(checked)?;
            }
            self.show(ledger.progress, began.elapsed());
        }
    }

    fn show(&self, Progress { searched, .. }: &Progress, elapsed: Duration) {
        let (done, total) = match (self.programs, self.time) {
            (Some(programs), _) => (self.number(searched.programs).min(programs), programs),
            (None, time) => (elapsed.as_secs(), time.unwrap_or_default().as_secs()),
        };
        let (done, total) = (done as usize, total as usize);
        self.monitor.tell(Event::Progress { done, total });
        let programs = count(searched.programs as usize, "program");
        let kinds = count(searched.kinds.len(), "kind");
        let step = format!("{}: {programs}, {kinds} of miscompile", self.target);
        self.monitor.tell(Event::Step(&step));
    }

    fn work(
        &self,
        queue: &Mutex<Receiver<Task>>,
        sender: &Sender<Message>,
        has_gpu: bool,
    ) -> Result<()> {
        let launch = |case: &Case, cubin: &[u8]| {
            let (reply, answer) = channel();
            drop(sender.send(Message::Launch(case.clone(), cubin.to_vec(), reply)));
            answer.recv().map_err(Error::failed)
        };
        let mut trial = ProgramTester {
            session: self.compiler.session(),
            target: self.target,
            gpu: has_gpu.then_some(&launch),
            monitor: self.monitor,
        };
        let next_task = || queue.lock().ok()?.recv().ok();
        while let Some(task) = next_task() {
            let message = match task {
                Task::Kept(index) => {
                    Message::Kept(index, trial.check(&self.kept[index].case)?.verdict)
                }
                Task::Generated(place, avoided) => {
                    Message::Generated(place, self.check(&mut trial, self.number(place), &avoided)?)
                }
            };
            sender
                .send(message)
                .map_err(|_| Error::failed("the search has ended"))?;
        }
        Ok(())
    }

    fn check(
        &self,
        trial: &mut ProgramTester<'_>,
        number: u64,
        avoided: &Avoided,
    ) -> Result<ProgramReport> {
        let mut program = Expressions::generate(self.seed, number);
        program.avoid(avoided);
        let case = program.case();
        let (mut tried, expressions) = (trial.check(&case)?, case.expressions() as u64);
        let (differences, disagreement) =
            (tried.differences, std::mem::take(&mut tried.disagreement));
        let result = match tried.verdict {
            ProgramVerdict::Right => Shown::Right,
            ProgramVerdict::Unchecked(obstacle) => Shown::Unchecked(obstacle, case.ptx),
            ProgramVerdict::Wrong(_) => match trial.pursue(program, tried)? {
                findings if findings.is_empty() => {
                    let why = "it was wrong, but its shrunk program was not wrong again";
                    Shown::Unchecked(Obstacle::new(Cause::Unsteady, why), case.ptx)
                }
                findings => Shown::Wrong(findings),
            },
        };
        Ok(ProgramReport {
            number,
            expressions,
            differences,
            disagreement,
            result,
        })
    }
}

impl Desk<'_> {
    fn give(&self, task: Task) {
        // If the threads have gone, their error is among the messages.
        drop(self.tasks.send(task));
    }

    /// Launches what the threads ask for, until one has a result.
    fn next_result(&mut self) -> Result<Message> {
        loop {
            match (self.messages.recv().map_err(Error::failed)?, &mut self.gpu) {
                (Message::Failed(error), _) => return Err(error),
                (Message::Launch(case, cubin, reply), Some(gpu)) => {
                    drop(reply.send(on_gpu(gpu, &case, &cubin)?))
                }
                (message, _) => return Ok(message),
            }
        }
    }
}
