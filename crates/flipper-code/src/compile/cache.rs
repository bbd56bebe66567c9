//! Compiled cubins, kept under a hash of all that went into them.

use std::path::{Path, PathBuf};
use std::{env, fs};

use flipper_base::error::{Error, Result};
use flipper_base::file;
use sha2::{Digest, Sha256};

/// A hash of a list of byte strings.
#[derive(Clone, Copy, Default, PartialEq, Eq, Debug)]
pub struct Key([u8; 32]);

impl Key {
    pub fn and(self, part: impl AsRef<[u8]>) -> Key {
        Key(Sha256::new()
            .chain_update(self.0)
            .chain_update(part)
            .finalize()
            .into())
    }
}

fn folder() -> Option<PathBuf> {
    let given = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute());
    Some(
        given
            .or_else(|| Some(env::home_dir()?.join(".cache")))?
            .join("flipper"),
    )
}

/// The cached cubin, or else a new one. With no key, nothing is cached.
pub fn get_or_make(
    key: impl Fn() -> Option<Key>,
    make: impl FnOnce() -> Result<Vec<u8>, String>,
) -> Result<Vec<u8>, String> {
    let Some((folder, before)) = folder().zip(key()) else {
        return make();
    };
    // A file is a checksum and then the cubin.
    let path = folder.join(hex::encode(before.0));
    if let Some((sum, cubin)) = fs::read(&path).unwrap_or_default().split_first_chunk()
        && before.and(cubin).0 == *sum
    {
        return Ok(cubin.to_vec());
    }
    let cubin = make()?;
    // The source may have been edited while it was compiled.
    if key() == Some(before)
        && let Err(error) = store(
            &folder,
            &path,
            &[&before.and(&cubin).0[..], &cubin].concat(),
        )
    {
        log::warn!("the cubin is not cached: {error}");
    }
    Ok(cubin)
}

fn store(folder: &Path, path: &Path, bytes: &[u8]) -> Result<()> {
    fs::create_dir_all(folder).map_err(|error| Error::file(folder, error))?;
    file::replace(path, bytes)
}
