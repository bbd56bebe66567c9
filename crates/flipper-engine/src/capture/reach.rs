//! Finds and reads the memory that a launch can reach.
//!
//! Any eight bytes that are an address in the program's memory count as a pointer: in the parameters
//! that the kernel reads, in the module's variables, and in all memory that is found that way.
//!
//! Some memory is left out: the host's, and the far parts of an allocation that is too large. Nothing
//! lies there in a replay, so a replay that does not fault shows that the launch never went there.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use flipper_core::recording::{MOST_LAUNCH_BYTES, Omission};
use flipper_gpu::cover;

use super::link::{Asked, Link, Refusal};
use super::modules::KernelFacts;
use super::pointers::{self, AddressSpace};
use crate::wire::{Allocation, Bytes, Request, Sharer, Span};

/// An allocation up to this size is recorded whole, even if its tensors are known.
const SMALL_ALLOCATION_BYTES: u64 = 32 << 20;
/// A convolution's pointer may lie this far before its tensor, in the padding.
const LEAD_BYTES: u64 = 256 << 10;
/// Windows are aligned to the unit in which a GPU maps memory, so that any step outside one faults.
const WINDOW_UNIT: u64 = 2 << 20;

/// Some of the program's memory.
pub struct MemoryPiece {
    pub span: Span,
    pub before: Vec<u8>,
    /// Empty until the launch has ended, and for a constant.
    pub after: Vec<u8>,
}

/// All that a launch starts from.
#[derive(Default)]
pub struct Reached {
    pub parameters: Vec<Vec<u8>>,
    /// In the order of the kernel's list.
    pub variables: Vec<MemoryPiece>,
    /// In order of address.
    pub memory: Vec<MemoryPiece>,
    pub omitted: Vec<Omission>,
}

/// How much of what a launch points at has to be read.
#[derive(Clone, Copy)]
pub enum ReadDepth<'a> {
    /// What a replay is likely to need. Of an allocation that is too large, that is so many bytes
    /// after each pointer.
    Likely { window_bytes: u64 },
    /// All of it or nothing, before a launch of flipper's own that has to be undone afterwards. The
    /// allocations that start at a `known` address are skipped.
    Whole { known: &'a BTreeSet<u64> },
}

/// Where a pointer was found. One in memory is far more often a stale one, or no pointer at all.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    Parameter,
    Memory,
    /// In memory, and much like a small number. It leads to a large array only if it is its start.
    Doubtful,
}

#[derive(Default)]
struct Pointers {
    likely: BTreeSet<u64>,
    doubtful: BTreeSet<u64>,
}

struct Search<'a> {
    link: &'a mut Link,
    depth: ReadDepth<'a>,
    addresses: AddressSpace,
    /// PyTorch's tensors in each large allocation, by its start.
    tensors: BTreeMap<u64, Vec<Range<u64>>>,
    /// The addresses that have been read, in order.
    covered: Vec<Range<u64>>,
    /// The starts of the mappings of which one address has been noted as omitted.
    foreign: BTreeSet<u64>,
    reached: Reached,
}

impl Reached {
    /// Reads what the kernel of this `step` can reach.
    pub fn read(
        link: &mut Link,
        step: u32,
        kernel: &KernelFacts,
        depth: ReadDepth<'_>,
    ) -> Asked<Reached> {
        let layout = kernel.layout.clone();
        let parameters: Vec<Bytes> = link.ask(Request::Parameters { step, layout })?;
        let mut search = Search {
            addresses: AddressSpace::ask(link)?,
            link,
            depth,
            tensors: BTreeMap::new(),
            covered: Vec::new(),
            foreign: BTreeSet::new(),
            reached: Reached::default(),
        };
        search.reached.parameters = parameters.into_iter().map(|Bytes(bytes)| bytes).collect();
        for variable in &kernel.variables {
            let name = variable.name.clone();
            let span: Span = search.link.ask(Request::Variable { step, name })?;
            if !search.has_room(span.length) {
                return Err(too_large(span.length));
            }
            let piece = MemoryPiece::read(search.link, span)?;
            search.reached.variables.push(piece);
        }

        let direct = pointers::in_parameters(kernel, &search.reached.parameters);
        search.follow(direct, Source::Parameter)?;
        let (mut found, mut scanned) = (search.pointers_in(&search.reached.variables), 0);
        loop {
            search.follow(found.likely, Source::Memory)?;
            search.follow(found.doubtful, Source::Doubtful)?;
            if scanned == search.reached.memory.len() {
                break;
            }
            found = search.pointers_in(&search.reached.memory[scanned..]);
            scanned = search.reached.memory.len();
        }
        search.take_neighbours()?;
        Ok(search.finish())
    }

    pub fn bytes(&self) -> u64 {
        self.pieces().map(|piece| piece.span.length).sum()
    }

    pub fn pieces(&self) -> impl Iterator<Item = &MemoryPiece> {
        self.variables.iter().chain(&self.memory)
    }

    pub fn points_at_host(&self) -> bool {
        (self.omitted.iter()).any(|omission| matches!(omission, Omission::Foreign { .. }))
    }

    /// Reads what the launch left.
    pub fn read_after(&mut self, link: &mut Link, kernel: &KernelFacts) -> Asked {
        let variables = self.variables.iter_mut().zip(&kernel.variables);
        let writable = variables.filter(|(_, variable)| !variable.is_constant);
        for piece in writable.map(|(piece, _)| piece).chain(&mut self.memory) {
            piece.after = link.read(&piece.span)?;
        }
        Ok(())
    }

    /// Whether the launch changed any byte.
    pub fn has_changed(&self) -> bool {
        (self.pieces()).any(|piece| !piece.after.is_empty() && piece.after != piece.before)
    }
}

impl MemoryPiece {
    fn read(link: &mut Link, span: Span) -> Asked<MemoryPiece> {
        Ok(MemoryPiece {
            before: link.read(&span)?,
            after: Vec::new(),
            span,
        })
    }
}

impl Search<'_> {
    fn pointers_in(&self, pieces: &[MemoryPiece]) -> Pointers {
        let mut found = Pointers::default();
        for piece in pieces {
            pointers::scan(&piece.before, |offset, address| {
                let kind = match pointers::is_doubtful(offset, address) {
                    true => &mut found.doubtful,
                    false => &mut found.likely,
                };
                kind.extend(self.addresses.mapping(address).map(|_| address));
            });
        }
        found
    }

    fn follow(&mut self, pointers: BTreeSet<u64>, source: Source) -> Asked {
        // A parameter may also point just past the end of an array.
        let candidates = |pointer: u64| match source {
            Source::Parameter => vec![pointer, pointer - 1],
            Source::Memory | Source::Doubtful => vec![pointer],
        };
        let asked = BTreeSet::from_iter(pointers.iter().copied().flat_map(candidates));
        let allocations = locate(self.link, asked)?;
        let holder = |address: u64| {
            let next = allocations.partition_point(|other| range(&other.span).end <= address);
            let allocation = allocations.get(next)?;
            (allocation.span.start <= address).then_some((address, allocation))
        };
        let mut own = Vec::new();
        for &pointer in &pointers {
            match candidates(pointer).into_iter().find_map(holder) {
                Some((address, Allocation { span, sharer: None })) => own.push((address, span)),
                Some((
                    address,
                    Allocation {
                        span,
                        sharer: Some(sharer),
                    },
                )) => self.leave_out(address, span.start, sharer, source)?,
                None => {
                    if let Some(start) = self.addresses.host_memory_at(pointer) {
                        self.leave_out(pointer, start, &Sharer::Host, source)?;
                    }
                }
            }
        }
        // If there is no room for all, the largest allocations are the ones to cut.
        own.sort_by_key(|(_, allocation)| allocation.length);
        for (pointer, allocation) in own {
            for array in self.arrays_at(pointer, allocation, source)? {
                let is_large = array.end - array.start > WINDOW_UNIT;
                let is_unlikely = source == Source::Doubtful && is_large && pointer != array.start;
                if !is_unlikely || matches!(self.depth, ReadDepth::Whole { .. }) {
                    self.take_array(array, pointer, source)?;
                }
            }
        }
        Ok(())
    }

    /// Notes a pointer into the mapping at `start`, which is not the GPU's alone.
    fn leave_out(&mut self, address: u64, start: u64, sharer: &Sharer, source: Source) -> Asked {
        let may_be_stale = *sharer == Sharer::Host || source != Source::Parameter;
        match self.depth {
            ReadDepth::Likely { .. } if may_be_stale => {}
            ReadDepth::Whole { .. } if may_be_stale => {
                return Err(Refusal::ForNow(format!(
                    "it points at {}, which could not be put back; launch it once outside a graph",
                    memory_of(sharer)
                )));
            }
            _ => return Err(shared(sharer)),
        }
        if self.foreign.insert(start) {
            self.reached.omitted.push(Omission::Foreign { address });
        }
        Ok(())
    }

    /// The arrays that a pointer may stand for: its whole allocation, or tensors within that.
    fn arrays_at(
        &mut self,
        pointer: u64,
        allocation: &Span,
        source: Source,
    ) -> Asked<Vec<Range<u64>>> {
        let whole = vec![range(allocation)];
        match self.depth {
            ReadDepth::Whole { known } if known.contains(&allocation.start) => {
                return Ok(Vec::new());
            }
            // A graph's tensors were freed when it was built, and others may lie there now.
            ReadDepth::Whole { .. } => return Ok(whole),
            ReadDepth::Likely { .. } if allocation.length <= SMALL_ALLOCATION_BYTES => {
                return Ok(whole);
            }
            ReadDepth::Likely { .. } => {}
        }
        if !self.tensors.contains_key(&allocation.start) {
            let request = Request::Tensors {
                allocation: allocation.clone(),
            };
            let tensors = self.link.ask::<Vec<Span>>(request)?;
            (self.tensors).insert(allocation.start, tensors.iter().map(range).collect());
        }
        Ok(match &self.tensors[&allocation.start][..] {
            [] => whole,
            tensors => tensors_at(tensors, pointer, source),
        })
    }

    /// Reads an array, or if that is too large a window of it.
    fn take_array(&mut self, array: Range<u64>, pointer: u64, source: Source) -> Asked {
        if self.take(&array)? {
            return Ok(());
        }
        let ReadDepth::Likely { window_bytes } = self.depth else {
            return Err(Refusal::ForNow(format!(
                "in a graph it reaches over {} GiB; launch it once outside one",
                MOST_LAUNCH_BYTES >> 30
            )));
        };
        let start = (pointer - pointer % WINDOW_UNIT).max(array.start);
        let end = (pointer + window_bytes).next_multiple_of(WINDOW_UNIT);
        let window = start..end.min(array.end);
        let first_unread = match self.take(&window)? {
            true => window.end,
            false if source != Source::Parameter => pointer,
            false => return Err(too_large(window.end - window.start)),
        };
        let edges = [start - 1, first_unread].into_iter();
        for address in edges.filter(|address| array.contains(address)) {
            let omission = Omission::Beyond {
                address: address - address % WINDOW_UNIT,
            };
            if !self.reached.omitted.contains(&omission) {
                self.reached.omitted.push(omission);
            }
        }
        Ok(())
    }

    /// Reads those of these addresses that are new, and says whether there was room for them.
    fn take(&mut self, wanted: &Range<u64>) -> Asked<bool> {
        let new = without(wanted, &self.covered);
        if new.is_empty() {
            return Ok(true);
        }
        if !self.has_room(new.iter().map(|span| span.length).sum()) {
            return Ok(false);
        }
        for span in new {
            self.reached
                .memory
                .push(MemoryPiece::read(self.link, span)?);
        }
        self.covered = cover(self.covered.drain(..).chain([wanted.clone()]), 1);
        Ok(true)
    }

    /// Reads the other allocations in each unit of memory that has been read in part. A kernel may
    /// find them by their distance from one that it has a pointer to.
    fn take_neighbours(&mut self) -> Asked {
        let units = cover(self.covered.clone(), WINDOW_UNIT);
        let gaps = Vec::from_iter(units.iter().flat_map(|unit| without(unit, &self.covered)));
        for within in gaps {
            for span in own_allocations(self.link, within)? {
                if span.length < WINDOW_UNIT {
                    self.take(&range(&span))?;
                }
            }
        }
        Ok(())
    }

    fn has_room(&self, bytes: u64) -> bool {
        self.reached.bytes() + bytes <= MOST_LAUNCH_BYTES
    }

    fn finish(mut self) -> Reached {
        self.reached.memory.sort_by_key(|piece| piece.span.start);
        // One window may have covered what lay beyond another.
        let mapped = cover(self.covered, WINDOW_UNIT);
        self.reached.omitted.retain(|omission| match omission {
            Omission::Beyond { address } => mapped.iter().all(|part| !part.contains(address)),
            Omission::Foreign { .. } => true,
        });
        self.reached
    }
}

/// Those of `tensors`, which are in order, that a pointer may be for.
fn tensors_at(tensors: &[Range<u64>], pointer: u64, source: Source) -> Vec<Range<u64>> {
    let next = tensors.partition_point(|tensor| tensor.end <= pointer);
    let is_inside = tensors
        .get(next)
        .is_some_and(|tensor| tensor.start <= pointer);
    let (first, lead) = match source {
        Source::Memory | Source::Doubtful => (next, 0),
        Source::Parameter if is_inside => (next, LEAD_BYTES),
        Source::Parameter => (
            tensors.partition_point(|tensor| tensor.end < pointer),
            LEAD_BYTES,
        ),
    };
    let near = tensors[first..].iter();
    near.take_while(|tensor| tensor.start <= pointer + lead)
        .cloned()
        .collect()
}

/// The parts of `wanted` that lie in none of `covered`, which are in order.
fn without(wanted: &Range<u64>, covered: &[Range<u64>]) -> Vec<Span> {
    let first = covered.partition_point(|part| part.end <= wanted.start);
    let overlapping = covered[first..]
        .iter()
        .take_while(|part| part.start < wanted.end);
    let (mut parts, mut start) = (Vec::new(), wanted.start);
    for part in overlapping.chain([&(wanted.end..wanted.end)]) {
        if start < part.start {
            let length = part.start - start;
            parts.push(Span { start, length });
        }
        start = part.end;
    }
    parts
}

pub fn range(span: &Span) -> Range<u64> {
    span.start..span.start + span.length
}

/// The allocations that hold these addresses, in their order.
pub fn locate(link: &mut Link, addresses: impl IntoIterator<Item = u64>) -> Asked<Vec<Allocation>> {
    let addresses = Vec::from_iter(addresses);
    match addresses.is_empty() {
        true => Ok(Vec::new()),
        false => link.ask(Request::Locate { addresses }),
    }
}

/// The allocations that start `within` these addresses, and that only this GPU uses.
pub fn own_allocations(link: &mut Link, within: Span) -> Asked<Vec<Span>> {
    let all: Vec<Allocation> = link.ask(Request::Allocations { within })?;
    let own = all
        .into_iter()
        .filter(|allocation| allocation.sharer.is_none());
    Ok(own.map(|allocation| allocation.span).collect())
}

fn memory_of(sharer: &Sharer) -> &'static str {
    match sharer {
        Sharer::Host => "the host's memory",
        Sharer::Managed => "managed memory",
        Sharer::OtherGpu => "another GPU's memory",
        Sharer::OtherProcess => "memory that another process shares",
    }
}

/// The refusal of a launch that uses memory to which something else can write.
pub fn shared(sharer: &Sharer) -> Refusal {
    let memory = memory_of(sharer);
    Refusal::Final(format!(
        "it reaches {memory}, and might wait for a write there"
    ))
}

fn too_large(bytes: u64) -> Refusal {
    Refusal::Final(format!(
        "it reaches over the limit of {} GiB for one launch, with an array of {} MiB",
        MOST_LAUNCH_BYTES >> 30,
        bytes >> 20
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_new_is_read() {
        let new = |wanted| Vec::from_iter(without(&wanted, &[10..20, 30..40]).iter().map(range));
        assert_eq!(new(0..50), [0..10, 20..30, 40..50]);
        assert_eq!(new(15..35), vec![20..30; 1]);
        assert!(new(30..40).is_empty());
    }

    #[test]
    fn a_pointer_stands_for_its_tensor_and_not_for_a_large_neighbour() {
        const MIB: u64 = 1 << 20;
        let tensors = [0..8 * MIB, 8 * MIB..16 * MIB, 32 * MIB..40 * MIB];
        let at = |pointer, source| tensors_at(&tensors, pointer, source);
        assert_eq!(at(8 * MIB, Source::Parameter), tensors[1..2]);
        assert_eq!(at(16 * MIB, Source::Parameter), tensors[1..2], "its end");
        assert_eq!(
            at(32 * MIB - 64, Source::Parameter),
            tensors[2..],
            "padding"
        );
        assert!(at(24 * MIB, Source::Parameter).is_empty(), "freed");
        assert!(at(16 * MIB, Source::Memory).is_empty());
    }
}
