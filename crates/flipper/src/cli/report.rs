//! `flipper report`: a bundle's verdicts and its page, worked out again with no GPU.

use std::path::PathBuf;

use crate::bundle::{self, Checked};
use crate::cli::summary;
use crate::report;
use crate::types::error::{Exit, Result};

#[derive(clap::Args)]
pub struct Args {
    /// A bundle's folder
    #[arg(value_name = "DIR")]
    bundle: PathBuf,
}

pub fn run(args: Args, json: bool) -> Result<Exit> {
    let Checked { plan, results, .. } = bundle::open(&args.bundle)?;
    // A bundle that cannot be written to still gives its verdicts.
    let written = report::write(&args.bundle, &plan, &results);
    summary::results(&results, &args.bundle, json)?;
    written.map(|()| Exit::Done)
}
