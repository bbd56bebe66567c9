//! Temporary files and folders, which are removed even if the process must end before they drop.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, io};

fn all() -> MutexGuard<'static, Vec<PathBuf>> {
    static ALL: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
    ALL.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One of `tempfile`'s files or folders.
pub struct Temporary<T> {
    pub inner: T,
    _entry: Entry,
}

struct Entry(PathBuf);

impl<T: AsRef<Path>> Temporary<T> {
    pub fn new(make: impl FnOnce() -> io::Result<T>) -> io::Result<Temporary<T>> {
        let mut all = all();
        let inner = make()?;
        all.push(inner.as_ref().to_owned());
        let _entry = Entry(inner.as_ref().to_owned());
        Ok(Temporary { inner, _entry })
    }

    pub fn path(&self) -> &Path {
        self.inner.as_ref()
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        all().retain(|path| *path != self.0);
    }
}

/// Does a step that [`remove_all`] must not overlap, such as putting a temporary file in place.
/// Once that has begun, this waits for ever. The step may not make or drop a [`Temporary`].
pub fn undisturbed<T>(step: impl FnOnce() -> T) -> T {
    let _all = all();
    step()
}

/// Removes them all, for a process that is about to end. A thread that makes another waits for ever.
pub fn remove_all() {
    let all = all();
    for path in all.iter() {
        let _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
    }
    std::mem::forget(all);
}
