//! Calling the driver and CUPTI, which are found when the program runs.

use std::env;
use std::ffi::{CStr, CString, c_char, c_void};
use std::os::unix::ffi::OsStringExt;
use std::sync::OnceLock;

use crate::wire::CUPTI_VARIABLE;

const RTLD_NOW: i32 = 2;

pub type Pointer = *mut c_void;
/// One of the driver's or CUPTI's.
pub type Handle = usize;
pub type Outcome<T = ()> = Result<T, String>;

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: i32) -> Pointer;
    fn dlsym(library: Pointer, name: *const c_char) -> Pointer;
}

fn open(name: &CStr) -> Option<Handle> {
    // SAFETY: the name ends in a zero byte.
    Some(unsafe { dlopen(name.as_ptr(), RTLD_NOW) } as Handle).filter(|&it| it != 0)
}

pub fn cupti() -> Option<Handle> {
    static CUPTI: OnceLock<Option<Handle>> = OnceLock::new();
    *CUPTI.get_or_init(|| {
        let given = env::var_os(CUPTI_VARIABLE).and_then(|it| CString::new(it.into_vec()).ok());
        let names = [c"libcupti.so.13", c"libcupti.so.12", c"libcupti.so"];
        names.into_iter().chain(given.as_deref()).find_map(open)
    })
}

/// A function of the driver or of CUPTI, by its name with a zero byte, or else null.
pub fn function(name: &str) -> Pointer {
    static DRIVER: OnceLock<Option<Handle>> = OnceLock::new();
    let library = match name.starts_with("cupti") {
        true => cupti(),
        false => *DRIVER.get_or_init(|| open(c"libcuda.so.1")),
    };
    // SAFETY: the handle is from `dlopen`, and the name ends in a zero byte.
    library.map_or(std::ptr::null_mut(), |it| unsafe {
        dlsym(it as Pointer, name.as_ptr().cast())
    })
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
            Some(code) => Err(format!("{name} returned error {code}")),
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
