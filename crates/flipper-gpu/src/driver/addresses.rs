//! The calls that put memory at chosen addresses.
//!
//! There are two ways. The driver takes an address as a hint for a reservation, which it may ignore.
//! And on DGX Spark and WSL2 every process's ordinary allocations start at the same address, so
//! allocating until the wanted ones come up gets them.

use std::collections::BTreeSet;
use std::ops::Range;

use cudarc::driver::sys;

use super::{Driver, Result};
use crate::cover;

/// The driver takes addresses from the system in blocks of this size, and may ignore a hint for less.
const BLOCK_BYTES: u64 = 32 << 20;
/// So many unwanted allocations, each of one unit, may be made on the way to the wanted ones.
const MOST_FILLERS: u64 = 2048;

/// The ordinary allocations that stand in for reservations.
#[derive(Default)]
pub struct Allocated {
    /// The length of each.
    unit: u64,
    starts: BTreeSet<u64>,
}

impl Driver {
    /// Reserves as many of these ranges as the driver grants, and gives those. They are in order and
    /// apart, and aligned to `unit`.
    pub fn reserve(&self, ranges: &[Range<u64>], unit: u64) -> Result<Vec<Range<u64>>> {
        let mut granted = Vec::new();
        for block in cover(ranges.iter().cloned(), BLOCK_BYTES) {
            let inside = || ranges.iter().filter(|range| block.contains(&range.start));
            let exact = self.reserve_each(inside(), unit)?;
            if exact.len() == inside().count() {
                granted.extend(exact);
                continue;
            }
            for range in &exact {
                call!(self, cuMemAddressFree(range.start, length(range)))?;
            }
            granted.extend(match self.reserve_each([&block], BLOCK_BYTES)? {
                whole if whole.is_empty() => self.reserve_each(&exact, unit)?,
                whole => whole,
            });
        }
        Ok(granted)
    }

    fn reserve_each<'a>(
        &self,
        ranges: impl IntoIterator<Item = &'a Range<u64>>,
        alignment: u64,
    ) -> Result<Vec<Range<u64>>> {
        let (mut granted, alignment) = (Vec::new(), alignment as usize);
        for range in ranges {
            let (mut start, bytes) = (0, length(range));
            // An address that this machine cannot have is an error, and one that is in use is moved.
            match call!(
                self,
                cuMemAddressReserve(&mut start, bytes, alignment, range.start, 0)
            ) {
                Ok(()) if start == range.start => granted.push(range.clone()),
                Ok(()) => call!(self, cuMemAddressFree(start, bytes))?,
                Err(_) => {}
            }
        }
        Ok(granted)
    }

    /// Makes ordinary allocations until they cover these ranges or cannot come to, and gives the
    /// ranges that they cover. Those allocations last as long as the process.
    pub fn allocate_over(&self, ranges: &[Range<u64>], unit: u64) -> Result<Vec<Range<u64>>> {
        let units = |range: &Range<u64>| range.clone().step_by(unit as usize);
        let mut missing = BTreeSet::from_iter(ranges.iter().flat_map(units));
        let (mut starts, mut fillers) = (BTreeSet::new(), Vec::new());
        while !missing.is_empty()
            && let Ok(start) = self.allocate(unit as usize)
        {
            if missing.remove(&start) {
                starts.insert(start);
                continue;
            }
            fillers.push(start);
            let reach = (MOST_FILLERS - fillers.len() as u64) * unit;
            let near = start.saturating_sub(reach)..start + reach;
            if missing.range(near).next().is_none() {
                break;
            }
        }
        fillers.into_iter().try_for_each(|start| self.free(start))?;
        self.allocated.replace(Allocated { unit, starts });
        let is_covered = |range: &&Range<u64>| missing.range((*range).clone()).next().is_none();
        Ok(ranges.iter().filter(is_covered).cloned().collect())
    }

    fn is_allocated(&self, address: u64) -> bool {
        let Allocated { unit, starts } = &*self.allocated.borrow();
        let last = starts.range(..=address).next_back();
        last.is_some_and(|start| address < start + unit)
    }

    /// A range in parts of which none crosses from one allocation into the next, as no copy may.
    pub fn parts(&self, range: &Range<u64>) -> Vec<Range<u64>> {
        let starts = &self.allocated.borrow().starts;
        let cuts = starts.range(range.start + 1..range.end).chain([&range.end]);
        let mut start = range.start;
        cuts.map(|&end| std::mem::replace(&mut start, end)..end)
            .collect()
    }

    /// Whether the driver has memory at this address.
    pub fn has_memory_at(&self, address: u64) -> bool {
        let (mut start, mut bytes) = (0, 0);
        call!(
            self,
            cuMemGetAddressRange_v2(&mut start, &mut bytes, address)
        )
        .is_ok()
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

    /// Puts new memory at addresses that were reserved. Those that were allocated have theirs.
    pub fn map(&self, range: &Range<u64>) -> Result<()> {
        if self.is_allocated(range.start) {
            return Ok(());
        }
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
        match self.is_allocated(range.start) {
            true => Ok(()),
            false => call!(self, cuMemUnmap(range.start, length(range))),
        }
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
