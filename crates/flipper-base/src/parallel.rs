//! Working on several items at once while taking the results in order.

use std::collections::VecDeque;
use std::num::NonZero;
use std::sync::{Mutex, mpsc};
use std::thread;

use crate::error::{Error, Result};

/// Does `aside` on another thread while this one does `here`.
pub fn both<A: Send, B>(aside: impl FnOnce() -> A + Send, here: impl FnOnce() -> B) -> (A, B) {
    thread::scope(|scope| {
        let (aside, here) = (scope.spawn(aside), here());
        let aside = aside.join();
        (
            aside.unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            here,
        )
    })
}

/// The result of `work` for each item.
pub fn map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let threads = thread::available_parallelism().map_or(1, NonZero::get);
    let share = items.len().div_ceil(threads.min(MAX_THREADS)).max(1);
    let of_part = |part: &[T]| Vec::from_iter(part.iter().map(&work));
    thread::scope(|scope| {
        let parts = Vec::from_iter(
            items
                .chunks(share)
                .map(|part| scope.spawn(|| of_part(part))),
        );
        let joined = parts.into_iter().map(|part| part.join());
        (joined.flat_map(|part| part.unwrap_or_else(|panic| std::panic::resume_unwind(panic))))
            .collect()
    })
}

/// Each thread holds a cubin, so this bounds the memory on a machine of many cores.
const MAX_THREADS: usize = 8;
/// How many results for each thread may wait for an earlier one.
const BACKLOG: usize = 8;

/// Calls `work` on each item and `take` on each result, in the items' order, up to the first error.
///
/// Each thread has one `S` that it passes to all of its calls, such as a buffer.
pub fn in_order<'a, T: Sync, S: Default, R: Send>(
    items: &'a [T],
    work: impl Fn(&mut S, &'a T) -> Result<R> + Sync,
    mut take: impl FnMut(R) -> Result<()>,
) -> Result<()> {
    let threads = thread::available_parallelism().map_or(1, NonZero::get);
    let threads = threads.min(MAX_THREADS).min(items.len());
    let (jobs, queue) = mpsc::channel::<(&T, mpsc::SyncSender<Result<R>>)>();
    let queue = Mutex::new(queue);
    let next_job = || queue.lock().ok()?.recv().ok();
    thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                let mut state = S::default();
                while let Some((item, reply)) = next_job() {
                    if reply.send(work(&mut state, item)).is_err() {
                        break;
                    }
                }
            });
        }
        // The threads end when this drops its sender.
        let mut replies = items.iter().map(move |item| {
            let (reply, result) = mpsc::sync_channel(1);
            drop(jobs.send((item, reply)));
            result
        });
        let mut pending: VecDeque<_> = replies.by_ref().take(threads * BACKLOG).collect();
        while let Some(result) = pending.pop_front() {
            take(result.recv().map_err(Error::failed)??)?;
            pending.extend(replies.next());
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_come_in_order_up_to_the_first_error() {
        let items: Vec<u32> = (0..1000).collect();
        let work = |(): &mut (), &item: &u32| match item {
            700.. => Err(Error::usage(item)),
            _ => Ok(item),
        };
        let mut taken = Vec::new();
        let result = in_order(&items, work, |item| {
            taken.push(item);
            Ok(())
        });
        assert_eq!(result.unwrap_err().message, "700");
        assert_eq!(taken, items[..700]);
    }
}
