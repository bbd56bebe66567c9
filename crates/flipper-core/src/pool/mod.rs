//! Many people's bundles together. Results are set side by side, and never merged into one.

mod data;
mod entry;
mod history;
mod questions;
mod spread;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use flipper_code::builtin;
use flipper_sass::Target;

pub use crate::Ground;
pub use crate::claims::Needs;
pub use data::*;
pub use entry::PoolEntry;

use crate::Verdict;
use crate::claims::Scorecard;

impl Pool {
    /// It has no histories yet, since comparing audits takes their folders.
    pub fn join(mut entries: Vec<PoolEntry>) -> Pool {
        let claims = questions::claims(&entries);
        let meanings = questions::meanings(&Scorecard::untested("").meanings, &entries);
        let mutants = mutants(&mut entries);
        let bundles = Vec::from_iter(entries.into_iter().map(|entry| entry.member));
        let mut disagreements = Vec::from_iter(claims.iter().filter_map(questions::disagreement));
        disagreements.extend(meanings.iter().filter_map(questions::disagreement));
        disagreements.extend(mutants.iter().filter_map(disagreement));
        Pool {
            format: FORMAT,
            flipper: env!("CARGO_PKG_VERSION").into(),
            chips: chips(&bundles),
            spread: spread::between_cards(&bundles, &claims, &mutants),
            histories: Vec::new(),
            bundles,
            claims,
            meanings,
            disagreements,
            mutants,
        }
    }
}

/// Each mutant with all its results, in the order of their first appearance.
fn mutants(entries: &mut [PoolEntry]) -> Vec<PooledMutant> {
    let (mut all, mut places) = (Vec::<PooledMutant>::new(), HashMap::new());
    for (key, mutant) in entries.iter_mut().flat_map(|entry| entry.mutants.drain(..)) {
        let key = (mutant.architecture.clone(), key);
        let place = *places.entry(key).or_insert(all.len());
        match all.get_mut(place) {
            Some(known) => known.results.extend(mutant.results),
            None => all.push(mutant),
        }
    }
    all
}

fn disagreement(mutant: &PooledMutant) -> Option<Disagreement> {
    let mut sides = BTreeMap::<Verdict, Vec<usize>>::new();
    let open = [Verdict::Inconclusive, Verdict::Withheld, Verdict::NotRun];
    for judged in mutant
        .results
        .iter()
        .filter(|judged| !open.contains(&judged.verdict))
    {
        sides.entry(judged.verdict).or_default().push(judged.number);
    }
    let side = |(verdict, bundles): (Verdict, _)| Camp {
        status: format!("{} on {}", verdict.name(), mutant.architecture),
        bundles,
    };
    (sides.len() > 1).then(|| Disagreement {
        id: None,
        subject: format!("{}: {}", mutant.title, mutant.name),
        across_architectures: false,
        sides: sides.into_iter().map(side).collect(),
    })
}

/// Each chip that there are built-in kernels for, and any other that someone ran.
fn chips(bundles: &[Member]) -> Vec<Chip> {
    let on_hardware = || {
        bundles
            .iter()
            .filter(|member| member.ground == Ground::Hardware)
    };
    let built = builtin::KERNELS.iter().flat_map(|kernels| kernels.cubins);
    let run = on_hardware().filter_map(|member| member.architecture.parse::<Target>().ok());
    let all = BTreeSet::from_iter(built.map(|&(sm, _)| sm).chain(run.map(|target| target.sm)));
    let chip = |sm| {
        let architecture = Target::new(sm).to_string();
        let own = on_hardware().filter(|member| member.architecture == architecture);
        Chip {
            family: family(sm).into(),
            has_classes: entry::has_classes(sm),
            bundles: own.map(|member| member.number).collect(),
            architecture,
        }
    };
    all.into_iter().map(chip).collect()
}

fn family(sm: u16) -> &'static str {
    match sm {
        60..=62 => "Pascal",
        70..=72 => "Volta",
        75 => "Turing",
        80..=88 => "Ampere",
        89 => "Ada",
        90 => "Hopper",
        100..=103 | 110 | 120 | 121 => "Blackwell",
        _ => "another family",
    }
}
