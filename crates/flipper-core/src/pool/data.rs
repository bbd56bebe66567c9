//! `pool.json`: what many bundles say together. A bundle is known by its `number`, from 1.

use std::collections::BTreeMap;
use std::fmt::Display;

use crate::plan::Rules;
use crate::{Ground, Verdict};
use serde::{Deserialize, Serialize};
use strum::Display;

use crate::claims::{Author, ClaimStatus, MeaningSupport, Needs, Statement};

pub const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Pool {
    pub format: u32,
    /// The release that pooled them.
    pub flipper: String,
    pub bundles: Vec<Member>,
    pub claims: Vec<Question<ClaimStatus>>,
    pub meanings: Vec<Question<MeaningSupport>>,
    pub chips: Vec<Chip>,
    pub disagreements: Vec<Disagreement>,
    pub spread: Vec<Spread>,
    pub histories: Vec<CardHistory>,
    pub mutants: Vec<PooledMutant>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Member {
    pub number: usize,
    /// Its folder, as it was given.
    pub bundle: String,
    pub kind: MemberKind,
    pub ground: Ground,
    /// The GPU's product name, or what stood in for one.
    pub gpu: String,
    /// The GPU's, or on the model the code's.
    pub architecture: String,
    /// Whether that has barrier classes, as Blackwell does.
    pub has_classes: bool,
    /// An alias for each GPU's UUID. A search records none.
    pub cards: Vec<String>,
    pub driver: Option<String>,
    pub time: Option<String>,
    pub flipper: String,
    /// The rules that judged it. A search has no verdicts.
    pub rules: Option<Rules>,
    /// The built-in experiments that it holds.
    pub experiments: Vec<String>,
    /// How many of its cases are void.
    pub voids: usize,
    pub search: Option<PooledSearch>,
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum MemberKind {
    Replication,
    Run,
    Audit,
    Search,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PooledSearch {
    pub seed: u64,
    pub changes: String,
    pub programs: usize,
    pub joins_split: usize,
    pub compared: usize,
    pub summary: String,
    /// Whether it compared something, and left no difference unconfirmed.
    pub is_conclusive: bool,
    pub findings: Vec<String>,
}

/// A claim of the study, or something that a barrier's class might mean.
#[derive(Serialize, Deserialize)]
pub struct Question<S> {
    pub id: String,
    pub statement: String,
    pub study: Option<String>,
    pub needs: Needs,
    /// One for each bundle, in their order.
    pub results: Vec<MemberAnswer<S>>,
    /// One for each architecture on which it is settled.
    pub standings: Vec<ClaimStanding<S>>,
}

#[derive(Serialize, Deserialize)]
pub struct MemberAnswer<S> {
    pub number: usize,
    pub bundle: String,
    /// Never a settled one unless it `counts`.
    pub status: S,
    /// Whether the bundle ran on what the question needs.
    pub counts: bool,
    /// Whether it holds only some of the claim's experiments.
    pub partial: bool,
    pub ours: String,
    pub note: String,
    pub figures: BTreeMap<String, Option<f64>>,
}

#[derive(Serialize, Deserialize)]
pub struct ClaimStanding<S> {
    /// `None` for a question about code.
    pub architecture: Option<String>,
    /// More than one is a disagreement.
    pub sides: Vec<Camp<S>>,
}

#[derive(Serialize, Deserialize)]
pub struct Camp<S> {
    pub status: S,
    pub bundles: Vec<usize>,
}

#[derive(Serialize, Deserialize)]
pub struct Chip {
    pub architecture: String,
    pub family: String,
    pub has_classes: bool,
    /// Those from hardware. With none, nobody has run it.
    pub bundles: Vec<usize>,
}

#[derive(Serialize, Deserialize)]
pub struct Disagreement {
    /// The claim's or meaning's id. A mutant has none.
    pub id: Option<String>,
    pub subject: String,
    /// Whether it lies between architectures, where both sides may be right.
    pub across_architectures: bool,
    /// Each side's status comes with its architecture.
    pub sides: Vec<Camp<String>>,
}

/// One figure, on the cards of one architecture.
#[derive(Serialize, Deserialize)]
pub struct Spread {
    pub architecture: String,
    pub subject: String,
    /// Each card's median over its bundles.
    pub cards: BTreeMap<String, f64>,
    pub low: f64,
    pub high: f64,
    /// For a mutant's shift, the narrowest margin that it was held to, and their unit.
    pub margin: Option<(f64, String)>,
}

impl Spread {
    pub fn in_margins(&self) -> f64 {
        (self.high - self.low) / self.margin.as_ref().map_or(1.0, |(margin, _)| *margin)
    }
}

/// One card's audits, oldest first.
#[derive(Serialize, Deserialize)]
pub struct CardHistory {
    pub card: String,
    pub audits: Vec<Audited>,
}

#[derive(Serialize, Deserialize)]
pub struct Audited {
    pub number: usize,
    pub driver: Option<String>,
    /// Against the audit before.
    pub change: HistoryStep,
    pub summary: String,
    /// The first few checks that found drift, or were inconclusive.
    pub checks: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum HistoryStep {
    First,
    #[strum(to_string = "no drift")]
    NoDrift,
    Drift,
    Contradicted,
    Inconclusive,
    Void,
}

/// The same words in the same cubin and launch, on the hardware of one architecture.
#[derive(Serialize, Deserialize)]
pub struct PooledMutant {
    pub architecture: String,
    /// The built-in experiment, and its title.
    pub experiment: String,
    pub title: String,
    pub name: String,
    /// Whether it flips the class bits of a chip that has no classes.
    pub is_negative_control: bool,
    /// Whether it is expected to have an effect. The pools of 0.1.2 do not say.
    #[serde(default)]
    pub is_positive_control: bool,
    pub results: Vec<Judged>,
}

#[derive(Serialize, Deserialize)]
pub struct Judged {
    pub number: usize,
    /// Its id in that bundle.
    pub mutant: usize,
    pub verdict: Verdict,
    pub shift: Option<Shift>,
}

/// Of the typical time.
#[derive(Serialize, Deserialize)]
pub struct Shift {
    pub estimate: f64,
    pub interval: [f64; 2],
    pub margin: f64,
    pub unit: String,
}

/// A claim's status, or a meaning's.
pub trait Settlement: Copy + PartialEq + Display {
    /// That of a bundle which cannot speak to it.
    const SILENT: Self;
    /// The one that agrees with the study, and the one that does not.
    const SETTLED: [Self; 2];
}

impl Settlement for ClaimStatus {
    const SILENT: ClaimStatus = ClaimStatus::NotTestable;
    const SETTLED: [ClaimStatus; 2] = [ClaimStatus::Holds, ClaimStatus::Differs];
}

impl Settlement for MeaningSupport {
    const SILENT: MeaningSupport = MeaningSupport::Untested;
    const SETTLED: [MeaningSupport; 2] = [MeaningSupport::RuledOut, MeaningSupport::Supported];
}

impl Question<ClaimStatus> {
    pub fn author(&self) -> Author {
        Statement::with_id(&self.id)
            .map(Statement::author)
            .unwrap_or_default()
    }
}

impl Member {
    /// Why it cannot speak to a question, if it cannot.
    pub fn shortfall(&self, needs: Needs) -> Option<&'static str> {
        match (needs, self.ground) {
            (Needs::Code, _) => None,
            (_, Ground::Model) => Some("The CPU model is not hardware."),
            (_, Ground::StandIn) => Some("A stand-in driver is not hardware."),
            (Needs::Blackwell, _) if !self.has_classes => Some("This GPU has no barrier classes."),
            _ => None,
        }
    }

    pub fn has_older_rules(&self) -> bool {
        self.rules.is_some_and(|rules| !rules.needs_site_controls())
    }

    /// Such as `NVIDIA H200 (sm_90)`.
    pub fn machine(&self) -> String {
        format!("{} ({})", self.gpu, self.architecture)
    }
}

impl Pool {
    pub fn member(&self, number: usize) -> &Member {
        &self.bundles[number - 1]
    }

    /// Whether every number in it is a bundle's.
    pub fn is_whole(&self) -> bool {
        fn numbers<S>(all: &[Question<S>]) -> impl Iterator<Item = &usize> {
            let standings = all.iter().flat_map(|question| &question.standings);
            let sides = standings.flat_map(|standing| &standing.sides);
            let answers = all.iter().flat_map(|question| &question.results);
            (answers.map(|answer| &answer.number)).chain(sides.flat_map(|side| &side.bundles))
        }
        let audits = self.histories.iter().flat_map(|history| &history.audits);
        let judged = self.mutants.iter().flat_map(|mutant| &mutant.results);
        let sides = self.disagreements.iter().flat_map(|dispute| &dispute.sides);
        (numbers(&self.claims).chain(numbers(&self.meanings)))
            .chain(self.bundles.iter().map(|member| &member.number))
            .chain(self.chips.iter().flat_map(|chip| &chip.bundles))
            .chain(sides.flat_map(|side| &side.bundles))
            .chain(audits.map(|audit| &audit.number))
            .chain(judged.map(|judged| &judged.number))
            .all(|number| (1..=self.bundles.len()).contains(number))
    }
}
