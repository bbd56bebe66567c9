//! `flipper shrink`: which of a mutant's sites cause its effect.

use std::path::PathBuf;

use flipper_base::error::{Exit, Result};
use flipper_report::shrunk::document;

use super::options::{CampaignOptions, Options};
use super::{output, summary};
use crate::study::shrink;

#[derive(clap::Args)]
pub struct Args {
    /// Experiment files, or builtin:NAME
    #[arg(required = true, value_name = "EXP.toml")]
    experiments: Vec<PathBuf>,
    /// The mutant's number, or its mutation's name [default: the only one]
    #[arg(long, value_name = "N|NAME")]
    mutant: Option<String>,
    #[command(flatten)]
    options: Options,
}

pub fn run(args: Args, json: bool) -> Result<Exit> {
    let request = args.options.request(CampaignOptions::default());
    let shrunk = shrink::run(&args.experiments, args.mutant.as_deref(), request)?;
    match (json, &shrunk.bundle) {
        (true, _) => output::json(&shrunk),
        (false, Some(bundle)) => summary::show(document(&shrunk), bundle.as_ref()),
        (false, None) => output::show(&document(&shrunk)),
    }?;
    Ok(shrunk.exit)
}
