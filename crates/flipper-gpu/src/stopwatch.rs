//! Keeps the host's calls out of the times that events give.
//!
//! If the GPU ran out of queued work, the events would time the host's calls and hide a slower
//! kernel. So the GPU first waits for as long as the host lately needed to stay ahead.

use std::time::{Duration, Instant};

use crate::driver::{Driver, Failure};
use crate::graph::queue_placeholder;
use crate::support::Support;

/// The host may take this many times as long as it last did.
const SLACK: f64 = 1.5;
/// Over many calls its pace is steadier.
const PACE_SLACK: f64 = 1.25;
const LONGEST_HEAD_START_NS: f64 = 1e6;
/// The hold before a pair of graphs starts at this, and changes by at most a factor with each load.
const FIRST_GRAPH_HOLD_NS: f64 = 90e3;
const GROWTH: f64 = 1.25;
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
    graph_hold: GraphHold,
    started: Option<Instant>,
    /// How long the host took to queue the batch that has yet to be read.
    queueing: Option<Duration>,
    /// Its first graph, if it went as a pair of them.
    opening: Option<Opening>,
}

/// How long the GPU waits before a pair of graphs.
struct GraphHold {
    nanoseconds: f64,
}

/// The first graph of a pair.
#[derive(Clone, Copy)]
struct Opening {
    queueing_ns: f64,
    /// Its share of the launches.
    share: f64,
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

    /// Keeps the GPU busy while the host queues a pair of graphs.
    pub fn hold_for_graphs(&self, driver: &Driver, support: &Support) -> Result<(), Failure> {
        support.queue_wait_ns(driver, self.graph_hold.nanoseconds)
    }

    /// Notes that the first graph of a pair is queued, with this `share` of the launches.
    pub fn note_opening(&mut self, share: f64) {
        self.opening = self.started.map(|started| Opening {
            queueing_ns: started.elapsed().as_nanos() as f64,
            share,
        });
    }

    /// The nanoseconds of a batch that has ended, or 0 if it was not timed.
    pub fn read(&mut self, driver: &Driver, support: &Support) -> Result<f64, Failure> {
        let Some(queueing) = self.queueing.take() else {
            return Ok(0.0);
        };
        let queueing_ns = queueing.as_nanos() as f64;
        let took_ns = driver.nanoseconds(&support.batch_events)?;
        self.head_start_ns = match self.opening.take() {
            Some(opening) => {
                self.graph_hold.adapt(opening, queueing_ns, took_ns);
                0.0
            }
            None => (SLACK * queueing_ns - took_ns).min(LONGEST_HEAD_START_NS),
        };
        Ok(took_ns)
    }
}

impl Default for GraphHold {
    fn default() -> GraphHold {
        GraphHold {
            nanoseconds: FIRST_GRAPH_HOLD_NS,
        }
    }
}

impl GraphHold {
    /// The first graph must be queued when the hold ends, and the second when the first ends.
    fn adapt(&mut self, opening: Opening, queueing_ns: f64, took_ns: f64) {
        let for_opening = SLACK * opening.queueing_ns;
        let for_rest = PACE_SLACK * queueing_ns - opening.share * took_ns;
        let needed = for_opening.max(for_rest).min(LONGEST_HEAD_START_NS);
        self.nanoseconds = needed.clamp(self.nanoseconds / GROWTH, self.nanoseconds * GROWTH);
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
            queue_placeholder(driver, support)?;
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

    /// The hold that many loads lead to, if the host takes 14 µs for the first 5 launches and 46 µs
    /// for all 15. Whenever the GPU has to wait for the host, that counts in the batch's time.
    fn settled_hold(first_hold_ns: f64, launch_ns: f64) -> f64 {
        let (opening_ns, all_ns) = (14e3, 46e3);
        let mut hold = GraphHold {
            nanoseconds: first_hold_ns,
        };
        for _ in 0..30 {
            let opening_ends = hold.nanoseconds.max(opening_ns) + 5.0 * launch_ns;
            let took = opening_ends.max(all_ns) + 10.0 * launch_ns - hold.nanoseconds;
            let opening = Opening {
                queueing_ns: opening_ns,
                share: 1.0 / 3.0,
            };
            hold.adapt(opening, all_ns, took);
        }
        hold.nanoseconds
    }

    #[test]
    fn the_gpu_soon_waits_for_neither_graph_and_is_held_no_longer_than_that_takes() {
        for first_hold in [1e3, FIRST_GRAPH_HOLD_NS, LONGEST_HEAD_START_NS] {
            for launch in [2e3, 5e3, 11e3, 500e3] {
                let hold = settled_hold(first_hold, launch);
                let spare = (hold - 14e3).min(hold + 5.0 * launch - 46e3);
                assert!((7e3..12e3).contains(&spare), "{launch} ns: {spare} ns");
            }
        }
    }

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
