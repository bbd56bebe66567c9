//! `flipper run`: the main job.

use std::path::PathBuf;

use super::options::{Options, Scale};
use super::{output, summary};
use crate::engine::Choice;
use crate::spec::Experiments;
use crate::study::campaign::Campaign;
use crate::types::error::{Exit, Result};

#[derive(clap::Args)]
pub struct Args {
    /// Experiment files, builtin:NAME, or - for standard input
    #[arg(required = true, value_name = "EXP.toml")]
    experiments: Vec<PathBuf>,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    scale: Scale,
    /// Show each word before and after, and launch nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: Args, json: bool) -> Result<Exit> {
    let experiments = Experiments::load(&args.experiments)?;
    let asked = args.options.request(args.scale);
    // A dry run for a named architecture asks nothing of a GPU.
    let needs_no_gpu = asked.settings.arch.is_some()
        && (asked.backend == Choice::Auto || matches!(experiments, Experiments::Workload(_)));
    let mut request = asked.fitted(&experiments)?;
    if args.dry_run {
        request.out = None;
        if needs_no_gpu {
            request.backend = Choice::Model;
        }
        let plan = Campaign::open(request)?.plan(experiments)?;
        match json {
            true => output::json(&plan)?,
            false => summary::plan(&plan)?,
        }
        return Ok(Exit::Done);
    }
    let finished = Campaign::open(request)?.run_and_close(experiments)?;
    summary::results(&finished.results, &finished.folder, json)?;
    Ok(finished.results.exit)
}
