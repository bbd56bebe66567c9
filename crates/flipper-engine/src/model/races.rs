//! The races of an original, and those that a mutant adds, whether or not they change the results.

use flipper_base::error::Result;
use flipper_code::{listing, sync};
use flipper_core::judge::races::{self, Between, RacePlace};
use flipper_core::judge::record::Prediction;
use flipper_core::plan::{Mutant, Site};
use flipper_model::{End, Race, Races, Run, Search};
use flipper_sass::{Offset, Word};

use super::blocks::BlockSample;
use super::launcher::ModelLauncher;
use super::{Finished, Model};

impl Model<'_> {
    pub(super) fn search<'s>(&'s self, muted: &'s [Offset]) -> Search<'s> {
        Search {
            written: &self.habits.written,
            muted,
        }
    }

    /// The original's races if some of its syncs ordered nothing. `None` if it cannot be searched.
    fn races_without(&self, muted: &[Offset]) -> Result<Option<Races>> {
        self.races_in(self.launcher.sample.clone(), muted)
    }

    fn races_in(&self, sample: Option<BlockSample>, muted: &[Offset]) -> Result<Option<Races>> {
        let program = self.program(&self.subject.binary.bytes)?;
        let launcher = ModelLauncher {
            sample,
            search: Some(self.search(muted)),
            ..self.launcher.clone()
        };
        let search = |original: &&Finished<'_>| {
            let options = self.options(original.schedule);
            let launched = launcher.run(&program, options, "a search for races")?;
            let finished = (launched.rehearsed).filter(|found| found.run.end == End::Finished);
            Ok(finished.and_then(|found| found.races))
        };
        let suited = (self.finished.iter()).filter(|original| original.schedule.suits_a_search());
        Ok(merged(self.each(&Vec::from_iter(suited), search)?))
    }

    /// Whether the original would have a further race if these syncs ordered nothing. Most that are
    /// needed are so in every block, which a look at a few shows.
    pub(super) fn prevent_a_race(&self, syncs: &[Offset]) -> Result<Option<bool>> {
        let adds = |muted: Option<Races>, known: Option<&Races>| {
            Some(muted?.first_added_to(known?).is_some())
        };
        if let Some(few) = BlockSample::even(self.effort.sample_blocks[0], self.launcher.grid()) {
            let known = self.races_in(Some(few.clone()), &[])?;
            if adds(self.races_in(Some(few), syncs)?, known.as_ref()) == Some(true) {
                return Ok(Some(true));
            }
        }
        let is_needed = adds(self.races_without(syncs)?, self.known_races()?);
        Ok(is_needed.filter(|&is_needed| is_needed || self.prediction().covers_launch()))
    }

    pub(super) fn known_races(&self) -> Result<Option<&Races>> {
        if self.known_races.get().is_none() {
            let found = self.races_without(&[])?;
            self.known_races.get_or_init(|| found);
        }
        Ok(self.known_races.get().and_then(Option::as_ref))
    }

    /// Notes the first race that a mutant has and its original lacks, from what each of its
    /// searches `found`. `run` is one of its runs.
    pub(super) fn add_new_race(
        &self,
        prediction: &mut Prediction,
        mutant: &Mutant,
        run: &Run,
        found: Vec<Option<Races>>,
    ) -> Result<()> {
        let Some(own) = merged(found) else {
            return Ok(());
        };
        let mut new = None;
        if own.iter().next().is_some() {
            let Some(known) = self.known_races()? else {
                return Ok(());
            };
            new = own.first_unlike(known);
            // A sync can keep two accesses apart that also race in another turn of their loop.
            let dropped = self.dropped_syncs(mutant, run);
            if new.is_none() && !dropped.is_empty() {
                let Some(muted) = self.races_without(&dropped)? else {
                    return Ok(());
                };
                new = muted.first_added_to(known);
            }
        }
        prediction.searched = true;
        let in_words = |race| self.record_of(race).to_string();
        prediction.conflict = new.map(in_words);
        prediction.dropped_load = own.first_of_dropped_load().map(in_words);
        Ok(())
    }

    /// The block barriers and warp syncs that the mutant passes by, at least sometimes.
    fn dropped_syncs(&self, mutant: &Mutant, run: &Run) -> Vec<Offset> {
        let table = &self.subject.table;
        let is_dropped = |site: &&Site| {
            let kind = sync::SyncKind::of(table, site.before);
            let seen = run.coverage.get(&Offset(site.offset));
            kind.is_some_and(|kind| kind != sync::SyncKind::Region)
                && (sync::SyncKind::of(table, site.after) != kind
                    || seen.is_some_and(|seen| seen.enabled < seen.issued))
        };
        let dropped = mutant.sites.iter().filter(is_dropped);
        dropped.map(|site| Offset(site.offset)).collect()
    }

    /// The races that the original has, and does not mean to have.
    pub(super) fn own_races(&self) -> Result<Option<Vec<races::Race>>> {
        let Some(known) = self.known_races()? else {
            return Ok(None);
        };
        let mut races: Vec<races::Race> = Vec::new();
        for race in known.iter().filter(|race| !race.is_meant) {
            let race = self.record_of(race);
            match races.iter_mut().find(|listed| race.repeats(listed)) {
                Some(listed) if listed.between < race.between => *listed = race,
                Some(_) => {}
                None => races.push(race),
            }
        }
        Ok(Some(races))
    }

    fn record_of(&self, race: Race) -> races::Race {
        let [first, second] = race.at.map(|at| {
            let source = self.subject.binary.lines.at(at);
            let word = Word::at(self.subject.original(), at);
            let text = word.map(|word| listing::text(&self.subject.table, word, at));
            RacePlace {
                offset: at.0,
                file: source.own().map(|frame| frame.file.clone()),
                line: source.own().map(|frame| frame.line),
                opcode: (text.as_deref().map_or("a callee's access", listing::opcode)).into(),
            }
        });
        races::Race {
            first,
            second,
            between: match race.between {
                flipper_model::Between::Lanes => Between::Lanes,
                flipper_model::Between::Warps => Between::Warps,
                flipper_model::Between::Blocks => Between::Blocks,
            },
            memory: match race.is_shared {
                true => races::Memory::Shared,
                false => races::Memory::Global,
            },
        }
    }
}

/// `None` unless there were searches, and all of them came to their end.
fn merged(found: Vec<Option<Races>>) -> Option<Races> {
    let all: Option<Vec<Races>> = found.into_iter().collect();
    all?.into_iter().reduce(|mut all, more| {
        all.merge(more);
        all
    })
}
