//! Replicating Alpin Dale's "Characterizing Warp Divergence from Pascal to Blackwell" (arXiv 2607.23402).
//!
//! The experiments are the built-in ones. The core holds their results against the claims.

mod census;
mod files;
pub mod search;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use flipper_base::error::Result;
use flipper_code::builtin;
use flipper_core::claims::Scorecard;
use flipper_core::spec::{CodeOrigin, Experiments, FileText, Spec};
use flipper_report::run::RunReport;
use flipper_sass::Target;
use flipper_store::bundle;
use flipper_store::envelope::{self, FolderKind};

use super::campaign::{Campaign, Finished, RunRequest};

pub struct Replication {
    /// The built-in experiments to run, if not all.
    pub only: Vec<String>,
    /// How many generated programs to search, if not the usual few.
    pub programs: Option<u64>,
    /// Whether to give a BSSY and its BSYNC different classes too.
    pub mismatched: bool,
    /// What to take the census over, if not the built-in kernels.
    pub libraries: Vec<PathBuf>,
}

pub struct Replicated {
    pub scorecard: Scorecard,
    pub finished: Finished,
}

impl Replication {
    /// Runs into a bundle, and adds the scorecard to it.
    pub fn run(&self, request: RunRequest) -> Result<Replicated> {
        let settings = request.settings.clone();
        let mut specs = specs(&self.only, self.mismatched)?;
        let mut campaign = Campaign::open(request)?;
        let counted = census::take(&self.libraries)?;
        let gpu = campaign
            .engine
            .device()
            .map(|device| Target::new(device.sm));
        if let Some(target) = settings.arch.or(gpu) {
            keep_built(&mut specs, target);
        }
        let mut prepared = campaign.prepare(Experiments::Kernels(specs))?;
        campaign.engine.fit_margins(&mut prepared)?;
        let finished = campaign.start_study(prepared, FolderKind::Replication)?;
        let bundle = finished.folder.display().to_string();
        let mut scorecard = Scorecard::of(bundle, &finished.cases(), counted);
        let searches = self
            .programs
            .map_or(self.only.is_empty(), |count| count > 0);
        // After an original has failed, the GPU may be in no state for more.
        if searches && finished.results.voids().next().is_none() {
            let engine = &mut campaign.engine;
            search::add(&mut scorecard, engine, self.programs, &settings, &finished)?;
        }
        campaign.engine.dismiss();
        envelope::add_json(&finished.folder, bundle::SCORECARD, &scorecard)?;
        envelope::finish(&finished.folder, FolderKind::Replication)?;
        let run = RunReport::new(&finished.folder, &finished.plan, &finished.results);
        flipper_report::warn_if_unwritten(flipper_report::replication::write_page(
            &run, &scorecard,
        ));
        Ok(Replicated {
            scorecard,
            finished,
        })
    }
}

/// Every case of the built-in experiments, or of those that `only` names.
fn specs(only: &[String], mismatched: bool) -> Result<Vec<Spec>> {
    let mut names: Vec<String> = only.iter().map(|name| name.to_lowercase()).collect();
    names.sort();
    names.dedup();
    if names.is_empty() {
        names.extend(builtin::EXPERIMENTS.iter().map(|&(name, _)| name.into()));
    }
    let paths: Vec<String> = names.iter().map(|name| format!("builtin:{name}")).collect();
    let mut specs = Spec::load_all(&paths)?;
    // The cost laws take the model longest, so it works on them while the GPU has the mutants.
    specs.sort_by_key(|spec| spec.mutations.is_empty());
    if mismatched {
        let (name, text) = builtin::MISMATCHED;
        let source = FileText {
            name: format!("builtin:{name}"),
            text: text.into(),
        };
        for mut spec in Spec::parse(source, Path::new(name))? {
            // The flag is the user's word that these may be launched.
            for mutation in Arc::make_mut(&mut spec.mutations) {
                mutation.assume_terminates = Some("--mismatched".into());
            }
            specs.push(spec);
        }
    }
    Ok(specs)
}

/// Drops the cases that have no code for a target: Pascal has only the cost laws.
fn keep_built(specs: &mut Vec<Spec>, target: Target) {
    let is_built = |spec: &Spec| matches!(spec.kernel.code, CodeOrigin::Builtin(kernels) if kernels.serves(target));
    // With code for none, planning says which targets there are.
    if specs.iter().any(is_built) {
        specs.retain(is_built);
    }
}
