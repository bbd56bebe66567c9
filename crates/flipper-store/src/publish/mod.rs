//! Copying a folder for others to read, without what identifies a person or a machine.
//!
//! Names and paths are taken from the places that only describe: flipper's own records, comments, and
//! the debugging sections of cubins. Code and data are copied byte for byte, and searched.

mod copy;
mod cubin;
mod json;
mod paths;
mod private;
mod redact;

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};

use flipper_base::error::{Error, Result};
use flipper_base::file::DRAFT_PREFIX;
use flipper_base::folder::Folder;
use flipper_base::temporary::{Temporary, undisturbed};
use flipper_base::text::count;
use serde::Serialize;

pub use redact::card;

use crate::bundle::WORKLOAD_PLAN;
use crate::envelope::{self, FolderKind};
use copy::Part;
use private::Private;
use redact::Redactor;

/// How many files a refusal names.
const NAMED: usize = 10;

pub struct PublishRequest<'a> {
    pub source: &'a Path,
    pub out: &'a Path,
    /// What to take out besides this user's and host's names.
    pub words: &'a [String],
    /// Whether to make the copy even if code or data still holds a name.
    pub allows_remaining: bool,
}

#[derive(Serialize)]
pub struct Published {
    pub out: String,
    /// What stands for each GPU's UUID.
    pub cards: Vec<String>,
    /// The source's files that the copy lacks, as they are no part of the result.
    pub left_out: Vec<String>,
    /// What could not be taken out without changing code, data or a result.
    pub remaining: Vec<Remaining>,
}

#[derive(Serialize)]
pub struct Remaining {
    pub file: String,
    pub words: Vec<String>,
}

/// Writes the copy whole or not at all. `draw` is given the copy, and then each search within it,
/// to open it as any reader would and draw its page.
pub fn publish(
    request: &PublishRequest<'_>,
    draw: impl Fn(&Path) -> Result<()>,
) -> Result<Published> {
    let PublishRequest { source, out, .. } = *request;
    envelope::check_free(out)?;
    let parts = Part::open_all(source)?;
    let place = outside(source, out)?;
    let mut redactor = Redactor::new(Private::gather(&parts, request.words)?)?;

    // A folder that is there may be a mount point or somebody's working folder, so it is filled.
    let is_there = place.exists();
    let beside = place.parent().filter(|_| !is_there).unwrap_or(&place);
    let (beside, failed) = (Folder::at(beside).make("")?, |error| {
        Error::file(out, error)
    });
    let mut builder = tempfile::Builder::new();
    (builder.prefix(DRAFT_PREFIX)).permissions(Permissions::from_mode(0o777));
    let draft = Temporary::new(|| builder.tempdir_in(beside.path())).map_err(failed)?;
    let copy = Folder::at(draft.path());

    copy::copy(&parts, &mut redactor, &copy)?;
    let remaining = remaining(&redactor, &copy)?;
    if !remaining.is_empty() && !request.allows_remaining {
        return Err(refusal(&remaining).within(source.display()));
    }
    for part in parts.iter().rev().filter(|part| part.has_page()) {
        draw(copy.within(&part.name)?.path())?;
    }
    let mut left_out = Folder::at(source).names()?;
    left_out.retain(|name| !copy.has(name));
    // No reader takes a folder without these, so they come last.
    let mut names = copy.names()?;
    let last = [
        parts[0].opened.kind.main_file(),
        WORKLOAD_PLAN,
        envelope::FILE,
    ];
    names.sort_by_key(|name| last.iter().position(|last| name == Path::new(last)));
    let move_in = |name: &PathBuf| fs::rename(copy.path().join(name), place.join(name));
    let placed = undisturbed(|| match is_there {
        true => names.iter().try_for_each(move_in),
        false => fs::rename(copy.path(), &place),
    });
    placed.map_err(failed)?;

    let bundles = parts.iter().flat_map(|part| &part.bundle);
    let environments = bundles.flat_map(|bundle| &bundle.results.environments);
    let cards = BTreeSet::from_iter(environments.map(|found| card(&found.device.uuid)));
    Ok(Published {
        out: out.display().to_string(),
        cards: Vec::from_iter(cards),
        left_out: Vec::from_iter(left_out.iter().map(|name| name.display().to_string())),
        remaining,
    })
}

impl Part {
    fn has_page(&self) -> bool {
        self.name.as_os_str().is_empty() || self.opened.kind == FolderKind::Search
    }
}

fn remaining(redactor: &Redactor, copy: &Folder) -> Result<Vec<Remaining>> {
    let mut remaining = Vec::new();
    for name in copy.files()? {
        let words = redactor.remains(&name, &copy::read(copy, &name)?);
        let file = name.display().to_string();
        remaining.extend((!words.is_empty()).then_some(Remaining { file, words }));
    }
    Ok(remaining)
}

fn refusal(remaining: &[Remaining]) -> Error {
    let mut message = String::from("no copy was made, as it would still hold names:");
    for Remaining { file, words } in remaining.iter().take(NAMED) {
        message += &format!("\n  {file}: {}", words.join(", "));
    }
    if let others @ 1.. = remaining.len().saturating_sub(NAMED) {
        message += &format!("\n  and {}", count(others, "other file"));
    }
    message += "\nThey are in code, in data or in a name that results go by, which publishing never changes.";
    Error::failed(message + "\nTo make the copy with them, add --allow-remaining.")
}

/// The whole path of `out`, unless writing there would change the source.
fn outside(source: &Path, out: &Path) -> Result<PathBuf> {
    let source = (source.canonicalize()).map_err(|error| Error::file(source, error))?;
    let whole = path::absolute(out).map_err(|error| Error::file(out, error))?;
    let existing = whole.ancestors().find_map(|path| path.canonicalize().ok());
    if existing.is_some_and(|path| path.starts_with(source)) {
        let cause = "it lies within the bundle, which is never changed; choose another --out";
        return Err(Error::usage(cause).within(out.display()));
    }
    Ok(whole.canonicalize().unwrap_or(whole))
}
