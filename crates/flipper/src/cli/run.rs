//! `flipper run`: the main job.

use std::path::PathBuf;

use crate::cli::output;
use crate::cli::summary;
use crate::engine::campaign::{Campaign, Choice, Options, Scale};
use crate::engine::workload::{self, Workload};
use crate::spec::Spec;
use crate::types::error::{Exit, Result};

#[derive(clap::Args)]
pub struct Args {
    /// Experiment files, or builtin:NAME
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

pub fn run(
    Args {
        experiments,
        mut options,
        scale,
        dry_run,
    }: Args,
    json: bool,
) -> Result<Exit> {
    if let Some(workload) = Workload::find(&experiments)? {
        return workload::run(&workload, options, &scale, dry_run, json);
    }
    let specs = Spec::load_all(&experiments)?;
    if dry_run {
        options.out = None;
        // A dry run for a named architecture asks nothing of a GPU.
        if options.backend == Choice::Auto && options.arch.is_some() {
            options.backend = Choice::Model;
        }
        let plan = Campaign::open_at(options, scale)?.plan(specs)?;
        if json {
            output::json(&plan)
        } else {
            summary::plan(&plan)
        }?;
        return Ok(Exit::Done);
    }
    let finished = Campaign::open_at(options, scale)?.run(specs)?;
    summary::results(&finished.results, &finished.folder, json)?;
    Ok(finished.results.exit)
}
