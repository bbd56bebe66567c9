//! Choosing the next step for one mutant. A step is taken only while the verdict needs it.
//!
//! The whole procedure is to rehearse, time, probe, check and plant delays. Screening, and the
//! untimed runs of a search, are policies that stop earlier.

mod checks;
mod program;
mod step;
#[cfg(test)]
mod tests;

use flipper_sass::Target;
use flipper_stats::Conclusion;

pub use step::{
    Check, CheckBlock, ControlsTried, Delay, FreshRehearsal, FreshSets, Gathered, HARSH, Rehearse,
    Setting, Step, Time,
};

use super::record::{Enough, Reach, Trial};
use super::{Judge, Times, TimingTests, safety, warning};
use crate::plan::{Backend, Change, Effort, Mutant, Plan, Subject};

/// How much is asked of a mutant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    /// The model's prediction.
    Model,
    /// Its results, and not its time. That can show an effect, and never that there is none.
    Untimed,
    /// One launch, and everything only if that differs.
    Screen,
    Everything,
}

impl Policy {
    pub fn of(plan: &Plan, mutant: &Mutant) -> Policy {
        if plan.backend == Backend::Model {
            Policy::Model
        } else if plan.experiments[mutant.experiment].untimed {
            Policy::Untimed
        } else if plan.screen && !mutant.picked {
            Policy::Screen
        } else {
            Policy::Everything
        }
    }

    /// Whether the model runs a mutant before its first launch. For one that is harmless it could
    /// only repeat its run of the original, which a quick look does not need.
    pub fn rehearses_first(self, mutant: &Mutant) -> bool {
        matches!(self, Policy::Model | Policy::Everything) || !mutant.is_harmless()
    }
}

/// What the choice of a step needs to know of a kernel's buffers.
#[derive(Clone, Copy, Debug, Default)]
pub struct BufferTraits {
    /// Whether comparing a launch's buffers can take far longer than the launch.
    pub compare_slowly: bool,
    /// Whether the kernel can write memory that is not compared.
    pub some_unobserved: bool,
}

impl BufferTraits {
    pub fn of(subject: &Subject, effort: &Effort) -> BufferTraits {
        let buffers = &subject.job.buffers;
        let observed = buffers.iter().filter(|buffer| buffer.observed);
        let bytes: usize = observed.map(|buffer| buffer.initial.len()).sum();
        BufferTraits {
            compare_slowly: !subject.spec.compare.is_empty() || bytes > effort.checks.quick_bytes,
            some_unobserved: !subject.job.variables.is_empty()
                || buffers.iter().any(|buffer| !buffer.observed),
        }
    }
}

impl Judge<'_> {
    /// The next step for a mutant, in a stint that has its experiment's baseline.
    pub fn next_step(
        &self,
        stint: usize,
        mutant: &Mutant,
        buffers: BufferTraits,
        controls: ControlsTried,
        gathered: &Gathered,
    ) -> Step {
        if let Some(step) = self.read_back_first(mutant, gathered) {
            return step;
        }
        let is_begun = gathered.rehearsal.is_some();
        if !is_begun && self.is_settled_together(mutant) {
            return Step::Done(Enough::Together);
        }
        let inquiry = Inquiry {
            tests: self.tests(stint, mutant.experiment),
            mutant,
            buffers,
            controls,
            gathered,
        };
        let prediction = gathered.prediction();
        inquiry.next_step(|| self.withheld(stint, mutant, prediction).is_some())
    }

    /// A driver that translates a cubin might keep a `BSSY`'s new class and restore its `BSYNC`'s.
    fn read_back_first(&self, mutant: &Mutant, gathered: &Gathered) -> Option<Step> {
        let gpu = Target::new(self.environment()?.device.sm);
        let cubin = self.plan.experiments[mutant.experiment]
            .target
            .parse()
            .ok()?;
        let is_at_risk = safety::may_be_translated(cubin, gpu)
            && mutant.changes().contains(&Change::Class)
            && !self.plan.allow_unsafe;
        match gathered.loads_intact {
            None if is_at_risk => Some(Step::ReadBack),
            Some(false) => Some(Step::Done(Enough::Translated)),
            _ => None,
        }
    }
}

/// All that is known of one mutant.
struct Inquiry<'a> {
    tests: TimingTests<'a>,
    mutant: &'a Mutant,
    buffers: BufferTraits,
    controls: ControlsTried,
    gathered: &'a Gathered,
}

impl Inquiry<'_> {
    fn next_step(&self, is_withheld: impl FnOnce() -> bool) -> Step {
        let gathered = self.gathered;
        let policy = match Policy::of(self.tests.plan, self.mutant) {
            Policy::Screen if self.lone_load_differs() => Policy::Everything,
            policy => policy,
        };
        if gathered.rehearsal.is_none() && policy.rehearses_first(self.mutant) {
            return Step::Rehearse(Rehearse::Launch);
        }
        match policy {
            Policy::Model => Step::Done(Enough::Rehearsed),
            _ if gathered.timed.loads.is_empty() && is_withheld() => Step::Done(Enough::Withheld),
            _ if self.has_stopped() => Step::Done(Enough::Stopped),
            Policy::Screen if gathered.lone_load.is_some() => Step::Done(Enough::Screened),
            Policy::Screen => Step::Check(Check::Screen),
            Policy::Untimed => self.untimed(),
            Policy::Everything => match self.tests.plan.allotment(self.mutant.experiment) {
                Some(allotment) => self.in_program(allotment.depth),
                None => self.everything(),
            },
        }
    }

    fn untimed(&self) -> Step {
        if self.gathered.lone_load.is_none() {
            let launches = self.effort().checks.untimed_launches;
            return Step::Check(Check::Load { launches });
        }
        if !self.lone_load_differs() {
            return Step::Done(Enough::Screened);
        }
        (self.blame_patiently()).unwrap_or(Step::Done(Enough::ResultsDiffer))
    }

    fn everything(&self) -> Step {
        let gathered = self.gathered;
        if !self.controls.original {
            return Step::Time(Time::Original);
        }
        // Most syncs turn out to be needed, which takes no planted slowdown to show.
        if !self.controls.plant && self.mutant.off.is_none() {
            return Step::Delay(Delay::Anywhere);
        }
        if self.buffers.compare_slowly && gathered.lone_load.is_none() {
            let launches = self.effort().checks.first_launches;
            return Step::Check(Check::Load { launches });
        }
        if let Some(look) = self.next_look() {
            return look;
        }
        if self.results_differ() {
            return self.blame().unwrap_or(Step::Done(Enough::ResultsDiffer));
        }
        if self.guards_race() {
            return Step::Done(Enough::Race);
        }
        if !self.tests.may_be_right(&gathered.timed) {
            return Step::Done(Enough::Undelivered);
        }
        // Whether a sync is needed is still open when it is known to cost time.
        let time_differs = self.time_conclusion() == Some(Conclusion::Effect);
        if time_differs && self.mutant.off.is_none() {
            return Step::Done(Enough::TimeDiffers);
        }
        if let Some(step) = self.seek_other_results() {
            return step;
        }
        match time_differs {
            true => Step::Done(Enough::TimeDiffers),
            false => self.next_delay().unwrap_or(Step::Done(Enough::Complete)),
        }
    }

    /// More timed blocks, while there are looks left and the time is an open question.
    fn next_look(&self) -> Option<Step> {
        let gathered = self.gathered;
        let done = gathered.timed.loads.len() / 4;
        let blocks = *self.tests.plan.looks.iter().find(|&&look| look > done)?;
        // A path that few launches take needs all the looks to show.
        let is_rare = gathered.reach.iter().flatten().any(Reach::is_rare);
        let is_open = match self.time_conclusion() {
            _ if done == 0 => true,
            _ if self.results_differ() => false,
            Some(Conclusion::Undecided) => true,
            Some(Conclusion::Equivalent) => is_rare,
            Some(Conclusion::Effect) | None => false,
        };
        // The checks will show whose doing a difference is, so these loads are only for their time.
        let compares = !(self.buffers.compare_slowly && self.lone_load_differs());
        is_open.then_some(Step::Time(Time::Mutant { blocks, compares }))
    }

    /// For a mutant that has given the original's results so far.
    fn seek_other_results(&self) -> Option<Step> {
        let gathered = self.gathered;
        if gathered.reach.is_none() {
            return Some(Step::Probe);
        }
        if gathered.fresh.is_none() {
            return Some(Step::Rehearse(Rehearse::FreshInputs));
        }
        let rest = Step::Rehearse(Rehearse::RestOfLaunch);
        (self.next_check()).or((!gathered.has_rest_of_launch).then_some(rest))
    }

    /// Delays beside the sites that a `no-effect` could still cover.
    fn next_delay(&self) -> Option<Step> {
        let gathered = self.gathered;
        let model_may_tell = (gathered.prediction()).is_some_and(|run| !run.coverage.is_empty());
        let sites = self.mutant.sites.iter().zip(gathered.reach.as_ref()?);
        let coverable = sites.enumerate().filter(|(_, (site, reach))| {
            site.timed && reach.ran().unwrap_or(model_may_tell) && reach.met_split() != Some(false)
        });
        let indices = Vec::from_iter(coverable.map(|(index, _)| index));
        if indices.is_empty() || gathered.has_site_delays {
            return None;
        }
        Some(Step::Delay(match self.controls.plant {
            true => Delay::BesideSites(indices),
            false => Delay::Anywhere,
        }))
    }

    fn trials(&self) -> impl Iterator<Item = &Trial> {
        let gathered = self.gathered;
        (gathered.lone_load.iter()).chain([&gathered.timed, &gathered.checks])
    }

    fn has_stopped(&self) -> bool {
        self.trials().any(|trial| trial.stop.is_some())
    }

    fn results_differ(&self) -> bool {
        self.trials().any(|trial| !trial.is_clean())
    }

    fn lone_load_differs(&self) -> bool {
        let mut loads = self
            .gathered
            .lone_load
            .iter()
            .flat_map(|trial| &trial.loads);
        loads.any(|load| !load.differences.is_empty())
    }

    fn time_conclusion(&self) -> Option<Conclusion> {
        self.gathered.times.as_ref().map(Times::conclusion)
    }

    /// Whether the mutant switches off a sync, without which the model goes wrong.
    fn guards_race(&self) -> bool {
        self.mutant.off.is_some() && self.gathered.prediction().and_then(warning).is_some()
    }

    fn effort(&self) -> &Effort {
        self.tests.plan.effort()
    }
}
