//! From a mutation to its mutants.

use flipper_sass::{Offset, Word};

use super::{Hashes, Mutant, Site, Subject, exposure, promise};
use crate::code::listing;
use crate::spec::{Mutation, Scope};
use crate::types::error::Result;
use crate::types::file::sha256;
use crate::types::parallel;

/// How many mutations a thread expands at a time.
const CHUNK: usize = 64;

/// Every experiment's mutants, in the order of their mutations.
pub fn all(subjects: &[Subject]) -> Result<Vec<Mutant>> {
    let mutations: Vec<_> = (subjects.iter().enumerate())
        .flat_map(|(index, subject)| subject.spec.mutations.iter().map(move |it| (index, it)))
        .collect();
    let work = |(): &mut (), chunk: &&[(usize, &Mutation)]| {
        let mut mutants = Vec::new();
        for &(experiment, mutation) in *chunk {
            expand(&subjects[experiment], experiment, mutation, &mut mutants)?;
        }
        Ok(mutants)
    };
    let mut all = Vec::new();
    parallel::in_order(&Vec::from_iter(mutations.chunks(CHUNK)), work, |mutants| {
        let numbered = (all.len()..).zip(mutants);
        all.extend(numbered.map(|(id, mutant)| Mutant { id, ..mutant }));
        Ok(())
    })?;
    Ok(all)
}

/// Adds the mutants of one mutation.
fn expand(
    subject: &Subject,
    experiment: usize,
    mutation: &Mutation,
    mutants: &mut Vec<Mutant>,
) -> Result<()> {
    let unpatched = || Mutant {
        experiment,
        ..Mutant::of(mutation, subject.table.target())
    };
    if unpatched().skipped.is_some() {
        mutants.push(unpatched());
        return Ok(());
    }
    let complain = |span, cause: String| {
        subject
            .spec
            .source
            .error(span, format!("mutation `{}`: {cause}", mutation.name))
    };
    let mut changes_something = false;
    for group in
        groups(subject, mutation).map_err(|cause| complain(&mutation.select_span, cause))?
    {
        let mut sites = Vec::new();
        for (offset, before) in group
            .into_iter()
            .filter_map(|at| Some((at, Word::at(subject.original(), at)?)))
        {
            let after = mutation.edit.apply(&subject.table, before, offset);
            let after = after.map_err(|cause| complain(&mutation.edit_span, cause))?;
            if after != before {
                sites.push(Site::new(
                    &subject.table,
                    offset,
                    [before, after],
                    subject.is_timed(offset),
                ));
            }
        }
        // An unchanged copy would come out as `no-effect`, having tested nothing.
        if !sites.is_empty() {
            changes_something = true;
            exposure::mark(&subject.table, &subject.flow, &mut sites);
            mutants.push(Mutant {
                sha256: Some(Hashes::Cubin(sha256(&subject.patched(&sites)))),
                promises: promise::changed(&subject.table, &subject.flow, &sites),
                sites,
                ..unpatched()
            });
        }
    }
    if !changes_something {
        let cause = "it changes nothing: every selected instruction has those values already";
        return Err(complain(&mutation.edit_span, cause.into()));
    }
    Ok(())
}

/// The instructions of each mutant.
fn groups(subject: &Subject, mutation: &Mutation) -> Result<Vec<Vec<Offset>>, String> {
    let (table, code, selector) = (&subject.table, subject.original(), &mutation.selector);
    let place = format!("`{}` for {}", subject.job.kernel, table.target());
    let selected = selector.sites_with(table, code, &subject.indirect_branches);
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
    if selected.is_empty() {
        return Err(format!(
            "the selector matches nothing in {place}; `flipper scan` lists its sites"
        ));
    }
    Ok(match mutation.scope {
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
