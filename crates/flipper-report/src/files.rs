//! Writing the report's files, each whole or not at all.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use flipper_base::error::{Error, Result};
use flipper_base::file::{self, Draft};
use flipper_base::folder::Folder;
use flipper_base::text::printable_lines;
use maud::{Markup, html};

use super::plot::Figure;

const PLOTS: &str = "plots";
const FIGURES: &str = "figures";
const NAME_LENGTH: usize = 80;

/// Has `fill` write a new file, which then takes the place of `path`.
pub fn replace<T>(path: &Path, fill: impl FnOnce(&mut File) -> Result<T>) -> Result<T> {
    let mut draft = Draft::new(path)?;
    let value = fill(draft.file()).map_err(|error| error.within(path.display()))?;
    draft.replace().map(|()| value)
}

/// The SVG documents of the page's figures, by file name.
#[derive(Default)]
pub struct Plots {
    /// All of them, under the numbers that scripts find them by,
    plots: BTreeMap<String, String>,
    /// and those for a paper, under their titles.
    figures: BTreeMap<String, String>,
}

impl Plots {
    /// Keeps a figure for `plots/NAME.svg`, and gives it as the page shows it.
    pub fn add(&mut self, name: &str, figure: &Figure) -> Markup {
        keep(&mut self.plots, PLOTS, name, figure)
    }

    /// The same, with a copy in `figures/`.
    pub fn add_figure(&mut self, name: &str, figure: &Figure) -> Markup {
        self.add(name, figure);
        let title = figure.title().to_ascii_lowercase();
        let words = title.split(|it: char| !it.is_ascii_alphanumeric());
        let mut own = Vec::from_iter(words.filter(|it| !it.is_empty())).join("-");
        own.truncate(NAME_LENGTH);
        if self.figures.contains_key(&format!("{own}.svg")) {
            own += &format!("-{name}");
        }
        keep(&mut self.figures, FIGURES, &own, figure)
    }

    pub fn write(&self, bundle: &Path) -> Result<()> {
        write(Folder::at(bundle).make(PLOTS)?.path(), &self.plots)?;
        write(Folder::at(bundle).make(FIGURES)?.path(), &self.figures)
    }
}

fn keep(
    documents: &mut BTreeMap<String, String>,
    folder: &str,
    name: &str,
    figure: &Figure,
) -> Markup {
    let name = format!("{name}.svg");
    let link = format!("{folder}/{name}");
    let document = signature(&name) + &figure.document().into_string();
    documents.insert(name, document);
    html! { figure { (figure.inline()) a.file href=(link) { "SVG" } } }
}

/// Writes the documents, and removes those of an earlier report that this one lacks.
fn write(folder: &Path, documents: &BTreeMap<String, String>) -> Result<()> {
    let failed = |error| Error::file(folder, error);
    for entry in fs::read_dir(folder).map_err(failed)? {
        let entry = entry.map_err(failed)?;
        let (path, name) = (entry.path(), entry.file_name());
        let name = name.to_string_lossy();
        if !documents.contains_key(&*name) && path.is_file() && is_signed(&path, &name) {
            fs::remove_file(&path).map_err(|error| Error::file(&path, error))?;
        }
    }
    documents.iter().try_for_each(|(name, document)| {
        file::replace(&folder.join(name), printable_lines(document).as_bytes())
    })
}

/// A plot's first line. It has the file's name, so that a copy under another name is the user's.
fn signature(name: &str) -> String {
    format!("<!-- {name}, written by flipper report -->\n")
}

fn is_signed(path: &Path, name: &str) -> bool {
    let signature = signature(name).into_bytes();
    let mut start = vec![0; signature.len()];
    let read = File::open(path).and_then(|mut file| file.read_exact(&mut start));
    read.is_ok() && start == signature
}
