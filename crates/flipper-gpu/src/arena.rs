//! Where a job's buffers lie in one allocation, with guards between them.

use std::ops::Range;

use serde_bytes::ByteBuf;

use crate::{Inputs, Job, SCRATCH_BYTES, Snapshot, TimeSource};

/// The least number of guard bytes on each side of a buffer.
const GUARD_BYTES: usize = 4096;
pub const GUARD: u8 = 0xdb;
pub const ALIGNMENT: usize = 256;
/// The unit in which the worker's kernels move memory.
pub const WORD_BYTES: usize = 16;
/// An input up to this size is copied back with its guards, which is quicker than two copies.
const SMALL_BYTES: usize = 64 << 10;

/// The scratch bytes, then a guard, then each buffer with a guard after it.
pub struct Arena {
    pub length: usize,
    /// Where each buffer starts.
    pub offsets: Vec<usize>,
    /// The parts to copy back after a launch. Laid end to end they make a *record*.
    pub watched: Vec<Range<usize>>,
    /// Where each buffer lies in a record, or its last few bytes if it is left out.
    pub recorded: Vec<Range<usize>>,
    pub record_bytes: usize,
}

impl Arena {
    pub fn new(job: &Job) -> Arena {
        let after_guard = |end: usize| (end + GUARD_BYTES).next_multiple_of(ALIGNMENT);
        let (mut offsets, mut watched, mut recorded) = (Vec::new(), Vec::new(), Vec::new());
        let (mut start, mut watched_from, mut left_out) = (after_guard(SCRATCH_BYTES), 0, 0);
        for buffer in &job.buffers {
            let end = start + buffer.initial.len();
            let in_record = start - left_out;
            if !buffer.observed && buffer.initial.len() > SMALL_BYTES {
                watched.push(watched_from..start);
                watched_from = end - end % WORD_BYTES;
                left_out += watched_from - start;
            }
            offsets.push(start);
            recorded.push(in_record..end - left_out);
            start = after_guard(end);
        }
        watched.push(watched_from..start);
        Arena {
            length: start,
            offsets,
            watched,
            recorded,
            record_bytes: start - left_out,
        }
    }

    /// What the allocation holds when a launch starts.
    pub fn initial(&self, job: &Job, inputs: &Inputs) -> Vec<u8> {
        let mut bytes = vec![GUARD; self.length];
        bytes[..SCRATCH_BYTES].fill(0);
        for (buffer, &offset) in job.buffers.iter().zip(&self.offsets) {
            bytes[offset..][..buffer.initial.len()].copy_from_slice(&buffer.initial);
        }
        for (index, contents) in inputs {
            bytes[self.offsets[*index]..][..job.buffers[*index].initial.len()]
                .copy_from_slice(contents);
        }
        bytes
    }

    /// Says where the kernel wrote outside its buffers, if it did.
    pub fn overrun(&self, job: &Job, record: &[u8]) -> Option<String> {
        const INTACT: [u8; GUARD_BYTES + ALIGNMENT] = [GUARD; GUARD_BYTES + ALIGNMENT];
        (0..=self.recorded.len()).find_map(|next| {
            let previous = next.checked_sub(1);
            let start = previous.map_or(SCRATCH_BYTES, |index| self.recorded[index].end);
            let end = self
                .recorded
                .get(next)
                .map_or(record.len(), |range| range.start);
            let guard = &record[start..end];
            if guard == &INTACT[..guard.len()] {
                return None;
            }
            let at = guard.iter().position(|&byte| byte != GUARD)?;
            let after = job
                .buffers
                .get(next)
                .filter(|_| previous.is_none() || at > guard.len() / 2);
            Some(match (previous, after) {
                (_, Some(buffer)) => {
                    format!(
                        "it wrote {} bytes before `{}`",
                        guard.len() - at,
                        buffer.name
                    )
                }
                (Some(index), None) => {
                    let buffer = &job.buffers[index];
                    let length = buffer.initial.len();
                    format!(
                        "it wrote byte {} of `{}`, which has {length}",
                        length + at,
                        buffer.name
                    )
                }
                (None, None) => "it wrote to memory that is not its own".into(),
            })
        })
    }

    pub fn scratch(&self, record: &[u8]) -> u64 {
        record.first_chunk().copied().map_or(0, u64::from_le_bytes)
    }

    pub fn snapshot(&self, job: &Job, record: &[u8]) -> Snapshot {
        let buffers = job.buffers.iter().zip(&self.recorded);
        buffers
            .map(|(buffer, range)| match buffer.observed {
                true => ByteBuf::from(&record[range.clone()]),
                false => ByteBuf::new(),
            })
            .collect()
    }

    /// Whether every observed buffer but the clock's is as in `snapshot`.
    pub fn matches(&self, job: &Job, record: &[u8], snapshot: &Snapshot) -> bool {
        job.buffers.iter().enumerate().all(|(number, buffer)| {
            !buffer.observed
                || matches!(job.clock, TimeSource::Buffer { index, .. } if index == number)
                || record[self.recorded[number].clone()] == **snapshot[number]
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Buffer;

    fn job() -> Job {
        let buffer = |name: &str, length, observed| Buffer {
            name: name.into(),
            initial: vec![name.as_bytes()[0]; length],
            observed,
            poisoned: false,
        };
        Job {
            kernel: String::new(),
            grid: [1; 3],
            block: [1; 3],
            is_tile: false,
            shared_bytes: 0,
            cluster: None,
            variables: Vec::new(),
            arguments: Vec::new(),
            buffers: vec![
                buffer("a", 5, true),
                buffer("big", 100_003, false),
                buffer("c", 7, true),
            ],
            clock: TimeSource::Events,
            timeout: Default::default(),
        }
    }

    fn record(arena: &Arena, memory: &[u8]) -> Vec<u8> {
        arena
            .watched
            .iter()
            .flat_map(|range| memory[range.clone()].to_vec())
            .collect()
    }

    /// A load's latency depends on its address, so moving a buffer would look like drift to an audit.
    #[test]
    fn buffers_lie_where_earlier_releases_put_them() {
        assert_eq!(Arena::new(&job()).offsets, [4352, 8704, 112_896]);
    }

    #[test]
    fn a_record_leaves_out_large_inputs_and_keeps_outputs() {
        let job = job();
        let arena = Arena::new(&job);
        let record = record(&arena, &arena.initial(&job, &Vec::new()));
        assert_eq!(record.len(), arena.length - 100_000);
        assert_eq!(arena.overrun(&job, &record), None);
        assert_eq!(
            arena.snapshot(&job, &record),
            [&b"aaaaa"[..], b"", b"ccccccc"].map(ByteBuf::from)
        );
    }

    #[test]
    fn a_write_just_outside_any_buffer_is_named() {
        let job = job();
        let arena = Arena::new(&job);
        for (at, expected) in [
            (arena.offsets[0] - 4, "it wrote 4 bytes before `a`"),
            (arena.offsets[0] + 5, "it wrote byte 5 of `a`, which has 5"),
            (arena.offsets[1] - 1, "it wrote 1 bytes before `big`"),
            (
                arena.offsets[1] + 100_003,
                "it wrote byte 100003 of `big`, which has 100003",
            ),
            (
                arena.offsets[2] + 4000,
                "it wrote byte 4000 of `c`, which has 7",
            ),
        ] {
            let mut memory = arena.initial(&job, &Vec::new());
            memory[at] = 0;
            assert_eq!(
                arena.overrun(&job, &record(&arena, &memory)).unwrap(),
                expected
            );
        }
    }
}
