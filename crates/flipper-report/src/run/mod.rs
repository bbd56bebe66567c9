//! The document of a run: of kernels, of a capture's launches or of a whole program.

mod bits;
mod decision;
mod experiment;
mod launches;
mod lines;
mod masks;
mod meanings;
mod mutant;
pub(crate) mod original;
pub(crate) mod outline;
pub mod plan;
mod program;
mod races;
mod rows;
mod samples;
pub(crate) mod setup;
mod summary;
mod syncs;

use std::path::Path;

use flipper_base::error::Result;
use flipper_base::parallel;
use flipper_core::judge::{MutantResult, Results};
use flipper_core::plan::Plan;

pub(crate) use decision::MeasureRow;
pub use launches::share;
pub(crate) use summary::Expecting;

use crate::document::{Document, Level, Section, Summary};
use crate::{files, paper};
use original::OriginalView;
use outline::Group;
use samples::Samples;

/// A bundle's plan and results, arranged for a reader.
pub struct RunReport<'a> {
    pub(crate) folder: &'a Path,
    pub(crate) plan: &'a Plan,
    pub(crate) results: &'a Results,
    /// One for each experiment, or for the workload.
    pub(crate) originals: Vec<OriginalView<'a>>,
    pub(crate) groups: Vec<Group<'a>>,
    maps: bits::Maps<'a>,
    /// Whether every mutant is expected to do something, so that none is a control for another.
    expects_only_effects: bool,
}

impl<'a> RunReport<'a> {
    pub fn new(folder: &'a Path, plan: &'a Plan, results: &'a Results) -> RunReport<'a> {
        RunReport {
            folder,
            plan,
            results,
            originals: OriginalView::all(plan, results),
            groups: outline::groups(results),
            maps: bits::Maps::new(&results.bits),
            expects_only_effects: (results.mutants.iter())
                .all(|mutant| mutant.is_positive_control()),
        }
    }

    pub fn document(&self) -> Document {
        Document {
            summary: self.summary(Expecting::Nothing),
            sections: self.sections(Expecting::Nothing),
        }
    }

    /// The same without a row for each mutant, which takes long in a large campaign.
    pub fn outline(&self) -> Document {
        Document {
            summary: self.summary(Expecting::Nothing),
            sections: self.answers(Expecting::Nothing),
        }
    }

    pub(crate) fn summary(&self, expecting: Expecting) -> Summary {
        let mut summary = summary::summary(self, expecting);
        launches::lead_with_answer(self, &mut summary);
        summary
    }

    /// Its answers, and then each of its mutants.
    pub(crate) fn sections(&self, expecting: Expecting) -> Vec<Section> {
        let mut sections = self.answers(expecting);
        sections.extend(rows::of_each_mutant(self));
        sections
    }

    /// The answers to the questions that the run asked, and then its like mutants together.
    fn answers(&self, expecting: Expecting) -> Vec<Section> {
        let mut sections = Vec::new();
        sections.extend(launches::section(self));
        sections.extend(syncs::sections(self));
        sections.extend(meanings::section(self));
        // A suite has its own answer for the one screen.
        for section in sections
            .iter_mut()
            .filter(|_| expecting == Expecting::Effects)
        {
            section.level = section.level.max(Level::Verbose);
        }
        sections.extend(bits::sections(self));
        let is_answered = !sections.is_empty();
        sections.extend(rows::sections(self, expecting, is_answered));
        sections
    }

    /// Writes the report of a run that is part of no study.
    pub fn write_page(&self) -> Result<()> {
        self.write(|| self.outline())
    }

    /// Writes the page, the figures, the samples and `paper/`, in place of any earlier ones. The
    /// page is `document`, and then each experiment's evidence.
    pub(crate) fn write(&self, document: impl FnOnce() -> Document) -> Result<()> {
        let tables = || paper::write_verdicts(self);
        let (tables, rest) = parallel::both(tables, || self.write_all_but_tables(document));
        tables.and(rest)
    }

    fn write_all_but_tables(&self, document: impl FnOnce() -> Document) -> Result<()> {
        let evidence = || -> Result<Vec<Section>> {
            let samples = match self.plan.workload {
                Some(_) => Samples::default(),
                None => samples::export(self)?,
            };
            Ok(experiment::sections(self, &samples))
        };
        let opening = || {
            let document = document();
            paper::write_prose(self, &document).map(|()| document)
        };
        let (evidence, document) = parallel::both(evidence, opening);
        let mut document = document?;
        document
            .sections
            .retain(|section| !rows::is_in_the_evidence(section));
        document.sections.extend(evidence?);
        document.sections.push(setup::section(self));
        files::write_page(self.folder, document)
    }

    pub(crate) fn original_of(&self, mutant: &MutantResult) -> &OriginalView<'a> {
        &self.originals[mutant.experiment]
    }

    /// The text of an experiment's file, which only the first case of a sweep has.
    pub(crate) fn file_text(&self, index: usize) -> Option<&String> {
        let mut earlier = self.plan.experiments.get(..=index)?.iter().rev();
        earlier.find_map(|experiment| experiment.text.as_ref())
    }

    /// The line under a plot, so that one taken from the page still says where it is from.
    pub(crate) fn source(&self, original: &OriginalView<'_>) -> String {
        let void = original.void.map_or("", |_| "VOID RUN. ");
        let place = crate::words::place(self.results);
        format!("{void}{place}; {} code", original.target)
    }
}
