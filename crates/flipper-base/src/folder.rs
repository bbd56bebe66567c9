//! Reading and writing within a folder that may have come from anyone.
//!
//! A name that is given here may be one that the folder stored. It never leads out of the folder,
//! whether by `..`, by a leading `/` or through a link. The folder's own path is the user's, and may
//! be a link.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};

use rustix::fs::OFlags;

use crate::error::{Error, Result};
use crate::file::{self, Draft};
use crate::temporary::undisturbed;

/// The most that is read into memory from one file of a folder.
pub const MAX_FILE_BYTES: u64 = (2 << 30) + (1 << 20);

#[derive(Clone, Debug)]
pub struct Folder {
    path: PathBuf,
    /// The permissions of what is made in it, before the umask.
    mode: u32,
}

impl Folder {
    pub fn at(path: impl Into<PathBuf>) -> Folder {
        let path = path.into();
        Folder { path, mode: 0o777 }
    }

    /// A folder in which only the owner can read what is made.
    pub fn private(path: impl Into<PathBuf>) -> Folder {
        let path = path.into();
        Folder { path, mode: 0o700 }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The whole path of a name, which need not exist. No part of the name may be a link.
    pub fn locate(&self, name: impl AsRef<Path>) -> Result<PathBuf> {
        let mut path = self.path.clone();
        for part in name.as_ref().components() {
            let Component::Normal(part) = part else {
                let cause = format!("the name {:?} leads out of the folder", name.as_ref());
                return Err(Error::file(&self.path, cause));
            };
            path.push(part);
            if path.is_symlink() {
                let cause = "it is a link, and flipper follows none within a folder of results";
                return Err(Error::file(&path, cause));
            }
        }
        Ok(path)
    }

    /// A folder within this one, which need not exist.
    pub fn within(&self, name: impl AsRef<Path>) -> Result<Folder> {
        let (path, mode) = (self.locate(name)?, self.mode);
        Ok(Folder { path, mode })
    }

    /// Whether anything has this name. A link counts, so that reading it is refused and not skipped.
    pub fn has(&self, name: impl AsRef<Path>) -> bool {
        self.locate(name).map_or(true, |path| path.exists())
    }

    /// Opens a regular file for reading.
    pub fn open(&self, name: impl AsRef<Path>) -> Result<File> {
        self.open_with(name, File::options().read(true))
    }

    /// Opens a regular file. A pipe or a device is refused, and not waited for.
    pub fn open_with(&self, name: impl AsRef<Path>, options: &mut fs::OpenOptions) -> Result<File> {
        let path = self.locate(name)?;
        let is_regular = |found: Metadata| found.is_file();
        if !path.symlink_metadata().map_or(true, is_regular) {
            return Err(Error::file(&path, "it is not a regular file"));
        }
        let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits() as i32;
        let opened = options.custom_flags(flags).open(&path);
        opened.map_err(|error| Error::file(&path, error))
    }

    /// A whole file of up to [`MAX_FILE_BYTES`].
    pub fn read(&self, name: impl AsRef<Path>) -> Result<Vec<u8>> {
        self.read_bounded(name, MAX_FILE_BYTES)
    }

    pub fn read_bounded(&self, name: impl AsRef<Path>, limit: u64) -> Result<Vec<u8>> {
        file::read_open(self.open(&name)?, &self.path.join(name), limit)
    }

    /// Writes a file whole or not at all, in place of any file or link of that name.
    /// It makes the folders on the way.
    pub fn write(&self, name: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> Result<()> {
        self.draft(name)?.holding(bytes.as_ref())?.replace()
    }

    /// [`Folder::write`], for a file that is written bit by bit.
    pub fn draft(&self, name: impl AsRef<Path>) -> Result<Draft> {
        let path = self.entry(name.as_ref())?;
        self.make(name.as_ref().parent().unwrap_or(Path::new("")))?;
        Draft::with_mode(&path, self.mode & 0o666)
    }

    /// Makes a folder within this one, and those on the way. The name `""` is this folder's.
    pub fn make(&self, name: impl AsRef<Path>) -> Result<Folder> {
        let folder = self.within(name)?;
        let mut builder = DirBuilder::new();
        let made = undisturbed(|| builder.recursive(true).mode(self.mode).create(&folder.path));
        made.map_err(|error| Error::file(&folder.path, error))?;
        Ok(folder)
    }

    /// Removes a file or a link, if it is there.
    pub fn remove(&self, name: impl AsRef<Path>) -> Result<()> {
        let path = self.entry(name.as_ref())?;
        match fs::remove_file(&path) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(Error::file(&path, error)),
            _ => Ok(()),
        }
    }

    /// The names of all that lies directly in it, in order. A folder that is not there has none.
    pub fn names(&self) -> Result<Vec<PathBuf>> {
        let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().into());
        let listed = fs::read_dir(&self.path).and_then(|entries| entries.map(name).collect());
        let mut names: Vec<PathBuf> = match listed {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            listed => listed.map_err(|error| Error::file(&self.path, error))?,
        };
        names.sort();
        Ok(names)
    }

    /// The names of its regular files at any depth, in order. Links are passed over.
    pub fn files(&self) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for name in self.names()? {
            match self.path.join(&name).symlink_metadata() {
                Ok(found) if found.is_file() => files.push(name),
                Ok(found) if found.is_dir() => {
                    let inner = self.within(&name)?.files()?;
                    files.extend(inner.iter().map(|file| name.join(file)));
                }
                _ => {}
            }
        }
        Ok(files)
    }

    /// [`Folder::locate`], for a use that does not follow the name's last part.
    fn entry(&self, name: &Path) -> Result<PathBuf> {
        match name.parent().zip(name.file_name()) {
            Some((parent, last)) => Ok(self.locate(parent)?.join(last)),
            None => self.locate(name),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn nothing_outside_is_read_or_written() {
        let root = tempfile::tempdir().unwrap();
        let outside = Folder::at(root.path().join("outside"));
        let folder = Folder::at(root.path().join("folder"));
        outside.write("secret", "mine").unwrap();
        folder.write("a/own", "own").unwrap();
        symlink("../outside", folder.path().join("linked")).unwrap();
        symlink("../outside/secret", folder.path().join("link")).unwrap();
        let absolute = outside.path().join("secret").display().to_string();
        for name in ["linked/secret", "../outside/secret", "a/../..", &absolute] {
            assert!(folder.read(name).is_err(), "{name}");
            assert!(folder.write(name, "theirs").is_err(), "{name}");
            assert!(folder.remove(name).is_err(), "{name}");
        }
        assert!(folder.read("link").is_err());
        assert_eq!(folder.files().unwrap(), [Path::new("a/own")]);
        folder.write("link", "theirs").unwrap();
        assert_eq!(outside.read("secret").unwrap(), b"mine");
        assert_eq!(outside.files().unwrap().len(), 1);
    }

    #[test]
    fn a_pipe_and_a_long_file_are_refused() {
        let root = tempfile::tempdir().unwrap();
        let folder = Folder::at(root.path());
        rustix::fs::mkfifoat(rustix::fs::CWD, root.path().join("pipe"), 0o600.into()).unwrap();
        assert!(folder.read("pipe").is_err());
        let long = File::create(root.path().join("long")).unwrap();
        long.set_len(MAX_FILE_BYTES + 1).unwrap();
        assert!(folder.read("long").is_err());
    }

    #[test]
    fn a_private_folder_is_its_owners_alone() {
        let root = tempfile::tempdir().unwrap();
        let folder = Folder::private(root.path().join("capture"));
        folder.write("pages/a", "weights").unwrap();
        for name in ["", "pages", "pages/a"] {
            let found = folder.path().join(name).metadata().unwrap();
            assert_eq!(found.permissions().mode() & 0o077, 0, "{name}");
        }
    }
}
