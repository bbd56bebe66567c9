//! The plan: all that is fixed before the first launch. It is the bundle's `plan.json`, or for
//! a whole program its `workload.json`.

mod bits;
mod budget;
pub mod copies;
pub mod effort;
mod exposure;
mod filling;
mod flows;
mod globals;
mod job;
mod mutants;
mod noise;
mod off;
mod prepared;
pub mod promise;
mod recorded;
mod route;
mod rules;
mod share;
mod site;
mod subject;
mod target;
mod unordered;
pub mod workload;

use std::collections::BTreeSet;

use flipper_gpu::Host;
use flipper_sass::{Offset, Target, Word};
use serde::{Deserialize, Serialize};

pub use bits::{Clearance, Risk, SweptBit, influence};
pub use budget::{Allotment, Depth};
pub use effort::{Effort, ModelEffort};
pub use filling::Filling;
pub use globals::Global;
pub use noise::{Fit, Noise};
pub use off::Off;
pub use prepared::{Prepared, Settings, Subjects};
pub use recorded::PlannedRecording;
pub use route::Route;
pub use rules::Rules;
pub use share::Shard;
pub use site::{Change, Site, word as hex_word};
pub use subject::Subject;
pub use target::{Binary, Wanted, preference};
pub use unordered::{Method, Unordered};

use crate::Verdict;
use crate::buffer::{Element, Tolerance};
use crate::spec::{Margin, Mutation, Observe, SweptValues};

/// The version of the bundle format.
pub const FORMAT: u32 = 3;

/// The commit that this was built from, if it was built in a checkout.
pub fn commit() -> Option<String> {
    Some(env!("FLIPPER_COMMIT").to_owned()).filter(|commit| !commit.is_empty())
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Backend {
    #[default]
    Gpu,
    Model,
}

/// A workload's plan of format 1 lacks the fields that have defaults.
#[derive(Debug, Serialize, Deserialize)]
pub struct Plan {
    pub format: u32,
    /// The release that made the plan.
    pub flipper: String,
    /// The commit that it was built from, and the machine that it ran on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<Host>,
    #[serde(default)]
    pub rules: Rules,
    #[serde(default)]
    pub backend: Backend,
    #[serde(default)]
    pub allow_unsafe: bool,
    /// Whether mutants are only launched once, unless they differ or are picked.
    #[serde(default)]
    pub screen: bool,
    /// The part of the plan that this run carries out.
    pub shard: Option<Shard>,
    /// How many warp instructions the model may spend on one launch.
    #[serde(default)]
    pub model_budget: u64,
    /// What the model supposed the barrier classes to mean.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub meaning: Option<String>,
    /// The version of the nvdisasm that read its words, if any did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nvdisasm: Option<String>,
    /// Timed launches in each load, after one warm-up.
    #[serde(default)]
    pub launches: usize,
    /// The numbers of four-load blocks after which the timings are tested.
    #[serde(default)]
    pub looks: Vec<usize>,
    /// Releases before 0.2 did not record it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effort: Option<Effort>,
    /// How many timing tests the campaign's error rate is shared among.
    pub comparisons: usize,
    /// The subject is either these kernels, or that program.
    #[serde(default)]
    pub experiments: Vec<Experiment>,
    #[serde(flatten)]
    pub workload: Option<workload::Program>,
    pub mutants: Vec<Mutant>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Experiment {
    pub name: String,
    /// Its values from `[sweep]`.
    pub case: SweptValues,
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
    pub arguments: Vec<PlannedArgument>,
    /// The outputs that are not compared element by element.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unordered: Vec<Unordered>,
    pub margin: Margin,
    /// The noise that the margin was fitted to, if it was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fit: Option<Fit>,
    pub seed: u64,
    /// A `no-effect` must bound wrong results to one launch in so many.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wrong_one_in: Option<u64>,
    pub timeout_seconds: f64,
    /// Whether only its outputs and masks are compared.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub untimed: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recorded: Option<PlannedRecording>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct PlannedArgument {
    pub name: String,
    #[serde(rename = "type")]
    pub element: Element,
    /// A buffer's number of elements.
    pub len: Option<usize>,
    pub observe: Option<Observe>,
    pub tolerance: Option<Tolerance>,
    /// A buffer's. Releases before 0.2 did not record it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filling: Option<Filling>,
    /// Of the scalar's bytes, or the buffer's when a launch starts.
    pub sha256: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Mutant {
    /// Its index in [`Plan::mutants`].
    pub id: usize,
    /// Its experiment's index in [`Plan::experiments`].
    #[serde(default)]
    pub experiment: usize,
    pub mutation: String,
    pub expect: Option<Verdict>,
    pub assume_terminates: Option<String>,
    /// Whether it is timed in a screening run, even if its results are the same.
    #[serde(default)]
    pub picked: bool,
    /// Why it does not apply to this target.
    pub skipped: Option<String>,
    pub sha256: Option<ImageHashes>,
    /// A kernel's. A workload's are in its `libraries`.
    #[serde(default)]
    pub sites: Vec<Site>,
    /// The regions whose class those sites change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub promises: Vec<promise::Promise>,
    /// What it switches off, if that is all that it does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub off: Option<Off>,
    /// Why a GPU might not end with its changes to syncs, whatever the model shows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub risk: Option<String>,
    /// Whether its bits are certain to end, or what they risk, if its code shows either.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clearance: Option<Clearance>,
    /// In a sweep over bits, its bit in each of its instructions.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub swept: Vec<SweptBit>,
    /// Why a GPU would not be given it. Only a dry run says this.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub withheld: Option<String>,
    #[serde(flatten)]
    pub libraries: Option<Box<workload::PatchedLibraries>>,
}

/// Of what a mutant loads.
#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum ImageHashes {
    Cubin(String),
    Libraries(Vec<String>),
}

impl Plan {
    pub fn effort(&self) -> &Effort {
        self.effort.as_ref().unwrap_or(&Effort::USUAL)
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

    /// A mutant of that mutation, so far without a patch.
    fn of(mutation: &Mutation, target: Target) -> Mutant {
        let why = || format!("it is for {}, and this is {target}", mutation.arch.text);
        Mutant {
            mutation: mutation.name.clone(),
            expect: mutation.expect,
            assume_terminates: mutation.assume_terminates.clone(),
            skipped: (!mutation.arch.includes(target)).then(why),
            ..Mutant::default()
        }
    }

    /// The hash of its patched cubin.
    pub fn cubin_sha256(&self) -> Option<&String> {
        match &self.sha256 {
            Some(ImageHashes::Cubin(hash)) => Some(hash),
            _ => None,
        }
    }

    /// The kinds of all that it changes, in a kernel or in libraries.
    pub fn changes(&self) -> BTreeSet<Change> {
        self.each_change().collect()
    }

    /// Every change of every site, with repeats.
    fn each_change(&self) -> impl Iterator<Item = Change> {
        let in_libraries = self.kernels().iter().flat_map(|kernel| &kernel.words);
        let sites = self.sites.iter().chain(in_libraries);
        sites.flat_map(|site| &site.changes).copied()
    }

    /// Whether it only lengthens stalls, and changes classes where no meaning could act.
    pub fn is_harmless(&self) -> bool {
        (self.each_change()).all(|change| matches!(change, Change::Class | Change::Stall))
    }

    /// Whether its lanes take the original's paths, since only classes and stalls change.
    pub fn keeps_paths(&self) -> bool {
        !(self.each_change()).any(|change| matches!(change, Change::Modelled | Change::Unmodelled))
    }

    pub fn words(&self) -> Vec<(Offset, Word)> {
        self.sites
            .iter()
            .map(|site| (Offset(site.offset), site.after))
            .collect()
    }
}

impl PlannedArgument {
    /// Whether a bundle keeps this buffer. The model's clock is no measurement.
    pub fn is_kept(&self, backend: Backend) -> bool {
        self.observe
            .is_some_and(|role| role != Observe::Cycles || backend == Backend::Gpu)
    }
}

impl Experiment {
    /// Whether the contents of its buffers must stay out of the bundle.
    pub fn is_private(&self) -> bool {
        self.recorded
            .as_ref()
            .is_some_and(|recorded| !recorded.keeps_data)
    }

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
