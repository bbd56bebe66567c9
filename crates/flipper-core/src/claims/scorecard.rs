//! `scorecard.json`: the study's claims and the rival meanings, beside what this run found.

use std::collections::BTreeMap;

use crate::plan::Backend;
use crate::spec::Margin;
use flipper_base::error::Exit;
use flipper_code::features::{Feature, Features};
use flipper_sass::Target;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use strum::Display;

use super::{Author, CLAIMS};

const COLUMNS: [(&str, Feature); 10] = [
    ("Functions", Feature::Functions),
    ("Stack", Feature::Stack),
    ("Plain", Feature::Plain),
    ("Reliable", Feature::Reliable),
    ("Reconvergent", Feature::Reconvergent),
    ("BRA.U", Feature::UniformBranches),
    ("Full syncs", Feature::FullSyncs),
    ("Partial syncs", Feature::PartialSyncs),
    ("Rejoined", Feature::Rejoined),
    ("Late", Feature::Late),
];

/// An older release's lacks some of the fields.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Scorecard {
    pub bundle: String,
    pub backend: Backend,
    /// The GPU and its driver, or the model, and the code's target.
    pub machine: String,
    pub exit: Exit,
    /// What the machine's noise did to them, if that was measured.
    pub margins: Option<Margins>,
    #[serde(deserialize_with = "with_authors")]
    pub claims: Vec<Claim>,
    pub meanings: Vec<MeaningFinding>,
    pub answers: Vec<QuestionAnswer>,
    pub census: Counted,
    /// The short search of generated programs, if there was one.
    pub search: Option<SearchSummary>,
    pub notes: Vec<String>,
}

/// The whole result is in the bundle's `search/`.
#[derive(Serialize, Deserialize)]
pub struct SearchSummary {
    pub programs: usize,
    pub joins_split: usize,
    /// The experiment that shows each finding, or failing that its PTX.
    pub findings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Margins {
    pub summary: String,
    pub widened: Vec<Widened>,
    /// How to have less noise.
    pub advice: Option<String>,
}

/// The margins of a case that was too noisy for the usual ones.
#[derive(Serialize, Deserialize)]
pub struct Widened {
    /// Its index in the plan.
    pub experiment: usize,
    pub name: String,
    pub usual: Margin,
    pub margin: Margin,
    /// The least margin of its time by CUDA events.
    pub whole_kernel_percent: f64,
}

#[derive(Serialize, Deserialize)]
pub struct Claim {
    /// The name that scripts find it by.
    #[serde(default)]
    pub id: String,
    /// Whose claim it is. A stored scorecard's are looked up again, as older ones do not say.
    #[serde(default)]
    pub author: Author,
    pub claim: String,
    pub study: String,
    pub ours: String,
    pub status: ClaimStatus,
    pub note: String,
    /// For a claim of no effect, its status if time is left aside.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outputs_and_masks: Option<ClaimStatus>,
    /// For the headline claim, the meanings that the run ruled out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub excludes: Option<Vec<String>>,
    /// The cases that it rests on, by their indices in the plan.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub experiments: Vec<usize>,
    /// The mutants that it rests on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub by: Vec<usize>,
    /// `None` stands for a figure that is not finite.
    #[serde(flatten)]
    pub figures: BTreeMap<String, Option<f64>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "lowercase")]
pub enum ClaimStatus {
    Holds,
    Differs,
    /// This run cannot settle it.
    #[strum(to_string = "not testable")]
    NotTestable,
}

/// What a run says of one thing that a barrier's class might mean.
#[derive(Serialize, Deserialize)]
pub struct MeaningFinding {
    pub id: String,
    pub hypothesis: String,
    pub status: MeaningSupport,
    /// The mutants that decide it, or would.
    pub by: Vec<usize>,
    /// The mutants that show that the experiment could see it.
    pub controls: Vec<usize>,
    /// The status for each class that it is about.
    pub classes: BTreeMap<String, MeaningSupport>,
    pub note: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "lowercase")]
pub enum MeaningSupport {
    #[strum(to_string = "ruled out")]
    RuledOut,
    Supported,
    Untested,
}

#[derive(Serialize, Deserialize)]
pub struct QuestionAnswer {
    pub question: String,
    pub answer: String,
}

/// The features of some files' code, by target.
#[derive(Default, Serialize, Deserialize)]
pub struct Counted {
    /// The files; none means flipper's own kernels.
    pub libraries: Vec<String>,
    #[serde(serialize_with = "to_names", deserialize_with = "from_names")]
    pub targets: Targets,
}

type Targets = BTreeMap<Target, Features>;

fn to_names<S: Serializer>(targets: &Targets, to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(targets.iter().map(|(key, value)| (key.to_string(), value)))
}

fn from_names<'de, D: Deserializer<'de>>(from: D) -> Result<Targets, D::Error> {
    let named = BTreeMap::<String, Features>::deserialize(from)?.into_iter();
    named
        .map(|(name, value)| Ok((name.parse().map_err(D::Error::custom)?, value)))
        .collect()
}

fn with_authors<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Claim>, D::Error> {
    let mut claims = Vec::<Claim>::deserialize(from)?;
    for claim in &mut claims {
        let mut known = CLAIMS.iter();
        // The first releases gave their claims no ids.
        if let Some(statement) =
            known.find(|known| known.id == claim.id || known.text == claim.claim)
        {
            claim.author = statement.author();
        }
    }
    Ok(claims)
}

impl Claim {
    /// Whether it was measured, and still is not settled.
    pub fn is_inconclusive(&self) -> bool {
        self.status == ClaimStatus::NotTestable && !self.figures.is_empty()
    }

    /// Its status, for a person.
    pub fn standing(&self) -> String {
        match self.is_inconclusive() {
            true => "inconclusive".into(),
            false => self.status.to_string(),
        }
    }
}

impl Counted {
    pub fn titles() -> Vec<&'static str> {
        ["Target"]
            .into_iter()
            .chain(COLUMNS.map(|(title, _)| title))
            .collect()
    }

    pub fn rows(&self) -> impl Iterator<Item = Vec<String>> {
        self.targets.iter().map(|(target, features)| {
            let cells = COLUMNS.map(|(_, feature)| features.get(feature).to_string());
            [target.to_string()].into_iter().chain(cells).collect()
        })
    }
}
