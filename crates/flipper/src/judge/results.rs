//! The result of a run: `verdicts.json`, and what `--json` prints.

use flipper_stats::Timing;
use serde::Serialize;

use crate::judge::record::{Coverage, Ending, Environment};
use crate::plan::{Backend, Mutant, Shard, Site};
use crate::spec::Case;
use crate::types::Verdict;
use crate::types::buffer::Difference;
use crate::types::error::Exit;

#[derive(Debug, Serialize)]
pub struct Results {
    pub format: u32,
    pub backend: Backend,
    pub shard: Option<Shard>,
    /// As it was before the first launch.
    pub environment: Option<Environment>,
    pub exit: Exit,
    /// The limits of the result, which go wherever it is quoted.
    pub notes: Vec<String>,
    pub experiments: Vec<ExperimentResult>,
    pub mutants: Vec<MutantResult>,
}

#[derive(Debug, Serialize)]
pub struct ExperimentResult {
    pub name: String,
    pub case: Case,
    pub kernel: String,
    pub target: String,
    /// Why nothing measured here can be relied on.
    pub void: Option<String>,
    /// The original's median time, the margin and their unit. The model gives none.
    pub time: Option<f64>,
    pub margin: Option<f64>,
    pub unit: Option<&'static str>,
    pub quiet: Option<Timing>,
    /// The last attempt at the sensitivity control.
    pub planted: Option<Timing>,
    pub model: Option<BaselineInModel>,
}

#[derive(Clone, Debug, Serialize)]
pub struct BaselineInModel {
    /// `finished` if it did under any schedule.
    pub end: Ending,
    pub instructions: u64,
    /// The mean number of lanes that an instruction was issued for.
    pub active_lanes: f64,
    pub approximate: bool,
    /// How other schedules' results differ.
    pub schedule_dependence: Option<String>,
    /// How its result differs from the GPU's.
    pub disagreement: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct MutantResult {
    pub id: usize,
    pub experiment: usize,
    pub mutation: String,
    pub verdict: Verdict,
    pub reason: String,
    pub expect: Option<Verdict>,
    /// Whether the verdict is the expected one. Only a GPU can settle that.
    pub met: Option<bool>,
    /// Where an effect showed: `output`, `mask` or `time`.
    pub channels: Vec<&'static str>,
    pub differences: Vec<Difference>,
    pub timing: Option<Timing>,
    pub bound: Option<Bound>,
    pub evidence: Option<Evidence>,
    pub model: Option<Forecast>,
    pub sites: Vec<SiteResult>,
}

/// What a `no-effect` claims.
#[derive(Debug, Serialize)]
pub struct Bound {
    /// The typical time changed by less than this.
    pub margin: f64,
    pub unit: &'static str,
    /// How many of the mutant's launches gave the original's outputs and masks.
    pub launches: usize,
    /// The offsets of the sites that it covers, and of the rest.
    pub covers: Vec<u32>,
    pub leaves_out: Vec<u32>,
}

#[derive(Debug, Serialize)]
pub struct Evidence {
    pub delivered: Piece,
    pub reached: Piece,
    pub sensitive: Piece,
    pub quiet: Piece,
    pub equivalent: Piece,
}

#[derive(Clone, Debug, Serialize)]
pub struct Piece {
    pub holds: bool,
    pub detail: String,
}

/// The model's verdict on a mutant.
#[derive(Clone, Debug, Serialize)]
pub struct Forecast {
    pub verdict: Verdict,
    pub reason: String,
    pub schedule_dependent: bool,
    /// How the GPU contradicted it.
    pub disagreement: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct SiteResult {
    #[serde(flatten)]
    pub site: Site,
    pub ran: Option<bool>,
    /// What `ran` rests on.
    pub shown_by: Option<Backend>,
    /// In the model: whether a barrier or sync had lanes to rejoin, or else whether the warp was split.
    pub split: Option<bool>,
    pub coverage: Option<Coverage>,
}

impl Piece {
    pub fn new(holds: bool, detail: impl Into<String>) -> Piece {
        Piece {
            holds,
            detail: detail.into(),
        }
    }
}

impl Evidence {
    /// Why this is not enough for `no-effect`, if it is not. Every `no-effect` passes through here.
    pub fn shortfall(&self, stand_in: bool) -> Option<String> {
        let missing = self.pieces().into_iter().filter(|(_, piece)| !piece.holds);
        let missing: Vec<String> = missing
            .map(|(name, piece)| format!("not {name}: {}", piece.detail))
            .collect();
        if !missing.is_empty() {
            return Some(missing.join("; "));
        }
        stand_in.then(|| "all five pieces hold, but a stand-in driver is not hardware".into())
    }

    /// Whether the sensitivity control is all that keeps this from showing no effect.
    pub fn lacks_only_sensitivity(&self) -> bool {
        self.pieces()
            .iter()
            .all(|(name, piece)| piece.holds == (*name != "sensitive"))
    }

    pub fn pieces(&self) -> [(&'static str, &Piece); 5] {
        [
            ("delivered", &self.delivered),
            ("reached", &self.reached),
            ("sensitive", &self.sensitive),
            ("quiet", &self.quiet),
            ("equivalent", &self.equivalent),
        ]
    }
}

impl MutantResult {
    /// A result with no measurement behind it.
    pub fn bare(mutant: &Mutant, verdict: Verdict, reason: String) -> MutantResult {
        let site = |site: &Site| SiteResult {
            site: site.clone(),
            ran: None,
            shown_by: None,
            split: None,
            coverage: None,
        };
        MutantResult {
            id: mutant.id,
            experiment: mutant.experiment,
            mutation: mutant.mutation.clone(),
            verdict,
            reason,
            expect: mutant.expect,
            met: None,
            channels: Vec::new(),
            differences: Vec::new(),
            timing: None,
            bound: None,
            evidence: None,
            model: None,
            sites: mutant.sites.iter().map(site).collect(),
        }
    }
}

impl SiteResult {
    /// Whether lanes wait for each other here.
    pub fn is_join(&self) -> bool {
        ["BSYNC", "WARPSYNC"].contains(&crate::code::listing::opcode(&self.site.before_text))
    }

    /// Takes what the model saw of this site.
    pub fn cover(&mut self, coverage: &Coverage) {
        (self.ran, self.shown_by) = (Some(self.site.ran_in(coverage)), Some(Backend::Model));
        self.split = Some(match self.is_join() {
            // A join that the mutant switches off merges nothing, though it is reached split.
            true if coverage.enabled > 0 => coverage.joined > 0,
            _ => coverage.split > 0,
        });
        self.coverage = Some(coverage.clone());
    }
}

/// Whether the warp was split at the sites that ran, where that is known.
/// If some are joins, they alone say: a BSSY runs before the warp splits.
pub fn was_split(sites: &[SiteResult]) -> Option<bool> {
    let ran = || sites.iter().filter(|site| site.ran == Some(true));
    let joins = ran().any(SiteResult::is_join);
    ran()
        .filter(|site| site.is_join() == joins)
        .filter_map(|site| site.split)
        .max()
}
