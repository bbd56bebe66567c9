//! The terminal: results go to stdout, and everything else to stderr. Control characters are
//! escaped here, so callers need not.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use comfy_table::{ContentArrangement, Table, presets};
use flipper_base::error::{Error, Exit, Result};
use flipper_base::text::{as_text, is_unprintable, printable_lines};
use flipper_report::document::{Document, Level, Section, Terminal};
use serde::Serialize;
use serde_json::ser::PrettyFormatter;
use serde_json::{Map, Value};

static IS_VERBOSE: AtomicBool = AtomicBool::new(false);

/// The one JSON document that a command prints.
enum Json {
    Absent,
    /// It waits for the command's end, in case it must tell of a failure too.
    Held(Vec<u8>),
    Printed,
}

fn the_json() -> MutexGuard<'static, Json> {
    static DOCUMENT: Mutex<Json> = Mutex::new(Json::Absent);
    DOCUMENT.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What `--json` says under `error`.
#[derive(Serialize)]
pub struct CommandFailure {
    pub message: String,
    pub exit: Exit,
}

pub fn set_verbose(is_verbose: bool) {
    IS_VERBOSE.store(is_verbose, Ordering::Relaxed);
}

/// How documents are drawn on stdout.
pub fn terminal() -> Terminal {
    let window = Table::new().width().unwrap_or(Terminal::WIDEST);
    Terminal {
        width: window.clamp(40, Terminal::WIDEST),
        level: match IS_VERBOSE.load(Ordering::Relaxed) {
            true => Level::Verbose,
            false => Level::Brief,
        },
        has_colour: io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none(),
    }
}

/// Prints a document: one screen of it, or more with `--verbose`.
pub fn show(document: &Document) -> Result<()> {
    write(&terminal().document(document))
}

/// Prints sections that have no summary, whatever their level.
pub fn show_sections(sections: &[Section]) -> Result<()> {
    let terminal = terminal();
    write(&Vec::from_iter(sections.iter().map(|section| terminal.section(section))).join("\n"))
}

/// Prints a line.
pub fn line(line: impl Display) -> Result<()> {
    text(&format!("{line}\n"))
}

pub fn text(text: &str) -> Result<()> {
    write(&printable_lines(text))
}

/// A reader that has left, as `head` does, is no error.
fn write(text: &str) -> Result<()> {
    match io::stdout().lock().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::failed(error).within("stdout"))
        }
        _ => Ok(()),
    }
}

/// Makes an object the command's JSON document, which [`finish_json`] prints.
pub fn json(value: &impl Serialize) -> Result<()> {
    *the_json() = Json::Held(serde_json::to_vec_pretty(value).map_err(Error::failed)?);
    Ok(())
}

/// Prints the command's JSON document, to which a failure adds the key `error`.
pub fn finish_json(failure: Option<&CommandFailure>) -> Result<()> {
    let document = std::mem::replace(&mut *the_json(), Json::Printed);
    let mut object = match (document, failure) {
        (Json::Printed, _) | (Json::Absent, None) => return Ok(()),
        (Json::Held(text), None) => {
            return write_json(&String::from_utf8_lossy(&text)).and_then(|()| write("\n"));
        }
        (Json::Held(text), _) => serde_json::from_slice(&text).map_err(Error::failed)?,
        (Json::Absent, _) => Map::new(),
    };
    object.insert("error".into(), serde_json::json!(failure));
    write_json(&format!("{:#}\n", Value::Object(object)))
}

/// JSON escapes only some of the control characters by itself. The others can only be in strings.
fn write_json(text: &str) -> Result<()> {
    let mut printed = 0;
    for (at, found) in text.match_indices(|c| c != '\n' && is_unprintable(c)) {
        write(&text[printed..at])?;
        found
            .encode_utf16()
            .try_for_each(|unit| write(&format!("\\u{unit:04x}")))?;
        printed = at + found.len();
    }
    write(&text[printed..])
}

/// Prints a document as `serialize` makes it, for one that is too large to hold. It must include
/// the key `error` itself.
pub fn json_stream<T>(
    serialize: impl FnOnce(&mut JsonStream) -> serde_json::Result<T>,
) -> Result<T> {
    *the_json() = Json::Printed;
    let mut stream = JsonStream::pretty(io::BufWriter::with_capacity(1 << 16, JsonText));
    let value = serialize(&mut stream).map_err(Error::failed)?;
    let mut rest = stream.into_inner();
    let ended = rest.write_all(b"\n").and_then(|()| rest.flush());
    ended.map(|()| value).map_err(Error::failed)
}

pub type JsonStream = serde_json::Serializer<io::BufWriter<JsonText>, PrettyFormatter<'static>>;

/// Stdout, for serde_json, which never splits a character between two writes.
pub struct JsonText;

impl Write for JsonText {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let text = str::from_utf8(bytes).map_err(io::Error::other)?;
        write_json(text).map_err(io::Error::other)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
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
    let bytes = writer.into_inner().map_err(Error::failed)?;
    write(str::from_utf8(&bytes).map_err(Error::failed)?)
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
    let _ = io::stderr().write_all(printable_lines(&format!("{note}\n")).as_bytes());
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
