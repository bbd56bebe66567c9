//! Copying a checked folder and those nested in it, each in its own format and with hashes of its own.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use flipper_base::error::{Error, Result};
use flipper_base::file::sha256;
use flipper_base::folder::{Folder, MAX_FILE_BYTES};

use super::redact::{Content, Redactor};
use crate::bundle::lines::{self, Listing, LogLine, Position};
use crate::bundle::{self, CheckedBundle, MAX_LOG_BYTES, OBSERVATIONS, image_name};
use crate::envelope::{self, FolderKind, Hashes, Opened, damaged};

/// A capture holds its program's data, so it is not among them.
const KINDS: [FolderKind; 6] = [
    FolderKind::Run,
    FolderKind::Replication,
    FolderKind::Audit,
    FolderKind::Search,
    FolderKind::Comparison,
    FolderKind::Pool,
];

/// The source, or a folder that is nested in it.
pub struct Part {
    /// Within the source.
    pub name: PathBuf,
    pub opened: Opened,
    pub bundle: Option<CheckedBundle>,
    /// Its own files, but for its envelope.
    pub files: BTreeSet<PathBuf>,
}

impl Part {
    /// Each comes before those that are nested in it.
    pub fn open_all(source: &Path) -> Result<Vec<Part>> {
        let mut parts = vec![Part::open(source, PathBuf::new())?];
        let mut next = 0;
        while let Some(part) = parts.get(next) {
            // A release without the envelope nested nothing within a nested folder.
            let is_outer = next == 0 || part.opened.has_envelope();
            let nested = part.opened.nested_names().into_iter().filter(|_| is_outer);
            let open = |name| Part::open(&part.opened.folder.locate(&name)?, part.name.join(name));
            let nested: Vec<Part> = nested.map(open).collect::<Result<_>>()?;
            parts.extend(nested);
            next += 1;
        }
        Ok(parts)
    }

    fn open(path: &Path, name: PathBuf) -> Result<Part> {
        let is_bundle = FolderKind::BUNDLES.contains(&envelope::identify(path, &KINDS)?.kind);
        let bundle = is_bundle.then(|| bundle::open_finished(path)).transpose()?;
        let (opened, mut files) = match &bundle {
            Some(bundle) => (bundle.opened.clone(), bundle.all_files()?),
            None => {
                let opened = envelope::open(path, &KINDS)?;
                let files = opened.files()?;
                (opened, files)
            }
        };
        files.retain(|name| !name.ends_with(envelope::FILE));
        Ok(Part {
            name,
            opened,
            bundle,
            files,
        })
    }

    fn copy(&self, redactor: &mut Redactor, out: &Folder) -> Result<()> {
        if let Some(bundle) = &self.bundle {
            rehash_mutants(bundle, redactor)?;
        }
        let mut names = Vec::from_iter(&self.files);
        // The records have the others' hashes, and the log has theirs.
        let is_log = |name: &Path| self.bundle.is_some() && name == Path::new(OBSERVATIONS);
        names.sort_by_key(|name| (is_log(name), Content::of(name) == Content::Records));
        let mut written = Hashes::new();
        for name in names {
            let old = read(&self.opened.folder, name)?;
            let old_hash = sha256(&old);
            let new = match self.bundle.as_ref().filter(|_| is_log(name)) {
                Some(bundle) => log(bundle, redactor, &written)?,
                None => redactor.file(name, old),
            };
            let hash = sha256(&new);
            let name = match *name == image_name(&old_hash) {
                true => image_name(&hash),
                false => name.clone(),
            };
            if hash != old_hash {
                redactor.hashes.insert(old_hash, hash.clone());
            }
            out.write(&name, new)?;
            written.insert(name, hash);
        }
        if let Some(mut envelope) = self.opened.envelope.clone() {
            let nested = Vec::from_iter(envelope.nested().map(|name| name.join(envelope::FILE)));
            (envelope.files, envelope.next) = (written, Hashes::new());
            envelope.take_in(out, &nested)?;
            envelope.write(out)?;
        }
        Ok(())
    }

    /// Opens a bundle's copy, to see that it says what its source does.
    fn check_copy(&self, copy: &Path) -> Result<()> {
        let Some(source) = &self.bundle else {
            return Ok(());
        };
        let why = match bundle::open(copy) {
            Ok(copy) if gist(&copy) == gist(source) => return Ok(()),
            Ok(_) => "its verdicts would change".into(),
            Err(error) => error.to_string(),
        };
        let cause = format!("it cannot be copied without its names and paths: {why}");
        Err(Error::file(&source.folder, cause))
    }
}

pub fn copy(parts: &[Part], redactor: &mut Redactor, out: &Folder) -> Result<()> {
    parts.iter().rev().try_for_each(|part| {
        let out = out.within(&part.name)?;
        part.copy(redactor, &out)?;
        part.check_copy(out.path())
    })
}

pub fn read(folder: &Folder, name: &Path) -> Result<Vec<u8>> {
    let is_log = name.ends_with(OBSERVATIONS);
    folder.read_bounded(
        name,
        if is_log {
            MAX_LOG_BYTES
        } else {
            MAX_FILE_BYTES
        },
    )
}

/// Where an original's cubin changes, so do those of its mutants, whether or not they are kept.
fn rehash_mutants(bundle: &CheckedBundle, redactor: &mut Redactor) -> Result<()> {
    let mut changes = HashMap::new();
    for mutant in &bundle.plan.mutants {
        let Some(old) = mutant.cubin_sha256() else {
            continue;
        };
        if changes.get(&mutant.experiment) != Some(&false) {
            let new = sha256(&redactor.cubin(bundle.image(mutant)?));
            changes.insert(mutant.experiment, new != *old);
            redactor.hashes.insert(old.clone(), new);
        }
    }
    Ok(())
}

/// `written` has the hashes of the copy's files.
fn log(bundle: &CheckedBundle, redactor: &Redactor, written: &Hashes) -> Result<Vec<u8>> {
    let (mut log, mut end) = (Vec::new(), Position::default());
    lines::read(&bundle.opened.folder, |line, _| {
        let object = match line {
            LogLine::Listing(Listing { name, sha256 }) => {
                // A merged bundle lists its images, which are named for their hashes.
                let renamed = redactor.hashes.get(&sha256).map(|new| image_name(new));
                let name = renamed
                    .filter(|_| name == image_name(&sha256))
                    .unwrap_or(name);
                let Some(sha256) = written.get(&name).cloned() else {
                    return Ok(());
                };
                serde_json::to_vec(&Listing { name, sha256 }).map_err(Error::failed)?
            }
            LogLine::Record(text) => {
                let text = str::from_utf8(text).map_err(|error| damaged(&bundle.folder, error))?;
                redactor.json(text).into_bytes()
            }
        };
        log.extend(match bundle.plan.format {
            1 => object,
            _ => end.seal(lines::unsealed(object)),
        });
        Ok(())
    })?;
    Ok(log)
}

/// What a copy must leave as it is.
fn gist(CheckedBundle { results, .. }: &CheckedBundle) -> impl PartialEq {
    let mutants = results.mutants.iter();
    let mutants = mutants.map(|mutant| (mutant.verdict, &mutant.channels, &mutant.timing));
    let stand_ins = results.environments.iter().map(|found| found.is_stand_in());
    (
        results.exit,
        results.voids().count(),
        Vec::from_iter(mutants),
        Vec::from_iter(stand_ins),
    )
}
