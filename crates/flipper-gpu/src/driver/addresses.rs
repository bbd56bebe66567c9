//! The calls that put memory at a chosen address.

use std::ops::Range;

use cudarc::driver::sys;

use super::{Driver, Result};

impl Driver {
    /// Asks for these addresses, and says whether they were granted. The driver refuses any that this
    /// process had in use when CUDA started, even if they are free now.
    pub fn reserve(&self, range: &Range<u64>, alignment: u64) -> Result<bool> {
        let mut start = 0;
        call!(
            self,
            cuMemAddressReserve(
                &mut start,
                length(range),
                alignment as usize,
                range.start,
                0
            )
        )?;
        if start != range.start {
            call!(self, cuMemAddressFree(start, length(range)))?;
        }
        Ok(start == range.start)
    }

    /// The unit in which memory is mapped.
    pub fn granularity(&self) -> Result<u64> {
        let mut bytes = 0;
        call!(
            self,
            cuMemGetAllocationGranularity(&mut bytes, &self.device_memory(), 0)
        )?;
        Ok(bytes as u64)
    }

    /// Puts new memory at addresses that were reserved.
    pub fn map(&self, range: &Range<u64>) -> Result<()> {
        let (mut memory, kind, length) = (0, self.device_memory(), length(range));
        let access = sys::CUmemAccessDesc {
            location: kind.location,
            flags: sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
        };
        call!(self, cuMemCreate(&mut memory, length, &kind, 0))?;
        call!(self, cuMemMap(range.start, length, 0, memory, 0))?;
        // The mapping holds the memory from here on.
        call!(self, cuMemRelease(memory))?;
        call!(self, cuMemSetAccess(range.start, length, &access, 1))
    }

    pub fn unmap(&self, range: &Range<u64>) -> Result<()> {
        call!(self, cuMemUnmap(range.start, length(range)))
    }

    pub fn fill(&self, range: &Range<u64>, byte: u8) -> Result<()> {
        call!(self, cuMemsetD8_v2(range.start, byte, length(range)))
    }

    fn device_memory(&self) -> sys::CUmemAllocationProp {
        // SAFETY: zero is a value of every field, and asks for nothing special.
        let mut kind: sys::CUmemAllocationProp = unsafe { std::mem::zeroed() };
        kind.type_ = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
        kind.location.type_ = sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
        kind.location.id = self.entered.get();
        kind
    }
}

fn length(range: &Range<u64>) -> usize {
    (range.end - range.start) as usize
}
