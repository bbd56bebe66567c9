//! A bundle, boiled down to what a comparison needs.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::pairing::Origin;
use super::record;
use crate::bundle::{self, Checked};
use crate::judge::Results;
use crate::judge::record::Environment;
use crate::judge::seen::add_new;
use crate::plan::{Argument, Backend, Plan};
use crate::spec::case_label;
use crate::types::buffer::npy;
use crate::types::error::{Error, Result};
use crate::types::text::offsets;

#[derive(Serialize)]
pub struct Reading {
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
}

impl Reading {
    pub fn open(folder: &Path) -> Result<Reading> {
        let bundle = bundle::open(folder)?;
        let audit = record::DriverRecord::read(&bundle)?;
        let Checked {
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
        Ok(Reading {
            bundle: folder.display().to_string(),
            backend: plan.backend,
            environments: results.environments.clone(),
            audit,
            folder,
            plan,
            results,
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
