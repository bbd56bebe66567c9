//! Making an audit: the suite on this driver, held against an earlier audit.

use std::fs;
use std::path::{Path, PathBuf};

use flipper_base::error::{Error, Result};
use flipper_base::file::sha256;
use flipper_core::plan::Settings;
use flipper_core::spec::Experiments;
use flipper_engine::{Choice, Devices, Engine, Monitor};
use flipper_gpu::Builder;
use flipper_sass::Chip;
use flipper_store::bundle;
use flipper_store::envelope::{self, Kind};

use super::record::{Compiled, DriverRecord, Launched};
use super::{Audit, Mix, Mixing, Origin, Reading, compare, history, suite};
use crate::study::campaign::{self, Campaign};

pub struct Request {
    /// With none, the standard suite.
    pub experiments: Vec<PathBuf>,
    pub baseline: Option<PathBuf>,
    pub out: Option<PathBuf>,
    pub device: u32,
    /// How many generated programs the driver is to compile.
    pub programs: usize,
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
    let device = campaign.engine.device().ok_or_else(no_gpu)?.clone();
    if request.mercury && !Chip::of(device.sm).has_mercury {
        return Err(Error::usage(format!(
            "--mercury needs {} or later; cubins for this sm_{} GPU have no Mercury sections",
            Chip::first_with(|chip| chip.has_mercury),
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
        mixing.check([&Origin::of(baseline), &own])?;
    }
    let hash = |library: &String| {
        let bytes = fs::read(library).map_err(|error| Error::file(Path::new(library), error));
        bytes.map(|bytes| sha256(&bytes))
    };
    let driver_sha256 = hash(&device.driver_file)?;
    let compiler_sha256 = device.compiler_file.as_ref().map(hash).transpose()?;

    let folder = campaign.run(planned)?.folder;
    let run = Reading::open(&folder)?;
    // After an original has failed, the GPU may be in no state for more.
    let is_sound = run.results.experiments.iter().all(|e| e.void.is_none());
    let builder = settings.builder_on(Some(&device))?;
    let (compiled, launched) = request.compile(&mut campaign.engine, builder, &run, is_sound)?;
    drop(campaign);
    let record = DriverRecord {
        driver_sha256,
        compiler_sha256,
        compiled,
        launched,
    };
    bundle::add_json(&folder, bundle::AUDIT, &record)?;
    let reading = Reading::open(&folder)?;
    let readings = Vec::from_iter(baseline.iter().chain([&reading]));
    let mut history = history::of(&readings, mixing)?;
    let mercury = (request.mercury && is_sound).then(|| {
        let stripped = Settings {
            without_mercury: true,
            ..settings
        };
        let arm = request
            .open(Some(folder.join("mercury")), stripped)?
            .run(specs()?)?;
        // The arm compiles nothing, so it is held against the run alone.
        compare(
            [&run, &Reading::open(&arm.folder)?],
            &Mixing(vec![Mix::Cubins]),
        )
    });
    history.mercury = mercury.transpose()?;
    bundle::add_json(&folder, bundle::COMPARISON, &history)?;
    let audit = Audit::new(reading, history);
    let report = audit.report();
    bundle::add(&folder, bundle::JUNIT, report.junit()?)?;
    bundle::add(&folder, bundle::SUMMARY, report.markdown())?;
    envelope::finish(&folder, Kind::Audit)?;
    flipper_report::warn_if_unwritten(report.write_page());
    Ok(audit)
}

fn no_gpu() -> Error {
    Error::failed("an audit needs a GPU")
}

impl Request {
    /// Has the driver compile every module, and if the GPU `is_sound` launches what can be launched.
    fn compile(
        &self,
        engine: &mut Engine,
        builder: Builder,
        run: &Reading,
        is_sound: bool,
    ) -> Result<(Vec<Compiled>, Launched)> {
        let gpu = engine.gpu.as_mut().ok_or_else(no_gpu)?;
        let (mut compiled, mut own) = (Vec::new(), Vec::new());
        for (name, ptx) in suite::modules(builder) {
            compiled.push(suite::compile(gpu, name, ptx, &run.folder)?);
        }
        let cases = suite::load(&self.experiments)?.into_iter().enumerate();
        for (index, spec) in cases.take(run.plan.experiments.len()) {
            if let Some((name, ptx)) = suite::own_module(&spec)? {
                let module = compiled.iter().position(|it| it.name == name);
                own.push((index, spec, module.unwrap_or(compiled.len())));
                if module.is_none() {
                    compiled.push(suite::compile(gpu, &name, &ptx, &run.folder)?);
                }
            }
        }
        let mut launched = Launched::default();
        if !is_sound {
            launched.left_out = Some("an original of the suite had failed".into());
        } else if launched.add_programs(engine, self.programs, &run.folder)? {
            let own = own
                .into_iter()
                .map(|(index, spec, module)| (index, spec, &compiled[module]));
            launched.add_own(engine, own.collect(), run)?;
        }
        Ok((compiled, launched))
    }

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
