//! `flipper report`: a bundle's verdicts, worked out again with no GPU.

use std::path::PathBuf;

use crate::error::{Exit, Result};
use crate::{bundle, summary};

#[derive(clap::Args)]
pub struct Args {
    /// A bundle's folder
    #[arg(value_name = "DIR")]
    bundle: PathBuf,
}

pub fn run(args: Args, json: bool) -> Result<Exit> {
    let plan = bundle::read_plan(&args.bundle)?;
    summary::results(&bundle::rejudge(&args.bundle, &plan)?, &args.bundle, json)?;
    Ok(Exit::Done)
}
