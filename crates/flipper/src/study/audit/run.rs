//! Making an audit: the suite on this driver, held against an earlier audit.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flipper_base::error::{Error, Result};
use flipper_base::parallel;
use flipper_core::plan::{Method, Settings, Subject, Subjects};
use flipper_core::spec::{Experiments, Spec};
use flipper_engine::miscompile::Compiler;
use flipper_engine::{Choice, Devices, Engine, Monitor};
use flipper_gpu::Builder;
use flipper_sass::{Chip, Target};
use flipper_store::bundle;
use flipper_store::envelope::{self, FolderKind};

use super::launched::TIMED_LOADS;
use super::own::{self, Own};
use super::record::{DriverRecord, ModuleRecord};
use super::{
    Audit, Comparison, Mix, Mixing, OpenedRun, Origin, SecondSeries, compare, history, offline,
    suite,
};
use crate::study::campaign::{self, Campaign};

pub struct AuditRequest {
    /// With none, the standard suite.
    pub experiments: Vec<PathBuf>,
    /// Whether to test the mutants of recorded launches too.
    pub mutants: bool,
    pub baseline: Option<PathBuf>,
    pub out: Option<PathBuf>,
    pub device: u32,
    /// How many programs of the first series the driver is to compile.
    pub programs: usize,
    /// The second series. If it names a compiler, only that is audited.
    pub series: SecondSeries,
    /// Whether those two counts are defaults, which rise to the baseline's.
    pub has_default_counts: bool,
    /// Whether to run again without the Mercury sections.
    pub mercury: bool,
    pub mixing: Mixing,
    pub monitor: Monitor,
}

pub fn run(mut request: AuditRequest) -> Result<Audit> {
    let baseline = request
        .baseline
        .as_deref()
        .map(OpenedRun::open)
        .transpose()?;
    if let Some(baseline) = baseline.as_ref().filter(|_| request.has_default_counts) {
        request.cover(baseline);
    }
    let (request, mixing) = (&request, &request.mixing);
    if request.series.compiler.is_some() {
        return offline::run(request, baseline.as_ref());
    }
    let specs = || request.specs().map(Experiments::Kernels);
    let planned = specs()?;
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
    let series = &request.series;
    let ready = (!series.is_empty()).then(|| series.prepare(Some(&device), baseline.as_ref()));
    let ready = ready.transpose()?;

    let prepared = campaign.prepare(planned)?;
    let run = || campaign.start_study(prepared, FolderKind::Audit);
    let (record, finished) = parallel::both(|| DriverRecord::of_driver(&device), run);
    let (mut record, folder) = (record?, finished?.folder);
    let run = OpenedRun::under_way(&folder)?;
    // After an original has failed, the GPU may be in no state for more.
    let is_sound = run.results.experiments.iter().all(|e| e.void.is_none());
    let (builder, engine) = (settings.builder_on(Some(&device))?, &mut campaign.engine);
    let own = request.compile(engine, builder, &run, &mut record.compiled)?;
    let launched = &mut record.launched;
    let may_launch = is_sound && launched.add_programs(engine, request.programs, &folder)?;
    if may_launch {
        launched.add_own(engine, &request.experiments, &own, &run)?;
    } else if !is_sound {
        launched.left_out = Some("an original of the suite had failed".into());
    }
    match ready {
        Some(Ok(ready)) if may_launch => record.expressions = ready.run(series, engine, &folder)?,
        Some(Ok(_)) => record.expressions_left_out = Some("an earlier launch had failed".into()),
        Some(Err(why)) => record.expressions_left_out = Some(why),
        None => {}
    }
    let mut groups = run.plan.experiments.iter().flat_map(|case| &case.unordered);
    let subjects = match groups.any(|group| group.by == Method::Checker) {
        true => match campaign.prepare(specs()?)?.subjects {
            Subjects::Kernels(subjects) => subjects,
            Subjects::Program(..) => Vec::new(),
        },
        false => Vec::new(),
    };
    drop(campaign);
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
            [&run, &OpenedRun::open(&arm.folder)?],
            &Mixing(vec![Mix::Cubins]),
        )
    });
    conclude(
        &folder,
        &record,
        baseline.as_ref(),
        mixing,
        mercury.transpose()?,
        subjects,
    )
}

/// Adds the record to a run's bundle, with all that follows from it.
pub fn conclude(
    folder: &Path,
    record: &DriverRecord,
    baseline: Option<&OpenedRun>,
    mixing: &Mixing,
    mercury: Option<Comparison>,
    subjects: Vec<Subject>,
) -> Result<Audit> {
    envelope::add_json(folder, bundle::AUDIT, record)?;
    let reading = OpenedRun {
        subjects,
        ..OpenedRun::under_way(folder)?
    };
    let readings = Vec::from_iter(baseline.into_iter().chain([&reading]));
    let mut history = history::of(&readings, mixing)?;
    history.mercury = mercury;
    envelope::add_json(folder, bundle::COMPARISON, &history)?;
    let audit = Audit::new(reading, history);
    let report = audit.report();
    envelope::add(folder, bundle::JUNIT, report.junit()?)?;
    envelope::add(folder, bundle::SUMMARY, report.markdown())?;
    envelope::finish(folder, FolderKind::Audit)?;
    flipper_report::warn_if_unwritten(report.write_page());
    Ok(audit)
}

fn no_gpu() -> Error {
    Error::failed("an audit needs a GPU, or --compiler")
}

impl AuditRequest {
    /// Takes at least the generated programs that the baseline had.
    fn cover(&mut self, baseline: &OpenedRun) {
        self.programs = self.programs.max(baseline.control_flow_programs());
        let earlier = baseline.searched().iter().map(|own| own.programs).max();
        if let Some(programs) = &mut self.series.programs {
            *programs = earlier.unwrap_or(0).max(*programs);
        }
    }

    /// An audit of a capture is about that application, so its launches lose their mutants.
    fn specs(&self) -> Result<Vec<Spec>> {
        let mut specs = suite::load(&self.experiments)?;
        for spec in &mut specs {
            if spec.kernel.recorded.is_some() && !self.mutants {
                spec.mutations = Arc::new([]);
            }
            if spec.mutations.is_empty() && spec.measure.timed {
                spec.measure.baseline_loads = TIMED_LOADS;
            }
        }
        Ok(specs)
    }

    /// Has the driver compile every module, and gives the experiments that have their own.
    fn compile(
        &self,
        engine: &mut Engine,
        builder: Builder,
        run: &OpenedRun,
        compiled: &mut Vec<ModuleRecord>,
    ) -> Result<Vec<Own>> {
        let gpu = engine.gpu.as_mut().ok_or_else(no_gpu)?;
        if run
            .plan
            .experiments
            .iter()
            .any(|case| case.recorded.is_none())
        {
            for (name, ptx) in suite::modules(builder) {
                compiled.push(suite::compile(gpu, name, ptx, &run.folder)?);
            }
        }
        let (mut all, mut unoptimised) = (Vec::new(), BTreeMap::new());
        let cases = suite::load(&self.experiments)?.into_iter().enumerate();
        for (index, spec) in cases.take(run.plan.experiments.len()) {
            let Some((name, ptx)) = suite::own_module(&spec)? else {
                continue;
            };
            if !unoptimised.contains_key(&name) {
                compiled.push(suite::compile(gpu, &name, &ptx, &run.folder)?);
                let (file, target) = (&gpu.device().compiler_file, Target::new(gpu.device().sm));
                let plain = match Compiler::find(file.as_deref().unwrap_or("ptxas").as_ref()) {
                    Ok(compiler) => {
                        own::add_unoptimised(&compiler, &name, &ptx, target, &run.folder)?
                    }
                    Err(error) => Err(error.message),
                };
                unoptimised.insert(name.clone(), plain);
            }
            let module = compiled.iter().find(|module| module.name == name);
            all.extend(
                module
                    .filter(|module| module.error.is_none())
                    .map(|module| Own {
                        case: index,
                        name: format!("{}, compiled by the driver", spec.name),
                        optimised: module.file(),
                        unoptimised: unoptimised[&name].clone(),
                    }),
            );
        }
        Ok(all)
    }

    fn open(&self, out: Option<PathBuf>, settings: Settings) -> Result<Campaign> {
        let opened = Campaign::open(campaign::RunRequest {
            out,
            devices: Devices::These(vec![self.device]),
            backend: Choice::Gpu,
            settings,
            resume: false,
            monitor: self.monitor.clone(),
        });
        opened.map_err(with_offline_hint)
    }
}

fn with_offline_hint(mut error: Error) -> Error {
    let cause = (error.source.as_deref()).and_then(|cause| cause.downcast_ref());
    if let Some(flipper_gpu::Error::Absent(_)) = cause {
        error.message += "\nWith --compiler, an audit of a driver's compiler needs no GPU";
    }
    error
}
