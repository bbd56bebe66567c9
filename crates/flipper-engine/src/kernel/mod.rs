//! Running kernels. For each mutant the judge chooses a step, `steps` performs it, and that repeats
//! until the mutant is recorded.

mod ahead;
mod baseline;
mod comparison;
mod delays;
mod delivery;
mod fresh;
pub mod noise;
mod order;
mod probes;
mod queue;
mod references;
mod route;
mod runner;
mod sensitivity;
mod steps;
mod stint;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use flipper_base::error::{Error, Result};
use flipper_core::plan::{Plan, Subject};
use flipper_gpu::Gpu;

use super::{Monitor, Recorder};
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
    let next = AtomicUsize::new(recorder.judge.stints());
    let queue = &Queue::new(plan, recorder, monitor);
    // A new worker has other addresses and may have other times, so it starts a new stint.
    let work = |place: usize, mut gpu: Option<&mut Gpu>| {
        let (mut fruitless, mut done) = (0, 0);
        loop {
            let stint = next.fetch_add(1, Ordering::Relaxed);
            let ended = stint::run(queue, stint, place == 0, subjects, gpu.as_deref_mut());
            let is_stuck = std::mem::replace(&mut done, queue.done()) == done;
            fruitless = if is_stuck { fruitless + 1 } else { 0 };
            match ended {
                Err(error)
                    if was_killed(&error)
                        && fruitless < plan.effort().batches.fruitless_workers =>
                {
                    log::warn!("{error}; trying again with a new one");
                    queue.give_back();
                }
                ended => return ended.inspect_err(|_| queue.stop()),
            }
        }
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

fn was_killed(error: &Error) -> bool {
    let cause = error
        .source
        .as_ref()
        .and_then(|source| source.downcast_ref());
    matches!(cause, Some(flipper_gpu::Error::Killed(_)))
}
