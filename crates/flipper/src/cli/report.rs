//! `flipper report`: a folder's results and its page, worked out again with no GPU.

use std::path::{Path, PathBuf};

use flipper_base::error::{Exit, Result};
use flipper_core::claims::Scorecard;
use flipper_core::exit;
use flipper_store::bundle::{CheckedBundle, SCORECARD};
use serde_json::json;

use crate::cli::{output, summary};
use crate::study::audit::Audit;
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
    match stored {
        _ if !json => summary::show(stored.document(folder)?, folder),
        Stored::Run(run) => run_as_json(*run, folder),
        Stored::Audit(audit) => audit_as_json(*audit, folder),
        Stored::Pool(pool) => super::pool::as_json(&pool, folder),
        Stored::Capture(index) => super::capture::as_json(&index, folder),
        Stored::Comparison(history) => output::json(&history),
        Stored::Search(outcome) => output::json(&outcome),
    }?;
    written.map(|()| Exit::Done)
}

/// A replication has the exit code of the whole command, which its search bears on too.
fn run_as_json(mut run: CheckedBundle, folder: &Path) -> Result<()> {
    if let Some(scorecard) = run.addition::<Scorecard>(SCORECARD)? {
        run.results.exit = exit::gravest([run.results.exit, scorecard.exit]);
    }
    summary::verdicts_as_json(&run.results, folder, ())
}

/// Its suite's verdicts, with the exit code and the findings of the whole audit.
fn audit_as_json(mut audit: Audit, folder: &Path) -> Result<()> {
    audit.reading.results.exit = audit.exit;
    let findings = json!({
        "launched": audit.reading.audit.as_ref().map(|record| &record.launched),
        "miscompiles": audit.miscompiles(),
        "comparison": audit.comparison(),
    });
    summary::verdicts_as_json(&audit.reading.results, folder, findings)
}
