//! What the CUDA driver loads into a program through `CUDA_INJECTION64_PATH`, to ask CUPTI which
//! kernels run. Each process writes into the folder `FLIPPER_TRACE`:
//!
//! - `PID.kernels`: a line of nanoseconds and the mangled name for each launch;
//! - `PID.maps` and `PID.N.cubin`: its memory map and each module, unless this is a capture;
//! - `PID.cupti`: the copy of CUPTI that it tried last, and `PID.notice`: the ones that failed before;
//! - `PID.running`: an empty file, until it ends in the ordinary way;
//! - `PID.error`: why there is no trace.
//!
//! In a capture it also holds the program still at launches, and shows them to flipper: see `wire`.

#[macro_use]
mod library;

mod activity;
mod answers;
mod capture;
mod cupti;
mod graph;
mod launch;
mod memory;
mod tensors;
mod wire;

use std::path::PathBuf;
use std::{env, fs, process, ptr, slice};

use library::{Handle, Outcome, Pointer};

const DRIVER_DOMAIN: u32 = 1;
const RESOURCE_DOMAIN: u32 = 3;
const CONTEXT_ENDING: u32 = 2;
const MODULE_LOADED: u32 = 6;
const MODULE_UNLOADING: u32 = 7;

/// `CUpti_ResourceData` for a module.
#[repr(C)]
struct Resource {
    context: Handle,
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

/// A failed write is not reported: it leaves evidence missing, and the verdict says so.
fn file(ending: &str) -> PathBuf {
    let folder = env::var_os("FLIPPER_TRACE").unwrap_or_default();
    PathBuf::from(folder).join(format!("{}.{ending}", process::id()))
}

/// The driver calls this once, in `cuInit`.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> i32 {
    if let Err(cause) = cupti::start(subscribe) {
        fs::write(file("error"), cause).ok();
    }
    1
}

fn subscribe() -> Outcome {
    let subscriber =
        fetch!(Handle, cuptiSubscribe(heard as Pointer => Pointer, ptr::null_mut() => Pointer))?;
    // The driver has room for one subscriber, which the next copy of CUPTI will need.
    listen(subscriber).inspect_err(|_| drop(call!(cuptiUnsubscribe(subscriber => Handle))))
}

fn listen(subscriber: Handle) -> Outcome {
    let enable = |event| call!(cuptiEnableCallback(1 => u32, subscriber => Handle, RESOURCE_DOMAIN => u32, event => u32));
    enable(MODULE_LOADED)?;
    if capture::is_asked_for() {
        enable(MODULE_UNLOADING)?;
        enable(CONTEXT_ENDING)?;
        call!(cuptiEnableDomain(1 => u32, subscriber => Handle, DRIVER_DOMAIN => u32))?;
    }
    activity::start()
}

extern "C" fn heard(_: Pointer, domain: u32, event: u32, data: Pointer) {
    // SAFETY: CUPTI passes the type that goes with the event, and it lives until this returns.
    unsafe {
        let resource = || &*data.cast::<Resource>();
        match (domain, event) {
            (DRIVER_DOMAIN, _) => capture::called(event, &*data.cast()),
            (RESOURCE_DOMAIN, CONTEXT_ENDING) => capture::forget_context(resource().context),
            (RESOURCE_DOMAIN, MODULE_LOADED | MODULE_UNLOADING) => {
                let Some(module) = resource().module.as_ref() else {
                    return;
                };
                let is_loaded = event == MODULE_LOADED && !module.cubin.is_null();
                let cubin = is_loaded.then(|| slice::from_raw_parts(module.cubin, module.size));
                if capture::is_asked_for() {
                    capture::note_module(module.id, cubin);
                } else if let Some(cubin) = cubin {
                    fs::write(file(&format!("{}.cubin", module.id)), cubin).ok();
                }
            }
            _ => {}
        }
    }
}
