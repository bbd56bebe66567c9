//! Taking generated programs through the compiler and the engine, and holding them to the host's results.

use std::fs;
use std::path::Path;

use flipper_base::error::{Error, Exit, Result};
use flipper_base::parallel;
use flipper_base::temporary::Temporary;
use flipper_core::Verdict;
use flipper_core::buffer::{Element, difference};
use flipper_core::judge::outcome::{End, Outcome, Soundness, Wrong};
use flipper_core::judge::{ExperimentResult, MutantResult, Results};
use flipper_core::plan::{Prepared, Settings, Subject};
use flipper_core::spec::{FileText, Measure, Spec};
use flipper_engine::{Engine, Start};
use flipper_programs::{Clock, Program};
use flipper_store::envelope::FolderKind;
use tempfile::TempDir;

use super::compiler::{CompilerPool, Pending, with_kernel};
use super::experiment::{self, OUT};
use super::flips::Flip;
use super::survey::Survey;

/// The most programs in one run of the engine.
pub const LARGEST_BATCH: usize = 64;

pub struct ProgramRunner<'e> {
    pub engine: &'e mut Engine,
    pub compiler: CompilerPool,
    pub clock: Clock,
    settings: Settings,
    /// Whether a launch has hung the GPU, and the user has not said that one may.
    must_stop: bool,
}

/// A program on its way through the compiler.
pub struct Queued(Program, Pending);

/// Gives a program's mutants.
pub type Flipper<'a> = &'a (dyn Fn(&Subject, &Survey) -> Result<Vec<Flip>> + Sync);

pub struct Tested {
    pub program: Program,
    /// Empty if it did not compile.
    pub cubin: Vec<u8>,
    pub original: Soundness,
    pub survey: Option<Survey>,
    pub mutants: Vec<(Flip, MutantResult)>,
}

impl<'e> ProgramRunner<'e> {
    pub fn new(
        engine: &'e mut Engine,
        compiler: CompilerPool,
        clock: Clock,
        settings: &Settings,
    ) -> ProgramRunner<'e> {
        let settings = Settings {
            arch: Some(compiler.target),
            ..settings.clone()
        };
        ProgramRunner {
            engine,
            compiler,
            clock,
            settings,
            must_stop: false,
        }
    }

    /// After a hang nothing more is to be launched.
    pub fn must_stop(&self) -> bool {
        self.must_stop
    }

    pub fn submit(&self, program: Program) -> Queued {
        let pending = self.compiler.submit(program.ptx(self.clock));
        Queued(program, pending)
    }

    pub fn on_gpu(&self) -> bool {
        self.engine.gpu.is_some()
    }

    /// One run of the engine, in which only outputs and masks are compared.
    pub fn test(&mut self, queued: Vec<Queued>, flipper: Flipper<'_>) -> Result<Vec<Tested>> {
        self.run(queued, flipper, &|_, usual| usual.untimed(), None)
    }

    /// Runs the originals into a bundle, with so many loads of each whose time is steady. There is
    /// no bundle if nothing compiled.
    pub fn record(&mut self, queued: Vec<Queued>, loads: usize, out: &Path) -> Result<Vec<Tested>> {
        let measure = |program: &Program, usual: Measure| match program.has_steady_time() {
            true => Measure {
                baseline_loads: loads,
                ..usual
            },
            false => usual.untimed(),
        };
        self.run(queued, &no_flips, &measure, Some(out))
    }

    fn run(
        &mut self,
        queued: Vec<Queued>,
        flipper: Flipper<'_>,
        measure: &dyn Fn(&Program, Measure) -> Measure,
        out: Option<&Path>,
    ) -> Result<Vec<Tested>> {
        let all = queued.into_iter().map(|program| self.collect(program));
        let mut all = all.collect::<Result<Vec<_>>>()?;
        let compiled = Vec::from_iter(all.iter_mut().filter(|tested| !tested.cubin.is_empty()));
        if compiled.is_empty() {
            return Ok(all);
        }
        let (folder, mut surveyed, mut specs) = (scratch()?, Vec::new(), Vec::new());
        let (clock, settings, device) = (self.clock, &self.settings, self.engine.device());
        let survey = |(): &mut (), &(index, tested): &(usize, &&mut Tested)| {
            let text = tested.place(clock, folder.path(), index)?;
            let bare = Prepared::kernels(parse(text.clone(), folder.path())?, settings, device)?;
            let subject = &bare.kernel_subjects()[0];
            let survey = Survey::take(subject)?;
            let flips = flipper(subject, &survey)?;
            let mutations = flips.iter().map(|flip| experiment::mutation(flip, None));
            let own = parse(text + &mutations.collect::<String>(), folder.path())?;
            Ok((own, survey, flips))
        };
        let numbered = Vec::from_iter(compiled.iter().enumerate());
        parallel::in_order(&numbered, survey, |(own, survey, flips)| {
            specs.extend(own);
            surveyed.push((survey, flips));
            Ok(())
        })?;
        for (spec, tested) in specs.iter_mut().zip(&compiled) {
            spec.measure = Measure {
                keeps_buffers: true,
                ends_at_hang: !settings.allow_unsafe,
                ..measure(&tested.program, spec.measure)
            };
        }
        let results = self.carry_out(specs, out)?;
        let mut mutants = results.mutants.into_iter();
        for ((tested, result), (survey, flips)) in
            compiled.into_iter().zip(&results.experiments).zip(surveyed)
        {
            tested.survey = Some(survey);
            tested.original = self.soundness(&tested.program, result);
            tested.mutants = flips.into_iter().zip(&mut mutants).collect();
        }
        Ok(all)
    }

    /// Waits for the compiler.
    fn collect(&mut self, Queued(program, pending): Queued) -> Result<Tested> {
        let built = pending.wait(self.engine)?;
        self.engine.monitor().check()?;
        let (cubin, original) = match built.and_then(|cubin| with_kernel(cubin, &program.name())) {
            Ok(cubin) => (cubin, Soundness::Right),
            Err(why) => {
                let why = format!("it was not compiled: {why}");
                (Vec::new(), Soundness::Wrong(Wrong::NotCompiled, why))
            }
        };
        Ok(Tested {
            program,
            cubin,
            original,
            survey: None,
            mutants: Vec::new(),
        })
    }

    pub fn prepare(&self, specs: Vec<Spec>) -> Result<Prepared> {
        Prepared::kernels(specs, &self.settings, self.engine.device())
    }

    /// Runs experiments, into a bundle if there is an `out`.
    pub fn carry_out(&mut self, specs: Vec<Spec>, out: Option<&Path>) -> Result<Results> {
        let prepared = self.prepare(specs)?;
        let results = match out {
            Some(_) => {
                self.engine
                    .run_into(&prepared, out, Start::New(FolderKind::Run), |_, _| ())?
                    .0
            }
            None => self.engine.run(&prepared)?,
        };
        if results.gpu_is_unsound {
            let last = results
                .experiments
                .iter()
                .rfind(|result| result.void.is_some());
            let why = last.and_then(|last| Some(format!("{}: {}", last.name, last.void.as_ref()?)));
            return Err(Error {
                exit: Exit::Void,
                ..Error::failed(why.unwrap_or_default())
                    .within("the GPU no longer works after a fault or a hang")
            });
        }
        let originals = results.experiments.iter().map(|result| &result.outcome);
        let mut all = originals.chain(results.mutants.iter().map(|result| &result.outcome));
        let hung = self.on_gpu() && all.any(Outcome::hangs);
        self.must_stop |= hung && !self.settings.allow_unsafe;
        Ok(results)
    }

    /// Compiled code may rely on what a supposed meaning denies, and that is no compiler's fault.
    fn soundness(&self, program: &Program, result: &ExperimentResult) -> Soundness {
        let errors = || {
            let out = result
                .outcome
                .buffers
                .first()
                .map_or(&[][..], Vec::as_slice);
            Vec::from_iter(difference(
                OUT,
                Element::U32,
                None,
                true,
                [&expected(program), out],
            ))
        };
        match (result.soundness(errors), self.settings.meaning) {
            (Soundness::Wrong(_, how), Some(meaning)) => {
                Soundness::NotRun(format!("under `{meaning}` the original is wrong: {how}"))
            }
            (soundness, _) => soundness,
        }
    }
}

impl Tested {
    /// Puts its cubin in a folder, and gives the text of its experiment there.
    pub fn place(&self, clock: Clock, folder: &Path, index: usize) -> Result<String> {
        let name = format!("{index}.cubin");
        let path = folder.join(&name);
        fs::write(&path, &self.cubin).map_err(|error| Error::file(&path, error))?;
        Ok(experiment::kernel(&self.program, clock, &name))
    }

    /// Whether a launch of it or of a mutant passed its deadline.
    pub fn hung(&self) -> bool {
        matches!(
            self.original,
            Soundness::Wrong(Wrong::Ending(End::Hangs), _)
        ) || self
            .mutants
            .iter()
            .any(|(_, result)| result.verdict == Verdict::Hang)
    }

    /// The survey, if the model got the right outputs, so that it can speak for a GPU.
    pub fn trusted_survey(&self) -> Option<&Survey> {
        let is_right = |survey: &&Survey| survey.out == Some(expected(&self.program));
        self.survey.as_ref().filter(is_right)
    }
}

pub fn no_flips(_: &Subject, _: &Survey) -> Result<Vec<Flip>> {
    Ok(Vec::new())
}

pub fn scratch() -> Result<Temporary<TempDir>> {
    Temporary::new(tempfile::tempdir)
        .map_err(|error| Error::failed(error).within("a temporary folder"))
}

/// Reads an experiment whose cubin is in `folder`.
pub fn parse(text: String, folder: &Path) -> Result<Vec<Spec>> {
    let name = "a generated program".into();
    Spec::parse(FileText { name, text }, &folder.join("experiment.toml"))
}

fn expected(program: &Program) -> Vec<u8> {
    let words = program.expected().out;
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}
