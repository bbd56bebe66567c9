//! What is known of a mutant's bits before it runs: how they disassemble, and what they risk.

mod clearance;
mod risk;
mod swept;
#[cfg(test)]
mod tests;
mod texts;

use flipper_base::error::Result;
use flipper_base::parallel;

pub use clearance::{Clearance, influence};
pub use risk::Risk;
pub use swept::SweptBit;

use super::{Mutant, Subject};
use clearance::Examiner;
use texts::Texts;

/// Gives each mutant its clearance and the texts of its swept bits. Returns the version of nvdisasm,
/// if that was asked.
pub(super) fn examine(subjects: &[Subject], mutants: &mut [Mutant]) -> Result<Option<String>> {
    let mut texts = Texts::default();
    for mutant in mutants.iter() {
        let table = &subjects[mutant.experiment].table;
        for swept in &mutant.swept {
            texts.want(table, swept.offset, swept.words());
        }
        for site in &mutant.sites {
            if clearance::needs_nvdisasm(table, site) {
                texts.want(table, site.offset, [site.before, site.after]);
            }
        }
    }
    let version = texts.ask()?;

    let examiners = Vec::from_iter(
        subjects
            .iter()
            .map(|subject| Examiner::new(subject, &texts)),
    );
    let edited = Vec::from_iter(mutants.iter().filter(|mutant| !mutant.is_harmless()));
    let examine = |(): &mut (), mutant: &&Mutant| {
        Ok((
            mutant.id,
            examiners[mutant.experiment].clearance(&mutant.sites),
        ))
    };
    let mut clearances = Vec::new();
    parallel::in_order(&edited, examine, |found| {
        clearances.push(found);
        Ok(())
    })?;
    for (id, clearance) in clearances {
        mutants[id].clearance = clearance;
    }
    for mutant in mutants {
        let table = &subjects[mutant.experiment].table;
        mutant
            .swept
            .iter_mut()
            .for_each(|swept| swept.read(table, &texts));
    }
    Ok(version)
}

impl Mutant {
    /// Whether it only changes what some instructions compute, and nothing that decides how the
    /// kernel ends depends on that.
    pub fn is_cleared(&self) -> bool {
        self.clearance == Some(Clearance::Cleared)
    }

    /// What its bits risk, whatever the model makes of them.
    pub fn bit_risk(&self) -> Option<Risk> {
        match self.clearance? {
            Clearance::Cleared => None,
            Clearance::Refused(risk) => Some(risk),
        }
    }
}
