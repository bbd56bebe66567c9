//! `flipper capture`: has the engine record a program, and chooses an experiment for each launch.

mod experiment;
mod page;

use flipper_base::error::Result;
use flipper_engine::capture::{Captured, Options, record};

pub use experiment::{Wishes, text as experiment_file};
pub use page::{COLUMNS, HOLDS_DATA, front, row, write_page};

pub fn run(options: &Options) -> Result<Captured> {
    let captured = record(options)?;
    flipper_report::warn_if_unwritten(write_page(&captured.index, &options.out));
    Ok(captured)
}
