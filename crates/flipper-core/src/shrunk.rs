//! What is left of a mutant that has been shrunk.

use flipper_base::error::Exit;
use serde::Serialize;

use crate::Verdict;
use crate::plan::{Backend, Site};

/// The sites that are left of a mutant. Taking away any one, or one region's, loses the effect.
#[derive(Serialize)]
pub struct Shrunk {
    pub exit: Exit,
    pub backend: Backend,
    pub id: usize,
    pub mutation: String,
    pub sites_before: usize,
    pub sites: Vec<Site>,
    /// The line of an experiment file that selects them.
    pub select: String,
    pub verdict: Verdict,
    pub reason: String,
    /// How many sets of sites were tried, and how many of them had no result either way.
    pub tried: usize,
    pub undecided: usize,
    /// Of the whole test of what is left, if the mutant had an effect.
    pub bundle: Option<String>,
}
