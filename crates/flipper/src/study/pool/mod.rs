//! Joining many people's bundles. Results are set side by side, and never merged into one.

mod entry;
mod history;
mod questions;
mod spread;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use flipper_base::error::{Error, Result};
use flipper_code::builtin;
use flipper_core::Verdict;
use flipper_core::claims::Scorecard;
use flipper_core::pool::{Chip, Disagreement, FORMAT, Ground, Member, Mutant, Pool, Side};
use flipper_sass::Target;
use flipper_store::envelope::{self, Kind, Opened};

use entry::Entry;

/// Pools the bundles into `out`, or a folder named for the time, and gives that folder too.
pub fn pool(folders: &[PathBuf], out: Option<&Path>) -> Result<(Pool, PathBuf)> {
    out.map(envelope::check_free).transpose()?;
    let pool = without_paths(&join(open(folders)?, folders)?, folders)?;
    let folder = envelope::write_json(out, Kind::Pool, &pool)?;
    flipper_report::pool::write_page(&pool, &folder)?;
    Ok((pool, folder))
}

pub fn read(opened: &Opened) -> Result<Pool> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        format: u32,
    }
    let name = Kind::Pool.main_file();
    let (path, Versioned { format }) = (opened.folder.locate(name)?, opened.json(name)?);
    if format > FORMAT {
        return Err(envelope::too_new(&path, format.into(), FORMAT));
    }
    let pool: Pool = opened.json(name)?;
    let unknown = || envelope::damaged(&path, "it cites a bundle that it does not list");
    pool.is_whole().then_some(pool).ok_or_else(unknown)
}

/// A pool is passed on, so it keeps only the last part of each folder's path.
fn without_paths(pool: &Pool, folders: &[PathBuf]) -> Result<Pool> {
    let in_json = |text: &str| {
        let quoted = serde_json::json!(text).to_string();
        quoted[1..quoted.len() - 1].to_owned()
    };
    let mut paths = Vec::from_iter(folders.iter().map(|folder| folder.to_string_lossy()));
    paths.sort_by_key(|path| std::cmp::Reverse(path.len()));
    let mut text = serde_json::to_string(pool).map_err(Error::failed)?;
    for path in paths.iter().map(|path| path.trim_end_matches('/')) {
        if let Some((_, name)) = path.rsplit_once('/') {
            text = text.replace(&in_json(path), &in_json(name));
        }
    }
    serde_json::from_str(&text).map_err(Error::failed)
}

fn join(mut entries: Vec<Entry>, folders: &[PathBuf]) -> Result<Pool> {
    let blank = Scorecard::untested("");
    let claims = questions::claims(&blank, &entries);
    let meanings = questions::meanings(&blank, &entries);
    let mutants = mutants(&mut entries);
    let bundles = Vec::from_iter(entries.into_iter().map(|it| it.member));
    let mut disagreements = Vec::from_iter(claims.iter().filter_map(questions::disagreement));
    disagreements.extend(meanings.iter().filter_map(questions::disagreement));
    disagreements.extend(mutants.iter().filter_map(disagreement));
    Ok(Pool {
        format: FORMAT,
        flipper: env!("CARGO_PKG_VERSION").into(),
        chips: chips(&bundles),
        spread: spread::between_cards(&bundles, &claims, &mutants),
        histories: history::by_card(&bundles, folders)?,
        bundles,
        claims,
        meanings,
        disagreements,
        mutants,
    })
}

fn open(folders: &[PathBuf]) -> Result<Vec<Entry>> {
    let (mut entries, mut seen) = (Vec::new(), HashMap::new());
    for (folder, number) in folders.iter().zip(1..) {
        let entry = Entry::open(folder, number)?;
        for fingerprint in &entry.fingerprints {
            if let Some(first) = seen.insert(fingerprint.clone(), folder) {
                return Err(Error::usage(format!(
                    "{}: it is a duplicate of {}, or of a part of it; a result may count only once",
                    folder.display(),
                    first.display()
                )));
            }
        }
        entries.push(entry);
    }
    Ok(entries)
}

/// Each mutant with all its results, in the order of their first appearance.
fn mutants(entries: &mut [Entry]) -> Vec<Mutant> {
    let (mut all, mut places) = (Vec::<Mutant>::new(), HashMap::new());
    for (key, mutant) in entries.iter_mut().flat_map(|it| it.mutants.drain(..)) {
        let key = (mutant.architecture.clone(), key);
        let place = *places.entry(key).or_insert(all.len());
        match all.get_mut(place) {
            Some(known) => known.results.extend(mutant.results),
            None => all.push(mutant),
        }
    }
    all
}

fn disagreement(mutant: &Mutant) -> Option<Disagreement> {
    let mut sides = BTreeMap::<Verdict, Vec<usize>>::new();
    let open = [Verdict::Inconclusive, Verdict::Withheld];
    for judged in (mutant.results.iter()).filter(|it| !open.contains(&it.verdict)) {
        sides.entry(judged.verdict).or_default().push(judged.number);
    }
    let side = |(verdict, bundles): (Verdict, _)| Side {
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
    let on_hardware = || bundles.iter().filter(|it| it.ground == Ground::Hardware);
    let built = builtin::KERNELS.iter().flat_map(|it| it.cubins);
    let run = on_hardware().filter_map(|it| it.architecture.parse::<Target>().ok());
    let all = BTreeSet::from_iter(built.map(|it| it.0).chain(run.map(|it| it.sm)));
    let chip = |sm| {
        let architecture = Target::new(sm).to_string();
        let own = on_hardware().filter(|it| it.architecture == architecture);
        Chip {
            family: family(sm).into(),
            has_classes: entry::has_classes(&architecture),
            bundles: own.map(|it| it.number).collect(),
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
