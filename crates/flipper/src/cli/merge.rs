//! `flipper merge`: one bundle from the shards of a campaign.

use std::path::PathBuf;

use flipper_base::error::{Exit, Result};
use flipper_store::bundle;

use crate::cli::summary;
use crate::study::campaign;

#[derive(clap::Args)]
pub struct Args {
    /// Every shard's bundle
    #[arg(required = true, value_name = "DIR")]
    shards: Vec<PathBuf>,
    /// Write the bundle to this new or empty folder [default: flipper-runs/TIME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(args: Args, json: bool) -> Result<Exit> {
    let (plan, results, folder) = bundle::merge(&args.shards, args.out.as_deref())?;
    campaign::write_report(&folder, &plan, &results);
    summary::run(&folder, &plan, &results, json)?;
    Ok(results.exit)
}
