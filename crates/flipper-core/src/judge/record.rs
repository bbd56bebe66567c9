//! Raw observations: the lines of a bundle's `observations.jsonl`.

use std::collections::{BTreeMap, BTreeSet};

use flipper_gpu::{Conditions, Device, Poison, Stop, StopKind, Telemetry};
use flipper_sass::Word;
use flipper_stats::{Arm, Block, median};
use serde::{Deserialize, Serialize};

use super::workload;
use crate::buffer::Difference;
use crate::plan::Route;

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "record", rename_all = "kebab-case")]
#[allow(clippy::large_enum_variant, reason = "most records are mutants")]
pub enum Record {
    /// The records that follow are this stint's: one GPU's, within one process.
    Stint {
        number: usize,
    },
    /// The GPU's state, before the first launch and after the last.
    Environment(Environment),
    Baseline(Baseline),
    /// The original against itself.
    Quiet {
        experiment: usize,
        trial: Trial,
    },
    /// The original against a copy with `stalls` more stall cycles, on these instructions.
    Planted {
        experiment: usize,
        stalls: u64,
        offsets: Vec<u32>,
        trial: Trial,
    },
    Delayed(Delayed),
    /// The original on each set of fresh inputs, or with each other poison.
    Fresh {
        experiment: usize,
        trial: Trial,
    },
    Mutant(Observed),
    /// The original again, in the worker that replaced a stopped one.
    Recheck {
        experiment: usize,
        trial: Trial,
    },
    /// A workload's slowdown was written.
    Plant(workload::WorkloadPlant),
    /// A workload's program ran once.
    Run(workload::ProgramRun),
    /// A workload's budget ended.
    OutOfTime,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Environment {
    pub time: String,
    pub device: Device,
    pub telemetry: Option<Telemetry>,
}

/// How the name of the tests' imitation of a GPU starts.
pub const STAND_IN: &str = "flipper stand-in";

/// The original on its own.
#[derive(Debug, Serialize, Deserialize)]
pub struct Baseline {
    pub experiment: usize,
    /// Its differences are those from the first schedule that finished.
    pub model: Prediction,
    /// `None` if it was not launched.
    pub trial: Option<Trial>,
    /// The observed buffers that it left exactly as they started.
    pub unwritten: Vec<Unwritten>,
    /// How the model's buffers differ from the GPU's, where both finished.
    pub model_differences: Option<Vec<Difference>>,
    /// How the GPU's buffers differ from those of the program, for a launch that was recorded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unlike_recording: Vec<Difference>,
    /// If it is timed by CUDA events, the median time that they gave a kernel that does nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub empty_launch_ns: Option<f64>,
    /// What its first launch left, if that was asked for. A bundle has these as files.
    #[serde(skip)]
    pub buffers: Vec<Vec<u8>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Unwritten {
    pub buffer: String,
    /// Whether the experiment gave it contents, which a kernel may rightly leave alone.
    pub filled: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Observed {
    pub id: usize,
    /// `None` if the model cannot run the original.
    pub model: Option<Prediction>,
    /// `None` if it was not launched.
    pub trial: Option<Trial>,
    /// Under the first rules, whether a probe saw each site run. Empty if none was needed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub probes: Vec<Option<bool>>,
    /// What probes saw of each site. Empty if none was needed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reach: Vec<Reach>,
    /// Further blocks, which are not timed.
    #[serde(default, skip_serializing_if = "Trial::is_empty")]
    pub checks: Trial,
    /// Why it was not given the fresh inputs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unchecked: Option<String>,
    /// The model on the first of them for which it gave other results than for the original.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fresh_model: Option<Prediction>,
    /// Whether its trial is one untimed launch.
    pub screened: bool,
    /// Why the judge asked for no more. Releases before 0.2 did not record it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended: Option<Enough>,
}

/// Why a mutant needs no further step. Every kind but the last leaves some evidence unmeasured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Enough {
    /// The model is the backend.
    Rehearsed,
    Withheld,
    /// The driver might have translated it, and it was not read back intact.
    Translated,
    /// It was compared, timed and probed, which is all that its program's answer needs.
    Brief,
    /// Only its results were asked for, and they were the original's.
    Screened,
    /// A launch hung, faulted or was refused.
    Stopped,
    ResultsDiffer,
    TimeDiffers,
    /// The code on the GPU was not the code that was loaded.
    Undelivered,
    /// The model found a race, so no launch could clear it.
    Race,
    /// It is a copy of a sync, and all the copies showed nothing when they were switched off together.
    Together,
    /// Everything that a null needs was measured.
    Complete,
}

/// What probes saw of one site. `None` is a probe that did not fit, or changed the results.
#[derive(Debug, Serialize, Deserialize)]
pub struct Reach {
    pub site: Option<Probed>,
    /// The site itself if it is a join, or else the BSYNCs of its region, in the original.
    pub joins: Vec<Option<Probed>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Probed {
    pub launches: usize,
    /// In how many of them the probe fired,
    pub ran: usize,
    /// and without some lanes: at a join those that it waits for, and elsewhere any of the warp.
    pub split: usize,
    /// A few of the lane masks, in hex.
    pub masks: Vec<String>,
}

/// The original against a copy with a delay in one straight run of instructions.
#[derive(Debug, Serialize, Deserialize)]
pub struct Delayed {
    pub experiment: usize,
    /// The offsets of the first instruction and the last.
    pub first: u32,
    pub last: u32,
    /// About how long the delay is.
    pub cycles: u64,
    pub trial: Trial,
}

/// Successive loads. In a comparison, each four make a block.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Trial {
    pub loads: Vec<Sample>,
    /// The load that ended the trial early.
    pub stop: Option<(Arm, Stop)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub elements: Option<Elements>,
    /// In a baseline, why the locator was given up,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub locator_failure: Option<String>,
    /// and the first of the words that the driver changed in the original.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rewritten: Vec<Rewritten>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Rewritten {
    pub offset: u32,
    #[serde(with = "crate::plan::hex_word")]
    pub loaded: Word,
    #[serde(with = "crate::plan::hex_word")]
    pub found: Word,
}

/// The elements of a `cycles` buffer, each by its mean over a load.
#[derive(Debug, Serialize, Deserialize)]
pub struct Elements {
    /// How many different series of shifts they have.
    pub distinct: usize,
    /// The few whose tests decide for all.
    pub extremes: Vec<ElementShifts>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ElementShifts {
    pub index: usize,
    pub original: f64,
    /// How much slower it was in the mutant, in each block.
    pub shifts: Vec<f32>,
}

/// One load.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sample {
    pub arm: Arm,
    /// Of each launch after the warm-up.
    pub times: Vec<f64>,
    pub code: ReadBack,
    /// How the code was found.
    #[serde(default, skip_serializing_if = "is_default")]
    pub route: Route,
    /// From the first launch whose outputs or masks were not the baseline's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub differences: Vec<Difference>,
    /// Beside a `cycles` buffer, the mean time of those launches by CUDA events.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub whole_ns: Option<f32>,
    /// Launches after the first that were not timed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub untimed: usize,
    /// How many of its last launches were only timed, and their buffers not compared.
    #[serde(default, skip_serializing_if = "is_default")]
    pub uncompared: usize,
    /// The first set of fresh inputs that it had, from 1, and how many its launches went through.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inputs: usize,
    #[serde(default, skip_serializing_if = "is_default")]
    pub input_sets: usize,
    /// The conditions that its launches went through in turn, if not the usual ones,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Conditions>,
    /// and those of the launch that differed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub differed_under: Conditions,
    /// The outputs that agreed only within their tolerance.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub tolerated: BTreeSet<String>,
    /// If that was asked, the unobserved buffers that it changed, with a hash of their contents.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub written: BTreeMap<String, String>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// The code on the GPU, held against the image that was loaded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReadBack {
    Intact,
    /// It is the image, except that these patched words are the original's again.
    Restored(Vec<u32>),
    /// Every patched word is intact, and the driver changed so many others.
    Elsewhere {
        words: usize,
        first: u32,
        /// The first of them that is or was a jump, a barrier or a sync, unless only its scheduling changed.
        steering: Option<u32>,
        /// Of their offsets and contents.
        digest: String,
    },
    /// A patched word differs, and not just by being restored. Under the first rules, any word.
    Different {
        words: usize,
        first: u32,
    },
    /// Why it could not be read.
    Unread(String),
}

/// What the model made of one image.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Prediction {
    pub runs: Vec<Predicted>,
    /// Whether an instruction that the model only approximates may have reached memory.
    pub approximate: bool,
    /// For each site, under the first schedule.
    pub coverage: Vec<Coverage>,
    /// The meaning that the runs supposed, if that made the model act on each change of class.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub meaning: Option<String>,
    /// For an exposed change of class, each meaning under which it might not finish.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hazards: Vec<Hazard>,
    /// With no GPU, for a flip of a class: its runs under each meaning that makes it differ.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revealing: Option<Vec<Prediction>>,
    /// A race that the mutant has and its original lacks, in words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conflict: Option<String>,
    /// A race of the mutant's, in words, in which threads load a value and then drop it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dropped_load: Option<String>,
    /// Whether the happens-before analysis followed the runs to their end.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub searched: bool,
    /// A block barrier that a warp reached split in the mutant and not in the original.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub split_barrier: Option<u32>,
    /// For an original whose syncs are switched off, or whose outputs depend on the schedule.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub analysis: Option<super::races::Analysis>,
    /// If the last run had another poison than the usual one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_poison: Option<Poison>,
    /// If the runs were of some blocks only.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sampled: Option<Sampled>,
    /// Whether the code shows that the mutant neither hangs nor faults unless its original does,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub proven: bool,
    /// or at least that it does not hang. In 0.1.2 `proven` said no more than this.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cannot_hang: bool,
    /// Whether the budget kept the model from running the whole launch to its end.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub over_budget: bool,
}

/// So many blocks `of` the grid's.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Sampled {
    pub blocks: u64,
    pub of: u64,
    /// Whether they were chosen to take every path that any block takes, and not evenly.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_path: bool,
}

impl Predicted {
    /// Whether it hung, faulted or gave other results than its original.
    pub fn differs(&self) -> bool {
        matches!(self.end, Ending::Hang(_) | Ending::Fault(_)) || !self.differences.is_empty()
    }
}

impl Prediction {
    /// Whether the blocks that were run stand for all of the launch.
    pub fn covers_launch(&self) -> bool {
        self.sampled.is_none_or(|sampled| sampled.by_path)
    }
}

impl std::fmt::Display for Sampled {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Sampled { blocks, of, .. } = self;
        match self.by_path {
            true => write!(
                f,
                "{blocks} of the {of} blocks, which take every path that any takes"
            ),
            false => write!(f, "a sample of {blocks} of the {of} blocks"),
        }
    }
}

/// How a mutant ended under a meaning that its original survives.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hazard {
    pub meaning: String,
    pub end: Ending,
}

/// One schedule's run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Predicted {
    pub schedule: String,
    pub end: Ending,
    /// Warp instructions, and the sum of their active lanes.
    pub steps: u64,
    pub lanes: u64,
    /// From the original under the same schedule.
    pub differences: Vec<Difference>,
    /// An original's BSYNCs that opened early, and its BREAKs that released lanes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lapses: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    Finished,
    Hang(String),
    Fault(String),
    Unmodelled(String),
}

/// How a site ran in the model.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Coverage {
    /// How often a warp issued it,
    pub issued: u64,
    /// with its guard true in some lane,
    pub enabled: u64,
    /// and without all its live lanes.
    pub split: u64,
    /// Whether the original came to it, but never with its guard true.
    #[serde(default, skip_serializing_if = "is_default")]
    pub idle_in_original: bool,
    /// How often the original merged separate groups of lanes there. Before 0.2, the mutant.
    pub joined: u64,
    /// For a join, whether lanes came to it apart in the original.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub met_split: Option<bool>,
    /// For a BSSY or a BREAK, whether they did where its region ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub region_joined: Option<bool>,
    /// The first few lane masks that it ran with, in hex.
    pub masks: Vec<String>,
}

impl Environment {
    /// Whether this is the driver of flipper's own tests, by the name that it gives its device.
    pub fn is_stand_in(&self) -> bool {
        self.device.name.starts_with(STAND_IN)
    }

    /// Why two GPUs' results do not belong in one campaign, if they do not.
    pub fn mismatch(&self, other: &Environment) -> Option<String> {
        let [a, b] = [self, other].map(
            |Environment {
                 device, telemetry, ..
             }| {
                let release = telemetry
                    .as_ref()
                    .map_or("unknown", |telemetry| &telemetry.driver_release);
                [
                    ("GPU", format!("{} (sm_{})", device.name, device.sm)),
                    ("driver release", release.to_owned()),
                    ("CUDA level", device.cuda.clone()),
                    ("driver file", device.driver_file.clone()),
                ]
            },
        );
        let ((what, first), (_, second)) = a.into_iter().zip(b).find(|(a, b)| a != b)?;
        Some(format!("the {what} is {second}, not {first}"))
    }
}

impl Observed {
    pub fn new(id: usize, model: Option<Prediction>, trial: Option<Trial>) -> Observed {
        Observed {
            id,
            model,
            trial,
            probes: Vec::new(),
            reach: Vec::new(),
            checks: Trial::default(),
            unchecked: None,
            fresh_model: None,
            screened: false,
            ended: None,
        }
    }
}

impl Reach {
    pub fn ran(&self) -> Option<bool> {
        self.site.as_ref().map(|probed| probed.ran > 0)
    }

    /// Whether lanes came apart to any of its joins, where that is known.
    pub fn met_split(&self) -> Option<bool> {
        let each = || {
            self.joins
                .iter()
                .map(|join| join.as_ref().map(|probed| probed.split > 0))
        };
        let is_known =
            each().any(|split| split == Some(true)) || each().all(|split| split.is_some());
        each().max().flatten().filter(|_| is_known)
    }

    /// Whether only some launches came to it, or came to it split.
    pub fn is_rare(&self) -> bool {
        let is_some_of = |count, probed: &Probed| (1..probed.launches).contains(&count);
        self.site
            .iter()
            .any(|probed| is_some_of(probed.ran, probed))
            || self
                .joins
                .iter()
                .flatten()
                .any(|probed| is_some_of(probed.split, probed))
    }
}

impl Sample {
    /// How many of its launches had their buffers compared.
    pub fn compared(&self) -> usize {
        (1 + self.times.len() + self.untimed).saturating_sub(self.uncompared)
    }

    /// A load of one launch that gave the baseline's results.
    pub fn new(arm: Arm, code: ReadBack) -> Sample {
        Sample {
            arm,
            times: Vec::new(),
            code,
            route: Route::default(),
            differences: Vec::new(),
            whole_ns: None,
            untimed: 0,
            uncompared: 0,
            inputs: 0,
            input_sets: 0,
            conditions: Vec::new(),
            differed_under: Conditions::default(),
            tolerated: BTreeSet::new(),
            written: BTreeMap::new(),
        }
    }
}

impl Trial {
    fn is_empty(&self) -> bool {
        self.loads.is_empty() && self.stop.is_none()
    }

    /// Whether every load ended, with the baseline's results.
    pub fn is_clean(&self) -> bool {
        self.stop.is_none() && self.loads.iter().all(|load| load.differences.is_empty())
    }

    pub fn of(&self, arm: Arm) -> impl Iterator<Item = &Sample> {
        self.loads.iter().filter(move |load| load.arm == arm)
    }

    /// Those whose buffers were compared.
    pub fn mutant_launches(&self) -> usize {
        self.of(Arm::Mutant).map(Sample::compared).sum()
    }

    pub fn blocks(&self) -> Vec<Block> {
        self.blocks_of(|load| load.times.clone())
    }

    /// Its blocks, with these times for each load.
    pub fn blocks_of(&self, times: impl Fn(&Sample) -> Vec<f64>) -> Vec<Block> {
        let block = |loads: &[Sample]| {
            let times = |arm| {
                let mut own = loads.iter().filter(|load| load.arm == arm);
                [(); 2].map(|()| own.next().map(&times).unwrap_or_default())
            };
            Block {
                original: times(Arm::Original),
                mutant: times(Arm::Mutant),
            }
        };
        self.loads.chunks_exact(4).map(block).collect()
    }

    /// The median of all launches.
    pub fn median(&self) -> Option<f64> {
        let times: Vec<f64> = self
            .loads
            .iter()
            .flat_map(|load| load.times.clone())
            .collect();
        (!times.is_empty()).then(|| median(&times))
    }

    /// The first difference that an arm showed in each buffer.
    pub fn differences(&self, arm: Arm) -> Vec<&Difference> {
        let mut first: Vec<&Difference> = Vec::new();
        for difference in self.of(arm).flat_map(|load| &load.differences) {
            if first.iter().all(|seen| seen.buffer != difference.buffer) {
                first.push(difference);
            }
        }
        first
    }

    /// How an arm's own launches failed. A failed read-back is not its doing.
    pub fn failure(&self, arm: Arm) -> Option<&Stop> {
        let (stopped, stop) = self.stop.as_ref()?;
        (*stopped == arm && stop.kind != StopKind::Unreadable).then_some(stop)
    }
}
