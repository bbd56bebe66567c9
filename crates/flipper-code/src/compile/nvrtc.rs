//! The calls to NVRTC, NVIDIA's compiler as a library.
#![allow(unsafe_code)]

use std::error::Error as _;
use std::ffi::{CStr, CString, c_char, c_void};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::ptr::null_mut;

use libloading::Library;

type Program = *mut c_void;
type Texts = *const *const c_char;
type GetSize = unsafe extern "C" fn(Program, *mut usize) -> i32;
type GetNumbers = unsafe extern "C" fn(*mut i32) -> i32;
type Get = unsafe extern "C" fn(Program, *mut u8) -> i32;

/// From this release NVRTC has a cache, for which it starts CUDA. Only a worker may do that.
const FIRST_WITH_CACHE: (i32, i32) = (12, 9);

/// NVRTC has no standard headers, and most kernels want these types.
const HEADERS: [(&CStr, &CStr); 2] = [
    (
        c"stdint.h",
        c"#pragma once
typedef signed char int8_t; typedef unsigned char uint8_t;
typedef short int16_t; typedef unsigned short uint16_t;
typedef int int32_t; typedef unsigned uint32_t;
typedef long long int64_t; typedef unsigned long long uint64_t;
typedef long long intptr_t; typedef unsigned long long uintptr_t;
",
    ),
    (
        c"cstdint",
        c"#pragma once
#include <stdint.h>
namespace std {
using ::int8_t; using ::int16_t; using ::int32_t; using ::int64_t; using ::intptr_t;
using ::uint8_t; using ::uint16_t; using ::uint32_t; using ::uint64_t; using ::uintptr_t;
}
",
    ),
];

/// The entry points, with the signatures of `nvrtc.h`.
pub struct Nvrtc {
    version: unsafe extern "C" fn(*mut i32, *mut i32) -> i32,
    create:
        unsafe extern "C" fn(*mut Program, *const c_char, *const c_char, i32, Texts, Texts) -> i32,
    compile: unsafe extern "C" fn(Program, i32, Texts) -> i32,
    destroy: unsafe extern "C" fn(*mut Program) -> i32,
    log: (GetSize, Get),
    cubin: (GetSize, Get),
    /// The number of targets, and the targets. Releases before 11.2 have neither.
    targets: Option<(GetNumbers, GetNumbers)>,
}

/// Loads a library for the rest of the process.
fn load(path: &Path) -> Result<ManuallyDrop<Library>, libloading::Error> {
    // SAFETY: loading NVRTC runs its initialisers, as in any program that links to it.
    unsafe { Library::new(path) }.map(ManuallyDrop::new)
}

impl Nvrtc {
    pub fn open(path: &Path) -> Result<Nvrtc, String> {
        let nvrtc = Nvrtc::resolve(path).map_err(|error| {
            error
                .source()
                .map_or(error.to_string(), ToString::to_string)
        })?;
        // NVRTC asks for its other half by name, which the loader finds only if it is loaded.
        // If it is not here, NVRTC's log says so.
        let (major, minor) = nvrtc.version();
        let _ = load(&path.with_file_name(format!("libnvrtc-builtins.so.{major}.{minor}")));
        Ok(nvrtc)
    }

    fn resolve(path: &Path) -> Result<Nvrtc, libloading::Error> {
        let library = load(path)?;
        // SAFETY: each field's type is its symbol's, and the library is never unloaded.
        unsafe {
            let numbers = |name: &str| library.get::<GetNumbers>(name).ok().map(|call| *call);
            Ok(Nvrtc {
                targets: numbers("nvrtcGetNumSupportedArchs")
                    .zip(numbers("nvrtcGetSupportedArchs")),
                version: *library.get("nvrtcVersion")?,
                create: *library.get("nvrtcCreateProgram")?,
                compile: *library.get("nvrtcCompileProgram")?,
                destroy: *library.get("nvrtcDestroyProgram")?,
                log: (
                    *library.get("nvrtcGetProgramLogSize")?,
                    *library.get("nvrtcGetProgramLog")?,
                ),
                cubin: (
                    *library.get("nvrtcGetCUBINSize")?,
                    *library.get("nvrtcGetCUBIN")?,
                ),
            })
        }
    }

    pub fn version(&self) -> (i32, i32) {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: both pointers are to locals.
        unsafe { (self.version)(&mut major, &mut minor) };
        (major, minor)
    }

    /// The numbers of the targets that it can build, such as 90.
    pub fn targets(&self) -> Option<Vec<i32>> {
        let ((get_count, get), mut count) = (self.targets?, 0);
        // SAFETY: the pointer is to a local.
        unsafe { get_count(&mut count) };
        let mut targets = vec![0; usize::try_from(count).ok()?];
        // SAFETY: the buffer has the length that NVRTC gave.
        (count > 0 && unsafe { get(targets.as_mut_ptr()) } == 0).then_some(targets)
    }

    /// The cubin, or the compiler's errors. Its warnings are passed on.
    pub fn compile(
        &self,
        name: &str,
        text: &str,
        mut options: Vec<String>,
        hear: super::Hearer,
    ) -> Result<Vec<u8>, String> {
        if self.version() >= FIRST_WITH_CACHE {
            options.push("--no-cache".into());
        }
        let c_string = |text: &str| CString::new(text).map_err(|error| error.to_string());
        let (name, text) = (c_string(name)?, c_string(text)?);
        let options: Vec<CString> = options
            .iter()
            .map(|option| c_string(option))
            .collect::<Result<_, _>>()?;
        let options: Vec<*const c_char> = options.iter().map(|option| option.as_ptr()).collect();
        let (names, headers) = (
            HEADERS.map(|(name, _)| name.as_ptr()),
            HEADERS.map(|(_, text)| text.as_ptr()),
        );
        let mut program = null_mut();
        // SAFETY: the strings outlive the program, each list has the length that is passed with it,
        // and each result is read into a buffer of the size that NVRTC gave for it.
        let (code, log, cubin) = unsafe {
            let count = HEADERS.len() as i32;
            let code = (self.create)(
                &mut program,
                text.as_ptr(),
                name.as_ptr(),
                count,
                headers.as_ptr(),
                names.as_ptr(),
            );
            if code != 0 {
                return Err(format!("nvrtcCreateProgram returned error {code}"));
            }
            let code = (self.compile)(program, options.len() as i32, options.as_ptr());
            let [log, cubin] = [self.log, self.cubin].map(|(get_size, get)| {
                let mut size = 0;
                get_size(program, &mut size);
                let mut bytes = vec![0; size];
                if size > 0 {
                    get(program, bytes.as_mut_ptr());
                }
                bytes
            });
            (self.destroy)(&mut program);
            (code, log, cubin)
        };
        let log = CStr::from_bytes_until_nul(&log)
            .unwrap_or_default()
            .to_string_lossy();
        if code != 0 || cubin.is_empty() {
            return Err(format!("{log}NVRTC returned code {code} and no cubin"));
        }
        hear(&log);
        Ok(cubin)
    }
}
