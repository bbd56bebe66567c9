//! A plan together with the code and data that carrying it out takes.

use std::collections::BTreeSet;
use std::sync::Arc;

use flipper_base::error::{Error, Result};
use flipper_gpu::{Builder, Device, Host};
use flipper_model::Meaning;
use flipper_sass::Target;
use flipper_stats::{FOUR_LOOKS, LAUNCHES};

use super::copies::Copies;
use super::{Backend, Binary, FORMAT, Mutant, Plan, Route, Rules, Shard, Subject, Wanted, mutants};
use crate::spec::{Spec, Workload};

/// Warp instructions for one launch in the model.
const MODEL_BUDGET: u64 = 200_000_000;
/// Each experiment's quiet and sensitivity controls.
const CONTROLS: usize = 2;

/// What shapes a plan, besides the experiments.
#[derive(Clone, Default)]
pub struct Settings {
    /// The architecture whose code to use, if not the GPU's.
    pub arch: Option<Target>,
    /// In place of the experiments' own.
    pub seed: Option<u64>,
    pub allow_unsafe: bool,
    pub model_budget: Option<u64>,
    /// What the model is to suppose that the barrier classes mean.
    pub meaning: Option<Meaning>,
    pub shard: Option<Shard>,
    pub screen: bool,
    /// The mutants that a screening run times in any case, by number or mutation.
    pub picked: Vec<String>,
    /// Whether to take the Mercury sections out of each cubin.
    pub without_mercury: bool,
    /// The only way to read code back, if not each in turn.
    pub route: Option<Route>,
    /// Whose code of the built-in kernels to use, if not the best for the driver.
    pub builder: Option<Builder>,
    /// Whether a bundle may hold the data of recorded launches.
    pub keeps_data: bool,
}

impl Settings {
    pub fn builder_on(&self, gpu: Option<&Device>) -> Result<Builder> {
        let usual = Builder::choose(gpu).map_err(Error::usage)?;
        Ok(self.builder.unwrap_or(usual))
    }
}

pub struct Prepared {
    pub plan: Plan,
    pub subjects: Subjects,
}

pub enum Subjects {
    /// One for each of the plan's experiments.
    Kernels(Vec<Subject>),
    Program(Box<Workload>, Copies),
}

impl Prepared {
    /// Plans experiments on kernels for a GPU, or with none for the model.
    pub fn kernels(
        specs: Vec<Spec>,
        settings: &Settings,
        gpu: Option<&Device>,
    ) -> Result<Prepared> {
        if gpu.is_some() && settings.meaning.is_some() {
            return Err(Error::usage(
                "--meaning is for the model; a GPU cannot be given one",
            ));
        }
        let wanted = Wanted {
            arch: settings.arch,
            gpu: gpu.map(|device| Target::new(device.sm)),
            builder: settings.builder_on(gpu)?,
            without_mercury: settings.without_mercury,
        };
        let multiprocessors = gpu.map_or(1, |device| device.multiprocessors);
        let binaries = Binary::find_all(&specs, wanted)?;
        let (mut subjects, mut selections) = (Vec::new(), mutants::Selections::default());
        let mut specs = specs.into_iter();
        for cases in binaries.chunk_by(Arc::ptr_eq) {
            for (index, (binary, spec)) in cases.iter().zip(&mut specs).enumerate() {
                let subject = Subject::new(spec, binary.clone(), settings, multiprocessors)?;
                if index == 0 {
                    selections.add(&subject, cases.len())?;
                }
                subjects.push(subject);
            }
        }
        super::recorded::introduce(&mut subjects);
        let mut mutants = mutants::all(&subjects, selections)?;
        let nvdisasm = super::bits::examine(&subjects, &mut mutants)?;
        for name in &settings.picked {
            let named = mutants.iter_mut().filter(|mutant| mutant.is_called(name));
            if named.map(|mutant| mutant.picked = true).count() == 0 {
                return Err(Error::usage(format!("--time: there is no mutant `{name}`")));
            }
        }
        let mut experiments: Vec<_> = subjects.iter().map(Subject::describe).collect();
        // A small argument could be guessed from its hash. The launch's own hash is salted.
        for experiment in experiments
            .iter_mut()
            .filter(|experiment| experiment.is_private())
        {
            experiment
                .arguments
                .iter_mut()
                .for_each(|argument| argument.sha256.clear());
        }
        for (index, pair) in subjects.windows(2).enumerate() {
            if Arc::ptr_eq(&pair[0].spec.source, &pair[1].spec.source) {
                experiments[index + 1].text = None;
            }
        }
        let applying = || mutants.iter().filter(|mutant| mutant.skipped.is_none());
        let controlled: BTreeSet<usize> = applying().map(|mutant| mutant.experiment).collect();
        let comparisons = applying().count() + CONTROLS * controlled.len();
        let backend = gpu.map_or(Backend::Model, |_| Backend::Gpu);
        Ok(Prepared {
            plan: Plan {
                experiments,
                nvdisasm,
                ..Plan::new(settings, backend, mutants, comparisons)
            },
            subjects: Subjects::Kernels(subjects),
        })
    }

    /// The kernels. A workload has none.
    pub fn kernel_subjects(&self) -> &[Subject] {
        match &self.subjects {
            Subjects::Kernels(subjects) => subjects,
            Subjects::Program(..) => &[],
        }
    }
}

impl Plan {
    /// A plan that still lacks its subject.
    pub(super) fn new(
        settings: &Settings,
        backend: Backend,
        mutants: Vec<Mutant>,
        comparisons: usize,
    ) -> Plan {
        Plan {
            format: FORMAT,
            flipper: env!("CARGO_PKG_VERSION").to_owned(),
            commit: super::commit(),
            host: Some(Host::this()),
            rules: Rules::CURRENT,
            backend,
            allow_unsafe: settings.allow_unsafe,
            screen: settings.screen,
            shard: settings.shard,
            model_budget: settings.model_budget.unwrap_or(MODEL_BUDGET),
            meaning: settings.meaning.map(|meaning| meaning.to_string()),
            nvdisasm: None,
            launches: LAUNCHES,
            looks: FOUR_LOOKS.to_vec(),
            effort: Some(super::Effort::USUAL),
            comparisons,
            experiments: Vec::new(),
            workload: None,
            mutants,
        }
    }
}
