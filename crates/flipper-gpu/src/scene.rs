//! The memory of a recorded launch, at the addresses that its program gave it.
//!
//! It can be far larger than what the launch writes, so it never crosses the bus. After each launch
//! one kernel restores it, copies the outputs into the job's buffers, and counts all other changes.

pub mod placement;
mod sample;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::arena::{GUARD, WORD_BYTES};
use crate::driver::{Attribute, Driver, Failure, Function};
use crate::support::Support;

/// How much one block of the sweeping kernel takes.
const PIECE_BYTES: u64 = 16 << 10;

/// What a job needs besides its buffers, if it is a launch that was recorded in a program.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Scene {
    /// In order of address, and apart. Each starts and ends at a multiple of 16.
    pub regions: Arc<[Region]>,
    /// The job's buffers that lie within the regions, each by its index, with its address. They are
    /// in order, apart, and aligned as regions are.
    pub windows: Vec<(usize, u64)>,
    /// The job's buffer of two 64-bit zeros, which gets the number of 16-byte words that changed
    /// outside the windows, and the highest of their addresses.
    pub strays: usize,
    /// The addresses of the scenes that may follow, so that one worker can serve them all.
    pub neighbours: Vec<Range<u64>>,
    /// Addresses that the launch has and was not seen to need. It must fault if it goes there.
    pub absent: Vec<u64>,
    /// Further attributes of the launch, by their numbers in `cuda.h`. None holds a pointer.
    pub attributes: BTreeMap<u32, Vec<u8>>,
    /// Whether all blocks must run at once.
    pub cooperative: bool,
    /// The preferred share of shared memory in a multiprocessor's cache, in percent.
    pub carveout: Option<u32>,
}

/// Memory at a fixed address.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Region {
    /// Where it starts.
    pub address: u64,
    /// What it holds when a launch starts.
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
}

impl Region {
    /// Its addresses.
    pub fn range(&self) -> Range<u64> {
        self.address..self.address + self.bytes.len() as u64
    }
}

/// The fewest ranges that hold all of these, and that start and end at multiples of `unit`.
pub fn cover(ranges: impl IntoIterator<Item = Range<u64>>, unit: u64) -> Vec<Range<u64>> {
    let widen =
        |range: Range<u64>| range.start - range.start % unit..range.end.next_multiple_of(unit);
    let mut all = Vec::from_iter(ranges.into_iter().map(widen));
    all.sort_by_key(|range| range.start);
    all.dedup_by(|next, last| {
        let touches = next.start <= last.end;
        if touches {
            last.end = last.end.max(next.end);
        }
        touches
    });
    all
}

/// A scene on the GPU.
pub struct Stage {
    mapped: Vec<Range<u64>>,
    /// The copy that they are restored from, end to end, and then the table of pieces.
    pristine: u64,
    table: u64,
    /// How many pieces are of windows, which come first, and how many there are in all.
    window_pieces: usize,
    pieces: usize,
    strays: u64,
    sweep: Function,
    pub attributes: Vec<Attribute>,
    /// Whether they give the size of a cluster, which the function must then leave open.
    pub sets_cluster: bool,
    pub carveout: Option<u32>,
}

impl Stage {
    /// `buffer` gives where one of the job's buffers lies, and what it starts with.
    pub fn new<'a>(
        driver: &Driver,
        support: &Support,
        scene: &Scene,
        buffer: impl Fn(usize) -> (u64, &'a [u8]),
    ) -> Result<Stage, Failure> {
        let ranges = scene.regions.iter().map(Region::range);
        let mapped = cover(ranges, driver.granularity()?);
        let parts = Vec::from_iter(mapped.iter().flat_map(|range| driver.parts(range)));
        mapped.iter().try_for_each(|range| driver.map(range))?;
        parts.iter().try_for_each(|part| driver.fill(part, GUARD))?;
        for region in scene.regions.iter() {
            upload(driver, region.address, &region.bytes)?;
        }
        let mut windows = Vec::new();
        for &(index, address) in &scene.windows {
            let (kept, initial) = buffer(index);
            upload(driver, address, initial)?;
            windows.push((address..address + initial.len() as u64, kept));
        }
        let bytes: u64 = mapped.iter().map(|range| range.end - range.start).sum();
        let most_pieces = (bytes / PIECE_BYTES) as usize + mapped.len() + 2 * windows.len() + 1;
        let pristine = driver.allocate(bytes as usize + most_pieces * size_of::<Piece>())?;
        let mut copy = pristine;
        for range in &parts {
            driver.queue_copy(copy, range.start, (range.end - range.start) as usize)?;
            copy += range.end - range.start;
        }
        let pieces = pieces(&mapped, &windows, pristine);
        let words = pieces
            .iter()
            .flatten()
            .flat_map(|value| value.to_le_bytes());
        driver.upload(copy, &Vec::from_iter(words))?;
        let attributes = (scene.attributes.iter()).map(|(&id, value)| Attribute::new(id, value));
        Ok(Stage {
            mapped,
            pristine,
            table: copy,
            window_pieces: pieces.iter().filter(|[_, _, kept, _]| *kept != 0).count(),
            pieces: pieces.len(),
            strays: buffer(scene.strays).0,
            sweep: support.sweep(driver)?,
            attributes: attributes
                .chain(scene.cooperative.then_some(Attribute::COOPERATIVE))
                .collect(),
            sets_cluster: scene.attributes.contains_key(&Attribute::CLUSTER),
            carveout: scene.carveout,
        })
    }

    /// Queues the restoring of the windows, and with `whole` of all the rest.
    pub fn queue_sweep(&self, driver: &Driver, whole: bool) -> Result<(), Failure> {
        let pieces = if whole {
            self.pieces
        } else {
            self.window_pieces
        };
        let arguments = [self.table, self.strays].map(u64::to_le_bytes);
        match pieces {
            0 => Ok(()),
            _ => driver.queue_launch(self.sweep, Support::blocks(pieces as u32), &arguments),
        }
    }

    pub fn close(self, driver: &Driver) -> Result<(), Failure> {
        driver.free(self.pristine)?;
        self.mapped.iter().try_for_each(|range| driver.unmap(range))
    }
}

fn upload(driver: &Driver, address: u64, bytes: &[u8]) -> Result<(), Failure> {
    let offset = |at: u64| (at - address) as usize;
    for part in driver.parts(&(address..address + bytes.len() as u64)) {
        driver.upload(part.start, &bytes[offset(part.start)..offset(part.end)])?;
    }
    Ok(())
}

/// As in `support.cu`: its address, its pristine copy's, where it is kept or 0, and its words.
type Piece = [u64; 4];

/// Cuts the mapped memory at each window, which comes with where it is kept. The windows' are first.
fn pieces(mapped: &[Range<u64>], windows: &[(Range<u64>, u64)], mut pristine: u64) -> Vec<Piece> {
    let mut pieces = Vec::new();
    for range in mapped {
        let mut add = |part: Range<u64>, kept: Option<u64>| {
            for start in part.clone().step_by(PIECE_BYTES as usize) {
                pieces.push([
                    start,
                    pristine + (start - range.start),
                    kept.map_or(0, |kept| kept + (start - part.start)),
                    PIECE_BYTES.min(part.end - start) / WORD_BYTES as u64,
                ]);
            }
        };
        let mut done = range.start;
        for (window, kept) in windows
            .iter()
            .filter(|window| range.contains(&window.0.start))
        {
            add(done..window.start, None);
            add(window.clone(), Some(*kept));
            done = window.end;
        }
        add(done..range.end, None);
        pristine += range.end - range.start;
    }
    pieces.sort_by_key(|[_, _, kept, _]| *kept == 0);
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_that_share_a_unit_or_touch_become_one() {
        assert_eq!(cover([70..75, 3..12, 15..21, 30..31], 10), [0..40, 70..80]);
    }

    #[test]
    fn every_mapped_word_is_in_one_piece() {
        let (mapped, window) = ([0x10000..0x18000, 0x40000..0x41000], 0x10010..0x14020);
        assert_eq!(
            pieces(&mapped, &[(window, 0x900000)], 0x700000),
            [
                [0x10010, 0x700010, 0x900000, 0x400],
                [0x14010, 0x704010, 0x904000, 1],
                [0x10000, 0x700000, 0, 1],
                [0x14020, 0x704020, 0, 0x3fe],
                [0x40000, 0x708000, 0, 0x100],
            ]
        );
    }
}
