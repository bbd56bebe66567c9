//! The driver's entry points, with the signatures of `cuda.h`.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char};
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::slice;
use std::time::Duration;

use flipper_model::Launch;

use crate::graphs::StreamCapture;
use crate::machine::{ILLEGAL_ADDRESS, ILLEGAL_INSTRUCTION, INVALID_VALUE, Machine, Outcome};
use crate::{Dependent, Strain, compiler, cupti, entry};

const NOT_SUPPORTED: i32 = 801;
const WATCHDOG: Duration = Duration::from_secs(2);

/// The length of an ELF file, which ends with one of its two tables.
unsafe fn elf_length(image: *const u8) -> usize {
    // SAFETY: the caller passes an ELF file, whose header has 64 bytes.
    let header = unsafe { slice::from_raw_parts(image, 64) };
    let field = |at: usize, size: usize| {
        header[at..at + size]
            .iter()
            .rev()
            .fold(0, |v, &b| v << 8 | usize::from(b))
    };
    (field(32, 8) + field(54, 2) * field(56, 2)).max(field(40, 8) + field(58, 2) * field(60, 2))
}

fn wait(machine: &mut Machine) -> Outcome {
    machine.stream_capture.disturb()?;
    match machine.script.watchdog {
        _ if !machine.hung => Ok(()),
        Some(code) => {
            std::thread::sleep(WATCHDOG);
            machine.sticky = code;
            Err(code)
        }
        None => loop {
            std::thread::park();
        },
    }
}

/// Runs a kernel. Two of the worker's own write to host memory, which the model cannot reach.
pub unsafe fn launch(
    machine: &mut Machine,
    function: u64,
    (grid, block, shared_bytes): ([u32; 3], [u32; 3], u32),
    arguments: *const *const u8,
) -> Outcome {
    let mut params = Vec::new();
    for (index, param) in machine.functions[&function].params.iter().enumerate() {
        params.resize(param.offset as usize, 0);
        // SAFETY: the caller passes a value for each of the kernel's parameters.
        params.extend(unsafe { slice::from_raw_parts(*arguments.add(index), param.size as usize) });
    }
    let values: Vec<u64> = params
        .as_chunks()
        .0
        .iter()
        .map(|bytes| u64::from_le_bytes(*bytes))
        .collect();
    let block = match machine.functions[&function].required_block {
        Some(own) if machine.script.has_tile_kernels && block == [1; 3] => own,
        Some(_) if machine.script.has_tile_kernels => return Err(INVALID_VALUE),
        _ => block,
    };
    if machine.stream_capture != StreamCapture::Off {
        return Ok(());
    }
    let mut launch = Launch {
        grid,
        block,
        shared_bytes,
        params,
    };
    let name = machine.functions[&function].name.clone();
    let (host, bytes) = match (name.as_str(), &values[..]) {
        (
            "settle",
            &[
                record,
                _,
                working,
                pristine,
                words,
                changed,
                clock_start,
                clock_end,
            ],
        ) => {
            let initial = machine.bytes(pristine, 16 * words as usize)?.to_vec();
            let left = machine.bytes(working, initial.len())?;
            let bytes = left.to_vec();
            left.copy_from_slice(&initial);
            // SAFETY: this is host memory too, as below.
            let known = unsafe { slice::from_raw_parts(record as *const u8, bytes.len()) };
            let mut pairs = (0..).zip(known.chunks(16).zip(bytes.chunks(16)));
            if pairs
                .any(|(word, (old, new))| old != new && !(clock_start..clock_end).contains(&word))
            {
                // SAFETY: and so is this.
                unsafe { *(changed as *mut u64) = 1 };
            }
            (record, bytes)
        }
        ("copy", &[_, from, _]) if machine.script.hides_code && machine.is_code(from) => {
            machine.sticky = ILLEGAL_ADDRESS;
            return Ok(());
        }
        ("copy", &[to, _, words]) if machine.bytes(to, 1).is_err() => {
            let length = 16 * words as usize;
            let staging = machine.allocate(length);
            launch.params[..8].copy_from_slice(&staging.to_le_bytes());
            machine.launch(function, &launch)?;
            let bytes = machine.bytes(staging, length)?.to_vec();
            machine.free(staging)?;
            (to, bytes)
        }
        // Only the emptying of the cache copies one half of an allocation to the other.
        ("copy", &[to, from, words]) if to == from + 16 * words => {
            machine.strain = Some(Strain::ColdCache);
            return Ok(());
        }
        ("crowd", _) => {
            machine.strain = Some(Strain::OtherWork);
            return Ok(());
        }
        ("scrub_buffer", &[buffer, bytes]) => {
            let poison = launch.params[16..].iter().cycle();
            let buffer = machine.bytes(buffer, bytes as usize)?.iter_mut();
            buffer
                .zip(poison)
                .for_each(|(byte, poison)| *byte = *poison);
            return Ok(());
        }
        ("wait" | "scrub_registers", _) => return Ok(()),
        ("scrub_stack", _) => {
            machine.scrubbed_stack = true;
            return Ok(());
        }
        _ => {
            let start = machine.clock;
            with_host_memory(machine, &values, |machine| {
                machine.launch(function, &launch)
            })?;
            cupti::launched(&name, machine.clock - start);
            return Ok(());
        }
    };
    // SAFETY: the worker gives these kernels host memory with room for so many words.
    unsafe { (host as *mut u8).copy_from(bytes.as_ptr(), bytes.len()) };
    Ok(())
}

/// Lets a launch use the first bytes of the host's memory at each of these values that points there.
fn with_host_memory(
    machine: &mut Machine,
    values: &[u64],
    launch: impl FnOnce(&mut Machine) -> Outcome,
) -> Outcome {
    const BYTES: usize = 128;
    if !machine.script.sees_host_memory {
        return launch(machine);
    }
    let mut lent = Vec::new();
    let host = File::options()
        .read(true)
        .write(true)
        .open("/proc/self/mem");
    let host = host.expect("its own memory");
    for &address in values {
        let mut bytes = vec![0; BYTES];
        if machine.allocation(address).is_none() && host.read_exact_at(&mut bytes, address).is_ok()
        {
            machine.memory.insert(address, bytes);
            lent.push(address);
        }
    }
    let outcome = launch(machine);
    for address in lent {
        let bytes = machine.memory.remove(&address).unwrap_or_default();
        host.write_all_at(&bytes, address).expect("it was read");
    }
    outcome
}

/// `CUlaunchConfig`.
#[repr(C)]
struct Config {
    shape: [u32; 7],
    stream: u64,
    /// Each has its number, padding and value.
    attributes: *const [u32; 18],
    count: u32,
}

fn log_attributes(machine: &Machine, function: u64, attributes: &[[u32; 18]]) {
    let Some(path) = &machine.script.attribute_log else {
        return;
    };
    let mut line = machine.functions[&function].name.clone();
    line.extend(
        attributes
            .iter()
            .map(|words| format!(" {}={:?}", words[0], &words[2..5])),
    );
    let file = File::options().create(true).append(true).open(path);
    file.and_then(|mut file| writeln!(file, "{line}"))
        .expect("the test's folder");
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorName(code: i32, name: &mut *const c_char) -> i32 {
    *name = match code {
        200 => c"CUDA_ERROR_INVALID_IMAGE".as_ptr(),
        700 => c"CUDA_ERROR_ILLEGAL_ADDRESS".as_ptr(),
        _ => return 1,
    };
    0
}

#[unsafe(no_mangle)]
extern "C" fn cuInit(_flags: u32) -> i32 {
    cupti::inject();
    body!(machine, {
        if let Some(path) = &machine.script.loads_library {
            std::mem::forget(libloading::Library::new(path).expect("the test's library"));
        }
        if machine.script.init != 0 {
            return Err(machine.script.init);
        }
    })
}

/// While it waits for a launch that never ends, other threads can make calls.
#[unsafe(no_mangle)]
extern "C" fn cuCtxSynchronize() -> i32 {
    const FOR_EVER: i32 = -1;
    let work = |machine: &mut Machine| match machine.hung && machine.script.watchdog.is_none() {
        true => Err(FOR_EVER),
        false => wait(machine),
    };
    let code = cupti::around(17, "cuCtxSynchronize\0", &(), || entry::call(work));
    if code == FOR_EVER {
        loop {
            std::thread::park();
        }
    }
    code
}

entry_points! { machine;
    fn cuDriverGetVersion(version: &mut i32) { *version = machine.script.cuda.unwrap_or(13_000) }
    fn cuDeviceGetCount(count: &mut i32) { *count = 1 + machine.script.more_gpus }
    fn cuDeviceGet(device: &mut i32, number: i32) { *device = number }
    fn cuDeviceGetName(name: *mut c_char, _length: i32, _device: i32) {
        let own = if machine.script.mig { c"flipper stand-in MIG 1g.23gb" } else { c"flipper stand-in" };
        name.copy_from(own.as_ptr(), own.count_bytes() + 1)
    }
    fn cuDeviceGetUuid_v2(uuid: &mut [u8; 16], _device: i32) { *uuid = [0; 16] }
    fn cuDeviceGetAttribute(value: &mut i32, attribute: i32, _device: i32) {
        *value = match attribute {
            13 => 1_000_000,
            17 => machine.script.watchdog.is_some().into(),
            18 => machine.script.integrated.into(),
            75 => i32::from(machine.sm() / 10),
            76 => i32::from(machine.sm() % 10),
            88 => machine.script.sees_host_memory.into(),
            97 => 48 << 10,
            133 => machine.script.mps.into(),
            _ => 1,
        }
    }
    fn cuDevicePrimaryCtxRetain(context: &mut u64, _device: i32) { *context = 1 }
    fn cuCtxSetCurrent(_context: u64) {}
    fn cuCtxGetDevice(device: &mut i32) { *device = 0 }
    fn cuCtxGetLimit(bytes: &mut usize, _limit: i32) { *bytes = 1024 }
    fn cuCtxSetLimit(_limit: i32, _bytes: usize) {}
    fn cuMemFree_v2(address: u64) { machine.free(address)? }
    fn cuMemAllocHost_v2(start: &mut *mut u8, length: usize) {
        *start = vec![0; length].leak().as_mut_ptr();
        machine.pinned.push(*start as u64..*start as u64 + length as u64)
    }
    fn cuMemFreeHost(_start: *mut u8) {}
    fn cuMemcpyHtoD_v2(to: u64, from: *const u8, length: usize) {
        machine.bytes(to, length)?.copy_from_slice(slice::from_raw_parts(from, length))
    }
    fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, length: usize, _stream: u64) {
        let bytes = machine.bytes(from, length)?.to_vec();
        machine.bytes(to, length)?.copy_from_slice(&bytes)
    }
    fn cuMemcpyDtoH_v2(to: *mut u8, from: u64, length: usize) {
        machine.read(from, slice::from_raw_parts_mut(to, length))?
    }
    fn cuMemcpyDtoHAsync_v2(to: *mut u8, from: u64, length: usize, _stream: u64) {
        to.copy_from(machine.bytes(from, length)?.as_ptr(), length)
    }
    fn cuModuleUnload(module: u64) { machine.unload(module)? }
    fn cuModuleGetFunction(function: &mut u64, module: u64, name: *const c_char) {
        *function = machine.function(module, &CStr::from_ptr(name).to_string_lossy())?
    }
    fn cuModuleGetGlobal_v2(address: &mut u64, size: Option<&mut u64>, _module: u64, name: *const c_char) {
        let place = machine.variable(&CStr::from_ptr(name).to_string_lossy())?;
        *address = place.start;
        size.into_iter().for_each(|size| *size = place.end - place.start)
    }
    fn cuFuncGetName(name: &mut *const c_char, function: u64) {
        *name = CString::new(&*machine.functions[&function].name).expect("a C string").into_raw()
    }
    fn cuFuncGetModule(module: &mut u64, function: u64) { *module = machine.functions[&function].module }
    fn cuFuncGetAttribute(value: &mut u32, attribute: i32, function: u64) {
        let function = &machine.functions[&function];
        *value = match attribute {
            1 => function.shared_bytes,
            3 => 0,
            9 => u32::MAX,
            _ => function.registers,
        }
    }
    fn cuFuncSetAttribute(_function: u64, _attribute: i32, _value: i32) {}
    fn cuLinkCreate_v2(_count: u32, _options: u64, _values: u64, state: &mut u64) { *state = 1 }
    fn cuLinkAddData_v2(
        _state: u64, _kind: i32, data: *const c_char, _length: usize, _name: u64,
        _count: u32, _options: u64, _values: u64
    ) {
        machine.ptx = CStr::from_ptr(data).to_string_lossy().into_owned()
    }
    fn cuLinkComplete(_state: u64, cubin: &mut *const u8, length: &mut usize) {
        let bytes = compiler::compile(machine)?.leak();
        (*cubin, *length) = (bytes.as_ptr(), bytes.len())
    }
    fn cuLinkDestroy(_state: u64) {}
    fn cuEventCreate(event: &mut usize, _flags: u32) {
        *event = machine.events.len();
        machine.events.push(0)
    }
    fn cuStreamCreate(stream: &mut u64, _flags: u32) { *stream = 3 }
    fn cuStreamDestroy_v2(_stream: u64) {}
    fn cuStreamWaitEvent(_stream: u64, _event: usize, _flags: u32) {}
    fn cuEventRecord(event: usize, _stream: u64) { machine.events[event] = machine.clock }
    fn cuEventElapsedTime(milliseconds: &mut f32, start: usize, end: usize) {
        let between = machine.events[end] - machine.events[start];
        *milliseconds = (between + machine.script.event_overhead) as f32 / 1e6
    }
}

traced_entry_points! { machine;
    19 fn cuModuleLoadData(module: *mut u64, image: *const u8) {
        // A real driver waits for running kernels here too.
        wait(machine)?;
        let image = slice::from_raw_parts(image, elf_length(image));
        *module = machine.load(image)?;
        cupti::module_loaded(*module, image)
    }
    243 fn cuMemAlloc_v2(address: *mut u64, length: usize) { *address = machine.allocate(length) }
    307 fn cuLaunchKernel(
        function: u64, x: u32, y: u32, z: u32, i: u32, j: u32, k: u32, shared_bytes: u32,
        _stream: u64, arguments: *const *const u8, extra: *const [*const u8; 5]
    ) {
        // The list starts with the key of a buffer that holds them all.
        let within = |buffer: *const u8| machine.functions[&function].params.iter().map(move |param| buffer.add(param.offset as usize));
        let packed: Vec<*const u8> = extra.as_ref().into_iter().flat_map(|list| within(list[1])).collect();
        let arguments = if extra.is_null() { arguments } else { packed.as_ptr() };
        launch(machine, function, ([x, y, z], [i, j, k], shared_bytes), arguments)?
    }
    477 fn cuLaunchCooperativeKernel(
        function: u64, x: u32, y: u32, z: u32, i: u32, j: u32, k: u32, shared_bytes: u32,
        _stream: u64, arguments: *const *const u8
    ) {
        launch(machine, function, ([x, y, z], [i, j, k], shared_bytes), arguments)?
    }
    652 fn cuLaunchKernelEx(config: *const Config, function: u64, arguments: *const *const u8, _extra: u64) {
        let Config { shape: [x, y, z, i, j, k, shared_bytes], attributes, count, .. } = *config;
        log_attributes(machine, function, slice::from_raw_parts(attributes, count as usize));
        match machine.script.dependent {
            Dependent::Runs => launch(machine, function, ([x, y, z], [i, j, k], shared_bytes), arguments)?,
            Dependent::Refused => return Err(NOT_SUPPORTED),
            Dependent::Faults => machine.sticky = ILLEGAL_INSTRUCTION,
            Dependent::Lost => {}
        }
    }
    308 fn cuProfilerStart() {}
    309 fn cuProfilerStop() {}
}
