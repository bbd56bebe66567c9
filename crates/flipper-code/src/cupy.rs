//! A file of CuPy's kernel cache, which starts with a hash of the rest. CuPy compiles the kernel
//! again if that hash is wrong, so a patched copy needs a new one.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use sha1::{Digest, Sha1};

/// SHA-1, in hex.
const HASH_BYTES: usize = 40;

/// Whether the file starts with the hash of all that follows.
pub fn is_sealed(file: &File) -> io::Result<bool> {
    let mut start = [0; HASH_BYTES];
    let is_hex = file.read_exact_at(&mut start, 0).is_ok() && hex::decode(start).is_ok();
    Ok(is_hex && hash(file)?.as_bytes() == start)
}

pub fn seal(file: &File) -> io::Result<()> {
    file.write_all_at(hash(file)?.as_bytes(), 0)
}

fn hash(file: &File) -> io::Result<String> {
    let mut rest = vec![0; (file.metadata()?.len() as usize).saturating_sub(HASH_BYTES)];
    file.read_exact_at(&mut rest, HASH_BYTES as u64)?;
    Ok(hex::encode(Sha1::digest(rest)))
}
