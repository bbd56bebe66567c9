//! What a search has covered, which is all that it can say when it finds nothing.

use serde::{Deserialize, Serialize};

use crate::judge::outcome::Gap;
use crate::judge::{Outcome, State};

#[derive(Default, Serialize, Deserialize)]
pub struct SearchCoverage {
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
    pub mutants: MutantCounts,
    /// Each kind of region by each change.
    pub cells: Vec<Cell>,
}

/// What became of the steady programs' mutants.
#[derive(Default, Serialize, Deserialize)]
pub struct MutantCounts {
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

impl SearchCoverage {
    /// How many mutants were held against their original.
    pub fn compared(&self) -> usize {
        self.mutants.same + self.mutants.differed
    }

    /// Counts a mutant of a steady program. Gives its cell if it was held against its original.
    pub fn count(&mut self, region: String, change: &str, outcome: &Outcome) -> Option<&mut Cell> {
        let (all, is_in_model) = (&mut self.mutants, matches!(outcome.code, Err(Gap::InModel)));
        let (total, is_compared) = match (outcome.end(), outcome.delivered()) {
            _ if outcome.differs() => (&mut all.differed, true),
            (Err(Gap::Withheld), _) => (&mut all.withheld, false),
            (Err(_), _) => (&mut all.unmodelled, false),
            (_, State::Fails) => (&mut all.undelivered, false),
            _ if outcome.ever_differed() => (&mut all.unrepeated, false),
            (_, State::NotMeasured) if !is_in_model => (&mut all.unread, false),
            _ => (&mut all.same, true),
        };
        *total += 1;
        let cell = self.cell(region, change);
        cell.withheld += usize::from(outcome.end() == Err(Gap::Withheld));
        cell.compared += usize::from(is_compared);
        cell.differed += usize::from(outcome.differs());
        is_compared.then_some(cell)
    }

    fn cell(&mut self, region: String, change: &str) -> &mut Cell {
        let order = |cell: &Cell| (cell.change.as_str(), &cell.region).cmp(&(change, &region));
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
