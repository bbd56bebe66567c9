//! From experiments to a bundle and its results: the path that every command that runs takes.

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::ValueEnum;
use flipper_gpu::{Device, Gpu};
use flipper_sass::Target;

use crate::bundle::Bundle;
use crate::cli::worker;
use crate::engine;
use crate::judge::record::Environment;
use crate::judge::{Judge, Results};
use crate::plan::{Backend, Binary, Plan, Shard, Subject, Wanted};
use crate::spec::Spec;
use crate::types::error::{Error, Result};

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
    /// Use this GPU, several such as 0,1,3, or all [default: 0]
    #[arg(long, value_name = "N", value_parser = devices)]
    pub device: Option<Devices>,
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

/// What large campaigns add.
#[derive(Clone, Default, clap::Args)]
pub struct Scale {
    /// Go on with the unfinished bundle at --out, or start it
    #[arg(long, requires = "out")]
    pub resume: bool,
    /// Run only every N-th mutant, starting with number I
    #[arg(long, value_name = "I/N")]
    pub shard: Option<Shard>,
    /// Launch each mutant once and compare outputs and masks; time only those that differ
    #[arg(long)]
    pub screen: bool,
    /// When screening, give this mutant or mutation the whole test anyway
    #[arg(long, value_name = "N|NAME", requires = "screen")]
    pub time: Vec<String>,
}

/// GPUs by number; none means all.
#[derive(Clone)]
pub struct Devices(pub Vec<u32>);

fn devices(text: &str) -> Result<Devices, &'static str> {
    if text.eq_ignore_ascii_case("all") {
        return Ok(Devices(Vec::new()));
    }
    let numbers: Result<BTreeSet<u32>, _> = text
        .split(',')
        .map(|number| number.trim().parse())
        .collect();
    numbers
        .map(|numbers| Devices(numbers.into_iter().collect()))
        .map_err(|_| "write a number, several such as 0,1,3, or all")
}

/// GPUs, or the model, ready to run experiments.
pub struct Campaign {
    options: Options,
    scale: Scale,
    /// The first GPU.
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
        Campaign::open_at(options, Scale::default())
    }

    pub fn open_at(options: Options, scale: Scale) -> Result<Campaign> {
        if let Some(out) = options.out.as_ref().filter(|_| !scale.resume) {
            Bundle::check_free(out)?;
        }
        let first = options
            .device
            .as_ref()
            .and_then(|devices| devices.0.first().copied());
        let opened = (options.backend != Choice::Model).then(|| worker::open(first.unwrap_or(0)));
        let gpu = match opened {
            Some(Err(flipper_gpu::Error::Absent(why))) if options.backend == Choice::Auto => {
                eprintln!(
                    "Using the CPU model, as {why}. It gives predictions, not hardware results.\n"
                );
                None
            }
            opened => opened.transpose()?,
        };
        Ok(Campaign {
            options,
            scale,
            gpu,
        })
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
            let mut judge = Judge::new(&plan);
            let others = campaign.other_gpus()?;
            let bundle = campaign.bundle(&plan, &mut judge)?;
            let done = match bundle.is_finished() {
                true => Ok(()),
                false => engine::execute(
                    &plan,
                    subjects,
                    (campaign.gpu.as_mut(), others),
                    &bundle,
                    &mut judge,
                ),
            };
            done.map_err(|error| bundle.interrupted(error))?;
            let results = judge.finish();
            bundle.finish(&results)?;
            crate::report::write_or_warn(&bundle.folder, &plan, &results);
            Ok(Finished {
                plan,
                results,
                folder: bundle.folder,
            })
        })
    }

    /// Opens the GPUs besides the first, which must be of its kind.
    fn other_gpus(&mut self) -> Result<Vec<Gpu>> {
        let (Some(first), Some(Devices(numbers))) = (&mut self.gpu, &self.options.device) else {
            return Ok(Vec::new());
        };
        let numbers = if numbers.is_empty() {
            (0..first.device().count).collect()
        } else {
            numbers.clone()
        };
        let open = |&number: &u32| {
            let mut gpu = worker::open(number)?;
            match Environment::of(first)?.mismatch(&Environment::of(&mut gpu)?) {
                Some(what) => Err(Error::usage(format!(
                    "GPU {number} is unlike GPU {}: {what}",
                    numbers[0]
                ))),
                None => Ok(gpu),
            }
        };
        numbers[1..].iter().map(open).collect()
    }

    fn bundle(&mut self, plan: &Plan, judge: &mut Judge<'_>) -> Result<Bundle> {
        let out = self.options.out.as_deref();
        let Some(folder) = out.filter(|_| self.scale.resume) else {
            return Bundle::create(out, plan);
        };
        let bundle = Bundle::resume(folder, plan, judge)?;
        if let (Some(then), Some(gpu)) = (judge.environment(), &mut self.gpu)
            && let Some(what) = then.mismatch(&Environment::of(gpu)?)
        {
            return Err(Error::usage(format!(
                "{}: it cannot be resumed here: {what}",
                folder.display()
            )));
        }
        Ok(bundle)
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
        let mut plan = Plan::new(
            &subjects,
            backend,
            allow_unsafe,
            model_budget.unwrap_or(budget),
        )?;
        (plan.screen, plan.shard) = (self.scale.screen, self.scale.shard);
        for name in &self.scale.time {
            let picked = plan
                .mutants
                .iter_mut()
                .filter(|mutant| mutant.is_called(name));
            if picked.map(|mutant| mutant.picked = true).count() == 0 {
                return Err(Error::usage(format!("--time: there is no mutant `{name}`")));
            }
        }
        then(self, plan, &subjects)
    }
}
