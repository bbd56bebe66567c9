//! Finds the bytes that may be pointers, and tells what the process has at an address.

use std::collections::BTreeSet;
use std::ops::Range;

use super::link::{Asked, Link};
use super::modules::KernelFacts;
use crate::wire::{Bytes, Request};

/// Every GPU's addresses lie in here, and most numbers do not.
const ADDRESSES: Range<u64> = 1 << 32..1 << 56;
const EACH_BYTE: u64 = u64::MAX / 0xff;

/// Calls `found` with the offset and the value of any eight bytes that could be an address. A packed
/// struct may hold a pointer at any offset.
pub fn scan(bytes: &[u8], mut found: impl FnMut(u64, u64)) {
    let (words, rest) = bytes.as_chunks::<8>();
    let mut last = [0xff; 8];
    last[..rest.len()].copy_from_slice(rest);
    // No address ends within the padding before or after the bytes, or starts before them.
    let mut previous = 0;
    for (index, word) in words.iter().chain([&last]).enumerate() {
        let word = u64::from_le_bytes(*word);
        // An address ends in a zero byte, which few words of a model's weights have.
        let has_zero = word.wrapping_sub(EACH_BYTE) & !word & EACH_BYTE << 7 != 0;
        if has_zero && word | previous != 0 {
            let both = u128::from(word) << 64 | u128::from(previous);
            for shift in if index == 0 { 8..9 } else { 1..9 } {
                let value = (both >> (8 * shift)) as u64;
                if ADDRESSES.contains(&value) {
                    found(8 * index as u64 + shift - 8, value);
                }
            }
        }
        previous = word;
    }
}

/// Whether these bytes are more likely to be small integers. PyTorch's expandable segments lie from
/// 12 GiB, as all memory does on DGX Spark, and a token's number at an odd offset often reads as one of those.
pub fn is_doubtful(offset: u64, address: u64) -> bool {
    address >> 40 == 0 && (!offset.is_multiple_of(8) || address >> 16 & 0xff == 0)
}

/// The pointers among a launch's parameters, except those that its kernel never reads. Libraries
/// leave stale ones in the structs that they pass.
pub fn in_parameters(kernel: &KernelFacts, parameters: &[Vec<u8>]) -> BTreeSet<u64> {
    let is_read = |byte: u64| match &kernel.parameters_read {
        Some(read) => read.iter().any(|range| range.contains(&byte)),
        None => true,
    };
    let mut pointers = BTreeSet::new();
    for (place, bytes) in kernel.layout.iter().zip(parameters) {
        scan(bytes, |offset, address| {
            let first = place.start + offset;
            if is_read(first) && is_read(first + 4) {
                pointers.insert(address);
            }
        });
    }
    pointers
}

/// One line of `/proc/self/maps`.
pub struct Mapping {
    range: Range<u64>,
    /// The driver keeps the GPU's addresses as mappings that the host cannot read.
    is_readable: bool,
}

/// The addresses that the program has for any use.
pub struct AddressSpace {
    /// In order.
    mappings: Vec<Mapping>,
    /// Whether a kernel can use what `malloc` gives, as on DGX Spark, Thor, GB200 and with HMM.
    gpu_sees_host: bool,
}

impl AddressSpace {
    pub fn ask(link: &mut Link) -> Asked<AddressSpace> {
        let Bytes(text) = link.ask(Request::Maps)?;
        let mapping = |line: &str| {
            let (range, rest) = line.split_once(' ')?;
            let (start, end) = range.split_once('-')?;
            let [start, end] = [start, end].map(|hex| u64::from_str_radix(hex, 16).ok());
            Some(Mapping {
                range: start?..end?,
                is_readable: rest.starts_with('r'),
            })
        };
        Ok(AddressSpace {
            mappings: String::from_utf8_lossy(&text)
                .lines()
                .filter_map(mapping)
                .collect(),
            gpu_sees_host: link.ask(Request::SeesHostMemory)?,
        })
    }

    pub fn mapping(&self, address: u64) -> Option<&Mapping> {
        let next = (self.mappings).partition_point(|mapping| mapping.range.end <= address);
        (self.mappings.get(next)).filter(|mapping| mapping.range.start <= address)
    }

    /// The start of the ordinary host memory that holds this address, if a kernel could use it.
    pub fn host_memory_at(&self, address: u64) -> Option<u64> {
        let mapping = self.mapping(address)?;
        (self.gpu_sees_host && mapping.is_readable).then_some(mapping.range.start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_table_of_small_integers_holds_a_likely_pointer() {
        let long = (0..200_000u64).flat_map(u64::to_le_bytes);
        let pairs = (0..60_000u32)
            .flat_map(|token| [token, 3])
            .flat_map(u32::to_le_bytes);
        scan(&Vec::from_iter(long.chain(pairs)), |offset, address| {
            assert!(
                address >> 40 != 0 || is_doubtful(offset, address),
                "{address:#x}"
            )
        });
        assert!(!is_doubtful(8, 0x3_2ee0_0200) && !is_doubtful(1, 0x7f12_0000_0000));
    }

    #[test]
    fn a_pointer_is_found_at_every_offset_and_only_within_the_bytes() {
        const POINTER: u64 = 0x7f12_3456_789a;
        for offset in 0..20 {
            for after in 0..9 {
                let bytes = [
                    &vec![0xee; offset][..],
                    &POINTER.to_le_bytes(),
                    &vec![0xee; after],
                ];
                let (bytes, mut found) = (bytes.concat(), Vec::new());
                scan(&bytes, |at, address| found.push((at, address)));
                assert!(
                    found.contains(&(offset as u64, POINTER)),
                    "{offset} {after}"
                );
                for (at, address) in found {
                    assert_eq!(bytes[at as usize..][..8], address.to_le_bytes());
                }
            }
        }
    }
}
