//! Finds a copy of CUPTI that works with this driver and GPU. Too old a copy fails, and so may too new a one.

use std::ffi::CString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::{env, fs};

use crate::file;
use crate::library::{self, Outcome, RTLD_NOW};
use crate::wire::{CUPTI_VARIABLE, FOUND_CUPTI_VARIABLE};

const NAMES: [&str; 3] = ["libcupti.so.13", "libcupti.so.12", "libcupti.so"];

/// Has `subscribe` try each copy in turn: the user's choice, those that the loader finds, and those
/// that flipper found.
pub fn start(subscribe: fn() -> Outcome) -> Outcome {
    let chosen = env::var_os(CUPTI_VARIABLE).filter(|path| !path.is_empty());
    let chosen = chosen.map(PathBuf::from);
    let found = env::var_os(FOUND_CUPTI_VARIABLE).unwrap_or_default();
    let found = env::split_paths(&found).filter(|path| path.is_absolute());
    let candidates = chosen.iter().cloned().chain(NAMES.map(PathBuf::from));

    let (mut tried, mut failures) = (Vec::new(), Vec::new());
    for path in candidates.chain(found) {
        let is_chosen = chosen.as_ref() == Some(&path);
        let name = CString::new(path.clone().into_os_string().into_vec()).unwrap_or_default();
        let cupti = match library::open(&name, RTLD_NOW) {
            Ok(cupti) if tried.contains(&cupti) => continue,
            Ok(cupti) => cupti,
            // The loader's message starts with the file's name.
            Err(cause) => {
                failures.extend((is_chosen || path.is_absolute()).then_some(cause));
                continue;
            }
        };
        tried.push(cupti);
        library::use_cupti(cupti);
        let shown = library::file_of(library::function("cuptiSubscribe\0"));
        let shown = shown.unwrap_or_else(|| path.display().to_string());
        // This comes first, so that a copy that crashes is named too.
        fs::write(file("cupti"), &shown).ok();
        match subscribe() {
            Ok(()) if failures.is_empty() => return Ok(()),
            Ok(()) => {
                let failures = failures.join("\n  ");
                let notice = format!("CUPTI is {shown}, because these failed:\n  {failures}");
                fs::write(file("notice"), notice).ok();
                return Ok(());
            }
            Err(cause) => failures.push(format!("{shown}: {cause}")),
        }
    }
    let cure = format!(
        "Install the copy for this driver's CUDA level (`pip install nvidia-cuda-cupti`, or \
         `nvidia-cuda-cupti-cu12`), or name a libcupti.so in {CUPTI_VARIABLE}"
    );
    Err(match failures.is_empty() {
        true => format!("CUPTI, NVIDIA's profiling library, was not found. {cure}"),
        false => format!(
            "no copy of CUPTI works:\n  {}\n{cure}",
            failures.join("\n  ")
        ),
    })
}
