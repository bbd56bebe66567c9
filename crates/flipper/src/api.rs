//! What other Rust programs can call.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::cli::worker;
use crate::engine::campaign::{Campaign, Choice, Options};
use crate::spec::Spec;

/// Whether a copy of this program that is started as a worker will act as one.
static SERVES: AtomicBool = AtomicBool::new(false);

/// Call this first in `main` of a program that uses a GPU.
///
/// flipper launches kernels from a copy of the running program, which it can kill after a fault or
/// a hang. In that copy this function does the work and never returns. Otherwise it returns at once.
pub fn serve_if_worker() {
    if std::env::args_os().eq(["/proc/self/exe", "worker"]) {
        let failure = worker::run().inspect_err(|error| eprintln!("error: {error}"));
        std::process::exit(failure.is_err().into());
    }
    SERVES.store(true, Ordering::Relaxed);
}

/// One `flipper run` of an experiment file. Progress and warnings go to stderr.
#[derive(Clone, Debug)]
#[must_use]
pub struct Run {
    experiment: PathBuf,
    bundle: PathBuf,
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
            bundle: bundle.into(),
        }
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
        let options = Options {
            out: Some(self.bundle),
            backend,
            ..Options::default()
        };
        let finished = Spec::load_all(&[self.experiment])
            .and_then(|specs| Campaign::open(options)?.run(specs));
        let results = finished.map_err(|error| Error(error.message))?.results;
        let mutants = results.mutants.into_iter().map(|mutant| Mutant {
            mutation: mutant.mutation,
            verdict: mutant.verdict.name().to_owned(),
            reason: mutant.reason,
        });
        Ok(Outcome {
            exit_code: results.exit as u8,
            notes: results.notes,
            mutants: mutants.collect(),
        })
    }
}
