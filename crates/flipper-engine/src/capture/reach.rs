//! Finding and reading all the memory that a launch can reach.
//!
//! Any eight bytes that are an address in one of the program's allocations are taken for a pointer to
//! it: in the parameters, in the module's variables, and in each allocation that is found.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::wire::{Allocation, Bytes, Request, Sharer, Span};
use flipper_core::recording::MOST_LAUNCH_BYTES;

use super::link::{Asked, Link, Refusal};
use super::modules::Kernel;

/// Every GPU's addresses lie in here, and most numbers do not.
const ADDRESSES: Range<u64> = 1 << 32..1 << 57;

/// Some of the program's memory.
pub struct Piece {
    pub span: Span,
    pub before: Vec<u8>,
    /// Empty until the launch has ended, and for a constant.
    pub after: Vec<u8>,
}

/// All that a launch starts from.
pub struct Reached {
    pub parameters: Vec<Vec<u8>>,
    /// As the kernel lists them.
    pub variables: Vec<Piece>,
    pub allocations: Vec<Piece>,
}

impl Reached {
    /// Reads it, but for the allocations that start at a `known` address.
    pub fn read(
        link: &mut Link,
        step: u32,
        kernel: &Kernel,
        known: &BTreeSet<u64>,
    ) -> Asked<Reached> {
        let layout = kernel.layout.clone();
        let parameters: Vec<Bytes> = link.ask(Request::Parameters { step, layout })?;
        let mut reached = Reached {
            parameters: parameters.into_iter().map(|it| it.0).collect(),
            variables: Vec::new(),
            allocations: Vec::new(),
        };
        for (name, _) in &kernel.variables {
            let span = link.ask(Request::Variable {
                step,
                name: name.clone(),
            })?;
            let piece = reached.take(link, span)?;
            reached.variables.push(piece);
        }
        // A packed struct may hold a pointer at any multiple of four.
        let halves = reached
            .parameters
            .iter()
            .flat_map(|it| [&it[..], it.get(4..).unwrap_or_default()]);
        let direct = BTreeSet::from_iter(halves.flat_map(addresses));
        let mut found = locate(link, direct.iter().copied())?;
        // One may also point just past an array's end.
        let is_found = |address: &u64| found.iter().any(|it| range(&it.span).contains(address));
        let ends = Vec::from_iter(direct.iter().filter(|it| !is_found(it)).map(|it| it - 1));
        found.extend(locate(link, ends)?);

        let mapped = mapped(link)?;
        let follow = |pieces: &[Piece]| {
            let is_mapped = |address: &u64| {
                mapped
                    .get(mapped.partition_point(|it| it.end <= *address))
                    .is_some_and(|it| it.contains(address))
            };
            BTreeSet::from_iter(
                pieces
                    .iter()
                    .flat_map(|it| addresses(&it.before))
                    .filter(is_mapped),
            )
        };
        found.extend(locate(link, follow(&reached.variables))?);
        let mut known = known.clone();
        while !found.is_empty() {
            let first = reached.allocations.len();
            for allocation in found.into_iter().filter(|it| known.insert(it.span.start)) {
                let piece = reached.take(link, own(allocation)?)?;
                reached.allocations.push(piece);
            }
            found = locate(link, follow(&reached.allocations[first..]))?;
        }
        reached.allocations.sort_by_key(|it| it.span.start);
        Ok(reached)
    }

    pub fn bytes(&self) -> u64 {
        self.pieces().map(|it| it.span.length).sum()
    }

    pub fn pieces(&self) -> impl Iterator<Item = &Piece> {
        self.variables.iter().chain(&self.allocations)
    }

    fn take(&self, link: &mut Link, span: Span) -> Asked<Piece> {
        if self.bytes() + span.length > MOST_LAUNCH_BYTES {
            return Err(Refusal::Final(format!(
                "the allocations that it reaches are over the limit of {} GiB for one launch, with one of {} MiB",
                MOST_LAUNCH_BYTES >> 30,
                span.length >> 20
            )));
        }
        let (before, after) = (link.read(&span)?, Vec::new());
        Ok(Piece {
            span,
            before,
            after,
        })
    }

    /// Reads what the launch left.
    pub fn read_after(&mut self, link: &mut Link, kernel: &Kernel) -> Asked {
        let variables = self.variables.iter_mut().zip(&kernel.variables);
        let written =
            variables.filter_map(|(piece, (_, is_constant))| (!is_constant).then_some(piece));
        for piece in written.chain(&mut self.allocations) {
            piece.after = link.read(&piece.span)?;
        }
        Ok(())
    }
}

pub fn range(span: &Span) -> Range<u64> {
    span.start..span.start + span.length
}

pub fn locate(link: &mut Link, addresses: impl IntoIterator<Item = u64>) -> Asked<Vec<Allocation>> {
    let addresses = Vec::from_iter(addresses);
    match addresses.is_empty() {
        true => Ok(Vec::new()),
        false => link.ask(Request::Locate { addresses }),
    }
}

/// An allocation that nobody else can write to. With any other, a launch might wait for that write.
pub fn own(Allocation { span, sharer }: Allocation) -> Asked<Span> {
    let (memory, other) = match sharer {
        None => return Ok(span),
        Some(Sharer::Host) => ("the host's memory", "the host"),
        Some(Sharer::Managed) => ("managed memory", "the host"),
        Some(Sharer::OtherGpu) => ("another GPU's memory", "that GPU"),
        Some(Sharer::OtherProcess) => ("memory that another process shares", "that process"),
    };
    Err(Refusal::Final(format!(
        "it reaches {memory}, so it might wait for {other}"
    )))
}

fn addresses(bytes: &[u8]) -> impl Iterator<Item = u64> {
    let words = bytes.as_chunks().0.iter().map(|it| u64::from_le_bytes(*it));
    words.filter(|it| ADDRESSES.contains(it))
}

/// The addresses that the process has for any use, in order. The driver keeps the GPU's among them.
fn mapped(link: &mut Link) -> Asked<Vec<Range<u64>>> {
    let Bytes(text) = link.ask(Request::Maps)?;
    let range = |line: &str| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        Some(u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?)
    };
    Ok(String::from_utf8_lossy(&text)
        .lines()
        .filter_map(range)
        .collect())
}
