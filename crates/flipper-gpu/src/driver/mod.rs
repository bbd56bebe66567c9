//! The CUDA driver calls that the worker makes.
//!
//! cudarc gives their types. The calls are resolved here, because its `CUresult` is a closed enum
//! that a newer driver's codes do not fit, and its bindings panic on a missing symbol.
#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_char, c_void};
use std::fmt;
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};

use cudarc::driver::sys;
use libloading::Library;

use crate::Error;

type Handle = *mut c_void;

const LAUNCH_TIMEOUT: i32 = 702;
/// A launch failure and an unknown error: all that a reset by Windows' watchdog is reported as.
const UNSPECIFIC: [i32; 2] = [719, 999];
/// Just under the 2 s after which that watchdog fires.
const WATCHDOG: Duration = Duration::from_millis(1900);

/// A driver call that returned an error.
#[derive(Debug)]
pub struct Failure {
    pub call: &'static str,
    /// What it stands for, which is what was returned unless a watchdog ended a launch.
    pub code: i32,
    returned: i32,
    name: Option<String>,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name.as_deref().unwrap_or("unknown to this driver");
        if self.code != self.returned {
            write!(f, "the GPU's watchdog ended the launch: ")?;
        }
        write!(f, "{} returned error {} ({name})", self.call, self.returned)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Error {
        Error::Failed(failure.to_string())
    }
}

type Result<T, E = Failure> = std::result::Result<T, E>;

macro_rules! driver {
    ($($name:ident($($argument:ty),*);)*) => {
        /// The driver's entry points, with the signatures of `cuda.h`.
        #[allow(non_snake_case)]
        pub struct Driver {
            $($name: unsafe extern "C" fn($($argument),*) -> i32,)*
            /// Never unloaded: the driver has threads of its own.
            pub library: &'static Library,
            pub file: String,
            /// Whether a watchdog may end a launch.
            pub watchdog: Cell<bool>,
            last_launch: Cell<Instant>,
            /// The device whose context is this thread's.
            entered: Cell<i32>,
            allocated: RefCell<addresses::Allocated>,
        }

        fn resolve(library: &'static Library, file: String) -> Result<Driver, Error> {
            Ok(Driver {
                // SAFETY: the field's type is the symbol's, and the library is never unloaded.
                $($name: unsafe { library::symbol(library, stringify!($name)) }?,)*
                library,
                file,
                watchdog: Cell::new(false),
                last_launch: Cell::new(Instant::now()),
                entered: Cell::new(0),
                allocated: RefCell::default(),
            })
        }
    };
}

driver! {
    cuGetErrorName(i32, *mut *const c_char);
    cuDriverGetVersion(*mut i32);
    cuDeviceGetCount(*mut i32);
    cuDeviceGet(*mut i32, i32);
    cuDeviceGetName(*mut u8, i32, i32);
    cuDeviceGetUuid_v2(*mut [u8; 16], i32);
    cuDeviceGetAttribute(*mut i32, i32, i32);
    cuDevicePrimaryCtxRetain(*mut Handle, i32);
    cuCtxSetCurrent(Handle);
    cuCtxSynchronize();
    cuCtxGetLimit(*mut usize, i32);
    cuCtxSetLimit(i32, usize);
    cuMemAlloc_v2(*mut u64, usize);
    cuMemFree_v2(u64);
    cuMemAllocHost_v2(*mut *mut u8, usize);
    cuMemFreeHost(*mut u8);
    cuMemcpyHtoD_v2(u64, *const u8, usize);
    cuMemcpyDtoH_v2(*mut u8, u64, usize);
    cuMemcpyDtoDAsync_v2(u64, u64, usize, Handle);
    cuMemsetD8_v2(u64, u8, usize);
    cuMemAddressReserve(*mut u64, usize, usize, u64, u64);
    cuMemAddressFree(u64, usize);
    cuMemGetAddressRange_v2(*mut u64, *mut usize, u64);
    cuMemGetAllocationGranularity(*mut usize, *const sys::CUmemAllocationProp, u32);
    cuMemCreate(*mut u64, usize, *const sys::CUmemAllocationProp, u64);
    cuMemRelease(u64);
    cuMemMap(u64, usize, usize, u64, u64);
    cuMemUnmap(u64, usize);
    cuMemSetAccess(u64, usize, *const sys::CUmemAccessDesc, usize);
    cuModuleLoadData(*mut Handle, *const u8);
    cuModuleUnload(Handle);
    cuModuleGetFunction(*mut Handle, Handle, *const c_char);
    cuModuleGetGlobal_v2(*mut u64, *mut usize, Handle, *const c_char);
    cuFuncGetAttribute(*mut i32, i32, Handle);
    cuFuncSetAttribute(Handle, i32, i32);
    cuLaunchKernel(Handle, u32, u32, u32, u32, u32, u32, u32, Handle, *const *const u8, *const Handle);
    cuLaunchKernelEx(*const sys::CUlaunchConfig, Handle, *const *const u8, *const Handle);
    cuStreamCreate(*mut Handle, u32);
    cuStreamDestroy_v2(Handle);
    cuStreamWaitEvent(Handle, Handle, u32);
    cuEventCreate(*mut Handle, u32);
    cuEventRecord(Handle, Handle);
    cuEventElapsedTime(*mut f32, Handle, Handle);
}

/// Makes a call. Every pointer passed must be valid for what `cuda.h` says the call does with it.
macro_rules! call {
    ($driver:expr, $name:ident($($argument:expr),*)) => {
        // SAFETY: each caller passes locals, slices with their lengths, or the driver's handles.
        $driver.check(stringify!($name), unsafe { ($driver.$name)($($argument),*) })
    };
}

mod addresses;
mod kernels;
pub mod library;
mod memory;
mod streams;

pub use kernels::{Attribute, Event, Function, Module, Shape};
pub use memory::Pinned;
pub use streams::SideStream;

impl Driver {
    /// Starts CUDA and finds every call, so that nothing is found missing in mid-run.
    pub fn open() -> Result<Driver, Error> {
        let started = Box::leak(Box::new(library::start()?));
        started.check_age()?;
        let driver = resolve(&started.library, started.file.clone())?;
        let init = driver.check("cuInit", started.code);
        init.map_err(|failure| library::refusal(&driver.file, &failure))?;
        Ok(driver)
    }

    pub fn check(&self, call: &'static str, code: i32) -> Result<()> {
        if code == 0 {
            return Ok(());
        }
        let mut name = null();
        // SAFETY: on success the driver points `name` at a static C string.
        let name = unsafe {
            let known = (self.cuGetErrorName)(code, &mut name) == 0 && !name.is_null();
            known.then(|| CStr::from_ptr(name).to_string_lossy().into_owned())
        };
        let timed_out = self.watchdog.get()
            && UNSPECIFIC.contains(&code)
            && self.last_launch.get().elapsed() >= WATCHDOG;
        Err(Failure {
            call,
            code: if timed_out { LAUNCH_TIMEOUT } else { code },
            returned: code,
            name,
        })
    }

    pub fn version(&self) -> Result<i32> {
        let mut version = 0;
        call!(self, cuDriverGetVersion(&mut version)).map(|()| version)
    }

    pub fn device_count(&self) -> Result<u32> {
        let mut count = 0;
        call!(self, cuDeviceGetCount(&mut count)).map(|()| count as u32)
    }

    pub fn device(&self, number: u32) -> Result<i32> {
        let mut device = 0;
        call!(self, cuDeviceGet(&mut device, number as i32)).map(|()| device)
    }

    pub fn device_name(&self, device: i32) -> Result<String> {
        let mut name = [0; 256];
        call!(
            self,
            cuDeviceGetName(name.as_mut_ptr(), name.len() as i32, device)
        )?;
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default();
        Ok(name.to_string_lossy().into_owned())
    }

    pub fn device_uuid(&self, device: i32) -> Result<[u8; 16]> {
        let mut uuid = [0; 16];
        call!(self, cuDeviceGetUuid_v2(&mut uuid, device)).map(|()| uuid)
    }

    pub fn device_attribute(&self, device: i32, attribute: i32) -> Result<u32> {
        let mut value = 0;
        call!(self, cuDeviceGetAttribute(&mut value, attribute, device)).map(|()| value as u32)
    }

    /// Makes the device's primary context this thread's, for the rest of the process.
    pub fn enter(&self, device: i32) -> Result<()> {
        let mut context = null_mut();
        self.entered.set(device);
        call!(self, cuDevicePrimaryCtxRetain(&mut context, device))?;
        call!(self, cuCtxSetCurrent(context))
    }

    pub fn synchronize(&self) -> Result<()> {
        call!(self, cuCtxSynchronize())
    }
}
