//! `flipper pool`: one page from many people's bundles, with no GPU.

use std::path::{Path, PathBuf};

use flipper_base::error::{Exit, Result};
use flipper_core::pool::Pool;
use flipper_report::pool::document;
use serde::Serialize;

use super::{output, summary};
use crate::study::pool::pool;

#[derive(clap::Args)]
pub struct Args {
    /// Bundles of replications, audits and runs of built-in experiments, and searches' folders
    #[arg(required = true, value_name = "DIR")]
    bundles: Vec<PathBuf>,
    /// Write the pool to this new or empty folder [default: flipper-runs/TIME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(args: Args, json: bool) -> Result<Exit> {
    let (pool, folder) = pool(&args.bundles, args.out.as_deref())?;
    match json {
        true => as_json(&pool, &folder),
        false => summary::show(document(&pool), &folder),
    }?;
    Ok(Exit::Done)
}

pub fn as_json(pool: &Pool, folder: &Path) -> Result<()> {
    #[derive(Serialize)]
    struct WithOutcome<'a> {
        folder: String,
        outcome: String,
        #[serde(flatten)]
        pool: &'a Pool,
    }
    output::json(&WithOutcome {
        folder: folder.display().to_string(),
        outcome: document(pool).summary.outcome,
        pool,
    })
}
