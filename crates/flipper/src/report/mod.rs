//! A bundle's report: `report.html`, `plots/*.svg` and `samples.csv`.

mod conclusion;
mod files;
pub mod frame;
pub mod front;
mod group;
mod masks;
mod mutant;
mod outline;
mod page;
mod plot;
mod samples;
pub mod scorecard;
pub mod section;
mod setup;
mod text;

use std::path::Path;

pub use setup::{host, particulars};
pub use text::{Tone, machine};

pub use conclusion::outcome;

use crate::judge::Results;
use crate::plan::Plan;
use crate::types::error::Result;
use crate::types::file;
use crate::types::text::printable_lines;

/// The page's name in a bundle.
pub const PAGE: &str = "report.html";

/// All that the page is made from.
struct Report<'a> {
    folder: &'a Path,
    plan: &'a Plan,
    results: &'a Results,
    groups: Vec<outline::Group<'a>>,
    samples: samples::Samples,
}

/// Writes a bundle's report, in place of any earlier one. Call it again after adding `scorecard.json`.
pub fn write(folder: &Path, plan: &Plan, results: &Results) -> Result<()> {
    // A workload has no page.
    if plan.workload.is_some() {
        return Ok(());
    }
    let scorecard = scorecard::Scorecard::read(folder)?;
    let groups = outline::groups(results);
    let report = Report {
        samples: samples::export(folder, plan, &groups)?,
        folder,
        plan,
        results,
        groups,
    };
    let mut plots = files::Plots::default();
    let page = page::page(&report, scorecard.as_ref(), &mut plots).into_string();
    plots.write(folder)?;
    file::replace(&folder.join(PAGE), printable_lines(&page).as_bytes())
}

/// [`write`], after a run whose results and exit code must not be lost over it.
pub fn write_or_warn(folder: &Path, plan: &Plan, results: &Results) {
    if let Err(error) = write(folder, plan, results) {
        log::warn!("the results are saved, but their report is not: {error}");
    }
}
