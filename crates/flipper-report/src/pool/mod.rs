//! The document of a pool, and its tables for a paper. They are drawn from `pool.json` alone.

mod effects;
mod questions;
mod sections;
mod summary;

use std::path::Path;

use flipper_base::error::Result;
use flipper_core::pool::{Member, Pool};

use crate::document::{Document, Text};

pub fn document(pool: &Pool) -> Document {
    Document {
        summary: summary::summary(pool),
        sections: questions::sections(pool)
            .into_iter()
            .chain(sections::all(pool))
            .collect(),
    }
}

/// Writes the page, figures and tables, in place of any earlier ones.
pub fn write_page(pool: &Pool, folder: &Path) -> Result<()> {
    let document = document(pool);
    questions::write_tables(pool, &document.summary.outcome, folder)?;
    crate::write_page(folder, document)
}

/// Links to some bundles, such as `#1, #3`.
fn links(pool: &Pool, numbers: &[usize]) -> Text {
    let link = |&number: &usize| Text::link(format!("#bundle-{number}"), mark(pool.member(number)));
    Text::join(numbers.iter().map(link), ", ")
}

/// The same as plain words.
fn marks(pool: &Pool, numbers: &[usize]) -> String {
    Vec::from_iter(numbers.iter().map(|&number| mark(pool.member(number)))).join(", ")
}

/// Its number, which never stands without the warning that older rules judged it.
fn mark(member: &Member) -> String {
    match member.has_older_rules() {
        true => format!("#{} (old rules)", member.number),
        false => format!("#{}", member.number),
    }
}
