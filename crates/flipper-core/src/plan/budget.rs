//! Shares a run's time out among the launches of a captured program, as the program shares its own.

use std::time::Duration;

use flipper_stats::{LAUNCHES, LOOKS};
use serde::{Deserialize, Serialize};

use super::{Plan, Prepared, Subject};

/// With no budget given, controls are planned up to the first, and the run ends after the second.
const USUAL_AIM: Duration = Duration::from_secs(30);
const USUAL_BUDGET: Duration = Duration::from_secs(600);
/// The costs are rough, so only this share of a budget is planned for.
const PLANNED_SHARE: f64 = 0.6;
/// A kernel whose barriers are all idle gets its controls only if it has this share of the time.
const LARGE_SHARE: f64 = 0.05;

/// Rough costs, on a Hopper GPU with PCIe: of loading a module, and of a launch besides the kernel.
const LOAD_SECONDS: f64 = 0.6e-3;
const LAUNCH_SECONDS: f64 = 40e-6;
/// How fast recorded memory is read from disk and put on the GPU, and checked after each launch.
const STAGED_BYTES_A_SECOND: f64 = 500e6;
const SWEPT_BYTES_A_SECOND: f64 = 500e9;
/// What each depth costs, counted in timed comparisons of one look.
const BRIEF_COMPARISONS: f64 = 1.3;
const CONTROL_COMPARISONS: f64 = 4.0;
const COMPARISONS_A_SPLIT: f64 = 2.0;
/// For a capture that does not say.
const SUPPOSED_NANOSECONDS: f64 = 10_000.0;
const SUPPOSED_SPLITS: usize = 2;

/// How a run of a whole capture treats one of its launches.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Allotment {
    pub depth: Depth,
    /// The whole run stops after so long.
    pub budget_seconds: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Depth {
    /// It has no mutant, or does not fit into the budget.
    Unlaunched,
    /// Its mutants are compared, timed and probed. That is all that the program's result needs.
    Brief,
    /// It also gets the controls that a `no-effect` needs.
    Thorough,
}

/// The seconds that testing one launch should take.
struct Cost {
    brief: f64,
    controls: f64,
    has_split: bool,
}

impl Cost {
    fn of(subject: &Subject, mutants: usize) -> Option<Cost> {
        let launch = &subject.recording()?.launch;
        let bytes: f64 = (launch
            .regions
            .iter()
            .map(|region| region.before.bytes as f64))
        .sum();
        let kernel = launch.nanoseconds.unwrap_or(SUPPOSED_NANOSECONDS) * 1e-9;
        let each_launch = kernel + LAUNCH_SECONDS + bytes / SWEPT_BYTES_A_SECOND;
        let each_load = LOAD_SECONDS + (1 + LAUNCHES) as f64 * each_launch;
        let comparison = (4 * LOOKS[0]) as f64 * each_load;
        let splits = (launch.barriers.as_ref()).map_or(SUPPOSED_SPLITS, |known| known.split.len());
        Some(Cost {
            brief: bytes / STAGED_BYTES_A_SECOND + comparison * BRIEF_COMPARISONS * mutants as f64,
            controls: comparison * (CONTROL_COMPARISONS + COMPARISONS_A_SPLIT * splits as f64),
            has_split: splits > 0,
        })
    }
}

impl Prepared {
    /// Makes this the run of a whole program, and gives about how long it will take. Launches are
    /// taken by their share of the program's time, first briefly and then thoroughly, while they fit.
    pub fn allot(&mut self, budget: Option<Duration>) -> Duration {
        let costs = self.kernel_subjects().iter().enumerate();
        let costs =
            costs.map(|(index, subject)| Cost::of(subject, self.plan.applying(index).count()));
        match costs.collect::<Option<Vec<Cost>>>() {
            Some(costs) => self.plan.allot(&costs, budget),
            None => Duration::ZERO,
        }
    }
}

impl Plan {
    fn allot(&mut self, costs: &[Cost], budget: Option<Duration>) -> Duration {
        let budget_seconds = budget.unwrap_or(USUAL_BUDGET).as_secs_f64();
        let room = PLANNED_SHARE * budget_seconds;
        let aim = budget.map_or(USUAL_AIM.as_secs_f64(), |_| room);
        let share = |index: usize| {
            let recorded = self.experiments[index].recorded.as_ref();
            recorded.and_then(|recorded| recorded.share).unwrap_or(0.0)
        };
        let has_mutants = |&index: &usize| self.applying(index).next().is_some();
        let mut order = Vec::from_iter((0..costs.len()).filter(has_mutants));
        order.sort_by(|&a, &b| share(b).total_cmp(&share(a)));

        let (mut depths, mut seconds) = (vec![Depth::Unlaunched; costs.len()], 0.0);
        for &index in &order {
            if seconds + costs[index].brief <= room {
                seconds += costs[index].brief;
                depths[index] = Depth::Brief;
            }
        }
        order.retain(|&index| depths[index] == Depth::Brief);
        for (rank, &index) in order.iter().enumerate() {
            let cost = &costs[index];
            let is_worth_it = cost.has_split || share(index) >= LARGE_SHARE;
            // The first always gets them if it can, so that some control vouches for the timing.
            let limit = if rank == 0 { room } else { aim };
            if (rank == 0 || is_worth_it) && seconds + cost.controls <= limit {
                seconds += cost.controls;
                depths[index] = Depth::Thorough;
            }
        }

        for mutant in &mut self.mutants {
            if depths[mutant.experiment] == Depth::Unlaunched {
                let needs = (costs[mutant.experiment].brief / PLANNED_SHARE).ceil();
                let why =
                    format!("its kernel needs about {needs} s, which --budget does not leave");
                mutant.skipped.get_or_insert(why);
            }
        }
        for (experiment, depth) in self.experiments.iter_mut().zip(depths) {
            if let Some(recorded) = &mut experiment.recorded {
                recorded.allotment = Some(Allotment {
                    depth,
                    budget_seconds,
                });
            }
        }
        Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
    }

    /// `None` unless this is the run of a whole capture.
    pub fn allotment(&self, experiment: usize) -> Option<Allotment> {
        self.experiments
            .get(experiment)?
            .recorded
            .as_ref()?
            .allotment
    }
}
