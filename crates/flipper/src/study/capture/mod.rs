//! `flipper capture`: has the engine record a program, and chooses an experiment for each launch.

mod barriers;
mod experiment;

use std::time::Duration;

use flipper_base::error::Result;
use flipper_core::plan::Backend;
use flipper_core::spec::Experiments;
use flipper_engine::capture::{CaptureOptions, Captured, record};

use super::campaign::{Campaign, Finished};
pub use barriers::all_switched_off;
pub use experiment::{Wishes, text as experiment_file};

pub fn run(options: &CaptureOptions) -> Result<Captured> {
    let captured = record(options)?;
    flipper_report::warn_if_unwritten(flipper_report::capture::write_page(
        &captured.index,
        &options.out,
    ));
    Ok(captured)
}

/// Runs a whole capture, for one answer about its program.
pub fn answer(
    mut campaign: Campaign,
    experiments: Experiments,
    budget: Option<Duration>,
) -> Result<Finished> {
    campaign.engine.is_closing = true;
    let mut prepared = campaign.prepare(experiments)?;
    let plan = &prepared.plan;
    let has_mutants = plan.mutants.iter().any(|mutant| mutant.skipped.is_none());
    if has_mutants && plan.backend == Backend::Gpu {
        let seconds = prepared.allot(budget).as_secs() + 1;
        let estimate = humantime::format_duration(Duration::from_secs(seconds));
        log::info!("This should take about {estimate}; --budget changes that.");
    }
    campaign.carry_out(prepared)
}
