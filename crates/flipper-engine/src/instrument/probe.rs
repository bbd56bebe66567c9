//! Showing on the GPU that an instruction ran, and with which lanes.
//!
//! A probe is a detour that takes the mask of the lanes that arrive, counts those that are absent,
//! and stores the mask in the scratch slot of that number. So one launch shows every way in which
//! its warps came, with no atomic and no predicate. The lane that stores is not absent, so there are
//! 32 slots.

use flipper_core::plan::Site;
use flipper_sass::{Field, Offset, Opcode, emit, op};

use super::{Altered, Instrumenter};

/// The two masks, and the address of their slot.
const NEW_REGISTERS: u32 = 4;
const SLOT_BYTES: usize = 8;
const WARP: u32 = 32;

/// Where and how to watch. Sites with the same probe share its launches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Probe {
    witness: Offset,
    expected: Expected,
    /// The store's guard, and the scoreboards that it waits for.
    guard: u64,
    wait: u64,
    /// Whether the lanes are taken after the witness, as the next instruction finds them.
    looks_after: bool,
}

/// The lanes that would all be there if the warp were not split.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Expected {
    Warp,
    /// Those that entered this barrier and have not left it.
    Barrier(u64),
    /// Those that this register names.
    Mask(u32),
    /// Those that leave the witness together.
    Gathered,
}

/// What a probe saw in one launch.
#[derive(Debug, Default)]
pub struct Sighting {
    /// A mask for each number of absent lanes that was met.
    pub masks: Vec<u32>,
    pub split: bool,
}

impl Probe {
    /// Fires when a change to this site has its chance to show. `None` if nothing near it can move.
    pub fn of_site(code: &Instrumenter<'_>, site: &Site) -> Option<Probe> {
        let at = Offset(site.offset);
        let guard = if site.gated {
            guard(code, at)?
        } else {
            emit::ALWAYS
        };
        if let Some(probe) = Probe::of_join(code, at).filter(|probe| probe.guard == guard) {
            return Some(probe);
        }
        if guard != emit::ALWAYS {
            return Probe::right_before(code, at, Expected::Warp, guard);
        }
        let witness = code.witness(&code.stretch(at));
        Some(Probe {
            witness: witness.or_else(|| code.witness(&code.flow.basic_block(at)))?,
            expected: Expected::Warp,
            guard,
            wait: 0,
            looks_after: false,
        })
    }

    /// Shows whether lanes come to a `BSYNC` or a `WARPSYNC` apart from those that they wait for.
    pub fn of_join(code: &Instrumenter<'_>, at: Offset) -> Option<Probe> {
        let control = code.control(at)?;
        let expected = match control.opcode() {
            Opcode::Bsync => Expected::Barrier(control.value("barrier")?),
            Opcode::Warpsync if control.is_collective() => {
                Expected::Mask(control.value("mask")? as u32)
            }
            Opcode::Warpsync => Expected::Gathered,
            _ => return None,
        };
        let probe = Probe::right_before(code, at, expected, guard(code, at)?)?;
        (expected != Expected::Gathered || probe.witness == at).then_some(probe)
    }

    /// Any further from the instruction, its predicates and registers might differ.
    fn right_before(
        code: &Instrumenter<'_>,
        at: Offset,
        expected: Expected,
        guard: u64,
    ) -> Option<Probe> {
        let near = code
            .stretch(at)
            .into_iter()
            .rev()
            .filter(|&near| near <= at);
        let witness = near.take(2).find(|&near| code.is_movable(near))?;
        let wait = Field::WAIT.get(code.word(at));
        Some(Probe {
            witness,
            expected,
            guard,
            wait,
            looks_after: witness < at,
        })
    }

    /// Whether it tells of the lanes that a join waits for, and not of the whole warp.
    pub fn watches_join(&self) -> bool {
        self.expected != Expected::Warp
    }

    /// The code with this probe, unless it has no room for it.
    pub fn install(&self, code: &Instrumenter<'_>, scratch: u64) -> Option<Altered> {
        let [present, absent, low, high] = [0, 1, 2, 3].map(|index| code.new_register() + index);
        let mut added = vec![emit::set(
            emit::active_lanes(present),
            &Field::WAIT,
            self.wait,
        )];
        let among = match self.expected {
            Expected::Warp => None,
            Expected::Mask(register) => Some(register),
            Expected::Barrier(barrier) => {
                added.push(emit::barrier_lanes(absent, barrier));
                Some(absent)
            }
            Expected::Gathered => {
                added.push(emit::active_lanes(absent));
                Some(absent)
            }
        };
        added.extend([
            emit::absent_lanes(absent, present, among),
            emit::count_bits(low, absent),
            emit::slot_address(low, scratch as u32),
            emit::number(high, (scratch >> 32) as u32),
            emit::store(code.table(), low, present, self.guard, 0),
        ]);
        let (before, after) = added.split_at(match self.expected {
            Expected::Gathered => 1,
            _ if self.looks_after => 0,
            _ => added.len(),
        });
        code.detour(self.witness, [before, after], NEW_REGISTERS)
    }

    /// Reads the scratch bytes of a launch whose blocks have so many threads.
    pub fn read(&self, scratch: &[u8], threads: u32) -> Sighting {
        let last_warp = u32::MAX >> (threads.next_multiple_of(WARP) - threads);
        let mut sighting = Sighting::default();
        for (absent, slot) in scratch.as_chunks::<SLOT_BYTES>().0.iter().enumerate() {
            let mask = u64::from_le_bytes(*slot) as u32;
            if mask != 0 {
                sighting.masks.push(mask);
                sighting.split |= absent > 0 && (self.watches_join() || mask != last_warp);
            }
        }
        sighting
    }
}

/// The one predicate that enables an instruction. `None` if a store cannot have it as its guard.
fn guard(code: &Instrumenter<'_>, at: Offset) -> Option<u64> {
    let (word, control) = (code.word(at), code.control(at));
    let second = control.and_then(|control| control.value("predicate"));
    match (Field::GUARD.get(word), second.unwrap_or(emit::ALWAYS)) {
        (emit::ALWAYS, only) => Some(only),
        (only, emit::ALWAYS) if control.is_some() => Some(only),
        (only, emit::ALWAYS) => {
            let instruction = op::decode(code.table(), word, at).ok()?;
            (!instruction.guard.uniform).then_some(only)
        }
        _ => None,
    }
}
