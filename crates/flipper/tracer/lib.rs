//! What the CUDA driver loads into a workload through `CUDA_INJECTION64_PATH`, to ask CUPTI which
//! kernels ran. Each process writes into the folder `FLIPPER_TRACE`:
//!
//! - `PID.kernels`: a line of nanoseconds and the mangled name for each launch;
//! - `PID.maps`: its memory map;
//! - `PID.N.cubin`: each module that the driver loaded;
//! - `PID.error`: why there is no trace.

use std::alloc::{self, Layout};
use std::ffi::{CStr, c_char, c_void};
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::{env, mem, process, ptr, slice};

const LIBRARIES: [&CStr; 3] = [c"libcupti.so.13", c"libcupti.so.12", c"libcupti.so"];
const RTLD_NOW: i32 = 2;
const CONCURRENT_KERNEL: u32 = 10;
const RESOURCE_DOMAIN: u32 = 3;
const MODULE_LOADED: u32 = 6;
const FLUSH_FORCED: u32 = 1;
const BUFFER: Layout = Layout::new::<[u64; 1 << 17]>();

type Pointer = *mut c_void;

/// The start of `CUpti_ActivityKernel4`, which its later versions keep.
#[repr(C)]
struct Kernel {
    kind: u32,
    configuration: [u32; 3],
    start: u64,
    end: u64,
    launch: [u64; 9],
    name: *const c_char,
}

/// `CUpti_ResourceData` for a module.
#[repr(C)]
struct Resource {
    context: Pointer,
    stream: Pointer,
    module: *const Module,
}

/// `CUpti_ModuleResourceData`.
#[repr(C)]
struct Module {
    id: u32,
    size: usize,
    cubin: *const u8,
}

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: i32) -> Pointer;
    fn dlsym(library: Pointer, name: *const c_char) -> Pointer;
    fn atexit(function: extern "C" fn()) -> i32;
}

/// CUPTI's handle from `dlopen`.
static CUPTI: OnceLock<usize> = OnceLock::new();

/// Calls a function of CUPTI. The types must be those of its header.
macro_rules! cupti {
    ($name:literal $(, $argument:expr => $type:ty)*) => {{
        let library = CUPTI.get().copied().unwrap_or_default() as Pointer;
        // SAFETY: a symbol is a function of the given type or null, which `Option` stands for.
        let code = unsafe {
            let symbol = dlsym(library, $name.as_ptr());
            let function: Option<unsafe extern "C" fn($($type),*) -> u32> = mem::transmute(symbol);
            function.map(|function| function($($argument),*))
        };
        match code {
            Some(0) => Ok(()),
            Some(code) => Err(format!("{:?} gave CUPTI error {code}", $name)),
            None => Err(format!("CUPTI has no {:?}", $name)),
        }
    }};
}

/// A failed write is not reported: it leaves evidence missing, and the verdict says so.
fn file(ending: &str) -> PathBuf {
    let folder = env::var_os("FLIPPER_TRACE").unwrap_or_default();
    PathBuf::from(folder).join(format!("{}.{ending}", process::id()))
}

/// The driver calls this once, in `cuInit`.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> i32 {
    if let Err(cause) = start() {
        fs::write(file("error"), cause).ok();
    }
    1
}

fn start() -> Result<(), String> {
    // SAFETY: the names end in a zero byte.
    let open = |name: &CStr| unsafe { dlopen(name.as_ptr(), RTLD_NOW) };
    let library = LIBRARIES.into_iter().map(open).find(|it| !it.is_null());
    let library = library.ok_or("CUPTI was not found; put libcupti.so on LD_LIBRARY_PATH")?;
    CUPTI.get_or_init(|| library as usize);
    let mut subscriber = ptr::null_mut();
    cupti!(c"cuptiSubscribe", &raw mut subscriber => *mut Pointer, loaded as Pointer => Pointer, ptr::null_mut() => Pointer)?;
    cupti!(c"cuptiEnableCallback", 1 => u32, subscriber => Pointer, RESOURCE_DOMAIN => u32, MODULE_LOADED => u32)?;
    cupti!(c"cuptiActivityRegisterCallbacks", lend as Pointer => Pointer, take as Pointer => Pointer)?;
    cupti!(c"cuptiActivityEnable", CONCURRENT_KERNEL => u32)?;
    // SAFETY: the driver never unloads this library.
    unsafe { atexit(flush) };
    Ok(())
}

extern "C" fn flush() {
    if let Err(cause) = cupti!(c"cuptiActivityFlushAll", FLUSH_FORCED => u32) {
        fs::write(file("error"), cause).ok();
    }
}

extern "C" fn loaded(_: Pointer, domain: u32, event: u32, resource: *const Resource) {
    if (domain, event) != (RESOURCE_DOMAIN, MODULE_LOADED) {
        return;
    }
    // SAFETY: for this event CUPTI passes a module, whose cubin lives until the callback returns.
    unsafe {
        if let Some(module) = (*resource).module.as_ref().filter(|it| !it.cubin.is_null()) {
            let cubin = slice::from_raw_parts(module.cubin, module.size);
            fs::write(file(&format!("{}.cubin", module.id)), cubin).ok();
        }
    }
}

extern "C" fn lend(buffer: &mut *mut u8, size: &mut usize, most_records: &mut usize) {
    // SAFETY: the layout is not empty. CUPTI takes null for a refusal.
    *buffer = unsafe { alloc::alloc(BUFFER) };
    (*size, *most_records) = (BUFFER.size(), 0);
}

extern "C" fn take(_context: Pointer, _stream: u32, buffer: *mut u8, _size: usize, used: usize) {
    let (mut lines, mut record) = (Vec::new(), ptr::null::<Kernel>());
    while cupti!(c"cuptiActivityGetNextRecord", buffer => *mut u8, used => usize, &raw mut record => *mut *const Kernel).is_ok() {
        // SAFETY: every record starts with its kind, and one of this kind is a `Kernel`.
        unsafe {
            if (*record).kind == CONCURRENT_KERNEL && !(*record).name.is_null() {
                let time = (*record).end.saturating_sub((*record).start);
                let name = CStr::from_ptr((*record).name).to_string_lossy();
                writeln!(lines, "{time} {name}").ok();
            }
        }
    }
    // SAFETY: `lend` allocated it, and CUPTI has given it back.
    unsafe { alloc::dealloc(buffer, BUFFER) };
    let kernels = File::options()
        .append(true)
        .create(true)
        .open(file("kernels"));
    kernels
        .and_then(|mut kernels| kernels.write_all(&lines))
        .ok();
    fs::read("/proc/self/maps")
        .and_then(|maps| fs::write(file("maps"), maps))
        .ok();
}
