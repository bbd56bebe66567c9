//! `scorecard.json`: the study's claims beside what this run found.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use maud::{Markup, Render, html};
use serde::Deserialize;

use super::text::{Tone, prose};
use crate::types::error::{Error, Result};

#[derive(Deserialize)]
pub struct Scorecard {
    claims: Vec<Claim>,
}

#[derive(Deserialize)]
struct Claim {
    claim: String,
    study: Option<String>,
    ours: Option<String>,
    status: String,
    note: Option<String>,
}

/// The bundle's scorecard, if it has one.
pub fn read(folder: &Path) -> Result<Option<Scorecard>> {
    let path = folder.join("scorecard.json");
    match fs::read(&path) {
        Ok(bytes) => serde_json::from_slice(&bytes)
            .map_err(|error| Error::file(&path, format!("not a scorecard: {error}"))),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Error::file(&path, error)),
    }
}

impl Render for Scorecard {
    fn render(&self) -> Markup {
        let optional = |text: &Option<String>| prose(text.as_deref().unwrap_or_default());
        html! {
            section #scorecard {
                h2 { "Scorecard" }
                table {
                    tr { th { "Claim" } th { "The study" } th { "This run" } th { "Status" } }
                    @for claim in &self.claims {
                        @let tone = match claim.status.as_str() {
                            "holds" => Tone::Same,
                            "differs" => Tone::Changed,
                            _ => Tone::Plain,
                        };
                        tr {
                            td { (prose(&claim.claim)) div.aside { (optional(&claim.note)) } }
                            td { (optional(&claim.study)) }
                            td { (optional(&claim.ours)) }
                            td { (tone.chip(&claim.status.replace('-', " "))) }
                        }
                    }
                }
            }
        }
    }
}
