//! Following a run from outside, and stopping it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use flipper_base::error::Result;

/// News of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event<'a> {
    /// So many of the mutants that were left at the start have been tested.
    Progress {
        /// How many have been tested.
        done: usize,
        /// How many there are.
        total: usize,
    },
    /// A short step begins, such as one mutant.
    Step(&'a str),
    /// A long stage of a workload begins.
    Stage(&'a str),
}

#[derive(Clone)]
pub struct Monitor {
    pub listener: Arc<dyn Fn(Event<'_>) + Send + Sync>,
    /// Setting it ends the run with an error, and leaves a bundle that can be resumed.
    pub cancelled: Arc<AtomicBool>,
}

impl Default for Monitor {
    fn default() -> Monitor {
        Monitor {
            listener: Arc::new(|_| {}),
            cancelled: Arc::default(),
        }
    }
}

impl Monitor {
    pub fn tell(&self, event: Event<'_>) {
        (self.listener)(event)
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }

    /// An error once the run has been cancelled.
    pub fn check(&self) -> Result<()> {
        match self.is_cancelled() {
            true => Err(flipper_gpu::Error::Cancelled.into()),
            false => Ok(()),
        }
    }
}
