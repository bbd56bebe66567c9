//! `flipper run`: the main job.

use std::path::PathBuf;
use std::time::Duration;

use flipper_base::error::{Error, Exit, Result};
use flipper_base::parallel;
use flipper_core::recording::Index;
use flipper_core::spec::Experiments;
use flipper_engine::Choice;
use flipper_engine::model::with_withheld;

use super::options::{CampaignOptions, Options};
use super::{output, summary};
use crate::study::campaign::{Campaign, RunRequest};
use crate::study::capture;

#[derive(clap::Args)]
pub struct Args {
    /// Experiment files, a capture's folder, builtin:NAME, or - for standard input
    #[arg(required = true, value_name = "EXP.toml")]
    experiments: Vec<PathBuf>,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    scale: CampaignOptions,
    /// For a capture: switch its barriers off, to find which are needed and what the idle ones cost
    #[arg(long)]
    barriers_off: bool,
    /// For a capture's folder: plan for so long, such as 5m, and stop then
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    budget: Option<Duration>,
    /// Show each word before and after, and what would be withheld, and launch nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: Args, json: bool) -> Result<Exit> {
    let load = || match args.barriers_off {
        true => capture::all_switched_off(Experiments::load(&args.experiments)?),
        false => Experiments::load(&args.experiments),
    };
    let asked = args.options.request(args.scale);
    let is_capture = matches!(&args.experiments[..], [only] if Index::is_in(only));
    let is_program = is_capture && !asked.settings.screen && asked.settings.shard.is_none();
    if args.budget.is_some() && !is_program {
        // A mistyped folder is the likelier fault.
        load()?;
        return Err(Error::usage(
            "--budget is for one capture's folder, without --screen or --shard",
        ));
    }
    if args.dry_run {
        return dry_run(load()?, asked, json);
    }
    // A file to screen can take as long to read as CUDA takes to start.
    let (experiments, opened) = match asked.settings.screen {
        true => parallel::both(load, || Some(Campaign::begin(asked.clone()))),
        false => (load(), None),
    };
    let experiments = experiments?;
    let request = asked.fitted(&experiments)?;
    let mut campaign = opened.unwrap_or_else(|| Campaign::begin(request))?;
    let finished = match is_program {
        true => capture::answer(campaign, experiments, args.budget)?,
        false => campaign.run_and_close(experiments)?,
    };
    summary::run(&finished.folder, &finished.plan, &finished.results, json)?;
    let exit = finished.results.exit;
    // The program is about to end, and freeing a large campaign's results would take a while.
    std::mem::forget(finished);
    Ok(exit)
}

fn dry_run(experiments: Experiments, asked: RunRequest, json: bool) -> Result<Exit> {
    // For a named architecture it asks nothing of a GPU.
    let needs_no_gpu = asked.settings.arch.is_some()
        && (asked.backend == Choice::Auto || matches!(experiments, Experiments::Workload(_)));
    let mut request = asked.fitted(&experiments)?;
    request.out = None;
    if needs_no_gpu {
        request.backend = Choice::Model;
    }
    let mut campaign = Campaign::open(request)?;
    let plan = with_withheld(campaign.prepare(experiments)?, campaign.engine.monitor())?;
    match json {
        true => output::json(&plan)?,
        false => output::show_sections(&flipper_report::run::plan::sections(&plan))?,
    }
    Ok(Exit::Done)
}
