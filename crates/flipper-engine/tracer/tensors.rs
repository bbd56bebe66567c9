//! Learns where PyTorch's tensors lie within the large allocations that its allocator divides.
//!
//! The allocator reports each block that it hands out or takes back to a function of `libc10.so`, for
//! the profiler. In a capture this library is preloaded, so its function of the same name hears first.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use crate::library::{self, Pointer, RTLD_NOLOAD, RTLD_NOW};
use crate::wire::Span;

/// `c10::DeviceType::CUDA`, in the low byte of a `c10::Device`.
const CUDA: u8 = 1;

type Report = unsafe extern "C" fn(u64, i64, usize, usize, u16);

/// Each block's length, by its address.
fn blocks() -> MutexGuard<'static, BTreeMap<u64, u64>> {
    static BLOCKS: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());
    BLOCKS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The blocks in use that start within an allocation, in order.
pub fn within(allocation: &Span) -> Vec<Span> {
    let blocks = blocks();
    let inside = blocks.range(allocation.start..allocation.start + allocation.length);
    inside
        .map(|(&start, &length)| Span { start, length })
        .collect()
}

/// `c10::reportMemoryUsageToProfiler`. `bytes` is negative for a block that is freed.
#[unsafe(export_name = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE")]
extern "C" fn report(address: u64, bytes: i64, allocated: usize, reserved: usize, device: u16) {
    if device as u8 == CUDA {
        match u64::try_from(bytes) {
            Ok(length) => blocks().insert(address, length),
            Err(_) => blocks().remove(&address),
        };
    }
    static PYTORCHS: OnceLock<Option<Report>> = OnceLock::new();
    let find = || {
        let library = library::open(c"libc10.so", RTLD_NOW | RTLD_NOLOAD).ok()?;
        let name = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE\0";
        // SAFETY: the name spells out the function's type.
        unsafe { std::mem::transmute::<Pointer, Option<Report>>(library::symbol(library, name)) }
    };
    if let Some(report) = PYTORCHS.get_or_init(find) {
        // SAFETY: these are the arguments that it was meant to get.
        unsafe { report(address, bytes, allocated, reserved, device) }
    }
}
