//! Finding the driver's library and starting CUDA, or saying what stands in the way.

use std::env;
use std::error::Error as _;
use std::fs;
use std::path::{Path, PathBuf};

use libloading::Library;

use super::Failure;
use crate::{Error, host, telemetry};

/// The CUDA level of release 570, the first for Blackwell.
const OLDEST_LEVEL: i32 = 12_080;
/// Under WSL2, `libcuda.so` only loads the driver from a folder in here.
const WSL_DRIVERS: &str = "/usr/lib/wsl/drivers/";

const STUB_LIBRARY: i32 = 34;
const NO_DEVICE: i32 = 100;

/// A driver in which `cuInit` has been called.
pub struct Started {
    pub library: Library,
    pub file: String,
    /// What `cuInit` returned.
    pub code: i32,
}

/// Starts the first library that is not a toolkit's stub.
pub fn start() -> Result<Started, Error> {
    let wsl = Some(host::path(host::WSL_LOADER)).filter(|path| path.exists());
    let names = ["libcuda.so", "libcuda.so.1"].map(PathBuf::from);
    let (mut stub, mut broken) = (None, None);
    for name in names.into_iter().chain(wsl) {
        // SAFETY: loading the driver runs its initialisers, which is what a CUDA program does.
        let library = match unsafe { Library::new(&name) } {
            Ok(library) => library,
            Err(error) => {
                let missing = format!("{}: cannot open shared object file", name.display());
                broken =
                    broken.or(Some(cause(&error)).filter(|cause| !cause.starts_with(&missing)));
                continue;
            }
        };
        // SAFETY: the type is that of `cuda.h`.
        let init: unsafe extern "C" fn(u32) -> i32 = unsafe { symbol(&library, "cuInit") }?;
        // SAFETY: it takes no pointer.
        let (code, file) = (unsafe { init(0) }, mapped_file(init as usize)?);
        if code != STUB_LIBRARY {
            return Ok(Started {
                library,
                file,
                code,
            });
        }
        // A stub calls itself `libcuda.so.1`, and would answer to that name if it stayed loaded.
        drop(library);
        stub.get_or_insert(file);
    }
    Err(match (broken, stub) {
        (Some(cause), _) => Error::Failed(format!("the driver does not load: {cause}")),
        (None, Some(file)) => absent(
            format!("{file} is a toolkit's stub, not a driver"),
            "Take its folder off LD_LIBRARY_PATH",
        ),
        (None, None) => absent(
            "no NVIDIA driver was found".into(),
            "Install release 570 or later, or start this container with the GPU (`--gpus all`)",
        ),
    })
}

impl Started {
    /// Refuses a driver that is too old by its version, before a call is found missing.
    pub fn check_age(&self) -> Result<(), Error> {
        let mut level = 0;
        // SAFETY: the type is that of `cuda.h`, and the pointer is to a local.
        let code = unsafe {
            let version: unsafe extern "C" fn(*mut i32) -> i32 =
                symbol(&self.library, "cuDriverGetVersion")?;
            version(&mut level)
        };
        if self.code == NO_DEVICE {
            return Err(no_device());
        }
        if code != 0 || level >= OLDEST_LEVEL {
            return Ok(());
        }
        let release = telemetry::driver_release().map(|number| format!("release {number}, "));
        Err(Error::Failed(format!(
            "the driver is too old: it is {}for CUDA {}, in {}. Install release 570 (CUDA {}) or later",
            release.unwrap_or_default(),
            level_text(level),
            self.file,
            level_text(OLDEST_LEVEL)
        )))
    }
}

/// Why CUDA did not start, with what to do about the failures that have one known cure.
pub fn refusal(file: &str, failure: &Failure) -> Error {
    let cure = match failure.code {
        46 => ". Another process holds this GPU in exclusive mode: wait for it, or use another GPU",
        802 => ". Start the nvidia-fabricmanager service",
        803 => {
            ". This library and the kernel module are of different releases: reboot after an update"
        }
        804 => ". This GPU cannot use a cuda-compat library: take its folder off LD_LIBRARY_PATH",
        _ => "",
    };
    Error::Failed(format!("{file}: {failure}{cure}"))
}

/// The error for a driver that shows no GPU.
pub fn no_device() -> Error {
    let cure = match env::var("CUDA_VISIBLE_DEVICES") {
        Ok(value) => format!("CUDA_VISIBLE_DEVICES is `{value}`: unset it, or name a GPU"),
        Err(_) => "See why `nvidia-smi -L` lists none, or in MIG mode no instance".into(),
    };
    absent("the NVIDIA driver found no GPU".into(), &cure)
}

/// Only a machine with no sign of a GPU may be said to have none.
fn absent(what: String, cure: &str) -> Error {
    match host::sign_of_gpu() {
        Some(sign) => Error::Failed(format!(
            "{what}, though this machine has a GPU ({sign}). {cure}. For the CPU model, give `--backend model`"
        )),
        None => Error::Absent(what),
    }
}

/// Such as `13.0`.
pub fn level_text(level: i32) -> String {
    format!("{}.{}", level / 1000, level % 1000 / 10)
}

/// The driver's PTX compiler, which comes as a library beside it.
pub fn compiler_file(driver_file: &str) -> Option<String> {
    let link = Path::new(driver_file).with_file_name("libnvidia-ptxjitcompiler.so.1");
    Some(link.canonicalize().ok()?.display().to_string())
}

/// Looks a function up.
///
/// # Safety
///
/// `T` must be the function's type, and it must not be called once the library is dropped.
pub unsafe fn symbol<T: Copy>(library: &Library, name: &str) -> Result<T, Error> {
    // SAFETY: the caller's.
    let found = unsafe { library.get::<T>(name) }.map(|symbol| *symbol);
    found.map_err(|error| Error::Failed(format!("the driver lacks {name}: {}", cause(&error))))
}

/// What the dynamic loader said.
fn cause(error: &libloading::Error) -> String {
    error
        .source()
        .map_or_else(|| error.to_string(), ToString::to_string)
}

/// The file that this process has mapped at `address`, or under WSL2 the driver which that loaded.
fn mapped_file(address: usize) -> Result<String, Error> {
    let maps = fs::read("/proc/self/maps")
        .map_err(|error| Error::Failed(format!("/proc/self/maps: {error}")))?;
    let maps = String::from_utf8_lossy(&maps);
    let mappings = maps.lines().filter_map(|line| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        let [start, end] = [start, end].map(|hex| usize::from_str_radix(hex, 16).ok());
        Some((start?..end?, &line[line.find('/')?..]))
    });
    let behind_loader = (mappings.clone())
        .find(|(_, file)| file.contains(WSL_DRIVERS) && file.contains("/libcuda.so"));
    behind_loader
        .or_else(|| mappings.clone().find(|(range, _)| range.contains(&address)))
        .map(|(_, file)| file.to_owned())
        .ok_or_else(|| Error::Failed("cannot tell which driver file is mapped".into()))
}
