//! `flipper report`: a folder's results and its page, worked out again with no GPU.

use std::path::PathBuf;

use flipper_base::error::{Exit, Result};

use crate::cli::{output, summary};
use crate::study::stored::Stored;

#[derive(clap::Args)]
pub struct Args {
    /// A bundle, or the folder of a capture, a comparison, a search or a pool
    #[arg(value_name = "DIR")]
    bundle: PathBuf,
}

pub fn run(args: Args, json: bool) -> Result<Exit> {
    let (folder, stored) = (&args.bundle, Stored::open(&args.bundle)?);
    // A bundle that cannot be written to still gives its verdicts.
    let written = stored.write_page(folder);
    if !json && !matches!(stored, Stored::Capture(_)) {
        summary::front(&stored.front()?)?;
    }
    match &stored {
        Stored::Run(run) => summary::verdicts(&run.results, folder, json),
        Stored::Audit(audit) => summary::verdicts(&audit.reading.results, folder, json),
        Stored::Pool(pool) => super::pool::results(pool, folder, json),
        Stored::Capture(index) => super::capture::show(index, folder, json),
        Stored::Comparison(history) if json => output::json(history),
        Stored::Search(outcome) if json => output::json(outcome),
        Stored::Comparison(_) | Stored::Search(_) => summary::page(folder),
    }?;
    written.map(|()| Exit::Done)
}
