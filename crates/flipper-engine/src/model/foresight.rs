//! Which mutants a run on a GPU would withhold, found without a GPU.

use flipper_base::error::Result;
use flipper_base::parallel;
use flipper_core::judge::safety::{self, Rehearsal};
use flipper_core::plan::{Backend, Mutant, Plan, Prepared, Subject, Subjects};

use super::Rehearser;
use crate::Monitor;

/// The plan, with the reason in each mutant that would be withheld. That supposes that the GPU will
/// give the model's outputs for each original; if it does not, more are withheld.
pub fn with_withheld(prepared: Prepared, monitor: &Monitor) -> Result<Plan> {
    let Prepared { mut plan, subjects } = prepared;
    let (Subjects::Kernels(subjects), false) = (subjects, plan.allow_unsafe) else {
        return Ok(plan);
    };
    let backend = std::mem::replace(&mut plan.backend, Backend::Gpu);
    let experiments = Vec::from_iter(subjects.iter().enumerate());
    let foresee = |(): &mut (), &(index, subject): &(usize, &Subject)| {
        withheld(&plan, index, subject, monitor)
    };
    let mut all = Vec::new();
    parallel::in_order(&experiments, foresee, |own| {
        all.extend(own);
        Ok(())
    })?;
    for (id, reason) in all {
        plan.mutants[id].withheld = Some(reason);
    }
    Ok(Plan { backend, ..plan })
}

/// The number of each of an experiment's mutants that would be withheld, with the reason.
fn withheld(
    plan: &Plan,
    experiment: usize,
    subject: &Subject,
    monitor: &Monitor,
) -> Result<Vec<(usize, String)>> {
    let (settled, open): (Vec<&Mutant>, Vec<&Mutant>) = plan
        .applying(experiment)
        .partition(|mutant| safety::is_settled(mutant, None));
    let decide = |mutant: &Mutant, rehearsal: Option<Rehearsal<'_>>| {
        Some((mutant.id, safety::withheld(mutant, rehearsal)?))
    };
    let mut found = Vec::from_iter(
        settled
            .into_iter()
            .filter_map(|mutant| decide(mutant, None)),
    );
    if open.is_empty() {
        return Ok(found);
    }
    let memory = subject.memory()?;
    let model = Rehearser::new(plan, experiment, (subject, &memory), monitor)?;
    for mutant in open {
        let prediction = model.mutant(mutant)?;
        let rehearsal = prediction.as_ref().map(|prediction| Rehearsal {
            prediction,
            is_faithful: true,
        });
        found.extend(decide(mutant, rehearsal));
    }
    Ok(found)
}
