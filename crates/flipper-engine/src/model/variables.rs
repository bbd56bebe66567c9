//! An experiment's `globals` and `cluster` in the model.

use std::borrow::Cow;

use flipper_core::plan::{Global, Subject};
use flipper_model::{Contents, MODULE_GLOBALS, Overlay};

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

/// Each `__device__` variable that the experiment names, with its address and its buffer.
fn in_memory(subject: &Subject) -> impl Iterator<Item = (&Global, u64, usize)> {
    let variables = named(subject).filter(|(global, _)| !global.is_constant);
    variables.map(|(global, buffer)| {
        let section = MODULE_GLOBALS + ((global.section as u64) << 32);
        (global, section + global.offset as u64, buffer)
    })
}

/// Starts each `__device__` variable as its buffer.
pub fn set(subject: &Subject, memory: &mut Overlay<'_>) {
    for (global, address, buffer) in in_memory(subject) {
        if let Some(place) = memory.bytes_mut(address, global.size) {
            place.copy_from_slice(&subject.job.buffers[buffer].initial);
        }
    }
}

/// What the experiment asks for that the model cannot give it, if anything.
pub fn obstacle(subject: &Subject, memory: &mut Overlay<'_>) -> Option<String> {
    if subject.job.cluster.is_some_and(|size| size != [1; 3]) {
        return Some("the kernel runs in clusters of blocks".into());
    }
    if subject
        .recording()
        .is_some_and(|recording| recording.launch.cooperative)
    {
        return Some("the launch is cooperative, and the model runs one block at a time".into());
    }
    let mut variables = in_memory(subject);
    let (global, ..) =
        variables.find(|(global, at, _)| memory.bytes_mut(*at, global.size).is_none())?;
    Some(format!("the model does not hold `{}`", global.name))
}

/// What is in the variable that a buffer stands for, if it stands for one.
pub fn left(
    subject: &Subject,
    memory: &mut Overlay<'_>,
    buffer: usize,
) -> Option<Contents<'static>> {
    let (global, address, _) = in_memory(subject).find(|&(.., index)| index == buffer)?;
    Some(Cow::from(memory.bytes_mut(address, global.size)?.to_vec()).into())
}
