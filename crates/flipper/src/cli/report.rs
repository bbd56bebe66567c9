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
    match &stored {
        _ if !json => summary::show(stored.document(folder)?, folder),
        Stored::Run(run) => summary::verdicts_as_json(&run.results, folder),
        Stored::Audit(audit) => summary::verdicts_as_json(&audit.reading.results, folder),
        Stored::Pool(pool) => super::pool::as_json(pool, folder),
        Stored::Capture(index) => super::capture::as_json(index, folder),
        Stored::Comparison(history) => output::json(history),
        Stored::Search(outcome) => output::json(outcome),
    }?;
    written.map(|()| Exit::Done)
}
