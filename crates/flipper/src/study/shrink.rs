//! Which of a mutant's sites cause its effect.

use std::path::PathBuf;
use std::slice;
use std::sync::Arc;

use flipper_base::error::{Error, Result};
use flipper_code::select::Selector;
use flipper_core::judge::MutantResult;
use flipper_core::plan::{Mutant, Settings, Site};
use flipper_core::shrunk::Shrunk;
use flipper_core::spec::write;
use flipper_core::spec::{Experiments, Mutation, Scope, Spec};
use flipper_core::{Verdict, exit};
use flipper_engine::Engine;
use flipper_sass::{Flow, Offset};

use super::campaign::{Campaign, RunRequest};

/// One mutant of some files, which can be made again with fewer sites.
struct Source<'a> {
    files: &'a [PathBuf],
    settings: Settings,
    mutant: &'a Mutant,
    /// Its mutation's place in its file.
    mutation: usize,
}

/// Shrinks the mutant with this number or name. With none, the files must make only one.
pub fn run(files: &[PathBuf], wanted: Option<&str>, request: RunRequest) -> Result<Shrunk> {
    let Experiments::Kernels(specs) = Experiments::load(files)? else {
        return Err(Error::usage(
            "only a kernel's mutant can be shrunk, not a workload's",
        ));
    };
    let settings = request.settings.clone();
    let mut campaign = Campaign::open(request)?;
    let whole = campaign
        .engine
        .prepare(Experiments::Kernels(specs), &settings)?;
    let mutant = choose(&whole.plan.mutants, wanted)?;
    let subject = &whole.kernel_subjects()[mutant.experiment];
    let is_its_source = |mutation: &Mutation| {
        let makes = |site: &Site| {
            mutation
                .edit
                .apply(&subject.table, site.before, Offset(site.offset))
                == Ok(site.after)
        };
        mutation.name == mutant.mutation && mutant.sites.iter().all(makes)
    };
    let source = Source {
        files,
        settings: Settings {
            arch: Some(subject.table.target()),
            ..settings
        },
        mutant,
        mutation: subject
            .spec
            .mutations
            .iter()
            .position(is_its_source)
            .unwrap_or_default(),
    };
    let first = source
        .test(&mut campaign.engine, slice::from_ref(&mutant.sites), true)?
        .swap_remove(0);
    let mut shrunk = Shrunk {
        exit: exit::of_shrinking(false),
        backend: whole.plan.backend,
        id: mutant.id,
        mutation: mutant.mutation.clone(),
        sites_before: mutant.sites.len(),
        sites: mutant.sites.clone(),
        select: selection(&mutant.sites),
        verdict: first.verdict,
        reason: first.reason.clone(),
        tried: 0,
        undecided: 0,
        bundle: None,
    };
    // What hung a GPU is not launched again unasked.
    if !first.outcome.differs() || (first.verdict == Verdict::Hang && !source.settings.allow_unsafe)
    {
        return Ok(shrunk);
    }
    // If outputs or masks differ, that is what is followed. It takes the whole test only if the first
    // loads agreed, as when the difference is rare or needs fresh inputs.
    let timed = !first.outcome.always_differed() && !first.outcome.failed_at_once();
    let shows = |result: &MutantResult| {
        result.verdict == first.verdict
            && result.outcome.ever_differed() == first.outcome.ever_differed()
    };
    let least = minimise(units(&subject.flow, &mutant.sites), |subsets| {
        let subsets = Vec::from_iter(subsets.iter().map(|units| units.concat()));
        let results = source.test(&mut campaign.engine, &subsets, timed)?;
        shrunk.tried += results.len();
        shrunk.undecided += results
            .iter()
            .filter(|result| is_undecided(result, timed))
            .count();
        Ok(results.iter().position(shows))
    })?;
    shrunk.sites = least.concat();
    shrunk.select = selection(&shrunk.sites);
    let finished = campaign.run(source.experiments(slice::from_ref(&shrunk.sites), true)?)?;
    let last = &finished.results.mutants[0];
    (shrunk.verdict, shrunk.reason) = (last.verdict, last.reason.clone());
    shrunk.bundle = Some(finished.folder.display().to_string());
    shrunk.exit = exit::of_shrinking(shows(last));
    Ok(shrunk)
}

fn is_undecided(result: &MutantResult, timed: bool) -> bool {
    let is_open =
        result.verdict == Verdict::Inconclusive && (timed || result.outcome.ever_differed());
    is_open || result.outcome.end().is_err()
}

fn choose<'p>(mutants: &'p [Mutant], wanted: Option<&str>) -> Result<&'p Mutant> {
    let is_wanted = |mutant: &&Mutant| {
        mutant.skipped.is_none() && wanted.is_none_or(|name| mutant.is_called(name))
    };
    match (
        &Vec::from_iter(mutants.iter().filter(is_wanted))[..],
        wanted,
    ) {
        ([only], _) => Ok(only),
        ([], Some(name)) => Err(Error::usage(format!(
            "--mutant: no mutant `{name}` applies here"
        ))),
        ([], None) => Err(Error::usage("no mutation applies here")),
        (several, _) => Err(Error::usage(format!(
            "that could be any of {} mutants, such as {} or {}; give one's number with --mutant. `flipper run --dry-run` lists them",
            several.len(),
            several[0].id,
            several[1].id
        ))),
    }
}

impl Source<'_> {
    fn test(
        &self,
        engine: &mut Engine,
        subsets: &[Vec<Site>],
        timed: bool,
    ) -> Result<Vec<MutantResult>> {
        let prepared = engine.prepare(self.experiments(subsets, timed)?, &self.settings)?;
        Ok(engine.run(&prepared)?.mutants)
    }

    /// The mutant's case alone, with a mutant for each set of its sites.
    fn experiments(&self, subsets: &[Vec<Site>], timed: bool) -> Result<Experiments> {
        let changed =
            || Error::failed("the experiment file changed while its mutant was being shrunk");
        let mut cases = Spec::load_all(self.files)?.into_iter();
        let mut spec = cases.nth(self.mutant.experiment).ok_or_else(changed)?;
        let whole = spec.mutations.get(self.mutation).ok_or_else(changed)?;
        let part = |sites: &Vec<Site>| {
            let mut selector = Selector::default();
            for site in sites {
                selector
                    .require("at", &format!("{:#x}", site.offset))
                    .map_err(Error::usage)?;
            }
            Ok(Mutation {
                name: whole.name.clone(),
                selector,
                edit: whole.edit.clone(),
                scope: Scope::All,
                is_one_of_bits: false,
                arch: whole.arch.clone(),
                expect: None,
                // The user's word was given for all the sites together.
                assume_terminates: whole
                    .assume_terminates
                    .clone()
                    .filter(|_| sites.len() == self.mutant.sites.len()),
                select_span: whole.select_span.clone(),
                edit_span: whole.edit_span.clone(),
            })
        };
        spec.mutations = subsets.iter().map(part).collect::<Result<Arc<[_]>>>()?;
        spec.measure.timed = timed;
        Ok(Experiments::Kernels(vec![spec]))
    }
}

/// The sites that stand or fall together: each alone, but a region's class as a whole.
pub fn units(flow: &Flow, sites: &[Site]) -> Vec<Vec<Site>> {
    let (regions, mut units) = (flow.regions(), Vec::<(Option<usize>, Vec<Site>)>::new());
    for site in sites {
        let region = regions
            .iter()
            .position(|region| region.members.contains(&Offset(site.offset)));
        let region = region.filter(|_| site.changes_class());
        match units
            .iter_mut()
            .find(|unit| region.is_some() && unit.0 == region)
        {
            Some(unit) => unit.1.push(site.clone()),
            None => units.push((region, vec![site.clone()])),
        }
    }
    units.into_iter().map(|unit| unit.1).collect()
}

/// The line of an experiment file that selects these sites.
fn selection(sites: &[Site]) -> String {
    write::line(write::select_at(sites.iter().map(|site| site.offset)))
}

/// Delta debugging: a subset that shows something, and from which no single item can be taken.
/// `first_showing` is given several subsets at a time.
pub fn minimise<T: Clone>(
    mut items: Vec<T>,
    mut first_showing: impl FnMut(&[Vec<T>]) -> Result<Option<usize>>,
) -> Result<Vec<T>> {
    let mut size = items.len().div_ceil(2);
    while items.len() > 1 {
        let parts = Vec::from_iter(items.chunks(size));
        let without = |index: usize| [&parts[..index], &parts[index + 1..]].concat().concat();
        let mut subsets = Vec::from_iter(parts.iter().map(|part| part.to_vec()));
        subsets.extend((0..parts.len()).filter(|_| parts.len() > 2).map(without));
        match first_showing(&subsets)? {
            Some(index) => items = subsets.swap_remove(index),
            None if size == 1 => break,
            None => size = size.div_ceil(2),
        }
        size = size.min(items.len().div_ceil(2));
    }
    Ok(items)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn just_the_items_that_are_needed_are_left() {
        for needed in 1..1_u32 << 7 {
            let wanted = Vec::from_iter((0..7).filter(|item| needed >> item & 1 == 1));
            let shows = |subset: &Vec<u32>| wanted.iter().all(|item| subset.contains(item));
            let least = minimise((0..7).collect(), |subsets| {
                Ok(subsets.iter().position(shows))
            });
            assert_eq!(least.unwrap(), wanted);
        }
    }
}
