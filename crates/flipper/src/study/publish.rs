//! Copying a bundle, with those within it, for others to read.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};

use flipper_base::error::{Error, Result};
use flipper_base::file::{self, DRAFT_PREFIX};
use flipper_base::temporary::Temporary;
use flipper_store::bundle::{self, Bundle, Checked, Private, Redactor};
use maud::Render;
use serde::Serialize;

use super::search::Saved;
use super::stored::Stored;

#[derive(Serialize)]
pub struct Published {
    pub out: String,
    /// What stands for each GPU's UUID.
    pub cards: Vec<String>,
    /// The source's files that the copy lacks, as they are no part of a bundle.
    pub left_out: Vec<String>,
    /// What could not be taken out without changing a result.
    pub remaining: Vec<Remaining>,
}

#[derive(Serialize)]
pub struct Remaining {
    pub file: String,
    pub words: Vec<String>,
}

/// The bundles and searches in a folder, each with its place there.
#[derive(Default)]
struct Parts {
    bundles: Vec<(PathBuf, Checked)>,
    searches: Vec<(PathBuf, Saved)>,
}

/// Writes the copy whole or not at all. `words` are taken out besides this user's and host's names.
pub fn publish(source: &Path, out: &Path, words: &[String]) -> Result<Published> {
    Bundle::check_free(out)?;
    let parts = Parts::open(source)?;
    let place = outside(source, out)?;
    let mut redactor = Redactor::new(parts.private(words)?)?;

    let (parent, failed) = (place.parent().unwrap_or(&place), |it| Error::file(out, it));
    fs::create_dir_all(parent).map_err(failed)?;
    let mut builder = tempfile::Builder::new();
    (builder.prefix(DRAFT_PREFIX)).permissions(Permissions::from_mode(0o777));
    let draft = Temporary::new(|| builder.tempdir_in(parent)).map_err(failed)?;
    let folder = draft.path();
    let copies = parts.copy(&mut redactor, folder)?;
    let mut remaining = Vec::new();
    for name in files(folder)? {
        let (file, bytes) = (name.display().to_string(), fs::read(folder.join(&name)));
        let words = redactor.remains(&[file.as_bytes(), b"\n", &bytes.map_err(failed)?].concat());
        remaining.extend((!words.is_empty()).then_some(Remaining { file, words }));
    }
    let searches = parts.searches.iter().map(|it| folder.join(&it.0));
    for folder in BTreeSet::from_iter(searches.chain([folder.into()])) {
        flipper_report::warn_if_unwritten(write_page(&folder));
    }
    fs::rename(folder, &place).map_err(failed)?;

    let environments = copies.iter().flat_map(|it| &it.results.environments);
    let cards = BTreeSet::from_iter(environments.map(|it| bundle::card(&it.device.uuid)));
    Ok(Published {
        out: out.display().to_string(),
        cards: Vec::from_iter(cards),
        left_out: left_out(source, out)?,
        remaining,
    })
}

impl Parts {
    fn open(source: &Path) -> Result<Parts> {
        let mut parts = Parts::default();
        parts.add(source, PathBuf::new())?;
        for entry in entries(source)? {
            let folder = entry.path();
            let is_folder = entry.file_type().is_ok_and(|it| it.is_dir());
            if is_folder && (bundle::is_there(&folder) || Saved::is_at(&folder)) {
                parts.add(&folder, entry.file_name().into())?;
            }
        }
        Ok(parts)
    }

    fn add(&mut self, folder: &Path, name: PathBuf) -> Result<()> {
        if Saved::is_at(folder) {
            self.searches.push((name, Saved::open(folder)?));
        } else {
            self.bundles.push((name, bundle::open_finished(folder)?));
        }
        Ok(())
    }

    fn private(&self, words: &[String]) -> Result<Private> {
        let mut private = Private::default();
        words.iter().for_each(|word| private.add_word(word));
        let host = fs::read_to_string("/proc/sys/kernel/hostname").ok();
        let variables = ["USER", "LOGNAME", "HOSTNAME"].map(|it| std::env::var(it).ok());
        for name in variables.into_iter().chain([host]).flatten() {
            private.add_name(name.trim());
            private.add_name(name.trim().split('.').next().unwrap_or_default());
        }
        for (name, search) in &self.searches {
            for (path, within) in search.paths() {
                private.add_path(path, name.join(within).display().to_string());
            }
        }
        for (_, bundle) in &self.bundles {
            bundle.gather(&mut private)?;
        }
        Ok(private)
    }

    /// Copies each part, and opens each bundle's copy to see that it says what its source does.
    fn copy(&self, redactor: &mut Redactor, out: &Path) -> Result<Vec<Checked>> {
        for (name, search) in &self.searches {
            for file in &search.files {
                redactor.copy(file, [&search.folder, &out.join(name)])?;
            }
            Saved::open(&out.join(name))?;
        }
        let copy = |(name, source): &(PathBuf, Checked)| {
            source.copy(redactor, &out.join(name))?;
            let why = match bundle::open(&out.join(name)) {
                Ok(copy) if gist(&copy) == gist(source) => return Ok(copy),
                Ok(_) => "its verdicts would change".into(),
                Err(error) => error.to_string(),
            };
            let cause = format!("it cannot be copied without its names and paths: {why}");
            Err(Error::file(&source.folder, cause))
        };
        self.bundles.iter().map(copy).collect()
    }
}

/// A page may name its own folder, which here is the publisher's.
fn write_page(folder: &Path) -> Result<()> {
    Stored::open(folder)?.write_page(folder)?;
    let path = folder.join(flipper_report::PAGE);
    let page = fs::read_to_string(&path).map_err(|error| Error::file(&path, error))?;
    let own = folder.display().to_string().render().into_string();
    file::replace(&path, page.replace(own.trim_end_matches('/'), "."))
}

/// What a copy must leave as it is.
fn gist(Checked { results, .. }: &Checked) -> impl PartialEq {
    let mutants = results.mutants.iter();
    let mutants = mutants.map(|it| (it.verdict, &it.channels, &it.timing));
    let stand_ins = results.environments.iter().map(|it| it.is_stand_in());
    let voids = results.voids().count();
    (
        results.exit,
        voids,
        Vec::from_iter(mutants),
        Vec::from_iter(stand_ins),
    )
}

/// The whole path of `out`, unless writing there would change the source.
fn outside(source: &Path, out: &Path) -> Result<PathBuf> {
    let source = source
        .canonicalize()
        .map_err(|it| Error::file(source, it))?;
    let whole = path::absolute(out).map_err(|it| Error::file(out, it))?;
    let existing = whole.ancestors().find_map(|it| it.canonicalize().ok());
    if existing.is_some_and(|it| it.starts_with(source)) {
        let cause = "it lies within the bundle, which is never changed; choose another --out";
        return Err(Error::usage(cause).within(out.display()));
    }
    Ok(whole.canonicalize().unwrap_or(whole))
}

fn entries(folder: &Path) -> Result<Vec<fs::DirEntry>> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect);
    let mut entries: Vec<fs::DirEntry> = entries.map_err(|error| Error::file(folder, error))?;
    entries.sort_by_key(fs::DirEntry::file_name);
    Ok(entries)
}

/// The path of each file within a folder.
fn files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut names = Vec::new();
    for entry in entries(folder)? {
        let name = PathBuf::from(entry.file_name());
        match entry.file_type().is_ok_and(|it| it.is_dir()) {
            true => names.extend(files(&entry.path())?.iter().map(|it| name.join(it))),
            false => names.push(name),
        }
    }
    Ok(names)
}

fn left_out(source: &Path, copy: &Path) -> Result<Vec<String>> {
    let names = entries(source)?.into_iter().map(|it| it.file_name());
    let lacking = names.filter(|name| !copy.join(name).exists());
    Ok(lacking.map(|it| it.to_string_lossy().into()).collect())
}
