//! `flipper schema`: the JSON Schema of experiment files.

use crate::error::{Exit, Result};
use crate::output;

pub fn run() -> Result<Exit> {
    output::text(include_str!("../../embedded/experiment.schema.json"))?;
    Ok(Exit::Done)
}
