//! Where the stand-in puts its allocations.

use std::ops::Range;

use crate::cupti;
use crate::machine::{DATA, INVALID_VALUE, Machine, Outcome, SPACING, first_free};

pub const GRANULARITY: u64 = 4096;
/// What a context takes, below a fixed first address.
const CONTEXT_BYTES: u64 = 64 << 20;
/// An allocation of this size or more holds only what has been copied into it.
const POOL_BYTES: usize = 1 << 30;
const POOLS: u64 = 0x7400_0000_0000;

fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

impl Machine {
    fn allocations(&self) -> impl Iterator<Item = Range<u64>> {
        (self.memory.iter()).map(|(&start, bytes)| start..start + bytes.len() as u64)
    }

    pub fn allocate(&mut self, length: usize) -> u64 {
        let address = match self.script.first_address {
            _ if length >= POOL_BYTES => self.pools.last().map_or(POOLS, |pool| pool.end),
            Some(first) => self.first_fit(first, length as u64),
            None => {
                let ends = self.reserved.iter().map(|range| range.end);
                let first = ends.filter(|&end| end < POOLS).max().unwrap_or(DATA);
                first_free(&self.memory, first.next_multiple_of(SPACING))
            }
        };
        match length >= POOL_BYTES {
            true => self.pools.push(address..address + length as u64),
            false => drop(self.memory.insert(address, vec![0; length])),
        }
        if cupti::is_subscribed() {
            keep_in_process(address, length);
        }
        address
    }

    fn first_fit(&self, mut address: u64, length: u64) -> u64 {
        let mut taken = Vec::from_iter(self.allocations().chain(self.reserved.clone()));
        taken.sort_by_key(|range| range.start);
        for range in taken {
            if overlap(&range, &(address..address + length)) {
                address = range.end.next_multiple_of(GRANULARITY);
            }
        }
        address
    }

    /// The address at which it reserves so many bytes.
    pub fn reserve(&mut self, wish: Range<u64>) -> u64 {
        let context = (self.script.first_address).map(|first| first - CONTEXT_BYTES..first);
        let is_taken = self
            .allocations()
            .chain(context)
            .any(|range| overlap(&range, &wish));
        if is_taken || self.script.grants_no_address {
            return wish.start + SPACING;
        }
        self.reserved.push(wish.clone());
        wish.start
    }

    pub fn map(&mut self, address: u64, length: usize) -> Outcome {
        let is_reserved = self.reserved.iter().any(|range| range.contains(&address));
        let is_new = is_reserved && self.memory.insert(address, vec![0; length]).is_none();
        is_new.then_some(()).ok_or(INVALID_VALUE)
    }

    /// The allocation that holds an address.
    pub fn allocation(&self, address: u64) -> Option<Range<u64>> {
        let mut all = self.pools.iter().cloned().chain(self.allocations());
        all.find(|range| range.contains(&address))
    }

    pub fn free(&mut self, address: u64) -> Outcome {
        self.memory.remove(&address).map(drop).ok_or(INVALID_VALUE)
    }

    /// Bytes of one allocation. As with the real driver, code is out of a copy's reach.
    pub fn bytes(&mut self, address: u64, length: usize) -> Outcome<&mut [u8]> {
        if self.is_in_pool(address) {
            self.memory.entry(address).or_insert(vec![0; length]);
        }
        let (start, bytes) =
            (self.memory.range_mut(..=address).next_back()).ok_or(INVALID_VALUE)?;
        let offset = (address - start) as usize;
        bytes.get_mut(offset..offset + length).ok_or(INVALID_VALUE)
    }

    pub fn read(&mut self, address: u64, to: &mut [u8]) -> Outcome {
        if !self.is_in_pool(address) {
            return self
                .bytes(address, to.len())
                .map(|bytes| to.copy_from_slice(bytes));
        }
        to.fill(0);
        for (start, bytes) in self.memory.range(address..address + to.len() as u64) {
            to[(start - address) as usize..][..bytes.len()].copy_from_slice(bytes);
        }
        Ok(())
    }

    fn is_in_pool(&self, address: u64) -> bool {
        self.pools.iter().any(|pool| pool.contains(&address))
    }
}

/// As the real driver does, keeps an allocation's addresses from any other use in the process.
#[allow(unsafe_code)]
fn keep_in_process(address: u64, length: usize) {
    use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};
    // SAFETY: without `MAP_FIXED` no mapping is replaced.
    let kept =
        unsafe { mmap_anonymous(address as _, length, ProtFlags::empty(), MapFlags::PRIVATE) };
    kept.expect("there is room");
}
