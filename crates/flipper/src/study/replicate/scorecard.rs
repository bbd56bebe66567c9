//! The scorecard: `scorecard.json`, and its text.

use std::path::Path;

use serde::Serialize;

use super::census::{Census, Item};
use super::claim::{Claim, Status};
use super::measured::Measured;
use super::questions::{self, Answer};
use super::{costs, flips, generations, kept};
use crate::cli::output::{line, table};
use crate::cli::summary;
use crate::plan::Backend;
use crate::study::campaign::Finished;
use crate::types::error::{Exit, Result};
use crate::types::text::printable;

const COLUMNS: [(&str, Item); 10] = [
    ("Functions", Item::Functions),
    ("Stack", Item::Stack),
    ("Plain", Item::Plain),
    ("Reliable", Item::Reliable),
    ("Reconvergent", Item::Reconvergent),
    ("BRA.U", Item::UniformBranches),
    ("Full syncs", Item::FullSyncs),
    ("Partial syncs", Item::PartialSyncs),
    ("Rejoined", Item::Rejoined),
    ("Late", Item::Late),
];

#[derive(Serialize)]
pub struct Scorecard {
    bundle: String,
    backend: Backend,
    /// The GPU and its driver, or the model, and the code's target.
    machine: String,
    exit: Exit,
    claims: Vec<Claim>,
    answers: Vec<Answer>,
    census: Census,
    pub notes: Vec<String>,
}

impl Scorecard {
    pub fn new(finished: &Finished, census: Census) -> Result<Scorecard> {
        let (measured, results) = (Measured { finished }, &finished.results);
        let mut claims = costs::claims(&measured);
        claims.push(kept::claim(measured.target()));
        claims.extend(generations::claims(&census));
        claims.extend(flips::claims(&measured));
        let place = results
            .environment
            .as_ref()
            .map_or("the CPU model".into(), summary::machine);
        let voids = results.experiments.iter().filter_map(|experiment| {
            Some(format!(
                "`{}` is void: {}.",
                experiment.name,
                experiment.void.as_ref()?
            ))
        });
        Ok(Scorecard {
            bundle: finished.folder.display().to_string(),
            backend: results.backend,
            machine: match measured.target() {
                Some(target) => format!("{place}, with code for {target}"),
                None => place,
            },
            exit: results.exit,
            claims,
            answers: questions::answers(&measured),
            census,
            notes: voids.chain(results.notes.iter().cloned()).collect(),
        })
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        crate::bundle::add_json(folder, crate::bundle::SCORECARD, self)
    }

    pub fn print(&self) -> Result<()> {
        line(format!(
            "Replicating arXiv 2607.23402 on {}\n",
            self.machine
        ))?;
        for claim in &self.claims {
            line(format!("{:<13}{}", claim.status.name(), claim.claim))?;
            for (label, text) in [
                ("study", claim.study),
                ("ours", &claim.ours),
                ("note", &claim.note),
            ] {
                if !text.is_empty() {
                    line(format!("{label:>18}: {}", printable(text)))?;
                }
            }
        }
        let mut census = table(&[&["Target"][..], &COLUMNS.map(|(title, _)| title)].concat());
        for (target, counts) in &self.census.targets {
            let cells = COLUMNS.map(|(_, item)| counts.get(item).to_string());
            census.add_row(std::iter::once(target.to_string()).chain(cells));
        }
        line(format!("\n{}\n", census.trim_fmt()))?;
        for Answer { question, answer } in &self.answers {
            line(format!("{question}\n    {answer}"))?;
        }
        let tally = [Status::Holds, Status::Differs, Status::NotTestable].map(|status| {
            let count = self
                .claims
                .iter()
                .filter(|claim| claim.status == status)
                .count();
            format!("{}: {count}", status.name())
        });
        line(format!(
            "\nClaims: {}\nBundle: {}",
            tally.join(", "),
            self.bundle
        ))?;
        self.notes.iter().try_for_each(line)
    }
}
