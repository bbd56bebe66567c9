//! Printing what a command left in a folder.

use std::collections::BTreeSet;
use std::path::Path;

use flipper_base::error::Result;
use flipper_base::text::argument;
use flipper_core::judge::Results;
use flipper_core::judge::program::ProgramResult;
use flipper_core::plan::Plan;
use flipper_report::document::{Document, Level, Next};
use flipper_report::run::RunReport;
use serde::Serialize;

use super::output;

/// Prints a folder's document, and where to find more.
pub fn show(mut document: Document, folder: &Path) -> Result<()> {
    let mut more = Vec::new();
    let page = folder.join(flipper_report::PAGE);
    if page.is_file() {
        more.push(Next::new("Report", page.display().to_string()));
    }
    if output::terminal().level == Level::Brief {
        let command = format!("flipper report {} --verbose", argument(folder));
        more.push(Next::new("For every row and reason", command));
    }
    document.summary.next.splice(0..0, more);
    output::show(&document)
}

/// Prints the results of a run that is part of no study.
pub fn run(folder: &Path, plan: &Plan, results: &Results, json: bool) -> Result<()> {
    if json {
        return verdicts_as_json(results, folder, ());
    }
    let run = RunReport::new(folder, plan, results);
    match output::terminal().level {
        Level::Brief => show(run.outline(), folder),
        Level::Verbose | Level::Page => show(run.document(), folder),
    }
}

/// `more` has further keys. The notes also go to stderr, so that a script's user sees them.
pub fn verdicts_as_json(results: &Results, folder: &Path, more: impl Serialize) -> Result<()> {
    #[derive(Serialize)]
    struct WithBundle<'a, More> {
        bundle: String,
        #[serde(flatten)]
        results: &'a Results,
        #[serde(flatten)]
        more: More,
    }
    let bundle = folder.display().to_string();
    output::json(&WithBundle {
        bundle,
        results,
        more,
    })?;
    results.notes.iter().for_each(output::note);
    if results.program.as_ref().is_none_or(ProgramResult::is_void) {
        for why in BTreeSet::from_iter(results.voids()) {
            output::note(format_args!("The run is void: {why}."));
        }
    }
    Ok(())
}
