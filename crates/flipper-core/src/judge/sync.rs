//! The answer to "is this sync needed?", for a mutant that switches one off.
//!
//! A run can show that a sync is needed. It cannot show that one may be deleted, so there is no such answer.

use flipper_base::text::{amount, count};
use flipper_code::sync::Kind;
use flipper_model::Schedule;
use flipper_stats::{Arm, Conclusion};
use serde::Serialize;

use super::forecast::{forecast, unsearched, warning};
use super::kernel::Original;
use super::limits::Limits;
use super::record::{Ending, Observed, Predicted, Prediction};
use super::results::{MutantResult, SiteResult};
use super::{safety, wording};
use crate::plan::{Backend, Mutant, Rules};
use crate::{Channel, Verdict};

/// What goes with every set of answers.
pub const NO_ADVICE: &str = "No run shows that a sync can be deleted. \"No difference seen\" holds for \
    these inputs, this launch and this machine code, with every other sync in place.";

const WARP: u32 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Answer {
    /// Without it the results are other ones, or the kernel faults or hangs.
    Needed,
    /// Without it that happens in some legal orders of execution, and not in all.
    Race,
    NoDifferenceSeen,
    /// It was tried, by a run that could have missed a difference.
    Undecided,
    NotTried,
}

#[derive(Debug, Serialize)]
pub struct SyncResult {
    /// One for each sync that the mutant switches off.
    pub kinds: Vec<Kind>,
    pub answer: Answer,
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
}

type Said = (Answer, Option<Backend>, String);

impl Answer {
    pub fn words(self) -> &'static str {
        match self {
            Answer::Needed => "needed",
            Answer::Race => "a race",
            Answer::NoDifferenceSeen => "no difference seen",
            Answer::Undecided => "undecided",
            Answer::NotTried => "not tried",
        }
    }
}

impl SyncResult {
    /// For a mutant that has no record.
    pub fn untried(mutant: &Mutant, reason: &str) -> Option<SyncResult> {
        Some(SyncResult {
            kinds: mutant.off.as_ref()?.syncs.clone(),
            answer: Answer::NotTried,
            shown_by: None,
            reason: reason.into(),
            cost: None,
        })
    }

    pub fn of(facts: &Facts<'_>) -> Option<SyncResult> {
        let kinds = facts.mutant.off.as_ref()?.syncs.clone();
        let (answer, shown_by, reason) = match facts.observed.trial {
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
        (self.answer, self.shown_by, self.cost) = (Answer::Undecided, None, None);
        self.reason = format!("the run is void: {why}");
    }

    /// Such as `block barrier`, or `3 syncs together`.
    pub fn subject(&self) -> String {
        match self.kinds[..] {
            [only] => only.noun().into(),
            _ => format!("{} together", count(self.kinds.len(), "sync")),
        }
    }

    pub fn cost_in_words(&self) -> String {
        let Some(cost) = &self.cost else {
            return "not timed".into();
        };
        let [low, high] = cost.interval.map(amount);
        let (estimate, unit) = (amount(cost.estimate), cost.unit);
        match cost.shown {
            true => format!(
                "{estimate} {unit} [{low}, {high}], {}%",
                amount(cost.percent)
            ),
            false => format!("none shown: [{low}, {high}] {unit}"),
        }
    }
}

impl Facts<'_> {
    fn launched(&self) -> Said {
        let (result, observed) = (self.result, self.observed);
        let gpu = |answer, reason| (answer, Some(Backend::Gpu), reason);
        let how = wording::differences(&result.differences);
        match result.verdict {
            Verdict::Fault | Verdict::Hang => {
                return gpu(Answer::Needed, format!("without it: {}", result.reason));
            }
            Verdict::Rejected => return (Answer::NotTried, None, result.reason.clone()),
            _ if result.channels.iter().any(|it| *it != Channel::Time) => {
                return gpu(Answer::Needed, format!("without it {how}"));
            }
            _ => {}
        }
        let trials = || observed.trial.iter().chain([&observed.checks]);
        let launches: usize = trials().map(|it| it.mutant_launches()).sum();
        let mut loads = trials().flat_map(|it| it.of(Arm::Mutant));
        let differed = loads.any(|it| !it.differences.is_empty());
        let on_gpu = match differed {
            true => format!("on the GPU {how}, too seldom to rule out the original"),
            false => format!("the GPU gave the same results in {launches} launches"),
        };
        let mut predictions = observed.model.iter().chain(&observed.fresh_model);
        if let Some((found, _)) = predictions.find_map(warning) {
            let reason = format!("{found}; {on_gpu}");
            return (Answer::Race, Some(Backend::Model), reason);
        }
        match self.blind_spot().or_else(|| self.blind_spot_on_gpu()) {
            _ if differed => gpu(Answer::Undecided, on_gpu),
            Some(why) => gpu(Answer::Undecided, format!("{why}; {on_gpu}")),
            None => {
                let same = format!("{on_gpu}, and so did the model under every schedule");
                let open = self.limits.into_iter().flat_map(Limits::on_results);
                let part = (observed.model.iter()).filter_map(|it| unsearched(self.mutant, it));
                let inexact = (!self.original.model_agrees).then(|| {
                    "the model's results for the original are not the GPU's, as it approximates"
                        .into()
                });
                let clauses =
                    Vec::from_iter([same].into_iter().chain(inexact).chain(part).chain(open));
                gpu(Answer::NoDifferenceSeen, clauses.join("; "))
            }
        }
    }

    fn unlaunched(&self) -> Said {
        let untried = (Answer::NotTried, None, self.result.reason.clone());
        let risk = self.mutant.off.as_ref().and_then(|it| it.risk.as_ref());
        let Some(prediction) = self.trusted_prediction() else {
            return (Answer::NotTried, None, self.with_model_failure());
        };
        let model = |answer, reason| (answer, Some(Backend::Model), reason);
        if warning(prediction).is_some() {
            let ends_well = |run: &Predicted| match run.end {
                Ending::Finished => run.differences.is_empty(),
                Ending::Unmodelled(_) => true,
                Ending::Hang(_) | Ending::Fault(_) => false,
            };
            let answer = match prediction.runs.iter().any(ends_well) {
                true => Answer::Race,
                false => Answer::Needed,
            };
            let forecast = forecast(self.mutant, prediction);
            let found = match forecast.verdict {
                Verdict::PredictedHang => {
                    format!("without it the model hangs: {}", forecast.reason)
                }
                Verdict::PredictedFault => {
                    format!("without it the model faults: {}", forecast.reason)
                }
                Verdict::PredictedEffect => {
                    format!("without it, in the model, {}", forecast.reason)
                }
                _ => warning(prediction).map(|it| it.0).unwrap_or_default(),
            };
            return match self.backend {
                _ if self.may_be_order(prediction) => model(
                    Answer::Undecided,
                    format!(
                        "{found}; but there the original too depends on the schedule, so it needs a `[[compare]]` or a `tolerance`"
                    ),
                ),
                Backend::Gpu if safety::finished(prediction) => model(
                    answer,
                    format!("{found}; not launched, as {}", self.result.reason),
                ),
                Backend::Gpu => model(answer, format!("not launched, as {found}")),
                Backend::Model => model(answer, found),
            };
        }
        match (self.backend, risk.cloned().or_else(|| self.blind_spot())) {
            (Backend::Gpu, _) => untried,
            (Backend::Model, Some(why)) => model(Answer::Undecided, why),
            (Backend::Model, None) => {
                let same = "the model gives the same results under every schedule".to_owned();
                let open = Limits::of_comparisons(self.original.experiment);
                let clauses = Vec::from_iter([same].into_iter().chain(open));
                model(Answer::NoDifferenceSeen, clauses.join("; "))
            }
        }
    }

    /// Whether the mutant differs only in buffers in which the original differs from itself.
    fn may_be_order(&self, prediction: &Prediction) -> bool {
        let mut differences = prediction.runs.iter().flat_map(|run| &run.differences);
        safety::finished(prediction)
            && prediction.conflict.is_none()
            && differences.all(|it| self.original.unsteady.contains(&it.buffer))
    }

    /// Why it was withheld, after what kept the model from the original.
    fn with_model_failure(&self) -> String {
        let reason = &self.result.reason;
        match self.original.model.as_ref().map(|it| &it.end) {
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

    /// Why the model's runs, or a GPU's, could not have shown a difference.
    fn blind_spot(&self) -> Option<String> {
        let (sites, experiment) = (&self.result.sites, self.original.experiment);
        let is_live = |site: &SiteResult| {
            site.ran == Some(true) && (!site.needs_split || site.met_split == Some(true))
        };
        let is_idle = |site: &SiteResult| site.coverage.iter().any(|it| it.idle_in_original);
        // A BREAK that no lane takes leaves its region as much in use.
        let joins = sites.iter().filter(|it| it.is_join || !it.needs_split);
        let has_bar = self.mutant.drops_block_barrier();
        let has_all_runs = |it: &Prediction| {
            let finished = it.runs.iter().filter(|run| run.end == Ending::Finished);
            finished.count() >= Schedule::ALL.len()
        };
        let missed = |it: &Prediction| {
            let is_unreached = it.coverage.iter().all(|site| site.issued == 0);
            it.sampled.filter(|_| is_unreached)
        };
        Some(if !self.original.compares() {
            "no buffer is observed as `output` or `mask`".into()
        } else if !self.trusted_prediction().is_some_and(has_all_runs) {
            "the model could not look for a race under every schedule".into()
        } else if let Some(sampled) = self.trusted_prediction().and_then(missed) {
            format!("the model ran {sampled}, and none of those reaches it")
        } else if has_bar && experiment.block.iter().product::<u32>() <= WARP {
            "a block has only one warp, so it had no other to wait for".into()
        } else if joins.clone().any(is_idle) {
            "with these inputs its guard is never true, so the original skips it too".into()
        } else if !sites.iter().any(is_live) || !joins.clone().all(is_live) {
            let reach = wording::reach(sites, Rules::CURRENT);
            format!("these inputs give it nothing to do: {reach}")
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
        let is_timed = result.sites.iter().any(|it| it.site.timed);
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
