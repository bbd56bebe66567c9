//! Writing a document's page and figures into a folder.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use flipper_base::error::Result;
use flipper_base::folder::Folder;
use flipper_base::text::printable_lines;

use crate::PAGE;
use crate::document::{Block, Document};
use crate::plot::Figure;

const FIGURES: &str = "figures";
/// How many characters of a figure's title its file's name has.
const NAME_LENGTH: usize = 80;

/// The SVG documents of a page's figures, by file name.
#[derive(Default)]
struct FigureFiles(BTreeMap<String, String>);

/// Writes `report.html` and `figures/`, in place of any earlier ones.
pub fn write_page(folder: &Path, mut document: Document) -> Result<()> {
    let (folder, mut figures) = (Folder::at(folder), FigureFiles::default());
    for section in &mut document.sections {
        figures.collect(&mut section.blocks);
    }
    figures.write(&folder.within(FIGURES)?)?;
    folder.write(PAGE, document.html())
}

/// Has `fill` write a file bit by bit, which then takes the place of any of that name.
pub fn write_with<T>(
    folder: &Path,
    name: &str,
    fill: impl FnOnce(&mut File) -> Result<T>,
) -> Result<T> {
    let mut draft = Folder::at(folder).draft(name)?;
    let value = fill(draft.file()).map_err(|error| error.within(folder.join(name).display()))?;
    draft.replace().map(|()| value)
}

impl FigureFiles {
    fn collect(&mut self, blocks: &mut [Block]) {
        for block in blocks {
            match block {
                Block::Fold(fold) => self.collect(&mut fold.blocks),
                Block::Figures(figures) => {
                    let own = figures.iter_mut().filter(|figure| figure.stands_alone);
                    own.for_each(|figure| self.add(figure));
                }
                _ => {}
            }
        }
    }

    /// Names a file for the figure's title, and tells the figure of it.
    fn add(&mut self, figure: &mut Figure) {
        let title = figure.title.to_ascii_lowercase();
        let words = title.split(|character: char| !character.is_ascii_alphanumeric());
        let mut stem = Vec::from_iter(words.filter(|word| !word.is_empty())).join("-");
        stem.truncate(NAME_LENGTH);
        let mut name = format!("{stem}.svg");
        if self.0.contains_key(&name) {
            name = format!("{stem}-{}.svg", self.0.len());
        }
        figure.file = Some(format!("{FIGURES}/{name}"));
        let document = signature(&name) + &printable_lines(&figure.document());
        self.0.insert(name, document);
    }

    /// Writes them, and removes those of an earlier report that this one lacks.
    fn write(&self, folder: &Folder) -> Result<()> {
        for name in folder.names()? {
            let name = name.to_string_lossy();
            if !self.0.contains_key(&*name) && is_signed(folder, &name) {
                folder.remove(&*name)?;
            }
        }
        self.0
            .iter()
            .try_for_each(|(name, document)| folder.write(name, document))
    }
}

/// A figure's first line. It has the file's name, so that a copy under another name is the user's.
fn signature(name: &str) -> String {
    format!("<!-- {name}, written by flipper report -->\n")
}

fn is_signed(folder: &Folder, name: &str) -> bool {
    let signature = signature(name).into_bytes();
    let mut start = vec![0; signature.len()];
    let is_read = folder
        .open(name)
        .is_ok_and(|mut file| file.read_exact(&mut start).is_ok());
    is_read && start == signature
}
