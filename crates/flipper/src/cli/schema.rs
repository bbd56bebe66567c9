//! `flipper schema`: the JSON Schema of experiment files.

use crate::cli::output;
use crate::types::error::{Exit, Result};

pub fn run() -> Result<Exit> {
    output::text(include_str!("../../embedded/experiment.schema.json"))?;
    Ok(Exit::Done)
}
