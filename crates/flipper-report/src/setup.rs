//! The exact set-up: the machine, the method, and each experiment's launch.

use std::collections::HashSet;
use std::fmt::Display;

use flipper_base::text::amount;
use flipper_core::judge::record::{Ending, Environment};
use flipper_core::judge::shift;
use flipper_core::plan::Backend;
use flipper_core::spec::{Margin, Observe, case_label};
use flipper_gpu::{Host, KernelModule};
use flipper_stats::Timing;
use maud::{Markup, html};

use super::outline::Group;
use super::text::{self, Tone};
use super::{Report, samples};

/// How many cases of a sweep, or states of a GPU, are listed.
const ROWS: usize = 256;

pub fn row(name: &str, value: impl Display) -> Markup {
    html! { tr { th { (name) } td { (value) } } }
}

fn known(value: Option<impl Display>) -> String {
    value.map_or("unknown".into(), |value| value.to_string())
}

/// What the whole run shares.
pub fn run(report: &Report<'_>) -> Markup {
    let (plan, environments) = (report.plan, &report.results.environments);
    let mut seen = HashSet::new();
    let devices = environments
        .iter()
        .filter(|e| seen.insert((&e.device.uuid, &e.device.driver_file)));
    html! {
        section #setup {
            h2 { "Set-up" }
            table.facts.cards {
                (row("flipper", format!("{}, bundle format {}", plan.flipper, plan.format)))
                @if let Some(commit) = &plan.commit { (row("Commit", commit)) }
                @if let Some(host) = &plan.host { (row("Host", self::host(host))) }
                @if plan.workload.is_some() {
                    (row("Timing", format!("four runs a block, tested after {:?} blocks", plan.looks)))
                } @else if plan.backend == Backend::Gpu {
                    (row("Timing", format!(
                        "{} launches a load, four loads a block, tested after {:?} blocks; \
                         {} comparisons share the error rate",
                        plan.launches, plan.looks, plan.comparisons
                    )))
                    (row("Unsafe mutants", if plan.allow_unsafe { "allowed" } else { "withheld" }))
                } @else {
                    (row("Backend", text::place(report.results)))
                }
                @if plan.workload.is_none() {
                    (row("Model budget", format!("{} warp instructions a launch", plan.model_budget)))
                    tr { th { "Samples" } td { a href=(samples::FILE) { (samples::FILE) } " has every launch's time" } }
                }
                @for environment in devices { (device(environment)) }
            }
            @if !environments.is_empty() {
                table {
                    tr {
                        th { "Time" } th { "GPU" } th { "SM clock, MHz" }
                        th { "Memory clock, MHz" } th { "Throttling" } th { "Other programs" }
                    }
                    @for environment in environments.iter().take(ROWS) {
                        @let state = environment.telemetry.as_ref();
                        @let throttling = state.and_then(|t| t.throttling.as_ref());
                        tr {
                            td { (environment.time) }
                            td { (environment.device.number) }
                            td { (known(state.and_then(|t| t.sm_clock_mhz))) }
                            td { (known(state.and_then(|t| t.memory_clock_mhz))) }
                            td {
                                @if throttling.is_some_and(Vec::is_empty) { "none" }
                                @else { (known(throttling.map(|why| why.join(", ")))) }
                            }
                            td { (known(state.and_then(|t| t.other_processes))) }
                        }
                    }
                }
                (text::rest(environments.len(), ROWS, "observations.jsonl"))
            }
        }
    }
}

/// The operating system and the CPU.
pub fn host(host: &Host) -> String {
    let [os, kernel, cpu] = [&host.os, &host.kernel, &host.cpu].map(|it| known(it.as_ref()));
    format!("{os}, Linux {kernel}, {}, CPU {cpu}", host.arch)
}

/// What is known of a GPU and its driver besides their names, with a label for each.
pub fn particulars(environment: &Environment) -> Vec<(&'static str, String)> {
    let (device, telemetry) = (&environment.device, environment.telemetry.as_ref());
    let either =
        |flag: Option<bool>, yes: &str, no: &str| Some(if flag? { yes } else { no }.into());
    let is_open = device.kernel_module.map(|it| it == KernelModule::Open);
    let watts = telemetry.and_then(|it| it.power_limit_watts);
    let rows = [
        ("Kernel module", either(is_open, "open", "proprietary")),
        (
            "GSP firmware",
            telemetry.and_then(|it| it.gsp_firmware.clone()),
        ),
        ("PTX compiler", device.compiler_file.clone()),
        ("ECC", either(device.ecc, "on", "off")),
        ("Power limit", watts.map(|watts| format!("{watts} W"))),
        (
            "Restoring launch",
            either(device.dependent_launch, "dependent", "plain"),
        ),
    ];
    let known = rows
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)));
    known.collect()
}

fn device(environment: &Environment) -> Markup {
    let (device, telemetry) = (&environment.device, environment.telemetry.as_ref());
    html! {
        (row(&format!("GPU {}", device.number), format!(
            "{}, sm_{}, {} multiprocessors rated at {} MHz, VBIOS {}, {}",
            device.name, device.sm, device.multiprocessors, device.clock_khz / 1000,
            known(telemetry.and_then(|t| t.vbios.as_ref())), device.uuid
        )))
        (row("Driver", format!(
            "{}, CUDA {}, {}",
            known(telemetry.map(|t| &t.driver_release)), device.cuda, device.driver_file
        )))
        @for (name, value) in particulars(environment) { (row(name, value)) }
    }
}

/// The original's figures in each case.
pub fn cases(report: &Report<'_>, group: &Group<'_>) -> Markup {
    let cases = &report.results.experiments[group.cases.clone()];
    let timed = cases.iter().any(|case| case.time.is_some());
    let controlled = cases.iter().any(|case| case.quiet.is_some());
    html! {
        table {
            tr {
                th { @if cases[0].case.is_empty() { "Kernel" } @else { "Case" } }
                @if timed { th { "Median time" } }
                @if controlled { th { "Margin" } th { "Against itself" } th { "Planted" } }
                th { "In the CPU model" }
            }
            @for (index, case) in group.cases.clone().zip(cases).take(ROWS) {
                @let unit = case.unit.unwrap_or_default();
                @let control = |timing: &Option<Timing>| {
                    timing.as_ref().map(|t| shift(t, unit)).unwrap_or_default()
                };
                tr id={ "case-" (index) } {
                    td {
                        @if case.case.is_empty() { (case.kernel) } @else { (case_label(&case.case)) }
                        @if case.void.is_some() { " " (Tone::Bad.chip("void")) }
                    }
                    @if timed {
                        td { @if let Some(time) = case.time { (amount(time)) " " (unit) } }
                    }
                    @if controlled {
                        td { @if let Some(margin) = case.margin { "±" (amount(margin)) } }
                        td { (control(&case.quiet)) }
                        td { (control(&case.planted)) }
                    }
                    td { @if let Some(model) = &case.model { @match &model.end {
                        Ending::Finished => {
                            (model.instructions) " warp instructions"
                            @if let Some(sampled) = model.sampled { " in " (sampled) }
                            // Early bundles have no count of lanes.
                            @if model.active_lanes > 0.0 {
                                ", " (amount(model.active_lanes)) " lanes active"
                            }
                        }
                        Ending::Hang(cause) | Ending::Fault(cause) | Ending::Unmodelled(cause) => {
                            (text::prose(cause))
                        }
                    } } }
                }
            }
        }
        (text::rest(cases.len(), ROWS, "verdicts.json"))
    }
}

/// One experiment's launch, and the file that it came from.
pub fn experiment(report: &Report<'_>, index: usize) -> Markup {
    let experiment = &report.plan.experiments[index];
    let file = report.file(index);
    html! {
        table.facts.cards {
            @if !experiment.case.is_empty() { (row("First case", case_label(&experiment.case))) }
            (row("Kernel", format!(
                "{} for {}, from {}", experiment.kernel, experiment.target, experiment.cubin
            )))
            (row("SHA-256", &experiment.sha256))
            (row("Launch", format!(
                "grid {:?}, block {:?}, {} bytes of dynamic shared memory, within {} s",
                experiment.grid, experiment.block, experiment.shared_bytes, experiment.timeout_seconds
            )))
            (row("Margin", match experiment.margin {
                Margin::Cycles(cycles) => format!("{cycles} cycles"),
                Margin::Percent(percent) => format!("{percent}% of the original's time"),
            }))
            @if let Some(own) = experiment.fit.and_then(|it| it.widened_from) {
                (row("Widened for noise from", own))
            }
            (row("Seed", experiment.seed))
            (row("File", &experiment.file))
        }
        table {
            tr { th { "Argument" } th { "Type" } th { "Observed as" } th { "SHA-256 at launch" } }
            @for argument in &experiment.arguments {
                tr {
                    td { (argument.name) }
                    td { (argument.element) @if let Some(len) = argument.len { "[" (len) "]" } }
                    td {
                        @match argument.observe {
                            Some(Observe::Output) => "output",
                            Some(Observe::Mask) => "mask",
                            Some(Observe::Cycles) => "cycles",
                            None => {}
                        }
                        @if let Some(t) = argument.tolerance {
                            ", within " (t.absolute) " + " (t.relative) " × |original|"
                        }
                    }
                    td { code { (argument.sha256) } }
                }
            }
        }
        @if let Some(file) = file { pre.file { (file) } }
    }
}
