//! A mutant beside its original, under each schedule.

use flipper_base::error::Result;
use flipper_code::sync::SyncKind;
use flipper_core::judge::record::{Coverage, Ending, Predicted, Prediction};
use flipper_core::plan::{Change, Mutant, Site};
use flipper_gpu::Poison;
use flipper_model::{End, Options, Program, Races, Run};
use flipper_sass::Offset;

use super::launcher::ModelLaunch;
use super::{Finished, Model, ending, predicted, split_barriers};

/// A mutant under one schedule.
struct Attempt {
    predicted: Predicted,
    run: Run,
    races: Option<Races>,
}

impl<'a> Model<'a> {
    /// Runs a mutant under each schedule that the original finished; `None` if there is none.
    pub(super) fn mutant(&self, mutant: &Mutant) -> Result<Option<Prediction>> {
        if self.finished.is_empty() {
            return Ok(None);
        }
        let (sites, image) = (&mutant.sites, self.subject.patched(&mutant.sites));
        let mut prediction = Prediction {
            meaning: self.meaning_for(sites).map(|meaning| meaning.to_string()),
            hazards: self.hazards(&image, sites)?,
            ..self.prediction()
        };
        if self.runs_as_original(mutant) {
            return Ok(Some(self.as_the_original(mutant, prediction)));
        }
        let program = self.program(&image)?;
        let searches = mutant.changes().contains(&Change::Modelled);
        let attempt = |original: &Finished<'a>| self.attempt(&program, original, searches);
        let mut attempts = self.each(&self.finished, attempt)?;
        for Attempt { predicted, run, .. } in &attempts {
            prediction.approximate |= run.approximate;
            prediction.over_budget |= matches!(
                (&run.end, &predicted.end),
                (End::OutOfBudget(_), Ending::Unmodelled(_))
            );
            let is_new = |at: &Offset| !self.habits.split_barriers.contains(at);
            let split = split_barriers(&program, run).find(is_new);
            prediction.split_barrier = prediction.split_barrier.or(split.map(|at| at.0));
            prediction.runs.push(predicted.clone());
        }
        let found = (self.finished.iter().zip(&mut attempts))
            .filter(|(original, _)| searches && original.schedule.suits_a_search())
            .map(|(_, attempt)| attempt.races.take());
        let (found, first) = (Vec::from_iter(found), &attempts[0].run);
        self.add_new_race(&mut prediction, mutant, first, found)?;
        prediction.coverage = sites
            .iter()
            .map(|site| self.coverage(first, site))
            .collect();
        self.add_poisoned_run(&mut prediction, mutant, &program)?;
        Ok(Some(prediction))
    }

    fn attempt(
        &self,
        program: &Program,
        original: &Finished<'_>,
        searches: bool,
    ) -> Result<Attempt> {
        let searches = searches && original.schedule.suits_a_search();
        let (end, launched) = self.run_beside(program, original, searches)?;
        let mut predicted = predicted(original.schedule, &launched.run, end);
        let mut races = None;
        if predicted.end == Ending::Finished {
            predicted.differences =
                (original.outputs).differences(self.subject, &launched.outputs)?;
            races = launched.rehearsed.and_then(|rehearsed| rehearsed.races);
        }
        Ok(Attempt {
            predicted,
            run: launched.run,
            races,
        })
    }

    /// Adds the first run under another poison that does not go as the original's does.
    /// There is one if the mutant uses memory that it never wrote.
    fn add_poisoned_run(
        &self,
        prediction: &mut Prediction,
        mutant: &Mutant,
        program: &Program,
    ) -> Result<()> {
        let is_same = |run: &Predicted| run.end == Ending::Finished && run.differences.is_empty();
        // Without a race, a mutant that only drops syncs reads what its original reads.
        let may_read_more = mutant.changes().contains(&Change::Modelled) && mutant.off.is_none();
        if !may_read_more
            || !self.launcher.inputs.is_empty()
            || !prediction.runs.iter().all(is_same)
        {
            return Ok(());
        }
        let runs = self.each(&Poison::OTHERS, |&poison| {
            let run = self.run_poisoned(program, poison)?;
            Ok(run.filter(|run| !is_same(run)).map(|run| (poison, run)))
        })?;
        // A hang or a fault must keep it off the GPU, and so counts before a wrong result.
        let differing =
            (runs.into_iter().flatten()).min_by_key(|(_, run)| run.end == Ending::Finished);
        if let Some((poison, run)) = differing {
            prediction.last_poison = Some(poison);
            prediction.runs.push(run);
        }
        Ok(())
    }

    /// `None` if the original does not finish with this poison.
    fn run_poisoned(&self, program: &Program, poison: Poison) -> Result<Option<Predicted>> {
        let usual = &self.finished[0];
        let options = Options {
            poison: Some(poison.word()),
            ..self.options(usual.schedule)
        };
        let (end, mutant) = self.run_against(program, usual, options, false)?;
        let mut run = predicted(usual.schedule, &mutant.run, end);
        if run.end != Ending::Finished || !usual.outputs.equals(&mutant.outputs)? {
            let original = self.program(&self.subject.binary.bytes)?;
            let original = self.launcher.run(&original, options, "the original")?;
            if original.run.end != End::Finished {
                return Ok(None);
            }
            if run.end == Ending::Finished {
                run.differences = original
                    .outputs
                    .differences(self.subject, &mutant.outputs)?;
            }
        }
        Ok(Some(run))
    }

    /// One launch that is held against one of the original. It hangs if it goes on for much longer.
    pub(super) fn run_beside(
        &self,
        program: &Program,
        original: &Finished<'_>,
        searches: bool,
    ) -> Result<(Ending, ModelLaunch<'a>)> {
        self.run_against(program, original, self.options(original.schedule), searches)
    }

    /// The same with other options.
    fn run_against(
        &self,
        program: &Program,
        original: &Finished<'_>,
        options: Options,
        searches: bool,
    ) -> Result<(Ending, ModelLaunch<'a>)> {
        let (steps, effort) = (original.predicted.steps, &self.effort);
        let runaway = (steps.saturating_mul(effort.runaway_factor)).max(effort.runaway_steps);
        let options = Options {
            budget: runaway.min(self.budget),
            ..options
        };
        let mut launcher = self.launcher.clone();
        launcher.search = searches.then(|| self.search(&[]));
        let launched = launcher.run(program, options, "a mutant")?;
        let end = match launched.run.end.clone() {
            End::OutOfBudget(place) if options.budget == runaway => Ending::Hang(format!(
                "it ran {} instructions to the original's {steps}: {place}",
                launched.run.steps
            )),
            end => ending(end),
        };
        Ok((end, launched))
    }

    /// Whether the model could only repeat the original's runs, step for step: the mutant changes
    /// classes that mean nothing here, or drops convergence barriers at which no lane ever waited.
    fn runs_as_original(&self, mutant: &Mutant) -> bool {
        let is_class =
            |change: &Change| matches!(change, Change::Class | Change::Exposed | Change::Unpaired);
        let never_waited = |site: &Site| !self.habits.waited.contains(&Offset(site.offset));
        match &mutant.off {
            Some(_) => mutant.drops_only(SyncKind::Region) && mutant.sites.iter().all(never_waited),
            None => self.subject.meaning.is_none() && mutant.changes().iter().all(is_class),
        }
    }

    fn as_the_original(&self, mutant: &Mutant, prediction: Prediction) -> Prediction {
        let same = |original: &Finished<'_>| Predicted {
            differences: Vec::new(),
            lapses: Vec::new(),
            ..original.predicted.clone()
        };
        let coverage = |run: &Run, site| {
            let coverage = self.coverage(run, site);
            let enabled = if mutant.off.is_some() {
                0
            } else {
                coverage.enabled
            };
            Coverage {
                enabled,
                ..coverage
            }
        };
        let sites = self
            .first
            .iter()
            .flat_map(|first| (mutant.sites.iter()).map(|site| coverage(&first.run, site)));
        Prediction {
            runs: self.finished.iter().map(same).collect(),
            approximate: self.habits.is_inexact,
            coverage: sites.collect(),
            searched: true,
            ..prediction
        }
    }

    /// How a site ran in a mutant's run. What its joins met is taken from the original.
    fn coverage(&self, run: &Run, site: &Site) -> Coverage {
        let at = Offset(site.offset);
        let joins = self.subject.joins.get(&at);
        let met_split = |join: &Offset| {
            self.first.as_ref().is_some_and(|first| {
                let seen = first.run.coverage.get(join);
                seen.is_some_and(|seen| seen.joined > 0) || first.lapses.contains(join)
            })
        };
        let original = (self.first.as_ref()).and_then(|first| first.run.coverage.get(&at));
        let seen = run.coverage.get(&at).cloned().unwrap_or_default();
        Coverage {
            issued: seen.issued,
            enabled: seen.enabled,
            idle_in_original: self.habits.skipped.contains(&at),
            split: seen.split,
            joined: original.map_or(0, |seen| seen.joined),
            region_joined: joins.map(|joins| joins.iter().any(met_split)),
            met_split: (joins.is_none() && site.needs_split(&self.subject.table))
                .then(|| met_split(&at)),
            masks: seen
                .masks
                .iter()
                .map(|mask| format!("{mask:08x}"))
                .collect(),
        }
    }
}
