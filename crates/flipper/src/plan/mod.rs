//! The plan: all that is fixed before the first launch. It is the bundle's `plan.json`.

pub mod copies;
mod globals;
mod job;
mod mutants;
mod share;
mod site;
mod subject;
mod target;
pub mod workload;

use std::collections::BTreeSet;

use flipper_sass::{Offset, Word};
use flipper_stats::{LAUNCHES, LOOKS};
use serde::{Deserialize, Serialize};

pub use globals::Global;
pub use share::Shard;
pub use site::{Change, Site, word};
pub use subject::Subject;
pub use target::{Binary, Wanted, open_all, preference};

use crate::spec::{Case, Margin, Observe};
use crate::types::Verdict;
use crate::types::buffer::{Element, Tolerance};
use crate::types::error::Result;

/// The version of the bundle format.
pub const FORMAT: u32 = 1;
/// Each experiment's quiet and sensitivity controls.
const CONTROLS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Backend {
    Gpu,
    Model,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Plan {
    pub format: u32,
    /// The release that made the plan.
    pub flipper: String,
    pub backend: Backend,
    pub allow_unsafe: bool,
    /// Whether mutants are only launched once, unless they differ or are picked.
    pub screen: bool,
    /// The part of the plan that this run carries out.
    pub shard: Option<Shard>,
    /// How many warp instructions the model may spend on one launch.
    pub model_budget: u64,
    /// Timed launches in each load, after one warm-up.
    pub launches: usize,
    /// The numbers of four-load blocks after which the timings are tested.
    pub looks: Vec<usize>,
    /// How many timing tests the campaign's error rate is shared among.
    pub comparisons: usize,
    pub experiments: Vec<Experiment>,
    pub mutants: Vec<Mutant>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Experiment {
    pub name: String,
    /// Its values from `[sweep]`.
    pub case: Case,
    /// The experiment file's name, and its text unless the case before has it.
    pub file: String,
    pub text: Option<String>,
    /// Where the cubin came from.
    pub cubin: String,
    /// What compiled its `source`, such as `nvcc 13.0.88`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compiler: Option<String>,
    pub sha256: String,
    pub target: String,
    pub kernel: String,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<[u32; 3]>,
    /// Every scalar and buffer, those in structs and the globals included.
    pub arguments: Vec<Argument>,
    pub margin: Margin,
    pub seed: u64,
    pub timeout_seconds: f64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Argument {
    pub name: String,
    #[serde(rename = "type")]
    pub element: Element,
    /// A buffer's number of elements.
    pub len: Option<usize>,
    pub observe: Option<Observe>,
    pub tolerance: Option<Tolerance>,
    /// Of the scalar's bytes, or the buffer's when a launch starts.
    pub sha256: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Mutant {
    /// Its index in [`Plan::mutants`].
    pub id: usize,
    /// Its experiment's index in [`Plan::experiments`].
    pub experiment: usize,
    pub mutation: String,
    pub expect: Option<Verdict>,
    pub assume_terminates: Option<String>,
    /// Whether it is timed in a screening run, even if its results are the same.
    pub picked: bool,
    /// Why it does not apply to this target.
    pub skipped: Option<String>,
    /// Of the patched cubin.
    pub sha256: Option<String>,
    pub sites: Vec<Site>,
}

impl Plan {
    pub fn new(
        subjects: &[Subject<'_>],
        backend: Backend,
        allow_unsafe: bool,
        model_budget: u64,
    ) -> Result<Plan> {
        let mutants = mutants::all(subjects)?;
        let mut experiments: Vec<Experiment> = subjects.iter().map(Subject::describe).collect();
        for (index, pair) in subjects.windows(2).enumerate() {
            if std::sync::Arc::ptr_eq(&pair[0].spec.source, &pair[1].spec.source) {
                experiments[index + 1].text = None;
            }
        }
        let controlled: BTreeSet<usize> = mutants
            .iter()
            .filter(|m| m.skipped.is_none())
            .map(|m| m.experiment)
            .collect();
        let applying = mutants
            .iter()
            .filter(|mutant| mutant.skipped.is_none())
            .count();
        Ok(Plan {
            format: FORMAT,
            flipper: env!("CARGO_PKG_VERSION").to_owned(),
            backend,
            allow_unsafe,
            screen: false,
            shard: None,
            model_budget,
            launches: LAUNCHES,
            looks: LOOKS.to_vec(),
            comparisons: applying + CONTROLS * controlled.len(),
            experiments,
            mutants,
        })
    }

    /// The mutants of one experiment that apply to its target.
    pub fn applying(&self, experiment: usize) -> impl Iterator<Item = &Mutant> {
        let applies = move |m: &&Mutant| m.experiment == experiment && m.skipped.is_none();
        self.mutants.iter().filter(applies)
    }
}

impl Mutant {
    /// Whether `name` is its number or its mutation's name.
    pub fn is_called(&self, name: &str) -> bool {
        self.mutation.eq_ignore_ascii_case(name) || name.parse() == Ok(self.id)
    }

    /// Whether it only changes classes and lengthens stalls, which cannot keep a kernel from ending.
    pub fn is_harmless(&self) -> bool {
        self.sites
            .iter()
            .flat_map(|site| &site.changes)
            .all(|change| matches!(change, Change::Class | Change::Stall))
    }

    pub fn words(&self) -> Vec<(Offset, Word)> {
        self.sites
            .iter()
            .map(|site| (Offset(site.offset), site.after))
            .collect()
    }
}

impl Experiment {
    /// What the buffer of that name is observed for.
    pub fn role(&self, buffer: &str) -> Option<Observe> {
        self.arguments
            .iter()
            .find(|argument| argument.name == buffer)?
            .observe
    }

    pub fn observes(&self, role: Observe) -> bool {
        self.arguments
            .iter()
            .any(|argument| argument.observe == Some(role))
    }

    /// The unit of its times.
    pub fn unit(&self) -> &'static str {
        if self.observes(Observe::Cycles) {
            "cycles"
        } else {
            "ns"
        }
    }

    /// The margin in that unit, given the original's time and the GPU's rated clock.
    pub fn margin(&self, original: f64, clock_khz: u32) -> f64 {
        match self.margin {
            Margin::Percent(percent) => original * percent / 100.0,
            Margin::Cycles(cycles) if self.observes(Observe::Cycles) => cycles,
            Margin::Cycles(cycles) => cycles * 1e6 / f64::from(clock_khz.max(1)),
        }
    }
}
