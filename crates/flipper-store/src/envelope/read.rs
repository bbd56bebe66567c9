//! Opening a folder of any kind and any release, and checking its files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use flipper_base::error::{Error, Result};
use flipper_base::file::{check_size, sha256_of};
use flipper_base::folder::{Folder, MAX_FILE_BYTES};
use flipper_base::parallel;
use flipper_core::judge::Study;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::{Envelope, FILE, FolderKind, Hashes, MAX_JSON_BYTES, damaged, legacy};
use crate::bundle::{COMPILED, MAX_LOG_BYTES, OBSERVATIONS};

/// How deep folders may be nested.
const MAX_DEPTH: usize = 4;

/// A folder whose files have been held against its envelope, if its release wrote one.
#[derive(Clone)]
pub struct Opened {
    pub kind: FolderKind,
    pub folder: Folder,
    pub(crate) envelope: Option<Envelope>,
}

/// What a folder says that it is, which must be one of `wanted`. Nothing else is checked.
pub fn kind(path: &Path, wanted: &[FolderKind]) -> Result<FolderKind> {
    Ok(identify(path, wanted)?.kind)
}

/// A folder without a check of its files: one that this process has written, or checks in another way.
pub fn reopen(path: &Path) -> Result<Opened> {
    identify(path, FolderKind::ALL)
}

/// Checks a folder and all within it. One of another kind than `wanted` is refused by its kind.
///
/// Runs, replications and audits are judged too, and checked in any release, by [`crate::bundle::open`].
pub fn open(path: &Path, wanted: &[FolderKind]) -> Result<Opened> {
    let opened = identify(path, wanted)?;
    opened.check(&Hashes::new(), MAX_DEPTH)?;
    Ok(opened)
}

pub(crate) fn identify(path: &Path, wanted: &[FolderKind]) -> Result<Opened> {
    path.read_dir().map_err(|error| Error::file(path, error))?;
    let folder = Folder::at(path);
    let envelope = folder.has(FILE).then(|| Envelope::read(&folder));
    let envelope = envelope.transpose()?;
    let stated = envelope.as_ref().map(|envelope| envelope.kind);
    let Some(kind) = stated.or_else(|| legacy::kind(&folder)) else {
        let cause = format!("it holds no result of flipper's: it has no {FILE} and no plan.json");
        return Err(Error::file(path, cause));
    };
    if let Some((last, others)) = wanted.split_last().filter(|_| !wanted.contains(&kind)) {
        let others = Vec::from_iter(others.iter().map(FolderKind::to_string)).join(", ");
        let or = if others.is_empty() { "" } else { " or " };
        let refusal = format!("it is {kind}, and this needs {others}{or}{last}");
        return Err(Error::usage(refusal).within(path.display()));
    }
    Ok(Opened {
        kind,
        folder,
        envelope,
    })
}

impl Opened {
    /// False for a folder from before 0.2. A search, a pool or a comparison then has no hashes at all.
    pub fn has_envelope(&self) -> bool {
        self.envelope.is_some()
    }

    /// Whether its writer came to the end. A folder from before 0.2 does not say.
    pub fn is_finished(&self) -> bool {
        self.envelope
            .as_ref()
            .is_none_or(|envelope| envelope.finished)
    }

    /// The study that it was to hold, if that was stopped before its end.
    pub fn stopped_study(&self) -> Option<Study> {
        let is_whole = self.is_finished() && self.has(self.kind.main_file());
        match self.kind {
            FolderKind::Audit if !is_whole => Some(Study::Audit),
            FolderKind::Replication if !is_whole => Some(Study::Replication),
            // Before 0.2, no envelope said that it was an audit.
            FolderKind::Run if self.folder.has(COMPILED) => Some(Study::Audit),
            _ => None,
        }
    }

    /// Whether it holds a file. One that the envelope does not list is somebody else's, and does not count.
    pub fn has(&self, name: impl AsRef<Path>) -> bool {
        match &self.envelope {
            Some(envelope) => envelope.files.contains_key(name.as_ref()),
            None => self.folder.has(name),
        }
    }

    pub fn read(&self, name: impl AsRef<Path>) -> Result<Vec<u8>> {
        match self.has(&name) {
            true => self.folder.read(name),
            false => Err(missing(&self.folder.locate(name)?)),
        }
    }

    pub fn json<T: DeserializeOwned>(&self, name: impl AsRef<Path>) -> Result<T> {
        let path = self.folder.locate(&name)?;
        self.json_if_any(name)?.ok_or_else(|| missing(&path))
    }

    pub fn json_if_any<T: DeserializeOwned>(&self, name: impl AsRef<Path>) -> Result<Option<T>> {
        if !self.has(&name) {
            return Ok(None);
        }
        let path = self.folder.locate(&name)?;
        let bytes = self.folder.read_bounded(name, MAX_JSON_BYTES)?;
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        serde_json::from_slice(text).map_err(|error| damaged(&path, error))
    }

    /// The path of a nested folder, which may be opened in turn, if it holds one of this name.
    pub fn nested(&self, name: impl AsRef<Path>) -> Result<Option<PathBuf>> {
        let name = name.as_ref();
        let is_held = match self.envelope {
            Some(_) => self.has(name.join(FILE)),
            None => self.has(name),
        };
        is_held.then(|| self.folder.locate(name)).transpose()
    }

    /// The files that the envelope lists. Without one, those that its kind had, but for a bundle's.
    pub(crate) fn files(&self) -> Result<BTreeSet<PathBuf>> {
        let mut names = BTreeSet::from([self.kind.main_file().into()]);
        match &self.envelope {
            Some(envelope) => names = envelope.files.keys().cloned().collect(),
            None if FolderKind::BUNDLES.contains(&self.kind) => names.clear(),
            None if self.kind == FolderKind::Search => names.extend(legacy::search_files(self)?),
            None => {}
        }
        Ok(names)
    }

    pub(crate) fn nested_names(&self) -> Vec<PathBuf> {
        match &self.envelope {
            Some(envelope) => envelope.nested().map(PathBuf::from).collect(),
            None => legacy::nested(self),
        }
    }

    /// Checks every file but those that were `seen` to have their hashes.
    pub(crate) fn check_rest(&self, seen: &Hashes) -> Result<()> {
        self.check(seen, MAX_DEPTH)
    }

    pub(crate) fn lost_envelope(&self) -> Error {
        missing(&self.folder.path().join(FILE))
    }

    fn check(&self, seen: &Hashes, depth: usize) -> Result<()> {
        #[derive(Deserialize)]
        struct Marked {
            envelope: Option<IgnoredAny>,
        }
        let Some(envelope) = &self.envelope else {
            // A bundle's plan says by its format whether an envelope goes with it.
            if !FolderKind::BUNDLES.contains(&self.kind)
                && (self.json::<Marked>(self.kind.main_file())?.envelope).is_some()
            {
                return Err(self.lost_envelope());
            }
            return legacy::check(self);
        };
        let is_unseen = |(name, hash): &(&PathBuf, &String)| seen.get(*name) != Some(hash);
        let unseen = Vec::from_iter(envelope.files.iter().filter(is_unseen));
        let check_file = |(): &mut (), &(name, hash): &(&PathBuf, &String)| {
            verify(&self.folder, name, hash).or_else(|error| match envelope.next.get(name) {
                Some(next) => verify(&self.folder, name, next),
                None => Err(error),
            })
        };
        parallel::in_order(&unseen, check_file, |_| Ok(()))?;
        for name in envelope.nested() {
            let path = self.folder.locate(name)?;
            let too_deep = || damaged(&path, "its folders are nested too deeply");
            let depth = depth.checked_sub(1).ok_or_else(too_deep)?;
            identify(&path, FolderKind::ALL)?.check(&Hashes::new(), depth)?;
        }
        Ok(())
    }
}

impl Envelope {
    /// The names of the folders that are nested in this one.
    pub fn nested(&self) -> impl Iterator<Item = &Path> {
        let envelopes = self.files.keys().filter(|name| name.ends_with(FILE));
        let is_nested = |folder: &&Path| !folder.as_os_str().is_empty();
        envelopes.filter_map(|name| name.parent()).filter(is_nested)
    }
}

/// Checks that a file has this hash, and gives its size.
pub(crate) fn verify(folder: &Folder, name: &Path, sha256: &str) -> Result<u64> {
    let path = folder.locate(name)?;
    if !path.exists() {
        return Err(missing(&path));
    }
    let (file, failed) = (folder.open(name)?, |error| Error::file(&path, error));
    let size = file.metadata().map_err(failed)?.len();
    let is_log = name == Path::new(OBSERVATIONS);
    check_size(
        &path,
        size,
        if is_log {
            MAX_LOG_BYTES
        } else {
            MAX_FILE_BYTES
        },
    )?;
    let how = "this file does not have the SHA-256 that was recorded";
    match sha256_of(file).map_err(failed)? == sha256 {
        true => Ok(size),
        false => Err(damaged(&path, how)),
    }
}

pub(super) fn missing(path: &Path) -> Error {
    damaged(path, "this file is missing")
}
