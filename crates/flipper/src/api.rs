//! What other Rust programs can call.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::study::campaign::{Campaign, RunRequest};
use flipper_base::error::Result;
use flipper_core::judge::Results;
use flipper_core::spec::{Experiments, FileText};
pub use flipper_engine::Event;
use flipper_engine::{Choice, Monitor, worker};

/// Whether a copy of this program that is started as a worker will act as one.
static SERVES: AtomicBool = AtomicBool::new(false);

/// Call this first in `main` of a program that uses a GPU.
///
/// flipper launches kernels from a copy of the running program, which it can kill after a fault or
/// a hang. In that copy this function does the work and never returns. Otherwise it returns at once.
pub fn serve_if_worker() {
    if std::env::args_os().eq(worker::COMMAND) {
        // The supervisor reports a worker that has gone.
        std::process::exit(flipper_gpu::serve().is_err().into());
    }
    SERVES.store(true, Ordering::Relaxed);
}

/// One `flipper run` of an experiment. It prints nothing: warnings go to the `log` crate.
#[derive(Clone)]
#[must_use]
pub struct Run {
    experiment: PathBuf,
    /// The experiment, if it is not to be read from its path.
    text: Option<String>,
    bundle: Option<PathBuf>,
    monitor: Monitor,
}

/// What a run found. The bundle's `verdicts.json` has the evidence.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// What the command would exit with: 0, or 3, 4 or 5 for a missed expectation or a void run.
    pub exit_code: u8,
    /// The limits of the result, which go wherever it is quoted.
    pub notes: Vec<String>,
    /// Every mutant, in the order of the plan.
    pub mutants: Vec<Mutant>,
}

/// The verdict on one patched kernel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Mutant {
    /// The name of its `[[mutation]]`.
    pub mutation: String,
    /// As the command prints it, such as `no-effect` or `predicted-same`.
    pub verdict: String,
    /// Why, in a sentence.
    pub reason: String,
    /// If it switches a sync off, the answer as the command prints it, such as `needed` or `a race`.
    pub sync: Option<String>,
}

/// Why a run could not be made.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Run {
    /// A run of a file, or of `builtin:NAME`, that writes its bundle to a new or empty folder.
    pub fn new(experiment: impl Into<PathBuf>, bundle: impl Into<PathBuf>) -> Run {
        Run {
            experiment: experiment.into(),
            text: None,
            bundle: Some(bundle.into()),
            monitor: Monitor::default(),
        }
    }

    /// A run of an experiment file's text that writes nothing. The files that the text names are
    /// looked for as if it lay at `path`.
    pub fn in_memory(text: impl Into<String>, path: impl Into<PathBuf>) -> Run {
        Run {
            experiment: path.into(),
            text: Some(text.into()),
            bundle: None,
            monitor: Monitor::default(),
        }
    }

    /// Has `listener` told of the run's progress, from any of its threads.
    pub fn on_event(mut self, listener: impl Fn(Event<'_>) + Send + Sync + 'static) -> Run {
        self.monitor.listener = Arc::new(listener);
        self
    }

    /// Has the run end with an error soon after `flag` is set. A bundle keeps what was measured.
    pub fn cancel_on(mut self, flag: Arc<AtomicBool>) -> Run {
        self.monitor.cancelled = flag;
        self
    }

    /// Runs on the CPU model, which gives predictions and not hardware results.
    pub fn on_model(self) -> Result<Outcome, Error> {
        self.on(Choice::Model)
    }

    /// Runs on the first visible GPU. It fails unless [`serve_if_worker`] has been called.
    pub fn on_gpu(self) -> Result<Outcome, Error> {
        if !SERVES.load(Ordering::Relaxed) {
            return Err(Error(
                "call `flipper::serve_if_worker()` first in `main`".into(),
            ));
        }
        self.on(Choice::Gpu)
    }

    fn on(self, backend: Choice) -> Result<Outcome, Error> {
        let results = self
            .results(backend)
            .map_err(|error| Error(error.to_string()))?;
        let mutants = results.mutants.into_iter().map(|mutant| Mutant {
            mutation: mutant.mutation,
            verdict: mutant.verdict.name().to_owned(),
            reason: mutant.reason,
            sync: mutant.sync.map(|sync| sync.answer.words().to_owned()),
        });
        Ok(Outcome {
            exit_code: results.exit as u8,
            notes: results.notes.iter().map(ToString::to_string).collect(),
            mutants: mutants.collect(),
        })
    }

    fn results(self, backend: Choice) -> Result<Results> {
        let experiments = match self.text {
            Some(text) => {
                let name = self.experiment.display().to_string();
                Experiments::parse(FileText { name, text }, &self.experiment)?
            }
            None => Experiments::load(&[self.experiment])?,
        };
        let request = RunRequest {
            backend,
            out: self.bundle.clone(),
            monitor: self.monitor,
            ..RunRequest::default()
        };
        let mut campaign = Campaign::open(request.fitted(&experiments)?)?;
        match self.bundle {
            Some(_) => Ok(campaign.run(experiments)?.results),
            None => {
                let prepared = campaign.engine.prepare(experiments, &Default::default())?;
                campaign.engine.run(&prepared)
            }
        }
    }
}

impl std::fmt::Debug for Run {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Run")
            .field("experiment", &self.experiment)
            .field("bundle", &self.bundle)
            .finish_non_exhaustive()
    }
}

// The listener is only called by the run that consumes it, so no caller can see it after a panic.
impl std::panic::UnwindSafe for Run {}
impl std::panic::RefUnwindSafe for Run {}
