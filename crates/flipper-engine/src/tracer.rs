//! Having a program's driver load the tracer, and reading what that left. See `tracer/lib.rs`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use flipper_base::error::{Error, Result};
use flipper_code::compile::find_cupti;
use flipper_core::judge::workload::Launches;

use crate::wire::FOUND_CUPTI_VARIABLE;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libtracer.so"));

pub struct Tracer {
    library: PathBuf,
    /// The copies of CUPTI that are installed, as a search path.
    cupti: OsString,
}

impl Tracer {
    /// Puts the library into `scratch`, for tracing `program`.
    pub fn new(scratch: &Path, program: &str) -> Result<Tracer> {
        let library = scratch.join("libtracer.so");
        fs::write(&library, LIBRARY).map_err(|error| Error::file(&library, error))?;
        let cupti = env::join_paths(find_cupti(program)).unwrap_or_default();
        Ok(Tracer { library, cupti })
    }

    /// The command's processes will write into `folder`.
    pub fn attach(&self, command: &mut Command, folder: &Path) {
        command
            .env("CUDA_INJECTION64_PATH", &self.library)
            .env(FOUND_CUPTI_VARIABLE, &self.cupti)
            .env("FLIPPER_TRACE", folder);
    }

    /// Loads it before the program's own libraries, so that it hears of PyTorch's tensors.
    pub fn preload(&self, command: &mut Command) {
        // The loader would cut such a path in two.
        if self.library.to_string_lossy().contains([' ', ':']) {
            return;
        }
        let mut append = |variable: &str, value: &Path| {
            let mut all = env::var_os(variable).unwrap_or_default();
            all.extend([":".as_ref(), value.as_os_str()]);
            command.env(variable, all);
        };
        append("LD_PRELOAD", &self.library);
        // AddressSanitizer would end a program in which any library comes before its own.
        append("ASAN_OPTIONS", "verify_asan_link_order=0".as_ref());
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

/// The copies of CUPTI that failed before one worked, if any did.
pub fn notice(folder: &Path) -> Option<String> {
    texts(folder, |name| name.ends_with(".notice")).pop()
}

/// The copy of CUPTI that was tried last.
pub fn cupti(folder: &Path) -> Option<String> {
    texts(folder, |name| name.ends_with(".cupti")).pop()
}

/// Whether a process ended without its exit handlers, and so without writing its last launches down.
pub fn is_cut_short(folder: &Path) -> bool {
    (contents(folder, |name| name.ends_with(".running")).next()).is_some()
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
