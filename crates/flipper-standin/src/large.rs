//! A capture's large allocations. Other memory is copied for each launch, so that its result can be
//! remembered; for these, that would take far longer than all that flipper does.

use flipper_model::Launch;

use crate::machine::{Allocations, ILLEGAL_ADDRESS};

const LARGE_BYTES: usize = 4 << 20;
const WORD_BYTES: usize = 16;

pub fn addresses(memory: &Allocations) -> Vec<u64> {
    let large = memory
        .iter()
        .filter(|(_, bytes)| bytes.len() >= LARGE_BYTES);
    large.map(|(&address, _)| address).collect()
}

/// Does what the worker's kernel `sweep` does, which in the model would visit each word of a capture.
pub fn sweep(memory: &mut Allocations, launch: &Launch) -> Result<(), i32> {
    let [table, strays] = numbers(&launch.params);
    for index in 0..u64::from(launch.grid[0]) {
        let [working, pristine, kept, words] = numbers(at(memory, table + 32 * index, 32)?);
        let length = words as usize * WORD_BYTES;
        let initial = at(memory, pristine, length)?.to_vec();
        if kept == 0 && *at(memory, working, length)? == initial[..] {
            continue;
        }
        let left = at(memory, working, length)?.to_vec();
        at(memory, working, length)?.copy_from_slice(&initial);
        if kept != 0 {
            at(memory, kept, length)?.copy_from_slice(&left);
            continue;
        }
        let counters = at(memory, strays, 16)?;
        let [mut count, mut highest] = numbers(counters);
        let pairs = left.chunks(WORD_BYTES).zip(initial.chunks(WORD_BYTES));
        for (address, (left, initial)) in (working..).step_by(WORD_BYTES).zip(pairs) {
            if left != initial {
                (count, highest) = (count + 1, highest.max(address));
            }
        }
        counters.copy_from_slice([count, highest].map(u64::to_le_bytes).as_flattened());
    }
    Ok(())
}

fn numbers<const N: usize>(bytes: &[u8]) -> [u64; N] {
    std::array::from_fn(|index| u64::from_le_bytes(bytes.as_chunks().0[index]))
}

fn at(memory: &mut Allocations, address: u64, length: usize) -> Result<&mut [u8], i32> {
    let (base, bytes) = memory
        .range_mut(..=address)
        .next_back()
        .ok_or(ILLEGAL_ADDRESS)?;
    let start = (address - base) as usize;
    bytes.get_mut(start..start + length).ok_or(ILLEGAL_ADDRESS)
}
