//! Untimed launches for their outputs: on fresh inputs, to bound wrong results, and to settle
//! whether a rare mismatch is the mutant's. The original is launched as often as the mutant.

use std::time::{Duration, Instant};

use flipper_stats::block_order;

use super::runner::{Purpose, Runner, Turn};
use crate::engine::instrument::Altered;
use crate::judge::record::Trial;
use crate::judge::{Mismatch, Tests, launches_for};
use crate::types::error::Result;

/// With two sets, every load of a block can follow one on other inputs, and each arm still has both.
pub const FRESH_SETS: u64 = 2;
/// A load's launches double while a block takes less than this, as far as the most.
const BLOCK_TIME: Duration = Duration::from_millis(50);
const MOST_LAUNCHES: usize = 1 << 14;
/// How long a mismatch is pursued, or as many times as long as it took to find if that is more.
const PURSUIT: Duration = Duration::from_secs(10);
const PURSUIT_FACTOR: u32 = 30;
/// Sets these blocks' order apart from that of the timed ones.
const NUMBER_OFFSET: u64 = 1 << 61;

/// The original on each set of fresh inputs, which makes their references.
pub fn fresh_references(runner: &mut Runner<'_>) -> Result<Trial> {
    let turns = (1..=FRESH_SETS as usize).map(|inputs| Turn {
        inputs,
        ..Turn::ORIGINAL
    });
    let (mut trial, once) = (
        Trial::default(),
        Purpose::Outputs {
            launches: 1,
            written: false,
        },
    );
    trial.stop = runner.series(&Vec::from_iter(turns), 0, once, |load, _| {
        trial.loads.push(load)
    })?;
    Ok(trial)
}

/// The checks of one mutant.
pub struct Checks<'a> {
    pub copy: &'a Altered,
    pub number: u64,
    /// Its timed trial.
    pub timed: &'a Trial,
    /// Whether it may be given the fresh inputs.
    pub fresh: bool,
}

impl Checks<'_> {
    /// `goes_on` is asked between blocks.
    pub fn run(
        &self,
        runner: &mut Runner<'_>,
        tests: &Tests<'_>,
        goes_on: impl Fn() -> bool,
    ) -> Result<Trial> {
        let (start, mut trial) = (Instant::now(), Trial::default());
        let job = &runner.subject.job;
        let written = !job.variables.is_empty() || job.buffers.iter().any(|it| !it.observed);
        if self.timed.is_clean() && (self.fresh || written) {
            self.add_block(
                runner,
                &mut trial,
                self.fresh,
                Purpose::Outputs {
                    launches: 1,
                    written,
                },
            )?;
        }
        let on_fresh = self.fresh && !trial.is_clean();
        let wanted = launches_for(runner.subject.spec.measure.wrong_one_in);
        let (mut launches, mut give_up) = (1, None);
        while trial.stop.is_none() && goes_on() {
            let both = [self.timed, &trial];
            let is_due = match tests.mismatch(&both) {
                Mismatch::None => {
                    both.iter().map(|it| it.mutant_launches()).sum::<usize>() < wanted
                }
                Mismatch::Unproven { .. } => {
                    let limit = || start + PURSUIT.max(PURSUIT_FACTOR * start.elapsed());
                    Instant::now() < *give_up.get_or_insert_with(limit)
                }
                Mismatch::Mutants | Mismatch::Originals => false,
            };
            if !is_due {
                break;
            }
            let block_start = Instant::now();
            self.add_block(
                runner,
                &mut trial,
                on_fresh,
                Purpose::Outputs {
                    launches,
                    written: false,
                },
            )?;
            let agreed = trial
                .loads
                .iter()
                .rev()
                .take(4)
                .all(|it| it.differences.is_empty());
            if agreed && block_start.elapsed() < BLOCK_TIME {
                launches = MOST_LAUNCHES.min(2 * launches);
            }
        }
        Ok(trial)
    }

    fn add_block(
        &self,
        runner: &mut Runner<'_>,
        trial: &mut Trial,
        fresh: bool,
        purpose: Purpose,
    ) -> Result<()> {
        let order = block_order(
            runner.subject.seed,
            self.number + NUMBER_OFFSET,
            trial.loads.len() / 4,
        );
        let inputs = if fresh { [1, 2, 1, 2] } else { [0; 4] };
        let turn = |(arm, inputs)| Turn {
            inputs,
            ..Turn::of(arm, self.copy)
        };
        let turns: Vec<_> = order.into_iter().zip(inputs).map(turn).collect();
        trial.stop = runner.series(&turns, 0, purpose, |load, _| trial.loads.push(load))?;
        Ok(())
    }
}
