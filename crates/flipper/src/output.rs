//! Writing results to stdout.

use std::fmt::Display;
use std::io::{self, Write};

use comfy_table::{ContentArrangement, Table, presets};
use serde::Serialize;

use crate::error::{Error, Result};

/// Prints a line. A reader that has left, as `head` does, is no error.
pub fn line(text: impl Display) -> Result<()> {
    match writeln!(io::stdout().lock(), "{text}") {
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

/// An empty table in flipper's style.
pub fn table(header: &[&str]) -> Table {
    let mut table = Table::new();
    table
        .load_preset(presets::NOTHING)
        .set_content_arrangement(ContentArrangement::Dynamic)
        .set_header(header);
    table
}
