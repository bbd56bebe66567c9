//! `paper/`: a bundle's verdicts and claims as CSV and LaTeX, and its method in a paragraph.

mod claims;
mod csv;
mod methods;
mod verdicts;

use std::path::Path;

use flipper_base::error::{Exit, Result};
use flipper_base::folder::Folder;
use flipper_base::text::printable;

pub use claims::{MEANINGS, OWN_CLAIMS, author, write as write_claims};
pub use csv::Csv;
pub use methods::blocks_and_looks;
pub use verdicts::write as write_verdicts;

use crate::document::{Block, Document, Level, Text, latex};
use crate::run::RunReport;

const FOLDER: &str = "paper";

/// Writes a run's method and summary, in place of any earlier ones.
pub fn write_prose(run: &RunReport<'_>, document: &Document) -> Result<()> {
    let paragraphs = methods::paragraphs(run);
    let plain = paragraphs
        .iter()
        .map(|words| printable(&Text::from(words).plain(Level::Page)));
    write_file(
        run.folder,
        "methods.txt",
        Vec::from_iter(plain).join("\n\n") + "\n",
    )?;
    write_latex(
        run.folder,
        "methods.tex",
        &Vec::from_iter(paragraphs.iter().map(Block::paragraph)),
    )?;
    write_file(run.folder, "summary.tex", document.latex())
}

pub fn write_latex(bundle: &Path, name: &str, blocks: &[Block]) -> Result<()> {
    write_file(bundle, name, latex::blocks(blocks))
}

fn write_file(bundle: &Path, name: &str, text: String) -> Result<()> {
    Folder::at(bundle).within(FOLDER)?.write(name, text)
}

/// What a table's caption starts with, if the table must not be cited as it stands.
fn warning(run: &RunReport<'_>) -> &'static str {
    match run.results.voids().next() {
        Some(_) if run.results.finished && run.results.exit == Exit::Void => {
            "Part or all of the run is void. "
        }
        _ => run.unfinished_warning(),
    }
}
