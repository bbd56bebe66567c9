//! The exact set-up: the machine, the method, and each experiment's original and launch.

use std::fmt::Display;
use std::ops::Range;

use flipper_base::text::amount;
use flipper_core::judge::record::{Ending, Environment};
use flipper_core::judge::{ExperimentResult, shift};
use flipper_core::plan::{Backend, PlannedArgument};
use flipper_core::spec::{Margin, Observe};
use flipper_gpu::{Host, KernelModule};
use flipper_stats::Timing;

use super::{RunReport, samples};
use crate::document::{Block, Level, Row, Section, Table, Text, Tone};
use crate::words::{self, grouped};

fn fact(name: &str, value: impl Display) -> Row {
    Row::fact(name, Text::literal(value.to_string()))
}

fn known(value: Option<impl Display>) -> String {
    value.map_or("unknown".into(), |value| value.to_string())
}

/// What the whole run shares.
pub fn section(run: &RunReport<'_>) -> Section {
    let (plan, environments) = (run.plan, &run.results.environments);
    let mut facts = vec![fact(
        "flipper",
        format!("{}, bundle format {}", plan.flipper, plan.format),
    )];
    facts.extend(plan.commit.iter().map(|commit| fact("Commit", commit)));
    facts.extend(plan.host.iter().map(|machine| fact("Host", host(machine))));
    match plan.backend {
        Backend::Gpu => {
            facts.push(fact("Timing", crate::paper::blocks_and_looks(plan)));
            facts.push(fact(
                "Unsafe mutants",
                if plan.allow_unsafe {
                    "allowed"
                } else {
                    "withheld"
                },
            ));
        }
        Backend::Model => facts.push(fact("Backend", words::place(run.results))),
    }
    if plan.workload.is_none() {
        facts.push(fact(
            "Model budget",
            format!("{} warp instructions a launch", plan.model_budget),
        ));
        facts.push(Row::fact(
            "Samples",
            Text::link(samples::FILE, samples::FILE) + " has every launch's time",
        ));
    }
    for same in grouped(environments, |each| {
        (&each.device.uuid, &each.device.driver_file)
    }) {
        facts.extend(device(same[0]));
    }
    let header = [
        "Time",
        "GPU",
        "SM clock, MHz",
        "Memory clock, MHz",
        "Throttling",
        "Other programs",
    ];
    let states = Table::new(&header, environments.iter().map(state));
    Section::new("setup", "Set-up")
        .level(Level::Page)
        .table(Table::facts(facts))
        .table(states)
}

fn state(environment: &Environment) -> Row {
    let telemetry = environment.telemetry.as_ref();
    let throttling = telemetry.and_then(|state| state.throttling.as_ref());
    Row::of([
        environment.time.clone(),
        environment.device.number.to_string(),
        known(telemetry.and_then(|state| state.sm_clock_mhz)),
        known(telemetry.and_then(|state| state.memory_clock_mhz)),
        known(throttling.map(|reasons| match reasons.is_empty() {
            true => "none".into(),
            false => reasons.join(", "),
        })),
        known(telemetry.and_then(|state| state.other_processes)),
    ])
}

/// The operating system and the CPU.
pub fn host(host: &Host) -> String {
    let [os, kernel, cpu] = [&host.os, &host.kernel, &host.cpu].map(|name| known(name.as_ref()));
    format!("{os}, Linux {kernel}, {}, CPU {cpu}", host.arch)
}

/// What is known of a GPU and its driver besides their names, with a label for each.
pub fn particulars(environment: &Environment) -> Vec<(&'static str, String)> {
    let (device, telemetry) = (&environment.device, environment.telemetry.as_ref());
    let either =
        |flag: Option<bool>, yes: &str, no: &str| Some(if flag? { yes } else { no }.into());
    let is_open = device
        .kernel_module
        .map(|module| module == KernelModule::Open);
    let watts = telemetry.and_then(|state| state.power_limit_watts);
    let rows = [
        ("Kernel module", either(is_open, "open", "proprietary")),
        (
            "GSP firmware",
            telemetry.and_then(|state| state.gsp_firmware.clone()),
        ),
        ("PTX compiler", device.compiler_file.clone()),
        ("ECC", either(device.ecc, "on", "off")),
        ("Power limit", watts.map(|watts| format!("{watts} W"))),
        (
            "Restoring launch",
            either(device.dependent_launch, "dependent", "plain"),
        ),
    ];
    rows.into_iter()
        .filter_map(|(name, value)| Some((name, value?)))
        .collect()
}

fn device(environment: &Environment) -> Vec<Row> {
    let (device, telemetry) = (&environment.device, environment.telemetry.as_ref());
    let gpu = format!(
        "{}, sm_{}, {} multiprocessors rated at {} MHz, VBIOS {}, {}",
        device.name,
        device.sm,
        device.multiprocessors,
        device.clock_khz / 1000,
        known(telemetry.and_then(|state| state.vbios.as_ref())),
        device.uuid
    );
    let release = known(telemetry.map(|state| state.releases()));
    let mut facts = vec![
        fact(&format!("GPU {}", device.number), gpu),
        fact(
            "Driver",
            format!("{release}, CUDA {}, {}", device.cuda, device.driver_file),
        ),
    ];
    facts.extend(
        particulars(environment)
            .into_iter()
            .map(|(name, value)| fact(name, value)),
    );
    facts
}

/// The time of each of these originals, and how its controls came out.
pub fn originals(run: &RunReport<'_>, cases: Range<usize>) -> Table {
    let is_one_sweep = run.groups.iter().any(|group| group.cases == cases);
    let row = |index: usize| {
        let original = &run.originals[index];
        let mut name = Text::literal(match is_one_sweep && !original.case.is_empty() {
            true => original.case.clone(),
            false => original.title(),
        });
        if let Some(why) = original.void {
            name = (name + " " + Text::status(Tone::Bad, "void")).with_detail(why);
        }
        let control = |timing: Option<&Timing>| timing.map(|timing| shift(timing, original.unit));
        let figures = [
            original
                .time
                .map(|time| format!("{} {}", amount(time), original.unit)),
            original
                .quiet
                .and(original.margin)
                .map(|margin| format!("±{}", amount(margin))),
            control(original.quiet),
            control(original.planted),
            run.results.experiments.get(index).and_then(in_model),
        ];
        Row::of(
            [name]
                .into_iter()
                .chain(figures.map(|figure| figure.unwrap_or_default().into())),
        )
    };
    let header = [
        "Original",
        "Median time",
        "Margin",
        "Against itself",
        "Planted delay",
        "In the CPU model",
    ];
    Table::new(&header, cases.clone().map(row)).without_empty_columns()
}

fn in_model(experiment: &ExperimentResult) -> Option<String> {
    let model = experiment.model.as_ref()?;
    let mut words = match &model.end {
        Ending::Finished => format!("{} warp instructions", model.instructions),
        Ending::Hang(cause) | Ending::Fault(cause) | Ending::Unmodelled(cause) => {
            return Some(cause.clone());
        }
    };
    words.extend(model.sampled.map(|blocks| format!(" in {blocks}")));
    // Early bundles have no count of lanes.
    if model.active_lanes > 0.0 {
        words += &format!(", {} lanes active", amount(model.active_lanes));
    }
    Some(words)
}

/// One experiment's kernel, launch and arguments.
pub fn launch(run: &RunReport<'_>, index: usize) -> Vec<Block> {
    let (experiment, case) = (&run.plan.experiments[index], &run.originals[index].case);
    let mut facts = Vec::from_iter((!case.is_empty()).then(|| fact("First case", case)));
    let launch = format!(
        "grid {:?}, block {:?}, {} bytes of dynamic shared memory, within {} s",
        experiment.grid, experiment.block, experiment.shared_bytes, experiment.timeout_seconds
    );
    let margin = match experiment.margin {
        Margin::Cycles(cycles) => format!("{cycles} cycles"),
        Margin::Percent(percent) => format!("{percent}% of the original's time"),
    };
    facts.extend([
        fact(
            "Kernel",
            format!(
                "{} for {}, from {}",
                experiment.kernel, experiment.target, experiment.cubin
            ),
        ),
        fact("SHA-256", &experiment.sha256),
        fact("Launch", launch),
        fact("Margin", margin),
    ]);
    let usual = experiment.fit.and_then(|fit| fit.widened_from);
    facts.extend(usual.map(|margin| fact("Widened for noise from", margin)));
    facts.extend([
        fact("Seed", experiment.seed),
        fact("File", &experiment.file),
    ]);
    let header = ["Argument", "Type", "Observed as", "SHA-256 at launch"];
    let arguments = Table::new(&header, experiment.arguments.iter().map(argument));
    [Table::facts(facts), arguments]
        .into_iter()
        .filter_map(Table::into_block)
        .collect()
}

fn argument(argument: &PlannedArgument) -> Row {
    let length = argument
        .len
        .map(|len| format!("[{len}]"))
        .unwrap_or_default();
    let mut observed = String::from(match argument.observe {
        Some(Observe::Output) => "output",
        Some(Observe::Mask) => "mask",
        Some(Observe::Cycles) => "cycles",
        None => "",
    });
    if let Some(tolerance) = argument.tolerance {
        observed += &format!(
            ", within {} + {} × |original|",
            tolerance.absolute, tolerance.relative
        );
    }
    Row::of([
        Text::literal(&argument.name),
        format!("{}{length}", argument.element).into(),
        observed.into(),
        Text::code(&argument.sha256),
    ])
}
