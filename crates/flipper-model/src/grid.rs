//! A whole launch: the order of its blocks, and the proof that one never ends.

use std::collections::{BTreeSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};

use flipper_sass::Offset;

use crate::block::{Block, BlockState, Device};
use crate::driver::{self, LaunchBank};
use crate::float::Rounding;
use crate::launch::volume;
use crate::lower::Approximation;
use crate::races::{Detector, Races, Search};
use crate::spaces::Activity;
use crate::warp::Record;
use crate::{Coverage, End, Launch, Memory, Options, Overlay, Program, Run};

/// The round after which a block's state is first kept for comparison.
const FIRST_SNAPSHOT: u64 = 8;
/// The most warps kept waiting on other blocks. An H100 holds 8,448.
const MAX_RESIDENT_WARPS: usize = 8448;
/// How many warp instructions pass before a rehearsal's watch is told again.
const WATCHED_STEPS: u64 = 1 << 18;

/// Runs one launch. The same arguments always give the same result.
pub fn run(program: &Program, launch: &Launch, memory: &mut Memory, options: &Options) -> Run {
    program.map_globals(memory);
    let rehearsal = Rehearsal::new(program, launch, *options);
    let mut overlay = memory.overlay();
    let mut first = rehearsal.run(&mut overlay);
    first.run.approximate = rehearsal.is_approximate(&first, || memory.overlay());
    memory.commit(overlay.into_written());
    first.run
}

/// A launch over an [`Overlay`], which can be of some blocks only, and can be followed and stopped.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct Rehearsal<'a> {
    program: &'a Program,
    launch: &'a Launch,
    options: Options,
    /// The blocks to run, if not all. They count with x fastest.
    pub blocks: Option<&'a [u64]>,
    /// Is told now and then how many blocks have ended. `false` ends the run as out of budget.
    pub watch: &'a (dyn Fn(u64) -> bool + Sync),
    /// To look for races, which takes several times as long.
    pub search: Option<Search<'a>>,
    /// Whether to note each block's path.
    pub notes_paths: bool,
}

/// What a [`Rehearsal`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rehearsed {
    /// Whether it is `approximate` leaves out what only [`Rehearsal::is_approximate`] can tell.
    pub run: Run,
    /// Where a convergence barrier did not hold its lanes together: each BSYNC that opened before
    /// all of them had come, and each BREAK that released any.
    pub lapses: BTreeSet<Offset>,
    /// `None` unless they were looked for, and all the memory that was touched could be followed.
    pub races: Option<Races>,
    /// Empty unless they were noted.
    pub paths: Vec<BlockPath>,
    /// How many blocks ended.
    pub blocks: u64,
    /// A hash of memory, if a reciprocal was rounded and nothing else was approximated.
    digest: Option<u64>,
}

/// What one block did, so that blocks that did the same can stand for each other.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct BlockPath {
    /// Its number in the grid.
    pub block: u64,
    /// A hash of the instructions that it ran, about how often, and where its warps were split.
    pub instructions: u64,
    /// A hash of the addresses that it touched in shared memory.
    pub addresses: u64,
}

impl<'a> Rehearsal<'a> {
    /// Of the whole grid.
    pub fn new(program: &'a Program, launch: &'a Launch, options: Options) -> Rehearsal<'a> {
        Rehearsal {
            program,
            launch,
            options,
            blocks: None,
            watch: &|_| true,
            search: None,
            notes_paths: false,
        }
    }

    /// Runs it once.
    pub fn run(&self, memory: &mut Overlay<'_>) -> Rehearsed {
        attempt(self, memory, Rounding::Nearest)
    }

    /// Whether memory may depend on how the hardware approximates a function. That can take two
    /// more runs, each on `fresh` memory.
    pub fn is_approximate<'m>(&self, first: &Rehearsed, fresh: impl Fn() -> Overlay<'m>) -> bool {
        // Divisions and square roots correct the hardware's estimate. If that is all that it was
        // used for, the estimate's two possible roundings leave the same memory.
        let plain = Rehearsal {
            search: None,
            notes_paths: false,
            ..*self
        };
        let differs = |rounding| attempt(&plain, &mut fresh(), rounding).digest != first.digest;
        first.run.approximate
            || first.digest.is_some() && [Rounding::Down, Rounding::Up].into_iter().any(differs)
    }
}

fn attempt(rehearsal: &Rehearsal<'_>, memory: &mut Overlay<'_>, rounding: Rounding) -> Rehearsed {
    let (program, launch) = (rehearsal.program, rehearsal.launch);
    let mut device = Device {
        program,
        launch,
        options: &rehearsal.options,
        launch_bank: LaunchBank::new(program, launch),
        memory: memory.global(),
        activity: Activity::default(),
        approximation: Approximation {
            rounding,
            rounded: false,
            inexact: false,
        },
        detector: (rehearsal.search).map(|search| Detector::new(program, search)),
        record: Record {
            steps: 0,
            coverage: vec![Coverage::default(); program.ops.len()],
            trace: Vec::new(),
            lapsed: vec![false; program.ops.len()],
        },
    };
    let mut progress = Progress {
        watch: rehearsal.watch,
        blocks: 0,
        due: WATCHED_STEPS,
        paths: rehearsal.notes_paths.then(Vec::new),
    };
    let ended = run_grid(&mut device, rehearsal.blocks, &mut progress);
    let used = device.approximation;
    let run = Run {
        end: ended.err().unwrap_or(End::Finished),
        steps: device.record.steps,
        approximate: used.inexact,
        coverage: (device.record.coverage.into_iter().enumerate())
            .filter(|(_, coverage)| coverage.issued != 0)
            .map(|(index, coverage)| (Offset::of_index(index), coverage))
            .collect(),
        trace: device.record.trace,
    };
    let lapsed = device.record.lapsed.into_iter().enumerate();
    let lapses = lapsed.filter_map(|(index, lapsed)| lapsed.then_some(Offset::of_index(index)));
    Rehearsed {
        run,
        lapses: lapses.collect(),
        races: device.detector.and_then(Detector::finish),
        paths: progress.paths.unwrap_or_default(),
        blocks: progress.blocks,
        digest: (used.rounded && !used.inexact).then(|| memory.digest()),
    }
}

struct Progress<'a> {
    watch: &'a (dyn Fn(u64) -> bool + Sync),
    blocks: u64,
    /// The step from which the watch is next told.
    due: u64,
    paths: Option<Vec<BlockPath>>,
}

impl Progress<'_> {
    fn goes_on(&mut self, steps: u64) -> bool {
        if steps < self.due {
            return true;
        }
        self.due = steps + WATCHED_STEPS;
        (self.watch)(self.blocks)
    }
}

/// Runs one block at a time. A block that spins on global memory is kept while the others run.
fn run_grid(
    device: &mut Device<'_>,
    blocks: Option<&[u64]>,
    progress: &mut Progress<'_>,
) -> Result<(), End> {
    if let Some(obstacle) = &device.program.obstacle {
        return Err(End::Unmodelled(obstacle.clone()));
    }
    driver::check(device.program, device.launch)?;
    let count = blocks.map_or(volume(device.launch.grid), |chosen| chosen.len() as u64);
    let mut fresh = (0..count).map(|at| blocks.map_or(at, |chosen| chosen[at as usize]));
    let most = MAX_RESIDENT_WARPS / volume(device.launch.block).div_ceil(32) as usize;
    // Each block with the count of changes at which it was found spinning, lowest first.
    let mut spinning: VecDeque<(Block, u64)> = VecDeque::new();
    loop {
        let index = match device.options.schedule.reversed {
            _ if spinning.len() >= most => None,
            true => fresh.next_back(),
            false => fresh.next(),
        };
        let mut block = match index {
            Some(index) => Block::new(device, index),
            None => match spinning.pop_front() {
                None => return Ok(()),
                Some((block, changes)) if changes == device.activity.changes => {
                    return Err(runaway(&block, device));
                }
                Some((block, _)) => block,
            },
        };
        let before = progress.paths.is_some().then(|| counts(device));
        let has_finished = run_block(&mut block, device, progress)?;
        if let Some((paths, before)) = progress.paths.as_mut().zip(before) {
            paths.push(path_since(&before, &block, device));
        }
        match has_finished {
            true => {
                block.finish(device);
                progress.blocks += 1;
            }
            false => spinning.push_back((block, device.activity.changes)),
        }
    }
}

/// For each instruction, how often it has been enabled, and how often in a split warp.
fn counts(device: &Device<'_>) -> Vec<[u64; 2]> {
    let coverage = device.record.coverage.iter();
    coverage.map(|seen| [seen.enabled, seen.split]).collect()
}

fn path_since(before: &[[u64; 2]], block: &Block, device: &mut Device<'_>) -> BlockPath {
    let mut hasher = DefaultHasher::new();
    for ([enabled, split], before) in counts(device).into_iter().zip(before) {
        ((enabled - before[0]).checked_ilog2(), split > before[1]).hash(&mut hasher);
    }
    BlockPath {
        block: block.index,
        instructions: hasher.finish(),
        addresses: std::mem::take(&mut device.activity.shared_addresses),
    }
}

/// Says whether the block finished. If not, it repeats itself until global memory changes.
fn run_block(
    block: &mut Block,
    device: &mut Device<'_>,
    progress: &mut Progress<'_>,
) -> Result<bool, End> {
    // Brent's search for a cycle: compare with the state after the last power of two of rounds.
    let mut snapshot: Option<(BlockState, Activity)> = None;
    let mut rounds = 0u64;
    let mut idle = 0;
    while block.live_warps() != 0 {
        let steps = device.record.steps;
        if steps >= device.options.budget || !progress.goes_on(steps) {
            return Err(End::OutOfBudget(format!(
                "still running after {steps} warp instructions: {}",
                block.describe(device.program)
            )));
        }
        block.round(device)?;
        idle = if device.record.steps == steps {
            idle + 1
        } else {
            0
        };
        if idle > 1 {
            return Err(End::Deadlock(block.describe(device.program)));
        }
        if let Some((state, activity)) = &snapshot
            && idle == 0
            && activity.changes == device.activity.changes
            && *state == block.state
        {
            return match activity.global_accesses == device.activity.global_accesses {
                true => Err(runaway(block, device)),
                false => Ok(false),
            };
        }
        rounds += 1;
        if rounds >= FIRST_SNAPSHOT && rounds.is_power_of_two() {
            snapshot = Some((block.state.clone(), device.activity));
        }
    }
    Ok(true)
}

fn runaway(block: &Block, device: &Device<'_>) -> End {
    End::Runaway(format!(
        "registers and memory repeat, so a loop never ends: {}",
        block.describe(device.program)
    ))
}
