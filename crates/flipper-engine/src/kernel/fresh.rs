//! Fresh inputs: other random contents for the buffers that the experiment fills at random.

use std::sync::OnceLock;

use flipper_base::error::Result;
use flipper_base::parallel;
use flipper_core::buffer::Fill;
use flipper_core::judge::record::Prediction;
use flipper_core::judge::{FreshRehearsal, FreshSets, safety};
use flipper_core::plan::{Effort, Mutant, Subject};
use flipper_core::spec::{Argument, Data};
use flipper_gpu::Inputs;

use super::stint::Work;
use crate::model::Rehearser;

/// About what the guards around a buffer take on the GPU.
const GUARD_BYTES: usize = 8 << 10;

/// How many sets there are, in two equal halves, and about how many bytes each takes. There are none
/// if nothing is filled at random, or no mutant could get as far as needing them.
fn size(subject: &Subject, effort: &Effort) -> (usize, usize) {
    let buffers = subject.job.buffers.iter();
    let bytes: usize = buffers
        .map(|buffer| buffer.initial.len() + GUARD_BYTES)
        .sum();
    let half = (effort.fresh.most_bytes / bytes.max(1) / 2).clamp(1, effort.fresh.most_sets / 2);
    let is_random = |argument: &Argument| {
        matches!(
            argument.data,
            Data::Buffer {
                fill: Fill::Random(_),
                ..
            }
        )
    };
    let has_sets = subject.spec.measure.timed && subject.buffers().any(is_random);
    (if has_sets { 2 * half } else { 0 }, bytes)
}

pub fn bytes(subject: &Subject, effort: &Effort) -> usize {
    let (sets, bytes_each) = size(subject, effort);
    sets * bytes_each
}

pub fn sets(subject: &Subject, effort: &Effort) -> Vec<Inputs> {
    subject.fresh_inputs(size(subject, effort).0 as u64)
}

pub struct FreshInputs<'w, 'a> {
    model: &'w Rehearser<'a>,
    sets: &'a [Inputs],
    /// The model on each set, once a mutant has needed it.
    models: Vec<OnceLock<Rehearser<'a>>>,
    /// How many sets of each half the original is known to end on.
    cleared: usize,
}

/// What the model made of one set.
struct Rehearsed {
    /// Only an original of one block is run, as only its hangs are certain.
    original: Option<Prediction>,
    mutant: Option<Prediction>,
}

impl<'w, 'a> FreshInputs<'w, 'a> {
    pub fn new(model: &'w Rehearser<'a>, sets: &'a [Inputs]) -> Self {
        FreshInputs {
            model,
            sets,
            models: sets.iter().map(|_| OnceLock::new()).collect(),
            cleared: 0,
        }
    }

    /// Runs a mutant in the model on as many sets as the effort allows.
    pub fn rehearse(
        &mut self,
        work: &Work<'_, '_, '_, '_>,
        mutant: &Mutant,
    ) -> Result<FreshRehearsal> {
        let (half, effort) = (self.sets.len() / 2, &work.effort().fresh);
        let grid = work.subject.job.grid;
        // What the model cannot do with the experiment's own inputs, it cannot with these.
        let mut sets = match self.model.can_run()? {
            false => half,
            true if mutant.is_harmless() && grid != [1; 3] => half,
            true if mutant.is_harmless() => self.cleared,
            true => 0,
        };
        let (mut found, mut steps) = (FreshRehearsal::default(), 0);
        while sets < half && steps < effort.rehearsal_steps {
            let next = sets..half.min(sets + sets.clamp(1, effort.most_at_once));
            sets = next.end;
            let both_halves = Vec::from_iter(next.flat_map(|set| [set, half + set]));
            let run = |(): &mut (), &set: &usize| self.run(mutant, grid, set);
            parallel::in_order(&both_halves, run, |rehearsed| {
                steps += rehearsed.steps();
                rehearsed.add_to(&mut found, work, mutant);
                Ok(())
            })?;
            if found.refusal.is_some() {
                return Ok(found);
            }
        }
        self.cleared = self.cleared.max(sets);
        let starts = [1, 1 + half];
        found.sets = (sets > 0).then_some(FreshSets { starts, sets });
        Ok(found)
    }

    fn run(&self, mutant: &Mutant, grid: [u32; 3], set: usize) -> Result<Rehearsed> {
        let known = &self.models[set];
        let model = match known.get() {
            Some(model) => model,
            None => {
                let model = self.model.on(&self.sets[set])?;
                known.get_or_init(|| model)
            }
        };
        Ok(Rehearsed {
            original: (grid == [1; 3]).then(|| model.original()).transpose()?,
            mutant: match mutant.is_harmless() {
                true => None,
                false => model.mutant(mutant)?,
            },
        })
    }
}

impl Rehearsed {
    fn steps(&self) -> u64 {
        let predictions = self.original.iter().chain(&self.mutant);
        predictions
            .flat_map(|prediction| &prediction.runs)
            .map(|run| run.steps)
            .sum()
    }

    /// Keeps the first reason not to launch, and the first prediction of other results or a race.
    fn add_to(self, found: &mut FreshRehearsal, work: &Work<'_, '_, '_, '_>, mutant: &Mutant) {
        let hangs = |original: &Prediction| safety::original_hangs(original, [1; 3]);
        let refusal = match self.original.iter().any(hangs) && !work.queue.plan.allow_unsafe {
            true => Some("the original hangs on them in the model".into()),
            false => {
                (work.queue).ask(|judge| judge.withheld(work.stint, mutant, self.mutant.as_ref()))
            }
        };
        found.refusal = found.refusal.take().or(refusal);
        let differs = |mutant: &Prediction| {
            mutant.conflict.is_some() || mutant.runs.iter().any(|run| !run.differences.is_empty())
        };
        found.differing = found.differing.take().or(self.mutant.filter(differs));
    }
}
