//! A document as one HTML page that needs no other file.

use flipper_base::text::printable_lines;
use maud::{DOCTYPE, Markup, PreEscaped, Render, html};

use super::text::Span;
use super::{Block, Document, FoldState, Item, Level, Section, Summary, Table, Text, shown};
use crate::words::clip;

/// Even if some text did become markup, the browser would run and fetch nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";
/// How many things that need attention are listed before the list folds,
const UNFOLDED_ITEMS: usize = 8;
/// and how many other limits.
const UNFOLDED_LIMITS: usize = 4;

impl Document {
    pub fn html(&self) -> String {
        let title = clip(&self.summary.title, 200);
        let sections = Vec::from_iter(self.sections_at(Level::Page));
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta http-equiv="Content-Security-Policy" content=(POLICY);
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (title) " · flipper report" }
                    style { (PreEscaped(include_str!("../style.css"))) }
                }
                body {
                    h1 { (title) }
                    main { (self.summary) @for section in &sections { (section) } }
                    footer.aside {
                        "Made by flipper, which changes bits of a GPU's machine code and tests for an effect. "
                        code { "flipper report" } " draws this page again from its folder, with no GPU."
                    }
                }
            }
        };
        printable_lines(&page.into_string()).into_owned()
    }
}

impl Render for Summary {
    fn render(&self) -> Markup {
        let (attention, left_out) = shown(&self.attention, Level::Page.most_rows(), Level::Page);
        let (items, more_items) = attention.split_at(UNFOLDED_ITEMS.min(attention.len()));
        let limits = &self.other_limits;
        let (limits, more_limits) = limits.split_at(UNFOLDED_LIMITS.min(limits.len()));
        html! {
            section #conclusion {
                p #question { (Text::from(&self.question)) }
                p #subject { b { "On: " } (self.subject) }
                div.answer style={ "border-color:" (self.tone.colour()) } {
                    p #outcome { (Text::from(&self.outcome)) }
                    p #limit { b { "Main limit: " } (Text::from(&self.limit)) }
                }
                div #attention {
                    @if !items.is_empty() { h2 { "Needs attention" } (item_list(items)) }
                    @if !more_items.is_empty() {
                        details { summary { (more_items.len()) " more to look at" } (item_list(more_items)) }
                    }
                    @if let Some(left_out) = left_out { p.aside { (left_out) } }
                }
                @if !self.totals.is_empty() { p #totals { (Text::from(self.totals.join(" "))) } }
                @for next in &self.next {
                    p.next { b { (next.purpose) ", in this folder: " } code { (next.command) } }
                }
                @if !limits.is_empty() { h2 { "Other limits" } (sentence_list(limits)) }
                @if !more_limits.is_empty() {
                    details { summary { (more_limits.len()) " more" } (sentence_list(more_limits)) }
                }
            }
        }
    }
}

fn sentence_list(sentences: &[String]) -> Markup {
    html! { ul { @for sentence in sentences { li { (Text::from(sentence)) } } } }
}

fn item_list(items: &[Item]) -> Markup {
    html! {
        ul.items { @for item in items {
            li {
                (Text::status(item.tone, &item.status)) " "
                @match &item.link {
                    Some(link) => (Text::link(link, &item.name)),
                    None => (Text::from(&item.name)),
                }
                " " span.aside { (Text::from(&item.detail)) }
            }
        } }
    }
}

impl Render for Section {
    fn render(&self) -> Markup {
        html! { section id=(self.id) { h2 { (self.title) } @for block in &self.blocks { (block) } } }
    }
}

impl Render for Block {
    fn render(&self) -> Markup {
        html! { @match self {
            Block::Paragraph(text) => p { (text) },
            Block::Note(text) => p.aside { (text) },
            Block::Heading(title) => h3 { (title) },
            Block::List(items) => ul { @for item in items { li { (item) } } },
            Block::Table(table) => (table),
            Block::Code(lines) => pre { @for line in lines { (line) "\n" } },
            Block::Figures(figures) => div.plots { @for figure in figures { (figure.inline()) } },
            Block::Fold(fold) => {
                details.optional[fold.state == FoldState::Optional] id=[&fold.id] open[fold.state == FoldState::Open] {
                    summary { (fold.heading) }
                    @for block in &fold.blocks { (block) }
                }
            }
        } }
    }
}

impl Render for Table {
    fn render(&self) -> Markup {
        let (rows, left_out) = shown(&self.rows, Level::Page.most_rows(), Level::Page);
        html! {
            table.facts[self.header.is_empty()] {
                @if let Some(caption) = &self.caption { caption { (Text::from(caption)) } }
                @if !self.header.is_empty() {
                    thead { tr { @for title in &self.header { th { (title) } } } }
                }
                @for row in rows {
                    tr id=[&row.id] { @for (column, cell) in row.cells.iter().enumerate() {
                        @match self.header.get(column) {
                            None if column == 0 => th { (cell) },
                            label => td data-label=[label] { (cell) },
                        }
                    } }
                }
            }
            @if let Some(left_out) = left_out { p.aside { (left_out) } }
        }
    }
}

impl Render for Text {
    fn render(&self) -> Markup {
        html! { @for span in &self.0 { @match span {
            Span::Plain(words) => (words),
            Span::Code(code) => code { (code) },
            Span::Strong(words) => b { (words) },
            Span::Marked(words) => mark { (words) },
            Span::Status(tone, words) => span.chip style={ "color:" (tone.colour()) } { (words) },
            Span::Link { target, text } => a href=(relative(target)) { (text) },
            Span::Detail(text) => span.aside.detail { (text) },
        } } }
    }
}

/// A link's target, such that no name in it can make it a script or lead to another host.
fn relative(target: &str) -> String {
    let is_kept = |byte: u8| byte.is_ascii_alphanumeric() || b"-_./#".contains(&byte);
    let encoded = target
        .trim_start_matches('/')
        .bytes()
        .map(|byte| match is_kept(byte) {
            true => char::from(byte).to_string(),
            false => format!("%{byte:02X}"),
        });
    encoded.collect()
}
