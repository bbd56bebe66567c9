//! The kernel's sensitivity control: planting a slowdown no larger than the margin, and detecting it.

use flipper_base::error::Result;
use flipper_core::judge::record::{Record, Trial};
use flipper_core::judge::{BufferTraits, TimingTests, detects};
use flipper_stats::{Timing, median};

use super::comparison::{Compared, TimedCopy, typical_shifts};
use super::order::Order;
use super::runner::Runner;
use crate::instrument::Plant;

/// How the attempts from one start ended.
enum Found {
    /// So many stalls were detected.
    Detected(u64),
    /// What the stalls cost jumped past the margin, or was lost in noise.
    Missed,
    /// A launch failed, even every stall together went unseen, or the clock is too noisy for the
    /// margin. No other start would help.
    Hopeless,
}

struct PlantSearch<'a, 'r> {
    runner: &'a mut Runner<'r>,
    experiment: usize,
    tests: &'a TimingTests<'a>,
    buffers: BufferTraits,
    /// Which of the instructions to start from is being tried.
    start: u64,
    attempts: Vec<Record>,
}

/// Runs the control until it passes, and gives every attempt. The last is the one that counts.
pub fn control(
    runner: &mut Runner<'_>,
    plant: &Plant,
    experiment: usize,
    tests: &TimingTests<'_>,
) -> Result<Vec<Record>> {
    let effort = &tests.plan.effort().plant;
    let mut search = PlantSearch {
        buffers: BufferTraits::of(runner.subject, tests.plan.effort()),
        runner,
        experiment,
        tests,
        start: 0,
        attempts: Vec::new(),
    };
    let mut found = search.climb(plant, effort.attempts)?;
    // Among many warps one stall can reorder them all, at a cost that only trying reveals.
    for plant in plant.other_starts(effort.other_starts) {
        let Found::Missed = found else { break };
        search.start += 1;
        found = search.climb(&plant, effort.other_attempts)?;
        // So many attempts would give luck its chance, so a late find must hold on fresh loads.
        if let Found::Detected(stalls) = found {
            found = match search.attempt(&plant, stalls, effort.other_attempts + 1)? {
                Some(timing) if detects(&timing, tests.margin) => found,
                Some(_) => Found::Missed,
                None => Found::Hopeless,
            };
        }
    }
    Ok(search.attempts)
}

impl PlantSearch<'_, '_> {
    /// The cost that the plant should have.
    fn aim(&self) -> f64 {
        self.tests.plan.effort().plant.aim * self.tests.margin
    }

    /// Seeks a number of stalls whose cost is detected and within the margin.
    fn climb(&mut self, plant: &Plant, attempts: u64) -> Result<Found> {
        let Some(mut stalls) = self.size(plant)? else {
            return Ok(Found::Hopeless);
        };
        let margin = self.tests.margin;
        let (mut too_few, mut too_many) = (0, plant.largest() + 1);
        for attempt in 1..=attempts {
            let Some(timing) = self.attempt(plant, stalls, attempt)? else {
                return Ok(Found::Hopeless);
            };
            if detects(&timing, margin) {
                return Ok(Found::Detected(stalls));
            }
            if self.runner.clock().is_too_noisy(timing.interval, margin) {
                return Ok(Found::Hopeless);
            }
            match timing.estimate.abs() > margin {
                true => too_many = stalls,
                false => too_few = stalls,
            }
            let scale = (self.aim() / timing.estimate.abs()).clamp(0.25, 4.0);
            stalls = match (stalls as f64 * scale) as u64 {
                scaled if too_few < scaled && scaled < too_many => scaled,
                _ => too_few.midpoint(too_many).min(2 * stalls),
            };
            if stalls == too_few {
                break;
            }
        }
        Ok(match too_few == plant.largest() {
            true => Found::Hopeless,
            false => Found::Missed,
        })
    }

    /// Tests a plant as a mutant is tested, and keeps the attempt.
    fn attempt(&mut self, plant: &Plant, stalls: u64, attempt: u64) -> Result<Option<Timing>> {
        let mut comparison = self.comparison(plant, stalls, attempt, Compared::First);
        let mut trial = Trial::default();
        comparison.run(self.runner, self.tests, &mut trial, |times| {
            times.typical.conclusion
        })?;
        let timing = self.tests.planted(&trial).ok();
        self.keep(&comparison, stalls, trial);
        Ok(timing)
    }

    /// So many stalls as cost nearly the aim and no more, or failing that the fewest that cost anything.
    /// That has to be measured: a stall in a loop counts many times, and one behind a load not at
    /// all. It gives `None` if no stall fits, or a launch stopped.
    fn size(&mut self, plant: &Plant) -> Result<Option<u64>> {
        let clock = self.runner.clock();
        let (mut low, mut cost_of_low, mut high) = (0, 0.0, plant.largest() + 1);
        // As far below the aim as that is below the margin.
        let enough = self.tests.plan.effort().plant.aim * self.aim();
        while high - low > clock.resolution(low) && cost_of_low < enough {
            let in_proportion = (low as f64 * self.aim() / cost_of_low) as u64;
            let stalls = match low < in_proportion && in_proportion < high {
                true => in_proportion.min(16 * low),
                false => low.midpoint(high).min(4 * low.max(1)),
            };
            match self.quick_cost(plant, stalls)? {
                None => return Ok(None),
                Some(cost) if cost <= self.aim() => (low, cost_of_low) = (stalls, cost),
                Some(_) => high = stalls,
            }
        }
        let stalls = if cost_of_low > 0.0 {
            low
        } else {
            high.min(plant.largest())
        };
        Ok((stalls > 0).then_some(stalls))
    }

    /// Measures only until it is clear on which side of the aim the cost lies.
    fn quick_cost(&mut self, plant: &Plant, stalls: u64) -> Result<Option<f64>> {
        let mut comparison = self.comparison(plant, stalls, 0, Compared::None);
        let (mut trial, mut cost, aim) = (Trial::default(), 0.0, self.aim());
        for &blocks in self.runner.clock().sizing_blocks(self.tests.plan.effort()) {
            comparison.extend(self.runner, &mut trial, blocks)?;
            if trial.stop.is_some() {
                self.keep(&comparison, stalls, trial);
                return Ok(None);
            }
            let shifts = typical_shifts(&trial);
            cost = median(&shifts);
            let bearable = (aim - cost.abs()).abs().max(aim / 4.0) / 2.0;
            if shifts.iter().all(|shift| (shift - cost).abs() <= bearable) {
                break;
            }
        }
        Ok(Some(cost.abs()))
    }

    fn comparison(
        &self,
        plant: &Plant,
        stalls: u64,
        attempt: u64,
        compared: Compared,
    ) -> TimedCopy {
        let order = Order::Plant {
            experiment: self.experiment,
            start: self.start,
            attempt,
        };
        TimedCopy::new(plant.stalled(stalls), order, compared.if_slow(self.buffers))
    }

    fn keep(&mut self, comparison: &TimedCopy, stalls: u64, trial: Trial) {
        let offsets = comparison.copy.words.iter().map(|(offset, _)| offset.0);
        self.attempts.push(Record::Planted {
            experiment: self.experiment,
            stalls,
            offsets: offsets.collect(),
            trial,
        });
    }
}
