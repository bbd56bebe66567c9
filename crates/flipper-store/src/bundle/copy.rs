//! Copying a checked bundle in its own format, without what is private in it.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use flipper_base::error::{Error, Result};
use flipper_base::file::{self, sha256};

use super::lines::{self, Line, Listing, Position};
use super::redact::{Private, Redactor, blank_folders, without_relative_paths};
use super::{AUDIT, Checked, JUNIT, OBSERVATIONS, SCORECARD, SUMMARY, VERDICTS};
use super::{damaged, images, plan_name};

/// An audit's files for people, which name bundles by the paths that it was given.
const WORDED: [&str; 2] = [JUNIT, SUMMARY];
/// The folders of what the subject itself wrote.
const OUTPUTS: [&str; 2] = ["baseline", "mutants"];

impl Checked {
    /// Adds what is private in it.
    pub fn gather(&self, private: &mut Private) -> Result<()> {
        let names = self.copied_files();
        let is_own = |path: &str| names.iter().any(|name| name.ends_with(path));
        for name in names
            .iter()
            .map(AsRef::as_ref)
            .chain([Path::new(OBSERVATIONS)])
        {
            let bytes = read(&self.folder.join(name))?;
            match str::from_utf8(&bytes) {
                Ok(text) if is_json(name) => private.gather(text, &is_own),
                Ok(text) => private.gather_users(text),
                Err(_) if is_cubin(name) => private.gather_users(&String::from_utf8_lossy(&bytes)),
                Err(_) => {}
            }
        }
        Ok(())
    }

    /// Writes a redacted copy into `out`. Each hash in it is that of what the copy holds.
    pub fn copy(&self, redactor: &mut Redactor, out: &Path) -> Result<()> {
        self.rehash_mutants(redactor)?;
        let mut names = Vec::from_iter(self.copied_files());
        // The JSON has the others' hashes.
        names.sort_by_key(|name| is_json(name));
        let mut written = HashMap::new();
        for name in names {
            let old = read(&self.folder.join(&name))?;
            let new = redactor.file(&name, &old);
            let hash = sha256(&new);
            if new != old {
                redactor.hashes.insert(sha256(&old), hash.clone());
            }
            let is_image = name == images::name(&sha256(&old));
            let place = out.join(if is_image {
                images::name(&hash)
            } else {
                name.clone()
            });
            write(&place, &new)?;
            written.insert(name, hash);
        }
        write(&out.join(OBSERVATIONS), &self.log(redactor, &written)?)?;
        if let Some(mut envelope) = self.opened.envelope.clone() {
            let out = flipper_base::folder::Folder::at(out);
            let mut names = out.files()?;
            names.retain(|name| name.starts_with("images") || envelope.files.contains_key(name));
            envelope.files.clear();
            envelope.take_in(&out, &names)?;
            envelope.write(&out)?;
        }
        Ok(())
    }

    /// Its checked files, and those that format 1 has no list of.
    fn copied_files(&self) -> BTreeSet<PathBuf> {
        let mut names = BTreeSet::from_iter(self.files.iter().cloned());
        if self.plan.format == 1 {
            let compiled = fs::read_dir(self.folder.join("compiled"))
                .into_iter()
                .flatten();
            let compiled = compiled
                .flatten()
                .map(|it| Path::new("compiled").join(it.file_name()));
            let unlisted = [VERDICTS, AUDIT, JUNIT, SUMMARY, SCORECARD]
                .map(PathBuf::from)
                .into_iter();
            let unlisted = unlisted.chain(compiled.filter(|it| is_cubin(it)));
            names.extend(unlisted.filter(|it| self.folder.join(it).is_file()));
            names.insert(plan_name(&self.plan).into());
        }
        names
    }

    /// Where an original's cubin changes, so do those of its mutants, whether or not they are kept.
    fn rehash_mutants(&self, redactor: &mut Redactor) -> Result<()> {
        let mut changes = HashMap::new();
        for mutant in &self.plan.mutants {
            let Some(old) = mutant.cubin_sha256() else {
                continue;
            };
            if changes.get(&mutant.experiment) != Some(&false) {
                let new = sha256(&blank_folders(self.image(mutant)?));
                changes.insert(mutant.experiment, new != *old);
                redactor.hashes.insert(old.clone(), new);
            }
        }
        Ok(())
    }

    /// `written` has the hashes of the copy's files.
    fn log(&self, redactor: &Redactor, written: &HashMap<PathBuf, String>) -> Result<Vec<u8>> {
        let (mut log, mut end) = (Vec::new(), Position::default());
        lines::read(&self.opened.folder, |line, _| {
            let object = match line {
                Line::Listing(Listing { name, .. }) => {
                    let Some(sha256) = written.get(&name).cloned() else {
                        return Ok(());
                    };
                    serde_json::to_vec(&Listing { name, sha256 }).map_err(Error::failed)?
                }
                Line::Record(text) => {
                    let text = str::from_utf8(text).map_err(|it| damaged(&self.folder, it))?;
                    redactor.json(text).into_bytes()
                }
            };
            log.extend(match self.plan.format {
                1 => object,
                _ => end.seal(lines::unsealed(object)),
            });
            Ok(())
        })?;
        Ok(log)
    }
}

impl Redactor {
    /// What a copy has for a file. Arrays and other binary outputs are measurements, and stay.
    pub fn file(&self, name: &Path, bytes: &[u8]) -> Vec<u8> {
        match str::from_utf8(bytes) {
            _ if is_cubin(name) => blank_folders(bytes.into()),
            Ok(text) if is_json(name) => self.json(text).into(),
            Ok(text) if WORDED.map(Path::new).contains(&name) => {
                without_relative_paths(&self.text(text)).into()
            }
            Ok(text) if !text.contains('\0') => self.text(text).into(),
            _ => bytes.into(),
        }
    }

    /// Copies a file that no log lists, from one folder into another.
    pub fn copy(&self, name: &Path, [from, to]: [&Path; 2]) -> Result<()> {
        write(&to.join(name), &self.file(name, &read(&from.join(name))?))
    }
}

fn is_cubin(name: &Path) -> bool {
    name.extension().is_some_and(|it| it == "cubin")
}

/// Whether it is JSON of flipper's own.
fn is_json(name: &Path) -> bool {
    let is_output = OUTPUTS.iter().any(|it| name.starts_with(it));
    !is_output
        && name
            .extension()
            .is_some_and(|it| it == "json" || it == "jsonl")
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).map_err(|error| Error::file(path, error))
}

fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder).map_err(|error| Error::file(folder, error))?;
    file::create(path, bytes)
}
