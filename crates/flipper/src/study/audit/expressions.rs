//! The second series of programs in an audit: which compiler, for which chips, and for how long.

use std::path::{Path, PathBuf};
use std::time::Duration;

use flipper_base::error::{Error, Result};
use flipper_core::drift::DriftCheck;
use flipper_core::miscompile::{CompilerIdentity, Gate, KnownKinds, MiscompileRecord, Searched};
use flipper_core::plan::Shard;
use flipper_engine::Engine;
use flipper_engine::miscompile::{Compiler, File, Hunt, Kept, Progress};
use flipper_gpu::Device;
use flipper_sass::{Target, op};
use flipper_store::envelope;

use super::OpenedRun;

/// With no GPU and no baseline: the chips of the data centre and of the desktop.
const DEFAULT_TARGETS: [Target; 2] = [Target::new(100), Target::new(120)];

#[derive(Clone, Default)]
pub struct SecondSeries {
    /// With none, the installed driver's.
    pub compiler: Option<PathBuf>,
    /// With none, the baseline's or the GPU's.
    pub targets: Vec<Target>,
    pub seed: u64,
    pub shard: Option<Shard>,
    /// It ends at the first of these limits. The count is for each target, and the time for all.
    pub programs: Option<u64>,
    pub time: Option<Duration>,
}

/// A series whose compiler has been found and tried.
pub struct Ready {
    pub compiler: Compiler,
    /// Each with the baseline's shrunk programs for it.
    targets: Vec<(Target, Vec<Kept>)>,
}

impl SecondSeries {
    pub fn is_empty(&self) -> bool {
        self.programs == Some(0) || self.time == Some(Duration::ZERO)
    }

    /// The inner error says why this machine cannot run it. What the user named must work.
    pub fn prepare(
        &self,
        device: Option<&Device>,
        baseline: Option<&OpenedRun>,
    ) -> Result<Result<Ready, String>> {
        let installed = device.and_then(|device| device.compiler_file.as_ref());
        let is_asked_for = !self.targets.is_empty() || self.time.is_some();
        let lack = |why: String| match is_asked_for {
            true => Err(Error::failed(why)),
            false => Ok(Err(why)),
        };
        let Some(path) = self.compiler.as_deref().or(installed.map(Path::new)) else {
            return lack("no driver's PTX compiler was found; --compiler can name one".into());
        };
        let mut targets = self.targets.clone();
        if targets.is_empty() {
            let names = baseline.into_iter().flat_map(OpenedRun::searched);
            targets.extend(names.filter_map(|searched| searched.target.parse::<Target>().ok()));
            targets.extend(baseline.into_iter().flat_map(OpenedRun::own_targets));
            let own = device.map(|device| Target::new(device.sm));
            targets.extend(own.filter(|own| targets.iter().all(|other| other.sm != own.sm)));
        }
        if targets.is_empty() {
            targets.extend(DEFAULT_TARGETS);
        }
        if let Some(target) = targets.iter().find(|&&target| !op::knows(target)) {
            let why = format!(
                "the model cannot run code for {target}: {}",
                op::Unknown::Target
            );
            return if self.targets.is_empty() {
                lack(why)
            } else {
                Err(Error::usage(why))
            };
        }
        let mut ready = Ready {
            compiler: Compiler::find(path)?,
            targets: Vec::new(),
        };
        for target in targets {
            if ready.targets().any(|earlier| earlier == target) {
                continue;
            }
            ready.compiler.check(target)?;
            let kept = baseline.map_or(Ok(Vec::new()), |baseline| baseline.kept(target))?;
            ready.targets.push((target, kept));
        }
        Ok(Ok(ready))
    }
}

impl Ready {
    pub fn targets(&self) -> impl Iterator<Item = Target> {
        self.targets.iter().map(|(target, _)| *target)
    }

    pub fn start(&self) -> Vec<Progress> {
        self.targets().map(Progress::new).collect()
    }

    /// Goes on with each target, and adds the findings' files to the folder. Code for the engine's
    /// GPU is launched on it too.
    pub fn advance(
        &self,
        series: &SecondSeries,
        progress: &mut [Progress],
        engine: &mut Engine,
        folder: &Path,
    ) -> Result<()> {
        let monitor = engine.monitor().clone();
        let mut write = |file: File| envelope::add(folder, file.path, file.bytes);
        for ((target, kept), progress) in self.targets.iter().zip(progress) {
            let hunt = Hunt {
                compiler: &self.compiler,
                target: *target,
                seed: series.seed,
                shard: series.shard,
                programs: series.programs,
                time: series.time.map(|time| time / self.targets.len() as u32),
                kept,
                monitor: &monitor,
            };
            let gpu = engine
                .gpu
                .as_mut()
                .filter(|gpu| gpu.device().sm == target.sm);
            hunt.run(progress, gpu, &mut write)?;
        }
        Ok(())
    }

    pub fn record(&self, series: &SecondSeries, progress: &[Progress]) -> MiscompileRecord {
        MiscompileRecord {
            compiler: self.compiler.identity.clone(),
            seed: series.seed,
            shard: series.shard,
            targets: progress.iter().map(|own| own.searched.clone()).collect(),
        }
    }

    /// The whole series, or `None` if it was given no programs or no time.
    pub fn run(
        &self,
        series: &SecondSeries,
        engine: &mut Engine,
        folder: &Path,
    ) -> Result<Option<MiscompileRecord>> {
        if series.is_empty() {
            return Ok(None);
        }
        let mut progress = self.start();
        self.advance(series, &mut progress, engine, folder)?;
        Ok(Some(self.record(series, &progress)))
    }
}

impl OpenedRun {
    pub fn expressions(&self) -> Option<&MiscompileRecord> {
        self.audit.as_ref()?.expressions.as_ref()
    }

    /// Its programs of expressions, for each target.
    pub(super) fn searched(&self) -> &[Searched] {
        self.expressions().map_or(&[], |record| &record.targets)
    }

    /// For an audit of a compiler alone, the target of each build of the user's PTX.
    pub(super) fn own_targets(&self) -> impl Iterator<Item = Target> {
        let modules = self.audit.iter().flat_map(|record| &record.compiled);
        modules.filter_map(|module| module.target.as_ref()?.parse().ok())
    }

    /// The compiler, if it was audited alone.
    pub fn compiler(&self) -> Option<&CompilerIdentity> {
        self.audit.as_ref()?.compiler.as_ref()
    }

    pub fn gate(&self, baseline: Option<&OpenedRun>) -> Option<Gate> {
        let baseline = baseline.map(|old| KnownKinds {
            record: old.expressions(),
            compiler_sha256: (old.audit.as_ref())
                .and_then(|audit| audit.compiler_sha256.as_deref()),
        });
        Some(Gate::of(baseline, self.expressions()?))
    }

    pub(super) fn miscompile_checks(&self, baseline: Option<&OpenedRun>) -> Vec<DriftCheck> {
        let own = self.gate(baseline).zip(self.expressions());
        own.map_or(Vec::new(), |(gate, record)| gate.checks(record))
    }

    fn kept(&self, target: Target) -> Result<Vec<Kept>> {
        let searched = self
            .expressions()
            .and_then(|record| record.target(&target.to_string()));
        let folder = envelope::reopen(&self.folder)?;
        let kinds = searched.iter().flat_map(|searched| &searched.kinds);
        kinds.map(|kind| Kept::read(&folder, kind)).collect()
    }
}
