//! Tables as CSV and as LaTeX. In both, text stays text.

use std::fmt::{Display, Write as _};
use std::fs::File;
use std::path::Path;

use flipper_base::error::{Error, Result};
use flipper_base::file;
use flipper_base::text::as_text;

use crate::files;

/// The row that is being written.
pub struct Csv<'a> {
    writer: csv::Writer<&'a mut File>,
    row: csv::ByteRecord,
    figure: String,
}

impl Csv<'_> {
    /// Writes a file with one row for each item.
    pub fn write<T>(
        path: &Path,
        header: &[&str],
        items: impl IntoIterator<Item = T>,
        fill: impl Fn(&mut Csv<'_>, T),
    ) -> Result<()> {
        files::replace(path, |file| {
            let mut builder = csv::WriterBuilder::new();
            let mut csv = Csv {
                writer: builder.buffer_capacity(1 << 16).from_writer(file),
                row: csv::ByteRecord::new(),
                figure: String::new(),
            };
            csv.writer.write_record(header).map_err(Error::failed)?;
            for item in items {
                csv.row.clear();
                fill(&mut csv, item);
                (csv.writer.write_byte_record(&csv.row)).map_err(Error::failed)?;
            }
            csv.writer.flush().map_err(Error::failed)
        })
    }

    pub fn text(&mut self, text: impl Into<String>) -> &mut Self {
        self.row.push_field(as_text(text.into()).as_bytes());
        self
    }

    /// Cells that have been through [`as_text`], or are flipper's own words.
    pub fn safe(&mut self, cells: &[impl AsRef<[u8]>]) -> &mut Self {
        cells.iter().for_each(|it| self.row.push_field(it.as_ref()));
        self
    }

    /// A number in full, or an empty cell.
    pub fn figure(&mut self, value: Option<impl Display>) -> &mut Self {
        self.figure.clear();
        value.inspect(|it| write!(self.figure, "{it}").expect("a string takes any text"));
        self.row.push_field(self.figure.as_bytes());
        self
    }
}

/// A table that runs over pages. It needs only the `longtable` package.
pub struct Latex<'a, const N: usize> {
    pub caption: &'a str,
    /// Each column's title, and its share of the line.
    pub columns: [(&'a str, f64); N],
    pub rows: Vec<[String; N]>,
}

impl<const N: usize> Latex<'_, N> {
    pub fn write(&self, path: &Path) -> Result<()> {
        let column = |(_, share)| format!("p{{\\dimexpr{share}\\linewidth-2\\tabcolsep}}");
        // The braces keep a first `[` or `*` from the end of the row before.
        let cell = |text: &str| format!("\\raggedright{{}}{}", latex(text));
        let row = |cells: [&str; N]| cells.map(cell).join(" & ") + " \\tabularnewline\n";
        let head = format!("\\hline\n{}\\hline\n", row(self.columns.map(|it| it.0)));
        let mut text = format!(
            "% Written by flipper report. It needs \\usepackage{{longtable}}.\n\
             \\par{{\\footnotesize\n\\begin{{longtable}}{{{}}}\n\\caption{{{}}} \\tabularnewline\n\
             {head}\\endfirsthead\n{head}\\endhead\n\\hline\n\\endfoot\n",
            self.columns.map(column).concat(),
            latex(self.caption),
        );
        text.extend((self.rows.iter()).map(|it| row(it.each_ref().map(String::as_str))));
        file::replace(path, text + "\\end{longtable}}\n")
    }
}

/// Text that pdfLaTeX sets as it stands, with no package. What it has no glyph for is given by number.
pub fn latex(text: &str) -> String {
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
            super::latex("\\input{x} 5% & ^^5c --y\n\n☃"),
            "\\textbackslash{}input\\{x\\} 5\\% \\& \\textasciicircum{}\\textasciicircum{}5c -{}-y  [U+2603]"
        );
    }
}
