//! Calls to the driver and to CUPTI, which are found when the program runs.

use std::ffi::{CStr, c_char, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

pub const RTLD_NOW: i32 = 2;
/// Opens only a library that the program has loaded.
pub const RTLD_NOLOAD: i32 = 4;

pub type Pointer = *mut c_void;
/// One of the driver's, CUPTI's or the loader's.
pub type Handle = usize;
pub type Outcome<T = ()> = Result<T, String>;

/// The copy of CUPTI that calls go to, or 0.
static CUPTI: AtomicUsize = AtomicUsize::new(0);

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: i32) -> Pointer;
    fn dlsym(library: Pointer, name: *const c_char) -> Pointer;
    fn dlerror() -> *const c_char;
    fn dladdr(address: Pointer, found: *mut [*const c_char; 4]) -> i32;
}

/// # Safety
/// `text` is null or a C string.
pub unsafe fn string(text: *const c_char) -> Option<String> {
    // SAFETY: the caller's.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into())
}

pub fn open(name: &CStr, flags: i32) -> Outcome<Handle> {
    // SAFETY: the name is a C string, and so is the loader's message.
    unsafe {
        match dlopen(name.as_ptr(), flags) as Handle {
            0 => Err(string(dlerror()).unwrap_or_default()),
            library => Ok(library),
        }
    }
}

/// The address of a library's symbol, or null. `name` ends in a zero byte.
pub fn symbol(library: Handle, name: &str) -> Pointer {
    match library {
        0 => std::ptr::null_mut(),
        // SAFETY: the handle is from `dlopen`, and the name is a C string.
        _ => unsafe { dlsym(library as Pointer, name.as_ptr().cast()) },
    }
}

/// The file that a symbol comes from.
pub fn file_of(symbol: Pointer) -> Option<String> {
    let mut found = [std::ptr::null(); 4];
    // SAFETY: a `Dl_info` is four pointers, of which the first is the file's name or stays null.
    unsafe {
        dladdr(symbol, &mut found);
        string(found[0])
    }
}

pub fn use_cupti(library: Handle) {
    CUPTI.store(library, Ordering::Relaxed);
}

/// A function of the driver or of CUPTI, or null. `name` ends in a zero byte.
pub fn function(name: &str) -> Pointer {
    static DRIVER: OnceLock<Handle> = OnceLock::new();
    let library = match name.starts_with("cupti") {
        true => CUPTI.load(Ordering::Relaxed),
        false => *DRIVER.get_or_init(|| open(c"libcuda.so.1", RTLD_NOW).unwrap_or(0)),
    };
    symbol(library, name)
}

/// Says that a call failed, with the library's own name for the error if it has one.
pub fn failure(call: &str, code: u32) -> String {
    type Naming = unsafe extern "C" fn(u32, *mut *const c_char) -> u32;
    let naming = function(match call.starts_with("cupti") {
        true => "cuptiGetResultString\0",
        false => "cuGetErrorName\0",
    });
    let mut name = std::ptr::null();
    // SAFETY: both functions have this type, and give a static C string or null.
    let name = unsafe {
        if let Some(naming) = std::mem::transmute::<Pointer, Option<Naming>>(naming) {
            naming(code, &mut name);
        }
        string(name)
    };
    let name = name.map(|name| format!(" ({name})")).unwrap_or_default();
    format!("{call} returned error {code}{name}")
}

/// Makes a call. The types must be those of the header, and each pointer valid for what it is used for.
macro_rules! call {
    ($name:ident($($argument:expr => $type:ty),*)) => {{
        let (name, symbol) = (stringify!($name), $crate::library::function(concat!(stringify!($name), "\0")));
        // SAFETY: a symbol is a function of the given type or null, which `Option` stands for.
        let function = unsafe {
            std::mem::transmute::<$crate::library::Pointer, Option<unsafe extern "C" fn($($type),*) -> u32>>(symbol)
        };
        // SAFETY: the caller's.
        #[allow(unused_unsafe, clippy::macro_metavars_in_unsafe)]
        match function.map(|function| unsafe { function($($argument),*) }) {
            Some(0) => Ok(()),
            Some(code) => Err($crate::library::failure(name, code)),
            None => Err(format!("there is no {name}")),
        }
    }};
}

/// A call whose first argument is where it puts its result.
macro_rules! fetch {
    ($result:ty, $name:ident($($argument:expr => $type:ty),*)) => {{
        let mut result = <$result>::default();
        call!($name(&raw mut result => *mut $result $(, $argument => $type)*)).map(|()| result)
    }};
}
