//! One answer for a captured program, from the results of its kernels.

mod sentence;

use std::collections::HashSet;

use flipper_code::names::short;
use flipper_stats::{LOOKS, decide_series};
use serde::Serialize;
use strum::Display;

use super::evidence::State;
use super::outcome::{End, Gap};
use super::replay;
use super::results::{ExperimentResult, MutantResult, Results};
use super::sync::SyncAnswer;
use crate::plan::Plan;
use crate::recording::{Barriers, Replay, Writes};
use crate::{Channel, Verdict};

#[derive(Debug, Serialize)]
pub struct ProgramResult {
    pub sentence: String,
    /// The share of the program's GPU time that the covered kernels take, if the capture has times.
    pub time_share: Option<f64>,
    /// `None` if nothing differed and no kernel is covered.
    pub outputs_equal: Option<bool>,
    /// In the summed time of the covered kernels. With barriers switched off, for the idle ones.
    pub change_percent: Option<TimeChange>,
    pub barriers: BarrierCounts,
    /// The rest of the time: kernels with nothing to change, and those that are not covered.
    pub unchanged_share: Option<f64>,
    pub uncovered_share: Option<f64>,
    /// Where barriers were switched off, how many got each answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answers: Option<BarrierAnswers>,
    /// One for each experiment.
    pub kernels: Vec<KernelResult>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct TimeChange {
    pub estimate: f64,
    /// It holds the true change in 97% of runs.
    pub interval: [f64; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct BarrierCounts {
    pub total: usize,
    pub ran: usize,
    pub split: usize,
    /// Of so many it is not known whether they ran.
    pub unknown: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct BarrierAnswers {
    /// Without it the results differ, always or in some legal order of execution.
    pub needed: usize,
    pub no_difference_seen: usize,
    /// It never ran, or never had lanes to rejoin.
    pub idle: usize,
    pub undecided: usize,
}

#[derive(Debug, Serialize)]
pub struct KernelResult {
    pub name: String,
    /// Its part of its kernel's share of the time, which several recorded launches divide.
    pub share: Option<f64>,
    #[serde(flatten)]
    pub standing: KernelStanding,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "status", content = "reason", rename_all = "kebab-case")]
pub enum KernelStanding {
    /// It has no mutant, as a rule because it has no convergence barrier.
    Unchanged,
    /// Results and time are the original's, and no changed barrier had lanes to rejoin.
    Idle,
    /// The same, though some had, or the change was not to barriers.
    Same,
    TimeDiffers,
    ResultsDiffer,
    NotCovered(Lack),
}

/// Why a kernel adds nothing to the program's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Display)]
#[serde(rename_all = "kebab-case")]
pub enum Lack {
    #[strum(to_string = "no longer replays as recorded")]
    ReplayDiffers,
    #[strum(to_string = "refused")]
    Refused,
    #[strum(to_string = "results vary")]
    Varies,
    #[strum(to_string = "wrote nothing new")]
    WritesNothing,
    #[strum(to_string = "unsafe to launch")]
    Withheld,
    #[strum(to_string = "not read back intact")]
    Undelivered,
    #[strum(to_string = "too noisy")]
    Noisy,
    #[strum(to_string = "out of time")]
    OutOfTime,
}

impl KernelStanding {
    pub fn is_covered(self) -> bool {
        !matches!(
            self,
            KernelStanding::Unchanged | KernelStanding::NotCovered(_)
        )
    }

    pub fn lack(self) -> Option<Lack> {
        match self {
            KernelStanding::NotCovered(lack) => Some(lack),
            _ => None,
        }
    }
}

impl MutantResult {
    /// Whether it changes only barriers, of which none had lanes to rejoin.
    pub fn is_idle(&self) -> bool {
        let mut sites = self.sites.iter();
        let is_idle = sites.all(|site| {
            site.needs_split && (site.ran == Some(false) || site.met_split == Some(false))
        });
        is_idle && !self.sites.is_empty() && !self.race && !self.outcome.ever_differed()
    }
}

impl ProgramResult {
    /// `None` unless the plan is for a whole capture.
    pub(super) fn of(plan: &Plan, results: &Results) -> Option<ProgramResult> {
        plan.allotment(0)?;
        let kernels = Vec::from_iter(
            (0..results.experiments.len()).map(|index| Kernel::at(plan, results, index)),
        );
        let standings = Vec::from_iter(kernels.iter().map(Kernel::standing));
        let share_of = |counts: fn(KernelStanding) -> bool| -> Option<f64> {
            let own = kernels
                .iter()
                .zip(&standings)
                .filter(|(_, standing)| counts(**standing));
            let has_times = kernels.iter().any(|kernel| kernel.share.is_some());
            has_times.then(|| own.fold(0.0, |sum, (kernel, _)| sum + kernel.share.unwrap_or(0.0)))
        };
        let time_share = share_of(KernelStanding::is_covered);
        let unchanged_share = share_of(|standing| standing == KernelStanding::Unchanged);
        let is_any_covered = standings.iter().any(|standing| standing.is_covered());
        let differs = standings.contains(&KernelStanding::ResultsDiffer);

        let switches_off = results.mutants.iter().all(|mutant| mutant.sync.is_some());
        let covered = kernels
            .iter()
            .zip(&standings)
            .filter(|(_, standing)| standing.is_covered());
        let covered = Vec::from_iter(covered.map(|(kernel, _)| kernel));
        let barriers: Barriers = (0..kernels.len())
            .map(|index| replay::barriers(results, index))
            .sum();
        let listed = |(kernel, &standing): (&Kernel<'_>, &KernelStanding)| KernelResult {
            name: short(&kernel.original.kernel),
            share: kernel.share,
            standing,
        };
        let mut program = ProgramResult {
            sentence: String::new(),
            time_share,
            outputs_equal: (is_any_covered || differs).then_some(!differs),
            change_percent: summed_change(&covered, |mutant| !switches_off || mutant.is_idle()),
            barriers: BarrierCounts {
                total: barriers.total,
                ran: barriers.ran,
                split: barriers.met_split,
                unknown: barriers.unknown,
            },
            unchanged_share,
            uncovered_share: (time_share.zip(unchanged_share))
                .map(|(covered, unchanged)| (1.0 - covered - unchanged).max(0.0)),
            answers: switches_off.then(|| answers(&kernels)),
            kernels: kernels.iter().zip(&standings).map(listed).collect(),
        };
        program.sentence = sentence::of(&program, results);
        Some(program)
    }

    /// One kernel that varies or is too noisy never voids the rest. One that steadily gives other
    /// results than in the program does, since then the machine or the driver has changed.
    pub fn is_void(&self) -> bool {
        let has = |lack| (self.kernels.iter()).any(|kernel| kernel.standing.lack() == Some(lack));
        has(Lack::ReplayDiffers) || (self.outputs_equal.is_none() && has(Lack::Noisy))
    }
}

/// One recorded launch, with its mutants.
struct Kernel<'a> {
    original: &'a ExperimentResult,
    /// Those that are for this architecture, even if the budget left them out.
    mutants: Vec<&'a MutantResult>,
    share: Option<f64>,
}

impl<'a> Kernel<'a> {
    fn at(plan: &Plan, results: &'a Results, index: usize) -> Kernel<'a> {
        let original = &results.experiments[index];
        let namesakes = results
            .experiments
            .iter()
            .filter(|other| other.kernel == original.kernel);
        let share = original
            .recorded
            .as_ref()
            .and_then(|recorded| recorded.share);
        let is_own = |mutant: &&MutantResult| {
            mutant.experiment == index && !plan.mutants[mutant.id].sites.is_empty()
        };
        Kernel {
            original,
            mutants: results.mutants.iter().filter(is_own).collect(),
            share: share.map(|share| share / namesakes.count() as f64),
        }
    }

    fn any(&self, test: impl Fn(&MutantResult) -> bool) -> bool {
        self.mutants.iter().any(|mutant| test(mutant))
    }

    fn standing(&self) -> KernelStanding {
        if self.mutants.is_empty() {
            return KernelStanding::Unchanged;
        }
        if let Some(lack) = self.why_void() {
            return KernelStanding::NotCovered(lack);
        }
        // A difference counts whatever else is missing, even one that was too rare to blame.
        if self.any(|mutant| mutant.outcome.ever_differed() || is_failure(mutant)) {
            KernelStanding::ResultsDiffer
        } else if self.any(|mutant| mutant.channels.contains(&Channel::Time)) {
            KernelStanding::TimeDiffers
        } else if let Some(lack) = self.why_open() {
            KernelStanding::NotCovered(lack)
        } else if self.any(|mutant| !mutant.is_idle()) {
            KernelStanding::Same
        } else {
            KernelStanding::Idle
        }
    }

    fn why_void(&self) -> Option<Lack> {
        let original = self.original;
        original.void.as_ref()?;
        let replay = original.replayed.as_ref().map(|replayed| replayed.replay);
        Some(match original.outcome.end() {
            Ok(End::IsRejected) | Err(_) => Lack::Refused,
            Ok(End::Faults | End::Hangs) => Lack::ReplayDiffers,
            _ if replay == Some(Replay::Differs) => Lack::ReplayDiffers,
            _ if replay == Some(Replay::Varies) || original.outcome.ever_differed() => Lack::Varies,
            _ => Lack::Noisy,
        })
    }

    /// Why a kernel that showed no difference could have had one unseen.
    fn why_open(&self) -> Option<Lack> {
        let recorded = self.original.recorded.as_ref()?;
        let is_exact = (recorded.replayed.iter()).all(|replayed| replayed.replay == Replay::Exact);
        let lack = |mutant: &&MutantResult| match (mutant.outcome.end(), &mutant.outcome.times) {
            (Err(Gap::Withheld), _) => Some(Lack::Withheld),
            // A copy of a sync that was tested together with the others.
            (Err(_), _) if (mutant.sync.iter()).any(|sync| sync.answer != SyncAnswer::NotTried) => {
                None
            }
            (Err(_), _) => Some(Lack::OutOfTime),
            _ if !is_exact => Some(Lack::Varies),
            _ if recorded.writes == Writes::Unchanged => Some(Lack::WritesNothing),
            _ if mutant.outcome.delivered() != State::Holds => Some(Lack::Undelivered),
            (_, Ok(timed)) if !timed.missed_plant && self.is_within_margin(mutant) => None,
            _ => Some(Lack::Noisy),
        };
        self.mutants.iter().filter_map(lack).min()
    }

    fn is_within_margin(&self, mutant: &MutantResult) -> bool {
        let both = mutant.timing.as_ref().zip(self.original.margin);
        both.is_some_and(|(timing, margin)| timing.interval.iter().all(|end| end.abs() < margin))
    }

    /// In each of the first blocks, how much longer a launch takes with all these mutants' changes, as
    /// a share of its time. Of mutants that change the same instruction, the costliest counts.
    fn shifts(&self, counts: impl Fn(&MutantResult) -> bool) -> Option<Vec<f64>> {
        let time = self.original.time.filter(|&time| time > 0.0)?;
        let cost = |mutant: &MutantResult| {
            mutant
                .timing
                .as_ref()
                .map_or(0.0, |timing| timing.estimate.abs())
        };
        let mut mutants = Vec::from_iter(self.mutants.iter().filter(|mutant| counts(mutant)));
        mutants.sort_by(|a, b| cost(b).total_cmp(&cost(a)));
        let (mut sum, mut changed) = (vec![0.0; LOOKS[0]], HashSet::new());
        for mutant in mutants {
            let offsets = || mutant.sites.iter().map(|site| site.site.offset);
            let timed = mutant.outcome.times.as_ref().ok();
            let shifts = timed.and_then(|timed| timed.typical().values.get(..LOOKS[0]));
            if let Some(shifts) = shifts.filter(|_| !offsets().any(|at| changed.contains(&at))) {
                changed.extend(offsets());
                sum.iter_mut()
                    .zip(shifts)
                    .for_each(|(sum, shift)| *sum += shift / time);
            }
        }
        Some(sum)
    }
}

fn is_failure(mutant: &MutantResult) -> bool {
    [Verdict::Fault, Verdict::Hang].contains(&mutant.verdict)
}

/// Adds up the kernels' shifts block by block, each by its weight in the program. The sums are
/// independent, so the interval for one kernel's median holds for theirs. It takes only the blocks of
/// the first look, which every kernel has, and so does not depend on when a test stopped.
fn summed_change(
    kernels: &[&Kernel<'_>],
    counts: impl Fn(&MutantResult) -> bool,
) -> Option<TimeChange> {
    let has_shares = kernels.iter().any(|kernel| kernel.share.is_some());
    let (mut sums, mut total) = (vec![0.0; LOOKS[0]], 0.0);
    for kernel in kernels {
        let weight = if has_shares {
            kernel.share
        } else {
            kernel.original.time
        };
        if let Some((weight, shifts)) = weight.zip(kernel.shifts(&counts)) {
            total += weight;
            sums.iter_mut()
                .zip(shifts)
                .for_each(|(sum, shift)| *sum += weight * shift);
        }
    }
    let is_timed = |mutant: &MutantResult| counts(mutant) && mutant.timing.is_some();
    if total <= 0.0 || !kernels.iter().any(|kernel| kernel.any(is_timed)) {
        return None;
    }
    let percents = Vec::from_iter(sums.iter().map(|sum| 100.0 * sum / total));
    let timing = decide_series(&percents, 100.0, 100.0, 1, 1)?;
    Some(TimeChange {
        estimate: timing.estimate,
        interval: timing.interval,
    })
}

fn answers(kernels: &[Kernel<'_>]) -> BarrierAnswers {
    let mut answers = BarrierAnswers::default();
    for kernel in kernels {
        // Copies that were first tested together are counted by their own answers.
        let mut mutants = kernel.mutants.clone();
        mutants.sort_by_key(|mutant| mutant.sites.len());
        let mut counted = HashSet::new();
        for mutant in mutants
            .iter()
            .filter(|mutant| counted.insert(mutant.sites[0].site.offset))
        {
            let Some(sync) = &mutant.sync else { continue };
            let is_alone = sync.kinds.len() == 1;
            *match sync.answer {
                // Of several together, it is not known which is needed.
                SyncAnswer::Needed | SyncAnswer::Race if is_alone => &mut answers.needed,
                SyncAnswer::NoDifferenceSeen => &mut answers.no_difference_seen,
                SyncAnswer::Idle => &mut answers.idle,
                _ if mutant.is_idle() => &mut answers.idle,
                _ => &mut answers.undecided,
            } += sync.kinds.len();
        }
    }
    answers
}
