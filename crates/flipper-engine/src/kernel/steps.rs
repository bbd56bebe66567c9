//! Performing the steps that the judge asks for. Nothing here decides what a mutant needs.

use std::sync::Arc;
use std::time::Instant;

use flipper_base::error::Result;
use flipper_core::judge::record::{Enough, Record, Trial};
use flipper_core::judge::{
    Check, CheckBlock, ControlsTried, Delay, Gathered, Policy, Rehearse, Setting, Step, Time, Times,
};
use flipper_core::plan::Mutant;
use flipper_gpu::Snapshot;
use flipper_stats::Arm;

use super::comparison::{Compared, TimedCopy};
use super::delays::Delays;
use super::fresh::FreshInputs;
use super::order::Order;
use super::probes::Probes;
use super::runner::{Purpose, Runner, Turn};
use super::sensitivity;
use super::stint::Work;
use crate::instrument::{Altered, Plant};

/// What a stint has on the GPU for one experiment.
pub struct OnGpu<'a, 'm> {
    pub runner: Runner<'a>,
    fresh: FreshInputs<'a, 'm>,
    controls: ControlsTried,
    probes: Probes,
    delays: Delays,
}

impl<'a, 'm> OnGpu<'a, 'm> {
    pub fn new(runner: Runner<'a>, fresh: FreshInputs<'a, 'm>) -> Self {
        OnGpu {
            runner,
            fresh,
            controls: ControlsTried::default(),
            probes: Probes::default(),
            delays: Delays::default(),
        }
    }
}

/// One mutant on its way to a record.
struct Candidate<'m> {
    mutant: &'m Mutant,
    gathered: Gathered,
    comparison: TimedCopy,
    /// The first that were wrong on the experiment's own inputs.
    wrong_buffers: Option<Arc<Snapshot>>,
}

impl Candidate<'_> {
    fn new(mutant: &Mutant) -> Candidate<'_> {
        let order = Order::Timing { mutant: mutant.id };
        Candidate {
            mutant,
            gathered: Gathered::default(),
            comparison: TimedCopy::new(mutant.words().into(), order, Compared::All),
            wrong_buffers: None,
        }
    }
}

impl Work<'_, '_, '_, '_> {
    /// Takes each of these mutants to its record. Those that are screened are launched together.
    pub fn test(&self, mutants: &[&Mutant], mut gpu: Option<&mut OnGpu<'_, '_>>) -> Result<()> {
        let is_screened = |mutant: &&Mutant| Policy::of(self.queue.plan, mutant) == Policy::Screen;
        let (screened, others): (Vec<_>, Vec<_>) = mutants.iter().copied().partition(is_screened);
        let mut waiting = Vec::new();
        for mutant in screened {
            waiting.extend(self.advance(Candidate::new(mutant), gpu.as_deref_mut())?);
        }
        let suspects = match &mut gpu {
            Some(gpu) => self.screen(waiting, gpu)?,
            None => Vec::new(),
        };
        for candidate in others.into_iter().map(Candidate::new).chain(suspects) {
            self.say(&candidate.mutant.mutation);
            self.advance(candidate, gpu.as_deref_mut())?;
        }
        Ok(())
    }

    /// Performs steps until the mutant is recorded, or gives it back if it waits to be screened.
    /// A run that is cut short records nothing of it, as half of its evidence would stand for good.
    fn advance<'m>(
        &self,
        mut candidate: Candidate<'m>,
        mut gpu: Option<&mut OnGpu<'_, '_>>,
    ) -> Result<Option<Candidate<'m>>> {
        while self.is_open() {
            let controls = gpu.as_ref().map(|gpu| gpu.controls).unwrap_or_default();
            match (self.next_step(&candidate, controls), gpu.as_deref_mut()) {
                (Step::Check(Check::Screen), _) => return Ok(Some(candidate)),
                (Step::Rehearse(Rehearse::Launch), _) => {
                    candidate.gathered.rehearsal = Some(self.models.prediction(candidate.mutant)?)
                }
                (Step::Done(ended), gpu) => {
                    self.finish(candidate, ended, gpu)?;
                    break;
                }
                (step, Some(gpu)) => self.perform(step, &mut candidate, gpu)?,
                (step, None) => unreachable!("the judge asked the model for {step:?}"),
            }
        }
        Ok(None)
    }

    fn next_step(&self, candidate: &Candidate<'_>, controls: ControlsTried) -> Step {
        let Candidate {
            mutant, gathered, ..
        } = candidate;
        (self.queue)
            .ask(|judge| judge.next_step(self.stint, mutant, self.buffers, controls, gathered))
    }

    fn perform(
        &self,
        step: Step,
        candidate: &mut Candidate<'_>,
        gpu: &mut OnGpu<'_, '_>,
    ) -> Result<()> {
        let Candidate {
            mutant,
            gathered,
            comparison,
            wrong_buffers,
        } = candidate;
        let runner = &mut gpu.runner;
        runner.wrong_buffers = None;
        match step {
            Step::Rehearse(Rehearse::FreshInputs) => {
                gathered.fresh = Some(gpu.fresh.rehearse(self, mutant)?)
            }
            Step::Rehearse(Rehearse::RestOfLaunch) => {
                gathered.rehearsal = Some(self.models.completed(mutant)?);
                gathered.has_rest_of_launch = true;
            }
            Step::Time(Time::Original) => {
                gpu.controls.original = true;
                self.time_original(runner)?
            }
            Step::Time(Time::Mutant { blocks, compares }) => {
                comparison.compared = if compares {
                    Compared::All
                } else {
                    Compared::None
                };
                gathered.times =
                    comparison.look(runner, &self.tests(), &mut gathered.timed, blocks)?;
            }
            Step::Check(Check::Load { launches }) => {
                let turn = Turn::of(Arm::Mutant, &comparison.copy);
                let purpose = Purpose::Check(CheckBlock {
                    setting: Setting::Usual,
                    launches,
                    asks_writes: false,
                });
                runner.add_loads(
                    gathered.lone_load.insert(Trial::default()),
                    &[turn],
                    purpose,
                )?;
            }
            Step::Check(Check::Block(block)) => {
                self.make_references(block.setting, runner)?;
                let (order, start) = (Order::Checks { mutant: mutant.id }, Instant::now());
                runner.add_check(&mut gathered.checks, &comparison.copy, order, block)?;
                gathered.check_blocks.push((block, start.elapsed()));
            }
            Step::ReadBack => gathered.loads_intact = Some(runner.loads_intact(&comparison.copy)?),
            Step::Probe => {
                gathered.reach = Some(gpu.probes.reach(runner, self.effort(), mutant)?);
                self.recheck(runner)?
            }
            Step::Delay(Delay::Anywhere) => {
                gpu.controls.plant = true;
                self.plant_anywhere(runner)?
            }
            Step::Delay(Delay::BesideSites(ref indices)) => {
                let is_rare = |index: usize| {
                    gathered
                        .reach
                        .as_ref()
                        .is_some_and(|reach| reach[index].is_rare())
                };
                let sites = indices
                    .iter()
                    .map(|&index| (&mutant.sites[index], is_rare(index)));
                gpu.delays.plant(self, runner, sites)?;
                gathered.has_site_delays = true;
            }
            Step::Rehearse(Rehearse::Launch) | Step::Check(Check::Screen) | Step::Done(_) => {}
        }
        if matches!(step, Step::Time(Time::Mutant { .. }) | Step::Check(_))
            && wrong_buffers.is_none()
        {
            *wrong_buffers = runner.wrong_buffers.take();
        }
        Ok(())
    }

    fn finish(
        &self,
        candidate: Candidate<'_>,
        ended: Enough,
        gpu: Option<&mut OnGpu<'_, '_>>,
    ) -> Result<()> {
        self.models.forget(candidate.mutant);
        let observed = candidate.gathered.into_record(candidate.mutant.id, ended);
        if let Some(buffers) = candidate.wrong_buffers {
            self.keep_buffers(Some(observed.id), &buffers)?;
        }
        for trial in observed.trial.iter().chain([&observed.checks]) {
            self.heed_failure(trial);
        }
        self.record(Record::Mutant(observed))?;
        gpu.map_or(Ok(()), |gpu| self.recheck(&mut gpu.runner))
    }

    /// Launches each mutant once, and gives those of which the judge wants more.
    fn screen<'m>(
        &self,
        waiting: Vec<Candidate<'m>>,
        gpu: &mut OnGpu<'_, '_>,
    ) -> Result<Vec<Candidate<'m>>> {
        let mut suspects = Vec::new();
        let mut hurried = waiting
            .iter()
            .all(|candidate| candidate.mutant.is_harmless());
        let copies = Vec::from_iter(
            waiting
                .iter()
                .map(|candidate| candidate.comparison.copy.clone()),
        );
        let mut waiting = waiting.into_iter();
        while waiting.len() > 0 && self.is_open() {
            self.say("screening");
            let (left, mut recorded) = (&copies[copies.len() - waiting.len()..], Ok(()));
            gpu.runner.screen(left, hurried, |trial| {
                // Loads that overlap leave it open whose failure it was, so the rest go one by one.
                if trial.stop.is_some() && std::mem::take(&mut hurried) {
                    return;
                }
                let Some(mut candidate) = waiting.next().filter(|_| recorded.is_ok()) else {
                    return;
                };
                candidate.gathered.lone_load = Some(trial);
                match self.next_step(&candidate, gpu.controls) {
                    Step::Done(ended) => recorded = self.finish(candidate, ended, None),
                    _ => suspects.push(candidate),
                }
            })?;
            recorded?;
            self.recheck(&mut gpu.runner)?;
        }
        Ok(suspects)
    }

    fn time_original(&self, runner: &mut Runner<'_>) -> Result<()> {
        let experiment = self.experiment;
        let order = Order::Original { experiment };
        let mut comparison = TimedCopy::new(Altered::default(), order, Compared::All);
        let mut trial = Trial::default();
        comparison.run(runner, &self.tests(), &mut trial, Times::conclusion)?;
        self.record(Record::Quiet { experiment, trial })?;
        self.recheck(runner)
    }

    fn plant_anywhere(&self, runner: &mut Runner<'_>) -> Result<()> {
        let plant = Plant::anywhere(self.subject, self.model.runs());
        let attempts = sensitivity::control(runner, &plant, self.experiment, &self.tests())?;
        attempts
            .into_iter()
            .try_for_each(|attempt| self.record(attempt))?;
        self.recheck(runner)
    }

    /// Launches the original on whatever of a setting it has not met, so that there are results to
    /// hold the mutant to.
    fn make_references(&self, setting: Setting, runner: &mut Runner<'_>) -> Result<()> {
        let Some(trial) = runner.make_references(setting)? else {
            return Ok(());
        };
        let experiment = self.experiment;
        self.record(Record::Fresh { experiment, trial })?;
        self.recheck(runner)
    }
}
