//! Which changes of class are not harmless: those that a meaning could act on, by what their
//! regions hold, and those that part a BSSY from its BSYNC.

use flipper_model::Meaning;
use flipper_sass::{Flow, Hold, Holds, Offset, Opcode, Region, Table};

use super::{Change, Site};

impl super::Mutant {
    /// Whether it changes the bits of a barrier's class, and no others.
    pub fn only_flips_class_bits(&self) -> bool {
        let is_of_class = |change| matches!(change, Change::Class | Change::Exposed);
        self.each_change().all(is_of_class)
            && self.each_change().any(|change| change == Change::Class)
    }
}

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

/// Adds [`Change::Exposed`] to each site whose region holds something for a meaning to act on, and
/// [`Change::Unpaired`] to each whose region's BSSYs and BSYNCs do not all change alike.
pub fn mark(table: &Table, flow: &Flow, sites: &mut [Site]) {
    if !table.has_classes() || !sites.iter().any(Site::changes_class) {
        return;
    }
    let regions = flow.regions();
    let unpaired: Vec<&Region> = regions
        .iter()
        .filter(|region| is_unpaired(table, flow, region, sites))
        .collect();
    for site in sites {
        let at = Offset(site.offset);
        if site.changes_class() && unpaired.iter().any(|region| region.members.contains(&at)) {
            site.changes.insert(Change::Unpaired);
        }
        let holds = match regions.iter().find(|region| region.members.contains(&at)) {
            Some(region) => flow.contents(region).holds(),
            None => Holds::from_iter([Hold::Unknown]),
        };
        let acts = |meaning: Meaning| {
            site.matters_to(table, meaning) && meaning.hypothesis().acts_on(holds)
        };
        if Meaning::all().any(acts) {
            site.changes.insert(Change::Exposed);
        }
    }
}

/// A BREAK is left out, as it cannot have every class.
fn is_unpaired(table: &Table, flow: &Flow, region: &Region, sites: &[Site]) -> bool {
    let class = |&at: &Offset| {
        let site = sites.iter().find(|site| site.offset == at.0);
        let control = site.map_or(flow.control_of(at), |site| table.decode(site.after, at))?;
        (control.opcode() != Opcode::Break).then(|| control.class())
    };
    let classes: Vec<_> = region.members.iter().filter_map(class).collect();
    classes.windows(2).any(|pair| pair[0] != pair[1])
}
