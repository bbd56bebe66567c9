//! A document's blocks as LaTeX to `\input`. Tables need the `longtable` package, and nothing else does.

use super::{Block, Document, Level, Table, Text};

impl Document {
    /// The outcome, its limits and the sections of a brief summary.
    pub fn latex(&self) -> String {
        let summary = &self.summary;
        let opening = [
            format!("On: {}.", summary.subject),
            summary.outcome.clone(),
            summary.limit.clone(),
            summary.totals.join(" "),
        ];
        let mut set = heading(&summary.title) + &blocks(&opening.map(Block::paragraph));
        for section in self.sections_at(Level::Brief) {
            set += &(heading(&section.title) + &blocks(&section.blocks));
        }
        set
    }
}

pub fn blocks(blocks: &[Block]) -> String {
    blocks.iter().map(block).collect()
}

fn block(block: &Block) -> String {
    match block {
        Block::Paragraph(words) | Block::Note(words) => text(words) + "\n\n",
        Block::Heading(title) => heading(title),
        Block::List(items) if items.is_empty() => String::new(),
        Block::List(items) => {
            let items = items
                .iter()
                .map(|item| format!("\\item{{}}{}\n", text(item)));
            format!(
                "\\begin{{itemize}}\n{}\\end{{itemize}}\n",
                String::from_iter(items)
            )
        }
        Block::Table(rows) => table(rows),
        Block::Code(lines) => {
            let line = |line| format!("\\noindent\\texttt{{{}}}\\par\n", text(line));
            lines.iter().map(line).collect()
        }
        Block::Figures(_) => String::new(),
        Block::Fold(fold) => text(&fold.heading) + "\n\n" + &blocks(&fold.blocks),
    }
}

fn heading(title: &str) -> String {
    format!("\\paragraph*{{{}}}\\mbox{{}}\\par\n", escaped(title))
}

fn text(text: &Text) -> String {
    escaped(&text.plain(Level::Page))
}

/// A table that runs over pages.
fn table(table: &Table) -> String {
    let column = |share: &f64| format!("p{{\\dimexpr{share:.3}\\linewidth-2\\tabcolsep}}");
    let columns = String::from_iter(shares(table).iter().map(column));
    // The braces keep a first `[` or `*` from the end of the row before.
    let row = |cells: &[Text]| {
        let cells = cells
            .iter()
            .map(|cell| format!("\\raggedright{{}}{}", text(cell)));
        Vec::from_iter(cells).join(" & ") + " \\tabularnewline\n"
    };
    let head = match &Vec::from_iter(table.header.iter().map(Text::from))[..] {
        [] => "\\hline\n".into(),
        titles => format!("\\hline\n{}\\hline\n", row(titles)),
    };
    let caption = table.caption.iter();
    let caption =
        caption.map(|words| format!("\\caption{{{}}} \\tabularnewline\n", text(&words.into())));
    format!(
        "% This table needs \\usepackage{{longtable}}.\n\
         \\par{{\\footnotesize\n\\begin{{longtable}}{{{columns}}}\n{}\
         {head}\\endfirsthead\n{head}\\endhead\n\\hline\n\\endfoot\n{}\\end{{longtable}}}}\n",
        String::from_iter(caption),
        String::from_iter(table.rows.iter().map(|each| row(&each.cells))),
    )
}

/// Each column's share of the line. It grows with the square root of its longest cell.
fn shares(table: &Table) -> Vec<f64> {
    let mut longest = Vec::from_iter(table.header.iter().map(String::len));
    for row in &table.rows {
        longest.resize(longest.len().max(row.cells.len()), 0);
        for (longest, cell) in longest.iter_mut().zip(&row.cells) {
            *longest = cell.plain(Level::Page).len().max(*longest);
        }
    }
    let weights = Vec::from_iter(
        longest
            .iter()
            .map(|&length| (length.clamp(6, 80) as f64).sqrt()),
    );
    let total: f64 = weights.iter().sum();
    weights
        .iter()
        .map(|weight| 0.995 * weight / total)
        .collect()
}

/// Text that pdfLaTeX sets as it stands, with no package. What it has no glyph for is given by number.
fn escaped(text: &str) -> String {
    let mut set = String::with_capacity(text.len());
    let mut characters = text.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            // A long name may break between its words.
            '_' if characters.peek().is_some_and(char::is_ascii_alphabetic) => {
                set += "\\_\\allowbreak{}"
            }
            '#' | '$' | '%' | '&' | '{' | '}' | '_' => set.extend(['\\', character]),
            '\\' => set += "\\textbackslash{}",
            '^' => set += "\\textasciicircum{}",
            '~' => set += "\\textasciitilde{}",
            '<' => set += "\\textless{}",
            '>' => set += "\\textgreater{}",
            '|' => set += "\\textbar{}",
            '"' => set += "\\texttt{\\char34}",
            '`' => set += "\\textasciigrave{}",
            '±' => set += "$\\pm$",
            '²' => set += "\\textsuperscript{2}",
            '…' => set += "\\dots{}",
            // Two would be joined into one sign.
            '-' | '\'' | ',' if characters.peek() == Some(&character) => {
                set.extend([character, '{', '}'])
            }
            'Ð' | 'Þ' | 'ð' | 'þ' => set += &by_number(character),
            ' '..='~' | 'À'..='ÿ' => set.push(character),
            _ if character.is_whitespace() => set.push(' '),
            _ => set += &by_number(character),
        }
    }
    set
}

fn by_number(character: char) -> String {
    format!("[U+{:04X}]", u32::from(character))
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_text_becomes_a_command() {
        assert_eq!(
            super::escaped("\\input{x} 5% & ^^5c --y\n\n☃"),
            "\\textbackslash{}input\\{x\\} 5\\% \\& \\textasciicircum{}\\textasciicircum{}5c -{}-y  [U+2603]"
        );
    }
}
