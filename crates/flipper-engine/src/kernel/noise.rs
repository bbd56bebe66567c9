//! Measuring how much an original differs from itself, before a plan's margins are fixed.

use std::time::Instant;

use flipper_base::error::Result;
use flipper_core::judge::record::Trial;
use flipper_core::plan::{Effort, Experiment, Noise, Subject};
use flipper_gpu::Gpu;
use flipper_stats::{Block, median};

use super::comparison::{Compared, TimedCopy};
use super::order::Order;
use super::runner::Runner;
use crate::instrument::Altered;

/// `None` if the original fails, which the run itself will then record.
pub fn measure(
    gpu: &mut Gpu,
    subject: &Subject,
    planned: &Experiment,
    effort: &Effort,
) -> Result<Option<Noise>> {
    let clock_khz = gpu.device().clock_khz;
    let mut runner = Runner::new(gpu, subject, &subject.memory()?, Vec::new());
    if !runner.baseline()?.is_clean() {
        return Ok(None);
    }
    let mut comparison = TimedCopy::new(Altered::default(), Order::Noise, Compared::All);
    let (mut trial, mut noise, start) = (Trial::default(), None, Instant::now());
    let is_slight = |noise: Noise| {
        noise.spread <= effort.noise.slight_share * planned.margin(noise.time, clock_khz)
    };
    for blocks in effort.noise.blocks {
        comparison.extend(&mut runner, &mut trial, blocks)?;
        noise = of(&trial, start.elapsed().as_secs_f64());
        if noise.is_none_or(is_slight) {
            break;
        }
    }
    Ok(noise)
}

fn of(trial: &Trial, seconds: f64) -> Option<Noise> {
    let time = trial
        .median()
        .filter(|&time| time > 0.0 && trial.is_clean())?;
    let whole = trial.loads.iter().map(|load| load.whole_ns.map(f64::from));
    let whole_kernel_percent = whole.collect::<Option<Vec<f64>>>().map_or(0.0, |times| {
        let blocks = trial.blocks_of(|load| Vec::from_iter(load.whole_ns.map(f64::from)));
        100.0 * spread(&blocks) / median(&times)
    });
    Some(Noise {
        time,
        spread: spread(&trial.blocks()),
        whole_kernel_percent,
        load_seconds: seconds / trial.loads.len() as f64,
    })
}

/// The size of difference that three blocks in four stay within.
fn spread(blocks: &[Block]) -> f64 {
    let mut sizes = Vec::from_iter(blocks.iter().map(|block| block.difference().abs()));
    sizes.sort_by(f64::total_cmp);
    sizes[(3 * sizes.len()).div_ceil(4) - 1]
}
