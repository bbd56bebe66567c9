//! Which parts of its memory a launch wrote.

use std::ops::Range;

use flipper_gpu::{Region, cover};

use super::reach::{MemoryPiece, range};

const WORD: u64 = 16;
/// Writes that are closer than this belong to one output.
const GAP: u64 = 4096;
/// Beyond so many, the closest outputs of a region are joined.
const MOST_OUTPUTS: usize = 16;

/// The pieces as regions, before the launch and after. Bytes between pieces are zeros in both.
pub fn regions(pieces: Vec<MemoryPiece>) -> [Vec<Region>; 2] {
    let ranges = cover(pieces.iter().map(|piece| range(&piece.span)), WORD);
    let blank = |range: &Range<u64>| Region {
        address: range.start,
        bytes: vec![0; (range.end - range.start) as usize],
    };
    let mut both = [(); 2].map(|()| Vec::from_iter(ranges.iter().map(blank)));
    for piece in pieces {
        let index = ranges.partition_point(|range| range.end <= piece.span.start);
        let offset = (piece.span.start - ranges[index].start) as usize;
        for (regions, bytes) in both.iter_mut().zip([piece.before, piece.after]) {
            let region = &mut regions[index];
            match region.bytes.len() == bytes.len() {
                true => region.bytes = bytes,
                false => region.bytes[offset..][..bytes.len()].copy_from_slice(&bytes),
            }
        }
    }
    both
}

/// For each stretch of memory in which words differ, the range from the first of them to the last.
pub fn changed(before: &[Region], after: &[Region]) -> Vec<Range<u64>> {
    let mut ranges = Vec::new();
    for (before, after) in before.iter().zip(after) {
        let stretches = (before.bytes.chunks(GAP as usize)).zip(after.bytes.chunks(GAP as usize));
        for (address, (old, new)) in (before.address..).step_by(GAP as usize).zip(stretches) {
            if old == new {
                continue;
            }
            let words = || old.chunks(WORD as usize).zip(new.chunks(WORD as usize));
            let first = words().position(|(old, new)| old != new).unwrap_or(0) as u64;
            let last = words().rposition(|(old, new)| old != new).unwrap_or(0) as u64;
            ranges.push(address + first * WORD..address + (last + 1) * WORD);
        }
    }
    ranges
}

/// A few ranges that hold all that was `written`, each within one region.
pub fn gather(
    written: impl IntoIterator<Item = Range<u64>>,
    regions: &[Region],
) -> Vec<Range<u64>> {
    let mut outputs = cover(written, WORD);
    let region_of =
        |output: &Range<u64>| regions.partition_point(|region| region.address <= output.start);
    let gap = |first: &Range<u64>, second: &Range<u64>| {
        (region_of(first) == region_of(second)).then(|| second.start - first.end)
    };
    let mut gaps = Vec::from_iter(
        outputs
            .windows(2)
            .filter_map(|pair| gap(&pair[0], &pair[1])),
    );
    gaps.sort_unstable();
    let too_many = outputs.len().saturating_sub(MOST_OUTPUTS).min(gaps.len());
    let widest_joined = gaps[..too_many].last().map_or(GAP, |&gap| gap.max(GAP));
    outputs.dedup_by(|next, last| {
        let joins = gap(last, next).is_some_and(|gap| gap <= widest_joined);
        if joins {
            last.end = next.end;
        }
        joins
    });
    outputs
}

/// The bytes at these addresses, which lie in one region.
pub fn part<'a>(regions: &'a [Region], range: &Range<u64>) -> &'a [u8] {
    let region = &regions[regions.partition_point(|region| region.address <= range.start) - 1];
    &region.bytes[(range.start - region.address) as usize..(range.end - region.address) as usize]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::Span;

    #[test]
    fn a_few_outputs_hold_every_changed_byte_and_cross_no_region() {
        let piece = |start: u64, length: usize, changed: &[usize]| {
            let mut after = vec![0; length];
            changed.iter().for_each(|&at| after[at] = 1);
            let span = Span {
                start,
                length: length as u64,
            };
            MemoryPiece {
                span,
                before: vec![0; length],
                after,
            }
        };
        let scattered = Vec::from_iter((0..40).map(|n| 5000 * n + n * n * 10));
        let pieces = vec![
            piece(0x1004, 9, &[8]),
            piece(0x1100, 32, &[17]),
            piece(1 << 20, 300_000, &scattered),
        ];
        let [before, after] = regions(pieces);
        let outputs = gather(changed(&before, &after), &before);
        assert_eq!(outputs[..2], [0x1000..0x1010, 0x1110..0x1120]);
        assert!(outputs.len() <= MOST_OUTPUTS);
        let ones = outputs
            .iter()
            .flat_map(|output| part(&after, output))
            .filter(|&&byte| byte == 1);
        assert_eq!(ones.count(), 42);
    }
}
