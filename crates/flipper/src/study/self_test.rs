//! Trying each mechanism on a GPU, by running part of the headline experiment in memory.

use std::env;
use std::process::Stdio;

use flipper_base::error::{Error, Result};
use flipper_base::temporary::Temporary;
use flipper_core::judge::{Condition, MutantResult, Piece, Results};
use flipper_core::plan::{Plan, Route, Settings};
use flipper_core::recording::{Index, Replay};
use flipper_core::spec::{Experiments, Measure, Spec};
use flipper_core::{Channel, Verdict};
use flipper_engine::capture::{self, LaunchChoice};
use flipper_engine::{Choice, Devices, Engine, Monitor, worker};
use flipper_gpu::Device;
use flipper_sass::Target;
use serde::Serialize;

use flipper_core::claims::noise;

use super::capture::{Wishes, experiment_file};

const EXPERIMENT: &str = "builtin:barrier-class";
const EMPTY_PTX: &str =
    ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry empty() { ret; }\n";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Mechanism {
    Driver,
    DependentLaunch,
    Telemetry,
    Load,
    Locator,
    Reporter,
    Noise,
    QuietControl,
    MaskControl,
    Probes,
    Reach,
    SensitivityControl,
    Compiler,
    Capture,
    Replay,
}

#[derive(Debug, Serialize)]
pub struct MechanismCheck {
    pub mechanism: Mechanism,
    /// `None` if something that it needs does not.
    pub works: Option<bool>,
    pub detail: String,
    /// If it does not work, what flipper does in its place, or what to do.
    pub way_round: Option<String>,
}

/// A check for every mechanism, on GPU `number`.
pub fn run(number: u32, monitor: Monitor) -> Result<Vec<MechanismCheck>> {
    let mut checks = Vec::new();
    match Engine::open(Choice::Gpu, &Devices::These(vec![number]), monitor.clone()) {
        Ok(mut engine) => {
            if let Err(error) = try_all(&mut engine, &mut checks) {
                checks.push(MechanismCheck::new(Mechanism::Load, false, error));
            }
            drop(engine);
            checks.extend(capture_and_replay(number, &monitor));
        }
        Err(error) => checks.push(MechanismCheck::new(Mechanism::Driver, false, error)),
    }
    monitor.check()?;
    let all = <Mechanism as strum::VariantArray>::VARIANTS.iter();
    let take = |&mechanism: &Mechanism| {
        let last = checks
            .iter()
            .rposition(|check| check.mechanism == mechanism);
        last.map_or_else(
            || MechanismCheck::untried(mechanism),
            |at| checks.remove(at),
        )
    };
    Ok(all.map(take).collect())
}

/// Whether `replicate` can reach its conclusions.
pub fn is_ready(checks: &[MechanismCheck]) -> bool {
    use Mechanism::*;
    let works = |mechanism| {
        (checks.iter()).any(|check| check.mechanism == mechanism && check.works == Some(true))
    };
    let needed = [
        Driver,
        Load,
        QuietControl,
        MaskControl,
        Reach,
        SensitivityControl,
    ];
    needed.into_iter().all(works) && [Locator, Reporter].into_iter().any(works)
}

fn try_all(engine: &mut Engine, checks: &mut Vec<MechanismCheck>) -> Result<()> {
    let Some(device) = engine.device().cloned() else {
        return Ok(());
    };
    let named = format!("{} (sm_{}), CUDA {}", device.name, device.sm, device.cuda);
    checks.push(MechanismCheck::new(Mechanism::Driver, true, named));
    checks.push(dependent_launch(&device));

    let mut runs = Vec::new();
    for (route, mechanism) in [
        (Route::Locator, Mechanism::Locator),
        (Route::Reporter, Mechanism::Reporter),
    ] {
        let (plan, results) = run_by(engine, route, Target::new(device.sm))?;
        let load = load(&results);
        let is_loaded = load.works == Some(true);
        checks.extend([telemetry(&results), load]);
        if !is_loaded {
            return Ok(());
        }
        let delivered = pieces(&results, |mutant| {
            Some(&mutant.evidence.as_ref()?.delivered)
        });
        let delivered = MechanismCheck::of_all(mechanism, delivered);
        runs.push((delivered.works, plan, results));
        checks.push(delivered);
    }
    // Probes and their controls run only once a mutant has been delivered.
    let (_, plan, results) = runs
        .iter()
        .find(|run| run.0 == Some(true))
        .unwrap_or(&runs[0]);
    checks.extend(evidence(results));
    checks.push(noise(plan, results));
    if let Some(gpu) = &mut engine.gpu {
        checks.push(match gpu.compile(EMPTY_PTX) {
            Ok(_) => MechanismCheck::new(Mechanism::Compiler, true, "the driver compiled PTX"),
            Err(error) => MechanismCheck::new(Mechanism::Compiler, false, error),
        });
    }
    Ok(())
}

/// Runs the experiment's first mutation that should do nothing, and its first that must show.
fn run_by(engine: &mut Engine, route: Route, gpu: Target) -> Result<(Plan, Results)> {
    let mut spec = Spec::load_all(&[EXPERIMENT])?.swap_remove(0);
    let first = |verdict| {
        let mut all = spec.mutations.iter();
        all.find(|mutation| mutation.arch.includes(gpu) && mutation.expect == Some(verdict))
            .cloned()
    };
    spec.mutations = [Verdict::NoEffect, Verdict::Effect]
        .into_iter()
        .filter_map(first)
        .collect();
    let settings = Settings {
        route: Some(route),
        ..Settings::default()
    };
    let mut prepared = engine.prepare(Experiments::Kernels(vec![spec]), &settings)?;
    engine.fit_margins(&mut prepared)?;
    let results = engine.run(&prepared)?;
    Ok((prepared.plan, results))
}

/// Captures a run of this same program that makes one launch, into a folder that is then removed.
fn capture_and_replay(number: u32, monitor: &Monitor) -> Vec<MechanismCheck> {
    let record = || -> Result<Index> {
        let scratch = Temporary::new(|| tempfile::Builder::new().prefix("flipper-").tempdir());
        let scratch = scratch.map_err(|error| Error::file(&env::temp_dir(), error))?;
        let wishes = Wishes {
            syncs: false,
            timeout: Measure::default().timeout,
        };
        let command = [
            worker::COMMAND[0],
            "doctor",
            "--launch-sample",
            &number.to_string(),
        ];
        let captured = capture::record(&capture::CaptureOptions {
            command: command.map(String::from).into(),
            out: scratch.path().join("capture"),
            choice: LaunchChoice {
                kernels: Vec::new(),
                launches: vec![1],
                marked: false,
            },
            most_bytes: u64::MAX,
            window_bytes: 0,
            timeout: wishes.timeout,
            experiment_file: Box::new(move |launch| experiment_file(launch, &wishes)),
            device: number,
            stdout: Stdio::null,
            monitor: monitor.clone(),
        })?;
        Ok(captured.index)
    };
    let entry = match record().map(|mut index| index.kernels.swap_remove(0)) {
        Ok(entry) => entry,
        Err(error) => return vec![MechanismCheck::new(Mechanism::Capture, false, error)],
    };
    match (entry.id, entry.reason) {
        (None, why) => vec![MechanismCheck::new(
            Mechanism::Capture,
            false,
            why.unwrap_or_default(),
        )],
        (Some(_), why) => vec![
            MechanismCheck::new(Mechanism::Capture, true, "a program's launch was recorded"),
            MechanismCheck::new(
                Mechanism::Replay,
                entry.replay == Some(Replay::Exact),
                why.unwrap_or("it gave the same results at the same addresses".into()),
            ),
        ],
    }
}

fn dependent_launch(device: &Device) -> MechanismCheck {
    let works = device.dependent_launch == Some(true);
    let detail = match works {
        true => "it saw what the kernel before it wrote",
        false => "this GPU lacks it, it failed, or FLIPPER_PLAIN_LAUNCH rules it out",
    };
    MechanismCheck::new(Mechanism::DependentLaunch, works, detail)
}

fn telemetry(results: &Results) -> MechanismCheck {
    let state = results
        .environment
        .as_ref()
        .and_then(|environment| environment.telemetry.as_ref());
    let told = [
        ("the driver's release", state.is_some()),
        (
            "the clock",
            state.is_some_and(|telemetry| telemetry.sm_clock_mhz.is_some()),
        ),
        (
            "other programs",
            state.is_some_and(|telemetry| telemetry.other_processes.is_some()),
        ),
    ];
    let untold = Vec::from_iter(told.iter().filter(|fact| !fact.1).map(|fact| fact.0));
    let detail = match untold.is_empty() {
        true => "the machine tells of its driver, its clock and other programs".into(),
        false => format!("the machine does not tell of {}", untold.join(", or ")),
    };
    MechanismCheck::new(Mechanism::Telemetry, untold.is_empty(), detail)
}

fn load(results: &Results) -> MechanismCheck {
    let original = &results.experiments[0];
    let disagreement = original
        .model
        .as_ref()
        .and_then(|model| model.disagreement.as_ref());
    let ran = format!("the code for {} ran", original.target);
    match (&original.void, disagreement) {
        (Some(why), _) => MechanismCheck::new(Mechanism::Load, false, why),
        (None, Some(how)) => {
            MechanismCheck::new(Mechanism::Load, true, format!("{ran}, but {how}"))
        }
        (None, None) => MechanismCheck::new(Mechanism::Load, true, ran),
    }
}

/// One piece of the evidence of each mutant that has it.
fn pieces(results: &Results, piece: fn(&MutantResult) -> Option<&Piece>) -> Vec<&Piece> {
    results.mutants.iter().filter_map(piece).collect()
}

fn evidence(results: &Results) -> [MechanismCheck; 5] {
    let sites = || results.mutants.iter().flat_map(|mutant| &mutant.sites);
    let fired = sites().filter(|site| site.probed.as_ref().is_some_and(|probed| probed.ran > 0));
    let probes = match (
        fired.count(),
        results.mutants.iter().any(|mutant| mutant.same_results),
    ) {
        (0, false) => MechanismCheck::untried(Mechanism::Probes),
        (fired, _) => {
            let detail = format!("probes saw {fired} sites run");
            MechanismCheck::new(Mechanism::Probes, fired > 0, detail)
        }
    };
    let control = results
        .mutants
        .iter()
        .find(|mutant| mutant.expect == Some(Verdict::Effect));
    let masks = control.map_or(MechanismCheck::untried(Mechanism::MaskControl), |mutant| {
        let detail = format!("with a join switched off, {}", mutant.reason);
        MechanismCheck::new(
            Mechanism::MaskControl,
            mutant.channels.contains(&Channel::Mask),
            detail,
        )
    });
    let reached = pieces(results, |mutant| {
        Some(
            &mutant
                .evidence
                .as_ref()
                .filter(|_| mutant.same_results)?
                .reached,
        )
    });
    let quiet = pieces(results, |mutant| Some(&mutant.evidence.as_ref()?.quiet));
    let sensitive = pieces(results, |mutant| Some(&mutant.evidence.as_ref()?.sensitive));
    [
        MechanismCheck::of_all(Mechanism::QuietControl, quiet),
        masks,
        probes,
        MechanismCheck::of_all(Mechanism::Reach, reached),
        MechanismCheck::of_all(Mechanism::SensitivityControl, sensitive),
    ]
}

fn noise(plan: &Plan, results: &Results) -> MechanismCheck {
    let Some(fit) = plan.experiments[0].fit else {
        return MechanismCheck::untried(Mechanism::Noise);
    };
    let conditions = Condition::all(plan.host.as_ref(), &results.environments);
    let is_quiet = !noise::is_noisy(plan);
    MechanismCheck {
        mechanism: Mechanism::Noise,
        works: Some(is_quiet),
        detail: noise::figures(&plan.experiments[0], &fit),
        way_round: (!is_quiet).then(|| {
            let advice = noise::advice(&conditions);
            format!("`replicate` fits its margins to the noise, and states them. {advice}")
        }),
    }
}

impl MechanismCheck {
    fn new(mechanism: Mechanism, works: bool, detail: impl ToString) -> MechanismCheck {
        MechanismCheck {
            mechanism,
            works: Some(works),
            detail: detail.to_string(),
            way_round: mechanism.way_round().filter(|_| !works).map(Into::into),
        }
    }

    fn untried(mechanism: Mechanism) -> MechanismCheck {
        MechanismCheck {
            mechanism,
            works: None,
            detail: "the test did not get that far".into(),
            way_round: None,
        }
    }

    /// It works if every piece holds.
    fn of_all(mechanism: Mechanism, pieces: Vec<&Piece>) -> MechanismCheck {
        let worst = pieces.into_iter().min_by_key(|piece| piece.state);
        worst.map_or(MechanismCheck::untried(mechanism), |piece| {
            MechanismCheck::new(mechanism, piece.holds(), &piece.detail)
        })
    }
}

impl Mechanism {
    fn way_round(self) -> Option<&'static str> {
        Some(match self {
            Mechanism::Driver | Mechanism::Load => "`--backend model` predicts without the GPU.",
            Mechanism::DependentLaunch => "A plain launch takes its place, and is a little slower.",
            Mechanism::Telemetry => "Bundles leave that out. No verdict needs it.",
            Mechanism::Locator => {
                "The reporter takes its place. With neither, effects show and nulls are inconclusive."
            }
            Mechanism::Reporter => "It is needed only where the locator fails.",
            Mechanism::QuietControl | Mechanism::SensitivityControl => {
                "`replicate` still settles outputs and masks. Time needs a quieter GPU."
            }
            Mechanism::Probes => {
                "The model shows which sites run, where it gives the GPU's outputs."
            }
            Mechanism::Reach => "Effects still show, and nulls are inconclusive.",
            Mechanism::Compiler => "Only `audit`, and a chip with no code of its own, need it.",
            Mechanism::Capture | Mechanism::Replay => {
                "Only captures need it. An experiment file can describe a launch instead."
            }
            Mechanism::Noise | Mechanism::MaskControl => return None,
        })
    }
}
