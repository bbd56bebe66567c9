//! Mutants whose outputs and masks are compared, and not their times. That takes no control, so it is
//! quick. It can show an effect, and never that there is none.

use flipper_base::error::Result;
use flipper_base::parallel;
use flipper_core::judge::Mismatch;
use flipper_core::judge::record::{Observed, Record, Trial};
use flipper_core::plan::Mutant;
use flipper_stats::Arm;

use super::outputs::Checks;
use super::procedure::{OnGpu, Work};
use super::runner::{Purpose, Runner, Turn};
use crate::instrument::Altered;

const LAUNCHES: usize = 4;
const LOAD: Purpose = Purpose::Outputs {
    launches: LAUNCHES,
    sets: 1,
    written: false,
};
/// A difference is given up after so many loads in a row have not shown it.
const PATIENCE: usize = 32;

impl<'a> Work<'a, '_, '_> {
    /// The model runs ahead on other threads, as a change of class can take it dozens of runs.
    pub fn compare(&self, mutants: &[&Mutant], gpu: &mut OnGpu<'a>) -> Result<()> {
        let rehearse = |(): &mut (), mutant: &&Mutant| match mutant.is_harmless() {
            true => Ok(None),
            false => self.predict(mutant),
        };
        let mut launching = mutants.iter();
        parallel::in_order(mutants, rehearse, |model| {
            let Some(mutant) = launching.next().filter(|_| self.is_open()) else {
                return Ok(());
            };
            let mut observed = Observed::new(mutant.id, model, None);
            if self.withheld(mutant, observed.model.as_ref()).is_none() {
                self.launch(mutant, &mut observed, &mut gpu.runner)?;
            }
            self.record(Record::Mutant(observed))?;
            self.recheck(&mut gpu.runner)
        })
    }

    /// One load, and if that differs, blocks of both arms until it is known whose doing that is.
    fn launch(
        &self,
        mutant: &Mutant,
        observed: &mut Observed,
        runner: &mut Runner<'_>,
    ) -> Result<()> {
        let (copy, tests) = (&Altered::from(mutant.words()), self.tests());
        let (mut first, blocks) = (Trial::default(), &mut observed.checks);
        runner.deviant = None;
        let turn = Turn::of(Arm::Mutant, copy);
        first.stop = runner.series(&[turn], 0, LOAD, |load, _| first.loads.push(load))?;
        let checks = Checks {
            copy,
            number: mutant.id as u64,
            timed: &first,
            fresh: None,
        };
        while blocks.stop.is_none()
            && matches!(tests.mismatch(&[&first, blocks]), Mismatch::Unproven { .. })
            && agreeing_at_end(blocks) < PATIENCE
        {
            checks.add_block(runner, blocks, None, LAUNCHES, false)?;
        }
        if let Some(buffers) = runner.deviant.take() {
            self.keep_buffers(Some(mutant.id), &buffers)?;
        }
        self.heed_hang(&first);
        self.heed_hang(&observed.checks);
        (observed.screened, observed.trial) = (first.is_clean(), Some(first));
        Ok(())
    }
}

fn agreeing_at_end(trial: &Trial) -> usize {
    let latest_first = trial.loads.iter().rev();
    latest_first
        .take_while(|it| it.differences.is_empty())
        .count()
}
