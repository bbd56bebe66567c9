//! `flipper schema`: the JSON Schema of experiment files.

use flipper_base::error::{Exit, Result};

use crate::cli::output;

pub fn run() -> Result<Exit> {
    output::text(include_str!("../../embedded/experiment.schema.json"))?;
    Ok(Exit::Done)
}
