//! Bundles held against the first of them: what `comparison.json` keeps.

use flipper_base::error::Exit;
use serde::{Deserialize, Serialize};

use super::Comparison;
use crate::miscompile::{Gate, MiscompileRecord};

#[derive(Serialize, Deserialize)]
pub struct History {
    pub exit: Exit,
    /// The baseline comes first. An audit with no baseline has only itself.
    pub bundles: Vec<Described>,
    /// One for each later bundle.
    pub comparisons: Vec<Comparison>,
    /// Of an audit's suite with itself, less the Mercury sections.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mercury: Option<Comparison>,
    pub limits: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Described {
    pub bundle: String,
    /// The GPU and its driver, or the model.
    pub machine: String,
    pub time: String,
    pub driver_sha256: Option<String>,
    pub is_hardware: bool,
    /// What the second series of programs found, and what that means beside the first bundle.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expressions: Option<MiscompileRecord>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gate: Option<Gate>,
}
