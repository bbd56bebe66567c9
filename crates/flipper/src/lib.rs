//! Flip bits in NVIDIA machine code and test for a runtime effect.
//!
//! Most of flipper is reached from the command line; see the README. From Rust, [`Run`] takes an
//! experiment file to its verdicts:
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! # let bundle = folder.path().join("bundle");
//! flipper::serve_if_worker(); // First in `main`; only `on_gpu` needs it.
//!
//! let outcome = flipper::Run::new("builtin:barrier-class", &bundle).on_model()?;
//! for mutant in &outcome.mutants {
//!     println!("{}: {} ({})", mutant.mutation, mutant.verdict, mutant.reason);
//! }
//! // Only a GPU can show that a change has no effect.
//! assert!(outcome.mutants.iter().any(|mutant| mutant.verdict == "unmodelled"));
//! assert!(outcome.mutants.iter().all(|mutant| mutant.verdict != "no-effect"));
//! assert!(bundle.join("verdicts.json").exists());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod api;
mod cli;
mod study;

pub use api::{Error, Event, Mutant, Outcome, Run, serve_if_worker};
#[doc(hidden)]
pub use cli::main;
