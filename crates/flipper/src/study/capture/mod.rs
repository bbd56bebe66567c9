//! `flipper capture`: has the engine record a program, and chooses an experiment for each launch.

mod experiment;

use flipper_base::error::Result;
use flipper_engine::capture::{Captured, Options, record};

pub use experiment::{Wishes, text as experiment_file};

pub fn run(options: &Options) -> Result<Captured> {
    let captured = record(options)?;
    flipper_report::warn_if_unwritten(flipper_report::capture::write_page(
        &captured.index,
        &options.out,
    ));
    Ok(captured)
}
