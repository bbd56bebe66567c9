//! Which parts of its memory a launch wrote.

use std::ops::Range;

use flipper_gpu::{Region, cover};

use super::reach::{Piece, range};

const WORD: u64 = 16;
/// Writes that are closer than this belong to one output.
const GAP: u64 = 4096;
/// Beyond so many, the closest outputs of a region are joined.
const MOST_OUTPUTS: usize = 16;

/// The pieces as regions, before the launch and after. Bytes between pieces are zeros in both.
pub fn regions(pieces: Vec<Piece>) -> [Vec<Region>; 2] {
    let ranges = cover(pieces.iter().map(|it| range(&it.span)), WORD);
    let blank = |it: &Range<u64>| Region {
        address: it.start,
        bytes: vec![0; (it.end - it.start) as usize],
    };
    let mut both = [(); 2].map(|()| Vec::from_iter(ranges.iter().map(blank)));
    for Piece {
        span,
        before,
        after,
    } in pieces
    {
        let index = ranges.partition_point(|it| it.end <= span.start);
        for (regions, bytes) in both.iter_mut().zip([before, after]) {
            let region = &mut regions[index];
            match region.bytes.len() == bytes.len() {
                true => region.bytes = bytes,
                false => region.bytes[(span.start - region.address) as usize..][..bytes.len()]
                    .copy_from_slice(&bytes),
            }
        }
    }
    both
}

/// The words that differ.
pub fn changed(before: &[Region], after: &[Region]) -> Vec<Range<u64>> {
    let mut runs: Vec<Range<u64>> = Vec::new();
    for (before, after) in before.iter().zip(after) {
        let words = before
            .bytes
            .as_chunks::<{ WORD as usize }>()
            .0
            .iter()
            .zip(after.bytes.as_chunks().0);
        for (address, _) in (before.address..)
            .step_by(WORD as usize)
            .zip(words)
            .filter(|(_, (a, b))| a != b)
        {
            match runs.last_mut() {
                Some(last) if address <= last.end + GAP && last.start >= before.address => {
                    last.end = address + WORD
                }
                _ => runs.push(address..address + WORD),
            }
        }
    }
    runs
}

/// A few ranges that hold all that was `written`, each within one region.
pub fn gather(
    written: impl IntoIterator<Item = Range<u64>>,
    regions: &[Region],
) -> Vec<Range<u64>> {
    let mut outputs = cover(written, WORD);
    let region = |it: &Range<u64>| regions.partition_point(|region| region.address <= it.start);
    let gap = |a: &Range<u64>, b: &Range<u64>| (region(a) == region(b)).then(|| b.start - a.end);
    let mut gaps = Vec::from_iter(outputs.windows(2).filter_map(|it| gap(&it[0], &it[1])));
    gaps.sort_unstable();
    let too_many = outputs.len().saturating_sub(MOST_OUTPUTS).min(gaps.len());
    let widest = gaps[..too_many].last().map_or(GAP, |&it| it.max(GAP));
    outputs.dedup_by(|next, last| {
        let joins = gap(last, next).is_some_and(|it| it <= widest);
        if joins {
            last.end = next.end;
        }
        joins
    });
    outputs
}

/// The bytes at these addresses, which lie in one region.
pub fn part<'a>(regions: &'a [Region], range: &Range<u64>) -> &'a [u8] {
    let region = &regions[regions.partition_point(|it| it.address <= range.start) - 1];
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
            changed.iter().for_each(|&it| after[it] = 1);
            let span = Span {
                start,
                length: length as u64,
            };
            Piece {
                span,
                before: vec![0; length],
                after,
            }
        };
        let scattered = Vec::from_iter((0..40).map(|it| 5000 * it + it * it * 10));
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
            .flat_map(|it| part(&after, it))
            .filter(|&&it| it == 1);
        assert_eq!(ones.count(), 42);
    }
}
