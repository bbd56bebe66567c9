//! A bundle, boiled down to what a comparison needs.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use flipper_gpu::{Stop, StopKind};
use flipper_stats::{Arm, Block, median};
use serde::Serialize;

use super::pairing::Origin;
use super::record;
use crate::bundle;
use crate::judge::Results;
use crate::judge::record::{Ending, Environment, Prediction, ReadBack, Record, Trial};
use crate::plan::{Argument, Backend, Plan};
use crate::spec::case_label;
use crate::types::buffer::{Difference, npy};
use crate::types::error::{Error, Result};
use crate::types::text::offsets;

#[derive(Serialize)]
pub struct Reading {
    pub bundle: String,
    pub backend: Backend,
    /// The GPU's state before the first launch and after the last.
    pub environments: Vec<Environment>,
    #[serde(flatten)]
    pub audit: Option<record::Record>,
    #[serde(skip)]
    pub folder: PathBuf,
    #[serde(skip)]
    pub plan: Plan,
    #[serde(skip)]
    pub results: Results,
    /// For each experiment and each mutant of the plan.
    #[serde(skip)]
    pub originals: Vec<Seen>,
    #[serde(skip)]
    pub mutants: Vec<Seen>,
}

/// What one image did, over all its loads.
#[derive(Default)]
pub struct Seen {
    /// Whether the run got as far as this image.
    pub recorded: bool,
    /// How it ended, in a word and in full. `None` if nothing ran it.
    pub ending: Option<(&'static str, String)>,
    /// Each distinct way in which a load's buffers differed from the original's.
    pub differences: Vec<Vec<Difference>>,
    /// Each distinct result of reading its code back.
    pub code: Vec<ReadBack>,
    /// An original's median time in each load, or a mutant's difference in each block.
    pub times: Vec<f64>,
}

pub const FINISHES: &str = "finishes";

impl Reading {
    pub fn open(folder: &Path) -> Result<Reading> {
        let plan = bundle::read_plan(folder)?;
        let is_placed = |(index, mutant): (usize, &crate::plan::Mutant)| {
            mutant.id == index && mutant.experiment < plan.experiments.len()
        };
        if !plan.mutants.iter().enumerate().all(is_placed) {
            return Err(Error::file(folder, "its plan's mutants are misnumbered"));
        }
        // This also checks that every record belongs to the plan.
        let results = bundle::rejudge(folder, &plan)?;
        let unseen = |count| (0..count).map(|_| Seen::default()).collect::<Vec<_>>();
        let (mut originals, mut mutants) =
            (unseen(plan.experiments.len()), unseen(plan.mutants.len()));
        let (mut environments, backend) = (Vec::new(), plan.backend);
        bundle::replay(folder, |record| {
            match record {
                Record::Environment(environment) => environments.push(environment),
                Record::Baseline(baseline) => {
                    // Each stint of a campaign measures the original again.
                    let seen = &mut originals[baseline.experiment];
                    if !seen.recorded {
                        *seen = Seen::new(backend, Some(&baseline.model));
                    }
                    if let Some(trial) = &baseline.trial {
                        seen.take_original(trial);
                    }
                }
                Record::Quiet { experiment, trial } => originals[experiment].take_original(&trial),
                Record::Mutant(observed) => {
                    let mut seen = Seen::new(backend, observed.model.as_ref());
                    if let Some(trial) = &observed.trial {
                        seen.take_mutant(trial);
                    }
                    mutants[observed.id] = seen;
                }
                _ => {}
            }
            Ok(())
        })?;
        Ok(Reading {
            bundle: folder.display().to_string(),
            backend,
            environments,
            audit: record::Record::read(folder)?,
            folder: folder.to_owned(),
            plan,
            results,
            originals,
            mutants,
        })
    }

    pub fn origin(&self) -> Origin<'_> {
        Origin {
            name: &self.bundle,
            plan: &self.plan,
            devices: self.environments.iter().map(|e| &e.device).collect(),
        }
    }

    /// A name for an experiment, or for one of its mutants.
    pub fn label(&self, experiment: usize, mutant: Option<usize>) -> String {
        let experiment = &self.plan.experiments[experiment];
        let mut label = experiment.name.clone();
        if !experiment.case.is_empty() {
            label += &format!(" ({})", case_label(&experiment.case));
        }
        if let Some(mutant) = mutant.map(|id| &self.plan.mutants[id]) {
            let at: Vec<u32> = mutant.sites.iter().map(|site| site.offset).collect();
            label += &format!(": {} at {}", mutant.mutation, offsets(&at));
        }
        label
    }

    /// The elements that an original or a mutant left in a buffer.
    pub fn buffer(
        &self,
        experiment: usize,
        mutant: Option<usize>,
        argument: &Argument,
    ) -> Result<Vec<u8>> {
        let folder = self
            .folder
            .join(bundle::buffers_folder(&self.plan, experiment, mutant));
        let path = folder.join(format!("{}.npy", argument.name));
        let file = fs::read(&path).map_err(|error| Error::file(&path, error))?;
        let bytes =
            npy::decode(argument.element, &file).map_err(|error| Error::file(&path, error))?;
        match Some(bytes.len() / argument.element.size()) == argument.len {
            true => Ok(bytes),
            false => Err(Error::file(&path, "its length is not the plan's")),
        }
    }

    /// Whether a real change of the margin's size was shown to be visible to a mutant's trial.
    pub fn is_sensitive(&self, mutant: usize) -> bool {
        let evidence = self.results.mutants[mutant].evidence.as_ref();
        evidence.is_some_and(|evidence| evidence.sensitive.holds)
    }

    /// The machine and its driver, as names and values.
    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let Some(first) = self.environments.first() else {
            let place = match self.backend {
                Backend::Model => "the CPU model, not hardware",
                Backend::Gpu => "unknown",
            };
            return vec![("GPU", place.into())];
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
            ("CUDA", each(&|e| Some(e.device.cuda.clone()))),
            ("Library", each(&|e| Some(e.device.driver_file.clone()))),
            ("SHA-256", hash.into()),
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

impl Seen {
    /// Beside a GPU the model only screens, so its prediction counts only where it is the backend.
    fn new(backend: Backend, prediction: Option<&Prediction>) -> Seen {
        let mut seen = Seen {
            recorded: true,
            ..Seen::default()
        };
        let runs = prediction
            .filter(|_| backend == Backend::Model)
            .map_or(&[][..], |p| &p.runs);
        let finished = runs.iter().find(|run| run.end == Ending::Finished);
        if let Some(run) = finished.or(runs.first()) {
            seen.ending = match &run.end {
                Ending::Finished => Some((FINISHES, FINISHES.into())),
                Ending::Hang(cause) => Some(failed("hangs", cause)),
                Ending::Fault(cause) => Some(failed("faults", cause)),
                Ending::Unmodelled(_) => None,
            };
            seen.differences.push(run.differences.clone());
        }
        seen
    }

    /// Both arms of an original's trials are the original.
    fn take_original(&mut self, trial: &Trial) {
        self.take(trial, Arm::Original);
        self.take(trial, Arm::Mutant);
        let timed = trial.loads.iter().filter(|load| !load.times.is_empty());
        self.times.extend(timed.map(|load| median(&load.times)));
    }

    fn take_mutant(&mut self, trial: &Trial) {
        self.take(trial, Arm::Mutant);
        let is_timed = |block: &&Block| {
            block
                .original
                .iter()
                .chain(&block.mutant)
                .all(|times| !times.is_empty())
        };
        self.times = trial
            .blocks()
            .iter()
            .filter(is_timed)
            .map(Block::difference)
            .collect();
    }

    fn take(&mut self, trial: &Trial, arm: Arm) {
        for load in trial.loads.iter().filter(|load| load.arm == arm) {
            self.ending.get_or_insert((FINISHES, FINISHES.into()));
            add_new(&mut self.differences, &load.differences);
            // Screening neither times a load nor reads it back.
            if !load.times.is_empty() {
                add_new(&mut self.code, &load.code);
            }
        }
        if let Some((_, Stop { kind, cause })) = trial.stop.as_ref().filter(|stop| stop.0 == arm) {
            match kind {
                StopKind::Hang => self.ending = Some(failed("hangs", cause)),
                StopKind::Fault => self.ending = Some(failed("faults", cause)),
                StopKind::Rejected => self.ending = Some(failed("is rejected", cause)),
                StopKind::Unreadable => self.code.push(ReadBack::Unread(cause.clone())),
            }
        }
    }
}

/// What the runs do not show, each said once.
pub fn limits<'a>(readings: impl IntoIterator<Item = &'a Reading>) -> Vec<String> {
    let mut notes = Vec::new();
    for note in readings
        .into_iter()
        .flat_map(|reading| &reading.results.notes)
    {
        add_new(&mut notes, note);
    }
    notes
}

fn failed(how: &'static str, cause: &str) -> (&'static str, String) {
    (how, format!("{how} ({cause})"))
}

fn add_new<T: Clone + PartialEq>(distinct: &mut Vec<T>, value: &T) {
    if !distinct.contains(value) {
        distinct.push(value.clone());
    }
}
