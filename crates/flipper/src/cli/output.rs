//! The terminal: results go to stdout, and everything else to stderr.

use std::fmt::Display;
use std::io::{self, Write};

use comfy_table::{ContentArrangement, Table, presets};
use serde::Serialize;

use crate::types::error::{Error, Result};
use crate::types::text::as_text;

/// Prints a line.
pub fn line(line: impl Display) -> Result<()> {
    text(format!("{line}\n"))
}

/// Prints a text as it is. A reader that has left, as `head` does, is no error.
pub fn text(text: impl AsRef<[u8]>) -> Result<()> {
    match io::stdout().lock().write_all(text.as_ref()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::failed(error).within("stdout"))
        }
        _ => Ok(()),
    }
}

/// Prints one JSON document.
pub fn json(value: &impl Serialize) -> Result<()> {
    line(serde_json::to_string_pretty(value).map_err(Error::failed)?)
}

/// Prints a text, or with `as_json` an object that holds it under `key`.
pub fn document(as_json: bool, key: &str, text: &str) -> Result<()> {
    if as_json {
        json(&serde_json::json!({ key: text }))
    } else {
        line(text)
    }
}

/// Prints rows of CSV, each cell [`as_text`].
pub fn csv(
    rows: impl IntoIterator<Item = impl IntoIterator<Item = impl Into<String>>>,
) -> Result<()> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for row in rows {
        let cells = row.into_iter().map(|cell| as_text(cell.into()));
        writer.write_record(cells).map_err(Error::failed)?;
    }
    text(writer.into_inner().map_err(Error::failed)?)
}

/// An empty table in flipper's style.
pub fn table(header: &[&str]) -> Table {
    let mut table = Table::new();
    table
        .load_preset(presets::NOTHING)
        .set_content_arrangement(ContentArrangement::Dynamic)
        .set_header(header);
    table
}

/// Prints a line on stderr. If that is closed or full, there is nobody to tell.
pub fn note(note: impl Display) {
    let _ = io::stderr().write_all(format!("{note}\n").as_bytes());
}

/// Prints what the modules below `cli` log.
pub struct Logger;

impl log::Log for Logger {
    fn enabled(&self, metadata: &log::Metadata<'_>) -> bool {
        metadata.target().starts_with("flipper")
    }

    fn log(&self, record: &log::Record<'_>) {
        match record.level() {
            _ if !self.enabled(record.metadata()) => {}
            log::Level::Warn => note(format_args!("warning: {}", record.args())),
            _ => note(record.args()),
        }
    }

    fn flush(&self) {}
}
