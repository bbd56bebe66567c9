//! Carrying a plan out on a GPU, on the model or as a whole program, in memory or into a bundle.

#![allow(missing_docs, reason = "only flipper's own crates use this one")]

mod builtins;
pub mod capture;
mod instrument;
mod kernel;
pub mod miscompile;
pub mod model;
mod monitor;
mod tracer;
#[path = "../tracer/wire.rs"]
mod wire;
pub mod worker;
mod workload;

use std::path::{Path, PathBuf};

use flipper_gpu::{Device, Gpu};

pub use monitor::{Event, Monitor};

use flipper_base::error::{Error, Result};
use flipper_base::parallel;
use flipper_core::judge::record::Record;
use flipper_core::judge::{Judge, Results};
use flipper_core::plan::{Prepared, Settings, Subjects};
use flipper_core::spec::Experiments;
use flipper_store::bundle::Bundle;
use flipper_store::envelope::FolderKind;

/// Where to run.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Choice {
    /// On a GPU, unless the machine shows no sign of one.
    #[default]
    Auto,
    Gpu,
    Model,
}

#[derive(Clone, Default)]
pub enum Devices {
    #[default]
    First,
    /// By number; at least one.
    These(Vec<u32>),
    All,
}

/// How a run comes by its bundle.
#[derive(Clone, Copy)]
pub enum Start {
    /// It makes one, in a folder of this kind.
    New(FolderKind),
    /// It takes up the one that is there, if any, and runs only what that lacks.
    Resume,
}

/// GPUs, or the model, ready to run experiments.
pub struct Engine {
    /// The first GPU.
    pub gpu: Option<Gpu>,
    /// The numbers of the rest.
    others: Vec<u32>,
    monitor: Monitor,
    /// Whether to give the GPU up after the next run's last launch, while the results are written.
    pub is_closing: bool,
}

/// Hands each record to the judge, and to the bundle if there is one.
struct Recorder<'a> {
    judge: Judge<'a>,
    bundle: Option<&'a Bundle>,
}

impl Engine {
    pub fn open(choice: Choice, devices: &Devices, monitor: Monitor) -> Result<Engine> {
        let mut engine = Engine::find(choice, devices, monitor)?;
        engine.enter().map(|()| engine)
    }

    /// Chooses the backend. A GPU's context is made meanwhile, and [`Engine::prepare`] waits for it.
    pub fn find(choice: Choice, devices: &Devices, monitor: Monitor) -> Result<Engine> {
        let first = match devices {
            Devices::These(numbers) => numbers[0],
            Devices::First | Devices::All => 0,
        };
        let gpu = match (choice != Choice::Model).then(|| worker::find(first, &monitor)) {
            Some(Err(flipper_gpu::Error::Absent(why))) if choice == Choice::Auto => {
                log::info!(
                    "Using the CPU model, as {why}. It gives predictions, not hardware results.\n"
                );
                None
            }
            opened => opened.transpose()?,
        };
        let others = match (devices, &gpu) {
            (Devices::These(numbers), Some(_)) => numbers[1..].to_vec(),
            (Devices::All, Some(gpu)) => (1..gpu.device().count).collect(),
            _ => Vec::new(),
        };
        Ok(Engine {
            gpu,
            others,
            monitor,
            is_closing: false,
        })
    }

    /// Waits until a GPU can be used.
    pub fn enter(&mut self) -> Result<()> {
        Ok(self.gpu.iter_mut().try_for_each(Gpu::enter)?)
    }

    pub fn device(&self) -> Option<&Device> {
        self.gpu.as_ref().map(Gpu::device)
    }

    pub fn monitor(&self) -> &Monitor {
        &self.monitor
    }

    /// Has the worker start to leave the GPU, which takes a while. Nothing can be launched afterwards.
    pub fn dismiss(&mut self) {
        if let Some(gpu) = &mut self.gpu {
            gpu.dismiss();
        }
    }

    /// Plans, and launches nothing.
    pub fn prepare(&mut self, experiments: Experiments, settings: &Settings) -> Result<Prepared> {
        let prepared = match experiments {
            Experiments::Kernels(mut specs) => {
                if let Some(gpu) = &mut self.gpu {
                    builtins::compile_missing(&mut specs, settings, gpu)?;
                }
                Prepared::kernels(specs, settings, self.device())
            }
            Experiments::Workload(workload) => {
                workload::prepare(workload, settings, self.device(), &self.monitor)
            }
        };
        // A GPU that cannot be used is the first thing to tell of.
        self.enter().and(prepared)
    }

    /// Measures the noise of each original that has mutants, and widens the margins that it is too
    /// much for. It launches no mutant, and on the model does nothing.
    pub fn fit_margins(&mut self, Prepared { plan, subjects }: &mut Prepared) -> Result<()> {
        let (Some(gpu), Subjects::Kernels(subjects)) = (&mut self.gpu, subjects) else {
            return Ok(());
        };
        for (index, subject) in subjects.iter().enumerate() {
            if plan.applying(index).next().is_some() {
                let step = format!("{}: noise", subject.spec.name);
                self.monitor.tell(Event::Step(&step));
                let experiment = &plan.experiments[index];
                if let Some(noise) =
                    kernel::noise::measure(gpu, subject, experiment, plan.effort())?
                {
                    plan.experiments[index].fit(noise, gpu.device().clock_khz);
                }
            }
        }
        Ok(())
    }

    /// Runs, and writes nothing.
    pub fn run(&mut self, prepared: &Prepared) -> Result<Results> {
        let others = self.other_gpus()?;
        self.execute(prepared, others, Judge::new(&prepared.plan), None)
    }

    /// Runs into the bundle at `out`, or in a folder named for the time. `meanwhile` has the results
    /// and the folder while they are saved.
    pub fn run_into(
        &mut self,
        prepared: &Prepared,
        out: Option<&Path>,
        start: Start,
        meanwhile: impl FnOnce(&Results, &Path),
    ) -> Result<(Results, PathBuf)> {
        self.monitor.check()?;
        let (plan, others) = (&prepared.plan, self.other_gpus()?);
        let mut judge = Judge::new(plan);
        let bundle = match (start, out) {
            (Start::Resume, Some(folder)) => Bundle::resume(folder, plan, &mut judge)?,
            (Start::Resume, None) => Bundle::create(None, plan, FolderKind::Run)?,
            (Start::New(kind), _) => Bundle::create(out, plan, kind)?,
        };
        if let (Some(then), Some(gpu)) = (judge.environment(), &mut self.gpu)
            && let Some(what) = then.mismatch(&worker::environment(gpu)?)
        {
            let refusal = Error::usage(format!("it cannot be resumed here: {what}"));
            return Err(refusal.within(bundle.folder.display()));
        }
        let results = match bundle.is_finished() {
            true => judge.finish(),
            false => (self.execute(prepared, others, judge, Some(&bundle)))
                .map_err(|error| bundle.interrupted(error))?,
        };
        let finish = || bundle.finish(&results);
        parallel::both(finish, || meanwhile(&results, &bundle.folder)).0?;
        Ok((results, bundle.folder))
    }

    fn execute<'a>(
        &mut self,
        prepared: &'a Prepared,
        others: Vec<Gpu>,
        judge: Judge<'a>,
        bundle: Option<&'a Bundle>,
    ) -> Result<Results> {
        let mut recorder = Recorder { judge, bundle };
        let (plan, gpu, monitor) = (&prepared.plan, self.gpu.as_mut(), &self.monitor);
        let done = match &prepared.subjects {
            Subjects::Kernels(subjects) => {
                kernel::execute(plan, subjects, (gpu, others), &mut recorder, monitor)
            }
            Subjects::Program(workload, copies) => {
                workload::execute(plan, workload, copies, gpu, &mut recorder, monitor)
            }
        };
        if self.is_closing {
            self.dismiss();
        }
        // Whatever failed after a cancellation failed because of it.
        self.monitor.check().and(done)?;
        Ok(recorder.judge.finish())
    }

    /// Opens the GPUs besides the first, which must be of its kind.
    fn other_gpus(&mut self) -> Result<Vec<Gpu>> {
        let Some(first) = &mut self.gpu else {
            return Ok(Vec::new());
        };
        let open = |&number: &u32| {
            let mut gpu = worker::open(number, &self.monitor)?;
            match worker::environment(first)?.mismatch(&worker::environment(&mut gpu)?) {
                Some(what) => Err(Error::usage(format!(
                    "GPU {number} is unlike GPU {}: {what}",
                    first.device().number
                ))),
                None => Ok(gpu),
            }
        };
        self.others.iter().map(open).collect()
    }
}

impl Recorder<'_> {
    fn record(&mut self, record: Record) -> Result<()> {
        self.bundle
            .map(|bundle| bundle.append(&record))
            .transpose()?;
        self.judge.take(record)
    }
}
