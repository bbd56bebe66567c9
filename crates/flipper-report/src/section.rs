//! A part of a page that is made of sentences and a table. On a phone each row becomes a card.

use maud::{Markup, Render, html};

use super::text::{Tone, prose};

/// How many rows are shown.
const ROWS: usize = 500;

/// In each text, what is in backquotes is set as code.
#[derive(Default)]
pub struct Section {
    pub id: String,
    pub title: String,
    pub paragraphs: Vec<String>,
    pub table: Table,
    /// Whether the table is hidden until it is asked for.
    pub folded: bool,
}

#[derive(Default)]
pub struct Table {
    /// With none, each row's first cell names the row.
    pub header: Vec<String>,
    pub rows: Vec<Row>,
}

pub struct Row {
    /// What links to it name.
    pub id: Option<String>,
    pub cells: Vec<Cell>,
}

pub enum Cell {
    Text(String),
    /// A coloured word or two. Put it first, where a narrow screen shows it.
    Status(Tone, String),
    Markup(Markup),
}

impl Section {
    pub fn new(id: &str, title: &str, table: Table) -> Section {
        Section {
            id: id.into(),
            title: title.into(),
            table,
            ..Section::default()
        }
    }

    pub fn saying(mut self, paragraphs: impl IntoIterator<Item = impl Into<String>>) -> Section {
        self.paragraphs
            .extend(paragraphs.into_iter().map(Into::into));
        self
    }
}

impl Table {
    pub fn new(header: &[&str], rows: impl IntoIterator<Item = Row>) -> Table {
        Table {
            header: header.iter().map(|&it| it.into()).collect(),
            rows: rows.into_iter().collect(),
        }
    }
}

impl Row {
    pub fn of(cells: impl IntoIterator<Item = impl Into<Cell>>) -> Row {
        let cells = cells.into_iter().map(Into::into).collect();
        Row { id: None, cells }
    }

    pub fn named(self, id: String) -> Row {
        let id = Some(id);
        Row { id, ..self }
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Cell {
        Cell::Text(text)
    }
}

impl From<&str> for Cell {
    fn from(text: &str) -> Cell {
        Cell::Text(text.into())
    }
}

impl Render for Section {
    fn render(&self) -> Markup {
        html! {
            section id=(self.id) {
                h2 { (self.title) }
                @for paragraph in &self.paragraphs { p { (prose(paragraph)) } }
                @if self.folded && !self.table.rows.is_empty() {
                    details { summary { "Show all " (self.table.rows.len()) } (self.table) }
                } @else { (self.table) }
            }
        }
    }
}

impl Render for Table {
    fn render(&self) -> Markup {
        html! { @if !self.rows.is_empty() {
            table.cards.facts[self.header.is_empty()] {
                @if !self.header.is_empty() {
                    thead { tr { @for title in &self.header { th { (title) } } } }
                }
                @for row in self.rows.iter().take(ROWS) {
                    tr id=[&row.id] { @for (column, cell) in row.cells.iter().enumerate() {
                        @match self.header.get(column) {
                            None if column == 0 => th { (cell) },
                            label => td data-label=[label] { (cell) },
                        }
                    } }
                }
            }
            @if self.rows.len() > ROWS { p.aside { (self.rows.len() - ROWS) " more are left out." } }
        } }
    }
}

impl Render for Cell {
    fn render(&self) -> Markup {
        match self {
            Cell::Text(text) => prose(text),
            Cell::Status(tone, text) => tone.chip(text),
            Cell::Markup(markup) => markup.clone(),
        }
    }
}
