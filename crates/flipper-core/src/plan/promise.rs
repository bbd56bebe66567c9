//! What a change of class does to a region's promise, by the rule that the compiler follows.

use flipper_base::text::count;
use flipper_sass::{Class, Flow, Hold, Offset, Opcode, Region, Table, Word};
use serde::{Deserialize, Serialize};

use super::{Mutant, Site};

/// One region whose class a mutant changes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Promise {
    /// Where its first BSSY is, and its BSYNCs.
    pub bssy: u32,
    pub joins: Vec<u32>,
    /// The names of the classes. If its instructions get several, this is the strongest.
    pub from: String,
    pub to: String,
    pub change: PromiseShift,
    /// What makes the new promise false.
    pub against: Vec<Held>,
}

/// How a region's new class stands to its old one and to its code, the gravest last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PromiseShift {
    Weaker,
    /// It promises more, and nothing in the region speaks against that.
    Stronger,
    /// It promises more of code that cannot be seen.
    Unchecked,
    False,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Held {
    pub offset: u32,
    pub holds: String,
}

/// The regions in which `sites` change one class into another. `flow` is the original's.
pub fn changed(table: &Table, flow: &Flow, sites: &[Site]) -> Vec<Promise> {
    let classes = |site: &Site| {
        let class = |word: Word| table.decode(word, Offset(site.offset))?.class();
        let (from, to) = (class(site.before)?, class(site.after)?);
        (table.has_classes() && from != to).then_some((Offset(site.offset), from, to))
    };
    let changes: Vec<_> = sites.iter().filter_map(classes).collect();
    if changes.is_empty() {
        return Vec::new();
    }
    let promise = |region: &Region| {
        let own = changes
            .iter()
            .filter(|change| region.members.contains(&change.0));
        let &(_, from, to) = own.max_by_key(|&&(_, from, to)| (to > from, to))?;
        Some(Promise::new(flow, region, from, to))
    };
    flow.regions().iter().filter_map(promise).collect()
}

impl Promise {
    fn new(flow: &Flow, region: &Region, from: Class, to: Class) -> Promise {
        let contents = flow.contents(region);
        let against = contents.against(if to > from { to } else { Class::Plain });
        let change = if to < from {
            PromiseShift::Weaker
        } else if !against.is_empty() {
            PromiseShift::False
        } else if contents.holds().contains(Hold::Unknown) {
            PromiseShift::Unchecked
        } else {
            PromiseShift::Stronger
        };
        let members = |opcode| flow.members(region, opcode).map(|at| at.0);
        let held = |(at, hold): (Offset, Hold)| Held {
            offset: at.0,
            holds: hold.name().into(),
        };
        Promise {
            bssy: members(Opcode::Bssy).next().unwrap_or_default(),
            joins: members(Opcode::Bsync).collect(),
            from: from.name().into(),
            to: to.name().into(),
            change,
            against: against.into_iter().map(held).collect(),
        }
    }
}

impl Mutant {
    /// The regions whose class it changes, in a kernel or in libraries.
    pub fn all_promises(&self) -> impl Iterator<Item = &Promise> {
        let in_libraries = self.kernels().iter().flat_map(|kernel| &kernel.promises);
        self.promises.iter().chain(in_libraries)
    }

    /// The gravest thing that it does to a promise, and that as a sentence with no full stop.
    pub fn shift(&self) -> Option<(PromiseShift, String)> {
        let gravest = self.all_promises().map(|promise| promise.change).max()?;
        let alike = || {
            self.all_promises()
                .filter(|promise| promise.change == gravest)
        };
        let regions = match (alike().count(), self.all_promises().count()) {
            (_, 1) => String::new(),
            (some, all) if some == all => format!(" in {}", count(all, "region")),
            (some, all) => format!(" in {some} of {all} regions"),
        };
        let deed = match gravest {
            PromiseShift::Weaker => "only weakens a promise",
            PromiseShift::Stronger => "makes a stronger promise that the code keeps",
            PromiseShift::Unchecked => {
                "makes a stronger promise about code that flipper cannot see"
            }
            PromiseShift::False => "makes a false promise",
        };
        // An offset says nothing in a library of many kernels.
        let example = self
            .promises
            .iter()
            .find_map(|promise| promise.against.first());
        let example = example.map(|held| format!(" ({} at {:#x})", held.holds, held.offset));
        let example = example.unwrap_or_default();
        let words = format!("By the compiler's rule it {deed}{regions}{example}");
        Some((gravest, words))
    }
}
