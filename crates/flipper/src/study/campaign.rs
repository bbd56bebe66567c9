//! From experiments to a bundle, its results and its report: the path of every command that runs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use flipper_base::error::{Error, Result};
use flipper_base::folder::Folder;
use flipper_core::judge::Results;
use flipper_core::plan::{Plan, Prepared, Settings};
use flipper_core::spec::Experiments;
use flipper_engine::{Choice, Devices, Engine, Monitor, Start};
use flipper_report::run::RunReport;
use flipper_store::envelope::{self, FolderKind};

/// Where and how to run.
#[derive(Clone, Default)]
pub struct RunRequest {
    pub backend: Choice,
    pub devices: Devices,
    pub settings: Settings,
    /// The bundle's folder, if not one named for the time.
    pub out: Option<PathBuf>,
    /// Whether to go on with the bundle that is there.
    pub resume: bool,
    pub monitor: Monitor,
}

pub struct Campaign {
    request: RunRequest,
    pub engine: Engine,
}

pub struct Finished {
    pub plan: Plan,
    pub results: Results,
    /// The bundle.
    pub folder: PathBuf,
}

impl RunRequest {
    /// The same request, for these experiments: a workload takes one GPU, and runs whole.
    pub fn fitted(mut self, experiments: &Experiments) -> Result<RunRequest> {
        let Experiments::Workload(_) = experiments else {
            return Ok(self);
        };
        let one_gpu = match &self.devices {
            Devices::First => true,
            Devices::These(numbers) => numbers.len() == 1,
            Devices::All => false,
        };
        let refused = [
            ("--meaning", self.settings.meaning.is_some()),
            ("--backend model", self.backend == Choice::Model),
            ("--read-back", self.settings.route.is_some()),
            ("--resume", self.resume),
            ("--shard", self.settings.shard.is_some()),
            ("--screen", self.settings.screen),
            ("several GPUs", !one_gpu),
        ];
        if let Some((flag, _)) = refused.iter().find(|(_, given)| *given) {
            return Err(Error::usage(format!("a workload cannot run with {flag}")));
        }
        self.backend = Choice::Gpu;
        Ok(self)
    }
}

/// Writes the report of a run that is part of no study.
pub fn write_report(folder: &Path, plan: &Plan, results: &Results) {
    flipper_report::warn_if_unwritten(RunReport::new(folder, plan, results).write_page());
}

impl Campaign {
    /// Checks the bundle's folder, and chooses the backend.
    pub fn open(request: RunRequest) -> Result<Campaign> {
        let mut campaign = Campaign::begin(request)?;
        campaign.engine.enter().map(|()| campaign)
    }

    /// The same for a caller that plans next, which it can do while a GPU gets ready.
    pub fn begin(request: RunRequest) -> Result<Campaign> {
        if let Some(out) = request.out.as_ref().filter(|_| !request.resume) {
            envelope::check_free(out)?;
        }
        let engine = Engine::find(request.backend, &request.devices, request.monitor.clone())?;
        Ok(Campaign { request, engine })
    }

    /// Plans, and launches nothing.
    pub fn plan(&mut self, experiments: Experiments) -> Result<Plan> {
        Ok(self.prepare(experiments)?.plan)
    }

    pub fn run(&mut self, experiments: Experiments) -> Result<Finished> {
        let prepared = self.prepare(experiments)?;
        self.carry_out(prepared)
    }

    pub fn prepare(&mut self, experiments: Experiments) -> Result<Prepared> {
        if let Experiments::Kernels(specs) = &experiments {
            let recorded = specs.iter().flat_map(|spec| &spec.kernel.recorded);
            for capture in BTreeSet::from_iter(recorded.map(|launch| &launch.recording.folder)) {
                let capture = Path::new(".").join(capture);
                if Folder::at(&capture).has(envelope::FILE) {
                    envelope::open(&capture, &[FolderKind::Capture])?;
                }
            }
        }
        self.engine.prepare(experiments, &self.request.settings)
    }

    /// Runs into a bundle of its own, and writes its report.
    pub fn carry_out(&mut self, prepared: Prepared) -> Result<Finished> {
        let start = match self.request.resume {
            true => Start::Resume,
            false => Start::New(FolderKind::Run),
        };
        self.run_into(prepared, start, write_report)
    }

    /// Runs the first part of a study, which is to finish the folder and write the report itself.
    pub fn start_study(&mut self, prepared: Prepared, kind: FolderKind) -> Result<Finished> {
        self.run_into(prepared, Start::New(kind), |_, _, _| ())
    }

    fn run_into(
        &mut self,
        prepared: Prepared,
        start: Start,
        report: fn(&Path, &Plan, &Results),
    ) -> Result<Finished> {
        let out = self.request.out.as_deref();
        let report = |results: &Results, folder: &Path| report(folder, &prepared.plan, results);
        let (results, folder) = self.engine.run_into(&prepared, out, start, report)?;
        Ok(Finished {
            plan: prepared.plan,
            results,
            folder,
        })
    }

    /// [`Campaign::run`], giving the GPU up as soon as it can. Nothing can be run afterwards.
    pub fn run_and_close(&mut self, experiments: Experiments) -> Result<Finished> {
        self.engine.is_closing = true;
        self.run(experiments)
    }
}
