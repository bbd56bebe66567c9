//! `flipper doctor`: what was found on this machine, and what can run.

use std::path::Path;
use std::process::Command;

use flipper_base::error::{Exit, Result};
use flipper_code::builtin;
use flipper_code::compile;
use flipper_code::encoding::nvdisasm::Nvdisasm;
use flipper_core::judge::Condition;
use flipper_core::plan::{self, Backend};
use flipper_engine::{Monitor, worker};
use flipper_gpu::{Device, Error, Host, Telemetry};
use flipper_sass::{Table, Target};
use serde::Serialize;

use crate::cli::output::{self, line};
use crate::cli::progress;
use crate::study::self_test::{self, MechanismCheck};

/// Each compiler, and what it is for.
const COMPILERS: [(compile::Tool, &str); 3] = [
    (
        compile::Tool::Nvcc,
        "`source = \"kernel.cu\"`, for which nvrtc will also do",
    ),
    (
        compile::Tool::Nvrtc,
        "`source = \"kernel.cu\"`, for which nvcc will also do",
    ),
    (compile::Tool::Ptxas, "`source = \"kernel.ptx\"`"),
];

#[derive(clap::Args)]
pub struct Args {
    /// Also try each mechanism on the GPU, and say what will work. The output suits a bug report
    #[arg(long)]
    self_test: bool,
    /// Test this GPU
    #[arg(long, value_name = "N", default_value_t, requires = "self_test")]
    device: u32,
    /// Only launch one kernel on this GPU, for the self-test to capture
    #[arg(long, value_name = "N", hide = true, conflicts_with = "self_test")]
    launch_sample: Option<u32>,
}

#[derive(Serialize)]
struct Findings {
    flipper: &'static str,
    commit: Option<String>,
    host: Host,
    /// What `run` would use; `None` if the driver is there but fails.
    backend: Option<Backend>,
    /// Why GPU 0, or another, cannot be used.
    problems: Vec<String>,
    gpus: Vec<Found>,
    tools: Vec<Tool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    self_test: Option<Vec<MechanismCheck>>,
}

#[derive(Serialize)]
struct Found {
    #[serde(flatten)]
    device: Device,
    telemetry: Option<Telemetry>,
    /// What sets it apart from an idle GPU under plain Linux.
    notes: Vec<String>,
    has_barrier_classes: bool,
    runs_builtins: bool,
    #[serde(skip)]
    particulars: Vec<(&'static str, String)>,
}

#[derive(Serialize)]
struct Tool {
    name: &'static str,
    needed_for: &'static str,
    /// Its version, or for a library its file.
    found: Option<String>,
}

pub fn run(args: Args, json: bool) -> Result<Exit> {
    if let Some(number) = args.launch_sample {
        flipper_gpu::Scene::launch_sample(number)?;
        return Ok(Exit::Done);
    }
    let nvdisasm = Tool {
        name: "nvdisasm",
        needed_for: "`flipper probe` and sweeps over bits",
        found: Nvdisasm::find().and_then(|path| version(&path)),
    };
    let compilers = COMPILERS.map(|(tool, needed_for)| Tool {
        name: tool.name(),
        needed_for,
        found: tool.find().and_then(|path| match tool {
            compile::Tool::Nvrtc => Some(path.display().to_string()),
            _ => version(&path),
        }),
    });
    let mut findings = Findings {
        flipper: env!("CARGO_PKG_VERSION"),
        commit: plan::commit(),
        host: Host::this(),
        self_test: None,
        backend: None,
        problems: Vec::new(),
        gpus: Vec::new(),
        tools: std::iter::once(nvdisasm).chain(compilers).collect(),
    };
    match examine(0, &findings.host) {
        Ok(first) => {
            let count = first.device.count;
            findings.backend = Some(Backend::Gpu);
            findings.gpus.push(first);
            for number in 1..count {
                match examine(number, &findings.host) {
                    Ok(found) => findings.gpus.push(found),
                    Err(error) => findings.problems.push(format!("GPU {number}: {error}")),
                }
            }
        }
        Err(error) => {
            findings.backend = matches!(error, Error::Absent(_)).then_some(Backend::Model);
            findings.problems.push(error.to_string());
        }
    }
    if args.self_test {
        findings.self_test = Some(self_test::run(args.device, progress::monitor())?);
        // This output is meant to be posted in public.
        for gpu in &mut findings.gpus {
            gpu.device.uuid = flipper_store::publish::card(&gpu.device.uuid);
        }
    }
    if json {
        output::json(&findings)
    } else {
        show(&findings)
    }?;
    let is_ready =
        (findings.self_test.as_deref()).map_or(findings.backend.is_some(), self_test::is_ready);
    Ok(if is_ready { Exit::Done } else { Exit::Failed })
}

fn examine(number: u32, host: &Host) -> Result<Found, Error> {
    let mut gpu = worker::open(number, &Monitor::default())?;
    let target = Target::new(gpu.device().sm);
    let environment = worker::environment(&mut gpu)?;
    let conditions = Condition::all(Some(host), std::slice::from_ref(&environment));
    Ok(Found {
        notes: conditions.iter().map(Condition::note).collect(),
        particulars: flipper_report::particulars(&environment),
        telemetry: environment.telemetry,
        device: environment.device,
        has_barrier_classes: Table::for_target(target).is_some_and(|table| table.has_classes()),
        runs_builtins: builtin::KERNELS
            .iter()
            .all(|kernels| kernels.serves(target)),
    })
}

/// NVIDIA's tools print a line like `Cuda compilation tools, release 13.0, V13.0.88`.
fn version(tool: &Path) -> Option<String> {
    let output = Command::new(tool).arg("--version").output().ok()?;
    let text = String::from_utf8_lossy(&output.stdout);
    Some(
        text.lines()
            .find_map(|line| line.rsplit_once(", V"))
            .map_or("unknown", |(_, version)| version)
            .to_owned(),
    )
}

fn show(findings: &Findings) -> Result<()> {
    let row = |label: &str, text: &str| line(format!("{label:<10} {text}"));
    let commit = findings
        .commit
        .as_ref()
        .map(|hash| format!(", commit {hash}"));
    row(
        "flipper",
        &format!("{}{}", findings.flipper, commit.unwrap_or_default()),
    )?;
    row("host", &flipper_report::host(&findings.host))?;
    if let Some(Found {
        device, telemetry, ..
    }) = findings.gpus.first()
    {
        let release = telemetry
            .as_ref()
            .map_or("unknown release (no NVML)".into(), |state| state.releases());
        row(
            "driver",
            &format!("{release}, CUDA {}, {}", device.cuda, device.driver_file),
        )?;
    }
    for gpu in &findings.gpus {
        let fit = match (gpu.has_barrier_classes, gpu.runs_builtins) {
            (true, _) => "has barrier classes",
            (false, true) => "has no barrier classes, so it serves as a negative control",
            (false, false) => "has no barrier classes, and runs only your own cubins",
        };
        row(
            &format!("GPU {}", gpu.device.number),
            &format!("{} (sm_{}) {fit}", gpu.device.name, gpu.device.sm),
        )?;
        for (name, value) in &gpu.particulars {
            row("", &format!("{name}: {value}"))?;
        }
        gpu.notes.iter().try_for_each(|note| row("", note))?;
    }
    findings
        .problems
        .iter()
        .try_for_each(|problem| row("no GPU", problem))?;
    for Tool {
        name,
        needed_for,
        found,
    } in &findings.tools
    {
        row(
            name,
            &found
                .clone()
                .unwrap_or_else(|| format!("not found; it is only for {needed_for}")),
        )?;
    }
    if let Some(checks) = &findings.self_test {
        return show_checks(checks);
    }
    line(match findings.backend {
        Some(Backend::Gpu) => "\n`flipper run` uses the GPU.",
        Some(Backend::Model) => {
            "\n`flipper run` uses the CPU model, which predicts but cannot show `no-effect`."
        }
        None => "\n`flipper run` fails until the driver is mended; `--backend model` works.",
    })?;
    line("`scan`, `patch`, `diff`, `trace` and `report` need no GPU and no toolkit.")
}

fn show_checks(checks: &[MechanismCheck]) -> Result<()> {
    line("")?;
    for check in checks {
        let state = match check.works {
            Some(true) => "works",
            Some(false) => "FAILS",
            None => "not tried",
        };
        line(format!("{state:<10} {}: {}", check.mechanism, check.detail))?;
        if let Some(way) = &check.way_round {
            line(format!("{:<10} {way}", ""))?;
        }
    }
    line(match self_test::is_ready(checks) {
        true => "\nAll that `flipper replicate` needs on a GPU works here.",
        false => {
            "\nNot all that `flipper replicate` needs on a GPU works here. A bug report should hold all of this output."
        }
    })
}
