//! A document as lines for a terminal.

use comfy_table::{Cell, Color, ColumnConstraint, ContentArrangement, presets};
use flipper_base::text::{printable, printable_lines};

use super::{Block, Document, Item, Level, Row, Section, Summary, Table, Text, Tone, shown};
use crate::words::clip;

/// A brief summary that would have more lines than this lists less.
const SCREEN_LINES: usize = 36;
/// How many characters it gives to the detail of a thing that needs attention.
const BRIEF_DETAIL: usize = 160;
/// A column with no longer cell than this is never wrapped.
const NARROW_COLUMN: usize = 16;

/// How many of the things that need attention are listed, and how many limits besides the main one.
#[derive(Clone, Copy)]
struct Room {
    items: usize,
    limits: usize,
}

#[derive(Clone, Copy)]
pub struct Terminal {
    pub width: u16,
    pub level: Level,
    pub has_colour: bool,
}

impl Terminal {
    /// No line is wider than this, but for a path or a command, which must stay whole to be copied.
    pub const WIDEST: u16 = 100;

    /// The answer, what needs attention, the sections of this level, totals and the next commands.
    pub fn document(&self, document: &Document) -> String {
        if self.level > Level::Brief {
            let most = self.level.most_rows();
            return self.within(
                document,
                Room {
                    items: most,
                    limits: most,
                },
            );
        }
        let roomy = self.within(
            document,
            Room {
                items: 6,
                limits: 2,
            },
        );
        match roomy.lines().count() <= SCREEN_LINES {
            true => roomy,
            false => self.within(
                document,
                Room {
                    items: 3,
                    // A summary with nothing to attend to could pass for an all-clear, so it keeps a limit.
                    limits: usize::from(document.summary.attention.is_empty()),
                },
            ),
        }
    }

    fn within(&self, document: &Document, room: Room) -> String {
        let summary = &document.summary;
        let mut parts = vec![
            self.heading(summary),
            self.wrapped("Outcome: ", &summary.outcome)
                + &self.wrapped("Main limit: ", &summary.limit),
            self.attention(&summary.attention, room.items),
        ];
        parts.extend(
            document
                .sections_at(self.level)
                .map(|section| self.section(section)),
        );
        parts.push(self.other_limits(&summary.other_limits, room.limits));
        parts.push(self.ending(summary));
        parts.retain(|part| !part.is_empty());
        parts.join("\n")
    }

    pub fn section(&self, section: &Section) -> String {
        self.wrapped("", &section.title) + &self.blocks(&section.blocks)
    }

    pub fn blocks(&self, blocks: &[Block]) -> String {
        blocks.iter().map(|block| self.block(block)).collect()
    }

    fn heading(&self, summary: &Summary) -> String {
        let question = match self.level {
            Level::Brief => "",
            _ => &summary.question,
        };
        self.wrapped("", &summary.title)
            + &self.wrapped("", question)
            + &self.wrapped("On: ", &summary.subject)
    }

    fn attention(&self, items: &[Item], most: usize) -> String {
        if items.is_empty() {
            return String::new();
        }
        let is_brief = self.level == Level::Brief;
        let (items, rest) = shown(items, most, self.level);
        let row = |item: &Item| {
            let detail = match is_brief {
                true => clip(&item.detail, BRIEF_DETAIL),
                false => item.detail.clone(),
            };
            let name = item.name.trim_end_matches('.');
            let words = Text::join([name.into(), detail.into()], ": ");
            Row::fact(Text::status(item.tone, &item.status), words)
        };
        let table = self.table(&Table::facts(items.iter().map(row)));
        format!(
            "Needs attention\n{table}{}",
            self.wrapped("  ", rest.unwrap_or_default())
        )
    }

    fn other_limits(&self, limits: &[String], most: usize) -> String {
        let (limits, rest) = shown(limits, most, self.level);
        let list = self.block(&Block::List(limits.iter().map(Text::from).collect()));
        match limits.is_empty() {
            true => rest.map_or(String::new(), |_| {
                "There are other limits; --verbose shows them.\n".into()
            }),
            false => format!(
                "Other limits\n{list}{}",
                self.wrapped("  ", rest.unwrap_or_default())
            ),
        }
    }

    fn ending(&self, summary: &Summary) -> String {
        let mut lines = self.wrapped("", summary.totals.join(" "));
        for next in &summary.next {
            let (purpose, command) = (printable(&next.purpose), printable(&next.command));
            let fits = purpose.len() + command.len() + 2 <= self.width.into();
            let gap = if fits { " " } else { "\n  " };
            lines += &format!("{purpose}:{gap}{command}\n");
        }
        lines
    }

    fn block(&self, block: &Block) -> String {
        match block {
            Block::Note(_) | Block::Fold(_) if self.level == Level::Brief => String::new(),
            Block::Paragraph(text) | Block::Note(text) => self.wrapped("  ", text.clone()),
            Block::Heading(title) => format!("\n{}", self.wrapped("  ", Text::literal(title))),
            Block::List(items) => {
                let (items, rest) = shown(items, self.level.most_rows(), self.level);
                let items = items.iter().map(|item| self.wrapped("  - ", item.clone()));
                String::from_iter(items) + &self.wrapped("  ", rest.unwrap_or_default())
            }
            Block::Table(table) => self.table(table),
            Block::Code(lines) => {
                let line = |line: &Text| format!("    {}\n", printable(&line.plain(self.level)));
                lines.iter().map(line).collect()
            }
            Block::Figures(_) => String::new(),
            Block::Fold(fold) => {
                self.wrapped("  ", fold.heading.clone()) + &self.blocks(&fold.blocks)
            }
        }
    }

    /// The text after a label, with its later lines indented. Nothing, if there is no text.
    fn wrapped(&self, label: &str, text: impl Into<Text>) -> String {
        let words = text.into().plain(self.level);
        if words.is_empty() {
            return words;
        }
        let indent = match label.trim() {
            "" | "-" => " ".repeat(label.len()),
            _ => "  ".into(),
        };
        let options = textwrap::Options::new(self.width.into())
            .word_splitter(textwrap::WordSplitter::NoHyphenation)
            .initial_indent(label)
            .subsequent_indent(&indent);
        textwrap::fill(&printable_lines(&words), options) + "\n"
    }

    fn table(&self, table: &Table) -> String {
        let most = self.level.most_rows() * if table.is_long { 3 } else { 1 };
        let (rows, rest) = shown(&table.rows, most, self.level);
        let mut drawn = comfy_table::Table::new();
        drawn
            .load_preset(presets::NOTHING)
            .set_content_arrangement(ContentArrangement::Dynamic)
            .set_width(self.width)
            .force_no_tty();
        if self.has_colour {
            drawn.enforce_styling().style_text_only();
        }
        if !table.header.is_empty() {
            drawn.set_header(table.header.iter().map(|title| printable(title)));
        }
        for row in rows {
            drawn.add_row(row.cells.iter().map(|text| self.cell(text)));
        }
        let widths = drawn.column_max_content_widths();
        let fits = |gap: u16| {
            let least = widths
                .iter()
                .map(|&width| usize::from(width).min(NARROW_COLUMN) + usize::from(gap));
            least.sum::<usize>() <= self.width.into()
        };
        let gap = if fits(2) { 2 } else { 1 };
        for (column, &width) in drawn.column_iter_mut().zip(&widths) {
            column.set_padding((gap, 0));
            if usize::from(width) <= NARROW_COLUMN && fits(gap) {
                column.set_constraint(ColumnConstraint::ContentWidth);
            }
        }
        format!(
            "{}\n{}",
            drawn.trim_fmt(),
            self.wrapped("  ", rest.unwrap_or_default())
        )
    }

    fn cell(&self, text: &Text) -> Cell {
        let cell = Cell::new(printable_lines(
            text.plain(self.level).trim_start_matches('\n'),
        ));
        match text.tone() {
            None | Some(Tone::Plain) => cell,
            Some(Tone::Same) => cell.fg(Color::Green),
            Some(Tone::Open) => cell.fg(Color::DarkYellow),
            Some(Tone::Changed) => cell.fg(Color::Magenta),
            Some(Tone::Bad) => cell.fg(Color::Red),
        }
    }
}
