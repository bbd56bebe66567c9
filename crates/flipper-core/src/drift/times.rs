//! Drift in time: an original's is its cost, and a mutant's less its original's is its effect.

use flipper_base::text::{amount, signed};
use flipper_stats::{Conclusion, Contrast, Movement, contrast, median};

use super::Status::{Drift, Inconclusive, Same};
use super::side::Pair;
use super::{DriftKind, Finding, Status};
use crate::judge::Outcome;
use crate::judge::outcome::{Measured, Series, Statistic, Timed};

/// A bundle is one process, and no number of its loads shows how far an original's time moves from
/// one process to the next. So a cost must move by the larger of so many margins and this share.
const COST_MARGINS: f64 = 3.0;
const COST_SHARE: f64 = 0.005;
/// Nobody chose a recorded launch's margin. Its cost must move by the larger of so many times the
/// baseline's noise and this share, which is twice what was seen between processes on a quiet GPU.
const COST_NOISES: f64 = 3.0;
const RECORDED_COST_SHARE: f64 = 0.04;
/// Every time from CUDA events holds a launch's overhead, which differs a little between processes.
/// A change in it of up to this share is taken off a cost. More than that may be the driver's doing.
const OVERHEAD_SHARE: f64 = 0.1;
/// A block's two arms share their process, so an effect need only move by one margin, plus this
/// share of its size for the part of its path that the original does not take.
const EFFECT_SHARE: f64 = 0.02;
/// The same for a mean, which is less steady,
const MEAN_SHARE: f64 = 0.05;
/// and for an effect in nanoseconds beside one in cycles, which follows the GPU's clock rate.
const WHOLE_KERNEL_SHARE: f64 = 0.25;
/// The most figures of one pair besides its typical time. They share one test's error rate.
const FURTHER_FIGURES: usize = 8;
/// Where one run showed an effect and the other equivalence, their samples need only differ so much.
const CONFIRMING_P: f64 = 0.05;

/// One figure in both runs.
struct Figures<'a> {
    before: &'a Series,
    after: &'a Series,
    /// How many tests share the error rate.
    tests: usize,
}

pub fn cost(pair: Pair<'_>, timed_pairs: usize) -> Finding {
    let (before, after) = match pair.both(timed) {
        Ok(both) => both,
        Err(finding) => return finding,
    };
    let overhead = added_overhead(before, after);
    let mut levelled = after.clone();
    for series in &mut levelled.series {
        series.values.iter_mut().for_each(|time| *time -= overhead);
    }
    let time = median(&before.typical().values);
    let by_margin =
        (COST_MARGINS * pair.before.original().margin.unwrap_or(0.0)).max(COST_SHARE * time);
    let each = counterparts(before, &levelled, timed_pairs)
        .into_iter()
        .map(|figures| {
            let by_noise = COST_NOISES * noise(&figures.before.values);
            let tolerance = match (
                pair.before.planned().recorded.is_some(),
                figures.after.figure,
            ) {
                (true, _) => by_noise.max(RECORDED_COST_SHARE * time),
                (false, Statistic::Typical) => by_margin,
                (false, _) => by_noise.max(by_margin),
            };
            figures.held_to(tolerance, DriftKind::Cost)
        });
    let mut finding = gravest(each);
    if overhead != 0.0 {
        let change = signed(overhead);
        finding.detail += &format!(", leaving out {change} ns of launch overhead");
        finding.overhead_ns = Some(overhead as f32);
    }
    finding
}

pub fn effect(pair: Pair<'_>, timed_pairs: usize) -> Finding {
    let (before, after) = match pair.both(timed) {
        Ok(both) => both,
        Err(finding) => return finding,
    };
    let all = counterparts(before, after, timed_pairs);
    let mut finding = gravest(all.iter().map(Figures::of_effect));
    let rests_on_time = !pair
        .sides()
        .iter()
        .any(|side| side.outcome().ever_differed());
    if finding.status != Drift && rests_on_time {
        finding = changed_conclusion(&all, [before, after]).unwrap_or(finding);
    }
    let is_blind =
        |timed: &Timed| timed.missed_plant && timed.conclusion != Some(Conclusion::Effect);
    let mut sides = pair.sides().into_iter().zip([before, after]);
    if let (Same, Some((side, _))) = (finding.status, sides.find(|(_, timed)| is_blind(timed))) {
        finding.status = Inconclusive;
        finding.detail += &format!(
            ", but the sensitivity control failed in {}",
            side.run.name()
        );
    }
    if let [Some(was), Some(is)] = pair.sides().map(|side| Some(side.result()?.verdict))
        && was != is
    {
        finding.detail += &format!("; the verdict went from {} to {}", was.name(), is.name());
    }
    finding
}

fn timed(outcome: &Outcome) -> Measured<&Timed> {
    outcome.times.as_ref().map_err(|gap| *gap)
}

/// How much of the later run's times is put down to another overhead for a launch.
fn added_overhead(before: &Timed, after: &Timed) -> f64 {
    let Some((was, is)) = before.empty_launch_ns.zip(after.empty_launch_ns) else {
        return 0.0;
    };
    let most = OVERHEAD_SHARE * was;
    (is - was).min(most).max(-most)
}

/// How far a typical load lies from the median of all.
fn noise(values: &[f64]) -> f64 {
    let centre = median(values);
    median(&Vec::from_iter(
        values.iter().map(|value| (value - centre).abs()),
    ))
}

/// Each figure that both runs have. A run keeps only its most extreme elements, which need not be the
/// other run's, so the highest and the lowest are also held against each other.
fn counterparts<'a>(before: &'a Timed, after: &'a Timed, timed_pairs: usize) -> Vec<Figures<'a>> {
    let figures = |before: &'a Series, after: &'a Series| Figures {
        before,
        after,
        tests: match after.figure {
            Statistic::Typical => timed_pairs,
            _ => timed_pairs * FURTHER_FIGURES,
        },
    };
    let mut all = Vec::new();
    for earlier in &before.series {
        let later = after
            .series
            .iter()
            .find(|later| later.figure == earlier.figure);
        all.extend(later.map(|later| figures(earlier, later)));
    }
    let [earlier, later] = [before, after].map(|timed| {
        let is_element = |series: &&Series| matches!(series.figure, Statistic::Element(_));
        let mut elements = Vec::from_iter(timed.series.iter().filter(is_element));
        elements.sort_by(|a, b| median(&a.values).total_cmp(&median(&b.values)));
        elements
    });
    for (earlier, later) in [
        earlier.first().zip(later.first()),
        earlier.last().zip(later.last()),
    ]
    .into_iter()
    .flatten()
    {
        all.push(figures(earlier, later));
    }
    all
}

/// The first of the gravest findings, so the typical time's if nothing else is worse.
fn gravest(findings: impl Iterator<Item = Finding>) -> Finding {
    let gravest = findings.min_by_key(|finding| finding.status);
    gravest.unwrap_or(Inconclusive.because("it has no times"))
}

/// Drift of any size, where only one run showed an effect. An effect near its threshold comes and
/// goes by chance, so the two samples must differ too. Rare slow launches are exempt from that, as
/// a short run has too few blocks to show that it had none.
fn changed_conclusion(all: &[Figures<'_>], both: [&Timed; 2]) -> Option<Finding> {
    let has = |conclusion| {
        both.iter()
            .filter(|timed| timed.conclusion == Some(conclusion))
            .count()
    };
    if has(Conclusion::Effect) != 1 {
        return None;
    }
    let moved = all
        .iter()
        .filter(|figures| figures.before.shows_effect != figures.after.shows_effect);
    moved.into_iter().find_map(|figures| {
        let any_move = figures.contrast(0.0);
        let is_confirmed = match has(Conclusion::Equivalent) {
            0 => any_move.movement == Movement::Beyond,
            _ => any_move.p_beyond <= CONFIRMING_P || figures.after.figure == Statistic::Mean,
        };
        let relation = "and only one of the runs shows an effect";
        is_confirmed.then(|| figures.finding(Drift, any_move, DriftKind::Effect, relation))
    })
}

impl Figures<'_> {
    fn contrast(&self, tolerance: f64) -> Contrast {
        contrast(
            &self.before.values,
            &self.after.values,
            tolerance,
            self.tests,
        )
    }

    fn of_effect(&self) -> Finding {
        let share = match self.after.figure {
            Statistic::Typical => EFFECT_SHARE,
            Statistic::Mean | Statistic::Element(_) => MEAN_SHARE,
            Statistic::WholeKernel => WHOLE_KERNEL_SHARE,
        };
        let size = median(&self.before.values).abs();
        self.held_to(self.before.margin + share * size, DriftKind::Effect)
    }

    /// The typical time must be shown to lie within the tolerance. As in a run, a further figure can be
    /// too noisy for that, and then stands in the way only if it clearly leans past the tolerance.
    fn held_to(&self, tolerance: f64, kind: DriftKind) -> Finding {
        let held = self.contrast(tolerance);
        let leans = || {
            (held.after - held.before).abs() > tolerance
                && self.contrast(0.0).movement == Movement::Beyond
        };
        let (status, relation) = match held.movement {
            Movement::Beyond => (Drift, "beyond"),
            Movement::Within => (Same, "within"),
            Movement::Undecided if self.after.figure != Statistic::Typical && !leans() => {
                (Same, "not shown beyond")
            }
            Movement::Undecided => (Inconclusive, "shown neither within nor beyond"),
        };
        self.finding(
            status,
            held,
            kind,
            &format!("{relation} ±{}", amount(tolerance)),
        )
    }

    fn finding(
        &self,
        status: Status,
        contrast: Contrast,
        kind: DriftKind,
        relation: &str,
    ) -> Finding {
        let show = if kind == DriftKind::Effect {
            signed
        } else {
            amount
        };
        let figure = match self.after.figure {
            Statistic::Typical => String::new(),
            Statistic::Mean => "in the mean, which slow launches move, ".into(),
            Statistic::WholeKernel => "in the whole kernel's time, ".into(),
            Statistic::Element(index) => format!("in element {index} of the cycles, "),
        };
        let (before, after, unit) = (show(contrast.before), show(contrast.after), self.after.unit);
        Finding {
            status,
            detail: format!("{figure}from {before} to {after} {unit}, {relation}"),
            contrast: Some(contrast),
            unit: Some(unit.into()),
            overhead_ns: None,
        }
    }
}
