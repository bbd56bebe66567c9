//! Fresh inputs: other random contents for the buffers that the experiment fills at random.
//!
//! The sets lie in two halves. A load goes through the first sets of one half, one for each launch,
//! so every launch follows one on other inputs and each arm of a block still has them all.

use std::time::{Duration, Instant};

use flipper_base::error::Result;
use flipper_base::parallel;
use flipper_core::judge::record::{Observed, Prediction, Record, Trial};
use flipper_core::judge::safety;
use flipper_core::plan::{Mutant, Subject};
use flipper_gpu::Inputs;

use super::procedure::{OnGpu, Work};
use super::runner::{Purpose, Turn};

/// As many sets as the first look has launches, so that both bound wrong results alike,
const MOST_SETS: usize = 768;
/// unless they would take more memory than this, with about so many guard bytes to a buffer.
const MOST_BYTES: usize = 64 << 20;
const GUARD_BYTES: usize = 8 << 10;
/// The model takes up no more sets for one mutant after this time.
const REHEARSAL_TIME: Duration = Duration::from_secs(2);
/// It takes up twice as many each time, as far as this.
const MOST_AT_ONCE: usize = 64;

/// Every set. None if nothing is filled at random.
pub fn sets(subject: &Subject) -> Vec<Inputs> {
    let buffers = subject.job.buffers.iter();
    let bytes: usize = buffers.map(|it| it.initial.len() + GUARD_BYTES).sum();
    let half = (MOST_BYTES / bytes.max(1) / 2).clamp(1, MOST_SETS / 2);
    subject.fresh_inputs(2 * half as u64)
}

/// The first sets of each half, which a mutant may be given.
#[derive(Clone, Copy)]
pub struct Fresh {
    /// Where each half starts. 0 would be the experiment's own inputs.
    pub starts: [usize; 2],
    pub sets: usize,
}

/// What the model made of one set.
struct Rehearsed {
    original_hangs: bool,
    mutant: Option<Prediction>,
}

impl<'a> Work<'a, '_, '_> {
    /// Rehearses a mutant on as many sets as time allows, and has the original run on those. If the
    /// safety rules keep the mutant from them, `observed` says why.
    pub(super) fn fresh_for(
        &self,
        mutant: &Mutant,
        observed: &mut Observed,
        gpu: &mut OnGpu<'a>,
    ) -> Result<Option<Fresh>> {
        let (half, start) = (self.fresh.len() / 2, Instant::now());
        // What the model cannot do with the experiment's own inputs, it cannot with these.
        let mut sets = match self.model.can_run()? {
            false => half,
            // Only an original of one block is held back, and then for every mutant.
            true if mutant.is_harmless() && self.subject.job.grid != [1; 3] => half,
            true if mutant.is_harmless() => gpu.fresh_sets,
            true => 0,
        };
        while sets < half && (sets == 0 || start.elapsed() < REHEARSAL_TIME) {
            let next = sets..half.min(sets + sets.clamp(1, MOST_AT_ONCE));
            sets = next.end;
            let inputs = next.flat_map(|at| [at, half + at]);
            let rehearse = |(): &mut (), &set: &usize| self.rehearse(mutant, set);
            parallel::in_order(&Vec::from_iter(inputs), rehearse, |rehearsed| {
                self.heed(mutant, rehearsed, observed);
                Ok(())
            })?;
            if observed.unchecked.is_some() {
                return Ok(None);
            }
        }
        let starts = [1, 1 + half];
        if sets > gpu.fresh_sets {
            gpu.fresh_sets = sets;
            self.make_references(Fresh { starts, sets }, gpu)?;
        }
        Ok((sets > 0).then_some(Fresh { starts, sets }))
    }

    fn rehearse(&self, mutant: &Mutant, set: usize) -> Result<Rehearsed> {
        let known = &self.fresh_models[set];
        let model = match known.get() {
            Some(model) => model,
            None => {
                let model = self.model.on(&self.fresh[set])?;
                known.get_or_init(|| model)
            }
        };
        let grid = self.subject.job.grid;
        Ok(Rehearsed {
            original_hangs: grid == [1; 3] && safety::original_hangs(&model.original()?, grid),
            mutant: match mutant.is_harmless() {
                true => None,
                false => model.mutant(mutant)?,
            },
        })
    }

    /// Keeps the first reason not to launch, and the first prediction of other results.
    fn heed(&self, mutant: &Mutant, rehearsed: Rehearsed, observed: &mut Observed) {
        let why = match rehearsed.original_hangs && !self.queue.plan.allow_unsafe {
            true => Some("the original hangs on them in the model".into()),
            false => self.withheld(mutant, rehearsed.mutant.as_ref()),
        };
        observed.unchecked = observed.unchecked.take().or(why);
        let differs = |it: &Prediction| it.runs.iter().any(|run| !run.differences.is_empty());
        observed.fresh_model = (observed.fresh_model.take()).or(rehearsed.mutant.filter(differs));
    }

    fn make_references(&self, Fresh { starts, sets }: Fresh, gpu: &mut OnGpu<'a>) -> Result<()> {
        let turns = starts.map(|inputs| Turn {
            inputs,
            ..Turn::ORIGINAL
        });
        let once_each = Purpose::Outputs {
            launches: sets,
            sets,
            written: false,
        };
        let mut trial = Trial::default();
        trial.stop = (gpu.runner).series(&turns, 0, once_each, |load, _| trial.loads.push(load))?;
        let experiment = self.experiment;
        self.record(Record::Fresh { experiment, trial })?;
        self.recheck(&mut gpu.runner)
    }
}
