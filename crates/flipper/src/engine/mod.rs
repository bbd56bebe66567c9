//! Carrying a plan out: baseline, controls, then mutants, each recorded as it ends.

mod bench;
pub mod campaign;
mod instrument;
mod ledger;
mod predict;
mod sensitivity;
mod stint;
mod variables;
pub mod workload;

use std::thread;

use flipper_gpu::Gpu;

pub use predict::{Model, ending};

use crate::bundle::Bundle;
use crate::judge::Judge;
use crate::plan::{Plan, Subject};
use crate::types::error::Result;
use ledger::Ledger;

/// Runs all that the judge has not yet seen, on the GPUs if there are any, and tells it of each
/// observation. The GPUs draw mutants from one queue.
pub fn execute<'a>(
    plan: &'a Plan,
    subjects: &[Subject<'_>],
    (first, others): (Option<&mut Gpu>, Vec<Gpu>),
    bundle: &Bundle,
    judge: &mut Judge<'a>,
) -> Result<()> {
    let next = judge.stints();
    let ledger = &Ledger::new(plan, bundle, judge);
    let work = |place: usize, gpu: Option<&mut Gpu>| {
        stint::run(ledger, next + place, place == 0, subjects, gpu).inspect_err(|_| ledger.stop())
    };
    thread::scope(|scope| {
        let mut threads = vec![scope.spawn(|| {
            bundle
                .keep_images(plan, subjects)
                .inspect_err(|_| ledger.stop())
        })];
        threads.extend(
            (1..)
                .zip(others)
                .map(|(place, mut gpu)| scope.spawn(move || work(place, Some(&mut gpu)))),
        );
        let own = work(0, first);
        let joined = threads.into_iter().map(|thread| {
            thread
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        joined.fold(own, Result::and)
    })
}
