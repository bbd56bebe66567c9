//! Has CUPTI time every launch, and writes the times down.

use std::alloc::{self, Layout};
use std::ffi::{CStr, c_char};
use std::fs::{self, File};
use std::io::Write;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{process, ptr};

use crate::library::{Outcome, Pointer};
use crate::{capture, file};

const CONCURRENT_KERNEL: u32 = 10;
const FLUSH_FORCED: u32 = 1;
const BUFFER: Layout = Layout::new::<[u64; 1 << 17]>();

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

/// The process that CUPTI started in. A forked child has a copy of its records.
static OWNER: AtomicU32 = AtomicU32::new(0);

unsafe extern "C" {
    fn atexit(function: extern "C" fn()) -> i32;
}

pub fn start() -> Outcome {
    call!(cuptiActivityRegisterCallbacks(lend as Pointer => Pointer, take as Pointer => Pointer))?;
    call!(cuptiActivityEnable(CONCURRENT_KERNEL => u32))?;
    OWNER.store(process::id(), Ordering::Relaxed);
    fs::write(file("running"), "").ok();
    // SAFETY: the driver never unloads this library.
    unsafe { atexit(finish) };
    Ok(())
}

/// Writes down the launches that have ended. Python's forked workers run no exit handler.
pub fn flush_ended() {
    // What it leaves is still there at the end.
    call!(cuptiActivityFlushAll(0 => u32)).ok();
}

extern "C" fn finish() {
    if OWNER.load(Ordering::Relaxed) != process::id() {
        return;
    }
    fs::remove_file(file("running")).ok();
    if let Err(cause) = call!(cuptiActivityFlushAll(FLUSH_FORCED => u32)) {
        fs::write(file("error"), cause).ok();
    }
}

extern "C" fn lend(buffer: &mut *mut u8, size: &mut usize, most_records: &mut usize) {
    // SAFETY: the layout is not empty. CUPTI takes null for a refusal.
    *buffer = unsafe { alloc::alloc(BUFFER) };
    (*size, *most_records) = (BUFFER.size(), 0);
}

extern "C" fn take(_context: Pointer, _stream: u32, buffer: *mut u8, _size: usize, used: usize) {
    let (mut lines, mut record) = (Vec::new(), ptr::null::<Kernel>());
    while call!(cuptiActivityGetNextRecord(buffer => *mut u8, used => usize, &raw mut record => *mut *const Kernel)).is_ok() {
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
    if !capture::is_asked_for() {
        let maps = fs::read("/proc/self/maps");
        maps.and_then(|maps| fs::write(file("maps"), maps)).ok();
    }
}
