//! The driver's PTX compiler. Only an audit needs these calls, so they are looked up when asked for.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_void};
use std::ptr::{null, null_mut};

use cudarc::driver::sys;

use crate::Error;
use crate::driver::Driver;

type State = *mut c_void;
/// A list of JIT options, or of their values. Both are always empty here.
type List = *const c_void;
type Create = unsafe extern "C" fn(u32, List, List, *mut State) -> i32;
type Add =
    unsafe extern "C" fn(State, i32, *const c_char, usize, *const c_char, u32, List, List) -> i32;
type Complete = unsafe extern "C" fn(State, *mut *const u8, *mut usize) -> i32;
type Destroy = unsafe extern "C" fn(State) -> i32;

/// Compiles for the current context's GPU. An error ends the worker, so nothing is freed after one.
pub fn compile(driver: &Driver, ptx: &str) -> Result<Vec<u8>, Error> {
    let ptx = CString::new(ptx).map_err(|_| Error::Failed("the PTX holds a zero byte".into()))?;
    let kind = sys::CUjitInputType::CU_JIT_INPUT_PTX as i32;
    let (mut state, mut cubin, mut length) = (null_mut(), null(), 0);
    macro_rules! call {
        ($name:literal as $type:ty, $($argument:expr),*) => {{
            // SAFETY: the type is the symbol's in `cuda.h`, and each argument is a live local or
            // the driver's own handle.
            let code = unsafe { driver.library.get::<$type>($name).map(|call| call($($argument),*)) };
            let code = code.map_err(|_| Error::Failed(format!("the driver lacks {}", $name)))?;
            driver.check($name, code)?
        }};
    }
    call!("cuLinkCreate_v2" as Create, 0, null(), null(), &mut state);
    let (text, size) = (ptx.as_ptr(), ptx.count_bytes() + 1);
    call!(
        "cuLinkAddData_v2" as Add,
        state,
        kind,
        text,
        size,
        c"audit".as_ptr(),
        0,
        null(),
        null()
    );
    call!("cuLinkComplete" as Complete, state, &mut cubin, &mut length);
    if cubin.is_null() {
        return Err(Error::Failed("the driver's compiler gave no code".into()));
    }
    // SAFETY: the driver keeps `length` bytes there until the state is destroyed.
    let cubin = unsafe { std::slice::from_raw_parts(cubin, length) }.to_vec();
    call!("cuLinkDestroy" as Destroy, state);
    Ok(cubin)
}
