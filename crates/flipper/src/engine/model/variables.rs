//! An experiment's `globals` and `cluster` in the model.

use std::borrow::Cow;
use std::collections::BTreeSet;

use flipper_model::{End, Launch, MODULE_GLOBALS, Memory, Options, Program, Run};
use flipper_sass::Offset;

use crate::plan::{Global, Subject};

/// Each variable that the experiment names, with the index of its buffer.
fn named(subject: &Subject) -> impl Iterator<Item = (&Global, usize)> {
    subject.job.variables.iter().filter_map(|variable| {
        let buffer = variable.buffer?;
        Some((
            subject
                .globals
                .iter()
                .find(|global| global.name == variable.name)?,
            buffer,
        ))
    })
}

/// A cubin as if it had been compiled with the experiment's `__constant__` values.
pub fn with_constants<'i>(subject: &Subject, image: &'i [u8]) -> Cow<'i, [u8]> {
    let mut image = Cow::Borrowed(image);
    for (global, buffer) in named(subject).filter(|(global, _)| global.is_constant) {
        if let Some(start) = global.file_offset {
            image.to_mut()[start..][..global.size]
                .copy_from_slice(&subject.job.buffers[buffer].initial);
        }
    }
    image
}

/// One launch. Each `__device__` variable starts as its buffer, and ends at its buffer's `address`.
/// It gives what [`flipper_model::run_with_lapses`] does.
pub fn run(
    subject: &Subject,
    program: &Program,
    launch: &Launch,
    memory: &mut Memory,
    options: &Options,
    address: impl Fn(usize) -> u64,
) -> (Run, BTreeSet<Offset>) {
    // A run of no steps maps the module's sections.
    let idle = |memory: &mut Memory| {
        flipper_model::run(
            program,
            launch,
            memory,
            &Options {
                budget: 0,
                ..*options
            },
        )
    };
    let unmodelled = |run: Run, cause: String| {
        let end = End::Unmodelled(cause);
        (Run { end, ..run }, BTreeSet::new())
    };
    if subject.job.cluster.is_some_and(|size| size != [1; 3]) {
        return unmodelled(idle(memory), "the kernel runs in clusters of blocks".into());
    }
    let variables: Vec<_> = named(subject)
        .filter(|(global, _)| !global.is_constant)
        .collect();
    let section = |global: &Global| MODULE_GLOBALS + ((global.section as u64) << 32);
    let range = |global: &Global| global.offset..global.offset + global.size;
    for &(global, buffer) in &variables {
        let mapped = idle(memory);
        if matches!(mapped.end, End::Unmodelled(_)) {
            return (mapped, BTreeSet::new());
        }
        let mut bytes = memory.bytes(section(global)).unwrap_or_default().to_vec();
        let Some(place) = bytes.get_mut(range(global)) else {
            return unmodelled(mapped, format!("the model does not hold `{}`", global.name));
        };
        place.copy_from_slice(&subject.job.buffers[buffer].initial);
        memory.map("the module's variables", section(global), bytes);
    }
    let run = flipper_model::run_with_lapses(program, launch, memory, options);
    for (global, buffer) in variables {
        let bytes = memory.bytes(section(global)).unwrap_or_default()[range(global)].to_vec();
        memory.map(&global.name, address(buffer), bytes);
    }
    run
}
