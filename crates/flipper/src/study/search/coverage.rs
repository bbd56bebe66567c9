//! What a search has covered, which is all that it can say when it finds nothing.

use flipper_core::Verdict;
use flipper_core::judge::outcome::{Gap, Soundness};
use flipper_core::judge::{Fate, MutantResult, State};
use flipper_core::plan::promise::Shift;
use serde::{Deserialize, Serialize};

use super::bench::Tested;
use super::flips::Flip;
use super::survey::Survey;

/// So many of the programs that were not run are named.
const NAMED: usize = 20;

#[derive(Default, Serialize, Deserialize)]
pub struct Coverage {
    pub programs: usize,
    /// Those whose outputs were the host's,
    pub agreed: usize,
    /// and of them those whose masks varied from launch to launch,
    pub unsteady: usize,
    /// and those that the model cannot follow, of whose joins nothing is known.
    pub unmodelled: usize,
    pub wrong: usize,
    /// The first few of the rest, each with the reason.
    pub not_run: Vec<String>,
    /// The BSYNCs of the steady programs, and those that lanes came to apart.
    pub joins: usize,
    pub joins_split: usize,
    pub mutants: Mutants,
    /// Each kind of region by each change.
    pub cells: Vec<Cell>,
}

/// What became of the steady programs' mutants.
#[derive(Default, Serialize, Deserialize)]
pub struct Mutants {
    pub same: usize,
    pub differed: usize,
    /// They differed, but too seldom to blame the change.
    pub unrepeated: usize,
    pub withheld: usize,
    pub unmodelled: usize,
    /// The driver changed the code as it loaded it.
    pub undelivered: usize,
    /// Their code could not be read back, so it is not known what ran.
    pub unread: usize,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Cell {
    /// What the region holds, as `explain` names it.
    pub region: String,
    pub change: String,
    /// The mutants that were held against their original. The next four are among them.
    pub compared: usize,
    /// Lanes came apart to the region's join, or to the site.
    pub split: usize,
    /// The program would show it if that join did not wait.
    pub watched: usize,
    /// The mutant makes a false promise, and the run breaks it.
    pub broken: usize,
    pub differed: usize,
    pub withheld: usize,
}

impl Cell {
    pub const TITLES: [&str; 8] = [
        "change",
        "region holds",
        "compared",
        "split",
        "watched",
        "broken",
        "differed",
        "withheld",
    ];
}

impl Coverage {
    /// Under [`Cell::TITLES`].
    pub fn rows(&self) -> impl Iterator<Item = Vec<String>> {
        let cells = self.cells.iter().filter(|it| it.compared + it.withheld > 0);
        cells.map(|it| {
            let counts = [
                it.compared,
                it.split,
                it.watched,
                it.broken,
                it.differed,
                it.withheld,
            ];
            let names = [it.change.clone(), it.region.clone()].into_iter();
            names.chain(counts.map(|it| it.to_string())).collect()
        })
    }

    pub fn add(&mut self, tested: &Tested) {
        self.programs += 1;
        match &tested.original {
            Soundness::Wrong(..) => self.wrong += 1,
            Soundness::NotRun(_) if self.not_run.len() >= NAMED => {}
            Soundness::NotRun(why) => self
                .not_run
                .push(format!("{}: {why}", tested.program.name())),
            Soundness::Unsteady => {
                (self.agreed, self.unsteady) = (self.agreed + 1, self.unsteady + 1)
            }
            Soundness::Right => {
                let trusted = tested.trusted_survey();
                self.agreed += 1;
                self.unmodelled += usize::from(trusted.is_none());
                for region in tested.survey.iter().flat_map(|it| &it.regions) {
                    self.joins += region.joins;
                    self.joins_split += trusted.map_or(0, |_| region.joins_split);
                }
                for (flip, result) in &tested.mutants {
                    self.add_mutant(region_kind(tested, flip), trusted, flip, result);
                }
            }
        }
    }

    /// How many mutants were held against their original.
    pub fn compared(&self) -> usize {
        self.mutants.same + self.mutants.differed
    }

    fn add_mutant(
        &mut self,
        region: String,
        survey: Option<&Survey>,
        flip: &Flip,
        result: &MutantResult,
    ) {
        let (all, outcome) = (&mut self.mutants, &result.outcome);
        let differed = outcome.differs();
        let (total, is_compared) = match (outcome.end(), outcome.delivered()) {
            _ if differed => (&mut all.differed, true),
            (Err(Gap::Withheld), _) => (&mut all.withheld, false),
            (Err(_), _) => (&mut all.unmodelled, false),
            (_, State::Fails) => (&mut all.undelivered, false),
            _ if outcome.ever_differed() => (&mut all.unrepeated, false),
            (_, State::NotMeasured) if outcome.code.as_ref().err() != Some(&Gap::InModel) => {
                (&mut all.unread, false)
            }
            _ => (&mut all.same, true),
        };
        *total += 1;
        let cell = self.cell(region, &flip.change);
        cell.withheld += usize::from(result.verdict == Verdict::Withheld);
        if !is_compared {
            return;
        }
        cell.compared += 1;
        cell.differed += usize::from(differed);
        let Some(survey) = survey else { return };
        let (mut split, mut watched) = (false, false);
        for at in flip.offsets() {
            let region = survey.region_of(&[at]);
            split |= region.map_or(survey.ran_split.contains(&at), |it| it.joins_split > 0);
            watched |= region.is_some_and(|it| it.is_watched);
        }
        let fate = result.promise.as_ref().and_then(|it| it.run);
        let is_broken = matches!(fate, Some(Fate::Broken | Fate::ScheduleDependent));
        cell.split += usize::from(split);
        cell.watched += usize::from(watched);
        cell.broken += usize::from(flip.shift == Some(Shift::False) && is_broken);
    }

    fn cell(&mut self, region: String, change: &str) -> &mut Cell {
        let order = |it: &Cell| (it.change.as_str(), &it.region).cmp(&(change, &region));
        let place = self.cells.binary_search_by(order).unwrap_or_else(|place| {
            let cell = Cell {
                region,
                change: change.into(),
                ..Cell::default()
            };
            self.cells.insert(place, cell);
            place
        });
        &mut self.cells[place]
    }
}

/// The kind of region whose barrier a mutant changes.
pub fn region_kind(tested: &Tested, flip: &Flip) -> String {
    let region = tested
        .survey
        .as_ref()
        .and_then(|it| it.region_of(&flip.offsets()));
    match region {
        Some(region) => region.holds.to_string(),
        None if flip.sites.len() > 1 => "(several sites)".into(),
        None => "(one site)".into(),
    }
}
