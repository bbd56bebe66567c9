//! A block: its warps, its shared memory and its barriers.

use crate::copies::Copies;
use crate::driver::{self, LaunchBank, SPARE_STACK};
use crate::lanes::{self, EVERY_LANE};
use crate::launch::{coordinates, volume};
use crate::lower::{Approximation, Context};
use crate::overlay::Global;
use crate::races::{BlockWatch, Detector, Watch};
use crate::spaces::{Activity, Spaces};
use crate::warp::{Pause, Record, Warp};
use crate::{End, Launch, Options, Program};

/// How many warps a message describes.
const DESCRIBED_WARPS: usize = 4;

/// What all the blocks of a run share.
pub(crate) struct Device<'a> {
    pub program: &'a Program,
    pub launch: &'a Launch,
    pub options: &'a Options,
    pub launch_bank: LaunchBank,
    pub memory: Global<'a>,
    pub activity: Activity,
    pub approximation: Approximation,
    pub record: Record,
    /// Only in a search for races.
    pub detector: Option<Detector>,
}

/// How BAR.RED combines votes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tally {
    Count,
    All,
    Any,
}

/// Threads at one of a block's barriers.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Arrival {
    pub barrier: u8,
    /// How many threads complete the barrier. 0 means all that are left.
    pub expected: u32,
    pub tally: Tally,
    pub ayes: u32,
    pub noes: u32,
}

impl Arrival {
    /// Adds those that came earlier.
    pub fn merge(self, earlier: Option<Arrival>) -> Result<Arrival, End> {
        match earlier {
            None => Ok(self),
            Some(other) if (other.barrier, other.expected) == (self.barrier, self.expected) => {
                Ok(Arrival {
                    ayes: self.ayes + other.ayes,
                    noes: self.noes + other.noes,
                    ..self
                })
            }
            Some(_) => Err(End::Unmodelled(
                "threads disagree on a block barrier's number or size".into(),
            )),
        }
    }
}

/// All that decides what a block does next, besides memory and the clocks.
#[derive(Clone, PartialEq)]
pub(crate) struct BlockState {
    /// For each barrier, how many warps have arrived, and what they said.
    barriers: [Option<(u32, Arrival)>; 16],
    warps: Vec<Warp>,
}

pub(crate) struct Block {
    pub index: u64,
    pub state: BlockState,
    shared: Vec<u8>,
    copies: Copies,
    /// Each warp's local memory and clock.
    private: Vec<(Vec<u8>, u64)>,
    watch: Option<BlockWatch>,
}

impl Block {
    pub fn new(device: &mut Device<'_>, index: u64) -> Block {
        let threads = volume(device.launch.block) as u32;
        let mut warps: Vec<_> = (0..threads)
            .step_by(32)
            .map(|first| EVERY_LANE >> (first + 32).saturating_sub(threads))
            .map(|live| Warp::new(device.program, live))
            .collect();
        let (poison, mut local) = (device.options.poison, Vec::new());
        if let Some(word) = poison {
            warps
                .iter_mut()
                .for_each(|warp| warp.registers.poison(word));
            local = filled(
                32 * u64::from(device.program.stack_bytes + SPARE_STACK),
                word,
            );
        }
        let shared_bytes = driver::shared_bytes(device.program, device.launch);
        Block {
            index,
            shared: filled(shared_bytes, poison.unwrap_or(USUAL_POISON)),
            copies: Copies::default(),
            private: vec![(local, 0); warps.len()],
            watch: (device.detector.as_mut()).map(|detector| detector.begin_block(warps.len())),
            state: BlockState {
                barriers: [None; 16],
                warps,
            },
        }
    }

    /// Tells the search for races that every thread has exited.
    pub fn finish(self, device: &mut Device<'_>) {
        if let Some((detector, watch)) = device.detector.as_mut().zip(self.watch) {
            detector.end_block(&watch);
        }
    }

    pub fn live_warps(&self) -> u32 {
        let warps = self.state.warps.iter();
        warps.filter(|warp| warp.groups.live != 0).count() as u32
    }

    /// Gives each warp a turn.
    pub fn round(&mut self, device: &mut Device<'_>) -> Result<(), End> {
        let count = self.state.warps.len();
        for position in 0..count {
            let number = match device.options.schedule.reversed {
                true => count - 1 - position,
                false => position,
            };
            if self.state.warps[number].groups.live != 0 && !self.state.warps[number].counted {
                self.turn(number, device).map_err(|end| {
                    let place = device.program.describe(self.state.warps[number].pc);
                    end.at(&format!("block {}, warp {number}, at {place}", self.index))
                })?;
            }
        }
        Ok(())
    }

    fn turn(&mut self, number: usize, device: &mut Device<'_>) -> Result<(), End> {
        let (local, clock) = &mut self.private[number];
        let traced = device
            .options
            .trace
            .map(|(block, warp)| (block.into(), warp as usize));
        let watch = device.detector.as_mut().zip(self.watch.as_mut());
        let mut context = Context {
            program: device.program,
            options: device.options,
            block_size: device.launch.block,
            block: coordinates(self.index, device.launch.grid),
            first_thread: 32 * number as u64,
            traced: traced == Some((self.index, number)),
            clock,
            copies: &mut self.copies,
            is_waiting: false,
            approximation: &mut device.approximation,
            spaces: Spaces {
                global: device.memory.reborrow(),
                shared: &mut self.shared,
                local,
                stack_bytes: (device.program.stack_bytes + SPARE_STACK) as usize,
                launch_bank: &device.launch_bank,
                banks: &device.program.banks,
                activity: &mut device.activity,
                watch: watch.map(|(detector, block)| Watch::new(detector, block, number)),
            },
        };
        let warp = &mut self.state.warps[number];
        let arrival = match warp.turn(&mut context, &mut device.record)? {
            Pause::Preempted => return Ok(()),
            Pause::Arrived(arrival) => Some(arrival),
            Pause::Idle => {
                warp.counted = warp.groups.all_at_block_barrier();
                warp.arrival.filter(|_| warp.counted)
            }
        };
        if let Some(arrival) = arrival {
            let barrier = &mut self.state.barriers[usize::from(arrival.barrier)];
            let (warps, earlier) = barrier.unzip();
            *barrier = Some((warps.unwrap_or(0) + 1, arrival.merge(earlier)?));
            if let Some(watch) = &mut self.watch {
                watch.arrive(number, arrival.barrier, !warp.groups.live);
            }
        }
        self.open_barriers(&mut device.record);
        Ok(())
    }

    fn open_barriers(&mut self, record: &mut Record) {
        let live = self.live_warps();
        let is_complete = |(warps, all): &mut (u32, Arrival)| match all.expected {
            0 => *warps >= live,
            threads => 32 * *warps >= threads,
        };
        for barrier in &mut self.state.barriers {
            let Some((_, all)) = barrier.take_if(is_complete) else {
                continue;
            };
            if let Some(watch) = &mut self.watch {
                let those = |test: &dyn Fn(&Warp) -> bool| {
                    lanes::such_that(|number| self.state.warps.get(number).is_some_and(test))
                };
                let waiting = those(&|warp| {
                    warp.counted && warp.arrival.is_some_and(|own| own.barrier == all.barrier)
                });
                let exited = those(&|warp| warp.groups.live == 0 && all.expected == 0);
                watch.open(all.barrier, waiting, exited);
            }
            for warp in self.state.warps.iter_mut().filter(|warp| warp.counted) {
                if warp
                    .arrival
                    .take_if(|own| own.barrier == all.barrier)
                    .is_some()
                {
                    warp.counted = false;
                    warp.reduction = match all.tally {
                        Tally::Count => all.ayes,
                        Tally::All => (all.noes == 0).into(),
                        Tally::Any => (all.ayes != 0).into(),
                    };
                    warp.groups.advance(EVERY_LANE, None, &mut record.coverage);
                }
            }
        }
    }

    /// Where the lanes that are left are. Warps that are in the same state share one text.
    pub fn describe(&self, program: &Program) -> String {
        let mut texts: Vec<(Vec<String>, String)> = Vec::new();
        for (number, warp) in self.state.warps.iter().enumerate() {
            let text = warp.describe(program);
            match texts.iter_mut().find(|(_, other)| *other == text) {
                _ if warp.groups.live == 0 => {}
                Some((numbers, _)) => numbers.push(number.to_string()),
                None => texts.push((vec![number.to_string()], text)),
            }
        }
        let mut parts: Vec<_> = (texts.iter().take(DESCRIBED_WARPS))
            .map(|(numbers, text)| {
                let plural = if numbers.len() > 1 { "s" } else { "" };
                format!("warp{plural} {}: {text}", numbers.join(", "))
            })
            .collect();
        if texts.len() > DESCRIBED_WARPS {
            parts.push("and more warps".to_owned());
        }
        format!("block {}, {}", self.index, parts.join("; "))
    }
}

/// What flipper's worker leaves in shared memory before a timed launch.
pub const USUAL_POISON: u32 = 0x7ff5_7ff5;

fn filled(bytes: u64, word: u32) -> Vec<u8> {
    let mut memory = word.to_le_bytes().repeat(bytes.div_ceil(4) as usize);
    memory.truncate(bytes as usize);
    memory
}
