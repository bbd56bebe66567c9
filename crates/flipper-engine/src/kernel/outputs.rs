//! Untimed launches for their outputs: on fresh inputs, to bound wrong results, and to settle
//! whether a rare mismatch is the mutant's. The original is launched as often as the mutant.

use std::time::{Duration, Instant};

use flipper_base::error::Result;
use flipper_core::judge::record::Trial;
use flipper_core::judge::{Mismatch, Tests, launches_for};
use flipper_stats::block_order;

use super::fresh::Fresh;
use super::runner::{Purpose, Runner, Turn};
use crate::instrument::Altered;

/// A load's launches double while a block takes less than this, as far as the most.
const BLOCK_TIME: Duration = Duration::from_millis(50);
const MOST_LAUNCHES: usize = 1 << 14;
/// How long a mismatch is pursued, or as many times as long as it took to find if that is more.
const PURSUIT: Duration = Duration::from_secs(10);
const PURSUIT_FACTOR: u32 = 30;
/// Sets these blocks' order apart from that of the timed ones.
const NUMBER_OFFSET: u64 = 1 << 61;

/// The checks of one mutant.
pub struct Checks<'a> {
    pub copy: &'a Altered,
    pub number: u64,
    /// Its timed trial.
    pub timed: &'a Trial,
    /// The fresh inputs that it may be given.
    pub fresh: Option<Fresh>,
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
        let sets = |fresh: Option<Fresh>| fresh.map_or(1, |it| it.sets);
        if self.timed.is_clean() && (self.fresh.is_some() || written) {
            self.add_block(runner, &mut trial, self.fresh, sets(self.fresh), written)?;
        }
        let on_fresh = self.fresh.filter(|_| !trial.is_clean());
        let wanted = launches_for(runner.subject.spec.measure.wrong_one_in);
        let (mut launches, mut give_up) = (sets(on_fresh), None);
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
            self.add_block(runner, &mut trial, on_fresh, launches, false)?;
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

    pub fn add_block(
        &self,
        runner: &mut Runner<'_>,
        trial: &mut Trial,
        fresh: Option<Fresh>,
        launches: usize,
        written: bool,
    ) -> Result<()> {
        let order = block_order(
            runner.subject.seed,
            self.number + NUMBER_OFFSET,
            trial.loads.len() / 4,
        );
        let (inputs, sets) = fresh.map_or(([0; 2], 1), |it| (it.starts, it.sets));
        let purpose = Purpose::Outputs {
            launches,
            sets,
            written,
        };
        let turn = |(arm, inputs)| Turn {
            inputs,
            ..Turn::of(arm, self.copy)
        };
        let turns: Vec<_> = order.into_iter().zip(inputs.repeat(2)).map(turn).collect();
        trial.stop = runner.series(&turns, 0, purpose, |load, _| trial.loads.push(load))?;
        Ok(())
    }
}
