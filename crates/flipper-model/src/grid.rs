//! A whole launch: the order of its blocks, and the proof that one never ends.

use std::collections::{BTreeSet, VecDeque};

use flipper_sass::Offset;

use crate::block::{Block, BlockState, Device};
use crate::driver::{self, LaunchBank};
use crate::float::Rounding;
use crate::launch::volume;
use crate::lower::Approximation;
use crate::spaces::Activity;
use crate::warp::Record;
use crate::{Coverage, End, Launch, Memory, Options, Program, Run};

/// The round after which a block's state is first kept for comparison.
const FIRST_SNAPSHOT: u64 = 8;
/// The most warps kept waiting on other blocks. An H100 holds 8,448.
const MAX_RESIDENT_WARPS: usize = 8448;

/// Runs one launch. The same arguments always give the same result.
pub fn run(program: &Program, launch: &Launch, memory: &mut Memory, options: &Options) -> Run {
    run_with_lapses(program, launch, memory, options).0
}

/// As [`run`], and also where a convergence barrier did not hold its lanes together: each BSYNC
/// that opened before all of them had come, and each BREAK that released any.
pub fn run_with_lapses(
    program: &Program,
    launch: &Launch,
    memory: &mut Memory,
    options: &Options,
) -> (Run, BTreeSet<Offset>) {
    program.map_globals(memory);
    let before = program.has_reciprocal.then(|| memory.clone());
    let (mut run, lapses, used) = attempt(program, launch, memory, options, Rounding::Nearest);
    // Divisions and square roots correct the hardware's estimate. If that is all that it was used
    // for, the estimate's two possible roundings leave the same memory.
    run.approximate = used.inexact
        || before.filter(|_| used.rounded).is_some_and(|before| {
            [Rounding::Down, Rounding::Up].into_iter().any(|rounding| {
                let mut other = before.clone();
                attempt(program, launch, &mut other, options, rounding);
                other != *memory
            })
        });
    (run, lapses)
}

fn attempt(
    program: &Program,
    launch: &Launch,
    memory: &mut Memory,
    options: &Options,
    rounding: Rounding,
) -> (Run, BTreeSet<Offset>, Approximation) {
    let mut device = Device {
        program,
        launch,
        options,
        launch_bank: LaunchBank::new(program, launch),
        memory,
        activity: Activity::default(),
        approximation: Approximation {
            rounding,
            rounded: false,
            inexact: false,
        },
        record: Record {
            steps: 0,
            coverage: vec![Coverage::default(); program.ops.len()],
            trace: Vec::new(),
            lapsed: vec![false; program.ops.len()],
        },
    };
    let end = run_grid(&mut device).err().unwrap_or(End::Finished);
    let run = Run {
        end,
        steps: device.record.steps,
        approximate: false,
        coverage: (device.record.coverage.into_iter().enumerate())
            .filter(|(_, coverage)| coverage.issued != 0)
            .map(|(index, coverage)| (Offset::of_index(index), coverage))
            .collect(),
        trace: device.record.trace,
    };
    let lapsed = device.record.lapsed.into_iter().enumerate();
    let lapses = lapsed.filter_map(|(index, lapsed)| lapsed.then_some(Offset::of_index(index)));
    (run, lapses.collect(), device.approximation)
}

/// Runs one block at a time. A block that spins on global memory is kept while the others run.
fn run_grid(device: &mut Device<'_>) -> Result<(), End> {
    if let Some(obstacle) = &device.program.obstacle {
        return Err(End::Unmodelled(obstacle.clone()));
    }
    driver::check(device.program, device.launch)?;
    let mut fresh = 0..volume(device.launch.grid);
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
        if !run_block(&mut block, device)? {
            spinning.push_back((block, device.activity.changes));
        }
    }
}

/// Says whether the block finished. If not, it repeats itself until global memory changes.
fn run_block(block: &mut Block, device: &mut Device<'_>) -> Result<bool, End> {
    // Brent's search for a cycle: compare with the state after the last power of two of rounds.
    let mut snapshot: Option<(BlockState, Activity)> = None;
    let mut rounds = 0u64;
    let mut idle = 0;
    while block.live_warps() != 0 {
        let steps = device.record.steps;
        if steps >= device.options.budget {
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
            return match *activity == device.activity {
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
