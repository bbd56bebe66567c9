//! Keeps the host's calls out of the times that events give.
//!
//! If the GPU ran out of queued work, the events would time the host's calls and hide a slower
//! kernel. So the GPU first waits for as long as the host lately needed to stay ahead.

use std::time::{Duration, Instant};

use crate::driver::{Driver, Failure};
use crate::support::Support;

/// The host may take this many times as long as it last did.
const SLACK: f64 = 1.5;
const LONGEST_HEAD_START_NS: f64 = 1e6;
/// Over many calls its pace is steadier.
const PACE_SLACK: f64 = 1.25;
/// Where each launch is timed, the longest wait before a batch, and the wait between its launches.
const LONGEST_HOLD_NS: f64 = 2e6;
const PAUSE_NS: f64 = 4e3;
/// So many batches of empty launches are timed, and each is held for so long while it is queued.
const EMPTY_BATCHES: usize = 3;
const EMPTY_HOLD_NS: f64 = 400e3;

/// Times a batch of launches as a whole, with one pair of events.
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
        let queueing_ns = queueing.as_nanos() as f64;
        let took_ns = driver.nanoseconds(&support.batch_events)?;
        self.head_start_ns = (SLACK * queueing_ns - took_ns).min(LONGEST_HEAD_START_NS);
        Ok(took_ns)
    }
}

/// For launches that each have their own events. A batch is held until all of it has been queued,
/// which takes less than a head start before each launch.
#[derive(Default)]
pub struct Pacer {
    /// How long the host lately took to queue a launch with all that goes with it.
    pace_ns: Option<f64>,
}

impl Pacer {
    /// How long to wait before the launch at this `place` among so many, if that is known.
    pub fn hold_ns(&self, place: usize, launches: usize) -> Option<f64> {
        let pace = self.pace_ns.filter(|_| launches > 1)?;
        Some(match place {
            0 => LONGEST_HOLD_NS.min(PACE_SLACK * pace * launches as f64),
            _ => PAUSE_NS,
        })
    }

    /// Notes how long a batch took to queue. A lone launch says too little.
    pub fn note(&mut self, queueing: Duration, launches: usize) {
        if launches > 1 {
            self.pace_ns = Some(queueing.as_nanos() as f64 / launches as f64);
        }
    }
}

/// Times a kernel that does nothing, in the way that a batch of any other is timed.
pub fn time_empty_launches(driver: &Driver, support: &Support) -> Result<Vec<f64>, Failure> {
    let mut times = Vec::new();
    for _ in 0..EMPTY_BATCHES {
        support.queue_wait_ns(driver, EMPTY_HOLD_NS)?;
        for [start, end] in &support.events {
            support.queue_wait_ns(driver, PAUSE_NS)?;
            driver.queue_event(start)?;
            support.queue_wait_ns(driver, 0.0)?;
            driver.queue_event(end)?;
        }
        driver.synchronize()?;
        for events in &support.events {
            times.push(driver.nanoseconds(events)?);
        }
    }
    Ok(times)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_is_held_for_as_long_as_it_takes_to_queue() {
        let mut pacer = Pacer::default();
        pacer.note(Duration::from_millis(9), 1);
        assert_eq!(pacer.hold_ns(0, 16), None);
        pacer.note(Duration::from_micros(600), 15);
        assert_eq!(pacer.hold_ns(0, 16), Some(800e3));
        assert_eq!(pacer.hold_ns(1, 16), Some(PAUSE_NS));
        assert_eq!(pacer.hold_ns(0, 1), None);
        pacer.note(Duration::from_secs(1), 16);
        assert_eq!(pacer.hold_ns(0, 16), Some(LONGEST_HOLD_NS));
    }
}
