//! Any folder that flipper has written, opened again to draw its page.

use std::path::Path;

use flipper_base::error::Result;
use flipper_core::claims::Scorecard;
use flipper_core::drift::History;
use flipper_core::pool::Pool;
use flipper_core::recording::Index;
use flipper_report::front::Front;
use flipper_store::bundle::{self, Checked};
use flipper_store::envelope::{self, Kind};

use super::audit::{self, Audit};
use super::search::{Outcome, Saved};
use super::{capture, pool};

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
        let kind = envelope::kind(folder, Kind::ALL)?;
        let opened = || envelope::open(folder, &[kind]);
        Ok(match kind {
            Kind::Run | Kind::Replication => {
                let bundle = bundle::open(folder)?;
                Saved::of_replication(&bundle)?;
                Stored::Run(bundle.into())
            }
            Kind::Audit => Stored::Audit(Audit::open(folder)?.into()),
            Kind::Search => Stored::Search(Saved::open(folder)?.outcome.into()),
            Kind::Pool => Stored::Pool(pool::read(&opened()?)?.into()),
            Kind::Capture => Stored::Capture(opened().and_then(|_| Index::open(folder))?.into()),
            Kind::Comparison => {
                let history = opened().and_then(|_| audit::history::read(folder))?;
                let lack = || envelope::damaged(folder, "it holds no comparison");
                Stored::Comparison(history.ok_or_else(lack)?.into())
            }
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
