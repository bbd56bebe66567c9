//! From a mutation to its mutants.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use flipper_base::error::{Error, Result};
use flipper_base::parallel;
use flipper_code::edit::Edit;
use flipper_code::source::NEEDS_LINES;
use flipper_code::{listing, sync};
use flipper_model::lacks_register;
use flipper_sass::{Offset, Word};
use sha2::{Digest, Sha256};

use super::{
    Binary, Change, ImageHashes, Mutant, Off, Site, Subject, SweptBit, exposure, off, promise,
};
use crate::spec::{MAX_MUTANTS, Mutation, Scope};

/// How many mutations a thread expands at a time.
const CHUNK: usize = 64;
/// In all of a plan's mutants.
const MAX_WORDS: usize = 1_000_000;

/// The hash of a cubin as far as its kernel, which all that kernel's mutants share.
#[derive(Default)]
struct Hasher(Option<(Arc<Binary>, Sha256)>);

impl Hasher {
    /// The SHA-256 of a patched cubin, without making that cubin.
    fn sha256(&mut self, subject: &Subject, sites: &[Site]) -> String {
        let (binary, range) = (&subject.binary, &subject.code_range);
        self.0.take_if(|(known, _)| !Arc::ptr_eq(known, binary));
        let start = || {
            (
                binary.clone(),
                Sha256::new_with_prefix(&binary.bytes[..range.start]),
            )
        };
        let mut code = subject.original().to_vec();
        for site in sites {
            code[site.offset as usize..][..Word::BYTES].copy_from_slice(&site.after.to_bytes());
        }
        let hasher = self
            .0
            .get_or_insert_with(start)
            .1
            .clone()
            .chain_update(code);
        hex::encode(hasher.chain_update(&binary.bytes[range.end..]).finalize())
    }
}

/// What the mutations select, which is counted before any mutant is made.
#[derive(Default)]
pub struct Selections {
    /// For each mutation of each experiment in turn.
    all: Vec<Arc<[Selected]>>,
    mutants: usize,
    words: usize,
}

/// One mutant's instructions. The cases of a sweep share them, and so its cubin's hash.
struct Selected {
    offsets: Vec<Offset>,
    /// If it is copies of one sync that are tested together, their places among the selections.
    copies: Vec<usize>,
    sha256: OnceLock<String>,
}

impl Selected {
    fn new(offsets: impl IntoIterator<Item = Offset>, copies: Vec<usize>) -> Selected {
        Selected {
            offsets: offsets.into_iter().collect(),
            copies,
            sha256: OnceLock::new(),
        }
    }
}

impl Selections {
    /// Adds so many cases with this one's cubin and mutations, unless the plan would pass its limits.
    pub fn add(&mut self, subject: &Subject, cases: usize) -> Result<()> {
        let select = |mutation: &Mutation| -> Result<Arc<[Selected]>> {
            let groups = match mutation.arch.includes(subject.table.target()) {
                true => groups(subject, mutation)
                    .map_err(|cause| complain(subject, mutation, &mutation.select_span, cause))?,
                false => vec![Vec::new()],
            };
            let copies = off::copies(subject, mutation, &groups);
            let together = copies.into_iter().map(|copies| {
                let each = copies.iter().flat_map(|&place| &groups[place]);
                Selected::new(BTreeSet::from_iter(each.copied()), copies)
            });
            let alone = (groups.iter()).map(|group| Selected::new(group.clone(), Vec::new()));
            Ok(alone.chain(together).collect())
        };
        let (chunks, mut own) = (
            Vec::from_iter(subject.spec.mutations.chunks(CHUNK)),
            Vec::new(),
        );
        let work = |(): &mut (), chunk: &&[Mutation]| chunk.iter().map(select).collect();
        parallel::in_order(&chunks, work, |chunk: Vec<Arc<[Selected]>>| {
            for selected in chunk.iter().flat_map(|selection| selection.iter()) {
                self.mutants += cases;
                self.words += cases * selected.offsets.len();
            }
            own.extend(chunk);
            let limit = match (self.mutants > MAX_MUTANTS, self.words > MAX_WORDS) {
                (true, _) => format!("{MAX_MUTANTS} mutants"),
                (_, true) => format!("{MAX_WORDS} patched instructions"),
                _ => return Ok(()),
            };
            Err(Error::usage(format!(
                "{}: the run is over the limit of {limit}, counting every case of a sweep; sweep or select less",
                subject.spec.source.name
            )))
        })?;
        self.all
            .extend((0..cases).flat_map(|_| own.iter().cloned()));
        Ok(())
    }
}

fn complain(subject: &Subject, mutation: &Mutation, span: &Range<usize>, cause: String) -> Error {
    let message = format!("mutation `{}`: {cause}", mutation.name);
    subject.spec.source.error(span, message)
}

/// A mutation with its experiment's index, and what it selects.
type Task<'a> = ((usize, &'a Mutation), Arc<[Selected]>);

/// Every experiment's mutants, in the order of their mutations.
pub fn all(subjects: &[Subject], selections: Selections) -> Result<Vec<Mutant>> {
    let mutations: Vec<_> = (subjects.iter().enumerate())
        .flat_map(|(index, subject)| {
            subject
                .spec
                .mutations
                .iter()
                .map(move |mutation| (index, mutation))
        })
        .zip(selections.all)
        .collect();
    let work = |hasher: &mut Hasher, chunk: &&[Task<'_>]| {
        let mut mutants = Vec::new();
        for &((experiment, mutation), ref groups) in *chunk {
            expand(
                &subjects[experiment],
                experiment,
                mutation,
                groups,
                hasher,
                &mut mutants,
            )?;
        }
        Ok(mutants)
    };
    let mut all = Vec::new();
    parallel::in_order(&Vec::from_iter(mutations.chunks(CHUNK)), work, |mutants| {
        let first = all.len();
        for (id, mutant) in (first..).zip(mutants) {
            let mut mutant = Mutant { id, ..mutant };
            mutant.set_together(mutant.together().map(|place| first + place));
            all.push(mutant);
        }
        Ok(())
    })?;
    Ok(all)
}

/// Adds the mutants of one mutation.
fn expand(
    subject: &Subject,
    experiment: usize,
    mutation: &Mutation,
    groups: &[Selected],
    hasher: &mut Hasher,
    mutants: &mut Vec<Mutant>,
) -> Result<()> {
    let unpatched = || Mutant {
        experiment,
        // An expectation is of the whole test.
        expect: mutation.expect.filter(|_| subject.spec.measure.timed),
        ..Mutant::of(mutation, subject.table.target())
    };
    if unpatched().skipped.is_some() {
        mutants.push(unpatched());
        return Ok(());
    }
    if groups.iter().all(|group| group.offsets.is_empty()) && subject.binary.is_substitute {
        let origin = &subject.binary.origin;
        mutants.push(Mutant {
            skipped: Some(format!("its selector matches nothing in {origin}")),
            ..unpatched()
        });
        return Ok(());
    }
    let refuse = |cause| complain(subject, mutation, &mutation.edit_span, cause);
    let mut changes_something = false;
    // Each selection's place among the mutants.
    let mut places = vec![None; groups.len()];
    'groups: for (selection, group) in groups.iter().enumerate() {
        let unpatched = || Mutant {
            swept: SweptBit::all(subject, mutation, &group.offsets),
            ..unpatched()
        };
        let mut sites = Vec::new();
        for (offset, before) in group
            .offsets
            .iter()
            .filter_map(|&at| Some((at, Word::at(subject.original(), at)?)))
        {
            let after = match mutation.edit.apply(&subject.table, before, offset) {
                Err(why) if mutation.is_one_of_bits => {
                    mutants.push(Mutant {
                        skipped: Some(why),
                        ..unpatched()
                    });
                    continue 'groups;
                }
                after => after.map_err(refuse)?,
            };
            if after != before {
                let mut site = subject.site(offset, [before, after]);
                if site.changes.contains(&Change::Modelled)
                    && lacks_register(&subject.table, subject.registers, offset, [before, after])
                {
                    site.changes.insert(Change::NoSuchRegister);
                }
                sites.push(site);
            }
        }
        // An unchanged copy would come out as `no-effect`, having tested nothing.
        if !sites.is_empty() {
            changes_something = true;
            places[selection] = Some(mutants.len());
            exposure::mark(&subject.table, &subject.flow, &mut sites);
            mutants.push(Mutant {
                sha256: Some(ImageHashes::Cubin(
                    group
                        .sha256
                        .get_or_init(|| hasher.sha256(subject, &sites))
                        .clone(),
                )),
                promises: promise::changed(&subject.table, &subject.flow, &sites),
                off: Off::of(subject, &sites),
                risk: off::risk(subject, &sites),
                sites,
                ..unpatched()
            });
            let own = (!group.copies.is_empty()).then_some(&selection);
            for place in group
                .copies
                .iter()
                .chain(own)
                .filter_map(|&copy| places[copy])
            {
                mutants[place].set_together(places[selection]);
            }
        }
    }
    if !changes_something && !mutation.is_one_of_bits {
        let cause = "it changes nothing: every selected instruction has those values already";
        return Err(refuse(cause.into()));
    }
    Ok(())
}

/// The instructions of each mutant.
fn groups(subject: &Subject, mutation: &Mutation) -> Result<Vec<Vec<Offset>>, String> {
    let (table, code, selector) = (&subject.table, subject.original(), &mutation.selector);
    let place = format!("`{}` for {}", subject.job.kernel, table.target());
    let lines = &subject.binary.lines;
    if selector.reads_lines() && lines.is_empty() {
        return Err(format!("{place} has no source lines, and {NEEDS_LINES}"));
    }
    let selected = selector.sites_with(table, code, &subject.indirect_branches, lines);
    if let undecided @ 1.. = selector.undecided(table, code) {
        log::warn!(
            "mutation `{}`: flipper cannot decode {undecided} instructions of {place}, so they are not selected",
            mutation.name
        );
    }
    if let Some(&missed) = selector
        .offsets()
        .iter()
        .find(|at| selected.binary_search(at).is_err())
    {
        return Err(match Word::at(code, missed) {
            Some(word) => format!(
                "the selector matches nothing at {missed} of {place}, which is `{}`",
                listing::text(table, word, missed)
            ),
            None => format!(
                "the selector matches nothing at {missed}: {place} ends at {:#x}",
                code.len()
            ),
        });
    }
    if selected.is_empty() && subject.binary.is_substitute {
        return Ok(vec![Vec::new()]);
    }
    if selected.is_empty() {
        return Err(format!(
            "the selector matches nothing in {place}; `flipper scan` lists its sites"
        ));
    }
    let is_off = mutation.edit == Edit::Off;
    Ok(match mutation.scope {
        Scope::All if is_off => vec![sync::widened(&subject.flow, &selected)],
        _ if is_off => sync::whole(&subject.flow, &selected),
        Scope::All => vec![selected],
        Scope::Site => selected.into_iter().map(|offset| vec![offset]).collect(),
        Scope::Region => {
            let regions: Vec<Vec<Offset>> = subject
                .flow
                .regions()
                .into_iter()
                .map(|r| r.members)
                .collect();
            if let Some(stray) = selected
                .iter()
                .find(|at| !regions.iter().any(|r| r.contains(at)))
            {
                return Err(format!(
                    "the instruction at {stray} of {place} belongs to no barrier region; use scope \"site\" or \"all\""
                ));
            }
            let is_selected = |offset: &Offset| selected.binary_search(offset).is_ok();
            regions
                .into_iter()
                .filter(|members| members.iter().any(is_selected))
                .collect()
        }
    })
}
