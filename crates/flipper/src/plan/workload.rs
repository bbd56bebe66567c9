//! All that is fixed before a workload's first run. It is the bundle's `workload.json`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use flipper_sass::{Offset, Table, Word};
use serde::{Deserialize, Serialize};

use crate::code::diff;
use crate::code::filter::Filter;
use crate::engine::campaign::Options;
use crate::engine::workload::log::Variant;
use crate::plan::copies::Copies;
use crate::plan::{Change, word};
use crate::spec::workload::{Output, Workload};
use crate::types::Verdict;
use crate::types::error::{Error, Exit, Result};
use crate::types::parallel;

/// The version of a workload's bundle.
pub const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub format: u32,
    pub flipper: String,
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
    pub timeout_seconds: f64,
    pub budget_seconds: f64,
    /// The mutants that may run, the original against itself, and each set of kernels' slowdown.
    pub comparisons: usize,
    pub mutants: Vec<Mutant>,
}

#[derive(Serialize, Deserialize)]
pub struct Library {
    pub path: PathBuf,
    pub sha256: String,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Mutant {
    pub id: usize,
    pub mutation: String,
    pub expect: Option<Verdict>,
    pub assume_terminates: Option<String>,
    /// `skipped` or `withheld`, and why.
    pub unrun: Option<(Verdict, String)>,
    /// Of its copy of each library.
    pub sha256: Vec<String>,
    /// As `flipper patch` reports them.
    pub removed: Vec<String>,
    pub recompressed: Vec<String>,
    pub evicted: Vec<String>,
    pub warnings: BTreeSet<String>,
    pub kernels: Vec<Kernel>,
}

/// A code section with patched words.
#[derive(Serialize, Deserialize)]
pub struct Kernel {
    pub library: usize,
    pub cubin: usize,
    pub section: usize,
    pub mangled: String,
    pub words: Vec<Patched>,
}

#[derive(Serialize, Deserialize)]
pub struct Patched {
    pub offset: u32,
    #[serde(with = "word")]
    pub before: Word,
    #[serde(with = "word")]
    pub after: Word,
}

impl Plan {
    /// Plans, and writes the copies of the original, its twin and each mutant.
    pub fn new(workload: &Workload, copies: &Copies, options: &Options) -> Result<Plan> {
        for library in 0..copies.originals.len() {
            copies.copy(Variant::Original, library)?;
            copies.copy(Variant::Twin, library)?;
        }
        let ids: Vec<usize> = (0..workload.mutations.len()).collect();
        let mut mutants = Vec::new();
        parallel::in_order(
            &ids,
            |(), &id| Mutant::new(id, workload, copies, options.allow_unsafe),
            |mutant| {
                mutants.push(mutant);
                Ok(())
            },
        )?;
        let running = || mutants.iter().filter(|mutant| mutant.unrun.is_none());
        let sets: BTreeSet<_> = running().map(Mutant::names).collect();
        let hashes = copies.sha256(Variant::Original)?;
        let libraries = copies.originals.iter().cloned().zip(hashes);
        Ok(Plan {
            format: FORMAT,
            flipper: env!("CARGO_PKG_VERSION").into(),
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
            seed: options.seed.unwrap_or(workload.seed),
            timeout_seconds: workload.timeout.as_secs_f64(),
            budget_seconds: workload.budget.as_secs_f64(),
            comparisons: 1 + running().count() + sets.len(),
            mutants,
        })
    }

    pub fn parse(bytes: &[u8]) -> Result<Plan, String> {
        let damaged = |error| format!("not a workload's plan: {error}");
        let plan: serde_json::Value = serde_json::from_slice(bytes).map_err(damaged)?;
        match plan["format"].as_u64() {
            Some(format) if format > FORMAT.into() => Err(format!(
                "it has format {format}, and this flipper reads up to {FORMAT}; use a later release"
            )),
            _ => serde_json::from_value(plan).map_err(damaged),
        }
    }
}

impl Mutant {
    fn new(id: usize, workload: &Workload, copies: &Copies, allow_unsafe: bool) -> Result<Mutant> {
        let (mutation, kernels) = &workload.mutations[id];
        let mut mutant = Mutant {
            id,
            mutation: mutation.name.clone(),
            expect: mutation.expect,
            assume_terminates: mutation.assume_terminates.clone(),
            ..Mutant::default()
        };
        if !mutation.arch.includes(copies.target) {
            let why = format!("it is for {}, not {}", mutation.arch.text, copies.target);
            mutant.unrun = Some((Verdict::Skipped, why));
            return Ok(mutant);
        }
        let filter = Filter {
            gpu: Some(copies.target),
            kernels: kernels.clone(),
            select: Some(mutation.selector.clone()),
            ..Filter::default()
        };
        let at = |span, error: Error| match error.exit {
            Exit::Usage => workload.source.error(span, error),
            _ => error,
        };
        let (mut unmatched, mut harmless) = (Vec::new(), true);
        for library in 0..copies.originals.len() {
            let patched = copies.patch(Variant::Mutant(id), library, &filter, &mutation.edit);
            match patched.map_err(|error| at(&mutation.edit_span, error))? {
                Ok(report) => {
                    harmless &= report.changes.iter().all(is_harmless);
                    let sections = report.changes.chunk_by(|a, b| a.function == b.function);
                    let kernels = sections.map(|changes| Kernel::new(library, changes));
                    mutant.kernels.extend(kernels);
                    mutant.removed.extend(report.removed);
                    mutant.recompressed.extend(report.recompressed);
                    mutant.evicted.extend(report.evicted);
                    mutant.warnings.extend(report.warnings);
                }
                Err(error) => unmatched.push(error),
            }
        }
        if unmatched.len() == copies.originals.len() {
            return Err(at(&mutation.select_span, unmatched.remove(0)));
        }
        if mutant.kernels.is_empty() {
            let nothing = Error::usage("the edit changes nothing");
            return Err(at(&mutation.edit_span, nothing));
        }
        mutant.sha256 = copies.sha256(Variant::Mutant(id))?;
        if !(harmless || allow_unsafe || mutation.assume_terminates.is_some()) {
            let why = "it might not end: it changes more than class bits and longer stalls. Give a \
                       reason in `assume_terminates`, or pass --allow-unsafe";
            mutant.unrun = Some((Verdict::Withheld, why.into()));
            copies.discard(Variant::Mutant(id))?;
        }
        Ok(mutant)
    }

    /// The mangled names of the patched kernels.
    pub fn names(&self) -> BTreeSet<&str> {
        self.kernels.iter().map(|it| it.mangled.as_str()).collect()
    }
}

impl Kernel {
    fn new(library: usize, changes: &[diff::Change]) -> Kernel {
        let function = &changes[0].function;
        let patched = |change: &diff::Change| Patched {
            offset: change.offset,
            before: change.words[0],
            after: change.words[1],
        };
        Kernel {
            library,
            cubin: function.cubin,
            section: function.section,
            mangled: function.mangled.clone(),
            words: changes.iter().map(patched).collect(),
        }
    }
}

/// Whether a change cannot keep a kernel from ending.
fn is_harmless(change: &diff::Change) -> bool {
    let table = change.function.target.parse().ok();
    table.and_then(Table::for_target).is_some_and(|table| {
        let [before, after] = change.words;
        let kinds = Change::of(&table, Offset(change.offset), before, after);
        kinds.is_subset(&[Change::Class, Change::Stall].into())
    })
}
