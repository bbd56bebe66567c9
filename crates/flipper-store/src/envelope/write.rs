//! Starting a folder, adding to it and finishing it. A kill at any point leaves one that opens.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use flipper_base::error::{Error, Result};
use flipper_base::file::{sha256, sha256_of};
use flipper_base::folder::Folder;
use flipper_base::parallel;
use serde::Serialize;

use super::{Envelope, FILE, FolderKind, MARK};

/// Where folders go without `--out`.
const RUNS: &str = "flipper-runs";

/// Refuses a folder that holds anything, so that a mistake shows before the work starts.
pub fn check_free(folder: &Path) -> Result<()> {
    match fs::read_dir(folder).map(|mut entries| entries.next()) {
        Ok(Some(_)) => Err(Error::usage(format!(
            "{}: the folder is not empty, and a bundle never overwrites anything; choose another --out",
            folder.display()
        ))),
        Err(error) if error.kind() != ErrorKind::NotFound => Err(Error::file(folder, error)),
        _ => Ok(()),
    }
}

/// `out`, or a new folder named for the time.
pub fn place(out: Option<&Path>) -> Result<PathBuf> {
    match out {
        Some(folder) => Ok(folder.to_owned()),
        None => new_folder().map_err(|error| Error::file(Path::new(RUNS), error)),
    }
}

/// Starts a folder at `out`, which must be new or empty, or else in one named for the time.
pub fn create(out: Option<&Path>, kind: FolderKind) -> Result<PathBuf> {
    out.map(check_free).transpose()?;
    let path = place(out)?;
    if kind == FolderKind::Capture {
        Folder::at(path.parent().unwrap_or(&path)).make("")?;
        Folder::private(&path).make("")?;
        let closed = fs::set_permissions(&path, Permissions::from_mode(0o700));
        closed.map_err(|error| Error::file(&path, error))?;
    }
    Envelope::new(kind).write(&Folder::at(&path))?;
    Ok(path)
}

/// Writes a file, in place of any of that name, and has the envelope vouch for it.
pub fn add(folder: &Path, name: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> Result<()> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    let (folder, name, bytes) = (Folder::at(folder), name.as_ref(), bytes.as_ref());
    let (mut envelope, hash) = (Envelope::read(&folder)?, sha256(bytes));
    envelope.settle(&folder);
    if envelope.files.contains_key(name) {
        envelope.next.insert(name.into(), hash.clone());
        envelope.write(&folder)?;
    }
    folder.write(name, bytes)?;
    envelope.next.clear();
    envelope.files.insert(name.into(), hash);
    envelope.write(&folder)
}

/// [`add`], for a JSON object.
pub fn add_json(folder: &Path, name: impl AsRef<Path>, value: &impl Serialize) -> Result<()> {
    let mut text = serde_json::to_string_pretty(value).map_err(Error::failed)? + "\n";
    let kind = Envelope::read(&Folder::at(folder))?.kind;
    // A bundle's plan says by its format that an envelope goes with it.
    if !FolderKind::BUNDLES.contains(&kind) && name.as_ref() == Path::new(kind.main_file()) {
        text = text.replacen("{\n", &format!("{{\n  \"{MARK}\": \"{FILE}\",\n"), 1);
    }
    add(folder, name, text)
}

/// Says that the folder is whole and of this kind, and has it vouch for the folders nested in it.
pub fn finish(path: &Path, kind: FolderKind) -> Result<()> {
    let mut names = Folder::at(path).files()?;
    names.retain(|name| name.ends_with(FILE) && name != Path::new(FILE));
    // Those that lie deeper are in a nested folder's own envelope.
    let nested = Vec::from_iter(
        names
            .iter()
            .filter_map(|name| Some(name.parent()?.to_owned())),
    );
    let is_within =
        |name: &Path, outer: &PathBuf| name.starts_with(outer) && name != outer.join(FILE);
    names.retain(|name| !nested.iter().any(|outer| is_within(name, outer)));
    finish_with(path, kind, &names)
}

/// Says that the folder is whole and of this kind, and has it vouch for these files that are in it.
pub fn finish_with(path: &Path, kind: FolderKind, names: &[PathBuf]) -> Result<()> {
    let folder = Folder::at(path);
    let mut envelope = Envelope::read(&folder)?;
    envelope.settle(&folder);
    envelope.take_in(&folder, names)?;
    (envelope.kind, envelope.finished) = (kind, true);
    envelope.write(&folder)
}

/// Writes a whole folder that holds nothing but its kind's main file.
pub fn write_json(out: Option<&Path>, kind: FolderKind, value: &impl Serialize) -> Result<PathBuf> {
    let folder = create(out, kind)?;
    add_json(&folder, kind.main_file(), value)?;
    finish(&folder, kind).map(|()| folder)
}

impl Envelope {
    /// Lists files that are there.
    pub fn take_in(&mut self, folder: &Folder, names: &[PathBuf]) -> Result<()> {
        let hash = |(): &mut (), name: &PathBuf| {
            let failed = |error| Error::file(&folder.path().join(name), error);
            Ok((name.clone(), sha256_of(folder.open(name)?).map_err(failed)?))
        };
        parallel::in_order(names, hash, |(name, hash)| {
            self.files.insert(name, hash);
            Ok(())
        })
    }

    /// Notes whether a file was replaced before its writer was killed.
    fn settle(&mut self, folder: &Folder) {
        let mut next = std::mem::take(&mut self.next);
        next.retain(|name, hash| super::verify(folder, name, hash).is_ok());
        self.files.extend(next);
    }
}

/// A folder named for the time, which no other run has.
fn new_folder() -> io::Result<PathBuf> {
    let time = humantime::format_rfc3339_seconds(SystemTime::now())
        .to_string()
        .replace(':', "");
    fs::create_dir_all(RUNS)?;
    let mut folder = Path::new(RUNS).join(&time);
    for number in 2.. {
        match fs::create_dir(&folder) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                folder.set_file_name(format!("{time}-{number}"))
            }
            other => return other.map(|()| folder),
        }
    }
    Err(ErrorKind::AlreadyExists.into())
}
