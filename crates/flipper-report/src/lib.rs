//! A bundle's report: `report.html`, `plots/*.svg` and `samples.csv`.

#![allow(missing_docs, reason = "only flipper's own crates use this one")]

pub mod claim;
mod conclusion;
mod decision;
pub mod document;
mod files;
pub mod frame;
pub mod front;
mod group;
pub mod launches;
mod masks;
mod mutant;
mod outline;
mod page;
pub mod paper;
mod plot;
pub mod pool;
mod program;
pub mod replication;
mod samples;
pub mod scorecard;
pub mod section;
mod setup;
pub mod syncs;
mod text;

use std::path::Path;

use maud::Render;

pub use setup::{host, particulars};
pub use text::{Tone, machine, place};

pub use conclusion::{front, is_only_answered, outcome, voids};

use flipper_base::error::Result;
use flipper_core::judge::Results;
use flipper_core::plan::Plan;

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

impl Report<'_> {
    /// The text of an experiment's file, which only the first case of a sweep has.
    fn file(&self, index: usize) -> Option<&String> {
        let mut earlier = self.plan.experiments.get(..=index)?.iter().rev();
        earlier.find_map(|experiment| experiment.text.as_ref())
    }
}

/// What a study puts in place of its run's first screen, and before its experiments.
pub struct Study {
    pub front: front::Front,
    pub sections: Vec<section::Section>,
}

/// Writes a bundle's report, in place of any earlier one. Call it again after adding `scorecard.json`.
pub fn write(folder: &Path, plan: &Plan, results: &Results, study: Option<Study>) -> Result<()> {
    let groups = outline::groups(results);
    let scorecard = scorecard::Scorecard::read(folder)?;
    paper::write(folder, plan, results, scorecard.as_ref())?;
    let (front, mut parts) = match (study, scorecard) {
        (Some(it), _) => (it.front, it.sections.iter().map(Render::render).collect()),
        (None, Some(scorecard)) => {
            let shown = groups.iter().flat_map(|it| &it.detailed).map(|it| it.id);
            let sections = replication::sections(&scorecard, &shown.collect());
            (replication::front(&scorecard, results), sections)
        }
        (None, None) => (front(results), Vec::new()),
    };
    parts.extend(launches::section(results).map(|it| it.render()));
    parts.extend(syncs::section(results).map(|it| it.render()));
    let report = Report {
        samples: match plan.workload {
            Some(_) => samples::Samples::default(),
            None => samples::export(folder, plan, &groups)?,
        },
        folder,
        plan,
        results,
        groups,
    };
    let mut plots = files::Plots::default();
    parts.push(page::parts(&report, &mut plots));
    plots.write(folder)?;
    frame::write(folder, &front, &parts)
}

/// [`write`], after a run whose results and exit code must not be lost over it.
pub fn write_or_warn(folder: &Path, plan: &Plan, results: &Results) {
    warn_if_unwritten(write(folder, plan, results, None));
}

pub fn warn_if_unwritten(written: Result<()>) {
    if let Err(error) = written {
        log::warn!("the results are saved, but their report is not: {error}");
    }
}
