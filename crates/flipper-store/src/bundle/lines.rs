//! The lines of `observations.jsonl`. Each ends in a check of its own bytes and of all before it.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use flipper_base::error::{Error, Result};
use flipper_base::file::check_size;
use flipper_base::folder::Folder;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{MAX_LINE_BYTES, MAX_LOG_BYTES, OBSERVATIONS, damaged};

const CHECK_KEY: &[u8] = b",\"check\":\"";
const CHECK_DIGITS: usize = 16;
const LINE_END: &[u8] = b"\"}\n";
const ENDING: usize = CHECK_KEY.len() + CHECK_DIGITS + LINE_END.len();
const LISTING_START: &[u8] = b"{\"record\":\"file\",";

/// A line that says what a file of the bundle must hold.
#[derive(Serialize, Deserialize)]
#[serde(tag = "record", rename = "file")]
pub struct Listing {
    pub name: PathBuf,
    pub sha256: String,
}

pub enum LogLine<'a> {
    Listing(Listing),
    /// The JSON of a record for the judge.
    Record(&'a [u8]),
}

/// The place between two lines.
#[derive(Clone, Copy, Default)]
pub struct Position {
    /// In bytes.
    pub offset: u64,
    /// That of the line before.
    check: Option<[u8; CHECK_DIGITS]>,
}

/// How a log ends.
pub struct Tail {
    /// Before and after its last whole line.
    pub before_last: Position,
    pub end: Position,
    /// Whether part of a line follows, as when a run is killed.
    pub is_torn: bool,
}

impl Position {
    /// Makes a JSON object into the line that belongs here, and moves past it.
    pub fn seal(&mut self, mut object: Vec<u8>) -> Vec<u8> {
        object.pop();
        let ending = self.pass(&object);
        object.extend(ending);
        object
    }

    /// Moves past a line that starts with `body`, and gives the rest of it.
    fn pass(&mut self, body: &[u8]) -> Vec<u8> {
        let mut hasher = Sha256::new();
        self.check.inspect(|before| hasher.update(before));
        let hash = hasher.chain_update(body).finalize();
        let check = self.check.insert([0; CHECK_DIGITS]);
        hex::encode_to_slice(&hash[..CHECK_DIGITS / 2], check).expect("two digits to a byte");
        let ending = [CHECK_KEY, check, LINE_END].concat();
        self.offset += (body.len() + ending.len()) as u64;
        ending
    }

    fn accepts(&mut self, line: &[u8]) -> bool {
        let (body, ending) = line.split_at(line.len().saturating_sub(ENDING));
        self.pass(body) == ending
    }
}

/// The JSON object that a line was made from.
pub fn unsealed(mut line: Vec<u8>) -> Vec<u8> {
    if line.ends_with(LINE_END) {
        line.truncate(line.len().saturating_sub(ENDING));
        line.push(b'}');
    }
    line
}

/// Hands over each whole line that passes its check. A log of format 1 has no checks, and is known
/// by not starting with its plan's listing.
pub fn read(
    folder: &Folder,
    mut take: impl FnMut(LogLine<'_>, LinePlace<'_>) -> Result<()>,
) -> Result<Tail> {
    let path = &folder.path().join(OBSERVATIONS);
    let failed = |error| Error::file(path, error);
    let file = folder.open(OBSERVATIONS)?;
    check_size(path, file.metadata().map_err(failed)?.len(), MAX_LOG_BYTES)?;
    let mut reader = BufReader::new(file);
    let (mut before_last, mut end) = <(Position, Position)>::default();
    let (mut text, mut has_checks) = (Vec::new(), None);
    for number in 1.. {
        text.clear();
        let mut line = reader.by_ref().take(MAX_LINE_BYTES);
        if line.read_until(b'\n', &mut text).map_err(failed)? as u64 == MAX_LINE_BYTES {
            let limit = MAX_LINE_BYTES >> 20;
            return Err(damaged(
                path,
                format!("line {number} is over the limit of {limit} MiB"),
            ));
        }
        if !text.ends_with(b"\n") {
            break;
        }
        let (place, is_listing) = (LinePlace { path, number }, text.starts_with(LISTING_START));
        before_last = end;
        let is_sound = match *has_checks.get_or_insert(is_listing) {
            true => end.accepts(&text),
            false => !is_listing,
        };
        if !is_sound {
            let how =
                format!("line {number} was changed, or is not the line that was written there");
            return Err(damaged(path, how));
        }
        let line = match is_listing {
            true => LogLine::Listing(place.parse(&text)?),
            false => LogLine::Record(&text),
        };
        take(line, place)?;
    }
    Ok(Tail {
        before_last,
        end,
        is_torn: !text.is_empty(),
    })
}

/// A line's file and number, for errors.
#[derive(Clone, Copy)]
pub struct LinePlace<'a> {
    path: &'a Path,
    number: usize,
}

impl LinePlace<'_> {
    pub fn parse<'t, T: Deserialize<'t>>(self, text: &'t [u8]) -> Result<T> {
        serde_json::from_slice(text).map_err(|error| self.blame(Error::failed(error)))
    }

    pub fn blame(self, error: Error) -> Error {
        error.within(format!("{}, line {}", self.path.display(), self.number))
    }
}
