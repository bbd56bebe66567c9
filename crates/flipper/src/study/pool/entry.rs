//! Opening one bundle of a pool, which checks it and judges it again.

use std::collections::BTreeSet;
use std::path::Path;

use flipper_base::error::{Error, Result};
use flipper_base::file::sha256;
use flipper_core::claims::{Scorecard, recognise};
use flipper_core::judge::Results;
use flipper_core::plan::Plan;
use flipper_core::pool::{Member, MemberKind, PoolEntry};
use flipper_core::search::SearchState;
use flipper_store::bundle::{self, CheckedBundle, SCORECARD};
use flipper_store::envelope;
use serde_json::json;

use crate::study::campaign::Finished;
use crate::study::search::Saved;

pub struct Fingerprinted {
    pub entry: PoolEntry,
    /// Of its run and its search. A published copy has the same.
    pub fingerprints: Vec<String>,
}

pub fn open(folder: &Path, number: usize) -> Result<Fingerprinted> {
    use envelope::FolderKind::{Audit, Replication, Run, Search};
    if envelope::kind(folder, &[Run, Replication, Audit, Search])? != Search {
        return of_bundle(bundle::open_finished(folder)?, number);
    }
    let search = Saved::open(folder)?.outcome;
    Ok(Fingerprinted {
        entry: PoolEntry::of_search(number, &search),
        fingerprints: vec![search_fingerprint(&search.state)],
    })
}

fn of_bundle(bundle: CheckedBundle, number: usize) -> Result<Fingerprinted> {
    let refuse = |why| Err(Error::usage(why).within(bundle.folder.display()));
    if bundle.plan.workload.is_some() {
        return refuse("a workload tests none of the study's claims, so it cannot be pooled");
    } else if bundle.plan.shard.is_some() {
        return refuse("it is one shard of a run; join the shards with `flipper merge` first");
    } else if bundle.plan.experiments.is_empty() {
        return refuse("an audit of a compiler alone tests none of the study's claims");
    }
    let kind = match bundle.opened.kind {
        envelope::FolderKind::Replication => MemberKind::Replication,
        envelope::FolderKind::Audit => MemberKind::Audit,
        _ => MemberKind::Run,
    };
    // Only the counts of its census are taken from it.
    let stored: Option<Scorecard> = bundle.addition(SCORECARD)?;
    let Scorecard { census, claims, .. } = stored.unwrap_or_default();
    let search = Saved::of_replication(&bundle)?;
    let mut finished = Finished {
        plan: bundle.plan,
        results: bundle.results,
        folder: bundle.folder,
    };
    recognise(&mut finished.plan);
    let Finished {
        plan,
        results,
        folder,
    } = &finished;
    let (name, target) = (folder.display().to_string(), &plan.experiments[0].target);
    let cards = results
        .environments
        .iter()
        .map(|place| flipper_store::publish::card(&place.device.uuid));
    let member = Member {
        cards: Vec::from_iter(BTreeSet::from_iter(cards)),
        ..Member::new(number, name, kind, results.machine(), target)
    };
    let mut entry = PoolEntry::of_run(member, &finished.cases(), census);
    if plan.format == 1 {
        entry.scorecard.doubt_census(&claims);
    }
    let mut fingerprints = vec![fingerprint(plan, results)];
    if let Some(Saved { outcome, .. }) = &search {
        entry.add_search(outcome);
        fingerprints.push(search_fingerprint(&outcome.state));
    }
    Ok(Fingerprinted {
        entry,
        fingerprints,
    })
}

fn search_fingerprint(state: &SearchState) -> String {
    json!([
        state.setup.seed,
        state.setup.target,
        state.next,
        state.seconds
    ])
    .to_string()
}

/// What was planned, where and when it ran, and what the originals took. Publishing changes none of it.
fn fingerprint(plan: &Plan, results: &Results) -> String {
    let launches = plan.experiments.iter().map(|case| {
        let inputs = Vec::from_iter(case.arguments.iter().map(|argument| &argument.sha256));
        json!([case.kernel, case.target, case.grid, case.block, inputs])
    });
    let words = plan
        .mutants
        .iter()
        .map(|mutant| format!("{:?}", mutant.words()));
    let places = results.environments.iter();
    let places = places.map(|place| {
        (
            flipper_store::publish::card(&place.device.uuid),
            &place.time,
        )
    });
    let times = results
        .experiments
        .iter()
        .map(|original| original.outcome.baseline_times());
    let all = json!([
        plan.flipper,
        plan.meaning,
        Vec::from_iter(launches),
        Vec::from_iter(words),
        Vec::from_iter(places),
        Vec::from_iter(times),
    ]);
    sha256(all.to_string().as_bytes())
}
