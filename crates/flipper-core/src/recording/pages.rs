//! Memory as compressed pages that are named by their contents, so that each is stored once.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use flipper_base::error::{Error, Result};
use flipper_base::file::sha256;
use flipper_base::folder::Folder;
use serde::{Deserialize, Serialize};

use super::{damaged, is_hash};

const PAGE_BYTES: usize = 256 << 10;
/// Of a page's SHA-256.
const NAME_DIGITS: usize = 32;
/// The quickest: weights and activations hardly compress at any level.
const LEVEL: i32 = 1;

/// Some bytes, by their pages.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blob {
    pub bytes: u64,
    pages: Vec<String>,
}

/// Pages that have yet to be written, by their files' names.
#[derive(Default)]
pub struct Pages(pub HashMap<PathBuf, Vec<u8>>);

impl Pages {
    /// Adds those pages of `bytes` that the capture in `folder` lacks.
    pub fn add(&mut self, folder: &Path, bytes: &[u8]) -> Result<Blob> {
        let mut pages = Vec::new();
        for page in bytes.chunks(PAGE_BYTES) {
            let hash = hash(page);
            let name = name(&hash);
            if !self.0.contains_key(&name) && !folder.join(&name).exists() {
                let packed = zstd::bulk::compress(page, LEVEL).map_err(Error::failed)?;
                self.0.insert(name, packed);
            }
            pages.push(hash);
        }
        let bytes = bytes.len() as u64;
        Ok(Blob { bytes, pages })
    }
}

impl Blob {
    pub fn read(&self, folder: &Path) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(self.bytes as usize);
        for expected in &self.pages {
            let path = folder.join(name(expected));
            let packed = Folder::at(folder).read_bounded(name(expected), 2 * PAGE_BYTES as u64)?;
            let page = zstd::bulk::decompress(&packed, PAGE_BYTES)
                .map_err(|error| damaged(&path, error))?;
            if hash(&page) != *expected
                || page.len() != PAGE_BYTES.min(self.bytes as usize - bytes.len())
            {
                return Err(damaged(
                    &path,
                    "this page does not have the hash that names it",
                ));
            }
            bytes.extend(page);
        }
        Ok(bytes)
    }

    /// Each page as a blob of its own.
    pub fn each_page(&self) -> impl Iterator<Item = Blob> {
        let starts = (0..).step_by(PAGE_BYTES);
        self.pages.iter().zip(starts).map(|(page, start)| Blob {
            bytes: (self.bytes - start).min(PAGE_BYTES as u64),
            pages: vec![page.clone()],
        })
    }

    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        self.pages.iter().map(|page| name(page))
    }

    pub(super) fn is_sound(&self) -> bool {
        self.bytes.div_ceil(PAGE_BYTES as u64) == self.pages.len() as u64
            && self.pages.iter().all(|page| is_hash(page))
    }
}

fn hash(page: &[u8]) -> String {
    sha256(page)[..NAME_DIGITS].into()
}

fn name(hash: &str) -> PathBuf {
    format!("pages/{hash}.zst").into()
}
