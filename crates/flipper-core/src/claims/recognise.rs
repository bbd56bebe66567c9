//! Telling which cases of a plan are the built-in experiments that the claims rest on.

use std::path::Path;

use flipper_code::builtin;

use super::{Needs, Statement, table::Test};
use crate::plan::{Experiment, Plan};

const BUILT_IN: &str = "builtin:";

impl Experiment {
    /// Which built-in experiment this is a case of, if any.
    pub fn built_in(&self) -> Option<&str> {
        self.file.strip_prefix(BUILT_IN)
    }
}

impl Statement {
    /// Whether a plan lacks some of the experiments whose mutants the claim is about.
    pub fn is_partial_in(&self, plan: &Plan) -> bool {
        let is_held = |name: &&str| {
            plan.experiments
                .iter()
                .any(|case| case.built_in() == Some(name))
        };
        let is_of_mutants = self.needs() != Needs::Code && !matches!(self.test, Test::Cost(_));
        is_of_mutants && !self.experiments.iter().all(is_held)
    }
}

/// Marks the cases that came from a built-in experiment's file in `experiments/` as built in.
pub fn recognise(plan: &mut Plan) {
    let is_own_release = plan.flipper == env!("CARGO_PKG_VERSION");
    let mut name = None;
    for experiment in &mut plan.experiments {
        // Only the first case of a file has its text.
        if let Some(text) = &experiment.text {
            name = original_of(&experiment.file, text, is_own_release);
        }
        if let Some(name) = name {
            experiment.file = format!("{BUILT_IN}{name}");
        }
    }
}

/// An edited copy is no longer the experiment. Another release's text is not at hand, so its file must
/// have the same name, title and kernel.
fn original_of(file: &str, text: &str, is_own_release: bool) -> Option<&'static str> {
    let stem = Path::new(file).file_stem()?;
    let mut all = builtin::EXPERIMENTS.iter().chain([&builtin::MISMATCHED]);
    let (name, original) = all.find(|(name, _)| stem == *name)?;
    let (own, original) = (
        text.parse::<toml::Table>().ok()?,
        original.parse::<toml::Table>().ok()?,
    );
    let is_kept = |key: &&str| own.get(*key) == original.get(*key);
    let is_same = own == original || (!is_own_release && ["name", "kernel"].iter().all(is_kept));
    is_same.then_some(name)
}
