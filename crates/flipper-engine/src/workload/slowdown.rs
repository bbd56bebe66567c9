//! The copies of a program's libraries for the sensitivity control.

use std::collections::BTreeSet;

use flipper_base::error::{Error, Result};
use flipper_code::filter::Filter;
use flipper_code::patch::Rewrite;
use flipper_core::judge::workload::WorkloadPlant;
use flipper_core::plan::Mutant;
use flipper_core::plan::copies::{Copies, Variant};
use flipper_core::plan::workload::PatchedKernel;
use flipper_cubin::{Code, Entry};
use flipper_sass::emit::{stall_room, stalled};
use flipper_sass::{Flow, Offset, Table, Word};

/// Lengthens the stalls in the basic blocks of a mutant's sites.
struct Slowdown<'a> {
    kernels: Vec<&'a PatchedKernel>,
    /// Of the stall cycles that each instruction has room for.
    share: f64,
}

impl Rewrite for Slowdown<'_> {
    fn choose(&self, entry: &Entry, table: &Table, code: &Code<'_>) -> Option<Vec<(Offset, Word)>> {
        let own = self
            .kernels
            .iter()
            .filter(|kernel| (kernel.cubin, kernel.section) == (entry.number, code.section));
        let flow = Flow::new(table, code.bytes, &code.indirect_branches());
        let sites = own.flat_map(|kernel| &kernel.words);
        let blocks: BTreeSet<Offset> = sites
            .flat_map(|site| flow.basic_block(Offset(site.offset)))
            .collect();
        Some(
            Word::all(code.bytes)
                .filter(|(at, _)| blocks.contains(at))
                .collect(),
        )
    }

    fn rewrite(&self, _: &Table, word: Word, offset: Offset) -> Result<Word, String> {
        let room = stall_room(word);
        // Multiples of the golden ratio spread a share of less than a cycle evenly over the code.
        let rounding = (offset.index() as f64 * 0.618_033_988_749_895).fract();
        Ok(stalled(
            word,
            ((room as f64 * self.share + rounding) as u64).min(room),
        ))
    }
}

/// Writes the copies of plant `number`, which slows a mutant's sites in the kernels of these names.
pub fn write(
    copies: &Copies,
    number: usize,
    mutant: &Mutant,
    names: &BTreeSet<String>,
    share: f64,
) -> Result<WorkloadPlant> {
    let variant = Variant::Plant(number);
    let patterns = names.iter().map(|name| name.parse().map_err(Error::failed));
    let mut filter = Filter {
        gpu: Some(copies.target),
        kernels: patterns.collect::<Result<_>>()?,
        ..Filter::default()
    };
    for library in 0..copies.originals.len() {
        let kernels = mutant.kernels().iter();
        let kernels =
            kernels.filter(|kernel| kernel.library == library && names.contains(&kernel.mangled));
        let slowdown = Slowdown {
            kernels: kernels.collect(),
            share,
        };
        filter.cubins = slowdown.kernels.iter().map(|kernel| kernel.cubin).collect();
        match filter.cubins.is_empty() {
            true => copies.copy(variant, library)?,
            false => drop(copies.patch(variant, library, &filter, &slowdown)??),
        }
    }
    Ok(WorkloadPlant {
        mutant: Some(mutant.id),
        kernels: names.clone(),
        share,
        sha256: copies.sha256(variant)?,
    })
}
