//! Scoring any finished bundle from its samples, as a replication scores its own.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub use super::search::weigh;
use super::{flips, generations, score};
use crate::study::campaign::Finished;
use flipper_base::error::{Error, Result};
use flipper_code::builtin;
use flipper_core::claims::{Claim, Counted, Scorecard};
use flipper_core::judge::Judge;
use flipper_core::plan::{Experiment, Plan};
use flipper_core::pool::Needs;

const BUILT_IN: &str = "builtin:";
/// The claims that are settled by reading the cost laws' code, or by the model's count.
const OF_COSTS: [&str; 2] = ["lane-efficiency", "code-kept"];

pub fn scorecard(finished: &Finished, census: Counted) -> Scorecard {
    let ran_costs = (finished.plan.experiments.iter()).any(|it| built_in(it) == Some("cost-laws"));
    let has_census = !census.targets.is_empty();
    let mut scorecard = score(finished, census);
    // A bundle speaks only of its own code, and not of that which this release has built in.
    for claim in &mut scorecard.claims {
        let lack = match OF_COSTS.contains(&claim.id.as_str()) {
            true if !ran_costs => "It did not run the cost laws.",
            false if !has_census && needs(&claim.id) == Needs::Code => "It took no census.",
            _ => continue,
        };
        *claim = Claim::new(&claim.id, &claim.claim, &claim.study).note(lack);
    }
    scorecard
}

/// Every claim and meaning, with nothing found out.
pub fn blank() -> Result<Scorecard> {
    let nothing = r#"{"format": 0, "flipper": "", "comparisons": 0, "mutants": []}"#;
    let plan: Plan = serde_json::from_str(nothing).map_err(Error::failed)?;
    let finished = Finished {
        results: Judge::new(&plan).finish(),
        plan,
        folder: PathBuf::new(),
    };
    Ok(score(&finished, Counted::default()))
}

/// What it takes to settle a claim.
pub fn needs(id: &str) -> Needs {
    let of_census = generations::claims(&Counted::default());
    match () {
        () if flips::is_of_classes(id) => Needs::Blackwell,
        () if OF_COSTS.contains(&id) || of_census.iter().any(|it| it.id == id) => Needs::Code,
        () => Needs::Gpu,
    }
}

/// Whether a plan lacks some of the experiments that a claim is about.
pub fn is_partial(id: &str, plan: &Plan) -> bool {
    let held = BTreeSet::from_iter(plan.experiments.iter().filter_map(built_in));
    !flips::experiments(id).iter().all(|it| held.contains(it))
}

/// Which built-in experiment a case is of.
pub fn built_in(experiment: &Experiment) -> Option<&str> {
    experiment.file.strip_prefix(BUILT_IN)
}

/// Marks the cases that came from a built-in experiment's file in `experiments/` as built in.
pub fn recognise(plan: &mut Plan) {
    let is_own_release = plan.flipper == env!("CARGO_PKG_VERSION");
    let mut name = None;
    for experiment in &mut plan.experiments {
        // Only the first case of a file has its text.
        if let Some(text) = &experiment.text {
            name = original_of(&experiment.file, text, is_own_release);
        }
        if let Some(name) = name {
            experiment.file = format!("{BUILT_IN}{name}");
        }
    }
}

/// An edited copy is no longer the experiment. Another release's text is not at hand, so its file must
/// have the same name, title and kernel.
fn original_of(file: &str, text: &str, is_own_release: bool) -> Option<&'static str> {
    let stem = Path::new(file).file_stem()?;
    let mut all = builtin::EXPERIMENTS.iter().chain([&builtin::MISMATCHED]);
    let (name, original) = all.find(|it| stem == it.0)?;
    let [own, original] = [text, original].map(|it| it.parse::<toml::Table>().ok());
    let (own, original) = own.zip(original)?;
    let is_kept = |key: &&str| own.get(*key) == original.get(*key);
    let is_same = own == original || (!is_own_release && ["name", "kernel"].iter().all(is_kept));
    is_same.then_some(name)
}
