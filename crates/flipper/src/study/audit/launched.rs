//! Launching what the driver's compiler makes of the first series of programs.

use std::path::Path;
use std::time::{Duration, Instant};

use flipper_base::error::Result;
use flipper_core::judge::outcome::Soundness;
use flipper_core::plan::Settings;
use flipper_engine::Engine;
use flipper_programs::{Clock, Program, Programs};
use flipper_sass::Target;
use flipper_store::envelope;

use super::record::{DriverBuild, Launched, WrongResult};
use crate::study::search::compiler::{CompilerPool, Maker};
use crate::study::search::runner::{LARGEST_BATCH, ProgramRunner, Tested, no_flips};
use crate::study::search::{finding, machine};

const SEED: u64 = 0;
/// The first so many programs that do not sleep have their masks kept, and their times if
/// those are steady.
const KEPT: usize = 64;
/// With fewer, no test could show that a cost has moved.
pub const TIMED_LOADS: usize = 24;
/// So many wrong programs get files, and this long is spent on shrinking them in all.
const MOST_SHRUNK: usize = 3;
const SHRINK_TIME: Duration = Duration::from_secs(30);

impl Launched {
    /// Holds the first `count` programs to the host's results. `folder` is the audit's bundle.
    /// Gives whether more may be launched.
    pub fn add_programs(
        &mut self,
        engine: &mut Engine,
        count: usize,
        folder: &Path,
    ) -> Result<bool> {
        let Some(device) = engine.device().filter(|_| count > 0) else {
            return Ok(true);
        };
        let target = Target::new(device.sm);
        let compiler = match CompilerPool::open(engine, Some(Maker::Driver), target)? {
            Ok(compiler) => compiler,
            Err(why) => {
                self.left_out = Some(why);
                return Ok(true);
            }
        };
        let mut runner = ProgramRunner::new(engine, compiler, Clock::Read, &Settings::default());
        let mut programs = Programs::new(SEED, 0).take(count);
        let (mut kept, mut sleeping) = (Vec::new(), Vec::new());
        while let Some(program) = (kept.len() < KEPT).then(|| programs.next()).flatten() {
            match program.sleeps() {
                true => sleeping.push(program),
                false => kept.push(runner.submit(program)),
            }
        }
        let mut rest = sleeping.into_iter().chain(programs);
        let mut submit = |runner: &ProgramRunner<'_>| {
            let next = rest.by_ref().take(LARGEST_BATCH);
            Vec::from_iter(next.map(|program| runner.submit(program)))
        };
        // The next batch is compiled while this one runs.
        let mut ahead = submit(&runner);
        let mut batch = runner.record(kept, TIMED_LOADS, &DriverBuild::Programs.path(folder))?;
        if batch.iter().any(|tested| !tested.cubin.is_empty()) {
            self.arms.push(DriverBuild::Programs);
        }
        let mut shrinking = Duration::ZERO;
        loop {
            for tested in batch {
                let (start, left) = (Instant::now(), SHRINK_TIME.saturating_sub(shrinking));
                self.add(&mut runner, tested, left, folder)?;
                shrinking += start.elapsed();
            }
            let next = std::mem::replace(&mut ahead, submit(&runner));
            if next.is_empty() || runner.must_stop() {
                return Ok(!runner.must_stop());
            }
            batch = runner.test(next, &no_flips)?;
        }
    }

    fn add(
        &mut self,
        runner: &mut ProgramRunner<'_>,
        tested: Tested,
        budget: Duration,
        folder: &Path,
    ) -> Result<()> {
        let program = tested.program.clone();
        self.programs += 1;
        match tested.original {
            Soundness::Right | Soundness::Unsteady => self.agreed += 1,
            Soundness::NotRun(why) => self.not_run.push(format!("{}: {why}", program.name())),
            Soundness::Wrong(_, reason) if self.wrong.len() >= MOST_SHRUNK => {
                self.wrong.push(WrongResult {
                    subject: program.name(),
                    reason,
                    ptx: None,
                })
            }
            Soundness::Wrong(kind, _) => {
                let shrunk = runner.reduce_wrong(tested, kind, budget)?;
                self.wrong.push(keep(runner, &program, shrunk, folder)?);
            }
        }
        Ok(())
    }
}

/// Adds a shrunk program's files to the bundle.
fn keep(
    runner: &mut ProgramRunner<'_>,
    first: &Program,
    shrunk: Tested,
    folder: &Path,
) -> Result<WrongResult> {
    let machine = machine(runner.engine)?;
    let (found, files) = runner.wrong_result(first, shrunk, &machine);
    let place = Path::new("wrong").join(&found.program);
    for (name, bytes) in files {
        envelope::add(folder, place.join(name), bytes)?;
    }
    Ok(WrongResult {
        subject: found.program,
        reason: found.reason,
        ptx: Some(place.join(finding::PTX)),
    })
}
