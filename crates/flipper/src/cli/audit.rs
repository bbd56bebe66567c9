//! `flipper audit`: the standard suite on this driver, held against an earlier audit.

use std::fs;
use std::path::{Path, PathBuf};

use super::progress;
use crate::bundle;
use crate::cli::compare::MixingArgs;
use crate::cli::{drift, output};
use crate::engine::{Choice, Devices};
use crate::plan::Settings;
use crate::spec::Experiments;
use crate::study::audit::record::Record;
use crate::study::audit::{self, Audit, Mix, Mixing, Origin, Reading, junit, markdown, suite};
use crate::study::campaign::{Campaign, Request};
use crate::types::error::{Error, Exit, Result};
use crate::types::file::sha256;

/// The first architecture whose cubins have Mercury sections.
const MERCURY_SM: u16 = 100;

#[derive(clap::Args)]
pub struct Args {
    /// Experiment files, or builtin:NAME, to run in place of the standard suite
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
    /// On sm_100 and later, run again without the cubins' Mercury sections, and compare
    #[arg(long)]
    mercury: bool,
    #[command(flatten)]
    mixing: MixingArgs,
}

pub fn run(args: Args, json: bool) -> Result<Exit> {
    let mixing = Mixing(args.mixing.allow_mixed);
    let specs = || suite::load(&args.experiments).map(Experiments::Kernels);
    let planned = specs()?;
    let baseline = args.baseline.as_deref().map(Reading::open).transpose()?;
    let mut campaign = open(args.out.clone(), args.device, false)?;
    let no_gpu = || Error::failed("an audit needs a GPU");
    let device = campaign.engine.device().ok_or_else(no_gpu)?.clone();
    if args.mercury && device.sm < MERCURY_SM {
        return Err(Error::usage(format!(
            "--mercury needs sm_{MERCURY_SM} or later; cubins for this sm_{} GPU have no Mercury sections",
            device.sm
        )));
    }
    if let Some(baseline) = &baseline {
        let plan = &campaign.plan(specs()?)?;
        let own = Origin {
            name: "this audit",
            plan,
            devices: vec![&device],
        };
        mixing.check([&baseline.origin(), &own])?;
    }
    let library = Path::new(&device.driver_file);
    let driver_sha256 = sha256(&fs::read(library).map_err(|error| Error::file(library, error))?);

    let folder = campaign.run(planned)?.folder;
    let compiled = suite::compile(campaign.engine.gpu.as_mut().ok_or_else(no_gpu)?, &folder)?;
    drop(campaign);
    let record = Record {
        driver_sha256,
        compiled,
    };
    bundle::add_json(&folder, bundle::AUDIT, &record)?;
    let reading = Reading::open(&folder)?;
    let comparison = baseline.map(|baseline| audit::compare([&baseline, &reading], &mixing));
    let comparison = comparison.transpose()?;
    // After an original has failed, the GPU may be in no state for more.
    let is_sound = reading.results.experiments.iter().all(|e| e.void.is_none());
    let mercury = (args.mercury && is_sound).then(|| {
        let arm = open(Some(folder.join("mercury")), args.device, true)?.run(specs()?)?;
        // The arm compiles nothing, so it is held against the run alone.
        let run = Reading {
            audit: None,
            ..Reading::open(&folder)?
        };
        audit::compare(
            [&run, &Reading::open(&arm.folder)?],
            &Mixing(vec![Mix::Cubins]),
        )
    });
    let audit = Audit {
        exit: comparison
            .as_ref()
            .map_or(reading.results.exit, |comparison| comparison.exit),
        reading: &reading,
        comparison,
        mercury: mercury.transpose()?,
    };
    bundle::add(&folder, bundle::JUNIT, junit::render(&audit)?)?;
    bundle::add(&folder, bundle::SUMMARY, markdown::render(&audit))?;
    if json {
        output::json(&audit)
    } else {
        drift::audit(&audit)
    }?;
    Ok(audit.exit)
}

fn open(out: Option<PathBuf>, device: u32, without_mercury: bool) -> Result<Campaign> {
    Campaign::open(Request {
        out,
        devices: Devices::These(vec![device]),
        backend: Choice::Gpu,
        settings: Settings {
            without_mercury,
            ..Settings::default()
        },
        resume: false,
        monitor: progress::monitor(),
    })
}
