//! Any folder that flipper has written, opened again to draw its page.

use std::path::Path;

use flipper_base::error::Result;
use flipper_core::claims::Scorecard;
use flipper_core::drift::History;
use flipper_core::pool::Pool;
use flipper_core::recording::Index;
use flipper_report::front::Front;
use flipper_store::bundle::{self, Checked};

use super::audit::{self, Audit};
use super::capture;
use super::search::{Outcome, Saved};

pub enum Stored {
    /// A run of kernels or of a workload, or with a scorecard a replication.
    Run(Box<Checked>),
    Audit(Box<Audit>),
    Comparison(Box<History>),
    Search(Box<Outcome>),
    Pool(Box<Pool>),
    Capture(Box<Index>),
}

impl Stored {
    pub fn open(folder: &Path) -> Result<Stored> {
        if !bundle::is_there(folder) {
            if Index::is_in(folder) {
                return Ok(Stored::Capture(Index::open(folder)?.into()));
            }
            if Saved::is_at(folder) {
                return Ok(Stored::Search(Saved::open(folder)?.outcome.into()));
            }
            if let Some(pool) = flipper_report::pool::read(folder)? {
                return Ok(Stored::Pool(pool.into()));
            }
            if let Some(history) = audit::history::read(folder)? {
                return Ok(Stored::Comparison(history.into()));
            }
        }
        Ok(match folder.join(bundle::AUDIT).exists() {
            true => Stored::Audit(Audit::open(folder)?.into()),
            false => Stored::Run(bundle::open(folder)?.into()),
        })
    }

    pub fn write_page(&self, folder: &Path) -> Result<()> {
        match self {
            Stored::Run(it) => flipper_report::write(folder, &it.plan, &it.results, None),
            Stored::Audit(audit) => audit.write_page(),
            Stored::Comparison(history) => audit::page::write_page(history, folder),
            Stored::Search(outcome) => outcome.write_page(folder),
            Stored::Pool(pool) => flipper_report::pool::write_page(pool, folder),
            Stored::Capture(index) => capture::write_page(index, folder),
        }
    }

    pub fn front(&self) -> Result<Front> {
        Ok(match self {
            Stored::Run(it) => match Scorecard::read(&it.folder)? {
                Some(scorecard) => flipper_report::replication::front(&scorecard, &it.results),
                None => flipper_report::front(&it.results),
            },
            Stored::Audit(audit) => audit.front(),
            Stored::Comparison(history) => audit::page::front(history),
            Stored::Search(outcome) => outcome.front(),
            Stored::Pool(pool) => flipper_report::pool::front(pool),
            Stored::Capture(index) => capture::front(index),
        })
    }
}
