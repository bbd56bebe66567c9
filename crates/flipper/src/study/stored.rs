//! Any folder that flipper has written, opened again to draw its page.

use std::path::Path;

use flipper_base::error::Result;
use flipper_core::claims::Scorecard;
use flipper_core::drift::History;
use flipper_core::pool::Pool;
use flipper_core::recording::Index;
use flipper_core::search::SearchResult;
use flipper_report::document::Document;
use flipper_report::run::RunReport;
use flipper_report::{capture, comparison, replication};
use flipper_store::bundle::{self, CheckedBundle, SCORECARD};
use flipper_store::envelope::{self, FolderKind};

use super::audit::{self, Audit};
use super::pool;
use super::search::Saved;

pub enum Stored {
    /// A run of kernels or of a workload, or with a scorecard a replication.
    Run(Box<CheckedBundle>),
    Audit(Box<Audit>),
    Comparison(Box<History>),
    Search(Box<SearchResult>),
    Pool(Box<Pool>),
    Capture(Box<Index>),
}

impl Stored {
    pub fn open(folder: &Path) -> Result<Stored> {
        let identified = envelope::reopen(folder)?;
        if let Some(study) = identified.stopped_study() {
            let mut bundle = bundle::open(folder)?;
            bundle.results.mark_stopped(study);
            return Ok(Stored::Run(bundle.into()));
        }
        let kind = identified.kind;
        let opened = || envelope::open(folder, &[kind]);
        Ok(match kind {
            FolderKind::Run | FolderKind::Replication => {
                let bundle = bundle::open(folder)?;
                Saved::of_replication(&bundle)?;
                Stored::Run(bundle.into())
            }
            FolderKind::Audit => Stored::Audit(Audit::open(folder)?.into()),
            FolderKind::Search => Stored::Search(Saved::open(folder)?.outcome.into()),
            FolderKind::Pool => Stored::Pool(pool::read(&opened()?)?.into()),
            FolderKind::Capture => {
                Stored::Capture(opened().and_then(|_| Index::open(folder))?.into())
            }
            FolderKind::Comparison => {
                let history = opened().and_then(|_| audit::history::read(folder))?;
                let lack = || envelope::damaged(folder, "it holds no comparison");
                Stored::Comparison(history.ok_or_else(lack)?.into())
            }
        })
    }

    pub fn write_page(&self, folder: &Path) -> Result<()> {
        match self {
            Stored::Run(bundle) => {
                let run = RunReport::new(folder, &bundle.plan, &bundle.results);
                match bundle.addition::<Scorecard>(SCORECARD)? {
                    Some(scorecard) => replication::write_page(&run, &scorecard),
                    None => run.write_page(),
                }
            }
            Stored::Audit(audit) => audit.report().write_page(),
            Stored::Comparison(history) => comparison::write_page(history, folder),
            Stored::Search(outcome) => flipper_report::search::write_page(outcome, folder),
            Stored::Pool(pool) => flipper_report::pool::write_page(pool, folder),
            Stored::Capture(index) => capture::write_page(index, folder),
        }
    }

    pub fn document(&self, folder: &Path) -> Result<Document> {
        Ok(match self {
            Stored::Run(bundle) => {
                let run = RunReport::new(folder, &bundle.plan, &bundle.results);
                match bundle.addition::<Scorecard>(SCORECARD)? {
                    Some(scorecard) => replication::document(&run, &scorecard, folder),
                    None => run.document(),
                }
            }
            Stored::Audit(audit) => audit.report().document(folder),
            Stored::Comparison(history) => comparison::document(history),
            Stored::Search(outcome) => flipper_report::search::document(outcome, folder),
            Stored::Pool(pool) => flipper_report::pool::document(pool),
            Stored::Capture(index) => capture::document(index, folder),
        })
    }
}
