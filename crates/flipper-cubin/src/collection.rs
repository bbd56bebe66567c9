//! A folder or a wheel, read as one container of all the files in it that hold GPU code.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use zip::ZipArchive;

use crate::source::{Member, Source};
use crate::{Container, Entry, Error, MAX_FILE_BYTES, host};

/// How a zip file starts, and so a wheel.
const ZIP: &[u8] = b"PK\x03\x04";

/// The members that hold GPU code, laid end to end.
#[derive(Default)]
struct Collection {
    members: Vec<(u64, Member)>,
    length: u64,
    entries: Vec<Entry>,
    deep: bool,
}

impl Container<'_> {
    /// Whether `path` is a folder, a wheel or another zip file.
    pub fn is_collection(path: &Path) -> bool {
        let is_zip = || head(File::open(path)?).map(|head| head.starts_with(ZIP));
        path.is_dir() || (path.is_file() && is_zip().unwrap_or(false))
    }

    /// Lists the GPU code of each file in a folder or a wheel, in the order of their names. Links are
    /// passed over. With `deep`, each is read as by [`Container::open_deep`].
    ///
    /// A wheel's files that may hold code are unpacked into a temporary file.
    pub fn open_collection(path: &Path, deep: bool) -> Result<Container<'static>, Error> {
        let mut all = Collection {
            deep,
            ..Collection::default()
        };
        match path.is_dir() {
            true => all.add_folder(path, Path::new(""))?,
            false => all.add_zip(path)?,
        }
        Ok(Container::of_source(Source::Members(all.members), all.length).numbered(all.entries))
    }
}

impl Collection {
    fn add_folder(&mut self, root: &Path, folder: &Path) -> Result<(), Error> {
        let within = |error: io::Error| Error::from(error).inside(folder.display());
        let found = fs::read_dir(root.join(folder)).and_then(Iterator::collect);
        let mut found: Vec<fs::DirEntry> = found.map_err(within)?;
        found.sort_by_key(fs::DirEntry::file_name);
        for entry in found {
            let (name, file): (PathBuf, _) = (folder.join(entry.file_name()), entry.metadata()?);
            if file.is_dir() {
                self.add_folder(root, &name)?;
            } else if file.is_file() {
                self.add(
                    &name.to_string_lossy(),
                    Member::File(entry.path()),
                    file.len(),
                )?;
            }
        }
        Ok(())
    }

    fn add_zip(&mut self, path: &Path) -> Result<(), Error> {
        let damaged = |error: zip::result::ZipError| Error::Damaged(error.to_string());
        let mut zip = ZipArchive::new(io::BufReader::new(File::open(path)?)).map_err(damaged)?;
        let size = zip.decompressed_size().unwrap_or(0);
        if size > MAX_FILE_BYTES.into() {
            let (what, size) = ("its contents", size.try_into().unwrap_or(u64::MAX));
            return Err(Error::TooLarge {
                what,
                size,
                limit: MAX_FILE_BYTES,
            });
        }
        let mut names = Vec::new();
        for index in 0..zip.len() {
            let member = zip.by_index_raw(index).map_err(damaged)?;
            let name = String::from_utf8_lossy(member.name_raw()).into_owned();
            names.extend(member.is_file().then_some((PathBuf::from(name), index)));
        }
        names.sort();
        let spool = Arc::new(tempfile::tempfile()?);
        for (name, index) in names {
            let (name, mut out) = (name.to_string_lossy(), &*spool);
            let within = |error: io::Error| Error::from(error).inside(&name);
            let mut member = zip
                .by_index(index)
                .map_err(|error| damaged(error).inside(&name))?;
            let (size, first) = (member.size(), head(&mut member).map_err(within)?);
            if self.deep || host::may_hold_code(&first) {
                let start = out.stream_position()?;
                let length = io::copy(&mut first.chain(member).take(size + 1), &mut out);
                self.add(
                    &name,
                    Member::Spooled(spool.clone(), start),
                    length.map_err(within)?,
                )?;
            }
        }
        Ok(())
    }

    fn add(&mut self, name: &str, member: Member, length: u64) -> Result<(), Error> {
        let alone = Container::of_source(Source::Members(vec![(0, member.clone())]), length);
        let listed = match self.deep {
            true => alone.list_and_search(),
            false => alone.list(),
        };
        let own = match listed {
            Err(Error::Unrecognised(_)) => return Ok(()),
            listed => listed.map_err(|error| error.inside(name))?,
        };
        let placed = |entry: &Entry| Entry {
            place: match entry.place.is_empty() {
                true => name.into(),
                false => format!("{name}, {}", entry.place).into(),
            },
            offset: self.length + entry.offset,
            ..entry.clone()
        };
        if own.entries().iter().any(|entry| entry.target.is_some()) {
            self.entries.extend(own.entries().iter().map(placed));
            self.members.push((self.length, member));
            self.length += length;
        }
        Ok(())
    }
}

fn head(file: impl Read) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    file.take(64).read_to_end(&mut head).map(|_| head)
}
