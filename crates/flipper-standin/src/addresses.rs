//! The calls that put memory at chosen addresses, and that tell what lies at an address.
#![allow(unsafe_code)]

use crate::machine::INVALID_VALUE;
use crate::memory::GRANULARITY;

const HOST_MEMORY: u64 = 1;
const DEVICE_MEMORY: u64 = 2;

entry_points! { machine;
    fn cuMemAddressReserve(start: &mut u64, length: u64, _alignment: u64, wish: u64, _flags: u64) {
        *start = machine.reserve(wish..wish + length)
    }
    fn cuMemAddressFree(start: u64, length: u64) { machine.reserved.retain(|range| *range != (start..start + length)) }
    fn cuMemGetAllocationGranularity(bytes: &mut u64, _kind: u64, _flags: u32) { *bytes = GRANULARITY }
    fn cuMemCreate(memory: &mut u64, _length: usize, _kind: u64, _flags: u64) { *memory = 1 }
    fn cuMemRelease(_memory: u64) {}
    fn cuMemMap(start: u64, length: usize, _offset: usize, _memory: u64, _flags: u64) { machine.map(start, length)? }
    fn cuMemUnmap(start: u64, _length: usize) { machine.free(start)? }
    fn cuMemSetAccess(_start: u64, _length: usize, _access: u64, _count: usize) {}
    fn cuMemsetD8_v2(start: u64, byte: u8, length: usize) { machine.bytes(start, length)?.fill(byte) }
    fn cuMemGetAddressRange_v2(start: &mut u64, length: &mut u64, address: u64) {
        let range = machine.allocation(address).ok_or(INVALID_VALUE)?;
        (*start, *length) = (range.start, range.end - range.start)
    }
    // The attributes are those that the tracer asks for, in its order.
    fn cuPointerGetAttributes(_count: u32, _attributes: u64, values: &[*mut u64; 5], address: u64) {
        let [kind, _, _, start, length] = values.map(|value| &mut *value);
        if let Some(pinned) = machine.pinned.iter().find(|range| range.contains(&address)) {
            (*kind, *start, *length) = (HOST_MEMORY, pinned.start, pinned.end - pinned.start);
        } else if let Some(range) = machine.allocation(address) {
            (*kind, *start, *length) = (DEVICE_MEMORY, range.start, range.end - range.start);
        }
    }
}
