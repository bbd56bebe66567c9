//! The kernel's sensitivity control: planting a slowdown no larger than the margin, and detecting it.

use flipper_base::error::Result;
use flipper_core::judge::record::{Record, Trial};
use flipper_core::judge::{Tests, detects};
use flipper_gpu::Clock;
use flipper_stats::{Timing, median};

use super::comparison::Comparison;
use super::runner::Runner;
use crate::instrument::Plant;

/// The share of the margin to aim for, which leaves room for the error of a quick measurement.
const AIM: f64 = 0.8;
/// A quick measurement takes so many blocks, going on only while they are too scattered.
const CALIBRATION_BLOCKS: [usize; 3] = [3, 9, 24];
const ATTEMPTS: u64 = 5;
/// How many other instructions to start from, and the attempts from each.
const OTHER_STARTS: usize = 8;
const OTHER_ATTEMPTS: u64 = 3;
/// Sets each start's comparison numbers apart from all others in the run.
const START_SHIFT: u32 = 48;

/// How the attempts from one start ended.
enum Outcome {
    /// So many stalls were detected.
    Detected(u64),
    /// What the stalls cost jumped past the margin, or was lost in noise.
    Missed,
    /// A launch failed, even every stall together went unseen, or events are too noisy for the margin.
    /// No other start would help.
    Hopeless,
}

struct Search<'a, 'b> {
    runner: &'a mut Runner<'b>,
    experiment: usize,
    test: &'a Tests<'a>,
    records: Vec<Record>,
}

/// Runs the control until it passes, and gives every attempt. The last is the one that counts.
/// Comparison numbers start at `number`.
pub fn control(
    runner: &mut Runner<'_>,
    plant: &Plant,
    experiment: usize,
    number: u64,
    test: &Tests<'_>,
) -> Result<Vec<Record>> {
    let mut search = Search {
        runner,
        experiment,
        test,
        records: Vec::new(),
    };
    let mut outcome = search.climb(plant, number, ATTEMPTS)?;
    // Among many warps one stall can reorder them all, at a cost that only trying reveals.
    for (start, plant) in (1..).zip(plant.other_starts(OTHER_STARTS)) {
        let Outcome::Missed = outcome else { break };
        let number = number + (start << START_SHIFT);
        outcome = search.climb(&plant, number, OTHER_ATTEMPTS)?;
        // So many attempts would give luck its chance, so a late find must hold on fresh loads.
        if let Outcome::Detected(stalls) = outcome {
            outcome = match search.attempt(&plant, stalls, number + OTHER_ATTEMPTS + 1)? {
                Some(timing) if detects(&timing, test.margin) => outcome,
                Some(_) => Outcome::Missed,
                None => Outcome::Hopeless,
            };
        }
    }
    Ok(search.records)
}

impl Search<'_, '_> {
    /// Seeks a number of stalls whose cost is detected and within the margin.
    fn climb(&mut self, plant: &Plant, number: u64, attempts: u64) -> Result<Outcome> {
        if plant.largest() == 0 {
            return Ok(Outcome::Hopeless);
        }
        let margin = self.test.margin;
        let mut stalls = match calibrate(self.runner, plant, number, AIM * margin)? {
            Ok(stalls) => stalls,
            Err((stalls, trial)) => {
                self.records
                    .push(record(plant, self.experiment, stalls, trial));
                return Ok(Outcome::Hopeless);
            }
        };
        // The stalls that have proved too few to detect, and too many to count.
        let (mut few, mut many) = (0, plant.largest() + 1);
        for attempt in 1..=attempts {
            let Some(timing) = self.attempt(plant, stalls, number + attempt)? else {
                return Ok(Outcome::Hopeless);
            };
            if detects(&timing, margin) {
                return Ok(Outcome::Detected(stalls));
            }
            let [low, high] = timing.interval;
            if self.runner.subject.job.clock == Clock::Events && high.min(-low) > margin / 2.0 {
                return Ok(Outcome::Hopeless);
            }
            if timing.estimate.abs() > margin {
                many = stalls
            } else {
                few = stalls
            }
            let scaled = stalls as f64 * (AIM * margin / timing.estimate.abs()).clamp(0.25, 4.0);
            stalls = match scaled as u64 {
                scaled if few < scaled && scaled < many => scaled,
                _ => few.midpoint(many).min(2 * stalls),
            };
            if stalls == few {
                break;
            }
        }
        Ok(match few == plant.largest() {
            true => Outcome::Hopeless,
            false => Outcome::Missed,
        })
    }

    /// Tests a plant as a mutant is tested, and records it.
    fn attempt(&mut self, plant: &Plant, stalls: u64, number: u64) -> Result<Option<Timing>> {
        let copy = plant.stalled(stalls);
        let mut comparison = Comparison::new(&copy, number).comparing(1);
        comparison.run(self.runner, self.test, |times| times.typical.conclusion)?;
        let trial = comparison.trial;
        let timing = self.test.planted(&trial).ok();
        self.records
            .push(record(plant, self.experiment, stalls, trial));
        Ok(timing)
    }
}

fn record(plant: &Plant, experiment: usize, stalls: u64, trial: Trial) -> Record {
    let offsets = plant
        .stalled(stalls)
        .words
        .iter()
        .map(|(offset, _)| offset.0)
        .collect();
    Record::Planted {
        experiment,
        stalls,
        offsets,
        trial,
    }
}

/// The most stalls that cost no more than `aim`, or failing that the fewest that cost anything.
/// It has to be measured: a stall in a loop counts many times, and one behind a load not at all.
fn calibrate(
    runner: &mut Runner<'_>,
    plant: &Plant,
    number: u64,
    aim: f64,
) -> Result<Result<u64, (u64, Trial)>> {
    let (mut low, mut cost_of_low, mut high) = (0, 0.0, plant.largest() + 1);
    // Events are too noisy to tell sizes apart that differ by less than a quarter, and their blocks
    // are always scattered.
    let by_events = runner.subject.job.clock == Clock::Events;
    let steps = &CALIBRATION_BLOCKS[..CALIBRATION_BLOCKS.len() - usize::from(by_events)];
    while low + 1 + if by_events { low / 4 } else { 0 } < high {
        let stalls = low.midpoint(high).min(4 * low.max(1));
        let copy = plant.stalled(stalls);
        let mut comparison = Comparison::new(&copy, number).comparing(0);
        let mut costs = Vec::new();
        for &blocks in steps {
            comparison.extend(runner, blocks)?;
            if comparison.trial.stop.is_some() {
                return Ok(Err((stalls, comparison.trial)));
            }
            costs = comparison.typical_shifts();
            let centre = median(&costs);
            if costs.iter().all(|cost| {
                2.0 * (cost - centre).abs() <= (aim - centre.abs()).abs().max(aim / 4.0)
            }) {
                break;
            }
        }
        match median(&costs).abs() {
            cost if cost <= aim => (low, cost_of_low) = (stalls, cost),
            _ => high = stalls,
        }
    }
    Ok(Ok(if cost_of_low > 0.0 {
        low
    } else {
        high.min(plant.largest())
    }))
}
