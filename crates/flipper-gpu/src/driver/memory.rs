//! The calls that allocate and copy memory.

use std::ptr::null_mut;

use cudarc::driver::sys;

use super::{Driver, Result};

/// Page-locked host memory, which kernels can fill while the host goes on.
pub struct Pinned {
    start: *mut u8,
    length: usize,
    lent: bool,
}

impl Pinned {
    /// Gives it to the GPU until [`Driver::reclaim`]. Kernels find it where the host does.
    pub fn lend(&mut self) -> u64 {
        self.lent = true;
        self.start as u64
    }

    pub fn bytes(&self) -> &[u8] {
        assert!(!self.lent);
        // SAFETY: the memory is initialised, no kernel has it, and the borrow bars lending it.
        unsafe { std::slice::from_raw_parts(self.start, self.length) }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        assert!(!self.lent);
        // SAFETY: as for `bytes`, and the borrow is the only one.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.length) }
    }
}

impl Driver {
    pub fn allocate(&self, length: usize) -> Result<u64> {
        let mut address = 0;
        call!(self, cuMemAlloc_v2(&mut address, length)).map(|()| address)
    }

    pub fn free(&self, address: u64) -> Result<()> {
        call!(self, cuMemFree_v2(address))
    }

    pub fn pin(&self, length: usize) -> Result<Pinned> {
        let mut start = null_mut();
        call!(self, cuMemAllocHost_v2(&mut start, length))?;
        // SAFETY: the driver has just allocated `length` bytes there.
        unsafe { start.write_bytes(0, length) };
        Ok(Pinned {
            start,
            length,
            lent: false,
        })
    }

    pub fn unpin(&self, memory: Pinned) -> Result<()> {
        call!(self, cuMemFreeHost(memory.start))
    }

    pub fn upload(&self, to: u64, from: &[u8]) -> Result<()> {
        call!(self, cuMemcpyHtoD_v2(to, from.as_ptr(), from.len()))
    }

    pub fn download(&self, from: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        call!(self, cuMemcpyDtoH_v2(bytes.as_mut_ptr(), from, length)).map(|()| bytes)
    }

    /// Gives each of this process's threads a stack of at least so many bytes, and says how many.
    pub fn stack_bytes(&self, least: usize) -> Result<usize> {
        let (limit, mut bytes) = (sys::CUlimit::CU_LIMIT_STACK_SIZE as i32, 0);
        call!(self, cuCtxGetLimit(&mut bytes, limit))?;
        if bytes < least {
            call!(self, cuCtxSetLimit(limit, least))?;
        }
        Ok(bytes.max(least))
    }

    pub fn queue_copy(&self, to: u64, from: u64, length: usize) -> Result<()> {
        call!(self, cuMemcpyDtoDAsync_v2(to, from, length, null_mut()))
    }

    /// Waits for all queued work, so that `memory` can be read.
    pub fn reclaim(&self, memory: &mut Pinned) -> Result<()> {
        self.synchronize().map(|()| memory.lent = false)
    }
}
