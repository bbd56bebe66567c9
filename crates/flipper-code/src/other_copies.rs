//! The other entries of a fatbin, which the driver could load in place of a patched cubin.

use std::collections::{BTreeSet, HashSet};

use flipper_base::error::Result;
use flipper_cubin::{Entry, Fate, Kind, Unpacker};
use flipper_sass::Target;

use super::Input;

/// What was patched in one fatbin.
#[derive(Default)]
pub struct Patched {
    /// The architectures that the patch is meant to run on.
    pub gpus: BTreeSet<Target>,
    /// The mangled names of the changed functions.
    pub functions: HashSet<String>,
}

impl Patched {
    /// Marks for removal each kept entry that could give those GPUs an unpatched copy of a changed
    /// function: PTX that compiles for one, and cubins that load on one.
    pub fn remove_rivals(
        &self,
        input: &Input<'_>,
        unpacker: &mut Unpacker,
        group: &[Entry],
        fates: &mut [Fate],
    ) -> Result<()> {
        for (entry, fate) in group.iter().zip(fates) {
            if !matches!(fate, Fate::Keep) || !self.gpus.iter().any(|&gpu| serves(entry, Some(gpu)))
            {
                continue;
            }
            let is_rival = entry.kind != Kind::Cubin || {
                let code = input.cubin(unpacker, entry)?.code();
                let code = code.map_err(|error| input.fault(entry, error))?;
                code.iter().any(|code| self.functions.contains(code.name))
            };
            if is_rival {
                *fate = Fate::Remove;
            }
        }
        Ok(())
    }
}

/// The targets of kept cubins that a later chip would prefer to a patched one that it could load.
pub fn preferred(group: &[Entry], fates: &[Fate]) -> Vec<Target> {
    let cubins = || {
        let cubins = group
            .iter()
            .zip(fates)
            .filter(|(entry, _)| entry.kind == Kind::Cubin);
        cubins.filter_map(|(entry, fate)| Some((entry.target?, fate)))
    };
    let outranks = |later: Target| {
        cubins().any(|(target, fate)| {
            matches!(fate, Fate::Replace(_)) && target.sm < later.sm && target.runs_on(later)
        })
    };
    let kept = cubins().filter(|&(target, fate)| matches!(fate, Fate::Keep) && outranks(target));
    kept.map(|(target, _)| target).collect()
}

/// Whether the driver could get code for `gpu`, or for any GPU, out of this entry.
pub fn serves(entry: &Entry, gpu: Option<Target>) -> bool {
    match (entry.kind, entry.target) {
        (Kind::Cubin, Some(target)) => gpu.is_none_or(|gpu| target.runs_on(gpu)),
        // PTX, and any other kind that the driver might compile.
        (_, Some(target)) => gpu.is_none_or(|gpu| target.sm <= gpu.sm),
        (_, None) => false,
    }
}
