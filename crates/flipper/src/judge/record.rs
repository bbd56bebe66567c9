//! Raw observations: the lines of a bundle's `observations.jsonl`.

use flipper_gpu::{Device, Stop, StopKind, Telemetry};
use flipper_stats::{Arm, Block, Timing, decide, median};
use serde::{Deserialize, Serialize};

use super::workload;
use crate::types::buffer::Difference;

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "record", rename_all = "kebab-case")]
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
    Mutant(Observed),
    /// The original again, in the worker that replaced a stopped one.
    Recheck {
        experiment: usize,
        trial: Trial,
    },
    /// A workload's slowdown was written.
    Plant(workload::Plant),
    /// A workload's program ran once.
    Run(workload::Run),
    /// A workload's budget ended.
    OutOfTime,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Environment {
    pub time: String,
    pub device: Device,
    pub telemetry: Option<Telemetry>,
}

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
    /// For each site, whether a probe on the GPU saw it run. Empty if none was needed.
    pub probes: Vec<Option<bool>>,
    /// Whether its trial is one untimed launch.
    pub screened: bool,
}

/// Successive loads. In a comparison, each four make a block.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Trial {
    pub loads: Vec<Sample>,
    /// The load that ended the trial early.
    pub stop: Option<(Arm, Stop)>,
}

/// One load.
#[derive(Debug, Serialize, Deserialize)]
pub struct Sample {
    pub arm: Arm,
    /// Of each launch after the warm-up.
    pub times: Vec<f64>,
    pub code: ReadBack,
    /// From the first launch whose outputs or masks were not the baseline's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub differences: Vec<Difference>,
}

/// The code on the GPU, held against the image that was loaded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReadBack {
    Intact,
    /// It is the image, except that these patched words are the original's again.
    Restored(Vec<u32>),
    /// Other words differ.
    Different {
        words: usize,
        first: u32,
    },
    /// Why it could not be read.
    Unread(String),
}

/// What the model made of one image.
#[derive(Debug, Default, Serialize, Deserialize)]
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
}

/// How a mutant ended under a meaning that its original survives.
#[derive(Debug, Serialize, Deserialize)]
pub struct Hazard {
    pub meaning: String,
    pub end: Ending,
}

/// One schedule's run.
#[derive(Debug, Serialize, Deserialize)]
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
    /// How often separate groups of lanes were merged there.
    pub joined: u64,
    /// The first few lane masks that it ran with, in hex.
    pub masks: Vec<String>,
}

impl Environment {
    /// Whether this is the driver of flipper's own tests, by the name that it gives its device.
    pub fn is_stand_in(&self) -> bool {
        self.device.name.starts_with("flipper stand-in")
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
            screened: false,
        }
    }
}

impl Trial {
    /// The timing test, if the trial ends at one of its looks.
    pub fn timing(&self, margin: f64, comparisons: usize) -> Option<Timing> {
        decide(&self.blocks(), margin, comparisons)
    }

    pub fn blocks(&self) -> Vec<Block> {
        let block = |loads: &[Sample]| {
            let times = |arm| {
                let mut own = loads.iter().filter(|load| load.arm == arm);
                [(); 2].map(|()| {
                    own.next()
                        .map(|load| load.times.clone())
                        .unwrap_or_default()
                })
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
        for difference in self
            .loads
            .iter()
            .filter(|load| load.arm == arm)
            .flat_map(|load| &load.differences)
        {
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
