//! The program's memory on the GPU.

use crate::library::{Outcome, Pointer};
use crate::wire::{Allocation, Bytes, Sharer, Span};

/// A pointer's kind of memory, whether it is managed, its GPU, and the addresses reserved with it.
const ATTRIBUTES: [u32; 5] = [2, 8, 9, 11, 12];
const HOST_MEMORY: u64 = 1;
const PAGEABLE_MEMORY_ACCESS: u32 = 88;

pub fn sees_host_memory() -> Outcome<bool> {
    let device = fetch!(u32, cuCtxGetDevice())?;
    let access = fetch!(u32, cuDeviceGetAttribute(PAGEABLE_MEMORY_ACCESS => u32, device => u32))?;
    Ok(access != 0)
}

pub fn read(span: &Span) -> Outcome<Bytes> {
    let mut bytes = vec![0; span.length as usize];
    call!(cuMemcpyDtoH_v2(bytes.as_mut_ptr() => *mut u8, span.start => u64, bytes.len() => usize))?;
    Ok(Bytes(bytes))
}

pub fn write(address: u64, Bytes(bytes): &Bytes) -> Outcome {
    call!(cuMemcpyHtoD_v2(address => u64, bytes.as_ptr() => *const u8, bytes.len() => usize))
}

/// The allocations that these addresses lie in. `shared` has an address in each that another
/// process can use.
pub fn locate(addresses: &[u64], shared: &[u64]) -> Outcome<Vec<Allocation>> {
    let (own, mut found) = (fetch!(u32, cuCtxGetDevice())?, Vec::<Allocation>::new());
    let holds = |span: &Span, address: u64| address.wrapping_sub(span.start) < span.length;
    for &address in addresses {
        if found.last().is_some_and(|it| holds(&it.span, address)) {
            continue;
        }
        // The driver writes 4 bytes of some, and leaves the kind 0 for an address that it does not know.
        let mut values = [0u64; 5];
        let places = values.each_mut().map(|it| (&raw mut *it).cast());
        let asked = call!(cuPointerGetAttributes(5 => u32, &ATTRIBUTES => &[u32; 5], &places => &[Pointer; 5], address => u64));
        let [kind, managed, device, start, length] = values;
        let reserved = Span { start, length };
        let (span, sharer) = match kind {
            _ if asked.is_err() || kind == 0 => continue,
            _ if managed != 0 => (reserved, Some(Sharer::Managed)),
            HOST_MEMORY => (reserved, Some(Sharer::Host)),
            _ => match mapped(address) {
                None => continue,
                Some(span) if device != u64::from(own) => (span, Some(Sharer::OtherGpu)),
                Some(mut span) => {
                    // A program that maps memory itself may lay one array over many mappings.
                    let next = |address| mapped(address).filter(|_| holds(&reserved, address));
                    while let Some(earlier) = next(span.start - 1) {
                        (span.start, span.length) = (earlier.start, span.length + earlier.length);
                    }
                    while let Some(later) = next(span.start + span.length) {
                        span.length += later.length;
                    }
                    let is_shared = shared.iter().any(|&it| holds(&span, it));
                    (span, is_shared.then_some(Sharer::OtherProcess))
                }
            },
        };
        found.push(Allocation { span, sharer });
    }
    Ok(found)
}

fn mapped(address: u64) -> Option<Span> {
    let mut length = 0;
    let start = fetch!(u64, cuMemGetAddressRange_v2(&raw mut length => *mut u64, address => u64));
    Some(Span {
        start: start.ok()?,
        length,
    })
    .filter(|it| it.length > 0)
}
