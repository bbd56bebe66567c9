//! The races of an original, and those that a mutant adds, whether or not they change the results.

use flipper_base::error::Result;
use flipper_code::{listing, sync};
use flipper_core::judge::races::{self, Analysis, Between, Place};
use flipper_core::judge::record::Prediction;
use flipper_core::plan::{Mutant, Site};
use flipper_model::{End, Race, Races, Run, Search};
use flipper_sass::{Offset, Word};

use super::{Finished, Model};

impl Model<'_> {
    pub(super) fn search<'s>(&'s self, muted: &'s [Offset]) -> Search<'s> {
        Search {
            written: &self.habits.written,
            muted,
        }
    }

    /// The original's races if some of its syncs ordered nothing. `None` if it cannot be searched.
    pub(super) fn races_without(&self, muted: &[Offset]) -> Result<Option<Races>> {
        let program = self.program(&self.subject.binary.bytes)?;
        let suited = |original: &&Finished<'_>| original.schedule.suits_a_search();
        let found = self.each(
            &Vec::from_iter(self.finished.iter().filter(suited)),
            |original| {
                let mut launcher = self.launcher.clone();
                launcher.search = Some(self.search(muted));
                let options = self.options(original.schedule);
                let rehearsed = launcher
                    .run(&program, options, "a search for races")?
                    .rehearsed;
                let finished = rehearsed.filter(|rehearsed| rehearsed.run.end == End::Finished);
                Ok(finished.and_then(|rehearsed| rehearsed.races))
            },
        )?;
        Ok(merged(found))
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
        prediction.conflict = new.map(|race| self.record_of(race).to_string());
        Ok(())
    }

    /// The block barriers and warp syncs that the mutant passes by, at least sometimes.
    fn dropped_syncs(&self, mutant: &Mutant, run: &Run) -> Vec<Offset> {
        let table = &self.subject.table;
        let is_dropped = |site: &&Site| {
            let kind = sync::Kind::of(table, site.before);
            let seen = run.coverage.get(&Offset(site.offset));
            kind.is_some_and(|kind| kind != sync::Kind::Region)
                && (sync::Kind::of(table, site.after) != kind
                    || seen.is_some_and(|seen| seen.enabled < seen.issued))
        };
        let dropped = mutant.sites.iter().filter(is_dropped);
        dropped.map(|site| Offset(site.offset)).collect()
    }

    /// The races that the original has, and does not mean to have.
    pub(super) fn analysis(&self) -> Result<Analysis> {
        let Some(known) = self.known_races()? else {
            return Ok(Analysis::default());
        };
        let mut races: Vec<races::Race> = Vec::new();
        for race in known.iter().filter(|race| !race.is_meant) {
            let race = self.record_of(race);
            if !races.iter().any(|listed| race.repeats(listed)) {
                races.push(race);
            }
        }
        Ok(Analysis {
            races: Some(races),
            analysed: self.sampled(),
        })
    }

    fn record_of(&self, race: Race) -> races::Race {
        let [first, second] = race.at.map(|at| {
            let source = self.subject.binary.lines.at(at);
            let word = Word::at(self.subject.original(), at);
            let text = word.map(|word| listing::text(&self.subject.table, word, at));
            Place {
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
