//! The copies of a program's libraries for the sensitivity control.

use std::collections::BTreeSet;

use flipper_sass::{Field, Offset, Table, Word, legal_stalls};

use crate::code::filter::Filter;
use crate::code::patch::Rewrite;
use crate::judge::workload::Plant;
use crate::plan::copies::{Copies, Variant};
use crate::plan::{Mutant, Plan};
use crate::types::error::{Error, Result};

/// Adds this share of the stall cycles that an instruction has room for.
struct Slowdown(f64);

impl Rewrite for Slowdown {
    fn rewrite(&self, _: &Table, word: Word, offset: Offset) -> Result<Word, String> {
        let stall = Field::STALL.get(word);
        // A count of 0 is no short stall: compilers emit it only where it has another meaning.
        let room = match stall {
            0 => 0,
            _ => legal_stalls(word).end().saturating_sub(stall),
        };
        // Multiples of the golden ratio spread a share of less than a cycle evenly over the code.
        let rounding = (offset.index() as f64 * 0.618_033_988_749_895).fract();
        let added = ((room as f64 * self.0 + rounding) as u64).min(room);
        Ok(word.with(Field::STALL.bits, stall + added).unwrap_or(word))
    }
}

/// Writes the copies of plant `number`, which slows these kernels.
pub fn write(
    plan: &Plan,
    copies: &Copies,
    number: usize,
    names: &BTreeSet<String>,
    share: f64,
) -> Result<Plant> {
    let variant = Variant::Plant(number);
    let patterns = names.iter().map(|name| name.parse().map_err(Error::failed));
    let mut filter = Filter {
        gpu: Some(copies.target),
        kernels: patterns.collect::<Result<_>>()?,
        select: Some("matches=.".parse().map_err(Error::failed)?),
        ..Filter::default()
    };
    for library in 0..copies.originals.len() {
        let kernels = plan.mutants.iter().flat_map(Mutant::kernels);
        let kernels = kernels.filter(|it| it.library == library && names.contains(&it.mangled));
        filter.cubins = kernels.map(|kernel| kernel.cubin).collect();
        match filter.cubins.is_empty() {
            true => copies.copy(variant, library)?,
            false => drop(copies.patch(variant, library, &filter, &Slowdown(share))??),
        }
    }
    Ok(Plant {
        kernels: names.clone(),
        share,
        sha256: copies.sha256(variant)?,
    })
}
