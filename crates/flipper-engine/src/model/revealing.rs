//! Which of the things that a class might mean a flip would reveal on a GPU.

use flipper_base::error::Result;
use flipper_core::judge::record::{Ending, Predicted, Prediction};
use flipper_core::plan::Mutant;
use flipper_model::{Hypothesis, Meaning, Program};

use super::{Model, predicted};

/// Each meaning takes two more runs under each schedule, so a longer launch is not tried.
const MOST_STEPS: u64 = 20_000;

impl Model<'_> {
    /// The runs of a flip under each meaning that makes it differ from its original. `None` if it
    /// is no flip of a class, or was not tried.
    pub(super) fn revealing(&self, mutant: &Mutant) -> Result<Option<Vec<Prediction>>> {
        let subject = self.subject;
        let is_open = subject.table.has_classes() && subject.meaning.is_none();
        if !is_open || !mutant.only_flips_class_bits() || self.steps() > Some(MOST_STEPS) {
            return Ok(None);
        }
        let mut original = self.program(&subject.binary.bytes)?;
        let mut flipped = self.program(&subject.patched(&mutant.sites))?;
        let mut revealing = Vec::new();
        for meaning in Hypothesis::ALL
            .iter()
            .filter_map(|hypothesis| hypothesis.meanings().next())
        {
            let matters = mutant
                .sites
                .iter()
                .any(|site| site.matters_to(&subject.table, meaning));
            if matters && (original.is_subject_to(meaning) || flipped.is_subject_to(meaning)) {
                original.assume(Some(meaning));
                flipped.assume(Some(meaning));
                revealing.extend(self.difference_under(meaning, &original, &flipped)?);
            }
        }
        Ok(Some(revealing))
    }

    fn difference_under(
        &self,
        meaning: Meaning,
        original: &Program,
        flipped: &Program,
    ) -> Result<Option<Prediction>> {
        let mut runs = Vec::new();
        for finished in &self.finished {
            let (Ending::Finished, expected) = self.run_beside(original, finished, false)? else {
                continue;
            };
            let (end, launched) = self.run_beside(flipped, finished, false)?;
            let mut run = predicted(finished.schedule, &launched.run, end);
            if run.end == Ending::Finished {
                run.differences = expected
                    .outputs
                    .differences(self.subject, &launched.outputs)?;
            }
            runs.push(run);
        }
        Ok(runs.iter().any(Predicted::differs).then(|| Prediction {
            runs,
            meaning: Some(meaning.to_string()),
            ..self.prediction()
        }))
    }
}
