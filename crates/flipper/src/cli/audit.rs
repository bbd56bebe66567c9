//! `flipper audit`: the standard suite on this driver, held against an earlier audit.

use std::path::PathBuf;
use std::time::Duration;

use flipper_base::error::{Exit, Result};
use flipper_core::miscompile::Miscompile;
use flipper_sass::Target;

use super::compare::MixingArgs;
use super::{output, progress, summary};
use crate::study::audit::{self, Audit, AuditRequest, Comparison, Mixing, OpenedRun, SecondSeries};

const CONTROL_FLOW_PROGRAMS: usize = 256;
const EXPRESSION_PROGRAMS: usize = 500;

#[derive(clap::Args)]
pub struct Args {
    /// Experiment files, a capture's folder, or builtin:NAME, to run in place of the standard suite
    #[arg(value_name = "EXP.toml")]
    experiments: Vec<PathBuf>,
    /// Report drift from this earlier bundle
    #[arg(long, value_name = "DIR")]
    baseline: Option<PathBuf>,
    /// Write the bundle to this new or empty folder [default: flipper-runs/TIME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Also test the mutants that a capture's experiments name, and not just its own launches
    #[arg(long)]
    mutants: bool,
    /// Use this GPU
    #[arg(long, value_name = "N", default_value_t = 0)]
    device: u32,
    /// Audit only this compiler, with no GPU: a driver's libnvidia-ptxjitcompiler.so, its folder, or a ptxas
    #[arg(long, value_name = "PATH", conflicts_with_all = ["device", "mercury"])]
    compiler: Option<PathBuf>,
    /// Compile expressions for these chips [default: the baseline's and the GPU's, or sm_100,sm_120]
    #[arg(long, value_name = "SM", value_delimiter = ',')]
    arch: Vec<Target>,
    /// Check this many generated programs of each series [default: 256 of control flow, 500 of expressions, or the baseline's if more]
    #[arg(long, value_name = "N")]
    programs: Option<usize>,
    /// Check expressions for this long, on every core, such as 90s or 10min
    #[arg(long, value_name = "DURATION", value_parser = super::search::duration)]
    time: Option<Duration>,
    /// On sm_100 and later, run again without the cubins' Mercury sections, and compare
    #[arg(long)]
    mercury: bool,
    #[command(flatten)]
    mixing: MixingArgs,
}

#[derive(serde::Serialize)]
struct Printed<'a> {
    exit: Exit,
    #[serde(flatten)]
    reading: &'a OpenedRun,
    miscompiles: &'a [Miscompile],
    comparison: Option<&'a Comparison>,
    mercury: Option<&'a Comparison>,
}

pub fn run(args: Args, json: bool) -> Result<Exit> {
    // An audit of the user's own code should not fail for bugs that it does not meet.
    let is_own = !args.experiments.is_empty();
    let default = if is_own { 0 } else { EXPRESSION_PROGRAMS };
    let expressions = args.programs.or(args.time.is_none().then_some(default));
    let is_capture = is_own && args.experiments.iter().all(|path| path.is_dir());
    let control_flow = if is_capture { 0 } else { CONTROL_FLOW_PROGRAMS };
    let audit = audit::run(AuditRequest {
        experiments: args.experiments,
        mutants: args.mutants,
        baseline: args.baseline,
        out: args.out,
        device: args.device,
        programs: args.programs.unwrap_or(control_flow),
        series: SecondSeries {
            compiler: args.compiler,
            targets: args.arch,
            programs: expressions.map(|count| count as u64),
            time: args.time,
            ..SecondSeries::default()
        },
        has_default_counts: args.programs.is_none(),
        mercury: args.mercury,
        mixing: Mixing(args.mixing.allow_mixed),
        monitor: progress::monitor(),
    })?;
    show(&audit, json)
}

pub fn show(audit: &Audit, json: bool) -> Result<Exit> {
    if json {
        output::json(&Printed {
            exit: audit.exit,
            reading: &audit.reading,
            miscompiles: audit.miscompiles(),
            comparison: audit.comparison(),
            mercury: audit.history.mercury.as_ref(),
        })
    } else {
        summary::show(
            audit.report().document(&audit.reading.folder),
            &audit.reading.folder,
        )
    }?;
    Ok(audit.exit)
}
