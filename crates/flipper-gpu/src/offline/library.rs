//! The calls of `nvPTXCompiler.h`. NVIDIA documents them for its static library, and a driver's
//! `libnvidia-ptxjitcompiler.so` exports them too.
#![allow(unsafe_code)]

use std::error::Error;
use std::ffi::{CString, c_char, c_int, c_void};
use std::path::Path;
use std::ptr::null_mut;

use libloading::Library;

use crate::driver::library::symbol;

type Handle = *mut c_void;
const SUCCESS: c_int = 0;

/// The two calls that give a text or a cubin.
struct Getter {
    size: unsafe extern "C" fn(Handle, *mut usize) -> c_int,
    bytes: unsafe extern "C" fn(Handle, *mut u8) -> c_int,
}

pub struct CompilerLibrary {
    create: unsafe extern "C" fn(*mut Handle, usize, *const c_char) -> c_int,
    compile: unsafe extern "C" fn(Handle, c_int, *const *const c_char) -> c_int,
    destroy: unsafe extern "C" fn(*mut Handle) -> c_int,
    cubin: Getter,
    log: Getter,
    _library: Library,
}

impl CompilerLibrary {
    pub fn open(path: &Path) -> Result<CompilerLibrary, String> {
        // SAFETY: the user has named this library to be run, and this process does nothing else.
        let library = unsafe { Library::new(path) };
        let library = library.map_err(|error| error.source().unwrap_or(&error).to_string())?;
        macro_rules! find {
            ($name:literal) => {{
                // SAFETY: each field's type is its symbol's in the header, and the library is kept.
                let found = unsafe { symbol(&library, $name) };
                found
                    .map_err(|_| format!("it is no driver's PTX compiler, as it lacks {}", $name))?
            }};
        }
        Ok(CompilerLibrary {
            create: find!("nvPTXCompilerCreate"),
            compile: find!("nvPTXCompilerCompile"),
            destroy: find!("nvPTXCompilerDestroy"),
            cubin: Getter {
                size: find!("nvPTXCompilerGetCompiledProgramSize"),
                bytes: find!("nvPTXCompilerGetCompiledProgram"),
            },
            log: Getter {
                size: find!("nvPTXCompilerGetErrorLogSize"),
                bytes: find!("nvPTXCompilerGetErrorLog"),
            },
            _library: library,
        })
    }

    /// The cubin, or what the compiler said instead.
    pub fn compile(&self, ptx: &str, options: &[String]) -> Result<Vec<u8>, String> {
        let text = |text: &str| CString::new(text).map_err(|_| "the PTX holds a zero byte");
        let options: Vec<_> = options.iter().map(|o| text(o)).collect::<Result<_, _>>()?;
        let pointers = Vec::from_iter(options.iter().map(|option| option.as_ptr()));
        let (ptx, mut handle) = (text(ptx)?, null_mut());
        // SAFETY: the texts outlive the handle, which is used only between its creation and its end.
        unsafe {
            let code = (self.create)(&mut handle, ptx.count_bytes(), ptx.as_ptr());
            if code != SUCCESS {
                return Err(format!("nvPTXCompilerCreate gave error {code}"));
            }
            let code = (self.compile)(handle, pointers.len() as c_int, pointers.as_ptr());
            let result = match code {
                SUCCESS => self.cubin.get(handle).ok_or("it gave no code".into()),
                _ => {
                    let log = self.log.get(handle).unwrap_or_default();
                    let log = String::from_utf8_lossy(&log);
                    Err(format!("{} (error {code})", log.trim_matches(['\0', '\n'])))
                }
            };
            (self.destroy)(&mut handle);
            result
        }
    }
}

impl Getter {
    /// # Safety
    ///
    /// The handle must be alive.
    unsafe fn get(&self, handle: Handle) -> Option<Vec<u8>> {
        let mut size = 0;
        // SAFETY: the buffer has the size that the library asks for, and room for a text's last zero.
        unsafe {
            ((self.size)(handle, &mut size) == SUCCESS).then_some(())?;
            let mut bytes = vec![0; size + 1];
            ((self.bytes)(handle, bytes.as_mut_ptr()) == SUCCESS).then_some(())?;
            bytes.truncate(size);
            Some(bytes)
        }
    }
}
