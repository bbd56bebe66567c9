//! A table as CSV, in which text stays text.

use std::fmt::{Display, Write as _};
use std::fs::File;
use std::path::Path;

use flipper_base::error::{Error, Result};
use flipper_base::text::as_text;

use crate::files;

/// The row that is being written.
pub struct Csv<'a> {
    writer: csv::Writer<&'a mut File>,
    row: csv::ByteRecord,
    figure: String,
}

impl Csv<'_> {
    /// Writes a file of a bundle's `paper/`, with one row for each item.
    pub fn write<T>(
        bundle: &Path,
        name: &str,
        header: &[&str],
        items: impl IntoIterator<Item = T>,
        fill: impl Fn(&mut Csv<'_>, T),
    ) -> Result<()> {
        files::write_with(bundle, &format!("{}/{name}", super::FOLDER), |file| {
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
                csv.writer
                    .write_byte_record(&csv.row)
                    .map_err(Error::failed)?;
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
        cells
            .iter()
            .for_each(|cell| self.row.push_field(cell.as_ref()));
        self
    }

    /// A number in full, or an empty cell.
    pub fn figure(&mut self, value: Option<impl Display>) -> &mut Self {
        self.figure.clear();
        value.inspect(|number| write!(self.figure, "{number}").expect("a string takes any text"));
        self.row.push_field(self.figure.as_bytes());
        self
    }
}
