//! What flipper has to say about some results, in no format yet.
//!
//! Every command that prints a summary or writes a page builds one [`Document`]. The terminal, the
//! HTML page, Markdown and LaTeX are all drawn from it, and each escapes its text.

mod html;
pub mod latex;
mod markdown;
mod terminal;
#[cfg(test)]
mod tests;
mod text;

pub use terminal::Terminal;
pub use text::{Text, Tone};

use crate::plot::Figure;

/// The first screen, and the sections behind it.
#[derive(Default)]
pub struct Document {
    pub summary: Summary,
    pub sections: Vec<Section>,
}

/// The first screen. In each text, what is in backquotes is set as code.
#[derive(Default)]
pub struct Summary {
    pub title: String,
    /// What was asked, for a reader who has never seen flipper. A brief summary leaves it out.
    pub question: String,
    /// The GPU or model that the results are from.
    pub subject: String,
    pub outcome: String,
    /// [`Tone::Same`], which is green, only if the question came out well on hardware.
    pub tone: Tone,
    /// The one thing that the outcome must not be quoted without.
    pub limit: String,
    /// All that needs attention, the most pressing first.
    pub attention: Vec<Item>,
    /// A sentence each. Controls are counted here, apart from the findings.
    pub totals: Vec<String>,
    /// The most telling first: a brief summary has only a few.
    pub other_limits: Vec<String>,
    pub next: Vec<Next>,
}

/// Something for the reader to look at.
pub struct Item {
    pub tone: Tone,
    /// A word or two, such as a verdict.
    pub status: String,
    pub name: String,
    pub detail: String,
    /// `#id`, or a file's path from the page.
    pub link: Option<String>,
}

/// A command that the reader may want to run now.
pub struct Next {
    /// Such as `To see why`.
    pub purpose: String,
    /// With its arguments quoted for a shell. On a page, paths start from the page's folder.
    pub command: String,
}

/// How much a reader asked to see. The page has everything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    /// The terminal's one screen.
    Brief,
    /// With `--verbose`, and in Markdown.
    #[default]
    Verbose,
    Page,
}

pub struct Section {
    /// What links to it name.
    pub id: String,
    pub title: String,
    /// The least that a reader must ask for to see it.
    pub level: Level,
    pub blocks: Vec<Block>,
}

pub enum Block {
    Paragraph(Text),
    /// A legend or other remark, which a brief summary leaves out.
    Note(Text),
    Heading(String),
    List(Vec<Text>),
    Table(Table),
    /// Lines that keep their layout, such as a program or a command.
    Code(Vec<Text>),
    /// They stand side by side where there is room. Only the page has them.
    Figures(Vec<Figure>),
    /// Detail under one line, which a brief summary leaves out.
    Fold(Fold),
}

pub struct Fold {
    pub id: Option<String>,
    pub heading: Text,
    pub state: FoldState,
    pub blocks: Vec<Block>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FoldState {
    Open,
    /// Closed on a screen, and open in print.
    Closed,
    /// Closed in print too, because its heading says all that is needed.
    Optional,
}

/// On a phone each row becomes a card.
#[derive(Default)]
pub struct Table {
    /// With none, each row's first cell names the row.
    pub header: Vec<String>,
    pub rows: Vec<Row>,
    pub caption: Option<String>,
    /// Whether it is the answer itself, so that a brief summary gives it a second screen.
    pub is_long: bool,
}

pub struct Row {
    /// What links to it name.
    pub id: Option<String>,
    /// Put a status first, where a narrow screen shows it.
    pub cells: Vec<Text>,
}

impl Level {
    /// How many rows of a table, or items of a list, are shown.
    fn most_rows(self) -> usize {
        match self {
            Level::Brief => 12,
            Level::Verbose | Level::Page => 2000,
        }
    }
}

impl Document {
    /// The sections that a reader sees at a level.
    fn sections_at(&self, level: Level) -> impl Iterator<Item = &Section> {
        let sections = self.sections.iter();
        sections.filter(move |section| section.level <= level && !section.blocks.is_empty())
    }
}

impl Summary {
    /// The gravest of `calm` and of all that needs attention.
    pub(crate) fn gravest(&self, calm: Tone) -> Tone {
        self.attention
            .iter()
            .map(|item| item.tone)
            .fold(calm, Tone::max)
    }
}

impl Next {
    pub fn new(purpose: impl Into<String>, command: impl Into<String>) -> Next {
        Next {
            purpose: purpose.into(),
            command: command.into(),
        }
    }
}

impl Section {
    /// An empty section, which `--verbose` and the page show once it has a block.
    pub fn new(id: impl Into<String>, title: impl Into<String>) -> Section {
        Section {
            id: id.into(),
            title: title.into(),
            level: Level::Verbose,
            blocks: Vec::new(),
        }
    }

    pub fn level(self, level: Level) -> Section {
        Section { level, ..self }
    }

    pub fn paragraph(self, text: impl Into<Text>) -> Section {
        self.blocks([Block::Paragraph(text.into())])
    }

    pub fn paragraphs(self, texts: impl IntoIterator<Item = impl Into<Text>>) -> Section {
        self.blocks(texts.into_iter().map(Block::paragraph))
    }

    pub fn note(self, text: impl Into<Text>) -> Section {
        self.blocks([Block::note(text)])
    }

    /// Adds the table, unless it has no rows.
    pub fn table(self, table: Table) -> Section {
        self.blocks(table.into_block())
    }

    pub fn code(self, code: &str) -> Section {
        self.blocks([Block::code(code)])
    }

    pub fn blocks(mut self, blocks: impl IntoIterator<Item = Block>) -> Section {
        self.blocks.extend(blocks);
        self
    }
}

impl Block {
    pub fn paragraph(text: impl Into<Text>) -> Block {
        Block::Paragraph(text.into())
    }

    pub fn note(text: impl Into<Text>) -> Block {
        Block::Note(text.into())
    }

    pub fn code(code: &str) -> Block {
        Block::Code(code.lines().map(Text::literal).collect())
    }

    /// Detail that starts closed.
    pub fn fold(heading: impl Into<Text>, blocks: impl IntoIterator<Item = Block>) -> Block {
        Block::Fold(Fold {
            id: None,
            heading: heading.into(),
            state: FoldState::Closed,
            blocks: blocks.into_iter().collect(),
        })
    }
}

impl Table {
    pub fn new(header: &[impl AsRef<str>], rows: impl IntoIterator<Item = Row>) -> Table {
        Table {
            header: header.iter().map(|title| title.as_ref().into()).collect(),
            rows: rows.into_iter().collect(),
            caption: None,
            is_long: false,
        }
    }

    /// A table of names and their values.
    pub fn facts(rows: impl IntoIterator<Item = Row>) -> Table {
        Table {
            rows: rows.into_iter().collect(),
            ..Table::default()
        }
    }

    /// Drops each column in which no row has anything.
    pub fn without_empty_columns(mut self) -> Table {
        for column in (0..self.header.len()).rev() {
            if self.rows.iter().all(|row| row.cells[column].is_empty()) {
                self.header.remove(column);
                for row in &mut self.rows {
                    row.cells.remove(column);
                }
            }
        }
        self
    }

    /// `None` if it has no rows.
    pub fn into_block(self) -> Option<Block> {
        (!self.rows.is_empty()).then_some(Block::Table(self))
    }
}

impl Row {
    pub fn of(cells: impl IntoIterator<Item = impl Into<Text>>) -> Row {
        let cells = cells.into_iter().map(Into::into).collect();
        Row { id: None, cells }
    }

    /// A row of [`Table::facts`].
    pub fn fact(name: impl Into<Text>, value: impl Into<Text>) -> Row {
        Row::of([name.into(), value.into()])
    }

    pub fn with_id(self, id: impl Into<String>) -> Row {
        let id = Some(id.into());
        Row { id, ..self }
    }
}

/// As many of `all` as a level shows, and a sentence on the rest if there are any.
fn shown<T>(all: &[T], most: usize, level: Level) -> (&[T], Option<String>) {
    let (first, rest) = all.split_at(all.len().min(most));
    let place = match level {
        Level::Brief => "--verbose shows them",
        Level::Verbose | Level::Page => "--json has them all",
    };
    let sentence = (!rest.is_empty()).then(|| format!("and {} more ({place})", rest.len()));
    (first, sentence)
}
