//! From experiments to a bundle and its results: the path that every command that runs takes.

use std::path::PathBuf;

use clap::ValueEnum;
use flipper_gpu::{Device, Gpu};
use flipper_sass::Target;

use crate::bundle::Bundle;
use crate::commands::worker;
use crate::error::{Error, Result};
use crate::plan::{Backend, Binary, Plan, Subject, Wanted};
use crate::run;
use crate::spec::Spec;
use crate::verdict::{Judge, Results};

/// Warp instructions for one launch in the model: when it is the backend, and when it only screens.
const MODEL_BUDGET: u64 = 200_000_000;
const SCREENING_BUDGET: u64 = 5_000_000;

/// Where and how to run.
#[derive(Clone, Default, clap::Args)]
pub struct Options {
    /// Write the bundle to this new or empty folder [default: flipper-runs/TIME]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Where to run; auto takes the model only if there is no driver or no GPU
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub backend: Choice,
    /// Use the code for this architecture [default: the GPU's]
    #[arg(long, value_name = "SM")]
    pub arch: Option<Target>,
    /// Use this GPU
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub device: u32,
    /// Use this seed in place of the experiment's
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Also launch mutants that may hang or fault the GPU
    #[arg(long)]
    pub allow_unsafe: bool,
    /// Warp instructions that the model may spend on one launch [default: 200 million; 5 million beside a GPU]
    #[arg(long, value_name = "N")]
    pub model_budget: Option<u64>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Choice {
    #[default]
    Auto,
    Gpu,
    Model,
}

/// A GPU, or the model, ready to run experiments.
pub struct Campaign {
    options: Options,
    pub gpu: Option<Gpu>,
}

pub struct Finished {
    pub plan: Plan,
    pub results: Results,
    /// The bundle.
    pub folder: PathBuf,
}

impl Campaign {
    /// Checks `--out` and chooses the backend.
    pub fn open(options: Options) -> Result<Campaign> {
        if let Some(out) = &options.out {
            Bundle::check_free(out)?;
        }
        let opened = (options.backend != Choice::Model).then(|| worker::open(options.device));
        let gpu = match opened {
            Some(Err(flipper_gpu::Error::Absent(why))) if options.backend == Choice::Auto => {
                eprintln!(
                    "Using the CPU model, as {why}. It gives predictions, not hardware results.\n"
                );
                None
            }
            opened => opened.transpose()?,
        };
        Ok(Campaign { options, gpu })
    }

    pub fn device(&self) -> Option<&Device> {
        self.gpu.as_ref().map(Gpu::device)
    }

    /// Plans, and launches nothing.
    pub fn plan(&mut self, specs: Vec<Spec>) -> Result<Plan> {
        self.with_plan(specs, |_, plan, _| Ok(plan))
    }

    pub fn run(&mut self, specs: Vec<Spec>) -> Result<Finished> {
        self.with_plan(specs, |campaign, plan, subjects| {
            let mut bundle = Bundle::create(campaign.options.out.as_deref(), &plan, subjects)?;
            let mut judge = Judge::new(&plan);
            let done = run::execute(
                &plan,
                subjects,
                campaign.gpu.as_mut(),
                &mut bundle,
                &mut judge,
            );
            done.map_err(|error| Error {
                message: format!(
                    "{error}\nWhat had been measured is in {}",
                    bundle.folder.display()
                ),
                ..error
            })?;
            let results = judge.finish();
            bundle.finish(&results)?;
            Ok(Finished {
                plan,
                results,
                folder: bundle.folder,
            })
        })
    }

    fn with_plan<T>(
        &mut self,
        mut specs: Vec<Spec>,
        then: impl FnOnce(&mut Campaign, Plan, &[Subject<'_>]) -> Result<T>,
    ) -> Result<T> {
        let Options {
            arch,
            seed,
            allow_unsafe,
            model_budget,
            ..
        } = self.options;
        for spec in &mut specs {
            spec.measure.seed = seed.unwrap_or(spec.measure.seed);
            spec.kernel
                .fit(self.device().map_or(1, |device| device.multiprocessors));
        }
        let wanted = Wanted {
            arch,
            gpu: self.device().map(|device| Target::new(device.sm)),
        };
        let binaries = Binary::find_all(&specs, wanted)?;
        let subjects = specs
            .iter()
            .zip(&binaries)
            .map(|(spec, binary)| Subject::new(spec, binary));
        let subjects: Vec<Subject<'_>> = subjects.collect::<Result<_>>()?;
        let (backend, budget) = match self.gpu {
            Some(_) => (Backend::Gpu, SCREENING_BUDGET),
            None => (Backend::Model, MODEL_BUDGET),
        };
        let plan = Plan::new(
            &subjects,
            backend,
            allow_unsafe,
            model_budget.unwrap_or(budget),
        )?;
        then(self, plan, &subjects)
    }
}
