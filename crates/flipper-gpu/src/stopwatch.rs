//! Times a batch of launches as a whole, with one pair of events.
//!
//! If the GPU ran out of queued work, the events would time the host's calls and hide a slower
//! kernel. So the GPU first waits for as long as the host lately needed to stay ahead.

use std::time::{Duration, Instant};

use crate::driver::{Driver, Failure};
use crate::support::Support;

/// The host may take this many times as long as it last did.
const SLACK: f64 = 1.5;
const LONGEST_HEAD_START_NS: f64 = 1e6;

#[derive(Default)]
pub struct Stopwatch {
    head_start_ns: f64,
    started: Option<Instant>,
    /// How long the host took to queue the batch that has yet to be read.
    queueing: Option<Duration>,
}

impl Stopwatch {
    pub fn give_head_start(&self, driver: &Driver, support: &Support) -> Result<(), Failure> {
        match self.head_start_ns > 0.0 {
            true => support.queue_wait_ns(driver, self.head_start_ns),
            false => Ok(()),
        }
    }

    pub fn start(&mut self, driver: &Driver, support: &Support) -> Result<(), Failure> {
        self.started = Some(Instant::now());
        driver.queue_event(&support.batch_events[0])
    }

    /// Does nothing unless it was started.
    pub fn stop(&mut self, driver: &Driver, support: &Support) -> Result<(), Failure> {
        let Some(started) = self.started.take() else {
            return Ok(());
        };
        driver.queue_event(&support.batch_events[1])?;
        self.queueing = Some(started.elapsed());
        Ok(())
    }

    /// The nanoseconds of a batch that has ended, or 0 if it was not timed.
    pub fn read(&mut self, driver: &Driver, support: &Support) -> Result<f64, Failure> {
        let Some(queueing) = self.queueing.take() else {
            return Ok(0.0);
        };
        let took = driver.nanoseconds(&support.batch_events)?;
        let lead = SLACK * queueing.as_nanos() as f64 - took;
        self.head_start_ns = lead.min(LONGEST_HEAD_START_NS);
        Ok(took)
    }
}
