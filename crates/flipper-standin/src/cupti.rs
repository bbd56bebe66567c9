//! The part of CUPTI that the tracer uses. A test puts this library under CUPTI's name too.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_void};
use std::ptr::{null, null_mut};
use std::sync::{Mutex, OnceLock};

const DRIVER_DOMAIN: u32 = 1;
const RESOURCE_DOMAIN: u32 = 3;
const MODULE_LOADED: u32 = 6;
const NO_MORE_RECORDS: i32 = 12;
const CONTEXT: usize = 1;

type Callback = extern "C" fn(*mut c_void, u32, u32, *const c_void);
type Lend = extern "C" fn(&mut *mut u8, &mut usize, &mut usize);
type Take = extern "C" fn(*mut c_void, u32, *mut u8, usize, usize);

static CALLBACK: OnceLock<Callback> = OnceLock::new();
static BUFFERS: OnceLock<(Lend, Take)> = OnceLock::new();
/// Each launch's kernel and nanoseconds.
static LAUNCHES: Mutex<Vec<(CString, u64)>> = Mutex::new(Vec::new());

/// The start of `CUpti_ActivityKernel10`.
#[repr(C)]
struct Activity {
    kind: [u32; 4],
    times: [u64; 11],
    name: *const c_char,
}

/// Loads the library that the environment names, as the driver does when it starts.
pub fn inject() {
    let Some(path) = std::env::var_os("CUDA_INJECTION64_PATH") else {
        return;
    };
    // SAFETY: it is the tracer, which is never unloaded, and this is its function's type.
    unsafe {
        let library = Box::leak(Box::new(
            libloading::Library::new(path).expect("the tracer"),
        ));
        library
            .get::<extern "C" fn() -> i32>("InitializeInjection")
            .expect("its entry")();
    }
}

pub fn is_subscribed() -> bool {
    CALLBACK.get().is_some()
}

/// Makes a call of the driver's, and tells the subscriber before and after. `name` ends in a zero byte.
pub fn around<T>(number: u32, name: &str, arguments: &T, call: impl FnOnce() -> i32) -> i32 {
    let tell = |site: usize, code: *const i32| {
        // As `CUpti_CallbackData` begins.
        let data = [
            site,
            name.as_ptr().addr(),
            (&raw const *arguments).addr(),
            code.addr(),
            0,
            CONTEXT,
        ];
        CALLBACK
            .get()
            .map(|callback| callback(null_mut(), DRIVER_DOMAIN, number, data.as_ptr().cast()))
    };
    tell(0, null());
    let code = call();
    tell(1, &code);
    code
}

pub fn module_loaded(number: u64, image: &[u8]) {
    let module = [number as usize, image.len(), image.as_ptr().addr()];
    let resource = [CONTEXT, 0, module.as_ptr().addr()];
    if let Some(callback) = CALLBACK.get() {
        callback(
            null_mut(),
            RESOURCE_DOMAIN,
            MODULE_LOADED,
            resource.as_ptr().cast(),
        );
    }
}

pub fn launched(name: &str, nanoseconds: u64) {
    if is_subscribed() {
        let name = CString::new(name).expect("a C string");
        LAUNCHES.lock().expect("no panic").push((name, nanoseconds));
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuptiSubscribe(_handle: *mut usize, callback: Callback, _data: usize) -> i32 {
    CALLBACK.set(callback).is_err().into()
}

#[unsafe(no_mangle)]
extern "C" fn cuptiEnableCallback(_on: u32, _handle: usize, _domain: u32, _event: u32) -> i32 {
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuptiEnableDomain(_on: u32, _handle: usize, _domain: u32) -> i32 {
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuptiActivityEnable(_kind: u32) -> i32 {
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuptiActivityRegisterCallbacks(lend: Lend, take: Take) -> i32 {
    BUFFERS.set((lend, take)).is_err().into()
}

/// Each buffer has one record.
#[unsafe(no_mangle)]
extern "C" fn cuptiActivityGetNextRecord(
    buffer: *mut u8,
    _used: usize,
    record: &mut *mut u8,
) -> i32 {
    match std::mem::replace(record, buffer).is_null() {
        true => 0,
        false => NO_MORE_RECORDS,
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuptiActivityFlushAll(_flags: u32) -> i32 {
    let (lend, take) = BUFFERS.get().expect("they were registered");
    for (name, nanoseconds) in LAUNCHES.lock().expect("no panic").drain(..) {
        let (mut buffer, mut size, mut times) = (null_mut(), 0, [0; 11]);
        lend(&mut buffer, &mut size, &mut 0);
        times[1] = nanoseconds;
        let (kind, name) = ([10, 0, 0, 0], name.as_ptr());
        // SAFETY: the tracer's buffers are large, and aligned for its records.
        unsafe {
            buffer
                .cast::<Activity>()
                .write(Activity { kind, times, name })
        };
        take(null_mut(), 0, buffer, size, size_of::<Activity>());
    }
    0
}
