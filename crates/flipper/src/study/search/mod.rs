//! Searching generated programs for a change that shows, and for a compiler's wrong results.

pub mod compiler;
pub mod coverage;
mod experiment;
pub mod expressions;
pub mod finding;
mod flips;
mod folder;
mod reduce;
pub mod runner;
mod saved;
mod survey;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use flipper_programs::{Clock, Programs};
use flipper_sass::{Table, Target};

pub use flips::Changes;
pub use saved::{SEARCH, Saved};

use super::campaign::RunRequest;
use compiler::{CompilerPool, Maker};
use flipper_base::error::{Error, Result};
use flipper_core::Verdict;
use flipper_core::judge::MutantResult;
use flipper_core::judge::outcome::Soundness;
use flipper_core::plan::{Backend, Prepared, Settings, Shard};
use flipper_core::search::{
    FindingKind, NEEDS_MEANING, RUN, SearchFinding, SearchResult, SearchState, Setup,
};
use flipper_engine::{Devices, Engine, Event, Monitor, worker};
use folder::SearchFolder;
use reduce::{Confirmed, smallest};
use runner::{LARGEST_BATCH, ProgramRunner, Tested};

/// The first run of the engine has so many programs, as a finding often comes at once. Each later
/// one has twice as many as the last, up to the most.
const FIRST_BATCH: usize = 4;

pub struct Search {
    pub seed: u64,
    /// It ends at the first of these limits. The count is of all shards together.
    pub programs: Option<u64>,
    pub time: Option<Duration>,
    /// How long each finding may be shrunk for.
    pub shrink_time: Duration,
    pub shard: Option<Shard>,
    pub changes: Changes,
    pub maker: Option<Maker>,
    /// Whether to go on after a finding.
    pub keep_going: bool,
}

fn check_one_gpu(devices: &Devices) -> Result<()> {
    match devices {
        Devices::First => Ok(()),
        Devices::These(numbers) if numbers.len() == 1 => Ok(()),
        _ => Err(Error::usage(
            "a search takes one GPU; give each its own --shard",
        )),
    }
}

impl Search {
    pub fn run(&self, request: RunRequest) -> Result<SearchResult> {
        check_one_gpu(&request.devices)?;
        if let Some(out) = &request.out {
            SearchFolder::check(out, request.resume)?;
        }
        // The engine's own news, of each batch's mutants, would hide the search's.
        let quiet = Monitor {
            listener: Arc::new(|_| {}),
            ..request.monitor.clone()
        };
        let mut engine = Engine::open(request.backend, &request.devices, quiet)?;
        let outcome = self.on(
            &mut engine,
            &request.settings,
            request.out.as_deref(),
            &request.monitor,
        )?;
        outcome.map_err(|why| Error::failed(why).within("a search needs a compiler"))
    }

    /// Searches with an engine that is open. The inner error says why there is no compiler.
    pub fn on(
        &self,
        engine: &mut Engine,
        settings: &Settings,
        out: Option<&Path>,
        monitor: &Monitor,
    ) -> Result<Result<SearchResult, String>> {
        // Settings that no plan could have are refused before anything is written.
        Prepared::kernels(Vec::new(), settings, engine.device())?;
        let gpu = engine.device().map(|device| Target::new(device.sm));
        let target = settings.arch.or(gpu).unwrap_or(Target::DEFAULT);
        if Table::for_target(target).is_none() {
            return Ok(Err(format!(
                "flipper patches code for sm_75 to sm_121, not {target}"
            )));
        }
        let compiler = match CompilerPool::open(engine, self.maker.clone(), target)? {
            Ok(compiler) => compiler,
            Err(why) => return Ok(Err(why)),
        };
        let setup = Setup {
            flipper: env!("CARGO_PKG_VERSION").into(),
            seed: self.seed,
            shard: self.shard,
            changes: self.changes.describe(),
            backend: gpu.map_or(Backend::Model, |_| Backend::Gpu),
            machine: machine(engine)?,
            target: target.to_string(),
            compiler: compiler.name.clone(),
            meaning: settings.meaning.map(|meaning| meaning.to_string()),
            allow_unsafe: settings.allow_unsafe,
        };
        let reads_classes = settings.meaning.is_some() && setup.has_classes();
        if gpu.is_none() && matches!(self.changes, Changes::Classes) && !reads_classes {
            log::warn!("no mutant will be compared. {NEEDS_MEANING}");
        }
        let mut runner = ProgramRunner::new(engine, compiler, Clock::Unread, settings);
        let (folder, mut state) = SearchFolder::open(out, setup)?;
        let place = folder.path.display().to_string();
        (self.go(&mut runner, &folder, &mut state, monitor)).map_err(|error| Error {
            message: format!("{error}\nWhat had been searched is in {place}"),
            ..error
        })?;
        folder.finish()?;
        let outcome = SearchResult::new(state, place, true);
        flipper_report::warn_if_unwritten(flipper_report::search::write_page(
            &outcome,
            &folder.path,
        ));
        Ok(Ok(outcome))
    }

    fn go(
        &self,
        runner: &mut ProgramRunner<'_>,
        folder: &SearchFolder,
        state: &mut SearchState,
        monitor: &Monitor,
    ) -> Result<()> {
        let (began, end) = (Instant::now(), self.programs.unwrap_or(u64::MAX));
        let Shard { index, count } = self.shard.unwrap_or(Shard { index: 0, count: 1 });
        let programs =
            Programs::new(self.seed, state.next).take_while(|program| program.number() < end);
        let mut programs =
            programs.filter(|program| program.number() % count as u64 == index as u64);
        let mut submit = |runner: &ProgramRunner<'_>, size| {
            Vec::from_iter(
                programs
                    .by_ref()
                    .take(size)
                    .map(|program| runner.submit(program)),
            )
        };
        let (mut size, mut goes_on) = (FIRST_BATCH, true);
        let mut ahead = submit(runner, size);
        while goes_on && !ahead.is_empty() {
            let (start, shrinking) = (Instant::now(), state.shrink_seconds);
            // The model works on the cores that compile, so larger batches would gain it nothing.
            size = (2 * size).min(if runner.on_gpu() {
                LARGEST_BATCH
            } else {
                4 * runner.compiler.width()
            });
            let batch = std::mem::replace(&mut ahead, submit(runner, size));
            let on_gpu = runner.on_gpu();
            let flipper =
                |subject: &_, survey: &_| match on_gpu || self.changes.can_show_in_model(subject) {
                    true => self.changes.flips(subject, survey),
                    false => Ok(Vec::new()),
                };
            let batch = runner.test(batch, &flipper)?;
            // A hang ends its batch, and is a finding even if an earlier program has one.
            let hang = batch.iter().position(Tested::hung);
            let hang = hang.filter(|_| runner.must_stop());
            for (index, tested) in batch.into_iter().enumerate() {
                coverage::add(&mut state.coverage, &tested);
                state.next = tested.program.number() + 1;
                let start = Instant::now();
                let finding = self.pursue(runner, tested, folder, state, monitor)?;
                state.shrink_seconds += start.elapsed().as_secs_f64();
                goes_on = !runner.must_stop() && (self.keep_going || finding.is_none());
                state.findings.extend(finding);
                if !goes_on && hang.is_none_or(|hang| hang == index) {
                    break;
                }
            }
            state.seconds += start.elapsed().as_secs_f64() - (state.shrink_seconds - shrinking);
            folder.save(state)?;
            self.show_progress(state, began.elapsed(), monitor);
            goes_on &= self.time.is_none_or(|time| began.elapsed() < time);
        }
        if runner.must_stop() {
            log::warn!("a launch hung the GPU, so the search has stopped");
        }
        Ok(())
    }

    /// Shrinks and writes what a program shows, unless an earlier finding is of its kind.
    fn pursue(
        &self,
        runner: &mut ProgramRunner<'_>,
        mut tested: Tested,
        folder: &SearchFolder,
        state: &mut SearchState,
        monitor: &Monitor,
    ) -> Result<Option<SearchFinding>> {
        let first = tested.program.clone();
        let say = || monitor.tell(Event::Step(&format!("shrinking {}", first.name())));
        if let Soundness::Wrong(kind, _) = tested.original {
            say();
            let tested = runner.reduce_wrong(tested, kind, self.shrink_time)?;
            return folder
                .keep(runner.wrong_result(&first, tested, &state.setup.machine))
                .map(Some);
        }
        let is_like = |finding: &SearchFinding, change: &str, verdict| {
            finding.kind == FindingKind::Difference
                && finding.change.as_deref() == Some(change)
                && finding.verdict == Some(verdict)
        };
        for known in &mut state.findings {
            let again = smallest(&tested, |flip, result| {
                is_like(known, &flip.change, result.verdict)
            });
            known.repeats += usize::from(again.is_some());
        }
        let is_new = |flip: &flips::Flip, result: &MutantResult| {
            result.outcome.differs()
                && !state
                    .findings
                    .iter()
                    .any(|finding| is_like(finding, &flip.change, result.verdict))
        };
        let hang = smallest(&tested, |_, result| result.verdict == Verdict::Hang);
        let Some((flip, result)) = hang.or(smallest(&tested, is_new)) else {
            return Ok(None);
        };
        let (change, verdict, id) = (flip.change.clone(), result.verdict, result.id);
        say();
        let confirmed = match verdict {
            // What hung a GPU is not launched again.
            Verdict::Hang => {
                let mutant = std::mem::take(&mut tested.mutants)
                    .into_iter()
                    .find(|mutant| mutant.1.id == id);
                mutant.map(|(flip, result)| Confirmed {
                    tested,
                    flip,
                    result,
                    scratch: None,
                })
            }
            _ => runner.reduce_flip(tested, &self.changes, (&change, verdict), self.shrink_time)?,
        };
        if confirmed.is_none() {
            state.unconfirmed.push(first.name());
        }
        if let Some(scratch) = confirmed
            .as_ref()
            .and_then(|confirmed| confirmed.scratch.as_ref())
        {
            folder.keep_run(&first.name(), &scratch.path().join(RUN))?;
        }
        confirmed
            .map(|confirmed| folder.keep(runner.difference(&first, confirmed)))
            .transpose()
    }

    fn show_progress(&self, state: &SearchState, elapsed: Duration, monitor: &Monitor) {
        let (done, total) = match (self.programs, self.time) {
            (Some(programs), _) => (state.next as usize, programs as usize),
            (None, time) => (
                elapsed.as_secs() as usize,
                time.unwrap_or_default().as_secs() as usize,
            ),
        };
        monitor.tell(Event::Progress { done, total });
        monitor.tell(Event::Step(&format!(
            "{} programs, {} split joins, {} found",
            state.coverage.programs,
            state.coverage.joins_split,
            state.findings.len()
        )));
    }
}

/// The GPU and its driver, or the model.
pub fn machine(engine: &mut Engine) -> Result<String> {
    Ok(match &mut engine.gpu {
        Some(gpu) => flipper_report::machine(&worker::environment(gpu)?),
        None => "the CPU model".into(),
    })
}
