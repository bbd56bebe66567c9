//! The answer to "is this sync needed?", for a mutant that switches one off.
//!
//! A run can show that a sync is needed. It cannot show that one may be deleted, so there is no such answer.

use std::fmt;

use flipper_base::text::amount;
use flipper_code::sync::SyncKind;
use flipper_model::Schedule;
use flipper_stats::{Arm, Conclusion};
use serde::Serialize;

use super::forecast::{forecast, unsearched, warning};
use super::kernel::Original;
use super::limits::Limits;
use super::record::{Ending, Observed, Predicted, Prediction, Trial};
use super::results::{Forecast, MutantResult, SiteResult};
use super::{safety, wording};
use crate::plan::{Backend, Mutant, Rules};
use crate::{Channel, Verdict};

/// What goes with every set of answers.
pub const NO_ADVICE: &str = "No run shows that a sync can be deleted. \"No difference seen\" holds for \
    these inputs, this launch and this machine code, with every other sync in place.";

const IDLE: &str = "it ran, and with these inputs never had lanes to rejoin";

const WARP: u32 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum SyncAnswer {
    /// Without it the results are other ones, or the kernel faults or hangs.
    Needed,
    /// Without it that happens in some legal orders of execution, and not in all.
    Race,
    NoDifferenceSeen,
    /// It ran, and never had lanes to rejoin.
    Idle,
    /// It was tried, by a run that could have missed a difference.
    Undecided,
    NotTried,
}

#[derive(Debug, Serialize)]
pub struct SyncResult {
    /// One for each sync that the mutant switches off.
    pub kinds: Vec<SyncKind>,
    pub answer: SyncAnswer,
    /// Whose runs the answer rests on, if there were any.
    pub shown_by: Option<Backend>,
    pub reason: String,
    pub cost: Option<Cost>,
}

/// How much longer a launch typically takes with the sync than without it.
#[derive(Debug, Serialize)]
pub struct Cost {
    pub estimate: f64,
    pub interval: [f64; 2],
    pub unit: &'static str,
    /// Of the original's time.
    pub percent: f64,
    /// Whether the timing test tells it from nothing.
    pub shown: bool,
}

/// What is known of a mutant, once it has its verdict.
pub struct Facts<'a> {
    pub mutant: &'a Mutant,
    pub result: &'a MutantResult,
    pub observed: &'a Observed,
    pub original: &'a Original<'a>,
    /// What the comparison of its buffers on the GPU leaves open.
    pub limits: Option<&'a Limits>,
    pub backend: Backend,
    pub rules: Rules,
}

/// An answer, and whose runs it rests on.
struct Said {
    answer: SyncAnswer,
    shown_by: Option<Backend>,
    reason: String,
}

impl Said {
    fn by(backend: Backend, answer: SyncAnswer, reason: String) -> Said {
        Said {
            answer,
            shown_by: Some(backend),
            reason,
        }
    }

    fn not_tried(reason: String) -> Said {
        Said {
            answer: SyncAnswer::NotTried,
            shown_by: None,
            reason,
        }
    }
}

impl SyncAnswer {
    pub fn words(self) -> &'static str {
        match self {
            SyncAnswer::Needed => "needed",
            SyncAnswer::Race => "prevents a race",
            SyncAnswer::NoDifferenceSeen => "no difference seen",
            SyncAnswer::Idle => "idle",
            SyncAnswer::Undecided => "undecided",
            SyncAnswer::NotTried => "not tried",
        }
    }
}

impl SyncResult {
    /// For a mutant that has no record.
    pub fn untried(mutant: &Mutant, reason: &str) -> Option<SyncResult> {
        Some(SyncResult {
            kinds: mutant.off.as_ref()?.syncs.clone(),
            answer: SyncAnswer::NotTried,
            shown_by: None,
            reason: reason.into(),
            cost: None,
        })
    }

    pub fn of(facts: &Facts<'_>) -> Option<SyncResult> {
        let kinds = facts.mutant.off.as_ref()?.syncs.clone();
        let Said {
            answer,
            shown_by,
            reason,
        } = match facts.observed.trial {
            Some(_) => facts.launched(),
            None => facts.unlaunched(),
        };
        Some(SyncResult {
            kinds,
            answer,
            shown_by,
            reason,
            cost: facts.cost(),
        })
    }

    pub fn void(&mut self, why: &str) {
        (self.answer, self.shown_by, self.cost) = (SyncAnswer::Undecided, None, None);
        self.reason = format!("the run is void: {why}");
    }
}

/// Such as `2.2% faster without it`, or `3.5 times slower without it`.
impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = amount(self.percent.abs());
        match self.percent {
            _ if !self.shown => f.write_str("no change in time shown"),
            0.0.. => write!(f, "{size}% faster without it"),
            -100.0.. => write!(f, "{size}% slower without it"),
            percent => write!(f, "{:.1} times slower without it", 1.0 - percent / 100.0),
        }
    }
}

impl Facts<'_> {
    fn launched(&self) -> Said {
        let (result, observed) = (self.result, self.observed);
        let gpu = |answer, reason| Said::by(Backend::Gpu, answer, reason);
        let how = wording::differences(&result.differences);
        match result.verdict {
            Verdict::Fault | Verdict::Hang => {
                return gpu(SyncAnswer::Needed, format!("without it: {}", result.reason));
            }
            Verdict::Rejected => return Said::not_tried(result.reason.clone()),
            _ if result
                .channels
                .iter()
                .any(|channel| *channel != Channel::Time) =>
            {
                return gpu(SyncAnswer::Needed, format!("without it {how}"));
            }
            _ => {}
        }
        let trials = || observed.trial.iter().chain([&observed.checks]);
        let launches: usize = trials().map(Trial::mutant_launches).sum();
        let mut loads = trials().flat_map(|trial| trial.of(Arm::Mutant));
        let differed = loads.any(|load| !load.differences.is_empty());
        let on_gpu = match differed {
            true => format!("on the GPU {how}, too seldom to rule out the original"),
            false => format!("the GPU gave the same results in {launches} launches"),
        };
        let mut predictions = observed.model.iter().chain(&observed.fresh_model);
        if let Some((prediction, warning)) = predictions.find_map(|own| Some((own, warning(own)?)))
        {
            let excuse = self
                .excuse(prediction)
                .filter(|_| self.rules.analyses_races());
            let answer = excuse.map_or(SyncAnswer::Race, |_| SyncAnswer::Undecided);
            let reason = format!("{}{}; {on_gpu}", warning.words, excuse.unwrap_or_default());
            return Said::by(Backend::Model, answer, reason);
        }
        if differed {
            return gpu(SyncAnswer::Undecided, on_gpu);
        }
        if self.is_idle() {
            let is_probed = (observed.reach.iter()).any(|reach| reach.met_split().is_some());
            let backend = if is_probed {
                Backend::Gpu
            } else {
                Backend::Model
            };
            return Said::by(backend, SyncAnswer::Idle, format!("{IDLE}; {on_gpu}"));
        }
        if let Some(why) = self.blind_spot().or_else(|| self.blind_spot_on_gpu()) {
            return gpu(SyncAnswer::Undecided, format!("{why}; {on_gpu}"));
        }
        let mut clauses = vec![format!(
            "{on_gpu}, and so did the model under every schedule"
        )];
        if !self.original.model_agrees {
            let inexact =
                "the model's results for the original are not the GPU's, as it approximates";
            clauses.push(inexact.into());
        }
        clauses.extend((observed.model.iter()).filter_map(|own| unsearched(self.mutant, own)));
        clauses.extend(self.limits.into_iter().flat_map(Limits::on_results));
        gpu(SyncAnswer::NoDifferenceSeen, clauses.join("; "))
    }

    fn unlaunched(&self) -> Said {
        // What orders two accesses does not turn on the last bits of a result.
        let has_race = |own: &&Prediction| self.rules.analyses_races() && own.conflict.is_some();
        let racing = self.observed.model.as_ref().filter(has_race);
        let Some(prediction) = self.trusted_prediction().or(racing) else {
            return Said::not_tried(self.with_model_failure());
        };
        let model = |answer, reason| Said::by(Backend::Model, answer, reason);
        if let Some(warning) = warning(prediction) {
            return self.wrong_in_model(prediction, warning.words);
        }
        if self.backend == Backend::Gpu {
            return Said::not_tried(self.result.reason.clone());
        }
        if let Some(risk) = self.mutant.risk() {
            return model(SyncAnswer::Undecided, risk.into());
        }
        if self.is_idle() {
            return model(SyncAnswer::Idle, IDLE.into());
        }
        if let Some(why) = self.blind_spot() {
            return model(SyncAnswer::Undecided, why);
        }
        let mut clauses = vec!["the model gives the same results under every schedule".to_owned()];
        clauses.extend(Limits::of_comparisons(self.original.experiment));
        model(SyncAnswer::NoDifferenceSeen, clauses.join("; "))
    }

    /// For a mutant that was not launched, and of which the model gives this warning.
    fn wrong_in_model(&self, prediction: &Prediction, warning: String) -> Said {
        let model = |answer, reason| Said::by(Backend::Model, answer, reason);
        let ends_well = |run: &Predicted| match run.end {
            Ending::Finished => self.may_be_order(run),
            Ending::Unmodelled(_) => true,
            Ending::Hang(_) | Ending::Fault(_) => false,
        };
        let answer = match prediction.runs.iter().any(ends_well) {
            true => SyncAnswer::Race,
            false => SyncAnswer::Needed,
        };
        let Forecast {
            verdict, reason, ..
        } = forecast(self.mutant, prediction);
        let found = match verdict {
            Verdict::PredictedHang => format!("without it the model hangs: {reason}"),
            Verdict::PredictedFault => format!("without it the model faults: {reason}"),
            Verdict::PredictedEffect => match &prediction.conflict {
                Some(race) => format!("without it {race}; so in the model, {reason}"),
                None => format!("without it, in the model, {reason}"),
            },
            _ => warning,
        };
        match (self.excuse(prediction), self.backend) {
            (Some(excuse), _) => model(SyncAnswer::Undecided, format!("{found}{excuse}")),
            (None, Backend::Gpu) if safety::finished(prediction) => {
                let why = &self.result.reason;
                model(answer, format!("{found}; not launched, as {why}"))
            }
            (None, Backend::Gpu) => model(answer, format!("not launched, as {found}")),
            (None, Backend::Model) => model(answer, found),
        }
    }

    /// Whether the run differs only in buffers in which the original differs from itself.
    fn may_be_order(&self, run: &Predicted) -> bool {
        let unsteady = &self.original.unsteady;
        (run.differences.iter()).all(|difference| unsteady.contains(&difference.buffer))
    }

    /// What to add if the mutant has no race of its own, and its differences may be of order.
    fn excuse(&self, prediction: &Prediction) -> Option<&'static str> {
        let may_be_order = safety::finished(prediction)
            && prediction.conflict.is_none()
            && prediction.runs.iter().all(|run| self.may_be_order(run));
        may_be_order.then_some(match self.original.races() {
            [] => {
                "; but there the original too depends on the schedule, so it needs a `[[compare]]` or a `tolerance`"
            }
            _ => "; but the original has a race of its own, so mend that first",
        })
    }

    /// Why it was withheld, after what kept the model from the original.
    fn with_model_failure(&self) -> String {
        let reason = &self.result.reason;
        match self.original.model.as_ref().map(|model| &model.end) {
            Some(Ending::Unmodelled(cause)) if self.backend == Backend::Gpu => {
                format!("the model cannot run the kernel: {cause}; so {reason}")
            }
            _ => reason.clone(),
        }
    }

    /// The model's runs of the mutant, if its runs of the original stand for the backend's.
    fn trusted_prediction(&self) -> Option<&Prediction> {
        let rehearsal = self.original.rehearsal(self.observed.model.as_ref())?;
        (rehearsal.is_faithful || self.backend == Backend::Model).then_some(rehearsal.prediction)
    }

    /// Its block barriers, warp syncs and BSYNCs. A BREAK that no lane takes leaves its region as
    /// much in use.
    fn waits(&self) -> impl Iterator<Item = &SiteResult> {
        (self.result.sites.iter()).filter(|site| site.is_join || !site.needs_split)
    }

    /// Whether it ran, and lanes never came apart to it. A warp sync also orders memory, so that
    /// must have been looked into.
    fn is_idle(&self) -> bool {
        let is_apart_never = |site: &SiteResult| {
            site.is_join && (site.ran == Some(false) || site.met_split == Some(false))
        };
        let only_rejoins = self.mutant.drops_only(SyncKind::Region);
        self.rules.analyses_races()
            && self
                .waits()
                .any(|site| site.ran == Some(true) && !is_skipped(site))
            && self.waits().all(is_apart_never)
            && (only_rejoins || self.unanalysed().is_none())
    }

    /// Why the model's search for a race does not clear the launch, if it does not.
    fn unanalysed(&self) -> Option<String> {
        let has_all_runs = |prediction: &&Prediction| {
            let finished = (prediction.runs.iter()).filter(|run| run.end == Ending::Finished);
            finished.count() >= Schedule::ALL.len()
        };
        let Some(prediction) = self.trusted_prediction().filter(has_all_runs) else {
            return Some("the model could not look for a race under every schedule".into());
        };
        let is_unreached = prediction.coverage.iter().all(|site| site.issued == 0);
        match prediction.sampled {
            Some(sampled) if is_unreached && !sampled.by_path => Some(format!(
                "the model ran {sampled}, and none of those reaches it"
            )),
            _ if !self.rules.analyses_races() => None,
            Some(sampled) if !sampled.by_path && !self.observed.screened => Some(format!(
                "the model looked for a race only in {sampled}; a larger --model-budget, or a smaller launch, lets it cover the rest"
            )),
            Some(sampled) if !sampled.by_path => {
                Some(format!("it was only screened, on {sampled}"))
            }
            _ if !prediction.searched => {
                Some("the launch touches too much memory for the model to look for a race".into())
            }
            _ => prediction.dropped_load.as_ref().map(|race| {
                format!(
                    "{race}, which is probably harmless, as those threads drop the loaded value"
                )
            }),
        }
    }

    /// Why the model's runs, or a GPU's, could not have shown a difference.
    fn blind_spot(&self) -> Option<String> {
        let (sites, experiment) = (&self.result.sites, self.original.experiment);
        let is_live = |site: &SiteResult| {
            site.ran == Some(true) && (!site.needs_split || site.met_split == Some(true))
        };
        let has_bar = self.mutant.drops_block_barrier();
        let is_racy = !self.original.races().is_empty();
        Some(if !self.original.compares() {
            "no buffer is observed as `output` or `mask`".into()
        } else if let Some(why) = self.unanalysed() {
            why
        } else if has_bar && experiment.block.iter().product::<u32>() <= WARP {
            "a block has only one warp, so it had no other to wait for".into()
        } else if self.waits().any(is_skipped) {
            "with these inputs its guard is never true, so the original skips it too".into()
        } else if !sites.iter().any(is_live) || !self.waits().all(is_live) {
            let reach = wording::reach(sites, Rules::CURRENT);
            format!("these inputs give it nothing to do: {reach}")
        } else if is_racy && !self.mutant.drops_only(SyncKind::BlockBarrier) {
            "the original has a race, which may stay hidden only while its lanes stay together"
                .into()
        } else {
            return None;
        })
    }

    fn blind_spot_on_gpu(&self) -> Option<String> {
        let (Some(evidence), Some(limits)) = (&self.result.evidence, self.limits) else {
            return Some("it was only screened".into());
        };
        if !evidence.delivered.holds() {
            Some(evidence.delivered.detail.clone())
        } else if let Some(name) = limits.unobserved_differ.first() {
            Some(format!("`{name}` differs without it, but is not observed"))
        } else if let Some(why) = &self.observed.unchecked {
            Some(format!("it was not given fresh inputs: {why}"))
        } else {
            (!self.result.same_results).then(|| evidence.equivalent.detail.clone())
        }
    }

    fn cost(&self) -> Option<Cost> {
        let result = self.result;
        let is_delivered = result.evidence.as_ref()?.delivered.holds();
        let is_timed = result.sites.iter().any(|result| result.site.timed);
        let timing = result
            .timing
            .as_ref()
            .filter(|_| is_delivered && is_timed)?;
        // Adding 0 turns -0 into 0.
        let saved = |shift: f64| -shift + 0.0;
        Some(Cost {
            estimate: saved(timing.estimate),
            interval: [timing.interval[1], timing.interval[0]].map(saved),
            unit: self.original.experiment.unit(),
            percent: 100.0 * saved(timing.estimate) / timing.original.max(f64::MIN_POSITIVE),
            shown: timing.conclusion == Conclusion::Effect && timing.p_shift <= timing.threshold,
        })
    }
}

/// Whether the original came to it, but never with its guard true.
fn is_skipped(site: &SiteResult) -> bool {
    site.coverage.iter().any(|seen| seen.idle_in_original)
}
