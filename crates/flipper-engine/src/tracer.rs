//! Having a program's driver load the tracer, and reading what that left. See `tracer/lib.rs`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use flipper_base::error::{Error, Result};
use flipper_core::judge::workload::Launches;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libtracer.so"));

/// The library, as a file.
pub struct Tracer(PathBuf);

impl Tracer {
    pub fn new(scratch: &Path) -> Result<Tracer> {
        let path = scratch.join("libtracer.so");
        fs::write(&path, LIBRARY).map_err(|error| Error::file(&path, error))?;
        Ok(Tracer(path))
    }

    /// The command's processes will write into `folder`.
    pub fn attach(&self, command: &mut Command, folder: &Path) {
        command
            .env("CUDA_INJECTION64_PATH", &self.0)
            .env("FLIPPER_TRACE", folder);
    }
}

/// The launches of each kernel, by its name.
pub fn launches(folder: &Path) -> BTreeMap<String, Launches> {
    let (lists, mut all) = (
        texts(folder, |name| name.ends_with(".kernels")),
        BTreeMap::new(),
    );
    let lines = lists.iter().flat_map(|list| list.lines());
    for (time, name) in lines.filter_map(|line| line.split_once(' ')) {
        let own: &mut Launches = all.entry(name.to_owned()).or_default();
        own.add(time.parse().unwrap_or(0));
    }
    all
}

/// What went wrong in the tracer, if anything did.
pub fn complaint(folder: &Path) -> Option<String> {
    texts(folder, |name| name.ends_with(".error")).pop()
}

/// The files with such names. One that cannot be read is evidence that is missing.
pub fn contents(folder: &Path, wanted: fn(&str) -> bool) -> impl Iterator<Item = Vec<u8>> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(move |entry| wanted(&entry.file_name().to_string_lossy()))
        .filter_map(|entry| fs::read(entry.path()).ok())
}

pub fn texts(folder: &Path, wanted: fn(&str) -> bool) -> Vec<String> {
    let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
    contents(folder, wanted).map(text).collect()
}
