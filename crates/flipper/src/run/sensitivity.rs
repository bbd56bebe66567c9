//! The sensitivity control: planting a slowdown no larger than the margin, and detecting it.

use flipper_stats::{Block, median};

use super::bench::{Bench, Test};
use crate::error::Result;
use crate::instrument::Plant;
use crate::observation::{Record, Trial};
use crate::verdict::detects;

/// The share of the margin to aim for, which leaves room for the error of a quick measurement.
const AIM: f64 = 0.8;
/// A quick measurement takes so many blocks, going on only while they are too scattered.
const CALIBRATION_BLOCKS: [usize; 3] = [3, 9, 24];
const ATTEMPTS: u64 = 5;

/// Runs the control until it passes, at most five times. Comparison numbers start at `number`.
pub fn control(
    bench: &mut Bench<'_>,
    plant: &Plant,
    experiment: usize,
    number: u64,
    test: Test,
) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    if plant.largest() == 0 {
        return Ok(records);
    }
    let mut stalls = match calibrate(bench, plant, number, AIM * test.margin)? {
        Ok(stalls) => stalls,
        Err((stalls, trial)) => return Ok(vec![record(plant, experiment, stalls, trial)]),
    };
    // The stalls that have proved too few to detect, and too many to count.
    let (mut few, mut many) = (0, plant.largest() + 1);
    for attempt in 1..=ATTEMPTS {
        let trial = bench.compare(&plant.words(stalls), number + attempt, test)?;
        let timing = trial.timing(test.margin, test.comparisons);
        records.push(record(plant, experiment, stalls, trial));
        let Some(timing) = timing.filter(|timing| !detects(timing, test.margin)) else {
            break;
        };
        if timing.estimate.abs() > test.margin {
            many = stalls
        } else {
            few = stalls
        }
        let scaled = stalls as f64 * (AIM * test.margin / timing.estimate.abs()).clamp(0.25, 4.0);
        stalls = match scaled as u64 {
            scaled if few < scaled && scaled < many => scaled,
            _ => few.midpoint(many).min(2 * stalls),
        };
        if stalls == few {
            break;
        }
    }
    Ok(records)
}

fn record(plant: &Plant, experiment: usize, stalls: u64, trial: Trial) -> Record {
    let offsets = plant
        .words(stalls)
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
    bench: &mut Bench<'_>,
    plant: &Plant,
    number: u64,
    aim: f64,
) -> Result<Result<u64, (u64, Trial)>> {
    let (mut low, mut cost_of_low, mut high) = (0, 0.0, plant.largest() + 1);
    while low + 1 < high {
        let stalls = low.midpoint(high).min(4 * low.max(1));
        let (mut trial, mut costs) = (Trial::default(), Vec::new());
        for blocks in CALIBRATION_BLOCKS {
            bench.extend(&mut trial, &plant.words(stalls), number, blocks)?;
            if trial.stop.is_some() {
                return Ok(Err((stalls, trial)));
            }
            costs = trial.blocks().iter().map(Block::difference).collect();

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
