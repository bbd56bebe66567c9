//! Each variant's own copies of the libraries, in a temporary folder.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use flipper_base::error::{Error, Result};
use flipper_base::temporary::Temporary;
use flipper_code::Input;
use flipper_code::filter::Filter;
use flipper_code::patch::{PatchRequest, Report, Rewrite};
use flipper_sass::Target;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::spec::workload::Workload;

/// One set of copies of the libraries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Variant {
    Original,
    /// A second copy of the original.
    #[serde(rename = "twin")]
    Duplicate,
    Mutant(usize),
    /// By its place among the plants.
    Plant(usize),
}

pub struct Copies {
    pub scratch: Temporary<TempDir>,
    /// The installed files, which are only ever read.
    pub originals: Vec<PathBuf>,
    pub target: Target,
}

impl Copies {
    /// The libraries' names are relative to `base`.
    pub fn new(workload: &Workload, base: &Path, target: Target) -> Result<Copies> {
        let temporary = std::env::temp_dir();
        let scratch = fs::canonicalize(&temporary)
            .and_then(|folder| Temporary::new(|| TempDir::with_prefix_in("flipper-", folder)))
            .map_err(|error| Error::file(&temporary, error))?;
        let mut originals = Vec::new();
        for path in workload.libraries.iter().map(|name| base.join(name)) {
            let file = fs::canonicalize(&path).map_err(|error| Error::file(&path, error))?;
            Input::open_listed(&file, &Filter::default())?;
            if originals.contains(&file) {
                return Err(Error::usage("it is listed twice").within(path.display()));
            }
            originals.push(file);
        }
        let is_split = |path: &&Path| path.to_string_lossy().contains([' ', ':', '$']);
        let paths = originals.iter().map(PathBuf::as_path);
        if let Some(path) = paths.chain([scratch.path()]).find(is_split) {
            return Err(Error::file(
                path,
                "LD_PRELOAD cannot take a path with a space, a colon or a dollar sign",
            ));
        }
        Ok(Copies {
            scratch,
            originals,
            target,
        })
    }

    /// Where a variant's copy lies. All variants' paths are equally long.
    pub fn path(&self, variant: Variant, library: usize) -> PathBuf {
        let original = &self.originals[library];
        self.root(variant, library)
            .join(original.strip_prefix("/").unwrap_or(original))
    }

    fn root(&self, variant: Variant, library: usize) -> PathBuf {
        let (letter, number) = match variant {
            Variant::Original => ('o', 0),
            Variant::Duplicate => ('t', 0),
            Variant::Mutant(id) => ('m', id),
            Variant::Plant(number) => ('p', number),
        };
        let name = format!("{letter}{number:03}-{library}");
        self.scratch.path().join(name)
    }

    /// Writes an unpatched copy.
    pub fn copy(&self, variant: Variant, library: usize) -> Result<()> {
        let path = self.path(variant, library);
        self.mirror(variant, library)?;
        fs::copy(&self.originals[library], &path).map_err(|error| Error::file(&path, error))?;
        Ok(())
    }

    /// Writes a patched copy. If the filter selects nothing, the copy is unpatched and the inner
    /// error says so.
    pub fn patch(
        &self,
        variant: Variant,
        library: usize,
        filter: &Filter,
        edit: &dyn Rewrite,
    ) -> Result<Result<Report>> {
        self.mirror(variant, library)?;
        let patch = PatchRequest {
            filter,
            edit,
            overwrite: false,
            evict_first: true,
        };
        let input = Input::open(&self.originals[library])?;
        let report = patch.attempt(&input, &self.path(variant, library))?;
        if report.is_err() {
            self.copy(variant, library)?;
        }
        Ok(report)
    }

    /// Frees the room that a variant takes.
    pub fn discard(&self, variant: Variant) -> Result<()> {
        (0..self.originals.len()).try_for_each(|library| {
            let root = self.root(variant, library);
            fs::remove_dir_all(&root).map_err(|error| Error::file(&root, error))
        })
    }

    /// The hash of each of a variant's copies.
    pub fn sha256(&self, variant: Variant) -> Result<Vec<String>> {
        let hash = |path: &Path| {
            let (mut file, mut hasher) = (File::open(path)?, Sha256::new());
            let mut buffer = vec![0; 1 << 20];
            loop {
                match file.read(&mut buffer)? {
                    0 => return io::Result::Ok(hex::encode(hasher.finalize())),
                    length => hasher.update(&buffer[..length]),
                }
            }
        };
        let paths = (0..self.originals.len()).map(|library| self.path(variant, library));
        paths
            .map(|path| hash(&path).map_err(|error| Error::file(&path, error)))
            .collect()
    }

    /// Surrounds the copy's place with links to all that surrounds the original, because a library
    /// finds those that it needs by paths such as `$ORIGIN/../../nvidia`.
    fn mirror(&self, variant: Variant, library: usize) -> Result<()> {
        let root = self.root(variant, library);
        if root.exists() {
            return Ok(());
        }
        let copy = self.path(variant, library);
        let link = || {
            fs::create_dir_all(copy.parent().unwrap_or(&root))?;
            let levels = self.originals[library].ancestors().zip(copy.ancestors());
            for (real, mirrored) in levels.skip(1) {
                // A folder that cannot be listed has no links; the loader then names what it misses.
                for entry in fs::read_dir(real).into_iter().flatten().flatten() {
                    let link = mirrored.join(entry.file_name());
                    if !copy.starts_with(&link) {
                        symlink(entry.path(), link)?;
                    }
                }
            }
            io::Result::Ok(())
        };
        link().map_err(|error| Error::file(&root, error))
    }
}
