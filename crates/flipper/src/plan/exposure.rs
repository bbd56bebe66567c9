//! Which changes of class a meaning could act on, by what their regions hold.

use flipper_model::Meaning;
use flipper_sass::{Flow, Hold, Holds, Offset, Table};

use super::{Change, Site};

impl Site {
    pub fn changes_class(&self) -> bool {
        self.changes.contains(&Change::Class)
    }

    /// Whether a meaning would make this barrier act otherwise than it did, given the chance.
    pub fn matters_to(&self, table: &Table, meaning: Meaning) -> bool {
        let class = |word| table.decode(word, Offset(self.offset))?.class();
        let covered = [self.before, self.after].map(|word| Some(meaning.covers(class(word)?)));
        // A value that names no class might act as any.
        self.changes_class() && (covered[0] != covered[1] || covered[1].is_none())
    }
}

/// Adds [`Change::Exposed`] to each site whose region holds something for a meaning to act on.
pub fn mark(table: &Table, flow: &Flow, sites: &mut [Site]) {
    if !table.has_classes() || !sites.iter().any(Site::changes_class) {
        return;
    }
    let regions = flow.regions();
    for site in sites {
        let mut own = regions.iter();
        let holds = match own.find(|it| it.members.contains(&Offset(site.offset))) {
            Some(region) => flow.contents(region).holds(),
            None => Holds::from_iter([Hold::Unknown]),
        };
        let acts = |it: Meaning| site.matters_to(table, it) && it.hypothesis().acts_on(holds);
        if Meaning::all().any(acts) {
            site.changes.insert(Change::Exposed);
        }
    }
}
