//! The whole procedure for one mutant on a GPU. Each step is taken only while the verdict needs it.

use std::time::{Duration, Instant};

use flipper_base::error::Result;
use flipper_core::judge::record::{Observed, Prediction, Reach, Record, Trial};
use flipper_core::judge::{Times, warning};
use flipper_core::plan::{Mutant, Site};
use flipper_stats::{Arm, Conclusion};

use super::comparison::Comparison;
use super::outputs::Checks;
use super::procedure::{OnGpu, Work};
use super::runner::{Purpose, Runner, Turn};
use super::sensitivity;
use super::sites::Sites;
use crate::instrument::{Altered, Plant};

/// Mutants' comparisons are numbered by their ids, and each experiment's controls from here.
const FIRST_CONTROL: u64 = 1 << 32;
const CONTROL_NUMBERS: u64 = 16;
/// How long a rare wrong result is pursued where the model has found that a sync guards a race.
const RACE_PURSUIT: Duration = Duration::from_secs(2);

impl<'a> Work<'a, '_, '_> {
    /// `screened` is a launch in which the mutant has already differed.
    pub fn test(
        &self,
        mutant: &Mutant,
        model: Option<Prediction>,
        screened: Option<Trial>,
        gpu: &mut OnGpu<'a>,
    ) -> Result<()> {
        if self.withheld(mutant, model.as_ref()).is_some() {
            return self.record_unlaunched(mutant, model);
        }
        if gpu.sites.is_none() {
            self.quiet(gpu)?;
        }
        // Most syncs turn out to be needed, which takes no planted slowdown to show.
        if mutant.off.is_none() {
            self.plant(gpu)?;
        }
        if !self.is_open() {
            return Ok(());
        }
        self.say(&mutant.mutation);
        let (tests, copy, number) = (
            self.tests(),
            Altered::from(mutant.words()),
            mutant.id as u64,
        );
        let mut observed = Observed::new(mutant.id, model, None);
        gpu.runner.deviant = None;
        let mut comparison = Comparison::new(&copy, number);
        let wrong = wrong_at_once(&mut gpu.runner, &copy)?;
        match &wrong {
            None => comparison.run(&mut gpu.runner, &tests, Times::conclusion)?,
            Some(wrong) if wrong.stop.is_some() => {}
            // The checks will show whose doing that is. This is only for its time.
            Some(_) => {
                comparison = comparison.comparing(0);
                comparison.run(&mut gpu.runner, &tests, |_| Conclusion::Effect)?;
            }
        }

        let has_race =
            mutant.off.is_some() && observed.model.iter().any(|it| warning(it).is_some());
        let (is_wrong, is_settled) = (wrong.is_some(), wrong.is_some() || has_race);
        // Whether a sync is needed is still open when it is known to cost time.
        let is_unsettled = |trial: &Trial| match mutant.off {
            _ if is_settled => false,
            Some(_) => tests.may_be_right(trial),
            None => tests.may_be_null(trial),
        };
        let looks_null = is_unsettled(&comparison.trial);
        if looks_null {
            observed.reach = self.reach(mutant, gpu)?;
            // A path that few launches take needs all the looks to show.
            if observed.reach.iter().any(Reach::is_rare) && self.is_open() {
                comparison.run(&mut gpu.runner, &tests, |times| match times.conclusion() {
                    Conclusion::Equivalent => Conclusion::Undecided,
                    other => other,
                })?;
            }
        }
        let mut trial = comparison.trial;
        if let Some(wrong) = wrong {
            trial.loads.extend(wrong.loads);
            trial.stop = trial.stop.or(wrong.stop);
        }
        // A difference that does not come again is still a difference.
        if trial.is_clean() {
            trial
                .loads
                .extend(screened.into_iter().flat_map(|it| it.loads));
        }
        let may_be_null = looks_null && is_unsettled(&trial);
        if (may_be_null || (!trial.is_clean() && trial.stop.is_none())) && self.is_open() {
            let fresh = match may_be_null {
                true => self.fresh_for(mutant, &mut observed, gpu)?,
                false => None,
            };
            let checks = Checks {
                copy: &copy,
                number,
                timed: &trial,
                fresh,
            };
            let end = (has_race && !is_wrong).then(|| Instant::now() + RACE_PURSUIT);
            let goes_on = || self.is_open() && end.is_none_or(|end| Instant::now() < end);
            observed.checks = checks.run(&mut gpu.runner, &tests, goes_on)?;
        }
        if may_be_null && observed.checks.is_clean() {
            observed.model = self.model.complete(mutant, observed.model.take())?;
        }
        if let Some(buffers) = gpu.runner.deviant.take() {
            self.keep_buffers(Some(mutant.id), &buffers)?;
        }
        if may_be_null && tests.may_be_null(&trial) && observed.checks.is_clean() {
            self.control_sites(mutant, &observed, gpu)?;
        }
        // A run that was cut short must not leave half of a mutant's evidence for good.
        if self.is_open() {
            observed.trial = Some(trial);
            self.record(Record::Mutant(observed))?;
        }
        self.recheck(&mut gpu.runner)
    }

    /// The original against itself, which runs before the first mutant that is timed.
    fn quiet(&self, OnGpu { runner, sites, .. }: &mut OnGpu<'a>) -> Result<()> {
        *sites = Some(Sites::new(self.subject, self.model.runs()));
        self.say("controls");
        let (experiment, tests, unchanged) = (self.experiment, self.tests(), Altered::default());
        let mut comparison = Comparison::new(&unchanged, self.control_number());
        comparison.run(runner, &tests, Times::conclusion)?;
        self.record(Record::Quiet {
            experiment,
            trial: comparison.trial,
        })?;
        self.recheck(runner)
    }

    /// The kernel's sensitivity control, unless it has run.
    fn plant(&self, OnGpu { runner, sites, .. }: &mut OnGpu<'a>) -> Result<()> {
        let Some(sites) = sites.as_mut().filter(|it| !it.is_planted && self.is_open()) else {
            return Ok(());
        };
        sites.is_planted = true;
        self.say("controls");
        let (plant, number) = (
            Plant::anywhere(self.subject, self.model.runs()),
            self.control_number() + 1,
        );
        let records = sensitivity::control(runner, &plant, self.experiment, number, &self.tests())?;
        records.into_iter().try_for_each(|it| self.record(it))?;
        self.recheck(runner)
    }

    fn control_number(&self) -> u64 {
        FIRST_CONTROL + CONTROL_NUMBERS * self.experiment as u64
    }

    fn reach(
        &self,
        mutant: &Mutant,
        OnGpu { runner, sites, .. }: &mut OnGpu<'a>,
    ) -> Result<Vec<Reach>> {
        let reach = sites
            .as_mut()
            .map(|it| it.reach(runner, mutant))
            .transpose()?;
        self.recheck(runner)?;
        Ok(reach.unwrap_or_default())
    }

    /// Plants a delay beside each site that a `no-effect` could still cover.
    fn control_sites(
        &self,
        mutant: &Mutant,
        observed: &Observed,
        gpu: &mut OnGpu<'a>,
    ) -> Result<()> {
        let model_may_tell = observed.model.iter().any(|it| !it.coverage.is_empty());
        let may_cover = |(site, reach): &(&Site, &Reach)| {
            site.timed && reach.ran().unwrap_or(model_may_tell) && reach.met_split() != Some(false)
        };
        for (site, reach) in mutant.sites.iter().zip(&observed.reach).filter(may_cover) {
            self.plant(gpu)?;
            let (tests, OnGpu { runner, sites, .. }) = (self.tests(), &mut *gpu);
            if let Some(sites) = sites.as_mut().filter(|_| self.is_open()) {
                let attempts =
                    sites.control(runner, &tests, (self.experiment, site, reach.is_rare()))?;
                attempts
                    .into_iter()
                    .try_for_each(|it| self.record(Record::Delayed(it)))?;
                self.recheck(runner)?;
            }
        }
        Ok(())
    }
}

/// Where comparing is slow, one short load of a copy, if that stops or gives other results.
fn wrong_at_once(runner: &mut Runner<'_>, copy: &Altered) -> Result<Option<Trial>> {
    let mut trial = Trial::default();
    if runner.compares_slowly() {
        let purpose = Purpose::Outputs {
            launches: 2,
            sets: 1,
            written: false,
        };
        let turn = Turn::of(Arm::Mutant, copy);
        trial.stop = runner.series(&[turn], 0, purpose, |load, _| trial.loads.push(load))?;
    }
    Ok(Some(trial).filter(|it| !it.is_clean()))
}
