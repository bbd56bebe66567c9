//! Which blocks of a long launch stand for the rest.

use std::collections::{BTreeSet, HashSet};

use flipper_model::BlockPath;

#[derive(Clone)]
pub struct BlockSample {
    /// In order.
    pub blocks: Vec<u64>,
    /// Whether they take every path that any block of the launch takes.
    pub is_by_path: bool,
}

impl BlockSample {
    /// So many blocks, evenly from the first to the last. `None` if that is most of the grid.
    pub fn even(count: u64, grid: u64) -> Option<BlockSample> {
        (2 * count <= grid).then(|| BlockSample {
            blocks: Vec::from_iter(BTreeSet::from_iter(evenly(count, grid))),
            is_by_path: false,
        })
    }

    /// A block for each path, however many those are. Then, up to `wanted`, one for each other way
    /// of using shared memory, and blocks from all over the grid.
    pub fn by_path(paths: &[BlockPath], wanted: u64, grid: u64) -> BlockSample {
        let (mut taken, mut used) = (HashSet::new(), HashSet::new());
        let is_new_path = |path: &&BlockPath| taken.insert(path.instructions);
        let mut blocks =
            BTreeSet::from_iter(paths.iter().filter(is_new_path).map(|path| path.block));
        let is_new_use = |path: &&BlockPath| used.insert((path.instructions, path.addresses));
        let uses = Vec::from_iter(paths.iter().filter(is_new_use).map(|path| path.block));
        let count = uses.len() as u64;
        let spread = evenly(wanted.min(count), count).map(|at| uses[at as usize]);
        for block in spread.chain(evenly(wanted.min(grid), grid)) {
            if (blocks.len() as u64) < wanted {
                blocks.insert(block);
            }
        }
        BlockSample {
            blocks: Vec::from_iter(blocks),
            is_by_path: true,
        }
    }
}

/// So many numbers below `end`, evenly from 0 to the last.
fn evenly(count: u64, end: u64) -> impl Iterator<Item = u64> {
    let gaps = u128::from(count.max(2) - 1);
    (0..count).map(move |at| (u128::from(at) * u128::from(end - 1) / gaps) as u64)
}

/// Whether some blocks, run alone, still took every path of the whole launch. They do not where a
/// block's path depends on what the others did.
pub fn covers(part: &[BlockPath], whole: &[BlockPath]) -> bool {
    let taken = HashSet::<u64>::from_iter(part.iter().map(|path| path.instructions));
    whole.iter().all(|path| taken.contains(&path.instructions))
}
