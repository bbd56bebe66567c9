//! What the plan of a whole program has besides, and making it.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use flipper_base::error::{Error, Exit, Result};
use flipper_base::parallel;
use flipper_code::diff;
use flipper_code::filter::Filter;
use flipper_sass::{Offset, Table};
use serde::{Deserialize, Serialize};

use super::copies::{Copies, Variant};
use super::promise::{self, Promise};
use super::{
    Backend, ImageHashes, Mutant, Plan, Prepared, Settings, Site, Subjects, exposure, flows,
};
use crate::Verdict;
use crate::spec::workload::{Output, Workload};

#[derive(Debug, Serialize, Deserialize)]
pub struct Program {
    pub name: String,
    /// The experiment file's text.
    pub source: String,
    pub command: Vec<String>,
    pub target: String,
    pub libraries: Vec<Library>,
    pub compare: Vec<Output>,
    pub unit: String,
    pub margin_percent: f64,
    pub seed: u64,
    /// A `no-effect` must bound wrong results to one run in so many.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wrong_one_in: Option<u64>,
    pub timeout_seconds: f64,
    pub budget_seconds: f64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Library {
    pub path: PathBuf,
    pub sha256: String,
}

/// What a mutant does to the program's libraries.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct PatchedLibraries {
    /// `skipped` or `withheld`, and why.
    pub unrun: Option<(Verdict, String)>,
    /// As `flipper patch` reports them.
    pub removed: Vec<String>,
    pub recompressed: Vec<String>,
    pub evicted: Vec<String>,
    pub warnings: BTreeSet<String>,
    pub kernels: Vec<PatchedKernel>,
}

/// A code section with patched words.
#[derive(Debug, Serialize, Deserialize)]
pub struct PatchedKernel {
    pub library: usize,
    pub cubin: usize,
    pub section: usize,
    pub mangled: String,
    pub words: Vec<Site>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub promises: Vec<Promise>,
}

impl Prepared {
    /// Plans, and writes the copies of the original and of each mutant that is not `withheld`.
    pub fn workload(
        workload: Box<Workload>,
        copies: Copies,
        settings: &Settings,
        withheld: impl Fn(&Mutant) -> Option<String> + Sync,
    ) -> Result<Prepared> {
        for library in 0..copies.originals.len() {
            copies.copy(Variant::Original, library)?;
            copies.copy(Variant::Duplicate, library)?;
        }
        let ids: Vec<usize> = (0..workload.mutations.len()).collect();
        let mut mutants = Vec::new();
        parallel::in_order(
            &ids,
            |(), &id| Mutant::in_libraries(id, &workload, &copies),
            |mut mutant| {
                if let Some(why) = withheld(&mutant) {
                    mutant.libraries.get_or_insert_default().unrun = Some((Verdict::Withheld, why));
                    copies.discard(Variant::Mutant(mutant.id))?;
                }
                mutants.push(mutant);
                Ok(())
            },
        )?;
        // The mutants that run, the original against itself, and each mutant's control.
        let running = mutants.iter().filter(|mutant| mutant.unrun().is_none());
        let comparisons = 2 * running.count() + 1;
        let hashes = copies.sha256(Variant::Original)?;
        let libraries = copies.originals.iter().cloned().zip(hashes);
        let program = Program {
            name: workload.name.clone(),
            source: workload.source.text.clone(),
            command: workload.command.clone(),
            target: copies.target.to_string(),
            libraries: libraries
                .map(|(path, sha256)| Library { path, sha256 })
                .collect(),
            compare: workload.compare.clone(),
            unit: workload.unit.clone(),
            margin_percent: workload.margin_percent,
            seed: settings.seed.unwrap_or(workload.seed),
            wrong_one_in: workload.wrong_one_in,
            timeout_seconds: workload.timeout.as_secs_f64(),
            budget_seconds: workload.budget.as_secs_f64(),
        };
        Ok(Prepared {
            plan: Plan {
                workload: Some(program),
                ..Plan::new(settings, Backend::Gpu, mutants, comparisons)
            },
            subjects: Subjects::Program(workload, copies),
        })
    }
}

impl Mutant {
    /// A workload's patched kernels.
    pub fn kernels(&self) -> &[PatchedKernel] {
        self.libraries
            .as_ref()
            .map_or(&[], |libraries| &libraries.kernels)
    }

    /// Their mangled names.
    pub fn kernel_names(&self) -> BTreeSet<&str> {
        self.kernels()
            .iter()
            .map(|kernel| kernel.mangled.as_str())
            .collect()
    }

    /// A workload's verdict that was settled in planning.
    pub fn unrun(&self) -> Option<&(Verdict, String)> {
        self.libraries.as_ref()?.unrun.as_ref()
    }

    fn in_libraries(id: usize, workload: &Workload, copies: &Copies) -> Result<Mutant> {
        let (mutation, kernels) = &workload.mutations[id];
        let mutant = Mutant::of(mutation, copies.target);
        let mut patched = PatchedLibraries::default();
        if let Some(why) = &mutant.skipped {
            patched.unrun = Some((Verdict::Skipped, why.clone()));
            return Ok(Mutant {
                id,
                sha256: Some(ImageHashes::Libraries(Vec::new())),
                libraries: Some(patched.into()),
                ..mutant
            });
        }
        let filter = Filter {
            gpu: Some(copies.target),
            linked: true,
            kernels: kernels.clone(),
            select: Some(mutation.selector.clone()),
            ..Filter::default()
        };
        let at = |span, error: Error| match error.exit {
            Exit::Usage => workload.source.error(span, error),
            _ => error,
        };
        let mut unmatched = Vec::new();
        for library in 0..copies.originals.len() {
            let report = copies.patch(Variant::Mutant(id), library, &filter, &mutation.edit);
            match report.map_err(|error| at(&mutation.edit_span, error))? {
                Ok(report) => {
                    let known = patched.kernels.len();
                    for changes in report
                        .changes
                        .chunk_by(|a, b| Arc::ptr_eq(&a.function, &b.function))
                    {
                        patched.kernels.push(PatchedKernel::new(library, changes)?);
                    }
                    let (path, new) = (&copies.originals[library], &mut patched.kernels[known..]);
                    flows::with_new_classes(path, copies.target, new, |table, flow, kernel| {
                        exposure::mark(table, flow, &mut kernel.words);
                        kernel.promises = promise::changed(table, flow, &kernel.words);
                    })?;
                    patched.removed.extend(report.removed);
                    patched.recompressed.extend(report.recompressed);
                    patched.evicted.extend(report.evicted);
                    patched.warnings.extend(report.warnings);
                }
                Err(error) => unmatched.push(error),
            }
        }
        if unmatched.len() == copies.originals.len() {
            return Err(at(&mutation.select_span, unmatched.remove(0)));
        }
        if patched.kernels.is_empty() {
            let nothing = Error::usage("the edit changes nothing");
            return Err(at(&mutation.edit_span, nothing));
        }
        Ok(Mutant {
            id,
            sha256: Some(ImageHashes::Libraries(copies.sha256(Variant::Mutant(id))?)),
            libraries: Some(patched.into()),
            ..mutant
        })
    }
}

impl PatchedKernel {
    fn new(library: usize, changes: &[diff::ChangedWord]) -> Result<PatchedKernel> {
        let function = &changes[0].function;
        let table = function.target.parse().ok().and_then(Table::for_target);
        let table =
            table.ok_or_else(|| Error::failed(format!("{} has no table", function.target)))?;
        let site = |change: &diff::ChangedWord| Site {
            source: change.source.clone(),
            ..Site::new(&table, Offset(change.offset), change.words, true)
        };
        Ok(PatchedKernel {
            library,
            cubin: function.cubin,
            section: function.section,
            mangled: function.mangled.clone(),
            words: changes.iter().map(site).collect(),
            promises: Vec::new(),
        })
    }
}
