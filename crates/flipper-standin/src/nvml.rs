//! The calls of `nvml.h` that flipper makes, for a test that links this library as NVML too.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char};

use serde::{Deserialize, Serialize};

use crate::Script;

const NOT_SUPPORTED: i32 = 3;
const NOT_FOUND: i32 = 6;
const INSUFFICIENT_SIZE: i32 = 7;

/// The handles of the GPU, and of a MIG instance of it.
const GPU: u64 = 1;
const INSTANCE: u64 = 2;

/// What NVML tells.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Nvml {
    /// The driver's release.
    pub release: String,
    /// Without it, clocks and power are not supported.
    pub clock_mhz: Option<u32>,
    /// The compute processes, with the worker. Without it, they are not supported.
    pub processes: Option<u32>,
    /// The graphics processes. With any, a display is active.
    pub graphics_processes: u32,
}

/// Gives a value that only the whole GPU has.
fn of_gpu(device: u64, to: &mut u32, value: Option<u32>) -> i32 {
    match value.filter(|_| device == GPU) {
        Some(value) => *to = value,
        None => return NOT_SUPPORTED,
    }
    0
}

/// Answers a call for a list that has no room.
fn length(to: &mut u32, length: Option<u32>) -> i32 {
    match length {
        None => NOT_SUPPORTED,
        Some(length) => {
            *to = length;
            if length == 0 { 0 } else { INSUFFICIENT_SIZE }
        }
    }
}

unsafe fn text(to: *mut c_char, text: String) -> i32 {
    let text = CString::new(text).expect("a text");
    // SAFETY: the caller's buffer has the 80 bytes that `nvml.h` asks for.
    unsafe { to.copy_from(text.as_ptr(), text.count_bytes() + 1) };
    0
}

macro_rules! entry_points {
    ($script:ident; $(fn $name:ident($($argument:ident: $type:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> i32 {
            #[allow(unused_variables)]
            let $script = Script::given();
            // SAFETY: the caller keeps the contract of `nvml.h` for every pointer.
            #[allow(unused_unsafe)]
            unsafe { $body }
        }
    )*};
}

entry_points! { script;
    fn nvmlInit_v2() { 0 }
    fn nvmlShutdown() { 0 }
    fn nvmlSystemGetDriverVersion(version: *mut c_char, _length: u32) {
        text(version, script.nvml.release)
    }
    fn nvmlDeviceGetHandleByUUID(uuid: *const c_char, device: &mut u64) {
        let (prefix, handle) = if script.mig { (b"MIG-", INSTANCE) } else { (b"GPU-", GPU) };
        *device = handle;
        if CStr::from_ptr(uuid).to_bytes().starts_with(prefix) { 0 } else { NOT_FOUND }
    }
    fn nvmlDeviceGetDeviceHandleFromMigDeviceHandle(instance: u64, device: &mut u64) {
        *device = GPU;
        if instance == INSTANCE { 0 } else { NOT_SUPPORTED }
    }
    fn nvmlDeviceGetClockInfo(device: u64, _clock: i32, mhz: &mut u32) {
        of_gpu(device, mhz, script.nvml.clock_mhz)
    }
    fn nvmlDeviceGetEnforcedPowerLimit(device: u64, milliwatts: &mut u32) {
        of_gpu(device, milliwatts, script.nvml.clock_mhz.map(|_| 575_000))
    }
    fn nvmlDeviceGetDisplayActive(device: u64, active: &mut u32) {
        of_gpu(device, active, Some(script.nvml.graphics_processes.min(1)))
    }
    fn nvmlDeviceGetGspFirmwareVersion(_device: u64, version: *mut c_char) {
        text(version, script.nvml.release)
    }
    fn nvmlDeviceGetComputeRunningProcesses_v3(_device: u64, count: &mut u32, _list: u64) {
        length(count, script.nvml.processes)
    }
    fn nvmlDeviceGetGraphicsRunningProcesses_v3(_device: u64, count: &mut u32, _list: u64) {
        length(count, Some(script.nvml.graphics_processes))
    }
}
