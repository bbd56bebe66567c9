//! Making an audit: the suite on this driver, held against an earlier audit.

use std::fs;
use std::path::{Path, PathBuf};

use super::record::DriverRecord;
use super::{Audit, Mix, Mixing, Origin, Reading, compare, junit, markdown, suite};
use crate::bundle;
use crate::engine::{Choice, Devices, Monitor};
use crate::plan::Settings;
use crate::spec::Experiments;
use crate::study::campaign::{self, Campaign};
use crate::types::error::{Error, Result};
use crate::types::file::sha256;

/// The first architecture whose cubins have Mercury sections.
const MERCURY_SM: u16 = 100;

pub struct Request {
    /// With none, the standard suite.
    pub experiments: Vec<PathBuf>,
    pub baseline: Option<PathBuf>,
    pub out: Option<PathBuf>,
    pub device: u32,
    /// Whether to run again without the Mercury sections.
    pub mercury: bool,
    pub mixing: Mixing,
    pub monitor: Monitor,
}

pub fn run(request: &Request) -> Result<Audit> {
    let mixing = &request.mixing;
    let specs = || suite::load(&request.experiments).map(Experiments::Kernels);
    let planned = specs()?;
    let baseline = request.baseline.as_deref().map(Reading::open).transpose()?;
    let settings = Settings {
        builder: baseline.as_ref().and_then(suite::builder_of),
        ..Settings::default()
    };
    let mut campaign = request.open(request.out.clone(), settings.clone())?;
    let no_gpu = || Error::failed("an audit needs a GPU");
    let device = campaign.engine.device().ok_or_else(no_gpu)?.clone();
    if request.mercury && device.sm < MERCURY_SM {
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
    let hash = |library: &String| {
        let bytes = fs::read(library).map_err(|error| Error::file(Path::new(library), error));
        bytes.map(|bytes| sha256(&bytes))
    };
    let driver_sha256 = hash(&device.driver_file)?;
    let compiler_sha256 = device.compiler_file.as_ref().map(hash).transpose()?;

    let folder = campaign.run(planned)?.folder;
    let gpu = campaign.engine.gpu.as_mut().ok_or_else(no_gpu)?;
    let compiled = suite::compile(gpu, settings.builder_on(Some(&device))?, &folder)?;
    drop(campaign);
    let record = DriverRecord {
        driver_sha256,
        compiler_sha256,
        compiled,
    };
    bundle::add_json(&folder, bundle::AUDIT, &record)?;
    let reading = Reading::open(&folder)?;
    let comparison = baseline.map(|baseline| compare([&baseline, &reading], mixing));
    let comparison = comparison.transpose()?;
    // After an original has failed, the GPU may be in no state for more.
    let is_sound = reading.results.experiments.iter().all(|e| e.void.is_none());
    let mercury = (request.mercury && is_sound).then(|| {
        let stripped = Settings {
            without_mercury: true,
            ..settings
        };
        let arm = request
            .open(Some(folder.join("mercury")), stripped)?
            .run(specs()?)?;
        // The arm compiles nothing, so it is held against the run alone.
        let run = Reading {
            audit: None,
            ..Reading::open(&folder)?
        };
        compare(
            [&run, &Reading::open(&arm.folder)?],
            &Mixing(vec![Mix::Cubins]),
        )
    });
    let audit = Audit {
        exit: comparison
            .as_ref()
            .map_or(reading.results.exit, |comparison| comparison.exit),
        reading,
        comparison,
        mercury: mercury.transpose()?,
    };
    bundle::add(&folder, bundle::JUNIT, junit::render(&audit)?)?;
    bundle::add(&folder, bundle::SUMMARY, markdown::render(&audit))?;
    Ok(audit)
}

impl Request {
    fn open(&self, out: Option<PathBuf>, settings: Settings) -> Result<Campaign> {
        Campaign::open(campaign::Request {
            out,
            devices: Devices::These(vec![self.device]),
            backend: Choice::Gpu,
            settings,
            resume: false,
            monitor: self.monitor.clone(),
        })
    }
}
