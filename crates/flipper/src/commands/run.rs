//! `flipper run`: the main job.

use std::path::PathBuf;

use clap::ValueEnum;
use flipper_gpu::Gpu;
use flipper_sass::Target;

use super::worker;
use crate::bundle::Bundle;
use crate::error::{Error, Exit, Result};
use crate::plan::{Backend, Binary, Plan, Subject, Wanted};
use crate::spec::Spec;
use crate::verdict::Judge;
use crate::{output, run, summary};

/// Warp instructions for one launch in the model: when it is the backend, and when it only screens.
pub const MODEL_BUDGET: u64 = 200_000_000;
const SCREENING_BUDGET: u64 = 5_000_000;

#[derive(clap::Args)]
pub struct Args {
    /// Experiment files, or builtin:NAME
    #[arg(required = true, value_name = "EXP.toml")]
    experiments: Vec<PathBuf>,
    /// Write the bundle to this new or empty folder [default: flipper-runs/TIME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Where to run; auto takes the model only if there is no driver or no GPU
    #[arg(long, value_enum, default_value_t = Choice::Auto, ignore_case = true)]
    backend: Choice,
    /// Use the code for this architecture [default: the GPU's]
    #[arg(long, value_name = "SM")]
    arch: Option<Target>,
    /// Use this GPU
    #[arg(long, value_name = "N", default_value_t = 0)]
    device: u32,
    /// Show each word before and after, and launch nothing
    #[arg(long)]
    dry_run: bool,
    /// Use this seed in place of the experiment's
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Also launch mutants that may hang or fault the GPU
    #[arg(long)]
    allow_unsafe: bool,
    /// Warp instructions that the model may spend on one launch [default: 200 million; 5 million beside a GPU]
    #[arg(long, value_name = "N")]
    model_budget: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Choice {
    Auto,
    Gpu,
    Model,
}

pub fn run(args: Args, json: bool) -> Result<Exit> {
    let mut specs: Vec<Spec> = args
        .experiments
        .iter()
        .map(|path| Spec::load(path))
        .collect::<Result<_>>()?;
    for spec in &mut specs {
        spec.measure.seed = args.seed.unwrap_or(spec.measure.seed);
    }
    if let Some(out) = args.out.as_ref().filter(|_| !args.dry_run) {
        Bundle::check_free(out)?;
    }

    let mut gpu = open(&args)?;
    let wanted = Wanted {
        arch: args.arch,
        gpu: gpu.as_ref().map(|gpu| Target::new(gpu.device().sm)),
    };
    let binaries: Vec<Binary> = specs
        .iter()
        .map(|spec| Binary::find(spec, wanted))
        .collect::<Result<_>>()?;
    let subjects = specs
        .iter()
        .zip(&binaries)
        .map(|(spec, binary)| Subject::new(spec, binary));
    let subjects: Vec<Subject<'_>> = subjects.collect::<Result<_>>()?;
    let (backend, budget) = match gpu {
        Some(_) => (Backend::Gpu, SCREENING_BUDGET),
        None => (Backend::Model, MODEL_BUDGET),
    };
    let plan = Plan::new(
        &subjects,
        backend,
        args.allow_unsafe,
        args.model_budget.unwrap_or(budget),
    )?;
    if args.dry_run {
        if json {
            output::json(&plan)
        } else {
            summary::plan(&plan)
        }?;
        return Ok(Exit::Done);
    }

    let mut bundle = Bundle::create(args.out.as_deref(), &plan, &subjects)?;
    let mut judge = Judge::new(&plan);
    run::execute(&plan, &subjects, gpu.as_mut(), &mut bundle, &mut judge).map_err(|error| {
        Error {
            message: format!(
                "{error}\nWhat had been measured is in {}",
                bundle.folder.display()
            ),
            ..error
        }
    })?;
    let results = judge.finish();
    bundle.finish(&results)?;
    summary::results(&results, &bundle.folder, json)?;
    Ok(results.exit)
}

/// The GPU to use, or `None` for the model.
fn open(args: &Args) -> Result<Option<Gpu>> {
    // A dry run for a named architecture asks nothing of a GPU.
    if args.backend == Choice::Model
        || (args.backend == Choice::Auto && args.dry_run && args.arch.is_some())
    {
        return Ok(None);
    }
    match worker::open(args.device) {
        Err(flipper_gpu::Error::Absent(why)) if args.backend == Choice::Auto => {
            eprintln!(
                "Using the CPU model, as {why}. It gives predictions, not hardware results.\n"
            );
            Ok(None)
        }
        opened => Ok(Some(opened?)),
    }
}
