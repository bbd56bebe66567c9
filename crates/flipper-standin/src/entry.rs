//! What every entry point does around its own work.

use std::sync::{LazyLock, Mutex};

use crate::machine::{Machine, Outcome};

static MACHINE: LazyLock<Mutex<Machine>> = LazyLock::new(|| Machine::new().into());

/// Gives the call's code. After a fault every call has that one.
pub fn call(work: impl FnOnce(&mut Machine) -> Outcome) -> i32 {
    let machine = &mut MACHINE.lock().expect("no call has panicked");
    match machine.sticky {
        0 => work(machine).err().unwrap_or(0),
        code => code,
    }
}

macro_rules! body {
    ($machine:ident, $body:block) => {
        $crate::entry::call(|$machine| {
            let _ = &$machine;
            // SAFETY: the caller keeps the contract of `cuda.h` for every pointer.
            #[allow(unused_unsafe)]
            unsafe {
                $body
            };
            Ok(())
        })
    };
}

macro_rules! entry_points {
    ($machine:ident; $(fn $name:ident($($argument:ident: $type:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> i32 {
            body!($machine, $body)
        }
    )*};
}

/// Those that CUPTI's subscriber hears of, each by its number in `cupti_driver_cbid.h`.
macro_rules! traced_entry_points {
    ($machine:ident; $($number:literal fn $name:ident($($argument:ident: $type:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> i32 {
            #[repr(C)]
            struct Arguments { $($argument: $type),* }
            $crate::cupti::around($number, concat!(stringify!($name), "\0"), &Arguments { $($argument),* }, || body!($machine, $body))
        }
    )*};
}
