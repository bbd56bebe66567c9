//! A document as GitHub's Markdown, for the summary of a CI job.

use flipper_base::text::printable_lines;

use super::text::Span;
use super::{Block, Document, Level, Table, Text, shown};

/// How many rows of a table, or items of a list, are shown.
const ROWS: usize = 50;

impl Document {
    pub fn markdown(&self) -> String {
        let summary = &self.summary;
        let labelled =
            |label: &str, words: &str| Block::Paragraph(Text::strong(label) + " " + words);
        let mut blocks = vec![
            labelled("Outcome:", &summary.outcome),
            labelled("On:", &summary.subject),
            labelled("Main limit:", &summary.limit),
        ];
        if !summary.attention.is_empty() {
            let items = summary.attention.iter().map(|item| {
                let words = Text::join([(&item.name).into(), (&item.detail).into()], ": ");
                Text::status(item.tone, &item.status) + " " + words
            });
            blocks.extend([
                Block::Heading("Needs attention".into()),
                Block::List(items.collect()),
            ]);
        }
        blocks.extend(summary.totals.iter().map(Block::paragraph));
        if !summary.other_limits.is_empty() {
            let limits = summary.other_limits.iter().map(Text::from).collect();
            blocks.extend([Block::Heading("Other limits".into()), Block::List(limits)]);
        }
        let mut page = format!("# {}\n\n{}", escaped(&summary.title), all(&blocks));
        for section in self.sections_at(Level::Verbose) {
            page += &format!("## {}\n\n{}", escaped(&section.title), all(&section.blocks));
        }
        printable_lines(page.trim_end()).into_owned() + "\n"
    }
}

fn all(blocks: &[Block]) -> String {
    blocks.iter().map(block).collect()
}

fn block(block: &Block) -> String {
    match block {
        Block::Paragraph(words) | Block::Note(words) => text(words) + "\n\n",
        Block::Heading(title) => format!("### {}\n\n", escaped(title)),
        Block::List(items) => {
            let (items, rest) = shown(items, ROWS, Level::Verbose);
            let items = items.iter().map(text).chain(rest);
            String::from_iter(items.map(|item| format!("- {item}\n"))) + "\n"
        }
        Block::Table(rows) => table(rows),
        Block::Code(lines) => {
            let code = Text::join(lines.iter().cloned(), "\n").plain(Level::Verbose);
            let fence = fence(&code, 3);
            format!("{fence}\n{code}\n{fence}\n\n")
        }
        Block::Figures(_) => String::new(),
        Block::Fold(fold) => format!("{}\n\n{}", text(&fold.heading), all(&fold.blocks)),
    }
}

fn table(table: &Table) -> String {
    let (rows, rest) = shown(&table.rows, ROWS, Level::Verbose);
    let columns = rows.iter().map(|row| row.cells.len()).max().unwrap_or(1);
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | ").trim_end());
    let mut header = Vec::from_iter(table.header.iter().map(|title| escaped(title)));
    header.resize(columns, " ".into());
    let mut lines = line(header) + &line(vec!["---".into(); columns]);
    for row in rows {
        // A bar ends a cell even inside a code span.
        lines += &line(
            row.cells
                .iter()
                .map(|cell| text(cell).replace('|', "\\|"))
                .collect(),
        );
    }
    lines + "\n" + &rest.map_or(String::new(), |rest| rest + "\n\n")
}

fn text(text: &Text) -> String {
    let span = |span: &Span| match span {
        Span::Plain(words) | Span::Marked(words) => escaped(words),
        Span::Code(words) => code(words),
        Span::Strong(words) | Span::Status(_, words) => format!("**{}**", escaped(words)),
        Span::Link { text, .. } => self::text(text),
        Span::Detail(text) => format!(" {}", self::text(text)),
    };
    text.0.iter().map(span).collect()
}

/// Words on one line. One that Markdown could take for markup, a link or a mention is set as code.
fn escaped(words: &str) -> String {
    let is_markup = |word: &str| {
        word.contains(|character| "\\`*[]<>~&#!$@".contains(character))
            // An underscore between two letters or digits is no emphasis.
            || word.split('_').zip(word.split('_').skip(1)).any(|(before, after)| {
                !before.ends_with(char::is_alphanumeric) || !after.starts_with(char::is_alphanumeric)
            })
            || word.contains("://")
            || word.contains("www.")
    };
    let word = |word: &str| {
        if is_markup(word) {
            code(word)
        } else {
            word.into()
        }
    };
    Vec::from_iter(
        words
            .split(|character: char| character == ' ' || character.is_control())
            .map(word),
    )
    .join(" ")
}

fn code(code: &str) -> String {
    let fence = fence(code, 1);
    let padding = if fence.len() > 1 { " " } else { "" };
    format!(
        "{fence}{padding}{}{padding}{fence}",
        code.replace(char::is_control, " ")
    )
}

/// More backquotes than the code has in a row.
fn fence(code: &str, least: usize) -> String {
    let longest = code.split(|character| character != '`').map(str::len).max();
    "`".repeat(least.max(longest.unwrap_or(0) + 1))
}
