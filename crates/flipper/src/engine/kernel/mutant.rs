//! The whole procedure for one mutant on a GPU. Each step is taken only while the verdict needs it.

use flipper_stats::Conclusion;

use super::comparison::Comparison;
use super::outputs::Checks;
use super::procedure::{OnGpu, Work};
use super::sensitivity;
use super::sites::Sites;
use crate::engine::instrument::{Altered, Plant};
use crate::judge::Times;
use crate::judge::record::{Observed, Prediction, Reach, Record, Trial};
use crate::plan::Mutant;
use crate::types::error::Result;

/// Mutants' comparisons are numbered by their ids, and each experiment's controls from here.
const FIRST_CONTROL: u64 = 1 << 32;
const CONTROL_NUMBERS: u64 = 16;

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
            self.control(gpu)?;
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
        comparison.run(&mut gpu.runner, &tests, Times::conclusion)?;

        // Whether a sync is needed is still open when it is known to cost time.
        let is_unsettled = |trial: &Trial| match mutant.off {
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
            observed.checks = checks.run(&mut gpu.runner, &tests, || self.is_open())?;
        }
        if may_be_null && observed.checks.is_clean() {
            observed.model = self.model.complete(mutant, observed.model.take())?;
        }
        if let Some(buffers) = gpu.runner.deviant.take() {
            self.keep_buffers(Some(mutant.id), &buffers)?;
        }
        if may_be_null && tests.may_be_null(&trial) && observed.checks.is_clean() {
            self.control_sites(mutant, &observed.reach, gpu)?;
        }
        // A run that was cut short must not leave half of a mutant's evidence for good.
        if self.is_open() {
            observed.trial = Some(trial);
            self.record(Record::Mutant(observed))?;
        }
        self.recheck(&mut gpu.runner)
    }

    /// The experiment's controls, which run before the first mutant that is timed.
    fn control(&self, OnGpu { runner, sites, .. }: &mut OnGpu<'a>) -> Result<()> {
        *sites = Some(Sites::new(self.subject));
        self.say("controls");
        let (experiment, tests, unchanged) = (self.experiment, self.tests(), Altered::default());
        let number = FIRST_CONTROL + CONTROL_NUMBERS * experiment as u64;
        let mut comparison = Comparison::new(&unchanged, number);
        comparison.run(runner, &tests, Times::conclusion)?;
        self.record(Record::Quiet {
            experiment,
            trial: comparison.trial,
        })?;
        self.recheck(runner)?;
        if self.is_open() {
            let plant = Plant::anywhere(self.subject, self.model.runs());
            let records = sensitivity::control(runner, &plant, experiment, number + 1, &tests)?;
            records
                .into_iter()
                .try_for_each(|record| self.record(record))?;
        }
        self.recheck(runner)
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
    fn control_sites(&self, mutant: &Mutant, reach: &[Reach], gpu: &mut OnGpu<'a>) -> Result<()> {
        let (tests, OnGpu { runner, sites, .. }) = (self.tests(), gpu);
        for (site, reach) in mutant.sites.iter().zip(reach) {
            let may_cover =
                site.timed && reach.ran() != Some(false) && reach.met_split() != Some(false);
            if let Some(sites) = sites.as_mut().filter(|_| may_cover && self.is_open()) {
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
