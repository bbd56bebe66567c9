//! Results as a [`Document`](document::Document), and that as a summary, a page and files for a paper.
//!
//! Each kind of result has a module that builds its document. Nothing here judges: it words and
//! draws what the judge found.

#![allow(missing_docs, reason = "only flipper's own crates use this one")]

pub mod audit;
pub mod capture;
pub mod comparison;
pub mod document;
mod files;
mod limits;
mod miscompiles;
mod paper;
mod plot;
pub mod pool;
pub mod replication;
pub mod run;
pub mod search;
pub mod shrunk;
pub mod words;

pub use files::write_page;
pub use run::setup::{host, particulars};
pub use words::{machine, place};

use flipper_base::error::Result;

/// The page's name in a folder.
pub const PAGE: &str = "report.html";
/// How the commands on a page name its own folder, wherever that is moved.
pub const HERE: &str = ".";

/// For a report of results, whose exit code must not be lost over it.
pub fn warn_if_unwritten(written: Result<()>) {
    if let Err(error) = written {
        log::warn!("the results are saved, but their report is not: {error}");
    }
}
