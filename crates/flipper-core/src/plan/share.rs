//! Sharing one plan among several runs: shards, and telling whether two plans are the same.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Mutant, Plan};

/// Every `count`-th mutant, starting with number `index`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Shard, &'static str> {
        let numbers = text
            .split_once('/')
            .and_then(|(i, n)| Some((i.trim().parse().ok()?, n.trim().parse().ok()?)));
        match numbers {
            Some((index, count)) if index < count => Ok(Shard { index, count }),
            _ => Err("write I/N with I from 0 to N - 1, such as 0/4"),
        }
    }
}

impl Plan {
    /// Whether the mutant with this number, or the experiment without mutants, is this run's.
    pub fn owns(&self, number: usize) -> bool {
        self.shard
            .is_none_or(|shard| number.checked_rem(shard.count) == Some(shard.index))
    }

    /// The first thing in which two plans differ. Paths and the files' wording do not count.
    pub fn difference(&self, other: &Plan) -> Option<String> {
        let settings = |plan: &Plan| {
            serde_json::json!({
                "release of flipper": plan.flipper,
                "format": plan.format,
                "rules": plan.rules,
                "backend": plan.backend,
                "--allow-unsafe": plan.allow_unsafe,
                "--model-budget": plan.model_budget,
                "--meaning": plan.meaning,
                "--screen": plan.screen,
                "--shard": plan.shard,
                "number of experiments": plan.experiments.len(),
                "number of mutants": plan.mutants.len(),
            })
        };
        let mut experiments = self.experiments.iter().zip(&other.experiments);
        let [own, others] = [self, other].map(|plan| plan.mutants.iter().map(without_sources));
        let mut mutants = own.zip(others);
        differing_key(&settings(self), &settings(other))
            .or_else(|| {
                experiments
                    .find_map(|(a, b)| Some(format!("{} of `{}`", differing_key(a, b)?, a.name)))
            })
            .or_else(|| {
                mutants.find_map(|(a, b)| {
                    Some(format!("{} of mutant {}", differing_key(&a, &b)?, a["id"]))
                })
            })
            .map(|what| format!("they differ in the {what}"))
    }
}

/// The same source may have been compiled in another folder.
fn without_sources(mutant: &Mutant) -> Value {
    let mut mutant = serde_json::to_value(mutant).unwrap_or(Value::Null);
    let sites = mutant.get_mut("sites").and_then(Value::as_array_mut);
    for site in sites.into_iter().flatten().filter_map(Value::as_object_mut) {
        site.remove("source");
    }
    mutant
}

fn differing_key<T: Serialize>(a: &T, b: &T) -> Option<String> {
    let [a, b] = [a, b].map(|item| serde_json::to_value(item).unwrap_or(Value::Null));
    let keys = a.as_object()?.keys().chain(b.as_object()?.keys());
    let mut keys = keys.filter(|key| !["file", "text", "cubin"].contains(&key.as_str()));
    let key = keys.find(|&key| a.get(key) != b.get(key))?;
    Some(key.replace("unordered", "checkers or sets"))
}
