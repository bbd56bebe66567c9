//! Asynchronous copies and mbarriers.

use flipper_sass::op::Operand;

use super::access::{Address, size};
use super::{Context, Execute, Operands};
use crate::End;
use crate::copies::{Deferred, Effect};
use crate::lanes::{self, EVERY_LANE};
use crate::mbarrier::{self, Change};
use crate::races::{self, Watch};
use crate::spaces::Space;

impl Context<'_> {
    fn warp(&self) -> usize {
        self.first_thread as usize / 32
    }

    fn defer(
        &mut self,
        lanes: u32,
        addresses: [u64; 32],
        bytes: usize,
        effect: Effect,
    ) -> Result<(), End> {
        let number = self.spaces.watch.as_mut().map_or(0, Watch::issue_copy);
        if let Effect::Copy(_, data) = &effect {
            for lane in lanes::each(lanes) {
                let (at, copy) = (addresses[lane] as u32, races::Effect::Copy(data[lane]));
                (self.spaces).note(Space::Shared, lane, at.into(), bytes, copy);
            }
        }
        let deferred = Deferred {
            warp: self.warp(),
            number,
            lanes,
            addresses: addresses.map(|at| at as u32),
            effect,
        };
        if !self.options.schedule.late_copies {
            return deferred.land(&mut self.spaces);
        }
        // A bad address is a fault even if nothing ever waits for the copy.
        for lane in lanes::each(lanes) {
            let at = addresses[lane];
            (self.spaces)
                .unwatched(|spaces| spaces.update(Space::Shared, lane, at, bytes, |old| old))?;
        }
        self.copies.defer(self.warp(), deferred, &mut self.spaces)
    }
}

/// LDGSTS. Where its predicate fails it copies zeros. With `.ZFILL`, the low bits of the source's
/// address say how many of the last bytes are zeros.
pub(super) fn copy(o: &mut Operands<'_>) -> Option<Execute> {
    let ((bytes, _), is_partial) = (size(o), o.has("ZFILL"));
    let (to, from) = (
        Address::in_space(o, Space::Shared)?,
        Address::in_space(o, Space::Global)?,
    );
    let reads = o.condition()?;
    Some(Box::new(move |registers, context, mask| {
        let (sources, mut data) = (from.of_lanes(registers), Box::new([0; 32]));
        for lane in lanes::each(mask & registers.test(reads)) {
            let at = sources[lane];
            let mut load = |at, bytes| context.spaces.load(Space::Global, lane, at, bytes);
            match at % bytes as u64 {
                zeros @ 1.. if is_partial => {
                    for byte in 0..bytes as u64 - zeros {
                        data[lane] |= load(at - zeros + byte, 1)? << (8 * byte);
                    }
                }
                _ => data[lane] = load(at, bytes)?,
            }
        }
        context.defer(
            mask,
            to.of_lanes(registers),
            bytes,
            Effect::Copy(bytes, data),
        )
    }))
}

/// UBLKCP copies a number of 16-byte pieces. Into shared memory, it then tells the mbarrier whose
/// address is in the register after the destination's. Out of it, it is done at once.
pub(super) fn copy_in_bulk(o: &mut Operands<'_>) -> Option<Execute> {
    let is_inward = o.has("S.G");
    let mut pointer = |words| {
        let register = o.take(|operand| match operand {
            Operand::Address { base, .. } => Some(base),
            _ => None,
        })?;
        o.in_register(register, words)
    };
    let inputs = [pointer(2)?, pointer(1 + u16::from(is_inward))?, o.word()?];
    Some(Box::new(move |registers, context, _| {
        let [to, from, pieces] = inputs.each_ref().map(|input| registers.read(input).wide(0));
        let bytes = 16 * (pieces & 0xffff);
        for offset in (0..bytes).step_by(16) {
            let (to, from) = (to.wrapping_add(offset), from.wrapping_add(offset));
            if !is_inward {
                let piece = context.spaces.load(Space::Shared, 0, from, 16)?;
                context.spaces.update(Space::Global, 0, to, 16, |_| piece)?;
            } else if offset % 512 == 0 {
                let (mask, mut data) = (
                    lanes::such_that(|lane| offset + 16 * (lane as u64) < bytes),
                    Box::new([0; 32]),
                );
                let each =
                    |start: u64| std::array::from_fn(|lane| start.wrapping_add(16 * lane as u64));
                let sources: [u64; 32] = each(from);
                for lane in lanes::each(mask) {
                    data[lane] = context.spaces.load(Space::Global, 0, sources[lane], 16)?;
                }
                context.defer(mask, each(to), 16, Effect::Copy(16, data))?;
            }
        }
        let change = Change {
            bytes: -(bytes as i64),
            ..Change::default()
        };
        context.defer(is_inward.into(), [to >> 32; 32], 8, Effect::Signal(change))
    }))
}

/// LDGDEPBAR.
pub(super) fn commit(scoreboard: u8) -> Execute {
    Box::new(move |_, context, _| {
        context
            .copies
            .commit(context.warp(), scoreboard, &mut context.spaces)
    })
}

/// DEPBAR.
pub(super) fn wait(o: &mut Operands<'_>) -> Option<Execute> {
    let scoreboard = o.name()?.strip_prefix("SB")?.parse().ok()?;
    let left = o.immediate()? as usize;
    Some(Box::new(move |_, context, _| {
        context
            .copies
            .wait(context.warp(), scoreboard, left, &mut context.spaces)?;
        if let Some(watch) = &mut context.spaces.watch {
            watch.await_copies();
        }
        Ok(())
    }))
}

/// ARRIVES.
pub(super) fn signal(o: &mut Operands<'_>) -> Option<Execute> {
    let change = Change {
        arrivals: o.has("ARVCNT").into(),
        drops: false,
        bytes: -i64::from(o.has("TRANSCNT")),
    };
    let address = Address::take(o)?;
    Some(Box::new(move |registers, context, mask| {
        context.defer(mask, address.of_lanes(registers), 8, Effect::Signal(change))
    }))
}

/// SYNCS.EXCH, which sets an mbarrier up.
pub(super) fn exchange(o: &mut Operands<'_>) -> Option<Execute> {
    let (to, address, value) = (o.outputs(2)?, Address::take(o)?, o.integer(2)?);
    Some(Box::new(move |registers, context, _| {
        let (at, new) = (
            address.of_lanes(registers)[0],
            registers.read(&value).wide(0),
        );
        context.copies.signal(at as u32, &mut context.spaces)?;
        let old = context
            .spaces
            .update(Space::Shared, 0, at, 8, |_| new.into())?;
        registers.fill(to, old as u64, EVERY_LANE);
        Ok(())
    }))
}

/// A lane's arrivals and bytes, from its operand.
type Counts = fn(u32) -> (u32, i64);

/// SYNCS.ARRIVE gives the bits from before. With `.TMASK` it gives the upper half from before any
/// lane, and below that the lanes that named the same mbarrier.
pub(super) fn arrive(o: &mut Operands<'_>) -> Option<Execute> {
    let kinds: [(&str, Counts); 5] = [
        ("A1T0", |_| (1, 0)),
        ("A0T1", |_| (0, 1)),
        ("A0TR", |bytes| (0, bytes.into())),
        ("A0TX", |bytes| (0, -i64::from(bytes))),
        ("ART0", |count| (count, 0)),
    ];
    let counts = o.pick(&kinds).unwrap_or(|bytes| (1, bytes.into()));
    let (drops, names_lanes) = (o.has("OPTOUT"), o.has("TMASK"));
    let (to, address, operand) = (o.outputs::<2>(2)?, Address::take(o)?, o.word()?);
    Some(Box::new(move |registers, context, mask| {
        let (operands, mut tokens) = (registers.read(&operand).words(), [0; 32]);
        for (at, alike) in lanes::partition(address.of_lanes(registers), mask) {
            for lane in lanes::each(alike) {
                let (arrivals, bytes) = counts(operands[lane]);
                let change = Change {
                    arrivals,
                    drops,
                    bytes,
                };
                tokens[lane] = change.apply(&mut context.spaces, lane, at)?;
                if let Some(watch) = &mut context.spaces.watch {
                    watch.arrive_at_mbarrier(lane, at, change.ends_phase(tokens[lane]));
                }
                if names_lanes {
                    tokens[lane] = tokens[lanes::first(alike)] >> 32 << 32 | u64::from(alike);
                }
            }
        }
        registers.write(to[0], &tokens.map(|token| token as u32), mask);
        registers.write(to[1], &tokens.map(|token| (token >> 32) as u32), mask);
        Ok(())
    }))
}

/// SYNCS.PHASECHK. It never blocks: a wait that fails is one whose time ran out.
pub(super) fn check_phase(o: &mut Operands<'_>) -> Option<Execute> {
    let (flag, address, token) = (o.flag(), Address::take(o)?, o.word()?);
    Some(Box::new(move |registers, context, mask| {
        let (tokens, mut over) = (registers.read(&token).words(), 0);
        for (at, alike) in lanes::partition(address.of_lanes(registers), mask) {
            context.copies.signal(at as u32, &mut context.spaces)?;
            let bits = context
                .spaces
                .load(Space::Shared, lanes::first(alike), at, 8)? as u64;
            over |= alike & lanes::such_that(|lane| mbarrier::is_over(bits, tokens[lane]));
            if let Some(watch) = &mut context.spaces.watch {
                watch.pass_mbarrier(over & alike, at);
            }
        }
        context.is_waiting = over != mask;
        registers.set(flag, over, mask);
        Ok(())
    }))
}
