//! A bundle, boiled down to what a comparison needs.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use flipper_base::error::{Error, Result};
use flipper_base::folder::Folder;
use flipper_base::text::count;
use flipper_core::buffer::{Difference, npy};
use flipper_core::drift::{CompiledModule, DriftCheck, DriftKind, JudgedRun, Status};
use flipper_core::judge::record::Environment;
use flipper_core::judge::{Note, Results, Study};
use flipper_core::plan::{Backend, Plan, PlannedArgument, Subject};
use flipper_store::bundle::{self, CheckedBundle};
use serde::Serialize;

use super::record;

#[derive(Serialize)]
pub struct OpenedRun {
    pub bundle: String,
    pub backend: Backend,
    /// The GPU's state before the first launch and after the last.
    pub environments: Vec<Environment>,
    #[serde(flatten)]
    pub audit: Option<record::DriverRecord>,
    #[serde(skip)]
    pub folder: PathBuf,
    #[serde(skip)]
    pub plan: Plan,
    #[serde(skip)]
    pub results: Results,
    /// The bundles within an audit's.
    #[serde(skip)]
    pub arms: Vec<(record::DriverBuild, OpenedRun)>,
    /// Whether it is an audit that was stopped before its end.
    #[serde(skip)]
    pub is_stopped_audit: bool,
    /// Its experiments, if it has just been made from files that name a checker.
    #[serde(skip)]
    pub subjects: Vec<Subject>,
}

impl OpenedRun {
    pub fn open(folder: &Path) -> Result<OpenedRun> {
        let bundle = bundle::open(folder)?;
        let audit = record::DriverRecord::read(&bundle)?;
        let is_stopped_audit = bundle.opened.stopped_study() == Some(Study::Audit);
        let CheckedBundle {
            folder,
            plan,
            results,
            ..
        } = bundle;
        if plan.workload.is_some() {
            return Err(
                Error::usage("a workload's bundle cannot be compared").within(folder.display())
            );
        }
        let arms = audit.iter().flat_map(|record| &record.launched.arms);
        let arms = arms.map(|&arm| {
            Ok((
                arm,
                OpenedRun::open(&Folder::at(&folder).locate(arm.path("".as_ref()))?)?,
            ))
        });
        Ok(OpenedRun {
            arms: arms.collect::<Result<_>>()?,
            bundle: folder.display().to_string(),
            is_stopped_audit,
            subjects: Vec::new(),
            backend: plan.backend,
            environments: results.environments.clone(),
            audit,
            folder,
            plan,
            results,
        })
    }

    /// The audit that this process is making, which is unfinished but has not been stopped.
    pub(super) fn under_way(folder: &Path) -> Result<OpenedRun> {
        Ok(OpenedRun {
            is_stopped_audit: false,
            ..OpenedRun::open(folder)?
        })
    }

    /// The modules that the driver was asked to compile.
    pub fn modules(&self) -> Result<Vec<CompiledModule<'_>>> {
        let mut modules = Vec::new();
        for module in self.audit.iter().flat_map(|audit| &audit.compiled) {
            modules.push(CompiledModule {
                bundle: &self.bundle,
                name: &module.name,
                ptx_sha256: &module.ptx_sha256,
                cubin: match &module.error {
                    Some(error) => Err(error),
                    None => Ok(Folder::at(&self.folder).read(module.file())?),
                },
            });
        }
        Ok(modules)
    }

    /// How many programs of the first series it tried.
    pub(super) fn control_flow_programs(&self) -> usize {
        (self.audit.as_ref()).map_or(0, |record| record.launched.programs)
    }

    /// Its note on lines of the user's PTX experiments that are still as `init` guessed them.
    pub(super) fn guesses(&self) -> Option<&Note> {
        let mut notes = self.arms.iter().flat_map(|(_, arm)| &arm.results.notes);
        notes.find(|note| matches!(note, Note::Guesses(_)))
    }

    /// Whether the driver's code gave the right results.
    pub fn result_checks(&self, baseline: Option<&OpenedRun>) -> Vec<DriftCheck> {
        let Some(launched) = self.audit.as_ref().map(|record| &record.launched) else {
            return Vec::new();
        };
        let all = record::DriverBuild::Programs.subject();
        let wrong = launched.wrong.iter().map(|wrong| {
            let file = wrong.ptx.iter().map(|path| self.folder.join(path));
            let file: String = file
                .map(|path| format!("; see {}", path.display()))
                .collect();
            (
                &wrong.subject[..],
                Status::Drift,
                wrong.reason.clone() + &file,
            )
        });
        let not_run = launched.not_run.iter();
        let not_run = not_run.map(|why| ("the driver's code", Status::Inconclusive, why.clone()));
        let own = record::DriverBuild::OwnPtx.subject();
        let agreed = (launched.agreed > 0).then(|| {
            let (agreed, programs) = (launched.agreed, launched.programs);
            let detail = format!("{agreed} of {programs} gave the host's outputs");
            (all, Status::Same, detail)
        });
        let own_agreed = (launched.own_agreed > 0).then(|| {
            let builds = count(launched.own_agreed, "other build");
            (
                own,
                Status::Same,
                format!("it gave the outputs of {builds}"),
            )
        });
        let check = |(subject, status, detail): (&str, Status, String)| {
            status.because(detail).of(subject, DriftKind::Result)
        };
        let rows = wrong.chain(not_run).chain(agreed).chain(own_agreed);
        rows.map(check)
            .chain(self.miscompile_checks(baseline))
            .collect()
    }

    /// A sentence without its full stop, if the driver's code gave a wrong result.
    pub fn wrong_results(&self) -> Option<String> {
        let (first, others) = self.audit.as_ref()?.launched.wrong.split_first()?;
        // A headline holds none of the user's text.
        let name = first
            .ptx
            .as_ref()
            .map_or("an experiment's own PTX", |_| &first.subject);
        let more = (!others.is_empty())
            .then(|| format!(", and {}", count(others.len(), "more wrong result")));
        Some(format!(
            "The driver's compiler gave a wrong result for {name}{}",
            more.unwrap_or_default()
        ))
    }

    /// The machine and its driver, as names and values.
    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let Some(first) = self.environments.first() else {
            let place = match self.backend {
                Backend::Model => "the CPU model, not hardware",
                Backend::Gpu => "unknown",
            };
            let mut facts = vec![("GPU", place.into())];
            if let Some(compiler) = self.compiler() {
                facts.push(("PTX compiler", compiler.file.clone()));
                facts.push(("Compiler SHA-256", compiler.sha256.clone()));
            }
            return facts;
        };
        let each = |text: &dyn Fn(&Environment) -> Option<String>| {
            let mut seen = BTreeSet::new();
            let texts = self
                .environments
                .iter()
                .map(|e| text(e).unwrap_or("unknown".into()));
            texts
                .filter(|text| seen.insert(text.clone()))
                .collect::<Vec<_>>()
                .join("; ")
        };
        let told = |text: &dyn Fn(&flipper_gpu::Telemetry) -> Option<String>| {
            each(&|environment| text(environment.telemetry.as_ref()?))
        };
        let hash = self
            .audit
            .as_ref()
            .map_or("not recorded", |audit| &audit.driver_sha256);
        let list = |reasons: &Vec<String>| match reasons.is_empty() {
            true => "none".into(),
            false => reasons.join(", "),
        };
        vec![
            ("Time", first.time.clone()),
            (
                "GPU",
                each(&|e| Some(format!("{} (sm_{})", e.device.name, e.device.sm))),
            ),
            ("UUID", each(&|e| Some(e.device.uuid.clone()))),
            ("VBIOS", told(&|t| t.vbios.clone())),
            ("Driver", told(&|t| Some(t.driver_release.clone()))),
            (
                "Kernel module's release",
                told(&|t| t.kernel_module_release.clone()),
            ),
            ("CUDA", each(&|e| Some(e.device.cuda.clone()))),
            ("Library", each(&|e| Some(e.device.driver_file.clone()))),
            ("SHA-256", hash.into()),
            ("PTX compiler", each(&|e| e.device.compiler_file.clone())),
            (
                "Compiler SHA-256",
                each(&|_| self.audit.as_ref()?.compiler_sha256.clone()),
            ),
            ("GSP firmware", told(&|t| t.gsp_firmware.clone())),
            (
                "Kernel module",
                each(&|e| Some(format!("{:?}", e.device.kernel_module?).to_lowercase())),
            ),
            (
                "ECC",
                each(&|e| Some(if e.device.ecc? { "on" } else { "off" }.into())),
            ),
            (
                "Power limit",
                told(&|t| Some(format!("{} W", t.power_limit_watts?))),
            ),
            (
                "SM clock",
                told(&|t| Some(format!("{} MHz", t.sm_clock_mhz?))),
            ),
            (
                "Memory clock",
                told(&|t| Some(format!("{} MHz", t.memory_clock_mhz?))),
            ),
            ("Throttling", told(&|t| t.throttling.as_ref().map(list))),
            (
                "Other processes",
                told(&|t| Some(t.other_processes?.to_string())),
            ),
        ]
    }
}

impl JudgedRun for OpenedRun {
    fn name(&self) -> &str {
        &self.bundle
    }

    fn plan(&self) -> &Plan {
        &self.plan
    }

    fn results(&self) -> &Results {
        &self.results
    }

    fn ask_checker(
        &self,
        experiment: usize,
        group: usize,
        buffers: &[[Vec<u8>; 2]],
    ) -> Result<Option<Vec<Difference>>> {
        let subject = self
            .subjects
            .get(experiment)
            .filter(|subject| group < subject.spec.compare.len());
        let judged = subject.map(|subject| subject.judge_group(group, buffers));
        Ok(judged.transpose()?.map(Vec::from_iter))
    }

    fn has_buffers(&self, experiment: usize, mutant: Option<usize>) -> bool {
        Folder::at(&self.folder).has(bundle::buffers_folder(&self.plan, experiment, mutant))
    }

    fn buffer(
        &self,
        experiment: usize,
        mutant: Option<usize>,
        argument: &PlannedArgument,
    ) -> Result<Vec<u8>> {
        let name = bundle::buffers_folder(&self.plan, experiment, mutant)
            .join(format!("{}.npy", argument.name));
        let (path, file) = (
            self.folder.join(&name),
            Folder::at(&self.folder).read(name)?,
        );
        let bytes =
            npy::decode(argument.element, &file).map_err(|error| Error::file(&path, error))?;
        match Some(bytes.len() / argument.element.size()) == argument.len {
            true => Ok(bytes),
            false => Err(Error::file(&path, "its length is not the plan's")),
        }
    }
}

/// What the runs do not show, each said once, with the most limiting last. A note that is not true
/// of them all names its bundle.
pub fn limits<'a>(readings: impl IntoIterator<Item = &'a OpenedRun>) -> Vec<String> {
    let readings = Vec::from_iter(readings);
    let mut notes = Vec::new();
    for reading in &readings {
        for note in &reading.results.notes {
            let words = match readings
                .iter()
                .all(|other| other.results.notes.contains(note))
            {
                true => note.to_string(),
                false => format!("In `{}`: {note}", reading.bundle),
            };
            let ranked = (Reverse(note.rank()), words);
            if !notes.contains(&ranked) {
                notes.push(ranked);
            }
        }
    }
    notes.sort_by_key(|&(rank, _)| rank);
    notes.into_iter().map(|(_, words)| words).collect()
}
