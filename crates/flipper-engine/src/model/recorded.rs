//! A recorded launch's memory in the model, and what the model can tell a capture of the launch.

use std::borrow::Cow;
use std::ops::Range;

use flipper_base::error::Result;
use flipper_code::memory::may_poll;
use flipper_core::plan::Subject;
use flipper_core::recording::{BarrierUse, Barriers};
use flipper_gpu::Region;
use flipper_model::{Contents, End, Options, Overlay, Run};
use flipper_sass::{Offset, Opcode, Word};

use super::Model;

const WORD_BYTES: usize = 16;
/// The warp instructions that a capture spends on one launch.
const BUDGET: u64 = 20_000_000;

/// Maps the regions, with each output as a replay starts it.
pub(super) fn set<'a>(subject: &Subject, regions: &'a [Region], memory: &mut Overlay<'a>) {
    for region in regions {
        memory.map("the recorded memory", region.address, &region.bytes);
    }
    for (index, address) in subject.windows() {
        let initial = &subject.job.buffers[index].initial;
        if let Some(place) = memory.bytes_mut(address, initial.len()) {
            place.copy_from_slice(initial);
        }
    }
}

/// What is in an output, or in the buffer that counts other changes as a GPU does.
pub(super) fn left(
    subject: &Subject,
    regions: &[Region],
    memory: &mut Overlay<'_>,
    buffer: usize,
) -> Option<Contents<'static>> {
    let size = |index: usize| subject.job.buffers[index].initial.len();
    if subject.strays() != Some(buffer) {
        let (_, address) = subject.windows().find(|window| window.0 == buffer)?;
        return Some(Cow::from(memory.bytes_mut(address, size(buffer))?.to_vec()).into());
    }
    let windows = Vec::from_iter(
        subject
            .windows()
            .map(|(index, at)| at..at + size(index) as u64),
    );
    let (mut count, mut highest) = (0u64, 0);
    for region in regions {
        for (start, page) in memory.written_pages(region.address) {
            let words = page
                .chunks(WORD_BYTES)
                .zip(region.bytes[start..].chunks(WORD_BYTES));
            let addresses = (region.address + start as u64..).step_by(WORD_BYTES);
            for (address, (now, was)) in addresses.zip(words) {
                if now != was && !windows.iter().any(|window| window.contains(&address)) {
                    (count, highest) = (count + 1, address);
                }
            }
        }
    }
    Some(Cow::from([count, highest].map(u64::to_le_bytes).concat()).into())
}

/// What the model sees of a recorded launch.
pub struct Footprint {
    pub barriers: Barriers,
    /// `None` unless the model ran it to its end.
    pub barrier_use: Option<BarrierUse>,
    /// The bytes that it writes and that nothing in it depends on, where that is certain.
    pub stored: Option<Vec<Range<u64>>>,
}

pub fn footprint(subject: &Subject, regions: &[Region]) -> Result<Footprint> {
    let model = Model::new(subject, BUDGET).within(regions);
    let program = model.program(&subject.binary.bytes)?;
    let options = Options {
        budget: BUDGET,
        ..Options::default()
    };
    let run = |memory: &mut Overlay<'_>| {
        model
            .launcher
            .run_in(&program, options, "the original", memory)
    };
    let mut memory = model.launcher.memory(&program);
    memory.note_uses();
    let (first, _) = run(&mut memory)?;
    let finished = Some(&first).filter(|run| run.end == End::Finished);
    let ((barriers, barrier_use), uses) = (barriers(subject, finished), memory.uses());

    // Where blocks or warps pass data through memory, a GPU may read what the model's order did not.
    let is_plain = !uses.reads_back && !may_poll(subject.original(), &subject.flow);
    let is_recorded =
        |range: &&Range<u64>| regions.iter().any(|all| all.range().contains(&range.start));
    let stored = Vec::from_iter(uses.unread.iter().filter(is_recorded).cloned());
    let is_written = |(index, at): (usize, u64)| {
        let end = at + subject.job.buffers[index].initial.len() as u64;
        uses.written
            .iter()
            .any(|range| range.start < end && at < range.end)
    };
    if finished.is_none() || !is_plain || !subject.windows().all(is_written) {
        return Ok(Footprint {
            barriers,
            barrier_use,
            stored: None,
        });
    }
    // An atomic reads what it replaces, which only a second run on other values shows.
    let length = |range: &Range<u64>| (range.end - range.start) as usize;
    let mut other = model.launcher.memory(&program);
    for range in &stored {
        let both = other
            .bytes_mut(range.start, length(range))
            .zip(memory.bytes_mut(range.start, length(range)));
        both.into_iter()
            .flat_map(|(start, after)| start.iter_mut().zip(after))
            .for_each(|(start, after)| *start = !*after);
    }
    let (second, _) = run(&mut other)?;
    let agrees = |range: &Range<u64>| {
        other.bytes_mut(range.start, length(range)) == memory.bytes_mut(range.start, length(range))
    };
    let is_same = second.end == End::Finished
        && second.steps == first.steps
        && uses.written.iter().all(agrees);
    Ok(Footprint {
        barriers,
        barrier_use,
        stored: is_same.then_some(stored),
    })
}

fn barriers(subject: &Subject, run: Option<&Run>) -> (Barriers, Option<BarrierUse>) {
    let (mut counts, mut used) = (Barriers::default(), BarrierUse::default());
    let seen = |at: &Offset| run?.coverage.get(at);
    for (at, _) in Word::all(subject.original()) {
        let control = subject.flow.control_of(at);
        if control.is_none_or(|control| control.opcode() != Opcode::Bssy) {
            continue;
        }
        let ran = seen(&at).is_some_and(|coverage| coverage.issued > 0);
        let mut joins = subject.joins.get(&at).into_iter().flatten();
        match ran && joins.any(|join| seen(join).is_some_and(|coverage| coverage.joined > 0)) {
            true => used.split.push(at.0),
            false => used.idle.push(at.0),
        }
        counts.total += 1;
        counts.unknown += usize::from(run.is_none());
        counts.ran += usize::from(ran);
    }
    counts.met_split = used.split.len();
    (counts, run.map(|_| used))
}
