//! Finding each experiment's and mutant's counterpart in another bundle, and refusing unlike bundles.

use std::collections::BTreeSet;
use std::fmt;
use std::hash::Hash;

use super::JudgedRun;
use crate::plan::{Backend, Experiment, Mutant, Plan, PlannedArgument};
use flipper_base::error::{Error, Result};
use flipper_base::pair::pair;
use flipper_gpu::Device;
use serde::{Deserialize, Serialize};

/// How many of the ways in which two launches differ are named.
const NAMED_DIFFERENCES: usize = 3;

/// A difference between bundles that could pass for a driver's doing.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub enum Mix {
    Gpus,
    Cubins,
    Backends,
}

/// The ways in which two bundles may differ.
pub struct Mixing(pub Vec<Mix>);

/// The label on a comparison of unlike bundles.
#[derive(Debug, Serialize, Deserialize)]
pub struct Mixed {
    pub what: Mix,
    pub detail: String,
}

/// What a bundle ran, and where.
pub struct Origin<'a> {
    pub name: &'a str,
    pub plan: &'a Plan,
    pub devices: Vec<&'a Device>,
}

/// An index in each of two lists. One is `None` where the other has no counterpart.
pub type Indices = [Option<usize>; 2];

impl Mixing {
    /// How two bundles are unlike, or an error if that was not asked for or they share nothing.
    pub fn check(&self, both: [&Origin<'_>; 2]) -> Result<Vec<Mixed>> {
        let [a, b] = both;
        let mut mixed = Vec::new();
        let mut differ = |what, [here, there]: [String; 2]| {
            if here != there {
                let detail = format!("{} has {here}, and {} has {there}", a.name, b.name);
                mixed.push(Mixed { what, detail });
            }
        };
        differ(
            Mix::Backends,
            both.map(|origin| match origin.plan.backend {
                Backend::Gpu => "hardware results".into(),
                Backend::Model => "the CPU model's predictions".into(),
            }),
        );
        if both.iter().all(|origin| !origin.devices.is_empty()) {
            differ(Mix::Gpus, both.map(Origin::gpus));
        }
        let pairs = experiments([a.plan, b.plan]).into_iter();
        let pairs: Vec<[&Experiment; 2]> = pairs
            .filter_map(|[i, j]| Some([&a.plan.experiments[i?], &b.plan.experiments[j?]]))
            .collect();
        if let Some(pair) = pairs.iter().find(|[x, y]| x.sha256 != y.sha256) {
            differ(
                Mix::Cubins,
                pair.map(|case| {
                    format!(
                        "`{}` for {} from cubin {:.16}",
                        case.kernel, case.target, case.sha256
                    )
                }),
            );
        }

        let refused = mixed.iter().filter(|mixed| !self.0.contains(&mixed.what));
        let (flags, details): (Vec<String>, Vec<&str>) = refused
            .map(|mixed| (mixed.what.to_string(), mixed.detail.as_str()))
            .unzip();
        if !flags.is_empty() {
            return Err(Error::usage(format!(
                "{}. A difference need not be the driver's doing; to compare them even so, pass --allow-mixed={}",
                details.join("; "),
                flags.join(",")
            )));
        }
        // Two audits of a compiler alone launch nothing.
        if pairs.is_empty()
            && both
                .iter()
                .any(|origin| !origin.plan.experiments.is_empty())
        {
            return Err(Error::usage(format!(
                "{} and {} have nothing to compare: {}",
                a.name,
                b.name,
                why_unpaired(a, b)
            )));
        }
        Ok(mixed)
    }
}

impl fmt::Display for Mixed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "MIXED {}: {}.", self.what, self.detail)
    }
}

impl<'a> Origin<'a> {
    pub fn of(run: &'a dyn JudgedRun) -> Origin<'a> {
        let environments = run.results().environments.iter();
        Origin {
            name: run.name(),
            plan: run.plan(),
            devices: environments
                .map(|environment| &environment.device)
                .collect(),
        }
    }

    fn gpus(&self) -> String {
        // Release 0.1.1 gave a MIG instance's UUID a GPU's prefix.
        let uuid = |device: &Device| device.uuid.replace("MIG-", "GPU-");
        let name =
            |device: &&Device| format!("{} (sm_{}, {})", device.name, device.sm, uuid(device));
        let names: BTreeSet<String> = self.devices.iter().map(name).collect();
        Vec::from_iter(names).join(" with ")
    }
}

/// What keeps every experiment of one bundle from having a counterpart in the other.
fn why_unpaired(first: &Origin<'_>, second: &Origin<'_>) -> String {
    for experiment in &first.plan.experiments {
        let Some(how) = nearest_difference(experiment, second.plan) else {
            continue;
        };
        let advice = match experiment.recorded {
            Some(_) => {
                ". Two captures never hold the same launches, so audit one capture's folder both times"
            }
            None => "",
        };
        return format!(
            "{} launches `{}` with {how}{advice}",
            second.name, experiment.kernel
        );
    }
    let [one, other] = [first, second].map(|origin| match origin.plan.experiments.first() {
        Some(experiment) => format!("{} has `{}`", origin.name, experiment.kernel),
        None => format!("{} has none", origin.name),
    });
    format!("no kernel is in both; {one}, and {other}")
}

/// How the likest launch of the same kernel in another plan differs, if there is any.
pub fn nearest_difference(experiment: &Experiment, other: &Plan) -> Option<String> {
    let namesakes = other
        .experiments
        .iter()
        .filter(|other| other.kernel == experiment.kernel);
    let each = namesakes.map(|other| launch_differences(experiment, other));
    let fewest = each.min_by_key(Vec::len).filter(|all| !all.is_empty())?;
    Some(fewest[..fewest.len().min(NAMED_DIFFERENCES)].join(", "))
}

fn launch_differences(own: &Experiment, other: &Experiment) -> Vec<String> {
    let mut found = Vec::new();
    let shapes =
        |launch: &Experiment| [launch.grid, launch.block, launch.cluster.unwrap_or([1; 3])];
    for (name, (was, is)) in ["grid", "block", "cluster"]
        .into_iter()
        .zip(shapes(own).into_iter().zip(shapes(other)))
    {
        found.extend((was != is).then(|| format!("a {name} of {is:?} in place of {was:?}")));
    }
    if own.shared_bytes != other.shared_bytes {
        let (was, is) = (own.shared_bytes, other.shared_bytes);
        found.push(format!("{is} bytes of shared memory in place of {was}"));
    }
    if own.arguments.len() != other.arguments.len() {
        found.push("another number of arguments".into());
    }
    found.extend(
        own.arguments
            .iter()
            .zip(&other.arguments)
            .filter_map(argument_difference),
    );
    let recording = |launch: &Experiment| {
        launch
            .recorded
            .as_ref()
            .map(|recorded| recorded.sha256.clone())
    };
    if recording(own) != recording(other) {
        found.push("another recording of its memory and addresses".into());
    }
    found
}

fn argument_difference((own, other): (&PlannedArgument, &PlannedArgument)) -> Option<String> {
    let what = if own.name != other.name {
        "another argument in place"
    } else if (own.element, own.len) != (other.element, other.len) {
        "another type or length"
    } else if (own.observe, own.tolerance) != (other.observe, other.tolerance) {
        "another `observe` or `tolerance`"
    } else if own.sha256 != other.sha256 {
        "other contents"
    } else {
        return None;
    };
    Some(format!("{what} of `{}`", own.name))
}

/// Pairs experiments by their cubin and launch, and what is left by launch alone.
pub fn experiments(plans: [&Plan; 2]) -> Vec<Indices> {
    let launch = |case: &Experiment| {
        let arguments = case.arguments.iter();
        // A recorded launch has one hash for all its arguments.
        let arguments = arguments.map(|argument| {
            (
                &argument.name,
                argument.element,
                argument.len,
                argument.observe,
                argument.tolerance,
                case.recorded.is_none().then_some(&argument.sha256),
            )
        });
        let arguments: Vec<_> = arguments.collect();
        serde_json::json!([
            case.kernel,
            case.grid,
            case.block,
            case.cluster,
            case.shared_bytes,
            arguments,
            case.recorded.as_ref().map(|recorded| &recorded.sha256)
        ])
        .to_string()
    };
    let [a, b] = plans.map(|plan| plan.experiments.iter().enumerate().collect::<Vec<_>>());
    // Two experiments can share a kernel and launch, and then their names tell them apart.
    in_rounds(a, b, 4, |round, case| {
        (
            launch(case),
            (round < 2).then_some(&case.sha256),
            (round % 2 == 0).then_some(&case.name),
        )
    })
}

/// Pairs two experiments' mutants by the words that they write. In different cubins those mean
/// nothing, so there it goes by the mutation's name and the order of its sites.
pub fn mutants(plans: [&Plan; 2], [i, j]: [usize; 2]) -> Vec<Indices> {
    let same_cubin = plans[0].experiments[i].sha256 == plans[1].experiments[j].sha256;
    let [a, b] = [(plans[0], i), (plans[1], j)].map(|(plan, index)| {
        plan.applying(index)
            .map(|mutant| (mutant.id, mutant))
            .collect::<Vec<_>>()
    });
    in_rounds(a, b, 1, |_, mutant: &Mutant| match same_cubin {
        true => Ok(Vec::from_iter(
            mutant.sites.iter().map(|site| (site.offset, site.after.0)),
        )),
        false => Err(&mutant.mutation),
    })
}

/// Pairs items with equal keys one to one, in order. Each round has a looser key.
fn in_rounds<T: Copy, K: Hash + Eq>(
    mut a: Vec<(usize, T)>,
    mut b: Vec<(usize, T)>,
    rounds: usize,
    key: impl Fn(usize, T) -> K,
) -> Vec<Indices> {
    let mut pairs = Vec::new();
    for round in 0..rounds {
        let found;
        (found, a, b) = pair(a, b, |&(_, item)| key(round, item));
        pairs.extend(found.iter().map(|&((i, _), (j, _))| [Some(i), Some(j)]));
    }
    pairs.extend(a.iter().map(|&(index, _)| [Some(index), None]));
    pairs.sort();
    pairs.extend(b.iter().map(|&(index, _)| [None, Some(index)]));
    pairs
}
