//! Which changes of class a meaning could act on, by what their regions hold.

use std::path::Path;

use flipper_cubin::{Kind, Unpacker};
use flipper_model::Meaning;
use flipper_sass::{Flow, Hold, Holds, Offset, Table, Target};

use super::workload::Kernel;
use super::{Change, Site};
use crate::code::Input;
use crate::types::error::Result;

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

/// Marks the patched kernels of one library.
pub fn mark_library(path: &Path, gpu: Target, kernels: &mut [Kernel]) -> Result<()> {
    let mut sites = kernels.iter().flat_map(|it| &it.words);
    let lacks_classes = Table::for_target(gpu).is_some_and(|it| !it.has_classes());
    if lacks_classes || !sites.any(Site::changes_class) {
        return Ok(());
    }
    let (input, mut unpacker) = (Input::open(path)?, Unpacker::default());
    let entries = input.container.entries().iter();
    for entry in entries.filter(|entry| entry.kind == Kind::Cubin) {
        let mut own = Vec::from_iter(kernels.iter_mut().filter(|it| it.cubin == entry.number));
        if own.is_empty() {
            continue;
        }
        let cubin = input.cubin(&mut unpacker, entry)?;
        let table = Table::for_target(cubin.target());
        for code in cubin.code().map_err(|error| input.fault(entry, error))? {
            let kernel = own.iter_mut().find(|it| it.section == code.section);
            if let Some((kernel, table)) = kernel.zip(table) {
                let flow = Flow::new(&table, code.bytes, &code.indirect_branches());
                mark(&table, &flow, &mut kernel.words);
            }
        }
    }
    Ok(())
}
