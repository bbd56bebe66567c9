//! Running kernels: baseline, controls, then mutants, each recorded as it ends.

mod procedure;
mod queue;
mod runner;
mod sensitivity;

use std::thread;

use flipper_gpu::Gpu;

use super::{Monitor, Recorder};
use crate::plan::{Plan, Subject};
use crate::types::error::Result;
use queue::Queue;

/// Runs all that the judge has not yet seen, on the GPUs if there are any. They draw mutants from
/// one queue.
pub(super) fn execute<'p>(
    plan: &'p Plan,
    subjects: &[Subject],
    (first, others): (Option<&mut Gpu>, Vec<Gpu>),
    recorder: &mut Recorder<'p>,
    monitor: &Monitor,
) -> Result<()> {
    let next = recorder.judge.stints();
    let queue = &Queue::new(plan, recorder, monitor);
    let work = |place: usize, gpu: Option<&mut Gpu>| {
        procedure::run(queue, next + place, place == 0, subjects, gpu).inspect_err(|_| queue.stop())
    };
    thread::scope(|scope| {
        let images = queue.bundle.map(|bundle| {
            scope.spawn(|| {
                bundle
                    .keep_images(plan, subjects)
                    .inspect_err(|_| queue.stop())
            })
        });
        let others = (1..).zip(others);
        let others =
            others.map(|(place, mut gpu)| scope.spawn(move || work(place, Some(&mut gpu))));
        let threads: Vec<_> = others.chain(images).collect();
        let own = work(0, first);
        let joined = threads.into_iter().map(|thread| {
            thread
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        joined.fold(own, Result::and)
    })
}
