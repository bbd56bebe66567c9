//! Replicating Alpin Dale's "Characterizing Warp Divergence from Pascal to Blackwell" (arXiv 2607.23402).
//!
//! The experiments are the built-in ones. This module holds their results against the study's claims.

mod census;
mod claim;
mod costs;
mod fit;
mod flips;
mod generations;
mod kept;
mod measured;
mod questions;
mod scorecard;

use std::path::Path;

use flipper_sass::Target;

pub use census::Census;
pub use scorecard::Scorecard;

use crate::code::builtin;
use crate::spec::{Code, Source, Spec};
use crate::types::error::Result;

/// Every case of the built-in experiments, or of those that `only` names.
pub fn specs(only: &[String], mismatched: bool) -> Result<Vec<Spec>> {
    let mut names: Vec<String> = only.iter().map(|name| name.to_lowercase()).collect();
    names.sort();
    names.dedup();
    if names.is_empty() {
        names.extend(builtin::EXPERIMENTS.iter().map(|&(name, _)| name.into()));
    }
    let paths: Vec<String> = names.iter().map(|name| format!("builtin:{name}")).collect();
    let mut specs = Spec::load_all(&paths)?;
    if mismatched {
        let (name, text) = builtin::MISMATCHED;
        let source = Source {
            name: format!("builtin:{name}"),
            text: text.into(),
        };
        specs.extend(Spec::parse(source, Path::new(name))?);
    }
    Ok(specs)
}

/// Drops the cases that have no code for a target: Pascal has only the cost laws.
pub fn keep_built(specs: &mut Vec<Spec>, target: Target) {
    let runs = |&(sm, _): &(u16, _)| Target::new(sm).runs_on(target);
    let is_built =
        |spec: &Spec| matches!(spec.kernel.code, Code::Builtin(cubins) if cubins.iter().any(runs));
    // With code for none, planning says which targets there are.
    if specs.iter().any(is_built) {
        specs.retain(is_built);
    }
}
