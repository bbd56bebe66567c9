//! `flipper audit`: the standard suite on this driver, held against an earlier audit.

use std::path::PathBuf;

use flipper_base::error::{Exit, Result};

use super::compare::MixingArgs;
use super::{output, progress, summary};
use crate::study::audit::{self, Comparison, Mixing, Reading, Request};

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
    /// Use this GPU
    #[arg(long, value_name = "N", default_value_t = 0)]
    device: u32,
    /// Have the driver compile this many generated programs, and check their results
    #[arg(long, value_name = "N", default_value_t = 256)]
    programs: usize,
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
    reading: &'a Reading,
    comparison: Option<&'a Comparison>,
    mercury: Option<&'a Comparison>,
}

pub fn run(args: Args, json: bool) -> Result<Exit> {
    let audit = audit::run(&Request {
        experiments: args.experiments,
        baseline: args.baseline,
        out: args.out,
        device: args.device,
        programs: args.programs,
        mercury: args.mercury,
        mixing: Mixing(args.mixing.allow_mixed),
        monitor: progress::monitor(),
    })?;
    if json {
        output::json(&Printed {
            exit: audit.exit,
            reading: &audit.reading,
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
